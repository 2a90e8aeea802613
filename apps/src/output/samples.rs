//! The points of a field that its image shows.

use std::io;

use ndarray::Array2;

use super::request::Slice;
use super::solution::Solution;

/// An image reads no more points than this along an axis.
const MAX_SAMPLES: usize = 1024;

/// Picks its points out of a field that is on its way to a file, so that they leave a GPU once.
pub struct Samples {
    pub slice: Option<Slice>,
    /// The axes that run down and across the image.
    pub axes: [usize; 2],
    /// Points from one sample to the next, along each axis of the field.
    pub steps: Vec<usize>,
    counts: [usize; 2],
    /// In the field's C order: the first sample, and the distances to the next one down and across.
    first: usize,
    distances: [usize; 2],
    values: Vec<f64>,
    offered: usize,
}

impl Samples {
    pub fn new(shape: &[usize], slice: Option<Slice>) -> Self {
        let axes = match slice.map(|slice| slice.axis) {
            Some(0) => [1, 2],
            Some(1) => [0, 2],
            _ => [0, 1],
        };
        let steps: Vec<usize> = shape.iter().map(|points| points.div_ceil(MAX_SAMPLES)).collect();
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
        Self {
            counts: axes.map(|axis| shape[axis].div_ceil(steps[axis])),
            first: slice.map_or(0, |slice| slice.index * stride(slice.axis)),
            distances: axes.map(|axis| steps[axis] * stride(axis)),
            values: vec![],
            offered: 0,
            slice,
            axes,
            steps,
        }
    }

    /// Looks through the field's next values in C order.
    pub fn offer(&mut self, block: &[f64]) {
        let ([rows, columns], [down, across]) = (self.counts, self.distances);
        let places =
            (self.values.len()..rows * columns).map(|n| self.first + n / columns * down + n % columns * across);
        self.values.extend(places.map_while(|place| block.get(place - self.offered)));
        self.offered += block.len();
    }

    /// The samples, fetched from `solution` unless all have been offered.
    pub fn finish(self, solution: &Solution) -> io::Result<Array2<f64>> {
        Array2::from_shape_vec(self.counts, self.values)
            .or_else(|_| solution.sample(self.slice, &self.steps, self.counts))
    }
}
