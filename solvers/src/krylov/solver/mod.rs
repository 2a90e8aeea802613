//! The solver that users hold: its set-up, and the checks before a run.

mod lockstep;
mod run;
mod settling;
mod state;

pub use state::State;
pub(crate) use {lockstep::Lockstep, settling::SETTLED};

use super::bicgstab::BiCgStab;
use super::cg::{Cg, OneSumCg};
use super::convergence::{Convergence, RESOLVED};
use super::estimate::RoughEstimate;
use super::gmres::Gmres;
use super::iterate::{Iterate, Update};
use super::measure::{LIKE_SIZES, Measure};
use super::minres::MinRes;
use super::monitor::Monitor;
use super::recurrence::{Advance, Recurrence, Sizes, Workspace};
use super::residual::{Norm, Norms};
use super::weights::RowSizes;
use super::{Criterion, Method, REFINEMENTS, Residuals};
use crate::matrix::{Asymmetry, Operator, Stiffness};
use crate::precond::{Form, Preconditioner};
use crate::support::{Result, check_tolerance, refuse};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Bytes, Min, Or, Progress, Queue, Real, Region, Report, Stop, View, ViewMut, drive};
use run::{Run, success};
use std::ops::ControlFlow;
use std::sync::Arc;

/// Solves `A x = b` for one right-hand side after another, with everything on the device.
///
/// Iteration k picks `x` from `x₀ + span{z, M⁻¹A z, …, (M⁻¹A)ᵏ⁻¹z}`, where `M` is the preconditioner and
/// `z = M⁻¹(b − A x₀)`. CG minimises the error's energy there, in O(√κ) iterations if `M⁻¹A` has the condition number
/// κ. GMRES and MINRES minimise the residual, and BiCGSTAB approximates that in fixed memory.
///
/// The [`Criterion`] says which relative residuals must meet the tolerance. By default they are the plain
/// `‖b − A x‖₂ / ‖b‖₂`, and one that no scaling of the rows can change. A progress callback sees what the recurrence
/// makes of them, and a [`Report`] has the plain one. Only [those recomputed from `x`](Self::residuals) decide the outcome:
///
/// | Outcome | Means |
/// |---|---|
/// | `Converged` | They meet the tolerance, or `x` has passed [its own test](Self::accept_settled). If `b = 0`, then `x = 0` and the residual counts as zero |
/// | `Completed` | There was no tolerance, and the iterations were done or the residual can go no lower |
/// | `LimitReached`, `Cancelled` | The next run goes on as if there had been no pause, unless the operator has changed |
/// | `Stagnated` | Three fresh starts from the true residual brought it no lower |
/// | `NotPositiveDefinite` | Conjugate gradients found `pᵀA p` or `rᵀM⁻¹r` to be zero, or to change its sign |
/// | `Breakdown` | Another method came to a zero pivot, and fresh starts did not help |
/// | `Diverged`, `NotFinite` | The residual kept growing by more than the precision resolves, or overflowed |
///
/// `x` is the last iterate, unless an earlier one that a fresh start began from was better.
///
/// # Cost
/// An iteration applies `A` and `M⁻¹` once each, or twice in BiCGSTAB, and takes [a few sums](Method) over ranks.
/// It allocates [a few vectors](Method::vectors) and compiles its kernels once. On one rank the host waits for the
/// device once in up to 96 iterations. Results have the same bits run after run, for any number of threads, and agree
/// to rounding between backends and rank counts.
///
/// # Errors
/// [`Error::Problem`](crate::Error::Problem) names a setting that [`new`](Self::new) or [`run`](Self::run) refuses,
/// such as an unsymmetric matrix under CG. Not converging is an outcome, and no error.
pub struct Solver<T: Real> {
    communicator: Arc<dyn Communicator>,
    iterate: Iterate<T>,
    b: Buffer<T>,
    scratch: Buffer<T>,
    method: Method,
    criterion: Criterion,
    form: Form,
    sizes: RowSizes<T>,
    norms: Norms,
    recurrence: Box<dyn Recurrence<T>>,
    steps: Box<dyn Advance>,
    monitor: Monitor,
    batch: u64,
    convergence: Convergence,
    /// Whether this rank has been given a new `b` or `x` since the last run.
    is_new: bool,
    tests_error: bool,
    stiffness: Stiffness,
    /// The residuals that the last run left.
    residuals: Residuals,
    /// The error that its test found, if it ended with one.
    tested_error: Option<f64>,
    rough_estimate: RoughEstimate,
    /// While these are held, the matrix refuses new values that this solver cannot take.
    _requirements: Vec<Arc<()>>,
}

