//! Passing a `#[device]` function to a kernel that was written without knowing it.

use super::emit::{DeviceType, Effort, Module, Slot, Translated};
use crate::Plain;
use std::marker::PhantomData;

/// Plain data that stands for a `#[device]` function of itself and one argument, as a closure does for its captures.
/// A generic kernel calls it through [`apply`](apply()), and it is inlined on every backend.
///
/// ```
/// use oxsolve_kernels::{Callable, DeviceFn, Plain, Queue, apply, device, kernel};
///
/// #[kernel]
/// fn map<F: Callable<Input = f64, Output = f64>>(x: &mut f64, f: F) {
///     *x = apply(f, *x);
/// }
///
/// #[derive(Clone, Copy, Plain)]
/// #[repr(C)]
/// struct Line {
///     slope: f64,
/// }
///
/// #[device]
/// fn height(line: Line, x: f64) -> f64 {
///     line.slope * x
/// }
///
/// impl Callable for Line {
///     type Input = f64;
///     type Output = f64;
///     const FUNCTION: DeviceFn<Self> = DeviceFn::new(height::call);
/// }
///
/// let mut x = [1.0, 2.0];
/// Queue::serial().launch(2, map::<Line>(&mut x, Line { slope: 3.0 }))?;
/// assert_eq!(x, [3.0, 6.0]);
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub trait Callable: Plain {
    /// The function's second parameter.
    type Input: DeviceType + 'static;
    /// What it returns.
    type Output: DeviceType + 'static;
    /// The function.
    const FUNCTION: DeviceFn<Self>;
}

type Erased<C, S> = fn(S, (C, <C as Callable>::Input)) -> <C as Callable>::Output;

/// The `#[device]` function of a [`Callable`].
pub struct DeviceFn<C: Callable> {
    on_host: Erased<C, ()>,
    define: fn(&mut Module) -> String,
}

impl<C: Callable> DeviceFn<C> {
    /// For a `#[device]` function `f`, pass `f::call`, with any generics.
    pub const fn new<F: Translated>(call: Erased<C, Slot<F>>) -> Self {
        // SAFETY: a `Slot` holds nothing, and all types of size zero and alignment one are passed alike.
        let on_host = unsafe { std::mem::transmute::<Erased<C, Slot<F>>, Erased<C, ()>>(call) };
        Self { on_host, define: Module::function::<F> }
    }
}

/// Calls `function`, from kernel code or ordinary Rust.
#[inline(always)]
pub fn apply<C: Callable>(function: C, input: C::Input) -> C::Output {
    (C::FUNCTION.on_host)((), (function, input))
}

/// What `#[device]` would define beside the function.
#[doc(hidden)]
#[allow(non_camel_case_types)]
pub struct apply {}

#[doc(hidden)]
pub struct Applied<C>(PhantomData<C>);

#[doc(hidden)]
impl apply {
    pub const KERNEL_CODE_CANNOT_RECURSE: () = ();

    #[inline(always)]
    pub fn call<C: Callable>(_: Slot<Applied<C>>, (function, input): (C, C::Input)) -> C::Output {
        apply(function, input)
    }
}

// SAFETY: it forwards to the translation of the function that the host calls.
unsafe impl<C: Callable> Translated for Applied<C> {
    const NAME: &'static str = "apply";
    const EFFORT: Effort = Effort::Light;

    fn definition(module: &mut Module, name: &str) -> String {
        let [callable, input] = [module.type_name::<C>(), module.type_name::<C::Input>()];
        let target = (C::FUNCTION.define)(module);
        format!("OX_FN auto {name}(ox::Fault& fault, {callable} f, {input} x) {{ return {target}(fault, f, x); }}\n")
    }
}
