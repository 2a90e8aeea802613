//! Numbering the rows so that neighbours lie near each other.
//!
//! Breadth-first searches grow clusters around evenly spaced rows, on two scales: small ones that share cache lines, and
//! large ones that fit a cache. Each search takes a few rounds, however long the graph is. The large clusters are then
//! chained by a search of their own small graph, so that consecutive ones touch.

use super::bisection::breadth_first;
use super::{Csr, HostRows};
use crate::Result;
use oxsolve_kernels::vector::sort;
use oxsolve_kernels::{Atomic, Buffer, Index, Or, Real, Row, Table, device, kernel};
use sprs::SpIndex;

/// A numbering is judged by so many windows, of so many consecutive rows.
const WINDOWS: usize = 64;
const WINDOW_ROWS: usize = 64;
/// The elements of a vector in a cache line.
const LINE: usize = 8;
/// It is poor if a window's entries need this many lines each. On a mesh they need 0.1 in order, and 1 at random.
const POOR: f64 = 0.5;

pub(super) const SMALL_CLUSTER: usize = 32;
const LARGE_CLUSTER: usize = 512;
const MOST_LARGE_CLUSTERS: usize = 512;
/// A search ends after so many rounds. A row that it has not reached joins the seed that its number is nearest to.
const MOST_ROUNDS: u64 = 64;
/// One row in so many shows which clusters touch.
const SAMPLED: usize = 4;

/// A search labels a row with the round that reached it and the seed. Of several, the greatest label wins.
#[device]
fn label(round: u64, seed: u64) -> u64 {
    ((MOST_ROUNDS + 1 - round) << 32) + seed
}

#[device]
fn cluster_of(labels: Table<u64>, row: usize, spacing: usize) -> usize {
    if labels[row] == 0 { row / spacing } else { labels[row] as u32 as usize }
}

#[kernel]
fn plant_seeds(labelled: &mut u64, at: Index) {
    *labelled = label(0, at[0] as u64);
}

#[kernel]
fn grow_clusters(labels: &mut Atomic<u64>, columns: Row<u32>, round: u64, at: Index, is_growing: &mut Or) {
    let own = labels.load(at[0]);
    if own >> 32 == label(round, 0) >> 32 {
        for column in columns {
            labels.fetch_max(column as usize, label(round + 1, own as u32 as u64));
        }
        is_growing.add(true);
    }
}

/// `touches` is a square matrix of `clusters` rows.
#[kernel]
fn link_clusters(
    touches: &mut Atomic<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    labels: Table<u64>,
    spacing: usize,
    clusters: usize,
    at: Index,
) {
    let row = at[0] * SAMPLED;
    let own = cluster_of(labels, row, spacing);
    for entry in offsets[row]..offsets[row + 1] {
        let other = cluster_of(labels, columns[entry] as usize, spacing);
        if other != own {
            touches.store(own * clusters + other, 1);
        }
    }
}

#[kernel]
fn key_rows(
    key: &mut u64,
    small: Table<u64>,
    large: Table<u64>,
    places: Table<u32>,
    spacing: usize,
    block_size: usize,
    at: Index,
) {
    let cluster = cluster_of(small, at[0] / block_size * block_size, SMALL_CLUSTER);
    let place = places[cluster_of(large, cluster * SMALL_CLUSTER, spacing)];
    *key = (place as usize * small.len().div_ceil(SMALL_CLUSTER) + cluster) as u64;
}

/// Whether a product would fetch a cache line of the vector for most entries.
pub fn is_poorly_numbered<T: Real, I: SpIndex, P: SpIndex>(rows: HostRows<T, I, P>) -> bool {
    let (mut lines, mut entries) = (0, 0);
    for first in (0..rows.count()).step_by(rows.count().div_ceil(WINDOWS).max(WINDOW_ROWS)) {
        let window = first..rows.count().min(first + WINDOW_ROWS);
        let mut touched: Vec<_> = rows.columns(window).map(|column| column / LINE).collect();
        entries += touched.len();
        touched.sort_unstable();
        lines += touched.chunk_by(PartialEq::eq).count();
    }
    lines as f64 > POOR * entries as f64
}

/// The rows of a whole square matrix in a better order. Each `block_size` consecutive ones stay together.
pub fn local_order(a: &Csr, block_size: usize) -> Result<Buffer<u32>> {
    let (queue, rows) = (a.queue(), a.rows());
    let spacing = rows.div_ceil(MOST_LARGE_CLUSTERS).max(LARGE_CLUSTER);
    let (small, large, clusters) = (search(a, SMALL_CLUSTER)?, search(a, spacing)?, rows.div_ceil(spacing));
    let mut touches = queue.zeros(clusters * clusters)?;
    let call = link_clusters(&mut touches, &*a.offsets, &*a.columns, &large, spacing, clusters);
    queue.launch(rows.div_ceil(SAMPLED), call)?;
    let (places, mut keys) = (queue.upload(&chain(&touches.to_vec()?, clusters))?, queue.zeros(rows)?);
    queue.launch(rows, key_rows(&mut keys, &small, &large, &places, spacing, block_size))?;
    Ok(sort(queue, &mut keys)?)
}

/// Labels the rows from seeds that are `spacing` apart.
fn search(a: &Csr, spacing: usize) -> Result<Buffer<u64>> {
    let (queue, mut labels) = (a.queue(), a.queue().zeros(a.rows())?);
    queue.launch(a.rows().div_ceil(spacing), plant_seeds(labels.view_mut().step_by([spacing])?))?;
    let mut is_growing = queue.scalar(true)?;
    for round in 0..MOST_ROUNDS {
        queue.launch(a.rows(), grow_clusters(&mut labels, a.row_columns(), round, &mut is_growing))?;
        if !is_growing.read()? {
            break;
        }
    }
    Ok(labels)
}

/// Each cluster's place in a breadth-first order.
fn chain(touches: &[u32], clusters: usize) -> Vec<u32> {
    let order = breadth_first(clusters, |own| (0..clusters).filter(move |other| touches[own * clusters + other] != 0));
    let mut places = vec![0; clusters];
    (0..).zip(order).for_each(|(place, cluster)| places[cluster] = place);
    places
}
