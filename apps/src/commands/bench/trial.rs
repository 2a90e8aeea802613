//! One solve, by the same steps as `run` takes, and the few numbers by which it is compared with another backend's.

use std::ops::ControlFlow;
use std::time::Instant;

use oxsolve_kernels::Outcome;
use serde_json::Value;

use super::Bench;
use super::cases::Case;
use crate::app::{Job, Ranks};
use crate::commands::backend::Backend;
use crate::commands::pause::Clocks;
use crate::commands::solve::{Records, Solve, is_pause};
use crate::commands::{blank_summary, plan};
use crate::config::Precision;
use crate::model::{Agreement, Position, Status, Summary, cost};
use crate::report::Evidence;
use crate::util::{Error, words};

const BUCKETS: usize = 16;
/// A residual within this factor of the tolerance may be on either side of it by rounding alone.
const NEAR: f64 = 100.0;

pub struct Trial {
    /// Its times are this rank's.
    pub summary: Summary,
    /// Of the checked trial, on rank zero.
    pub evidence: Vec<Evidence>,
}

/// Why a trial has no time. The ranks agree on it.
pub enum Stopped {
    Interrupted,
    Failed(String),
}

impl Bench<'_> {
    /// The first trial is the `checked` one, and each later one must end as that did.
    pub fn trial(&self, case: &Case, on: &Backend, checked: Option<&Trial>) -> Result<Result<Trial, Stopped>, Error> {
        let trial = match self.solve(case, on, checked.is_none()) {
            // Of several ranks, the others may be anywhere.
            Err(error) if self.world.communicator().size() == 1 => return Ok(Err(Stopped::Failed(error.to_string()))),
            trial => trial?,
        };
        let ending = |trial: &Trial| format!("{} after {}", trial.summary.status.name(), trial.summary.iterations);
        Ok(match (trial.summary.status, checked.map(ending)) {
            (Status::Interrupted, _) => Err(Stopped::Interrupted),
            (Status::Failed, _) => Err(Stopped::Failed(trial.summary.reason)),
            (_, Some(first)) if first != ending(&trial) => {
                Err(Stopped::Failed(format!("one run was {first} iterations, and another {}", ending(&trial))))
            }
            _ => Ok(trial),
        })
    }

    fn solve(&self, case: &Case, backend: &Backend, is_checked: bool) -> Result<Trial, Error> {
        let Self { world, launch, .. } = *self;
        let (start, ranks, queue) = (Instant::now(), &*world.communicator(), &backend.queue);
        let job = case.load_on(world)?;
        let mut summary = blank_summary(&job, backend, plan(&job, ranks.size(), None)?, ranks.size());
        let mut solver = job.app.set_up(queue, &Ranks { communicator: world.communicator(), run: &job.info.run })?;
        solver.start(None)?;
        let goal = solver.goal(job.info.goal);
        ranks.gather(0_u8)?;
        summary.seconds.setup = start.elapsed().as_secs_f64();

        let mut solve =
            Solve { ranks, queue, solver, goal, position: Position::default(), records: Records::default() };
        let (agreement, mut opening, mut ended) = (job.app.agreement(), Opening::default(), None);
        if let Some(count @ 1..) = is_checked.then(|| opening_iterations(agreement).min(goal.limit)) {
            let report = solve.solver.solve(goal.stop(count), &mut |batch| {
                opening.values.extend(batch.values);
                ControlFlow::Continue(())
            })?;
            (solve.position.iterations, solve.position.value) = (report.iterations, report.value);
            opening.last = report.value;
            ended = (!is_pause(report.outcome)).then_some(report);
        }
        let report = match ended {
            Some(report) => report,
            None => solve.run(Clocks::start(&job, launch, ranks), &mut summary)?.0,
        };
        (summary.status, summary.iterations) = (Status::of(report.outcome), report.iterations);
        let mut evidence = vec![];
        if report.outcome != Outcome::Cancelled && (is_checked || summary.status == Status::Failed) {
            let results = solve.solver.results(report, summary.seconds.solve)?;
            summary.reason = results.reason.unwrap_or_else(|| "the values have overflowed".into());
            summary.result = results.result;
            if summary.status != Status::Failed {
                evidence = gather_evidence(&job, &solve, &summary, opening)?;
            }
        }
        Ok(Trial { summary, evidence })
    }
}

/// The monitored values of the first iterations, before rounding has had time to grow.
#[derive(Default)]
struct Opening {
    values: Vec<f64>,
    last: f64,
}

fn opening_iterations(agreement: Agreement) -> u64 {
    match agreement {
        Agreement::Bits | Agreement::Rounding | Agreement::Steps => 0,
        Agreement::Cycles | Agreement::Krylov { .. } => 3,
        Agreement::Trajectory => 50,
    }
}

