//! `T`: one value for all points, which the launch holds or a scalar on the device does.

use super::{Pointer, arguments, read_only};
use crate::lang::{Plain, bytes_of};
use crate::launch::{Binding, Effect, Passing, Reach, Role};
use crate::memory::RawView;
use std::marker::PhantomData;

const BY_VALUE: Passing = Passing { member: "$T", bytes: |binding| binding.value.clone(), argument: "$arg" };
const BY_ADDRESS: Passing =
    Passing { member: "$T*", bytes: |binding| bytes_of(&binding.memory().address), argument: "*$arg" };

/// `T`: takes a value, a [`Constant`], or `&Scalar<T>`.
pub struct Uniform<T>(PhantomData<T>);

/// An argument that a GPU compiles into the kernel, so that branches on it cost nothing.
///
/// Each new value is a new compilation. Use it for a run's options, and not for what changes from step to step.
///
/// ```
/// use oxsolve_kernels::{Constant, Queue, kernel};
///
/// #[kernel]
/// fn halve(x: &mut f64, rounds: bool) {
///     *x = if rounds { (0.5 * *x).round() } else { 0.5 * *x };
/// }
///
/// let mut x = [3.0, 4.0];
/// Queue::serial().launch(2, halve(&mut x, Constant(true)))?;
/// assert_eq!(x, [2.0, 2.0]);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Constant<T>(pub T);

impl<T: Plain> Uniform<T> {
    fn of_value(value: T) -> Binding {
        let reach = Reach::Value { alignment: align_of::<T>() };
        let role = Role { reach, effect: Effect::Read, on_gpu: Some(&BY_VALUE) };
        Binding { value: bytes_of(&value), ..Binding::new::<T>(role, None) }
    }

    pub(crate) fn of_scalar(scalar: &RawView) -> Binding {
        let role = Role { reach: Reach::Scalar, effect: Effect::Read, on_gpu: Some(&BY_ADDRESS) };
        Binding::new::<T>(role, Some(scalar.clone()))
    }
}

arguments! { 'host;
    [T: Plain] T => Uniform<T>, |value| Uniform::of_value(value);
    [T: Plain] Constant<T> => Uniform<T>, |Constant(value)| {
        Binding { literal: Some(|bytes, module| T::load(bytes).literal(module)), ..Uniform::of_value(value) }
    };
}

read_only! {
    [T: Plain] Uniform<T> => T, T;
    open(_, bindings) = match bindings[0].raw {
        Some(_) => Pointer::<T>::new(&bindings[0]).at.read(),
        None => bindings[0].value.as_ptr().cast::<T>().read_unaligned(),
    };
    seek(from, _) = from;
    value::<DENSE>(&value, _) = value;
}
