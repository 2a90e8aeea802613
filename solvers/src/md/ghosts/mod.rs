//! What passes between ranks: atoms that have changed hands, the positions of ghosts, and gathered results.
//!
//! Atoms change hands through the host, and only those near the surface of a rank's block go there. Messages go
//! straight to their rank, however far.

mod gather;

pub use gather::{download, in_order};

use crate::Result;
use crate::md::atoms::{CellSlot, Decomposition, Record, Sorter, Store, Subdomain, is_interior, make_room};
use crate::md::system::{FixedPosition, OWN, PeriodicBox, Site, to_fixed};
use oxsolve_kernels::comm::{Communicator, Exchange, Messages, Peer};
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Queue, Table, View, kernel};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

/// The first of `found` counts the rest.
#[kernel]
fn find_border_atoms(found: &mut Atomic<u32>, record: &Record, at: Index, subdomain: Subdomain, pbc: PeriodicBox) {
    if record.id != 0 && !is_interior(subdomain, to_fixed(pbc, record.reference, 0)) {
        let turn = found.fetch_add(0, 1);
        found.store(turn as usize + 1, at[0] as u32);
    }
}

#[kernel]
fn pack_positions(message: &mut [f64; 3], record: &u32, places: Table<CellSlot>, sites: Table<Site>) {
    *message = sites[places[*record as usize].slot as usize].position;
}

#[kernel]
fn unpack_positions(site: &mut Site, fixed: &mut FixedPosition, messages: Table<[f64; 3]>, pbc: PeriodicBox) {
    if site.source != OWN {
        site.position = messages[site.source as usize];
        *fixed = to_fixed(pbc, site.position, site.kind);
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

/// Atoms, each with its place among the records unless it is not there yet.
pub type BorderAtoms = (Vec<Record>, Vec<u32>);

/// What a rank has gained and lost.
pub struct Migration {
    /// The atoms that it now owns, and then its ghosts.
    pub newcomers: Vec<Record>,
    pub arrivals: usize,
    pub departures: usize,
}

pub struct AtomExchange {
    pub ranks: Arc<dyn Communicator>,
    pub decomposition: Decomposition,
    found: Buffer<u32>,
    /// The record of each position that is sent.
    given: Buffer<u32>,
    /// The positions of ghosts.
    messages: Messages<[f64; 3]>,
    /// A number for each ghost, and the peers that these messages are yet to be planned for.
    values: Messages<f64>,
    unplanned: Option<Vec<Peer>>,
}

impl AtomExchange {
    pub fn new(
        queue: &Queue,
        ranks: Arc<dyn Communicator>,
        decomposition: Decomposition,
        gpu_aware: bool,
    ) -> Result<Self> {
        let (found, given) = (queue.zeros(0)?, queue.zeros(0)?);
        let messages = Messages::new(queue, ranks.clone(), &[], gpu_aware)?;
        let values = Messages::new(queue, ranks.clone(), &[], gpu_aware)?;
        Ok(Self { ranks, decomposition, found, given, messages, values, unplanned: None })
    }

    pub fn subdomain(&self) -> Subdomain {
        self.decomposition.subdomain(self.ranks.rank())
    }

    /// Downloads those of the first `count` records that are outside this rank's block, or near its surface.
    pub fn border_atoms(&mut self, records: &Buffer<Record>, count: usize) -> Result<BorderAtoms> {
        let (queue, subdomain) = (records.queue(), self.subdomain());
        make_room(&mut self.found, count + 1)?;
        self.found.view_mut().slice(0..1)?.write(&[0])?;
        queue.launch(count, find_border_atoms(&mut self.found, records, subdomain, self.decomposition.pbc))?;
        let length = self.found.view().slice(0..1)?.to_vec()?[0] as usize;
        let places = self.found.view().slice(1..length + 1)?.to_vec()?;
        Ok((download(records, &places)?, places))
    }

    /// Sends each atom to its owner, and then ghosts to whoever needs them. Newcomers will follow `residents` records.
    pub fn migrate(&mut self, (atoms, places): BorderAtoms, residents: usize) -> Result<Migration> {
        let (me, decomposition) = (self.ranks.rank(), &self.decomposition);
        let (mut staying, mut newcomers, mut leaving) = (vec![], vec![], BTreeMap::<_, Vec<_>>::new());
        let mut departures = 0;
        for (at, atom) in atoms.into_iter().enumerate() {
            match (decomposition.owner(&atom), places.get(at)) {
                (owner, Some(&place)) if owner == me => staying.push((place, atom)),
                (owner, None) if owner == me => newcomers.push(atom),
                (owner, place) => {
                    leaving.entry(owner).or_default().push(atom);
                    departures += usize::from(place.is_some());
                }
            }
        }
        newcomers.extend(self.ranks.exchange_lists(&leaving)?.into_values().flatten());
        drop(leaving);

        let arrivals = newcomers.len();
        let (mut ghosts, mut given) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (place, atom) in staying.into_iter().chain((residents as u32..).zip(newcomers.iter().copied())) {
            for rank in decomposition.ranks_in_reach(&atom).filter(|&rank| rank != me) {
                ghosts.entry(rank).or_default().push(Record { velocity: [0.0; 3], ..atom });
                given.entry(rank).or_default().push(place);
            }
        }
        let (arrived, given) = (self.ranks.exchange_lists(&ghosts)?, given.into_values().flatten().collect::<Vec<_>>());
        make_room(&mut self.given, given.len())?;
        self.given.view_mut().slice(0..given.len())?.write(&given)?;
        let count = |lists: &BTreeMap<usize, Vec<Record>>, rank| lists.get(&rank).map_or(0, Vec::len);
        let peer = |&rank| Peer { rank, sent: count(&ghosts, rank), received: count(&arrived, rank) };
        let peers: Vec<_> =
            ghosts.keys().chain(arrived.keys()).collect::<BTreeSet<_>>().into_iter().map(peer).collect();
        drop(ghosts);
        self.messages.replan(&peers)?;
        self.unplanned = Some(peers);
        newcomers.extend(arrived.into_values().flatten());
        Ok(Migration { newcomers, arrivals, departures })
    }

    /// The exchange of the ghosts' positions, which holds until the next [migration](Self::migrate).
    pub fn of_positions(&mut self, store: &mut Store, sorter: &Sorter) -> Result<Exchange> {
        let outgoing = self.messages.outgoing();
        let pack = Launch::new(outgoing.len(), pack_positions(outgoing, &self.given, &sorter.places, &store.sites))?;
        let Store { slots, spans, pbc, sites, fixed_now, .. } = store;
        let mut unpack = |span: Range<usize>| {
            Launch::new(span, unpack_positions(&mut *sites, &mut *fixed_now, self.messages.incoming(), *pbc))
        };
        let unpack = vec![unpack(0..spans.interior.start)?, unpack(spans.interior.end..*slots)?];
        Ok(Exchange::new(&self.messages, vec![pack], unpack)?)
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
        let pack = Launch::new(outgoing.len(), pack_values(outgoing, &self.given, places, &*values))?;
        let unpack = Launch::new(sites.len(), unpack_values(values, sites, self.values.incoming()))?;
        Ok(Exchange::new(&self.values, vec![pack], vec![unpack])?)
    }
}
