//! `B = L D Lᵀ` by supernodes, without interchanges. For a definite matrix this is Cholesky's method without roots.

use crate::analysis::{Analysis, inverse};
use crate::csr::Csr;
use crate::error::{Error, Result};
use crate::memory::{filled, reserved, scratch};
use crate::scaling::{LEAST_PIVOT, STAND_IN_PIVOT, Scales};
use crate::substitution::{dot, forward, gather, scatter};
use faer::Par;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::ldlt::factor::LdltRegularization;
use faer::sparse::linalg::cholesky::supernodal;
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};

/// One panel for each supernode, with `D` on the diagonal.
pub struct Ldlt {
    values: Vec<f64>,
}

impl Ldlt {
    /// The peak for a matrix of so many `entries`.
    pub fn bytes(analysis: &Analysis, entries: usize) -> u64 {
        let lower = 16 * (entries / 2 + 2 * analysis.rows());
        (8 * analysis.supernodes.len_val() + lower + request(analysis).size_bytes()) as u64
    }

    /// A diagonal entry that is smaller than `least_diagonal` in size is replaced by it.
    pub fn new(a: Csr, analysis: &Analysis, scales: &Scales, least_diagonal: f64) -> Result<Self> {
        let (n, places) = (a.rows(), &analysis.column_places);
        let is_lower = |row: usize, column: usize| places[column] > places[row];
        let count = n + (0..n).map(|row| a.row(row).filter(|entry| is_lower(row, entry.0)).count()).sum::<usize>();
        let (mut offsets, mut rows, mut entries) = (reserved(n + 1)?, reserved(count)?, reserved(count)?);
        offsets.push(0);
        for row in inverse(places)?.into_iter().map(|row| row as usize) {
            let diagonal = scales.get(a, row, row);
            rows.push(places[row] as usize);
            entries.push(if diagonal.abs() < least_diagonal.abs() { least_diagonal } else { diagonal });
            for (column, value) in scales.row(a, row).filter(|entry| is_lower(row, entry.0)) {
                rows.push(places[column] as usize);
                entries.push(value);
            }
            offsets.push(rows.len());
        }
        let pattern = SymbolicSparseColMatRef::new_unsorted_checked(n, n, &offsets, None, &rows);
        let mut values = filled(analysis.supernodes.len_val(), 0.0)?;
        supernodal::factorize_supernodal_numeric_ldlt(
            &mut values,
            SparseColMatRef::new(pattern, &entries),
            LdltRegularization {
                dynamic_regularization_signs: None,
                dynamic_regularization_delta: STAND_IN_PIVOT,
                dynamic_regularization_epsilon: LEAST_PIVOT,
            },
            &analysis.supernodes,
            Par::Seq,
            MemStack::new(&mut scratch(request(analysis))?),
            Default::default(),
        )
        .map_err(|_| Error::Singular)?;
        // An entry of L that overflows reaches the pivot of its row.
        let ldlt = Self { values };
        if ldlt.pivots(analysis).all(f64::is_finite) { Ok(ldlt) } else { Err(Error::Singular) }
    }

    fn panels(&self, analysis: &Analysis) -> impl DoubleEndedIterator<Item = &[f64]> + ExactSizeIterator {
        analysis.supernodes.col_ptr_for_val().windows(2).map(|ends| &self.values[ends[0]..ends[1]])
    }

    pub fn pivots(&self, analysis: &Analysis) -> impl Iterator<Item = f64> {
        let blocks = analysis.blocks().zip(self.panels(analysis));
        blocks.flat_map(|((_, width, below), panel)| panel.iter().step_by(width + below.len() + 1).copied())
    }

    pub fn solve(&self, analysis: &Analysis, side: &mut [f64], local: &mut Vec<f64>) {
        for ((start, width, below), panel) in analysis.blocks().zip(self.panels(analysis)) {
            let places = (start..start + width).chain(below.iter().copied());
            gather(side, places.clone(), local);
            forward(panel, local);
            scatter(side, places, local);
        }
        for ((start, width, below), panel) in analysis.blocks().zip(self.panels(analysis)).rev() {
            gather(side, (start..start + width).chain(below.iter().copied()), local);
            for (pivot, column) in panel.chunks_exact(local.len()).enumerate().rev() {
                local[pivot] = local[pivot] / column[pivot] - dot(&column[pivot + 1..], &local[pivot + 1..]);
            }
            scatter(side, start..start + width, local);
        }
    }
}

fn request(analysis: &Analysis) -> StackReq {
    let supernodes = &analysis.supernodes;
    supernodal::factorize_supernodal_numeric_ldlt_scratch::<usize, f64>(supernodes, Par::Seq, Default::default())
}
