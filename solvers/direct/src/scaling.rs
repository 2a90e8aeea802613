//! Scales for rows and columns. They are powers of two, so applying them rounds nothing.

use crate::csr::Csr;
use crate::error::Result;
use crate::memory::collected;

/// Keeps a scale, its reciprocal and a few times either among the normal numbers.
pub const MOST_EXPONENT: i64 = 1020;

/// A pivot of a scaled matrix that is no larger than this is rounding error.
pub const LEAST_PIVOT: f64 = 16.0 * f64::EPSILON;

/// What replaces such a pivot. Near `√ε`, the change to the matrix and the rounding that it amplifies are alike.
pub const STAND_IN_PIVOT: f64 = 1e-8;

/// A pivot below this may be rounding error that has built up, even in its sign.
pub const SIGNIFICANT_PIVOT: f64 = 1e-10;

pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent.clamp(-MOST_EXPONENT, MOST_EXPONENT) + 1023) as u64) << 52)
}

pub struct Scales {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

impl Scales {
    /// The same for rows and columns, from the logarithm to base two of each.
    pub fn symmetric(rows: usize, logarithm: impl Fn(usize) -> f64) -> Result<Self> {
        let scales = collected((0..rows).map(|row| power_of_two(logarithm(row).round() as i64)))?;
        Ok(Self { columns: collected(scales.iter().copied())?, rows: scales })
    }

    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { rows: collected(self.rows.iter().copied())?, columns: collected(self.columns.iter().copied())? })
    }

    pub fn get(&self, a: Csr, row: usize, column: usize) -> f64 {
        a.get(row, column) * self.rows[row] * self.columns[column]
    }

    pub fn row(&self, a: Csr, row: usize) -> impl Iterator<Item = (usize, f64)> {
        a.row(row).map(move |(column, value)| (column, value * self.rows[row] * self.columns[column]))
    }
}