/// Refuses a `method` that needs more symmetry than a matrix has.
pub fn check_symmetry(method: Method, asymmetry: Option<Asymmetry>) -> Result<()> {
    let Some(asymmetry) = asymmetry.filter(|found| method.needs_symmetry() && found.is_significant()) else {
        return Ok(());
    };
    refuse!(
        "method",
        "{} needs a symmetric matrix, and this is not symmetric: {asymmetry}; use bicgstab or gmres, or if the file holds \
         one triangle, say `symmetric` in its banner",
        method.name()
    )
}

impl<T: Real> Solver<T> {
    /// Prepares the preconditioner, and records the method's iterations. `b` and `x` start as zero.
    ///
    /// The solver shares the memory that the operator and the preconditioner gave their kernels. So it outlives them,
    /// and sees what they write there later, as by [`Matrix::set_values`](crate::sparse::Matrix::set_values).
    /// With a shared operator, every rank makes the same calls, and if one is refused, all are.
    ///
    /// # Errors
    /// If conjugate gradients get a matrix that is clearly unsymmetric, the preconditioner refuses it, or the vectors
    /// do not fit.
    pub fn new(
        queue: &Queue,
        operator: &mut dyn Operator<T>,
        method: Method,
        preconditioner: &mut dyn Preconditioner<T>,
    ) -> Result<Self> {
        Self::with_criterion(queue, operator, method, preconditioner, Criterion::default())
    }

    /// Sets a solver up whose tolerance applies to `criterion`. It fails where [`new`](Self::new) does.
    pub fn with_criterion(
        queue: &Queue,
        operator: &mut dyn Operator<T>,
        method: Method,
        preconditioner: &mut dyn Preconditioner<T>,
        criterion: Criterion,
    ) -> Result<Self> {
        check_symmetry(method, operator.asymmetry())?;
        preconditioner.prepare(queue, operator)?;
        let (communicator, rows) = (operator.communicator(), operator.rows());
        let own_rows = Region::from(rows).with_origin([communicator.starts(rows)?[communicator.rank()]]);
        let mut build = || -> Result<_> {
            let vector = |name| queue.zeros(rows).map(|vector| vector.named(name));
            let (mut iterate, b, mut scratch) = (Iterate::new(queue, rows)?, vector("b")?, vector("q")?);
            let sizes = RowSizes::new(queue, operator, own_rows, &mut scratch)?;
            let trusts_diagonal =
                criterion == Criterion::Scaled && (method.is_cg() || preconditioner.divides_by_diagonal());
            let norms =
                Norms::new(queue, operator, (own_rows, &sizes), (&mut iterate, &b), &mut scratch, trusts_diagonal)?;
            let mut monitor = Monitor::new(queue)?;
            let work = &mut Workspace {
                queue,
                operator,
                preconditioner,
                x: &mut iterate.correction,
                scratch: &mut scratch,
                monitor: &mut monitor,
                sizes: Sizes((criterion == Criterion::Scaled).then_some(&sizes)),
            };
            let mut recurrence: Box<dyn Recurrence<T>> = match method {
                Method::Cg => Box::new(Cg::new(work)?),
                Method::OneSumCg => Box::new(OneSumCg::new(work)?),
                Method::MinRes => Box::new(MinRes::new(work)?),
                Method::Direct => Box::new(Gmres::new(work, REFINEMENTS)?),
                Method::BiCgStab => Box::new(BiCgStab::new(work)?),
                Method::Gmres { restart } => Box::new(Gmres::new(work, restart)?),
            };
            let steps = recurrence.record_steps(work)?;
            let rough_estimate = RoughEstimate::new(work, &iterate.x, &sizes)?;
            Ok((iterate, b, scratch, sizes, norms, recurrence, steps, monitor, rough_estimate))
        };
        let (iterate, b, scratch, sizes, norms, recurrence, steps, monitor, rough_estimate) =
            communicator.agree(build())?;
        let mut requirements = vec![];
        if let Some(matrix) = operator.as_matrix() {
            requirements.extend(method.needs_symmetry().then(|| matrix.requirements.symmetry.clone()));
            requirements
                .extend(preconditioner.divides_by_diagonal().then(|| matrix.requirements.full_diagonal.clone()));
        }
        let batch = communicator.reduce::<Min<u64>>(steps.batch())?;
        Ok(Self {
            communicator,
            iterate,
            b,
            scratch,
            method,
            criterion,
            form: preconditioner.form(),
            sizes,
            norms,
            recurrence,
            steps,
            monitor,
            batch,
            convergence: Convergence::FRESH,
            is_new: true,
            tests_error: false,
            stiffness: operator.as_matrix().map(|matrix| matrix.stiffness.clone()).unwrap_or_default(),
            residuals: Residuals::default(),
            tested_error: None,
            rough_estimate,
            _requirements: requirements,
        })
    }

