//! Sharing a matrix's rows among ranks by its graph, with no rank holding more than its own rows.
//!
//! The ranks grow some dozens of clusters for each rank, around evenly spaced rows. Every rank then cuts the small
//! graph of those clusters in the same way, and each row goes where its cluster does.

use super::bisection::Graph;
use super::ordering::SMALL_CLUSTER;
use super::{DistributedCsr, Workers, element};
use crate::Result;
use oxsolve_kernels::{Or, Row, Sum, Table, kernel};
use std::collections::BTreeMap;

/// An iteration moves about as many bytes for a row's elements of the vectors as for this many nonzeros.
pub const ROW_WEIGHT: usize = 6;

/// More clusters make smoother cuts and more even shares. There are so many for each rank, or else in all.
const CLUSTERS_A_RANK: usize = 64;
const LEAST_CLUSTERS: usize = 4096;
const LEAST_CLUSTER_ROWS: usize = 4;
/// A search ends after so many rounds. A row that it has not reached joins the seed that its number follows.
const MOST_ROUNDS: usize = 256;
/// New shares must cut at most this much of what the present ones do, and none may be so much heavier than the mean.
const WORTH_MOVING: f64 = 0.5;
const MOST_UNEVEN: f64 = 1.25;

/// Two clusters, the lesser first, and the entries between them. One that is linked to itself has its rows' weight.
type Link = [usize; 3];

/// A label is zero until a search reaches its row.
#[kernel]
fn take_labels(next: &mut u32, label: &u32, columns: Row<u32>, labels: Table<u32>, ghosts: Table<u32>, grows: &mut Or) {
    let mut found = *label;
    if found == 0 {
        for column in columns {
            found = found.max(element(labels, ghosts, column));
        }
    }
    *next = found;
    grows.add(found != *label);
}

/// The rows that this rank should have, in their new order, by their present numbers. Each `block_size` consecutive ones
/// stay together. Where no better shares are found, there are none, unless the rows `need_order` within the present ones.
pub fn partitioned(
    a: &DistributedCsr,
    block_size: usize,
    need_order: bool,
    workers: &Workers,
) -> Result<Option<Vec<usize>>> {
    let (ranks, own) = (&workers.ranks, a.columns.own.clone());
    let spacing = (a.columns.total() / LEAST_CLUSTERS.max(CLUSTERS_A_RANK * ranks.size())).max(LEAST_CLUSTER_ROWS);
    let large = clusters(a, spacing, workers)?;
    let (links, crossing) = workers.each(|| own_links(a, &large))?;
    let graph = whole_graph(links, a.columns.total().div_ceil(spacing), workers)?;
    let parts = graph.partition(0..ranks.size());
    let ((cut, heaviest), crossing) =
        (graph.cut_and_heaviest(&parts, ranks.size()), ranks.reduce::<Sum<usize>>(crossing)?);
    let mean = graph.weights.iter().sum::<u64>() as f64 / ranks.size() as f64;
    let is_better = cut as f64 <= WORTH_MOVING * crossing as f64 && heaviest as f64 <= MOST_UNEVEN * mean;
    if !is_better && !need_order {
        return Ok(None);
    }

    let small = clusters(a, SMALL_CLUSTER, workers)?;
    let place_of = |row: usize| {
        let [large, small] = [&large, &small].map(|clusters| clusters[row - own.start] as usize);
        [if is_better { parts[large] } else { ranks.rank() }, large, small]
    };
    // A block goes where its first row does, which may be an earlier rank's.
    let last_places = ranks.gather_lists(own.clone().rfind(|row| row % block_size == 0).map(place_of).as_slice())?;
    let mut place = last_places[..ranks.rank()].concat().pop().unwrap_or_default();
    let mut leaving = BTreeMap::<_, Vec<_>>::new();
    for row in own.clone() {
        place = if row % block_size == 0 { place_of(row) } else { place };
        leaving.entry(place[0]).or_default().push([place[1], place[2], row]);
    }
    let mut arrived: Vec<_> = ranks.exchange_lists(&leaving)?.into_values().flatten().collect();
    arrived.sort_unstable();
    Ok(Some(arrived.into_iter().map(|[.., row]| row).collect()))
}

