//! What the end of a minimisation does to a run, and what is said of it.

use std::rc::Rc;

use oxsolve_kernels::Outcome;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::journal::row_of;
use super::run::Run;
use super::stages::{self, Stage};
use crate::util::Error;

/// A stage that has converged.
#[derive(Clone, Deserialize, Serialize)]
pub struct Minimum {
    pub from: u64,
    pub to: u64,
    /// The stage's `minimize` table.
    goal: Value,
}

impl Minimum {
    fn is_of(&self, stage: &Stage) -> bool {
        self.from == stage.steps.start && self.to <= stage.steps.end && self.goal == stage.settings()["minimize"]
    }
}

impl Run {
    /// Ends the stage at `index`, which has converged at the present step.
    pub fn reach_minimum(&mut self, index: usize) -> Result<(), Error> {
        let (stage, row) = (&self.protocol.stages[index], row_of(&self.simulation.thermo()));
        let minimum =
            Minimum { from: stage.steps.start, to: self.simulation.step(), goal: stage.settings()["minimize"].clone() };
        self.keep_minimum(index, minimum);
        let first = self.rows.all.len();
        if self.ranks.rank() == 0 && self.rows.all[first - 1][0] < row[0] {
            self.rows.all.push(row);
            // A journal keeps its failure for the next sync.
            let _ = self.journal.as_mut().map(|journal| journal.append(&self.rows, first));
        }
        self.sample()
    }

    /// Takes up a checkpoint's, as far as the job still has their stages.
    pub fn restore_minima(&mut self, minima: &[Minimum]) {
        for minimum in minima {
            if let Some(index) =
                self.protocol.stages.iter().position(|stage| !stage.steps.is_empty() && minimum.is_of(stage))
            {
                self.keep_minimum(index, minimum.clone());
            }
        }
    }

    fn keep_minimum(&mut self, index: usize, minimum: Minimum) {
        let protocol = Rc::make_mut(&mut self.protocol);
        stages::shorten(&mut protocol.stages, index, minimum.to);
        protocol.tracks.iter_mut().for_each(|track| track.follow(&protocol.stages));
        self.minima.push(minimum);
    }

    /// Whether a stage has converged, if it is a minimisation that has ended.
    pub fn has_converged(&self, stage: &Stage) -> Option<bool> {
        let has_converged = self.minima.iter().any(|minimum| minimum.is_of(stage));
        let has_run_out =
            stage.dynamics.minimizer.is_some() && !stage.steps.is_empty() && stage.steps.end <= self.simulation.step();
        (has_converged || has_run_out).then_some(has_converged)
    }

    /// How the job has ended, if it has. A minimisation decides that if no step follows it.
    pub fn verdict(&self) -> Option<Outcome> {
        let last =
            self.protocol.stages.iter().rfind(|stage| !stage.steps.is_empty() || self.has_converged(stage).is_some());
        (self.simulation.step() >= self.protocol.steps()).then(|| {
            match last.and_then(|stage| self.has_converged(stage)) {
                Some(true) => Outcome::Converged,
                Some(false) => Outcome::LimitReached,
                None => Outcome::Completed,
            }
        })
    }
}
