//! A rank's rows on the host, as the user gave them.

use super::MAX_ROWS;
use super::patterns::mix;
use crate::Result;
use crate::error::refuse;
use crate::sparse::entry;
use oxsolve_kernels::Real;
use sprs::{CsMatViewI, SpIndex};
use std::ops::Range;

pub struct OwnRows<'a, T, I, P> {
    offsets: &'a [P],
    columns: &'a [I],
    values: &'a [T],
    /// The columns that the view has, and that it should have.
    widths: [usize; 2],
    /// This rank's rows, and so its elements of a vector.
    own: Range<usize>,
}

/// One row, whose columns rise.
pub struct HostRow<'a, T, I> {
    /// Counted from the rank's first.
    pub number: usize,
    pub columns: &'a [I],
    pub values: &'a [T],
    /// Its entries in the rank's own columns.
    pub local: Range<usize>,
}

/// Some of a row's entries, as two runs.
pub type Selection = [Range<usize>; 2];

pub struct Survey {
    /// The columns of other ranks that have entries, in order.
    pub ghosts: Vec<usize>,
    /// A hash of where the entries are.
    pub fingerprint: u64,
}

impl<'a, T: Real, I: SpIndex, P: SpIndex> OwnRows<'a, T, I, P> {
    /// `view` is in CSR form, and `starts` are those of every rank's rows.
    pub fn new(view: CsMatViewI<'a, T, I, P>, starts: &[usize], rank: usize) -> Self {
        let widths = [view.cols(), starts[starts.len() - 1]];
        let (offsets, columns, values) = view.into_raw_storage();
        Self { offsets, columns, values, widths, own: starts[rank]..starts[rank + 1] }
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn first(&self) -> usize {
        self.own.start
    }

    pub fn nonzeros(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub fn get(&self, number: usize) -> HostRow<'a, T, I> {
        // The offsets of a slice of a matrix do not start at zero.
        let [start, end] = [number, number + 1].map(|row| self.offsets[row].index() - self.offsets[0].index());
        let (columns, values) = (&self.columns[start..end], &self.values[start..end]);
        let is_own = |column: Option<&I>| column.is_none_or(|column| self.own.contains(&column.index()));
        let before = |bound: usize| columns.partition_point(|column| column.index() < bound);
        let local = match is_own(columns.first()) && is_own(columns.last()) {
            true => 0..columns.len(),
            false => before(self.own.start)..before(self.own.end),
        };
        HostRow { number, columns, values, local }
    }

    pub fn iter(&self) -> impl Iterator<Item = HostRow<'a, T, I>> {
        (0..self.count()).map(|number| self.get(number))
    }

    /// Checks the shape and the values.
    pub fn survey(&self, lists_ghosts: bool) -> Result<Survey> {
        let [columns, rows] = self.widths;
        if columns != rows {
            return refuse(
                "matrix",
                format!("it has {rows} rows and {columns} columns; only square systems are solved"),
            );
        } else if self.count() > MAX_ROWS {
            return refuse(
                "matrix",
                format!("a rank has {} rows, and the limit is 2^32 - 1; use more ranks", self.count()),
            );
        }
        let mut survey = Survey { ghosts: vec![], fingerprint: self.count() as u64 };
        for row in self.iter() {
            if let Some(at) = row.values.iter().position(|value| !value.is_finite()) {
                let (entry, value) = (entry(self.first() + row.number, row.columns[at].index()), row.values[at]);
                return refuse("matrix", format!("entry {entry} is {value} in {}; make every value finite", T::NAME));
            }
            let hash =
                row.columns.iter().fold(row.columns.len() as u64, |hash, column| mix(hash, column.index() as u64));
            survey.fingerprint = mix(survey.fingerprint, hash);
            if lists_ghosts {
                survey.ghosts.extend(row.select(row.remote()).map(|(column, _)| column));
            }
        }
        survey.ghosts.sort_unstable();
        survey.ghosts.dedup();
        Ok(survey)
    }
}

impl<T: Real, I: SpIndex> HostRow<'_, T, I> {
    /// The local entries, unless there are more than `longest`.
    pub fn short(&self, longest: usize) -> Range<usize> {
        if self.local.len() <= longest { self.local.clone() } else { 0..0 }
    }

    /// The local entries, if there are more than `longest`.
    pub fn long(&self, longest: usize) -> Selection {
        [if self.local.len() > longest { self.local.clone() } else { 0..0 }, 0..0]
    }

    pub fn remote(&self) -> Selection {
        [0..self.local.start, self.local.end..self.columns.len()]
    }

    pub fn select(&self, [first, second]: Selection) -> impl Iterator<Item = (usize, T)> {
        first.chain(second).map(|at| (self.columns[at].index(), self.values[at]))
    }

    /// The value in a column, which is zero if there is no entry.
    pub fn get(&self, column: usize) -> T {
        self.find(column).unwrap_or(T::ZERO)
    }

    pub fn find(&self, column: usize) -> Option<T> {
        self.columns.binary_search_by_key(&column, |own| own.index()).ok().map(|at| self.values[at])
    }

    /// How far the column of an entry lies from the diagonal, for a sum that wraps. `first` is the rank's first row.
    pub fn step(&self, at: usize, first: usize) -> u32 {
        self.columns[at].index().wrapping_sub(first + self.number) as u32
    }
}