/// The cluster of each of this rank's columns, by a breadth-first search from seeds that are `spacing` apart.
fn clusters(a: &DistributedCsr, spacing: usize, workers: &Workers) -> Result<Vec<u32>> {
    let (DistributedCsr { rows, columns }, queue) = (a, &workers.queue);
    let seed = |row: usize| if row.is_multiple_of(spacing) { (row / spacing + 1) as u32 } else { 0 };
    let mut labels = workers.upload(&columns.own.clone().map(seed).collect::<Vec<_>>())?;
    let (mut next, mut halo) = (workers.zeros(labels.len())?, columns.halo(workers)?);
    for _ in 0..MOST_ROUNDS {
        let ghosts = halo.of(&labels)?;
        let grows = workers.each(|| {
            let mut grows = queue.scalar(false)?;
            queue.launch(
                labels.len(),
                take_labels(&mut next, &labels, rows.row_columns(), &labels, ghosts, &mut grows),
            )?;
            Ok(grows.read()?)
        })?;
        std::mem::swap(&mut labels, &mut next);
        if !workers.ranks.reduce::<Or>(grows)? {
            break;
        }
    }
    let ghosts = halo.of(&labels)?;
    let labels = workers.each(|| Ok([labels.to_vec()?, ghosts.to_vec()?].concat()))?;
    let cluster = |(column, label): (usize, u32)| {
        label.checked_sub(1).unwrap_or_else(|| (columns.global(column) / spacing) as u32)
    };
    Ok(labels.into_iter().enumerate().map(cluster).collect())
}

/// The links that this rank's rows make, and its entries in other ranks' columns.
fn own_links(a: &DistributedCsr, clusters: &[u32]) -> Result<(Vec<Link>, usize)> {
    let (offsets, columns) = (a.rows.offsets.to_vec()?, a.rows.columns.to_vec()?);
    let mut by_cluster: Vec<_> = (0..a.rows.rows()).collect();
    by_cluster.sort_unstable_by_key(|&row| clusters[row]);
    let mut links = vec![];
    for rows in by_cluster.chunk_by(|&a, &b| clusters[a] == clusters[b]) {
        let (own, entries) =
            (clusters[rows[0]] as usize, rows.iter().flat_map(|&row| &columns[offsets[row]..offsets[row + 1]]));
        links.push([own, own, entries.clone().count() + ROW_WEIGHT * rows.len()]);
        let others = entries.map(|&column| clusters[column as usize] as usize).filter(|&other| other != own);
        links.extend(merged(others.map(|other| [own.min(other), own.max(other), 1]).collect()));
    }
    Ok((merged(links), columns.iter().filter(|&&column| column as usize >= a.rows.rows()).count()))
}

fn merged(mut links: Vec<Link>) -> Vec<Link> {
    links.sort_unstable();
    let sum = |same: &[Link]| [same[0][0], same[0][1], same.iter().map(|link| link[2]).sum()];
    links.chunk_by(|a, b| a[..2] == b[..2]).map(sum).collect()
}

/// Every rank may have a part of every link, so each adds some up before all are gathered.
fn whole_graph(links: Vec<Link>, clusters: usize, workers: &Workers) -> Result<Graph> {
    let adder = |link: &Link| link[0] / clusters.div_ceil(workers.ranks.size());
    let lists: BTreeMap<_, _> =
        links.chunk_by(|a, b| adder(a) == adder(b)).map(|list| (adder(&list[0]), list)).collect();
    let added = merged(workers.ranks.exchange_lists(&lists)?.into_values().flatten().collect());
    let mut graph = Graph { weights: vec![0; clusters], links: vec![vec![]; clusters] };
    for [a, b, weight] in workers.joined(&added, None)? {
        if a == b {
            graph.weights[a] = weight as u64;
        } else {
            graph.links[a].push((b, weight as u64));
            graph.links[b].push((a, weight as u64));
        }
    }
    Ok(graph)
}
