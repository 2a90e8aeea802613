//! How the host loads each kind of parameter for a block of adjacent points.
//!
//! Outputs are copied to a local array and back, and a reduction keeps one accumulator a lane. The
//! optimiser then sees that lanes neither alias nor depend on each other, and vectorises the body.
//! Offsets are worked out with wrapping arithmetic, because an overflow check would stop it.
#![allow(missing_docs, reason = "only the macros' expansions name these")]

use super::param::{Binding, Input, Output, Reduce, Uniform};
use super::reduce::{Word, from_word, to_word};
use super::{Index, Near, Reduction, Table};
use crate::region::own_axes;
use crate::{Launch, Plain, Scalar};
use std::array::from_fn;
use std::mem::MaybeUninit;

/// One parameter, or a list of them as nested pairs that end in `()`.
///
/// The unsafe methods need `bindings` to match `Self`, to lie in host memory, and to cover the points
/// named. `DENSE` promises that the points of a row are adjacent in every array.
pub trait Params: 'static {
    /// What the body receives.
    type Values<'a>;
    /// Where a row starts.
    type Cursor: Copy;
    /// What a block of `W` points keeps in registers.
    type Lanes<const W: usize>;

    /// # Safety
    /// See the trait.
    unsafe fn open(launch: &Launch, bindings: &[Binding]) -> Self::Cursor;

    fn seek(cursor: Self::Cursor, by: [usize; 3]) -> Self::Cursor;

    fn lanes<const W: usize>() -> Self::Lanes<W>;

    /// Starts the block whose first point is `x` along the row.
    ///
    /// # Safety
    /// See the trait.
    #[inline(always)]
    unsafe fn load<const W: usize, const DENSE: bool>(_row: &Self::Cursor, _lanes: &mut Self::Lanes<W>, _x: usize) {}

    /// # Safety
    /// See the trait. The block at `x` has been loaded.
    unsafe fn values<'a, const W: usize, const DENSE: bool>(
        row: &'a Self::Cursor,
        lanes: &'a mut Self::Lanes<W>,
        x: usize,
        lane: usize,
    ) -> Self::Values<'a>;

    /// # Safety
    /// See the trait. The block at `x` has been loaded.
    #[inline(always)]
    unsafe fn store<const W: usize, const DENSE: bool>(_row: &Self::Cursor, _lanes: &Self::Lanes<W>, _x: usize) {}

    /// Merges each reduction into the next of `words`, and returns the rest.
    #[inline(always)]
    fn drain<const W: usize>(_lanes: Self::Lanes<W>, words: &mut [Word]) -> &mut [Word] {
        words
    }
}

impl<A: Params, B: Params> Params for (A, B) {
    type Values<'a> = (A::Values<'a>, B::Values<'a>);
    type Cursor = (A::Cursor, B::Cursor);
    type Lanes<const W: usize> = (A::Lanes<W>, B::Lanes<W>);

    #[inline(always)]
    unsafe fn open(launch: &Launch, bindings: &[Binding]) -> Self::Cursor {
        // SAFETY: the caller's promise covers both halves.
        unsafe { (A::open(launch, bindings), B::open(launch, &bindings[1..])) }
    }

    #[inline(always)]
    fn seek((a, b): Self::Cursor, by: [usize; 3]) -> Self::Cursor {
        (A::seek(a, by), B::seek(b, by))
    }

    #[inline(always)]
    fn lanes<const W: usize>() -> Self::Lanes<W> {
        (A::lanes(), B::lanes())
    }

    #[inline(always)]
    unsafe fn load<const W: usize, const DENSE: bool>(row: &Self::Cursor, lanes: &mut Self::Lanes<W>, x: usize) {
        // SAFETY: the caller's promise covers both halves.
        unsafe {
            A::load::<W, DENSE>(&row.0, &mut lanes.0, x);
            B::load::<W, DENSE>(&row.1, &mut lanes.1, x);
        }
    }

