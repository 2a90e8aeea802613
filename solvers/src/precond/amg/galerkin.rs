//! The next level's matrix, `PᵀA P`.

use crate::Result;
use crate::linalg::{DistributedCsr, ProductPattern, Workers, element};
use crate::precond::transfer::Transfer;
use oxsolve_kernels::{Atomic, Buffer, Index, Real, Row, Sum, Table, kernel};

/// Transfers in `f32` leave a null vector up to this much energy for its mass, which must not be inverted.
pub const NULL_ENERGY: f64 = 1e-13;

/// A level is not worth a product of more terms than this for each entry above it. On a mesh they stay below 100, but in
/// a graph with hubs, or whose every node is near every other, they grow with its size.
const MOST_TERMS: usize = 400;
/// Any level may have this many.
const FEW_TERMS: usize = 1 << 26;

/// The values of one level.
pub struct Level {
    pub a: DistributedCsr,
    /// For each coarse unknown, the finest diagonal's energy in its basis function. The finest level has none.
    pub masses: Option<Buffer<f64>>,
}

/// The transfers between two levels. The device holds them in `f32`, and the coarse matrix is that of the same weights.
pub struct Galerkin<T> {
    pub restrictor: Transfer<f32, T>,
    pub prolongator: Transfer<f32, T>,
    /// Those of `A P` and of `PᵀA P`, once they are known.
    patterns: [Option<ProductPattern>; 2],
}

#[kernel]
fn restrict_masses(mass: &mut f64, columns: Row<u32>, weights: Row<f64>, masses: Table<f64>, ghosts: Table<f64>) {
    *mass = weights.sum(|j| weights[j] * weights[j] * element(masses, ghosts, columns[j]));
}

/// An aggregate that is a whole floating body has only rounding on its diagonal, which smoothing would divide by.
#[kernel]
fn tie_null_unknowns(to: &mut Atomic<f64>, start: &usize, mass: &f64, columns: Row<u32>, values: Row<f64>, at: Index) {
    for (place, (&column, value)) in columns.iter().zip(values).enumerate() {
        let is_null = column as usize == at[0] && value.abs() <= NULL_ENERGY * mass.abs();
        to.store(*start + place, if is_null { *mass } else { value });
    }
}

impl<T: Real> Galerkin<T> {
    pub fn new(prolongator: DistributedCsr, workers: &Workers) -> Result<Self> {
        let restrictor = Transfer::new(prolongator.transposed(workers)?, workers)?;
        Ok(Self { restrictor, prolongator: Transfer::new(prolongator, workers)?, patterns: [None, None] })
    }

    /// The level below `fine`, which has this `diagonal`, unless a first attempt finds it too dense. Its entries lie alike
    /// for any values of the same pattern.
    pub fn coarsen(&mut self, fine: &Level, diagonal: &Buffer<f64>, workers: &Workers) -> Result<Option<Level>> {
        let multiply = |left: &DistributedCsr, right: &DistributedCsr, pattern: Option<_>| {
            if pattern.is_none() {
                let counts = [workers.each(|| left.rows.terms(&right.rows))?, fine.a.rows.entries()];
                let [terms, entries] = workers.ranks.reduce::<Sum<[usize; 2]>>(counts)?;
                if terms > FEW_TERMS.max(MOST_TERMS * entries) {
                    return Ok(None);
                }
            }
            left.times_as_before(right, pattern, workers).map(Some)
        };
        let Some(half) = multiply(&fine.a, &self.prolongator.matrix(workers)?, self.patterns[0].take())? else {
            return Ok(None);
        };
        let restrictor = self.restrictor.matrix(workers)?;
        let Some(a) = multiply(&restrictor, &half, self.patterns[1].take())? else { return Ok(None) };
        self.patterns = [&half, &a].map(|product| Some(product.rows.product_pattern()));
        drop(half);
        let a = a.pruned(workers)?;

        let (queue, rows, above) = (&workers.queue, a.rows.rows(), fine.masses.as_ref().unwrap_or(diagonal));
        let ghosts = restrictor.columns.ghosts_of(above, workers)?;
        workers.each(|| {
            let (mut masses, columns, weights) =
                (queue.zeros(rows)?, restrictor.rows.row_columns(), restrictor.rows.row_values());
            queue.launch(rows, restrict_masses(&mut masses, columns, weights, above, &ghosts))?;
            let tied = a.rows.with_values(|values| {
                let call =
                    tie_null_unknowns(values, &*a.rows.offsets, &masses, a.rows.row_columns(), a.rows.row_values());
                Ok(queue.launch(rows, call)?)
            })?;
            let a = a.with_rows(if a.columns.ghosts.is_empty() { tied } else { tied.sorted()? });
            Ok(Some(Level { a, masses: Some(masses) }))
        })
    }
}

impl Level {
    /// All of it, for each rank to hold alone.
    pub fn gathered(&self, workers: &Workers) -> Result<Self> {
        let gather =
            |masses: &Buffer<f64>| workers.upload(&workers.joined(&workers.each(|| Ok(masses.to_vec()?))?, None)?);
        Ok(Self { a: self.a.on_every_rank(workers)?, masses: self.masses.as_ref().map(gather).transpose()? })
    }

    /// The energy of each unknown that rounding alone can account for.
    pub fn noise(&self) -> Result<Vec<f64>> {
        let masses = self.masses.as_ref().map(Buffer::to_vec).transpose()?.unwrap_or_default();
        Ok(masses.iter().map(|mass| NULL_ENERGY * mass.abs()).collect())
    }
}
