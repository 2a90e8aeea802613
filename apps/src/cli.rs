//! The command line. A command ends with one report and one exit status, however many ranks it has.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use oxsolve_kernels::Choice;
use oxsolve_kernels::comm::{Launcher, World};

use crate::app::{Job, find_app};
use crate::apps::APPS;
use crate::commands::{self, BenchArguments, Options, Start};
use crate::config::{Entry, NamedFile, Override};
use crate::model::{Status, Summary};
use crate::report::{self, ReportArguments};
use crate::util::{Error, FAILED, Place, REFUSED, Refusal, VERSION, console, signals, words};

const EXIT_STATUSES: &str = "Exit status: 0 converged or completed, 1 failed, \
                             2 refused before solving, 3 not converged, 75 interrupted";
/// A launcher kills every task once one has failed, so the others give the first this long to say why.
const TIME_TO_SPEAK: Duration = Duration::from_secs(2);

/// Runs scientific solvers from job files, on all cores, a GPU or MPI ranks.
#[derive(Parser)]
#[command(name = "oxsolve", version = VERSION.as_str(), after_help = EXIT_STATUSES, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Solve a job and write the files that it names.
    Run {
        #[command(flatten)]
        job: JobArguments,
        /// Print the summary as one JSON object.
        #[arg(long)]
        json: bool,
        /// Print the time and bytes of each kernel and transfer to standard error.
        #[arg(long)]
        profile: bool,
        /// Write a timeline of the run, for Perfetto or chrome://tracing.
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
        /// Take up the job's checkpoint even if it has finished, and refuse one of another job.
        #[arg(long)]
        resume: bool,
        /// Start over. An earlier checkpoint, trajectory or md history is kept as NAME.1.EXT.
        #[arg(long, conflicts_with = "resume")]
        fresh: bool,
    },
    /// Validate a job and its files without solving, and print the memory that it needs.
    Check {
        #[command(flatten)]
        job: JobArguments,
        /// Show how the grid would be split among N ranks.
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        ranks: Option<String>,
    },
    /// Time jobs on several backends, and check that those agree.
    Bench(BenchArguments),
    /// Merge saved benchmarks, and compare them with a baseline.
    Report {
        /// What `oxsolve bench --json` printed.
        #[arg(value_name = "SAVED.json", required = true)]
        saved: Vec<PathBuf>,
        #[command(flatten)]
        options: ReportArguments,
    },
    /// Print a commented job that runs as it is.
    New {
        #[arg(help = words::list(APPS.iter().map(|app| app.name), "or"))]
        app: String,
    },
    /// List the backends, and say why any is missing.
    Devices,
    /// Print a shell's completions.
    Completions { shell: Shell },
}

#[derive(Args)]
struct JobArguments {
    /// The job, a TOML file.
    #[arg(value_name = "JOB.toml")]
    path: PathBuf,
    #[arg(long, value_name = "NAME", help = words::list(Choice::NAMES.map(|it| it.0), "or") + "; overrides run.backend")]
    backend: Option<String>,
    /// Threads of the cpu backend; overrides run.threads.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    threads: Option<String>,
    /// Override one key with a TOML value, as in 'laplace.size=[64,48]'; a bare word is a string.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl JobArguments {
    fn overrides(&self) -> Result<Vec<Override>, Refusal> {
        let settings = self.set.iter().map(|assignment| Override::set(assignment));
        let mut overrides = settings.collect::<Result<Vec<_>, _>>()?;
        let options = [("--backend", "run.backend", &self.backend), ("--threads", "run.threads", &self.threads)];
        for (option, key, value) in options {
            overrides.extend(value.as_deref().map(|value| Override::of_option(option, value, key, value)));
        }
        Ok(overrides)
    }

