//! Entries of only some rows, whose product is added to that of the bulk.
//!
//! Each row is cut into pieces of bounded length. One launch sums the pieces, and another adds up each row's. So
//! threads have like amounts of work however uneven the rows are, and the order of the sums is fixed.

use super::layout::lanes_for;
use crate::linalg::Csr;
use crate::support::{Result, Slot, convert};
use oxsolve_kernels::{Atomic, Buffer, Launch, Real, Row, Rows, Schedule, Sum, Table, kernel};
use std::sync::Arc;

/// A row of more than the square of this has longer pieces, and so as many of them as each has entries.
const PIECE: usize = 256;

pub struct Pieces<T> {
    values: Buffer<T>,
    columns: Arc<Buffer<u32>>,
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
    /// Stores where the entries of a `part` of a matrix are, most of whose rows are empty.
    pub fn new(part: &Csr) -> Result<Self> {
        let (queue, mut offsets, mut rows, mut row_offsets) = (part.queue(), vec![0], vec![], vec![0]);
        for (row, ends) in (0..).zip(part.offsets.to_vec()?.windows(2)) {
            if let length @ 1.. = ends[1] - ends[0] {
                let count = length.div_ceil(PIECE.max(length.isqrt()));
                offsets.extend((1..=count).map(|piece| (ends[0] + length * piece / count) as u64));
                rows.push(row);
                row_offsets.push(offsets.len() as u64 - 1);
            }
        }
        let (pieces, most) = (offsets.len() - 1, row_offsets.windows(2).map(|row| row[1] - row[0]).max().unwrap_or(0));
        Ok(Self {
            values: queue.zeros(part.entries())?.named("matrix"),
            lanes: [lanes_for(pieces, part.entries() / pieces.max(1)), lanes_for(rows.len(), most as usize)],
            columns: part.columns.clone(),
            offsets: queue.upload(&offsets)?,
            sums: queue.zeros(pieces)?,
            rows: queue.upload(&rows)?,
            row_offsets: queue.upload(&row_offsets)?,
        })
    }

    pub fn fill(&mut self, part: &Csr) -> Result<()> {
        Ok(part.queue().launch(part.entries(), convert(&mut self.values, &*part.values))?)
    }

    /// The launches that add their product with `v` to `y`, and leave the dot product of that addition with `x` in `dot`.
    pub fn added_product<S: Real>(
        &mut self,
        v: &Buffer<T>,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Slot,
    ) -> Result<Vec<Launch>> {
        let [of_pieces, of_rows] = self.lanes.map(|lanes| Schedule::new().vector(lanes));
        let (values, columns) = (Rows::new(&self.values, &self.offsets), Rows::new(&self.columns, &self.offsets));
        let sum = Launch::new(self.sums.len(), multiply_pieces(&mut self.sums, values, columns, v).with(of_pieces))?;
        let pieces = Rows::new(&self.sums, &self.row_offsets);
        Ok(vec![sum, Launch::new(self.rows.len(), add_pieces(y, &self.rows, pieces, x, dot).with(of_rows))?])
    }
}
