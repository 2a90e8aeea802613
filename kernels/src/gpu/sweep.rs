//! How many sweeps a GPU can hold in one pass.

use super::planes::Planes;
use super::warps::Warps;
use crate::launch::{Launch, PassArguments};

/// With more, as in lattice Boltzmann, too few threads fit to keep up with single sweeps. That is not worth a trial.
const MOST_COUPLED_BYTES: usize = 32;

/// A sweep that is to be blocked in time, and the GPU that it must fit.
#[derive(Clone, Copy)]
pub struct SweepOnGpu<'a> {
    pub launch: &'a Launch,
    pub parts: &'a PassArguments,
    pub radius: usize,
    pub multiprocessors: usize,
}

impl SweepOnGpu<'_> {
    /// The most sweeps that the GPU can hold, up to `wanted`. It may be zero.
    pub fn most_depth(self, wanted: usize) -> usize {
        if self.is_volume() { Planes::new(self).most_depth().min(wanted) } else { Warps::most_depth(self, wanted) }
    }

    /// The depth that should be fastest, up to `most`, which the GPU can hold.
    pub fn best_depth(self, most: usize, has_mirror: bool) -> usize {
        match () {
            () if self.parts.fields.len() > 1 && self.point_bytes() > MOST_COUPLED_BYTES => 1,
            () if self.is_volume() => Planes::new(self).best_depth(most, has_mirror),
            () => Warps::best_depth(self, most),
        }
    }

    pub(super) fn is_volume(self) -> bool {
        self.parts.output(self.launch).rank == 3
    }

    pub(super) fn point_bytes(self) -> usize {
        self.parts.point_bytes(self.launch)
    }

    /// For what a point reads of other arrays.
    pub(super) fn registers_beside(self) -> usize {
        let read = self.parts.beside(self.launch).map(|position| &self.launch.bindings[position]);
        read.map(|binding| binding.memory().element_bytes.div_ceil(4) * (1 + 2 * binding.role.radius())).sum()
    }
}
