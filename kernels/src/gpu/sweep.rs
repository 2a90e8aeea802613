//! What a sweep asks of a GPU's registers.

use crate::launch::{Launch, PassArguments};

/// A sweep that is to be blocked in time, and the GPU that it must fit.
#[derive(Clone, Copy)]
pub struct SweepOnGpu<'a> {
    pub launch: &'a Launch,
    pub parts: &'a PassArguments,
    pub radius: usize,
    pub multiprocessors: usize,
}

impl SweepOnGpu<'_> {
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
