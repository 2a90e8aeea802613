//! Pi by the midpoint rule: a kernel with no arrays, which calls a function of your own.
//!
//! OpenACC: `parallel loop reduction(+:pi)`, and `routine seq` on the integrand.
//!
//! `cargo run --release --example 03_pi`

use oxsolve_kernels::{Choice, Index, Queue, Result, Sum, device, kernel};
use std::f64::consts::PI;

/// Its integral from 0 to 1 is pi. Ordinary Rust can call it too.
#[device]
fn integrand(x: f64) -> f64 {
    4.0 / (1.0 + x * x)
}

#[kernel]
fn midpoint(at: Index, width: f64, area: &mut Sum<f64>) {
    let x = (at[0] as f64 + 0.5) * width; // a local is private to its point
    area.add(integrand(x) * width);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let strips = 10_000;
    let width = 1.0 / strips as f64;

    // A `Scalar` stays on the device, so the launch need not wait. Reading it does.
    let mut area = queue.scalar(0.0)?;
    queue.launch(strips, midpoint(width, &mut area))?;
    let pi = area.read()?;

    println!("pi is about {pi:.12}, which is off by {:.3e}", pi - PI);
    // The rule's own error is width^2 / 12, or 8e-10. A GPU adds in another order, so allow for rounding.
    assert!((pi - PI - width * width / 12.0).abs() < 1e-12);
    Ok(())
}
