//! Turning a box with any three edges into LAMMPS's form, and its atoms with it.

use crate::md::system::{dot, norm2, plus, times};
use crate::md::{Atom, Bounds};
use crate::text::Parsed;
use oxsolve_kernels::small::Vector;

/// A cell made from angles has tilts of about 6e-17 of an edge, because that is the cosine of a rounded right angle.
const ROUNDING: f64 = 1e-15;

/// A box's edges, after any turn that puts a along x and b in the xy plane.
pub(super) struct Oriented {
    pub lengths: [f64; 3],
    pub tilt: [f64; 3],
    /// The new axes, and whether c was reversed to make the edges right-handed.
    turn: Option<([[f64; 3]; 3], bool)>,
}

impl Oriented {
    pub fn new(edges: [[f64; 3]; 3]) -> Parsed<Self> {
        let rounded =
            |edge: [f64; 3]| edge.map(|part| if part.abs() > ROUNDING * norm2(edge).sqrt() { part } else { 0.0 });
        let ([a, b, c], unit) = (edges.map(rounded), |vector| times(norm2(vector).sqrt().recip(), vector));
        if [a[1], a[2], b[2]] == [0.0; 3] && (a[0].min(b[1]).min(c[2]) >= 0.0 || [b[0], c[0], c[1]] == [0.0; 3]) {
            return Ok(Self { lengths: [a[0], b[1], c[2]], tilt: [b[0], c[0], c[1]], turn: None });
        }
        let x = unit(a);
        let y = unit(plus(b, -dot(b, x), x));
        let normal = Vector::new(x).cross(Vector::new(y));
        let axes = [x, y, [normal[0], normal[1], normal[2]]];
        if !axes.as_flattened().iter().all(|part| part.is_finite()) {
            return Err("the box's first two edges span no plane; correct them".into());
        }
        let is_reversed = dot(c, axes[2]) < 0.0;
        let [a, b, c] = [a, b, times(if is_reversed { -1.0 } else { 1.0 }, c)]
            .map(|edge| rounded(axes.map(|axis| dot(axis, edge))));
        Ok(Self { lengths: [a[0], b[1], c[2]], tilt: [b[0], c[0], c[1]], turn: Some((axes, is_reversed)) })
    }

    /// Turns the atoms of a box about its corner.
    pub fn turn(&self, bounds: &Bounds, atoms: &mut [Atom], remarks: &mut Vec<String>) {
        let Some((axes, is_reversed)) = self.turn else { return };
        for Atom { position, velocity, image, .. } in atoms {
            *position = plus(bounds.low, 1.0, axes.map(|axis| dot(axis, plus(*position, -1.0, bounds.low))));
            *velocity = axes.map(|axis| dot(axis, *velocity));
            image[2] = if is_reversed { image[2].saturating_neg() } else { image[2] };
        }
        remarks.push("the system is turned so that its first edge lies along x and its second in the xy plane, and so are all results".into());
    }
}
