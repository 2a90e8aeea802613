//! The caller's matrix.

use crate::error::{Error, Result};
use std::ops::Range;

/// A square matrix in compressed rows, with both triangles. Explicit zeros and missing diagonal entries are allowed.
#[derive(Clone, Copy, Debug)]
pub struct Csr<'a> {
    /// Where each row starts, and then the number of entries.
    pub offsets: &'a [u32],
    /// The column of each entry, rising within a row.
    pub columns: &'a [u32],
    /// The value of each entry.
    pub values: &'a [f64],
}

impl Csr<'_> {
    pub(crate) fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn span(self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub(crate) fn row(self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let columns = self.columns[self.span(row)].iter().map(|&column| column as usize);
        columns.zip(self.values[self.span(row)].iter().copied())
    }

    pub(crate) fn get(self, row: usize, column: usize) -> f64 {
        let span = self.span(row);
        self.columns[span.clone()].binary_search(&(column as u32)).map_or(0.0, |at| self.values[span.start + at])
    }

    pub(crate) fn check(self) -> Result<()> {
        let is_sound = self.offsets.first() == Some(&0)
            && self.offsets.is_sorted()
            && self.offsets[self.rows()] as usize == self.columns.len()
            && self.values.len() == self.columns.len()
            && (0..self.rows()).map(|row| &self.columns[self.span(row)]).all(|columns| {
                columns.is_sorted_by(|a, b| a < b) && columns.last().is_none_or(|&last| (last as usize) < self.rows())
            });
        if !is_sound {
            return Err(Error::Malformed);
        }
        let Some(at) = self.values.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let row = self.offsets.partition_point(|&offset| offset as usize <= at) - 1;
        Err(Error::NotFinite { row, column: self.columns[at] as usize })
    }

    pub(crate) fn hash_of_pattern(self) -> u64 {
        self.offsets.iter().chain(self.columns).map(|&index| u64::from(index)).fold(1, mix)
    }

    pub(crate) fn hash_of_values(self) -> u64 {
        self.values.iter().map(|value| value.to_bits()).fold(1, mix)
    }
}

/// One step of a hash.
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}
