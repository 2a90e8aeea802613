//! A `laplace` job under multigrid.

use std::rc::Rc;

use oxsolve_kernels::comm::Split;
use oxsolve_solvers::laplace::{Fill, Multigrid, Problem, StateField};
use oxsolve_solvers::{Data, Outcome, Progress, Queue, Real, Report, Result as SolverResult, Stop};
use serde::Deserialize;
use serde_json::json;

use super::job::Settings;
use super::results;
use crate::app::{Ending, OnProgress, Solver};
use crate::checkpoint::{Checkpoint, State};
use crate::model::{Goal, Position, Results};
use crate::output::{Part, Written};
use crate::util::{Error, words};

/// As a share of the field's range.
const NOTABLE_ROUNDING: f64 = 1e-4;
/// An error or an imbalance below this is not what holds a solve up.
const NEGLIGIBLE: f64 = 1e-7;

pub struct Cycles<T: Real, const D: usize> {
    multigrid: Multigrid<T, D>,
    settings: Rc<Settings>,
    warnings: Vec<String>,
    has_run: bool,
    /// Once the job's own field has converged: the matrix, or why there is none.
    capacitance: Option<Result<Vec<Vec<f64>>, Report>>,
}

impl<T: Real, const D: usize> Cycles<T, D> {
    pub fn new(queue: &Queue, problem: &Problem<D>, split: Split<D>, settings: Rc<Settings>) -> SolverResult<Self> {
        let of_sweeps = [("sweeps_per_pass", settings.sweeps_per_pass > Some(1)), ("resident", !settings.resident)];
        let ignored = of_sweeps.into_iter().filter(|(_, is_set)| *is_set);
        let mut warnings: Vec<_> =
            ignored.map(|(key, _)| format!("laplace.{key} concerns Jacobi sweeps, and multigrid ignores it")).collect();
        problem.check_electrodes(&settings.electrodes)?;
        let multigrid = Multigrid::on_ranks(queue, problem, split)?;
        if let cells @ 1.. = multigrid.stranded_cells() {
            let cells = words::counted(cells, "cell");
            warnings
                .push(format!("voids cut {cells} off from every given temperature, so they are left out as void too"));
        }
        Ok(Self { multigrid, settings, warnings, has_run: false, capacitance: None })
    }
}

/// This rank's part of a field of a solver's state, whose first point is at `start`.
pub fn part_of<T: Real, const D: usize>(field: StateField<T, D>, start: [usize; D]) -> Part {
    match field {
        StateField::Own(view) => Part::of_view(view, start),
        StateField::Single(view) => Part::of_view(view, start),
        StateField::Double(view) => Part::of_view(view, start),
    }
}

