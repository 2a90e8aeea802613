//! Moving vectors between levels, on the device.

use crate::linalg::{Columns, Csr, DistributedCsr, Workers, element};
use crate::matrix::lanes_for;
use crate::support::{Result, convert};
use oxsolve_kernels::comm::Ghosts;
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Buffer, Real, Row, Rows, Schedule, Script, Table, kernel};
use std::ops::Range;
use std::sync::Arc;

/// This rank's rows of a matrix of `W`, which need not be square, for vectors of `T`.
pub struct Transfer<W, T> {
    weights: Buffer<W>,
    columns: Arc<Buffer<u32>>,
    offsets: Arc<Buffer<usize>>,
    numbering: Columns,
    ghosts: Ghosts<T>,
    /// It shares a row among as many threads as suit its length.
    pub schedule: Schedule,
}

/// Gives every rank the whole of a vector.
pub struct Gather {
    starts: Vec<usize>,
    own: Range<usize>,
}

#[kernel]
fn transfer<W: Real, T: Real>(
    y: &mut T,
    weights: Row<W>,
    columns: Row<u32>,
    x: Table<T>,
    ghosts: Table<T>,
    adds: bool,
) {
    let sum = weights.sum(|j| weights[j] as T * element(x, ghosts, columns[j]));
    *y = if adds { *y + sum } else { sum };
}

impl<W: Real, T: Real> Transfer<W, T> {
    pub fn new(DistributedCsr { rows, columns: numbering }: DistributedCsr, workers: &Workers) -> Result<Self> {
        let (queue, ghosts) = (&workers.queue, workers.ghosts(numbering.own.len(), &numbering.ghosts)?);
        let lanes = if queue.tuning().is_gpu() { lanes_for(rows.rows(), rows.mean_length()) } else { 1 };
        workers.each(|| {
            let mut weights = queue.zeros(rows.entries())?.named("transfer");
            queue.launch(rows.entries(), convert(&mut weights, &*rows.values))?;
            let (Csr { offsets, columns, .. }, schedule) = (rows, Schedule::new().vector(lanes));
            Ok(Self { weights, columns, offsets, numbering, ghosts, schedule })
        })
    }

    /// The matrix, with its weights as they have been rounded.
    pub fn matrix(&self, workers: &Workers) -> Result<DistributedCsr> {
        let mut values = workers.zeros(self.weights.len())?;
        workers.each(|| Ok(workers.queue.launch(values.len(), convert(&mut values, &self.weights))?))?;
        let (offsets, columns, width) = (self.offsets.clone(), self.columns.clone(), self.numbering.count());
        Ok(DistributedCsr {
            rows: Csr { offsets, columns, values: values.into(), width },
            columns: self.numbering.clone(),
        })
    }

    /// Adds the exchange of the ghosts of `x` to the script. Returns the weights, the columns and the ghosts for a kernel.
    pub fn exchange(&mut self, x: &Buffer<T>, script: &mut Script) -> Result<(Rows<'_, W>, Rows<'_, u32>, &Buffer<T>)> {
        self.ghosts.exchange(x, script, |_| Ok::<_, crate::Error>(()))?;
        Ok((Rows::new(&self.weights, &self.offsets), Rows::new(&self.columns, &self.offsets), self.ghosts.values()))
    }

    /// Adds `y = M x` to the script, or if it `adds`, `y += M x`.
    pub fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, adds: bool, script: &mut Script) -> Result<()> {
        let schedule = self.schedule;
        let (weights, columns, ghosts) = self.exchange(x, script)?;
        Ok(script.launch(y.len(), transfer(y, weights, columns, x, ghosts, adds).with(schedule))?)
    }
}

impl Gather {
    pub fn new(Columns { starts, own, .. }: &Columns) -> Self {
        Self { starts: starts.clone(), own: own.clone() }
    }

    pub fn gather<T: Real>(&self, own: &Buffer<T>, whole: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        script.launch(own.len(), copy(whole.view_mut().slice(self.own.clone())?, own))?;
        script.join_over_ranks(whole.view_mut(), self.starts.clone());
        Ok(())
    }

    pub fn take_own<T: Real>(&self, whole: &Buffer<T>, own: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        Ok(script.launch(own.len(), copy(own, whole.view().slice(self.own.clone())?))?)
    }
}