    #[inline(always)]
    unsafe fn values<'a, const W: usize, const DENSE: bool>(
        row: &'a Self::Cursor,
        (a, b): &'a mut Self::Lanes<W>,
        x: usize,
        lane: usize,
    ) -> Self::Values<'a> {
        // SAFETY: the caller's promise covers both halves.
        unsafe { (A::values::<W, DENSE>(&row.0, a, x, lane), B::values::<W, DENSE>(&row.1, b, x, lane)) }
    }

    #[inline(always)]
    unsafe fn store<const W: usize, const DENSE: bool>(row: &Self::Cursor, lanes: &Self::Lanes<W>, x: usize) {
        // SAFETY: the caller's promise covers both halves.
        unsafe {
            A::store::<W, DENSE>(&row.0, &lanes.0, x);
            B::store::<W, DENSE>(&row.1, &lanes.1, x);
        }
    }

    #[inline(always)]
    fn drain<const W: usize>((a, b): Self::Lanes<W>, words: &mut [Word]) -> &mut [Word] {
        B::drain(b, A::drain(a, words))
    }
}

/// A place in an array that has an element for each point.
#[derive(Clone, Copy)]
pub struct Pointer<T> {
    at: *mut T,
    strides: [isize; 3],
}

impl<T> Pointer<T> {
    #[inline(always)]
    fn new(binding: &Binding) -> Self {
        let window = binding.window.as_ref().expect("an array is bound to memory");
        Self { at: std::ptr::with_exposed_provenance_mut(window.address), strides: window.strides }
    }

    #[inline(always)]
    fn seek(self, [z, y, x]: [usize; 3]) -> Self {
        let [plane, row, column] = self.strides;
        Self { at: self.at.wrapping_offset(z as isize * plane + y as isize * row + x as isize * column), ..self }
    }

    /// # Safety
    /// Point `x` of this row exists.
    #[inline(always)]
    unsafe fn along<const DENSE: bool>(&self, x: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { self.at.offset((x as isize).wrapping_mul(if DENSE { 1 } else { self.strides[2] })) }
    }
}

impl<T: Plain> Params for Output<T> {
    type Values<'a> = &'a mut T;
    type Cursor = Pointer<T>;
    type Lanes<const W: usize> = [MaybeUninit<T>; W];

    #[inline(always)]
    unsafe fn open(_: &Launch, bindings: &[Binding]) -> Pointer<T> {
        Pointer::new(&bindings[0])
    }

    #[inline(always)]
    fn seek(cursor: Pointer<T>, by: [usize; 3]) -> Pointer<T> {
        cursor.seek(by)
    }

    #[inline(always)]
    fn lanes<const W: usize>() -> Self::Lanes<W> {
        [MaybeUninit::uninit(); W]
    }

    #[inline(always)]
    unsafe fn load<const W: usize, const DENSE: bool>(row: &Pointer<T>, lanes: &mut Self::Lanes<W>, x: usize) {
        const { assert!(DENSE || W == 1) };
        // SAFETY: the block's points exist and are adjacent. The load is dropped if the body never reads it.
        *lanes = unsafe { row.along::<DENSE>(x).cast::<Self::Lanes<W>>().read() };
    }

    #[inline(always)]
    unsafe fn values<'a, const W: usize, const DENSE: bool>(
        _: &'a Pointer<T>,
        lanes: &'a mut Self::Lanes<W>,
        _: usize,
        lane: usize,
    ) -> &'a mut T {
        // SAFETY: `load` has filled the lanes.
        unsafe { lanes[lane].assume_init_mut() }
    }

    #[inline(always)]
    unsafe fn store<const W: usize, const DENSE: bool>(row: &Pointer<T>, lanes: &Self::Lanes<W>, x: usize) {
        // SAFETY: the block's points exist, are adjacent, and belong to this tile alone.
        unsafe { row.along::<DENSE>(x).cast::<Self::Lanes<W>>().write(*lanes) }
    }
}

impl<R: Reduction> Params for Reduce<R> {
    type Values<'a> = &'a mut R;
    type Cursor = ();
    type Lanes<const W: usize> = [R; W];

    #[inline(always)]
    unsafe fn open(_: &Launch, _: &[Binding]) {}

    #[inline(always)]
    fn seek((): (), _: [usize; 3]) {}

    #[inline(always)]
    fn lanes<const W: usize>() -> [R; W] {
        from_fn(|_| R::holding(R::IDENTITY))
    }

