//! What a header declares, in any format, and the checks that follow from it.

use super::Header;
use crate::text::{Parsed, check_memory, on_line};
use bytemuck::{Pod, Zeroable};

pub(super) const COMPLEX: &str =
    "the values are complex, and only real ones are read; write the equivalent real system of twice the size";

/// One entry, with indices from 0.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

/// Where a reader puts the entries that a file lists, in their order. They lie within its layout.
pub(super) trait Sink: Send {
    fn extend(&mut self, entries: &[Entry]) -> Parsed<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Skew,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub rows: u32,
    pub columns: u32,
    pub symmetry: Symmetry,
    /// How many entries the file should list.
    pub listed: u64,
    /// The line that gives the sizes, or 0 in a binary file.
    pub line: u64,
}

pub(super) const SKEW_PATTERN: &str = "a pattern has no signs, so it cannot be skew-symmetric; give the values";

impl Layout {
    pub fn new([rows, columns, listed]: [u64; 3], symmetry: Symmetry, line: u64) -> Parsed<Self> {
        let refuse = |problem| Err(located(line, format!("the size is {rows} x {columns}, but {problem}")));
        match (u32::try_from(rows), u32::try_from(columns)) {
            _ if symmetry != Symmetry::General && rows != columns => {
                refuse("a symmetric or skew-symmetric matrix is square; correct the size or the symmetry")
            }
            (Ok(rows), Ok(columns)) => Ok(Self { rows, columns, symmetry, listed, line }),
            _ => refuse("the limit is 4294967295 rows and columns; check the sizes"),
        }
    }

    /// Of a binary file, which has no lines and stores both triangles.
    pub fn binary([rows, columns]: [u64; 2], listed: u64) -> Parsed<Self> {
        Self::new([rows, columns, listed], Symmetry::General, 0)
    }

    pub fn header(&self, entries: u64, has_rhs: bool) -> Header {
        Header { rows: self.rows as usize, columns: self.columns as usize, entries, has_rhs }
    }

    /// Whether there is memory for a value at every position.
    pub fn check_dense(&self) -> Parsed<()> {
        let Self { rows, columns, line, .. } = *self;
        check_memory(u128::from(self.positions()) * 8)
            .map_err(|problem| located(line, format!("the size is {rows} x {columns}: {problem}")))
    }

    pub fn positions(&self) -> u64 {
        u64::from(self.rows) * u64::from(self.columns)
    }

    /// The entries of both triangles, before duplicates are summed.
    pub fn most_entries(&self) -> u64 {
        self.listed.saturating_mul(if self.symmetry == Symmetry::General { 1 } else { 2 })
    }

    /// The row pointer is the one part of a matrix that no data in the file has to back.
    pub fn check_rows(&self) -> Parsed<()> {
        let Self { rows, listed, line, .. } = *self;
        if rows > 1 << 20 && u64::from(rows) > listed.saturating_mul(16) {
            let problem = format!(
                "{rows} rows are declared for {listed} entries, so nearly all would be empty; \
                 correct the sizes, or number the rows without gaps"
            );
            return Err(located(line, problem));
        }
        Ok(())
    }

    #[inline]
    pub fn allows(&self, entry: Entry) -> bool {
        self.symmetry != Symmetry::Skew || entry.row != entry.column || entry.value == 0.0
    }

    pub fn check(&self, entry: Entry) -> Parsed<Entry> {
        if self.allows(entry) {
            return Ok(entry);
        }
        let (row, value) = (entry.row + 1, entry.value);
        Err(format!(
            "({row}, {row}) is {value:?}, but a skew-symmetric matrix has a zero diagonal; correct the symmetry"
        ))
    }
}

fn located(line: u64, problem: String) -> String {
    if line == 0 { problem } else { on_line(line, problem) }
}

/// Turns a file's `row` or `column` index into one from 0.
pub(super) fn index(axis: &str, index: u64, size: u32) -> Parsed<u32> {
    match index {
        0 => Err(format!("{axis} index 0, but indices start at 1; add 1 to every row and column index")),
        _ if index > size.into() => {
            Err(format!("{axis} {index} is out of range, as there are {size} {axis}s; correct it or the sizes"))
        }
        _ => Ok(index as u32 - 1),
    }
}
