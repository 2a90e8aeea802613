//! What a job says of its columns, and of the matrix.

use oxsolve_kernels::Outcome;
use oxsolve_solvers::Real;
use oxsolve_solvers::is_narrow;
use oxsolve_solvers::sparse::{Approach, Criterion, Decision, Findings, LevelSize, Method, Preconditioning, System};
use serde_json::json;

use super::job::{Settings, Target};
use super::record::{Record, Singular};
use super::system::Problem;
use crate::model::{Results, Status};
use crate::util::words;

/// A share of `b` below this, along a null vector, is only rounding.
const NOTABLE_SHARE: f64 = 1e-12;

/// What the user should know of the matrix before the solve.
pub fn warnings<T: Real>(Problem { system, reader, .. }: &Problem<T>) -> Vec<String> {
    let (Findings { asymmetry, tie_stiffness, empty_rows, .. }, settings) = (system.findings(), &reader.settings);
    let Target { criterion, tolerance, tests_error } = settings.target;
    let of_asymmetry = asymmetry
        .filter(|_| settings.method.is_some_and(Method::is_cg))
        .map(|asymmetry| format!("the matrix is not quite symmetric: {asymmetry}; cg goes on, and checks its result"));
    let of_ties = tie_stiffness.filter(|_| criterion == Criterion::Scaled && tolerance.is_some() && !tests_error).map(|stiffness| {
        format!(
            "the matrix ties some unknowns together {stiffness:.0e} times as stiffly as to the rest, so x can be wrong \
             though cg.tolerance is met; leave that key out to have x itself checked"
        )
    });
    let of_empty = (empty_rows > 0).then(|| {
        format!(
            "the matrix has {}, as a node that no element uses does; x is zero there",
            words::counted(empty_rows as u64, "empty row")
        )
    });
    [of_asymmetry, of_ties, of_empty].into_iter().flatten().collect()
}

/// What to try if the solve by this `decision` has failed.
fn cure<T: Real>(settings: &Settings, decision: &Decision) -> &'static str {
    let Approach { method, preconditioner, .. } = decision.approach;
    match (settings.method, settings.preconditioner) {
        _ if is_narrow::<T>() => "try precision = \"f64\"",
        _ if method == Method::Direct || decision.is_singular => "check the boundary conditions and the units",
        (None, None) => "check the boundary conditions and the units, or try method = \"direct\"",
        (None, _) => "leave the preconditioner out, so that one is chosen",
        (_, Some(_)) if preconditioner != Preconditioning::Ilu => {
            "leave the method and the preconditioner out, so that they are chosen"
        }
        _ => "leave the method out, so that one is chosen",
    }
}

