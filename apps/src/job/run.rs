//! The job's `[run]` table.

use oxsolve_kernels::Choice;
use oxsolve_kernels::comm::MAX_RANKS;

use super::time_limit::TimeLimit;
use super::{Entry, Key, Place};
use crate::app::{Form, Grid};
use crate::error::{Refusal, not_built_in};

/// More than any one node has cores; a slip such as `1e6` would exhaust the system.
const MAX_THREADS: usize = 2048;

/// The keys of the table.
pub const KEYS: &[Key] = &[
    Key::value("backend"),
    Key::value("threads"),
    Key::value("partition"),
    Key::value("gpu_aware_mpi"),
    Key::value("time_limit"),
];

const BACKENDS: [(&str, Choice); 4] =
    [("auto", Choice::Auto), ("serial", Choice::Serial), ("cpu", Choice::Cpu), ("cuda", Choice::Cuda)];

/// Where, and for how long, a job runs.
#[derive(Default)]
pub struct Run {
    pub backend: Choice,
    /// Where the backend was chosen, if it was.
    pub backend_place: Option<Place>,
    pub threads: Option<usize>,
    /// The ranks along each axis, or zero to have that chosen.
    pub partition: Option<(Vec<usize>, Place)>,
    /// Where that was asked for, if it was.
    pub gpu_aware_mpi: Option<Place>,
    pub time_limit: Option<TimeLimit>,
}

impl Run {
    /// Reads the table of a job whose solution is `grid`.
    pub fn read(table: &Entry, grid: &Grid) -> Result<Self, Refusal> {
        let backend = table.optional("backend", |entry| entry.one_of(&BACKENDS))?;
        Ok(Self {
            backend: backend.unwrap_or_default(),
            backend_place: table.get("backend").map(|entry| entry.place.clone()),
            threads: table.optional("threads", Self::read_threads)?,
            partition: table.optional("partition", |entry| read_partition(entry, grid))?.flatten(),
            gpu_aware_mpi: table.optional("gpu_aware_mpi", |entry| read_gpu_aware(entry, grid))?.flatten(),
            time_limit: table.optional("time_limit", TimeLimit::read)?,
        })
    }

    pub fn read_threads(entry: &Entry) -> Result<usize, Refusal> {
        entry.count(1..=MAX_THREADS)
    }

    /// The name of the backend that was asked for.
    pub fn backend_name(&self) -> &'static str {
        BACKENDS.iter().find(|(_, choice)| *choice == self.backend).map_or("auto", |(name, _)| name)
    }
}

fn read_partition(entry: &Entry, grid: &Grid) -> Result<Option<(Vec<usize>, Place)>, Refusal> {
    if entry.is_name("auto") {
        return Ok(None);
    } else if grid.form == Form::Vectors {
        return Err(entry.place.refuse("a matrix's rows are split by their nonzeros; remove this"));
    }
    let axes = if grid.form == Form::Atoms { 3 } else { grid.shape.len() };
    let wanted = format!("\"auto\", or a list of {axes} with the ranks along each axis, where 0 has that chosen");
    let counts = entry.list(axes..=axes, wanted)?.iter().map(|count| count.count(0..=MAX_RANKS));
    Ok(Some((counts.collect::<Result<_, _>>()?, entry.place.clone())))
}

fn read_gpu_aware(entry: &Entry, grid: &Grid) -> Result<Option<Place>, Refusal> {
    match entry.flag()? {
        true if !cfg!(feature = "mpi") => Err(entry.place.refuse(not_built_in("MPI", "mpi"))),
        true if grid.form == Form::Atoms => Err(entry.place.refuse("atoms travel through the host; remove this")),
        wanted => Ok(wanted.then(|| entry.place.clone())),
    }
}
