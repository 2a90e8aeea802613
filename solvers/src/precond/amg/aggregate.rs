//! Grouping a rank's nodes into aggregates, along the strong connections.
//!
//! A node whose strong neighbours are all free founds an aggregate with them. Nodes that want the same neighbour bid for it,
//! in rounds, and their bids depend only on their numbers. The remaining nodes join their strongest neighbour's.
//! A node with no strong connection is in none, unless it is pulled in.

use super::strength::Connections;
use crate::Result;
use crate::linalg::{Csr, offsets_from};
use oxsolve_kernels::{Atomic, Blocks, Buffer, Index, Or, Row, Schedule, Table, kernel};

/// A core first takes so many nodes in their order, which packs aggregates tighter and saves most of the bids.
const BLOCK: usize = 1 << 17;
/// The founder of a node that is in no aggregate. The others count from one.
const FREE: u32 = 0;

#[kernel]
fn found_in_order(founders: &mut [u32], offsets: Table<usize>, columns: Table<u32>, strengths: Table<f32>, at: Index) {
    let first = at[0] * BLOCK;
    'nodes: for node in first..first + founders.len() {
        if founders[node - first] != FREE {
            continue;
        }
        let mut has_links = false;
        for entry in offsets[node]..offsets[node + 1] {
            let to = columns[entry] as usize;
            has_links |= strengths[entry] > 0.0;
            if strengths[entry] > 0.0
                && to < offsets.len() - 1
                && (to - first >= founders.len() || founders[to - first] != FREE)
            {
                continue 'nodes;
            }
        }
        for entry in offsets[node]..offsets[node + 1] {
            let to = columns[entry] as usize;
            if has_links && (to == node || strengths[entry] > 0.0 && to < offsets.len() - 1) {
                founders[to - first] = node as u32 + 1;
            }
        }
    }
}

/// A node that may found an aggregate makes an `offer` for itself and its strong neighbours, and any other makes it zero
/// for good. Offers beat those of earlier rounds.
#[kernel]
fn bid(
    offer: &mut u64,
    bids: &mut Atomic<u64>,
    columns: Row<u32>,
    strengths: Row<f32>,
    founders: Table<u32>,
    round: u64,
    at: Index,
    is_open: &mut Or,
) {
    let (node, was_open) = (at[0], round == 1 || *offer != 0);
    *offer = 0;
    if !was_open || founders[node] != FREE {
        return;
    }
    let (mut has_links, mut is_blocked) = (false, false);
    for (&to, strength) in columns.iter().zip(strengths) {
        has_links |= strength > 0.0;
        is_blocked |= strength > 0.0 && (to as usize) < founders.len() && founders[to as usize] != FREE;
    }
    if has_links && !is_blocked {
        // These steps lose nothing of the node's number, so no two offers are equal.
        let scrambled = (node as u32 + 1) * 0x9e37_79b9;
        *offer = (round << 32) + ((scrambled ^ (scrambled >> 15)) * 0x85eb_ca6b) as u64;
        bids.fetch_max(node, *offer);
        for (&to, strength) in columns.iter().zip(strengths) {
            if strength > 0.0 && (to as usize) < founders.len() {
                bids.fetch_max(to as usize, *offer);
            }
        }
        is_open.add(true);
    }
}

/// A node that nobody has outbid takes all that it has bid for.
#[kernel]
fn found(founders: &mut Atomic<u32>, offer: &u64, columns: Row<u32>, strengths: Row<f32>, bids: Table<u64>, at: Index) {
    if *offer == 0 || bids[at[0]] > *offer {
        return;
    }
    for (&to, strength) in columns.iter().zip(strengths) {
        if strength > 0.0 && (to as usize) < bids.len() && bids[to as usize] > *offer {
            return;
        }
    }
    founders.store(at[0], at[0] as u32 + 1);
    for to in columns {
        if (to as usize) < bids.len() && bids[to as usize] == *offer {
            founders.store(to as usize, at[0] as u32 + 1);
        }
    }
}

#[kernel]
fn join_strongest(
    chosen: &mut u32,
    has_one: &mut usize,
    columns: Row<u32>,
    strengths: Row<f32>,
    founders: Table<u32>,
    at: Index,
) {
    *chosen = founders[at[0]];
    if *chosen == FREE {
        let mut strongest = 0.0;
        for (&to, strength) in columns.iter().zip(strengths) {
            if strength > strongest && (to as usize) < founders.len() && founders[to as usize] != FREE {
                (*chosen, strongest) = (founders[to as usize], strength);
            }
        }
    }
    *has_one = (*chosen != FREE) as usize;
}

#[kernel]
fn mark_founders(is_founder: &mut usize, founder: &u32, at: Index) {
    *is_founder = (*founder as usize == at[0] + 1) as usize;
}

#[kernel]
fn write_memberships(
    columns: &mut Atomic<u32>,
    values: &mut Atomic<f64>,
    start: &usize,
    chosen: &u32,
    numbers: Table<usize>,
) {
    if *chosen != FREE {
        columns.store(*start, numbers[*chosen as usize - 1] as u32);
        values.store(*start, 1.0);
    }
}

/// A row for each node, with a one in the column of its aggregate.
pub fn memberships(connections: &Connections) -> Result<Csr> {
    let (graph, founders) = (&connections.graph, founders(connections)?);
    let (queue, nodes) = (graph.queue(), graph.rows());
    let (numbers, count) =
        offsets_from(queue, nodes, |marks| Ok(queue.launch(nodes, mark_founders(marks, &founders))?))?;
    let mut chosen = queue.zeros(nodes)?;
    let (offsets, members) = offsets_from(queue, nodes, |lengths| {
        let call = join_strongest(&mut chosen, lengths, graph.row_columns(), connections.row_strengths(), &founders);
        Ok(queue.launch(nodes, call)?)
    })?;
    let (mut columns, mut values) = Csr::room_for(queue, members)?;
    queue.launch(nodes, write_memberships(&mut columns, &mut values, &offsets, &chosen, &numbers))?;
    Ok(Csr::new(offsets, columns, values, count))
}

fn founders(connections: &Connections) -> Result<Buffer<u32>> {
    let Connections { graph, strengths } = connections;
    let (queue, nodes) = (graph.queue(), graph.rows());
    let mut founders = queue.zeros(nodes)?;
    if !queue.tuning().is_gpu() {
        let call = found_in_order(Blocks::of(&mut founders, [BLOCK]), &*graph.offsets, &*graph.columns, strengths);
        queue.launch(nodes.div_ceil(BLOCK), call.with(Schedule::new().tile([1])))?;
    }
    let (mut offers, mut bids, mut is_open) = (queue.zeros(nodes)?, queue.zeros(nodes)?, queue.scalar(false)?);
    let (columns, strengths) = (|| graph.row_columns(), || connections.row_strengths());
    for round in 1.. {
        queue.launch(nodes, bid(&mut offers, &mut bids, columns(), strengths(), &founders, round, &mut is_open))?;
        if !is_open.read()? {
            break;
        }
        queue.launch(nodes, found(&mut founders, &offers, columns(), strengths(), &bids))?;
    }
    Ok(founders)
}