impl<T: Real, const D: usize> Solver for Cycles<T, D> {
    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        let numbers = Vec::<f64>::deserialize(&saved.scalars["numbers"]).ok();
        let fields: Vec<_> = saved.vectors(&self.settings.cells.size)?.into_iter().map(Data::from).collect();
        let state = numbers.as_deref().map(|numbers| (numbers, &fields[..]));
        Ok(self.multigrid.restore(saved.position.iterations, &saved.solution()?.into(), state)?)
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        self.has_run = true;
        let (mut report, Settings { electrodes, tolerance, max_iterations, .. }) =
            (self.multigrid.run(stop, &mut *progress)?, &*self.settings);
        if let Some(tolerance) = tolerance.filter(|_| report.outcome == Outcome::Converged && !electrodes.is_empty()) {
            // These cycles are no part of the history.
            let unrecorded = |_: Progress| progress(Progress::new(report.iterations, &[]));
            let found =
                self.multigrid.capacitance(electrodes, Stop::at_tolerance(tolerance, *max_iterations), unrecorded)?;
            report.outcome = match found.as_ref().map_err(|failed| failed.outcome) {
                Ok(_) => Outcome::Converged,
                Err(Outcome::Cancelled) => Outcome::Cancelled,
                Err(_) => Outcome::Stagnated,
            };
            self.capacitance = Some(found);
        }
        Ok(report)
    }

    /// A residual within the tolerance may not be the end, and only the solver can tell.
    fn ended(&self, goal: Goal, position: Position) -> Option<Outcome> {
        match goal.reached(position)? {
            Outcome::Converged => (self.has_run && position.iterations >= goal.limit).then_some(Outcome::LimitReached),
            outcome => Some(outcome),
        }
    }

    fn results(&self, report: Report, _seconds: f64) -> Result<Results, Error> {
        let (summary, error) = (self.multigrid.summary()?, self.multigrid.error_estimate());
        let mut result = results::describe(&summary, &self.settings);
        result["error_estimate"] = error.into();
        result["cycle"] = if self.multigrid.is_algebraic() { "algebraic" } else { "geometric" }.into();
        result["levels"] = self.multigrid.levels().into();
        if let Some(conductivity) = self.multigrid.effective_conductivity()? {
            result["effective_conductivity"] = conductivity.into();
        }
        if let Some(Ok(rows)) = &self.capacitance {
            result["capacitance"] = json!(rows);
        }
        let rounding = format!("rounding in {} keeps the relative residual at {:.1e}", T::NAME, report.value);
        let unsettled = match summary.imbalance {
            imbalance if imbalance.max(error) < NEGLIGIBLE => "the edges' net heat flows do not add up".to_owned(),
            imbalance => {
                format!("the error may be {error:.1e} of the range, and the heat's imbalance is {imbalance:.1e}")
            }
        };
        let cure = match T::NAME {
            "f32" => "use precision = \"f64\"",
            _ => "use temperatures nearer to zero, or conductances that differ less",
        };
        let has_void = self.settings.regions.iter().any(|region| region.fill == Fill::Void);
        let is_met = self.settings.tolerance.is_some_and(|tolerance| report.value <= tolerance);
        let reason = match report.outcome {
            Outcome::Diverged => self.multigrid.failure().map(results::reason_of),
            Outcome::Stagnated if self.capacitance.is_some() => Some(format!(
                "the solve for an electrode's capacitances did not converge; raise laplace.max_iterations, or {cure}"
            )),
            Outcome::Converged if !is_met => Some(format!("the field has settled, and only {rounding}")),
            Outcome::Stagnated if self.multigrid.is_settled()? => {
                Some(format!("stagnation: {rounding}; loosen laplace.tolerance or leave it out, or {cure}"))
            }
            Outcome::Stagnated if has_void => Some(format!(
                "stagnation: {unsettled}, so this is no solution; if voids cut the solid into pieces, fix or cool each; \
                 otherwise {cure}"
            )),
            Outcome::Stagnated => Some(format!("stagnation: {unsettled}, so this is no solution; {cure}")),
            Outcome::LimitReached if is_met => Some(format!("iteration limit reached while {unsettled}")),
            _ => None,
        };
        let is_coarse = report.outcome == Outcome::Converged && self.multigrid.rounding_error() > NOTABLE_ROUNDING;
        let warning =
            is_coarse.then(|| format!("{} holds the field only to {error:.1e} of its range; {cure}", T::NAME));
        let warning = warning.or_else(|| results::beyond_tables(&summary, [summary.min, summary.max], &self.settings));
        Ok(Results { result, reason, warning, ..Results::default() })
    }

    fn regions_at(&self, places: &[&[f64]]) -> Result<Vec<u16>, Error> {
        results::regions_at::<D>(places, &self.settings)
    }

    fn write_further(&self, ending: &Ending) -> Result<Vec<Written>, Error> {
        let field = (self.solution()?, self.multigrid.domain().block().start());
        Ok(Vec::from_iter(results::write_flux(ending, &self.settings, field, |axis| self.multigrid.heat_flux(axis))?))
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.multigrid.temperature(), self.multigrid.domain().block().start()))
    }

    fn state(&mut self) -> Result<State<'_>, Error> {
        let (state, start) = (self.multigrid.state(), self.multigrid.domain().block().start());
        let saved = State::new(self.solution()?).with_scalars(json!({"numbers": state.numbers}));
        Ok(saved.with_vectors(&self.settings.cells.size, state.fields.into_iter().map(|field| part_of(field, start))))
    }
}
