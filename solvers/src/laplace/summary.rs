//! The figures that describe a temperature field.

use super::kernels::{difference, find, residual, statistics};
use super::setup::layer;
use crate::Result;
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Field, Max, Min, Real, Sum, View};

/// The state of a whole grid, over all ranks.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Summary<const D: usize> {
    /// `‖b − A T‖₂ / ‖b‖₂`, with the source and the edge values in `b`. If `b` is zero, the starting
    /// field's residual stands in for it.
    pub relative_residual: f64,
    /// The sum of the interior temperatures.
    pub sum: f64,
    /// The lowest of them.
    pub min: f64,
    /// The highest of them.
    pub max: f64,
    /// The index, from zero, of the first point in C order that has the highest.
    pub max_at: [usize; D],
    /// The heat that flows in through each edge, at unit conductivity, in the order of the problem's edges.
    pub heat_flow: [[f64; 2]; D],
}

impl<const D: usize> Summary<D> {
    pub(super) fn new<T: Real>(
        field: &Field<T, D>,
        domain: &Domain<D>,
        spacing: [f64; D],
        relative_residual: f64,
    ) -> Result<Self> {
        let (queue, size) = (field.queue(), domain.partition().shape());
        let (mut sum, mut min, mut max) = (queue.scalar(0.0)?, queue.scalar(0.0)?, queue.scalar(0.0)?);
        queue.launch(domain.interior(), statistics(field, &mut sum, &mut min, &mut max))?;
        let max = domain.reduce::<Max<f64>>(max.read()?)?;

        let mut first = queue.scalar(0)?;
        queue.launch(domain.interior(), find(field, size, T::of(max), &mut first))?;
        let mut place = domain.reduce::<Min<usize>>(first.read()?)?;
        let mut max_at = [0; D];
        for axis in (0..D).rev() {
            (place, max_at[axis]) = (place / size[axis], place % size[axis]);
        }
        Ok(Self {
            relative_residual,
            sum: domain.reduce::<Sum<f64>>(sum.read()?)?,
            min: domain.reduce::<Min<f64>>(min.read()?)?,
            max,
            max_at,
            heat_flow: heat_flow(field, domain, spacing)?,
        })
    }
}

fn heat_flow<T: Real, const D: usize>(
    field: &Field<T, D>,
    domain: &Domain<D>,
    spacing: [f64; D],
) -> Result<[[f64; 2]; D]> {
    let (queue, block) = (field.queue(), field.shape());
    let mut total = queue.scalar(0.0)?;
    let mut flows = [[0.0; 2]; D];
    for (axis, flows) in flows.iter_mut().enumerate() {
        let area: f64 = (0..D).filter(|&other| other != axis).map(|other| spacing[other]).product();
        let points = |index| field.view().with_halo().slice(layer(block, axis, index));
        for (side, (outside, inside)) in [(0, 1), (block[axis] + 1, block[axis])].into_iter().enumerate() {
            let (outside, inside) = (points(outside)?, points(inside)?);
            queue.launch(inside.interior(), difference(outside, inside, &mut total))?;
            let mine = if domain.touches(axis)[side] { total.read()? } else { 0.0 };
            flows[side] = domain.reduce::<Sum<f64>>(mine)? * (area / spacing[axis]);
        }
    }
    Ok(flows)
}

/// The 2-norm of what a sweep would add to `field`.
pub(super) fn residual_norm<T: Real, const D: usize>(
    field: &Field<T, D>,
    heating: &View<T, D>,
    weights: [f64; D],
    domain: &Domain<D>,
) -> Result<f64> {
    let queue = field.queue();
    let (mut largest, mut squares) = (queue.scalar(0.0)?, queue.scalar(0.0)?);
    let mut measure = |scale: f64| -> Result<(f64, f64)> {
        queue.launch(domain.interior(), residual(field, heating, weights, scale, &mut largest, &mut squares))?;
        let norm = domain.reduce::<Sum<f64>>(squares.read()?)?.sqrt() / scale;
        Ok((domain.reduce::<Max<f64>>(largest.read()?)?, norm))
    };
    // Far from one, squares overflow or vanish.
    Ok(match measure(1.0)? {
        (largest, _) if largest > 1e120 => measure(1e-200)?.1,
        (largest, _) if largest > 0.0 && largest < 1e-120 => measure(1e200)?.1,
        (_, norm) => norm,
    })
}
