//! A grid as a graph, for algebraic multigrid: the coarsest grid of a geometric cycle, or else the problem's own.

use super::grid::Grid;
use crate::laplace::edge::sides;
use crate::laplace::links::{Line, faces, indices, place, point, volume};
use crate::linalg::{Columns, Csr, DistributedCsr, NONE, Workers};
use crate::precond::{Graph, LaplacianAmg};
use crate::support::{Result, threads};
use oxsolve_kernels::{Atomic, Buffer, Field, Index, Integer, Near, Real, Region, Script, Table, device, kernel};

/// A grid's equations.
pub enum Network<'a, L, const D: usize> {
    /// One material, in which an inner cell has this conductance to the ground.
    Uniform(f64),
    /// The links, and each cell's conductance to the ground.
    Stored([&'a Field<L, D>; D], &'a Field<L, D>),
}

/// The cells of a block in C order, from `first` on.
#[kernel]
fn number_cells<N: Integer, const D: usize>(number: &mut N, shape: [usize; D], first: usize, at: Index<D>) {
    *number = (first + place(indices(at), shape)) as N;
}

/// The node beyond a face.
#[device]
fn node_beside<const D: usize>(nodes: Near<u32, D, 1>, axis: usize, side: usize) -> u32 {
    let mut offset = [0; D];
    offset[axis] = 2 * side as isize - 1;
    nodes[offset]
}

/// Counts a cell's links to other cells, and adds those that cross an edge to its sink.
#[kernel]
fn count_links<L: Real, const D: usize, const LINKS: usize, const SINKS: usize>(
    length: &mut usize,
    sink: &mut f64,
    nodes: Near<u32, D, 1>,
    stored: [Near<L, D, 1>; LINKS],
    own_sink: [&L; SINKS],
    lines: [Line<f64>; D],
    uniform_sink: f64,
    at: Index<D>,
) {
    let links = faces(stored, lines, at);
    (*length, *sink) = (0, if SINKS > 0 { *own_sink[0] as f64 } else { uniform_sink * volume(lines, indices(at)) });
    for axis in 0..D {
        for side in 0..2 {
            let node = node_beside(nodes, axis, side);
            *sink += if node == NONE { links[axis][side] } else { 0.0 };
            *length += (node != NONE && node != nodes[[0; D]] && links[axis][side] > 0.0) as usize;
        }
    }
}

#[kernel]
fn list_links<L: Real, const D: usize, const LINKS: usize>(
    columns: &mut Atomic<u32>,
    values: &mut Atomic<f64>,
    start: &usize,
    nodes: Near<u32, D, 1>,
    stored: [Near<L, D, 1>; LINKS],
    lines: [Line<f64>; D],
    at: Index<D>,
) {
    let (links, mut next) = (faces(stored, lines, at), *start);
    for axis in 0..D {
        for side in 0..2 {
            let node = node_beside(nodes, axis, side);
            if node != NONE && node != nodes[[0; D]] && links[axis][side] > 0.0 {
                columns.store(next, node);
                values.store(next, links[axis][side]);
                next += 1;
            }
        }
    }
}

#[kernel]
fn list_cells<W: Real, const D: usize>(
    listed: &mut f64,
    field: Table<W>,
    shape: [usize; D],
    strides: [usize; D],
    at: Index,
) {
    let (cell, mut offset) = (point(at[0], shape), 0);
    for axis in 0..D {
        offset += cell[axis] * strides[axis];
    }
    *listed = field[offset] as f64;
}

#[kernel]
fn unlist_cells<W: Real, const D: usize>(x: &mut W, listed: Table<f64>, shape: [usize; D], at: Index<D>) {
    *x = W::of(listed[place(indices(at), shape)]);
}

