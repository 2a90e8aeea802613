//! What passes between ranks: atoms that have changed hands, the positions of ghosts, and gathered results.
//!
//! Kernels choose, pack and unpack all that moves during steps. The host sees only how many atoms go to each rank.

mod gather;
mod migration;
mod neighbours;

pub use gather::{download, in_order};

use crate::Result;
use crate::md::atoms::{CellSlot, Decomposition, Record, Sorter, Store, Subdomain};
use crate::md::system::{FixedPosition, OWN, PeriodicBox, Site, to_fixed};
use migration::Ghost;
use neighbours::Neighbours;
use oxsolve_kernels::comm::{Communicator, Exchange, Messages, Peer};
use oxsolve_kernels::{Blocks, Buffer, Launch, Queue, Table, View, kernel};
use std::ops::Range;
use std::sync::Arc;

#[kernel]
fn pack_positions(message: &mut [f64; 3], record: &u32, places: Table<CellSlot>, sites: Table<Site>) {
    *message = sites[places[*record as usize].slot as usize].position;
}

/// Blocks of one spare the rank's own slots a load and a store of everything.
#[kernel]
fn unpack_positions(site: &mut [Site], fixed: &mut [FixedPosition], messages: Table<[f64; 3]>, pbc: PeriodicBox) {
    let Site { kind, source, .. } = site[0];
    if source != OWN {
        let position = messages[source as usize];
        site[0] = Site { position, kind, source };
        fixed[0] = to_fixed(pbc, position, kind);
    }
}

#[kernel]
fn pack_values(message: &mut f64, record: &u32, places: Table<CellSlot>, values: Table<f64>) {
    *message = values[places[*record as usize].slot as usize];
}

#[kernel]
fn unpack_values(value: &mut f64, site: &Site, messages: Table<f64>) {
    if site.source != OWN {
        *value = messages[site.source as usize];
    }
}

pub struct AtomExchange {
    pub ranks: Arc<dyn Communicator>,
    decomposition: Decomposition,
    types: u32,
    neighbours: Neighbours,
    migrants: Messages<Record>,
    ghosts: Messages<Ghost>,
    positions: Messages<[f64; 3]>,
    /// A number for each ghost, and the peers that these messages are yet to be planned for.
    values: Messages<f64>,
    unplanned: Option<Vec<Peer>>,
}

impl AtomExchange {
    /// For atoms of so many `types`.
    pub fn new(
        queue: &Queue,
        ranks: Arc<dyn Communicator>,
        decomposition: Decomposition,
        types: usize,
        gpu_aware: bool,
    ) -> Result<Self> {
        Ok(Self {
            types: types as u32,
            neighbours: Neighbours::new(queue, decomposition.clone(), ranks.rank())?,
            migrants: Messages::new(queue, ranks.clone(), &[], gpu_aware)?,
            ghosts: Messages::new(queue, ranks.clone(), &[], gpu_aware)?,
            positions: Messages::new(queue, ranks.clone(), &[], gpu_aware)?,
            values: Messages::new(queue, ranks.clone(), &[], gpu_aware)?,
            unplanned: None,
            decomposition,
            ranks,
        })
    }

    pub fn subdomain(&self) -> Subdomain {
        self.decomposition.subdomain(self.ranks.rank())
    }

    /// The exchange of the ghosts' positions, which holds until they are [renewed](Self::renewal).
    pub fn of_positions(&mut self, store: &mut Store, sorter: &Sorter) -> Result<Exchange> {
        let (outgoing, given) = (self.positions.outgoing(), &self.neighbours.given);
        let pack = Launch::new(outgoing.len(), pack_positions(outgoing, given, &sorter.places, &store.sites))?;
        let Store { slots, spans, pbc, sites, fixed_now, .. } = store;
        let mut unpack = |span: Range<usize>| {
            let (sites, fixed) = (Blocks::of(&mut *sites, [1]), Blocks::of(&mut *fixed_now, [1]));
            Launch::new(span, unpack_positions(sites, fixed, self.positions.incoming(), *pbc))
        };
        let unpack = match spans.interior.len() > *slots / 2 {
            true => vec![unpack(0..spans.interior.start)?, unpack(spans.interior.end..*slots)?],
            false => vec![unpack(0..*slots)?],
        };
        Ok(Exchange::new(&self.positions, vec![pack], unpack)?)
    }

    /// The exchange that gives each ghost the value of its atom, which holds as long.
    pub fn of_values(
        &mut self,
        values: &mut Buffer<f64>,
        sites: View<Site, 1>,
        places: &Buffer<CellSlot>,
    ) -> Result<Exchange> {
        self.unplanned.take().map_or(Ok(()), |peers| self.values.replan(&peers))?;
        let outgoing = self.values.outgoing();
        let pack = Launch::new(outgoing.len(), pack_values(outgoing, &self.neighbours.given, places, &*values))?;
        let unpack = Launch::new(sites.len(), unpack_values(values, sites, self.values.incoming()))?;
        Ok(Exchange::new(&self.values, vec![pack], vec![unpack])?)
    }
}
