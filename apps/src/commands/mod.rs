//! The commands, whatever the app.

mod backend;
mod bench;
mod check;
mod pause;
mod placement;
mod run;
mod slurm;
mod solve;
mod start;

pub use backend::devices;
pub use bench::{BenchArguments, bench, study};
pub use check::check;
pub use run::{Options, Start, run};

use serde_json::json;

use crate::app::Job;
use crate::config::Entry;
use crate::model::{Footprint, Summary};
use crate::util::Refusal;
use backend::Backend;

/// That of a run that has failed before its first iteration.
fn blank_summary(job: &Job, backend: &Backend, footprint: Footprint, ranks: usize) -> Summary {
    let device = backend.queue.device();
    Summary {
        app: job.info.app,
        problem: job.info.describe(),
        backend: device.backend,
        device: placement::label(device),
        ranks,
        partition: footprint.ranks,
        threads: device.threads,
        transfers: backend.queue.transfers(),
        result: json!({}),
        ..Summary::default()
    }
}

/// Splits `job` among `count` ranks. A split that cannot be made is blamed on the job's own, or else on the
/// `argument` that gave the count, or else on the size.
fn plan(job: &Job, count: usize, argument: Option<&Entry>) -> Result<Footprint, Refusal> {
    let blamed = job.info.run.partition.as_ref().map(|(_, place)| place).or(argument.map(|entry| &entry.place));
    job.app.footprint(count, &job.info.run).map_err(|error| blamed.unwrap_or(&job.info.layout.place).refuse(error))
}
