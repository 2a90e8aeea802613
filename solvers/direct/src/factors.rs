//! Solves with factors, in the caller's order and units.

use crate::analysis::Analysis;
use crate::error::Result;
use crate::ldlt::Ldlt;
use crate::lu::Lu;
use crate::memory::reserved;
use crate::scaling::Scales;
use std::sync::Arc;

pub enum Triangles {
    Ldlt(Ldlt),
    Lu(Lu),
}

/// The factors of a matrix, from [`Plan::factorise`](crate::Plan::factorise).
pub struct Factors {
    analysis: Arc<Analysis>,
    scales: Scales,
    triangles: Triangles,
    pub(crate) name: &'static str,
    pub(crate) is_perturbed: bool,
    /// Reserved, like `local`, so that a solve cannot run out of memory.
    work: Vec<f64>,
    local: Vec<f64>,
}

impl Factors {
    /// All that goes with the triangles: the analysis, scales and work vectors.
    pub(crate) fn other_bytes(analysis: &Analysis) -> u64 {
        analysis.bytes() + 8 * (10 * analysis.rows() + analysis.most_height()) as u64
    }

    pub(crate) fn new(analysis: &Arc<Analysis>, scales: &Scales, triangles: Triangles) -> Result<Self> {
        let (name, is_perturbed, vectors, height) = match &triangles {
            Triangles::Ldlt(_) => ("LDLT", false, 1, analysis.most_height()),
            Triangles::Lu(lu) => ("LU", lu.is_perturbed, 2, lu.most_height()),
        };
        let (work, local) = (reserved(vectors * analysis.rows())?, reserved(height)?);
        Ok(Self { analysis: analysis.clone(), scales: scales.try_clone()?, triangles, name, is_perturbed, work, local })
    }

    /// Replaces the right-hand side `b` by the `x` of `A x = b`. Nothing is allocated.
    ///
    /// If `b` is finite so is `x`: an unknown that overflows is given as zero, and the residual shows it.
    ///
    /// # Panics
    /// If its length is not the number of rows.
    pub fn solve(&mut self, b: &mut [f64]) {
        let Self { analysis, scales, triangles, work, local, .. } = self;
        assert_eq!(b.len(), analysis.rows(), "a right-hand side has a number for each row");
        work.resize(b.len() * if matches!(triangles, Triangles::Lu(_)) { 2 } else { 1 }, 0.0);
        let (side, unknowns) = work.split_at_mut(b.len());
        for ((&place, scale), value) in analysis.row_places.iter().zip(&scales.rows).zip(&*b) {
            side[place as usize] = value * scale;
        }
        let solved = match triangles {
            Triangles::Ldlt(ldlt) => {
                ldlt.solve(analysis, side, local);
                side
            }
            Triangles::Lu(lu) => {
                lu.solve(side, unknowns, local);
                unknowns
            }
        };
        let was_finite = b.iter().all(|value| value.is_finite());
        for ((&place, scale), value) in analysis.column_places.iter().zip(&scales.columns).zip(b) {
            let unknown = solved[place as usize] * scale;
            *value = if was_finite && !unknown.is_finite() { 0.0 } else { unknown };
        }
    }

    /// `"Cholesky"`, `"LDLT"` or `"LU"`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Whether these are the factors of a nearby matrix, and refinement may not make up the difference.
    ///
    /// Either the matrix is singular to working precision, and refinement solves only a consistent system, or its
    /// LDLT is poor and there was no memory for LU. A singular matrix can escape this mark, when rounding leaves it a
    /// pivot above 10⁻¹⁰.
    pub fn is_perturbed(&self) -> bool {
        self.is_perturbed
    }
}
