//! How a launch is spread over a device: what may be asked for, and what was chosen.

use super::MAX_DEPTH;
use crate::base::{Result, invalid, three_axes};
use std::fmt;

/// A GPU runs threads in warps of this many, and a team lies within one.
pub(crate) const WARP: usize = 32;
const MAX_BLOCK: usize = 1024;
const MAX_GANGS: usize = 1 << 24;

/// How a launch is spread over a device, for [`Call::with`](crate::Call::with). What is not set is chosen.
///
/// | | On a GPU | On the host |
/// |---|---|---|
/// | [`tile`](Self::tile) | The points that a block takes at a time | The points that a thread takes at a time |
/// | [`gangs`](Self::gangs) | At most this many blocks share the tiles | At most this many threads do |
/// | [`unroll`](Self::unroll) | The most points that a thread takes at once | No effect |
/// | [`workers`](Self::workers) | A block's threads across rows | No effect |
/// | [`vector`](Self::vector) | Its threads along a row, or in a [`Team`](crate::Team) or the team of a [`Row`](crate::Row) | No effect |
///
/// For a [`Stencil`](crate::Stencil) it also sets the [`sweeps_per_pass`](Self::sweeps_per_pass).
///
/// A schedule changes the order of a reduction, and so the rounding of a float sum, and nothing else.
/// The same schedules are accepted on every backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[must_use]
pub struct Schedule {
    pub(crate) gangs: Option<usize>,
    pub(crate) workers: Option<usize>,
    pub(crate) vector: Option<usize>,
    pub(crate) tile: Option<[usize; 3]>,
    tile_rank: usize,
    pub(crate) unroll: Option<usize>,
    pub(crate) sweeps_per_pass: Option<usize>,
}

impl Schedule {
    /// The automatic schedule.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most blocks or threads that share the tiles, from 1 to 2²⁴.
    pub fn gangs(self, gangs: usize) -> Self {
        Self { gangs: Some(gangs), ..self }
    }

    /// The most points that a GPU's thread takes at once: a power of two. The rest of the schedule stays automatic.
    ///
    /// The body is compiled once for each of them, so a long one compiles sooner with fewer.
    pub fn unroll(self, points: usize) -> Self {
        Self { unroll: Some(points), ..self }
    }

    /// A block's threads across rows: a power of two. With `vector` it makes a block of 32 to 1024 threads.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// A block's threads along a row: a power of two, and at most 32 for a kernel that takes a [`Row`](crate::Row).
    pub fn vector(self, lanes: usize) -> Self {
        Self { vector: Some(lanes), ..self }
    }

    /// The points that a gang takes at a time: a length for each axis of the launch region.
    pub fn tile<const D: usize>(self, shape: [usize; D]) -> Self {
        Self { tile: Some(three_axes(shape, 1)), tile_rank: D, ..self }
    }

    /// How many sweeps a [`Stencil`](crate::Stencil) does in one pass over memory, from 1 to
    /// [`MAX_SWEEPS_PER_PASS`](Self::MAX_SWEEPS_PER_PASS). A thin block or the device may allow fewer. A launch ignores it.
    pub fn sweeps_per_pass(self, sweeps: usize) -> Self {
        Self { sweeps_per_pass: Some(sweeps), ..self }
    }

    /// The limit of [`sweeps_per_pass`](Self::sweeps_per_pass).
    pub const MAX_SWEEPS_PER_PASS: usize = MAX_DEPTH;

    /// Whether it leaves a single launch's tiles and blocks to be chosen.
    pub(crate) fn is_automatic(&self) -> bool {
        Self { sweeps_per_pass: None, unroll: None, ..*self } == Self::new()
    }

    pub(crate) fn check(&self, kernel: &str, rank: usize, has_rows: bool) -> Result<()> {
        let start = format_args!("the schedule of kernel `{kernel}` has");
        if let Some(gangs) = self.gangs.filter(|gangs| !(1..=MAX_GANGS).contains(gangs)) {
            invalid!("{start} {gangs} gangs; ask for 1 to {MAX_GANGS}");
        }
        if let Some(sweeps) = self.sweeps_per_pass.filter(|sweeps| !(1..=MAX_DEPTH).contains(sweeps)) {
            invalid!("{start} {sweeps} sweeps a pass; ask for 1 to {MAX_DEPTH}");
        }
        if let Some(points) = self.unroll.filter(|points| !points.is_power_of_two()) {
            invalid!("{start} {points} points to unroll; ask for a power of two");
        }
        let most_lanes = if has_rows { WARP } else { MAX_BLOCK };
        for (count, what, most) in [(self.workers, "workers", MAX_BLOCK), (self.vector, "vector lanes", most_lanes)] {
            if let Some(count) = count.filter(|count| !count.is_power_of_two() || *count > most) {
                invalid!("{start} {count} {what}; ask for a power of two, up to {most}");
            }
        }
        if let Some((workers, lanes)) = self.workers.zip(self.vector)
            && !(WARP..=MAX_BLOCK).contains(&(workers * lanes))
        {
            invalid!("{start} {workers} workers of {lanes} lanes; make their product {WARP} to {MAX_BLOCK}");
        }
        if self.tile.is_some_and(|tile| self.tile_rank != rank || tile.contains(&0)) {
            invalid!("{start} a tile that does not fit a {rank}-D region; give {rank} lengths, each at least 1");
        }
        Ok(())
    }
}

/// How a launch is spread over a device, as [`Queue::dispatch`](crate::Queue::dispatch) reports it.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct Dispatch {
    /// A GPU's blocks, or the pieces of work that the host's threads share out.
    pub gangs: usize,
    /// The points that a gang takes at a time, along planes, rows and columns.
    pub tile: [usize; 3],
    /// The host's instruction set, or `scalar` where a launch's rows are strided.
    pub simd: Option<&'static str>,
    /// What a GPU adds.
    pub block: Option<ThreadBlock>,
}

/// One block of a GPU kernel.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct ThreadBlock {
    /// Its threads.
    pub threads: usize,
    /// The threads that share one point.
    pub team: usize,
    /// The registers of each thread.
    pub registers: usize,
    /// The bytes of each thread that did not fit in registers: spills, and arrays indexed at run time.
    pub spilled_bytes: usize,
    /// The share of a multiprocessor's thread slots that such blocks can fill.
    pub occupancy: f64,
}

impl fmt::Display for Dispatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.tile.iter().position(|&length| length != 1).unwrap_or(2);
        let tile = self.tile[first..].iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        match (self.block, self.simd) {
            (Some(block), _) => {
                let team = if block.team > 1 { format!(" in teams of {}", block.team) } else { String::new() };
                write!(formatter, "grid {}, block {}{team}, tile {tile}", self.gangs, block.threads)?;
                if block.registers > 0 {
                    let (registers, spilled, occupancy) =
                        (block.registers, block.spilled_bytes, 100.0 * block.occupancy);
                    write!(formatter, ", {registers} registers, {spilled} B spills, {occupancy:.0}% occupancy")?;
                }
                Ok(())
            }
            (None, Some(simd)) => write!(formatter, "gangs {}, tile {tile}, SIMD {simd}", self.gangs),
            (None, None) => write!(formatter, "-"),
        }
    }
}
