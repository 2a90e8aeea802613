//! Going from one approach to the next.

use super::System;
use super::advice::{self, Class, DIRECT, Model};
use super::engine::{Built, Engine, Parts};
use super::operator::Mended;
use super::prepared::Traits;
use super::settings::{Approach, Preconditioning, Settings};
use crate::Result;
use crate::krylov::Method;
use crate::linalg::{DistributedCsr, Workers};
use crate::precond::{DirectCost, DirectPlan};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Outcome, Real};

/// A direct solution whose error may be this large has met a singular matrix.
const UNDETERMINED: f64 = 0.1;
/// Ties may be to blame for that instead, if their roundings are this share of the links that hold them.
const LOST_LINKS: f64 = 1e-3;

/// The approach that a [`System`] has come to.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    /// The present one.
    pub approach: Approach,
    /// Each step that has led to it, in words. There are none if the settings name it.
    pub reasons: Vec<String>,
    /// The iterations that other approaches have spent on the present right-hand side.
    pub earlier_iterations: u64,
    /// Whether a factorisation has found the matrix singular.
    pub is_singular: bool,
}

pub struct Chooser {
    pub decision: Decision,
    class: Class,
    /// The iterative ones, or else the direct one that the settings name.
    approaches: Vec<Approach>,
    /// Whether it may turn to a factorisation, and what that costs, once it is known.
    may_factorise: bool,
    cost: Option<DirectCost>,
    model: Model,
    /// Whether the preconditioner has kept parts that were made for other values.
    is_stale: bool,
    /// Without a tolerance, all iterations are those of one approach.
    may_switch: bool,
}

impl Chooser {
    pub fn new(traits: &Traits, a: &DistributedCsr, settings: &Settings, workers: &Workers) -> Result<Self> {
        let class = Class::of(&traits.census.counts, &traits.measurements);
        let model =
            Model { rows: a.columns.total(), entries: a.nonzeros(workers)?, is_gpu: workers.queue.tuning().is_gpu() };
        let approaches = class.approaches(settings, model);
        let mut reasons = vec![];
        if settings.method.is_none() || settings.preconditioner.is_none() && approaches[0] != DIRECT {
            let but = if traits.is_lifted { ", once its Dirichlet rows are solved" } else { "" };
            reasons.push(format!("{}{but}", class.in_words()));
        }
        Ok(Self {
            decision: Decision { approach: approaches[0], reasons, earlier_iterations: 0, is_singular: false },
            class,
            approaches,
            may_factorise: settings.method.is_none() && settings.preconditioner.is_none(),
            cost: None,
            model,
            is_stale: false,
            may_switch: settings.stopping_residual().is_some(),
        })
    }

    /// Refuses values that its first approach cannot take, as far as that shows without setting it up.
    pub fn check(&self, traits: &Traits) -> Result<()> {
        traits.check(self.approaches[0])
    }

    /// Sets up a factorisation if that is cheap, and otherwise the best iterative approach.
    pub fn first_engine<T: Real>(
        &mut self,
        parts: Parts,
        operator: &mut Mended<T>,
        settings: &Settings,
    ) -> Result<Engine<T>> {
        let workers = operator.matrix.workers.clone();
        if self.may_factorise && self.may_switch && self.model.is_small() {
            let plan = self.plan(parts, &workers).filter(|plan| advice::is_cheap(plan.cost));
            if let Some(Ok(factors)) = plan.map(|plan| Built::new(DIRECT, parts, Some(plan), &workers)) {
                self.decision.approach = DIRECT;
                self.decision.reasons = vec!["the matrix is small enough to factorise".into()];
                return Engine::new(DIRECT, factors, operator, settings);
            }
        }
        let approach = self.approaches[0];
        Engine::new(approach, Built::new(approach, parts, None, &workers)?, operator, settings)
    }

