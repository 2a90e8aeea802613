//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::error::{Error, Refusal, lacks};
use crate::job::{Entry, Job, NamedFile, Origin, Override, Place};
use crate::{commands, console};

const EXIT_STATUSES: &str = "Exit status: 0 converged or completed, 1 failed, \
                             2 refused before solving, 3 not converged";

/// Runs scientific solvers from job files, on all cores or a GPU.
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
        #[arg(long, hide = true)]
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
        /// laplace, himeno or pipeline.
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
    let exit = match Cli::try_parse_from(arguments) {
        Ok(cli) => execute(cli.command).unwrap_or_else(|error| {
            console::note(format_args!("error: {error}"));
            match error {
                Error::Refused(_) => 2,
                Error::Failed(_) => 1,
            }
        }),
        Err(mistake) if mistake.use_stderr() => {
            mistake.to_string().lines().for_each(console::note);
            2
        }
        Err(help) => console::print(&help.to_string()).map_or(1, |()| 0),
    };
    ExitCode::from(exit)
}

fn execute(command: Command) -> Result<u8, Error> {
    let (results, exit) = match command {
        Command::Run { resume: true, .. } => {
            return Err(Refusal(format!("--resume: {}", lacks("checkpoints", "remove it"))).into());
        }
        Command::Run { job, json, profile, trace, .. } => {
            let mut job = job.load()?;
            let place = Place { origin: Origin::Flag("--trace".into()), key: String::new() };
            job.output.trace = trace.map(|path| NamedFile { path, place });
            let summary = commands::run(&job, profile)?;
            let results = if json { summary.to_json() } else { summary.to_text() };
            (results, summary.status.exit())
        }
        Command::Check { job, ranks } => {
            let ranks = ranks.map(|ranks| Entry::argument("--ranks", &ranks)).transpose()?;
            (commands::check(&job.load()?, ranks.as_ref())?, 0)
        }
        Command::New { app } => {
            let kind = crate::app::read_kind(&Entry::argument("new", &app)?)?;
            (kind.template.to_owned(), 0)
        }
        Command::Devices => (commands::devices(), 0),
        Command::Bench(_) | Command::Report(_) => {
            let cure = "`oxsolve run --json` gives the times of one run";
            return Err(Refusal(lacks("`bench` and `report`", cure)).into());
        }
    };
    console::print(&results).map_err(|error| Error::Failed(format!("cannot write to standard output: {error}")))?;
    Ok(exit)
}
