//! CSR, with the column indices shared among rows of the same shape.

use super::operator::TOGETHER;
use super::patterns::share;
use super::split::Split;
use crate::linalg::offsets_from;
use crate::support::{Result, Slot, convert};
use oxsolve_kernels::{Atomic, Buffer, Index, Integer, Launch, Real, Row, Rows, Schedule, Sum, Table, device, kernel};

/// Up to these rows and entries, conjugate gradients can keep a matrix in a GPU's registers, from its CSR form.
pub const MOST_RESIDENT: [usize; 2] = [1 << 16, 1 << 19];

/// A matrix in CSR form, whose entries are counted in `O`.
pub struct Rowwise<T, O> {
    pub values: Buffer<T>,
    pub offsets: Buffer<O>,
    pub steps: Buffer<u32>,
    /// Where each row's steps start.
    pub patterns: Buffer<O>,
    pub lanes: usize,
}

#[device]
fn row_product<T: Real, S: Real>(row: usize, values: Row<T>, pattern: usize, steps: Table<u32>, x: Table<T>) -> S {
    values.sum(|j| values[j] as S * x[(row as u32 + steps[pattern + j]) as usize] as S)
}

#[kernel]
fn multiply_rows<T: Real, S: Real, O: Integer>(
    y: &mut S,
    values: Row<T>,
    pattern: &O,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
) {
    *y = row_product::<T, S>(at[0], values, *pattern as usize, steps, x);
}

#[kernel]
fn multiply_rows_and_dot<T: Real, S: Real, O: Integer>(
    y: &mut S,
    values: Row<T>,
    pattern: &O,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
    dot: &mut Sum<f64>,
) {
    let own = x[at[0]];
    *y = row_product::<T, S>(at[0], values, *pattern as usize, steps, x);
    dot.add(own.as_f64() * y.as_f64());
}

#[kernel]
fn multiply_rows_together<T: Real, O: Integer>(
    y: [&mut T; TOGETHER],
    values: Row<T>,
    pattern: &O,
    steps: Table<u32>,
    x: Table<[T; TOGETHER]>,
    at: Index,
) {
    let sums = values.sum(|j| {
        let factors = x[(at[0] as u32 + steps[*pattern as usize + j]) as usize];
        let terms: [T; TOGETHER] = std::array::from_fn(|vector| values[j] * factors[vector]);
        terms
    });
    for vector in 0..TOGETHER {
        *y[vector] = sums[vector];
    }
}

#[kernel]
fn write_row_steps(steps: &mut Atomic<u32>, start: &usize, length: &u32, columns: Row<u32>, at: Index) {
    for place in 0..*length as usize {
        steps.store(*start + place, columns[place] - at[0] as u32);
    }
}

#[kernel]
fn write_row_values<T: Real, O: Integer>(to: &mut Atomic<T>, start: &O, length: &u32, values: Row<f64>) {
    for place in 0..*length as usize {
        to.store(*start as usize + place, T::of(values[place]));
    }
}

impl<T: Real, O: Integer> Rowwise<T, O> {
    pub fn new(Split { a, lengths, .. }: &Split, lanes: usize) -> Result<Self> {
        let (queue, rows) = (a.queue(), a.rows());
        let narrow = |wide: &Buffer<usize>, count: usize| -> Result<Buffer<O>> {
            let mut narrow = queue.zeros(count)?;
            Ok(queue.launch(count, convert(&mut narrow, wide)).map(|()| narrow)?)
        };
        let (starts, entries) = offsets_from(queue, rows, |to| Ok(queue.launch(rows, convert(to, lengths))?))?;
        let (offsets, mut steps) = (narrow(&starts, rows + 1)?, queue.zeros(entries)?.named("columns"));
        queue.launch(rows, write_row_steps(&mut steps, &starts, lengths, a.row_columns()))?;
        let (starts, steps) = share(starts, steps, 0)?;
        let patterns = narrow(&starts, rows)?;
        Ok(Self { values: queue.zeros(entries)?.named("matrix"), offsets, steps, patterns, lanes })
    }

    pub fn fill(&mut self, Split { a, lengths, .. }: &Split) -> Result<()> {
        Ok(a.queue().launch(a.rows(), write_row_values(&mut self.values, &self.offsets, lengths, a.row_values()))?)
    }

    pub fn product<S: Real>(&self, x: &Buffer<T>, y: &mut Buffer<S>, dot: Option<Slot>) -> Result<Launch> {
        let values = Rows::new(&self.values, &self.offsets);
        let call = match dot {
            Some(dot) => multiply_rows_and_dot(y, values, &self.patterns, &self.steps, x, dot),
            None => multiply_rows(y, values, &self.patterns, &self.steps, x),
        };
        Ok(Launch::new(x.len(), call.with(Schedule::new().vector(self.lanes)))?)
    }

    /// Of several vectors, whose elements are interleaved in `x`.
    pub fn products(&self, x: &Buffer<T>, y: [&mut Buffer<T>; TOGETHER]) -> Result<Launch> {
        let (rows, values) = (self.patterns.len(), Rows::new(&self.values, &self.offsets));
        let call = multiply_rows_together(y, values, &self.patterns, &self.steps, x.view().chunked()?);
        Ok(Launch::new(rows, call.with(Schedule::new().vector(self.lanes)))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{HostRows, Uploader};
    use crate::matrix::Options;
    use oxsolve_kernels::Queue;
    use oxsolve_testkit::{Outcome, on_every_backend};

    /// Only a matrix of 2³² entries gets them otherwise.
    fn offsets_of_64_bits_give_the_same_product(queue: &Queue) -> Outcome {
        let a = crate::matrix::poisson::<f64, u32>(&[5], 0..5, 1)?;
        let (_, a) = HostRows::of(a.view(), |rows| Uploader::first(rows, &Options::default().workers(queue)))?;
        let split = Split::new(&a, 3)?;
        let mut wide = Rowwise::<f64, u64>::new(&split, 2)?;
        wide.fill(&split)?;
        let (x, mut y, mut dot) =
            (queue.upload(&[1.0, 4.0, 9.0, 16.0, 25.0])?, queue.zeros::<f64>(5)?, queue.zeros(1)?);
        queue.run([wide.product(&x, &mut y, Some(dot.view_mut()))?])?;
        assert_eq!((y.to_vec()?, dot.to_vec()?), (vec![-2.0, -2.0, -2.0, -2.0, 34.0], vec![790.0]));
        Ok(())
    }

    on_every_backend!(offsets_of_64_bits_give_the_same_product);
}
