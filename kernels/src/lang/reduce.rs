//! Reductions over the points of a launch.

use super::intrinsics::from_fn;
use super::ops::unordered;
use super::{DeviceType, Module, Number, Operation, Plain, name};

/// [`Sum`], [`Product`], [`Max`], [`Min`], [`And`], [`Or`], [`ArgMax`], [`ArgMin`] or [`Combined`]. A kernel feeds one
/// with `add`, any number of times a point.
///
/// The launch overwrites the scalar with the result. The order of the operations depends on the
/// launch's shape, layout and schedule and on whether it runs on the host or a GPU, never on timing,
/// thread count or SIMD level, so a run repeats bit for bit. A value takes at most 256 bytes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reduction",
    note = "`add` feeds a `&mut Sum<T>`, `&mut Max<T>` or their like; add numbers with `+`"
)]
pub trait Reduction: DeviceType + Accumulator<Self::Value> + 'static {
    /// The type that is reduced.
    type Value: Plain;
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

/// A type of your own that [`Combined`] can reduce. Mark the `impl` block `#[device]`.
///
/// ```
/// use oxsolve_kernels::{Combined, Monoid, Plain, Queue, device, kernel};
///
/// #[derive(Clone, Copy, Plain)]
/// #[repr(C)]
/// struct Span {
///     low: f64,
///     high: f64,
/// }
///
/// #[device]
/// impl Monoid for Span {
///     const IDENTITY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
///
///     fn combine(self, other: Self) -> Self {
///         Self { low: self.low.min(other.low), high: self.high.max(other.high) }
///     }
/// }
///
/// #[kernel]
/// fn measure(x: &f64, span: &mut Combined<Span>) {
///     span.add(Span { low: *x, high: *x });
/// }
///
/// let mut span = Span::IDENTITY;
/// Queue::serial().launch(3, measure(&[2.0, -1.0, 7.0], &mut span))?;
/// assert_eq!((span.low, span.high), (-1.0, 7.0));
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub trait Monoid: Plain {
    /// What combines with any value to give that value.
    const IDENTITY: Self;
    /// It must not depend on the order or the grouping of the values, beyond rounding.
    #[must_use]
    fn combine(self, other: Self) -> Self;
}

/// The result of an [`ArgMax`] or an [`ArgMin`].
#[derive(Debug, Clone, Copy, PartialEq, Default, Plain)]
#[repr(C)]
pub struct Located<T> {
    /// The lowest index that came with that value, or `usize::MAX` if nothing was added.
    pub index: usize,
    /// The value that won.
    pub value: T,
}

/// What the reduction `R` of `()` can merge. It cannot be named outside.
#[diagnostic::on_unimplemented(
    message = "this reduction cannot merge `{Self}`",
    note = "`Sum` takes numbers, arrays of them, and types whose `impl Add` is marked `#[device]`; `Max`, `Min` and \
            `Product` take numbers and arrays; for anything else, implement `Monoid` and use `Combined`"
)]
pub trait Merges<R>: Plain {
    const IDENTITY: Self;
    fn merge(a: Self, b: Self) -> Self;
    /// The C++ of the reduction.
    fn reduction(module: &mut Module) -> String;
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $(<$t:ident>)?: $value:ty, $kind:ty;)*) => {$(
        $(#[$doc])*
        pub struct $name $(<$t>)?($value);

        impl $(<$t: 'static>)? Reduction for $name $(<$t>)? where $value: Merges<$kind> {
            type Value = $value;
            const IDENTITY: $value = <$value as Merges<$kind>>::IDENTITY;
            #[inline(always)]
            fn merge(a: $value, b: $value) -> $value {
                Merges::<$kind>::merge(a, b)
            }
        }

        impl $(<$t>)? Accumulator<$value> for $name $(<$t>)? {
            #[inline(always)]
            fn holding(value: $value) -> Self {
                Self(value)
            }
            #[inline(always)]
            fn running(&mut self) -> &mut $value {
                &mut self.0
            }
        }

        // SAFETY: each implementation of `Merges` names its own counterpart.
        unsafe impl $(<$t>)? DeviceType for $name $(<$t>)? where $value: Merges<$kind> {
            fn spelling(module: &mut Module) -> String {
                <$value as Merges<$kind>>::reduction(module)
            }
        }
    )*};
}

reductions! {
    /// The sum of the values added: numbers, arrays element by element, or your own type by its `+`, from all zeroes.
    /// Integers wrap. See [`Reduction`].
    Sum<T>: T, Sum<()>;
    /// The product of the numbers added, or of arrays element by element. Integers wrap. See [`Reduction`].
    Product<T>: T, Product<()>;
    /// The largest number added, or NaN if any is: divergence never looks like convergence. Arrays go element by element.
    /// See [`Reduction`].
    Max<T>: T, Max<()>;
    /// The smallest number added, or NaN if any is. Arrays go element by element. See [`Reduction`].
    Min<T>: T, Min<()>;
    /// Whether every `bool` added is true. See [`Reduction`].
    And: bool, And;
    /// Whether any `bool` added is true. See [`Reduction`].
    Or: bool, Or;
    /// The largest value, or NaN, and where it is: `best.add(value, index)`. See [`Located`] and [`Reduction`].
    ArgMax<T>: Located<T>, ArgMax<()>;
    /// The smallest value, or NaN, and where it is: `best.add(value, index)`. See [`Located`] and [`Reduction`].
    ArgMin<T>: Located<T>, ArgMin<()>;
    /// The values of a [`Monoid`], combined. See [`Reduction`].
    Combined<T>: T, Combined<()>;
}

