//! Sharing a matrix's rows among ranks by its graph, with no rank holding more than its own rows.
//!
//! The ranks grow some dozens of clusters for each rank, around evenly spaced rows. Every rank then cuts the small
//! graph of those clusters in the same way, and each row goes where its cluster does.

use super::bisection::Graph;
use super::ordering::SMALL_CLUSTER;
use super::{Columns, DistributedCsr, Workers, element};
use crate::Result;
use oxsolve_kernels::{Max, Or, Row, Sum, Table, kernel};
use std::collections::BTreeMap;

/// An iteration moves about as many bytes for a row's elements of the vectors as for this many nonzeros.
pub const ROW_WEIGHT: usize = 6;

/// More clusters make smoother cuts and more even shares. There are so many for each rank, or else in all.
const CLUSTERS_A_RANK: usize = 64;
const LEAST_CLUSTERS: usize = 4096;
const LEAST_CLUSTER_ROWS: usize = 4;
/// A search ends after so many rounds. A row that it has not reached joins the seed that its number follows.
const MOST_ROUNDS: usize = 256;
/// A row with this many times the mean of the entries, as a constraint has, would make all rows neighbours.
const HUB: usize = 32;
/// On a mesh a cluster has about ten links. A graph with this many has no good cut, and its clusters' graph is not small.
const MOST_LINKS: usize = 100;
/// New shares must cut at most this much of what the present ones do, and none may be so much heavier than the mean.
const WORTH_MOVING: f64 = 0.5;
const MOST_UNEVEN: f64 = 1.25;

/// Two clusters, the lesser first, and the entries between them. One that is linked to itself has its rows' weight.
type Link = [usize; 3];

/// A label is zero until a search reaches its row. It never reaches a row that is `too_long`.
#[kernel]
fn take_labels(
    next: &mut u32,
    label: &u32,
    columns: Row<u32>,
    labels: Table<u32>,
    ghosts: Table<u32>,
    too_long: usize,
    grows: &mut Or,
) {
    let mut found = *label;
    if found == 0 && columns.len() < too_long {
        for column in columns {
            found = found.max(element(labels, ghosts, column));
        }
    }
    *next = found;
    grows.add(found != *label);
}

