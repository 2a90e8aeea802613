//! Running a stencil's sweeps a pass at a time.

use super::blocking::Blocking;
use super::deep::DeepExchange;
use super::exchanging::Sweep;
use super::{MAX_BATCH, batch_length_up_to, ends_run};
use crate::comm::Domain;
use crate::data::Window;
use crate::error::invalid;
use crate::pass::MAX_DEPTH;
use crate::{Buffer, Error, Graph, Launch, Min, Number, Plain, Region, Result, Scalar, Table, kernel};

/// A pass that is cut short costs as much as this many single sweeps.
const LEAST_SWEEPS: usize = 4;

/// A GPU does a small grid's sweeps so fast that fewer would not hide the wait for the host.
const MAX_GPU_BATCH: usize = 384;

pub struct Passes<M> {
    pub depth: usize,
    /// The sweeps between two reports of progress. It is the same on every rank.
    pub batch: u64,
    /// Whether a run has to end with a single sweep, for the sake of the kernel's other reductions.
    pub drops_reductions: bool,
    course: Course<M>,
}

enum Course<M> {
    Alone(Box<OnDevice<M>>),
    Shared(Box<DeepExchange<M>>),
}

/// What some passes did.
#[derive(Default)]
pub struct Advance {
    /// The passes that count, each of which swapped the two fields.
    pub passes: usize,
    /// The monitored values of their sweeps. None ends the run.
    pub values: Vec<f64>,
    /// Why the pass after them does not count. The field that it read is still whole.
    pub setback: Option<Setback>,
}

pub enum Setback {
    /// The run ends with the sweep of this number in it, counted from one.
    Overshot(usize),
    /// It may have been in a sweep past the end of the run.
    Fault,
}

impl Advance {
    /// Counts a pass, unless the run ends within it.
    pub fn take(&mut self, values: &[f64], threshold: f64) -> bool {
        self.setback =
            values.iter().position(|&value| ends_run(value, threshold)).map(|last| Setback::Overshot(last + 1));
        if self.setback.is_none() {
            self.passes += 1;
            self.values.extend(values);
        }
        self.setback.is_none()
    }
}

impl<M: Number> Passes<M> {
    /// Every rank calls this, and all get the same depth. `None` stands for one sweep a pass.
    pub fn choose<const D: usize>(
        domain: &Domain<D>,
        sweeps: &[Sweep<D>; 2],
        monitor: &Window,
    ) -> Result<Option<Self>> {
        let (ranks, launch, queue) = (domain.communicator(), &sweeps[0].launch, monitor.queue());
        let mut blocking = Blocking::new(domain, sweeps, monitor);
        let values = ranks.gather_lists(&blocking.as_ref().map(Blocking::values).unwrap_or_default())?;
        if blocking.is_ok() && values.iter().any(|theirs| *theirs != values[0]) {
            blocking = Err("has arguments that differ between ranks");
        }
        let propose = || -> Result<_> {
            let skip = queue.scalar(false)?;
            let depth = match (&blocking, launch.schedule.sweeps_per_pass) {
                (Ok(blocking), None) => blocking.best_depth::<M>(&skip)?,
                (Ok(blocking), Some(wanted)) => blocking.most_sweeps(wanted),
                (Err(_), None | Some(1)) => 1,
                (Err(why), Some(wanted)) => invalid!(
                    "kernel `{}` cannot do {wanted} sweeps a pass, because it {why}; change that, or ask for one",
                    launch.name()
                ),
            };
            Ok((depth, skip))
        };
        let (depth, skip) = ranks.agree(propose())?;
        let depth = ranks.reduce::<Min<usize>>(depth)?;
        let Some(blocking) = blocking.ok().filter(|_| depth > 1) else { return Ok(None) };

        let most = if queue.device().separate_memory { MAX_GPU_BATCH } else { MAX_BATCH };
        // A pass takes about as long as a third of its sweeps would alone.
        let passes =
            ranks.reduce::<Min<usize>>((batch_length_up_to(most, queue, launch.points() / 3) / depth).max(1))?;
        let course = ranks.agree(if ranks.size() == 1 {
            OnDevice::new(&blocking, depth, passes, skip).map(Box::new).map(Course::Alone)
        } else {
            DeepExchange::new(&blocking, depth, &skip).map(Box::new).map(Course::Shared)
        })?;
        let drops_reductions = blocking.drops_reductions();
        let batch = (passes * depth + usize::from(drops_reductions)) as u64;
        Ok(Some(Self { depth, batch, drops_reductions, course }))
    }

