//! Sliced ELLPACK: a few rows at a time are padded to one length, and stored by columns.
//!
//! On a GPU a thread takes a row, and a warp's loads are adjacent. On the host a point is a whole slice, whose rows
//! are the lanes of vector instructions, so there is one loop, and one branch to guess, for all of them.

use super::operator::TOGETHER;
use super::patterns::share;
use super::split::Split;
use crate::linalg::{Csr, offsets_from};
use crate::support::{Result, Slot, refuse};
use oxsolve_kernels::{Atomic, Buffer, Index, Launch, Plain, Real, Row, Rows, Sum, Table, device, kernel};
use std::array::from_fn;

/// The rows of a slice: a warp, or the lanes of a vector.
pub const ON_GPU: usize = 32;
pub const ON_HOST: usize = 8;
/// The entries of a row whose loads a GPU's thread starts before it waits for any.
const BATCH: usize = 8;

/// Where a slice's steps start.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct SliceShape {
    steps: u32,
    /// Whether each column is part of a diagonal, and so multiplies adjacent elements of `x`.
    is_banded: bool,
}

/// Slices of `H` rows. Places among the values and the steps are counted in columns of that height, and
/// both end in a spare batch.
pub struct Sliced<T, const H: usize> {
    offsets: Buffer<u32>,
    shapes: Buffer<SliceShape>,
    values: Buffer<T>,
    steps: Buffer<u32>,
}

/// A row's next values and steps. They are read whole, even beyond the slice, so that one check covers them all.
#[device]
fn batch<T: Real, const H: usize>(
    values: Table<T>,
    steps: Table<u32>,
    value: usize,
    step: usize,
) -> ([T; BATCH], [u32; BATCH]) {
    let (mut entries, mut moves) = ([T::of(0.0); BATCH], [0; BATCH]);
    for k in 0..BATCH {
        entries[k] = values[value + k * H];
        moves[k] = steps[step + k * H];
    }
    (entries, moves)
}

#[device]
fn row_product<T: Real, S: Real, const H: usize>(
    row: usize,
    offsets: Table<u32>,
    shapes: Table<SliceShape>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<T>,
) -> S {
    let (slice, lane) = (row / H, row % H);
    let (start, end) = (offsets[slice], offsets[slice + 1]);
    let (mut value, mut step) = (start as usize * H + lane, shapes[slice].steps as usize * H + lane);
    let (mut left, mut sum) = (end - start, S::of(0.0));
    // Loading ahead of the loop keeps a GPU's compiler from putting off each value until it is needed.
    let (mut entries, mut moves) = batch::<T, H>(values, steps, value, step);
    loop {
        let factors: [T; BATCH] = from_fn(|k| x[(row as u32 + if (k as u32) < left { moves[k] } else { 0 }) as usize]);
        for k in 0..BATCH {
            let with_it = sum + entries[k] as S * factors[k] as S;
            sum = if (k as u32) < left { with_it } else { sum };
        }
        if left <= BATCH as u32 {
            return sum;
        }
        value += BATCH * H;
        step += BATCH * H;
        left -= BATCH as u32;
        (entries, moves) = batch::<T, H>(values, steps, value, step);
    }
}

#[kernel]
fn multiply_sliced<T: Real, S: Real, const H: usize>(
    y: &mut S,
    offsets: Table<u32>,
    shapes: Table<SliceShape>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
) {
    *y = row_product::<T, S, H>(at[0], offsets, shapes, values, steps, x);
}

#[kernel]
fn multiply_sliced_and_dot<T: Real, S: Real, const H: usize>(
    y: &mut S,
    offsets: Table<u32>,
    shapes: Table<SliceShape>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<T>,
    at: Index,
    dot: &mut Sum<f64>,
) {
    let own = x[at[0]];
    *y = row_product::<T, S, H>(at[0], offsets, shapes, values, steps, x);
    dot.add(own.as_f64() * y.as_f64());
}

