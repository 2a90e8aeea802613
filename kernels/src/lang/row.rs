//! A loop within a point, which a GPU splits over a team of threads.

use super::fault::At;
use super::lookup::Length;
use super::{DeviceType, Module, Plain, Reduction, Table};
use std::ops;

/// Independent accumulators hide the latency of an addition, in rows long enough to gain.
pub const LANES: usize = 8;

/// This point's row of a matrix, in a launch of one dimension: `row[j]`, `row.len()` and `row.sum(|j| ...)`.
///
/// It takes a 2-D array whose rows are contiguous, or [`Rows`](crate::Rows) of varying length. `sum`, `product`, `min` and
/// `max` reduce a closure over the row's indices, as [`Sum`](crate::Sum) and its like do for numbers and arrays of them. On a GPU a team of
/// up to 32 threads shares that loop, so the closure cannot change anything outside itself.
///
/// ```
/// use oxsolve_kernels::{Queue, Row, Table, kernel};
///
/// #[kernel]
/// fn multiply(y: &mut f64, row: Row<f64>, x: Table<f64>) {
///     *y = row.sum(|j| row[j] * x[j]);
/// }
///
/// let (matrix, mut y) = (ndarray::array![[1.0, 2.0], [3.0, 4.0]], [0.0; 2]);
/// Queue::serial().launch(2, multiply(&mut y, &matrix, &[10.0, 1.0]))?;
/// assert_eq!(y, [12.0, 34.0]);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Row<T>(pub(crate) Table<T>);

impl<T: Plain> ops::Index<At> for Row<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, at: At) -> &T {
        &self.0[at]
    }
}

impl<T> Length for Row<T> {
    #[inline(always)]
    fn length(&self) -> usize {
        self.0.length()
    }
}

// SAFETY: a row is a table, to which `tables.cuh` adds the same loop.
unsafe impl<T: Plain> DeviceType for Row<T> {
    fn spelling(module: &mut Module) -> String {
        Table::<T>::spelling(module)
    }
}

impl<T> Row<T> {
    #[inline(always)]
    pub(super) fn reduce<R: Reduction>(self, term: impl Fn(usize) -> R::Value) -> R::Value {
        let length = self.0.length();
        let split = if length < 2 * LANES { 0 } else { length / LANES };
        let mut total = R::IDENTITY;
        if split > 0 {
            let mut lanes = [R::IDENTITY; LANES];
            for block in 0..split {
                for (lane, running) in lanes.iter_mut().enumerate() {
                    *running = R::merge(*running, term(block.wrapping_mul(LANES).wrapping_add(lane)));
                }
            }
            total = lanes.into_iter().fold(total, R::merge);
        }
        for j in split.wrapping_mul(LANES)..length {
            total = R::merge(total, term(j));
        }
        total
    }
}
