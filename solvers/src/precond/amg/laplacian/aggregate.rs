//! Grouping a rank's nodes by repeated pairing.
//!
//! Two groups are joined only if the smoother can even out their difference. Its rate is their `quality`,
//! `link · (1 / mass₁ + 1 / mass₂)`, where a mass is the sum of a group's diagonal. Two good conductors with a poor one
//! between them have a quality of 1 / contrast. So they stay apart until each is one node, whose diagonal is small.
//!
//! In each round every single node proposes along its best link, and those that propose to each other are paired. Both
//! ends rank a link alike, so the best of all always is, and the pairs do not depend on the order in which nodes run.

use super::graph::{Aggregates, Graph};
use crate::Result;
use crate::linalg::{NONE, Workers, offsets_from};
use oxsolve_kernels::{Buffer, Index, Integer, Or, Row, Table, device, kernel};

/// The partner of a node that has none yet, and of one that will find none.
const SINGLE: u32 = u32::MAX - 1;
const LEFT_OVER: u32 = u32::MAX - 2;
/// Pairing is repeated until a level has so many times the nodes of the next.
const COARSENING: f64 = 3.5;
const MOST_PASSES: usize = 4;
const MOST_ROUNDS: usize = 12;
/// The smoother alone deals with a node whose sink is this share of its mass.
const GROUNDED: f64 = 0.6;
/// Two cells of a uniform 3-D grid have a quality of 1/3.
const LEAST_QUALITY: f64 = 1.0 / 6.0;
/// A node takes no partner below this share of the quality of its best link.
const SHARE_OF_BEST: f64 = 0.25;

/// Another rank's node counts as infinitely heavy.
#[device]
fn quality(link: f64, lightness: Table<f64>, node: usize, other: u32) -> f64 {
    link * (lightness[node] + if (other as usize) < lightness.len() { lightness[other as usize] } else { 0.0 })
}

/// How a link ranks. Qualities within √2 count as equal, and a regular grid then gets regular shapes: pairs that are in
/// step with the numbering come first, and among those the nearest.
#[device]
fn rank(quality: f64, node: u32, other: u32) -> u64 {
    let (first, distance) = (node.min(other), node.abs_diff(other));
    // The usual qualities of a grid lie well within their classes.
    let class = ((1.4 * quality * quality) as f32).to_bits() as u64 >> 23;
    let is_in_step = (first / distance) & 1 == 0;
    let nearness = (distance as f32).to_bits() as u64 >> 19 ^ 0xfff;
    class << 45 | (is_in_step as u64) << 44 | nearness << 32 | (first * 0x9e37_79b9) as u64
}

#[kernel]
pub fn invert(inverse: &mut f64, value: &f64) {
    *inverse = if *value > 0.0 { 1.0 / *value } else { 0.0 };
}

/// Finds the `least` quality that each node accepts, which is at least the `floor`.
#[kernel]
fn enter(
    partner: &mut u32,
    least: &mut f64,
    sink: &f64,
    links: Row<f64>,
    columns: Row<u32>,
    lightness: Table<f64>,
    floor: f64,
    at: Index,
) {
    let mut best = 0.0_f64;
    for (&column, link) in columns.iter().zip(links) {
        best = best.max(quality(link, lightness, at[0], column));
    }
    *least = (SHARE_OF_BEST * best).max(floor);
    *partner = if *sink * lightness[at[0]] >= GROUNDED || lightness[at[0]] == 0.0 { NONE } else { SINGLE };
}

#[kernel]
fn propose(
    proposal: &mut u32,
    links: Row<f64>,
    columns: Row<u32>,
    partners: Table<u32>,
    lightness: Table<f64>,
    least: Table<f64>,
    at: Index,
) {
    let (node, mut best) = (at[0], 0);
    if partners[node] != SINGLE {
        return;
    }
    *proposal = LEFT_OVER;
    for (&column, link) in columns.iter().zip(links) {
        if (column as usize) < partners.len() && partners[column as usize] == SINGLE {
            let quality = quality(link, lightness, node, column);
            let rank = rank(quality, node as u32, column);
            if quality >= least[node].max(least[column as usize]) && rank >= best {
                (*proposal, best) = (column, rank);
            }
        }
    }
}

