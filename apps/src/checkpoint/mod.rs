//! Saving a run, and taking it up again on any backend and ranks.

mod saved;

use ndarray::{CowArray, Ix2};
use oxsolve_kernels::Outcome;
use oxsolve_kernels::comm::Communicator;
use serde_json::{Map, Value};

use crate::formats::hdf5::Attribute;
use crate::formats::{Destination, seal};
use crate::model::{JobInfo, Position};
use crate::output::{Archive, ArchiveKind, History, NamedArray, Stream};
use crate::util::Error;
pub use saved::{Checkpoint, Completion, Saved, SavedHistory};

/// Writes a job's checkpoints.
pub struct Checkpoints<'a> {
    pub job: &'a JobInfo,
    pub ranks: &'a dyn Communicator,
    /// The settings that decide every iterate, by dotted key. Only a checkpoint with the same ones is taken up.
    pub definition: Map<String, Value>,
    /// Only rank zero has one.
    pub destination: Option<&'a Destination>,
}

impl Checkpoints<'_> {
    /// Replaces the checkpoint, or fails on every rank and leaves the last one. `ending` says how the run has ended, if it has.
    pub fn save(
        &self,
        state: State,
        position: Position,
        ending: Option<Outcome>,
        history: Option<&History>,
    ) -> Result<(), Error> {
        let mut attributes = vec![
            ("format_version", Attribute::Count(seal::FORMAT_VERSION)),
            ("problem", Attribute::Text(Value::from(self.definition.clone()).to_string())),
            ("iterations", Attribute::Count(position.iterations)),
            ("value", Attribute::Number(position.value)),
            ("solve_seconds", Attribute::Number(position.solve_seconds)),
        ];
        attributes.extend(state.scalars.as_ref().map(|scalars| ("state", Attribute::Text(scalars.to_string()))));
        // A run that has only reached its limit goes on if that is raised.
        let is_finished = ending.is_some_and(|outcome| outcome != Outcome::LimitReached);
        attributes.extend(is_finished.then_some(("finished", Attribute::Count(1))));

        let (State { solution, arrays, .. }, kind) = (state, ArchiveKind::Checkpoint { is_pending: ending.is_some() });
        let archive = Archive { job: self.job, solution, arrays, attributes, history, kind };
        let failure = archive.write(self.destination, self.ranks)?.err().zip(self.destination);
        let message = failure.map(|(error, to)| to.failure(error) + "; any earlier checkpoint is kept");
        self.ranks.agree(message.map_or(Ok(()), |message| Err(Error::Unsaved(message))))
    }

    /// Notes in the last checkpoint that the outputs are written.
    pub fn conclude(&self) {
        // If this fails, the next run only writes the outputs again.
        let _ = self.destination.map(|destination| destination.reopen().and_then(|file| seal::clear_pending(&file)));
    }
}

/// A solver's solution, and whatever else it needs to carry on with the same bits.
pub struct State<'a> {
    solution: Stream<'a>,
    arrays: Vec<NamedArray<'a>>,
    scalars: Option<Value>,
}

impl<'a> State<'a> {
    /// The solution alone, such as a [`Part`](crate::output::Part).
    pub fn new(solution: impl Into<Stream<'a>>) -> Self {
        Self { solution: solution.into(), arrays: vec![], scalars: None }
    }

    /// Adds an array, which [`Checkpoint::array`] finds by `name`. `shape` is that of the whole array, over all ranks.
    pub fn with_array(mut self, name: impl Into<String>, shape: &[usize], values: impl Into<Stream<'a>>) -> Self {
        self.arrays.push(NamedArray { name: name.into(), shape: shape.into(), values: values.into() });
        self
    }

    /// Adds a table that is on rank zero's host.
    pub fn with_table(mut self, name: &str, rows: CowArray<'a, f64, Ix2>) -> Self {
        self.arrays.push(NamedArray::on_host(name, rows));
        self
    }

    /// Adds a method's work vectors, all of one `shape`, for [`Checkpoint::vectors`].
    pub fn with_vectors(self, shape: &[usize], vectors: impl IntoIterator<Item = impl Into<Stream<'a>>>) -> Self {
        (0..).zip(vectors).fold(self, |state, (number, vector)| state.with_array(vector_name(number), shape, vector))
    }

    /// Adds an object of small values, which comes back as [`Checkpoint::scalars`].
    pub fn with_scalars(self, scalars: Value) -> Self {
        Self { scalars: Some(scalars), ..self }
    }
}

fn vector_name(number: usize) -> String {
    format!("state/{number}")
}
