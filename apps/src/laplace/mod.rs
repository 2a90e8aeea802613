//! The `laplace` app.

mod job;

use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::ControlFlow;

use oxsolve_kernels::{Bytes, Pinned};
use oxsolve_solvers::laplace::{Edge, Jacobi, Problem};
use oxsolve_solvers::{Outcome, Progress, Queue, Real, Report, Schedule, Stop};
use serde_json::{Map, Value, json};

use crate::app::{App, AppKind, Findings, Footprint, Form, Goal, Grid, Input, Ranks, Show, Solver};
use crate::checkpoint::Contents;
use crate::error::{Error, Refusal};
use crate::job::{Entry, Run};
use crate::output::Part;
use crate::precision::Precision;
use job::{EdgeSetting, Given, Settings};

/// Above this relative residual, a field is too far from solving the equations to pass without a warning.
const UNSETTLED_RESIDUAL: f64 = 1e-3;

/// The app's entry in the list of apps.
pub static KIND: AppKind = AppKind {
    name: "laplace",
    keys: job::KEYS,
    free_keys: &["tolerance", "max_iterations", "sweeps_per_pass", "resident", "overlap"],
    default_precision: Precision::F64,
    lower_precision: "f32",
    template: include_str!("../../../configs/laplace.toml"),
    read,
};

fn read(table: &Entry, precision: Precision) -> Result<Box<dyn App>, Refusal> {
    let settings = Settings::read(table, precision)?;
    Ok(match (precision, settings.size.len()) {
        (Precision::F32, 2) => Box::new(Driver::<f32, 2> { settings, float: PhantomData }),
        (Precision::F64, 2) => Box::new(Driver::<f64, 2> { settings, float: PhantomData }),
        (Precision::F32, _) => Box::new(Driver::<f32, 3> { settings, float: PhantomData }),
        (Precision::F64, _) => Box::new(Driver::<f64, 3> { settings, float: PhantomData }),
    })
}

struct Driver<T, const D: usize> {
    settings: Settings,
    float: PhantomData<T>,
}

impl<T: Real, const D: usize> Driver<T, D> {
    fn size(&self) -> [usize; D] {
        from_fn(|axis| self.settings.size[axis])
    }

    /// Opens the job's files.
    fn problem(&self) -> Result<Problem<'static, D>, Refusal> {
        let settings = &self.settings;
        let mut problem = Problem::new(self.size());
        problem.spacing = from_fn(|axis| settings.spacing[axis]);
        problem.source = settings.source.open()?;
        problem.initial = settings.initial.open()?;
        for (axis, ends) in settings.boundary.iter().enumerate() {
            for (edge, setting) in problem.edges[axis].iter_mut().zip(ends) {
                *edge = match *setting {
                    EdgeSetting::Fixed(ref given) => Edge::Fixed(given.open()?),
                    EdgeSetting::Ramp { from, to } => Edge::Ramp { from, to },
                    EdgeSetting::Insulated => Edge::Insulated,
                    EdgeSetting::Periodic => Edge::Periodic,
                };
            }
        }
        Ok(problem)
    }

    /// Points the solver's complaint at the key that caused it.
    fn blame(&self, error: oxsolve_solvers::Error) -> Error {
        let setting = match error {
            oxsolve_solvers::Error::Problem { setting, .. } => setting,
            _ => "size",
        };
        Error::before_solving(error, self.settings.place_of(setting))
    }
}

impl<T: Real, const D: usize> App for Driver<T, D> {
    fn grid(&self) -> Grid {
        Grid {
            form: Form::Field,
            shape: self.settings.size.clone(),
            place: self.settings.place_of("size").clone(),
            spacing: self.settings.spacing.clone(),
            origin: self.settings.spacing.iter().map(|spacing| spacing / 2.0).collect(),
            axis_names: &["plane", "row", "column"][3 - D..],
            quantity: "temperature",
        }
    }

    fn goal(&self) -> Goal {
        Goal {
            quantity: "max_change",
            quantity_in_words: "largest change",
            tolerance: self.settings.tolerance,
            limit: self.settings.max_iterations,
        }
    }

