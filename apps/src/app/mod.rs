//! What an app implements, and the job that joins one to the tables that all apps share.
//!
//! An app is three types. Its [`AppTable`] is what the job says. Its [`App`] is the checked problem, of which nothing is
//! allocated yet. Its [`Solver`] is one rank's part of that problem, in a backend's memory.

mod job;
mod solver;

use std::sync::Arc;

use oxsolve_kernels::comm::{Communicator, Split};
use oxsolve_kernels::{Queue, Real};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::{Entry, Key, NamedFile, Precision, keys_of};
use crate::formats::fields::Source;
use crate::model::{Agreement, Footprint, Goal, Input, Layout, RunOptions, Summary, Work, cost};
use crate::util::{Error, Refusal};
pub use job::{Job, find_app};
pub use solver::{Ending, OnProgress, Solver};

/// An app's table in a job. Its fields are the table's keys.
pub trait AppTable: DeserializeOwned {
    /// The value of `app`, and the name of the table.
    const NAME: &str;
    /// The job that `oxsolve new` prints.
    const STARTER: &str;
    /// The keys that change no iterate, and so may differ when a job resumes.
    const FREE_KEYS: &[&str] = &[];
    /// The free keys by which benchmarks tell problems apart all the same.
    const TIMED_KEYS: &[&str] = &[];
    const DEFAULT_PRECISION: Precision = Precision::F64;
    /// What jobs call [`Precision::F32`].
    const LOWER_PRECISION: &str = "f32";

    /// Checks the keys against each other, for a solve in `T`. `entry` is the table as it was written, with each key's place.
    fn into_app<T: Real>(self, entry: &Entry) -> Result<Box<dyn App>, Refusal>;

    /// The same on `ranks` that all have this table and call it together, so that they can share the reading of a file.
    fn into_app_on<T: Real>(self, entry: &Entry, _ranks: &Arc<dyn Communicator>) -> Result<Box<dyn App>, Refusal> {
        self.into_app::<T>(entry)
    }
}

/// An [`AppTable`] as a value, for the list of apps.
pub struct AppKind {
    pub name: &'static str,
    pub starter: &'static str,
    free_keys: &'static [&'static str],
    pub timed_keys: &'static [&'static str],
    default_precision: Precision,
    lower_precision: &'static str,
    keys: fn() -> Vec<Key>,
    read: ReadTable,
}

type ReadTable = fn(&Entry, Precision, &Arc<dyn Communicator>) -> Result<Box<dyn App>, Refusal>;

impl AppKind {
    pub const fn of<A: AppTable>() -> Self {
        Self {
            name: A::NAME,
            starter: A::STARTER,
            free_keys: A::FREE_KEYS,
            timed_keys: A::TIMED_KEYS,
            default_precision: A::DEFAULT_PRECISION,
            lower_precision: A::LOWER_PRECISION,
            keys: keys_of::<A>,
            read: |entry, precision, ranks| match precision {
                Precision::F32 => entry.parse::<A>()?.into_app_on::<f32>(entry, ranks),
                Precision::F64 => entry.parse::<A>()?.into_app_on::<f64>(entry, ranks),
            },
        }
    }
}

/// A problem as its job describes it.
pub trait App {
    /// The solution's name and shape, and the outputs that it offers.
    fn layout(&self) -> Layout;

    /// When the iteration ends.
    fn goal(&self) -> Goal;

    /// The app's table with its defaults written out, as an object. `show` gives what stands for a file in it.
    fn settings(&self, show: ShowFile) -> Value;

    /// The memory that the solver allocates on the fullest of so many `ranks`, and that rank's share.
    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint>;

    /// Reads the inputs and builds this rank's solver.
    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error>;

    /// Finds whatever [`set_up`](Self::set_up) would refuse, without allocating the problem.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// The files that the job reads.
    fn inputs(&self) -> Vec<Input> {
        vec![]
    }

    /// The files that the app's own table has it write.
    fn further_outputs(&self) -> Vec<NamedFile> {
        vec![]
    }

    /// The settings that decide the iterates. Free keys may be among them, and are ignored.
    ///
    /// Checkpoints are compared by these, so a key that is added later must be null while it has its default.
    fn definition(&self, show: ShowFile) -> Value {
        self.settings(show)
    }

    /// The settings by which benchmarks know the problem, without its files. Saved ones depend on every key and default.
    fn benchmark_settings(&self) -> Value {
        self.settings(&mut |_| Value::Null)
    }

    /// What the solve of `summary` did, for a benchmark's rate. By default each iteration reads and writes the solution.
    fn work(&self, summary: &Summary, precision: Precision) -> Work {
        let updates = cost::volume(&self.layout().shape) * summary.iterations as f64;
        Work::new("G updates/s", updates / 1e9, updates * 2.0 * precision.bytes() as f64)
    }

    /// How closely a benchmark expects two backends to agree.
    fn agreement(&self) -> Agreement {
        Agreement::Rounding
    }

    /// For weak scaling: the key and the value that make the problem `factor` times as large.
    fn grown(&self, _factor: usize) -> Option<(&'static str, Value)> {
        None
    }
}

/// Gives what stands for a file in an app's settings: its path, or its checksum.
pub type ShowFile<'a> = &'a mut dyn FnMut(FileRef) -> Value;

/// A file in an app's settings.
#[derive(Clone, Copy)]
pub enum FileRef<'a> {
    /// The fields of one file.
    Fields(&'a [Source]),
    /// A file that has been read, and the checksum of what it held.
    Read(&'a NamedFile, u32),
    Output(&'a NamedFile),
}

impl<'a> From<&'a Source> for FileRef<'a> {
    fn from(source: &'a Source) -> Self {
        Self::Fields(std::slice::from_ref(source))
    }
}

/// The ranks that share a job.
pub struct Ranks<'a> {
    pub communicator: Arc<dyn Communicator>,
    pub run: &'a RunOptions,
}

impl Ranks<'_> {
    /// How to split a grid among them.
    pub fn split<const D: usize>(&self) -> Split<D> {
        let split = Split::new(self.communicator.clone()).gpu_aware(self.run.gpu_aware_mpi.is_some());
        split.ranks_per_axis(self.run.ranks_per_axis())
    }
}
