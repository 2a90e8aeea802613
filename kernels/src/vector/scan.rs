//! Running totals.

use crate::array::{Blocks, Buffer};
use crate::base::{Result, invalid};
use crate::lang::{Index, Integer, Table};
use crate::launch::Launch;
use crate::queue::Queue;
use crate::{device, kernel};

const FAN: usize = 32;
/// A core asks the tree once for so many totals. A GPU's thread does for each, so that a warp's stores are adjacent.
const RUN: usize = FAN * FAN;

#[kernel]
fn add_groups<T: Integer>(total: &mut T, at: Index, below: Table<T>) {
    *total = T::ZERO;
    for index in at[0] * FAN..(at[0] * FAN + FAN).min(below.len()) {
        *total += below[index];
    }
}

/// The sum of the values before `index`.
#[device]
fn sum_before<T: Integer>(mut index: usize, values: Table<T>, tree: Table<T>) -> T {
    let mut total = T::ZERO;
    for earlier in index / FAN * FAN..index {
        total += values[earlier];
    }
    let (mut level, mut length) = (0, values.len());
    while length > FAN {
        index /= FAN;
        length = length.div_ceil(FAN);
        for earlier in index / FAN * FAN..index {
            total += tree[level + earlier];
        }
        level += length;
    }
    total
}

#[kernel]
fn add_earlier<T: Integer>(total: &mut T, at: Index, values: Table<T>, tree: Table<T>) {
    *total = sum_before(at[0], values, tree);
}

#[kernel]
fn add_earlier_in_runs<T: Integer>(totals: &mut [T], at: Index, values: Table<T>, tree: Table<T>) {
    let mut running = sum_before(at[0] * RUN, values, tree);
    for (place, total) in totals.iter_mut().enumerate() {
        *total = running;
        running += values[at[0] * RUN + place];
    }
}

/// The launches that set each of `totals` to the sum of the `values` before it.
///
/// They keep a tree of partial sums, a thirtieth as long as the values.
pub fn exclusive_scan<T: Integer>(queue: &Queue, values: &Buffer<T>, totals: &mut Buffer<T>) -> Result<Vec<Launch>> {
    if totals.len() != values.len() {
        invalid!("{} values cannot be scanned into {} totals; make them agree", values.len(), totals.len());
    }
    let above = |&length: &usize| (length > FAN).then(|| length.div_ceil(FAN));
    let lengths: Vec<_> = std::iter::successors(above(&values.len()), above).collect();
    let mut tree = queue.zeros::<T>(lengths.iter().sum())?.named("partial sums");
    let (mut launches, mut below) = (vec![], 0..0);
    for length in lengths {
        let (done, rest) = tree.view_mut().split_at(0, below.end)?;
        let source = if below.is_empty() { values.view() } else { done.view().slice(below.clone())? };
        launches.push(Launch::new(length, add_groups(rest, source))?);
        below = below.end..below.end + length;
    }
    launches.push(match queue.tuning().is_gpu() {
        true => Launch::new(values.len(), add_earlier(totals, values, &tree))?,
        false => {
            Launch::new(values.len().div_ceil(RUN), add_earlier_in_runs(Blocks::of(totals, [RUN]), values, &tree))?
        }
    });
    Ok(launches)
}
