//! Batches of steps on one rank of several.
//!
//! A step's early part needs no other rank's points, and runs while the halos travel. The host drives each step, since
//! messages cannot be skipped by a flag on the device, and it tests the values that it combines with the other ranks'.

use crate::array::{Buffer, Pinned, ViewMut};
use crate::base::{Error, Region, Result};
use crate::exchange::Exchange;
use crate::lang::{Fold, Number};
use crate::memory::RawView;
use crate::profile::Phase;
use crate::program::{Batch, Routine, truncate_at_end};
use crate::queue::{Graph, Queue};
use crate::ranks::Communicator;
use std::sync::Arc;
use std::time::Instant;

/// A sweep or a pass from one of the pair of fields.
pub struct Step {
    pub exchange: Exchange,
    pub early: Routine,
    pub late: Routine,
}

pub struct Exchanging<M> {
    pub steps: [Step; 2],
    /// Fills the deep halos of the arrays that a pass only reads.
    pub read_only: Option<Exchange>,
    pub monitor: Monitor<M>,
    /// Gets each sweep's value over all ranks, if the next sweep reads that.
    pub last_monitor: Option<ViewMut<'static, M, 1>>,
    /// Whether one sweep too many leaves no trace, so that a sweep need not wait for the test of the last.
    pub lags: bool,
}

/// The monitored values, from each piece of a step to all ranks.
pub struct Monitor<M> {
    ranks: Arc<dyn Communicator>,
    fold: Option<Fold>,
    depth: usize,
    /// For each piece, a value for each sweep.
    log: Buffer<M>,
    /// Lent to each download.
    on_host: Option<Pinned<M>>,
}

impl<M: Number> Exchanging<M> {
    /// The monitored values of a batch, up to any that ends the run. A fault in a pass on any rank stops them short on all.
    pub fn run(&mut self, Batch { from, steps, sweeps, threshold }: Batch) -> Result<Vec<f64>> {
        // The user may have changed the read-only arrays since the last batch.
        self.read_only.iter().try_for_each(|exchange| exchange.run_while(|| ()))?;
        let (monitor, mut values, mut uncombined) = (&mut self.monitor, vec![], vec![]);
        // A pass can be undone only until the next has run.
        let depth = monitor.depth;
        let tests_each_step = depth > 1 || threshold > f64::NEG_INFINITY || self.last_monitor.is_some();
        self.steps[from].exchange.pack()?;
        let mut swept = self.steps[from].sweep(sweeps, depth)?;
        for done in 1..=steps {
            let mut next = (done < steps).then_some(&mut self.steps[(from + done) % 2]);
            // A GPU packs while the host fetches the last values.
            let fetched = monitor.fetch_while(sweeps, || next.iter().try_for_each(|next| next.exchange.pack()))?;
            let mine = swept.and(fetched);
            let has_fault = depth > 1 && matches!(mine, Err(Error::Fault { .. }));
            uncombined.extend(if has_fault { vec![M::ZERO; sweeps] } else { mine? });
            let is_tested = tests_each_step || next.is_none();
            let mut started = Ok(Ok(()));
            let mut start = || next.take().into_iter().for_each(|next| started = next.sweep(sweeps, depth));
            let mut has_ended = false;
            if is_tested {
                let combined =
                    monitor.combine(&mut uncombined, has_fault, &mut || self.lags.then(&mut start).unwrap_or(()))?;
                if let Some((last_monitor, value)) = self.last_monitor.as_mut().zip(combined.as_ref()) {
                    last_monitor.write(value)?;
                }
                let mut combined = combined.map(|combined| combined.into_iter().map(M::convert).collect::<Vec<f64>>());
                has_ended = combined.as_mut().is_none_or(|combined| truncate_at_end(combined, threshold));
                values.extend(combined.into_iter().flatten());
            }
            if has_ended {
                // A fault does not count in a sweep that ran only because the test lags.
                return match started?.and(monitor.log.queue().wait()) {
                    Ok(()) | Err(Error::Fault { .. }) => Ok(values),
                    Err(error) => Err(error),
                };
            }
            start();
            swept = started?;
        }
        Ok(values)
    }
}

impl Step {
    /// Follows the packing. The outer error is the exchange's, and the inner one the kernel's.
    fn sweep(&mut self, sweeps: usize, depth: usize) -> Result<Result<()>> {
        let start = |graph: &Graph| match sweeps == depth {
            true => graph.replay(),
            false => graph.run_shortened(graph.launches().len(), sweeps),
        };
        let early = self.exchange.deliver_while(|| self.early.run_with(start))?;
        Ok(early.and_then(|()| self.late.run_with(start)))
    }
}

impl<M: Number> Monitor<M> {
    pub fn new(
        queue: &Queue,
        ranks: Arc<dyn Communicator>,
        fold: Option<Fold>,
        pieces: usize,
        depth: usize,
    ) -> Result<Self> {
        let log = queue.zeros(pieces * depth)?.named("monitored values");
        Ok(Self { ranks, fold, depth, on_host: Some(queue.pinned(log.len())?), log })
    }

    /// Where a piece leaves its values.
    pub fn log_of(&self, piece: usize) -> RawView {
        self.log.raw.part(Region::new([piece * self.depth], [self.depth]).in_three_axes())
    }

    /// This rank's values of the last step. The outer error is that of `launch`, and the inner one the step's.
    fn fetch_while(&mut self, sweeps: usize, launch: impl FnOnce() -> Result<()>) -> Result<Result<Vec<M>>> {
        let queue = self.log.queue();
        let room = self.on_host.take().map_or_else(|| queue.pinned(self.log.len()), Ok)?;
        let download = queue.start_download(room, self.log.view())?;
        launch()?;
        Ok(download.wait().map_err(Error::from).map(|log| {
            let mine =
                (0..sweeps).map(|sweep| self.merge(log.iter().copied().skip(sweep).step_by(self.depth))).collect();
            self.on_host = Some(log);
            mine
        }))
    }

    /// Takes this rank's values of some sweeps, and returns those of the whole grid, unless some rank has had a fault.
    fn combine(&self, mine: &mut Vec<M>, has_fault: bool, meanwhile: &mut dyn FnMut()) -> Result<Option<Vec<M>>> {
        let (sweeps, mut values, mut idle_since) = (mine.len(), std::mem::take(mine), Instant::now());
        values.push(if has_fault { M::ONE } else { M::ZERO });
        let mut merge = |lower: &mut [M], upper: &[M]| {
            (0..sweeps).for_each(|sweep| lower[sweep] = self.merge([lower[sweep], upper[sweep]]));
            lower[sweeps] = if lower[sweeps] == M::ZERO { upper[sweeps] } else { M::ONE };
        };
        self.ranks.combine_while(&mut values, &mut merge, &mut || {
            meanwhile();
            idle_since = Instant::now();
        })?;
        self.log.queue().scheduler.observer.phase_since(Phase::Reduce, idle_since);
        Ok((values.pop() == Some(M::ZERO)).then_some(values))
    }

    fn merge(&self, values: impl IntoIterator<Item = M>) -> M {
        let values = Vec::from_iter(values);
        // Merging numbers never faults.
        let merged = self.fold.and_then(|fold| fold.tree(bytemuck::cast_slice(&values).to_vec()).ok());
        merged.map_or(M::ZERO, |bytes| M::load(&bytes))
    }
}
