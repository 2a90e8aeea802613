//! Going from the last step's dynamics to the next one's.

use super::Simulation;
use super::engine::Engine;
use super::settings::Minimizer;
use crate::md::atoms::Unwrapping;
use crate::md::integrators::{Clock, Controls, Coupling, Piston, Search, at_whole_step, trace};
use crate::md::system::{PeriodicBox, Site, Units, unwrapped};
use crate::support::{Result, refuse};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Scalar, Table, kernel};

/// Below this share of a temperature, the atoms' motion may be only rounding.
const AT_REST: f64 = 1e-8;

/// A minimisation needs the velocities' array for its own, and has no use for the origins of displacements.
#[kernel]
fn park_velocities(
    unwrapping: &mut Unwrapping,
    velocity: &[f64; 3],
    site: &Site,
    force: &[f64; 3],
    mobilities: Table<f64>,
    clock: &Scalar<Clock>,
) {
    unwrapping.origin = at_whole_step(*velocity, *force, mobilities[site.kind as usize], *clock);
}

#[kernel]
fn unpark_velocities(unwrapping: &mut Unwrapping, velocity: &mut [f64; 3], site: &Site, pbc: PeriodicBox) {
    *velocity = if site.is_own() { unwrapping.origin } else { [0.0; 3] };
    unwrapping.origin = unwrapped(pbc, site.position, unwrapping.image);
}

impl Simulation {
    /// Starts or ends what the present rules differ in from those of the last step.
    pub(super) fn follow_rules(&mut self, minimizer: Option<Minimizer>) -> Result<()> {
        let rules = self.engine.controls.rules;
        if self.follows_langevin && !rules.is_langevin {
            self.leave_langevin()?;
        }
        match minimizer {
            Some(_) if minimizer != self.minimizer => self.start_search()?,
            None if self.minimizer.is_some() => {
                let store = &mut self.engine.store;
                let call = unpark_velocities(&mut store.images, &mut store.velocities, &store.sites, store.pbc);
                self.engine.queue.launch(store.slots, call)?;
            }
            _ => {}
        }
        self.minimizer = minimizer;
        let (Clock { step, chain, .. }, kinetic) = (self.clock, trace(self.clock.sums.kinetic));
        if rules.is_nose_hoover && chain == [0.0; 3] && kinetic < AT_REST * rules.freedoms * rules.heat.at(step + 1) {
            let fault = format!("at step {step} the atoms are at rest, and Nosé-Hoover cannot heat them");
            refuse!("velocities", "{fault}; give them some, or use Langevin");
        }
        self.clock.chain = if rules.is_nose_hoover { chain } else { [0.0; 3] };
        self.clock.piston = self.next_piston();
        if rules.is_langevin || rules.is_nose_hoover || rules.stretches || rules.is_minimising {
            self.baseline = None;
        } else if self.baseline.is_none() {
            (self.baseline, self.largest_jump) = (Some(self.present_baseline()?), 0.0);
        }
        self.follows_langevin = rules.is_langevin;
        Ok(())
    }

    fn start_search(&mut self) -> Result<()> {
        let Engine { queue, store, controls: Controls { mobilities, clock, .. }, .. } = &mut self.engine;
        if self.minimizer.is_none() {
            let call = park_velocities(
                &mut store.images,
                &store.velocities,
                &store.sites,
                &store.forces,
                &*mobilities,
                &*clock,
            );
            queue.launch(store.slots, call)?;
        }
        queue.launch(store.slots, fill(&mut store.velocities, [0.0; 3]))?;
        clock.write(Clock { kick: 0.0, scale: [1.0; 3], search: Search::default(), ..self.clock })?;
        let (evaluation, closing) = (self.engine.evaluation(true)?, self.engine.closing(true)?);
        self.clock = self.engine.evaluate(evaluation, closing)?;
        Ok(())
    }

    /// As in LAMMPS, its masses follow from the bath's first temperature, or else from the atoms', or else from a usual one.
    fn next_piston(&self) -> Piston {
        let (rules, units, mut piston) = (self.engine.controls.rules, self.setup.units, self.clock.piston);
        if !rules.stretches || rules.is_minimising {
            return Piston { stretch: piston.stretch, ..Piston::default() };
        }
        let usual = units.boltzmann() * if units == Units::Lj { 1.0 } else { 300.0 };
        let present = trace(self.clock.sums.kinetic) / rules.freedoms;
        piston.heat = [rules.heat.values[0], piston.heat, present]
            .into_iter()
            .find(|&heat| heat > AT_REST * usual)
            .unwrap_or(usual);
        let rates = &mut piston.rates[..rules.dimension];
        if rules.coupling == Coupling::Iso && rates.iter().any(|&rate| rate != rates[0]) {
            let mean = rates.iter().sum::<f64>() / rules.dimension as f64;
            rates.fill(mean);
        }
        piston
    }
}
