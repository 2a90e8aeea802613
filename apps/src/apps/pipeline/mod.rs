//! The `pipeline` app: an array's round trip through the device, in chunks that overlap.

use std::marker::PhantomData;

use oxsolve_kernels::Bytes;
use oxsolve_kernels::backend::MAX_QUEUES;
use oxsolve_solvers::pipeline::{Mode, Problem, RoundTrip};
use oxsolve_solvers::{Queue, Real, Report, Stop};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::{App, AppTable, OnProgress, Ranks, ShowFile, Solver};
use crate::checkpoint::Checkpoint;
use crate::config::{AutoCount, Count, Entry, Precision, Spanned, job_value, name_of, read_shape};
use crate::model::{Footprint, Goal, Layout, Results, RunOptions, Summary, Work};
use crate::output::{Column, Part};
use crate::util::{Error, Place, Refusal};

const MODES: [(&str, Mode); 3] = [("async", Mode::Async), ("blocking", Mode::Blocking), ("sloshing", Mode::Sloshing)];

job_value! {
    Length(usize) = |entry| Ok(read_shape(entry, std::slice::from_ref(entry), 1)?[0]);
    ModeName(Mode) = |entry| entry.one_of(&MODES);
}

/// The job's `[pipeline]` table.
#[derive(Deserialize)]
#[serde(expecting = "add the number of elements, as in length = 1e7")]
pub struct Table {
    length: Spanned<Length>,
    #[serde(default)]
    chunk: AutoCount,
    mode: Option<ModeName>,
    queues: Option<Count<1, { MAX_QUEUES - 1 }>>,
}

impl AppTable for Table {
    const NAME: &str = "pipeline";
    const STARTER: &str = include_str!("../../../../configs/pipeline.toml");

    fn into_app<T: Real>(self, _: &Entry) -> Result<Box<dyn App>, Refusal> {
        let mut problem = Problem::new(self.length.value.0);
        problem.chunk = self.chunk.0;
        problem.mode = self.mode.map_or(problem.mode, |mode| mode.0);
        problem.queues = self.queues.map_or(problem.queues, |queues| queues.0);
        Ok(Box::new(PipelineApp::<T> { problem, place: self.length.entry.place, float: PhantomData }))
    }
}

struct PipelineApp<T> {
    problem: Problem,
    /// Where the length was written.
    place: Place,
    float: PhantomData<T>,
}

impl<T: Real> App for PipelineApp<T> {
    fn layout(&self) -> Layout {
        let mut layout = Layout::of_field("b", &[self.problem.length], &self.place);
        (layout.outputs.history, layout.outputs.checkpoints) = (None, false);
        layout
    }

    fn goal(&self) -> Goal {
        Goal { quantity: "elements", quantity_in_words: "elements", tolerance: None, limit: u64::MAX, end: None }
    }

    fn settings(&self, _: ShowFile) -> Value {
        let Problem { length, chunk, mode, queues, .. } = self.problem;
        let mode = name_of(mode, &MODES);
        json!({"length": length, "chunk": chunk.map_or(json!("auto"), Value::from), "mode": mode, "queues": queues})
    }

    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        let (footprint, mut share) = (Footprint::new([self.problem.length], ranks, run, |_| Bytes(0))?, self.problem);
        share.length = footprint.points[0];
        Ok(Footprint { host_bytes: share.host_bytes::<T>(), staging_bytes: share.device_bytes::<T>(), ..footprint })
    }

    fn work(&self, _: &Summary, _: Precision) -> Work {
        let bytes = 2.0 * self.problem.length as f64 * size_of::<T>() as f64;
        Work { crosses_bus: true, ..Work::new("GB/s", bytes / 1e9, bytes) }
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        Some(("pipeline.length", self.problem.length.saturating_mul(factor).into()))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let trip = RoundTrip::<T>::on_ranks(queue, &self.problem, ranks.split());
        Ok(Box::new(trip.map_err(|error| Error::before_solving(error, &self.place))?))
    }
}

impl<T: Real> Solver for RoundTrip<T> {
    fn goal(&self, goal: Goal) -> Goal {
        Goal { limit: self.plan().chunks as u64, ..goal }
    }

    fn solve(&mut self, _: Stop, progress: OnProgress) -> Result<Report, Error> {
        Ok(self.run(progress)?)
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        Err(saved.refuse("is of no use, since this app makes one pass"))
    }

    fn results(&self, _: Report, _seconds: f64) -> Result<Results, Error> {
        Ok(Results::new(json!({"sum": self.sum()?, "max_error": self.max_error()?, "chunk": self.plan().chunk})))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        let block = self.domain().block();
        Ok(Part::of_columns(vec![Column::Host(self.result())], block.start()[0]..block.end()[0]))
    }
}
