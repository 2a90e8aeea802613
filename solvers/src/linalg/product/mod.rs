//! The product of two sparse matrices.
//!
//! One pass finds how many columns each row of the result has, and a second adds up the values. A value's terms are
//! always added in the order of the left row. The host's few cores and a GPU's many threads need to share that work out
//! in different ways.

mod by_entries;
mod by_rows;

use super::Csr;
use crate::Result;
use oxsolve_kernels::{Buffer, Sum, Table, kernel};
use std::sync::Arc;

/// As much of a product's pattern as saves its first pass.
pub struct ProductPattern {
    offsets: Arc<Buffer<usize>>,
    /// The host finds them again while it adds.
    columns: Option<Arc<Buffer<u32>>>,
}

/// Rows that another rank holds count as of `mean` length.
#[kernel]
fn count_terms(middle: &u32, offsets: Table<usize>, mean: usize, terms: &mut Sum<usize>) {
    let row = *middle as usize;
    terms.add(if row + 1 < offsets.len() { offsets[row + 1] - offsets[row] } else { mean });
}

impl Csr {
    /// `self * right`, where columns may repeat in the rows of `self`.
    ///
    /// It needs no first pass if it is given the `pattern` of an earlier product of the same two patterns.
    pub fn times(&self, right: &Self, pattern: Option<ProductPattern>) -> Result<Self> {
        match self.queue().tuning().is_gpu() {
            true => by_entries::multiply(self, right, pattern.and_then(|it| Some((it.offsets, it.columns?)))),
            false => by_rows::multiply(self, right, pattern.map(|it| it.offsets)),
        }
    }

    /// That of this product, for the next one.
    pub fn product_pattern(&self) -> ProductPattern {
        ProductPattern {
            offsets: self.offsets.clone(),
            columns: self.queue().tuning().is_gpu().then(|| self.columns.clone()),
        }
    }

    /// The multiplications of `self * right`, which bound its entries.
    pub fn terms(&self, right: &Self) -> Result<usize> {
        let mut terms = 0;
        self.queue()
            .launch(self.entries(), count_terms(&*self.columns, &*right.offsets, right.mean_length(), &mut terms))?;
        Ok(terms)
    }
}
