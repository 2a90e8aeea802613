//! Which approach comes next: at the start, at a review, and when a run has ended.

use super::advice::{self, Class, DIRECT, Model};
use super::engine::{Engine, Inputs};
use super::settings::{Approach, Preconditioning, Settings};
use crate::Result;
use crate::linalg::DistributedCsr;
use crate::precond::{DirectCost, DirectPlan};
use oxsolve_kernels::{Outcome, Real};

/// A direct solution whose error may be this large has met a singular matrix.
const UNDETERMINED: f64 = 0.1;
/// Ties may be to blame for that instead, if their roundings are this share of the links that hold them.
const LOST_LINKS: f64 = 1e-3;
/// Finding out whether a matrix is singular may take this many times as long as the iterations that suggest it.
const FOR_CERTAINTY: f64 = 10.0;

/// The approach that a [`System`](super::System) has come to.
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
    /// Whether the preconditioner has kept parts that were made for other values of the matrix.
    pub is_stale: bool,
    /// Whether it has served an earlier right-hand side that could share its reads. It then stays unless it fails.
    pub is_proven: bool,
}

/// A move to an approach.
pub struct Step {
    pub approach: Approach,
    /// That of a factorisation, if it has been made to find the cost.
    pub plan: Option<DirectPlan>,
    pub reason: String,
    /// Whether it goes on from the present `x`, and not from zero.
    pub keeps_x: bool,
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
    /// The residual to reach. A run that has none takes all of its iterations by one approach.
    goal: Option<f64>,
}

impl Step {
    fn to(approach: Approach, reason: String) -> Self {
        Self { approach, plan: None, reason, keeps_x: false }
    }

    fn to_factors(plan: DirectPlan, reason: String) -> Self {
        Self { plan: Some(plan), ..Self::to(DIRECT, reason) }
    }
}

impl Chooser {
    pub fn new(a: &DistributedCsr, Inputs { workers, properties, .. }: &Inputs, settings: &Settings) -> Result<Self> {
        let class = Class::of(&properties.census.counts, &properties.measurements);
        let model = Model {
            rows: a.columns.total(),
            entries: a.nonzeros(workers)?,
            longest_row: properties.census.longest_row,
            is_gpu: workers.queue.tuning().is_gpu(),
        };
        let approaches = class.approaches(settings, model);
        let mut reasons = vec![];
        if settings.method.is_none() || settings.preconditioner.is_none() && approaches[0] != DIRECT {
            let but = if properties.is_lifted { ", once its Dirichlet rows are solved" } else { "" };
            reasons.push(format!("{}{but}", class.in_words()));
        }
        let approach = approaches[0];
        Ok(Self {
            decision: Decision {
                approach,
                reasons,
                earlier_iterations: 0,
                is_singular: false,
                is_stale: false,
                is_proven: false,
            },
            class,
            approaches,
            may_factorise: settings.method.is_none() && settings.preconditioner.is_none(),
            cost: None,
            model,
            goal: settings.stopping_residual(),
        })
    }

    /// Whether it would try the same approaches for other values, for which the `next` chooser was made.
    pub fn agrees_with(&self, next: &Self) -> bool {
        next.approaches == self.approaches && !self.decision.is_singular
    }

    /// Starts with a factorisation if that is cheap, and otherwise with the best approach that can be `set_up`.
    pub fn start<E>(
        &mut self,
        inputs: &Inputs,
        mut set_up: impl FnMut(Approach, Option<DirectPlan>) -> Result<E>,
    ) -> Result<E> {
        let is_worth_a_look = self.goal.is_some() && self.model.is_small();
        if let Some(plan) = is_worth_a_look.then(|| self.plan_if(inputs, advice::is_cheap)).flatten()
            && let Ok(engine) = set_up(DIRECT, Some(plan))
        {
            self.decision.approach = DIRECT;
            self.decision.reasons = vec!["the matrix is small enough to factorise".into()];
            return Ok(engine);
        }
        let refusal = match set_up(self.decision.approach, None) {
            Err(refusal) => refusal,
            engine => return engine,
        };
        while let Some(step) = self.fall_back(inputs, format!("{} could not be set up", self.decision.approach)) {
            match set_up(step.approach, step.plan) {
                Err(_) => self.rule_out(step.approach),
                engine => {
                    self.note(step.approach, step.reason, 0);
                    return engine;
                }
            }
        }
        Err(refusal)
    }

    /// Records the move to an `approach`, from one that has spent so many `iterations`.
    pub fn note(&mut self, approach: Approach, reason: String, iterations: u64) {
        (self.decision.approach, self.decision.is_stale, self.decision.is_proven) = (approach, false, false);
        self.decision.reasons.push(reason);
        self.decision.earlier_iterations += iterations;
    }

    /// No later step leads to an `approach` that could not be set up.
    pub fn rule_out(&mut self, approach: Approach) {
        if approach == self.decision.approach {
            self.decision.is_stale = false;
        } else {
            self.may_factorise &= approach != DIRECT;
            self.approaches.retain(|&other| other != approach);
        }
    }

    /// The iterations of the present approach after which it is next reviewed, if it has taken so many.
    pub fn next_review(&self, iterations: u64) -> u64 {
        let has_choices = self.decision.is_stale || self.may_factorise || self.following().is_some();
        // One that is not in the list has come from a checkpoint, and stays unless it fails.
        let is_chosen = self.decision.approach != DIRECT && self.approaches.contains(&self.decision.approach);
        if self.goal.is_some() && has_choices && is_chosen && !self.decision.is_proven {
            advice::next_review(iterations)
        } else {
            u64::MAX
        }
    }

