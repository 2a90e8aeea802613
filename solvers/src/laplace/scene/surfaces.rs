//! What an edge's condition makes of the path that leads to its face.

use super::cells::Cell;
use super::rays::Path;
use super::tables::{Atlas, FLUX, dot};
use crate::laplace::edge::Beyond;
use oxsolve_kernels::{Plain, Table, device};

/// In W/m²K⁴.
const STEFAN_BOLTZMANN: f64 = 5.670_374_419e-8;
const MOST_NEWTON_STEPS: usize = 200;

/// The path's inner end gains `link (ambient − T) + inflow`.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Surface {
    pub link: f64,
    pub ambient: f64,
    pub inflow: f64,
}

/// What a unit of a black body emits. Below absolute zero it goes on falling, so that every iterate has a solution.
#[device]
fn emitted(absolute: f64) -> f64 {
    STEFAN_BOLTZMANN * absolute * absolute.abs().powi(3)
}

/// Radiation is linearised at the face's temperature when the path's inner end is at `inner`, as Newton's method has it.
#[device]
#[inline(never)]
pub fn surface(
    atlas: &Atlas,
    numbers: Table<f64>,
    lists: Table<u32>,
    cell: &Cell,
    edge: [usize; 2],
    path: Path,
    inner: f64,
) -> Surface {
    let ([axis, side], mut values) = (edge, [0.0; 4]);
    for number in 0..4 {
        let slot = 2 * (4 * (2 * axis + side) + number);
        let place = dot(cell.local, atlas.edge_strides[axis]);
        values[number] = numbers[lists[slot] as usize + place * lists[slot + 1] as usize];
    }
    let (mut ambient, mut h, emissivity, flux) =
        (atlas.drive * values[0], values[1], values[2], atlas.drive * values[FLUX]);
    if path.conductance == 0.0 || atlas.edges[axis][side] == Beyond::Closed {
        return Surface { link: 0.0, ambient, inflow: 0.0 };
    } else if atlas.edges[axis][side] != Beyond::Film {
        return Surface { link: path.conductance, ambient, inflow: 0.0 };
    }
    let solid = path.conductance / path.area;
    if emissivity > 0.0 {
        let (zero, mut face) = (atlas.absolute_zero, inner);
        let loss = |face: f64| h * (face - ambient) + emissivity * (emitted(face - zero) - emitted(ambient - zero));
        let slope = |absolute: f64| h + 4.0 * emissivity * STEFAN_BOLTZMANN * absolute.abs().powi(3);
        for _ in 0..MOST_NEWTON_STEPS {
            let step = (solid * (inner - face) + flux - loss(face)) / (solid + slope(face - zero));
            face += step;
            if step.abs() <= 1e-14 * (face.abs() + zero.abs()) {
                break;
            }
        }
        let (lost, tangent) = (loss(face), slope((face - zero).abs().max(atlas.least_radiant)));
        (ambient, h) = (face - lost / tangent, tangent);
    }
    let kept = path.area * solid / (solid + h);
    Surface { link: kept * h, ambient, inflow: kept * flux }
}
