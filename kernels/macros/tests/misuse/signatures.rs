#![allow(unused_imports)]
use oxsolve_kernels::{Near, Plain, Scalar, Sum, kernel};

#[kernel]
fn returns(y: &mut f64) -> f64 {
    *y
}

#[kernel]
fn takes_a_slice(y: &mut [f64]) {}

#[kernel]
fn does_nothing(x: &f64) {}

#[kernel]
fn sums_by_value(total: Sum<f64>) {}

#[kernel]
fn writes_a_scalar(total: &mut Scalar<f64>) {}

#[kernel]
fn borrows_neighbours(y: &mut f64, t: &Near<f64, 1, 1>) {}

#[derive(Clone, Copy, Plain)]
struct NoLayout {
    x: f64,
}

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Unnamed(f64);

fn main() {}
