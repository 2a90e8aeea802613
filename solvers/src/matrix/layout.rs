//! Choosing how to hold the bulk of a matrix, from its row lengths.

use super::operator::{Pair, TOGETHER};
use super::rowwise::{MOST_RESIDENT, Rowwise};
use super::sliced::{ON_GPU, ON_HOST, Sliced, Slicing};
use super::split::Split;
use crate::linalg::DistributedCsr;
use crate::support::{Result, Slot, refuse};
use oxsolve_kernels::{Buffer, Launch, Real, kernel};

const MAX_LANES: usize = 32;
/// With fewer, a team spends more on merging and idle lanes than it gains from adjacent loads.
const ENTRIES_A_LANE: usize = 8;
/// A GPU needs about this many threads to hide its latency.
const BUSY_THREADS: usize = 1 << 17;
/// A row that gives a lane more entries than this, and is several times the mean, would hold up its warp or slice.
const LONGEST_A_LANE: usize = 32;
const LONGEST_IN_MEANS: usize = 4;
/// Among rows on the host, only one that would hold up a thread is long.
const LONGEST_ON_HOST: usize = 1 << 14;
/// Slices are the faster until their padding comes to about this share of the entries.
const MOST_PADDING: f64 = 0.7;
/// On the host it is also kept to about the memory of a solver's vectors, or else to a few megabytes.
const PADDING_A_ROW: usize = 6;
const SMALL_PADDING: usize = 1 << 19;
/// Slices need this many rows to fill a GPU.
const LEAST_SLICED_ROWS: usize = 1 << 15;

/// How a [`Matrix`](super::Matrix) holds the bulk of its rows. It changes only the speed and the rounding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Row after row, as in CSR.
    Rows {
        /// The threads of a GPU that share a row: 1, 2, 4, 8, 16 or 32.
        lanes: usize,
    },
    /// Sliced ELLPACK: 32 rows at a time on a GPU, and 8 on the host, are padded to one length and stored by columns.
    /// It suits rows of like length, and on a GPU many of them.
    Sliced,
}

pub enum Bulk<T> {
    Narrow(Rowwise<T, u32>),
    Wide(Rowwise<T, u64>),
    Warps(Sliced<T, ON_GPU>),
    Lanes(Sliced<T, ON_HOST>),
}

#[kernel]
fn interleave<T: Real>(together: &mut [T; TOGETHER], x: [&T; TOGETHER]) {
    *together = std::array::from_fn(|vector| *x[vector]);
}

impl<T: Real> Bulk<T> {
    /// Stores where the entries are, and returns which it has taken.
    pub fn new(a: &DistributedCsr, wanted: Option<Layout>) -> Result<(Self, Split<'_>)> {
        let (is_gpu, rows, mean) = (a.rows.queue().tuning().is_gpu(), a.rows.rows(), a.rows.mean_length());
        let longest = |lanes: usize| (lanes * LONGEST_A_LANE).max(LONGEST_IN_MEANS * mean);
        let fills_gpu = rows >= LEAST_SLICED_ROWS && (rows > MOST_RESIDENT[0] || a.rows.entries() > MOST_RESIDENT[1]);
        if wanted == Some(Layout::Sliced) || wanted.is_none() && (fills_gpu || !is_gpu) {
            let split = Split::new(a, longest(1))?;
            let suits = |stored: usize| {
                let padding = stored - split.entries;
                let fits = is_gpu || padding <= SMALL_PADDING.max(PADDING_A_ROW * rows);
                wanted.is_some() || fits && padding as f64 <= MOST_PADDING * split.entries as f64
            };
            if is_gpu && let Some(slicing) = Some(Slicing::new(&split)?).filter(|it| suits(it.stored)) {
                return Ok((Self::Warps(Sliced::new(&split, slicing)?), split));
            } else if !is_gpu && let Some(slicing) = Some(Slicing::new(&split)?).filter(|it| suits(it.stored)) {
                return Ok((Self::Lanes(Sliced::new(&split, slicing)?), split));
            }
        }
        let lanes = match wanted {
            Some(Layout::Rows { lanes }) => lanes,
            _ if is_gpu => lanes_for(rows, mean),
            _ => 1,
        };
        if !lanes.is_power_of_two() || lanes > MAX_LANES {
            refuse!("layout", "a row cannot have {lanes} lanes; ask for a power of two, up to {MAX_LANES}");
        }
        let split = Split::new(a, if is_gpu { longest(lanes) } else { LONGEST_ON_HOST })?;
        let bulk = match u32::try_from(split.entries) {
            Ok(_) => Self::Narrow(Rowwise::new(&split, lanes)?),
            Err(_) => Self::Wide(Rowwise::new(&split, lanes)?),
        };
        Ok((bulk, split))
    }

