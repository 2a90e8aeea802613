//! Heat by backward Euler steps, each solved by the library's conjugate gradients with no stored matrix.
//!
//! `cargo run --release --example 22_implicit_heat`

use oxsolve_kernels::{Boundary, Near, comm::Domain, kernel, vector::copy};
use oxsolve_solvers::sparse::{Identity, Method, OnGrid, Solver};
use oxsolve_solvers::{Choice, Outcome, Queue, Result, Stop};
use std::{f64::consts::PI, ops::ControlFlow};

const SIDE: usize = 63;

/// `y = (1 - rate ∇²) x`.
#[kernel]
fn heat(y: &mut f64, x: Near<f64, 2, 1>, rate: f64) {
    *y = (1.0 + 4.0 * rate) * x[[0, 0]] - rate * (x[[-1, 0]] + x[[1, 0]] + x[[0, -1]] + x[[0, 1]]);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    // Two modes of the discrete Laplacian. Each step divides one by 1 + rate times its eigenvalue.
    let (angle, rates) = (PI / (SIDE + 1) as f64, [5.0, 5.0, 20.0, 20.0]);
    let mode = |m: f64, p: usize| (m * angle * (p / SIDE + 1) as f64).sin() * (m * angle * (p % SIDE + 1) as f64).sin();
    let left = |m: f64| rates.iter().fold(1.0, |left, rate| left / (1.0 + rate * (4.0 - 4.0 * (m * angle).cos())));

    // The rate lies on the device, so it can change between solves.
    let mut rate = queue.scalar(0.0)?;
    let mut operator =
        OnGrid::new(&queue, &Domain::whole([SIDE; 2])?, 1, [[Boundary::Fixed; 2]; 2], |y, x, script| {
            script.launch(x.shape(), heat(y, x, &rate))
        })?;
    let mut solver = Solver::new(&queue, &mut operator, Method::Cg, &mut Identity)?;
    solver.solution_mut().write(&(0..SIDE * SIDE).map(|p| mode(1.0, p) + mode(4.0, p)).collect::<Vec<_>>())?;
    for next in rates {
        rate.write(next)?;
        let (b, u) = solver.rhs_and_solution();
        queue.launch(u.len(), copy(b, u))?;
        let report = solver.run(Stop::at_tolerance(1e-10, 1000), |_progress| ControlFlow::Continue(()))?;
        assert_eq!(report.outcome, Outcome::Converged);
    }

    let u = solver.solution().to_vec()?;
    let exact = |p: usize| left(1.0) * mode(1.0, p) + left(4.0) * mode(4.0, p);
    let error = u.iter().enumerate().map(|(p, u)| (u - exact(p)).abs()).fold(0.0, f64::max);
    println!("after {} steps, the largest error is {error:.1e}", rates.len());
    assert!(error < 1e-9);
    Ok(())
}
