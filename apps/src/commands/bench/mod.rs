//! The `bench` command.

mod cases;
mod machine;
mod study;
mod targets;
mod trial;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use oxsolve_kernels::comm::World;
use oxsolve_kernels::{Max, Or};
use serde_json::{Value, json};

use super::backend::Backend;
use super::placement::label;
use crate::app::Job;
use crate::config::Entry;
use crate::model::Status;
use crate::report::{BenchReport, Machine, Measurement, Publisher, ReportArguments, Timing};
use crate::util::{Error, Refusal, console, signals};
use cases::Case;
use machine::Bandwidth;
pub use study::study;
use targets::Target;
use trial::{Stopped, Trial};

const MAX_REPEATS: usize = 10_000;

#[derive(Args)]
pub struct BenchArguments {
    /// The jobs, TOML files. None of their outputs is written.
    #[arg(value_name = "JOB.toml", required = true)]
    jobs: Vec<PathBuf>,
    #[arg(long, value_name = "NAMES", alias = "backend", help = targets::help())]
    backends: Option<String>,
    /// Thread counts of the cpu backend, as in 1,2,4 [default: as for `run`]
    #[arg(long, value_name = "COUNTS", allow_negative_numbers = true)]
    threads: Option<String>,
    /// Try each value of a key, as in 'himeno.size=[S,M]'. Several give every combination.
    #[arg(long, value_name = "KEY=[...]")]
    sweep: Vec<String>,
    /// Launch the benchmark on each number of ranks, as in 1,2,4, and report how it scales.
    #[arg(long, value_name = "COUNTS", allow_negative_numbers = true)]
    pub ranks: Option<String>,
    /// What launches them, before `-n N` [default: mpirun]
    #[arg(long, value_name = "COMMAND", requires = "ranks")]
    launcher: Option<String>,
    /// Print a Slurm script that runs the study, and run nothing.
    #[arg(long, requires = "ranks")]
    slurm: bool,
    /// Multiply each problem's size by the number of ranks.
    #[arg(long)]
    weak: bool,
    /// The timed runs, after one that warms up and is checked.
    #[arg(long, value_name = "N", default_value = "5", allow_negative_numbers = true)]
    repeat: String,
    /// Override one key in every job, as for `run`.
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    report: ReportArguments,
}

impl BenchArguments {
    fn repeats(&self) -> Result<usize, Refusal> {
        Entry::argument("--repeat", &self.repeat)?.count(1..=MAX_REPEATS)
    }

    /// The words that say what to measure, whatever the ranks and wherever the results go.
    fn for_each_count(&self) -> Vec<OsString> {
        let lists = [
            ("backends", self.backends.as_slice()),
            ("threads", self.threads.as_slice()),
            ("repeat", std::slice::from_ref(&self.repeat)),
            ("sweep", &self.sweep),
            ("set", &self.set),
        ];
        let options =
            lists.into_iter().flat_map(|(name, values)| values.iter().map(move |it| format!("--{name}={it}")));
        let words = options.chain(self.weak.then(|| "--weak".into())).chain(["--".into()]).map(OsString::from);
        words.chain(self.jobs.iter().map(OsString::from)).collect()
    }
}

/// What every case is measured with.
struct Bench<'a> {
    world: &'a World,
    launch: Instant,
    repeats: usize,
    targets: Vec<Target>,
    /// Of each target.
    bandwidths: Vec<Bandwidth>,
    machine: Machine,
}

/// Times every job on every backend. Rank zero gets the results, and the exit status.
pub fn bench(arguments: &BenchArguments, world: &World, launch: Instant) -> Result<(String, u8), Error> {
    let ranks = &*world.communicator();
    let read = || -> Result<_, Error> { Ok((arguments.repeats()?, cases::list(arguments, ranks.size())?)) };
    let (repeats, cases) = ranks.agree(read())?;
    let targets = targets::choose(arguments, world)?;

    // Whatever can be refused is, before any time is spent.
    let (mut inputs, mut first_backends) = (arguments.jobs.clone(), None);
    for case in &cases {
        let checked = check(case, &targets, json!(["bench", repeats, cases.len(), targets.len()]), world);
        let (job, backends) = checked.map_err(|error| match error {
            Error::Refused(refusal) if cases.len() > 1 => Refusal(format!("{}: {refusal}", case.name())).into(),
            other => other,
        })?;
        inputs.extend(job.info.inputs.into_iter().map(|input| input.file.path));
        first_backends.get_or_insert(backends);
    }
    let first_backends = first_backends.unwrap_or_default();
    let publisher = (ranks.rank() == 0).then(|| Publisher::new(&arguments.report, &inputs)).transpose();
    let publisher = ranks.agree(publisher.map_err(Error::from))?;
    Backend::announce(&first_backends);

    signals::catch();
    let bandwidths = first_backends.iter().map(|backend| Bandwidth::measure(&backend.queue, world));
    let bandwidths = bandwidths.collect::<Result<_, _>>()?;
    let bench = Bench { world, launch, repeats, targets, bandwidths, machine: machine::describe(world) };
    let (mut report, mut exit) = (BenchReport::default(), 0);
    for case in &cases {
        if !bench.measure(case, &mut report)? {
            let cause = signals::received().map_or("the time limit", signals::name);
            report.failures.push(format!("stopped by {cause} in {}; what came before is kept", case.name()));
            exit = Status::Interrupted.exit();
            break;
        }
    }
    let Some(publisher) = publisher else { return Ok((String::new(), exit)) };
    let (results, verdict) = publisher.publish(report);
    Ok((results, verdict.max(exit)))
}

