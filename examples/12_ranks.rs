//! Your own stencil on any number of ranks: a wave of heat decays on a torus.
//!
//! `cargo build --features mpi --example 12_ranks`, then `mpirun -n 4 target/debug/examples/12_ranks`.

use oxsolve_kernels::comm::{Domain, Split, World};
use oxsolve_kernels::{Boundary, Choice, Field, Index, Max, Near, Result, Stencil, Stop, kernel};
use std::f64::consts::TAU;
use std::ops::ControlFlow;

const SIDE: usize = 61;
const ANGLE: f64 = TAU / SIDE as f64;

#[kernel]
fn wave(u: &mut f64, at: Index<2>) {
    *u = (ANGLE * (at[0] + at[1]) as f64).cos();
}

/// It reaches two points away, and diagonally, so it needs deep halos and their corners.
#[kernel]
fn diffuse(next: &mut f64, u: Near<f64, 2, 2>, peak: &mut Max<f64>) {
    *next = 0.5 * u[[0, 0]] + 0.125 * (u[[-2, 0]] + u[[2, 0]] + u[[-1, -1]] + u[[1, 1]]);
    peak.add(next.abs());
}

fn main() -> Result<()> {
    World::run(|world| {
        let queue = world.node().open(Choice::Auto, None)?;
        let domain = Domain::split([SIDE; 2], Split::new(world.communicator()).halo(2))?;
        let mut u = Field::zeros(&queue, domain.block().shape(), 2)?;
        queue.launch(domain.interior(), wave(&mut u))?;

        let mut stencil =
            Stencil::new(domain, u, [[Boundary::Periodic; 2]; 2], |next, u, peak| diffuse(next, u, peak))?;
        let report = stencil.run(Stop::at_tolerance(0.1, 10_000), |_| ControlFlow::Continue(()))?;

        // Each sweep scales the wave by the same factor.
        let factor = 0.5 + 0.5 * (2.0 * ANGLE).cos();
        assert_eq!(report.iterations as f64, 0.1_f64.log(factor).ceil());
        if let Some(whole) = stencil.domain().gather(stencil.field())? {
            let exact =
                |at: usize| factor.powi(report.iterations as i32) * (ANGLE * (at / SIDE + at % SIDE) as f64).cos();
            assert!(whole.iter().enumerate().all(|(at, u)| (u - exact(at)).abs() < 1e-13));
            let split = stencil.domain().partition().ranks_per_axis();
            println!("the wave is down to {:.4} after {} sweeps, on {split:?} ranks", report.value, report.iterations);
        }
        Ok(())
    })
}