    /// Brings the `engine` up to date with new values, for which the `next` chooser was made. If the operator `is_kept`, its
    /// memory is where it was.
    pub fn take_values<T: Real>(
        &mut self,
        next: Self,
        is_kept: bool,
        engine: &mut Engine<T>,
        parts: Parts,
        operator: &mut Mended<T>,
        settings: &Settings,
    ) -> Result<()> {
        let is_alike = is_kept && next.approaches == self.approaches && !self.decision.is_singular;
        if is_alike && engine.preconditioner.take_values(parts, &operator.matrix.workers)? {
            self.is_stale = matches!(engine.preconditioner, Built::Amg(_));
            return engine.follow(operator, settings);
        }
        *self = next;
        self.first_engine(parts, operator, settings).map(|first| *engine = first)
    }

    /// The iterations of the present approach after which it is next reviewed, if it has taken so many.
    pub fn next_review(&self, iterations: u64) -> u64 {
        let has_choices = self.is_stale || self.may_factorise || self.following().is_some();
        // One that is not in the list has come from a checkpoint, and stays unless it fails.
        let is_chosen = self.decision.approach != DIRECT && self.approaches.contains(&self.decision.approach);
        if self.may_switch && has_choices && is_chosen { advice::next_review(iterations) } else { u64::MAX }
    }

    fn following(&self) -> Option<Approach> {
        // A checkpoint of another machine, or of an earlier release, can bring an approach that is not in the list.
        let next =
            self.approaches.iter().position(|&approach| approach == self.decision.approach).map_or(0, |at| at + 1);
        self.approaches.get(next).copied().filter(|_| !self.decision.is_singular)
    }

    /// Nothing, if the matrix is too large even to analyse.
    fn plan(&mut self, parts: Parts, workers: &Workers) -> Option<DirectPlan> {
        let plan = parts.0.plan_factorisation(parts.1?, workers).ok();
        (self.cost, self.may_factorise) = (plan.as_ref().map(|plan| plan.cost), plan.is_some());
        plan
    }

    /// A plan, if it may factorise, and the cost is one that it `accepts`.
    fn plan_if(&mut self, parts: Parts, workers: &Workers, accepts: impl Fn(DirectCost) -> bool) -> Option<DirectPlan> {
        let is_possible = self.may_factorise && !self.decision.is_singular && self.cost.is_none_or(&accepts);
        is_possible.then(|| self.plan(parts, workers))?.filter(|plan| accepts(plan.cost))
    }

    /// A plan, if factorising would take less than so many more `iterations`.
    fn plan_if_sooner(&mut self, parts: Parts, workers: &Workers, iterations: f64) -> Option<DirectPlan> {
        let model = self.model;
        model
            .is_worth_analysing(iterations)
            .then(|| self.plan_if(parts, workers, |cost| model.prefers_factorising(cost, iterations)))?
    }
}

impl<T: Real> System<T> {
    /// Leaves the present approach if it promises to take longer than another.
    pub(super) fn review(&mut self) -> Result<()> {
        let Self { chooser, engine: Engine { approach, solver, .. }, .. } = self;
        let iterations = solver.iterations();
        let promised =
            advice::promised(iterations, solver.share_done(self.settings.stopping_residual().unwrap_or(1.0)));
        let slowly = format!("{approach} was still converging after {iterations} iterations");
        if chooser.is_stale {
            let (same, reason) = (*approach, format!("{slowly}, with the transfers of other values"));
            return self.switch(same, None, reason, true);
        }
        let parts = (&self.traits, self.matrix.as_ref(), &self.modes);
        let is_quick = approach.preconditioner == Preconditioning::Jacobi;
        if let Some(plan) = (!is_quick).then(|| chooser.plan_if_sooner(parts, &self.workers, promised)).flatten() {
            self.switch(DIRECT, Some(plan), format!("{slowly}, and factorising takes less"), true)
        } else if let Some(next) =
            chooser.following().filter(|&next| advice::gives_way([*approach, next], iterations, promised))
        {
            self.switch(next, None, format!("{slowly}, with many to go"), true)
        } else {
            Ok(())
        }
    }

