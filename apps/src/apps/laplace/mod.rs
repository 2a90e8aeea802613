//! The `laplace` app: heat conduction, steady or in time, and electrostatics.

mod cycles;
mod job;
mod results;
mod steps;
mod sweeps;

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use oxsolve_kernels::Bytes;
use oxsolve_kernels::comm::OneProcess;
use oxsolve_solvers::laplace::{Jacobi, Multigrid, Transient};
use oxsolve_solvers::{Queue, Real};
use serde_json::{Value, json};

use crate::app::{App, AppTable, Ranks, ShowFile, Solver};
use crate::config::{Entry, NamedFile, Precision};
use crate::model::{
    self, Agreement, Footprint, Geometry, Goal, HistoryKind, Input, Layout, Picture, RunOptions, Work, cost,
};
use crate::util::{Error, Refusal};
use cycles::Cycles;
pub use job::Table;
use job::{Given, Method, Settings};
use steps::Steps;
use sweeps::Sweeps;

impl AppTable for Table {
    const NAME: &str = "laplace";
    const STARTER: &str = include_str!("../../../../configs/laplace.toml");
    const FREE_KEYS: &[&str] =
        &["tolerance", "max_iterations", "sweeps_per_pass", "resident", "overlap", "flux_file", "capacitance"];

    fn into_app<T: Real>(self, entry: &Entry) -> Result<Box<dyn App>, Refusal> {
        let settings = Rc::new(Settings::new::<T>(self, entry)?);
        let (is_algebraic, float) = (Cell::new(false), PhantomData);
        Ok(match settings.cells.size.len() {
            1 | 2 => Box::new(LaplaceApp::<T, 2> { settings, is_algebraic, float }),
            _ => Box::new(LaplaceApp::<T, 3> { settings, is_algebraic, float }),
        })
    }
}

struct LaplaceApp<T, const D: usize> {
    settings: Rc<Settings>,
    /// Whether a check has found that multigrid starts with its algebraic cycle. It takes reading every cell to know.
    is_algebraic: Cell<bool>,
    float: PhantomData<T>,
}

impl<T: Real, const D: usize> App for LaplaceApp<T, D> {
    fn layout(&self) -> Layout {
        let Settings { cells, time, probes, .. } = &*self.settings;
        let names =
            &["distance from the front", "distance from the top", "distance from the left"][3 - cells.size.len()..];
        let origin = cells.spacing.iter().map(|spacing| spacing / 2.0).collect();
        let mut layout = Layout::of_field("temperature", &cells.size, self.settings.place_of("size"));
        layout.geometry =
            Some(Geometry { spacing: cells.spacing.clone(), origin, planes: cells.planes(), axis_names: names });
        if time.is_some() {
            layout.outputs.history = Some(HistoryKind::Own);
            layout.outputs.explains_failure = true;
        }
        layout.outputs.picture = Some(match cells.size.len() {
            _ if time.is_some() && !probes.is_empty() => Picture::Own,
            1 => Picture::Profile,
            _ => Picture::HeatMap,
        });
        layout
    }

    fn goal(&self) -> Goal {
        let Settings { method, time, tolerance, max_iterations: limit, .. } = &*self.settings;
        let (quantity, quantity_in_words) = match method {
            _ if time.is_some() => ("time", "the time"),
            Method::Jacobi => ("max_change", "largest change"),
            Method::Multigrid => ("relative_residual", "relative residual"),
        };
        let end = time.as_ref().map(|time| time.timing.end);
        Goal { quantity, quantity_in_words, tolerance: tolerance.filter(|_| end.is_none()), limit: *limit, end }
    }

    fn further_outputs(&self) -> Vec<NamedFile> {
        let series = self.settings.time.as_ref().and_then(|time| time.series.as_ref());
        self.settings.flux_file.iter().chain(series.map(|(file, _)| file)).cloned().collect()
    }

    /// A run may go on to a later end. Probes change no iterate, but a history has a column for each.
    fn definition(&self, show: ShowFile) -> Value {
        let mut table = self.settings(show);
        match table["time"].as_object_mut() {
            Some(time) => time.retain(|key, _| !["end", "every", "series"].contains(&key.as_str())),
            None => table["probe"] = Value::Null,
        }
        table
    }

