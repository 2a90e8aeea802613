//! A kernel call, checked against the region that it will cover, in the form that every backend takes.

mod binding;
mod cut;
mod kernel;
mod lanes;
mod pass;
mod role;
mod schedule;
mod simd;
mod staleness;
mod tile;
mod twin;

pub use binding::{Binding, Copier};
pub use cut::Cut;
pub(crate) use kernel::Kernel;
pub use kernel::{Body, Call, call};
pub use lanes::Params;
pub use pass::{Axis, Iterated, MAX_DEPTH, Pass, PassArguments};
pub use role::{Effect, Passing, Reach, Role};
pub(crate) use schedule::WARP;
pub use schedule::{Dispatch, Schedule, ThreadBlock};
pub use simd::Simd;
pub use tile::WIDE;
pub(crate) use twin::Twins;
pub use twin::{Bound, HostTwin};

use crate::base::{Error, Fault, Region, Result, invalid, three_axes};
use crate::lang::{Effort, Fold, colour_of};
use crate::memory::{Access, RawView};
use std::array::from_fn;

const MAX_POINTS: usize = 1 << 48;
const MAX_REDUCTIONS: usize = 16;
/// A GPU merges them in shared memory.
const MAX_REDUCTION_BYTES: usize = 512;
/// A GPU passes 4 kB to a kernel, which may be several launches fused.
const MAX_ARGUMENT_BYTES: usize = 2048;

/// A kernel with its arguments and its region, checked and ready to run.
///
/// It shares ownership of its arguments' memory, so it can outlive the fields that it was made from.
/// Limits: 2⁴⁸ points, 16 reductions of 512 bytes together, and 2 kB of arguments, in which each array counts for 32 bytes or a little more.
#[derive(Clone)]
pub struct Launch {
    pub(crate) kernel: &'static Kernel,
    pub(crate) effort: Effort,
    /// Each array's view starts at the region's first point.
    pub(crate) bindings: Vec<Binding>,
    pub(crate) extent: [usize; 3],
    /// The global index of the region's first point.
    pub(crate) origin: [usize; 3],
    /// A `bool` on the device that skips the launch while it is true.
    pub(crate) skip_flag: Option<RawView>,
    pub(crate) schedule: Schedule,
    pub(crate) twins: Twins,
    /// Makes the launch several sweeps.
    pub(crate) pass: Option<Box<Pass>>,
}

/// The points of one colour: every `colours`-th along a row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Colouring {
    pub radius: usize,
    pub colours: usize,
    /// The first of them in the launch's first row.
    pub first: usize,
}

impl Colouring {
    /// How far along its row the next of them lies from a point.
    pub fn distance_from(&self, point: [usize; 3]) -> usize {
        (self.first + self.colours - colour_of(point, self.radius, self.colours)) % self.colours
    }
}

impl Launch {
    /// Checks that every argument of `call` covers `region`. The arrays must be on a device.
    pub fn new<const D: usize>(region: impl Into<Region<D>>, call: Call<'static>) -> Result<Self> {
        Self::borrowing(region.into(), call)
    }

    /// The launch's host arrays are valid only for as long as `call` borrows them.
    pub(crate) fn borrowing<const D: usize>(region: Region<D>, call: Call<'_>) -> Result<Self> {
        let effort = call.kernel.check()?;
        let derivations = staleness::derivations(&call.bindings);
        let mut launch = Self {
            kernel: call.kernel,
            effort,
            bindings: call.bindings,
            extent: three_axes(region.shape(), 1),
            origin: three_axes(from_fn::<_, D, _>(|axis| region.origin()[axis].wrapping_add(region.start()[axis])), 0),
            skip_flag: None,
            schedule: call.schedule,
            twins: Twins::default(),
            pass: None,
        };
        launch.check_limits()?;
        launch.schedule.check(launch.name(), D, launch.has_rows())?;
        launch.check_colours()?;
        let skips_points = launch.colouring().is_some();
        for binding in &mut launch.bindings {
            binding.overwrites &= binding.role.reach == Reach::Point && !skips_points;
            binding.fit(launch.kernel.name, &region)?;
        }
        staleness::check(&launch, &derivations)?;
        let suits_twins = |binding: &Binding| {
            let is_special = match binding.role.reach {
                Reach::Row => binding.offsets.is_some(),
                reach => matches!(reach, Reach::Block | Reach::Team) || binding.role.writes_in_place(),
            };
            !is_special && !binding.role.reduces() && binding.member.is_none()
        };
        if D == 1 && launch.origin == [0; 3] && launch.is_dense() && launch.bindings.iter().all(suits_twins) {
            launch.twins = call.twins.if_wanted()?;
        }
        if !launch.has(Role::knows_its_place) && launch.schedule.is_automatic() {
            launch.lengthen_rows();
        }
        Ok(launch)
    }

