//! Judging `x` itself, since a small residual can hide a large error.
//!
//! A test solves for the correction that the residual calls for, after giving that random errors as large as its own
//! roundings. So it sees both the error that iterating could remove, and that which the conditioning leaves.

use super::Solver;
use crate::krylov::iterate::Update;
use crate::krylov::measure::Measure;
use crate::krylov::monitor::{Control, halt};
use crate::krylov::residual::Norm;
use crate::krylov::{Criterion, Method};
use crate::{Result, is_narrow};
use oxsolve_kernels::{Outcome, Real};

/// The error that a test accepts, as a share of the largest element of `x`.
pub const SETTLED: f64 = 1e-6;
/// That which it accepts in `f64` once only rounding keeps `x` moving.
const SETTLED_BY_ROUNDING: f64 = 1e-3;
/// The error is taken for this many times a test's change where rounding may rule that, which makes it a random sample.
const SAFETY: f64 = 3.0;
/// Refining goes on while each correction is below this share of the last.
const CONTRACTION: f64 = 0.7;
/// A residual of so few roundings in `f64` may be that small by chance.
const LEAST_RESIDUAL: f64 = 4.0 * f64::EPSILON;
/// A test begins from a residual below this over the stiffness of the ties, or it could end before it has seen them.
const BEHIND_TIES: f64 = 1e-3;
/// The first test is often the only one, and one sample of rounding can be small by chance. So its errors are larger.
const FIRST_ROUNDINGS: f64 = 32.0;

/// The largest error with which a test can end well.
pub fn accepted<T: Real>() -> f64 {
    if is_narrow::<T>() { SETTLED } else { SETTLED_BY_ROUNDING }
}

/// What a run must reach.
#[derive(Clone, Copy)]
pub struct Target {
    /// The caller's tolerance.
    pub asked: f64,
    /// The stiffness of the ties that are heeded, or one.
    stiffness: f64,
    /// The residual at which the iterations stop.
    pub tolerance: f64,
    /// Whether `x` is then tested.
    pub is_tested: bool,
}

impl<T: Real> Solver<T> {
    pub(super) fn target(&self, tolerance: Option<f64>) -> Target {
        let is_tested = self.tests_error && self.criterion == Criterion::Scaled && tolerance.is_some();
        let (asked, stiffness) = (tolerance.unwrap_or(0.0), if is_tested { self.stiffness.get() } else { 1.0 });
        let tolerance = if is_tested { asked.min((BEHIND_TIES / stiffness).max(LEAST_RESIDUAL)) } else { asked };
        Target { asked, stiffness, tolerance, is_tested }
    }

    /// The size of the random errors of the test under way.
    pub(super) fn roundings(&self) -> f64 {
        if self.convergence.last_change == f64::MAX && self.method != Method::Direct { FIRST_ROUNDINGS } else { 1.0 }
    }

    /// Begins to test the best `x` so far, and returns its residual. `norm` is that of the present one.
    pub(super) fn begin_test(&mut self, measure: Measure, norm: Norm) -> Result<Norm> {
        if self.convergence.best.is_some_and(|best| best < measure.judged(norm)) {
            self.iterate.update(Update::RecallBest)?;
        }
        self.convergence.begin_test(f64::MAX);
        self.residual_after(Update::BeginTest)
    }

    /// Ends a cycle of a test of the `x` whose residual is `norm`. Returns the verdict, if there is one, and the residual.
    pub(super) fn end_test_cycle(
        &mut self,
        control: Control,
        (measure, target): (Measure, Target),
        mut norm: Norm,
    ) -> Result<(Option<Outcome>, Norm)> {
        self.iterate.update(Update::EndTestCycle)?;
        if self.convergence.end_test_cycle(control) {
            return Ok((None, norm));
        } else if control.halt != halt::TARGET {
            // Roundings have no correction if the matrix is singular, and then `x` is one of many.
            // The other methods also stall on a regular matrix, so they must leave no residual but rounding.
            let small = if self.method.is_cg() { target.asked } else { LEAST_RESIDUAL };
            let is_solved =
                self.method != Method::Direct && measure.judged(norm) <= small.min(SETTLED / target.stiffness);
            self.tested_error = Some(1.0).filter(|_| is_solved || self.method == Method::Direct);
            return Ok((Some(if is_solved { Outcome::Converged } else { Outcome::Stagnated }), norm));
        }
        let (change, last) = (self.iterate.change(&*self.communicator)?, self.convergence.last_change);
        // Rounding a tie's entries holds it in place, by so many times the links that should.
        let epsilon = T::EPSILON.as_f64();
        let safety = (SAFETY / self.roundings()).max(1.0);
        let error_for = |change: f64| (safety * change * (target.stiffness * epsilon).max(1.0)).max(epsilon);
        let (is_settled, contracts) = (error_for(change) <= SETTLED, change < CONTRACTION * last);
        if is_settled {
            norm = self.refine_if_better(measure, norm)?;
        } else if contracts {
            self.iterate.update(Update::Refine)?;
        }
        // With factors a test costs next to nothing, so they go on until rounding has been sampled twice.
        if contracts && (!is_settled || self.method == Method::Direct && change > epsilon) {
            // The next test takes larger errors out of `x` again, which does not show that refining has ended.
            self.convergence.begin_test(change * self.roundings());
            return Ok((None, self.residual_after(Update::BeginTest)?));
        }
        let error = error_for(if contracts { change } else { change.max(last) });
        self.tested_error = Some(if error.is_nan() { 1.0 } else { error });
        let is_right = error <= accepted::<T>();
        Ok((Some(if is_right { Outcome::Converged } else { Outcome::Stagnated }), norm))
    }

    /// Adds a test's correction to `x` if that lowers the residual, as it does unless it is only of the random errors.
    fn refine_if_better(&mut self, measure: Measure, norm: Norm) -> Result<Norm> {
        self.iterate.update(Update::KeepBest)?;
        let refined = self.residual_after(Update::Refine)?;
        if measure.judged(refined) < measure.judged(norm) {
            Ok(refined)
        } else {
            self.residual_after(Update::RecallBest)
        }
    }
}
