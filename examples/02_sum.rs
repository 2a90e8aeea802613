//! Reductions: a sum, and the largest value with its place, in one pass.
//!
//! OpenACC: `parallel loop reduction(+:total)`. It has no operator for the place.
//!
//! `cargo run --release --example 02_sum`

use oxsolve_kernels::{ArgMax, Choice, Index, Located, Queue, Result, Sum, kernel};

/// The caller passes nothing for an `Index`.
#[kernel]
fn summarise(x: &f64, at: Index, total: &mut Sum<f64>, peak: &mut ArgMax<f64>) {
    total.add(*x);
    peak.add(*x, at[0]);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let n = 100_000;
    let parabola: Vec<f64> = (0..n).map(|i| (i * (n - i)) as f64).collect();

    // The launch overwrites these. Unlike in OpenACC, what they held is no part of the result.
    let (mut total, mut peak) = (-1.0, Located::default());
    queue.launch(n, summarise(&parabola, &mut total, &mut peak))?;

    println!("the sum is {total}, and the peak is {} at {}", peak.value, peak.index);
    // Every partial sum is an integer below 2^53, so the order of the additions cannot show.
    assert_eq!(total, ((n - 1) * n * (n + 1) / 6) as f64);
    assert_eq!(peak, Located { index: n / 2, value: (n * n / 4) as f64 });
    Ok(())
}
