//! How a solve is going, and the verdict at the end of each cycle.

use super::monitor::{Control, halt};
use oxsolve_kernels::Outcome;

/// So many cycles in a row without headway end a solve.
const MAX_STRIKES: u64 = 3;
/// When rounding has ended a cycle, headway is a true residual below this share of the best so far.
const HEADWAY: f64 = 0.9;
/// Restarted GMRES can creep for many cycles and then take off, so after a full one almost any gain counts.
const CREEP: f64 = 1.0 - 1e-6;

/// All residuals are relative to `‖b‖`.
#[derive(Debug, Clone, Copy)]
pub struct Course {
    pub iterations: u64,
    /// Those of the cycle under way, if one is.
    pub steps: Option<u64>,
    /// What that cycle's residual is multiplied by, and where it began.
    pub scale: f64,
    pub start: f64,
    /// The least true residual at the end of a cycle.
    best: f64,
    strikes: u64,
    /// Whether the recurrence has claimed a success that the true residual denied.
    has_drifted: bool,
}

impl Course {
    pub const NUMBERS: usize = 7;
    pub const FRESH: Self =
        Self { iterations: 0, steps: None, scale: 1.0, start: 1.0, best: f64::MAX, strikes: 0, has_drifted: false };

    /// What the device is to watch for. `epsilon` is the precision's.
    pub fn control(&self, tolerance: f64, rhs_norm: f64, epsilon: f64) -> Control {
        // After a drift, aiming lower leaves room for the rounding that caused it.
        let aim = if self.has_drifted { tolerance / 2.0 } else { tolerance };
        Control {
            unit: 1.0 / (self.scale * rhs_norm),
            // Beyond these two, the recurrence has no digit in common with the true residual.
            target: aim.max(self.start * epsilon),
            ceiling: self.start / epsilon,
            steps: self.steps.unwrap_or(0),
            ..Control::default()
        }
    }

    /// Ends a cycle whose true `residual` misses the tolerance, if there is one. Without a verdict, another follows.
    pub fn end_cycle(&mut self, control: Control, residual: f64, has_tolerance: bool) -> Option<Outcome> {
        let headway = if control.halt == halt::NONE { CREEP } else { HEADWAY };
        self.strikes = if residual < headway * self.best { 0 } else { self.strikes + 1 };
        self.best = self.best.min(residual);
        self.has_drifted |= control.halt == halt::TARGET;
        self.steps = None;
        let is_stuck = has_tolerance && self.strikes >= MAX_STRIKES;
        match control.halt {
            halt::NOT_FINITE => Some(Outcome::NotFinite),
            halt::DIVERGED => Some(Outcome::Diverged),
            halt::INDEFINITE => Some(Outcome::NotPositiveDefinite),
            // A cycle that took no step would only be repeated.
            halt::BREAKDOWN => (control.steps == 0 || is_stuck).then_some(Outcome::Breakdown),
            _ => is_stuck.then_some(Outcome::Stagnated),
        }
    }

    /// After a verdict. Another run may have another tolerance, or the matrix other values.
    pub fn forget_strikes(&mut self) {
        (self.best, self.strikes, self.has_drifted) = (Self::FRESH.best, 0, false);
    }

    pub fn to_numbers(self) -> [f64; Self::NUMBERS] {
        let Self { iterations, steps, scale, start, best, strikes, has_drifted } = self;
        let steps = steps.map_or(-1.0, |steps| steps as f64);
        [iterations as f64, steps, scale, start, best, strikes as f64, has_drifted.into()]
    }

    pub fn from_numbers([iterations, steps, scale, start, best, strikes, has_drifted]: [f64; Self::NUMBERS]) -> Self {
        let (steps, has_drifted) = ((steps >= 0.0).then_some(steps as u64), has_drifted != 0.0);
        Self {
            iterations: iterations as u64,
            steps,
            scale,
            start,
            best,
            strikes: (strikes as u64).min(MAX_STRIKES),
            has_drifted,
        }
    }
}