    /// The device memory that a solver of so many rows takes, beside the operator's and the preconditioner's.
    pub fn bytes_needed(rows: usize, method: Method) -> Bytes {
        Bytes(Bytes::of::<T>(rows).0.saturating_mul(method.vectors() as u128))
    }

    /// Solves for this rank's part of `b`, from the guess in `x`, which the last iterate replaces.
    pub fn solve(&mut self, b: &[T], x: &mut [T], stop: Stop) -> Result<Report> {
        let written = self.rhs_mut().write(b).and_then(|()| self.solution_mut().write(x));
        self.communicator.agree(written)?;
        let report = self.run(stop, |_| ControlFlow::Continue(()))?;
        self.iterate.x.read(x)?;
        Ok(report)
    }

    /// `b`, to write on the device or from the host. The next run is a new solve, whose guess is the current `x`.
    pub fn rhs_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.is_new = true;
        self.b.view_mut()
    }

    /// `x`, to write a guess to. The next run is a new solve.
    pub fn solution_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.is_new = true;
        self.iterate.x.view_mut()
    }

    /// `x`, still on the device.
    pub fn solution(&self) -> View<'_, T, 1> {
        self.iterate.x.view()
    }

    /// `b` to write and `x` to read, for a kernel that makes one step's right-hand side from the last step's solution.
    /// The next run is a new solve.
    pub fn rhs_and_solution(&mut self) -> (ViewMut<'_, T, 1>, View<'_, T, 1>) {
        self.is_new = true;
        (self.b.view_mut(), self.iterate.x.view())
    }

    /// `‖b‖₂`, over all ranks.
    pub fn rhs_norm(&mut self) -> Result<f64> {
        Ok(self.norms.rhs()?.plain)
    }

    /// The residuals of the last run's `x`. The scaled one is NaN if the operator knows no row sizes, and nothing
    /// else has needed estimates of them.
    pub fn residuals(&self) -> Residuals {
        self.residuals
    }

    /// With `true`, the aim is a right `x`, and not a small residual. Once that meets the tolerance or has stagnated, it is
    /// given random errors as large as its own roundings, and a correction is solved for. That takes up to twice the iterations.
    ///
    /// The run has `Converged` if the correction shows an error of at most 10⁻⁶. A larger one is added, and the test
    /// repeated, for as long as they shrink. In `f64`, an error of 10⁻³ is then accepted too, as all that the conditioning
    /// allows. Under [`Criterion::Residual`], `x` is tested only if the residual stagnates.
    pub fn accept_settled(&mut self, tests: bool) {
        self.tests_error = tests;
    }

    /// The error of the last run's `x`, as `max|x − x*| / max|x|`, if that has passed [its test](Self::accept_settled).
    pub fn settled(&self) -> Option<f64> {
        self.tested_error.filter(|&error| error <= settling::accepted::<T>())
    }

    /// The same, whether or not `x` has passed. It is one if the matrix has proved singular.
    pub(crate) fn tested_error(&self) -> Option<f64> {
        self.tested_error
    }

    /// The error that the last run's [test](Self::accept_settled) found, or else a rough estimate from the residual and how fast that has fallen.
    /// That costs one more application of the preconditioner, and can be far too low if the matrix is ill-conditioned.
    pub fn error_estimate(&mut self) -> Result<f64> {
        let Some(tested) = self.tested_error else {
            let rough =
                self.rough_estimate.run(self.convergence.iterations, self.residuals.plain, &*self.communicator)?;
            return Ok(if rough < T::EPSILON.as_f64() { T::EPSILON.as_f64() } else { rough });
        };
        Ok(tested)
    }

    /// Those of the present solve.
    pub(crate) fn iterations(&self) -> u64 {
        if self.is_new { 0 } else { self.convergence.iterations }
    }

    /// The share of its digits that a paused solve has gained, of those that this `tolerance` and any test need.
    pub(crate) fn share_done(&self, tolerance: f64) -> f64 {
        let goal = if self.target(Some(tolerance)).is_tested { tolerance * RESOLVED } else { tolerance };
        (self.convergence.lowest.min(self.convergence.reported).ln() / goal.ln()).clamp(0.0, 1.0)
    }

    /// Iterates until `stop`. `progress` is called after each batch, and may cancel the rest, on any one rank.
    ///
    /// # Errors
    /// If `b` is not finite, or the tolerance is negative or NaN. Not converging is no error.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let (queue, ranks) = (self.b.queue().clone(), self.communicator.clone());
        let Some(mut run) = self.begin_run(stop)? else {
            return Ok(Report::new(success(stop), self.convergence.iterations, 0.0));
        };
        let outcome = drive(&mut run, &queue, &*ranks, stop, progress)?;
        run.finish(stop, outcome)
    }

    /// There is none if `b` is zero, and then so is `x`.
    fn begin_run(&mut self, stop: Stop) -> Result<Option<Run<'_, T>>> {
        let target = self.target(stop.tolerance);
        let measure = self.measure(target.tolerance)?;
        check_tolerance(stop)?;
        if !measure.rhs.plain.is_finite() {
            refuse!("rhs", "its norm is {}; make every value finite, or rescale", measure.rhs.plain);
        }
        if self.communicator.reduce::<Or>(std::mem::take(&mut self.is_new))? {
            self.convergence = Convergence::FRESH;
        }
        (self.residuals, self.tested_error) = (Residuals::default(), None);
        if measure.rhs.plain == 0.0 {
            self.iterate.update(Update::Clear)?;
            self.tested_error = Some(0.0);
            return Ok(None);
        }
        Run::new(self, measure, target).map(Some)
    }

    /// Measures the operator's rows and `b`, as they are now.
    fn measure(&mut self, tolerance: f64) -> Result<Measure> {
        let (method, criterion) = (self.method, self.criterion);
        let needs_sizes = criterion == Criterion::Scaled || self.tests_error && self.sizes.are_estimates();
        let spread = needs_sizes.then(|| self.sizes.refresh(&*self.communicator)).transpose()?;
        self.norms.measures_step = spread.is_some_and(|spread| spread > LIKE_SIZES);
        Ok(Measure { method, criterion, rhs: self.norms.rhs()?, spread, roundings: tolerance / T::EPSILON.as_f64() })
    }

    fn residual_after(&mut self, change: Update) -> Result<Norm> {
        self.iterate.update(change)?;
        self.norms.residual()
    }
}
