//! The sweeps, and the reductions that describe their result. Each serves any number of dimensions.

use oxsolve_kernels::{Index, Max, Min, Near, Real, Sum, device, kernel};

/// The neighbour one step, forward or back, along `axis`.
#[device]
fn beside<T: Real, const D: usize>(t: Near<T, D, 1>, axis: usize, step: isize) -> T {
    let mut offset = [0; D];
    offset[axis] = step;
    t[offset]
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

/// What a sweep adds to a point, worked out in precision `W`. It is the residual, times a constant.
/// Taking differences first leaves a uniform field exactly as it is, however the weights were rounded.
#[device]
fn correction<T: Real, W: Real, const D: usize>(t: Near<T, D, 1>, heating: T, weights: [W; D]) -> W {
    let centre = t[[0; D]] as W;
    let mut total = heating as W;
    for axis in 0..D {
        total += weights[axis] * ((beside(t, axis, 1) as W - centre) + (beside(t, axis, -1) as W - centre));
    }
    total
}

/// A sweep with any spacing, damping and source.
#[kernel]
pub fn relax<T: Real, const D: usize>(
    next: &mut T,
    t: Near<T, D, 1>,
    heating: &T,
    weights: [T; D],
    change: &mut Max<T>,
) {
    *next = t[[0; D]] + correction(t, *heating, weights);
    change.add((*next - t[[0; D]]).abs());
}

#[kernel]
pub fn residual<T: Real, const D: usize>(
    t: Near<T, D, 1>,
    heating: &T,
    weights: [f64; D],
    scale: f64,
    largest: &mut Max<f64>,
    squares: &mut Sum<f64>,
) {
    let value = correction(t, *heating, weights) * scale;
    largest.add(value.abs());
    squares.add(value * value);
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
    let mut place = 0;
    for axis in 0..D {
        place = place * size[axis] + at[axis];
    }
    first.add(if *t == wanted || t.is_nan() { place } else { usize::MAX });
}

#[kernel]
pub fn difference<T: Real>(outside: &T, inside: &T, total: &mut Sum<f64>) {
    total.add(*outside as f64 - *inside as f64);
}
