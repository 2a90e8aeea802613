//! Sums that lie side by side, so that ranks can add several in one message.

use crate::Result;
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Number, Plain, Real, Sum, ViewMut, kernel};

/// The one element that a sum is left in.
pub type Slot<'a> = ViewMut<'a, f64, 1>;

/// `xᵀy`, summed in `f64` whatever the precision.
#[kernel]
pub fn wide_dot<T: Real>(x: &T, y: &T, total: &mut Sum<f64>) {
    total.add(x.as_f64() * y.as_f64());
}

/// `N` elements of `sums` from `first` on, each for a reduction.
pub fn slots<T: Plain, const N: usize>(sums: &mut Buffer<T>, first: usize) -> Result<[ViewMut<'_, T, 1>; N]> {
    let (mut rest, mut slots) = (sums.view_mut().slice(first..first + N)?, Vec::with_capacity(N));
    for _ in 0..N {
        let (slot, after) = rest.split_at(0, 1)?;
        slots.push(slot);
        rest = after;
    }
    Ok(slots.try_into().expect("there are N"))
}

#[kernel]
pub fn convert<T: Number, S: Number>(to: &mut T, from: &S) {
    *to = *from as T;
}

#[kernel]
pub fn add_to<T: Real>(total: &mut T, part: &T) {
    *total += *part;
}

/// Each of `mine` added over the ranks.
pub fn sum_over_ranks<T: Pod + std::ops::Add<Output = T>>(ranks: &dyn Communicator, mine: &[T]) -> Result<Vec<T>> {
    let mut sums = mine.to_vec();
    ranks.combine(&mut sums, T::add)?;
    Ok(sums)
}

/// The lists of all ranks, one after another.
pub fn joined_over_ranks<T: Pod>(ranks: &dyn Communicator, mine: &[T]) -> Result<Vec<T>> {
    Ok(ranks.joined(mine, &ranks.starts(mine.len())?)?)
}
