//! One run of a solver, as the driver sees it: cycles of a recurrence, each judged by the true residual.
//!
//! ```text
//! r = b − A x
//! until r meets the tolerance, or fresh starts no longer lower it:
//!     start the recurrence from r                   enter_cycle
//!     take batches of its steps until it halts      advance
//!     x += its correction;  r = b − A x             leave_cycle
//! ```

use super::Solver;
use super::settling::Target;
use crate::krylov::convergence::Next;
use crate::krylov::iterate::Update;
use crate::krylov::measure::Measure;
use crate::krylov::monitor::{Control, LOG, halt};
use crate::krylov::residual::Norm;
use crate::precond::Form;
use crate::{Error, Result, is_narrow};
use oxsolve_kernels::{Iteration, Outcome, Real, Report, Stop};

/// A residual that has moved by this share since the last run shows that the operator has changed.
const CHANGED: f64 = 1e-3;

/// One call of [`Solver::run`].
pub struct Run<'a, T: Real> {
    solver: &'a mut Solver<T>,
    measure: Measure,
    target: Target,
    /// The true residual of `x`.
    norm: Norm,
    /// False in the middle of a cycle: a pause must not end a solve sooner than the recurrence would have.
    may_end: bool,
    /// How the last cycle has ended the solve, if it has.
    verdict: Option<Outcome>,
    /// What the device reported after the last batch, until `x` has caught up with it.
    control: Option<Control>,
}

/// The outcome of a run that reaches its solution.
pub fn success(stop: Stop) -> Outcome {
    if stop.tolerance.is_some() { Outcome::Converged } else { Outcome::Completed }
}

impl<T: Real> Iteration for Run<'_, T> {
    type Record = f64;
    type Error = Error;

    fn iterations(&self) -> u64 {
        self.solver.convergence.iterations
    }

    fn advance(&mut self, stop: Stop, log: &mut Vec<f64>) -> Result<()> {
        let done = self.prepare_steps()?;
        let Solver { recurrence, steps, batch, .. } = &mut *self.solver;
        steps.run(done, stop.max_iterations.min(*batch).min(recurrence.period() - done))?;
        self.read_steps(log)
    }

    fn judge(&mut self, stop: Stop, is_cancelled: bool) -> Result<Option<Outcome>> {
        if let Some(control) = self.control {
            self.may_end = control.halt != halt::NONE || control.steps == self.solver.recurrence.period();
            if !self.may_end && !is_cancelled && stop.max_iterations > 0 {
                return Ok(None);
            }
            self.leave_cycle(control, stop)?;
        }
        let is_unproven = self.judged() <= self.target.tolerance && self.target.is_tested;
        if self.may_end && is_unproven && self.verdict.is_none() && !self.solver.convergence.is_test {
            self.norm = self.solver.begin_test(self.measure, self.norm)?;
        }
        if self.may_end && self.is_met() {
            return Ok(Some(success(stop)));
        }
        Ok(self.verdict.or((!self.judged().is_finite()).then_some(Outcome::NotFinite)))
    }
}

impl<'a, T: Real> Run<'a, T> {
    /// Measures the residual, and keeps the state of a paused solve if that still holds.
    pub fn new(solver: &'a mut Solver<T>, measure: Measure, target: Target) -> Result<Self> {
        let (norm, convergence) = (solver.norms.residual()?, &mut solver.convergence);
        let change = (measure.followed(norm, convergence) - convergence.reported).abs();
        if change > CHANGED * convergence.reported || (convergence.is_test && !solver.tests_error) {
            convergence.forget();
        }
        let may_end = convergence.steps.is_none() || convergence.lowest <= convergence.target(target.tolerance);
        Ok(Self { solver, measure, target, norm, may_end, verdict: None, control: None })
    }

    /// Makes the recurrence ready for more steps, and returns those of its cycle so far.
    pub fn prepare_steps(&mut self) -> Result<u64> {
        if self.control.is_none() {
            self.enter_cycle()?;
        }
        Ok(self.solver.convergence.steps.unwrap_or(0))
    }

    /// Waits for the steps that have been started, and appends their residuals to the `log`.
    pub fn read_steps(&mut self, log: &mut Vec<f64>) -> Result<()> {
        let (Solver { convergence, monitor, .. }, mut room) = (&mut *self.solver, [0.0; LOG]);
        let (control, values) = monitor.read(convergence.steps.unwrap_or(0), &mut room)?;
        (convergence.steps, self.control) = (Some(control.steps), Some(control));
        convergence.iterations += values.len() as u64;
        convergence.lowest = values.iter().copied().fold(convergence.lowest, f64::min);
        log.extend_from_slice(values);
        Ok(())
    }

    fn judged(&self) -> f64 {
        self.measure.judged(self.norm)
    }

