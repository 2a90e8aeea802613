//! The `himeno` app: the Himeno benchmark, a 19-point Jacobi solver for pressure.

use std::marker::PhantomData;

use oxsolve_kernels::comm::OneProcess;
use oxsolve_solvers::himeno::{ARRAYS, Coefficients, Himeno, Problem, SIZES};
use oxsolve_solvers::{Data, Queue, Real, Report, Stop};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::{App, AppTable, FileRef, OnProgress, Ranks, ShowFile, Solver};
use crate::checkpoint::Checkpoint;
use crate::config::{Entry, Iterations, Precision, Spanned, job_value, read_shape};
use crate::formats::fields::{FieldEntry, Source};
use crate::formats::hdf5;
use crate::model::{Agreement, Footprint, Goal, Input, Layout, Results, RunOptions, Summary, Work, cost};
use crate::output::Part;
use crate::util::{Error, Place, Refusal};

job_value! {
    Size([usize; 3]) = read_size;
}

/// The job's `[himeno]` table.
#[derive(Deserialize)]
#[serde(expecting = "add one, as in size = \"M\"")]
pub struct Table {
    size: Spanned<Size>,
    iterations: Option<Iterations>,
    coefficients: Option<Entry>,
    initial: Option<FieldEntry>,
    overlap: Option<bool>,
}

/// The pressure may also be that of an earlier result.
const PRESSURE_NAMES: [&str; 2] = ["p", "pressure"];

/// What the arrays hold.
#[derive(Clone, Debug)]
enum Arrays {
    Standard,
    Variable,
    /// The datasets of one HDF5 file.
    File(Vec<Source>),
}

/// What the table says, with defaults filled in.
struct HimenoApp<T> {
    size: [usize; 3],
    size_place: Place,
    arrays: Arrays,
    /// It replaces the pressure inside the boundary.
    initial: Option<Source>,
    iterations: u64,
    overlap: bool,
    float: PhantomData<T>,
}

impl<T: Real> HimenoApp<T> {
    pub fn new(table: Table) -> Result<Self, Refusal> {
        let (size, precision) = (table.size.value.0, Precision::of::<T>());
        let initial = table.initial.map(|entry| Source::read(&entry, &["initial", "pressure", "p"], &size, precision));
        Ok(Self {
            size,
            size_place: table.size.entry.place,
            arrays: table.coefficients.map_or(Ok(Arrays::Standard), |entry| read_arrays(&entry, size, precision))?,
            initial: initial.transpose()?,
            iterations: table.iterations.map_or(100, |count| count.0),
            overlap: table.overlap.unwrap_or(true),
            float: PhantomData,
        })
    }

    /// Points the solver's complaint at the key that caused it.
    fn blame(&self, error: oxsolve_solvers::Error) -> Error {
        match (&error, &self.arrays) {
            (oxsolve_solvers::Error::Problem { setting, .. }, Arrays::File(sources)) if *setting != "size" => {
                Error::before_solving(error, &sources[0].file.place)
            }
            _ => Error::before_solving(error, &self.size_place),
        }
    }

    /// Opens the job's file, if it has one.
    fn problem(&self) -> Result<Problem<'static>, Refusal> {
        let mut problem = Problem::new(self.size);
        problem.coefficients = match &self.arrays {
            Arrays::Standard => Coefficients::Standard,
            Arrays::Variable => Coefficients::Variable,
            Arrays::File(sources) => {
                let opened = sources.iter().map(|source| source.open().map(Data::from));
                let opened: Vec<Data> = opened.collect::<Result<_, _>>()?;
                Coefficients::Given(opened.try_into().expect("there is a source for each array"))
            }
        };
        Ok(problem)
    }
}

fn read_size(entry: &Entry) -> Result<[usize; 3], Refusal> {
    if let Some(&(_, size)) = SIZES.iter().find(|(name, _)| entry.is_name(name)) {
        return Ok(size);
    }
    let names = SIZES.iter().map(|size| size.0).collect::<Vec<_>>().join(", ");
    let forms = format!("{names}, or [ni, nj, nk] with the boundary");
    let shape = read_shape(entry, entry.list(3..=3, forms)?, 3)?;
    Ok(std::array::from_fn(|axis| shape[axis]))
}

