//! The sweeps, and the reductions that describe their result. Each serves any number of dimensions.

use super::links::{Line, beside, diagonal, faces, imbalance, indices, inflow, influx, place};
use oxsolve_kernels::{Index, Max, Min, Near, Real, Sum, device, kernel};

/// How far the neighbour one `step` along `axis` lies above the point itself.
#[device]
fn rise<T: Real, const D: usize>(t: Near<T, D, 1>, axis: usize, step: isize) -> f64 {
    beside(t, axis, step) as f64 - t[[0; D]] as f64
}

/// A sweep with equal spacing and no source. The order of the additions is the classic program's.
#[kernel]
pub fn average<T: Real, const D: usize>(next: &mut T, t: Near<T, D, 1>, change: &mut Max<T>) {
    let mut total = beside(t, 0, 1) + beside(t, 0, -1);
    for axis in 1..D {
        total = total + beside(t, axis, 1) + beside(t, axis, -1);
    }
    *next = total * T::of(0.5 / D as f64);
    change.add((*next - t[[0; D]]).abs());
}

/// A sweep with any spacing, damping and source. Taking differences first leaves a uniform field exactly as it is,
/// however the weights were rounded.
#[kernel]
pub fn relax<T: Real, const D: usize>(
    next: &mut T,
    t: Near<T, D, 1>,
    heating: &T,
    weights: [T; D],
    change: &mut Max<T>,
) {
    let (centre, mut total) = (t[[0; D]], *heating);
    for axis in 0..D {
        total += weights[axis] * ((beside(t, axis, 1) - centre) + (beside(t, axis, -1) - centre));
    }
    *next = centre + total;
    change.add((*next - t[[0; D]]).abs());
}

/// A sweep with stored links.
#[kernel]
pub fn conduct<T: Real, const D: usize>(
    next: &mut T,
    t: Near<T, D, 1>,
    heating: &T,
    stored: [Near<T, D, 1>; D],
    mark: &T,
    lines: [Line<T>; D],
    at: Index<D>,
    damping: T,
    change: &mut Max<T>,
) {
    let links = faces(stored, lines, at);
    let (total, heat) = (diagonal(links), imbalance(t, *heating, links, lines, at));
    *next = t[[0; D]] + if *mark == T::of(0.0) && total > T::of(0.0) { damping * heat / total } else { T::of(0.0) };
    change.add((*next - t[[0; D]]).abs());
}

#[kernel]
pub fn hold<T: Real>(t: &mut T, mark: &T, wanted: T, value: T) {
    *t = if *mark == wanted { value } else { *t };
}

#[kernel]
pub fn residual<T: Real, const D: usize, const REMAINDERS: usize, const LINKS: usize, const MARKS: usize>(
    t: Near<T, D, 1>,
    remainder: [Near<T, D, 1>; REMAINDERS],
    heating: &T,
    stored: [Near<T, D, 1>; LINKS],
    mark: [&T; MARKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    scale: f64,
    largest: &mut Max<f64>,
    net: &mut Sum<f64>,
    squares: &mut Sum<f64>,
    flows: &mut Sum<f64>,
) {
    let (links, is_held) = (faces(stored, lines, at), MARKS > 0 && *mark[0] != T::of(0.0));
    let gain =
        imbalance(t, *heating, links, lines, at) + if REMAINDERS > 0 { inflow(remainder[0], links) } else { 0.0 };
    let value = if is_held { 0.0 } else { gain * scale };
    let mut gross = (*heating as f64).abs();
    for axis in 0..D {
        for side in 0..2 {
            let step = 2 * side as isize - 1;
            let drop = rise(t, axis, step) + if REMAINDERS > 0 { rise(remainder[0], axis, step) } else { 0.0 };
            gross += (links[axis][side] * drop).abs() + influx(lines[axis], at[axis])[side].abs();
        }
    }
    gross = if is_held { 0.0 } else { gross * scale };
    largest.add(gross);
    net.add(value);
    squares.add(value * value);
    flows.add(gross * gross);
}

/// What a region gives across a periodic edge counts as the region's, and not as the edge's.
#[kernel]
pub fn face_flows<T: Real, const D: usize, const LINKS: usize, const MARKS: usize>(
    t: Near<T, D, 1>,
    stored: [Near<T, D, 1>; LINKS],
    marks: [Near<T, D, 1>; MARKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    wanted: T,
    counted: [[f64; 2]; D],
    total: &mut Sum<f64>,
) {
    if MARKS > 0 && marks[0][[0; D]] != wanted {
        return;
    }
    let (mut links, mut fluxes) = (faces(stored, lines, at), 0.0);
    for axis in 0..D {
        for side in 0..2 {
            let is_of_region = MARKS > 0 && beside(marks[0], axis, 2 * side as isize - 1) > T::of(0.0);
            links[axis][side] *= if is_of_region { 0.0 } else { counted[axis][side] };
            fluxes += influx(lines[axis], at[axis])[side] * counted[axis][side];
        }
    }
    total.add(inflow(t, links) + if wanted == T::of(0.0) { fluxes } else { 0.0 });
}

#[kernel]
pub fn statistics<T: Real>(t: &T, sum: &mut Sum<f64>, min: &mut Min<f64>, max: &mut Max<f64>) {
    sum.add(*t as f64);
    min.add(*t as f64);
    max.add(*t as f64);
}

/// The place in C order of the first point that holds `wanted`, or NaN.
#[kernel]
pub fn find<T: Real, const D: usize>(t: &T, at: Index<D>, size: [usize; D], wanted: T, first: &mut Min<usize>) {
    first.add(if *t == wanted || t.is_nan() { place(indices(at), size) } else { usize::MAX });
}
