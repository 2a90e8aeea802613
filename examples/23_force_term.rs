//! A force term and an observer of your own: a harmonic trap, and the mean square distance from its centre.
//!
//! Both are ordinary kernels, so they run on the CPU, on a GPU and on ranks.
//!
//! `cargo run --release --example 23_force_term`

use oxsolve_kernels::{Scalar, Sum, kernel};
use oxsolve_solvers::md::*;
use oxsolve_solvers::{Choice, Queue, Result};

/// Each atom has the energy k r² / 2.
struct Trap {
    stiffness: f64,
}

#[kernel]
fn pull(force: &mut [f64; 3], site: &Site, space: &Scalar<Space>, stiffness: f64, tally: &mut Sum<Tally>) {
    // A ghost is another rank's atom, which that rank takes care of.
    if site.is_own() {
        let position = space.position(*site);
        for axis in 0..3 {
            force[axis] -= stiffness * position[axis];
            tally.add(Tally::of_energy(0.5 * stiffness * position[axis] * position[axis]));
        }
    }
}

impl ForceTerm for Trap {
    /// It keeps nothing on the device.
    type Data = ();

    fn upload(&self, _: &Queue) -> Result<()> {
        Ok(())
    }

    fn add(&self, (): &mut (), to: &mut Evaluation) -> Result<()> {
        let call = pull(&mut *to.forces, to.sites, to.space, self.stiffness, to.tally.view_mut());
        to.launch(call)
    }

    /// It needs no neighbours.
    fn cutoff(&self) -> f64 {
        0.0
    }
}

/// The mean of r² in each sample.
struct Spread(Vec<f64>);

#[kernel]
fn sum_squares(atom: &Atom, total: &mut Sum<f64>) {
    let [x, y, z] = atom.position;
    total.add(x * x + y * y + z * z);
}

impl Observer for Spread {
    fn observe(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        let (atoms, mut total) = (snapshot.atoms()?, 0.0);
        snapshot.queue().launch(atoms.len(), sum_squares(&atoms, &mut total))?;
        let sums = snapshot.sum_over_ranks(&[total, atoms.len() as f64])?;
        self.0.push(sums[0] / sums[1]);
        Ok(())
    }
}

fn main() -> Result<()> {
    let mut gas = Lattice::new(Crystal::Sc, [8; 3], 1.0);
    gas.periodic = [false; 3];
    let field = ForceField::<LennardJones<f64>>::without_pairs(1).with(Trap { stiffness: 2.0 });
    let mut simulation = Simulation::new(&Queue::open(Choice::Auto, None)?, &gas, &field, &Setup::default())?;

    let (mut dynamics, mut spread) = (Dynamics::new(0.05), Spread(vec![]));
    dynamics.thermostat = Some(Thermostat::new(Bath::Langevin { seed: 1 }, 4.0, 1.0));
    simulation.run_observed(&dynamics, 2400, 40, &mut [&mut spread])?;
    let mean = spread.0[10..].iter().sum::<f64>() / 50.0;
    println!("the mean of r² is {mean:.3}");

    // By equipartition it is 3 kT / k.
    assert!((mean - 6.0).abs() < 0.15);
    Ok(())
}
