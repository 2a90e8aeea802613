//! A grid as a graph, for algebraic multigrid: the coarsest grid of a geometric cycle, or else the problem's own.

use super::grid::Grid;
use crate::laplace::links::{Stored, indices, place, point, uniform_faces};
use crate::linalg::Workers;
use crate::precond::{Graph, LaplacianAmg};
use crate::support::{Result, threads};
use oxsolve_kernels::{Buffer, Field, Index, Real, Region, Script, Table, kernel};

/// What a grid's [stored cells](Stored::cells) hold.
#[derive(Clone, Copy, PartialEq)]
pub enum CellData {
    /// It is the problem's own grid.
    Marks,
    /// It is the coarsest of a cycle.
    Sinks,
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
    /// With no `stored` links, the grid is of one material.
    pub fn hierarchy<L: Real>(&self, stored: Option<&Stored<L, D>>, cells: CellData) -> Result<LaplacianAmg> {
        let (ranks, shape, lines) = (self.domain.shared_communicator(), self.shape(), self.lines());
        let (count, padded) = (Region::from(shape).len(), shape.map(|length| length + 2));
        let numbers = self.numbered()?;
        let fields = stored.iter().flat_map(|stored| stored.links.iter().chain([&stored.cells]));
        let stored = fields.map(|field| field.view().with_halo().to_vec()).collect::<Result<Vec<_>, _>>()?;

        // It owns the host's copies, so that they are freed before the levels are built.
        let links = move |node: usize| {
            let of_cell =
                |kind: CellData, at: usize| stored.last().filter(|_| cells == kind).map_or(0.0, |all| all[at].as_f64());
            let is_free = |at: usize| of_cell(CellData::Marks, at) == 0.0;
            let cell = point(node, shape);
            let here = place(cell.map(|index| index + 1), padded);
            let sides: [_; D] = std::array::from_fn(|axis| {
                let apart: usize = padded[axis + 1..].iter().product();
                let [low, high] = match stored.get(axis) {
                    Some(links) => [here - apart, here].map(|at| links[at].as_f64()),
                    None => uniform_faces(lines, cell)[axis],
                };
                let node_at = |at: usize| numbers[at].checked_sub(1).filter(|_| is_free(at));
                [(node_at(here - apart), low), (node_at(here + apart), high)]
            });
            // A held cell has no links, so it takes no correction.
            let sides = sides.into_iter().flatten().take(if is_free(here) { 2 * D } else { 0 });
            sides.chain([(None, of_cell(CellData::Sinks, here))])
        };
        let (queue, gpu_aware) = (self.queue.clone(), self.domain.is_gpu_aware());
        let workers = Workers { threads: threads::beside(&queue), queue, ranks, gpu_aware };
        // A geometric cycle counts on a nearly exact solve of its coarsest grid.
        LaplacianAmg::new(Graph::new(count, links, &workers)?, cells == CellData::Sinks, &workers)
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

    /// The number of each cell of the block and its halo, over all ranks. They start at one, and zero lies beyond an edge.
    fn numbered(&self) -> Result<Vec<usize>> {
        let (ranks, mut numbers) = (self.domain.communicator(), self.field()?);
        let first = ranks.starts(numbers.len())?[ranks.rank()];
        numbers.write(&(first + 1..=first + numbers.len()).collect::<Vec<_>>())?;
        self.halos(&mut numbers)?.exchange()?;
        Ok(numbers.view().with_halo().to_vec()?)
    }
}
