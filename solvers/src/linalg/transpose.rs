//! Turning columns into rows, by counting each column's entries and then moving them to their places.

use super::csr::{Csr, offsets_from};
use super::sharing::Runs;
use crate::Result;
use oxsolve_kernels::{Atomic, Index, Row, Table, kernel};

#[kernel]
fn count_columns(counts: &mut Atomic<usize>, column: &u32) {
    counts.add(*column as usize, 1);
}

#[kernel]
fn scatter_by_column(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    next: &mut Atomic<usize>,
    columns: Row<u32>,
    values: Row<f64>,
    at: Index,
) {
    for (&column, value) in columns.iter().zip(values) {
        let place = next.fetch_add(column as usize, 1);
        to_columns.store(place, at[0] as u32);
        to_values.store(place, value);
    }
}

#[kernel]
fn count_columns_in_runs(counts: &mut [u32], offsets: Table<usize>, columns: Table<u32>, run: usize, at: Index) {
    let rows = offsets.len() - 1;
    for entry in offsets[rows.min(at[0] * run)]..offsets[rows.min(at[0] * run + run)] {
        counts[columns[entry] as usize] += 1;
    }
}

/// Turns a column's count in each run into the number of its entries in the runs before.
#[kernel]
fn add_up_runs(length: &mut usize, counts: &mut [u32]) {
    let mut total = 0;
    for count in counts.iter_mut() {
        (*count, total) = (total, total + *count);
    }
    *length = total as usize;
}

#[kernel]
fn scatter_runs(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    before: &mut [u32],
    starts: Table<usize>,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    run: usize,
    at: Index,
) {
    for row in at[0] * run..(at[0] * run + run).min(offsets.len() - 1) {
        for entry in offsets[row]..offsets[row + 1] {
            let column = columns[entry] as usize;
            let place = starts[column] + before[column] as usize;
            before[column] += 1;
            to_columns.store(place, row as u32);
            to_values.store(place, values[entry]);
        }
    }
}

impl Csr {
    /// Its rows are sorted.
    pub fn transposed(&self) -> Result<Self> {
        if self.queue().tuning().is_gpu() { self.transposed_by_atomics()?.sorted() } else { self.transposed_in_runs() }
    }

    /// The entries arrive in a row in no fixed order.
    fn transposed_by_atomics(&self) -> Result<Self> {
        let queue = self.queue();
        Self::build(
            queue,
            [self.width, self.rows()],
            |lengths| Ok(queue.launch(self.entries(), count_columns(lengths, &*self.columns))?),
            |columns, values, starts| {
                let mut next = starts.try_clone()?;
                let call = scatter_by_column(columns, values, &mut next, self.row_columns(), self.row_values());
                Ok(queue.launch(self.rows(), call)?)
            },
        )
    }

    fn transposed_in_runs(&self) -> Result<Self> {
        let (queue, runs, Self { offsets, columns, values, width }) = (self.queue(), Runs::new(self, self.width), self);
        let (offsets, columns, values, mut counts) = (&**offsets, &**columns, &**values, runs.tables(queue, *width)?);
        runs.launch(queue, count_columns_in_runs(&mut counts, offsets, columns, runs.length))?;
        let add_up =
            |lengths: &mut _| Ok(queue.launch(*width, add_up_runs(lengths, counts.view_mut().swap_axes(0, 1)?))?);
        let (starts, entries) = offsets_from(queue, *width, add_up)?;
        let (mut to_columns, mut to_values) = Self::room_for(queue, entries)?;
        let call =
            scatter_runs(&mut to_columns, &mut to_values, &mut counts, &starts, offsets, columns, values, runs.length);
        runs.launch(queue, call)?;
        Ok(Self::new(starts, to_columns, to_values, self.rows()))
    }
}
