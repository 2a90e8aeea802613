//! Saving a run, and taking it up again on any backend and ranks.

mod request;
mod saved;
mod seal;

use oxsolve_kernels::comm::Communicator;
use serde_json::{Map, Value};

pub use request::{KEYS, Request};
pub use saved::{Contents, Saved};

use crate::app::Solver;
use crate::error::Error;
use crate::hdf5::Attribute;
use crate::job::Job;
use crate::output::{Archive, Destination, History};

/// Raised whenever a checkpoint's contents change their meaning. Every earlier version must still open.
const FORMAT_VERSION: u64 = 1;

/// How far a run has got, over all of its starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub iterations: u64,
    /// The monitored value of the last iteration.
    pub value: f64,
    pub solve_seconds: f64,
}

/// Writes a job's checkpoints.
pub struct Checkpoints<'a> {
    pub job: &'a Job,
    /// See [`Job::definition`].
    pub definition: Map<String, Value>,
    /// On rank zero.
    pub destination: Option<&'a Destination>,
}

impl Checkpoints<'_> {
    /// Replaces the checkpoint, or fails on every rank and leaves the last one.
    pub fn save(
        &self,
        ranks: &dyn Communicator,
        position: Position,
        solver: &dyn Solver,
        history: Option<&mut History>,
    ) -> Result<(), Error> {
        let state = solver.state()?;
        let written = solver.solution()?.collect(ranks, &self.job.app.grid().shape, |solution| {
            let destination = self.destination.expect("rank zero has the outputs");
            let mut attributes = vec![
                ("format_version", Attribute::Count(FORMAT_VERSION)),
                ("problem", Attribute::Text(Value::from(self.definition.clone()).to_string())),
                ("iterations", Attribute::Count(position.iterations)),
                ("value", Attribute::Number(position.value)),
                ("solve_seconds", Attribute::Number(position.solve_seconds)),
            ];
            attributes.extend(state.map(|state| ("state", Attribute::Text(state.to_string()))));
            let archive =
                Archive { job: self.job, user_block: seal::BYTES, attributes, history, state: Some(solution) };
            let outcome = destination.write_at(|path, file| {
                archive.write(path, file, &mut |visit| solution.for_each_block(visit))?;
                seal::apply(file)
            });
            destination.describe(outcome).map_err(|failure| format!("{failure}; any earlier checkpoint is kept"))
        })?;
        ranks.agree(written.transpose().map(drop).map_err(Error::Failed))
    }
}
