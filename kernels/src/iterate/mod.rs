//! Repeating a step until it settles.

mod batched;
mod batched_passes;
mod blocking;
mod depth;
mod exchanging;
mod exchanging_passes;
mod passes;
mod pieces;
mod script;
mod stencil;

pub use batched::Loop;
pub use script::{Routine, Script};
pub use stencil::Stencil;

use crate::comm::Communicator;
use crate::error::invalid;
use crate::profile::Phase;
use crate::{Or, Queue, Result, device};
use std::ops::ControlFlow;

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
    /// After this many iterations, with no tolerance.
    pub fn after(iterations: u64) -> Self {
        Self { max_iterations: iterations, tolerance: None }
    }

    /// When the monitored value is at most `tolerance`, or else after `max_iterations`.
    pub fn at_tolerance(tolerance: f64, max_iterations: u64) -> Self {
        Self { max_iterations, tolerance: Some(tolerance) }
    }

    /// A tolerance that no finite value meets, if there is none.
    fn threshold(&self) -> f64 {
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
    /// For a solver with a loop of its own.
    pub fn new(outcome: Outcome, iterations: u64, value: f64) -> Self {
        Self { outcome, iterations, value }
    }
}

/// What a batch of iterations did. Producing it moves these values from the device and nothing else.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The iterations done so far, earlier runs included.
    pub iterations: u64,
    /// The monitored value of each iteration in the batch. The last belongs to `iterations`.
    pub values: &'a [f64],
}

impl<'a> Progress<'a> {
    /// For a solver with a loop of its own.
    pub fn new(iterations: u64, values: &'a [f64]) -> Self {
        Self { iterations, values }
    }
}

/// The stop test. The device applies it to skip steps, and the host to the same values to count them.
#[device]
fn ends_run(value: f64, threshold: f64) -> bool {
    value <= threshold || !value.is_finite()
}

/// Keeps a batch's values under a kilobyte.
const MAX_BATCH: usize = 96;

/// An even number of steps: enough to hide the wait for the host, and few enough for prompt progress.
fn batch_length(queue: &Queue, points_per_step: usize) -> usize {
    batch_length_up_to(MAX_BATCH, queue, points_per_step)
}

fn batch_length_up_to(most: usize, queue: &Queue, points_per_step: usize) -> usize {
    let points_per_batch: u64 = if queue.device().separate_memory { 1 << 33 } else { 1 << 27 };
    let steps = points_per_batch / points_per_step.max(1) as u64;
    steps.clamp(2, most as u64) as usize / 2 * 2
}

fn any_cancels(queue: &Queue, ranks: &dyn Communicator, mine: ControlFlow<()>) -> Result<bool> {
    if ranks.size() == 1 {
        return Ok(mine.is_break());
    }
    queue.phase(Phase::Reduce, || ranks.reduce::<Or>(mine.is_break()))
}

/// Runs batches until `stop` is met or `cancelled` says so, counting into `iterations`.
///
/// `batch` gets the iterations done and the number still allowed, and returns the monitored values
/// of at least one more. Values past the end of the run are ignored.
fn drive(
    iterations: &mut u64,
    stop: Stop,
    mut batch: impl FnMut(u64, u64) -> Result<Vec<f64>>,
    mut cancelled: impl FnMut(Progress) -> Result<bool>,
) -> Result<Report> {
    if stop.threshold().is_nan() {
        invalid!("the tolerance is NaN, which nothing can meet; give a number");
    }
    let (mut left, mut value) = (stop.max_iterations, f64::NAN);
    let mut cancel = false;
    let outcome = loop {
        if left == 0 {
            break if stop.tolerance.is_some() { Outcome::LimitReached } else { Outcome::Completed };
        } else if cancel {
            break Outcome::Cancelled;
        }
        let mut values = batch(*iterations, left)?;
        values.truncate(usize::try_from(left).unwrap_or(usize::MAX));
        // Which of two zeroes a maximum keeps depends on how the grid was cut.
        values.iter_mut().for_each(|value| *value += 0.0);
        let end = values.iter().position(|&value| ends_run(value, stop.threshold()));
        values.truncate(end.map_or(usize::MAX, |last| last + 1));
        *iterations += values.len() as u64;
        left -= values.len() as u64;
        value = values[values.len() - 1];
        cancel = cancelled(Progress { iterations: *iterations, values: &values })?;
        if end.is_some() {
            break if value.is_finite() { Outcome::Converged } else { Outcome::NotFinite };
        }
    };
    Ok(Report { outcome, iterations: *iterations, value })
}
