//! Choosing how to hold the bulk of a matrix, from its row lengths.

use super::own_rows::OwnRows;
use super::rowwise::Rowwise;
use super::sliced::{self, Sliced};
use crate::Result;
use crate::error::refuse;
use oxsolve_kernels::{Buffer, Queue, Real, Script, ViewMut};
use sprs::SpIndex;

const MAX_LANES: usize = 32;
/// With fewer, a team spends more on merging and idle lanes than it gains from adjacent loads.
const ENTRIES_A_LANE: usize = 8;
/// A GPU needs about this many threads to hide its latency.
const BUSY_THREADS: usize = 1 << 17;
/// A row that gives a lane more entries than this, and is several times the mean, would hold up its warp.
const LONGEST_A_LANE: usize = 32;
const LONGEST_IN_MEANS: usize = 4;
/// On the host only a row that would hold up a thread is long.
const LONGEST_ON_HOST: usize = 1 << 14;
/// Slices are the faster until their padding comes to this share of the entries.
const MOST_PADDING: f64 = 0.25;

/// How a [`Matrix`](super::Matrix) holds the bulk of its rows. It changes only the speed and the rounding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Row after row, as in CSR.
    Rows {
        /// The threads of a GPU that share a row: 1, 2, 4, 8, 16 or 32.
        lanes: usize,
    },
    /// Slices of 32 rows, each padded to its longest and stored by columns, as in sliced ELLPACK. It suits a GPU,
    /// and many rows of like length.
    Sliced,
}

pub enum Bulk<T> {
    Narrow(Rowwise<T, u32>),
    Wide(Rowwise<T, u64>),
    Sliced(Sliced<T>),
}

/// Runs the same code on whichever layout it is.
macro_rules! each {
    ($bulk:expr, $layout:ident => $work:expr) => {
        match $bulk {
            Bulk::Narrow($layout) => $work,
            Bulk::Wide($layout) => $work,
            Bulk::Sliced($layout) => $work,
        }
    };
}

impl<T: Real> Bulk<T> {
    /// Stores where the entries are. It also returns the length of the longest row that it takes.
    pub fn new<I: SpIndex, P: SpIndex>(
        queue: &Queue,
        rows: &OwnRows<T, I, P>,
        wanted: Option<Layout>,
    ) -> Result<(Self, usize)> {
        let (is_gpu, mean) = (queue.device().separate_memory, rows.nonzeros().div_ceil(rows.count().max(1)));
        let longest = |lanes: usize| (lanes * LONGEST_A_LANE).max(LONGEST_IN_MEANS * mean);
        let entries = |longest: usize| rows.iter().map(|row| row.short(longest).len()).sum::<usize>();
        let suits_slices = || {
            let (padded, entries) = (sliced::padded_entries(rows, longest(1)), entries(longest(1)));
            rows.count() >= BUSY_THREADS && padded as f64 <= entries as f64 * (1.0 + MOST_PADDING)
        };
        let layout = wanted.unwrap_or_else(|| match is_gpu {
            true if suits_slices() => Layout::Sliced,
            true => Layout::Rows { lanes: lanes_for(rows.count(), mean) },
            false => Layout::Rows { lanes: 1 },
        });
        let Layout::Rows { lanes } = layout else {
            return Ok((Self::Sliced(Sliced::new(queue, rows, longest(1))?), longest(1)));
        };
        if !lanes.is_power_of_two() || lanes > MAX_LANES {
            return refuse(
                "layout",
                format!("a row cannot have {lanes} lanes; ask for a power of two, up to {MAX_LANES}"),
            );
        }
        let longest = if is_gpu { longest(lanes) } else { LONGEST_ON_HOST };
        let bulk = match u32::try_from(rows.nonzeros()) {
            Ok(_) => Self::Narrow(Rowwise::new(queue, rows, longest, lanes)?),
            Err(_) => Self::Wide(Rowwise::new(queue, rows, longest, lanes)?),
        };
        Ok((bulk, longest))
    }

    pub fn layout(&self) -> Layout {
        each!(self, bulk => bulk.layout())
    }

    pub fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>, longest: usize) -> Result<()> {
        each!(self, bulk => bulk.fill(rows, longest))
    }

    /// Adds `y = A x` to the script, and with a `dot`, `xᵀy` too.
    pub fn multiply(
        &self,
        x: &Buffer<T>,
        y: &mut Buffer<T>,
        dot: Option<ViewMut<f64, 1>>,
        script: &mut Script,
    ) -> Result<()> {
        each!(self, bulk => bulk.multiply(x, y, dot, script))
    }
}

/// A small matrix gets more than its rows' length asks for, since its product is a wait for one row's loads.
pub fn lanes_for(rows: usize, mean_length: usize) -> usize {
    let to_fill_the_gpu = (BUSY_THREADS / rows.max(1)).min(mean_length / 2);
    (mean_length / ENTRIES_A_LANE).max(to_fill_the_gpu).min(MAX_LANES).next_power_of_two()
}
