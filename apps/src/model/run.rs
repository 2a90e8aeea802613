//! The job's `[run]` table.

use std::array::from_fn;

use oxsolve_kernels::Choice;
use oxsolve_kernels::comm::MAX_RANKS;
use serde::Deserialize;

use super::{Decomposition, Layout};
use crate::config::{Count, Entry, Spanned, TimeLimit};
use crate::util::{Place, Refusal, not_built_in};

/// A number of threads. No node has more cores, and a slip such as `1e6` would exhaust the system.
pub type Threads = Count<1, 2048>;

/// The table as it is written.
#[derive(Default, Deserialize)]
pub struct RunTable {
    backend: Option<Entry>,
    threads: Option<Threads>,
    partition: Option<Entry>,
    gpu_aware_mpi: Option<Spanned<bool>>,
    time_limit: Option<TimeLimit>,
}

/// Where, and for how long, a job runs.
#[derive(Default)]
pub struct RunOptions {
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

impl RunOptions {
    /// Those of a job whose solution has this `layout`.
    pub fn new(table: RunTable, layout: &Layout) -> Result<Self, Refusal> {
        let partition = table.partition.filter(|entry| !entry.is_name("auto"));
        let gpu_aware_mpi = table.gpu_aware_mpi.filter(|wanted| wanted.value).map(|wanted| wanted.entry.place);
        match &gpu_aware_mpi {
            Some(place) if !cfg!(feature = "mpi") => Err(place.refuse(not_built_in("MPI", "mpi"))),
            _ => Ok(Self {
                backend: table.backend.as_ref().map_or(Ok(Choice::Auto), |entry| entry.one_of(&Choice::NAMES))?,
                backend_place: table.backend.map(|entry| entry.place),
                threads: table.threads.map(|Count(threads)| threads),
                partition: partition.map(|entry| read_partition(entry, layout)).transpose()?,
                gpu_aware_mpi,
                time_limit: table.time_limit,
            }),
        }
    }

    /// The ranks along each axis, with zero where that is to be chosen.
    pub fn ranks_per_axis<const D: usize>(&self) -> [usize; D] {
        let count = |axis: usize, counts: &[usize]| (axis + counts.len()).checked_sub(D).map_or(1, |own| counts[own]);
        from_fn(|axis| self.partition.as_ref().map_or(0, |(counts, _)| count(axis, counts)))
    }
}

fn read_partition(entry: Entry, layout: &Layout) -> Result<(Vec<usize>, Place), Refusal> {
    let axes = match layout.decomposition {
        Decomposition::Blocks => layout.shape.len(),
        Decomposition::Subdomains => 3,
        Decomposition::Rows => {
            return Err(entry.place.refuse("a matrix's rows are split by their nonzeros; remove this"));
        }
    };
    let wanted = format!("\"auto\", or a list of {axes} with the ranks along each axis, where 0 has that chosen");
    let counts = entry.list(axes..=axes, wanted)?.iter().map(|count| count.count(0..=MAX_RANKS));
    Ok((counts.collect::<Result<_, _>>()?, entry.place))
}
