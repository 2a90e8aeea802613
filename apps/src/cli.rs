//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::error::{Error, Refusal, lacks};
use crate::job::{Entry, Job, Override};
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
        #[command(flatten)]
        reserved: ReservedOptions,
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
        /// laplace or himeno.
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
struct ReservedOptions {
    #[arg(long, hide = true)]
    profile: bool,
    #[arg(long, hide = true)]
    trace: Option<PathBuf>,
    #[arg(long, hide = true)]
    resume: bool,
}

impl ReservedOptions {
    fn refuse_any(&self) -> Result<(), Refusal> {
        let options = [
            (self.profile, "--profile", "the profiler"),
            (self.trace.is_some(), "--trace", "the profiler"),
            (self.resume, "--resume", "checkpoints"),
        ];
        match options.into_iter().find(|&(given, ..)| given) {
            Some((_, flag, feature)) => Err(Refusal(format!("{flag}: {}", lacks(feature, "remove it")))),
            None => Ok(()),
        }
    }
}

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
        Command::Run { job, json, reserved } => {
            reserved.refuse_any()?;
            let summary = commands::run(&job.load()?)?;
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
