//! A `laplace` job under Jacobi's method.

use std::rc::Rc;

use oxsolve_kernels::Pinned;
use oxsolve_kernels::comm::Split;
use oxsolve_solvers::laplace::{Jacobi, Problem, Summary};
use oxsolve_solvers::{Outcome, Queue, Real, Report, Result as SolverResult, Schedule, Stop};
use serde_json::Map;

use super::job::Settings;
use super::results;
use crate::app::{Ending, OnProgress, Solver};
use crate::checkpoint::Checkpoint;
use crate::model::Results;
use crate::output::{Part, Written};
use crate::util::Error;

/// Above this relative residual or imbalance, a field is too far from solving the equations to pass without a warning.
const UNSETTLED: f64 = 1e-3;
/// On a plain plate the imbalance is up to this many times the relative residual.
const HIDDEN: f64 = 100.0;
/// A range of temperatures, as a share of their size.
const UNIFORM: f64 = 1e-6;

pub struct Sweeps<T: Real, const D: usize> {
    jacobi: Jacobi<T, D>,
    settings: Rc<Settings>,
    /// The field, if it is not resident.
    on_host: Option<Pinned<T>>,
    /// Why it does fewer sweeps a pass than the job asks for.
    shortfall: Option<String>,
}

impl<T: Real, const D: usize> Sweeps<T, D> {
    pub fn new(queue: &Queue, problem: &Problem<D>, split: Split<D>, settings: Rc<Settings>) -> SolverResult<Self> {
        let sweeps = if settings.resident { settings.sweeps_per_pass } else { Some(1) };
        let schedule = sweeps.map_or(Schedule::new(), |sweeps| Schedule::new().sweeps_per_pass(sweeps));
        let (jacobi, mut on_host) = (Jacobi::<T, D>::with_schedule(queue, problem, split, schedule)?, None);
        if !settings.resident {
            jacobi.temperature().read(on_host.insert(queue.pinned(jacobi.temperature().len())?))?;
        }
        let done = jacobi.sweeps_per_pass();
        let shortfall = settings.sweeps_per_pass.filter(|&wanted| wanted > done).map(|wanted| {
            let why = jacobi.why_fewer_sweeps().unwrap_or("the field is not resident");
            format!("laplace.sweeps_per_pass is {wanted}, but this run takes {done}: {why}")
        });
        Ok(Self { jacobi, settings, on_host, shortfall })
    }
}

impl<T: Real, const D: usize> Solver for Sweeps<T, D> {
    fn warnings(&self) -> &[String] {
        self.shortfall.as_slice()
    }

    fn sweeps_per_pass(&self) -> Option<usize> {
        Some(self.jacobi.sweeps_per_pass())
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        self.jacobi.restore(saved.position.iterations, &saved.solution()?.into())?;
        Ok(self.on_host.iter_mut().try_for_each(|on_host| self.jacobi.temperature().read(on_host))?)
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        Ok(match &mut self.on_host {
            Some(field) => self.jacobi.run_on_host(field, stop, progress)?,
            None => self.jacobi.run(stop, progress)?,
        })
    }

    fn results(&self, report: Report, _seconds: f64) -> Result<Results, Error> {
        let summary = self.jacobi.summary()?;
        let mut result = Map::from_iter([("max_change".into(), report.value.into())]);
        result.extend(results::describe(&summary, &self.settings).as_object().cloned().unwrap_or_default());
        let warning = if summary.relative_residual > UNSETTLED {
            Some(unsettled(report, summary.relative_residual))
        } else if summary.relative_residual > 0.0 {
            lost_to_rounding::<T>(report, summary.max.abs().max(summary.min.abs()))
                .or_else(|| hidden_imbalance(&summary))
        } else {
            None
        };
        Ok(Results { result: result.into(), warning, ..Results::default() })
    }

    fn regions_at(&self, places: &[&[f64]]) -> Result<Vec<u16>, Error> {
        results::regions_at::<D>(places, &self.settings)
    }

    fn write_further(&self, ending: &Ending) -> Result<Vec<Written>, Error> {
        let field = (self.solution()?, self.jacobi.domain().block().start());
        Ok(Vec::from_iter(results::write_flux(ending, &self.settings, field, |axis| self.jacobi.heat_flux(axis))?))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.jacobi.temperature(), self.jacobi.domain().block().start()))
    }
}

/// A warning, if the relative residual hides that the heat does not balance. In a uniform field nothing flows to compare with.
fn hidden_imbalance<const D: usize>(summary: &Summary<D>) -> Option<String> {
    let Summary { imbalance, relative_residual, min, max, .. } = *summary;
    let is_uniform = max - min <= UNIFORM * max.abs();
    (imbalance > UNSETTLED && imbalance > HIDDEN * relative_residual && !is_uniform).then(|| {
        format!(
            "the cells' heat is out of balance by {imbalance:.1e} of what flows through them, so this field may be far from the \
             steady state, though large edge terms make its relative residual small; set laplace.method = \"multigrid\""
        )
    })
}

/// Large edge values dominate the relative residual, which can then hide a source that rounds away.
fn lost_to_rounding<T: Real>(report: Report, hottest: f64) -> Option<String> {
    let resolution = 0.5 * <T as Real>::EPSILON.as_f64() * hottest;
    (report.outcome == Outcome::Converged && report.value < resolution).then(|| {
        let wider = if T::NAME == "f32" { "f64, or " } else { "" };
        format!(
            "near {hottest:.3e}, {} can round away changes below {resolution:.1e}, so the sweeps may have stalled \
             short of the steady state; check that the heat flows balance the source, and if not, use {wider}\
             temperatures nearer to zero",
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
        "the relative residual is {residual:.2e}, so this field is not the steady state; {cure}, \
         or set laplace.method = \"multigrid\", which reaches it in a few cycles"
    )
}
