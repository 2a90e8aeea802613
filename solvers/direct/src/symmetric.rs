//! Scales and factorises a symmetric matrix, and judges whether it did well without interchanges.

use crate::analysis::Analysis;
use crate::csr::Csr;
use crate::error::Result;
use crate::factors::{Factors, Triangles};
use crate::ldlt::Ldlt;
use crate::matching::Equilibrated;
use crate::memory::collected;
use crate::probe::{Reached, probe};
use crate::scaling::{SIGNIFICANT_PIVOT, STAND_IN_PIVOT, Scales};
use std::sync::Arc;

/// Scaled to a diagonal near one, a definite matrix has no entry above 2. Beyond this the diagonal is no guide.
const MOST_ENTRY: f64 = 16.0;

pub struct Symmetric {
    analysis: Arc<Analysis>,
    pub bytes: u64,
}

impl Symmetric {
    pub fn new(a: Csr) -> Result<Self> {
        let analysis = Analysis::new(a, &collected(0..a.rows() as u32)?)?;
        let bytes = Ldlt::bytes(&analysis, a.values.len()) + Factors::other_bytes(&analysis);
        Ok(Self { analysis: Arc::new(analysis), bytes })
    }

    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// The factors, and whether they are so good that LU would do no better.
    pub fn factorise(&self, a: Csr) -> Result<(Factors, bool)> {
        let (scales, least_diagonal) = match by_diagonal(a)? {
            Some(scales) => (scales, 0.0),
            None => {
                // A saddle point whose zero block takes the other block's opposite sign has an LDLT in any order.
                let scales = by_matching(a)?;
                let trace: f64 = (0..a.rows()).map(|row| scales.get(a, row, row)).sum();
                (scales, -STAND_IN_PIVOT.copysign(trace))
            }
        };
        let ldlt = Ldlt::new(a, &self.analysis, &scales, least_diagonal)?;
        let replaced = (0..a.rows()).filter(|&row| scales.get(a, row, row).abs() < least_diagonal.abs()).count();
        let (mut has_positive, mut has_negative, mut has_doubtful) = (false, false, replaced > 0);
        for pivot in ldlt.pivots(&self.analysis) {
            if pivot.abs() == STAND_IN_PIVOT || pivot.abs() < SIGNIFICANT_PIVOT {
                has_doubtful = true;
            } else {
                has_positive |= pivot > 0.0;
                has_negative |= pivot < 0.0;
            }
        }
        let is_definite = least_diagonal == 0.0 && !(has_positive && has_negative);
        let mut factors = Factors::new(&self.analysis, &scales, Triangles::Ldlt(ldlt))?;
        if is_definite {
            factors.name = "Cholesky";
            if !has_doubtful {
                return Ok((factors, true));
            }
        }
        let goal = if has_doubtful { Reached::Solution } else { Reached::Residual };
        let reached = probe(a, &scales, &mut factors, goal)?;
        factors.is_perturbed = reached != goal && reached != Reached::Solution;
        // In a semidefinite matrix a doubtful pivot marks a null vector. Elsewhere it may only mark a bad order.
        let is_good = !factors.is_perturbed || (is_definite && reached == Reached::Residual);
        // With most of the diagonal zero, nothing ties the scales to the unknowns' units, so the probe proves little.
        Ok((factors, is_good && 2 * replaced <= a.rows()))
    }
}

/// Scales the diagonal to near one, unless that leaves a large entry or a zero on the diagonal of a row in use.
fn by_diagonal(a: Csr) -> Result<Option<Scales>> {
    let diagonal = collected((0..a.rows()).map(|row| a.get(row, row).abs()))?;
    let scales =
        Scales::symmetric(a.rows(), |row| if diagonal[row] > 0.0 { -diagonal[row].log2() / 2.0 } else { 0.0 })?;
    let is_fit = diagonal.iter().enumerate().all(|(row, &diagonal)| {
        let most = if diagonal > 0.0 { MOST_ENTRY } else { 0.0 };
        scales.row(a, row).all(|(_, value)| value.abs() <= most)
    });
    Ok(is_fit.then_some(scales))
}

/// The geometric mean of a matching's scales for rows and columns, which bounds the entries as they do.
fn by_matching(a: Csr) -> Result<Scales> {
    let (_, scales) = Equilibrated::new(a)?.matched()?;
    Scales::symmetric(a.rows(), |row| (scales.rows[row].log2() + scales.columns[row].log2()) / 2.0)
}
