//! How each right-hand side has fared, and what the job says of them all.

use oxsolve_kernels::Outcome;
use oxsolve_solvers::sparse::{LevelSize, Method};
use oxsolve_solvers::{Real, Report};
use serde_json::{Value, json};

use super::job::Preconditioning;
use super::system::{System, is_narrow};
use crate::app::{Findings, Goal};
use crate::summary::Status;

/// The ends that no higher limit undoes, by their names in a checkpoint.
const VERDICTS: [(&str, Outcome); 6] = [
    ("exhausted", Outcome::Completed),
    ("stagnated", Outcome::Stagnated),
    ("diverged", Outcome::Diverged),
    ("breakdown", Outcome::Breakdown),
    ("not_positive_definite", Outcome::NotPositiveDefinite),
    ("not_finite", Outcome::NotFinite),
];

/// One column's course so far.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub iterations: u64,
    /// Recomputed from `x`. Like the norm, it is absent until the column's turn, and if it is not finite.
    residual: Option<f64>,
    rhs_norm: Option<f64>,
    verdict: Option<(&'static str, Outcome)>,
    /// What it was last solved to. With another, the verdict no longer stands.
    tolerance: Option<f64>,
}

impl Record {
    /// `is_early` says that the run ended before the iterations that it was given.
    pub fn note(&mut self, report: Report, rhs_norm: f64, goal: Goal, is_early: bool) {
        (self.residual, self.rhs_norm) = (Some(report.value).filter(|value| value.is_finite()), Some(rhs_norm));
        let is_pause = report.outcome == Outcome::Completed && !is_early;
        self.verdict = VERDICTS.into_iter().find(|(_, outcome)| *outcome == report.outcome && !is_pause);
        self.tolerance = goal.tolerance;
    }

    /// How it has ended, if it has by this goal, which may not be the one that it was solved to.
    pub fn outcome(&self, goal: Goal) -> Option<Outcome> {
        let is_met = self.residual.is_some_and(|residual| residual <= goal.tolerance.unwrap_or(0.0));
        match (goal.tolerance, self.verdict.filter(|_| self.tolerance == goal.tolerance)) {
            (Some(_), _) if is_met => Some(Outcome::Converged),
            (_, Some((_, verdict))) if !is_met => Some(verdict),
            _ if !is_met && self.iterations < goal.limit => None,
            (Some(_), _) => Some(Outcome::LimitReached),
            (None, _) => Some(Outcome::Completed),
        }
    }

    pub fn to_saved(self) -> Value {
        let Self { iterations, residual, rhs_norm, verdict, tolerance } = self;
        json!({"iterations": iterations, "relative_residual": residual, "rhs_norm": rhs_norm, "verdict": verdict.map(|(name, _)| name), "tolerance": tolerance})
    }

    pub fn from_saved(saved: &Value) -> Option<Self> {
        Some(Self {
            iterations: saved["iterations"].as_u64()?,
            residual: saved["relative_residual"].as_f64(),
            rhs_norm: saved["rhs_norm"].as_f64(),
            verdict: VERDICTS.into_iter().find(|(name, _)| saved["verdict"] == *name),
            tolerance: saved["tolerance"].as_f64(),
        })
    }

    fn reason<T: Real>(&self, goal: Goal, system: &System<T>) -> String {
        let (residual, at) = (
            self.residual.unwrap_or(f64::INFINITY),
            format!("after {}", crate::words::counted(self.iterations, "iteration")),
        );
        let cure = match (system.method, system.preconditioner) {
            _ if is_narrow::<T>() => "try precision = \"f64\"",
            (Method::Cg, _) => "try method = \"gmres\"",
            (_, Preconditioning::Chebyshev { .. } | Preconditioning::Amg { .. }) => "try preconditioner = \"jacobi\"",
            (Method::Gmres { .. }, _) => "try a longer restart",
            _ => "try method = \"gmres\"",
        };
        let outcome = self.outcome(goal);
        let reason = match outcome {
            None => "not finished".into(),
            Some(Outcome::Converged) if self.rhs_norm == Some(0.0) => "the right-hand side is zero, and so is x".into(),
            Some(Outcome::Converged) => "relative residual below tolerance".into(),
            Some(Outcome::Completed) if self.iterations < goal.limit => "the residual can go no lower".into(),
            Some(Outcome::Completed) => "all iterations done".into(),
            Some(Outcome::LimitReached) => "iteration limit reached with relative residual above tolerance".into(),
            Some(Outcome::Stagnated) => {
                format!(
                    "stagnation: the true relative residual has stagnated at {residual:.1e}; loosen the tolerance, or {cure}"
                )
            }
            Some(Outcome::NotPositiveDefinite) => format!(
                "the matrix is not positive definite, as cg found {at}: it is indefinite, or singular with no solution \
                 for this right-hand side; {cure}"
            ),
            Some(Outcome::Breakdown) => {
                format!("breakdown {at}, at a relative residual of {residual:.1e}: the matrix may be singular; {cure}")
            }
            Some(Outcome::Diverged) => {
                format!("diverged, and still did {at} with fresh starts: the system may have no solution; {cure}")
            }
            Some(_) => format!("the values are not finite {at}: they have overflowed; rescale the system"),
        };
        match system.asymmetry.filter(|_| outcome.is_some_and(|outcome| Status::of(outcome).exit() != 0)) {
            Some(asymmetry) => format!("{reason}. The matrix is not symmetric, which gmres does not mind: {asymmetry}"),
            None => reason,
        }
    }

    fn status(&self, goal: Goal) -> Status {
        Status::of(self.outcome(goal).unwrap_or(Outcome::Cancelled))
    }
}

/// The first of the columns that ended worst, and how.
pub fn worst(records: &[Record], goal: Goal) -> (usize, Outcome) {
    let worst = (0..records.len()).rev().max_by_key(|&column| records[column].status(goal)).unwrap_or(0);
    (worst, records[worst].outcome(goal).unwrap_or(Outcome::Cancelled))
}

/// Over the columns that have had their turn. It is infinite if one has overflowed.
pub fn largest_residual(records: &[Record]) -> f64 {
    let begun = records.iter().filter(|record| record.rhs_norm.is_some());
    begun.map(|record| record.residual.unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
}

pub fn findings<T: Real>(system: &System<T>, records: &[Record], goal: Goal) -> Findings {
    let mut result = json!({
        "rows": system.rows,
        "nonzeros": system.nonzeros,
        "rhs_norm": records.iter().filter_map(|record| record.rhs_norm).fold(0.0, f64::hypot),
        "relative_residual": largest_residual(records),
    });
    if !system.levels.is_empty() {
        let describe = |level: &LevelSize| json!({"rows": level.rows, "nonzeros": level.nonzeros});
        result["levels"] = system.levels.iter().map(describe).collect();
    }
    let (column, outcome) = worst(records, goal);
    let mut reason = records[column].reason(goal, system);
    if records.len() > 1 {
        let describe = |record: &Record| {
            json!({
                "status": record.status(goal).name(),
                "iterations": record.iterations,
                "relative_residual": record.residual,
                "rhs_norm": record.rhs_norm,
                "reason": record.reason(goal, system),
            })
        };
        result["columns"] = records.iter().map(describe).collect();
        reason = match Status::of(outcome).exit() {
            0 if goal.tolerance.is_some() => "relative residual below tolerance in every column".into(),
            0 => "all iterations done".into(),
            _ => format!("column {}: {reason}", column + 1),
        };
    }
    let is_partly_solved = records.iter().any(|record| record.status(goal) != Status::Failed);
    Findings { result, reason: Some(reason), is_partly_solved, warning: None }
}
