//! What passes between ranks: atoms that have changed hands, and the positions of ghosts.
//!
//! Only atoms near the surface of a rank's block cross to the host. Messages go straight to their rank, however far.

use super::gather::download;
use super::regions::{Regions, Territory, is_inland};
use super::sort::{Berth, Sorter};
use super::space::{Mark, Torus, mark_of};
use super::store::{OWN, Record, Site, Store, make_room};
use crate::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing};
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Queue, Table, kernel};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The first of `found` counts the rest.
#[kernel]
fn find_coast(found: &mut Atomic<u32>, record: &Record, at: Index, territory: Territory, torus: Torus) {
    if record.id != 0 && !is_inland(territory, mark_of(torus, record.anchor, 0)) {
        let turn = found.fetch_add(0, 1);
        found.swap(turn as usize + 1, at[0] as u32);
    }
}

#[kernel]
fn pack_positions(message: &mut [f64; 3], record: &u32, berths: Table<Berth>, sites: Table<Site>) {
    *message = sites[berths[*record as usize].slot as usize].position;
}

#[kernel]
fn unpack_positions(site: &mut Site, point: &mut Mark, messages: Table<[f64; 3]>, torus: Torus) {
    if site.source != OWN {
        site.position = messages[site.source as usize];
        *point = mark_of(torus, site.position, site.kind);
    }
}

/// Atoms, each with its place among the records unless it is not there yet.
pub type Coast = (Vec<Record>, Vec<u32>);

/// What a rank has gained and lost.
pub struct Trade {
    /// The atoms that it now owns, and then its ghosts.
    pub newcomers: Vec<Record>,
    pub arrivals: usize,
    pub departures: usize,
}

/// Ranks with their numbers of ghosts, and those ghosts' positions in that order.
struct Messages {
    counts: Vec<(usize, usize)>,
    on_device: Buffer<[f64; 3]>,
    on_host: Vec<[f64; 3]>,
}

impl Messages {
    fn new(queue: &Queue) -> Result<Self> {
        Ok(Self { counts: vec![], on_device: queue.zeros(0)?, on_host: vec![] })
    }

    fn resize(&mut self, ghosts: &BTreeMap<usize, Vec<Record>>) -> Result<()> {
        self.counts = ghosts.iter().map(|(&rank, list)| (rank, list.len())).collect();
        self.on_host.resize(ghosts.values().map(Vec::len).sum(), [0.0; 3]);
        make_room(&mut self.on_device, self.on_host.len())
    }
}

pub struct Traffic {
    pub ranks: Arc<dyn Communicator>,
    pub regions: Regions,
    found: Buffer<u32>,
    /// The record of each position that is sent.
    given: Buffer<u32>,
    sent: Messages,
    received: Messages,
}

impl Traffic {
    pub fn new(queue: &Queue, ranks: Arc<dyn Communicator>, regions: Regions) -> Result<Self> {
        let (found, given) = (queue.zeros(0)?, queue.zeros(0)?);
        Ok(Self { ranks, regions, found, given, sent: Messages::new(queue)?, received: Messages::new(queue)? })
    }

    pub fn territory(&self) -> Territory {
        self.regions.territory(self.ranks.rank())
    }

    /// Downloads those of the first `count` records that are outside this rank's block, or near its surface.
    pub fn coast(&mut self, records: &Buffer<Record>, count: usize) -> Result<Coast> {
        let (queue, territory) = (records.queue(), self.territory());
        make_room(&mut self.found, count + 1)?;
        self.found.view_mut().slice(0..1)?.write(&[0])?;
        queue.launch(count, find_coast(&mut self.found, records, territory, self.regions.torus))?;
        let length = self.found.view().slice(0..1)?.to_vec()?[0] as usize;
        let places = self.found.view().slice(1..length + 1)?.to_vec()?;
        Ok((download(records, &places)?, places))
    }

    /// Sends each atom to its owner, and then ghosts to whoever needs them. Newcomers will follow `residents` records.
    pub fn trade(&mut self, (atoms, places): Coast, residents: usize) -> Result<Trade> {
        let (me, regions) = (self.ranks.rank(), self.regions);
        let (mut staying, mut newcomers, mut leaving) = (vec![], vec![], BTreeMap::<_, Vec<_>>::new());
        let mut departures = 0;
        for (at, atom) in atoms.into_iter().enumerate() {
            match (regions.owner(&atom), places.get(at)) {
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
            for rank in regions.watchers(&atom).filter(|&rank| rank != me) {
                ghosts.entry(rank).or_default().push(Record { velocity: [0.0; 3], ..atom });
                given.entry(rank).or_default().push(place);
            }
        }
        let (arrived, given) = (self.ranks.exchange_lists(&ghosts)?, given.into_values().flatten().collect::<Vec<_>>());
        make_room(&mut self.given, given.len())?;
        self.given.view_mut().slice(0..given.len())?.write(&given)?;
        self.sent.resize(&ghosts)?;
        drop(ghosts);
        self.received.resize(&arrived)?;
        newcomers.extend(arrived.into_values().flatten());
        Ok(Trade { newcomers, arrivals, departures })
    }

    /// The launch before [`deliver`](Self::deliver), and the two after.
    pub fn launches(&mut self, store: &mut Store, sorter: &Sorter) -> Result<[Launch; 3]> {
        let pack = pack_positions(&mut self.sent.on_device, &self.given, &sorter.berths, &store.sites);
        let Store { slots, spans, sites, points, .. } = store;
        let mut unpack = |span: Range<usize>| {
            Launch::new(span, unpack_positions(&mut *sites, &mut *points, &self.received.on_device, self.regions.torus))
        };
        let (low, high) = (unpack(0..spans.inland.start)?, unpack(spans.inland.end..*slots)?);
        Ok([Launch::new(self.sent.on_host.len(), pack)?, low, high])
    }

    /// Exchanges the ghosts' positions, and meanwhile gathers `mine` from every rank.
    pub fn deliver(&mut self, mine: f64) -> Result<Vec<f64>> {
        let Self { ranks, sent, received, .. } = self;
        sent.on_device.view().slice(0..sent.on_host.len())?.read(&mut sent.on_host)?;
        let (mut unsent, mut unfilled) = (&sent.on_host[..], &mut received.on_host[..]);
        let outgoing = sent
            .counts
            .iter()
            .map(|&(rank, count)| Outgoing::new(rank, cast_slice(unsent.split_off(..count).unwrap_or_default())));
        let incoming = received.counts.iter().map(|&(rank, count)| {
            Incoming::new(rank, cast_slice_mut(unfilled.split_off_mut(..count).unwrap_or_default()))
        });
        let (outgoing, mut incoming, mut gathered): (Vec<_>, Vec<_>, _) =
            (outgoing.collect(), incoming.collect(), Ok(vec![]));
        ranks.exchange_while(&outgoing, &mut incoming, &mut || gathered = ranks.gather(mine))?;
        received.on_device.view_mut().slice(0..received.on_host.len())?.write(&received.on_host)?;
        Ok(gathered?)
    }
}
