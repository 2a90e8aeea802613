//! A step on several ranks, which the host drives. Migration resizes the arrays in the middle of one, so a recording of
//! many would last only until the next rebuild.
//!
//! Each rank drifts its atoms and judges its own lists. While the ghosts' positions travel, a GPU already finds the
//! interior's forces. Then the ranks agree on how far any atom has strayed, rebuild if they must, and finish the step.

use super::engine::Engine;
use crate::Result;
use crate::md::forces::Stage;
use crate::md::integrators::{Clock, Trouble, judge_lists};
use oxsolve_kernels::comm::Exchange;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Launch, Max, Pinned, Queue};
use std::sync::Arc;

pub struct SharedStep {
    launches: Launches,
    /// Where the clock is copied to without holding up the device.
    reading: Option<Pinned<Clock>>,
}

/// They hold until the next rebuild.
struct Launches {
    opening: Arc<[Launch]>,
    ghosts: Exchange,
    interior: Arc<[Launch]>,
    plain: Ending,
}

/// The rest of a step, once the ghosts are in place.
struct Ending {
    /// Launches, and any exchange that follows them.
    stages: Vec<(Arc<[Launch]>, Option<Exchange>)>,
    closing: Arc<[Launch]>,
    measures: bool,
}

fn compute(queue: &Queue, launches: &Arc<[Launch]>) -> Result<()> {
    if !launches.is_empty() {
        queue.phase(Phase::Compute, || queue.run(launches.clone()))?;
    }
    Ok(())
}

impl Launches {
    fn new(engine: &mut Engine) -> Result<Self> {
        let (interior, stages) = engine.split_evaluation()?;
        Ok(Self {
            opening: [engine.opening()?, vec![engine.controls.counting()?]].concat().into(),
            ghosts: engine.exchange.of_positions(&mut engine.store, &engine.sorter)?,
            interior: interior.into(),
            plain: Ending::new(engine, stages, engine.always_measures(), false)?,
        })
    }
}

impl Ending {
    fn new(engine: &mut Engine, stages: Vec<Stage>, measures: bool, is_due: bool) -> Result<Self> {
        let stages = stages.into_iter().map(|stage| (stage.launches.into(), stage.exchange)).collect();
        let logging = is_due.then(|| engine.controls.logging()).transpose()?;
        Ok(Self { stages, closing: engine.closing(measures)?.into_iter().chain(logging).collect(), measures })
    }

    /// That of a step whose interior has been skipped, or is out of date.
    fn after_pause(engine: &mut Engine, is_due: bool) -> Result<Self> {
        let measures = is_due || engine.always_measures();
        let stages = engine.evaluation(measures)?;
        Self::new(engine, stages, measures, is_due)
    }

    fn launches(&self) -> impl Iterator<Item = &Arc<[Launch]>> {
        self.stages.iter().map(|(launches, _)| launches).chain([&self.closing])
    }

    fn run(&self, engine: &mut Engine) -> Result<()> {
        let queue = engine.queue.clone();
        for (launches, exchange) in &self.stages {
            compute(&queue, launches)?;
            exchange.as_ref().map(|exchange| exchange.run_while(|| ())).transpose()?;
        }
        if !self.closing.is_empty() {
            queue.phase(Phase::Reduce, || engine.add_up_sums(self.measures))?;
        }
        compute(&queue, &self.closing)
    }
}

impl SharedStep {
    pub fn new(engine: &mut Engine) -> Result<Self> {
        Ok(Self { launches: Launches::new(engine)?, reading: None })
    }

    pub fn compile_ahead(&self, engine: &mut Engine) -> Result<()> {
        let paused = [Ending::after_pause(engine, false)?, Ending::after_pause(engine, true)?];
        let (Launches { opening, interior, plain, .. }, building) = (&self.launches, [engine.counting_build()?].into());
        let endings = paused.iter().chain([plain]).flat_map(Ending::launches);
        for launches in endings.chain([opening, interior, &building]) {
            engine.queue.record(launches.clone())?;
        }
        Ok(())
    }

    /// Takes the step after that of `before`. The clock that it returns is whole only if the step has measured.
    pub fn run(&mut self, engine: &mut Engine, before: Clock) -> Result<Clock> {
        compute(&engine.queue, &self.launches.opening)?;
        let own = match engine.controls.rules.have_lists_expired(before.step + 1, before.built_at) {
            true => engine.controls.clock.read()?,
            false => self.exchange_positions(engine)?,
        };
        let mut clock = agree_on_lists(engine, own)?;
        if clock.trouble != Trouble::None {
            return Ok(clock);
        } else if clock.is_stale {
            engine.rebuild_together(clock.moved2.max(0.0).sqrt())?;
            engine.queue.clone().run([engine.counting_build()?])?;
            clock.built_at = clock.step;
        }
        match clock.is_stale || clock.is_due {
            true => Ending::after_pause(engine, clock.is_due)?.run(engine)?,
            false => self.launches.plain.run(engine)?,
        }
        // The device is busy with the forces meanwhile.
        if clock.is_stale {
            self.launches = Launches::new(engine)?;
        }
        Ok(if clock.is_due || engine.always_measures() { engine.controls.clock.read()? } else { clock })
    }

    /// Returns this rank's clock after the opening.
    fn exchange_positions(&mut self, Engine { queue, controls, .. }: &mut Engine) -> Result<Clock> {
        let room = self.reading.take().map_or_else(|| queue.pinned(1), Ok)?;
        let reading = self.launches.ghosts.run_while(|| -> Result<_> {
            let reading = queue.start_download(room, controls.clock.view_mut().view());
            compute(queue, &self.launches.interior)?;
            Ok(reading.map_err(oxsolve_kernels::Error::from)?)
        })??;
        Ok(self.reading.insert(reading.wait().map_err(oxsolve_kernels::Error::from)?)[0])
    }
}

/// Judges the lists by the atom of any rank that has strayed furthest. The device is told only if that changes its verdict.
fn agree_on_lists(Engine { queue, exchange, controls, .. }: &mut Engine, own: Clock) -> Result<Clock> {
    let (moved2, mut clock) = (queue.phase(Phase::Reduce, || exchange.ranks.reduce::<Max<f64>>(own.moved2))?, own);
    judge_lists(&mut clock, moved2, controls.rules);
    if (clock.trouble, clock.is_stale, clock.is_unsafe) != (own.trouble, own.is_stale, own.is_unsafe) {
        controls.clock.write(clock)?;
    }
    Ok(clock)
}
