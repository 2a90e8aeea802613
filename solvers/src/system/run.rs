//! One run of a system: of the present engine, and of those that the chooser turns to.

use super::ahead::HeadStart;
use super::choosing::{Chooser, Step};
use super::engine::{Engine, Inputs};
use super::{Approach, Singularity, System};
use crate::Result;
use crate::precond::DirectPlan;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{And, Or, Outcome, Progress, Real, Report};
use std::ops::ControlFlow;

impl<T: Real> System<T> {
    pub(super) fn run_with(
        &mut self,
        max_iterations: u64,
        progress: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Report> {
        self.exported.clear();
        let ranks = self.inputs.workers.ranks.clone();
        let HeadStart { log, report: mut ended } = self.begin(max_iterations)?;
        let is_unsolvable = self.singularity.is_some_and(Singularity::has_no_solution);
        let end = self.iterations().saturating_add(max_iterations - log.len() as u64);
        let mut is_cancelled = !log.is_empty() && progress(Progress::new(self.iterations(), &log)).is_break();
        is_cancelled = ranks.reduce::<Or>(is_cancelled)?;
        let outcome = loop {
            let earlier = self.chooser.decision.earlier_iterations;
            let review = self.chooser.next_review(self.engine.solver.iterations());
            // Even with no iterations, an engine measures its `x`.
            let last = if is_unsolvable || is_cancelled { 0 } else { end.min(earlier.saturating_add(review)) };
            let stop = self.settings.stop(last.saturating_sub(self.iterations()));
            let forward = |batch: Progress| {
                progress(Progress::new(earlier + batch.iterations, batch.values)).map_break(|()| is_cancelled = true)
            };
            let report = ended.take().map_or_else(|| self.engine.run(stop, forward), Ok)?;
            (self.residuals, is_cancelled) = (self.engine.solver.residuals(), ranks.reduce::<Or>(is_cancelled)?);
            let is_refuted = self.settings.tolerance.is_none() && self.engine.has_met_a_zero_pivot();
            let outcome = match report.outcome {
                _ if is_unsolvable => break Outcome::NotPositiveDefinite,
                Outcome::Converged if is_refuted => Outcome::Stagnated,
                outcome => outcome,
            };
            let is_paused = matches!(outcome, Outcome::LimitReached | Outcome::Cancelled);
            let has_switched = match is_paused {
                true => report.iterations == review && self.switch(Chooser::review)?,
                false => self.switch(|chooser, engine, inputs| chooser.after(outcome, engine, inputs))?,
            };
            if has_switched {
                continue;
            } else if !is_paused || self.iterations() == end {
                break outcome;
            } else if is_cancelled {
                break Outcome::Cancelled;
            }
        };
        self.unload(outcome)?;
        Ok(Report::new(outcome, self.iterations(), self.residuals.plain))
    }

    /// Begins a new solve if there is one, and returns its head start unless that has more than so many iterations.
    fn begin(&mut self, max_iterations: u64) -> Result<HeadStart> {
        let (ranks, none) = (self.inputs.workers.ranks.clone(), HeadStart { log: vec![], report: None });
        let head_start = self.head_start.take().filter(|start| start.log.len() as u64 <= max_iterations);
        if !ranks.reduce::<Or>(std::mem::take(&mut self.is_new))? {
            return Ok(none);
        }
        self.chooser.decision.earlier_iterations = 0;
        if ranks.reduce::<And>(head_start.is_some())? {
            return Ok(head_start.unwrap_or(none));
        }
        self.note_a_further_side();
        self.load().and_then(|()| self.centre_guess()).map(|()| none)
    }

    /// Those of the present solve, over all approaches.
    fn iterations(&self) -> u64 {
        self.chooser.decision.earlier_iterations + self.engine.solver.iterations()
    }

    /// Takes the first step that the chooser `proposes` and that can be set up, and says whether there was one.
    fn switch(&mut self, proposes: impl Fn(&mut Chooser, &Engine<T>, &Inputs) -> Option<Step>) -> Result<bool> {
        while let Some(Step { approach, plan, reason, keeps_x }) =
            proposes(&mut self.chooser, &self.engine, &self.inputs)
        {
            let Ok(next) = self.set_up(approach, plan) else {
                self.chooser.rule_out(approach);
                continue;
            };
            let Self { inputs: Inputs { workers, .. }, numbering, engine, chooser, x, .. } = self;
            match keeps_x {
                true => numbering.give_out(x.view_mut(), &engine.solver.solution(), workers)?,
                false => workers.each(|| Ok(workers.queue.launch(x.len(), fill(x, T::ZERO))?))?,
            }
            chooser.note(approach, reason, engine.solver.iterations());
            *engine = next;
            return self.load().map(|()| true);
        }
        Ok(false)
    }

    pub(super) fn set_up(&mut self, approach: Approach, plan: Option<DirectPlan>) -> Result<Engine<T>> {
        let Self { inputs, operator, settings, .. } = self;
        inputs.workers.queue.recycling(|| Engine::new(approach, plan, inputs, operator, settings))
    }
}
