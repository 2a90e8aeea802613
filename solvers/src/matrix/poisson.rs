//! The model problem, as a general matrix.

use crate::linalg::HostRows;
use crate::support::{Result, refuse, threads};
use oxsolve_kernels::{Bytes, Queue, Real};
use sprs::{CompressedStorage, CsMatI, CsMatViewI, SpIndex};
use std::ops::Range;

const BLOCK_ROWS: usize = 1 << 16;

/// Some rows of the Poisson matrix of a grid of `shape`, whose points are numbered in C order: twice the number
/// of axes on the diagonal, and -1 for each neighbour. Each rank can make its own rows, on up to `threads` threads.
///
/// # Errors
/// If the grid has no points, lacks those rows or has more than `I` can count, or the rows do not fit in memory.
pub fn poisson<T: Real, I: SpIndex>(
    shape: &[usize],
    rows: Range<usize>,
    threads: usize,
) -> Result<CsMatI<T, I, usize>> {
    let points = shape.iter().try_fold(1_usize, |points, &length| points.checked_mul(length));
    let Some(points) = points.filter(|&points| points > 0 && !shape.is_empty()) else {
        refuse!("matrix", "a grid of {shape:?} has no points, or too many; give other lengths");
    };
    if I::try_from_usize(points).is_none() {
        refuse!("matrix", "a grid of {points} points cannot be indexed; use wider indices");
    } else if rows.start > rows.end || rows.end > points {
        refuse!("matrix", "a grid of {points} points lacks the rows {rows:?}; ask for some below that");
    }
    let row_bytes = (2 * shape.len() + 1) * (size_of::<T>() + size_of::<I>()) + size_of::<usize>();
    Queue::serial().require_memory(Bytes(rows.len() as u128 * row_bytes as u128))?;

    let blocks = threads::cut(rows.clone(), BLOCK_ROWS);
    let counts = threads::map(threads, blocks.clone(), |block| {
        let mut count = 0;
        for_each_entry(shape, block, |_, _| count += 1);
        count
    });
    let entries = counts.iter().sum();
    let (mut offsets, mut columns, mut values) =
        (vec![0; rows.len() + 1], vec![I::zero(); entries], vec![T::ZERO; entries]);
    let (mut free, mut jobs) = ((&mut columns[..], &mut values[..]), vec![]);
    for ((block, count), ends) in blocks.into_iter().zip(counts).zip(offsets[1..].chunks_mut(BLOCK_ROWS)) {
        let (first, (columns, values)) =
            (entries - free.0.len(), (free.0.split_at_mut(count), free.1.split_at_mut(count)));
        jobs.push((block, first, ends, columns.0, values.0));
        free = (columns.1, values.1);
    }
    threads::map(threads, jobs, |(block, first, ends, columns, values)| {
        let (diagonal, mut at) = (T::of(2.0 * shape.len() as f64), 0);
        for_each_entry(shape, block.clone(), |row, column| {
            (columns[at], values[at]) = (I::from_usize(column), if row == column { diagonal } else { -T::ONE });
            at += 1;
            ends[row - block.start] = first + at;
        });
    });
    // SAFETY: the offsets rise from zero to the number of entries, and each row's columns rise and are points of the
    // grid. Checking that again would take longer than making them, on one thread.
    Ok(unsafe { CsMatI::new_unchecked(CompressedStorage::CSR, (rows.len(), points), offsets, columns, values) })
}

/// Calls `visit` with the row and column of each entry, in order.
fn for_each_entry(shape: &[usize], rows: Range<usize>, mut visit: impl FnMut(usize, usize)) {
    let axis = |axis: usize| {
        let stride: usize = shape[axis + 1..].iter().product();
        (rows.start / stride % shape[axis], shape[axis], stride)
    };
    let mut axes: Vec<_> = (0..shape.len()).map(axis).collect();
    for row in rows {
        axes.iter().filter(|(at, ..)| *at > 0).for_each(|(.., stride)| visit(row, row - stride));
        visit(row, row);
        axes.iter().rev().filter(|(at, length, _)| at + 1 < *length).for_each(|(.., stride)| visit(row, row + stride));
        for (at, length, _) in axes.iter_mut().rev() {
            *at = if *at + 1 < *length { *at + 1 } else { 0 };
            if *at > 0 {
                break;
            }
        }
    }
}

/// `A` times a vector of ones, for the rows of a CSR or CSC matrix, on up to so many `threads`.
pub fn row_sums<T: Real, I: SpIndex, P: SpIndex>(rows: CsMatViewI<T, I, P>, threads: usize) -> Vec<f64> {
    HostRows::of(rows, |rows| {
        let sum = |row: usize| rows.values(row).iter().map(|value| value.as_f64()).sum();
        threads::tabulate(threads, threads::cut(0..rows.count(), BLOCK_ROWS), sum)
    })
}

/// The entries of the whole [`poisson`] matrix of a grid of `shape`.
pub fn poisson_nonzeros(shape: &[usize]) -> u128 {
    let points = shape.iter().fold(1_u128, |points, &length| points.saturating_mul(length as u128));
    let links = shape.iter().map(|&length| points - points / length.max(1) as u128);
    links.fold(points, |entries, links| entries.saturating_add(links.saturating_mul(2)))
}
