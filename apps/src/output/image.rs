//! Gathers what `output.image` shows: a plane of the field, or the history of the residual.

use std::io::{self, Write};

use ndarray::{Array2, ShapeBuilder};

use super::history::History;
use super::solution::Solution;
use crate::model::{Goal, Layout, Slice, Summary};
use crate::plot::{self, Curve, HeatMap, Panel, Residuals, Side};

/// An image reads no more points than this along an axis.
const MAX_SAMPLES: usize = 1024;

/// See [`Solver::regions_at`](crate::app::Solver::regions_at).
pub type RegionsAt<'a> = &'a dyn Fn(&[&[f64]]) -> io::Result<Vec<u16>>;

/// Picks its points out of a field that is on its way to a file, so that they leave a GPU once.
pub struct Samples {
    slice: Option<Slice>,
    /// The two axes of the field that lie in the plane, in order.
    axes: [usize; 2],
    /// Points from one sample to the next, along each axis of the field.
    steps: Vec<usize>,
    counts: [usize; 2],
    /// In the field's C order: the first sample, and the distances to the next one along each of `axes`.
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

    /// Looks through the field's next values in C order. If some never come, the image fetches all of its points.
    pub fn offer(&mut self, block: &[f64]) {
        let ([rows, columns], [down, across]) = (self.counts, self.distances);
        let places =
            (self.values.len()..rows * columns).map(|n| self.first + n / columns * down + n % columns * across);
        self.values.extend(places.map_while(|place| block.get(place - self.offered)));
        self.offered += block.len();
    }
}

/// The time or the iteration that a run has reached.
fn moment(summary: &Summary) -> String {
    summary.result["time"]
        .as_f64()
        .map_or(format!("Iteration {}", summary.iterations), |time| format!("Time {}", plot::label(time, 6, time)))
}

/// Draws a field of one axis as a curve, which is thinned as it is read.
pub fn write_profile(out: impl Write, field: &Solution, layout: &Layout, summary: &Summary) -> io::Result<()> {
    let (geometry, mut cells, mut points) = (layout.geometry.as_ref().expect("only a grid has a profile"), 0.., vec![]);
    field.for_each_block(&mut |values| {
        let block: Vec<_> =
            values.iter().zip(&mut cells).map(|(&value, cell)| [geometry.centre(0, cell), value]).collect();
        points.extend(plot::envelope(&block, layout.shape[0] as u64));
        Ok(())
    })?;
    let curves = vec![Curve { name: String::new(), points }];
    plot::write_panels(
        out,
        &moment(summary),
        &[Panel { x_label: geometry.axis_names[0].into(), y_label: layout.name.into(), curves }],
    )
}

/// Draws a plane with the outlines of its regions, as seen from the front, the top or the right, whichever faces it.
///
/// Rows run down, so the edge `top` is at the top. Seen from the top, `front` is at the bottom, so planes run up.
pub fn write_heat_map(
    out: impl Write,
    field: &Solution,
    layout: &Layout,
    samples: Samples,
    regions_at: RegionsAt,
    summary: &Summary,
) -> io::Result<()> {
    let geometry = layout.geometry.as_ref().expect("only a grid has a heat map");
    let (Samples { slice, axes, steps, counts, values, .. }, rows) = (samples, layout.shape.len() - 2);
    let side = |axis: usize| Side {
        name: geometry.axis_names[axis],
        faces: geometry.faces(axis, layout.shape[axis]),
        step: steps[axis],
    };
    // They are fetched only now, unless all have been offered.
    let mut values = Array2::from_shape_vec(counts, values).or_else(|_| field.sample(slice, &steps, counts))?;
    let [mut vertical, mut horizontal] = axes;
    if horizontal == rows {
        (vertical, horizontal, values) = (horizontal, vertical, values.reversed_axes());
    }
    let place = slice.map(|Slice { axis, index }| format!(", {}", side(axis).describe(index)));
    let map = HeatMap {
        title: format!("{}{}", moment(summary), place.unwrap_or_default()),
        quantity: layout.name,
        vertical: side(vertical),
        horizontal: side(horizontal),
        runs_down: vertical == rows,
        samples: values.view(),
    };
    // Each pixel's region, from a lattice whose axes are the field's.
    let (pixels, across) = (map.places(), slice.map(|slice| [geometry.centre(slice.axis, slice.index)]));
    let places = |axis| {
        if axis == vertical {
            &pixels[0][..]
        } else if axis == horizontal {
            &pixels[1]
        } else {
            across.as_slice().as_flattened()
        }
    };
    let regions = regions_at(&Vec::from_iter((0..layout.shape.len()).map(places)))?;
    let shape = pixels.each_ref().map(Vec::len).set_f(vertical > horizontal);
    map.write_png(out, Array2::from_shape_vec(shape, regions).ok())
}

/// Draws the whole history, which is thinned as it is read, and the residual that was recomputed at its end.
pub fn write_residuals(out: impl Write, history: &History, goal: Goal, summary: &Summary) -> io::Result<()> {
    let (count, mut iterations, mut points) = (history.count(), 1_u64.., Vec::new());
    history.for_each_block(&mut |values| {
        let block: Vec<_> = values.iter().zip(&mut iterations).map(|(&value, at)| [at as f64, value]).collect();
        points.extend(plot::envelope(&block, count));
        Ok(())
    })?;
    let Goal { quantity_in_words: quantity, tolerance, .. } = goal;
    let recomputed = summary.result[goal.quantity].as_f64();
    Residuals { title: &summary.title(), quantity, points: &points, tolerance, recomputed }.write_png(out)
}
