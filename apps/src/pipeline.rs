//! The `pipeline` app.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use oxsolve_kernels::Bytes;
use oxsolve_kernels::backend::MAX_QUEUES;
use oxsolve_solvers::pipeline::{Mode, Problem, RoundTrip};
use oxsolve_solvers::{Progress, Queue, Real, Report, Stop};
use serde_json::{Value, json};

use crate::app::{App, AppKind, Findings, Footprint, Form, Goal, Grid, Input, Ranks, Show, Solver};
use crate::error::{Error, Refusal};
use crate::job::{Entry, Key, Place, Run, read_shape};
use crate::output::Part;
use crate::precision::Precision;
use crate::summary::Summary;
use crate::work::{Likeness, Work};

const MODES: [(&str, Mode); 3] = [("async", Mode::Async), ("blocking", Mode::Blocking), ("sloshing", Mode::Sloshing)];

/// The app's entry in the list of apps.
pub const KIND: AppKind = AppKind {
    name: "pipeline",
    keys: &[Key::value("length"), Key::value("chunk"), Key::value("mode"), Key::value("queues")],
    free_keys: &[],
    default_precision: Precision::F64,
    lower_precision: "f32",
    template: include_str!("../../configs/pipeline.toml"),
    read,
};

fn read(table: &Entry, precision: Precision) -> Result<Box<dyn App>, Refusal> {
    let length = table.required("length", "add the number of elements, as in length = 1e7")?;
    let mut problem = Problem::new(read_shape(length, std::slice::from_ref(length), 1)?[0]);
    problem.chunk = table.optional("chunk", read_chunk)?.flatten();
    problem.mode = table.optional("mode", |mode| mode.one_of(&MODES))?.unwrap_or(problem.mode);
    problem.queues = table.optional("queues", |queues| queues.count(1..=MAX_QUEUES - 1))?.unwrap_or(problem.queues);
    let place = length.place.clone();
    Ok(match precision {
        Precision::F32 => Box::new(Driver::<f32> { problem, place, float: PhantomData }),
        Precision::F64 => Box::new(Driver::<f64> { problem, place, float: PhantomData }),
    })
}

fn read_chunk(entry: &Entry) -> Result<Option<usize>, Refusal> {
    if entry.is_name("auto") {
        return Ok(None);
    }
    entry
        .count(1..=usize::MAX)
        .map(Some)
        .map_err(|_| entry.unknown_name("\"auto\" or a whole number of at least 1", ["auto"]))
}

struct Driver<T> {
    problem: Problem,
    /// Of the length.
    place: Place,
    float: PhantomData<T>,
}

impl<T: Real> App for Driver<T> {
    fn grid(&self) -> Grid {
        Grid {
            form: Form::Stream,
            shape: vec![self.problem.length],
            place: self.place.clone(),
            spacing: vec![1.0],
            origin: vec![0.0],
            axis_names: &["i"],
            quantity: "b",
        }
    }

    fn goal(&self) -> Goal {
        Goal { quantity: "elements", quantity_in_words: "elements", tolerance: None, limit: u64::MAX }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        Vec::new()
    }

    fn settings(&self, _: Show) -> Value {
        let Problem { length, chunk, mode, queues, .. } = self.problem;
        let mode = MODES.iter().find(|(_, known)| *known == mode).map(|(name, _)| name);
        json!({"length": length, "chunk": chunk.map_or(json!("auto"), Value::from), "mode": mode, "queues": queues})
    }

    fn footprint(&self, ranks: usize, run: &Run) -> oxsolve_solvers::Result<Footprint> {
        let (footprint, mut share) = (Footprint::new([self.problem.length], ranks, run, |_| Bytes(0))?, self.problem);
        share.length = footprint.points[0];
        Ok(Footprint { host_bytes: share.host_bytes::<T>(), staging_bytes: share.device_bytes::<T>(), ..footprint })
    }

    fn work(&self, _: &Summary) -> Work {
        let bytes = 2.0 * self.problem.length as f64 * size_of::<T>() as f64;
        Work { unit: "GB/s", amount: bytes / 1e9, bytes }
    }

    fn likeness(&self) -> Likeness {
        Likeness::Rounding
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        Some(("pipeline.length", self.problem.length.saturating_mul(factor).into()))
    }

    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let trip = RoundTrip::<T>::on_ranks(queue, &self.problem, ranks.split());
        Ok(Box::new(trip.map_err(|error| Error::before_solving(error, &self.place))?))
    }
}

impl<T: Real> Solver for RoundTrip<T> {
    fn iterations(&self) -> Option<u64> {
        Some(self.plan().chunks as u64)
    }

    fn solve(&mut self, _: Stop, progress: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<Report, Error> {
        Ok(self.run(progress)?)
    }

    fn findings(&self, _: Report, _seconds: f64) -> Result<Findings, Error> {
        let result = json!({"sum": self.sum()?, "max_error": self.max_error()?, "chunk": self.plan().chunk});
        Ok(Findings { result, ..Findings::default() })
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_slice(self.result(), self.domain().block().start()[0]))
    }
}