    fn inputs(&self) -> Vec<Input> {
        let initial = self.settings.initial.file().map(Input::of_start);
        self.settings.defining_files().map(Input::of).chain(initial).collect()
    }

    fn settings(&self, show: ShowFile) -> Value {
        self.settings.to_table(show)
    }

    fn footprint(&self, ranks: usize, run: &RunOptions) -> oxsolve_solvers::Result<Footprint> {
        let outline = self.settings.problem::<D>(&Given::outline).expect("an outline opens no file");
        let is_algebraic = self.is_algebraic.get();
        let mut footprint = Footprint::new(outline.size, ranks, run, |partition| match self.settings.method {
            Method::Jacobi => Jacobi::<T, D>::bytes_needed(&outline, partition),
            _ if self.settings.time.is_some() => Transient::<T, D>::bytes_needed(&outline, partition, is_algebraic),
            _ if is_algebraic => Multigrid::<T, D>::algebraic_bytes_needed(&outline, partition),
            Method::Multigrid => Multigrid::<T, D>::bytes_needed(&outline, partition),
        })?;
        for axes in [&mut footprint.ranks, &mut footprint.points] {
            axes.drain(..D - self.settings.cells.size.len());
        }
        if !self.settings.resident && self.settings.method == Method::Jacobi {
            footprint.host_bytes = Bytes((size_of::<T>() * footprint.points.iter().product::<usize>()) as u128);
        }
        Ok(footprint)
    }

    fn work(&self, summary: &model::Summary, _: Precision) -> Work {
        let Settings { cells, method, source, conductivity, regions, .. } = &*self.settings;
        let (cells, value) = (cost::volume(&cells.size), size_of::<T>() as f64);
        let updates = cells * summary.result["cycles"].as_u64().unwrap_or(summary.iterations) as f64;
        let has_conductivities = conductivity.given().iter().any(|given| given.file().is_some()) || !regions.is_empty();
        let given = f64::from(source.file().is_some()) + f64::from(has_conductivities);
        match method {
            Method::Jacobi => Work::new("G updates/s", updates / 1e9, updates * value * (2.0 + given)),
            Method::Multigrid => {
                // The values that a step and a V(3, 3) cycle in `f32` move for each cell of the finest grid.
                let step = value * (3.0 + 2.0 * given) + 4.0 * 7.0;
                let cycle = 4.0 * (23.0 + 7.0 * given) / (1.0 - 0.5_f64.powi(D as i32));
                Work::of_unknowns(cells, updates * (step + cycle))
            }
        }
    }

    fn agreement(&self) -> Agreement {
        match self.settings.method {
            Method::Jacobi => Agreement::Bits,
            _ if self.settings.time.is_some() => Agreement::Steps,
            Method::Multigrid => Agreement::Cycles,
        }
    }

    fn grown(&self, factor: usize) -> Option<(&'static str, Value)> {
        let cells = &self.settings.cells;
        (!cells.is_graded()).then(|| ("laplace.size", json!(cost::grown(&cells.size, factor))))
    }

    fn check(&self) -> Result<(), Error> {
        let problem = self.settings.problem(&|given| given.open(&OneProcess))?;
        let is_algebraic = match (&self.settings.time, self.settings.method) {
            (Some(time), _) => Transient::<T, D>::check(&problem, time.timing),
            (None, Method::Jacobi) => Jacobi::<T, D>::check(&problem).map(|()| false),
            _ => problem
                .check_electrodes(&self.settings.electrodes)
                .and_then(|()| Multigrid::<T, D>::starts_algebraic(&problem)),
        };
        self.is_algebraic.set(is_algebraic.map_err(|error| self.settings.blame(error))?);
        Ok(())
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let problem = self.settings.problem(&|given| given.open(&*ranks.communicator))?;
        let split = ranks.split().overlap(self.settings.overlap);
        let (settings, blame) = (self.settings.clone(), |error| self.settings.blame(error));
        Ok(match settings.method {
            _ if settings.time.is_some() => {
                Box::new(Steps::<T, D>::new(queue, &problem, split, settings, self.layout()).map_err(blame)?)
            }
            Method::Jacobi => Box::new(Sweeps::<T, D>::new(queue, &problem, split, settings).map_err(blame)?),
            Method::Multigrid => Box::new(Cycles::<T, D>::new(queue, &problem, split, settings).map_err(blame)?),
        })
    }
}