/// Only rank zero's is complete.
fn gather_evidence(job: &Job, solve: &Solve, summary: &Summary, opening: Opening) -> Result<Vec<Evidence>, Error> {
    let is_narrow = job.info.precision == Precision::F32;
    let epsilon = if is_narrow { f32::EPSILON.into() } else { f64::EPSILON };
    let accuracy = solve.goal.tolerance.unwrap_or(0.0).max(solve.position.value).clamp(epsilon, 1.0);
    let sketch = |tolerance: f64| digest(job, solve).map(|(_, sums)| Evidence::new("the solution", sums, tolerance));
    // The leading one gives the residuals a scale even if they are all tiny.
    let residuals = [&[1.0], opening.values.get(..1).unwrap_or_default(), &[opening.last]].concat();
    // The scaled criterion follows another residual, unless all rows are of one size.
    let is_scaled = job.app.settings(&mut |_| Value::Null)["criterion"] == "scaled"
        && summary.result["scaled_residual"] != summary.result["relative_residual"];
    let first = if is_scaled { "the first scaled residuals" } else { "the first residuals" };
    let ranks = words::counted(summary.ranks as u64, "rank");
    let name = match job.app.agreement() {
        Agreement::Krylov { depends_on_machine: false } => first.into(),
        Agreement::Krylov { .. } if summary.backend == "cuda" => format!("{first} on {ranks} with GPUs"),
        Agreement::Krylov { .. } => format!("{first} on {ranks} of the host"),
        _ => format!("{first} on {ranks}"),
    };
    let residuals = |tolerance: f64| Evidence::new(&name, residuals, if is_narrow { 1e-2 } else { tolerance });
    let is_near = solve.goal.tolerance.is_some_and(|tolerance| solve.position.value <= NEAR * tolerance);
    let near = is_near.then(|| Evidence::new(Evidence::NEAR_TOLERANCE, vec![], 0.0));
    let figure = |key: &str| summary.result[key].as_f64();
    let mean = figure("sum").map(|sum| sum / cost::volume(&job.info.layout.shape));
    let figures: Vec<_> = [mean, figure("min"), figure("max")].into_iter().flatten().collect();
    let figures = |tolerance: f64| Evidence::new("the reported figures", figures, tolerance);
    Ok(match job.app.agreement() {
        Agreement::Bits => vec![
            Evidence::new("the iterations", vec![summary.iterations as f64], 0.0),
            Evidence::new("the solution's CRC-32", vec![digest(job, solve)?.0.into()], 0.0),
            figures(1e-10),
            Evidence::new("the last monitored value", vec![solve.position.value], 1e-6),
        ],
        Agreement::Rounding => vec![sketch(100.0 * epsilon)?],
        Agreement::Steps => vec![sketch(1e-3)?, figures(1e-3)],
        Agreement::Cycles => {
            [residuals(1e-5), sketch(accuracy.sqrt())?, figures(accuracy.sqrt())].into_iter().chain(near).collect()
        }
        // The error that a residual leaves depends on the condition number, which is not known.
        Agreement::Krylov { .. } if is_near => {
            [residuals(1e-4), sketch(accuracy.powf(0.25))?].into_iter().chain(near).collect()
        }
        Agreement::Krylov { .. } => vec![residuals(1e-4)],
        Agreement::Trajectory => {
            let energy = summary.result["thermo"][0]["pe"].as_f64().unwrap_or_default();
            let name = "the starting energy and an early temperature";
            vec![Evidence::new(name, vec![energy, opening.last], if is_narrow { 1e-3 } else { 1e-8 })]
        }
    })
}

/// The solution's checksum, and sums of its values with random signs. The distance between two solutions' sums estimates
/// that between the solutions, and every value counts.
fn digest(job: &Job, solve: &Solve) -> Result<(u32, Vec<f64>), Error> {
    let (mut crc, mut sums, mut index) = (crc32fast::Hasher::new(), vec![0.0; BUCKETS], 0);
    let visited = solve.solver.solution()?.collect(solve.ranks, &job.info.layout.shape, |solution| {
        solution.for_each_block(&mut |values| {
            crc.update(bytemuck::cast_slice(values));
            for value in values.iter().map(|value| if value.is_nan() { 0.0 } else { *value }) {
                let random = mix(index);
                sums[(random >> 1) as usize % BUCKETS] += if random & 1 == 0 { value } else { -value };
                index += 1;
            }
            Ok(())
        })
    })?;
    solve.ranks.agree(visited.transpose().map_err(|error| Error::Failed(error.to_string())))?;
    Ok((crc.finalize(), sums))
}

/// Saved benchmarks depend on it, so it cannot be a library's generator, which may change.
fn mix(index: u64) -> u64 {
    let spread = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ spread >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}
