//! Cutting a launch into tiles. The cut never depends on the threads, so neither does a sum.

use super::pass::stream_axis;
use crate::base::{Boxes, Region};
use crate::launch::{Binding, Launch, Pass, Reach, WIDE};
use std::array::from_fn;

/// A tile touches about this much memory: microseconds of work, against nanoseconds to hand it out.
const TILE_BYTES: usize = 128 << 10;
/// A kernel that gathers does unknown work at each point, so even a short launch is shared out.
const GATHER_POINTS: usize = 256;
/// Larger launches get larger tiles, about this many.
const MAX_TILES: usize = 4096;
/// Bounds the partial results, however small a schedule makes the tiles.
const MAX_GANGS: usize = 1 << 16;
/// A stencil's rows are cut at this length, so that the rows beside them stay in the core's cache.
const STENCIL_ROW_POINTS: usize = 8192;
/// One plane of a stencil's tile has at most these bytes over all arrays, so that the planes beside it stay cached.
const STENCIL_PLANE_BYTES: usize = 256 << 10;
/// A pass holds some tens of a tile's rows, or some of its planes, and those should stay in a core's own cache.
/// The first is by the number of dimensions.
const PASS_ROW_BYTES: [usize; 3] = [16 << 10, 8 << 10, 4 << 10];
const PASS_PLANE_BYTES: usize = 96 << 10;
/// A schedule can make those only so many times longer, which bounds the memory of each thread.
const PASS_GROWTH: usize = 2;
/// Tiles that are this many times as long as a pass reaches repeat little of each other's work.
const PASS_REACHES: usize = 32;
const PASS_TILES_A_THREAD: usize = 8;

/// Tiles, numbered in memory order, and runs of them that one thread takes whole: the gangs.
#[derive(Clone, Copy)]
pub struct Tiling {
    tiles: Boxes<3>,
    gangs: usize,
}

impl Tiling {
    pub fn new(launch: &Launch) -> Self {
        let shape = match &launch.pass {
            Some(pass) => pass_tile_shape(launch, pass),
            None => launch.schedule.tile.unwrap_or_else(|| tile_shape(launch)),
        };
        let tiles = Boxes::new(launch.extent.into(), shape);
        Self { tiles, gangs: tiles.count().min(launch.schedule.gangs.unwrap_or(MAX_GANGS)) }
    }

    pub fn gangs(&self) -> usize {
        self.gangs
    }

    pub fn shape(&self) -> [usize; 3] {
        self.tiles.largest()
    }

    pub fn tiles(&self, gang: usize) -> impl Iterator<Item = Region<3>> {
        let tiles = self.tiles.count();
        let first = |gang: usize| gang * (tiles / self.gangs) + gang.min(tiles % self.gangs);
        (first(gang)..first(gang + 1)).map(|number| self.tiles.get(number))
    }
}

fn tile_shape(launch: &Launch) -> [usize; 3] {
    let point_bytes = launch.arrays().map(|(_, raw)| raw.element_bytes).sum::<usize>().max(16);
    let least = match launch.bindings.iter().filter_map(Binding::own_bytes).next() {
        _ if launch.has_team() => 1,
        // A launch of few rows is shared out too, if they are long.
        Some(bytes) => GATHER_POINTS.min(TILE_BYTES / bytes.max(1)),
        None if launch.is_irregular() => GATHER_POINTS,
        None => TILE_BYTES / point_bytes,
    };
    let least = launch.schedule.gangs.map_or(least, |gangs| least.min(launch.points() / gangs));
    let stencil = launch.is_stencil();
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
        if axis == 2 && pieces > 1 && !launch.has(|role| matches!(role.reach, Reach::Block | Reach::Team)) {
            // Keeps each piece of a row on a cache line of its own.
            shape[axis] = shape[axis].next_multiple_of(32);
        }
        room = (room / shape[axis]).max(1);
    }
    shape
}

/// The number of threads counts here, but [`Pass::threads`] does not follow it if a sum depends on the cut.
fn pass_tile_shape(launch: &Launch, pass: &Pass) -> [usize; 3] {
    let (extent, stream, reach) = (launch.extent, stream_axis(launch, pass), pass.reach(pass.depth));
    let point_bytes = pass.parts.point_bytes(launch);
    let evenly =
        |axis: usize, most: usize| extent[axis].div_ceil(extent[axis].div_ceil(most.max(4 * reach[axis]).max(1)));
    let row_bytes = PASS_ROW_BYTES[pass.parts.output(launch).rank - 1];
    let mut shape = [1, 1, evenly(2, row_bytes / point_bytes).next_multiple_of(WIDE)];
    if stream == 0 {
        shape[1] = evenly(1, PASS_PLANE_BYTES / point_bytes / shape[2]);
    }
    if let Some(wanted) = launch.schedule.tile {
        return from_fn(|axis| if axis > stream { wanted[axis].min(PASS_GROWTH * shape[axis]) } else { wanted[axis] });
    }
    let across: usize = (stream + 1..3).map(|axis| extent[axis].div_ceil(shape[axis])).product();
    let plenty = (PASS_TILES_A_THREAD * pass.threads).div_ceil(across);
    let long = (extent[stream] / (PASS_REACHES * reach[stream].max(1))).clamp(1, plenty);
    let pieces = (long..plenty).find(|pieces| (pieces * across).is_multiple_of(pass.threads)).unwrap_or(plenty);
    shape[stream] = evenly(stream, extent[stream].div_ceil(pieces));
    shape
}
