#![allow(unused_imports)]
use oxsolve_kernels::{Atomic, Near, Row, Sum, device, kernel};

#[kernel]
fn prints(y: &mut f64) {
    println!("{y}");
}

#[kernel]
fn matches(y: &mut u32) {
    *y = match *y {
        0 => 1,
        _ => 2,
    };
}

#[kernel]
fn closure(y: &mut f64) {
    let twice = |x| x + x;
}

#[kernel]
fn iterates(y: &mut f64) {
    for x in [1.0, 2.0].iter() {}
}

#[kernel]
fn unknown_method(y: &mut f64) {
    *y = y.to_degrees();
}

#[kernel]
fn escapes(y: &mut f64) {
    unsafe { *y = 0.0 }
}

#[kernel]
fn forgets_the_star(y: &mut f64) {
    y = 1.0;
}

#[kernel]
fn keeps_a_reference(y: &mut [f64; 2]) {
    let first = &mut y[0];
}

#[kernel]
fn declares_early(y: &mut f64) {
    let x;
}

#[kernel]
fn configures(y: &mut f64) {
    #[cfg(unix)]
    let x = 1.0;
}

#[kernel]
fn reaches_too_far(y: &mut f64, t: Near<f64, 2, 1>) {
    *y = t[[0, -2]];
}

#[kernel]
fn writes_a_neighbour(y: &mut f64, t: Near<f64, 1, 1>) {
    t[[1]] = *y;
}

#[device]
fn factorial(n: u64) -> u64 {
    if n == 0 { 1 } else { n * factorial(n - 1) }
}

#[kernel]
fn adds_to_a_reduction(x: &f64, total: &mut Sum<f64>) {
    *total += *x;
}

#[kernel]
fn repeats_a_label(y: &mut f64) {
    'again: loop {
        'again: loop {}
    }
}

#[kernel]
fn changes_from_a_closure(y: &mut f64, row: Row<f64>, hits: &mut Atomic<u32>) {
    *y = row.sum(|j| {
        hits.add(j, 1);
        row[j]
    });
}

#[kernel]
fn returns_from_a_closure(y: &mut f64, row: Row<f64>) {
    *y = row.sum(|j| if j > 2 { return; } else { row[j] });
}

#[kernel]
fn indexes_an_atomic(counts: &mut Atomic<u32>) {
    counts[0] += 1;
}

fn main() {}
