//! What the macros lower loops, indexing and the parameters' methods to. The `.cuh` files of `gpu/` mirror each one.
#![allow(missing_docs, reason = "only the macros' expansions use these")]

use super::lookup::{AtEach, Elements, Length, Neighbours, Subscript};
use super::ops::{add, cast, div, max, min, rem};
use super::reduce::Numbers;
use super::{Atomic, Block, Integer, Located, Max, Min, Number, Primitive, Product, Reduction, Row, Sum};
use crate::base::Fault;
use std::mem::MaybeUninit;
use std::ops::Range;

pub use super::team::{team_from_fn1, team_from_fn2, team_store};

macro_rules! functions {
    ($bound:ident: $($name:ident($($arg:ident: $ty:ty),*) -> $result:ty = $value:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<T: $bound>($($arg: $ty),*) -> $result {
            $value
        }
    )*};
}

functions! { Integer:
    range(start: T, end: T) -> Range<T> = start..end;
    steps(start: T, end: T) -> Steps<T> = Steps::new(start, end, start < end, 0);
    steps_through(start: T, end: T) -> Steps<T> = Steps::new(start, end, start <= end, 1);
    rev(steps: Steps<T>) -> Steps<T> = Steps {
        value: add(steps.value, cast(steps.stride.wrapping_mul(steps.left.wrapping_sub(1)))),
        stride: steps.stride.wrapping_neg(),
        left: steps.left,
    };
    step_by(steps: Steps<T>, step: usize) -> Steps<T> = Steps {
        value: steps.value,
        stride: steps.stride.wrapping_mul(step as u64),
        left: div(steps.left, step as u64) + u64::from(rem(steps.left, step as u64) != 0),
    };
    atomic_fetch_and(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |old| old & value);
    atomic_fetch_or(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |old| old | value);
    atomic_fetch_xor(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |old| old ^ value);
}

functions! { Number:
    atomic_add(a: &Atomic<T>, index: usize, value: T) -> () = _ = a.add(index, value);
    atomic_fetch_add(a: &Atomic<T>, index: usize, value: T) -> T = a.add(index, value);
    atomic_fetch_min(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |old| min(old, value));
    atomic_fetch_max(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |old| max(old, value));
    atomic_swap(a: &Atomic<T>, index: usize, value: T) -> T = a.update(index, |_| value);
    atomic_load(a: &Atomic<T>, index: usize) -> T = a.update(index, |old| old);
    atomic_store(a: &Atomic<T>, index: usize, value: T) -> () = a.store(index, value);
    atomic_compare_and_swap(a: &Atomic<T>, index: usize, expected: T, value: T) -> T =
        a.update(index, |old| if bytemuck::bytes_of(&old) == bytemuck::bytes_of(&expected) { value } else { old });
}

functions! { Primitive:
    printable(value: T) -> impl std::fmt::Debug = value;
}

#[diagnostic::on_unimplemented(
    message = "a closure in kernel code must say that it takes a `{Self}`",
    label = "write the parameter's type here, as in `|x: &mut f64|`"
)]
pub trait ByValue {}

#[diagnostic::do_not_recommend]
impl<T: Copy> ByValue for T {}

#[inline(always)]
pub fn by_value<T: ByValue>(_: &T) {}

#[inline(always)]
pub fn fail(message: &'static str) -> ! {
    Fault::Assertion { message }.raise()
}

#[inline(always)]
pub fn accumulate<R: Reduction>(reduction: &mut R, value: R::Value) {
    let running = reduction.running();
    *running = R::merge(*running, value);
}

#[inline(always)]
pub fn accumulate_at<T, R: Reduction<Value = Located<T>>>(reduction: &mut R, value: T, index: usize) {
    accumulate(reduction, Located { index, value });
}

macro_rules! row_reductions {
    ($($name:ident: $reduction:ident),*) => {$(
        #[inline(always)]
        pub fn $name<E, T: Numbers>(row: Row<E>, term: impl Fn(usize) -> T) -> T
        where
            $reduction<T>: Reduction<Value = T>,
        {
            row.reduce::<$reduction<T>>(term)
        }
    )*};
}

row_reductions!(row_sum: Sum, row_product: Product, row_max: Max, row_min: Min);

#[inline(always)]
pub fn neighbour<N: Neighbours<D>, I: Integer, const D: usize>(near: &N, offsets: [I; D]) -> N::Element {
    near.at(from_fn(
        #[inline(always)]
        |axis| cast(offsets[axis]),
    ))
}

#[inline(always)]
pub fn subscript<const D: usize>(index: impl Subscript<D>) -> AtEach<D> {
    AtEach(index.each())
}

#[inline(always)]
pub fn len<C: Length>(collection: &C) -> usize {
    collection.length()
}

#[inline(always)]
pub fn shape<T, const D: usize>(block: &Block<T, D>) -> [usize; D] {
    block.layout.shape
}

#[inline(always)]
pub fn elements<C: Elements>(collection: C) -> C::Array {
    collection.elements()
}

/// A line or a block is not `Copy`, so two cannot trade places.
#[inline(always)]
pub fn swap<T: super::Plain>(a: &mut T, b: &mut T) {
    (*a, *b) = (*b, *a);
}

/// The standard library's is not always inlined, which would keep a kernel from being vectorised.
#[inline(always)]
pub fn from_fn<T, const N: usize>(mut element: impl FnMut(usize) -> T) -> [T; N] {
    let mut array = MaybeUninit::<[T; N]>::uninit();
    for index in 0..N {
        // SAFETY: the index is within the array.
        unsafe { array.as_mut_ptr().cast::<T>().add(index).write(element(index)) };
    }
    // SAFETY: every element has been written.
    unsafe { array.assume_init() }
}

#[inline(always)]
pub fn map<T: Copy, U, const N: usize>(array: [T; N], mut change: impl FnMut(T) -> U) -> [U; N] {
    from_fn(
        #[inline(always)]
        |index| change(array[index]),
    )
}

/// A counted loop, which optimises far better than `RangeInclusive` and its adapters.
pub struct Steps<T> {
    value: T,
    stride: u64,
    left: u64,
}

impl<T: Integer> Steps<T> {
    #[inline(always)]
    fn new(start: T, end: T, any: bool, extra: u64) -> Self {
        let distance = cast::<T, u64>(end).wrapping_sub(cast(start));
        Self { value: start, stride: 1, left: if any { distance.saturating_add(extra) } else { 0 } }
    }
}

impl<T: Integer> Iterator for Steps<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.left = self.left.checked_sub(1)?;
        let value = self.value;
        self.value = add(value, cast(self.stride));
        Some(value)
    }
}
