//! The model problem, as a general matrix.

use crate::Result;
use crate::error::refuse;
use oxsolve_kernels::{Bytes, Queue, Real};
use sprs::{CsMatI, SpIndex};
use std::ops::Range;

/// Some rows of the Poisson matrix of a grid of `shape`, whose points are numbered in C order: twice the number
/// of axes on the diagonal, and -1 for each neighbour. Each rank can make its own rows.
///
/// # Errors
/// If the grid has no axes, lacks those rows or has more points than `I` can count, or the rows do not fit in memory.
pub fn poisson<T: Real, I: SpIndex>(shape: &[usize], rows: Range<usize>) -> Result<CsMatI<T, I, usize>> {
    let points = shape.iter().try_fold(1_usize, |points, &length| points.checked_mul(length));
    let Some(points) = points.filter(|&points| I::try_from_usize(points).is_some() && !shape.is_empty()) else {
        return refuse("matrix", format!("a grid of {shape:?} cannot be indexed; give it axes, or use wider indices"));
    };
    if rows.start > rows.end || rows.end > points {
        return refuse("matrix", format!("a grid of {points} points lacks the rows {rows:?}; ask for some below that"));
    }
    let most = rows.len() as u128 * (2 * shape.len() as u128 + 1);
    let bytes = most * (size_of::<T>() + size_of::<I>()) as u128 + Bytes::of::<usize>(rows.len()).0;
    Queue::serial().require_memory(Bytes(bytes))?;

    let strides: Vec<usize> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    let mut at: Vec<_> = (0..shape.len()).map(|axis| rows.start / strides[axis].max(1) % shape[axis].max(1)).collect();
    let mut offsets = Vec::with_capacity(rows.len() + 1);
    let (mut columns, mut values) = (Vec::with_capacity(most as usize), Vec::with_capacity(most as usize));
    offsets.push(0);
    for row in rows.clone() {
        let mut push = |column: usize, value: f64| {
            columns.push(I::from_usize(column));
            values.push(T::of(value));
        };
        (0..shape.len()).filter(|&axis| at[axis] > 0).for_each(|axis| push(row - strides[axis], -1.0));
        push(row, 2.0 * shape.len() as f64);
        (0..shape.len())
            .rev()
            .filter(|&axis| at[axis] + 1 < shape[axis])
            .for_each(|axis| push(row + strides[axis], -1.0));
        offsets.push(columns.len());
        for (index, &length) in at.iter_mut().zip(shape).rev() {
            *index = if *index + 1 < length { *index + 1 } else { 0 };
            if *index > 0 {
                break;
            }
        }
    }
    Ok(CsMatI::new((rows.len(), points), offsets, columns, values))
}

/// The entries of the whole [`poisson`] matrix of a grid of `shape`.
pub fn poisson_nonzeros(shape: &[usize]) -> u128 {
    let points = shape.iter().fold(1_u128, |points, &length| points.saturating_mul(length as u128));
    let links = shape.iter().map(|&length| points - points / length.max(1) as u128 * u128::from(length > 0));
    links.fold(points, |entries, links| entries.saturating_add(links.saturating_mul(2)))
}