/// Refuses what a run of `case` would, and opens its backends. The ranks must have the same `options`.
fn check(case: &Case, targets: &[Target], options: Value, world: &World) -> Result<(Job, Vec<Backend>), Error> {
    let ranks = &*world.communicator();
    let mut job = case.load_on(world)?;
    job.require_same_on(ranks, options)?;
    if job.info.goal.limit == 0 {
        let path = job.info.path.display();
        return Err(Refusal(format!("{path}: the job takes no step, so there is nothing to time")).into());
    }
    let backends = targets::open(targets, &mut job, world)?;
    ranks.agree(job.app.check())?;
    Ok((job, backends))
}

impl Bench<'_> {
    /// Adds the case's measurements and failures to `report`. False if it was interrupted.
    fn measure(&self, case: &Case, report: &mut BenchReport) -> Result<bool, Error> {
        let ranks = &*self.world.communicator();
        let mut job = case.load_on(self.world)?;
        let (backends, case_id) = (targets::open(&self.targets, &mut job, self.world)?, case.id(self.world)?);
        drop(job);

        // The backends take turns, so that a drift in the machine's speed touches all alike.
        let mut series: Vec<Option<Vec<Trial>>> = backends.iter().map(|_| Some(vec![])).collect();
        for _ in 0..=self.repeats {
            for (backend, slot) in backends.iter().zip(&mut series) {
                let Some(trials) = slot else { continue };
                if ranks.reduce::<Or>(signals::received().is_some())? {
                    return Ok(false);
                }
                match self.trial(case, backend, trials.first())? {
                    Ok(trial) => trials.push(trial),
                    Err(Stopped::Interrupted) => return Ok(false),
                    Err(Stopped::Failed(reason)) => {
                        report.failures.push(format!(
                            "{} failed on {}: {reason}",
                            case.name(),
                            label(backend.queue.device())
                        ));
                        *slot = None;
                    }
                }
            }
        }
        let job = case.load_on(self.world)?;
        for ((trials, backend), bandwidth) in series.into_iter().zip(&backends).zip(&self.bandwidths) {
            let Some((checked, timed)) = trials.as_deref().and_then(<[_]>::split_first) else { continue };
            let slowest = |seconds: fn(&Trial) -> f64| {
                timed.iter().map(|trial| ranks.reduce::<Max<f64>>(seconds(trial))).collect::<Result<Vec<_>, _>>()
            };
            let timing = Timing::of(slowest(|trial| trial.summary.seconds.solve)?);
            let (summary, work) = (&checked.summary, job.app.work(&checked.summary, job.info.precision));
            let roof = bandwidth.bus.filter(|_| work.crosses_bus).unwrap_or(bandwidth.memory);
            let per_second = |amount: f64| if timing.median > 0.0 { amount / timing.median } else { 0.0 };
            let measurement = Measurement {
                job: case.path.to_string_lossy().into(),
                settings: case.swept.join(", "),
                app: summary.app.into(),
                problem: summary.problem.clone(),
                precision: job.info.precision_name.into(),
                weak: case.is_weak,
                backend: summary.backend.into(),
                device: backend.queue.device().name.clone(),
                ranks: summary.ranks,
                threads: summary.threads,
                status: summary.status.name().into(),
                iterations: summary.iterations,
                setup: Timing::of(slowest(|trial| trial.summary.seconds.setup)?).median,
                rate: per_second(work.amount),
                unit: work.unit.into(),
                bandwidth: roof / 1e9,
                roofline_share: per_second(work.bytes) / roof,
                timing,
                comparisons: Default::default(),
                case_id: case_id.clone(),
                evidence: checked.evidence.clone(),
                job_text: job.info.resolved(),
                machine: self.machine.clone(),
            };
            if ranks.rank() == 0 {
                console::note(format_args!("{}: {}", measurement.name(), measurement.time_in_words()));
            }
            report.measurements.push(measurement);
        }
        Ok(true)
    }
}
