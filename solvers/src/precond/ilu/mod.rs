//! Incomplete LU and Cholesky factorisation, by eliminating many unknowns at once.
//!
//! Unknowns that no entry couples can be eliminated side by side. With those first, and `D` their diagonal:
//!
//! ```text
//! A = [D  U]     A⁻¹ = [D⁻¹ 0] + P S⁻¹ R     P = [−D⁻¹U]     R = [−L D⁻¹  I]     S = C − L D⁻¹U
//!     [L  C]           [0   0]                   [  I  ]
//! ```
//!
//! Small entries of `S` are dropped, and it is treated in the same way, until it is small enough to factorise exactly.
//! Both the set-up and a solve are then sparse products, which run in parallel on a GPU and across ranks. The method is
//! Saad's ILUM. Adding what is dropped to the diagonal, as in Botta and Wubs's MRILU, keeps the iterations nearly
//! independent of the size of a mesh, with convection as with diffusion.

mod dropping;
mod elimination;
mod pivots;

use super::direct::{HostMatrix, blame};
use super::transfer::Transfer;
use super::{Direct, DirectPlan, LevelSize, Preconditioner};
use crate::linalg::{Columns, DistributedCsr, Entry, Workers, element};
use crate::matrix::Operator;
use crate::support::{Result, convert, refuse};
use dropping::Dropping;
use elimination::Elimination;
use oxsolve_kernels::{Buffer, Real, Row, Script, Table, kernel};

/// A matrix of at most so many rows is factorised exactly.
const MOST_FACTORISED: usize = 3000;
/// So is one of which a level would leave more than this share.
const STALLED: f64 = 0.997;
/// That may take up to so many flops, which is about a minute.
const MOST_FLOPS: f64 = 3e12;
/// While rows are on average this much longer than the matrix's own, each level drops more, by that factor.
const MOST_GROWTH: usize = 40;
const TIGHTENING: f64 = 1.2;

/// What is known of a matrix, and asked of its factors.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum IluKind {
    /// It is symmetric with a diagonal of this sign, and so must they be, and definite.
    Cholesky { sign: f64 },
    /// Its diagonal is fit to pivot on.
    Plain,
    /// Its rows are first permuted and scaled, so that the diagonal is as large as it can be.
    Matched,
}

/// An incomplete factorisation.
pub struct Ilu<T> {
    /// The permutation and scaling of a matched matrix are its first level.
    levels: Vec<Level<T>>,
    last: Direct,
    pub sizes: Vec<LevelSize>,
}

struct Level<T> {
    /// Zero for an unknown that is kept.
    inverse_pivots: Buffer<T>,
    restrictor: Transfer<f64, T>,
    prolongator: Transfer<f64, T>,
    /// Those of the next level.
    b: Buffer<T>,
    x: Buffer<T>,
}

#[kernel]
fn substitute_back<T: Real>(
    x: &mut T,
    b: &T,
    inverse_pivot: &T,
    weights: Row<f64>,
    columns: Row<u32>,
    kept: Table<T>,
    ghosts: Table<T>,
) {
    *x = *inverse_pivot * *b + weights.sum(|j| weights[j] as T * element(kept, ghosts, columns[j]));
}

impl<T: Real> Ilu<T> {
    /// Drops the entries below about `threshold` times the largest of their row.
    pub fn new(a: &DistributedCsr, kind: IluKind, threshold: f64, workers: &Workers) -> Result<Self> {
        let attempt = |dropping| Self::factorise(a, kind, dropping, threshold, workers);
        let factors = match kind {
            // Keeping the rows' sums serves diffusion far better, but only the other way is sure to stay definite.
            IluKind::Cholesky { .. } => {
                attempt(Dropping::SymmetricSums)?.map_or_else(|| attempt(Dropping::Definite), |it| Ok(Some(it)))?
            }
            IluKind::Plain => attempt(Dropping::Sums)?,
            IluKind::Matched => attempt(Dropping::Plain)?,
        };
        Ok(factors.expect("only sums can spoil definiteness"))
    }