    #[inline(always)]
    unsafe fn values<'a, const W: usize, const DENSE: bool>(
        (): &'a (),
        lanes: &'a mut [R; W],
        _: usize,
        lane: usize,
    ) -> &'a mut R {
        &mut lanes[lane]
    }

    #[inline(always)]
    fn drain<const W: usize>(lanes: [R; W], words: &mut [Word]) -> &mut [Word] {
        let merge = |total, mut lane: R| R::merge(total, *lane.running());
        words[0] = to_word(lanes.into_iter().fold(from_word(words[0]), merge));
        &mut words[1..]
    }
}

/// Implements [`Params`] for a kind that keeps nothing in its lanes.
macro_rules! read_only {
    (
        [$($generics:tt)*] $kind:ty => $values:ty, $cursor:ty;
        open($launch:pat, $bindings:pat) = $open:expr;
        seek($from:pat, $by:pat) = $seek:expr;
        value::<$dense:ident>($row:pat, $x:pat) = $value:expr;
    ) => {
        #[allow(unused_unsafe, clippy::unused_unit)]
        impl<$($generics)*> Params for $kind {
            type Values<'a> = $values;
            type Cursor = $cursor;
            type Lanes<const W: usize> = ();

            #[inline(always)]
            unsafe fn open($launch: &Launch, $bindings: &[Binding]) -> $cursor {
                // SAFETY: the binding is of this kind, and in host memory.
                unsafe { $open }
            }

            #[inline(always)]
            fn seek($from: $cursor, $by: [usize; 3]) -> $cursor {
                $seek
            }

            #[inline(always)]
            fn lanes<const W: usize>() {}

            #[inline(always)]
            unsafe fn values<'a, const W: usize, const $dense: bool>(
                $row: &'a $cursor,
                (): &'a mut (),
                x: usize,
                lane: usize,
            ) -> Self::Values<'a> {
                let $x = x.wrapping_add(lane);
                // SAFETY: the point exists, and no argument of the same launch can write it.
                unsafe { $value }
            }
        }
    };
}

read_only! {
    [] () => (), ();
    open(_, _) = ();
    seek((), _) = ();
    value::<DENSE>((), _) = ();
}

read_only! {
    [T: Plain] Input<T> => &'a T, Pointer<T>;
    open(_, bindings) = Pointer::new(&bindings[0]);
    seek(from, by) = from.seek(by);
    value::<DENSE>(row, x) = &*row.along::<DENSE>(x);
}

read_only! {
    [T: Plain, const D: usize, const R: usize] Near<T, D, R> => Self, Pointer<T>;
    open(_, bindings) = Pointer::new(&bindings[0]);
    seek(from, by) = from.seek(by);
    value::<DENSE>(row, x) = {
        let [plane, line, column] = row.strides;
        Near { centre: row.along::<DENSE>(x), strides: own_axes([plane, line, if DENSE { 1 } else { column }]) }
    };
}

read_only! {
    [T: Plain] Table<T> => Self, Self;
    open(_, bindings) = Table {
        first: Pointer::new(&bindings[0]).at,
        length: bindings[0].window.as_ref().map_or(0, |window| window.shape[2]),
    };
    seek(from, _) = from;
    value::<DENSE>(&table, _) = table;
}

read_only! {
    [T: Plain] Uniform<T> => T, T;
    open(_, bindings) = match bindings[0].window {
        Some(_) => Pointer::<T>::new(&bindings[0]).at.read(),
        None => bindings[0].value.as_ptr().cast::<T>().read_unaligned(),
    };
    seek(from, _) = from;
    value::<DENSE>(&value, _) = value;
}

read_only! {
    [T: Plain] Scalar<T> => &'a T, T;
    open(launch, bindings) = Uniform::<T>::open(launch, bindings);
    seek(from, _) = from;
    value::<DENSE>(value, _) = value;
}

read_only! {
    [const D: usize] Index<D> => Self, [usize; 3];
    open(launch, _) = launch.origin;
    seek(from, by) = from_fn(|axis| from[axis].wrapping_add(by[axis]));
    value::<DENSE>(&[z, y, first], x) = Index(own_axes([z, y, first.wrapping_add(x)]));
}
