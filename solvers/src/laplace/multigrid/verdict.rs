//! Whether a steady solve has ended, and how far its field may be from the answer.

use super::Multigrid;
use super::convergence::{LEAST_ACCURACY, Tolerances};
use crate::Result;
use crate::laplace::balance::Balance;
use oxsolve_kernels::{Outcome, Real};

/// The idle cycles that end a solve: once the field is accurate and its residual is all rounding, and before that.
const IDLE_AT_FLOOR: f64 = 3.0;
const IDLE_ABOVE_FLOOR: f64 = 100.0;
/// The algebraic cycles to come may add up to so many times the last one's change.
const ALGEBRAIC_TAIL: f64 = 2.5;
/// If the remainder leaves at most this share of the residual, the rest is the rounding of the temperatures.
const ROUNDING_SHARE: f64 = 0.1;

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// How the solve ends, if it does so now.
    pub(super) fn verdict(&self, tolerances: Tolerances) -> Result<Option<Outcome>> {
        let is_met = self.relative_residual() <= tolerances.tolerance;
        let is_rounding = self.norms.residual <= ROUNDING_SHARE * self.norms.rounded_residual;
        let is_accurate = self.is_accurate(tolerances.accuracy);
        let patience = if is_accurate && self.is_at_floor() { IDLE_AT_FLOOR } else { IDLE_ABOVE_FLOOR };
        let has_stalled = self.convergence.idle >= patience;
        if is_accurate && (is_met || is_rounding) && self.is_balanced(tolerances.imbalance)? {
            let is_enough = is_met || tolerances.allows_rounding;
            return Ok(Some(if is_enough { Outcome::Converged } else { Outcome::Stagnated }));
        }
        Ok(has_stalled.then_some(Outcome::Stagnated))
    }

    pub(super) fn relative_residual(&self) -> f64 {
        if self.norms.rounded_residual == 0.0 { 0.0 } else { self.norms.rounded_residual / self.reference_norm }
    }

    /// Whether rounding the temperatures could account for their residual.
    pub(super) fn is_at_floor(&self) -> bool {
        self.norms.rounded_residual <= T::EPSILON.as_f64() * self.norms.terms
    }

    /// The algebraic cycle corrects every kind of error by a fair share. The geometric one may move an island by only
    /// 1 / contrast of its error.
    pub(super) fn blindness(&self) -> f64 {
        if self.is_algebraic() { 1.0 } else { self.contrast }
    }

    /// About the largest error of any cell, before its temperature is rounded.
    fn error(&self) -> f64 {
        let of_linearisation = self.rounds.map_or(0.0, |rounds| rounds.error);
        of_linearisation
            + match self.convergence.movement {
                _ if self.norms.residual == 0.0 => 0.0,
                Some(movement) => movement.change * if self.is_algebraic() { ALGEBRAIC_TAIL } else { self.blindness() },
                None => f64::INFINITY,
            }
    }

    /// The range of the temperatures, and the most that rounding them, or working with the given ones, can change one.
    pub(super) fn range_and_rounding(&self) -> (f64, f64) {
        let (range, magnitude) = self.convergence.movement.map_or((0.0, 0.0), |it| (it.range, it.magnitude));
        let given = if self.is_undriven { self.given_magnitude } else { self.edge_magnitude };
        (range, (0.5 * T::EPSILON.as_f64() * magnitude).max(f64::EPSILON * given))
    }

    /// The part of the [error](Self::error_estimate) that rounding the temperatures to `T` leaves. It is zero if they are uniform.
    pub fn rounding_error(&self) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        if range > 4.0 * rounding { rounding / range } else { 0.0 }
    }

    pub(super) fn allowed_error(&self, share_of_range: f64) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        rounding.max(share_of_range * range)
    }

    pub(super) fn is_accurate(&self, share_of_range: f64) -> bool {
        self.error() <= self.allowed_error(share_of_range)
    }

    /// The flows of a uniform field are nothing but error, and fall with the residual. They must only be negligible.
    fn is_balanced(&self, most_imbalance: f64) -> Result<bool> {
        if self.is_undriven {
            return Ok(true);
        }
        let balance = self.cg.equations.balance(self.cg.field())?;
        let is_still = balance.flows <= (f64::EPSILON * T::EPSILON.as_f64()) * self.norms.terms;
        if is_still {
            return Ok(true);
        } else if balance.imbalance() <= most_imbalance {
            return Ok(!self.may_shunt || self.conserves_net_flows(&balance, most_imbalance)?);
        }
        // A field and its remainder have twice the digits of `T`. Rounding them only moves heat between neighbours, so
        // it need not spoil the flows at the boundary. Those across a periodic edge are between neighbours.
        let (is_rounding, wraps) =
            (balance.residual <= T::EPSILON.as_f64().powi(2) * self.norms.terms, self.grid.wraps());
        Ok(is_rounding
            && (!wraps.contains(&true) || balance.imbalance() <= LEAST_ACCURACY)
            && balance.net.abs() < most_imbalance * self.cg.equations.exchanged(self.cg.field())?)
    }

    /// Whether the net flows of the edges and regions add up, to within a share of them or of what the poorest conductor
    /// could carry. Where rounding prevents that, they must still have the least accuracy.
    fn conserves_net_flows(&self, balance: &Balance, share: f64) -> Result<bool> {
        let exchanged = self.cg.equations.exchanged(self.cg.field())?;
        let scale = exchanged.max(balance.flows / self.contrast);
        let (of_flows, of_field) = (f64::EPSILON * balance.flows, T::EPSILON.as_f64().powi(2) * self.norms.terms);
        let allowed = (of_flows + of_field).min(LEAST_ACCURACY * scale).max(share * scale);
        // Adding up an edge's flow rounds it by `of_flows`, however well the cells balance.
        Ok(balance.net.abs().max(of_flows) <= allowed)
    }

    /// An estimate of the largest error of any cell, rounding included, as a share of the range of the temperatures. If they
    /// are uniform, it is a share of their size. It errs on the high side, and is infinite before the first cycle.
    pub fn error_estimate(&self) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        match self.error() {
            0.0 if range == 0.0 => 0.0,
            error => {
                (error + rounding) / if range > 4.0 * rounding { range } else { 2.0 * rounding / T::EPSILON.as_f64() }
            }
        }
    }

    /// Whether the error and the imbalance are as low as the default tolerance asks, whatever the residual.
    pub fn is_settled(&self) -> Result<bool> {
        let tolerances = Tolerances::of::<T>(Self::default_tolerance());
        Ok(self.is_accurate(tolerances.accuracy) && self.is_balanced(tolerances.imbalance)?)
    }
}
