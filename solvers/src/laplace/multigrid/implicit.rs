//! Solving the equations of one step in time, from a good guess.

use super::Multigrid;
use super::convergence::{Convergence, Movement};
use super::nonlinear::{Failure, Rounds};
use super::preconditioner::CycleKind;
use crate::laplace::equations::Equations;
use crate::support::Result;
use oxsolve_kernels::{Field, Real};

/// A cycle serves for steps that are up to so many times as long or as short as the one that it was built for.
const REUSE: f64 = 1.45;
/// The share of its correction that a solve may leave. That is about a fiftieth of the step's own error.
const LEFT_OF_CORRECTION: f64 = 4e-3;
/// After so many cycles a step turns to the algebraic one, and after so many it has failed.
const SLOW_CYCLES: usize = 20;
const MOST_CYCLES: usize = 300;
/// From this cycle on, a step whose residual is all rounding keeps a remainder. A good conductor's drop may lie in that.
const ROUNDED_CYCLES: usize = 3;
const MOST_ROUNDS: usize = 60;

/// How well a step is to be solved.
#[derive(Clone, Copy)]
pub struct Accuracy {
    /// The error that may be left at the most, as a share of the span of the temperatures.
    pub share: f64,
    /// The lowest and the highest temperature before the step.
    pub extremes: [f64; 2],
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    pub(in crate::laplace) fn equations(&self) -> &Equations<T, D> {
        &self.cg.equations
    }

    pub(in crate::laplace) fn parts_mut(&mut self) -> (&mut Equations<T, D>, &mut Field<T, D>) {
        (&mut self.cg.equations, &mut self.cg.temperature)
    }

    pub(in crate::laplace) fn field(&self) -> &Field<T, D> {
        &self.cg.temperature
    }

    pub(in crate::laplace) fn exchange_halos(&mut self) -> Result<()> {
        self.cg.exchange_halos()
    }

    /// The cycles so far, and the shift that the present cycle was built for.
    pub(in crate::laplace) fn effort(&self) -> (u64, f64) {
        (self.iterations, self.built_shift)
    }

    pub(in crate::laplace) fn restore_effort(&mut self, (cycles, shift): (u64, f64), is_algebraic: bool) -> Result<()> {
        if is_algebraic && !self.is_algebraic() {
            CycleKind::require_room_for_algebraic(&self.grid)?;
        }
        self.iterations = cycles;
        self.rebuild(shift, is_algebraic || self.is_algebraic())
    }

    /// Makes the equations of a nonlinear problem those of the present field.
    pub(in crate::laplace) fn linearise(&mut self) -> Result<()> {
        if self.rounds.is_some() {
            self.cg.equations.linearise(&mut self.cg.temperature, 1.0)?;
        }
        Ok(())
    }

    /// Solves the equations as they are, from the present field. If their links `have_changed`, the cycle is built anew.
    pub(in crate::laplace) fn solve_step(&mut self, accuracy: Accuracy, have_changed: bool) -> Result<Option<Failure>> {
        let shift = self.cg.equations.shift();
        self.cg.keep_remainder(&self.grid, false)?;
        self.cg.exchange_halos()?;
        self.linearise()?;
        if have_changed || self.rounds.is_some() || !(1.0 / REUSE..=REUSE).contains(&(shift / self.built_shift)) {
            self.rebuild(shift, self.is_algebraic())?;
        }
        let Some(mut goal) = self.cycle_to(accuracy, None)? else { return Ok(Some(Failure::UnsolvedStep)) };
        let (mut rounds, mut moved) = (Rounds::first(0.0), 0.0);
        for _ in 0..if self.rounds.is_some() { MOST_ROUNDS } else { 0 } {
            let ways = self.cg.equations.follow(&self.cg.temperature, 0.0)?;
            rounds.note(ways);
            moved = ways[0];
            if rounds.error <= goal && moved <= 100.0 * goal {
                return Ok(None);
            }
            self.cg.equations.linearise(&mut self.cg.temperature, rounds.share())?;
            if self.convergence.movement.is_some_and(|movement| moved > 0.05 * movement.range) {
                self.rebuild(shift, self.is_algebraic())?;
            }
            let Some(next) = self.cycle_to(accuracy, Some(goal))? else { return Ok(Some(Failure::UnsolvedStep)) };
            goal = next;
        }
        Ok(self.rounds.map(|_| Failure::Unsettled(moved)))
    }

    /// Cycles until the error is within a `goal`, which by default follows from the first correction. Returns that goal.
    fn cycle_to(&mut self, accuracy: Accuracy, mut goal: Option<f64>) -> Result<Option<f64>> {
        self.restart()?;
        let mut last = f64::NAN;
        for cycle in 1..=MOST_CYCLES {
            if self.norms.residual == 0.0 {
                return Ok(goal.or(Some(0.0)));
            } else if cycle == SLOW_CYCLES
                && !self.is_algebraic()
                && CycleKind::require_room_for_algebraic(&self.grid).is_ok()
            {
                self.rebuild(self.built_shift, true)?;
                self.restart()?;
                last = f64::NAN;
            } else if cycle >= ROUNDED_CYCLES && self.is_at_floor() {
                self.start_remainder()?;
            }
            self.step()?;
            let Some(Movement { change, range, magnitude, .. }) = self.convergence.movement else { break };
            if !(change + self.norms.residual).is_finite() {
                break;
            }
            let [low, high] = accuracy.extremes;
            let span = range.max(high - low).max(magnitude - high.max(-low));
            let rounding = 2.0 * T::EPSILON.as_f64() * magnitude;
            let wanted = (LEFT_OF_CORRECTION * change).clamp(1e-3 * accuracy.share * span, accuracy.share * span);
            let (goal, rate) = (*goal.get_or_insert(wanted.max(rounding)), (change / last).clamp(0.02, 0.9));
            let left = change * if rate.is_nan() { 1.0 } else { rate / (1.0 - rate) };
            if self.blindness() * left <= goal || change <= rounding {
                return Ok(Some(goal));
            }
            last = change;
        }
        Ok(None)
    }

    /// As [`begin`](Self::begin), in one pass unless the residual is far from one.
    fn restart(&mut self) -> Result<()> {
        self.convergence = Convergence::start(1.0);
        self.take_residual()?;
        if (1e-12..1e12).contains(&self.norms.residual) { Ok(()) } else { self.begin() }
    }
}
