//! The automatic configuration: each thread takes several points, with wide loads and many bytes in flight.

use super::THREADS;
use super::config::threads_extent;
use crate::lang::Effort;
use crate::launch::{Launch, Reach, Role, WARP};
use std::array::from_fn;

/// The widest load.
pub const VECTOR_BYTES: usize = 16;
/// Below this, a point a thread is needed to fill the GPU.
const UNROLLED_POINTS: usize = 1 << 18;
/// Memory runs at full speed only with this many bytes in flight from each thread.
const STREAM_BYTES: usize = 64;
/// A stencil takes more, because points that one thread computes share their neighbours' loads.
const STENCIL_BYTES: usize = 128;
const MAX_UNROLL: usize = 8;
/// A stencil that writes so much at each point, as lattice Boltzmann does, has no registers for a second.
const WIDE_OUTPUT_BYTES: usize = 32;
/// Nor has a 3-D stencil of this radius for a second plane. If there are enough points, its threads march through some
/// planes in turn, and find the earlier ones in L1.
const FAR: usize = 3;
const MARCHING_POINTS: usize = 1 << 24;
const MARCHED_PLANES: usize = 16;
/// A 3-D stencil's blocks find the plane before theirs still in L2 if only about so many have run since it was read.
const BAND_BLOCKS: usize = 256;
/// In blocks. The rows beside a band are read from memory twice.
const LEAST_BAND_ROWS: usize = 16;
/// One block merges a launch's partial results, so their number is bounded. A stencil's merge overlaps
/// the next sweep, and can be longer.
const STREAM_PARTIALS: usize = 1 << 13;
const STENCIL_PARTIALS: usize = 1 << 19;
/// Arrays larger than this together cannot stay in L2 from one launch to the next.
const CACHED_BYTES: usize = 64 << 20;

/// The part of this configuration that is compiled in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Unrolling {
    /// Adjacent points that a thread loads and stores at once.
    pub vector: usize,
    /// Such groups that it takes along `axis`, with all loads ahead of all stores.
    pub groups: usize,
    pub axis: usize,
    /// Whether `&T` arguments bypass the caches, to leave them to the neighbours.
    pub load_once: bool,
    /// Whether the neighbours within one point are loaded ahead of the body.
    pub has_windows: bool,
    /// Whether a thread takes one plane after another.
    pub marches: bool,
    /// Whether a thread goes round more than once. The loop costs registers.
    pub repeats: bool,
}

impl Unrolling {
    /// One point a thread.
    pub const SINGLE: Self =
        Self { vector: 1, groups: 1, axis: 2, load_once: false, has_windows: false, marches: false, repeats: false };
}

#[derive(Clone)]
pub struct Unrolled {
    pub unrolling: Unrolling,
    extent: [usize; 3],
    threads: [usize; 3],
    repeat: usize,
    /// The rows are cut into so many bands, each of which goes through all planes before the next begins.
    bands: usize,
}

impl Unrolled {
    pub fn new(launch: &Launch) -> Self {
        let stencil = launch.is_stencil();
        let (extent, unrolling) = (threads_extent(launch), unrolling(launch, stencil));
        let mut config = Self {
            unrolling,
            extent,
            threads: [1; 3],
            repeat: if unrolling.marches { MARCHED_PLANES } else { 1 },
            bands: 1,
        };

        // A block that spans several rows finds most of a stencil's neighbours in L1.
        let widest = match extent {
            [_, (16..), _] if unrolling.marches => 16,
            [(2..), (4..), _] if stencil => 64,
            [_, (64..), _] if stencil => 128,
            // So does a loop over a table that the rows share, as in a matrix product.
            [1, (64..), _] if launch.is_irregular() && launch.effort == Effort::Unbounded => WARP,
            _ => THREADS,
        };
        let mut spare = THREADS;
        for (axis, most) in [(2, widest), (1, usize::MAX)] {
            let needed = extent[axis].div_ceil(config.points_per_thread(axis));
            config.threads[axis] = needed.next_power_of_two().min(most).min(spare);
            spare /= config.threads[axis];
        }
        config.threads[0] = spare;

        if launch.reductions().next().is_some() {
            let most = if stencil { STENCIL_PARTIALS } else { STREAM_PARTIALS };
            config.repeat *= config.blocks().div_ceil(most);
        }
        config.unrolling.repeats = config.repeat > 1;
        if let [(2..), down, across] = config.blocks_per_axis()
            && stencil
        {
            config.bands = (down * across / BAND_BLOCKS).clamp(1, (down / LEAST_BAND_ROWS).max(1));
        }
        config
    }

    fn points_per_thread(&self, axis: usize) -> usize {
        let Unrolling { vector, groups, .. } = self.unrolling;
        (if axis == 2 { vector } else { 1 }) * (if axis == self.unrolling.axis { groups * self.repeat } else { 1 })
    }