/// The dot product costs the host next to nothing, so there is no kernel without it.
#[kernel]
fn multiply_slices<T: Real, S: Real, const H: usize>(
    y: &mut [S; H],
    own: &[T; H],
    shape: &SliceShape,
    values: Row<[T; H]>,
    steps: Table<[u32; H]>,
    x: Table<T>,
    at: Index,
    dot: &mut Sum<f64>,
) {
    let (first, pattern, mut sums) = ((at[0] * H) as u32, shape.steps as usize, [S::of(0.0); H]);
    if shape.is_banded {
        for k in 0..values.len() {
            let (value, start) = (values[k], (first + steps[pattern + k][0]) as usize);
            // It lets the compiler drop the test of each element.
            assert!(start + H <= x.len());
            for lane in 0..H {
                sums[lane] += value[lane] as S * x[start + lane] as S;
            }
        }
    } else {
        for k in 0..values.len() {
            let (value, step) = (values[k], steps[pattern + k]);
            for lane in 0..H {
                sums[lane] += value[lane] as S * x[(first + lane as u32 + step[lane]) as usize] as S;
            }
        }
    }
    *y = sums;
    let mut pairs = [0.0; 2];
    for lane in 0..H {
        pairs[lane % 2] += own[lane].as_f64() * sums[lane].as_f64();
    }
    dot.add(pairs[0] + pairs[1]);
}

#[kernel]
fn multiply_sliced_together<T: Real, const H: usize>(
    y: [&mut T; TOGETHER],
    offsets: Table<u32>,
    shapes: Table<SliceShape>,
    values: Table<T>,
    steps: Table<u32>,
    x: Table<[T; TOGETHER]>,
    at: Index,
) {
    let (row, slice, lane, mut sums) = (at[0], at[0] / H, at[0] % H, [T::of(0.0); TOGETHER]);
    let (start, pattern) = (offsets[slice] as usize, shapes[slice].steps as usize);
    for k in 0..offsets[slice + 1] as usize - start {
        let (value, factors) =
            (values[(start + k) * H + lane], x[(row as u32 + steps[(pattern + k) * H + lane]) as usize]);
        for vector in 0..TOGETHER {
            sums[vector] += value * factors[vector];
        }
    }
    for vector in 0..TOGETHER {
        *y[vector] = sums[vector];
    }
}

#[kernel]
fn multiply_slices_together<T: Real, const H: usize>(
    y: [&mut [T; H]; TOGETHER],
    shape: &SliceShape,
    values: Row<[T; H]>,
    steps: Table<[u32; H]>,
    x: Table<[T; TOGETHER]>,
    at: Index,
) {
    let (first, pattern, mut sums) = ((at[0] * H) as u32, shape.steps as usize, [[T::of(0.0); TOGETHER]; H]);
    for k in 0..values.len() {
        let (value, step) = (values[k], steps[pattern + k]);
        for lane in 0..H {
            let factors = x[(first + lane as u32 + step[lane]) as usize];
            for vector in 0..TOGETHER {
                sums[lane][vector] += value[lane] * factors[vector];
            }
        }
    }
    for vector in 0..TOGETHER {
        *y[vector] = from_fn(|lane| sums[lane][vector]);
    }
}

/// Finds the slice's widest row, which leads it, and whether that row's diagonals stay within the vector in every lane.
#[kernel]
fn measure_slices<const H: usize>(
    room: &mut usize,
    leader: &mut u32,
    is_banded: &mut u32,
    lengths: Table<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    at: Index,
) {
    let (first, mut widest) = (at[0] * H, at[0] * H);
    for row in first..lengths.len().min(first + H) {
        widest = if lengths[row] >= lengths[widest] { row } else { widest };
    }
    let (width, mut stays_within) = (lengths[widest] as usize, true);
    for entry in offsets[widest]..offsets[widest] + width {
        stays_within &= (columns[entry] - (widest - first) as u32) as usize + H <= lengths.len();
    }
    (*room, *leader, *is_banded) = (width * H, widest as u32, stays_within as u32);
}

