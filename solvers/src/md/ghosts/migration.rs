//! What ranks exchange when they build lists: the atoms that have changed hands, and then new ghosts.

use super::AtomExchange;
use super::gather::pick;
use super::neighbours::Cargo;
use crate::Result;
use crate::md::atoms::{Record, RecordCounts, Sorter};
use crate::md::system::MAX_TYPES;
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::comm::Exchange;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Launch, Plain, Table, device, kernel};

/// What a rank needs of another's atom to list it.
#[derive(Clone, Copy, Plain, Pod, Zeroable)]
#[repr(C)]
pub struct Ghost {
    reference: [f64; 3],
    /// Its id times the most types, plus its type.
    tag: u64,
}

/// The twins index by type unchecked, and a GPU runs them before a fault is reported.
#[device]
fn known_type(kind: u32, types: u32) -> u32 {
    assert!(kind < types, "another rank sent a type that this one lacks; give every rank the same system");
    kind.min(types - 1)
}

#[kernel]
fn unpack_arrivals(record: &mut Record, arrival: &Record, types: u32) {
    let mut checked = *arrival;
    checked.kind = known_type(arrival.kind, types);
    *record = checked;
}

#[kernel]
fn pack_ghosts(ghost: &mut Ghost, given: &u32, records: Table<Record>) {
    let Record { reference, id, kind, .. } = records[*given as usize];
    *ghost = Ghost { reference, tag: id * MAX_TYPES as u64 + kind as u64 };
}

#[kernel]
fn unpack_ghosts(record: &mut Record, ghost: &Ghost, types: u32) {
    let Ghost { reference, tag } = *ghost;
    let (id, kind) = (tag / MAX_TYPES as u64, known_type((tag % MAX_TYPES as u64) as u32, types));
    *record = Record { position: reference, velocity: [0.0; 3], reference, origin: [0.0; 3], id, image: [0; 3], kind };
}

impl AtomExchange {
    /// Sends each of some atoms on the host to its owner, however far, and returns this rank's.
    pub fn deliver(&self, atoms: Vec<Record>) -> Result<Vec<Record>> {
        let mut own = self.ranks.route(atoms, |atom| self.decomposition.owner(atom))?;
        own.shrink_to_fit();
        Ok(own)
    }

    /// Hands over those of the first `residents` records that have left the block, and appends those that have entered
    /// it. No rank's atom has `strayed` further from its last reference position. It also returns how many have left.
    pub fn migrate(&mut self, sorter: &mut Sorter, residents: usize, strayed: f64) -> Result<(RecordCounts, usize)> {
        let Self { ranks, neighbours, migrants, types, .. } = self;
        let (queue, totals) = (sorter.records.queue().clone(), RecordCounts::without_ghosts(residents, residents));
        neighbours.cover(strayed)?;
        let peers =
            queue.phase(Phase::Pack, || neighbours.choose(Cargo::Departures, &sorter.records, totals, &**ranks))?;
        migrants.replan(&peers)?;
        let (departures, arrivals) = (migrants.outgoing().len(), migrants.incoming().len());
        let room = sorter.append(residents, arrivals, 0)?;
        let unpack = Launch::new(arrivals, unpack_arrivals(room, migrants.incoming(), *types))?;
        let pack = Launch::new(departures, pick::<Record>(migrants.outgoing(), &neighbours.given, &sorter.records))?;
        Exchange::new(migrants, vec![pack], vec![unpack])?.run_while(|| ())?;
        Ok((RecordCounts::without_ghosts(residents, residents + arrivals), departures))
    }

    /// Makes room for a ghost of each other rank's atom that this one sees, and gives the exchange that fills it. They
    /// arrive at their reference positions.
    pub fn renewal(&mut self, sorter: &mut Sorter, totals: RecordCounts) -> Result<(RecordCounts, Exchange)> {
        let Self { ranks, neighbours, ghosts, positions, unplanned, types, .. } = self;
        let queue = sorter.records.queue().clone();
        let peers = queue.phase(Phase::Pack, || neighbours.choose(Cargo::Ghosts, &sorter.records, totals, &**ranks))?;
        ghosts.replan(&peers)?;
        let (sent, count) = (ghosts.outgoing().len(), ghosts.incoming().len());
        // A rebuild will hold the first ghosts and their successors at once.
        let room =
            sorter.append(totals.first_ghost, count, if totals.residents == 0 { count + count / 2 } else { 0 })?;
        let unpack = Launch::new(count, unpack_ghosts(room, ghosts.incoming(), *types))?;
        let pack = Launch::new(sent, pack_ghosts(ghosts.outgoing(), &neighbours.given, &sorter.records))?;
        positions.replan(&peers)?;
        *unplanned = Some(peers);
        Ok((
            RecordCounts { records: totals.first_ghost + count, ..totals },
            Exchange::new(ghosts, vec![pack], vec![unpack])?,
        ))
    }
}
