//! CSR, with the column indices shared among rows of the same shape.

use super::Layout;
use super::filling::Filling;
use super::own_rows::OwnRows;
use super::patterns::Patterns;
use crate::Result;
use oxsolve_kernels::{
    Buffer, Index, Integer, Queue, Real, Row, Rows, Schedule, Script, Sum, Table, ViewMut, device, kernel,
};
use sprs::SpIndex;

/// `O` counts the entries.
pub struct Rowwise<T, O> {
    values: Buffer<T>,
    offsets: Buffer<O>,
    steps: Buffer<u32>,
    /// Where each row's steps start.
    patterns: Buffer<O>,
    lanes: usize,
}

#[device]
fn row_product<T: Real>(row: usize, values: Row<T>, pattern: usize, steps: Table<u32>, x: Table<T>) -> T {
    values.sum(|j| values[j] * x[(row as u32 + steps[pattern + j]) as usize])
}

#[kernel]
fn multiply_rows<T: Real, O: Integer>(
    y: &mut T,
    values: Row<T>,
    pattern: &O,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
) {
    *y = row_product(at[0], values, *pattern as usize, steps, x);
}

#[kernel]
fn multiply_rows_and_dot<T: Real, O: Integer>(
    y: &mut T,
    values: Row<T>,
    pattern: &O,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
    dot: &mut Sum<f64>,
) {
    let own = x[at[0]];
    *y = row_product(at[0], values, *pattern as usize, steps, x);
    dot.add(own.as_f64() * y.as_f64());
}

impl<T: Real, O: Integer + SpIndex> Rowwise<T, O> {
    pub fn new<I: SpIndex, P: SpIndex>(
        queue: &Queue,
        rows: &OwnRows<T, I, P>,
        longest: usize,
        lanes: usize,
    ) -> Result<Self> {
        let (mut offsets, mut patterns) = (queue.zeros(rows.count() + 1)?, queue.zeros(rows.count())?);
        let (mut ends, mut starts) = (Filling::new(&mut offsets), Filling::new(&mut patterns));
        let (mut known, mut entries) = (Patterns::new(), 0);
        ends.extend([O::ZERO])?;
        for row in rows.iter() {
            entries += row.short(longest).len();
            ends.extend([O::from_usize(entries)])?;
            starts.extend([O::from_usize(known.place(row.short(longest).map(|at| row.step(at, rows.first()))))])?;
        }
        ends.finish()?;
        starts.finish()?;
        let steps = queue.upload(&known.steps)?.named("columns");
        drop(known);
        Ok(Self { values: queue.zeros(entries)?.named("matrix"), offsets, steps, patterns, lanes })
    }

    pub fn layout(&self) -> Layout {
        Layout::Rows { lanes: self.lanes }
    }

    pub fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>, longest: usize) -> Result<()> {
        let mut values = Filling::new(&mut self.values);
        rows.iter().try_for_each(|row| values.extend(row.values[row.short(longest)].iter().copied()))?;
        values.finish()
    }

    pub fn multiply(
        &self,
        x: &Buffer<T>,
        y: &mut Buffer<T>,
        dot: Option<ViewMut<f64, 1>>,
        script: &mut Script,
    ) -> Result<()> {
        let values = Rows::new(&self.values, &self.offsets);
        let call = match dot {
            Some(dot) => multiply_rows_and_dot(y, values, &self.patterns, &self.steps, x, dot),
            None => multiply_rows(y, values, &self.patterns, &self.steps, x),
        };
        Ok(script.launch(x.len(), call.with(Schedule::new().vector(self.lanes)))?)
    }
}
