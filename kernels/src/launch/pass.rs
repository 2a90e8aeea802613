//! What makes a launch several sweeps of a stencil.
//!
//! A pass reads one time level, and writes what `sweeps` sweeps would make of it to another. The levels in between never
//! reach memory. Each tile works them out for itself, over a margin that shrinks by the radius with each sweep, so
//! tiles wait for no other and the level read stays as it was.

use super::Launch;
use crate::base::{Boundary, Region, SignedRegion};
use crate::memory::RawView;
use std::array::from_fn;
use std::ops::Range;

/// The most sweeps in a pass.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Pass {
    pub sweeps: usize,
    /// The most sweeps that the arrays have room for. A GPU compiles it in.
    pub depth: usize,
    pub parts: PassArguments,
    pub axes: [Axis; 3],
    /// Changes the signs of some elements, if they have signs.
    pub negate: Option<fn(&mut [u8])>,
    /// The host makes enough tiles for so many threads.
    pub threads: usize,
    /// A GPU makes enough tiles for so many multiprocessors.
    pub multiprocessors: usize,
}

/// Which of a kernel's arguments play which part, by position. Other reductions than the monitor are dropped.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PassArguments {
    /// There is at least one, and all have the same type of element.
    pub fields: Vec<Iterated>,
    /// The monitored reduction. Its view has an element for each sweep.
    pub monitor: Option<usize>,
    /// The scalars that hold the first sweep's step number.
    pub steps: Vec<usize>,
}

/// One of the fields that a stencil sweeps.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Iterated {
    pub next: usize,
    /// The arguments that read it. There is at least one.
    pub now: Vec<usize>,
    /// Whether its mirror image changes sign, at each end of each axis.
    pub is_odd: [[bool; 2]; 3],
}

impl PassArguments {
    /// The number of the field that the argument at `position` reads or writes.
    pub fn field_of(&self, position: usize) -> Option<usize> {
        self.fields.iter().position(|field| field.next == position || field.now.contains(&position))
    }

    pub fn is_iterated(&self, position: usize) -> bool {
        self.field_of(position).is_some()
    }

    /// The positions of the arrays beside the iterated fields.
    pub fn beside(&self, launch: &Launch) -> impl Iterator<Item = usize> {
        let arrays = (0..launch.bindings.len()).filter(|&position| launch.bindings[position].role.follows_points());
        arrays.filter(|&position| !self.is_iterated(position))
    }

    /// The first field that is written.
    pub fn output<'a>(&self, launch: &'a Launch) -> &'a RawView {
        launch.bindings[self.fields[0].next].memory()
    }

    /// The size of one point of all fields, and at least one.
    pub fn point_bytes(&self, launch: &Launch) -> usize {
        (self.fields.len() * self.output(launch).element_bytes).max(1)
    }
}

/// The grid along one axis, counted from the launch's first point.
#[derive(Clone)]
pub struct Axis {
    pub radius: usize,
    /// The fields read have fresh halos around this. Towards another rank it ends beyond the pass's reach.
    pub grid: Range<isize>,
    /// An odd end counts as a mirror.
    pub ends: [Boundary; 2],
    /// The length after which a global index starts again. It is no less than the pass's reach.
    pub period: Option<usize>,
}

impl Axis {
    /// Whether the points beyond one end are those at the other, in the same arrays.
    pub fn wraps(&self) -> bool {
        self.ends[0] == Boundary::Periodic
    }

    /// Where the arrays hold `point`.
    pub fn place(&self, point: isize) -> isize {
        match self.grid.len() as isize {
            length if self.wraps() && point < self.grid.start => point + length,
            length if self.wraps() && point >= self.grid.end => point - length,
            _ => point,
        }
    }
}

impl Pass {
    pub fn radius(&self) -> usize {
        self.axes[2].radius
    }

    /// How far so many sweeps reach along each axis.
    pub fn reach(&self, sweeps: usize) -> [usize; 3] {
        self.axes.each_ref().map(|axis| axis.radius * sweeps)
    }

    /// The `points` that lie in the grid, or at most `halo` beyond it. An axis that wraps has no ends.
    pub fn clipped(&self, points: &SignedRegion, halo: [usize; 3]) -> SignedRegion {
        let grid = SignedRegion(self.axes.each_ref().map(|axis| axis.grid.clone())).grown(halo);
        let clipped = points.within(&grid);
        SignedRegion(from_fn(|axis| if self.axes[axis].wraps() { &points.0[axis] } else { &clipped.0[axis] }.clone()))
    }

    /// The places at which the kernel may run, for a launch of this extent.
    pub fn footing(&self, extent: [usize; 3]) -> SignedRegion {
        let reached = SignedRegion::from(Region::from(extent)).grown(self.reach(self.depth - 1));
        reached.within(&SignedRegion(self.axes.each_ref().map(|axis| axis.grid.clone())))
    }

    /// Counts the axes from a first point that lies `by` further on.
    pub fn advance(&mut self, by: [usize; 3]) {
        for (axis, by) in self.axes.iter_mut().zip(by) {
            axis.grid = axis.grid.start - by as isize..axis.grid.end - by as isize;
        }
    }
}

impl Launch {
    /// This pass, with the monitored value of each sweep going to the next element of `log`, which has room.
    pub(crate) fn logging_to(mut self, log: &RawView) -> Self {
        if let Some(monitor) = self.pass.as_ref().and_then(|pass| pass.parts.monitor) {
            self.bindings[monitor].raw = Some(log.clone());
        }
        self
    }
}
