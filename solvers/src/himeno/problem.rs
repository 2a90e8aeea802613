//! The benchmark's sizes and data sets.

use crate::support::{Data, Result, refuse, representable};
use oxsolve_kernels::Real;
use oxsolve_kernels::comm::OneProcess;

/// The benchmark's named sizes, boundary included.
pub const SIZES: &[(&str, [usize; 3])] = &[
    ("XS", [32, 32, 64]),
    ("S", [64, 64, 128]),
    ("M", [128, 128, 256]),
    ("L", [256, 256, 512]),
    ("XL", [512, 512, 1024]),
];

/// The benchmark's names for the twelve coefficient arrays and the pressure.
pub const ARRAYS: [&str; 13] = ["a0", "a1", "a2", "a3", "b0", "b1", "b2", "c0", "c1", "c2", "wrk1", "bnd", "p"];

/// What the twelve coefficient arrays and the starting pressure hold.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Coefficients<'a> {
    /// The benchmark's own data: the same coefficients at every point.
    #[default]
    Standard,
    /// Different values at every point and in every array, so that a wrong neighbour or a swapped
    /// array changes the result. Each is exact in `f32`.
    Variable,
    /// Your own, in the order of [`ARRAYS`]. An array has the problem's size, boundary included.
    Given(Box<[Data<'a>; ARRAYS.len()]>),
}

/// A grid and its data.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem<'a> {
    /// `[ni, nj, nk]`, with one fixed layer on every face. The last axis is contiguous.
    pub size: [usize; 3],
    /// The data set.
    pub coefficients: Coefficients<'a>,
}

impl Problem<'_> {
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
            refuse!("size", "{:?} has no points inside its boundary; give every axis at least 3", self.size);
        }
        Ok(self.size.map(|length| length - 2))
    }

    /// Finds whatever [`Himeno::new`](super::Himeno::new) would refuse in precision `T`, short of memory. It
    /// reads every array once, a block at a time.
    pub fn check<T: Real>(&self) -> Result<()> {
        self.interior()?;
        let Coefficients::Given(arrays) = &self.coefficients else { return Ok(()) };
        let mut named = ARRAYS.into_iter().zip(arrays.iter());
        named.try_for_each(|(name, data)| {
            representable::<T>(name, data.statistics(name, self.size, &OneProcess)?.largest())
        })
    }

    /// The benchmark's count of floating-point operations in a sweep: 34 an interior point.
    pub fn flops_per_iteration(&self) -> f64 {
        self.size.iter().fold(34.0, |flops, length| flops * length.saturating_sub(2) as f64)
    }
}
