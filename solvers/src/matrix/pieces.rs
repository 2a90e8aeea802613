//! Entries of only some rows, whose product is added to that of the bulk.
//!
//! Each row is cut into pieces of bounded length. One launch sums the pieces, and another adds up each row's. So
//! threads have like amounts of work however uneven the rows are, and the order of the sums is fixed.

use super::layout::lanes_for;
use super::own_rows::{HostRow, OwnRows, Selection};
use crate::support::{Result, Slot};
use oxsolve_kernels::{Atomic, Buffer, Launch, Queue, Real, Row, Rows, Schedule, Sum, Table, kernel};
use sprs::SpIndex;

/// A row of more than the square of this has longer pieces, and so as many of them as each has entries.
const PIECE: usize = 256;

pub struct Pieces<T> {
    values: Buffer<T>,
    columns: Buffer<u32>,
    /// Of each piece's entries.
    offsets: Buffer<u64>,
    sums: Buffer<f64>,
    rows: Buffer<u32>,
    /// Of each row's pieces.
    row_offsets: Buffer<u64>,
    /// For the entries of a piece, and for the pieces of a row.
    lanes: [usize; 2],
}

#[kernel]
fn multiply_pieces<T: Real>(sum: &mut f64, values: Row<T>, columns: Row<u32>, x: Table<T>) {
    *sum = values.sum(|j| values[j].as_f64() * x[columns[j] as usize].as_f64());
}

/// No two points have the same row, so the atomic sum has no order to vary.
#[kernel]
fn add_pieces<T: Real, S: Real>(y: &mut Atomic<S>, row: &u32, pieces: Row<f64>, x: Table<T>, dot: &mut Sum<f64>) {
    let sum = pieces.sum(|j| pieces[j]);
    y.add(*row as usize, S::of(sum));
    dot.add(x[*row as usize].as_f64() * sum);
}

impl<T: Real> Pieces<T> {
    /// Stores where the `selected` entries are, if any `exist`. `place` gives the element of the source vector for a column.
    pub fn new<I: SpIndex, P: SpIndex>(
        queue: &Queue,
        own: &OwnRows<T, I, P>,
        exist: bool,
        selected: impl Fn(&HostRow<T, I>) -> Selection,
        place: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let (mut columns, mut offsets, mut rows, mut row_offsets) = (vec![], vec![0], vec![], vec![0]);
        for row in own.iter(0..if exist { own.count() } else { 0 }) {
            let start = columns.len();
            columns.extend(row.select(selected(&row)).map(|(column, _)| place(column) as u32));
            if let length @ 1.. = columns.len() - start {
                let count = length.div_ceil(PIECE.max(length.isqrt()));
                offsets.extend((1..=count).map(|piece| (start + length * piece / count) as u64));
                rows.push(row.number as u32);
                row_offsets.push(offsets.len() as u64 - 1);
            }
        }
        let (pieces, most) = (offsets.len() - 1, row_offsets.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0));
        Ok(Self {
            values: queue.zeros(columns.len())?.named("matrix"),
            lanes: [lanes_for(pieces, columns.len() / pieces.max(1)), lanes_for(rows.len(), most as usize)],
            columns: queue.upload(&columns)?.named("columns"),
            offsets: queue.upload(&offsets)?,
            sums: queue.zeros(pieces)?,
            rows: queue.upload(&rows)?,
            row_offsets: queue.upload(&row_offsets)?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn fill<I: SpIndex, P: SpIndex>(
        &mut self,
        own: &OwnRows<T, I, P>,
        selected: impl Fn(&HostRow<T, I>) -> Selection + Sync,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        own.fill(&mut self.values, |block| {
            let mut values = vec![];
            own.iter(block).for_each(|row| values.extend(row.select(selected(&row)).map(|(_, value)| value)));
            values
        })
    }

    /// The launches that add their product with `v` to `y`, and leave the dot product of that addition with `x` in `dot`.
    pub fn added_product<S: Real>(
        &mut self,
        v: &Buffer<T>,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Slot,
    ) -> Result<Vec<Launch>> {
        if self.is_empty() {
            return Ok(vec![]);
        }
        let [of_pieces, of_rows] = self.lanes.map(|lanes| Schedule::new().vector(lanes));
        let (values, columns) = (Rows::new(&self.values, &self.offsets), Rows::new(&self.columns, &self.offsets));
        let sum = Launch::new(self.sums.len(), multiply_pieces(&mut self.sums, values, columns, v).with(of_pieces))?;
        let pieces = Rows::new(&self.sums, &self.row_offsets);
        Ok(vec![sum, Launch::new(self.rows.len(), add_pieces(y, &self.rows, pieces, x, dot).with(of_rows))?])
    }
}
