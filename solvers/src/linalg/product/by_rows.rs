//! Gustavson's method, for the host: a core adds up one row after another, in a table with a slot for every column.

use crate::Result;
use crate::linalg::csr::{Csr, offsets_from};
use crate::linalg::sharing::Runs;
use oxsolve_kernels::{Atomic, Buffer, Index, Plain, Table, kernel};
use std::sync::Arc;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Slot {
    sum: f64,
    /// The last row that the column has been in, counted from one.
    row: u32,
    /// The slots also list the present row's columns, from the first slot on.
    listed: u32,
}

/// `seen` has the last row that each column has been in, counted from one.
#[kernel]
fn measure_product_rows(
    lengths: &mut Atomic<usize>,
    seen: &mut [u32],
    left_offsets: Table<usize>,
    left_columns: Table<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    run: usize,
    at: Index,
) {
    for row in at[0] * run..(at[0] * run + run).min(left_offsets.len() - 1) {
        let mut count = 0;
        for term in left_offsets[row]..left_offsets[row + 1] {
            let middle = left_columns[term] as usize;
            for entry in offsets[middle]..offsets[middle + 1] {
                let last = &mut seen[columns[entry] as usize];
                count += (*last != row as u32 + 1) as usize;
                *last = row as u32 + 1;
            }
        }
        lengths.store(row, count);
    }
}

/// It has no branch on whether a column is new, since that cannot be guessed.
#[kernel]
fn write_product_rows(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    slots: &mut [Slot],
    starts: Table<usize>,
    left_offsets: Table<usize>,
    left_columns: Table<u32>,
    left_values: Table<f64>,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    run: usize,
    at: Index,
) {
    for row in at[0] * run..(at[0] * run + run).min(left_offsets.len() - 1) {
        let mut count = 0;
        for term in left_offsets[row]..left_offsets[row + 1] {
            let (middle, factor) = (left_columns[term] as usize, left_values[term]);
            for entry in offsets[middle]..offsets[middle + 1] {
                let column = columns[entry];
                slots[count].listed = column;
                let slot = &mut slots[column as usize];
                count += (slot.row != row as u32 + 1) as usize;
                slot.row = row as u32 + 1;
                slot.sum += factor * values[entry];
            }
        }
        let start = starts[row];
        for place in 0..count {
            let column = slots[place].listed;
            to_columns.store(start + place, column);
            to_values.store(start + place, slots[column as usize].sum);
            slots[column as usize].sum = 0.0;
        }
    }
}

/// A row's columns come in the order in which its terms first have them.
pub fn multiply(left: &Csr, right: &Csr, known_offsets: Option<Arc<Buffer<usize>>>) -> Result<Csr> {
    let (queue, rows, runs) = (left.queue(), left.rows(), Runs::new(left, right.width));
    let (left_offsets, left_columns, offsets, columns) =
        (&*left.offsets, &*left.columns, &*right.offsets, &*right.columns);
    let measure = |lengths: &mut _| {
        let mut seen = runs.tables(queue, right.width)?;
        runs.launch(
            queue,
            measure_product_rows(lengths, &mut seen, left_offsets, left_columns, offsets, columns, runs.length),
        )
    };
    let starts =
        known_offsets.map_or_else(|| offsets_from(queue, rows, measure).map(|(starts, _)| starts.into()), Ok)?;
    let (mut to_columns, mut to_values) = Csr::room_for(queue, starts.view().slice(rows..rows + 1)?.to_vec()?[0])?;
    let mut slots = runs.tables(queue, right.width + 1)?;
    let call = write_product_rows(
        &mut to_columns,
        &mut to_values,
        &mut slots,
        &*starts,
        left_offsets,
        left_columns,
        &*left.values,
        offsets,
        columns,
        &*right.values,
        runs.length,
    );
    runs.launch(queue, call)?;
    Ok(Csr { offsets: starts, columns: to_columns.into(), values: to_values.into(), width: right.width })
}
