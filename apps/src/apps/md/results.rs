//! The summary's `result`.

use oxsolve_kernels::Outcome;
use oxsolve_solvers::md::{Average, Method};
use serde_json::{Map, Value, json};

use super::journal::{Row, Rows, row_of};
use super::run::Run;
use super::stages::Stage;
use crate::model::{Results, Series};
use crate::util::Error;

/// A longer list is thinned out, since few programs could read its JSON.
pub const MOST_ROWS: usize = 1_000_000;
/// As a share of the drift at which a run fails.
const NOTABLE_DRIFT: f64 = 0.1;
const THERMO: &str = "thermo";
const UNSETTLED: &str = "give it more `steps`, in its stage or in [md], or a looser `force_tolerance`";

/// The row of the present step, if the run has ended there and it is not yet among the rows.
pub fn last_row(run: &Run) -> Option<Row> {
    let row = row_of(&run.simulation.thermo());
    let has_ended = run.blow_up.is_none() && run.simulation.step() == run.protocol.steps();
    (has_ended && run.rows.all.last().is_some_and(|last| last[0] < row[0])).then_some(row)
}

/// Of a stage's rows, without the one that it starts from.
fn averages(Rows { all: rows, names }: &Rows, stage: &Stage) -> Option<Value> {
    let after = |step: u64| rows.partition_point(|row| row[0] <= step as f64);
    let rows = &rows[after(stage.steps.start)..after(stage.steps.end)];
    // The rows of a checkpoint may lack some columns.
    let average = |(name, column): (&&str, usize)| {
        let values: Vec<_> = rows.iter().map(|row| row[column]).filter(|value| !value.is_nan()).collect();
        Average::of(&values)
            .map(|Average { mean, error, .. }| (name.to_string(), json!({"mean": mean, "error": error})))
    };
    (!rows.is_empty() && stage.dynamics.minimizer.is_none())
        .then(|| names.iter().zip(1..).filter_map(average).collect::<Map<_, _>>().into())
}

fn listed<'a>(rows: &Rows, kept: impl Iterator<Item = &'a Row> + Clone) -> Series {
    let mut values = Vec::with_capacity(kept.clone().count() * (1 + rows.names.len()));
    values.extend(kept.flat_map(|row| rows.shown(row)));
    Series { key: THERMO, names: [&["step"], rows.names].concat(), values }
}

/// The summary has one row in so many.
fn stride(run: &Run) -> usize {
    run.rows.all.len().div_ceil(MOST_ROWS).max(1)
}

/// The rows that the summary lists.
pub fn series(run: &Run) -> Series {
    let (stride, last) = (stride(run), run.rows.all.len().saturating_sub(1));
    let kept = run.rows.all.iter().enumerate().filter(|(at, _)| at % stride == 0 || *at == last).map(|(_, row)| row);
    listed(&run.rows, kept.chain(&last_row(run)))
}

/// Why the job has ended.
fn reason(run: &Run) -> String {
    let largest = run.simulation.largest_force().unwrap_or_default();
    match (&run.blow_up, run.verdict()) {
        (Some(message), _) => message.clone(),
        (None, Some(Outcome::Converged)) => {
            format!("the largest force is {largest:.2e}, which is within the tolerance")
        }
        (None, Some(Outcome::LimitReached)) => {
            format!("the steps have run out with a largest force of {largest:.2e}; {UNSETTLED}")
        }
        _ => "all steps done".into(),
    }
}

/// Every rank must call it. Of the thermo rows it has only the first, and [`series`] has the rest.
pub fn measure(run: &Run, seconds: f64) -> Result<Results, Error> {
    let (simulation, stages) = (&run.simulation, &run.protocol.stages);
    let (atoms, (builds, unsafe_builds)) = (simulation.counts().iter().sum::<u64>(), simulation.builds());
    let first = listed(&run.rows, run.rows.all.iter().take(1));
    let mut result = json!({"atoms": atoms, "units": run.protocol.setup.units.name(), THERMO: first});

    if let Some(latest) = stages.iter().rev().find_map(|stage| averages(&run.rows, stage)) {
        result["averages"] = latest;
    }
    let bounds = simulation.bounds();
    if run.blow_up.is_none() {
        result["box"] = json!({"low": bounds.low, "high": bounds.high, "tilt": bounds.tilt});
    }
    if let Some(largest) = simulation.largest_force() {
        result["largest_force"] = json!(largest);
    }
    if stages.len() > 1 {
        let stage = |stage: &Stage| {
            let (from, to) = (stage.steps.start, stage.steps.end);
            let drift = run.drifts.get(&to).filter(|_| from < to);
            let mut summary =
                json!({"from": from, "to": to, "averages": averages(&run.rows, stage), "energy_drift": drift});
            run.has_converged(stage).into_iter().for_each(|has_converged| summary["converged"] = json!(has_converged));
            summary
        };
        result["stages"] = stages.iter().map(stage).collect();
    }
    if let Some(drift) = simulation.energy_drift()?.filter(|_| simulation.step() > 0) {
        result["energy_drift"] = json!(drift);
    }
    if run.protocol.setup.method != Method::AllPairs {
        (result["list_builds"], result["unsafe_builds"]) = (json!(builds), json!(unsafe_builds));
    }
    if seconds > 0.0 {
        result["atom_steps_per_second"] = json!(atoms as f64 * simulation.step() as f64 / seconds);
    }
    let unsafe_lists = format!(
        "{unsafe_builds} of {builds} neighbour lists were unsafe: an atom had moved over half the skin, so pairs may \
         have been missed; set md.rebuild = \"exact\", or widen md.skin"
    );
    let stride = stride(run);
    let thinned = format!("the summary has one thermo row in {stride}; output.history has them all");
    let drifted = run.worst_drift()?.filter(|&(share, _)| share > NOTABLE_DRIFT && run.blow_up.is_none()).map(|(share, step)| {
        format!(
            "with no thermostat, the energy has drifted by {:.0}% of the kinetic energy by step {step}; shorten md.dt",
            100.0 * share
        )
    });
    let is_unsettled = |stage: &Stage| run.has_converged(stage) == Some(false) && stage.steps.end < simulation.step();
    let unsettled = stages
        .iter()
        .position(is_unsettled)
        .map(|at| format!("the minimisation of stage {} did not converge; {UNSETTLED}", at + 1));
    let warnings = [unsettled, drifted, (unsafe_builds > 0).then_some(unsafe_lists), (stride > 1).then_some(thinned)];
    Ok(Results {
        result,
        warning: warnings.into_iter().flatten().reduce(|first, second| format!("{first}. Also, {second}")),
        reason: Some(reason(run)),
        is_partly_solved: false,
    })
}
