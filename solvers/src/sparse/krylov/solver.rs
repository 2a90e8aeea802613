//! The driver: cycles of a recurrence, each judged by the true residual.

use super::Method;
use super::bicgstab::BiCgStab;
use super::cg::Cg;
use super::course::{Course, Next};
use super::gmres::Gmres;
use super::iterate::{Iterate, Move};
use super::monitor::{Control, LOG, Monitor, halt};
use super::recurrence::{Recurrence, System};
use super::residual::{Norms, scale_for};
use crate::Result;
use crate::error::refuse;
use crate::sparse::{Operator, Preconditioner};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Bytes, Min, Or, Outcome, Progress, Queue, Real, Report, Stop, View, ViewMut};
use std::ops::ControlFlow;
use std::sync::Arc;

/// Conjugate gradients take a matrix whose [asymmetry](crate::sparse::Asymmetry) is at most this, as that of
/// finite elements written to a few digits is.
pub const MAX_ASYMMETRY: f64 = 1e-5;
/// A residual that has moved by this share since the last run shows that the operator has changed.
const CHANGED: f64 = 1e-3;

/// Solves `A x = b` for one right-hand side after another, with everything on the device.
///
/// The monitored value is the relative residual `‖b − A x‖₂ / ‖b‖₂`. A progress callback sees the recurrence's
/// value, and a [`Report`] has the one recomputed from `x`. Only that decides the outcome:
///
/// | Outcome | Means |
/// |---|---|
/// | `Converged` | It meets the tolerance. If `b = 0`, then `x = 0` and the residual counts as zero |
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
/// It allocates [a few vectors](Method::vectors) and compiles its kernels once. On one rank the host waits for the
/// device once in up to 96 iterations. Results have the same bits run after run, for any number of threads, and agree
/// to rounding between backends and rank counts.
pub struct Solver<T: Real> {
    communicator: Arc<dyn Communicator>,
    iterate: Iterate<T>,
    b: Buffer<T>,
    norms: Norms,
    recurrence: Box<dyn Recurrence<T>>,
    monitor: Monitor,
    batch: u64,
    course: Course,
    /// Whether this rank has been given a new `b` or `x` since the last run.
    is_new: bool,
    /// Tells the states of different methods and forms of preconditioner apart.
    kind: f64,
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
                format!(
                    "cg needs a symmetric matrix, and this is not symmetric: {asymmetry}; use bicgstab or gmres, or if \
                     the file holds one triangle, say `symmetric` in its banner"
                ),
            );
        }
        preconditioner.prepare(queue, operator)?;
        let (communicator, rows) = (operator.communicator(), operator.rows());
        let mut build = || -> Result<_> {
            let vector = |name| queue.zeros(rows).map(|vector| vector.named(name));
            let (mut iterate, b, mut scratch) = (Iterate::new(queue, rows)?, vector("b")?, vector("q")?);
            let (norms, mut monitor) =
                (Norms::new(queue, operator, [&iterate.x, &b], &mut scratch)?, Monitor::new(queue)?);
            let (x, scratch) = (&mut iterate.correction, &mut scratch);
            let system = &mut System { queue, operator, preconditioner, x, scratch, monitor: &mut monitor };
            let recurrence: Box<dyn Recurrence<T>> = match method {
                Method::Cg => Box::new(Cg::new(system)?),
                Method::BiCgStab => Box::new(BiCgStab::new(system)?),
                Method::Gmres { restart } => Box::new(Gmres::new(system, restart)?),
            };
            Ok((iterate, b, norms, recurrence, monitor))
        };
        let (iterate, b, norms, mut recurrence, monitor) = communicator.agree(build())?;
        let kind = match method {
            Method::Cg => preconditioner.form() as u8,
            Method::BiCgStab => 3,
            Method::Gmres { .. } => 4,
        }
        .into();
        let batch = communicator.reduce::<Min<u64>>(recurrence.steps().batch())?;
        Ok(Self {
            communicator,
            iterate,
            b,
            norms,
            recurrence,
            monitor,
            batch,
            course: Course::FRESH,
            is_new: true,
            kind,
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

    /// `x`.
    pub fn solution(&self) -> View<'_, T, 1> {
        self.iterate.x.view()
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
        if self.communicator.reduce::<Or>(std::mem::take(&mut self.is_new))? {
            self.course = Course::FRESH;
        }
        if rhs_norm == 0.0 {
            self.iterate.make(Move::Clear)?;
            return Ok(Report::new(met, self.course.iterations, 0.0));
        }
        let (limit, epsilon) = (self.course.iterations.saturating_add(stop.max_iterations), T::EPSILON.as_f64());
        let (mut norm, mut verdict, mut is_cancelled) = (self.norms.residual()?, None, false);
        if (norm / rhs_norm - self.course.reported).abs() > CHANGED * self.course.reported {
            self.course.forget();
        }
        let outcome = loop {
            match verdict {
                _ if norm / rhs_norm <= tolerance => break met,
                Some(verdict) => break verdict,
                None if !norm.is_finite() => break Outcome::NotFinite,
                None if self.course.iterations == limit => break missed,
                None if is_cancelled => break Outcome::Cancelled,
                None => {}
            }
            if self.course.steps.is_none() {
                self.begin_cycle(norm, rhs_norm)?;
            }
            self.monitor.start(self.course.control(tolerance, rhs_norm, epsilon))?;
            let control;
            (control, is_cancelled) = self.advance(limit, &mut progress)?;
            self.recurrence.settle(control)?;
            norm = self.measure_after(Move::Settle)?;
            let has_ended = control.halt != halt::NONE || control.steps == self.recurrence.period();
            if !has_ended || norm / rhs_norm <= tolerance {
                continue;
            }
            match self.course.end_cycle(control, norm / rhs_norm, stop.tolerance.is_some(), epsilon) {
                Next::Repeat => norm = self.measure_after(Move::Retreat)?,
                Next::End(outcome) => verdict = Some(outcome),
                Next::Restart => {}
            }
            if self.course.best == Some(norm / rhs_norm) {
                self.iterate.make(Move::KeepBest)?;
            }
        };
        if self.course.best.is_some_and(|best| norm.is_nan() || best < norm / rhs_norm) {
            norm = self.measure_after(Move::RecallBest)?;
        }
        if verdict.is_some() || norm / rhs_norm <= tolerance || outcome == Outcome::NotFinite {
            self.course.forget();
        }
        self.course.reported = if norm.is_finite() { norm / rhs_norm } else { 0.0 };
        // The tolerance may be looser than when the best was set aside.
        let outcome = if norm / rhs_norm <= tolerance { met } else { outcome };
        Ok(Report::new(outcome, self.course.iterations, norm / rhs_norm))
    }

    fn measure_after(&mut self, change: Move) -> Result<f64> {
        self.iterate.make(change)?;
        self.norms.residual()
    }

    /// The true residual has just been measured.
    fn begin_cycle(&mut self, norm: f64, rhs_norm: f64) -> Result<()> {
        let course = &mut self.course;
        (course.steps, course.scale) = (Some(0), scale_for(norm));
        (course.start, course.lowest) = (norm / rhs_norm, norm / rhs_norm);
        self.iterate.make(Move::Begin)?;
        self.recurrence.begin(norm, course.scale)
    }

    /// Runs batches until the cycle ends, the count reaches `limit` or, as the flag says, some rank cancels.
    fn advance(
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
            self.course.lowest = values.iter().copied().fold(self.course.lowest, f64::min);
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
        let course = if self.is_new { Course::FRESH } else { self.course };
        let mut numbers: Vec<_> = [self.kind].into_iter().chain(course.to_numbers()).collect();
        let mut vectors = Vec::from_iter(course.best.map(|_| &self.iterate.best));
        if let Some(steps) = course.steps {
            numbers.extend(self.recurrence.numbers()?);
            vectors.extend([&self.iterate.base, &self.iterate.correction]);
            vectors.extend(self.recurrence.vectors(steps));
        }
        Ok(State { numbers, vectors: vectors.into_iter().map(Buffer::view).collect() })
    }

    /// Takes up the [`State`] of a solver of the same system, method and preconditioner, on any backend and ranks.
    /// Write `b` and `x` first. `read` fills this rank's part of the state's vector of each number.
    pub fn restore(&mut self, numbers: &[f64], mut read: impl FnMut(usize, ViewMut<T, 1>) -> Result<()>) -> Result<()> {
        let misfit = || {
            refuse("state", "it is not of such a solver; use the same method and preconditioner, or start from x alone")
        };
        let Some((course, rest)) = numbers.strip_prefix(&[self.kind]).and_then(<[f64]>::split_first_chunk) else {
            return misfit();
        };
        let (course, Iterate { best, base, correction, .. }) = (Course::from_numbers(*course), &mut self.iterate);
        let mut vectors = Vec::from_iter(course.best.map(|_| best));
        self.is_new = true;
        if let Some(steps) = course.steps {
            if rest.len() != self.recurrence.numbers()?.len() || steps >= self.recurrence.period() {
                return misfit();
            }
            self.recurrence.set_numbers(rest)?;
            vectors.extend([base, correction]);
            vectors.extend(self.recurrence.vectors_mut(steps));
        }
        let mut vectors = vectors.into_iter().enumerate();
        self.communicator.agree(vectors.try_for_each(|(number, vector)| read(number, vector.view_mut())))?;
        (self.course, self.is_new) = (course, false);
        Ok(())
    }
}
