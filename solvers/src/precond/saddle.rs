//! A block-diagonal preconditioner for symmetric saddle points.
//!
//! ```text
//! A = [K  Bᵀ]     M = [K  0]     S = C + B diag(K)⁻¹ Bᵀ
//!     [B  −C]         [0  S]
//! ```
//!
//! The constraints are the rows whose diagonal is zero or has the rarer sign, in any order among the others. `M` is
//! definite, and a cycle of multigrid stands for its inverse.

use super::{Amg, Depth, LevelSize, Modes, Preconditioner};
use crate::Result;
use crate::linalg::{Csr, DistributedCsr, Workers, element};
use crate::matrix::{Matrix, Operator};
use oxsolve_kernels::{Atomic, Buffer, Index, Plain, Real, Row, Script, Sum, Table, kernel};

/// An unknown that is in many constraints couples them all. The complement is not formed from more terms than this for each entry.
const MOST_TERMS: usize = 100;

/// What stands for the Schur complement `C + B K⁻¹Bᵀ`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Schur {
    /// The diagonal of `S`. It suits a `K` like a Laplacian, as in Stokes flow, whose complement is like a mass matrix.
    Diagonal,
    /// All of `S`. It suits a `K` that is near its diagonal, as in Darcy flow, or few constraints.
    Whole,
}

/// A matrix of the whole system's shape, with some of its blocks.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u32)]
enum Part {
    /// `K` and `C`.
    Diagonal = 0,
    /// `B diag(K)⁻¹`.
    Lower,
    /// `Bᵀ`.
    Upper,
}

pub struct BlockDiagonal<T> {
    matrix: Matrix<T>,
    amg: Amg<T>,
}

/// `sign` is that of `K`'s diagonal. The part is that of the matrix times it, so that `M` comes out positive.
#[kernel]
fn pick_blocks(
    to: &mut Atomic<f64>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
    diagonal: Table<f64>,
    ghosts: Table<f64>,
    sign: f64,
    part: Part,
    at: Index,
) {
    for (place, (&column, value)) in columns.iter().zip(values).enumerate() {
        let other = element(diagonal, ghosts, column);
        let factor = match (part, sign * diagonal[at[0]] > 0.0, sign * other > 0.0) {
            (Part::Diagonal, true, true) | (Part::Upper, true, false) => sign,
            (Part::Diagonal, false, false) => -sign,
            (Part::Lower, false, true) => 1.0 / other,
            _ => 0.0,
        };
        to.store(*start + place, factor * value);
    }
}

/// The diagonal of `B diag(K)⁻¹Bᵀ`, from that of `K`.
#[kernel]
fn sum_squares_over_pivots(
    sum: &mut f64,
    columns: Row<u32>,
    values: Row<f64>,
    diagonal: Table<f64>,
    ghosts: Table<f64>,
    sign: f64,
    at: Index,
) {
    *sum = 0.0;
    for (&column, value) in columns.iter().zip(values) {
        let pivot = sign * element(diagonal, ghosts, column);
        *sum += if sign * diagonal[at[0]] <= 0.0 && pivot > 0.0 { value * (value / pivot) } else { 0.0 };
    }
}

impl<T: Real> BlockDiagonal<T> {
    /// For a matrix whose `K` has a diagonal of this `sign`.
    pub fn new(a: &DistributedCsr, sign: f64, schur: Schur, modes: &Modes, workers: &Workers) -> Result<Self> {
        let (queue, rows, diagonal) = (&workers.queue, a.rows.rows(), &workers.each(|| a.rows.diagonal())?);
        let (ghosts, entries) =
            (&a.columns.ghosts_of(diagonal, workers)?, || (a.rows.row_columns(), a.rows.row_values()));
        let pick = |part| {
            let write = |to: &mut _| {
                let (columns, values) = entries();
                Ok(queue
                    .launch(rows, pick_blocks(to, &*a.rows.offsets, columns, values, diagonal, ghosts, sign, part))?)
            };
            workers.each(|| Ok(a.with_rows(a.rows.with_values(write)?.without_zeros()?)))
        };
        let whole = || -> Result<_> {
            let (lower, upper) = (pick(Part::Lower)?, pick(Part::Upper)?);
            let counts = [workers.each(|| lower.rows.terms(&upper.rows))?, a.rows.entries()];
            let [terms, entries] = workers.ranks.reduce::<Sum<[usize; 2]>>(counts)?;
            (terms <= MOST_TERMS * entries).then(|| lower.times(&upper, workers)).transpose()
        };
        let added = match if schur == Schur::Whole { whole()? } else { None } {
            Some(product) => product,
            None => workers.each(|| {
                let (mut sums, (columns, values)) = (queue.zeros(rows)?, entries());
                queue.launch(rows, sum_squares_over_pivots(&mut sums, columns, values, diagonal, ghosts, sign))?;
                Ok(a.with_rows(Csr::of_diagonal(sums, a.rows.width)?))
            })?,
        };
        let m = pick(Part::Diagonal)?.plus(&added, workers)?.pruned(workers)?;
        let m = m.with_rows(workers.each(|| m.rows.sorted())?);
        Ok(Self {
            matrix: Matrix::unmeasured(&m, workers, None)?,
            amg: Amg::of(&m, modes, Depth::Full, true, workers)?,
        })
    }

    pub fn levels(&self) -> &[LevelSize] {
        self.amg.levels()
    }
}

impl<T: Real> Preconditioner<T> for BlockDiagonal<T> {
    fn apply(&mut self, _: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.amg.apply(&mut self.matrix, r, z, script)
    }
}
