//! A program that starts MPI itself, and gives each half of its ranks a problem of its own.
//!
//! `cargo build --release --features mpi --example 14_own_mpi && mpirun -n 4 target/release/examples/14_own_mpi`

use oxsolve_solvers::comm::mpi::{self, topology::Color, traits::Communicator};
use oxsolve_solvers::comm::{Mpi, Node};
use oxsolve_solvers::laplace::{Jacobi, Problem};
use oxsolve_solvers::{Choice, Result, Stop};
use std::ops::ControlFlow;
use std::sync::Arc;

fn main() {
    let universe = mpi::initialize().expect("MPI starts only here");
    let world = universe.world();
    if let Err(error) = solve(&world) {
        // Other ranks may be waiting for this one.
        eprintln!("rank {}: {error}", world.rank());
        world.abort(1);
    }
}

fn solve(world: &impl Communicator) -> Result<()> {
    let queue = Node::survey(&Mpi::new(world))?.open(Choice::Auto, None)?;
    let half = world.split_by_color(Color::with_value(world.rank() % 2)).expect("every rank has a colour");
    let side = [12, 20][world.rank() as usize % 2];

    let mut plate = Jacobi::<f64, 2>::on_ranks(&queue, &Problem::heated_plate([side; 2]), Arc::new(Mpi::new(&half)))?;
    let report = plate.run(Stop::at_tolerance(1e-11, 10_000), |_| ControlFlow::Continue(()))?;
    let sum = plate.summary()?.sum;
    if half.rank() == 0 {
        println!("{side} x {side} on {} ranks: {} sweeps", half.size(), report.iterations);
    }
    // The steady state is 100 i j / (N (N + 1)).
    assert!((sum - 25.0 * (side * (side + 1)) as f64).abs() < 1e-4);
    Ok(())
}
