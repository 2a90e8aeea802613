//! The `run` command.

use std::time::Instant;

use oxsolve_kernels::comm::{Communicator, World};
use oxsolve_kernels::profile::{Profile, Profiler};
use oxsolve_kernels::{Outcome, Queue, Report, Sum};
use serde_json::json;

use super::backend::Backend;
use super::pause::{Clocks, Pause};
use super::solve::Solve;
use super::{blank_summary, plan};
use crate::app::{Ending, Form, Goal, Ranks};
use crate::checkpoint::{Checkpoints, Position, Saved};
use crate::error::{Error, Refusal};
use crate::job::Job;
use crate::output::Outputs;
use crate::progress::Progress;
use crate::summary::{Status, Summary};
use crate::{console, signals};

/// What the command line adds to a job.
#[derive(Clone, Copy)]
pub struct Options {
    pub profile: bool,
    pub resume: bool,
    /// When the process began.
    pub launch: Instant,
}

/// Solves `job` and writes its outputs. Once there is a backend there is a `summary`, which an error leaves unfinished.
pub fn run(job: &Job, options: Options, world: &World, summary: &mut Option<Summary>) -> Result<(), Error> {
    let (start, ranks) = (Instant::now(), &*world.communicator());
    job.require_same_on(ranks, json!(["run", options.profile, options.resume, job.output.trace.is_some()]))?;
    if options.resume && job.checkpoint.is_none() {
        return Err(
            Refusal("--resume: the job names no checkpoint; add a [checkpoint] table with a `file`".into()).into()
        );
    }
    let footprint = plan(job, ranks.size(), None)?;
    if ranks.rank() == 0 {
        Outputs::remove_leftovers(job);
    }
    let outputs = Outputs::probe_on(ranks, job)?;
    let backend = Backend::open(job, &footprint, world)?;
    let queue = &backend.queue;
    let summary = summary.insert(blank_summary(job, &backend, footprint, ranks.size()));
    let profiler =
        if job.output.trace.is_some() { Some(Profiler::tracing()) } else { options.profile.then(Profiler::new) };
    if profiler.is_some() {
        queue.profile_into(profiler.as_ref());
    }

    let run = Run { job, options, ranks, queue, outputs: outputs.as_ref() };
    let solve = queue.range("setup", || run.set_up(world, summary));
    if let Err(refusal @ (Error::Refused(_) | Error::Elsewhere)) = solve {
        return Err(refusal);
    }
    backend.announce();
    summary.seconds.setup = start.elapsed().as_secs_f64();
    let finished = solve.and_then(|solve| run.finish(solve, summary));
    summary.transfers = queue.transfers();
    let profile = profiler.map(|profiler| profiler.profile()).transpose();
    if finished.is_err() && ranks.size() > 1 {
        // The other ranks may be anywhere, so there is nothing to gather.
        return finished;
    }
    for bytes in [&mut summary.transfers.to_device_bytes, &mut summary.transfers.to_host_bytes] {
        *bytes = ranks.reduce::<Sum<u64>>(*bytes)?;
    }
    // One process that failed has a profile too, up to the failure.
    finished.and(profile.map_err(Error::from).and_then(|all| all.map_or(Ok(()), |all| run.report(&all, summary))))
}

/// A job that has its backend.
struct Run<'a> {
    job: &'a Job,
    options: Options,
    ranks: &'a dyn Communicator,
    queue: &'a Queue,
    /// On rank zero.
    outputs: Option<&'a Outputs<'a>>,
}

