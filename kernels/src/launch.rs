//! A kernel call, checked against the region that it will cover.

use crate::data::Window;
use crate::error::invalid;
use crate::kernel::{Binding, Fold, Kernel, Role};
use crate::region::{own_axes, three_axes};
use crate::{Call, Error, Queue, Region, Result, Scalar};
use std::array::from_fn;

const MAX_POINTS: usize = 1 << 48;
pub(crate) const MAX_REDUCTIONS: usize = 16;
/// A GPU passes 4 kB to a kernel, which may be several launches fused.
const MAX_ARGUMENT_BYTES: usize = 2048;

/// A kernel with its arguments and its region, checked and ready to run.
///
/// It shares ownership of its arguments' memory, so it can outlive the fields that it was made from.
/// Limits: 2⁴⁸ points, 16 reductions, and 2 kB of arguments, in which each array counts for 32 bytes.
#[derive(Clone)]
pub struct Launch {
    pub(crate) kernel: &'static Kernel,
    /// Each array's window starts at the region's first point.
    pub(crate) bindings: Vec<Binding>,
    pub(crate) extent: [usize; 3],
    /// The global index of the region's first point.
    pub(crate) origin: [usize; 3],
    /// A `bool` on the device that skips the launch while it is true.
    pub(crate) gate: Option<Window>,
}

impl Launch {
    /// Checks that every argument of `call` covers `region`.
    pub fn new<const D: usize>(region: impl Into<Region<D>>, call: Call) -> Result<Self> {
        let region = region.into();
        let mut launch = Self {
            kernel: call.kernel,
            bindings: call.bindings,
            extent: three_axes(region.shape(), 1),
            origin: three_axes(from_fn::<_, D, _>(|axis| region.origin()[axis].wrapping_add(region.start()[axis])), 0),
            gate: None,
        };
        launch.check_limits()?;
        for binding in &mut launch.bindings {
            fit(launch.kernel, binding, &region)?;
        }
        if !launch.has(|role| matches!(role, Role::Near { .. } | Role::Index { .. })) {
            launch.lengthen_rows();
        }
        Ok(launch)
    }

    /// Makes the launch do nothing whenever `flag` is true on the device, with no wait on the host.
    ///
    /// # Errors
    /// If the launch has such a flag already.
    pub fn unless(mut self, flag: &Scalar<bool>) -> Result<Self> {
        if self.gate.replace(flag.window().clone()).is_some() {
            invalid!("kernel `{}` can be skipped by one flag only; combine the flags in a kernel", self.name());
        }
        Ok(self)
    }

