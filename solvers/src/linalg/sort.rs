//! Putting each row's columns in order.

use super::csr::{Csr, gather};
use super::sharing::Lanes;
use crate::Result;
use oxsolve_kernels::vector::sort;
use oxsolve_kernels::{Atomic, Index, Row, Sum, Table, kernel};

/// Ranking compares all pairs of a row. Beyond so many pairs for each entry of the matrix, a radix sort is the faster.
const MOST_PAIRS_AN_ENTRY: f64 = 1000.0;

#[kernel]
fn find_unsorted(is_sorted: &mut bool, columns: Row<u32>, pairs: &mut Sum<f64>) {
    let mut descents = 0_u32;
    for at in 1..columns.len() {
        descents += (columns[at - 1] > columns[at]) as u32;
    }
    *is_sorted = descents == 0;
    pairs.add(if *is_sorted { 0.0 } else { columns.len() as f64 * columns.len() as f64 });
}

/// An entry's place is the number of its row's columns below its own.
#[kernel]
fn rank_entries(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    is_sorted: Table<bool>,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    lanes: Lanes,
    at: Index,
) {
    let (row, lane) = lanes.row_and_lane(at[0]);
    let (start, end) = (offsets[row], offsets[row + 1]);
    for entry in (start + lane..end).step_by(lanes.count()) {
        let (column, mut rank) = (columns[entry], (entry - start) as u32);
        if !is_sorted[row] {
            rank = 0;
            for other in start..end {
                rank += (columns[other] < column) as u32;
            }
        }
        to_columns.store(start + rank as usize, column);
        to_values.store(start + rank as usize, values[entry]);
    }
}

#[kernel]
fn key_entries(keys: &mut Atomic<u64>, start: &usize, columns: Row<u32>, width: u64, at: Index) {
    for (place, &column) in columns.iter().enumerate() {
        keys.store(*start + place, at[0] as u64 * width + column as u64);
    }
}

impl Csr {
    /// With rising columns in each row, where none may repeat.
    pub fn sorted(&self) -> Result<Self> {
        let (queue, rows, entries) = (self.queue(), self.rows(), self.entries());
        let (mut is_sorted, mut pairs) = (queue.zeros(rows)?, 0.0);
        queue.launch(rows, find_unsorted(&mut is_sorted, self.row_columns(), &mut pairs))?;
        if pairs == 0.0 {
            return Ok(self.clone());
        }
        let (mut columns, mut values) = Self::room_for(queue, entries)?;
        if pairs <= MOST_PAIRS_AN_ENTRY * entries as f64 {
            let lanes = Lanes::new(queue, rows, entries);
            let (offsets, from) = (&*self.offsets, (&*self.columns, &*self.values));
            let call = rank_entries(&mut columns, &mut values, &is_sorted, offsets, from.0, from.1, lanes);
            queue.launch(lanes.points(rows), call)?;
        } else {
            let mut keys = queue.zeros(entries)?;
            queue.launch(rows, key_entries(&mut keys, &*self.offsets, self.row_columns(), self.width as u64))?;
            let origins = sort(queue, &mut keys)?;
            queue.launch(entries, gather(&mut columns, &origins, &*self.columns))?;
            queue.launch(entries, gather(&mut values, &origins, &*self.values))?;
        }
        Ok(Self { columns: columns.into(), values: values.into(), ..self.clone() })
    }
}
