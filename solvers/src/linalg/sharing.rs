//! How a launch's points share the rows of a matrix, where a point for each row would not do.

use super::Csr;
use crate::Result;
use oxsolve_kernels::{Call, Field, Plain, Queue, Schedule, device};

/// A row has at most so many lanes, and more than a warp's only while the GPU has fewer than so many threads.
const WARP: usize = 32;
const MOST_LANES: usize = 256;
const BUSY_THREADS: usize = 1 << 18;
/// The tables of all runs have at most so many slots for each entry of the matrix, or else this many in all.
const SLOTS_AN_ENTRY: usize = 2;
const FEW_SLOTS: usize = 1 << 22;
/// With more than one run, a thread that is held up delays the others less.
const RUNS_A_THREAD: usize = 2;

/// On a GPU several adjacent points take turns along a row, so that their loads are adjacent. On the host one has it all.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Lanes {
    shift: u32,
}

#[device]
impl Lanes {
    pub fn count(self) -> usize {
        1 << self.shift
    }

    pub fn row_and_lane(self, point: usize) -> (usize, usize) {
        (point >> self.shift, point & (self.count() - 1))
    }
}

impl Lanes {
    /// For so many `rows`, with so many `entries` in all.
    pub fn new(queue: &Queue, rows: usize, entries: usize) -> Self {
        let most = if queue.tuning().is_gpu() { (BUSY_THREADS / rows.max(1)).clamp(WARP, MOST_LANES) } else { 1 };
        Self { shift: (entries * 3 / 2 / rows.max(1)).clamp(1, most).ilog2() }
    }

    pub fn points(self, rows: usize) -> usize {
        rows << self.shift
    }
}

/// On the host a point takes a long run of rows, and has a table as wide as a matrix to itself.
pub struct Runs {
    pub count: usize,
    pub length: usize,
}

impl Runs {
    /// For the rows of `a`, and tables of this `width`.
    pub fn new(a: &Csr, width: usize) -> Self {
        let affordable = FEW_SLOTS.max(SLOTS_AN_ENTRY * a.entries()) / width.max(1);
        let count = (RUNS_A_THREAD * a.queue().device().threads).min(affordable).min(a.rows()).max(1);
        Self { count, length: a.rows().div_ceil(count) }
    }

    /// A line of zeroes for each run.
    pub fn tables<E: Plain>(&self, queue: &Queue, length: usize) -> Result<Field<E, 2>> {
        Ok(Field::zeros(queue, [self.count, length.max(1)], 0)?)
    }

    pub fn launch(&self, queue: &Queue, call: Call) -> Result<()> {
        Ok(queue.launch(self.count, call.with(Schedule::new().tile([1])))?)
    }
}
