//! Scales any matrix and gives it a strong diagonal, so that its LU seldom leaves the planned order.

use crate::analysis::{Analysis, inverse};
use crate::csr::Csr;
use crate::error::Result;
use crate::factors::{Factors, Triangles};
use crate::front::THRESHOLD;
use crate::lu::Lu;
use crate::matching::Equilibrated;
use crate::memory::{check_fits, collected};
use crate::probe::{Reached, probe};
use crate::scaling::{SIGNIFICANT_PIVOT, Scales, power_of_two};
use std::sync::Arc;

pub struct General {
    analysis: Arc<Analysis>,
    /// The row that goes with each column.
    rows: Vec<u32>,
    scales: Scales,
    /// Of the values that the scales were made for.
    hash: u64,
    pub bytes: u64,
}

impl General {
    pub fn new(a: Csr) -> Result<Self> {
        let mut rows = collected(0..a.rows() as u32)?;
        let scales = strengthen(a, &mut rows)?;
        Self::analyse(a, rows, scales)
    }

    fn analyse(a: Csr, rows: Vec<u32>, scales: Scales) -> Result<Self> {
        let analysis = Analysis::new(a, &rows)?;
        let bytes = Lu::bytes(&analysis, a.values.len())? + Factors::other_bytes(&analysis);
        Ok(Self { analysis: Arc::new(analysis), rows, scales, hash: a.hash_of_values(), bytes })
    }

    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Takes new values. Pivoting absorbs a few weak diagonal entries, but many need a new analysis.
    pub fn update(&mut self, a: Csr) -> Result<()> {
        let hash = a.hash_of_values();
        if hash != self.hash {
            let mut rows = collected(self.rows.iter().copied())?;
            let scales = strengthen(a, &mut rows)?;
            if rows.iter().zip(&self.rows).filter(|(new, old)| new != old).count() > a.rows().isqrt() {
                *self = Self::analyse(a, rows, scales)?;
            } else {
                (self.scales, self.hash) = (scales, hash);
            }
        }
        Ok(())
    }

    pub fn factorise(&self, a: Csr, most_bytes: u64) -> Result<Factors> {
        check_fits(self.bytes, most_bytes)?;
        let lu = Lu::new(a, &self.analysis, &self.scales, Factors::other_bytes(&self.analysis), most_bytes)?;
        let is_doubtful = !lu.is_perturbed && lu.least_pivot < SIGNIFICANT_PIVOT;
        let mut factors = Factors::new(&self.analysis, &self.scales, Triangles::Lu(lu))?;
        if is_doubtful {
            factors.is_perturbed = probe(a, &self.scales, &mut factors, Reached::Solution)? != Reached::Solution;
        }
        Ok(factors)
    }
}

/// Finds scales, and changes `rows` where their entry is too small for a pivot.
fn strengthen(a: Csr, rows: &mut [u32]) -> Result<Scales> {
    let is_weak = |scales: &Scales, row: u32, column: usize| scales.get(a, row as usize, column).abs() < THRESHOLD;
    let start = Equilibrated::new(a)?;
    let mut scales = start.scales()?;
    if rows.iter().enumerate().any(|(column, &row)| is_weak(&scales, row, column)) {
        let (best, places);
        ((best, scales), places) = (start.matched()?, inverse(rows)?);
        // Each move spoils the pattern's symmetry and adds fill, so only the cycles through weak entries are taken.
        for first in 0..a.rows() {
            if is_weak(&scales, rows[first], first) {
                let mut column = first;
                while rows[column] != best[column] {
                    rows[column] = best[column];
                    column = places[best[column] as usize] as usize;
                }
            }
        }
    }
    // A dense row sums all that is eliminated before it, and would soon outweigh every pivot.
    let most_sparse = 10 * a.rows().isqrt();
    for (row, scale) in scales.rows.iter_mut().enumerate().filter(|&(row, _)| a.span(row).len() > most_sparse) {
        *scale = power_of_two(scale.log2().round() as i64 - i64::from(a.span(row).len().ilog2()));
    }
    Ok(scales)
}
