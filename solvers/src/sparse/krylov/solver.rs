//! The driver: cycles of a recurrence, each judged by the true residual.

use super::Method;
use super::bicgstab::BiCgStab;
use super::cg::Cg;
use super::course::Course;
use super::gmres::Gmres;
use super::monitor::{Control, LOG, Monitor, halt};
use super::recurrence::{Recurrence, System};
use super::residual::{Norms, scale_for};
use crate::Result;
use crate::error::refuse;
use crate::sparse::{Operator, Preconditioner};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Buffer, Bytes, Min, Or, Outcome, Progress, Queue, Real, Report, Stop, View, ViewMut};
use std::ops::ControlFlow;
use std::sync::Arc;

/// Conjugate gradients take a matrix whose [asymmetry](crate::sparse::Asymmetry) is at most this, as that of
/// finite elements written to a few digits is.
pub const MAX_ASYMMETRY: f64 = 1e-5;

/// Solves `A x = b` for one right-hand side after another, with everything on the device.
///
/// The monitored value is the relative residual `‖b − A x‖₂ / ‖b‖₂`. A progress callback sees the recurrence's
/// value, and a [`Report`] has the one recomputed from `x`. Only that decides the outcome:
///
/// | Outcome | Means |
/// |---|---|
/// | `Converged` | It meets the tolerance. If `b = 0`, then `x = 0` and the residual counts as zero |
/// | `Completed` | There was no tolerance, and the iterations were done or the residual is exactly zero |
/// | `LimitReached`, `Cancelled` | The next run goes on as if there had been no pause |
/// | `Stagnated` | Three fresh starts from the true residual brought it no lower |
/// | `NotPositiveDefinite` | Conjugate gradients found `pᵀA p` or `rᵀM⁻¹r` to be zero, or to change its sign |
/// | `Breakdown` | Another method came to a zero pivot, and fresh starts did not help |
/// | `Diverged`, `NotFinite` | The residual grew by more than the precision resolves, or overflowed |
///
/// # Cost
/// It allocates [a few vectors](Method::vectors) and compiles its kernels once. On one rank the host waits for the
/// device once in up to 96 iterations. Results have the same bits run after run, for any number of threads, and agree
/// to rounding between backends and rank counts.
pub struct Solver<T: Real> {
    communicator: Arc<dyn Communicator>,
    x: Buffer<T>,
    b: Buffer<T>,
    norms: Norms,
    recurrence: Box<dyn Recurrence<T>>,
    monitor: Monitor,
    batch: u64,
    course: Course,
}

