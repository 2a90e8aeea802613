//! The commands, whatever the app.

mod backend;
mod check;
mod pause;
mod placement;
mod run;
mod solve;

pub use backend::devices;
pub use check::check;
pub use run::{Options, run};

use crate::app::{Footprint, Form, Grid};
use crate::error::Refusal;
use crate::job::{Entry, Job};
use crate::words;

/// The app, size and precision of `job`, in words.
fn describe(job: &Job) -> String {
    let Grid { form, shape, .. } = job.app.grid();
    let size = match (form, &shape[..]) {
        (Form::Vectors, &[rows]) => words::counted(rows as u64, "row"),
        (Form::Vectors, &[rows, columns]) => {
            format!("{}, {columns} right-hand sides", words::counted(rows as u64, "row"))
        }
        (Form::Atoms, _) => words::counted(shape[0] as u64, "atom"),
        _ => words::shape(&shape),
    };
    format!("{}, {size}, {}", job.kind.name, job.precision.name(job.kind))
}

/// Splits `job` among `count` ranks. A split that cannot be made is blamed on the job's own, or else on the
/// `argument` that gave the count, or else on the size.
fn plan(job: &Job, count: usize, argument: Option<&Entry>) -> Result<Footprint, Refusal> {
    let blamed = job.run.partition.as_ref().map(|(_, place)| place).or(argument.map(|entry| &entry.place));
    job.app.footprint(count, &job.run).map_err(|error| blamed.unwrap_or(&job.app.grid().place).refuse(error))
}