    fn inputs(&self) -> Vec<Input<'_>> {
        let edges = self.settings.boundary.iter().flatten().filter_map(|edge| match edge {
            EdgeSetting::Fixed(given) => Some((given, false)),
            _ => None,
        });
        let all = edges.chain([(&self.settings.source, false), (&self.settings.initial, true)]);
        let files = all.filter_map(|(given, is_starting_field)| match given {
            Given::File(source) => Some(Input::of(source, is_starting_field)),
            Given::Uniform(_) => None,
        });
        files.collect()
    }

    fn settings(&self, show: Show) -> Value {
        self.settings.to_table(show)
    }

    fn footprint(&self, ranks: usize, run: &Run) -> oxsolve_solvers::Result<Footprint> {
        let mut outline = Problem::new(self.size());
        if let Given::File(_) = self.settings.source {
            // Any array costs the same, and the file is not read until the problem is known to fit.
            outline.source = ndarray::arr0(0.0).into();
        }
        let mut footprint =
            Footprint::new(outline.size, ranks, run, |partition| Jacobi::<T, D>::bytes_needed(&outline, partition))?;
        if !self.settings.resident {
            footprint.host_bytes = Bytes((size_of::<T>() * footprint.points.iter().product::<usize>()) as u128);
        }
        Ok(footprint)
    }

    fn check(&self) -> Result<(), Error> {
        self.problem()?.check::<T>().map_err(|error| self.blame(error))
    }

    fn set_up(&self, queue: &Queue, ranks: &Ranks) -> Result<Box<dyn Solver>, Error> {
        let problem = ranks.communicator.agree(self.problem().map_err(Error::from))?;
        let split = ranks.split().overlap(self.settings.overlap);
        let sweeps = if self.settings.resident { self.settings.sweeps_per_pass } else { Some(1) };
        let schedule = sweeps.map_or(Schedule::new(), |sweeps| Schedule::new().sweeps_per_pass(sweeps));
        let jacobi =
            Jacobi::<T, D>::with_schedule(queue, &problem, split, schedule).map_err(|error| self.blame(error))?;
        let mut on_host = None;
        if !self.settings.resident {
            let field = queue.pinned(jacobi.temperature().len()).map_err(|error| self.blame(error.into()))?;
            jacobi.temperature().read(on_host.insert(field))?;
        }
        let done = jacobi.sweeps_per_pass();
        let shortfall = self.settings.sweeps_per_pass.filter(|&wanted| wanted > done).map(|wanted| {
            let why = jacobi.why_fewer_sweeps().unwrap_or("the field is not resident");
            format!("laplace.sweeps_per_pass is {wanted}, but this run takes {done}: {why}")
        });
        Ok(Box::new(Plate { jacobi, on_host, shortfall }))
    }
}

struct Plate<T: Real, const D: usize> {
    jacobi: Jacobi<T, D>,
    /// The field, if it is not resident.
    on_host: Option<Pinned<T>>,
    /// Why it does fewer sweeps a pass than the job asks for.
    shortfall: Option<String>,
}

impl<T: Real, const D: usize> Solver for Plate<T, D> {
    fn warnings(&self) -> &[String] {
        self.shortfall.as_slice()
    }

    fn sweeps_per_pass(&self) -> Option<usize> {
        Some(self.jacobi.sweeps_per_pass())
    }

    fn restore(&mut self, saved: Contents) -> Result<(), Error> {
        self.jacobi.restore(saved.position.iterations, &saved.field.into())?;
        Ok(self.on_host.iter_mut().try_for_each(|on_host| self.jacobi.temperature().read(on_host))?)
    }

    fn solve(&mut self, stop: Stop, progress: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<Report, Error> {
        Ok(match &mut self.on_host {
            Some(field) => self.jacobi.run_on_host(field, stop, progress)?,
            None => self.jacobi.run(stop, progress)?,
        })
    }

    fn findings(&self, report: Report, _seconds: f64) -> Result<Findings, Error> {
        let summary = self.jacobi.summary()?;
        let names = Problem::<D>::edge_names().into_iter().flatten();
        let flows = names.zip(summary.heat_flow.into_iter().flatten());
        let heat_flow: Map<_, _> = flows.map(|(name, flow)| (name.to_owned(), flow.into())).collect();
        let result = json!({
            "max_change": report.value,
            "relative_residual": summary.relative_residual,
            "sum": summary.sum,
            "min": summary.min,
            "max": summary.max,
            "max_at": summary.max_at.as_slice(),
            "heat_flow": heat_flow,
        });
        let warning = if summary.relative_residual > UNSETTLED_RESIDUAL {
            Some(unsettled(report, summary.relative_residual))
        } else if summary.relative_residual > 0.0 {
            lost_to_rounding::<T>(report, summary.max.abs().max(summary.min.abs()))
        } else {
            None
        };
        Ok(Findings { result, warning, ..Findings::default() })
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.jacobi.temperature(), self.jacobi.domain().block().start()))
    }
}

/// Large edge values dominate the relative residual, which can then hide a source that rounds away.
fn lost_to_rounding<T: Real>(report: Report, hottest: f64) -> Option<String> {
    let resolution = 0.5 * <T as Real>::EPSILON.as_f64() * hottest;
    (report.outcome == Outcome::Converged && report.value < resolution).then(|| {
        let cure = if T::NAME == "f32" {
            "use f64, or temperatures nearer to zero"
        } else {
            "use temperatures nearer to zero"
        };
        format!(
            "near {hottest:.3e}, {} can round away changes below {resolution:.1e}, so the sweeps may have stalled \
             short of the steady state; check that the heat flows balance the source, and if not, {cure}",
            T::NAME
        )
    })
}

fn unsettled(report: Report, residual: f64) -> String {
    let cure = match report.outcome {
        _ if report.value == 0.0 => "rounding has stalled the sweeps, so use f64 and temperatures nearer to zero",
        Outcome::Converged => "lower laplace.tolerance to get closer",
        _ => "raise laplace.max_iterations to get closer",
    };
    format!(
        "the relative residual is {residual:.2e}, so this field is not the steady state; {cure} \
         (multigrid would be much faster, but this version lacks it)"
    )
}
