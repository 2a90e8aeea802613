//! The `run` command.

use std::ops::ControlFlow;
use std::time::Instant;

use oxsolve_kernels::{Outcome, Report};
use serde_json::json;

use super::backend::Backend;
use super::describe;
use crate::app::{Goal, Solver};
use crate::console;
use crate::error::Error;
use crate::job::Job;
use crate::output::Outputs;
use crate::progress::Progress;
use crate::summary::{Seconds, Status, Summary};

/// Solves `job` and writes its outputs. Anything that breaks after the job is accepted is in the summary.
pub fn run(job: &Job) -> Result<Summary, Error> {
    let mut clock = Stopwatch(Instant::now());
    let footprint = job.app.footprint(1).map_err(|error| job.app.grid().place.refuse(error))?;
    let outputs = Outputs::probe(job)?;
    let backend = Backend::open(job, footprint.bytes)?;
    let solver = match job.app.set_up(&backend.queue) {
        Err(refusal @ Error::Refused(_)) => return Err(refusal),
        solver => solver,
    };
    backend.announce();

    let device = backend.queue.device();
    let mut summary = Summary {
        app: job.kind.name,
        problem: describe(job),
        status: Status::Failed,
        reason: String::new(),
        backend: device.backend,
        device: backend.label(),
        ranks: 1,
        threads: device.threads,
        iterations: 0,
        seconds: Seconds { setup: clock.lap(), ..Seconds::default() },
        transfers: backend.queue.transfers(),
        result: json!({}),
        written: Vec::new(),
    };
    let finished = solver.and_then(|mut solver| {
        let goal = job.app.goal();
        let mut history = outputs.start_history();
        let mut progress = Progress::start(goal);
        let report = solver.solve(goal.stop(), &mut |batch| {
            let first = batch.iterations + 1 - batch.values.len() as u64;
            summary.iterations = batch.iterations;
            progress.advance(first, batch.values);
            if let Some(history) = &mut history {
                (first..).zip(batch.values).for_each(|(iteration, &value)| history.record(iteration, value));
            }
            ControlFlow::Continue(())
        });
        drop(progress);
        summary.seconds.solve = clock.lap();

        let concluded = conclude(&*solver, goal, report?, &mut summary);
        let written = concluded.and_then(|()| {
            let outcomes = outputs.write(&*solver.solution()?, summary.iterations, history);
            summary.written = outcomes.iter().flatten().cloned().collect();
            let failures: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
            if failures.is_empty() { Ok(()) } else { Err(Error::Failed(failures.join("; "))) }
        });
        summary.seconds.output = clock.lap();
        written
    });
    if let Err(error) = finished {
        console::note(format_args!("error: {error}"));
        (summary.status, summary.reason) = (Status::Failed, error.to_string());
    }
    summary.transfers = backend.queue.transfers();
    Ok(summary)
}

/// Fills in the status and the result. A solve that left nothing worth writing is an error.
fn conclude(solver: &dyn Solver, goal: Goal, report: Report, summary: &mut Summary) -> Result<(), Error> {
    let findings = solver.findings(report, summary.seconds.solve)?;
    summary.result = findings.result;
    let quantity = goal.quantity_in_words;
    (summary.status, summary.reason) = match report.outcome {
        Outcome::Converged => (Status::Converged, format!("{quantity} below tolerance")),
        Outcome::Completed => (Status::Completed, "all iterations done".to_owned()),
        Outcome::LimitReached => {
            (Status::NotConverged, format!("iteration limit reached with {quantity} above tolerance"))
        }
        Outcome::NotFinite => {
            return Err(Error::Failed(format!(
                "{quantity} is {} at iteration {}: the values have overflowed, and nothing is written",
                report.value, report.iterations
            )));
        }
        other => return Err(Error::Failed(format!("the solver stopped early: {other:?}"))),
    };
    if let Some(warning) = findings.warning {
        console::note(format_args!("warning: {warning}"));
    }
    Ok(())
}

struct Stopwatch(Instant);

impl Stopwatch {
    /// The seconds since the last lap.
    fn lap(&mut self) -> f64 {
        let start = std::mem::replace(&mut self.0, Instant::now());
        (self.0 - start).as_secs_f64()
    }
}
