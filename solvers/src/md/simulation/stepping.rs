//! Taking steps. A lone rank replays one graph of many, and several ranks take them [one at a time](super::together).

use super::engine::Engine;
use super::together::SharedStep;
use crate::Result;
use crate::md::integrators::{Clock, Trouble};
use oxsolve_kernels::{Routine, Script};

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

impl Stepper {
    /// Compiles what the steps will need.
    pub fn prepare(&mut self, engine: &mut Engine) -> Result<()> {
        if engine.is_alone() {
            return self.round(engine).map(drop);
        }
        self.shared(engine)?.compile_ahead(engine)
    }

    /// Steps from `clock` to its `until`, unless the system blows up first, and returns the clock then.
    pub fn run(&mut self, engine: &mut Engine, mut clock: Clock) -> Result<Clock> {
        engine.controls.clock.write(clock)?;
        engine.controls.is_paused.write(false)?;
        engine.controls.skips_forces.write(true)?;
        while clock.trouble == Trouble::None && clock.step < clock.until {
            clock = if engine.is_alone() {
                self.replay(engine, clock)?
            } else {
                self.shared(engine)?.run(engine, clock)?
            };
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

    fn shared(&mut self, engine: &mut Engine) -> Result<&mut SharedStep> {
        let step = self.shared.take().map_or_else(|| SharedStep::new(engine), Ok)?;
        Ok(self.shared.insert(step))
    }
}
