//! How a GPU's warps hold a 2-D pass in their registers.
//!
//! The figures are an H100's. They do not follow the GPU in use, so that a sum has the same bits on every model.

use super::sweep::SweepOnGpu;
use crate::launch::WARP;

/// Of a thread's 255 registers, those that can hold the field.
const STRIP_REGISTERS: usize = 200;
const RESIDENT_REGISTERS: usize = 112;
/// A depth that was asked for may spill a little. Much more would be many times slower than single sweeps.
const MOST_STRIP_REGISTERS: usize = 240;
/// A lane's share of the rows that warps trade, so that a block's stay within 32 kB of shared memory.
const MOST_RIM_BYTES: usize = 128;
/// Beyond these, the arithmetic is the limit.
const STRIP_DEPTH: usize = 8;
const RESIDENT_DEPTH: usize = 16;
/// Starting a pass, moving its tile in and out and testing it take as long as a warp does to sweep this many rows.
const PASS_ROWS: usize = 120;
/// Fewer rows a warp would only be more kernels to compile.
const LEAST_WARP_ROWS: usize = 4;

pub struct Warps {
    /// The adjacent points that each thread takes.
    pub lane_points: usize,
    /// The width of a tile, which is a multiple of that.
    pub columns: usize,
    /// If the whole launch fits on the GPU at once.
    pub resident: Option<ResidentTile>,
}

#[derive(Clone, Copy)]
pub struct ResidentTile {
    /// With the margin.
    pub warp_rows: usize,
    pub tile_rows: usize,
}

impl Warps {
    /// When each thread takes all the registers that it can.
    pub const IN_A_PROCESSOR: usize = 8;

    /// `depth` is at most [`most_depth`](Self::most_depth).
    pub fn new(sweep @ SweepOnGpu { launch, radius, multiprocessors, .. }: SweepOnGpu, depth: usize) -> Self {
        let (bytes, reach) = (sweep.point_bytes(), radius * depth);
        let width = |lane_points: usize| (WARP * lane_points).saturating_sub(2 * reach.next_multiple_of(lane_points));
        let usual = usual_lane_points(bytes);
        if let Some([_, _, wanted]) = launch.schedule.tile {
            let lane_points = [1, 2].into_iter().find(|&points| width(points) >= wanted).unwrap_or(usual).min(usual);
            let columns = wanted.min(width(lane_points)).next_multiple_of(lane_points);
            return Self { lane_points, columns, resident: None };
        }
        let [_, rows, columns] = launch.extent;
        let most_rows = RESIDENT_REGISTERS / (usual * (bytes.div_ceil(4) + sweep.registers_beside()));
        let down = multiprocessors / columns.div_ceil(width(usual));
        let resident = (down > 0 && 2 * radius.max(1) * usual * bytes <= MOST_RIM_BYTES).then(|| {
            let warp_rows =
                (rows.div_ceil(down) + 2 * reach).div_ceil(Self::IN_A_PROCESSOR).max(LEAST_WARP_ROWS).max(radius);
            ResidentTile { warp_rows, tile_rows: (warp_rows * Self::IN_A_PROCESSOR - 2 * reach).min(rows) }
        });
        let resident = resident.filter(|resident| resident.warp_rows <= most_rows);
        Self { lane_points: usual, columns: width(usual), resident }
    }

    /// The most sweeps that the GPU can hold, up to `wanted`. It may be zero.
    pub fn most_depth(sweep @ SweepOnGpu { radius, .. }: SweepOnGpu, wanted: usize) -> usize {
        // The margins leave a warp at least half of its columns.
        let most = wanted.min(WARP / 4 * usual_lane_points(sweep.point_bytes()) / radius.max(1));
        let in_strips = most.min(MOST_STRIP_REGISTERS / registers_a_sweep(sweep));
        (in_strips + 1..=most).rfind(|&depth| Self::new(sweep, depth).resident.is_some()).unwrap_or(in_strips)
    }

    /// The depth that should be fastest, up to `most`, which the GPU can hold.
    pub fn best_depth(sweep: SweepOnGpu, most: usize) -> usize {
        let cost = |depth: usize| {
            let ResidentTile { warp_rows, .. } = Self::new(sweep, depth).resident?;
            Some((64 * warp_rows + 64 * PASS_ROWS / depth, depth))
        };
        let in_strips = (STRIP_REGISTERS / registers_a_sweep(sweep)).min(STRIP_DEPTH).min(most);
        (in_strips.max(2)..=most.min(RESIDENT_DEPTH)).filter_map(cost).min().map_or(in_strips, |(_, depth)| depth)
    }
}

/// A strip's sweep keeps all rows but its newest, the side neighbours of those that have yet to be its centre, and a total.
fn registers_a_sweep(sweep @ SweepOnGpu { radius, .. }: SweepOnGpu) -> usize {
    let (bytes, lane_points) = (sweep.point_bytes(), usual_lane_points(sweep.point_bytes()));
    2 * radius * (lane_points + radius) * bytes.div_ceil(4) + lane_points * sweep.registers_beside() + 2
}

fn usual_lane_points(point_bytes: usize) -> usize {
    1 << (32 / point_bytes).clamp(1, 4).ilog2()
}
