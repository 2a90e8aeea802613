//! Algebraic multigrid, by smoothed aggregation.
//!
//! Set-up runs on the device, in `f64`, a level at a time.

mod agglomerate;
mod aggregate;
mod coarsen;
mod cycle;
mod fsai;
mod galerkin;
pub(crate) mod laplacian;
mod rigid;
mod smoother;
mod spectrum;
mod strength;
mod tentative;
mod unknowns;

pub use unknowns::{MAX_MODES, Unknowns};
pub(crate) use {cycle::Depth, unknowns::Modes};

use super::{Jacobi, Preconditioner};
use crate::linalg::{DistributedCsr, Workers};
use crate::matrix::{Matrix, Operator, Pair};
use crate::support::{Result, refuse};
use cycle::{Cycle, Recipe};
use galerkin::Level;
use oxsolve_kernels::{Buffer, Bytes, Launch, Queue, Real, Script};
use sprs::{CsMatViewI, SpIndex};

/// One level's matrix, over all ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LevelSize {
    /// The level's unknowns.
    pub rows: usize,
    /// The level's stored entries.
    pub nonzeros: u64,
}

/// One V-cycle of smoothed-aggregation algebraic multigrid. Iterations then hardly grow with the size of a mesh.
///
/// Strongly connected nodes form aggregates, on which the near null space gives a tentative prolongator `T`. Then
/// `P = (I − ω D⁻¹A) T`, and the next level is `PᵀA P`. A cycle smooths before and after each coarse correction, by the
/// diagonal or by a sparse approximate inverse, and inverts a level of at most 200 rows.
///
/// It is made for symmetric definite and semidefinite matrices, and often serves nearly symmetric ones under GMRES.
///
/// ```
/// use oxsolve_solvers::sparse::{Amg, Matrix, Method, Solver, Unknowns, poisson};
/// use oxsolve_solvers::{Queue, Stop};
///
/// let (queue, a) = (Queue::serial(), poisson::<f64, u32>(&[100, 100], 0..10_000, 1)?);
/// let mut matrix = Matrix::new(&queue, a.view())?;
/// let mut amg = Amg::new(&matrix, a.view(), Unknowns::default())?;
/// let mut solver = Solver::new(&queue, &mut matrix, Method::Cg, &mut amg)?;
/// let report = solver.solve(&[1.0; 10_000], &mut [0.0; 10_000], Stop::at_tolerance(1e-8, 100))?;
/// assert!(report.iterations < 20);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
///
/// # Cost
/// A cycle takes up to four products on each level. The hierarchy has the same bits in every run, for any number of threads. It
/// depends on the ranks, since an aggregate stays within one, and a GPU forms other aggregates than the host. After
/// [`Matrix::set_values`] it is that of the old values, until it is [refreshed](Self::refresh).
///
/// # Errors
/// [`Error::Problem`](crate::Error::Problem) for a zero on the diagonal, or unknowns that do not suit the matrix.
pub struct Amg<T> {
    cycle: Cycle<T>,
    sizes: Vec<LevelSize>,
    own_rows: usize,
}

impl<T: Real> Amg<T> {
    /// Builds the hierarchy. `rows` are those that `matrix` was made from, whose device, ranks and threads it uses.
    ///
    /// # Errors
    /// If the diagonal has a zero, or `rows` or `unknowns` do not suit the matrix. If one rank is refused, all are.
    pub fn new<I: SpIndex, P: SpIndex>(
        matrix: &Matrix<T>,
        rows: CsMatViewI<T, I, P>,
        unknowns: Unknowns,
    ) -> Result<Self> {
        let (workers, a) = (&matrix.workers, matrix.upload_again(rows)?);
        let modes = unknowns.upload(&a, workers)?;
        Jacobi::check(&workers.queue, matrix)?;
        workers.queue.recycling(|| Self::of(&a, &modes, Depth::Full, matrix.is_symmetric(), workers))
    }

    /// Of a matrix with no zero on its diagonal.
    pub(crate) fn of(
        a: &DistributedCsr,
        modes: &Modes,
        depth: Depth,
        is_symmetric: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let (own_rows, recipe, mut sizes) = (a.rows.rows(), Recipe { depth, is_symmetric }, vec![]);
        let (level, space) = (Level { a: a.clone(), masses: None }, modes.space(own_rows, workers)?);
        Ok(Self { cycle: Cycle::new(level, space, recipe, workers, &mut sizes)?, sizes, own_rows })
    }

    /// Takes the `rows` that `matrix` has been given by [`Matrix::set_values`], for the solvers that were set up with it.
    ///
    /// The aggregates, the transfers and every pattern are kept, so it costs only the values of the coarse matrices. If
    /// the values have changed their character, as when a coefficient's jumps move, a new hierarchy takes fewer iterations.
    pub fn refresh<I: SpIndex, P: SpIndex>(&mut self, matrix: &Matrix<T>, rows: CsMatViewI<T, I, P>) -> Result<()> {
        let a = matrix.upload_again(rows)?;
        matrix.workers.each(|| {
            match (matrix.rows(), matrix.nonzeros()) == (self.own_rows, self.sizes[0].nonzeros) {
                true => Ok(()),
                false => refuse!("preconditioner", "it was built from another matrix; refresh it with that one"),
            }
        })?;
        matrix.workers.queue.recycling(|| self.take_values(&a, &matrix.workers))
    }

    pub(crate) fn take_values(&mut self, a: &DistributedCsr, workers: &Workers) -> Result<()> {
        self.cycle.refresh(&Level { a: a.clone(), masses: None }, workers)
    }

    /// A launch of set-up, by which to tell whether a GPU has built a hierarchy before.
    pub(crate) fn sample_launch(queue: &Queue) -> Result<Launch> {
        Ok(Launch::new(1, spectrum::scale_by_diagonal(&mut queue.zeros(1)?, &queue.zeros(1)?))?)
    }

    /// The size of each level, from the matrix itself to the coarsest.
    pub fn levels(&self) -> &[LevelSize] {
        &self.sizes
    }

    /// About the device memory of the hierarchy of a mesh's matrix, and that which building it takes.
    pub fn bytes_needed(rows: usize, nonzeros: u128) -> [Bytes; 2] {
        let [kept, in_f64] = [Matrix::<T>::bytes_needed(rows, nonzeros), Matrix::<f64>::bytes_needed(rows, nonzeros)];
        [Bytes(kept.0.saturating_mul(3) / 2), Bytes(in_f64.0.saturating_mul(4))]
    }
}

impl<T: Real> Preconditioner<T> for Amg<T> {
    fn prepare(&mut self, _: &Queue, operator: &mut dyn Operator<T>) -> Result<()> {
        let (own, given) = (self.own_rows, operator.rows());
        let misfit = || refuse!("preconditioner", "it is for {own} rows, not {given}; build it from this matrix");
        operator.communicator().agree(if own == given { Ok(()) } else { misfit() })
    }

    fn divides_by_diagonal(&self) -> bool {
        true
    }

    fn apply(&mut self, a: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.cycle.apply(a, &mut [(r, z)], script)
    }

    fn apply_to_all(&mut self, a: &mut dyn Operator<T>, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        self.cycle.apply(a, pairs, script)
    }
}
