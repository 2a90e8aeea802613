//! Compressed sparse rows on a device.

use crate::Result;
use oxsolve_kernels::vector::{copy, exclusive_scan, fill};
use oxsolve_kernels::{Atomic, Buffer, Index, Plain, Queue, Row, Rows, Table, device, kernel};
use std::sync::Arc;

/// Stands for no row or column.
pub const NONE: u32 = u32::MAX;

/// A matrix whose arrays never change, so that clones and matrices of the same pattern share them.
///
/// A row's columns are in no order, unless it has been [sorted](Self::sorted).
#[derive(Clone)]
pub struct Csr {
    /// Where each row starts, and then their end.
    pub offsets: Arc<Buffer<usize>>,
    pub columns: Arc<Buffer<u32>>,
    pub values: Arc<Buffer<f64>>,
    pub width: usize,
}

/// The offsets and the columns of a matrix.
pub type Pattern = (Arc<Buffer<usize>>, Arc<Buffer<u32>>);

/// The value in a `column` of a sorted `row`, or zero.
#[device]
pub fn find(offsets: Table<usize>, columns: Table<u32>, values: Table<f64>, row: usize, column: u32) -> f64 {
    let (mut first, mut count) = (offsets[row], offsets[row + 1] - offsets[row]);
    while count > 1 {
        let half = count / 2;
        first += if columns[first + half] <= column { half } else { 0 };
        count -= half;
    }
    if count == 1 && columns[first] == column { values[first] } else { 0.0 }
}

#[kernel]
pub fn gather<T: Plain>(to: &mut T, origin: &u32, from: Table<T>) {
    *to = from[*origin as usize];
}

#[kernel]
fn count_up(offset: &mut usize, at: Index) {
    *offset = at[0];
}

#[kernel]
fn number_columns(column: &mut u32, at: Index) {
    *column = at[0] as u32;
}

#[kernel]
fn shift_offsets(to: &mut usize, from: &usize, by: usize) {
    *to = *from + by;
}

#[kernel]
fn measure_selected(length: &mut usize, origin: &u32, offsets: Table<usize>) {
    *length = offsets[*origin as usize + 1] - offsets[*origin as usize];
}

#[kernel]
fn copy_selected(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    origin: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
) {
    let first = offsets[*origin as usize];
    for entry in first..offsets[*origin as usize + 1] {
        to_columns.store(*start + entry - first, columns[entry]);
        to_values.store(*start + entry - first, values[entry]);
    }
}

#[kernel]
fn count_nonzeros(length: &mut usize, values: Row<f64>) {
    *length = 0;
    for value in values {
        *length += (value != 0.0) as usize;
    }
}

#[kernel]
fn copy_nonzeros(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
) {
    let mut next = *start;
    for (&column, value) in columns.iter().zip(values) {
        if value != 0.0 {
            to_columns.store(next, column);
            to_values.store(next, value);
            next += 1;
        }
    }
}

#[kernel]
fn pick_diagonal(diagonal: &mut f64, columns: Row<u32>, values: Row<f64>, at: Index) {
    *diagonal = 0.0;
    for (&column, value) in columns.iter().zip(values) {
        *diagonal += if column as usize == at[0] { value } else { 0.0 };
    }
}

#[kernel]
fn pair_rows(offset: &mut usize, pair: &mut [u32; 2], rows: usize, at: Index) {
    (*offset, *pair) = (2 * (at[0] + 1), [at[0] as u32, (rows + at[0]) as u32]);
}

/// Where each of `count` lists starts, and their total length. `measure` writes their lengths.
pub fn offsets_from(
    queue: &Queue,
    count: usize,
    measure: impl FnOnce(&mut Buffer<usize>) -> Result<()>,
) -> Result<(Buffer<usize>, usize)> {
    let (mut lengths, mut offsets) = (queue.zeros(count + 1)?, queue.zeros(count + 1)?.named("offsets"));
    measure(&mut lengths)?;
    queue.run(exclusive_scan(queue, &lengths, &mut offsets)?)?;
    let total = offsets.view().slice(count..count + 1)?.to_vec()?[0];
    Ok((offsets, total))
}

impl Csr {
    pub fn new(offsets: Buffer<usize>, columns: Buffer<u32>, values: Buffer<f64>, width: usize) -> Self {
        Self { offsets: offsets.into(), columns: columns.into(), values: values.into(), width }
    }

    /// A matrix in two passes: `measure` gives the length of each row, and `write` its entries, from its offset on.
    pub fn build(
        queue: &Queue,
        [rows, width]: [usize; 2],
        measure: impl FnOnce(&mut Buffer<usize>) -> Result<()>,
        write: impl FnOnce(&mut Buffer<u32>, &mut Buffer<f64>, &Buffer<usize>) -> Result<()>,
    ) -> Result<Self> {
        let (offsets, entries) = offsets_from(queue, rows, measure)?;
        let (mut columns, mut values) = Self::room_for(queue, entries)?;
        write(&mut columns, &mut values, &offsets)?;
        Ok(Self::new(offsets, columns, values, width))
    }

    pub fn room_for(queue: &Queue, entries: usize) -> Result<(Buffer<u32>, Buffer<f64>)> {
        Ok((queue.zeros(entries)?.named("columns"), queue.zeros(entries)?.named("matrix")))
    }