    pub fn layout(&self) -> Layout {
        match self {
            Self::Narrow(Rowwise { lanes, .. }) | Self::Wide(Rowwise { lanes, .. }) => Layout::Rows { lanes: *lanes },
            Self::Warps(_) | Self::Lanes(_) => Layout::Sliced,
        }
    }

    pub fn fill(&mut self, split: &Split) -> Result<()> {
        match self {
            Self::Narrow(bulk) => bulk.fill(split),
            Self::Wide(bulk) => bulk.fill(split),
            Self::Warps(bulk) => bulk.fill(split),
            Self::Lanes(bulk) => bulk.fill(split),
        }
    }

    /// Whether it is multiplied in two parts, each with its own share of the dot product.
    pub fn has_two_parts(&self) -> bool {
        matches!(self, Self::Lanes(_))
    }

    /// The launches of `y = A x`, and with a `dot`, of `xᵀy` too. Rows are summed in `S`. A second part's share of the
    /// dot product goes to `spare`.
    pub fn product<S: Real>(
        &self,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Option<Slot>,
        spare: Slot,
    ) -> Result<Vec<Launch>> {
        Ok(match self {
            Self::Narrow(rows) => vec![rows.product(x, y, dot)?],
            Self::Wide(rows) => vec![rows.product(x, y, dot)?],
            Self::Warps(slices) => vec![slices.by_rows(0, x, y, dot)?],
            // With no rows left over, their share of the dot product stays zero.
            Self::Lanes(slices) if x.len().is_multiple_of(ON_HOST) => vec![slices.by_slices(x, y, spare)?],
            Self::Lanes(slices) => {
                vec![slices.by_slices(x, y, spare)?, slices.by_rows(x.len() / ON_HOST * ON_HOST, x, y, dot)?]
            }
        })
    }

    /// The launches of several products that share one read of the matrix. The vectors are first interleaved in `x`, so that
    /// they also share each gather.
    pub fn products(&self, pairs: &mut [Pair<T>; TOGETHER], x: &mut Buffer<T>) -> Result<Vec<Launch>> {
        let (count, given) = (pairs[0].0.len(), pairs.each_ref().map(|pair| pair.0));
        let mut launches = vec![Launch::new(count, interleave(x.view_mut().chunked()?, given))?];
        let mut y = pairs.each_mut().map(|pair| &mut *pair.1);
        match self {
            Self::Narrow(rows) => launches.push(rows.products(x, y)?),
            Self::Wide(rows) => launches.push(rows.products(x, y)?),
            Self::Warps(slices) => launches.push(slices.by_rows_together(0, x, y)?),
            Self::Lanes(slices) => {
                launches.push(slices.by_slices_together(x, y.each_mut().map(|y| &mut **y))?);
                launches.push(slices.by_rows_together(count / ON_HOST * ON_HOST, x, y)?);
            }
        }
        Ok(launches)
    }
}

/// A small matrix gets more than its rows' length asks for, since its product is a wait for one row's loads.
pub fn lanes_for(rows: usize, mean_length: usize) -> usize {
    let to_fill_the_gpu = (BUSY_THREADS / rows.max(1)).min(mean_length / 2);
    (mean_length / ENTRIES_A_LANE).max(to_fill_the_gpu).min(MAX_LANES).next_power_of_two()
}
