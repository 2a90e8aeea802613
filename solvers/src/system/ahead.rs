//! Solving for the next right-hand sides beside the present one.
//!
//! What they gain is only a head start. Each still has its own turn, in which it reports its iterations and has the bits
//! that it would have had alone. So a state, and a checkpoint, can leave them out.

use super::engine::Engine;
use super::{Singularity, System};
use crate::Result;
use crate::krylov::{Lockstep, Method, Solver};
use crate::matrix::TOGETHER;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Buffer, Bytes, Outcome, Progress, Real, Report, Stop};
use std::ops::ControlFlow;

/// A rank's matrix of fewer entries stays in the cache, or is multiplied sooner than the host can look at a step.
const LEAST_ENTRIES: u128 = 1 << 21;
/// With shorter rows, interleaving the vectors can cost more than reading the matrix.
const LEAST_MEAN_LENGTH: u128 = 20;

/// The right-hand sides that wait for their turn.
pub struct Ahead<T: Real> {
    lanes: Vec<Lane<T>>,
    /// The residuals of each so far.
    logs: Vec<Vec<f64>>,
    /// The lane whose turn is next.
    next: usize,
    /// Until one of them ends.
    is_together: bool,
    lockstep: Lockstep,
}

/// What a system holds for one right-hand side.
struct Lane<T: Real> {
    b: Buffer<f64>,
    x: Buffer<T>,
    solver: Solver<T>,
    singularity: Option<Singularity>,
    /// If it has ended.
    report: Option<Report>,
}

/// What a right-hand side has done before its turn.
pub struct HeadStart {
    pub log: Vec<f64>,
    pub report: Option<Report>,
}

/// Whether right-hand sides gain by sharing a rank's `rows` and `entries`. In `f32` each would need its own remainder.
pub fn is_worth_sharing<T>(rows: usize, entries: u128) -> bool {
    entries >= LEAST_ENTRIES.max(LEAST_MEAN_LENGTH * rows as u128) && !crate::is_narrow::<T>()
}

impl<T: Real> Engine<T> {
    /// Runs the present solver, together with those that wait for as long as all of them go on.
    pub fn run(&mut self, stop: Stop, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        let Some(Ahead { lanes, logs, is_together: is_together @ true, lockstep, .. }) = &mut self.ahead else {
            return self.solver.run(stop, progress);
        };
        let mut solvers =
            Vec::from_iter([&mut self.solver].into_iter().chain(lanes.iter_mut().map(|lane| &mut lane.solver)));
        let Some(reports) = lockstep.run(&mut solvers, logs, stop, &mut progress)? else {
            *is_together = false;
            return self.solver.run(stop, progress);
        };
        for (lane, report) in lanes.iter_mut().zip(&reports[1..]) {
            lane.report = Some(*report).filter(|report| report.outcome != Outcome::Cancelled);
        }
        *is_together = lanes.iter().all(|lane| lane.report.is_none());
        Ok(reports[0])
    }
}

impl<T: Real> System<T> {
    /// The right-hand sides that [`look_ahead`](Self::look_ahead) takes.
    pub const AHEAD: usize = TOGETHER - 1;

    /// The device memory that looking ahead takes, on a rank of so many `rows` and `entries`.
    pub fn bytes_ahead(rows: usize, entries: u128) -> Bytes {
        let lane = Solver::<T>::bytes_needed(rows, Method::Cg).0 + 4 * Bytes::of::<T>(rows).0;
        Bytes(if is_worth_sharing::<T>(rows, entries) { Self::AHEAD as u128 * lane } else { 0 })
    }

    /// Gives the system this rank's part of the next [three](Self::AHEAD) right-hand sides, each with its guess, which is zero if it is
    /// empty. While it solves for the present one, they share its reads of the matrix. [`take_next`](Self::take_next)
    /// then turns to each.
    ///
    /// It says whether it has taken them. It does so if its [settings](super::Settings::share_reads) allow that, the method
    /// is CG, the matrix is large with long rows, `T` is `f64`, and their vectors fit.
    pub fn look_ahead(&mut self, sides: [(&[f64], &[T]); TOGETHER - 1]) -> Result<bool> {
        if !self.operator.is_shared || self.engine.approach.method != Method::Cg {
            return Ok(false);
        }
        let Ok(mut ahead) = self.engine.ahead.take().map_or_else(|| self.make_lanes(), Ok) else { return Ok(false) };
        for (lane, (b, guess)) in ahead.lanes.iter_mut().zip(sides) {
            let (Self { uploader, inputs, .. }, Lane { x, .. }) = (&mut *self, &mut *lane);
            inputs.workers.each(|| match guess {
                [] => Ok(inputs.workers.queue.launch(x.len(), fill(x, T::ZERO))?),
                _ => uploader.write(x.view_mut(), guess),
            })?;
            inputs.workers.each(|| uploader.write(lane.b.view_mut(), b))?;
            self.swap(lane);
            let loaded = self.load().and_then(|()| self.centre_guess());
            self.swap(lane);
            loaded?;
            lane.report = None;
        }
        let is_together = !ahead.lanes.iter().any(|lane| lane.singularity.is_some_and(Singularity::has_no_solution));
        self.engine.ahead = Some(Ahead { logs: vec![vec![]; Self::AHEAD], next: 0, is_together, ..ahead });
        Ok(true)
    }

    /// Makes the next of those right-hand sides the present one, and says whether there was one. There is none after a change
    /// of approach or of values.
    pub fn take_next(&mut self) -> bool {
        let Some(mut ahead) = self.engine.ahead.take_if(|ahead| ahead.next < ahead.lanes.len()) else { return false };
        self.note_a_further_side();
        let lane = &mut ahead.lanes[ahead.next];
        self.swap(lane);
        let log = std::mem::take(&mut ahead.logs[ahead.next]);
        (self.is_new, self.head_start) = (true, Some(HeadStart { log, report: lane.report }));
        self.engine.ahead = Some(Ahead { next: ahead.next + 1, is_together: false, ..ahead });
        true
    }

    /// A head start is never reviewed, so for the same bits no later right-hand side is.
    pub(super) fn note_a_further_side(&mut self) {
        self.chooser.decision.is_proven |= self.operator.is_shared && self.engine.solver.iterations() > 0;
    }

    fn make_lanes(&mut self) -> Result<Ahead<T>> {
        let Self { inputs, operator, engine, settings, x, .. } = self;
        let mut lanes = vec![];
        for _ in 0..Self::AHEAD {
            let (b, x) = (inputs.workers.zeros(x.len())?, inputs.workers.zeros(x.len())?);
            lanes.push(Lane {
                b,
                x,
                solver: engine.another_solver(operator, settings)?,
                singularity: None,
                report: None,
            });
        }
        let mut solvers =
            Vec::from_iter([&mut engine.solver].into_iter().chain(lanes.iter_mut().map(|lane| &mut lane.solver)));
        let lockstep = inputs.workers.each(|| Lockstep::new(&mut solvers, operator, engine.preconditioner.as_dyn()))?;
        Ok(Ahead { lanes, logs: vec![], next: 0, is_together: false, lockstep })
    }

    fn swap(&mut self, Lane { b, x, solver, singularity, .. }: &mut Lane<T>) {
        std::mem::swap(&mut self.b, b);
        std::mem::swap(&mut self.x, x);
        std::mem::swap(&mut self.engine.solver, solver);
        std::mem::swap(&mut self.singularity, singularity);
    }
}