    /// Leaves the present approach if it promises to take longer than another.
    pub fn review<T: Real>(&mut self, Engine { approach, solver, .. }: &Engine<T>, inputs: &Inputs) -> Option<Step> {
        let iterations = solver.iterations();
        let promised = advice::promised(iterations, solver.share_done(self.goal?));
        let slowly = format!("{approach} was still converging after {iterations} iterations");
        // A promise can be broken again and again, so a factorisation is also worth the time that has been spent.
        let worth = promised.max((self.decision.earlier_iterations + iterations) as f64);
        let is_trial = approach.preconditioner == Preconditioning::Jacobi && self.following().is_some();
        let step = if self.decision.is_stale {
            Step::to(*approach, format!("{slowly}, as it was set up for other values"))
        } else if let Some(plan) = (!is_trial).then(|| self.plan_if_sooner(inputs, worth)).flatten() {
            Step::to_factors(plan, format!("{slowly}, and factorising takes less"))
        } else {
            let next = self.following().filter(|&next| advice::gives_way([*approach, next], iterations, promised))?;
            Step::to(next, format!("{slowly}, with many to go"))
        };
        Some(Step { keeps_x: true, ..step })
    }

    /// What follows a run that has ended with this `outcome`, if anything does.
    pub fn after<T: Real>(&mut self, outcome: Outcome, engine: &Engine<T>, inputs: &Inputs) -> Option<Step> {
        let Engine { approach, solver, .. } = engine;
        self.goal?;
        let reason = match outcome {
            // Conjugate gradients fail their test in the same way on a matrix that is only just indefinite.
            Outcome::Converged if approach.method.is_cg() && engine.has_found_no_correction() => {
                let (model, worth) = (self.model, FOR_CERTAINTY * solver.iterations() as f64);
                let plan =
                    self.plan_if(inputs, |cost| advice::is_cheap(cost) || model.prefers_factorising(cost, worth))?;
                return Some(Step::to_factors(plan, format!("{approach} found the matrix singular or indefinite")));
            }
            Outcome::Converged => return None,
            Outcome::NotPositiveDefinite if approach.method.is_cg() => {
                format!("{approach} found the matrix indefinite")
            }
            Outcome::Stagnated => format!("{approach} stagnated"),
            _ => format!("{approach} broke down"),
        };
        if self.decision.is_stale {
            Some(Step::to(*approach, format!("{reason}, as it was set up for other values")))
        } else if *approach == DIRECT {
            self.after_factors(engine, inputs)
        } else if solver.tested_error().is_some() {
            // If a test has got to the error, rounding is to blame, and another iterative method would fare no better.
            Some(Step::to_factors(self.plan_if(inputs, advice::is_affordable)?, reason))
        } else {
            self.fall_back(inputs, reason)
        }
    }

    /// Conjugate gradients solve a semidefinite system if it has a solution.
    fn after_factors<T: Real>(&mut self, engine: &Engine<T>, inputs: &Inputs) -> Option<Step> {
        let is_singular =
            engine.has_met_a_zero_pivot() || engine.solver.tested_error().is_none_or(|error| error >= UNDETERMINED);
        let has_ties = inputs.properties.measurements.stiffness * T::EPSILON.as_f64() > LOST_LINKS;
        if !(is_singular && !has_ties && self.may_factorise && self.class.may_be_definite()) {
            return None;
        }
        self.decision.is_singular = true;
        let multigrid = self.approaches.iter().find(|approach| approach.preconditioner == Preconditioning::Amg);
        let first = *multigrid.or(self.approaches.first())?;
        Some(Step::to(first, "the factors showed the matrix to be singular".into()))
    }

    /// The next of the list, or a factorisation if that is sooner or the last resort.
    fn fall_back(&mut self, inputs: &Inputs, reason: String) -> Option<Step> {
        let Some(next) = self.following() else {
            return Some(Step::to_factors(self.plan_if(inputs, advice::is_affordable)?, reason));
        };
        Some(match self.plan_if_sooner(inputs, advice::AFTER_A_FAILURE) {
            Some(plan) => Step::to_factors(plan, reason),
            None => Step::to(next, reason),
        })
    }

    fn following(&self) -> Option<Approach> {
        // A checkpoint of another machine, or of an earlier release, can bring an approach that is not in the list.
        let next =
            self.approaches.iter().position(|&approach| approach == self.decision.approach).map_or(0, |at| at + 1);
        self.approaches.get(next).copied().filter(|_| !self.decision.is_singular)
    }

    /// A plan, if it may factorise, and the cost is one that it `accepts`.
    fn plan_if(&mut self, inputs: &Inputs, accepts: impl Fn(DirectCost) -> bool) -> Option<DirectPlan> {
        if !self.may_factorise || self.decision.is_singular || !self.cost.is_none_or(&accepts) {
            return None;
        }
        // A matrix can be too large even to analyse.
        let plan = inputs.plan_factorisation().ok();
        (self.cost, self.may_factorise) = (plan.as_ref().map(|plan| plan.cost), plan.is_some());
        plan.filter(|plan| accepts(plan.cost))
    }

    /// A plan, if factorising would take less than so many more `iterations`.
    fn plan_if_sooner(&mut self, inputs: &Inputs, iterations: f64) -> Option<DirectPlan> {
        let model = self.model;
        model
            .is_worth_analysing(iterations)
            .then(|| self.plan_if(inputs, |cost| model.prefers_factorising(cost, iterations)))?
    }
}