fn read_arrays(entry: &Entry, size: [usize; 3], precision: Precision) -> Result<Arrays, Refusal> {
    if entry.file().is_ok_and(|file| hdf5::is_named(&file)) {
        let source = |name: &'static str| {
            let names = if name == PRESSURE_NAMES[0] { &PRESSURE_NAMES[..] } else { &[name] };
            Source::read(&entry.parse()?, names, &size, precision).map(Source::by_name_only)
        };
        return ARRAYS.into_iter().map(source).collect::<Result<_, _>>().map(Arrays::File);
    }
    let names = [("standard", Arrays::Standard), ("variable", Arrays::Variable)];
    let wanted = "\"standard\", \"variable\" or the name of an .h5 file";
    entry.one_of(&names).map_err(|_| entry.unknown_name(wanted, names.map(|(name, _)| name)))
}

impl AppTable for Table {
    const NAME: &str = "himeno";
    const STARTER: &str = include_str!("../../../../configs/himeno.toml");
    const FREE_KEYS: &[&str] = &["iterations", "overlap"];
    const DEFAULT_PRECISION: Precision = Precision::F32;

    fn into_app<T: Real>(self, _: &Entry) -> Result<Box<dyn App>, Refusal> {
        Ok(Box::new(HimenoApp::<T>::new(self)?))
    }
}

impl<T: Real> App for HimenoApp<T> {
    fn layout(&self) -> Layout {
        Layout::of_field("pressure", &self.size, &self.size_place)
    }

    fn goal(&self) -> Goal {
        Goal { quantity: "gosa", quantity_in_words: "gosa", tolerance: None, limit: self.iterations, end: None }
    }

    fn inputs(&self) -> Vec<Input> {
        let Self { arrays, initial, .. } = self;
        let coefficients = if let Arrays::File(sources) = arrays { Some(Input::of(&sources[0])) } else { None };
        coefficients.into_iter().chain(initial.iter().map(Input::of_start)).collect()
    }

    fn settings(&self, show: ShowFile) -> Value {
        let Self { size, ref arrays, ref initial, iterations, overlap, .. } = *self;
        let coefficients = match arrays {
            Arrays::Standard => json!("standard"),
            Arrays::Variable => json!("variable"),
            Arrays::File(sources) => show(FileRef::Fields(sources)),
        };
        let initial = initial.as_ref().map(|source| show(source.into()));
        json!({"size": size, "iterations": iterations, "coefficients": coefficients, "initial": initial, "overlap": overlap})
    }

    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        Footprint::new(Problem::new(self.size).interior()?, ranks, run, Himeno::<T>::bytes_needed)
    }

    fn work(&self, summary: &Summary, _: Precision) -> Work {
        let (sweeps, interior) = (summary.iterations as f64, cost::volume(&self.size.map(|length| length - 2)));
        let amount = sweeps * Problem::new(self.size).flops_per_iteration() / 1e9;
        Work::new("GFLOP/s", amount, sweeps * interior * ((ARRAYS.len() + 1) * size_of::<T>()) as f64)
    }

    fn agreement(&self) -> Agreement {
        Agreement::Bits
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        let interior = cost::grown(&self.size.map(|length| length - 2), factor);
        Some(("himeno.size", interior.iter().map(|length| length.saturating_add(2)).collect()))
    }

    fn check(&self) -> Result<(), Error> {
        self.initial.iter().try_for_each(|source| source.checksum(&OneProcess).map(drop))?;
        self.problem()?.check::<T>().map_err(|error| self.blame(error))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let problem = ranks.communicator.agree(self.problem().map_err(Error::from))?;
        let split = ranks.split().overlap(self.overlap);
        let mut himeno = Himeno::<T>::on_ranks(queue, &problem, split).map_err(|error| self.blame(error))?;
        if let Some(source) = &self.initial {
            let pressure = source.open_on(&*ranks.communicator)?;
            himeno.restore(0, &pressure.into()).map_err(|error| Error::before_solving(error, &source.file.place))?;
        }
        Ok(Box::new(Benchmark { himeno, flops_per_iteration: problem.flops_per_iteration() }))
    }
}

struct Benchmark<T: Real> {
    himeno: Himeno<T>,
    flops_per_iteration: f64,
}

impl<T: Real> Solver for Benchmark<T> {
    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        Ok(self.himeno.restore(saved.position.iterations, &saved.solution()?.into())?)
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        Ok(self.himeno.run(stop, progress)?)
    }

    fn results(&self, report: Report, seconds: f64) -> Result<Results, Error> {
        let gflops = self.flops_per_iteration * report.iterations as f64 / seconds / 1e9;
        Ok(Results::new(json!({"gosa": report.value, "sum": self.himeno.sum()?, "gflops": gflops})))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.himeno.pressure()?, self.himeno.owned().start()))
    }
}
