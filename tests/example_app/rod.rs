//! The `rod` app: a rod that cools through its ends, by explicit steps.

use std::marker::PhantomData;

use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Boundary, Bytes, Field, Max, Near, Queue, Real, Report, Stencil, Stop, kernel};
use oxsolve_solvers::Data;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::app::{App, AppTable, OnProgress, Ranks, ShowFile, Solver};
use crate::checkpoint::Checkpoint;
use crate::config::{Count, Entry, Iterations, Positive, Spanned};
use crate::model::{Footprint, Goal, Layout, Results, RunOptions};
use crate::output::Part;
use crate::util::{Error, Place, Refusal};

#[kernel]
fn cool<T: Real>(next: &mut T, t: Near<T, 1, 1>, rate: T, hottest: &mut Max<T>) {
    *next = t[[0]] + rate * (t[[-1]] - T::of(2.0) * t[[0]] + t[[1]]);
    hottest.add(*next);
}

/// The job's `[rod]` table.
#[derive(Deserialize)]
#[serde(expecting = "add the number of cells, as in cells = 100")]
pub struct Table {
    cells: Spanned<Count<1>>,
    rate: Option<Spanned<Positive>>,
    steps: Option<Iterations>,
}

impl AppTable for Table {
    const NAME: &str = "rod";
    const STARTER: &str = "app = \"rod\"\n\n[rod]\ncells = 100\n";
    const FREE_KEYS: &[&str] = &["steps"];

    fn into_app<T: Real>(self, _: &Entry) -> Result<Box<dyn App>, Refusal> {
        if let Some(rate) = self.rate.as_ref().filter(|rate| rate.value.0 > 0.5) {
            return Err(rate.refuse("the steps would be unstable; give at most 0.5"));
        }
        Ok(Box::new(Rod::<T> {
            cells: self.cells.value.0,
            place: self.cells.entry.place,
            rate: self.rate.map_or(0.25, |rate| rate.value.0),
            steps: self.steps.map_or(1000, |steps| steps.0),
            float: PhantomData,
        }))
    }
}

struct Rod<T> {
    cells: usize,
    /// Where `cells` was written.
    place: Place,
    rate: f64,
    steps: u64,
    float: PhantomData<T>,
}

impl<T: Real> App for Rod<T> {
    fn layout(&self) -> Layout {
        Layout::of_field("temperature", &[self.cells], &self.place)
    }

    fn goal(&self) -> Goal {
        Goal {
            quantity: "hottest",
            quantity_in_words: "highest temperature",
            tolerance: None,
            limit: self.steps,
            end: None,
        }
    }

    fn settings(&self, _: ShowFile) -> Value {
        json!({"cells": self.cells, "rate": self.rate, "steps": self.steps})
    }

    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        Footprint::new([self.cells], ranks, run, |partition| Bytes::of::<[T; 2]>(partition.block(0).len()))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let domain = Domain::split([self.cells], ranks.split())?;
        let mut field = Field::zeros(queue, domain.block().shape(), 1)?;
        queue.launch(domain.interior(), fill(&mut field, T::ONE))?;
        let (ends, rate) = ([[Boundary::Fixed; 2]], T::of(self.rate));
        Ok(Box::new(Cooling(Stencil::new(domain, field, ends, |next, t, hottest| cool(next, t, rate, hottest))?)))
    }
}

struct Cooling<T: Real>(Stencil<T, 1>);

impl<T: Real> Solver for Cooling<T> {
    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        Ok(self.0.run(stop, progress)?)
    }

    fn results(&self, report: Report, _seconds: f64) -> Result<Results, Error> {
        Ok(Results::new(json!({"hottest": report.value})))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.0.field().view(), self.0.domain().block().start()))
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        let (shape, block) = (self.0.domain().partition().shape(), self.0.domain().block());
        Data::from(saved.solution()?).write(self.0.field_mut(), "temperature", shape, block)?;
        self.0.set_iterations(saved.position.iterations);
        Ok(())
    }
}
