//! The assignment problem's costs and dual variables: logarithms in fixed point, so that sums and ties are exact.

use crate::csr::Csr;
use crate::error::Result;
use crate::memory::{collected, filled};
use crate::scaling::{MOST_EXPONENT, Scales, power_of_two};

/// A factor of two. The logarithm of any `f64` then fits in 32 bits.
pub const UNIT: i64 = 1 << 20;

/// The cost of a zero.
const BARRED: i32 = i32::MAX;

/// `−log₂ |aᵢⱼ|` for each entry.
pub struct Costs<'a> {
    a: Csr<'a>,
    costs: Vec<i32>,
}

/// Logarithms of scales. The slack of an entry, `cost − rows[i] − columns[j]`, is never negative.
pub struct Duals {
    pub rows: Vec<i64>,
    pub columns: Vec<i64>,
}

impl<'a> Costs<'a> {
    pub fn new(a: Csr<'a>) -> Result<Self> {
        let cost = |value: f64| if value == 0.0 { BARRED } else { (-value.abs().log2() * UNIT as f64) as i32 };
        let mut costs = Self { a, costs: collected(a.values.iter().copied().map(cost))? };
        // A discount beyond the rounding of two logarithms settles every tie for the diagonal.
        for row in 0..a.rows() {
            if let Some(at) = costs.find(row, row) {
                costs.costs[at] -= 3;
            }
        }
        Ok(costs)
    }

    pub fn rows(&self) -> usize {
        self.a.rows()
    }

    /// The column and cost of each nonzero.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, i64)> {
        let entries = self.a.columns[self.a.span(row)].iter().zip(&self.costs[self.a.span(row)]);
        entries.filter(|&(_, &cost)| cost != BARRED).map(|(&column, &cost)| (column as usize, i64::from(cost)))
    }

    fn find(&self, row: usize, column: usize) -> Option<usize> {
        let span = self.a.span(row);
        let at = span.start + self.a.columns[span].binary_search(&(column as u32)).ok()?;
        (self.costs[at] != BARRED).then_some(at)
    }

    pub fn slack(&self, duals: &Duals, row: usize, column: usize) -> Option<i64> {
        Some(i64::from(self.costs[self.find(row, column)?]) - duals.rows[row] - duals.columns[column])
    }

    /// Guesses that the units differ by row, by column, or by both alike. The sum of the duals is a lower bound on
    /// the least cost, so the guess with the largest sum leaves the least to the search.
    pub fn first_duals(&self) -> Result<Duals> {
        let zeros = filled(self.rows(), 0)?;
        let mut best = self.duals_from(self.least_by_row(&zeros)?)?;
        if (0..self.rows()).all(|row| self.slack(&best, row, row) == Some(0)) {
            return Ok(best);
        }
        let half_diagonal = |row| self.find(row, row).map_or(0, |at| i64::from(self.costs[at]) / 2);
        for columns in [self.least_by_column(&zeros)?, collected((0..self.rows()).map(half_diagonal))?] {
            let duals = self.duals_from(self.least_by_row(&columns)?)?;
            if duals.sum() > best.sum() && duals.are_in_range() {
                best = duals;
            }
        }
        Ok(best)
    }

    /// With the largest duals of columns that those of `rows` allow.
    pub fn duals_from(&self, rows: Vec<i64>) -> Result<Duals> {
        Ok(Duals { columns: self.least_by_column(&rows)?, rows })
    }

    fn least_by_row(&self, columns: &[i64]) -> Result<Vec<i64>> {
        let least = |row| self.row(row).map(|(column, cost)| cost - columns[column]).min().unwrap_or(0);
        collected((0..self.rows()).map(least))
    }

    fn least_by_column(&self, rows: &[i64]) -> Result<Vec<i64>> {
        let mut least = filled(self.rows(), i64::MAX)?;
        for (row, dual) in rows.iter().enumerate() {
            self.row(row).for_each(|(column, cost)| least[column] = least[column].min(cost - dual));
        }
        least.iter_mut().filter(|least| **least == i64::MAX).for_each(|least| *least = 0);
        Ok(least)
    }
}

impl Duals {
    fn sum(&self) -> i64 {
        self.rows.iter().chain(&self.columns).sum()
    }

    /// The least and greatest of the rows' exponents and the negatives of the columns'. A shift moves all alike.
    fn extremes(&self) -> (i64, i64) {
        let all = || self.rows.iter().copied().chain(self.columns.iter().map(|dual| -dual)).map(exponent);
        (all().min().unwrap_or(0), all().max().unwrap_or(0))
    }

    pub fn are_in_range(&self) -> bool {
        let (least, most) = self.extremes();
        most - least < 2 * MOST_EXPONENT
    }

    /// Shifted between rows and columns, to be as far from overflow as they can.
    pub fn scales(&self) -> Result<Scales> {
        let (least, most) = self.extremes();
        let shift = (least + most) / 2;
        Ok(Scales {
            rows: collected(self.rows.iter().map(|&dual| power_of_two(exponent(dual) - shift)))?,
            columns: collected(self.columns.iter().map(|&dual| power_of_two(shift - exponent(-dual))))?,
        })
    }
}

fn exponent(dual: i64) -> i64 {
    (dual + UNIT / 2).div_euclid(UNIT)
}
