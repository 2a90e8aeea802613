//! Running a stencil's sweeps a pass at a time.

use super::blocking::TimeBlocking;
use super::engine::Engine;
use super::sweep::Sweep;
use crate::base::{Result, invalid};
use crate::grid::Domain;
use crate::lang::{And, Min, Number, Or};
use crate::memory::RawView;
use crate::program::{Batch, MAX_BATCH, Stop, batch_length, ends_run};

/// A pass that is cut short costs as much as this many single sweeps.
const LEAST_SWEEPS: usize = 4;

/// A GPU does a small grid's sweeps so fast that fewer would not hide the wait for the host.
const MAX_GPU_BATCH: usize = 384;

const ANOTHER_RANK: &str = "another rank can do no more";

pub struct Passes<M> {
    pub depth: usize,
    /// The sweeps between two reports of progress. It is the same on every rank.
    pub batch: usize,
    /// Whether a run has to end with a single sweep, for the sake of the kernel's other reductions.
    drops_reductions: bool,
    /// The share by which a pass's monitored value may differ from a single sweep's.
    rounding: f64,
    engine: Engine<M>,
}

/// What is left of a batch once its passes are done.
pub struct Rest {
    /// The single sweeps to do.
    pub sweeps: usize,
    /// Whether a pass has shown that the run ends with them, or about then.
    pub is_near_end: bool,
}

impl<M: Number> Passes<M> {
    /// Every rank calls this, and all get the same depth. `None` stands for one sweep a pass. If the depth is less than
    /// the schedule asks for, `shortfall` gets the reason.
    pub fn choose<const D: usize>(
        domain: &Domain<D>,
        sweeps: &[Sweep<D>; 2],
        monitor: &RawView,
        shortfall: &mut Option<&'static str>,
    ) -> Result<Option<Self>> {
        let (ranks, launch, queue) = (domain.communicator(), &sweeps[0].launch, monitor.queue());
        let wanted = launch.schedule.sweeps_per_pass;
        if ranks.reduce::<And>(wanted == Some(1))? {
            return Ok(None);
        }
        let why_single = sweeps[0].why_single();
        if ranks.reduce::<Or>(why_single.is_some())? {
            *shortfall = wanted.filter(|&wanted| wanted > 1).map(|_| why_single.unwrap_or(ANOTHER_RANK));
            return Ok(None);
        }
        let mut blocking = TimeBlocking::new(domain, sweeps, monitor);
        if ranks.size() > 1 {
            let fingerprints = ranks.gather(blocking.as_ref().map_or(0, TimeBlocking::fingerprint))?;
            if blocking.is_ok() && fingerprints.iter().any(|&theirs| theirs != fingerprints[0]) {
                blocking = Err("differs between ranks, in its code or its values");
            }
        }
        let propose = || -> Result<_> {
            let skip = queue.scalar(false)?;
            let depth = match (&blocking, wanted) {
                (Ok(blocking), None) => blocking.best_depth::<M>(&skip)?,
                (Ok(blocking), Some(wanted)) => blocking.most_sweeps(wanted).0,
                (Err(_), None | Some(1)) => 1,
                (Err(why), Some(wanted)) => invalid!(
                    "kernel `{}` cannot do {wanted} sweeps a pass, because it {why}; change that, or ask for one",
                    launch.name()
                ),
            };
            Ok((depth, skip))
        };
        let (depth, skip) = ranks.agree(propose())?;
        // The arrays have room for no more, whatever the communicator says.
        let depth = ranks.reduce::<Min<usize>>(depth)?.min(depth);
        if let (Ok(blocking), Some(wanted)) = (&blocking, wanted.filter(|&wanted| wanted > depth)) {
            let (mine, why) = blocking.most_sweeps(wanted);
            *shortfall = Some(if mine == depth { why } else { ANOTHER_RANK });
        }
        let Some(blocking) = blocking.ok().filter(|_| depth > 1) else { return Ok(None) };

        let most = if queue.tuning().is_gpu() { MAX_GPU_BATCH } else { MAX_BATCH };
        // A pass takes about as long as a third of its sweeps would alone.
        let passes = ranks.reduce::<Min<usize>>((batch_length(most, queue, launch.points() / 3) / depth).max(1))?;
        let engine = ranks.agree(Engine::of_passes(&blocking, depth, passes, &skip))?;
        let drops_reductions = blocking.drops_reductions();
        let rounding = match size_of::<M>() {
            _ if !blocking.rounds() => 0.0,
            4 => 1e-2,
            _ => 1e-8,
        };
        let batch = passes * depth + usize::from(drops_reductions);
        Ok(Some(Self { depth, batch, drops_reductions, rounding, engine }))
    }

    /// Does as many of so many `sweeps` in passes as it can, from the `current` field, and logs their values.
    ///
    /// A pass in which the run ends, or which faults, is undone: the field that it read is still whole. So the sweep that
    /// ends a run is always a single one, and its test, its faults and its other reductions are exact.
    ///
    /// The device counts every pass as whole. `restart` corrects that, given the current field and the sweeps done.
    pub fn run(
        &mut self,
        current: &mut usize,
        sweeps: usize,
        stop: Stop,
        log: &mut Vec<f64>,
        mut restart: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<Rest> {
        let finite = stop.tolerance.filter(|tolerance| tolerance.is_finite());
        let threshold = finite.map_or(stop.threshold(), |tolerance| tolerance + self.rounding * tolerance.abs());
        let mut rest = Rest { sweeps, is_near_end: false };
        loop {
            let room = rest.sweeps - usize::from(self.drops_reductions || rest.is_near_end);
            let (steps, sweeps) = match room / self.depth {
                0 if room < LEAST_SWEEPS => return Ok(rest),
                0 => (1, room),
                _ if !self.engine.locates_faults() => (1, self.depth),
                passes => (passes, self.depth),
            };
            let values = self.engine.run(Batch { from: *current, steps, sweeps, threshold })?;
            let has_ended = values.last().is_some_and(|&value| ends_run(value, threshold));
            let kept = (values.len() - usize::from(has_ended)) / sweeps;
            log.extend(&values[..kept * sweeps]);
            *current ^= kept % 2;
            restart(*current, log.len())?;
            rest.sweeps -= kept * sweeps;
            if has_ended {
                rest = Rest { sweeps: values.len() - kept * sweeps, is_near_end: true };
            } else if kept < steps {
                return Ok(Rest { sweeps, ..rest });
            }
        }
    }
}
