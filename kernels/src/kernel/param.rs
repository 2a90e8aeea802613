//! The kinds of kernel parameter, and the arguments that each accepts.
//!
//! The signature of a `#[kernel]` function names these. Code seldom needs to.

use super::emit::{DeviceType, Module};
use super::{Fold, Index, Near, Reduction, Table};
use crate::data::Window;
use crate::data::access::Writable;
use crate::{Plain, Scalar, Strided, View, ViewMut};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// `&mut T`: takes `&mut Field`, a [`ViewMut`], or `&mut Scalar` in a launch over one point.
pub struct Output<T>(PhantomData<T>);
/// `&T`: takes `&Field` or a [`View`].
pub struct Input<T>(PhantomData<T>);
/// `T`: takes a value, or `&Scalar<T>`.
pub struct Uniform<T>(PhantomData<T>);
/// `&mut Sum<T>` and its like: takes `&mut Scalar<T>`.
pub struct Reduce<R>(PhantomData<R>);

/// What can be passed for a kernel parameter of kind `P`.
#[diagnostic::on_unimplemented(
    message = "this kernel parameter cannot take `{Self}`",
    label = "expected an argument for `{P}`",
    note = "pass `&mut field` for `&mut T`; `&field` for `&T`, `Near` and `Table`; `&mut scalar` for a reduction; \
            and keep the element type and dimensions the same"
)]
pub trait Argument<P>: Sealed<P> {}

mod private {
    pub trait Sealed<P> {
        fn binding(self) -> super::Binding;
    }

    /// Stands for the argument that callers do not pass for an `Index`.
    pub struct Implicit;

    /// One argument of a call, with its type erased.
    #[derive(Clone)]
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub struct Binding {
        pub(crate) name: &'static str,
        pub(crate) role: super::Role,
        pub(crate) window: Option<super::Window>,
        /// The bytes of a `Role::Value`, padding included.
        pub(crate) value: Vec<std::mem::MaybeUninit<u8>>,
        /// The C++ type of the element, value or reduction.
        pub(crate) spelling: fn(&mut super::Module) -> String,
    }
}
use private::Sealed;
#[doc(hidden)]
pub use private::{Binding, Implicit};

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Output,
    Input,
    Near { radius: usize },
    Table,
    Scalar,
    Reduce(Fold),
    Index { rank: usize },
    Value { alignment: usize },
}

impl Role {
    pub fn follows_points(&self) -> bool {
        matches!(self, Self::Output | Self::Input | Self::Near { .. })
    }

    pub fn writes(&self) -> bool {
        matches!(self, Self::Output | Self::Reduce(_))
    }
}

#[doc(hidden)]
pub fn bind<P>(name: &'static str, argument: impl Argument<P>) -> Binding {
    Binding { name, ..argument.binding() }
}

fn binding<T: DeviceType>(role: Role, window: Option<&Window>) -> Binding {
    Binding { name: "", role, window: window.cloned(), value: vec![], spelling: T::spelling }
}

fn by_value<T: Plain>(value: &T) -> Binding {
    // SAFETY: any bytes, padding too, may be viewed as `MaybeUninit`.
    let bytes =
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast::<MaybeUninit<u8>>(), size_of::<T>()) };
    Binding { value: bytes.to_vec(), ..binding::<T>(Role::Value { alignment: align_of::<T>() }, None) }
}

macro_rules! arguments {
    ($([$($generics:tt)*] $argument:ty => $param:ty, |$this:pat_param| $binding:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Argument<$param> for $argument {}
        impl<$($generics)*> Sealed<$param> for $argument {
            fn binding(self) -> Binding {
                let $this = self;
                $binding
            }
        }
    )*};
}

arguments! {
    [T: Plain, const D: usize, A: Writable] &mut Strided<T, D, A> => Output<T>,
        |array| binding::<T>(Role::Output, Some(&array.window));
    [T: Plain, const D: usize] ViewMut<'_, T, D> => Output<T>,
        |view| binding::<T>(Role::Output, Some(&view.window));
    [T: Plain] &mut Scalar<T> => Output<T>,
        |scalar| binding::<T>(Role::Output, Some(scalar.window()));

    [T: Plain, const D: usize, A] &Strided<T, D, A> => Input<T>,
        |array| binding::<T>(Role::Input, Some(&array.window));
    [T: Plain, const D: usize] View<'_, T, D> => Input<T>,
        |view| binding::<T>(Role::Input, Some(&view.window));

    [T: Plain, const D: usize, const R: usize, A] &Strided<T, D, A> => Near<T, D, R>,
        |array| binding::<T>(Role::Near { radius: R }, Some(&array.window));
    [T: Plain, const D: usize, const R: usize] View<'_, T, D> => Near<T, D, R>,
        |view| binding::<T>(Role::Near { radius: R }, Some(&view.window));

    [T: Plain, A] &Strided<T, 1, A> => Table<T>, |array| binding::<T>(Role::Table, Some(&array.window));
    [T: Plain] View<'_, T, 1> => Table<T>, |view| binding::<T>(Role::Table, Some(&view.window));

    [T: Plain] T => Uniform<T>, |value| by_value(&value);
    [T: Plain] &Scalar<T> => Uniform<T>, |scalar| binding::<T>(Role::Scalar, Some(scalar.window()));
    [T: Plain] &Scalar<T> => Scalar<T>, |scalar| binding::<T>(Role::Scalar, Some(scalar.window()));

    [R: Reduction] &mut Scalar<R::Value> => Reduce<R>,
        |scalar| binding::<R>(Role::Reduce(Fold::of::<R>()), Some(scalar.window()));

    [const D: usize] Implicit => Index<D>, |_| binding::<Index<D>>(Role::Index { rank: D }, None);
}
