//! Leaving the small entries out of a Schur complement.

use crate::Result;
use crate::linalg::{Csr, DistributedCsr, Workers, element};
use oxsolve_kernels::{Atomic, Buffer, Index, Plain, Table, device, kernel};

/// Which entries count as small, and what becomes of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Plain)]
#[repr(u32)]
pub enum Dropping {
    /// Those that are small in their row are lost.
    Plain = 0,
    /// They are added to the diagonal, so that the row keeps its sum.
    Sums,
    /// They must also be small in the row of their column.
    SymmetricSums,
    /// Those that are small beside their two diagonal entries raise these by their magnitude, as Ajiz and Jennings do.
    Definite,
}

#[device]
impl Dropping {
    /// Whether an entry is dropped from a row of `own` size, in the column of a row of the `other`.
    fn drops(self, value: f64, own: f64, other: f64, threshold: f64) -> bool {
        let size = match self {
            Self::Plain | Self::Sums => own,
            Self::SymmetricSums => own.min(other),
            Self::Definite => own.sqrt() * other.sqrt(),
        };
        value.abs() <= threshold * size
    }
}

/// A row's size is its largest magnitude, or for [`Dropping::Definite`] that of its diagonal.
#[kernel]
fn size_kept_rows(
    size: &mut f64,
    row: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    dropping: Dropping,
    at: Index,
) {
    *size = 0.0;
    for entry in offsets[*row as usize]..offsets[*row as usize + 1] {
        let counts = dropping != Dropping::Definite || columns[entry] as usize == at[0];
        *size = if counts && values[entry].abs() > *size { values[entry].abs() } else { *size };
    }
}

#[kernel]
fn measure_large(
    length: &mut usize,
    row: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    sizes: Table<f64>,
    ghosts: Table<f64>,
    dropping: Dropping,
    threshold: f64,
    at: Index,
) {
    *length = 1;
    for entry in offsets[*row as usize]..offsets[*row as usize + 1] {
        let drops = dropping.drops(values[entry], sizes[at[0]], element(sizes, ghosts, columns[entry]), threshold);
        *length += (!drops & (columns[entry] as usize != at[0])) as usize;
    }
}

/// The diagonal entry comes last, and is there even if it is zero.
#[kernel]
fn write_large(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    row: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    sizes: Table<f64>,
    ghosts: Table<f64>,
    dropping: Dropping,
    threshold: f64,
    at: Index,
) {
    let (own, mut next, mut diagonal, mut dropped) = (sizes[at[0]], *start, 0.0, 0.0);
    for entry in offsets[*row as usize]..offsets[*row as usize + 1] {
        let (column, value, other) = (columns[entry], values[entry], element(sizes, ghosts, columns[entry]));
        let (is_diagonal, drops) = (column as usize == at[0], dropping.drops(value, own, other, threshold));
        let share =
            if dropping == Dropping::Definite && value != 0.0 { value.abs() * (own / other).sqrt() } else { value };
        diagonal += if is_diagonal { value } else { 0.0 };
        dropped += if drops & !is_diagonal { share } else { 0.0 };
        // The next entry overwrites one that is dropped, which saves a branch that cannot be guessed.
        to_columns.store(next, column);
        to_values.store(next, value);
        next += (!drops & !is_diagonal) as usize;
    }
    to_columns.store(next, at[0] as u32);
    to_values.store(
        next,
        match dropping {
            Dropping::Plain => diagonal,
            Dropping::Sums | Dropping::SymmetricSums => diagonal + dropped,
            Dropping::Definite => diagonal + dropped.copysign(diagonal),
        },
    );
}

impl Dropping {
    /// The `kept` rows of `A P`, without their small entries.
    pub fn apply(
        self,
        product: &DistributedCsr,
        kept: &Buffer<u32>,
        threshold: f64,
        workers: &Workers,
    ) -> Result<DistributedCsr> {
        let (queue, rows, Csr { offsets, columns, values, width }) = (&workers.queue, kept.len(), &product.rows);
        let (offsets, columns, values, mut sizes) = (&**offsets, &**columns, &**values, workers.zeros(rows)?);
        workers.each(|| Ok(queue.launch(rows, size_kept_rows(&mut sizes, kept, offsets, columns, values, self))?))?;
        let ghosts = &product.columns.ghosts_of(&sizes, workers)?;
        let large = workers.each(|| {
            Csr::build(
                queue,
                [rows, *width],
                |to| {
                    Ok(queue.launch(
                        rows,
                        measure_large(to, kept, offsets, columns, values, &sizes, ghosts, self, threshold),
                    )?)
                },
                |to_columns, to_values, starts| {
                    let call = write_large(
                        to_columns, to_values, starts, kept, offsets, columns, values, &sizes, ghosts, self, threshold,
                    );
                    Ok(queue.launch(rows, call)?)
                },
            )
        })?;
        product.with_rows(large).pruned(workers)
    }
}
