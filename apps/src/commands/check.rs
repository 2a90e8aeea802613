//! The `check` command.

use oxsolve_kernels::Bytes;

use super::backend::Backend;
use super::describe;
use crate::error::Error;
use crate::job::{Entry, Job};
use crate::output::Outputs;
use crate::{console, words};

/// MPI counts ranks in a C `int`.
const MAX_RANKS: usize = i32::MAX as usize;

/// Refuses what `run` would, and otherwise describes the job on `ranks`, by default one.
pub fn check(job: &Job, ranks: Option<&Entry>) -> Result<String, Error> {
    let count = ranks.map_or(Ok(1), |ranks| ranks.count(1..=MAX_RANKS))?;
    let blamed = ranks.map_or(job.app.grid().place, |ranks| ranks.place.clone());
    let footprint = job.app.footprint(count).map_err(|error| blamed.refuse(error))?;
    Outputs::probe(job)?;
    let backend = Backend::open(job, &footprint)?;
    let available = Bytes(backend.queue.available_memory()?.into());
    job.app.check()?;
    backend.announce();

    let device = backend.queue.device();
    let on_host = match footprint.host_bytes {
        bytes @ Bytes(1..) if device.separate_memory => format!(", and {bytes} on the host"),
        _ => String::new(),
    };
    let each = if count == 1 { "" } else { " a rank" };
    let partition = format!(
        "{} as {}; the largest block is {} interior points",
        words::counted(count as u64, "rank"),
        words::shape(&footprint.ranks),
        words::shape(&footprint.points)
    );
    Ok(console::table(&[
        ("job", format!("{} is valid", job.path.display())),
        ("problem", describe(job)),
        ("backend", backend.label()),
        ("memory", format!("{}{each}, of {available} available{on_host}", footprint.on(device))),
        ("partition", partition),
    ]))
}