/// `reduce.cuh` defines each of these under the same name.
macro_rules! built_in {
    ($($name:ident $(<$t:ident>)?: $value:ty = $identity:expr, |$a:ident, $b:ident| $merge:expr;)*) => {$(
        impl $(<$t: Number>)? Merges<$name $(<built_in!(@unit $t)>)?> for $value {
            const IDENTITY: Self = $identity;
            #[inline(always)]
            fn merge($a: Self, $b: Self) -> Self {
                $merge
            }
            fn reduction(module: &mut Module) -> String {
                format!("ox::{}<{}>", stringify!($name), Self::spelling(module))
            }
        }
    )*};
    (@unit $t:ident) => { () };
}

built_in! {
    Product<T>: T = T::ONE, |a, b| a.times(b);
    Max<T>: T = T::LOWEST, |a, b| keeping_nan(b, if b > a { b } else { a });
    Min<T>: T = T::HIGHEST, |a, b| keeping_nan(b, if b < a { b } else { a });
    And: bool = true, |a, b| a & b;
    Or: bool = false, |a, b| a | b;
    ArgMax<T>: Located<T> = Located { index: usize::MAX, value: T::LOWEST }, |a, b| winner(a, b, b.value > a.value);
    ArgMin<T>: Located<T> = Located { index: usize::MAX, value: T::HIGHEST }, |a, b| winner(a, b, b.value < a.value);
}

impl<T: Plain + Operation<name::add, T, Output = T>> Merges<Sum<()>> for T {
    // SAFETY: all zeroes are a value of plain data.
    const IDENTITY: Self = unsafe { std::mem::zeroed() };

    #[inline(always)]
    fn merge(a: Self, b: Self) -> Self {
        a.apply(b, ())
    }

    fn reduction(module: &mut Module) -> String {
        if T::IS_BUILT_IN {
            format!("ox::Sum<{}>", T::spelling(module))
        } else {
            by_function::<Sum<T>>(module, T::opening)
        }
    }
}

impl<T: Monoid + Operation<name::combine, T, Output = T>> Merges<Combined<()>> for T {
    const IDENTITY: Self = <T as Monoid>::IDENTITY;

    #[inline(always)]
    fn merge(a: Self, b: Self) -> Self {
        a.apply(b, ())
    }

    fn reduction(module: &mut Module) -> String {
        by_function::<Combined<T>>(module, T::opening)
    }
}

/// Defines a reduction that merges by a device function. It keeps the faults of that, for the kernel to report.
fn by_function<R: Reduction>(module: &mut Module, opening: fn(&mut Module) -> String) -> String {
    module.once::<R>("Reduction", |module, name| {
        let (ty, identity, opening) = (R::Value::spelling(module), R::IDENTITY.literal(module), opening(module));
        format!(
            "struct {name} {{\n  static constexpr int order = 0;\n  {ty} value = {identity};\n  ox::Fault fault = {{}};\n  \
             OX_FN void add({ty} other) {{ value = {opening}value, other); }}\n}};\n"
        )
    })
}

/// A number, or an array of them of any depth.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number or an array of numbers")]
pub trait Numbers {}
impl<T: Number> Numbers for T {}
impl<T: Numbers, const N: usize> Numbers for [T; N] {}

macro_rules! elementwise {
    ($($name:ident)*) => {$(
        impl<T: Numbers + Merges<$name<()>>, const N: usize> Merges<$name<()>> for [T; N] {
            const IDENTITY: Self = [T::IDENTITY; N];
            #[inline(always)]
            fn merge(a: Self, b: Self) -> Self {
                from_fn(#[inline(always)] |at| T::merge(a[at], b[at]))
            }
            fn reduction(module: &mut Module) -> String {
                format!("ox::Elementwise<{}, {N}>", T::reduction(module))
            }
        }
    )*};
}

elementwise!(Sum Product Max Min);

/// A comparison keeps a NaN that has won already, and this lets a new one in. All bits set is a NaN, and
/// is what a SIMD test for NaN yields, so this costs that test and an `or`.
#[inline(always)]
fn keeping_nan<T: Number>(added: T, winner: T) -> T {
    if unordered(added) { bytemuck::cast(!T::Unsigned::ZERO) } else { winner }
}

#[inline(always)]
fn winner<T: Number>(a: Located<T>, b: Located<T>, b_is_better: bool) -> Located<T> {
    let (a_is_nan, b_is_nan) = (unordered(a.value), unordered(b.value));
    let tied = (a.value == b.value) | (a_is_nan & b_is_nan);
    if b_is_better | (b_is_nan & !a_is_nan) | (tied & (b.index < a.index)) { b } else { a }
}
