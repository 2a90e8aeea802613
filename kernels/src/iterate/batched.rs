//! A loop whose stop test runs on the device.

use super::{Progress, Report, Stop, batch_length, drive, ends_run};
use crate::{Buffer, Error, Graph, Launch, Number, Plain, Result, Scalar, kernel};
use std::ops::ControlFlow;

#[derive(Debug, Clone, Copy, Plain)]
#[repr(C)]
struct Control {
    threshold: f64,
    /// The steps still allowed.
    left: u64,
    done: bool,
}

/// Logs a step's value, and sets the flag that skips the step `1 + lag` further on.
#[kernel]
fn stop_test<M: Number>(log: &mut f64, control: &mut Control, skip: &mut bool, value: &Scalar<M>, lag: u64) {
    if !control.done {
        *log = *value as f64;
        control.left -= 1;
        control.done = ends_run(*log, control.threshold) || control.left == 0;
    }
    *skip = control.done || control.left <= lag;
}

/// Repeats some launches until a scalar that they compute meets a [`Stop`].
///
/// A batch of steps is recorded once and replayed. The stop test runs on the device after each step
/// and sets a `done` flag there, and later steps then do nothing. So the host waits once a batch, and
/// the count is still exact.
pub struct Loop {
    /// One batch from an even iteration, and one from an odd.
    batches: [Batch; 2],
    log: Buffer<f64>,
    control: Scalar<Control>,
    /// One flag for all steps or, with a lag, one for even steps and one for odd.
    skips: Vec<Scalar<bool>>,
    iterations: u64,
}

struct Batch {
    graph: Graph,
    /// How many of the graph's launches lie in each step and those before it.
    ends: Vec<usize>,
}

impl Loop {
    /// Compiles a loop that takes turns between two steps, which suits a pair of buffers. Pass the
    /// same step twice if there is no pair. Each step leaves its monitored value in `monitor`.
    pub fn new<M: Number>(steps: [Vec<Launch>; 2], monitor: &Scalar<M>) -> Result<Self> {
        Self::with_lag(steps, monitor, 0)
    }

    /// With a `lag` of one, a step does not depend on the test of the step before it, so a GPU runs
    /// the two at once. The price is that one step runs after the tolerance is met, uncounted. It must
    /// therefore leave no trace: not in the result of the step before it, nor in a later run.
    pub(super) fn with_lag<M: Number>(steps: [Vec<Launch>; 2], monitor: &Scalar<M>, lag: usize) -> Result<Self> {
        let queue = monitor.queue();
        let points = steps[0].iter().fold(0_usize, |points, launch| points.saturating_add(launch.points()));
        let mut log = queue.zeros(batch_length(queue, points))?.named("monitored values");
        let mut control = queue.scalar(Control { threshold: 0.0, left: 0, done: true })?;
        let mut skips = (0..=lag).map(|_| queue.scalar(true)).collect::<Result<Vec<_>>>()?;

        let mut record = |parity: usize| -> Result<Batch> {
            let (mut launches, mut ends) = (vec![], vec![]);
            for position in 0..log.len() {
                let skip = &mut skips[position % (lag + 1)];
                for launch in &steps[(parity + position) % 2] {
                    launches.push(launch.clone().unless(skip)?);
                }
                let entry = log.view_mut().slice(position..position + 1)?;
                launches.push(Launch::new(1, stop_test(entry, &mut control, skip, monitor, lag as u64))?);
                ends.push(launches.len());
            }
            Ok(Batch { graph: queue.record(launches)?, ends })
        };
        Ok(Self { batches: [record(0)?, record(1)?], log, control, skips, iterations: 0 })
    }

    /// The steps done so far, over all runs. Its parity says which of a pair of buffers is current.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// Counts steps that were taken some other way.
    pub(super) fn skip(&mut self, steps: u64) {
        self.iterations += steps;
    }

    /// Carries on from the last run. `progress` is called after each batch, and may cancel the rest.
    pub fn run(&mut self, stop: Stop, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        // An earlier launch's fault must not be taken for one of this run's.
        self.log.queue().wait()?;
        self.control.write(Control { threshold: stop.threshold(), left: stop.max_iterations, done: false })?;
        for (position, skip) in (0..).zip(&mut self.skips) {
            skip.write(position >= stop.max_iterations)?;
        }
        let batch = |done: u64, left: u64| self.batches[(done % 2) as usize].run(left, stop, &self.log);
        drive(&mut self.iterations, stop, batch, |batch| Ok(progress(batch).is_break()))
    }
}

impl Batch {
    /// Runs up to `left` steps, and returns the log.
    fn run(&self, left: u64, stop: Stop, log: &Buffer<f64>) -> Result<Vec<f64>> {
        let started = if left < self.ends.len() as u64 {
            // A GPU still starts every block of a skipped launch, which on a large grid takes time.
            log.queue().run(&self.graph.launches()[..self.ends[left as usize - 1]])
        } else {
            self.graph.replay()
        };
        let outcome = started.and_then(|()| log.to_vec());
        if let Err(Error::Fault { kernel, position, .. }) = outcome
            && self.graph.launches().get(position).is_some_and(|launch| launch.name() == kernel)
        {
            // A fault does not count in a step that ran only because the stop test lags.
            let (values, step) = (log.to_vec()?, self.ends.partition_point(|&end| end <= position));
            if values[..step].iter().any(|&value| ends_run(value, stop.threshold())) {
                return Ok(values);
            }
        }
        outcome
    }
}
