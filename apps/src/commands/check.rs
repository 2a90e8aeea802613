//! The `check` command.

use oxsolve_kernels::Bytes;
use oxsolve_kernels::comm::{MAX_RANKS, World};
use serde_json::json;

use super::backend::Backend;
use super::placement::{Placement, label};
use super::plan;
use crate::app::Job;
use crate::config::Entry;
use crate::model::Decomposition;
use crate::output::Outputs;
use crate::util::{Error, console, words};

/// Refuses what `run` would, and otherwise describes the job on `ranks`, by default those that are running.
pub fn check(job: &Job, ranks: Option<&Entry>, world: &World) -> Result<String, Error> {
    let running = &*world.communicator();
    let count = ranks.map_or(Ok(running.size()), |ranks| ranks.count(1..=MAX_RANKS))?;
    job.require_same_on(running, json!(["check", count]))?;
    let footprint = plan(job, count, ranks)?;
    Outputs::probe_on(running, &job.info)?;
    let backend = Backend::open(job, &footprint, world)?;
    let available = Bytes(backend.queue.available_memory()?.into());
    running.agree(job.app.check())?;
    // What the inputs hold may call for more memory than their sizes do.
    let footprint = plan(job, count, ranks)?;
    Placement::survey(world, &backend.queue)?.admit(job, &footprint, running)?;
    Backend::announce(std::slice::from_ref(&backend));

    let device = backend.queue.device();
    let on_host = match footprint.host_bytes {
        bytes @ Bytes(1..) if device.separate_memory => format!(", and {bytes} on the host"),
        _ => String::new(),
    };
    let each = if count == 1 { "" } else { " a rank" };
    let (ranks, share) = (words::counted(count as u64, "rank"), words::shape(&footprint.points));
    let grid = words::shape(&footprint.ranks);
    let partition = match job.info.layout.decomposition {
        Decomposition::Rows => format!("{ranks} with about {share} rows each, split by their nonzeros"),
        Decomposition::Subdomains => {
            format!("{ranks} as {grid}, with about {share} atoms each")
        }
        Decomposition::Blocks => {
            format!("{ranks} as {grid}; the largest block is {share} interior points")
        }
    };
    Ok(console::table(&[
        ("job", format!("{} is valid", job.info.path.display())),
        ("problem", job.info.describe()),
        ("backend", label(device)),
        ("memory", format!("{}{each}, of {available} available{on_host}", footprint.on(device))),
        ("partition", partition),
    ]))
}