/// A slice stays banded if each row's steps are among its leader's, in the same order.
#[kernel]
fn match_leaders<const H: usize>(
    is_banded: &mut Atomic<u32>,
    leaders: Table<u32>,
    lengths: Table<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    at: Index,
) {
    let (row, leader) = (at[0], leaders[at[0] / H] as usize);
    let (mut own, end) = (offsets[row], offsets[row] + lengths[row] as usize);
    for entry in offsets[leader]..offsets[leader] + lengths[leader] as usize {
        if own < end && columns[own] - row as u32 == columns[entry] - leader as u32 {
            own += 1;
        }
    }
    if own < end {
        is_banded.store(row / H, 0);
    }
}

/// The points are the lanes of whole slices. A step that is left zero stays within the vector.
#[kernel]
fn write_slice_steps<const H: usize>(
    steps: &mut Atomic<u32>,
    starts: Table<usize>,
    is_banded: Table<u32>,
    leaders: Table<u32>,
    lengths: Table<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    at: Index,
) {
    let (slice, lane) = (at[0] / H, at[0] % H);
    let model = if is_banded[slice] != 0 { leaders[slice] as usize } else { at[0] };
    if model < lengths.len() {
        for k in 0..lengths[model] as usize {
            steps.store(starts[slice] + k * H + lane, columns[offsets[model] + k] - model as u32);
        }
    }
}

#[kernel]
fn place_slices<const H: usize>(end: &mut u32, start: &usize) {
    *end = (*start / H) as u32;
}

#[kernel]
fn shape_slices<const H: usize>(shape: &mut SliceShape, start: &usize, is_banded: &u32) {
    *shape = SliceShape { steps: (*start / H) as u32, is_banded: *is_banded != 0 };
}

/// Puts each entry in the next column of its slice that has its step. The rest stay zero.
#[kernel]
fn write_slice_values<T: Real, const H: usize>(
    to: &mut Atomic<T>,
    length: &u32,
    columns: Row<u32>,
    values: Row<f64>,
    offsets: Table<u32>,
    shapes: Table<SliceShape>,
    steps: Table<u32>,
    at: Index,
) {
    let (row, slice, lane) = (at[0], at[0] / H, at[0] % H);
    let (start, pattern, mut k) = (offsets[slice] as usize, shapes[slice].steps as usize, 0);
    for entry in 0..*length as usize {
        while steps[(pattern + k) * H + lane] != columns[entry] - row as u32 {
            k += 1;
        }
        to.store((start + k) * H + lane, T::of(values[entry]));
        k += 1;
    }
}

/// The slices of `H` rows, before anything is stored.
pub struct Slicing<const H: usize> {
    /// Where each slice's values start.
    starts: Buffer<usize>,
    leaders: Buffer<u32>,
    is_banded: Buffer<u32>,
    /// The values that are stored, with the padding.
    pub stored: usize,
}

impl<const H: usize> Slicing<H> {
    pub fn new(Split { a, lengths, .. }: &Split) -> Result<Self> {
        let (queue, slices) = (a.queue(), a.rows().div_ceil(H));
        let (mut leaders, mut is_banded) = (queue.zeros(slices)?, queue.zeros(slices)?);
        let (starts, stored) = offsets_from(queue, slices, |rooms| {
            let call = measure_slices::<H>(rooms, &mut leaders, &mut is_banded, lengths, &*a.offsets, &*a.columns);
            Ok(queue.launch(slices, call)?)
        })?;
        Ok(Self { starts, leaders, is_banded, stored })
    }
}

