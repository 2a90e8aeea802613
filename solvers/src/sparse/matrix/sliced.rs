//! Sliced ELLPACK: a thread takes a row, and a warp's loads are adjacent.

use super::Layout;
use super::filling::Filling;
use super::own_rows::{HostRow, OwnRows};
use super::patterns::Patterns;
use crate::Result;
use oxsolve_kernels::{Buffer, Index, Plain, Queue, Real, Script, Sum, Table, ViewMut, device, kernel};
use sprs::SpIndex;

/// The rows of a slice: a warp's.
const HEIGHT: usize = 32;

/// Where a slice lies, in columns of `HEIGHT` entries.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Slice {
    values: u32,
    steps: u32,
    width: u32,
}

/// A shorter row is padded with zeroes on the diagonal.
pub struct Sliced<T> {
    slices: Buffer<Slice>,
    values: Buffer<T>,
    steps: Buffer<u32>,
}

#[device]
fn row_product<T: Real>(row: usize, slices: Table<Slice>, values: Table<T>, steps: Table<u32>, x: Table<T>) -> T {
    let (slice, lane) = (slices[row / HEIGHT], row % HEIGHT);
    let (value, step) = (slice.values as usize * HEIGHT + lane, slice.steps as usize * HEIGHT + lane);
    let mut sum = T::of(0.0);
    for k in 0..slice.width as usize {
        sum += values[value + k * HEIGHT] * x[(row as u32 + steps[step + k * HEIGHT]) as usize];
    }
    sum
}

#[kernel]
fn multiply_slices<T: Real>(
    y: &mut T,
    slices: Table<Slice>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
) {
    *y = row_product(at[0], slices, values, steps, x);
}

#[kernel]
fn multiply_slices_and_dot<T: Real>(
    y: &mut T,
    slices: Table<Slice>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
    dot: &mut Sum<f64>,
) {
    let own = x[at[0]];
    *y = row_product(at[0], slices, values, steps, x);
    dot.add(own.as_f64() * y.as_f64());
}

/// Calls `visit` with the rows of each slice, and its width.
fn for_each_slice<'a, T: Real, I: SpIndex, P: SpIndex>(
    rows: &OwnRows<'a, T, I, P>,
    longest: usize,
    mut visit: impl FnMut(&[HostRow<'a, T, I>], usize) -> Result<()>,
) -> Result<()> {
    let mut slice = Vec::with_capacity(HEIGHT);
    (0..rows.count()).step_by(HEIGHT).try_for_each(|first| {
        slice.clear();
        slice.extend((first..rows.count().min(first + HEIGHT)).map(|number| rows.get(number)));
        visit(&slice, slice.iter().map(|row| row.short(longest).len()).max().unwrap_or(0))
    })
}

/// Lays out what `entry` gives for each entry of a slice, column by column, with zeroes for the padding.
fn transpose<T: Real, I: SpIndex, E: Copy + Default>(
    (slice, width, longest): (&[HostRow<T, I>], usize, usize),
    block: &mut Vec<E>,
    entry: impl Fn(&HostRow<T, I>, usize) -> E,
) {
    block.clear();
    block.resize(width * HEIGHT, E::default());
    for (lane, row) in slice.iter().enumerate() {
        block.chunks_exact_mut(HEIGHT).zip(row.short(longest)).for_each(|(column, at)| column[lane] = entry(row, at));
    }
}

/// The values that the slices would hold.
pub fn padded_entries<T: Real, I: SpIndex, P: SpIndex>(rows: &OwnRows<T, I, P>, longest: usize) -> usize {
    let length = |number: usize| rows.get(number).short(longest).len();
    let width = |first: usize| (first..rows.count().min(first + HEIGHT)).map(length).max().unwrap_or(0);
    (0..rows.count()).step_by(HEIGHT).map(|first| width(first) * HEIGHT).sum()
}

impl<T: Real> Sliced<T> {
    pub fn new<I: SpIndex, P: SpIndex>(queue: &Queue, rows: &OwnRows<T, I, P>, longest: usize) -> Result<Self> {
        let (mut slices, mut known, mut block, mut columns) = (vec![], Patterns::new(), vec![], 0);
        for_each_slice(rows, longest, |slice, width| {
            transpose((slice, width, longest), &mut block, |row, at| row.step(at, rows.first()));
            let steps = known.place(block.iter().copied()) / HEIGHT;
            slices.push(Slice { values: columns as u32, steps: steps as u32, width: width as u32 });
            columns += width;
            Ok(())
        })?;
        if u32::try_from(columns).is_err() {
            return crate::error::refuse("layout", "slices hold fewer than 2^37 entries a rank; use more ranks");
        }
        let (slices, steps) = (queue.upload(&slices)?, queue.upload(&known.steps)?.named("columns"));
        drop(known);
        Ok(Self { slices, values: queue.zeros(columns * HEIGHT)?.named("matrix"), steps })
    }

    pub fn layout(&self) -> Layout {
        Layout::Sliced
    }

    pub fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>, longest: usize) -> Result<()> {
        let (mut values, mut block) = (Filling::new(&mut self.values), vec![]);
        for_each_slice(rows, longest, |slice, width| {
            transpose((slice, width, longest), &mut block, |row, at| row.values[at]);
            values.extend(block.iter().copied())
        })?;
        values.finish()
    }

    pub fn multiply(
        &self,
        x: &Buffer<T>,
        y: &mut Buffer<T>,
        dot: Option<ViewMut<f64, 1>>,
        script: &mut Script,
    ) -> Result<()> {
        let Self { slices, values, steps } = self;
        let call = match dot {
            Some(dot) => multiply_slices_and_dot(y, slices, values, steps, x, dot),
            None => multiply_slices(y, slices, values, steps, x),
        };
        Ok(script.launch(x.len(), call)?)
    }
}
