//! How a GPU's block holds a 3-D pass in its registers.

use super::sweep::SweepOnGpu;
use crate::launch::WARP;

/// A thread's share of a plane.
const PLANE_BYTES: usize = 48;
const MOST_WARP_ROWS: usize = 6;
/// A lane's share of the rows that warps trade, so that a block's two sets fit its 48 kB of shared memory.
const MOST_RIM_BYTES: usize = 56;
/// Of a thread's 168 registers, those that can hold the windows.
const REGISTERS: usize = 120;
/// Filling a mirror's halo takes so many of those.
const MIRROR_REGISTERS: usize = 24;
/// A depth that was asked for may spill a little.
const MOST_REGISTERS: usize = 180;
/// Starting a tile takes as long as so many planes do.
const START_PLANES: usize = 4;
/// Of the points that a pass sweeps, so many must be its own.
const LEAST_OWN_SHARE: f64 = 0.4;
/// Each point is given the whole cube around it, and a larger one takes minutes to compile.
const MOST_RADIUS: usize = 2;
const MOST_LAYERS: usize = 64;
/// A place within a plane is a 32-bit number, in a rank's deep halo too.
const MOST_PLANE_ELEMENTS: usize = 1 << 29;

/// The part of each plane that a thread takes.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    sweep: SweepOnGpu<'a>,
    pub lane_points: usize,
    pub warp_rows: usize,
}

impl<'a> Planes<'a> {
    /// A block's. Fewer wait for their own arithmetic, and more have too few registers.
    pub const WARPS: usize = 12;

    pub fn new(sweep: SweepOnGpu<'a>) -> Self {
        let lane_points = if sweep.radius.max(1) * sweep.point_bytes() <= 8 { 2 } else { 1 };
        let warp_rows = (PLANE_BYTES / (lane_points * sweep.point_bytes())).clamp(1, MOST_WARP_ROWS).max(sweep.radius);
        Self { sweep, lane_points, warp_rows }
    }

    /// The most sweeps that a block can hold. It may be zero.
    pub fn most_depth(self) -> usize {
        self.depth_within(MOST_REGISTERS)
    }

    /// The depth that should be fastest, up to `most`. Tiles that a thin or small grid leaves mostly idle would lose to
    /// single sweeps.
    pub fn best_depth(self, most: usize, has_mirror: bool) -> usize {
        let depth = self.depth_within(REGISTERS - if has_mirror { MIRROR_REGISTERS } else { 0 }).min(most);
        let held = self.sweep.multiprocessors * Self::WARPS * self.warp_rows * WARP * self.lane_points;
        let swept = || (held * self.steps(self.tile(depth), depth)) as f64;
        if depth > 1 && self.sweep.launch.points() as f64 >= LEAST_OWN_SHARE * swept() { depth } else { 1 }
    }

    /// The steps of the busiest multiprocessor.
    fn steps(self, tile: [usize; 3], depth: usize) -> usize {
        let SweepOnGpu { launch, radius, multiprocessors, .. } = self.sweep;
        let blocks: usize = (0..3).map(|axis| launch.extent[axis].div_ceil(tile[axis])).product();
        blocks.div_ceil(multiprocessors) * (tile[0] + 2 * radius * depth + START_PLANES)
    }

    /// A sweep keeps all planes but its newest, the rims of those that have yet to be its centre, and a total.
    fn depth_within(self, registers: usize) -> usize {
        let Self { sweep: sweep @ SweepOnGpu { radius, .. }, lane_points, warp_rows } = self;
        let points = 2 * radius.max(1) * (warp_rows + radius) * lane_points;
        let a_sweep = points * sweep.point_bytes().div_ceil(4) + 2;
        let beside = warp_rows * lane_points * sweep.registers_beside();
        // The margins leave at least half of the rows and columns.
        let most_reach = (Self::WARPS * warp_rows).min(WARP * lane_points) / 4;
        let can_trade = 2 * radius.max(1) * lane_points * sweep.point_bytes() <= MOST_RIM_BYTES;
        let is_small = sweep.launch.arrays().all(|(_, raw)| {
            raw.strides[1].unsigned_abs().saturating_mul(sweep.launch.extent[1] + 2 * radius) <= MOST_PLANE_ELEMENTS
        });
        if can_trade && is_small && radius <= MOST_RADIUS {
            (registers.saturating_sub(2 * beside) / a_sweep).min(most_reach / radius.max(1))
        } else {
            0
        }
    }

    /// The tile of a pass of `depth`, which is at most [`most_depth`](Self::most_depth).
    pub fn tile(self, depth: usize) -> [usize; 3] {
        let Self { sweep: SweepOnGpu { launch, radius, .. }, lane_points, warp_rows } = self;
        let (reach, planes) = (radius * depth, launch.extent[0]);
        let high = Self::WARPS * warp_rows - 2 * reach;
        let wide = WARP * lane_points - 2 * reach.next_multiple_of(lane_points);
        if let Some([deep, down, across]) = launch.schedule.tile {
            return [deep.min(planes), down.min(high), across.min(wide).next_multiple_of(lane_points)];
        }
        // More layers of tiles repeat more planes, but leave less of the GPU idle in the last wave of blocks.
        let tiles = (1..=MOST_LAYERS).map(|layers| [planes.div_ceil(layers), high, wide]);
        tiles.min_by_key(|&tile| self.steps(tile, depth)).expect("there is at least one layer")
    }
}
