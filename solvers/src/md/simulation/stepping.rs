//! Taking steps: a lone rank replays one graph, and several ranks meet once a step.
//!
//! On several ranks the host drives each step. Migration resizes the arrays in the middle of one, so a recording would
//! last only until the next rebuild.

use super::engine::Engine;
use crate::Result;
use crate::md::forces::Stage;
use crate::md::integrators::{Clock, Trouble};
use oxsolve_kernels::comm::Exchange;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Launch, Max, Routine, Script};
use std::sync::Arc;

/// The most plain steps in a round. Those after a pause are wasted, so exact lists, which pause at random, take few.
const LONGEST_ROUND: u64 = 32;
const LONGEST_EXACT_ROUND: u64 = 10;

/// What is prepared for an engine's present rules and buffers.
#[derive(Default)]
pub struct Stepper {
    /// With the steps that a replay has lately made.
    round: Option<(Routine, f64)>,
    shared: Option<SharedStep>,
}

/// The launches of a step on several ranks, between its meetings. Each pair is without and with measuring.
struct SharedStep {
    opening: Arc<[Launch]>,
    ghosts: Exchange,
    counting: Arc<[Launch]>,
    evaluation: [Vec<SharedStage>; 2],
    closing: [Arc<[Launch]>; 2],
    logging: Arc<[Launch]>,
}

/// Launches, and any exchange that follows them.
type SharedStage = (Arc<[Launch]>, Option<Exchange>);

impl Stepper {
    /// Compiles what the steps will need.
    pub fn prepare(&mut self, engine: &mut Engine) -> Result<()> {
        if engine.is_alone() {
            return self.round(engine).map(drop);
        }
        let (counting_build, step) = (engine.counting_build()?, self.shared(engine)?);
        let evaluation = step.evaluation.iter().flatten().map(|(launches, _)| launches);
        let all = [&step.opening, &step.counting, &step.logging].into_iter().chain(evaluation).chain(&step.closing);
        all.cloned()
            .chain([[counting_build].into()])
            .try_for_each(|launches| engine.queue.record(launches).map(drop))?;
        Ok(())
    }

    /// Steps from `clock` to its `until`, unless the system blows up first, and returns the clock then.
    pub fn run(&mut self, engine: &mut Engine, mut clock: Clock) -> Result<Clock> {
        engine.controls.clock.write(clock)?;
        engine.controls.is_paused.write(false)?;
        engine.controls.skips_forces.write(true)?;
        while clock.trouble == Trouble::None && clock.step < clock.until {
            clock = if engine.is_alone() { self.replay(engine, clock)? } else { self.step_together(engine)? };
        }
        Ok(clock)
    }

    fn round(&mut self, engine: &mut Engine) -> Result<&mut (Routine, f64)> {
        if let Some(round) = self.round.take() {
            return Ok(self.round.insert(round));
        }
        let rules = engine.controls.rules;
        let longest = if rules.is_exact { LONGEST_EXACT_ROUND } else { LONGEST_ROUND };
        let between_pauses = rules.thermo_every.min(rules.interval).min(longest * longest);
        let steps = between_pauses.div_ceil(between_pauses.div_ceil(longest));
        let mut round = Script::new(&engine.queue, engine.exchange.ranks.clone());
        round.extend(engine.round(steps)?)?;
        Ok(self.round.insert((round.compile()?, steps as f64)))
    }

    /// Replays about as many rounds as the steps need. Any beyond those do nothing.
    fn replay(&mut self, engine: &mut Engine, before: Clock) -> Result<Clock> {
        let (round, pace) = self.round(engine)?;
        let replays = ((before.until - before.step) as f64 / *pace).ceil();
        (0..replays as u64).try_for_each(|_| round.run())?;
        let mut clock = engine.controls.clock.read()?;
        // Once the end is reached, the rounds that were to spare are unknown.
        let made = (clock.step - before.step) as f64 / replays;
        *pace = if clock.step == clock.until { (*pace * 1.02).min(LONGEST_ROUND as f64) } else { made.max(1.0) };
        while clock.trouble == Trouble::ListsFull {
            self.round = None;
            engine.lists.have_fitted()?;
            engine.controls.clock.write(Clock { trouble: Trouble::None, ..clock })?;
            engine.controls.keeps_lists.write(false)?;
            self.round(engine)?.0.run()?;
            clock = engine.controls.clock.read()?;
        }
        Ok(clock)
    }

    fn shared(&mut self, engine: &mut Engine) -> Result<&SharedStep> {
        if let Some(step) = self.shared.take() {
            return Ok(self.shared.insert(step));
        }
        let shared =
            |stages: Vec<Stage>| stages.into_iter().map(|stage| (stage.launches.into(), stage.exchange)).collect();
        Ok(self.shared.insert(SharedStep {
            opening: engine.opening()?.into(),
            ghosts: engine.exchange.of_positions(&mut engine.store, &engine.sorter)?,
            counting: [engine.controls.counting()?].into(),
            evaluation: [shared(engine.evaluation(false)?), shared(engine.evaluation(true)?)],
            logging: [engine.controls.logging()?].into(),
            closing: [engine.closing(false)?.into(), engine.closing(true)?.into()],
        }))
    }

    fn step_together(&mut self, engine: &mut Engine) -> Result<Clock> {
        let (queue, step) = (engine.queue.clone(), self.shared(engine)?);
        let compute = |launches: &Arc<[Launch]>| queue.phase(Phase::Compute, || queue.run(launches.clone()));
        compute(&step.opening)?;
        let mine = engine.controls.moved2.read()?;
        let moved2 = step
            .ghosts
            .run_while(|| queue.phase(Phase::Reduce, || engine.exchange.ranks.reduce::<Max<f64>>(mine)))??;
        engine.controls.moved2.write(moved2)?;
        compute(&step.counting)?;
        let clock = engine.controls.clock.read()?;
        if clock.trouble != Trouble::None {
            return Ok(clock);
        } else if clock.is_stale {
            self.shared = None;
            let residents = engine.store.slots;
            queue.run([engine.store.record_into(&mut engine.sorter.records, true)?])?;
            let border =
                queue.phase(Phase::Pack, || engine.exchange.border_atoms(&engine.sorter.records, residents))?;
            let migration = queue.phase(Phase::Wait, || engine.exchange.migrate(border, residents))?;
            queue.phase(Phase::Compute, || engine.admit(migration, residents))?;
            queue.run([engine.counting_build()?])?;
        }
        let (measures, step) = (clock.is_due || engine.always_measures(), self.shared(engine)?);
        for (launches, exchange) in &step.evaluation[usize::from(measures)] {
            compute(launches)?;
            exchange.as_ref().map(|exchange| exchange.run_while(|| ())).transpose()?;
        }
        if !step.closing[usize::from(measures)].is_empty() {
            queue.phase(Phase::Reduce, || engine.add_up_sums(measures))?;
            compute(&step.closing[usize::from(measures)])?;
        }
        if clock.is_due {
            compute(&step.logging)?;
        }
        Ok(if measures { engine.controls.clock.read()? } else { clock })
    }
}
