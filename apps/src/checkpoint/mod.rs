//! Saving a run, and taking it up again on any backend and ranks.

mod request;
mod saved;
mod seal;

use std::fs::File;
use std::io;
use std::path::Path;

use oxsolve_kernels::comm::Communicator;
use serde_json::{Map, Value};

pub use request::{KEYS, Request};
pub use saved::{Contents, Saved};

use crate::error::Error;
use crate::hdf5::Attribute;
use crate::job::Job;
use crate::output::{Archive, Destination, History, Part};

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
    pub ranks: &'a dyn Communicator,
    /// See [`Job::definition`].
    pub definition: Map<String, Value>,
    /// On rank zero.
    pub destination: Option<&'a Destination>,
}

impl Checkpoints<'_> {
    /// Replaces the checkpoint, or fails on every rank and leaves the last one.
    pub fn save_field(
        &self,
        position: Position,
        state: Option<Value>,
        part: Part,
        history: Option<&mut History>,
    ) -> Result<(), Error> {
        let written = part.collect(self.ranks, &self.job.app.grid().shape, |solution| {
            self.replace(position, state, |archive, path, file| {
                Archive { history, state: Some(solution), ..archive }
                    .write(path, file, &mut |visit| solution.for_each_block(visit))
            })
        })?;
        self.ranks.agree(written.unwrap_or(Ok(())))
    }

    /// Has `fill` write a new checkpoint, and seals it. It does nothing but on rank zero.
    pub fn replace(
        &self,
        position: Position,
        state: Option<Value>,
        fill: impl FnOnce(Archive, &Path, &File) -> io::Result<()>,
    ) -> Result<(), Error> {
        let Some(destination) = self.destination else { return Ok(()) };
        let mut attributes = vec![
            ("format_version", Attribute::Count(FORMAT_VERSION)),
            ("problem", Attribute::Text(Value::from(self.definition.clone()).to_string())),
            ("iterations", Attribute::Count(position.iterations)),
            ("value", Attribute::Number(position.value)),
            ("solve_seconds", Attribute::Number(position.solve_seconds)),
        ];
        attributes.extend(state.map(|state| ("state", Attribute::Text(state.to_string()))));
        let archive = Archive { job: self.job, user_block: seal::BYTES, attributes, history: None, state: None };
        let outcome = destination.write_at(|path, file| fill(archive, path, file).and_then(|()| seal::apply(file)));
        outcome
            .map_err(|error| Error::Failed(format!("{}; any earlier checkpoint is kept", destination.failure(error))))
    }
}