    fn is_met(&self) -> bool {
        self.judged() <= self.target.tolerance && !self.target.is_tested
    }

    /// Goes on with the cycle under way, or begins one from the true residual, which has just been measured.
    fn enter_cycle(&mut self) -> Result<()> {
        let (roundings, measure, solver) = (self.solver.roundings(), self.measure, &mut *self.solver);
        let residual = if solver.convergence.is_test && solver.convergence.steps.is_none() {
            // With the same errors in each test, refining would converge to the solution of the perturbed system.
            solver.norms.perturb_residual(solver.convergence.last_change.to_bits() >> 8, roundings)?
        } else {
            self.norm
        };
        let (convergence, mut first_norm) = (&mut solver.convergence, None);
        if convergence.steps.is_none() {
            (convergence.steps, convergence.is_weighted) = (Some(0), measure.weighs());
            let start = measure.followed(residual, convergence);
            let (norm, scale) = measure.norm_and_scale(residual, convergence, solver.form != Form::Identity);
            (convergence.start, convergence.lowest, convergence.share) =
                (start, start, measure.share(residual, convergence));
            (convergence.scale, first_norm) = (scale, Some(norm));
            // Rows are summed in `f64`, so a narrower `x` cannot follow their roundings.
            if convergence.is_test && !is_narrow::<T>() {
                convergence.resolve(roundings * f64::EPSILON * measure.followed(solver.norms.terms()?, convergence));
            }
        }
        let (weights, unit) = measure.weights_and_unit(convergence);
        solver.monitor.weights.write(weights)?;
        if let Some(norm) = first_norm {
            solver.iterate.update(if convergence.is_test { Update::BeginTestCycle } else { Update::Begin })?;
            solver.recurrence.begin(norm, convergence.scale)?;
        }
        solver.monitor.start(convergence.control(self.target.tolerance, unit, T::EPSILON.as_f64()))
    }

    /// Brings `x` and its residual up to date. If the cycle has ended, and not just paused, decides what follows.
    fn leave_cycle(&mut self, control: Control, stop: Stop) -> Result<()> {
        let Self { solver, measure, target, norm, verdict, .. } = self;
        self.control = None;
        solver.recurrence.update_solution(control)?;
        *norm = if solver.convergence.is_test {
            solver.norms.residual()?
        } else {
            solver.residual_after(Update::Correct)?
        };
        let (followed, judged) = (measure.followed(*norm, &solver.convergence), measure.judged(*norm));
        if self.may_end && solver.convergence.is_test {
            (*verdict, *norm) = solver.end_test_cycle(control, (*measure, *target), *norm)?;
            return Ok(());
        } else if control.halt != halt::NONE && judged <= target.asked {
            if target.is_tested {
                *norm = solver.begin_test(*measure, *norm)?;
            } else {
                *verdict = Some(success(stop));
            }
            return Ok(());
        } else if !self.may_end || judged <= target.tolerance {
            return Ok(());
        }
        match solver.convergence.end_cycle(control, [followed, judged], stop.tolerance.is_some(), T::EPSILON.as_f64()) {
            Next::Repeat => *norm = solver.residual_after(Update::Rollback)?,
            Next::End(Outcome::Stagnated) if solver.tests_error && judged.is_finite() => {
                *norm = solver.begin_test(*measure, *norm)?
            }
            Next::End(outcome) => *verdict = Some(outcome),
            Next::Restart => {}
        }
        if solver.convergence.best == Some(measure.judged(*norm)) {
            solver.iterate.update(Update::KeepBest)?;
        }
        Ok(())
    }

    /// Leaves the best `x`, and the state that the next run goes on from.
    pub fn finish(mut self, stop: Stop, outcome: Outcome) -> Result<Report> {
        let mut is_done = self.verdict == Some(Outcome::Converged) || self.may_end && self.is_met();
        let (has_ended, judged) = (self.verdict.is_some() || outcome == Outcome::NotFinite, self.judged());
        // Between cycles, `x` itself is what a paused solve goes on from.
        let may_recall = !is_done && (has_ended || self.solver.convergence.steps.is_some());
        if may_recall && self.solver.convergence.best.is_some_and(|best| judged.is_nan() || best < judged) {
            self.norm = self.solver.residual_after(Update::RecallBest)?;
            // The tolerance may be looser than when the best was set aside.
            is_done = self.is_met();
        }
        let Solver { convergence, residuals, .. } = self.solver;
        if is_done || has_ended {
            convergence.forget();
        }
        convergence.reported =
            Some(self.measure.followed(self.norm, convergence)).filter(|value| value.is_finite()).unwrap_or(0.0);
        *residuals = self.measure.residuals(self.norm);
        Ok(Report::new(if is_done { success(stop) } else { outcome }, convergence.iterations, residuals.plain))
    }
}
