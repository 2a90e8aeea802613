//! Cutting rows into slices, on the host.

use super::own_rows::{HostRow, OwnRows};
use crate::Result;
use oxsolve_kernels::Real;
use sprs::SpIndex;

/// The columns of one slice. Where a row has no entry, its value is zero and its step stays within the vector.
pub struct Cut<'a, T, const H: usize> {
    pub steps: &'a [[u32; H]],
    pub values: &'a [[T; H]],
    /// Whether the steps of each column are all the same.
    pub is_banded: bool,
}

/// The values that slices of `height` rows would hold, without the rows longer than `longest`.
pub fn padded_entries<T: Real, I: SpIndex, P: SpIndex>(
    rows: &OwnRows<T, I, P>,
    longest: usize,
    height: usize,
) -> usize {
    let length = |number: usize| rows.get(number).short(longest).len();
    let width = |first: usize| (first..rows.count().min(first + height)).map(length).max().unwrap_or(0);
    (0..rows.count()).step_by(height).map(|first| width(first) * height).sum()
}

/// The cut depends only on where the entries are.
pub fn for_each_slice<T: Real, I: SpIndex, P: SpIndex, const H: usize>(
    rows: &OwnRows<T, I, P>,
    longest: usize,
    mut visit: impl FnMut(Cut<T, H>) -> Result<()>,
) -> Result<()> {
    let (mut slice, mut steps, mut values) = (Vec::with_capacity(H), vec![], vec![]);
    for first in (0..rows.count()).step_by(H) {
        slice.clear();
        slice.extend((first..rows.count().min(first + H)).map(|number| rows.get(number)));
        let Some(widest) = slice.iter().max_by_key(|row| row.short(longest).len()) else { break };
        steps.clear();
        steps.extend(widest.short(longest).map(|at| [widest.step(at, rows.first()); H]));
        values.clear();
        values.resize(steps.len(), [T::ZERO; H]);

        let stays_within = |step: &[u32; H]| (first as u32).wrapping_add(step[0]) as usize + H <= rows.count();
        let is_banded = steps.iter().all(stays_within) && align(&slice, rows.first(), longest, &steps, &mut values);
        if !is_banded {
            steps.fill([0; H]);
            values.fill([T::ZERO; H]);
            for (lane, row) in slice.iter().enumerate() {
                for (k, at) in row.short(longest).enumerate() {
                    (steps[k][lane], values[k][lane]) = (row.step(at, rows.first()), row.values[at]);
                }
            }
        }
        visit(Cut { steps: &steps, values: &values, is_banded })?;
    }
    Ok(())
}

/// Puts each entry in the column that has its step, and says whether there was one for all.
fn align<T: Real, I: SpIndex, const H: usize>(
    slice: &[HostRow<T, I>],
    first_row: usize,
    longest: usize,
    steps: &[[u32; H]],
    values: &mut [[T; H]],
) -> bool {
    slice.iter().enumerate().all(|(lane, row)| {
        let mut columns = steps.iter().zip(&mut *values);
        row.short(longest).all(|at| {
            let step = row.step(at, first_row);
            columns.find(|(steps, _)| steps[0] == step).map(|(_, values)| values[lane] = row.values[at]).is_some()
        })
    })
}
