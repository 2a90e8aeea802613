//! Moving vectors between levels, on the device.

use crate::matrix::{Columns, DistributedCsr, Workers, lanes_for};
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::Ghosts;
use oxsolve_kernels::{Buffer, Index, Real, Row, Rows, Schedule, Script, Table, kernel};

/// A prolongator or a restrictor.
pub type Transfer<T> = DeviceRows<f32, T>;

/// This rank's rows of a matrix of `W`, for vectors of `T`.
pub struct DeviceRows<W, T> {
    weights: Buffer<W>,
    columns: Buffer<u32>,
    offsets: Buffer<u32>,
    ghosts: Ghosts<T>,
    /// It shares a row among as many threads as suit its length.
    pub schedule: Schedule,
}

/// Gives every rank the whole of a vector.
pub struct Gather<T> {
    others: Ghosts<T>,
    first: usize,
}

#[kernel]
fn transfer<T: Real>(y: &mut T, weights: Row<f32>, columns: Row<u32>, x: Table<T>, ghosts: Table<T>, adds: bool) {
    let sum = weights.sum(|j| {
        let column = columns[j] as usize;
        weights[j] as T * if column < x.len() { x[column] } else { ghosts[column - x.len()] }
    });
    *y = if adds { *y + sum } else { sum };
}

#[kernel]
fn assemble<T: Real>(whole: &mut T, own: Table<T>, others: Table<T>, first: usize, at: Index) {
    let [i] = at;
    *whole = if i < first {
        others[i]
    } else if i < first + own.len() {
        own[i - first]
    } else {
        others[i - own.len()]
    };
}

impl<W: Real, T: Real> DeviceRows<W, T> {
    pub fn new(DistributedCsr { rows, columns }: DistributedCsr, workers: &Workers) -> Result<Self> {
        let (queue, ghosts) = (&workers.queue, workers.ghosts(columns.own.len(), &columns.ghosts)?);
        let upload = || {
            if u32::try_from(rows.entries()).is_err() {
                refuse!("preconditioner", "amg takes fewer than 2^32 weights on a rank; use more ranks");
            }
            let (mut weights, mut columns, mut first) = (queue.zeros(rows.entries())?, queue.zeros(rows.entries())?, 0);
            for page in &rows.pages {
                let (entries, rounded): (_, Vec<_>) =
                    (first..first + page.values.len(), page.values.iter().map(|&weight| W::of(weight)).collect());
                weights.view_mut().slice(entries.clone())?.write(&rounded)?;
                columns.view_mut().slice(entries.clone())?.write(&page.columns)?;
                first = entries.end;
            }
            let mean = rows.entries().div_ceil(rows.rows().max(1));
            let lanes = if queue.tuning().is_gpu() { lanes_for(rows.rows(), mean) } else { 1 };
            let offsets = queue.upload(&rows.offsets().into_iter().map(|offset| offset as u32).collect::<Vec<_>>())?;
            Ok(Self { weights, columns, offsets, ghosts, schedule: Schedule::new().vector(lanes) })
        };
        workers.ranks.agree(upload())
    }

    /// Adds the exchange of the ghosts of `x` to the script. Returns the weights, the columns and the ghosts for a kernel.
    pub fn exchange(&mut self, x: &Buffer<T>, script: &mut Script) -> Result<(Rows<'_, W>, Rows<'_, u32>, &Buffer<T>)> {
        self.ghosts.exchange(x, script, |_| Ok::<_, crate::Error>(()))?;
        Ok((Rows::new(&self.weights, &self.offsets), Rows::new(&self.columns, &self.offsets), self.ghosts.values()))
    }
}

impl<T: Real> Transfer<T> {
    /// Adds `y = M x` to the script, or if it `adds`, `y += M x`.
    pub fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, adds: bool, script: &mut Script) -> Result<()> {
        let schedule = self.schedule;
        let (weights, columns, ghosts) = self.exchange(x, script)?;
        Ok(script.launch(y.len(), transfer(y, weights, columns, x, ghosts, adds).with(schedule))?)
    }
}

impl<T: Real> Gather<T> {
    pub fn new(columns: &Columns, workers: &Workers) -> Result<Self> {
        let wanted: Vec<_> = (0..columns.own.start).chain(columns.own.end..columns.total()).collect();
        Ok(Self { others: workers.ghosts(columns.own.len(), &wanted)?, first: columns.own.start })
    }

    pub fn gather(&mut self, own: &Buffer<T>, whole: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.others.exchange(own, script, |_| Ok::<_, crate::Error>(()))?;
        Ok(script.launch(whole.len(), assemble(whole, own, self.others.values(), self.first))?)
    }

    pub fn take_own(&self, whole: &Buffer<T>, own: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        let part = whole.view().slice(self.first..self.first + own.len())?;
        Ok(script.launch(own.len(), oxsolve_kernels::vector::copy(own, part))?)
    }
}