    /// Turns to another approach after this `failure`, and says whether there was one.
    pub(super) fn move_on(&mut self, failure: Outcome) -> Result<bool> {
        let has_zero_pivot = self.engine.has_met_a_zero_pivot();
        let Self { chooser, engine: Engine { approach, solver, .. }, .. } = self;
        let reason = match failure {
            Outcome::NotPositiveDefinite if approach.method == Method::Cg => {
                format!("{approach} found the matrix indefinite")
            }
            Outcome::Stagnated => format!("{approach} stagnated"),
            _ => format!("{approach} broke down"),
        };
        let (approach, parts) = (*approach, (&self.traits, self.matrix.as_ref(), &self.modes));
        if !chooser.may_switch {
            return Ok(false);
        } else if approach == DIRECT {
            // Conjugate gradients solve a semidefinite system if it has a solution.
            let is_singular = has_zero_pivot || solver.tested_error().is_none_or(|error| error >= UNDETERMINED);
            let has_ties = self
                .operator
                .matrix
                .tie_stiffness()
                .is_some_and(|stiffness| stiffness * T::EPSILON.as_f64() > LOST_LINKS);
            if !(is_singular && !has_ties && chooser.may_factorise && chooser.class.may_be_definite()) {
                return Ok(false);
            }
            chooser.decision.is_singular = true;
            let is_multigrid = |it: &&Approach| it.preconditioner == Preconditioning::Amg;
            let first = *chooser.approaches.iter().find(is_multigrid).unwrap_or(&chooser.approaches[0]);
            self.switch(first, None, "the factors showed the matrix to be singular".into(), false)?;
        } else if chooser.is_stale {
            self.switch(approach, None, format!("{reason}, with the transfers of other values"), false)?;
        } else if solver.tested_error().is_some() || chooser.following().is_none() {
            // If a test has got to the error, rounding is to blame, and another iterative method would fare no better.
            let Some(plan) = chooser.plan_if(parts, &self.workers, advice::is_affordable) else { return Ok(false) };
            self.switch(DIRECT, Some(plan), reason, false)?;
        } else if let Some(plan) = chooser.plan_if_sooner(parts, &self.workers, advice::AFTER_A_FAILURE) {
            self.switch(DIRECT, Some(plan), reason, false)?;
        } else if let Some(next) = chooser.following() {
            self.switch(next, None, reason, false)?;
        }
        Ok(true)
    }

    /// Goes on by another `approach`, from the present `x` if it `keeps` that, and else from zero.
    fn switch(&mut self, approach: Approach, plan: Option<DirectPlan>, reason: String, keeps: bool) -> Result<()> {
        let Self { workers, numbering, engine, x, .. } = self;
        match keeps {
            true => numbering.give_out(x.view_mut(), &engine.solver.solution(), workers)?,
            false => workers.each(|| Ok(workers.queue.launch(x.len(), fill(x, T::ZERO))?))?,
        }
        let spent = self.engine.solver.iterations();
        self.set_up_from(approach, plan)?;
        let Decision { reasons, earlier_iterations, .. } = &mut self.chooser.decision;
        reasons.push(reason);
        *earlier_iterations += spent;
        self.load()
    }

    pub(super) fn set_up(&mut self, approach: Approach) -> Result<()> {
        self.set_up_from(approach, None)
    }

    fn set_up_from(&mut self, approach: Approach, plan: Option<DirectPlan>) -> Result<()> {
        self.engine = self.workers.queue.recycling(|| {
            let built = Built::new(approach, (&self.traits, self.matrix.as_ref(), &self.modes), plan, &self.workers)?;
            Engine::new(approach, built, &mut self.operator, &self.settings)
        })?;
        (self.chooser.decision.approach, self.chooser.is_stale) = (approach, false);
        Ok(())
    }
}
