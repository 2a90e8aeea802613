//! A `laplace` job under multigrid.

use std::ops::ControlFlow;

use oxsolve_kernels::comm::Split;
use oxsolve_solvers::laplace::{Multigrid, Problem};
use oxsolve_solvers::{Data, Outcome, Progress, Queue, Real, Report, Stop};
use serde_json::{Value, json};

use super::job::Settings;
use super::{UNSETTLED, hidden_imbalance};
use crate::app::{Findings, Goal, Solver};
use crate::checkpoint::{Checkpoints, Contents, Position};
use crate::error::Error;
use crate::output::{History, Part};

pub struct Cycles<T: Real, const D: usize> {
    multigrid: Multigrid<T, D>,
    warnings: Vec<String>,
    has_run: bool,
}

impl<T: Real, const D: usize> Cycles<T, D> {
    pub fn new(
        queue: &Queue,
        problem: &Problem<D>,
        split: Split<D>,
        settings: &Settings,
    ) -> oxsolve_solvers::Result<Self> {
        let of_sweeps = [("sweeps_per_pass", settings.sweeps_per_pass > Some(1)), ("resident", !settings.resident)];
        let ignored = of_sweeps.into_iter().filter(|(_, is_set)| *is_set);
        let warnings =
            ignored.map(|(key, _)| format!("laplace.{key} concerns Jacobi sweeps, and multigrid ignores it")).collect();
        Ok(Self { multigrid: Multigrid::on_ranks(queue, problem, split)?, warnings, has_run: false })
    }
}

impl<T: Real, const D: usize> Solver for Cycles<T, D> {
    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn restore(&mut self, saved: Contents) -> Result<(), Error> {
        let numbers: Option<Vec<_>> =
            saved.state["numbers"].as_array().and_then(|list| list.iter().map(Value::as_f64).collect());
        let direction = saved.vectors.into_iter().next().map(Data::from);
        let state = numbers.as_deref().zip(direction.as_ref());
        Ok(self.multigrid.restore(saved.position.iterations, &saved.field.into(), state)?)
    }

    fn solve(&mut self, stop: Stop, progress: &mut dyn FnMut(Progress) -> ControlFlow<()>) -> Result<Report, Error> {
        self.has_run = true;
        Ok(self.multigrid.run(stop, progress)?)
    }

    /// A residual within the tolerance may not be the end, and only the solver can tell.
    fn ended(&self, goal: Goal, position: Position) -> Option<Outcome> {
        goal.reached(position)
            .filter(|&outcome| outcome != Outcome::Converged || (self.has_run && position.iterations >= goal.limit))
    }

    fn findings(&self, report: Report, _seconds: f64) -> Result<Findings, Error> {
        let summary = self.multigrid.summary()?;
        let mut result = super::describe(&summary);
        result["levels"] = self.multigrid.levels().into();
        let cure = match T::NAME {
            "f32" => "use precision = \"f64\"",
            _ => "use temperatures nearer to zero, or conductances that differ less",
        };
        let residual = report.value;
        let reason = match report.outcome {
            Outcome::Stagnated if residual > UNSETTLED => Some(format!(
                "stagnation: the relative residual stays at {residual:.1e}, so this is no solution; {cure}"
            )),
            Outcome::Stagnated => Some(format!(
                "stagnation: rounding in {} keeps the relative residual at {residual:.1e}; loosen laplace.tolerance, or {cure}",
                T::NAME
            )),
            Outcome::LimitReached => Some("iteration limit reached before the heat balanced to the tolerance".into()),
            _ => None,
        };
        let warning = hidden_imbalance(&summary, &format!("lower laplace.tolerance, or {cure}"));
        Ok(Findings { result, reason, warning, ..Findings::default() })
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.multigrid.temperature(), self.multigrid.domain().block().start()))
    }

    fn save(&mut self, to: &Checkpoints, position: Position, history: Option<&mut History>) -> Result<(), Error> {
        let (state, start) = (self.multigrid.state(), self.multigrid.domain().block().start());
        let both = self.solution()?.with_further_field(Part::of_view(state.direction, start));
        to.save_field(position, Some(json!({"numbers": state.numbers})), both, history)
    }
}
