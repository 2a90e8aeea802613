//! A step on several ranks, which the host drives. Migration resizes the arrays in the middle of one, so a recording of
//! many would last only until the next rebuild.
//!
//! Each rank drifts its atoms and judges its own lists. A GPU walks the interior's lists while the ghosts' positions travel, and
//! the border's while the ranks agree on how far any atom has strayed. Then they rebuild if they must, and finish the step.

use super::engine::Engine;
use crate::Result;
use crate::md::forces::Stage;
use crate::md::integrators::{Clock, Trouble, judge_lists};
use oxsolve_kernels::comm::Exchange;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Error, Launch, Max, Pinned, Queue};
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
    /// Without and with measuring.
    endings: [Ending; 2],
    logging: Arc<[Launch]>,
}

/// What follows a step's opening.
struct Ending {
    interior: Arc<[Launch]>,
    border: Arc<[Launch]>,
    stages: Vec<SharedStage>,
    closing: Arc<[Launch]>,
}

/// Launches, and any exchange that follows them.
type SharedStage = (Arc<[Launch]>, Option<Exchange>);

fn shared(stages: Vec<Stage>) -> Vec<SharedStage> {
    stages.into_iter().map(|stage| (stage.launches.into(), stage.exchange)).collect()
}

fn compute(queue: &Queue, launches: &Arc<[Launch]>) -> Result<()> {
    if !launches.is_empty() {
        queue.phase(Phase::Compute, || queue.run(launches.clone()))?;
    }
    Ok(())
}

fn evaluate(queue: &Queue, stages: &[SharedStage]) -> Result<()> {
    for (launches, exchange) in stages {
        compute(queue, launches)?;
        exchange.as_ref().map(|exchange| exchange.run_while(|| ())).transpose()?;
    }
    Ok(())
}

impl Launches {
    fn new(engine: &mut Engine) -> Result<Self> {
        Ok(Self {
            opening: [engine.opening()?, vec![engine.controls.counting()?, engine.controls.pausing()?]].concat().into(),
            ghosts: engine.exchange.of_positions(&mut engine.store, &engine.sorter)?,
            endings: [Ending::new(engine, engine.always_measures())?, Ending::new(engine, true)?],
            logging: [engine.controls.logging()?].into(),
        })
    }
}

impl Ending {
    fn new(engine: &mut Engine, measures: bool) -> Result<Self> {
        let (walks, stages) = engine.split_evaluation(measures)?;
        let [interior, border] = walks.map(Arc::from);
        Ok(Self { interior, border, stages: shared(stages), closing: engine.closing(measures)?.into() })
    }
}

impl SharedStep {
    pub fn new(engine: &mut Engine) -> Result<Self> {
        Ok(Self { launches: Launches::new(engine)?, reading: None })
    }

    pub fn compile_ahead(&self, engine: &mut Engine) -> Result<()> {
        let Launches { opening, endings, logging, .. } = &self.launches;
        let mut all = vec![opening.clone(), logging.clone(), [engine.counting_build()?].into()];
        for (Ending { interior, border, stages, closing }, measures) in
            endings.iter().zip([engine.always_measures(), true])
        {
            all.extend([interior, border, closing].map(Arc::clone));
            all.extend(
                stages.iter().cloned().chain(shared(engine.evaluation(measures)?)).map(|(launches, _)| launches),
            );
        }
        Ok(all.into_iter().try_for_each(|launches| engine.queue.record(launches).map(drop))?)
    }

    /// Takes the step after that of `before`. The clock that it returns is whole only if the step has measured.
    pub fn run(&mut self, engine: &mut Engine, before: Clock) -> Result<Clock> {
        let (queue, rules) = (engine.queue.clone(), engine.controls.rules);
        let measures = engine.always_measures() || rules.is_due(before.step + 1, before.until);
        compute(&queue, &self.launches.opening)?;
        let own = match rules.have_lists_expired(before.step + 1, before.built_at) {
            true => engine.controls.clock.read()?,
            false => self.exchange_and_walk(engine, measures)?,
        };
        let mut clock = agree_on_lists(engine, own)?;
        if clock.trouble != Trouble::None {
            return Ok(clock);
        } else if clock.is_stale {
            engine.rebuild_together(clock.moved2.max(0.0).sqrt())?;
            evaluate(&queue, &shared(engine.evaluation(measures)?))?;
            // The device is busy with the forces meanwhile.
            queue.run([engine.counting_build()?])?;
            (self.launches, clock.built_at) = (Launches::new(engine)?, clock.step);
        } else {
            evaluate(&queue, &self.launches.endings[usize::from(measures)].stages)?;
        }
        let closing = &self.launches.endings[usize::from(measures)].closing;
        if !closing.is_empty() {
            queue.phase(Phase::Reduce, || engine.add_up_sums(measures))?;
            compute(&queue, closing)?;
        }
        if clock.is_due {
            compute(&queue, &self.launches.logging)?;
        }
        Ok(if measures { engine.controls.clock.read()? } else { clock })
    }

    /// Returns this rank's clock after the opening.
    fn exchange_and_walk(&mut self, Engine { queue, controls, .. }: &mut Engine, measures: bool) -> Result<Clock> {
        let Ending { interior, border, .. } = &self.launches.endings[usize::from(measures)];
        let room = self.reading.take().map_or_else(|| queue.pinned(1), Ok)?;
        let reading = self.launches.ghosts.run_while(|| {
            let reading = queue.start_download(room, controls.clock.view_mut().view()).map_err(Error::from)?;
            compute(queue, interior).map(|()| reading)
        })??;
        compute(queue, border)?;
        Ok(self.reading.insert(reading.wait().map_err(Error::from)?)[0])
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
