//! Sliced ELLPACK: a few rows at a time are padded to one length, and stored by columns.
//!
//! On a GPU a thread takes a row, and a warp's loads are adjacent. On the host a point is a whole slice, whose rows
//! are the lanes of vector instructions, so there is one loop, and one branch to guess, for all of them.

use super::own_rows::{BLOCK_ALIGNMENT, HostRow, OwnRows};
use super::patterns::Patterns;
use crate::support::{Result, Slot, refuse};
use oxsolve_kernels::{Buffer, Index, Launch, Plain, Queue, Real, Row, Rows, Sum, Table, device, kernel};
use sprs::SpIndex;
use std::array::from_fn;
use std::ops::Range;

/// The rows of a slice: a warp, or the lanes of a vector. No slice straddles two blocks of rows.
pub const ON_GPU: usize = BLOCK_ALIGNMENT;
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

impl<T: Real, const H: usize> Sliced<T, H> {
    pub fn new<I: SpIndex, P: SpIndex>(queue: &Queue, rows: &OwnRows<T, I, P>, longest: usize) -> Result<Self> {
        let (mut offsets, mut shapes, mut known, mut columns) = (vec![0], vec![], Patterns::new(), 0);
        rows.stream(
            |block| HostSlices::<T, H>::new(rows, block, longest),
            |cut| {
                for (slice, is_banded) in cut.slices {
                    columns += slice.len();
                    offsets.push(columns as u32);
                    let steps = (known.place(cut.steps[slice].as_flattened()) / H) as u32;
                    shapes.push(SliceShape { steps, is_banded });
                }
                Ok(())
            },
        )?;
        if u32::try_from(columns).is_err() {
            refuse!("layout", "slices hold at most {H} x 2^32 entries a rank; use more ranks");
        }
        let (offsets, shapes) = (queue.upload(&offsets)?, queue.upload(&shapes)?);
        known.steps.resize(known.steps.len() + BATCH * H, 0);
        let steps = queue.upload(&known.steps)?.named("columns");
        drop(known);
        Ok(Self { offsets, shapes, values: queue.zeros((columns + BATCH) * H)?.named("matrix"), steps })
    }

    pub fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>, longest: usize) -> Result<()> {
        rows.fill(&mut self.values, |block| HostSlices::<T, H>::new(rows, block, longest).values.into_flattened())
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

    /// Multiplies the whole slices, a point each.
    pub fn by_slices<S: Real>(&self, x: &Buffer<T>, y: &mut Buffer<S>, dot: Slot) -> Result<Launch> {
        let (values, steps) = (self.values.view().chunked()?, self.steps.view().chunked()?);
        let (own, y) = (x.view().chunked()?, y.view_mut().chunked()?);
        let call = multiply_slices::<T, S, H>(y, own, &self.shapes, Rows::new(&values, &self.offsets), steps, x, dot);
        Ok(Launch::new(x.len() / H, call)?)
    }
}

/// The columns of some slices. Where a row has no entry, its value is zero and its step stays within the vector.
struct HostSlices<T, const H: usize> {
    steps: Vec<[u32; H]>,
    values: Vec<[T; H]>,
    /// Each slice's columns, and whether the steps within each are all the same.
    slices: Vec<(Range<usize>, bool)>,
}

/// The entries of the rows of at most `longest`, and the padding that slices of `height` rows would add.
pub fn entries_and_padding<T: Real, I: SpIndex, P: SpIndex>(
    rows: &OwnRows<T, I, P>,
    longest: usize,
    height: usize,
) -> [usize; 2] {
    let add = |[a, b]: [usize; 2], [c, d]: [usize; 2]| [a + c, b + d];
    let of_slice = |first: usize| {
        let lengths = rows.iter(first..rows.count().min(first + height)).map(|row| row.short(longest).len());
        let (entries, width) = lengths.fold((0, 0), |(entries, width), length| (entries + length, length.max(width)));
        [entries, width * height - entries]
    };
    rows.map(|block| block.step_by(height).map(of_slice).fold([0; 2], add)).into_iter().fold([0; 2], add)
}

impl<T: Real, const H: usize> HostSlices<T, H> {
    /// The cut depends only on where the entries are.
    fn new<I: SpIndex, P: SpIndex>(rows: &OwnRows<T, I, P>, block: Range<usize>, longest: usize) -> Self {
        let room = block.len().div_ceil(H) * rows.mean_length();
        let mut cut = Self { steps: Vec::with_capacity(room), values: Vec::with_capacity(room), slices: vec![] };
        let mut slice = Vec::with_capacity(H);
        for first in block.clone().step_by(H) {
            slice.clear();
            slice.extend(rows.iter(first..block.end.min(first + H)));
            let (start, widest) = (cut.steps.len(), slice.iter().max_by_key(|row| row.short(longest).len()));
            cut.steps.extend(widest.into_iter().flat_map(|row| row.short(longest).map(|at| [row.step(at); H])));
            cut.values.resize(cut.steps.len(), [T::ZERO; H]);

            let (steps, values) = (&mut cut.steps[start..], &mut cut.values[start..]);
            let stays_within = |step: &[u32; H]| (first as u32).wrapping_add(step[0]) as usize + H <= rows.count();
            let is_banded = steps.iter().all(stays_within) && align(&slice, longest, steps, values);
            if !is_banded {
                steps.fill([0; H]);
                values.fill([T::ZERO; H]);
                for (lane, row) in slice.iter().enumerate() {
                    for (k, at) in row.short(longest).enumerate() {
                        (steps[k][lane], values[k][lane]) = (row.step(at), row.values[at]);
                    }
                }
            }
            cut.slices.push((start..cut.steps.len(), is_banded));
        }
        cut
    }
}

/// Puts each entry in the column that has its step, and says whether there was one for all.
fn align<T: Real, I: SpIndex, const H: usize>(
    slice: &[HostRow<T, I>],
    longest: usize,
    steps: &[[u32; H]],
    values: &mut [[T; H]],
) -> bool {
    slice.iter().enumerate().all(|(lane, row)| {
        let mut columns = steps.iter().zip(&mut *values);
        row.short(longest).all(|at| {
            let step = row.step(at);
            columns.find(|(steps, _)| steps[0] == step).map(|(_, values)| values[lane] = row.values[at]).is_some()
        })
    })
}