    /// Does at most so many `sweeps`, of at most a batch, starting `from` one of the pair of fields. It leaves out any at
    /// the end that are quicker one at a time.
    pub fn run(&mut self, from: usize, sweeps: usize, threshold: f64) -> Result<Advance> {
        let mut lengths = vec![self.depth; sweeps / self.depth];
        lengths.extend(Some(sweeps % self.depth).filter(|&rest| rest >= LEAST_SWEEPS));
        match &mut self.course {
            _ if lengths.is_empty() => Ok(Advance::default()),
            Course::Alone(alone) => alone.run(from, &lengths, threshold),
            Course::Shared(shared) => shared.run(from, &lengths, threshold),
        }
    }
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Tally {
    threshold: f64,
    /// The passes that have been tested, the one that set the flag included.
    passes: usize,
}

/// Sets the flag that skips later passes, which would overwrite the field that this one read.
#[kernel]
fn pass_test<M: Number>(tally: &mut Tally, skip: &mut bool, values: Table<M>) {
    if !*skip {
        tally.passes += 1;
        let mut tested = [M::ZERO; MAX_DEPTH];
        // With a fixed count, a GPU starts all the loads at once.
        for sweep in 0..MAX_DEPTH {
            if sweep < values.len() {
                tested[sweep] = values[sweep];
            }
        }
        for sweep in 0..MAX_DEPTH {
            *skip |= (sweep < values.len()) & ends_run(tested[sweep] as f64, tally.threshold);
        }
    }
}

/// One rank's passes, a batch of which stays on the device.
struct OnDevice<M> {
    /// From each field: the pass, and what refreshes the halo of the other.
    steps: [Vec<Launch>; 2],
    batches: Vec<Graph>,
    log: Buffer<M>,
    skip: Scalar<bool>,
    tally: Scalar<Tally>,
    /// What that holds, unless the flag may be set.
    armed: Option<Tally>,
}

impl<M: Number> OnDevice<M> {
    fn new<const D: usize>(blocking: &Blocking<D>, depth: usize, passes: usize, skip: Scalar<bool>) -> Result<Self> {
        let queue = skip.queue().clone();
        let (log, tally) = (
            queue.zeros(passes * depth)?.named("monitored values"),
            queue.scalar(Tally { threshold: 0.0, passes: 0 })?,
        );
        let step = |from: usize| -> Result<Vec<Launch>> {
            let refresh = blocking.sweeps[1 - from].halo.refresh(blocking.domain)?;
            [blocking.pass(from, depth)].into_iter().chain(refresh).map(|launch| launch.unless(&skip)).collect()
        };
        let mut alone = Self { steps: [step(0)?, step(1)?], batches: vec![], log, skip, tally, armed: None };
        for from in 0..2 {
            let launches = alone.launches(from, &vec![depth; passes])?;
            alone.batches.push(queue.record(launches)?);
        }
        Ok(alone)
    }

    fn launches(&mut self, from: usize, lengths: &[usize]) -> Result<Vec<Launch>> {
        let (mut launches, mut done) = (vec![], 0);
        for (number, &sweeps) in lengths.iter().enumerate() {
            let (step, values) =
                (&self.steps[(from + number) % 2], self.log.view().slice(Region::new([done], [sweeps]))?);
            launches.push(step[0].clone().shortened(sweeps).logging_to(&values.window));
            launches.extend_from_slice(&step[1..]);
            launches.push(Launch::new(1, pass_test(&mut self.tally, &mut self.skip, values))?);
            done += sweeps;
        }
        Ok(launches)
    }

    fn run(&mut self, from: usize, lengths: &[usize], threshold: f64) -> Result<Advance> {
        let (queue, mut advance) = (self.log.queue().clone(), Advance::default());
        // While work is watched, a fault does not say which of the launches it came from.
        let at_once = if queue.context.watch.is_on() { 1 } else { lengths.len() };
        for lengths in lengths.chunks(at_once) {
            if advance.setback.is_none() {
                self.run_at_once((from + advance.passes) % 2, lengths, threshold, &mut advance)?;
            }
        }
        Ok(advance)
    }

    fn run_at_once(&mut self, from: usize, lengths: &[usize], threshold: f64, advance: &mut Advance) -> Result<()> {
        let before = match self.armed.take().filter(|tally| tally.threshold == threshold) {
            Some(tally) => tally.passes,
            None => {
                self.skip.write(false).and_then(|()| self.tally.write(Tally { threshold, passes: 0 })).map(|()| 0)?
            }
        };
        let sweeps: usize = lengths.iter().sum();
        let started = if sweeps == self.log.len() {
            self.batches[from].replay()
        } else {
            let launches = self.launches(from, lengths)?;
            self.log.queue().run(launches)
        };
        let read = || self.log.view().slice(0..sweeps)?.to_vec();
        let (values, sound) = match started.and_then(|()| read()) {
            Err(fault @ Error::Fault { position, .. }) => {
                // A GPU carries on after a fault. If a later pass has run, the run did not end in this one.
                let faulty = position / (self.steps[0].len() + 1);
                if self.tally.read()?.passes > before + faulty + 1 {
                    return Err(fault);
                }
                (read()?, faulty)
            }
            values => (values?, lengths.len()),
        };
        let mut values = values.into_iter().map(|value| value.convert());
        if lengths[..sound]
            .iter()
            .all(|&sweeps| advance.take(&values.by_ref().take(sweeps).collect::<Vec<_>>(), threshold))
        {
            if sound < lengths.len() {
                advance.setback = Some(Setback::Fault);
            } else {
                self.armed = Some(Tally { threshold, passes: before + sound });
            }
        }
        Ok(())
    }
}
