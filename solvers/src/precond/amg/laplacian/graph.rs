//! One level on the device, and the level that a grouping of its nodes makes.

use crate::Result;
use crate::linalg::{Columns, Csr, DistributedCsr, NONE, Workers, element};
use oxsolve_kernels::{Atomic, Buffer, Index, Row, Table, kernel};

/// This rank's nodes.
pub struct Graph {
    /// They are positive, and none joins a node to itself. A row may name a column twice.
    pub links: DistributedCsr,
    /// Each node's link to the ground, where `x` is zero.
    pub sinks: Buffer<f64>,
}

/// A grouping of a rank's nodes.
pub struct Aggregates {
    /// Each node's aggregate, or [`NONE`] if it is left to the smoother.
    pub parents: Buffer<u32>,
    /// A row for each node, with a one in the column of its aggregate.
    memberships: Csr,
    /// Its transpose.
    members: Csr,
}

#[kernel]
fn add_links(diagonal: &mut f64, sink: &f64, links: Row<f64>) {
    *diagonal = *sink + links.sum(|j| links[j]);
}

#[kernel]
fn count_parents(length: &mut usize, parent: &u32) {
    *length = (*parent != NONE) as usize;
}

#[kernel]
fn write_parents(columns: &mut Atomic<u32>, values: &mut Atomic<f64>, start: &usize, parent: &u32) {
    if *parent != NONE {
        columns.store(*start, *parent);
        values.store(*start, 1.0);
    }
}

#[kernel]
fn add_grounded(
    sink: &mut f64,
    own: &f64,
    links: Row<f64>,
    columns: Row<u32>,
    parents: Table<u32>,
    ghosts: Table<u32>,
) {
    *sink = *own + links.sum(|j| if element(parents, ghosts, columns[j]) == NONE { links[j] } else { 0.0 });
}

#[kernel]
pub fn sum_members(coarse: &mut f64, members: Row<u32>, fine: Table<f64>) {
    *coarse = members.sum(|j| fine[members[j] as usize]);
}

#[kernel]
fn count_outer(length: &mut usize, columns: Row<u32>, at: Index) {
    *length = 0;
    for column in columns {
        *length += (column as usize != at[0]) as usize;
    }
}

#[kernel]
fn copy_outer(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
    at: Index,
) {
    let mut next = *start;
    for (&column, value) in columns.iter().zip(values) {
        if column as usize != at[0] {
            to_columns.store(next, column);
            to_values.store(next, value);
            next += 1;
        }
    }
}

impl Aggregates {
    pub fn new(parents: Buffer<u32>, count: usize) -> Result<Self> {
        let (queue, nodes) = (parents.queue(), parents.len());
        let memberships = Csr::build(
            queue,
            [nodes, count],
            |lengths| Ok(queue.launch(nodes, count_parents(lengths, &parents))?),
            |columns, values, starts| Ok(queue.launch(nodes, write_parents(columns, values, starts, &parents))?),
        )?;
        Ok(Self { members: memberships.transposed()?, memberships, parents })
    }

    /// Each node's aggregate, and a row of each aggregate's nodes.
    pub fn into_parts(self) -> (Buffer<u32>, Csr) {
        (self.parents, self.members)
    }

    /// The sum of the `values` of each aggregate's nodes.
    pub fn sums(&self, values: &Buffer<f64>) -> Result<Buffer<f64>> {
        let mut sums = values.queue().zeros(self.members.rows())?;
        values.queue().launch(sums.len(), sum_members(&mut sums, self.members.row_columns(), values))?;
        Ok(sums)
    }
}

impl Graph {
    /// The nodes on all ranks.
    pub fn nodes(&self) -> usize {
        self.links.columns.total()
    }

    /// The nodes and links on all ranks, to which the cost of a sweep is proportional.
    pub fn size(&self, workers: &Workers) -> Result<usize> {
        Ok(self.nodes() + self.links.nonzeros(workers)? as usize)
    }

    pub fn diagonal(&self) -> Result<Buffer<f64>> {
        let (queue, mut diagonal) = (self.sinks.queue(), self.sinks.queue().zeros(self.sinks.len())?);
        queue.launch(diagonal.len(), add_links(&mut diagonal, &self.sinks, self.links.rows.row_values()))?;
        Ok(diagonal)
    }

    /// The Galerkin product: a node for each aggregate. A link to a node that is in none becomes a sink.
    pub fn contracted(&self, aggregates: &Aggregates, workers: &Workers) -> Result<Self> {
        let (Aggregates { parents, memberships, members }, queue) = (aggregates, &workers.queue);
        let (rows, ghosts) = (&self.links.rows, self.links.columns.ghosts_of(parents, workers)?);
        let sinks = workers.each(|| {
            let mut own = queue.zeros(rows.rows())?;
            queue.launch(
                own.len(),
                add_grounded(&mut own, &self.sinks, rows.row_values(), rows.row_columns(), parents, &ghosts),
            )?;
            aggregates.sums(&own)
        })?;
        let memberships =
            DistributedCsr { rows: memberships.clone(), columns: Columns::without_ghosts(members.rows(), workers)? };
        let half = self.links.times(&memberships, workers)?;
        let whole = workers.each(|| members.times(&half.rows, None))?;
        let columns = half.columns;
        drop(half.rows);
        let rows = workers.each(|| {
            Csr::build(
                queue,
                [whole.rows(), whole.width],
                |lengths| Ok(queue.launch(whole.rows(), count_outer(lengths, whole.row_columns()))?),
                |columns, values, starts| {
                    Ok(queue.launch(
                        whole.rows(),
                        copy_outer(columns, values, starts, whole.row_columns(), whole.row_values()),
                    )?)
                },
            )
        })?;
        Ok(Self { links: DistributedCsr { rows, columns }, sinks })
    }

    /// All of it, for each rank to hold alone.
    pub fn gathered(&self, workers: &Workers) -> Result<Self> {
        let sinks = workers.joined(&workers.each(|| Ok(self.sinks.to_vec()?))?, None)?;
        Ok(Self { links: self.links.on_every_rank(workers)?, sinks: workers.upload(&sinks)? })
    }
}
