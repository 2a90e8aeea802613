//! The benchmark's sizes and data sets.

use crate::Result;
use crate::error::refuse;

/// The benchmark's named sizes, boundary included.
pub const SIZES: [(&str, [usize; 3]); 5] = [
    ("XS", [32, 32, 64]),
    ("S", [64, 64, 128]),
    ("M", [128, 128, 256]),
    ("L", [256, 256, 512]),
    ("XL", [512, 512, 1024]),
];

/// What the twelve coefficient arrays and the starting pressure hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Coefficients {
    /// The benchmark's own data: the same coefficients at every point.
    #[default]
    Standard,
    /// Different values at every point and in every array, so that a wrong neighbour or a swapped
    /// array changes the result. Each is exact in `f32`.
    Variable,
}

/// A grid and its data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// `[ni, nj, nk]`, with one fixed layer on every face. The last axis is contiguous.
    pub size: [usize; 3],
    /// The data set.
    pub coefficients: Coefficients,
}

impl Problem {
    /// The standard data on a grid of any size.
    pub fn new(size: [usize; 3]) -> Self {
        Self { size, coefficients: Coefficients::Standard }
    }

    /// The points that a sweep updates.
    ///
    /// # Errors
    /// If there are none.
    pub fn interior(&self) -> Result<[usize; 3]> {
        if self.size.iter().any(|&length| length < 3) {
            return refuse(
                "size",
                format!("{:?} has no points inside its boundary; give every axis at least 3", self.size),
            );
        }
        Ok(self.size.map(|length| length - 2))
    }

    /// The benchmark's count of floating-point operations in a sweep: 34 an interior point.
    pub fn flops_per_iteration(&self) -> f64 {
        self.size.iter().fold(34.0, |flops, length| flops * length.saturating_sub(2) as f64)
    }
}
