//! The sweeps, and the reductions that describe their result. Each serves any number of dimensions.

use super::links::{Line, beside, diagonal, faces, flows, indices, inflow, influx, place};
use oxsolve_kernels::{Index, Max, Min, Near, Plain, Real, Sum, device, kernel};

/// The sides of one cell's equation. See [`Equations`](super::equations::Equations).
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Gains {
    /// The sum of all that multiplies its temperature. It is zero if the cell is not solved for.
    pub diagonal: f64,
    /// That of its tie and its capacity alone.
    pub sink: f64,
    pub heating: f64,
    pub tied: f64,
    /// What it gives up by cooling.
    pub released: f64,
}

/// `terms` are [those of the equations](super::equations::Equations::terms).
#[device]
pub fn gains<T: Real, const D: usize>(t: T, terms: [T; 5], faces: [[f64; 2]; D], shift: f64, is_stored: bool) -> Gains {
    let (t, tie, storage) = (t as f64, if is_stored { terms[1] as f64 } else { 0.0 }, shift * terms[3] as f64);
    let total = diagonal(faces) + tie + storage;
    Gains {
        diagonal: total,
        sink: tie + storage,
        heating: if is_stored && total == 0.0 { 0.0 } else { terms[0] as f64 },
        tied: if tie > 0.0 { tie * (terms[2] as f64 - t) } else { 0.0 },
        released: if storage > 0.0 { storage * (terms[4] as f64 - t) } else { 0.0 },
    }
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
    tie: &T,
    ambient: &T,
    stored: [Near<T, D, 1>; D],
    lines: [Line<T>; D],
    at: Index<D>,
    damping: T,
    change: &mut Max<T>,
) {
    let (links, centre, nothing) = (faces(stored, lines, at), t[[0; D]], T::of(0.0));
    let (total, heat) =
        (diagonal(links) + *tie, *heating + diagonal(flows(t, links, lines, at, true)) + *tie * (*ambient - centre));
    *next = centre + if total > nothing { damping * heat / total } else { nothing };
    change.add(if total > nothing { (*next - centre).abs() } else { nothing });
}

#[kernel]
pub fn clear_marked<T: Real>(value: &mut T, mark: &u16) {
    *value = if *mark == 0 { *value } else { T::of(0.0) };
}

/// Moves each temperature of a block and its halo by a `share` of the way to `t`. Only those `inside` are measured.
#[kernel]
pub fn follow<T: Real, const D: usize>(
    follower: &mut f64,
    t: &T,
    inside: [usize; D],
    share: f64,
    at: Index<D>,
    furthest: &mut Max<f64>,
    drift: &mut Sum<f64>,
) {
    let (way, mut counts) = (if t.is_nan() { 0.0 } else { *t as f64 - *follower }, true);
    for axis in 0..D {
        counts &= at[axis] > 0 && at[axis] <= inside[axis];
    }
    *follower = if share == 1.0 && !t.is_nan() { *t as f64 } else { *follower + share * way };
    furthest.add(if counts { way.abs() } else { 0.0 });
    drift.add(if counts { way } else { 0.0 });
}

#[kernel]
pub fn residual<T: Real, const D: usize, const REMAINDERS: usize, const LINKS: usize>(
    t: Near<T, D, 1>,
    remainder: [Near<T, D, 1>; REMAINDERS],
    terms: [&T; 5],
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    shift: f64,
    scale: f64,
    largest: &mut Max<f64>,
    net: &mut Sum<f64>,
    squares: &mut Sum<f64>,
    gross_squares: &mut Sum<f64>,
) {
    let links = faces(stored, lines, at);
    let own = gains(t[[0; D]], [*terms[0], *terms[1], *terms[2], *terms[3], *terms[4]], links, shift, LINKS > 0);
    let (through, rest) =
        (flows(t, links, lines, at, LINKS > 0), if REMAINDERS > 0 { remainder[0][[0; D]] as f64 } else { 0.0 });
    let sunk = own.tied + own.released - own.sink * rest;
    let gain = own.heating + diagonal(through) + sunk + if REMAINDERS > 0 { inflow(remainder[0], links) } else { 0.0 };
    let mut gross = own.heating.abs() + sunk.abs();
    for axis in 0..D {
        for side in 0..2 {
            let lost =
                if REMAINDERS > 0 { beside(remainder[0], axis, 2 * side as isize - 1) as f64 - rest } else { 0.0 };
            let flux = influx(lines[axis], at[axis])[side];
            gross += (through[axis][side] - flux + links[axis][side] * lost).abs() + flux.abs();
        }
    }
    largest.add(gross * scale);
    net.add(gain * scale);
    squares.add((gain * scale) * (gain * scale));
    gross_squares.add((gross * scale) * (gross * scale));
}

/// The heat that enters through one face of each cell.
#[kernel]
pub fn edge_flow<T: Real, const D: usize, const LINKS: usize>(
    t: Near<T, D, 1>,
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    face: [usize; 2],
    unit: f64,
    total: &mut Sum<f64>,
) {
    total.add(flows(t, faces(stored, lines, at), lines, at, LINKS > 0)[face[0]][face[1]] / unit);
}

/// If there `may_be_void`, it skips NaN.
#[kernel]
pub fn statistics<T: Real>(t: &T, may_be_void: bool, sum: &mut Sum<f64>, min: &mut Min<f64>, max: &mut Max<f64>) {
    let (value, is_void) = (*t as f64, may_be_void && t.is_nan());
    sum.add(if is_void { 0.0 } else { value });
    min.add(if is_void { f64::INFINITY } else { value });
    max.add(if is_void { f64::NEG_INFINITY } else { value });
}

/// The place in C order of the first point that holds `wanted`.
#[kernel]
pub fn find<T: Real, const D: usize>(t: &T, at: Index<D>, size: [usize; D], wanted: T, first: &mut Min<usize>) {
    first.add(if *t == wanted || t.is_nan() && wanted.is_nan() { place(indices(at), size) } else { usize::MAX });
}