#[kernel]
fn accept(partner: &mut u32, proposals: Table<u32>, at: Index, is_open: &mut Or) {
    if *partner == SINGLE {
        let chosen = proposals[at[0]];
        *partner = if chosen == LEFT_OVER || proposals[chosen as usize] as usize == at[0] { chosen } else { SINGLE };
        is_open.add(*partner == SINGLE);
    }
}

/// Gives each node the first of its group. One that is left over joins a pair if that is good enough, but only through a
/// member of the pair itself, so that no chains grow. It counts its own mass into the pair's, since another as heavy may join too.
#[kernel]
fn choose_leader(
    leader: &mut u32,
    is_leader: &mut usize,
    least: &f64,
    links: Row<f64>,
    columns: Row<u32>,
    partners: Table<u32>,
    masses: Table<f64>,
    at: Index,
) {
    let (node, mut best) = (at[0], least.min(LEAST_QUALITY));
    *leader = if partners[node] == NONE { NONE } else { partners[node].min(node as u32) };
    if partners[node] == SINGLE || partners[node] == LEFT_OVER {
        for (&column, link) in columns.iter().zip(links) {
            if (column as usize) < partners.len() && partners[column as usize] < LEFT_OVER {
                let partner = partners[column as usize];
                let quality =
                    link / masses[node] + link / (masses[node] + masses[column as usize] + masses[partner as usize]);
                if quality >= best {
                    (*leader, best) = (column.min(partner), quality);
                }
            }
        }
    }
    *is_leader = (*leader as usize == node) as usize;
}

/// Replaces each of `parents` by its place in a table of `numbers`.
#[kernel]
fn look_up<N: Integer>(parent: &mut u32, numbers: Table<N>) {
    *parent = if *parent == NONE { NONE } else { numbers[*parent as usize] as u32 };
}

/// The aggregates of a level that has this `diagonal`, and the level that they make.
pub fn coarsen(fine: &Graph, diagonal: &Buffer<f64>, workers: &Workers) -> Result<(Aggregates, Graph)> {
    // The first pass takes a node's best link however poor it is, so that every level shrinks.
    let first = workers.each(|| pair(fine, diagonal, 0.0))?;
    let (mut coarse, mut masses) = (fine.contracted(&first, workers)?, workers.each(|| first.sums(diagonal))?);
    let mut parents = first.parents;
    for _ in 1..MOST_PASSES {
        if coarse.nodes() as f64 * COARSENING <= fine.nodes() as f64 {
            break;
        }
        let pairs = workers.each(|| pair(&coarse, &masses, LEAST_QUALITY))?;
        coarse = coarse.contracted(&pairs, workers)?;
        masses = workers.each(|| {
            workers.queue.launch(parents.len(), look_up(&mut parents, &pairs.parents))?;
            pairs.sums(&masses)
        })?;
    }
    Ok((workers.each(|| Aggregates::new(parents, coarse.sinks.len()))?, coarse))
}

/// Pairs the nodes along links whose quality is at least the `floor`, and lets those left over join a pair.
fn pair(graph: &Graph, masses: &Buffer<f64>, floor: f64) -> Result<Aggregates> {
    let (queue, nodes) = (masses.queue(), masses.len());
    let (links, columns) = (|| graph.links.rows.row_values(), || graph.links.rows.row_columns());
    let (mut lightness, mut least, mut is_open) = (queue.zeros(nodes)?, queue.zeros(nodes)?, queue.scalar(false)?);
    let (mut partners, mut proposals) = (queue.zeros(nodes)?, queue.zeros(nodes)?);
    queue.launch(nodes, invert(&mut lightness, masses))?;
    queue.launch(nodes, enter(&mut partners, &mut least, &graph.sinks, links(), columns(), &lightness, floor))?;
    for _ in 0..MOST_ROUNDS {
        queue.launch(nodes, propose(&mut proposals, links(), columns(), &partners, &lightness, &least))?;
        queue.launch(nodes, accept(&mut partners, &proposals, &mut is_open))?;
        if !is_open.read()? {
            break;
        }
    }
    let mut parents = proposals;
    let (numbers, count) = offsets_from(queue, nodes, |is_leader| {
        Ok(queue
            .launch(nodes, choose_leader(&mut parents, is_leader, &least, links(), columns(), &partners, masses))?)
    })?;
    queue.launch(nodes, look_up(&mut parents, &numbers))?;
    Aggregates::new(parents, count)
}
