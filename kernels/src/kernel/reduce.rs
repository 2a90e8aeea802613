//! Reductions over the points of a launch.

use super::emit::{DeviceType, Module};
use crate::Number;

/// [`Sum`], [`Max`] or [`Min`]. A kernel feeds one with `add`, any number of times a point.
///
/// The launch overwrites the scalar with the result. The order of the operations depends on the
/// launch's shape and layout and on whether it runs on the host or a GPU, never on timing, thread
/// count or SIMD level, so a run repeats bit for bit.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction",
    note = "`add` feeds a `&mut Sum<T>`, `&mut Max<T>` or `&mut Min<T>`; add numbers with `+`"
)]
pub trait Reduction: DeviceType + Accumulator<Self::Value> + 'static {
    /// The type that is reduced.
    type Value: Number;
    /// The result over no points.
    const IDENTITY: Self::Value;
    /// Combines two values.
    fn merge(a: Self::Value, b: Self::Value) -> Self::Value;
}

/// Access to the running value, which seals [`Reduction`].
pub trait Accumulator<T> {
    fn holding(value: T) -> Self;
    fn running(&mut self) -> &mut T;
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident from $identity:ident by |$a:ident, $b:ident| $merge:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name<T>(T);

        impl<T: Number> Reduction for $name<T> {
            type Value = T;
            const IDENTITY: T = T::$identity;
            #[inline(always)]
            fn merge($a: T, $b: T) -> T {
                $merge
            }
        }

        impl<T> Accumulator<T> for $name<T> {
            #[inline(always)]
            fn holding(value: T) -> Self {
                Self(value)
            }
            #[inline(always)]
            fn running(&mut self) -> &mut T {
                &mut self.0
            }
        }

        // SAFETY: `launch.cuh` defines the counterpart under the same name.
        unsafe impl<T: Number> DeviceType for $name<T> {
            fn spelling(module: &mut Module) -> String {
                format!("ox::{}<{}>", stringify!($name), T::spelling(module))
            }
        }
    )*};
}

reductions! {
    /// The sum of the values added. Integers wrap. See [`Reduction`].
    Sum from ZERO by |a, b| a.plus(b);
    /// The largest value added, or NaN if any is: divergence never looks like convergence. See [`Reduction`].
    Max from LOWEST by |a, b| keeping_nan(b, if b > a { b } else { a });
    /// The smallest value added, or NaN if any is. See [`Reduction`].
    Min from HIGHEST by |a, b| keeping_nan(b, if b < a { b } else { a });
}

/// A comparison keeps a NaN that has won already, and this lets a new one in. All bits set is a NaN, and
/// is what a SIMD test for NaN yields, so this costs that test and an `or`.
#[inline(always)]
fn keeping_nan<T: Number>(added: T, winner: T) -> T {
    if super::ops::unordered(added) { from_word(!0) } else { winner }
}

/// A value of any [`Number`] type, in the leading bytes.
pub type Word = u64;

#[inline(always)]
pub fn to_word<T: Number>(value: T) -> Word {
    let mut word = 0;
    bytemuck::bytes_of_mut(&mut word)[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    word
}

#[inline(always)]
pub fn from_word<T: Number>(word: Word) -> T {
    bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&word)[..size_of::<T>()])
}

/// A reduction with its type erased.
#[derive(Clone, Copy)]
pub struct Fold {
    pub(crate) identity: Word,
    merge: fn(Word, Word) -> Word,
}

impl Fold {
    pub(crate) fn of<R: Reduction>() -> Self {
        Self { identity: to_word(R::IDENTITY), merge: |a, b| to_word(R::merge(from_word(a), from_word(b))) }
    }

    /// Merges words pairwise, in a tree that depends only on how many there are.
    pub(crate) fn tree(&self, range: std::ops::Range<usize>, word: &impl Fn(usize) -> Word) -> Word {
        match range.len() {
            0 => self.identity,
            1 => word(range.start),
            length => {
                let middle = range.start + length / 2;
                (self.merge)(self.tree(range.start..middle, word), self.tree(middle..range.end, word))
            }
        }
    }

    /// Merges values of the type that this was made for.
    pub(crate) fn values<T: Number>(&self, values: &[T]) -> T {
        from_word(self.tree(0..values.len(), &|position| to_word(values[position])))
    }
}
