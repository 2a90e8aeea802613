//! A lone rank's passes, a batch of which stays on the device.

use super::blocking::Blocking;
use super::ends_run;
use super::passes::{Advance, Setback};
use crate::pass::MAX_DEPTH;
use crate::{Buffer, Error, Graph, Launch, Number, Plain, Region, Result, Scalar, Table, kernel};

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

pub struct BatchedPasses<M> {
    /// From each field: the pass, and what refreshes the halo of the other.
    steps: [Vec<Launch>; 2],
    batches: Vec<Graph>,
    log: Buffer<M>,
    skip: Scalar<bool>,
    tally: Scalar<Tally>,
    /// What that holds, unless the flag may be set.
    armed: Option<Tally>,
}

impl<M: Number> BatchedPasses<M> {
    pub fn new<const D: usize>(
        blocking: &Blocking<D>,
        depth: usize,
        passes: usize,
        skip: Scalar<bool>,
    ) -> Result<Self> {
        let queue = skip.queue().clone();
        let (log, tally) = (
            queue.zeros(passes * depth)?.named("monitored values"),
            queue.scalar(Tally { threshold: 0.0, passes: 0 })?,
        );
        let step = |from: usize| -> Result<Vec<Launch>> {
            let refresh = blocking.sweeps[1 - from].halo.refresh(blocking.domain)?;
            [blocking.pass(from, depth)].into_iter().chain(refresh).map(|launch| launch.unless(&skip)).collect()
        };
        let mut batched = Self { steps: [step(0)?, step(1)?], batches: vec![], log, skip, tally, armed: None };
        for from in 0..2 {
            let launches = batched.launches(from, &vec![depth; passes])?;
            batched.batches.push(queue.record(launches)?);
        }
        Ok(batched)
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

    pub fn run(&mut self, from: usize, lengths: &[usize], threshold: f64) -> Result<Advance> {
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
