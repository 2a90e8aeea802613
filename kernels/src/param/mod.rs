//! The kinds of kernel parameter. The signature of a `#[kernel]` function names these, and code seldom needs to.
//!
//! Each kind has one file, which says what a point may touch, how the host loads it, and how a GPU is passed it.
//! The type that kernel code sees is in `lang/` and the headers of `gpu/`. A kind that touches memory in a new pattern also
//! needs a `Reach`, in `launch/role.rs`, which `launch/binding.rs` checks.

mod argument;
mod atomic;
mod block;
mod coloured;
mod each;
mod index;
mod loads;
mod near;
mod point;
mod reduce;
mod row;
mod scattered;
mod table;
mod team;
mod uniform;

pub use argument::Argument;
#[doc(hidden)]
pub use argument::bind;
pub(crate) use argument::{Bind, ReadsArray, WritesArray, arguments};
pub use block::{BlockInput, BlockOutput};
pub use each::Each;
#[doc(hidden)]
pub use index::Implicit;
pub(crate) use loads::{Pointer, lent, read_only};
pub use point::{Input, Output};
pub use reduce::Reduce;
pub use scattered::Scattered;
pub use uniform::{Constant, Uniform};