impl<const D: usize> Grid<D> {
    /// A geometric cycle counts on a nearly exact solve of its coarsest grid, and so has it cycle `twice`.
    pub fn hierarchy<L: Real>(&self, network: Network<L, D>, twice: bool) -> Result<LaplacianAmg> {
        let (queue, ranks, gpu_aware) =
            (self.queue.clone(), self.domain.shared_communicator(), self.domain.is_gpu_aware());
        let workers = Workers { threads: threads::beside(&queue), queue, ranks, gpu_aware };
        let (nodes, columns) = self.numbered(&workers)?;
        let (rows, sinks) = workers.each(|| match network {
            Network::Uniform(sink) => self.graph::<L, 0, 0>(&nodes, ([], []), sink, columns.count()),
            Network::Stored(links, sinks) => self.graph(&nodes, (links, [sinks]), 0.0, columns.count()),
        })?;
        drop(nodes);
        LaplacianAmg::new(Graph { links: DistributedCsr { rows, columns }, sinks }, twice, &workers)
    }

    /// The links between the `nodes`, in a matrix of so many `columns`, and their sinks.
    fn graph<L: Real, const LINKS: usize, const SINKS: usize>(
        &self,
        nodes: &Field<u32, D>,
        (links, own_sinks): ([&Field<L, D>; LINKS], [&Field<L, D>; SINKS]),
        uniform_sink: f64,
        columns: usize,
    ) -> Result<(Csr, Buffer<f64>)> {
        let (queue, shape, count, lines) = (&self.queue, self.shape(), nodes.len(), self.lines());
        let mut sinks = queue.zeros(count)?;
        let rows = Csr::build(
            queue,
            [count, columns],
            |lengths| {
                let (lengths, sinks) =
                    (lengths.view_mut().slice(count)?.reshaped(shape)?, sinks.view_mut().reshaped(shape)?);
                Ok(queue.launch(shape, count_links(lengths, sinks, nodes, links, own_sinks, lines, uniform_sink))?)
            },
            |columns, values, starts| {
                let starts = starts.view().slice(count)?.reshaped(shape)?;
                Ok(queue.launch(shape, list_links(columns, values, starts, nodes, links, lines))?)
            },
        )?;
        Ok((rows, sinks))
    }

    /// Adds `x ≈ A⁻¹ b` to the script, by a cycle of the grid's [hierarchy](Self::hierarchy).
    pub fn solve<W: Real>(
        &self,
        amg: &mut LaplacianAmg,
        b: &Field<W, D>,
        x: &mut Field<W, D>,
        script: &mut Script,
    ) -> Result<()> {
        let vector = || self.domain.communicator().agree(self.queue.zeros(b.len()));
        let (mut listed, mut solved): (Buffer<f64>, _) = (vector()?, vector()?);
        let strides = b.strides().map(|stride| stride as usize);
        script.launch(b.len(), list_cells(&mut listed, b.flat(), b.shape(), strides))?;
        amg.cycle.apply(&listed, &mut solved, script)?;
        Ok(script.launch(b.shape(), unlist_cells(x, &solved, b.shape()))?)
    }

    /// The column of each cell of the block and its halo, with [`NONE`] beyond an edge. Only the halo passes through the host.
    fn numbered(&self, workers: &Workers) -> Result<(Field<u32, D>, Columns)> {
        let (shape, mut global, mut nodes) = (self.shape(), self.field::<usize>()?, self.field::<u32>()?);
        let starts = workers.ranks.starts(nodes.len())?;
        // They count from one, which leaves zero beyond an edge.
        self.queue.launch(shape, number_cells(&mut global, shape, starts[workers.ranks.rank()] + 1))?;
        self.halos(&mut global)?.exchange()?;
        let layer = |(axis, side): (usize, usize)| {
            let index = side * (shape[axis] + 1);
            Region::new([1; D], shape).along(axis, index..index + 1)
        };
        let read = |face| Ok(global.view().with_halo().slice(layer(face))?.to_vec()?);
        let halo: Vec<_> = workers.each(|| sides::<D>().map(read).collect())?;
        let columns = Columns::new(starts, halo.iter().flatten().filter_map(|number| number.checked_sub(1)), workers)?;
        self.queue.launch(shape, number_cells(&mut nodes, shape, 0))?;
        for (face, numbers) in sides::<D>().zip(halo) {
            let local = |number: usize| number.checked_sub(1).map_or(NONE, |number| columns.local(number) as u32);
            nodes.view_mut().with_halo().slice(layer(face))?.write(&Vec::from_iter(numbers.into_iter().map(local)))?;
        }
        Ok((nodes, columns))
    }
}
