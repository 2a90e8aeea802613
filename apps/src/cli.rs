//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, Parser, Subcommand};
use oxsolve_kernels::comm::{Launcher, World};

use crate::commands::{self, Options};
use crate::error::{Error, Refusal, lacks};
use crate::job::{Entry, Job, NamedFile, Origin, Override, Place};
use crate::{ending, signals};

const EXIT_STATUSES: &str = "Exit status: 0 converged or completed, 1 failed, \
                             2 refused before solving, 3 not converged, 75 interrupted";

/// Runs scientific solvers from job files, on all cores, a GPU or MPI ranks.
#[derive(Parser)]
#[command(name = "oxsolve", version, after_help = EXIT_STATUSES, args_override_self = true)]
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
        /// Continue from the job's checkpoint, or start afresh if there is none yet.
        #[arg(long)]
        resume: bool,
    },
    /// Validate a job and its files without solving, and print the memory that it needs.
    Check {
        #[command(flatten)]
        job: JobArguments,
        /// Show how the grid would be split among N ranks.
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        ranks: Option<String>,
    },
    /// Print a commented job that runs as it is.
    New {
        /// laplace, himeno, cg or pipeline.
        app: String,
    },
    /// List the backends, and say why any is missing.
    Devices,
    #[command(hide = true)]
    Bench(ReservedCommand),
    #[command(hide = true)]
    Report(ReservedCommand),
}

#[derive(Args)]
struct JobArguments {
    /// The job, a TOML file.
    #[arg(value_name = "JOB.toml")]
    path: PathBuf,
    /// auto, serial, cpu or cuda; overrides run.backend.
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Threads of the cpu backend; overrides run.threads.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    threads: Option<String>,
    /// Override one key with a TOML value, as in 'laplace.size=[64,48]'; a bare word is a string.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl JobArguments {
    fn load(&self) -> Result<Job, Refusal> {
        let settings = self.set.iter().map(|assignment| Override::set(assignment));
        let mut overrides = settings.collect::<Result<Vec<_>, _>>()?;
        for (name, value) in [("backend", &self.backend), ("threads", &self.threads)] {
            overrides.extend(value.as_deref().map(|value| Override::run_option(name, value)));
        }
        Job::load(&self.path, &overrides)
    }
}

// Parsed only so that a script written for a later version gets a clear answer.
#[derive(Args)]
struct ReservedCommand {
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Runs the program with `arguments`, the first of which is its name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let launch = Instant::now();
    let load = |job: JobArguments, world: &World| world.communicator().agree(job.load().map_err(Error::from));
    // A process can start MPI only once, so a command that needs no ranks must leave it alone.
    ExitCode::from(match Cli::try_parse_from(arguments).map(|cli| cli.command) {
        Ok(Command::Run { job, json, profile, trace, resume }) => {
            if Launcher::detect().is_some() {
                // Starting MPI can take a while.
                signals::catch();
            }
            ending::on_ranks(|world| {
                let mut summary = None;
                let outcome = load(job, world).and_then(|mut job| {
                    signals::catch();
                    let place = Place { origin: Origin::Flag("--trace".into()), key: String::new() };
                    job.output.trace = trace.map(|path| NamedFile { path, place });
                    commands::run(&job, Options { profile, resume, launch }, world, &mut summary)
                });
                ending::conclude(outcome.map(|()| String::new()), summary, json, world)
            })
        }
        Ok(Command::Check { job, ranks }) => ending::on_ranks(|world| {
            let outcome = load(job, world).and_then(|job| {
                let ranks = ranks.map(|ranks| Entry::argument("--ranks", &ranks)).transpose()?;
                commands::check(&job, ranks.as_ref(), world)
            });
            ending::conclude(outcome, None, false, world)
        }),
        Ok(Command::New { app }) => {
            let kind = Entry::argument("new", &app).and_then(|name| crate::app::read_kind(&name));
            ending::alone(kind.map(|kind| kind.template.to_owned()))
        }
        Ok(Command::Devices) => ending::alone(Ok(commands::devices())),
        Ok(Command::Bench(_) | Command::Report(_)) => ending::alone(Err(Refusal(lacks(
            "`bench` and `report`",
            "`oxsolve run --json` gives the times of one run",
        )))),
        Err(mistake) if mistake.use_stderr() => ending::on_ranks(|world| ending::misused(&mistake.to_string(), world)),
        Err(help) => ending::alone(Ok(help.to_string())),
    })
}