    pub fn block_span(&self) -> [usize; 3] {
        from_fn(|axis| self.threads[axis] * self.points_per_thread(axis))
    }

    /// Within one band.
    fn blocks_per_axis(&self) -> [usize; 3] {
        if self.extent.contains(&0) {
            return [1; 3];
        }
        from_fn(|axis| self.extent[axis].div_ceil(self.block_span()[axis] * if axis == 1 { self.bands } else { 1 }))
    }

    pub fn blocks(&self) -> usize {
        self.bands * self.blocks_per_axis().iter().product::<usize>()
    }

    /// `ox::Geometry`.
    pub fn words(&self) -> impl Iterator<Item = usize> {
        let thread_span = [self.points_per_thread(0), self.points_per_thread(1), self.unrolling.vector];
        let [_, shift_y, shift_x] = self.threads.map(|threads| threads.ilog2() as usize);
        let axes = [self.extent, self.block_span(), thread_span].into_iter().flatten();
        axes.chain(self.blocks_per_axis().into_iter().flat_map(divisor)).chain([shift_y, shift_x, self.repeat])
    }
}

/// `ox::Divisor`, which divides numbers below 2³¹ by a multiplication and a shift (Granlund and Montgomery, 1994).
fn divisor(value: usize) -> [usize; 3] {
    let shift = 31 + value.next_power_of_two().ilog2();
    [value, (1_u128 << shift).div_ceil(value as u128) as usize, shift as usize]
}

fn unrolling(launch: &Launch, stencil: bool) -> Unrolling {
    // A gather or scatter is a chain of dependent loads, which more threads hide better than a longer thread.
    let only_looks_up = |role: &Role| !role.is_irregular() || (stencil && role.reach == Reach::Any && !role.writes());
    let is_regular =
        !launch.is_irregular() || (launch.effort != Effort::Unbounded && !launch.has(|role| !only_looks_up(role)));
    if launch.points() < UNROLLED_POINTS || !is_regular || launch.colouring().is_some() {
        return Unrolling::SINGLE;
    }
    let bytes = |wanted: fn(&Role) -> bool| -> usize {
        launch.arrays().filter(|(role, _)| wanted(role)).map(|(_, raw)| raw.element_bytes).sum()
    };
    let read = bytes(|role| !role.writes());
    let target = if stencil { STENCIL_BYTES } else { STREAM_BYTES };
    let mut points =
        target.div_ceil(if read > 0 { read } else { bytes(|_| true).max(VECTOR_BYTES) }).next_power_of_two();
    if stencil && bytes(Role::writes) >= WIDE_OUTPUT_BYTES {
        points = 1;
    }

    // Under a limit, a stencil gains more from a second row, which shares its loads, than from wider ones.
    let most = launch.schedule.unroll.unwrap_or(usize::MAX);
    let points = points.min(most);
    let vector = vector_width(launch).min(points).min(if stencil { most.div_ceil(2) } else { most });
    let far_reaching = launch.arrays().filter(|(role, raw)| role.radius() >= FAR && raw.rank == 3).count();
    let groups = if far_reaching > 0 { 1 } else { (points / vector).min(MAX_UNROLL) };
    let axis = (0..2).find(|&axis| launch.extent[axis] >= groups.max(2)).unwrap_or(2);
    let streamed = launch.points().saturating_mul(bytes(|_| true)) > CACHED_BYTES;
    let load_once = stencil && streamed && launch.has(|role| role.reach == Reach::Point && !role.writes());
    let marches = far_reaching == 1 && axis == 0 && launch.points() >= MARCHING_POINTS;
    Unrolling { vector, groups, axis, load_once, has_windows: axis < 2, marches, repeats: false }
}

/// The most adjacent points for which every row of every array is aligned.
fn vector_width(launch: &Launch) -> usize {
    let aligned = |width: usize| {
        launch.arrays().all(|(_, raw)| {
            let bytes = width * raw.element_bytes;
            let rows = raw.strides[..2].iter().all(|stride| stride % width as isize == 0);
            bytes.is_power_of_two() && bytes <= VECTOR_BYTES && raw.address % bytes == 0 && rows
        })
    };
    // A row's last thread takes its odd points one at a time, and holds up its warp. In short rows that is every warp.
    let suits = |width: usize| launch.extent[2].is_multiple_of(width) || launch.extent[2] >= 16 * width;
    let usable = |&width: &usize| launch.is_dense() && suits(width) && aligned(width);
    [4, 2].into_iter().find(usable).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_divisor_is_exact_for_every_block_number() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let most = (1 << 31) - 1;
            let [value, factor, shift] = super::divisor((random.usize(..=most) >> random.u32(..31)).max(1));
            for number in [0, value - 1, value, most / value * value - 1, most / value * value, most] {
                assert_eq!((number * factor as u32 as usize) >> shift, number / value, "{number} / {value}");
            }
        }
    }
}
