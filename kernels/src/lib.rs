//! Write a kernel once, in safe Rust, and run it vectorised on every core or on a GPU.
//!
//! A kernel describes one point. It can write only what belongs to that point, so it cannot race.
//!
//! ```
//! use oxsolve_kernels::{Choice, Queue, Real, Sum, kernel};
//!
//! #[kernel]
//! fn axpy_norm<T: Real>(y: &mut T, a: T, x: &T, squares: &mut Sum<T>) {
//!     *y += a * *x;
//!     squares.add(*y * *y);
//! }
//!
//! let queue = Queue::open(Choice::Auto, None)?;
//! let x = queue.upload(&[1.0, 1.0])?;
//! let mut y = queue.upload(&[1.0, 2.0])?;
//! let mut squares = queue.scalar(0.0)?;
//! queue.launch(y.len(), axpy_norm(&mut y, 2.0, &x, &mut squares))?;
//! assert_eq!(y.to_vec()?, [3.0, 4.0]);
//! assert_eq!(squares.read()?, 25.0);
//! # Ok::<(), oxsolve_kernels::Error>(())
//! ```
//!
//! - [`kernel`](macro@kernel), [`device`] and [`Plain`](derive@Plain) say what kernel code may hold.
//! - [`small`] has vectors and matrices for it, [`Random`] random numbers, and [`vector`] a scan and a sort.
//! - A [`Queue`] runs launches in order on one [`Backend`](backend::Backend).
//! - [`Field`], [`Buffer`] and [`Scalar`] live in that backend's memory.
//! - [`Queue::data`] maps host arrays to it, and a [`Pipeline`] streams them through a kernel.
//! - A [`Schedule`] overrides how a launch is spread, and [`profile`] shows what it cost.
//! - [`Queue::lend`] hands memory and a stream to foreign code.
//! - [`Loop`] iterates without waiting for the host, and [`Stencil`] drives any stencil with it.
//! - A [`Script`] holds launches and messages, to run many times, and [`drive`] runs any [`Iteration`] of them.
//! - [`comm`] starts MPI, splits a grid over ranks, and exchanges halos.

// Expansions name this crate by its outside name.
extern crate self as oxsolve_kernels;

// The layers, lowest first. Each imports only earlier ones.
mod base;
mod lang;
pub mod small;
mod random;
mod memory;
mod launch;
pub mod param;
mod cpu;
pub mod gpu;
pub mod backend;
pub mod profile;
mod queue;
mod array;
pub mod vector;
#[cfg(feature = "cuda")]
pub mod cuda;
mod open;
mod host;
mod ranks;
mod program;
mod exchange;
mod grid;
mod stencil;
pub mod comm;

pub use array::{
    Blocks, Buffer, Colour, Data, DataMut, Distinct, Field, Foreign, InFlight, Loan, Pinned, Rows, Scalar, Scatter,
    Strided, View, ViewMut, access,
};
pub use base::{Boundary, Bytes, Error, Fault, IntoRegion, Region, Result, Returned, Section, available_host_memory};
pub use grid::Wall;
pub use host::{DataRegion, Entered, HostView, Mapped, Pipeline, Scope, Streamed, scope};
pub use lang::{And, ArgMax, ArgMin, Combined, Located, Max, Min, Monoid, Or, Product, Reduction, Sum};
pub use lang::{
    Atomic, Block, Callable, Coloured, DeviceFn, Index, Integer, Near, Number, Plain, Real, Row, Table, Team, apply,
};
pub use launch::{Bound, Call, HostTwin, Launch, Schedule};
pub use open::{Choice, gpus};
pub use param::{Argument, Constant, Scattered};
#[doc(hidden)]
pub use program::Steps;
pub use program::{Iteration, Loop, Outcome, Progress, Report, Routine, Script, Stop, drive};
pub use queue::{Event, Fallback, Graph, Queue, Transfers};
pub use random::Random;
pub use stencil::{Clock, Fields, Stencil};

/// Turns a function that describes one point into a kernel that any backend can launch.
///
/// Calling the function binds its arguments into a [`Call`], for [`Queue::launch`].
///
/// | Parameter | Argument | Means |
/// |---|---|---|
/// | `&mut T` | `&mut Field`, [`ViewMut`] | This point's element, to read and write |
/// | `&T` | `&Field`, [`View`] | This point's element |
/// | `T`, any [`Plain`](trait@Plain) type | a value, or `&Scalar<T>` | The same value at every point |
/// | `[&mut T; N]`, `[&T; N]`, `[Near<..>; N]` | `&mut [Field; N]`, `&[Field; N]`, or an array of arguments | The same of several fields |
/// | `&Scalar<T>` | `&Scalar<T>` | The same, and always read on the device |
/// | [`Near<T, D, R>`](Near) | `&Field`, [`View`] | The neighbours within `R` points |
/// | `&mut` [`Coloured<T, D, R>`](Coloured) | [`Colour`] | This point's element, and its neighbours of other colours |
/// | `&mut [T]`, `&[T]` | An array of one more axis, or [`Blocks`] | This point's line |
/// | `&mut` [`Block<T, D>`](Block), `&Block<T, D>` | [`Blocks`] | This point's block |
/// | `&mut` [`Scattered<T>`](Scattered) | [`Distinct::scatter`] | The element that this point's index names |
/// | [`Table<T>`](Table), `Table<T, D>` | `&Buffer`, `&Field` | Any element, by a checked index |
/// | [`Row<T>`](Row) | A 2-D `&Field`, or [`Rows`] | This point's row, and a loop along it |
/// | `&mut` [`Atomic<T>`](Atomic) | `&mut Buffer` | Any element, to update atomically |
/// | `&mut` [`Sum<T>`](Sum), or another [`Reduction`] | `&mut Scalar<T>`, `&mut T`, a [`ViewMut`] of one element | A reduction over all points |
/// | [`Index<D>`](Index) | none | This point's global index |
/// | [`Team`] | none | Threads that work on this point together |
///
/// Any [`Data`] can stand for a field: a handle from [`Queue::data`], or a host array.
///
/// The body may use `let`, `if`, `match`, loops over ranges and arrays, closures, casts, tuples, [`Plain`](derive@Plain)
/// types, constants, the maths methods of numbers, [`device`] functions and methods, `assert!` and `println!`.
/// Anything else is a compile error that says what to write instead.
///
/// Integers wrap, and floats are never contracted or reordered, on every backend and in every
/// build. A bad index, an integer division by zero or a failed assertion becomes an [`Error::Fault`].
pub use oxsolve_macros::kernel;

/// Lets kernels call a function, from any module or crate. It remains callable from ordinary Rust.
///
/// On an `impl` block it does that for each function. The block is inherent, or implements an operator, `PartialEq` or
/// [`Monoid`].
///
/// Its body follows the rules of [`kernel`](macro@kernel), and it may not recurse.
///
/// ```
/// use oxsolve_kernels::{Real, device};
///
/// #[device]
/// fn harmonic_mean<T: Real>(a: T, b: T) -> T {
///     T::of(2.0) * a * b / (a + b)
/// }
/// assert_eq!(harmonic_mean(3.0, 6.0), 4.0);
/// ```
pub use oxsolve_macros::device;

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __support {
    pub use crate::lang::{At, Castable, DeviceFunction, DeviceType, Effort, HasDeviceMethod, Hole, Module, NotDevice};
    pub use crate::lang::{Operation, Slot, Translated, beside_receiver, name, operate, ops, pointer, receiver};
    pub use crate::launch::{Body, Params, call};
    pub use crate::param::{Implicit, bind};
}
