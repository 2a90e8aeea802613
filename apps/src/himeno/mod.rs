//! The `himeno` app.

mod job;

use std::marker::PhantomData;
use std::ops::ControlFlow;

use oxsolve_solvers::himeno::{Himeno, Problem};
use oxsolve_solvers::{Progress, Queue, Real, Report, Stop};
use serde_json::json;

use crate::app::{App, AppKind, Findings, Footprint, Goal, Grid, Input, Solver};
use crate::error::{Error, Refusal};
use crate::job::Entry;
use crate::output::Solution;
use crate::precision::Precision;
use job::Settings;

/// The app's entry in the list of apps.
pub static KIND: AppKind = AppKind {
    name: "himeno",
    keys: job::KEYS,
    default_precision: Precision::F32,
    template: include_str!("../../../configs/himeno.toml"),
    read,
};

fn read(table: &Entry, precision: Precision) -> Result<Box<dyn App>, Refusal> {
    let settings = Settings::read(table)?;
    Ok(match precision {
        Precision::F32 => Box::new(Driver::<f32> { settings, float: PhantomData }),
        Precision::F64 => Box::new(Driver::<f64> { settings, float: PhantomData }),
    })
}

struct Driver<T> {
    settings: Settings,
    float: PhantomData<T>,
}

impl<T: Real> App for Driver<T> {
    fn grid(&self) -> Grid {
        Grid {
            shape: self.settings.problem.size.to_vec(),
            place: self.settings.size_place.clone(),
            spacing: vec![1.0; 3],
            axis_names: &["i", "j", "k"],
            quantity: "pressure",
        }
    }

    fn goal(&self) -> Goal {
        Goal { quantity: "gosa", quantity_in_words: "gosa", tolerance: None, limit: self.settings.iterations }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        Vec::new()
    }

    fn footprint(&self, ranks: usize) -> oxsolve_solvers::Result<Footprint> {
        let problem = &self.settings.problem;
        Footprint::new(problem.interior()?, ranks, Himeno::<T>::bytes_needed(problem, ranks)?)
    }

    fn check(&self) -> Result<(), Error> {
        let interior = self.settings.problem.interior();
        interior.map(drop).map_err(|error| Error::before_solving(error, &self.settings.size_place))
    }

    fn set_up(&self, queue: &Queue) -> Result<Box<dyn Solver>, Error> {
        let Settings { problem, ref size_place, .. } = self.settings;
        let himeno = Himeno::<T>::new(queue, &problem).map_err(|error| Error::before_solving(error, size_place))?;
        Ok(Box::new(Benchmark { himeno, problem }))
    }
}

struct Benchmark<T: Real> {
    himeno: Himeno<T>,
    problem: Problem,
}

impl<T: Real> Solver for Benchmark<T> {
    fn solve(&mut self, stop: Stop, progress: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<Report, Error> {
        Ok(self.himeno.run(stop, progress)?)
    }

    fn findings(&self, report: Report, seconds: f64) -> Result<Findings, Error> {
        let gflops = self.problem.flops_per_iteration() * report.iterations as f64 / seconds / 1e9;
        let result = json!({"gosa": report.value, "sum": self.himeno.sum()?, "gflops": gflops});
        Ok(Findings { result, warning: None })
    }

    fn solution(&self) -> Result<Box<dyn Solution + '_>, Error> {
        Ok(Box::new(self.himeno.pressure()?))
    }
}
