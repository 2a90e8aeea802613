use oxsolve_kernels::{Near, kernel};

fn ordinary(x: f64) -> f64 {
    x
}

#[kernel]
fn calls_ordinary_rust(y: &mut f64) {
    *y = ordinary(1.0);
}

#[kernel]
fn mixes_precisions(y: &mut f64, x: &f32) {
    *y = *y + *x;
}

#[kernel]
fn takes_an_integer_root(y: &mut u32) {
    *y = y.sqrt();
}

#[kernel]
fn writes_an_input(y: &mut f64, x: &f64) {
    *x = *y;
}

#[kernel]
fn misses_an_axis(y: &mut f64, t: Near<f64, 2, 1>) {
    *y = t[[1]];
}

fn main() {}
