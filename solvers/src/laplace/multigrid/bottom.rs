//! The coarsest grid, as a sparse matrix. Algebraic multigrid gathers it on every rank, and inverts what is left of it.

use super::grid::Grid;
use crate::Result;
use crate::laplace::links::{Links, diagonal, indices, uniform_faces};
use crate::sparse::{Amg, Matrix, Options, Preconditioner, Unknowns, fetch};
use oxsolve_kernels::{Buffer, Field, Index, Region, Script, Table, device, kernel};
use sprs::TriMat;

pub struct Bottom {
    matrix: Matrix<f64>,
    amg: Amg<f64>,
}

#[device]
fn place<const D: usize>(at: [usize; D], shape: [usize; D]) -> usize {
    let mut place = 0;
    for axis in 0..D {
        place = place * shape[axis] + at[axis];
    }
    place
}

#[kernel]
fn list_cells<const D: usize>(listed: &mut f64, field: Table<f32>, shape: [usize; D], strides: [usize; D], at: Index) {
    let (mut rest, mut offset) = (at[0], 0);
    for axis in (0..D).rev() {
        offset += rest % shape[axis] * strides[axis];
        rest /= shape[axis];
    }
    *listed = fetch(field, offset, true) as f64;
}

#[kernel]
fn unlist_cells<const D: usize>(x: &mut f32, listed: Table<f64>, shape: [usize; D], at: Index<D>) {
    *x = fetch(listed, place(indices(at), shape), true) as f32;
}

impl Bottom {
    /// If the temperatures float, one cell is tied down. That picks one solution of a system that has any.
    pub fn new<const D: usize>(grid: &Grid<D>, links: &Links<f32, f32, D>, floats: bool) -> Result<Self> {
        let (ranks, shape) = (grid.domain.shared_communicator(), grid.shape());
        let (count, padded) = (Region::from(shape).len(), shape.map(|length| length + 2));
        let first = ranks.starts(count)?[ranks.rank()];
        // From one, so that zero marks what lies beyond an edge.
        let mut numbers = grid.field()?;
        numbers.write(&(first + 1..=first + count).collect::<Vec<_>>())?;
        grid.halos(&mut numbers)?.exchange()?;
        let numbers = numbers.view().with_halo().to_vec()?;
        let fields = links.stored.iter().flat_map(|stored| stored.links.iter().chain([&stored.cells]));
        let stored = fields.map(|field| field.view().with_halo().to_vec()).collect::<Result<Vec<_>, _>>()?;

        let mut entries = TriMat::new((count, grid.cells()));
        for (row, cell) in Region::from(shape).chunks(1).enumerate() {
            let here = place(cell.start().map(|index| index + 1), padded);
            let beside = |axis: usize| {
                let apart: usize = padded[axis + 1..].iter().product();
                [here - apart, here + apart]
            };
            let (faces, sink) = match stored.last() {
                Some(sinks) => {
                    (std::array::from_fn(|axis| [stored[axis][beside(axis)[0]], stored[axis][here]]), sinks[here])
                }
                None => (uniform_faces(links.lines, cell.start()), 0.0),
            };
            let faces = faces.map(|ends| ends.map(f64::from));
            for (at, link) in (0..D).flat_map(|axis| beside(axis).into_iter().zip(faces[axis])) {
                if numbers[at] > 0 && link > 0.0 {
                    entries.add_triplet(row, numbers[at] - 1, -link);
                }
            }
            let total = diagonal(faces) + f64::from(sink);
            let tie = if floats && first + row == 0 { total } else { 0.0 };
            entries.add_triplet(row, first + row, if total > 0.0 { total + tie } else { 1.0 });
        }
        let rows = entries.to_csr::<usize>();
        let matrix =
            Matrix::on_ranks(&grid.queue, rows.view(), Options::from(ranks).gpu_aware(grid.domain.is_gpu_aware()))?;
        Ok(Self { amg: Amg::new(&matrix, rows.view(), Unknowns::default())?, matrix })
    }

    /// Adds `x ≈ A⁻¹ b` to the script.
    pub fn solve<const D: usize>(
        &mut self,
        grid: &Grid<D>,
        b: &Field<f32, D>,
        x: &mut Field<f32, D>,
        script: &mut Script,
    ) -> Result<()> {
        let vector = || grid.domain.communicator().agree(grid.queue.zeros(b.len()));
        let (mut listed, mut solved): (Buffer<f64>, _) = (vector()?, vector()?);
        script
            .launch(b.len(), list_cells(&mut listed, b.flat(), b.shape(), b.strides().map(|stride| stride as usize)))?;
        self.amg.apply(&mut self.matrix, &listed, &mut solved, script)?;
        Ok(script.launch(b.shape(), unlist_cells(x, &solved, b.shape()))?)
    }
}
