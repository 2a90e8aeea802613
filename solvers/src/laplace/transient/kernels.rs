//! The passes around the solve of a step.

use crate::laplace::kernels::gains;
use crate::laplace::links::{Line, faces, flows, influx};
use oxsolve_kernels::{Index, Max, Near, Real, Sum, device, kernel};

/// Taking differences first leaves a held cell exactly as it is.
#[device]
fn extrapolate(past: [f64; 3], weights: [f64; 2]) -> f64 {
    past[0] + (weights[0] * (past[0] - past[1]) + weights[1] * (past[1] - past[2]))
}

/// `past` has the latest first. See [`Formula`](super::clock::Formula).
#[kernel]
pub fn predict<T: Real>(t: &mut T, target: &mut T, past: [&T; 3], guess: [f64; 2], memory: f64) {
    let past = [*past[0] as f64, *past[1] as f64, *past[2] as f64];
    *t = T::of(extrapolate(past, guess));
    *target = T::of(extrapolate(past, [memory, 0.0]));
}

/// Adds up the heat that the free cells are given, and that which enters from given temperatures or is taken up, each with
/// how it changes if all cells grow one degree warmer. `ends` are the cells beside an edge.
#[kernel]
pub fn account<T: Real, const D: usize, const LINKS: usize>(
    t: Near<T, D, 1>,
    terms: [&T; 5],
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<f64>; D],
    ends: [[usize; 2]; D],
    shift: f64,
    at: Index<D>,
    given: &mut Sum<f64>,
    entering: &mut Sum<f64>,
    conductance: &mut Sum<f64>,
    released: &mut Sum<f64>,
    capacity: &mut Sum<f64>,
) {
    let links = faces(stored, lines, at);
    let own = gains(t[[0; D]], [*terms[0], *terms[1], *terms[2], *terms[3], *terms[4]], links, shift, LINKS > 0);
    let through = flows(t, links, lines, at, LINKS > 0);
    let (mut heating, mut flow, mut outward) = (own.heating, own.tied, if LINKS > 0 { *terms[1] as f64 } else { 0.0 });
    for axis in 0..D {
        for side in 0..2 {
            let (is_outer, flux) = (at[axis] == ends[axis][side], influx(lines[axis], at[axis])[side]);
            heating += flux;
            flow += if is_outer { through[axis][side] - flux } else { 0.0 };
            outward += if is_outer { links[axis][side] } else { 0.0 };
        }
    }
    given.add(heating);
    entering.add(flow);
    conductance.add(outward);
    released.add(own.released);
    capacity.add(*terms[3] as f64);
}

/// Warms the cells that have a capacity by `rise`. Then measures the heat in them, their distance from the guess, and
/// the extremes of all cells.
#[kernel]
pub fn conclude<T: Real>(
    t: &mut T,
    capacity: &T,
    past: [&T; 3],
    guess: [f64; 2],
    rise: f64,
    heat: &mut Sum<f64>,
    distance: &mut Max<f64>,
    coldness: &mut Max<f64>,
    highest: &mut Max<f64>,
) {
    let (stores, past) = (*capacity > T::of(0.0), [*past[0] as f64, *past[1] as f64, *past[2] as f64]);
    *t = if stores { T::of(*t as f64 + rise) } else { *t };
    let own = *t as f64;
    heat.add(if stores { *capacity as f64 * (own - past[0]) } else { 0.0 });
    distance.add(if stores { (own - extrapolate(past, guess)).abs() } else { 0.0 });
    // This skips the NaN of a void.
    coldness.add((-own).max(f64::MIN));
    highest.add(own.max(f64::MIN));
}