    /// The kernel's name.
    pub fn name(&self) -> &'static str {
        self.kernel.name
    }

    /// The number of points covered.
    pub fn points(&self) -> usize {
        Region::from(self.extent).len()
    }

    /// The error for a fault of the launch at this `position` in its sequence.
    pub(crate) fn error(&self, position: usize, fault: Fault) -> Error {
        Error::Fault { kernel: self.kernel.name, location: self.kernel.location, position, fault }
    }

    /// The sweeps that it does, each of which leaves a result for each reduction.
    pub(crate) fn sweeps(&self) -> usize {
        self.pass.as_ref().map_or(1, |pass| pass.sweeps)
    }

    pub(crate) fn has(&self, test: impl Fn(&Role) -> bool) -> bool {
        self.bindings.iter().any(|binding| test(&binding.role))
    }

    pub(crate) fn has_rows(&self) -> bool {
        self.first_rows().is_some()
    }

    /// Whether a team of a GPU's threads may share each point's row.
    pub(crate) fn shares_rows(&self) -> bool {
        self.has_rows() && !self.has(Role::writes_in_place)
    }

    pub(crate) fn has_team(&self) -> bool {
        self.has(|role| role.reach == Reach::Team)
    }

    /// Which points it runs, if not all.
    pub(crate) fn colouring(&self) -> Option<Colouring> {
        self.colourings().next()
    }

    fn colourings(&self) -> impl Iterator<Item = Colouring> {
        self.bindings.iter().filter_map(|binding| {
            let Reach::Coloured { radius, colours } = binding.role.reach else { return None };
            let first = (binding.colour % colours + colours - colour_of(self.origin, radius, colours)) % colours;
            Some(Colouring { radius, colours, first })
        })
    }

    /// The first `Row` argument.
    pub(crate) fn first_rows(&self) -> Option<&Binding> {
        self.bindings.iter().find(|binding| binding.role.reach == Reach::Row)
    }

    /// Whether the work at a point depends on the data.
    pub(crate) fn is_irregular(&self) -> bool {
        self.has(Role::is_irregular)
    }

    /// Whether a point reads its neighbours.
    pub(crate) fn is_stencil(&self) -> bool {
        self.has(|role| role.is_near() || role.radius() > 0)
    }

    /// This launch over some of its points, counted from its first.
    pub(crate) fn part(&self, part: Region<3>) -> Self {
        let origin = from_fn(|axis| self.origin[axis].wrapping_add(part.start()[axis]));
        let mut launch = Self { extent: part.shape(), origin, twins: Twins::default(), ..self.clone() };
        launch.bindings.iter_mut().for_each(|binding| binding.advance(part.start()));
        launch.pass.iter_mut().for_each(|pass| pass.advance(part.start()));
        launch
    }

    pub(crate) fn accesses(&self) -> impl Iterator<Item = Access> {
        let footprint = |position: usize, binding: &Binding| match &self.pass {
            Some(pass) if binding.role.follows_points() && !binding.role.writes() => {
                let radius = if pass.parts.is_iterated(position) { pass.radius() } else { binding.role.radius() };
                Some(binding.memory().over(&pass.footing(self.extent)).grown(radius))
            }
            _ => binding.footprint(self.extent),
        };
        let access = move |(position, binding)| Some(footprint(position, binding)?.access(binding.role.writes()));
        self.bindings.iter().enumerate().filter_map(access).chain(self.extras().map(|(_, raw)| raw.access(false)))
    }

    /// What the launch reads beside its arguments' own views.
    pub(crate) fn extras(&self) -> impl Iterator<Item = (&'static str, &RawView)> {
        let offsets = self.bindings.iter().filter_map(|binding| Some((binding.name, binding.offsets.as_ref()?)));
        offsets.chain(self.skip_flag.iter().map(|skip_flag| ("unless", skip_flag)))
    }

    /// Whether the old values of the argument at `position` can matter.
    pub(crate) fn reads(&self, position: usize) -> bool {
        !self.bindings[position].role.reduces() && !self.bindings[position].overwrites
    }

    /// The bytes that the launch reads and writes, if it touches each element of its arrays once.
    pub(crate) fn traffic(&self) -> u64 {
        let passes = |position, role: &Role| usize::from(self.reads(position)) + usize::from(role.writes());
        let arguments = self.bindings.iter().enumerate().filter_map(|(position, binding)| {
            let RawView { shape, strides, element_bytes, .. } = binding.footprint(self.extent)?;
            let distinct: usize =
                (0..3).map(|axis| if strides[axis] == 0 { shape[axis].min(1) } else { shape[axis] }).product();
            Some(distinct * element_bytes * passes(position, &binding.role))
        });
        arguments.chain(self.extras().map(|(_, raw)| raw.bytes())).sum::<usize>() as u64
    }

    /// The arguments that have an element for each point.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = (&Role, &RawView)> + Clone {
        self.memory().filter(|(role, _)| role.follows_points())
    }

    pub(crate) fn reductions(&self) -> impl Iterator<Item = (Fold, &RawView)> {
        self.memory().filter_map(|(role, raw)| Some((role.fold()?, raw)))
    }

    pub(crate) fn memory(&self) -> impl Iterator<Item = (&Role, &RawView)> + Clone {
        self.bindings.iter().filter_map(|binding| Some((&binding.role, binding.raw.as_ref()?)))
    }

    /// The identities of all its reductions, one after another.
    pub(crate) fn identities(&self) -> Vec<u8> {
        self.bindings.iter().filter_map(|binding| binding.role.fold()).flat_map(|fold| fold.identity()).collect()
    }

    /// The outputs whose old values the kernel neither reads nor keeps.
    pub(crate) fn overwritten(&self) -> impl Iterator<Item = &RawView> {
        self.bindings.iter().filter(|binding| binding.overwrites).filter_map(|binding| binding.raw.as_ref())
    }

    /// Whether the points of a row are adjacent in every array.
    pub(crate) fn is_dense(&self) -> bool {
        self.arrays().all(|(_, raw)| raw.strides[2] == 1)
    }

    pub(crate) fn argument_bytes(&self) -> usize {
        let bytes = |binding: &Binding| match binding.role.reach {
            Reach::Value { alignment } => binding.value.len() + alignment.max(8),
            Reach::Coloured { .. } => 48,
            Reach::Row | Reach::Block | Reach::Scattered | Reach::Any => {
                binding.role.on_gpu.map_or(0, |passing| (passing.bytes)(binding).len()).max(32)
            }
            _ => 32,
        };
        self.bindings.iter().map(bytes).sum()
    }

    fn check_colours(&self) -> Result<()> {
        if self.colourings().any(|colouring| Some(colouring) != self.colouring()) {
            invalid!(
                "kernel `{}` takes fields of different colours; give each the same radius and colour",
                self.name()
            );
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
        if self.reductions().map(|(fold, _)| fold.bytes).sum::<usize>() > MAX_REDUCTION_BYTES {
            invalid!("kernel `{name}` reduces more than {MAX_REDUCTION_BYTES} bytes; split it in two");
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
                let reach = |raw: &RawView| raw.strides[inner].checked_mul(extent[slot] as isize);
                self.arrays().all(|(_, raw)| reach(raw) == Some(raw.strides[axis]))
            };
            if !sources.get(slot).copied().flatten().is_some_and(continues) {
                slot -= 1;
                sources[slot] = Some(axis);
            }
            extent[slot] = extent[slot].saturating_mul(self.extent[axis]);
        }
        self.extent = extent;
        for binding in self.bindings.iter_mut().filter(|binding| binding.role.follows_points()) {
            if let Some(raw) = &mut binding.raw {
                let unused = [0, 0, 1];
                raw.strides = from_fn(|axis| sources[axis].map_or(unused[axis], |source| raw.strides[source]));
            }
        }
    }
}
