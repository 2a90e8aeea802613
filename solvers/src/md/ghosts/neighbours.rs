//! The ranks near a rank's block, and which of its records go to each.

use crate::Result;
use crate::md::atoms::{Decomposition, Record, RecordCounts, Subdomain, is_interior, make_room, owns, sees};
use crate::md::system::{PeriodicBox, to_fixed};
use bytemuck::{bytes_of, bytes_of_mut};
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing, Peer};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Plain, Queue, Table, kernel};
use std::array::from_fn;

#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u32)]
pub enum Cargo {
    /// Each atom that has left the block, for its new owner.
    Departures,
    /// Each atom that stays, for every other rank that sees it.
    Ghosts,
}

/// Fills a row of `chosen` for each neighbour, in an order that is by chance. The counts go on past a row's end.
#[kernel]
fn choose_records(
    counts: &mut Atomic<u32>,
    chosen: &mut Atomic<u32>,
    record: &Record,
    at: Index,
    blocks: Table<Subdomain>,
    own: Subdomain,
    pbc: PeriodicBox,
    residents: usize,
    cargo: Cargo,
) {
    let (fixed, row) = (to_fixed(pbc, record.reference, 0), chosen.len() / blocks.len());
    let has_left = at[0] < residents && !owns(own, fixed);
    if record.id == 0 || is_interior(own, fixed) || has_left != (cargo == Cargo::Departures) {
        return;
    }
    let mut is_lost = has_left;
    for neighbour in 0..blocks.len() {
        if if has_left { owns(blocks[neighbour], fixed) } else { sees(blocks[neighbour], fixed) } {
            let turn = counts.fetch_add(neighbour, 1) as usize;
            if turn < row {
                chosen.store(neighbour * row + turn, at[0] as u32);
            }
            is_lost = false;
        }
    }
    assert!(!is_lost, "an atom has gone beyond all of its rank's neighbours");
}

#[kernel]
fn join_rows(record: &mut u32, at: Index, counts: Table<u32>, chosen: Table<u32>) {
    let (mut neighbour, mut turn) = (0, at[0]);
    while neighbour + 1 < counts.len() && turn >= counts[neighbour] as usize {
        turn -= counts[neighbour] as usize;
        neighbour += 1;
    }
    *record = chosen[neighbour * (chosen.len() / counts.len()) + turn];
}

pub struct Neighbours {
    decomposition: Decomposition,
    rank: usize,
    /// The quanta within which they lie.
    range: [u32; 3],
    ranks: Vec<usize>,
    blocks: Buffer<Subdomain>,
    counts: Buffer<u32>,
    chosen: Buffer<u32>,
    /// The records of the last choice, in the order of their messages.
    pub given: Buffer<u32>,
}

impl Neighbours {
    /// Those that can see this rank's atoms.
    pub fn new(queue: &Queue, decomposition: Decomposition, rank: usize) -> Result<Self> {
        let range = decomposition.reach;
        Self::within(queue, decomposition, rank, range)
    }

    fn within(queue: &Queue, decomposition: Decomposition, rank: usize, range: [u32; 3]) -> Result<Self> {
        let ranks = decomposition.neighbours(rank, range);
        let blocks: Vec<_> = ranks.iter().map(|&rank| decomposition.subdomain(rank)).collect();
        let (blocks, counts) = (queue.upload(&blocks)?.named("neighbours"), queue.zeros(ranks.len())?);
        Ok(Self { decomposition, rank, range, ranks, blocks, counts, chosen: queue.zeros(0)?, given: queue.zeros(0)? })
    }

    /// Takes in every rank that an atom can have reached by going this `distance`. All ranks must give the same.
    pub fn cover(&mut self, distance: f64) -> Result<()> {
        let pbc = self.decomposition.pbc;
        let needed = pbc.in_quanta(pbc.with_margin(distance));
        let range = from_fn(|axis| needed[axis].max(self.range[axis]));
        if range != self.range {
            *self = Self::within(self.blocks.queue(), self.decomposition.clone(), self.rank, range)?;
        }
        Ok(())
    }

    /// Chooses among the records before the ghosts, and learns how many each neighbour has chosen for this rank.
    pub fn choose(
        &mut self,
        cargo: Cargo,
        records: &Buffer<Record>,
        totals: RecordCounts,
        ranks: &dyn Communicator,
    ) -> Result<Vec<Peer>> {
        let Self { decomposition, blocks, counts, chosen, given, .. } = self;
        let (queue, own) = (records.queue(), decomposition.subdomain(self.rank));
        let sent = loop {
            let clearing = Launch::new(counts.len(), fill(&mut *counts, 0_u32))?;
            let call = choose_records(
                &mut *counts,
                &mut *chosen,
                records,
                &*blocks,
                own,
                decomposition.pbc,
                totals.residents,
                cargo,
            );
            queue.run([clearing, Launch::new(totals.first_ghost, call)?])?;
            let sent = counts.to_vec()?;
            let needed = sent.len() * sent.iter().max().map_or(0, |&most| most as usize);
            if needed <= chosen.len() {
                break sent;
            }
            make_room(chosen, needed + needed / 4)?;
        };
        let total = sent.iter().map(|&count| count as usize).sum();
        make_room(given, total)?;
        queue.run([Launch::new(total, join_rows(given, &*counts, &*chosen))?])?;

        let (neighbours, mut received) = (|| self.ranks.iter().copied(), vec![0_u32; sent.len()]);
        let outgoing: Vec<_> =
            neighbours().zip(&sent).map(|(rank, count)| Outgoing::new(rank, bytes_of(count))).collect();
        let mut incoming: Vec<_> =
            neighbours().zip(&mut received).map(|(rank, count)| Incoming::new(rank, bytes_of_mut(count))).collect();
        ranks.exchange_while(&outgoing, &mut incoming, &mut || ())?;
        let peer = |at: usize| Peer { rank: self.ranks[at], sent: sent[at] as usize, received: received[at] as usize };
        Ok((0..sent.len()).map(peer).collect())
    }
}
