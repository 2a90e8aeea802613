//! How many sweeps a GPU can hold in one pass.

use super::planes::Planes;
use super::sweep::SweepOnGpu;
use super::warps::Warps;

/// With more, as in lattice Boltzmann, too few threads fit to keep up with single sweeps. That is not worth a trial.
const MOST_COUPLED_BYTES: usize = 32;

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
}