impl<'a> Run<'a> {
    /// Builds the solver, and brings it to the checkpoint if the run resumes from one.
    fn set_up(&self, world: &World, summary: &mut Summary) -> Result<Solve<'a>, Error> {
        let Self { job, ranks, queue, outputs, .. } = *self;
        let (mut checkpoints, mut saved) = (None, None);
        if let Some(request) = &job.checkpoint {
            let definition = job.definition(ranks)?;
            if self.options.resume {
                saved = Saved::open(&request.file, job, &definition, ranks)?;
            }
            checkpoints =
                Some(Checkpoints { job, ranks, definition, destination: outputs.and_then(Outputs::checkpoint) });
        }
        let mut solver = job.app.set_up(queue, &Ranks { communicator: world.communicator(), run: &job.run })?;
        summary.sweeps_per_pass = solver.sweeps_per_pass();
        let goal = Goal { limit: solver.iterations().unwrap_or(job.app.goal().limit), ..job.app.goal() };
        let position = saved.as_ref().map_or_else(Position::default, |saved| saved.contents.position);
        let mut history = outputs.and_then(Outputs::start_history);
        let mut progress = outputs.map(|_| Progress::new(goal, position.iterations));
        let mut settled_at = None;
        if let Some(saved) = saved {
            if let Some((history, progress)) = history.as_mut().zip(progress.as_mut()) {
                saved.recall(|first, values| {
                    history.record(values);
                    progress.recall(first, values);
                    let met =
                        values.iter().position(|&value| goal.tolerance.is_some_and(|tolerance| value <= tolerance));
                    settled_at = settled_at.or(met.map(|at| first + at as u64));
                })?;
            }
            solver.restore(saved.contents)?;
            (summary.iterations, summary.resumed_from) = (position.iterations, Some(position.iterations));
        }
        solver.start(outputs)?;
        if outputs.is_some() {
            // CG and multigrid may pass the tolerance without ending.
            let is_decisive =
                job.app.grid().form == Form::Field && solver.ended(goal, position) == Some(Outcome::Converged);
            self.remark(summary.resumed_from, settled_at.filter(|_| is_decisive));
            solver.warnings().iter().for_each(|warning| console::note(format_args!("warning: {warning}")));
        }
        // The solve's clock must not count a slower rank's set-up.
        ranks.gather(0_u8)?;
        Ok(Solve { ranks, queue, solver, goal, position, checkpoints, history, progress })
    }

    /// Says where the run starts from. `settled_at` is the checkpoint's first iteration that meets the tolerance.
    fn remark(&self, resumed_from: Option<u64>, settled_at: Option<u64>) {
        self.job.app.inputs().iter().filter_map(|input| input.source?.remark()).for_each(console::note);
        let Some(file) = self.job.checkpoint.as_ref().map(|request| &request.file.path) else { return };
        let path = file.display();
        match resumed_from {
            Some(iteration) => console::note(format_args!("resuming from iteration {iteration} of {path}")),
            None if self.options.resume => console::note(format_args!("{path} is not there yet; starting afresh")),
            None if file.exists() => console::note(format_args!(
                "warning: starting afresh for lack of --resume, and the first checkpoint will replace {path}"
            )),
            None => {}
        }
        if let Some(iteration) = settled_at.filter(|_| settled_at < resumed_from) {
            console::note(format_args!(
                "warning: the tolerance is looser than before, and a fresh run would stop at iteration {iteration}"
            ));
        }
    }

    /// Solves, measures the result, and writes it unless the run was interrupted.
    fn finish(&self, mut solve: Solve, summary: &mut Summary) -> Result<(), Error> {
        let ended = solve.run(Clocks::start(self.job, self.options.launch), summary);
        solve.progress = None;
        let ((report, interruption), start) = (ended?, Instant::now());
        let written = self.queue.range("output", || {
            let findings = solve.solver.findings(report, solve.position.solve_seconds)?;
            summary.result = findings.result;
            summary.status = Status::of(report.outcome);
            summary.reason = (findings.reason.filter(|_| interruption.is_none()))
                .unwrap_or_else(|| reason(solve.goal, report, interruption, self.job.checkpoint.is_some()));
            let failure = (summary.status == Status::Failed).then(|| Error::Failed(summary.reason.clone()));
            let (has_solution, grid) = (failure.is_none() || findings.is_partly_solved, self.job.app.grid());
            // The history and plot of a linear system or of atoms show why it failed.
            if interruption.is_some() || (!has_solution && matches!(grid.form, Form::Field | Form::Stream)) {
                return failure.map_or(Ok(()), Err);
            }
            if let Some(warning) = findings.warning.filter(|_| self.outputs.is_some()) {
                console::note(format_args!("warning: {warning}"));
            }
            let (ranks, outputs, history) = (self.ranks, self.outputs, solve.history.as_mut());
            let outcomes = solve.solver.write(Ending { ranks, grid, outputs, summary, history, has_solution })?;
            self.ranks.agree(summary.note_files(outcomes))?;
            failure.map_or(Ok(()), Err)
        });
        summary.seconds.output += start.elapsed().as_secs_f64();
        written
    }

    /// Prints rank zero's profile and every rank's phases, and writes the trace.
    fn report(&self, profile: &Profile, summary: &mut Summary) -> Result<(), Error> {
        let phases = (self.ranks.size() > 1).then(|| profile.phases(self.ranks, Some("solve"))).transpose()?;
        let untraced = self.ranks.reduce::<Sum<u64>>(profile.untraced)?;
        let Some(outputs) = self.outputs else {
            let traced =
                self.job.output.trace.as_ref().map(|_| profile.write_trace_of_ranks(self.ranks, std::io::sink()));
            return traced.transpose().map(drop).map_err(|error| Error::Failed(error.to_string()));
        };
        if self.options.profile {
            let tables = profile.to_string() + &phases.map(|phases| phases.to_string()).unwrap_or_default();
            tables.lines().for_each(console::note);
        }
        if untraced > 0 {
            console::note(format_args!(
                "warning: the trace is full, and lacks the last {untraced} calls; trace a shorter run"
            ));
        }
        summary.note_files(outputs.write_trace(profile, self.ranks).into_iter().collect())
    }
}

/// Why a run ended, in words.
fn reason(goal: Goal, report: Report, interruption: Option<Pause>, is_saved: bool) -> String {
    let quantity = goal.quantity_in_words;
    match report.outcome {
        Outcome::Converged => format!("{quantity} below tolerance"),
        Outcome::Completed => "all iterations done".to_owned(),
        Outcome::LimitReached => format!("iteration limit reached with {quantity} above tolerance"),
        Outcome::Cancelled => {
            let cause =
                if let Some(Pause::Signal(signal)) = interruption { signals::name(signal) } else { "the time limit" };
            let sequel = if is_saved {
                "--resume continues from the checkpoint"
            } else {
                "with no [checkpoint], nothing is saved"
            };
            format!("stopped by {cause}; {sequel}")
        }
        Outcome::NotFinite => format!(
            "{quantity} is {} at iteration {}: the values have overflowed, and nothing is written",
            report.value, report.iterations
        ),
        other => format!("the solver stopped early: {other:?}"),
    }
}
