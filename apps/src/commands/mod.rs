//! The commands, whatever the app.

mod backend;
mod check;
mod run;

pub use backend::devices;
pub use check::check;
pub use run::run;

use crate::job::Job;
use crate::words;

/// The app, size and precision of `job`, in words.
fn describe(job: &Job) -> String {
    format!("{}, {}, {}", job.kind.name, words::shape(&job.app.grid().shape), job.precision.name())
}
