//! Tries factors on a system whose solution is known.

use crate::csr::{Csr, mix};
use crate::error::Result;
use crate::factors::Factors;
use crate::memory::{collected, filled};
use crate::scaling::Scales;

/// One solve and three refinements.
const MOST_SOLVES: usize = 4;

/// Beside the largest entry of `|A| |x|`.
const SMALL_RESIDUAL: f64 = 4.0 * f64::EPSILON;

/// Beside a solution of about one.
const SMALL_ERROR: f64 = 1e-9;

/// What refinement reached, in the scaled matrix's units.
#[derive(Clone, Copy, PartialEq)]
pub enum Reached {
    Nothing,
    /// A small residual, which is all that a singular matrix allows.
    Residual,
    /// A small error too.
    Solution,
}

/// Refines until it has reached the `goal`.
pub fn probe(a: Csr, scales: &Scales, factors: &mut Factors, goal: Reached) -> Result<Reached> {
    let n = a.rows();
    // One sign throughout, so that the smooth modes, which refinement finds hardest, take part.
    let noise = |row: usize| (mix(mix(1, row as u64), 1) >> 11) as f64 / (1_u64 << 53) as f64;
    let mut error = collected((0..n).map(|row| (0.5 + noise(row)) * scales.columns[row]))?;
    let (mut residual, mut size) = (filled(n, 0.0)?, 0.0_f64);
    for (row, sum) in residual.iter_mut().enumerate() {
        *sum = a.row(row).map(|(column, value)| value * error[column]).sum();
        size = size.max(scales.row(a, row).map(|(_, value)| value.abs()).sum());
    }
    let mut reached = Reached::Nothing;
    for _ in 0..MOST_SOLVES {
        factors.solve(&mut residual);
        error.iter_mut().zip(&residual).for_each(|(error, step)| *error -= step);
        for (row, sum) in residual.iter_mut().enumerate() {
            *sum = a.row(row).map(|(column, value)| value * error[column]).sum();
        }
        let is_balanced =
            residual.iter().zip(&scales.rows).all(|(r, scale)| (r * scale).abs() <= SMALL_RESIDUAL * size);
        let is_close = error.iter().zip(&scales.columns).all(|(error, scale)| (error / scale).abs() <= SMALL_ERROR);
        reached = match (is_balanced, is_close) {
            (true, true) => Reached::Solution,
            (true, false) => Reached::Residual,
            (false, _) => Reached::Nothing,
        };
        if reached == goal || reached == Reached::Solution {
            break;
        }
    }
    Ok(reached)
}
