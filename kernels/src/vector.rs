//! Kernels that most solvers need. They work in any number of dimensions.

pub use crate::scan::exclusive_scan;
use crate::{Number, Plain, Sum, kernel};

/// Sets every element of `to` to `value`.
#[kernel]
pub fn fill<T: Plain>(to: &mut T, value: T) {
    *to = value;
}

/// Copies `from` into `to`.
#[kernel]
pub fn copy<T: Plain>(to: &mut T, from: &T) {
    *to = *from;
}

/// Adds up `x`.
#[kernel]
pub fn sum<T: Number>(x: &T, total: &mut Sum<T>) {
    total.add(*x);
}

/// The dot product of `x` and `y`.
#[kernel]
pub fn dot<T: Number>(x: &T, y: &T, total: &mut Sum<T>) {
    total.add(*x * *y);
}