/// The rows that breadth-first searches reach from seeds that are `spacing` apart.
struct Clusters<'a> {
    columns: &'a Columns,
    spacing: usize,
    /// For each of this rank's columns, its seed's number from one, or zero.
    labels: Vec<u32>,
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
    let (offsets, too_long) = (
        workers.each(|| Ok(a.rows.offsets.to_vec()?))?,
        HUB * (a.nonzeros(workers)? as usize).div_ceil(a.columns.total()),
    );
    let large = Clusters::new(a, &offsets, [spacing, too_long], workers)?;
    let (links, crossing) = workers.each(|| own_links(a, &offsets, &large))?;
    let crossing = ranks.reduce::<Sum<usize>>(crossing)?;
    let longest = ranks.reduce::<Max<usize>>(offsets.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0))?;
    let parts = whole_graph(links, a.columns.total().div_ceil(spacing), workers)?.and_then(|graph| {
        let (parts, mean) =
            (graph.partition(0..ranks.size()), graph.weights.iter().sum::<u64>() as f64 / ranks.size() as f64);
        let (cut, heaviest) = graph.cut_and_heaviest(&parts, ranks.size());
        let is_even = heaviest as f64 <= MOST_UNEVEN * mean + longest as f64;
        (is_even && cut as f64 <= WORTH_MOVING * crossing as f64).then_some(parts)
    });
    if parts.is_none() && !need_order {
        return Ok(None);
    }

    let small = Clusters::new(a, &offsets, [SMALL_CLUSTER, too_long], workers)?;
    let place_of = |row: usize| {
        let [large, small] = [&large, &small].map(|clusters| clusters.of(row - own.start));
        [parts.as_ref().map_or(ranks.rank(), |parts| parts[large]), large, small]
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

impl<'a> Clusters<'a> {
    fn new(
        a: &'a DistributedCsr,
        offsets: &[usize],
        [spacing, too_long]: [usize; 2],
        workers: &Workers,
    ) -> Result<Self> {
        let (DistributedCsr { rows, columns }, queue) = (a, &workers.queue);
        let seed = |(row, ends): (usize, &[usize])| {
            if row.is_multiple_of(spacing) && ends[1] - ends[0] < too_long { (row / spacing + 1) as u32 } else { 0 }
        };
        let mut labels = workers.upload(&columns.own.clone().zip(offsets.windows(2)).map(seed).collect::<Vec<_>>())?;
        let (mut next, mut halo) = (workers.zeros(labels.len())?, columns.halo(workers)?);
        for _ in 0..MOST_ROUNDS {
            let ghosts = halo.of(&labels)?;
            let grows = workers.each(|| {
                let mut grows = queue.scalar(false)?;
                let call = take_labels(&mut next, &labels, rows.row_columns(), &labels, ghosts, too_long, &mut grows);
                queue.launch(labels.len(), call)?;
                Ok(grows.read()?)
            })?;
            std::mem::swap(&mut labels, &mut next);
            if !workers.ranks.reduce::<Or>(grows)? {
                break;
            }
        }
        let ghosts = halo.of(&labels)?;
        Ok(Self { columns, spacing, labels: workers.each(|| Ok([labels.to_vec()?, ghosts.to_vec()?].concat()))? })
    }

    fn of(&self, column: usize) -> usize {
        (self.labels[column] as usize).checked_sub(1).unwrap_or_else(|| self.columns.global(column) / self.spacing)
    }
}

/// The links that this rank's rows make, and its entries in other ranks' columns. Rows that were not reached make none.
fn own_links(a: &DistributedCsr, offsets: &[usize], clusters: &Clusters) -> Result<(Vec<Link>, usize)> {
    let (columns, is_reached) = (a.rows.columns.to_vec()?, |&column: &usize| clusters.labels[column] != 0);
    let entries = |row: usize| columns[offsets[row]..offsets[row + 1]].iter().map(|&column| column as usize);
    let (mut by_cluster, mut links) = (Vec::from_iter(0..a.rows.rows()), vec![]);
    by_cluster.sort_unstable_by_key(|&row| clusters.of(row));
    for rows in by_cluster.chunk_by(|&a, &b| clusters.of(a) == clusters.of(b)) {
        let own = clusters.of(rows[0]);
        links.push([own, own, rows.iter().map(|&row| entries(row).len() + ROW_WEIGHT).sum()]);
        let neighbours = rows.iter().copied().filter(is_reached).flat_map(entries).filter(is_reached);
        let others = neighbours.map(|column| clusters.of(column)).filter(|&other| other != own);
        links.extend(merged(others.map(|other| [own.min(other), own.max(other), 1]).collect()));
    }
    Ok((merged(links), columns.iter().filter(|&&column| column as usize >= a.rows.rows()).count()))
}

fn merged(mut links: Vec<Link>) -> Vec<Link> {
    links.sort_unstable();
    let sum = |same: &[Link]| [same[0][0], same[0][1], same.iter().map(|link| link[2]).sum()];
    links.chunk_by(|a, b| a[..2] == b[..2]).map(sum).collect()
}

/// Every rank may have a part of every link, so each adds some up before all are gathered, unless they are too many.
fn whole_graph(links: Vec<Link>, clusters: usize, workers: &Workers) -> Result<Option<Graph>> {
    let adder = |link: &Link| link[0] / clusters.div_ceil(workers.ranks.size());
    let lists: BTreeMap<_, _> =
        links.chunk_by(|a, b| adder(a) == adder(b)).map(|list| (adder(&list[0]), list)).collect();
    let added = merged(workers.ranks.exchange_lists(&lists)?.into_values().flatten().collect());
    if workers.ranks.reduce::<Sum<usize>>(added.len())? > MOST_LINKS * clusters {
        return Ok(None);
    }
    let mut graph = Graph { weights: vec![0; clusters], links: vec![vec![]; clusters] };
    for [a, b, weight] in workers.joined(&added, None)? {
        if a == b {
            graph.weights[a] = weight as u64;
        } else {
            graph.links[a].push((b, weight as u64));
            graph.links[b].push((a, weight as u64));
        }
    }
    Ok(Some(graph))
}