    fn load(&self, world: &World) -> Result<Job, Error> {
        let overrides = world.communicator().agree(self.overrides().map_err(Error::from))?;
        Job::load_on(APPS, &self.path, &overrides, world.communicator())
    }
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let launch = Instant::now();
    // A process can start MPI only once, so a command that needs no ranks must leave it alone.
    ExitCode::from(match Cli::try_parse().map(|cli| cli.command) {
        Ok(Command::Run { job, json, profile, trace, resume, fresh }) => {
            let start = match (resume, fresh) {
                (true, _) => Start::Resume,
                (_, true) => Start::Fresh,
                _ => Start::Automatic,
            };
            if Launcher::detect().is_some() {
                // Starting MPI can take a while.
                signals::catch();
            }
            on_ranks(|world| {
                let mut summary = None;
                let outcome = job.load(world).and_then(|mut job| {
                    signals::catch();
                    job.info.output.trace = trace.map(|path| NamedFile { path, place: Place::of_option("--trace") });
                    commands::run(&job, Options { profile, start, launch }, world, &mut summary)
                });
                conclude(outcome.map(|()| String::new()), summary, json, world)
            })
        }
        Ok(Command::Check { job, ranks }) => on_ranks(|world| {
            let outcome = job.load(world).and_then(|job| {
                let ranks = ranks.map(|ranks| Entry::argument("--ranks", &ranks)).transpose()?;
                commands::check(&job, ranks.as_ref(), world)
            });
            conclude(outcome, None, false, world)
        }),
        Ok(Command::New { app }) => {
            let kind = Entry::argument("new", &app).and_then(|name| find_app(APPS, &name));
            alone(kind.map(|kind| kind.starter.to_owned()))
        }
        Ok(Command::Devices) => alone(Ok(commands::devices())),
        Ok(Command::Bench(ref arguments @ BenchArguments { ranks: Some(ref list), .. })) => {
            alone_with_verdict(commands::study(arguments, list))
        }
        Ok(Command::Bench(arguments)) => on_ranks(|world| {
            let outcome = commands::bench(&arguments, world, launch);
            let verdict = outcome.as_ref().map_or(0, |(_, verdict)| *verdict);
            Ok(conclude(outcome.map(|(results, _)| results), None, false, world)?.max(verdict))
        }),
        Ok(Command::Report { .. }) if Launcher::detect().is_some_and(|launcher| launcher.rank > 0) => 0,
        Ok(Command::Report { saved, options }) => alone_with_verdict(report::report(&saved, &options)),
        Ok(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "oxsolve", &mut script);
            alone(Ok(String::from_utf8_lossy(&script).into()))
        }
        Err(mistake) if mistake.use_stderr() => on_ranks(|world| misused(&mistake.to_string(), world)),
        Err(help) => alone(Ok(help.to_string())),
    })
}

/// An exit status, unless the ranks could not agree on one.
type Exit = oxsolve_kernels::Result<u8>;

/// Prints the results or the first rank's error, and returns the exit status.
fn conclude(outcome: Result<String, Error>, mut summary: Option<Summary>, wants_json: bool, world: &World) -> Exit {
    let (ranks, error) = (world.communicator(), outcome.as_ref().err());
    let failures = world.settle(error.and_then(|error| Some((error.exit()?, error as &dyn Display))))?;
    let mut exit = summary.as_ref().map_or(0, |summary| summary.status.exit());
    if let Some(first) = failures.first() {
        let is_common = failures.iter().filter(|other| other.message == first.message).count() == ranks.size();
        let message = if is_common { first.message.clone() } else { first.to_string() };
        if ranks.rank() == 0 {
            console::note(format_args!("error: {message}"));
        }
        exit = first.status;
        summary = summary.filter(|_| exit == FAILED).map(|summary| Summary {
            status: Status::Failed,
            reason: message,
            ..summary
        });
    } else {
        console::gather_warnings(&*ranks)?;
    }
    let warnings = std::mem::take(&mut *console::warnings());
    let printed = match summary {
        _ if ranks.rank() > 0 => Ok(()),
        Some(summary) if wants_json => console::print_with(|out| summary.write_json(&warnings, out)),
        Some(summary) => console::print(&summary.to_text()),
        None => console::print(&outcome.ok().filter(|_| failures.is_empty()).unwrap_or_default()),
    };
    Ok(exit_after(printed, exit))
}

/// Ends a command that needs no ranks.
fn alone(outcome: Result<String, Refusal>) -> u8 {
    outcome.map(|results| exit_after(console::print(&results), 0)).unwrap_or_else(|refusal| {
        console::note(format_args!("error: {refusal}"));
        REFUSED
    })
}

/// The same, for results that come with an exit status.
fn alone_with_verdict(outcome: Result<(String, u8), Refusal>) -> u8 {
    let verdict = outcome.as_ref().map_or(0, |(_, verdict)| *verdict);
    alone(outcome.map(|(results, _)| results)).max(verdict)
}

fn exit_after(printed: io::Result<()>, exit: u8) -> u8 {
    printed.map(|()| exit).unwrap_or_else(|error| {
        console::note(format_args!("error: cannot write to standard output: {error}"));
        FAILED
    })
}

/// Ends a command line that could not be read. The other ranks' may have been.
fn misused(usage: &str, world: &World) -> Exit {
    let first_line = usage.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let failures = world.settle(Some((REFUSED, &first_line)))?;
    if failures.first().is_some_and(|first| first.rank == world.communicator().rank()) {
        usage.lines().for_each(console::note);
    }
    Ok(REFUSED)
}

/// Joins the launcher's other tasks, if there are any, and runs `command` for its exit status.
fn on_ranks(command: impl FnOnce(&World) -> Exit) -> u8 {
    World::run(command).unwrap_or_else(|error| {
        if Launcher::detect().is_none_or(|launcher| launcher.rank == 0) {
            console::note(format_args!("error: {error}"));
        } else {
            std::thread::sleep(TIME_TO_SPEAK);
        }
        if matches!(error, oxsolve_kernels::Error::Invalid(_)) { REFUSED } else { FAILED }
    })
}
