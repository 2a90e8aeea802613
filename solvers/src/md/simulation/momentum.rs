//! The motion of the centre of mass in a Langevin bath.
//!
//! The noise gives the whole system a momentum. All atoms feel the same friction, so that motion has no effect on
//! any other, unless there are walls or other outer forces. It is left out of what is reported, and taken out when the bath ends, which costs a step nothing.

use super::Simulation;
use super::engine::Engine;
use crate::Result;
use crate::md::forces::Tally;
use crate::md::integrators::{Clock, Controls, Sums, at_whole_step};
use crate::md::system::Site;
use oxsolve_kernels::{Scalar, Table, kernel};

/// Also brings the velocities to the whole step, so that a restored run rounds alike.
#[kernel]
fn subtract_velocity(
    velocity: &mut [f64; 3],
    site: &Site,
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
    centre: [f64; 3],
) {
    if site.is_own() {
        let whole = at_whole_step(*velocity, *force, mobilities[site.kind as usize], *clock);
        *velocity = [whole[0] - centre[0], whole[1] - centre[1], whole[2] - centre[2]];
    }
}

impl Simulation {
    /// The velocity that is left out of what is reported, and the sums without it. A lone atom keeps its own.
    pub(super) fn without_centre_motion(&self, mut sums: Sums) -> ([f64; 3], Sums) {
        if !self.follows_langevin || !self.is_isolated || self.atom_count() == 1.0 {
            return ([0.0; 3], sums);
        }
        let masses = self.counts.iter().zip(self.species()).map(|(&count, species)| count as f64 * species.mass);
        let mass = masses.sum::<f64>() * self.setup.units.inertia();
        let centre = sums.momentum.map(|part| part / mass);
        sums.kinetic.iter_mut().zip(Tally::new(0.0, centre, sums.momentum).virial).for_each(|(all, its)| *all -= its);
        sums.kinetic[..3].iter_mut().for_each(|part| *part = part.max(0.0));
        (centre, sums)
    }

    /// Stops the centre of mass.
    pub(super) fn leave_langevin(&mut self) -> Result<()> {
        let (centre, sums) = self.without_centre_motion(self.clock.sums);
        let Engine { queue, store, controls: Controls { mobilities, clock, .. }, .. } = &mut self.engine;
        let call = subtract_velocity(&mut store.velocities, &store.sites, &store.forces, &*mobilities, &*clock, centre);
        queue.launch(store.slots, call)?;
        self.clock = Clock { kick: 0.0, scale: [1.0; 3], sums, ..self.clock };
        self.follows_langevin = false;
        Ok(clock.write(self.clock)?)
    }
}
