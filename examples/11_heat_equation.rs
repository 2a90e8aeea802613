//! A solver of your own with `Stencil`: the heat equation `u_t = u_xx + u_yy` on a unit square with cold edges.
//!
//! OpenACC: `data copy(u) create(next)` around a time loop, which holds a `parallel loop collapse(2)
//! reduction(max:peak)`, a swap of the arrays and a test on the host. `Stencil` does the last two on the device.
//!
//! `cargo run --release --example 11_heat_equation`

use ndarray::Array2;
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Boundary, Choice, Field, Max, Near, Queue, Result, Stencil, Stop, kernel};
use std::f64::consts::PI;
use std::ops::ControlFlow;

/// One explicit Euler step. `rate` is `dt / h^2`, and is stable up to 1/4.
#[kernel]
fn heat(next: &mut f64, u: Near<f64, 2, 1>, rate: f64, peak: &mut Max<f64>) {
    *next = u[[0, 0]] + rate * (u[[-1, 0]] + u[[1, 0]] + u[[0, -1]] + u[[0, 1]] - 4.0 * u[[0, 0]]);
    peak.add(*next);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let (n, rate) = (63, 0.2);
    let h = 1.0 / (n + 1) as f64;
    let sine = |i: usize| (PI * (i + 1) as f64 * h).sin();
    let mode = Array2::from_shape_fn([n, n], |(i, j)| sine(i) * sine(j));

    // The edges are the field's halo, which starts as zeroes. A fixed boundary keeps them.
    let (field, edges) = (Field::from_array(&queue, &mode, 1)?, [[Boundary::Fixed; 2]; 2]);
    let mut stencil = Stencil::new(Domain::whole([n, n])?, field, edges, |next, u, peak| heat(next, u, rate, peak))?;

    // The tolerance applies to the kernel's reduction, so this stops when the peak has halved.
    let report = stencil.run(Stop::at_tolerance(0.5, 10_000), |_progress| ControlFlow::Continue(()))?;

    // The mode keeps its shape, and decays as exp(-2 pi^2 t).
    let time = report.iterations as f64 * rate * h * h;
    let exact = mode * (-2.0 * PI * PI * time).exp();
    let errors = (stencil.field().to_array()? - exact).abs();
    let worst = errors.fold(0.0, |worst, &error| error.max(worst));
    println!("the peak halved in {} steps, at t = {time:.5}; the largest error is {worst:.1e}", report.iterations);

    // The scheme is of second order in h, and each step multiplies the mode by exactly `decay`.
    assert!(errors.iter().all(|&error| error < 0.5 * h * h));
    let decay = 1.0 - 8.0 * rate * (0.5 * PI * h).sin().powi(2);
    assert_eq!(report.iterations, 0.5_f64.log(decay).ceil() as u64);
    Ok(())
}