impl<T: Real, const H: usize> Sliced<T, H> {
    pub fn new(Split { a, lengths, .. }: &Split, slicing: Slicing<H>) -> Result<Self> {
        let Slicing { starts, leaders, mut is_banded, stored } = slicing;
        if u32::try_from(stored / H).is_err() {
            refuse!("layout", "slices hold at most {H} x 2^32 entries a rank; use more ranks");
        }
        let (queue, slices, Csr { offsets: ends, columns, .. }) = (a.queue(), leaders.len(), a);
        let (mut offsets, mut shapes) = (queue.zeros(slices + 1)?, queue.zeros(slices)?);
        let mut steps = queue.zeros(stored + BATCH * H)?.named("columns");
        queue.run([
            Launch::new(a.rows(), match_leaders::<H>(&mut is_banded, &leaders, lengths, &**ends, &**columns))?,
            Launch::new(
                slices * H,
                write_slice_steps::<H>(&mut steps, &starts, &is_banded, &leaders, lengths, &**ends, &**columns),
            )?,
            Launch::new(slices + 1, place_slices::<H>(&mut offsets, &starts))?,
        ])?;
        let (starts, steps) = share(starts, steps, BATCH * H)?;
        queue.launch(slices, shape_slices::<H>(&mut shapes, &starts, &is_banded))?;
        Ok(Self { offsets, shapes, values: queue.zeros(stored + BATCH * H)?.named("matrix"), steps })
    }

    pub fn fill(&mut self, Split { a, lengths, .. }: &Split) -> Result<()> {
        let Self { offsets, shapes, values, steps } = self;
        let (columns, given) = (a.row_columns(), a.row_values());
        let call = write_slice_values::<T, H>(values, lengths, columns, given, &*offsets, &*shapes, &*steps);
        Ok(a.queue().launch(a.rows(), call)?)
    }

    /// Multiplies the rows from `first` on, a point each.
    pub fn by_rows<S: Real>(
        &self,
        first: usize,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Option<Slot>,
    ) -> Result<Launch> {
        let Self { offsets, shapes, values, steps } = self;
        let call = match dot {
            Some(dot) => multiply_sliced_and_dot::<T, S, H>(y, offsets, shapes, values, steps, x, dot),
            None => multiply_sliced::<T, S, H>(y, offsets, shapes, values, steps, x),
        };
        Ok(Launch::new(first..x.len(), call)?)
    }

    /// The same for several vectors, whose elements are interleaved in `x`.
    pub fn by_rows_together(&self, first: usize, x: &Buffer<T>, y: [&mut Buffer<T>; TOGETHER]) -> Result<Launch> {
        let (Self { offsets, shapes, values, steps }, x) = (self, x.view().chunked()?);
        Ok(Launch::new(first..x.len(), multiply_sliced_together::<T, H>(y, offsets, shapes, values, steps, x))?)
    }

    /// Multiplies the whole slices, a point each.
    pub fn by_slices<S: Real>(&self, x: &Buffer<T>, y: &mut Buffer<S>, dot: Slot) -> Result<Launch> {
        let (values, steps) = (self.values.view().chunked()?, self.steps.view().chunked()?);
        let (own, y) = (x.view().chunked()?, y.view_mut().chunked()?);
        let call = multiply_slices::<T, S, H>(y, own, &self.shapes, Rows::new(&values, &self.offsets), steps, x, dot);
        Ok(Launch::new(x.len() / H, call)?)
    }

    pub fn by_slices_together(&self, x: &Buffer<T>, y: [&mut Buffer<T>; TOGETHER]) -> Result<Launch> {
        let (values, steps, x) = (self.values.view().chunked()?, self.steps.view().chunked()?, x.view().chunked()?);
        let ([y0, y1, y2, y3], values) = (y.map(|y| y.view_mut().chunked()), Rows::new(&values, &self.offsets));
        Ok(Launch::new(
            x.len() / H,
            multiply_slices_together::<T, H>([y0?, y1?, y2?, y3?], &self.shapes, values, steps, x),
        )?)
    }
}
