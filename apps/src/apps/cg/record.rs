//! How one column has fared, as a checkpoint holds it.

use oxsolve_kernels::Outcome;
use oxsolve_solvers::sparse::{Criterion, Residuals, Singularity, System};
use oxsolve_solvers::{Real, Report, Result};
use serde::{Deserialize, Serialize};

use super::job::{CRITERIA, Target};
use crate::config::name_of;
use crate::model::Status;

/// The ends that no higher limit undoes, by their names in a checkpoint.
const VERDICTS: [(&str, Outcome); 7] = [
    ("converged", Outcome::Converged),
    ("exhausted", Outcome::Completed),
    ("stagnated", Outcome::Stagnated),
    ("diverged", Outcome::Diverged),
    ("breakdown", Outcome::Breakdown),
    ("not_positive_definite", Outcome::NotPositiveDefinite),
    ("not_finite", Outcome::NotFinite),
];

/// One column's course so far.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    pub iterations: u64,
    /// Recomputed from `x`. Like the norm, it is absent until the column's turn, and if it is not finite.
    #[serde(rename = "relative_residual")]
    pub residual: Option<f64>,
    pub scaled_residual: Option<f64>,
    pub rhs_norm: Option<f64>,
    pub error_estimate: Option<f64>,
    /// A name from [`VERDICTS`].
    verdict: Option<String>,
    /// The error that a test of `x` has found, if the solve ended with one.
    #[serde(rename = "change")]
    tested_error: Option<f64>,
    pub singular: Option<Singular>,
    criterion: Option<String>,
    tolerance: Option<f64>,
    #[serde(rename = "accepts_settled")]
    tests_error: Option<bool>,
}

/// A [`Singularity`].
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Singular {
    Constant(f64),
    Unbalanced(f64),
    EmptyRow(usize),
    Other,
}

impl Record {
    /// `is_early` says that the run ended before the iterations that it was given.
    pub fn note<T: Real>(
        &mut self,
        report: Report,
        system: &mut System<T>,
        target: Target,
        is_early: bool,
    ) -> Result<()> {
        let (Residuals { plain, scaled }, error) = (system.residuals(), system.error_estimate()?);
        [self.residual, self.scaled_residual, self.error_estimate] =
            [plain, scaled, error].map(|it| it.is_finite().then_some(it));
        let is_pause = report.outcome == Outcome::Completed && !is_early;
        let verdict = VERDICTS.into_iter().find(|(_, outcome)| *outcome == report.outcome && !is_pause);
        self.verdict = verdict.map(|(name, _)| name.into());
        (self.rhs_norm, self.tested_error) =
            (Some(system.rhs_norm()?), self.error_estimate.filter(|_| system.is_tested()));
        self.singular = system.findings().singularity.map(|singularity| match singularity {
            Singularity::Constant(share) => Singular::Constant(share),
            Singularity::Unbalanced(share) => Singular::Unbalanced(share),
            Singularity::EmptyRow(row) => Singular::EmptyRow(row),
            _ => Singular::Other,
        });
        self.criterion = Some(name_of(target.criterion, &CRITERIA).into());
        (self.tolerance, self.tests_error) = (target.tolerance, Some(target.tests_error));
        Ok(())
    }

    pub fn judged(&self, criterion: Criterion) -> f64 {
        let [plain, scaled] = [self.residual, self.scaled_residual].map(|value| value.unwrap_or(f64::INFINITY));
        criterion.judge(Residuals { plain, scaled })
    }

    /// How it has ended, if it has by this target and limit, which may not be those that it was solved to.
    pub fn outcome(&self, target: Target, limit: u64) -> Option<Outcome> {
        let (is_same, is_at_limit) = (self.target() == target, self.iterations >= limit);
        let is_met = self.judged(target.criterion) <= target.tolerance.unwrap_or(0.0);
        match (target.tolerance, meaning_of(&self.verdict, &VERDICTS).filter(|_| is_same)) {
            (_, Some(verdict)) => Some(verdict),
            // While there are iterations left, the solver decides.
            _ if !is_at_limit => None,
            (Some(_), _) if is_met && !is_same && !target.tests_error => Some(Outcome::Converged),
            (Some(_), _) => Some(Outcome::LimitReached),
            (None, _) => Some(Outcome::Completed),
        }
    }

    /// What it was last solved to. With another target, the verdict no longer stands.
    fn target(&self) -> Target {
        // A record that names no criterion was judged by the plain residual.
        let criterion = meaning_of(&self.criterion, &CRITERIA).unwrap_or(Criterion::Residual);
        Target { criterion, tolerance: self.tolerance, tests_error: self.tests_error == Some(true) }
    }

    /// The error that a test of `x` has found, if the solve has ended with one for this target.
    pub fn tested_error(&self, target: Target) -> Option<f64> {
        self.tested_error.filter(|_| self.target() == target)
    }

    pub fn status(&self, target: Target, limit: u64) -> Status {
        Status::of(self.outcome(target, limit).unwrap_or(Outcome::Cancelled))
    }
}

fn meaning_of<T: Copy>(name: &Option<String>, names: &[(&str, T)]) -> Option<T> {
    names.iter().find(|(known, _)| Some(*known) == name.as_deref()).map(|&(_, meaning)| meaning)
}