fn reason<T: Real>(record: &Record, Problem { system, reader, .. }: &Problem<T>) -> String {
    let (&Settings { target, max_iterations: limit, .. }, approach) = (&*reader.settings, system.decision().approach);
    let (residual, cure) = (record.judged(target.criterion), cure::<T>(&reader.settings, system.decision()));
    let name =
        if record.residual.is_some_and(|plain| plain != residual) { "scaled residual" } else { "relative residual" };
    let at = format!("after {}", words::counted(record.iterations, "iteration"));
    let (outcome, tested) = (record.outcome(target, limit), record.tested_error(target));
    let meets_tolerance = target.tolerance.is_some_and(|tolerance| residual <= tolerance);
    let mut reason = match (outcome, record.singular) {
        (None, _) => "not finished".into(),
        (_, Some(Singular::Unbalanced(share))) => format!(
            "the matrix is singular, not positive definite: it leaves a constant undetermined, and there is no solution, \
             since b is out of balance by {share:.0e}; balance the sources, or hold an unknown fixed"
        ),
        (_, Some(Singular::EmptyRow(row))) => format!(
            "the matrix is singular, not positive definite: row {} is empty, and there is no solution, since b is not zero \
             there; fill that row, or clear b",
            row + 1
        ),
        (Some(Outcome::Converged), _) if record.rhs_norm == Some(0.0) => {
            "the right-hand side is zero, and so is x".into()
        }
        (Some(Outcome::Converged), Some(Singular::Constant(share))) if share > NOTABLE_SHARE => {
            "x is the least-squares solution of a singular system".into()
        }
        (Some(Outcome::Converged), _) => match tested {
            Some(error) if !meets_tolerance => format!(
                "x is settled, and as good as {} allows: rounding holds the {name} at {residual:.1e}, and the estimated \
                 error is {error:.1e}",
                T::NAME
            ),
            _ => "relative residual below tolerance".into(),
        },
        (Some(Outcome::Completed), _) if record.iterations < limit => "the residual can go no lower".into(),
        (Some(Outcome::Completed), _) => "all iterations done".into(),
        (Some(Outcome::LimitReached), _) if meets_tolerance => {
            format!("iteration limit reached at a {name} of {residual:.1e}, before x was shown to be right")
        }
        (Some(Outcome::LimitReached), _) => format!("iteration limit reached with {name} above tolerance"),
        (Some(Outcome::Stagnated | Outcome::Breakdown), Some(Singular::Other)) => format!(
            "stagnation: the matrix is singular to working precision, so it does not determine x, whose {name} is \
             {residual:.1e}; {cure}"
        ),
        (Some(Outcome::Stagnated), _) => match tested {
            Some(error) => format!(
                "stagnation: x has not settled in {}, where the matrix is so ill-conditioned that its error is about \
                 {error:.0e}, at a {name} of {residual:.1e}; {cure}",
                T::NAME
            ),
            None if target.tests_error => {
                format!("stagnation: x has not settled in {}, at a {name} of {residual:.1e}; {cure}", T::NAME)
            }
            None => {
                format!("stagnation: the true {name} has stagnated at {residual:.1e}; loosen the tolerance, or {cure}")
            }
        },
        (Some(Outcome::NotPositiveDefinite), _) if approach.method == Method::MinRes => {
            format!("the preconditioner is not positive definite, as minres found {at}; {cure}")
        }
        (Some(Outcome::NotPositiveDefinite), _) => format!(
            "the matrix is not positive definite, as cg found {at}: it is indefinite, or singular with no solution for \
             this right-hand side; {cure}"
        ),
        (Some(Outcome::Breakdown), _) => {
            format!("breakdown {at}, at a {name} of {residual:.1e}: the matrix may be singular; {cure}")
        }
        (Some(Outcome::Diverged), _) => {
            format!("diverged, and still did {at} with fresh starts: the system may have no solution; {cure}")
        }
        (Some(_), _) => format!("the values are not finite {at}: they have overflowed; rescale the system"),
    };
    let (has_failed, findings) = (outcome.is_some_and(|outcome| Status::of(outcome).exit() != 0), system.findings());
    if has_failed && matches!(record.singular, Some(Singular::Constant(_))) && findings.asymmetry.is_some() {
        reason += ". The matrix leaves a constant undetermined, so there is a solution only if the sources balance";
    } else if let Some(stiffness) =
        findings.tie_stiffness.filter(|_| has_failed && target.tests_error && target.criterion == Criterion::Scaled)
    {
        reason += &format!(
            ". The matrix ties some unknowns together {stiffness:.0e} times as stiffly as to the rest, which hides their \
             error from the residual; if a penalty does that, lower it or eliminate the constraint"
        );
    }
    if let Some(asymmetry) =
        findings.asymmetry.filter(|_| has_failed && reader.settings.method.is_some_and(Method::is_cg))
    {
        reason += &format!(". The matrix is not symmetric, which gmres does not mind: {asymmetry}");
    }
    reason
}

/// What the user should know of a column that has converged.
fn caveat(record: &Record, target: Target) -> Option<String> {
    match (record.singular, record.tested_error(target)) {
        (Some(Singular::Other), _) => Some(
            "the matrix is singular to working precision, so x is one solution of many; if that is not meant, a boundary \
             condition is missing"
                .into(),
        ),
        (Some(Singular::Constant(share)), _) if share > NOTABLE_SHARE => Some(format!(
            "the matrix is singular: it leaves a constant undetermined, and {share:.1e} of b lies along that; x is the \
             least-squares solution, whose mean is zero"
        )),
        (_, Some(error)) if error > System::<f64>::AIM => Some(format!(
            "the matrix is so ill-conditioned that rounding leaves x uncertain by about {error:.0e} of its largest element; \
             a lower penalty or contrast gives more digits"
        )),
        (Some(Singular::Constant(_)), _) if record.rhs_norm != Some(0.0) => {
            Some("the matrix is singular: it leaves a constant undetermined; x is the solution whose mean is zero".into())
        }
        _ => None,
    }
}

