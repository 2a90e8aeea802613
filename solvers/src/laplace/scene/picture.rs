//! Where the regions lie among the pixels of a picture.

use super::parts::solid_of;
use super::tables::dot;
use super::{in_three, strides_of};
use crate::laplace::Problem;
use crate::laplace::links::place;
use crate::support::Result;
use oxsolve_kernels::Region as Block;
use std::array::from_fn;

impl<const D: usize> Problem<'_, D> {
    /// For a picture: the number, from one, of the last region at each point of a lattice, or zero. They are in C order.
    ///
    /// `places` has the rising coordinates of the points along each axis.
    pub fn regions_at(&self, places: [&[f64]; D]) -> Result<Vec<u16>> {
        let (axes, shape) = (self.axes(), places.map(<[f64]>::len));
        let (mut numbers, strides) = (vec![0; Block::from(shape).len()], strides_of(shape));
        for (number, region) in (1..).zip(&self.regions) {
            let ([low, high], solid) = (region.shape.bounds(), solid_of(&region.shape));
            let within = Block::<D>::from(from_fn(|axis| {
                places[axis].partition_point(|&x| x < low[axis])..places[axis].partition_point(|&x| x <= high[axis])
            }));
            let cell_of = |at: [usize; D]| from_fn::<_, D, _>(|axis| axes[axis].cell_at(places[axis][at[axis]]));
            let (first, last) = (cell_of([0; D]), cell_of(shape.map(|count| count - 1)));
            let cells = Block::<D>::from(from_fn(|axis| first[axis]..last[axis] + 1));
            let image = region.shape.image().map(|image| image.read("region", self.size, cells)).transpose()?;
            for at in within.chunks(1).map(|point| point.start()) {
                let is_inside = match &image {
                    Some(values) => {
                        let cell = from_fn(|axis| cell_of(at)[axis] - first[axis]);
                        region.shape.is_marked_by(values[place(cell, cells.shape())])
                    }
                    None => solid.contains(in_three(from_fn::<_, D, _>(|axis| places[axis][at[axis]]), 0.0)),
                };
                if is_inside {
                    numbers[dot(at, strides)] = number;
                }
            }
        }
        Ok(numbers)
    }
}
