//! Which rank holds which points.

use crate::error::invalid;
use crate::{Region, Result};

/// A grid cut along its first axis into one slab a rank. The slabs differ by at most one layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition<const D: usize> {
    whole: Region<D>,
    ranks: usize,
}

impl<const D: usize> Partition<D> {
    /// Splits a grid of `shape` points.
    ///
    /// # Errors
    /// If some rank would get no points.
    pub fn new(shape: [usize; D], ranks: usize) -> Result<Self> {
        let whole = Region::from(shape);
        if whole.is_empty() {
            invalid!("the grid {shape:?} has no points; give every axis at least one");
        }
        if !(1..=shape[0]).contains(&ranks) {
            invalid!("the grid {shape:?} cannot be split among {ranks} ranks; use 1 to {}", shape[0]);
        }
        Ok(Self { whole, ranks })
    }

    /// The shape of the whole grid.
    pub fn shape(&self) -> [usize; D] {
        self.whole.shape()
    }

    /// How many blocks lie along each axis.
    pub fn ranks_per_axis(&self) -> [usize; D] {
        std::array::from_fn(|axis| if axis == 0 { self.ranks } else { 1 })
    }

    /// The points of a rank. Rank zero has a largest block, and the last rank a smallest.
    pub fn block(&self, rank: usize) -> Region<D> {
        let layers = self.shape()[0];
        let start = |rank: usize| rank.min(self.ranks) * (layers / self.ranks) + rank.min(layers % self.ranks);
        self.whole.along(0, start(rank)..start(rank.saturating_add(1)))
    }
}
