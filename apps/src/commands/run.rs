//! The `run` command.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use oxsolve_kernels::profile::{Profile, Profiler};
use oxsolve_kernels::{Outcome, Report};
use serde_json::json;

use super::backend::Backend;
use super::describe;
use crate::app::{Goal, Solver};
use crate::console;
use crate::error::Error;
use crate::job::Job;
use crate::output::{History, Outputs};
use crate::progress::Progress;
use crate::summary::{Seconds, Status, Summary};

/// Solves `job` and writes its outputs. Anything that breaks after the job is accepted is in the summary.
pub fn run(job: &Job, prints_profile: bool) -> Result<Summary, Error> {
    let mut clock = Stopwatch(Instant::now());
    let footprint = job.app.footprint(1).map_err(|error| job.app.grid().place.refuse(error))?;
    let outputs = Outputs::probe(job)?;
    let backend = Backend::open(job, &footprint)?;
    let queue = &backend.queue;
    let profiler =
        if job.output.trace.is_some() { Some(Profiler::tracing()) } else { prints_profile.then(Profiler::new) };
    if profiler.is_some() {
        queue.profile_into(profiler.as_ref());
    }
    let solver = match queue.range("setup", || job.app.set_up(queue)) {
        Err(refusal @ Error::Refused(_)) => return Err(refusal),
        solver => solver,
    };
    backend.announce();

    let mut summary = Summary {
        app: job.kind.name,
        problem: describe(job),
        status: Status::Failed,
        reason: String::new(),
        backend: queue.device().backend,
        device: backend.label(),
        ranks: 1,
        threads: queue.device().threads,
        iterations: 0,
        seconds: Seconds { setup: clock.lap(), ..Seconds::default() },
        transfers: queue.transfers(),
        result: json!({}),
        written: Vec::new(),
    };
    let finished = solver.and_then(|mut solver| {
        let goal = job.app.goal();
        let goal = Goal { limit: solver.iterations().unwrap_or(goal.limit), ..goal };
        let mut history = outputs.start_history();
        let report = queue.range("solve", || iterate(&mut *solver, goal, &mut history, &mut summary.iterations));
        summary.seconds.solve = clock.lap();
        let written = queue.range("output", || {
            conclude(&*solver, goal, report?, &mut summary)?;
            note_files(outputs.write(&*solver.solution()?, summary.iterations, history), &mut summary)
        });
        summary.seconds.output = clock.lap();
        written
    });
    // A run that failed has a profile too, up to the failure.
    let profiled = profiler
        .map_or(Ok(()), |profiler| report_profile(&profiler.profile()?, prints_profile, &outputs, &mut summary));
    if let Err(error) = finished.and(profiled) {
        console::note(format_args!("error: {error}"));
        (summary.status, summary.reason) = (Status::Failed, error.to_string());
    }
    summary.transfers = queue.transfers();
    Ok(summary)
}

/// Solves with a progress report, and keeps `done` up to date in case that fails.
fn iterate(
    solver: &mut dyn Solver,
    goal: Goal,
    history: &mut Option<History>,
    done: &mut u64,
) -> Result<Report, Error> {
    let mut progress = Progress::start(goal);
    let report = solver.solve(goal.stop(), &mut |batch| {
        let first = batch.iterations + 1 - batch.values.len() as u64;
        *done = batch.iterations;
        progress.advance(first, batch.values);
        if let Some(history) = history {
            (first..).zip(batch.values).for_each(|(iteration, &value)| history.record(iteration, value));
        }
        ControlFlow::Continue(())
    })?;
    *done = report.iterations;
    Ok(report)
}

fn note_files(outcomes: Vec<Result<PathBuf, String>>, summary: &mut Summary) -> Result<(), Error> {
    summary.written.extend(outcomes.iter().flatten().cloned());
    let failures: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
    if failures.is_empty() { Ok(()) } else { Err(Error::Failed(failures.join("; "))) }
}

fn report_profile(profile: &Profile, prints: bool, outputs: &Outputs, summary: &mut Summary) -> Result<(), Error> {
    if prints {
        profile.to_string().lines().for_each(console::note);
    }
    if profile.untraced > 0 {
        console::note(format_args!(
            "warning: the trace is full, and lacks the last {} calls; trace a shorter run",
            profile.untraced
        ));
    }
    note_files(outputs.write_trace(profile).into_iter().collect(), summary)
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
