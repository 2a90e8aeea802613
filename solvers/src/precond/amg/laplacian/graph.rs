//! One level on the host, and a grouping of its nodes.

use super::rows::{Links, tabulate};
use crate::Result;
use crate::linalg::{Columns, DistributedCsr, Entry, Workers};
use oxsolve_kernels::{Buffer, Sum};

/// The parent of a node that is left to the smoother.
pub const NONE: u32 = u32::MAX;

pub struct Aggregates {
    /// Each node's aggregate.
    pub parents: Vec<u32>,
    /// The nodes, by aggregate, and where those of each start.
    pub members: Vec<u32>,
    pub offsets: Vec<u32>,
}

impl Aggregates {
    pub fn new(parents: Vec<u32>, count: usize) -> Self {
        let mut offsets = vec![0; count + 2];
        parents.iter().filter(|&&parent| parent != NONE).for_each(|&parent| offsets[parent as usize + 2] += 1);
        (2..count + 2).for_each(|at| offsets[at] += offsets[at - 1]);
        let mut members = vec![0; offsets[count + 1] as usize];
        for (node, &parent) in (0..).zip(&parents).filter(|&(_, &parent)| parent != NONE) {
            let next = &mut offsets[parent as usize + 1];
            members[*next as usize] = node;
            *next += 1;
        }
        offsets.pop();
        Self { parents, members, offsets }
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn members_of(&self, aggregate: usize) -> impl Iterator<Item = usize> {
        let members = self.offsets[aggregate] as usize..self.offsets[aggregate + 1] as usize;
        self.members[members].iter().map(|&node| node as usize)
    }
}

/// This rank's nodes.
pub struct Graph {
    /// They are positive, and none joins a node to itself.
    pub links: Links,
    pub columns: Columns,
    /// Each node's link to the ground, where `x` is zero.
    pub sinks: Vec<f64>,
}

impl Graph {
    /// This rank's `count` nodes, which follow those of the ranks before it.
    ///
    /// `links` gives each link of a node: the other end's number in the whole graph, or none for a sink, and the weight.
    pub fn new<I: Iterator<Item = (Option<usize>, f64)>>(
        count: usize,
        links: impl Fn(usize) -> I + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        let with_ghosts = 0..if workers.ranks.size() > 1 { count } else { 0 };
        let used = with_ghosts.flat_map(&links).filter_map(|(to, _)| to);
        let columns = Columns::new(workers.ranks.starts(count)?, used, workers)?;
        let links_here = Links::from_rows(count, workers.threads, |node, row| {
            let others = links(node).filter_map(|(to, weight)| Some((columns.local(to?), weight)));
            others.filter(|&(to, weight)| to != node && weight > 0.0).for_each(|(to, weight)| row.push(to, weight));
        });
        let sink = |node| links(node).filter(|(to, _)| to.is_none()).map(|(_, weight)| weight).sum();
        Ok(Self { links: links_here, columns, sinks: tabulate(count, workers.threads, sink) })
    }

    /// The nodes on all ranks.
    pub fn nodes(&self) -> usize {
        self.columns.total()
    }

    /// The nodes and links on all ranks, to which the cost of a sweep is proportional.
    pub fn size(&self, workers: &Workers) -> Result<usize> {
        Ok(self.nodes() + workers.ranks.reduce::<Sum<usize>>(self.links.entries())?)
    }

    pub fn diagonal(&self, workers: &Workers) -> Vec<f64> {
        tabulate(self.sinks.len(), workers.threads, |node| {
            self.sinks[node] + self.links.slices(node).1.iter().sum::<f64>()
        })
    }

    /// The Galerkin product: a node for each aggregate. A link to a node that is in none becomes a sink.
    pub fn contracted(&self, aggregates: &Aggregates, workers: &Workers) -> Result<Self> {
        let (own, starts) = (self.sinks.len(), workers.ranks.starts(aggregates.count())?);
        let first = starts[workers.ranks.rank()];
        let parent = |node: u32| match aggregates.parents[node as usize] {
            NONE => usize::MAX,
            parent => first + parent as usize,
        };
        let requests = self.columns.tell_owners(self.columns.ghosts.iter().copied(), workers)?;
        let answers = requests.into_iter().map(|(rank, nodes)| (rank, nodes.into_iter().map(parent).collect()));
        let ghosts: Vec<_> = workers.ranks.exchange_lists(&answers.collect())?.into_values().flatten().collect();
        let columns = Columns::new(starts, ghosts.iter().copied().filter(|&parent| parent != usize::MAX), workers)?;
        let local = |&parent: &usize| if parent == usize::MAX { NONE } else { columns.local(parent) as u32 };
        let ghosts: Vec<_> = ghosts.iter().map(local).collect();
        let links = |node: usize| {
            let parent = |to: usize| if to < own { aggregates.parents[to] } else { ghosts[to - own] };
            self.links.row(node).map(move |(to, weight)| (parent(to), weight))
        };
        let links_here = Links::from_sums(aggregates.count(), columns.count(), workers.threads, |aggregate, sums| {
            for node in aggregates.members_of(aggregate) {
                let outer = links(node).filter(|&(to, _)| to != NONE && to as usize != aggregate);
                outer.for_each(|(to, weight)| sums.add(1.0, (&[to], &[weight])));
            }
        });
        let grounded = |node| links(node).filter(|&(to, _)| to == NONE).map(|(_, weight)| weight).sum::<f64>();
        let sinks = tabulate(aggregates.count(), workers.threads, |aggregate| {
            aggregates.members_of(aggregate).map(|node| self.sinks[node] + grounded(node)).sum()
        });
        Ok(Self { links: links_here, columns, sinks })
    }

    /// All of it, for each rank to hold alone.
    pub fn gathered(&self, workers: &Workers) -> Result<Self> {
        let sinks = workers.ranks.gather_lists(&self.sinks)?.concat();
        let entries_of = |(node, row): (usize, usize)| {
            self.links.row(node).map(move |(to, value)| Entry { row, column: self.columns.global(to), value })
        };
        let own: Vec<_> = self.columns.own.clone().enumerate().flat_map(entries_of).collect();
        let entries = workers.ranks.gather_lists(&own)?.concat();
        let links = Links::from_rows(sinks.len(), workers.threads, |node, row| {
            let from = entries[entries.partition_point(|entry| entry.row < node)..].iter();
            from.take_while(|entry| entry.row == node).for_each(|entry| row.push(entry.column, entry.value));
        });
        Ok(Self { links, columns: Columns::without_ghosts(sinks.len(), &workers.alone())?, sinks })
    }

    /// The links as a matrix on the device, and the sinks.
    pub fn upload(self, workers: &Workers) -> Result<(DistributedCsr, Buffer<f64>)> {
        let rows = workers.each(|| self.links.upload(&workers.queue, self.columns.count()))?;
        Ok((DistributedCsr { rows, columns: self.columns }, workers.upload(&self.sinks)?))
    }
}
