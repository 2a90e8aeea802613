//! When a solve may stop.
//!
//! The residual cannot tell: an island of a good conductor can be at any level and leave next to none. So the field must
//! also have stopped moving, under a cycle that sees such levels.

use super::flexible_cg::{Norms, Step};
use crate::krylov::scale_for;
use oxsolve_kernels::Real;

/// The error that a solve may leave, as a share of the range of its temperatures: at the default tolerance, and at any.
pub const ACCURACY: f64 = 1e-6;
pub const LEAST_ACCURACY: f64 = 1e-3;
/// The imbalance must be as low as that too, and within so many tolerances.
const IMBALANCE: f64 = 1e3;
/// A cycle gains nothing unless it leaves less than this share of the lowest residual or change so far.
const GAIN: f64 = 0.99;

/// What a tolerance asks for.
#[derive(Clone, Copy)]
pub struct Tolerances {
    /// The largest relative residual.
    pub tolerance: f64,
    /// Whether a residual that only rounding holds above that will do.
    pub allows_rounding: bool,
    /// The largest error, as a share of the range.
    pub accuracy: f64,
    pub imbalance: f64,
}

/// A relative residual that `T` can usually reach.
pub fn default_tolerance<T: Real>() -> f64 {
    if crate::is_narrow::<T>() { 1e-6 } else { 1e-8 }
}

impl Tolerances {
    pub fn of<T: Real>(tolerance: f64) -> Self {
        let looseness = tolerance / default_tolerance::<T>();
        let accuracy = (looseness * ACCURACY).clamp(ACCURACY, LEAST_ACCURACY);
        Self { tolerance, allows_rounding: looseness >= 1.0, accuracy, imbalance: accuracy.min(IMBALANCE * tolerance) }
    }
}

/// What one step hands to the next.
#[derive(Clone, Copy)]
pub struct Convergence {
    /// `pᵀA p` of the last direction, or zero if there is none.
    pub energy: f64,
    /// The power of two that the residual was multiplied by.
    pub scale: f64,
    pub lowest_residual: f64,
    /// The cycles since the last gain.
    pub idle: f64,
    /// Absent until the present cycle has made a step.
    pub movement: Option<Movement>,
}

/// How the temperatures moved in the last step.
#[derive(Clone, Copy)]
pub struct Movement {
    /// See [`Step::change`].
    pub change: f64,
    pub lowest_change: f64,
    /// From the lowest temperature to the highest.
    pub range: f64,
    /// The largest absolute temperature.
    pub magnitude: f64,
}

impl Convergence {
    /// The state with no direction yet, at a residual of this `norm`.
    pub fn start(norm: f64) -> Self {
        Self { energy: 0.0, scale: scale_for(norm), lowest_residual: norm, idle: 0.0, movement: None }
    }

    /// Takes in a step, and the residual that it left at this `scale`.
    pub fn advance(&mut self, step: Step, norms: Norms, scale: f64) {
        let mut has_gained = false;
        let mut lowest = |value: f64, so_far: f64| {
            has_gained |= value < GAIN * so_far;
            if value < GAIN * so_far { value } else { so_far }
        };
        self.lowest_residual = lowest(norms.residual, self.lowest_residual);
        self.movement = Some(Movement {
            change: step.change,
            lowest_change: self.movement.map_or(step.change, |last| lowest(step.change, last.lowest_change)),
            range: step.highest - step.lowest,
            magnitude: step.highest.abs().max(step.lowest.abs()),
        });
        (self.energy, self.scale, self.idle) = (step.energy, scale, if has_gained { 0.0 } else { self.idle + 1.0 });
    }
}
