//! Turning regions into parts.

use super::tables::{Kind, Layers, Part, Solid};
use super::{Numbers, in_three};
use crate::laplace::mesh::{Axis, COINCIDENT};
use crate::laplace::region::axis_of;
use crate::laplace::{Conductivity, Fill, Problem, Shape};
use crate::support::Result;
use std::array::from_fn;

/// A flat box reaches this share of a cell to either side.
const SHEET: f64 = 1e-6;

/// The problem's own material, and then its regions. None has a power yet, and a perfect conductor's `k` is infinite.
pub fn of<const D: usize>(problem: &Problem<D>, axes: &[Axis; D], numbers: &mut Numbers) -> Result<Vec<Part>> {
    let mut joints = vec![vec![]; problem.regions.len()];
    for (number, [one, other]) in problem.joints()?.into_iter().enumerate() {
        for (own, other) in [(one, other), (other, one)] {
            joints[own].extend([other as f64 + 1.0, problem.contacts[number].resistance, number as f64]);
        }
    }
    let mut parts = vec![made_of::<D>(Some(&problem.conductivity), numbers)];
    for ((number, region), joints) in (1..).zip(&problem.regions).zip(joints) {
        let (kind, film) = match region.fill {
            Fill::Fixed(_) => (Kind::Fixed, 0.0),
            Fill::Fluid { h, .. } => (Kind::Fluid, h.recip()),
            Fill::Void => (Kind::Void, 0.0),
            Fill::Unchanged | Fill::Solid | Fill::Heated(_) => (Kind::Solid, 0.0),
        };
        let sets = |does: bool| if does { number } else { 0 };
        let layers = Layers {
            conductivity: sets(region.conductivity.is_some()),
            capacity: sets(region.capacity.is_some()),
            fill: sets(!matches!(region.fill, Fill::Unchanged | Fill::Solid)),
            top: sets(region.fill != Fill::Unchanged),
            body: sets(region.conductivity.is_some() || !joints.is_empty()),
            is_wanted: 0,
        };
        parts.push(Part {
            layers,
            kind,
            is_overlay: layers.body == 0 && matches!(region.fill, Fill::Unchanged | Fill::Heated(_)),
            solid: solid_of(&region.shape),
            contacts: numbers.push(joints, 3),
            capacity: region.capacity.unwrap_or(0.0),
            film,
            ..made_of::<D>(region.conductivity.as_ref(), numbers)
        });
    }
    for (number, axis) in axes.iter().enumerate() {
        align(&mut parts[1..], 3 - D + number, axis);
    }
    Ok(parts)
}

fn made_of<const D: usize>(conductivity: Option<&Conductivity>, numbers: &mut Numbers) -> Part {
    let Some(conductivity) = conductivity else { return Part::default() };
    let largest = from_fn::<_, D, _>(|axis| conductivity.extremes(axis).map_or(f64::INFINITY, |[_, largest]| largest));
    let points = conductivity.curve().into_iter().flat_map(|curve| curve.knots.iter().zip(&curve.values));
    let curve = numbers.push(points.flat_map(|(&knot, &value)| [knot, value]), 2);
    Part { conductivity: in_three(largest, largest[0]), curve, ..Part::default() }
}

pub fn solid_of<const D: usize>(shape: &Shape<D>) -> Solid {
    let ([low, high], endless) = (shape.bounds(), [f64::NEG_INFINITY, f64::INFINITY]);
    let bounds = Solid { low: in_three(low, endless[0]), high: in_three(high, endless[1]), ..Solid::default() };
    match shape {
        Shape::Sphere { center, radius } if D > 1 => {
            Solid { radius: *radius, origin: in_three(*center, 0.0), caps: endless, ..bounds }
        }
        Shape::Cylinder { from, to, radius } => {
            let (direction, length) = axis_of(from, to);
            // Its box has its flat ends then, and in a plane is all of it.
            let is_aligned = direction.iter().filter(|share| **share != 0.0).count() == 1;
            let (radius, caps) =
                if is_aligned { (if D == 3 { *radius } else { 0.0 }, endless) } else { (*radius, [0.0, length]) };
            Solid { radius, origin: in_three(*from, 0.0), direction: in_three(direction, 0.0), caps, ..bounds }
        }
        _ => bounds,
    }
}

/// Makes faces that differ only by rounding coincide, with each other and with the cells' planes and centres. A sliver
/// between two of them could be a gap.
fn align(parts: &mut [Part], number: usize, axis: &Axis) {
    let length = axis.plane(axis.cells);
    let faces = parts.iter_mut().flat_map(|Part { solid, .. }| [&mut solid.low[number], &mut solid.high[number]]);
    let mut faces: Vec<_> = faces.filter(|face| face.is_finite()).collect();
    faces.sort_by(|a, b| a.total_cmp(b));
    let mut last = f64::NAN;
    for face in faces {
        let cell = axis.cell_at(*face);
        let slack = COINCIDENT * axis.width(cell) + 1e-13 * length;
        let marks = [axis.plane(cell), axis.centre(cell), axis.plane(cell + 1), last];
        *face = marks.into_iter().find(|mark| (mark - *face).abs() <= slack).unwrap_or(*face);
        last = *face;
    }
    for Part { solid, layers, .. } in parts {
        if solid.low[number] == solid.high[number] && (layers.fill > 0 || layers.top == 0) {
            let reach = SHEET * axis.width(axis.cell_at(solid.low[number]));
            (solid.low[number], solid.high[number]) = (solid.low[number] - reach, solid.high[number] + reach);
        }
    }
}