/// What a paused [`Solver`] needs, beside `b` and `x`, to go on as if there had been no pause.
#[non_exhaustive]
pub struct State<'a, T> {
    /// All are finite, and the same on every rank.
    pub numbers: Vec<f64>,
    /// This rank's part of each.
    pub vectors: Vec<View<'a, T, 1>>,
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
        if let Some(asymmetry) =
            operator.asymmetry().filter(|found| method == Method::Cg && found.ratio > MAX_ASYMMETRY)
        {
            return refuse(
                "method",
                format!("cg needs a symmetric matrix, and this is not symmetric: {asymmetry}; use bicgstab or gmres"),
            );
        }
        preconditioner.prepare(queue, operator)?;
        let (communicator, rows) = (operator.communicator(), operator.rows());
        let mut build = || -> Result<_> {
            let vector = |name| queue.zeros(rows).map(|vector| vector.named(name));
            let (mut x, b, mut scratch, mut monitor) = (vector("x")?, vector("b")?, vector("q")?, Monitor::new(queue)?);
            let norms = Norms::new(queue, operator, [&x, &b], &mut scratch)?;
            let system = &mut System {
                queue,
                operator,
                preconditioner,
                x: &mut x,
                scratch: &mut scratch,
                monitor: &mut monitor,
            };
            let recurrence: Box<dyn Recurrence<T>> = match method {
                Method::Cg => Box::new(Cg::new(system)?),
                Method::BiCgStab => Box::new(BiCgStab::new(system)?),
                Method::Gmres { restart } => Box::new(Gmres::new(system, restart)?),
            };
            Ok((x, b, norms, recurrence, monitor))
        };
        let (x, b, norms, mut recurrence, monitor) = communicator.agree(build())?;
        let batch = communicator.reduce::<Min<u64>>(recurrence.steps().batch())?;
        Ok(Self { communicator, x, b, norms, recurrence, monitor, batch, course: Course::FRESH })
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
        self.x.read(x)?;
        Ok(report)
    }

    /// `b`, to write on the device or from the host. The next run is a new solve, whose guess is the current `x`.
    pub fn rhs_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.course = Course::FRESH;
        self.b.view_mut()
    }

    /// `x`, to write a guess to. The next run is a new solve.
    pub fn solution_mut(&mut self) -> ViewMut<'_, T, 1> {
        self.course = Course::FRESH;
        self.x.view_mut()
    }

    /// `x`.
    pub fn solution(&self) -> View<'_, T, 1> {
        self.x.view()
    }

    /// `‖b‖₂`, over all ranks.
    pub fn rhs_norm(&mut self) -> Result<f64> {
        self.norms.rhs()
    }

    /// Iterates until `stop`. `progress` is called after each batch, and may cancel the rest, on any one rank.
    ///
    /// # Errors
    /// If `b` is not finite, or the tolerance is negative or NaN. Not converging is no error.
    pub fn run(&mut self, stop: Stop, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let (tolerance, rhs_norm) = (stop.tolerance.unwrap_or(0.0), self.norms.rhs()?);
        if tolerance < 0.0 || tolerance.is_nan() {
            return refuse("tolerance", format!("no residual is at most {tolerance}; give a positive number"));
        } else if !rhs_norm.is_finite() {
            return refuse("rhs", format!("its norm is {rhs_norm}; make every value finite, or rescale"));
        }
        let [met, missed] = match stop.tolerance {
            Some(_) => [Outcome::Converged, Outcome::LimitReached],
            None => [Outcome::Completed; 2],
        };
        if rhs_norm == 0.0 {
            self.x.queue().clone().launch(self.x.len(), fill(&mut self.x, T::ZERO))?;
            return Ok(Report::new(met, self.course.iterations, 0.0));
        }
        let limit = self.course.iterations.saturating_add(stop.max_iterations);
        let (mut norm, mut verdict, mut is_cancelled) = (self.norms.residual()?, None, false);
        let outcome = loop {
            match verdict {
                _ if norm / rhs_norm <= tolerance => break met,
                _ if !norm.is_finite() => break Outcome::NotFinite,
                Some(verdict) => break verdict,
                None if self.course.iterations == limit => break missed,
                None if is_cancelled => break Outcome::Cancelled,
                None => {}
            }
            if self.course.steps.is_none() {
                (self.course.steps, self.course.scale, self.course.start) = (Some(0), scale_for(norm), norm / rhs_norm);
                self.recurrence.begin(norm, self.course.scale)?;
            }
            self.monitor.start(self.course.control(tolerance, rhs_norm, T::EPSILON.as_f64()))?;
            let control;
            (control, is_cancelled) = self.iterate(limit, &mut progress)?;
            self.recurrence.settle(control)?;
            norm = self.norms.residual()?;
            if control.halt != halt::NONE || control.steps == self.recurrence.period() {
                verdict = self.course.end_cycle(control, norm / rhs_norm, stop.tolerance.is_some());
            }
        };
        if verdict.is_some() || norm / rhs_norm <= tolerance {
            self.course.forget_strikes();
        }
        Ok(Report::new(outcome, self.course.iterations, norm / rhs_norm))
    }

    /// Runs batches until the cycle ends, the count reaches `limit` or, as the flag says, some rank cancels.
    fn iterate(
        &mut self,
        limit: u64,
        progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(Control, bool)> {
        let (period, mut room) = (self.recurrence.period(), [0.0; LOG]);
        loop {
            let done = self.course.steps.unwrap_or(0);
            let count = self.batch.min(limit - self.course.iterations).min(period - done);
            self.recurrence.steps().run(done, count, &self.monitor.halted)?;
            let (control, values) = self.monitor.read(done, &mut room)?;
            self.course.steps = Some(control.steps);
            self.course.iterations += values.len() as u64;
            let cancels = !values.is_empty() && progress(Progress::new(self.course.iterations, values)).is_break();
            let is_cancelled = self.communicator.reduce::<Or>(cancels)?;
            if is_cancelled || control.halt != halt::NONE || control.steps == period || self.course.iterations == limit
            {
                return Ok((control, is_cancelled));
            }
        }
    }

    /// What [`restore`](Self::restore) takes, for a checkpoint.
    pub fn state(&self) -> Result<State<'_, T>> {
        let mut state = State { numbers: self.course.to_numbers().to_vec(), vectors: vec![] };
        if let Some(steps) = self.course.steps {
            state.numbers.extend(self.recurrence.numbers()?);
            state.vectors = self.recurrence.vectors(steps).into_iter().map(Buffer::view).collect();
        }
        Ok(state)
    }

    /// Takes up the [`State`] of a solver of the same system, method and preconditioner, on any backend and ranks.
    /// Write `b` and `x` first. `read` fills this rank's part of the state's vector of each number.
    pub fn restore(&mut self, numbers: &[f64], mut read: impl FnMut(usize, ViewMut<T, 1>) -> Result<()>) -> Result<()> {
        let misfit = || refuse("state", "it is not of such a solver; use the same method, or start from x alone");
        let Some((course, rest)) = numbers.split_first_chunk() else { return misfit() };
        let course = Course::from_numbers(*course);
        self.course = Course::FRESH;
        if let Some(steps) = course.steps {
            if rest.len() != self.recurrence.numbers()?.len() || steps >= self.recurrence.period() {
                return misfit();
            }
            self.recurrence.set_numbers(rest)?;
            let mut vectors = self.recurrence.vectors_mut(steps).into_iter().enumerate();
            self.communicator.agree(vectors.try_for_each(|(number, vector)| read(number, vector.view_mut())))?;
        }
        self.course = course;
        Ok(())
    }
}
