//! Taking steps: a lone rank replays one graph, and several ranks meet once a step.

use super::clock::{Clock, LISTS_FULL};
use super::engine::Engine;
use crate::Result;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Graph, Launch, Scalar};
use std::sync::Arc;

/// The most plain steps in a round. Those after a pause are wasted, so exact lists, which pause at random, take few.
const LONGEST_ROUND: u64 = 32;
const LONGEST_EXACT_ROUND: u64 = 10;

/// What is prepared for an engine's present rules and buffers.
#[derive(Default)]
pub struct Stepper {
    /// With the steps that a replay has lately made.
    round: Option<(Graph, f64)>,
    shared: Option<SharedStep>,
}

/// The launches of a step on several ranks, between its meetings. Each pair is without and with measuring.
struct SharedStep {
    opening: Arc<[Launch]>,
    counting: Arc<[Launch]>,
    evaluation: [Arc<[Launch]>; 2],
    closing: [Arc<[Launch]>; 2],
}

fn unless(launches: Vec<Launch>, flag: &Scalar<bool>) -> Result<Vec<Launch>> {
    Ok(launches.into_iter().map(|launch| launch.unless(flag)).collect::<Result<_, _>>()?)
}

impl Stepper {
    /// Compiles what the steps will need.
    pub fn prepare(&mut self, engine: &mut Engine) -> Result<()> {
        if engine.is_alone() {
            return self.round(engine).map(drop);
        }
        let (counting_build, step) = (engine.counting_build()?, self.shared(engine)?);
        let all = [&step.opening, &step.counting].into_iter().chain(&step.evaluation).chain(&step.closing);
        all.cloned()
            .chain([[counting_build].into()])
            .try_for_each(|launches| engine.queue.record(launches).map(drop))?;
        Ok(())
    }

    /// Steps from `clock` to its `until`, unless the system blows up first, and returns the clock then.
    pub fn run(&mut self, engine: &mut Engine, mut clock: Clock) -> Result<Clock> {
        engine.clock.write(clock)?;
        engine.is_paused.write(false)?;
        while clock.trouble == 0 && clock.step < clock.until {
            clock = if engine.is_alone() { self.replay(engine, clock)? } else { self.step_together(engine)? };
        }
        Ok(clock)
    }

    fn round(&mut self, engine: &mut Engine) -> Result<&mut (Graph, f64)> {
        if let Some(round) = self.round.take() {
            return Ok(self.round.insert(round));
        }
        let rules = engine.rules;
        let longest = if rules.is_exact { LONGEST_EXACT_ROUND } else { LONGEST_ROUND };
        let between_pauses = rules.thermo_every.min(rules.interval).min(longest * longest);
        let steps = between_pauses.div_ceil(between_pauses.div_ceil(longest));

        let step = [engine.opening()?, vec![engine.counting()?], engine.evaluation(false)?, engine.closing(false)?];
        let step = unless(step.concat(), &engine.is_paused)?;
        let mut launches: Vec<_> = (0..steps).flat_map(|_| step.iter().cloned()).collect();
        if engine.lists.reach.is_finite() {
            launches.extend(unless(engine.rebuilding()?, &engine.keeps_lists)?);
        }
        launches.extend(unless([engine.evaluation(true)?, engine.closing(true)?].concat(), &engine.skips_tail)?);
        Ok(self.round.insert((engine.queue.record(launches)?, steps as f64)))
    }

    /// Replays about as many rounds as the steps need. Any beyond those do nothing.
    fn replay(&mut self, engine: &mut Engine, before: Clock) -> Result<Clock> {
        let (graph, pace) = self.round(engine)?;
        let replays = ((before.until - before.step) as f64 / *pace).ceil();
        (0..replays as u64).try_for_each(|_| graph.replay())?;
        let mut clock = engine.clock.read()?;
        // Once the end is reached, the rounds that were to spare are unknown.
        let made = (clock.step - before.step) as f64 / replays;
        *pace = if clock.step == clock.until { (*pace * 1.02).min(LONGEST_ROUND as f64) } else { made.max(1.0) };
        while clock.trouble == LISTS_FULL {
            self.round = None;
            engine.lists.have_fitted()?;
            engine.clock.write(Clock { trouble: 0, ..clock })?;
            engine.keeps_lists.write(false)?;
            engine.skips_tail.write(false)?;
            self.round(engine)?.0.replay()?;
            clock = engine.clock.read()?;
        }
        Ok(clock)
    }

    fn shared(&mut self, engine: &mut Engine) -> Result<&SharedStep> {
        if let Some(step) = self.shared.take() {
            return Ok(self.shared.insert(step));
        }
        let [pack, unpack_low, unpack_high] = engine.traffic.launches(&mut engine.store, &engine.sorter)?;
        Ok(self.shared.insert(SharedStep {
            opening: engine.opening()?.into_iter().chain([pack]).collect(),
            counting: [unpack_low, unpack_high, engine.counting()?].into(),
            evaluation: [engine.evaluation(false)?.into(), engine.evaluation(true)?.into()],
            closing: [engine.closing(false)?.into(), engine.closing(true)?.into()],
        }))
    }

    fn step_together(&mut self, engine: &mut Engine) -> Result<Clock> {
        let (queue, step) = (engine.queue.clone(), self.shared(engine)?);
        let compute = |launches: &Arc<[Launch]>| queue.phase(Phase::Compute, || queue.run(launches.clone()));
        compute(&step.opening)?;
        let mine = engine.moved2.read()?;
        let moved2 = queue.phase(Phase::Wait, || engine.traffic.deliver(mine))?;
        engine.moved2.write(moved2.into_iter().fold(0.0, f64::max))?;
        queue.phase(Phase::Pack, || queue.run(step.counting.clone()))?;
        let clock = engine.clock.read()?;
        if clock.trouble != 0 {
            return Ok(clock);
        } else if clock.is_stale {
            self.shared = None;
            let residents = engine.store.slots;
            queue.run([engine.store.anchor_into(&mut engine.sorter.records, engine.torus)?])?;
            let coast = queue.phase(Phase::Pack, || engine.traffic.coast(&engine.sorter.records, residents))?;
            let trade = queue.phase(Phase::Wait, || engine.traffic.trade(coast, residents))?;
            queue.phase(Phase::Compute, || engine.admit(trade, residents))?;
            queue.run([engine.counting_build()?])?;
        }
        let measures = clock.step.is_multiple_of(engine.rules.thermo_every) || clock.step == clock.until;
        let step = self.shared(engine)?;
        compute(&step.evaluation[usize::from(measures)])?;
        if !step.closing[usize::from(measures)].is_empty() {
            queue.phase(Phase::Reduce, || engine.add_up_sums())?;
            compute(&step.closing[usize::from(measures)])?;
        }
        Ok(if measures { engine.clock.read()? } else { clock })
    }
}
