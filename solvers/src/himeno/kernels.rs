//! The sweep, and the formulas for its data.

use oxsolve_kernels::{Index, Near, Real, Sum, kernel};

const OMEGA: f64 = 0.8;

/// One sweep, with the benchmark's order of operations. Every coefficient is read from memory.
#[kernel]
pub fn sweep<T: Real>(
    next: &mut T,
    p: Near<T, 3, 1>,
    a0: &T,
    a1: &T,
    a2: &T,
    a3: &T,
    b0: &T,
    b1: &T,
    b2: &T,
    c0: &T,
    c1: &T,
    c2: &T,
    wrk1: &T,
    bnd: &T,
    gosa: &mut Sum<f64>,
) {
    let s = *a0 * p[[1, 0, 0]]
        + *a1 * p[[0, 1, 0]]
        + *a2 * p[[0, 0, 1]]
        + *b0 * (p[[1, 1, 0]] - p[[1, -1, 0]] - p[[-1, 1, 0]] + p[[-1, -1, 0]])
        + *b1 * (p[[0, 1, 1]] - p[[0, -1, 1]] - p[[0, 1, -1]] + p[[0, -1, -1]])
        + *b2 * (p[[1, 0, 1]] - p[[-1, 0, 1]] - p[[1, 0, -1]] + p[[-1, 0, -1]])
        + *c0 * p[[-1, 0, 0]]
        + *c1 * p[[0, -1, 0]]
        + *c2 * p[[0, 0, -1]]
        + *wrk1;
    let residual = (s * *a3 - p[[0, 0, 0]]) * *bnd;
    *next = p[[0, 0, 0]] + T::of(OMEGA) * residual;
    // In f32 the sum stalls on large grids: each term falls below half its last place.
    gosa.add(residual as f64 * residual as f64);
}

#[kernel]
pub fn standard_pressure<T: Real>(p: &mut T, at: Index<3>, last: usize) {
    *p = (at[0] * at[0]) as T / (last * last) as T;
}

/// Array `m` of the variable data, in the order of `sweep`'s parameters and then the pressure.
#[kernel]
pub fn variable_data<T: Real>(value: &mut T, at: Index<3>, m: usize) {
    let [i, j, k] = [at[0] % 61, at[1] % 61, at[2] % 61];
    let h = (((m + 2) * i + (2 * m + 3) * j + (3 * m + 5) * k + i * j + 2 * j * k + 3 * i * k + 7 * m) % 61) as i32;
    let (numerator, denominator) = if m == 3 {
        (128 + h / 2, 1024)
    } else if m >= 4 && m <= 6 {
        (h - 30, 256)
    } else if m == 10 {
        (h - 30, 64)
    } else if m == 11 {
        ((h % 8 != 0) as i32, 1)
    } else if m == 12 {
        (h, 64)
    } else {
        (226 + h, 256)
    };
    *value = numerator as T / denominator as T;
}

#[kernel]
pub fn wide_sum<T: Real>(value: &T, total: &mut Sum<f64>) {
    total.add(*value as f64);
}
