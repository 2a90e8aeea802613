//! Cutting a launch into tiles. The cut never depends on the threads, so neither does a sum.

use crate::kernel::Role;
use crate::{Launch, Region};
use std::array::from_fn;

/// A tile touches about this much memory: microseconds of work, against nanoseconds to hand it out.
const TILE_BYTES: usize = 128 << 10;
/// A kernel that gathers does unknown work at each point, so even a short launch is shared out.
const GATHER_POINTS: usize = 256;
/// Larger launches get larger tiles, which bounds the partial results.
const MAX_TILES: usize = 4096;
/// A stencil's rows are cut at this length, so that the rows beside them stay in the core's cache.
const STENCIL_ROW_POINTS: usize = 8192;
/// Likewise the bytes of one plane of a tile, over all arrays.
const STENCIL_PLANE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Tiling {
    extent: [usize; 3],
    shape: [usize; 3],
    counts: [usize; 3],
}

impl Tiling {
    pub fn new(launch: &Launch) -> Self {
        let point_bytes = launch.arrays().map(|(_, window)| window.element_bytes).sum::<usize>().max(16);
        let least =
            if launch.has(|role| matches!(role, Role::Table)) { GATHER_POINTS } else { TILE_BYTES / point_bytes };
        let stencil = launch.has(|role| matches!(role, Role::Near { .. }));
        let extent = launch.extent;

        let mut room = least.max(launch.points() / MAX_TILES).max(1);
        let mut shape = [1; 3];
        for axis in (0..3).rev() {
            let outer: usize = extent[..axis].iter().fold(1, |points, &length| points.saturating_mul(length));
            let limit = match axis {
                2 if stencil && outer > 1 => STENCIL_ROW_POINTS,
                1 if stencil && outer > 1 => STENCIL_PLANE_BYTES / point_bytes / shape[2],
                _ => usize::MAX,
            };
            let pieces = extent[axis].div_ceil(room.min(limit).max(1)).max(1);
            shape[axis] = extent[axis].div_ceil(pieces).max(1);
            if axis == 2 && pieces > 1 {
                // Keeps each piece of a row on a cache line of its own.
                shape[axis] = shape[axis].next_multiple_of(32);
            }
            room = (room / shape[axis]).max(1);
        }
        Self { extent, shape, counts: from_fn(|axis| extent[axis].div_ceil(shape[axis])) }
    }

    pub fn count(&self) -> usize {
        Region::from(self.counts).len()
    }

    /// Tiles are numbered in memory order.
    pub fn tile(&self, number: usize) -> Region<3> {
        let [_, rows, columns] = self.counts;
        let position = [number / columns / rows, number / columns % rows, number % columns];
        let start = from_fn(|axis| position[axis] * self.shape[axis]);
        Region::new(start, from_fn(|axis| self.shape[axis].min(self.extent[axis] - start[axis])))
    }
}
