//! When a run is to end, and how it did.

use crate::device;

/// When a run ends. It also ends as soon as the monitored value is not finite.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Stop {
    /// The most iterations that this run may take.
    pub max_iterations: u64,
    /// The run ends after the first iteration whose monitored value is at most this.
    pub tolerance: Option<f64>,
}

impl Stop {
    /// After this many more iterations, with no tolerance.
    pub fn after(iterations: u64) -> Self {
        Self { max_iterations: iterations, tolerance: None }
    }

    /// When the monitored value is at most `tolerance`, or else after `max_iterations`.
    pub fn at_tolerance(tolerance: f64, max_iterations: u64) -> Self {
        Self { max_iterations, tolerance: Some(tolerance) }
    }

    /// A tolerance that no finite value meets, if there is none.
    pub(crate) fn threshold(&self) -> f64 {
        self.tolerance.unwrap_or(f64::NEG_INFINITY)
    }
}

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The monitored value met the tolerance.
    Converged,
    /// There was no tolerance, and every iteration was done.
    Completed,
    /// The iterations ran out before the tolerance was met.
    LimitReached,
    /// The monitored value became infinite or NaN.
    NotFinite,
    /// The progress callback asked to stop.
    Cancelled,
    /// The residual has stopped falling, short of the tolerance.
    Stagnated,
    /// The residual grew until no digit of the solution was left.
    Diverged,
    /// The method needs a definite matrix and preconditioner, and found that one is singular or indefinite.
    NotPositiveDefinite,
    /// The method came to a division by zero, and starting it again did not help.
    Breakdown,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Why it ended.
    pub outcome: Outcome,
    /// The iterations done, earlier runs included.
    pub iterations: u64,
    /// The monitored value of the last iteration, or NaN if this run took none.
    pub value: f64,
}

impl Report {
    /// For a solver that ends a run itself.
    pub fn new(outcome: Outcome, iterations: u64, value: f64) -> Self {
        Self { outcome, iterations, value }
    }
}

/// What a batch of iterations did. Producing it moves these values from the device and nothing else.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a, R = f64> {
    /// The iterations done so far, earlier runs included.
    pub iterations: u64,
    /// The monitored value of each iteration in the batch. The last belongs to `iterations`.
    pub values: &'a [R],
}

impl<'a, R> Progress<'a, R> {
    /// For a solver that passes a batch on.
    pub fn new(iterations: u64, values: &'a [R]) -> Self {
        Self { iterations, values }
    }
}

/// The stop test. The device applies it to skip steps, and the host to the same values to count them.
#[device]
pub fn ends_run(value: f64, threshold: f64) -> bool {
    value <= threshold || !value.is_finite()
}