/// The first of the columns that ended worst, and how.
pub fn worst(records: &[Record], target: Target, limit: u64) -> (usize, Outcome) {
    let is_above =
        |record: &Record| target.tolerance.is_some_and(|tolerance| record.judged(target.criterion) > tolerance);
    let rank = |record: &Record| (record.status(target, limit), is_above(record));
    let worst = (0..records.len()).rev().max_by_key(|&column| rank(&records[column])).unwrap_or(0);
    (worst, records[worst].outcome(target, limit).unwrap_or(Outcome::Cancelled))
}

/// Of a `figure`, over the columns that have had their turn. It is infinite if one has overflowed.
pub fn largest(records: &[Record], figure: fn(&Record) -> Option<f64>) -> f64 {
    let begun = records.iter().filter(|record| record.rhs_norm.is_some());
    begun.map(|record| figure(record).unwrap_or(f64::INFINITY)).fold(0.0, f64::max)
}

pub fn results<T: Real>(problem: &Problem<T>, records: &[Record]) -> Results {
    let (settings, decision, findings) =
        (&problem.reader.settings, problem.system.decision(), problem.system.findings());
    let Settings { target, max_iterations: limit, .. } = **settings;
    let mut result = json!({
        "rows": settings.rows,
        "nonzeros": findings.nonzeros,
        "method": decision.approach.method.name(),
        "preconditioner": decision.approach.preconditioner.name(),
        "rhs": settings.rhs_origin(),
        "rhs_norm": records.iter().filter_map(|record| record.rhs_norm).fold(0.0, f64::hypot),
        "relative_residual": largest(records, |record| record.residual),
        "scaled_residual": largest(records, |record| record.scaled_residual),
        "error_estimate": largest(records, |record| record.error_estimate),
    });
    if let Some((last, earlier)) = decision.reasons.split_last() {
        let earlier = if earlier.is_empty() { String::new() } else { format!(" (earlier: {})", earlier.join("; ")) };
        result["choice"] = format!("{}, since {last}{earlier}", decision.approach).into();
    }
    if !findings.levels.is_empty() {
        let describe = |level: &LevelSize| json!({"rows": level.rows, "nonzeros": level.nonzeros});
        result["levels"] = findings.levels.iter().map(describe).collect();
    }
    let (column, outcome) = worst(records, target, limit);
    let mut summary = reason(&records[column], problem);
    if records.len() > 1 {
        let describe = |record: &Record| {
            json!({
                "status": record.status(target, limit).name(),
                "iterations": record.iterations,
                "relative_residual": record.residual,
                "scaled_residual": record.scaled_residual,
                "error_estimate": record.error_estimate,
                "rhs_norm": record.rhs_norm,
                "reason": reason(record, problem),
            })
        };
        result["columns"] = records.iter().map(describe).collect();
        summary = match (Status::of(outcome).exit(), target.tolerance) {
            (0, Some(tolerance)) if records[column].judged(target.criterion) <= tolerance => {
                "relative residual below tolerance in every column".into()
            }
            (0, None) => "all iterations done".into(),
            _ => format!("column {}: {summary}", column + 1),
        };
    }
    let is_partly_solved = records.iter().any(|record| record.status(target, limit) != Status::Failed);
    let mut converged: Vec<_> =
        records.iter().filter(|record| record.outcome(target, limit) == Some(Outcome::Converged)).collect();
    converged.sort_by(|one, other| other.error_estimate.unwrap_or(0.0).total_cmp(&one.error_estimate.unwrap_or(0.0)));
    let warning = converged.into_iter().find_map(|record| caveat(record, target));
    Results { result, reason: Some(summary), is_partly_solved, warning }
}