    /// The kernel's name.
    pub fn name(&self) -> &'static str {
        self.kernel.name
    }

    /// The number of points covered.
    pub fn points(&self) -> usize {
        Region::from(self.extent).len()
    }

    pub(crate) fn has(&self, test: impl Fn(&Role) -> bool) -> bool {
        self.bindings.iter().any(|binding| test(&binding.role))
    }

    /// The arguments that have an element for each point.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = (&Role, &Window)> + Clone {
        self.memory().filter(|(role, _)| role.follows_points())
    }

    pub(crate) fn reductions(&self) -> impl Iterator<Item = (&Fold, &Window)> {
        self.memory().filter_map(|(role, window)| match role {
            Role::Reduce(fold) => Some((fold, window)),
            _ => None,
        })
    }

    pub(crate) fn memory(&self) -> impl Iterator<Item = (&Role, &Window)> + Clone {
        self.bindings.iter().filter_map(|binding| Some((&binding.role, binding.window.as_ref()?)))
    }

    /// The outputs whose old values the kernel neither reads nor keeps.
    pub(crate) fn overwritten(&self) -> impl Iterator<Item = &Window> {
        let outputs = self.bindings.iter().zip(self.kernel.overwrites).filter(|(_, overwritten)| **overwritten);
        outputs.filter_map(|(binding, _)| binding.window.as_ref())
    }

    /// Whether the points of a row are adjacent in every array.
    pub(crate) fn is_dense(&self) -> bool {
        self.arrays().all(|(_, window)| window.strides[2] == 1)
    }

    pub(crate) fn argument_bytes(&self) -> usize {
        let bytes = |binding: &Binding| match binding.role {
            Role::Value { alignment } => binding.value.len() + alignment.max(8),
            _ => 32,
        };
        self.bindings.iter().map(bytes).sum()
    }

    pub(crate) fn check_queue(&self, queue: &Queue) -> Result<()> {
        let arguments = self.bindings.iter().map(|binding| (binding.name, &binding.window));
        for (argument, window) in arguments.chain([("unless", &self.gate)]) {
            if window.as_ref().is_some_and(|window| !window.queue().is(queue)) {
                let problem = "belongs to another queue; create it on the queue that launches the kernel".to_owned();
                return Err(Error::Argument { kernel: self.name(), argument, problem });
            }
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        let name = self.name();
        if self.points() > MAX_POINTS || self.extent.iter().any(|&length| length > MAX_POINTS) {
            invalid!("kernel `{name}` is launched over more than 2^48 points; split the region");
        }
        if self.reductions().count() > MAX_REDUCTIONS {
            invalid!("kernel `{name}` has more than {MAX_REDUCTIONS} reductions; split it in two");
        }
        if self.argument_bytes() > MAX_ARGUMENT_BYTES {
            invalid!(
                "kernel `{name}` takes {} bytes of arguments, and the limit is {MAX_ARGUMENT_BYTES}; \
                 pass large values in a `Table`",
                self.argument_bytes()
            );
        }
        Ok(())
    }

    /// Drops axes of one point, and joins axes that follow each other in every array. Short rows
    /// waste SIMD lanes and GPU threads, and a kernel that knows no position cannot tell.
    fn lengthen_rows(&mut self) {
        let mut extent = [1_usize; 3];
        let mut sources: [Option<usize>; 3] = [None; 3];
        let mut slot = 3;
        for axis in (0..3).rev().filter(|&axis| self.extent[axis] != 1) {
            let continues = |inner: usize| {
                let reach = |window: &Window| window.strides[inner].checked_mul(extent[slot] as isize);
                self.arrays().all(|(_, window)| reach(window) == Some(window.strides[axis]))
            };
            if !sources.get(slot).copied().flatten().is_some_and(continues) {
                slot -= 1;
                sources[slot] = Some(axis);
            }
            extent[slot] = extent[slot].saturating_mul(self.extent[axis]);
        }
        self.extent = extent;
        for binding in self.bindings.iter_mut().filter(|binding| binding.role.follows_points()) {
            if let Some(window) = &mut binding.window {
                let unused = [0, 0, 1];
                window.strides = from_fn(|axis| sources[axis].map_or(unused[axis], |source| window.strides[source]));
            }
        }
    }
}

/// Checks one argument against the region, and moves its window to the region's first point.
fn fit<const D: usize>(kernel: &Kernel, binding: &mut Binding, region: &Region<D>) -> Result<()> {
    let (kernel, argument) = (kernel.name, binding.name);
    let refuse = |problem| Err(Error::Argument { kernel, argument, problem });
    let other_rank = |rank| refuse(format!("is {rank}-D, but the launch region is {D}-D; make them agree"));
    match (&binding.role, &mut binding.window) {
        (&Role::Index { rank }, _) if rank != D => other_rank(rank),
        (Role::Table, Some(window)) if window.strides[2] != 1 => {
            refuse("is strided, and a `Table` must be contiguous; copy it into a `Buffer`".to_owned())
        }
        (role, Some(window)) if role.follows_points() => {
            if window.rank != D {
                return other_rank(window.rank);
            }
            let (start, end, shape) = (region.start(), region.end(), own_axes::<_, D>(window.shape));
            if (0..D).any(|axis| end[axis] > shape[axis]) {
                return refuse(format!(
                    "has the shape {shape:?}, but the launch region reaches {end:?}; shrink the region or pass a larger array"
                ));
            }
            if let &Role::Near { radius } = role {
                let margin = (0..D).map(|axis| start[axis].min(shape[axis] - end[axis])).min().unwrap_or(0);
                if margin + window.halo < radius && !region.is_empty() {
                    return Err(Error::HaloTooThin { kernel, argument, radius, halo: window.halo });
                }
            }
            window.advance(three_axes(start.map(|index| index as isize), 0));
            Ok(())
        }
        _ => Ok(()),
    }
}
