//! CSR, with the column indices shared among rows of the same shape.

use super::own_rows::{HostRow, OwnRows};
use super::patterns::Patterns;
use crate::support::{Result, Slot};
use oxsolve_kernels::{Buffer, Index, Integer, Launch, Queue, Real, Row, Rows, Schedule, Sum, Table, device, kernel};
use sprs::SpIndex;
use std::ops::Range;

/// Up to these rows and entries, conjugate gradients can keep a matrix in a GPU's registers, from its CSR form.
pub const MOST_RESIDENT: [usize; 2] = [1 << 16, 1 << 19];

/// A matrix in CSR form, whose entries are counted in `O`.
pub struct Rowwise<T, O> {
    pub values: Buffer<T>,
    pub offsets: Buffer<O>,
    pub steps: Buffer<u32>,
    /// Where each row's steps start.
    pub patterns: Buffer<O>,
    /// A copy of the offsets, if the matrix is small enough to keep in a GPU's registers.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub offsets_on_host: Option<Vec<O>>,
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

impl<T: Real, O: Integer + SpIndex> Rowwise<T, O> {
    pub fn new<I: SpIndex, P: SpIndex>(
        queue: &Queue,
        rows: &OwnRows<T, I, P>,
        longest: usize,
        lanes: usize,
    ) -> Result<Self> {
        let (mut offsets, mut patterns) = (queue.zeros(rows.count() + 1)?, queue.zeros(rows.count())?);
        let (mut known, mut entries) = (Patterns::new(), 0);
        let is_small = rows.count() <= MOST_RESIDENT[0] && rows.nonzeros() <= MOST_RESIDENT[1];
        let mut offsets_on_host = is_small.then(|| vec![O::ZERO]);
        rows.stream(
            |block| {
                let mut steps = vec![];
                let list = |row: HostRow<T, I>| {
                    let start = steps.len();
                    steps.extend(row.short(longest).map(|at| row.step(at)));
                    start..steps.len()
                };
                let lists: Vec<_> = rows.iter(block.clone()).map(list).collect();
                (block, lists, steps)
            },
            |(block, lists, steps)| {
                let place =
                    |list: Range<usize>| (O::from_usize(entries + list.end), O::from_usize(known.place(&steps[list])));
                let (ends, starts): (Vec<_>, Vec<_>) = lists.into_iter().map(place).unzip();
                entries += steps.len();
                offsets_on_host.iter_mut().for_each(|all| all.extend(&ends));
                offsets.view_mut().slice(block.start + 1..block.end + 1)?.write(&ends)?;
                Ok(patterns.view_mut().slice(block)?.write(&starts)?)
            },
        )?;
        let steps = queue.upload(&known.steps)?.named("columns");
        drop(known);
        Ok(Self { values: queue.zeros(entries)?.named("matrix"), offsets, steps, patterns, offsets_on_host, lanes })
    }

    pub fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>, longest: usize) -> Result<()> {
        rows.fill(&mut self.values, |block| {
            rows.iter(block).map(|row| &row.values[row.short(longest)]).collect::<Vec<_>>().concat()
        })
    }

    pub fn product<S: Real>(&self, x: &Buffer<T>, y: &mut Buffer<S>, dot: Option<Slot>) -> Result<Launch> {
        let values = Rows::new(&self.values, &self.offsets);
        let call = match dot {
            Some(dot) => multiply_rows_and_dot(y, values, &self.patterns, &self.steps, x, dot),
            None => multiply_rows(y, values, &self.patterns, &self.steps, x),
        };
        Ok(Launch::new(x.len(), call.with(Schedule::new().vector(self.lanes)))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxsolve_kernels::comm::OneProcess;
    use oxsolve_testkit::{Outcome, on_every_backend};

    /// Only a matrix of 2³² entries gets them otherwise.
    fn offsets_of_64_bits_give_the_same_product(queue: &Queue) -> Outcome {
        let a = crate::matrix::poisson::<f64, u32>(&[5], 0..5, 1)?;
        let rows = OwnRows::new(a.view(), vec![0, 5], &OneProcess, 1);
        let mut wide = Rowwise::<f64, u64>::new(queue, &rows, 3, 2)?;
        wide.fill(&rows, 3)?;
        let (x, mut y, mut dot) =
            (queue.upload(&[1.0, 4.0, 9.0, 16.0, 25.0])?, queue.zeros::<f64>(5)?, queue.zeros(1)?);
        queue.run([wide.product(&x, &mut y, Some(dot.view_mut()))?])?;
        assert_eq!((y.to_vec()?, dot.to_vec()?), (vec![-2.0, -2.0, -2.0, -2.0, 34.0], vec![790.0]));
        Ok(())
    }

    on_every_backend!(offsets_of_64_bits_give_the_same_product);
}