    /// A matrix with one entry in each row.
    pub fn scattering(columns: Buffer<u32>, values: Buffer<f64>, width: usize) -> Result<Self> {
        let queue = columns.queue();
        let mut offsets = queue.zeros(columns.len() + 1)?;
        queue.launch(offsets.len(), count_up(&mut offsets))?;
        Ok(Self::new(offsets, columns, values, width))
    }

    /// The matrix with this `diagonal`, and no other entries.
    pub fn of_diagonal(diagonal: Buffer<f64>, width: usize) -> Result<Self> {
        let mut columns = diagonal.queue().zeros(diagonal.len())?;
        diagonal.queue().launch(diagonal.len(), number_columns(&mut columns))?;
        Self::scattering(columns, diagonal, width)
    }

    /// The matrix that adds up each run of a vector, from one of the `offsets` to the next.
    pub fn of_runs(offsets: Buffer<usize>, width: usize) -> Result<Self> {
        let queue = offsets.queue();
        let (mut columns, mut values) = Self::room_for(queue, width)?;
        queue.launch(width, number_columns(&mut columns))?;
        queue.launch(width, fill(&mut values, 1.0))?;
        Ok(Self::new(offsets, columns, values, width))
    }

    pub fn queue(&self) -> &Queue {
        self.offsets.queue()
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    pub fn mean_length(&self) -> usize {
        self.entries().div_ceil(self.rows().max(1))
    }

    pub fn row_columns(&self) -> Rows<'_, u32> {
        Rows::new(&self.columns, &self.offsets)
    }

    pub fn row_values(&self) -> Rows<'_, f64> {
        Rows::new(&self.values, &self.offsets)
    }

    /// The same pattern, with the values that `write` gives.
    pub fn with_values(&self, write: impl FnOnce(&mut Buffer<f64>) -> Result<()>) -> Result<Self> {
        let mut values = self.queue().zeros(self.entries())?.named("matrix");
        write(&mut values)?;
        Ok(Self { values: values.into(), ..self.clone() })
    }

    /// With each column `j` moved to `numbers[j]`, of `width`.
    pub fn renumbered(&self, numbers: &Buffer<u32>, width: usize) -> Result<Self> {
        let mut columns = self.queue().zeros(self.entries())?.named("columns");
        self.queue().launch(self.entries(), gather(&mut columns, &*self.columns, numbers))?;
        Ok(Self { columns: columns.into(), width, ..self.clone() })
    }

    /// The rows at these `origins`.
    pub fn selected(&self, origins: &Buffer<u32>) -> Result<Self> {
        let (queue, rows, Self { offsets, columns, values, width }) = (self.queue(), origins.len(), self);
        Self::build(
            queue,
            [rows, *width],
            |lengths| Ok(queue.launch(rows, measure_selected(lengths, origins, &**offsets))?),
            |to_columns, to_values, starts| {
                let call = copy_selected(to_columns, to_values, starts, origins, &**offsets, &**columns, &**values);
                Ok(queue.launch(rows, call)?)
            },
        )
    }

    pub fn without_zeros(&self) -> Result<Self> {
        let (queue, rows) = (self.queue(), self.rows());
        Self::build(
            queue,
            [rows, self.width],
            |lengths| Ok(queue.launch(rows, count_nonzeros(lengths, self.row_values()))?),
            |columns, values, starts| {
                Ok(queue.launch(rows, copy_nonzeros(columns, values, starts, self.row_columns(), self.row_values()))?)
            },
        )
    }

    /// These rows, and then those `below`.
    pub fn stacked(&self, below: &Self) -> Result<Self> {
        let (queue, rows, entries) = (self.queue(), self.rows() + below.rows(), self.entries() + below.entries());
        let (mut offsets, (mut columns, mut values)) = (queue.zeros(rows + 1)?, Self::room_for(queue, entries)?);
        for (part, row, entry) in [(self, 0, 0), (below, self.rows(), self.entries())] {
            let to = offsets.view_mut().slice(row..rows + 1)?;
            queue.launch(part.rows() + 1, shift_offsets(to, &*part.offsets, entry))?;
            queue.launch(part.entries(), copy(columns.view_mut().slice(entry..entries)?, &*part.columns))?;
            queue.launch(part.entries(), copy(values.view_mut().slice(entry..entries)?, &*part.values))?;
        }
        Ok(Self::new(offsets, columns, values, self.width.max(below.width)))
    }

    /// The sum with a matrix of as many rows, as the product `[I I] [self; other]`.
    pub fn plus(&self, other: &Self) -> Result<Self> {
        let (queue, rows) = (self.queue(), self.rows());
        let (mut offsets, (mut columns, mut values)) = (queue.zeros(rows + 1)?, Self::room_for(queue, 2 * rows)?);
        queue.launch(rows, pair_rows(offsets.view_mut().slice(1..rows + 1)?, columns.view_mut().chunked()?, rows))?;
        queue.launch(2 * rows, fill(&mut values, 1.0))?;
        Self::new(offsets, columns, values, 2 * rows).times(&self.stacked(other)?, None)
    }

    /// Zero where a row has no entry on it.
    pub fn diagonal(&self) -> Result<Buffer<f64>> {
        let mut diagonal = self.queue().zeros(self.rows())?.named("diagonal");
        self.queue().launch(self.rows(), pick_diagonal(&mut diagonal, self.row_columns(), self.row_values()))?;
        Ok(diagonal)
    }
}
