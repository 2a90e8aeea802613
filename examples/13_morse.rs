//! Molecular dynamics with a potential of your own: a Morse crystal, u(r) = D (e^(-2a(r - r₀)) - 2 e^(-a(r - r₀))).
//!
//! The function is inlined into the same tuned kernels as the built-in one, on the CPU and on a GPU.
//!
//! `cargo run --release --example 13_morse`

use oxsolve_kernels::{Callable, DeviceFn, Plain, Real, device};
use oxsolve_solvers::md::{Crystal, Dynamics, ForceField, Lattice, Setup, Simulation, Truncation, Velocities};
use oxsolve_solvers::{Choice, Queue, Result};
use std::ops::ControlFlow;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Morse<T> {
    depth: T,
    stiffness: T,
    rest: T,
}

/// The energy, and the force over the distance.
#[device]
fn morse<T: Real>(pair: Morse<T>, r2: T) -> (T, T) {
    let (r, two) = (r2.sqrt(), T::of(2.0));
    let decay = (pair.stiffness * (pair.rest - r)).exp();
    (pair.depth * decay * (decay - two), two * pair.stiffness * pair.depth * decay * (decay - T::ONE) / r)
}

impl<T: Real> Callable for Morse<T> {
    type Input = T;
    type Output = (T, T);
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(morse::call::<T>);
}

fn main() -> Result<()> {
    let queue = Queue::open(Choice::Auto, None)?;
    let crystal = Lattice::new(Crystal::Fcc, [6; 3], 1.0);
    // With `f32` parameters this would run in mixed precision.
    let pair = Morse::<f64> { depth: 1.0, stiffness: 5.0, rest: crystal.spacing() };
    let field = ForceField::new(1, |_, _| (pair, 2.5)).truncated(Truncation::ForceShift);
    let mut setup = Setup::default();
    setup.velocities = Some(Velocities::new(0.1, 1));

    let mut simulation = Simulation::new(&queue, &crystal, &field, &setup)?;
    let before = simulation.thermo();
    simulation.run(&Dynamics::new(0.002), 300, |_step, _reports| ControlFlow::Continue(()))?;
    let after = simulation.thermo();
    println!("the temperature fell from {:.3} to {:.3}", before.temperature, after.temperature);

    // A cold crystal is nearly harmonic, so half of the kinetic energy becomes potential.
    assert!((after.temperature - 0.05).abs() < 0.01);
    assert!((after.total_energy() - before.total_energy()).abs() < 1e-4);
    Ok(())
}
