//! How a run turns the norms of a residual into the numbers that it steers by.

use super::convergence::Convergence;
use super::residual::{Norm, scale_for};
use super::weights::Weights;
use super::{Criterion, Method, Residuals};

/// Rows whose sizes are within this ratio hide little from each other, so inner products are left unweighted.
pub const LIKE_SIZES: f64 = 100.0;
/// A scaled residual of so many roundings of `x` is as small as any can be expected to get.
const ROUNDINGS: f64 = 4.0;

#[derive(Clone, Copy)]
pub struct Measure {
    pub method: Method,
    pub criterion: Criterion,
    pub rhs: Norm,
    /// The ratio of the largest row's size to the smallest's, if it was measured.
    pub spread: Option<f64>,
    /// The tolerance, in roundings of the precision.
    pub roundings: f64,
}

impl Measure {
    pub fn residuals(&self, residual: Norm) -> Residuals {
        let plain = residual.plain / self.rhs.plain;
        Residuals { plain, scaled: if self.spread == Some(1.0) { plain } else { residual.scaled / self.rhs.scaled } }
    }

    /// What must meet the tolerance.
    pub fn judged(&self, residual: Norm) -> f64 {
        let judged = self.criterion.judge(self.residuals(residual));
        let Some([step, x]) = residual.step else { return judged };
        // A row far larger than its diagonal entry hides the error of its own unknown, which Jacobi's step shows. That
        // counts for as long as the residual can still fall.
        let step = step.min(residual.scaled * self.roundings / ROUNDINGS) / x.max(self.rhs.scaled);
        if step > judged { step } else { judged }
    }

    /// Whether a new cycle is to weigh the rows.
    pub fn weighs(&self) -> bool {
        let alike = if self.method.needs_symmetry() { 1.0 } else { LIKE_SIZES };
        self.criterion == Criterion::Scaled && self.spread.is_some_and(|spread| spread > alike)
    }

    /// What the recurrence follows, as a relative residual.
    pub fn followed(&self, residual: Norm, convergence: &Convergence) -> f64 {
        match (convergence.is_weighted, self.method.needs_symmetry()) {
            (false, _) => self.residuals(residual).plain,
            (true, true) => self.criterion.judge(self.residuals(residual)),
            (true, false) => self.residuals(residual).scaled,
        }
    }

    /// The share of the tolerance that a cycle which begins from this `residual` is to aim at.
    pub fn share(&self, residual: Norm, convergence: &Convergence) -> f64 {
        // A method that follows one of two residuals leaves room for the other, which would cost it a fresh start.
        let follows_one =
            !self.method.needs_symmetry() && self.criterion == Criterion::Scaled && self.spread != Some(1.0);
        self.followed(residual, convergence) / self.judged(residual) * if follows_one { 0.5 } else { 1.0 }
    }

    /// The norm of the `residual` that a cycle begins from, and what that is to be multiplied by.
    pub fn norm_and_scale(&self, residual: Norm, convergence: &Convergence, is_preconditioned: bool) -> (f64, f64) {
        let norm = match (convergence.is_weighted, self.method.needs_symmetry()) {
            // `r` has the size of the rows and `z` that of `x`, and both must stay within range.
            (true, true) if is_preconditioned => residual.plain.sqrt() * residual.scaled.sqrt(),
            (false, _) | (true, true) => residual.plain,
            (true, false) => residual.scaled,
        };
        (norm, scale_for(norm))
    }

    /// The weights of a cycle, and what turns its weighted norm into a relative residual.
    pub fn weights_and_unit(&self, convergence: &Convergence) -> (Weights, f64) {
        let [plain, scaled] = [self.rhs.plain, self.rhs.scaled].map(|rhs| 1.0 / (convergence.scale * rhs));
        match (convergence.is_weighted, self.method.needs_symmetry()) {
            (false, _) => (Weights::EQUAL, plain),
            // Each row counts as in whichever residual it is larger, so one sum bounds both, to within √2.
            (true, true) => {
                (Weights { least: plain / convergence.start, over_size: scaled / convergence.start }, convergence.start)
            }
            (true, false) => (Weights::BY_SIZE, scaled),
        }
    }
}
