//! What a kernel is made of: parameters, operations, a host loop and C++ source.

pub mod emit;
mod fault;
mod lanes;
mod lookup;
pub mod ops;
pub mod param;
mod reduce;
mod tile;

pub use fault::Fault;
pub use lanes::Params;
pub use lookup::{Index, Near, Table};
pub use param::{Argument, Implicit, bind};
pub(crate) use param::{Binding, Role};
pub(crate) use reduce::Fold;
pub use reduce::{Max, Min, Reduction, Sum};

use crate::cpu::Simd;
use crate::{Launch, Region};
use emit::{Module, Translated};
use std::any::TypeId;
use std::fmt;

/// A kernel's body, for one choice of its generics. `#[kernel]` implements this.
pub trait Body: Translated {
    /// The function's name.
    const LABEL: &'static str;
    /// Its file and line.
    const LOCATION: &'static str;
    /// For each parameter, whether the body always assigns it before any use, so its old value cannot matter.
    const OVERWRITES: &'static [bool];
    /// Its parameters, as nested pairs.
    type Params: Params;
    /// Runs one point.
    fn point(values: <Self::Params as Params>::Values<'_>);
}

/// A [`Body`] with its types erased, so that backends need not be generic.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub location: &'static str,
    pub overwrites: &'static [bool],
    pub id: fn() -> TypeId,
    /// [`tile::run`].
    pub run_tile: unsafe fn(&Launch, Region<3>, Simd, &mut [reduce::Word]),
    /// Defines the body in a module, and returns its C++ name.
    pub define: fn(&mut Module) -> String,
}

/// A kernel with its arguments, waiting for a region: what calling a `#[kernel]` function returns.
#[must_use = "a kernel runs only when it is given to `Queue::launch`"]
pub struct Call {
    pub(crate) kernel: &'static Kernel,
    pub(crate) bindings: Vec<Binding>,
}

impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Call").field(&self.kernel.name).finish()
    }
}

/// Erases a body.
///
/// # Safety
/// `bindings` come from [`bind`], one for each of `B::Params` and in their order, from arguments that
/// were all borrowed at once.
pub unsafe fn call<B: Body>(bindings: Vec<Binding>) -> Call {
    let kernel = const {
        &Kernel {
            name: B::LABEL,
            location: B::LOCATION,
            overwrites: B::OVERWRITES,
            id: TypeId::of::<B>,
            run_tile: tile::run::<B>,
            define: Module::function::<B>,
        }
    };
    Call { kernel, bindings }
}