    /// Nothing, if keeping symmetric sums has made the factors indefinite.
    fn factorise(
        a: &DistributedCsr,
        kind: IluKind,
        dropping: Dropping,
        mut threshold: f64,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let (mut a, mut levels, mut sizes) = (a.clone(), vec![], Vec::<LevelSize>::new());
        if kind == IluKind::Matched {
            let [rows, columns] = matching(&a, workers)?;
            a = rows.times(&a, workers)?.times(&columns, workers)?.pruned(workers)?;
            levels.push(Level::new(workers.zeros(a.rows.rows())?, rows, columns, workers)?);
        }
        let sign = if let IluKind::Cholesky { sign } = kind { sign } else { 0.0 };
        let must_stay_definite = dropping == Dropping::SymmetricSums;
        loop {
            let (rows, nonzeros) = (a.columns.total(), a.nonzeros(workers)?);
            sizes.push(LevelSize { rows, nonzeros });
            if rows <= MOST_FACTORISED {
                break;
            }
            let elimination = Elimination::new(&a, sign, levels.len() as u64, workers)?;
            if must_stay_definite && elimination.has_changed_sign {
                return Ok(None);
            } else if elimination.prolongator.columns.total() as f64 > STALLED * rows as f64 {
                break;
            }
            let mean = |size: LevelSize| size.nonzeros as usize / size.rows;
            threshold *= if mean(sizes[sizes.len() - 1]) > mean(sizes[0]) + MOST_GROWTH { TIGHTENING } else { 1.0 };
            let Elimination { inverse_pivots, restrictor, prolongator, kept, .. } = elimination;
            a = dropping.apply(&a.times(&prolongator, workers)?, &kept, threshold, workers)?;
            levels.push(Level::new(inverse_pivots, restrictor, prolongator, workers)?);
        }
        let plan = DirectPlan::new(&a, sign != 0.0, workers)?;
        if plan.cost.flops > MOST_FLOPS {
            let rows = a.columns.total();
            refuse!(
                "preconditioner",
                "ilu is left with {rows} rows that it cannot eliminate side by side; use another"
            );
        }
        let last = plan.factorise()?;
        let is_spoilt = must_stay_definite && !last.is_cholesky && !levels.is_empty();
        Ok((!is_spoilt).then_some(Self { levels, last, sizes }))
    }
}

/// The matrices that permute and scale the rows of `a`, and that scale its columns. Rank zero finds them.
fn matching(a: &DistributedCsr, workers: &Workers) -> Result<[DistributedCsr; 2]> {
    let matrix = HostMatrix::gather(a, workers)?;
    let found =
        workers.each(|| matrix.map(|matrix| oxsolve_direct::matching(matrix.view()).map_err(blame)).transpose())?;
    let (mut of_rows, mut of_columns) = (vec![], vec![]);
    if let Some(oxsolve_direct::Matching { rows, row_scales, column_scales }) = found {
        for (place, row) in rows.into_iter().enumerate() {
            of_rows.push(Entry { row: place, column: row as usize, value: row_scales[row as usize] });
            of_columns.push(Entry { row: place, column: place, value: column_scales[place] });
        }
    }
    let share_out = |entries| DistributedCsr::assembled(entries, &a.columns, a.columns.starts.clone(), workers);
    Ok([share_out(of_rows)?, share_out(of_columns)?])
}

impl<T: Real> Level<T> {
    fn new(
        inverses: Buffer<f64>,
        restrictor: DistributedCsr,
        prolongator: DistributedCsr,
        workers: &Workers,
    ) -> Result<Self> {
        let (Columns { own: kept, .. }, mut inverse_pivots) = (&prolongator.columns, workers.zeros(inverses.len())?);
        workers.each(|| Ok(workers.queue.launch(inverses.len(), convert(&mut inverse_pivots, &inverses))?))?;
        let (b, x) = (workers.zeros(kept.len())?, workers.zeros(kept.len())?);
        let (restrictor, prolongator) = (Transfer::new(restrictor, workers)?, Transfer::new(prolongator, workers)?);
        Ok(Self { inverse_pivots, restrictor, prolongator, b, x })
    }
}

/// Adds `x ≈ A⁻¹ b` to the script, for the matrix of the first of the `levels`.
fn solve<T: Real>(
    levels: &mut [Level<T>],
    last: &mut Direct,
    b: &Buffer<T>,
    x: &mut Buffer<T>,
    script: &mut Script,
) -> Result<()> {
    let Some((level, below)) = levels.split_first_mut() else { return last.solve(b, x, script) };
    level.restrictor.apply(b, &mut level.b, false, script)?;
    solve(below, last, &level.b, &mut level.x, script)?;
    let schedule = level.prolongator.schedule;
    let (weights, columns, ghosts) = level.prolongator.exchange(&level.x, script)?;
    let call = substitute_back(x, b, &level.inverse_pivots, weights, columns, &level.x, ghosts);
    Ok(script.launch(b.len(), call.with(schedule))?)
}

impl<T: Real> Preconditioner<T> for Ilu<T> {
    fn apply(&mut self, _: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        solve(&mut self.levels, &mut self.last, r, z, script)
    }
}
