//! Hand-tuned versions of a kernel, which take its place on the hardware that they were written for.

use super::{Binding, Call, Launch};
use crate::base::{Result, invalid};
use crate::lang::Plain;
use std::any::Any;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

const VARIABLE: &str = "OXSOLVE_TWINS";

/// Does what a kernel would at some of its points. See [`Call::with_avx2_twin`].
pub type HostTwin = unsafe fn(Bound, Range<usize>);

#[derive(Clone, Default)]
pub(crate) struct Twins {
    pub avx2: Option<HostTwin>,
    /// Only the backend that it was written for knows its type.
    pub on_gpu: Option<Arc<dyn Any + Send + Sync>>,
}

impl Twins {
    /// These, unless the environment turns twins off.
    pub fn if_wanted(self) -> Result<Self> {
        if self.avx2.is_none() && self.on_gpu.is_none() {
            return Ok(self);
        }
        match std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().as_ref() {
            "" | "on" => Ok(self),
            "off" => Ok(Self::default()),
            other => invalid!("{VARIABLE} is `{other}`; set it to `on` or `off`"),
        }
    }
}

impl Call<'_> {
    /// Runs `twin` in place of the body on the `cpu` backend, if that uses AVX2 and FMA or better. Its threads each
    /// call it with runs of points.
    ///
    /// A twin shares the launch's arguments, order and flag, so it can be recorded and profiled like any kernel. It
    /// is used only for a 1-D launch from point zero, over adjacent elements, whose parameters are single arrays,
    /// tables, atomics, values and the rows of 2-D arrays. `OXSOLVE_TWINS=off` turns all twins off.
    ///
    /// # Safety
    /// With these arguments, the twin touches only what the body could at those points, and writes valid values.
    pub unsafe fn with_avx2_twin(mut self, twin: HostTwin) -> Self {
        self.twins.avx2 = Some(twin);
        self
    }
}

/// The arguments of a [`HostTwin`], by the names of the kernel's parameters. Another name panics.
#[derive(Clone, Copy)]
pub struct Bound<'a>(pub(crate) &'a Launch);

impl<'a> Bound<'a> {
    fn find(self, name: &str) -> &'a Binding {
        let found = self.0.bindings.iter().find(|binding| binding.name == name);
        found.unwrap_or_else(|| panic!("kernel `{}` has no parameter `{name}`", self.0.name()))
    }

    /// An array's first element.
    pub fn array<T: Plain>(self, name: &str) -> *mut T {
        with_exposed_provenance_mut(self.find(name).memory().address)
    }

    /// An argument that was passed by value.
    ///
    /// # Safety
    /// It was, and has this type.
    pub unsafe fn value<T: Plain>(self, name: &str) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.find(name).value.as_ptr().cast::<T>().read_unaligned() }
    }
}
