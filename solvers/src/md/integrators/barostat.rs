//! The barostat of Martyna, Tobias and Klein (1994), in the steps that LAMMPS's `fix npt` takes.

use super::chain::Chain;
use super::clock::{Rules, Sums, trace};
use crate::md::system::norm2;
use oxsolve_kernels::{Plain, device};
use std::array::from_fn;

/// How the axes of the box change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Plain)]
#[repr(u32)]
pub enum Coupling {
    /// All alike, under the mean pressure.
    #[default]
    Iso,
    /// Each under the pressure along it.
    Aniso,
}

/// The state of a box that changes.
#[derive(Clone, Copy, Debug, PartialEq, Plain)]
#[repr(C)]
pub struct Piston {
    /// What space has been scaled by along each axis, since the box was last planned.
    pub stretch: [f64; 3],
    /// The rates at which the logarithms of those change.
    pub rates: [f64; 3],
    /// The rates of its own Nosé-Hoover chain.
    pub chain: [f64; 3],
    /// The kT that its masses follow from, or zero with no barostat.
    pub heat: f64,
}

impl Default for Piston {
    fn default() -> Self {
        Self { stretch: [1.0; 3], rates: [0.0; 3], chain: [0.0; 3], heat: 0.0 }
    }
}

#[device]
impl Piston {
    /// The force on the logarithm of each stretch: the volume, times what the pressure exceeds its target by.
    pub(crate) fn forces(self, kinetic: [f64; 6], virial: [f64; 6], rules: Rules, step: u64) -> [f64; 3] {
        let volume = rules.volume * self.stretch[0] * self.stretch[1] * self.stretch[2];
        let (outside, mean) =
            (rules.pressure.at(step) * volume, (trace(kinetic) + trace(virial)) / rules.dimension as f64);
        from_fn(|axis| {
            let inside = if rules.coupling == Coupling::Iso { mean } else { kinetic[axis] + virial[axis] };
            if axis < rules.dimension { inside + rules.tail_virial / (3.0 * volume) - outside } else { 0.0 }
        })
    }

    fn mass(self, rules: Rules) -> f64 {
        (rules.atoms + 1.0) * self.heat * rules.piston_damping * rules.piston_damping
    }

    /// After half a step of those forces.
    pub(crate) fn pushed(mut self, sums: Sums, rules: Rules, step: u64) -> Self {
        let forces = self.forces(sums.kinetic, sums.virial, rules, step);
        let correction = trace(sums.kinetic) / (rules.dimension as f64 * rules.atoms);
        for axis in 0..rules.dimension {
            self.rates[axis] += 0.5 * rules.dt * (forces[axis] + correction) / self.mass(rules);
        }
        self
    }

    /// After half a step of its chain.
    pub(crate) fn tempered(mut self, rules: Rules, step: u64) -> Self {
        let heat = if rules.is_nose_hoover || rules.is_langevin { rules.heat.at(step) } else { self.heat };
        let freedoms = if rules.coupling == Coupling::Iso { 1.0 } else { rules.dimension as f64 };
        let chain = Chain { freedoms, heat, masses: [self.heat * rules.piston_damping * rules.piston_damping; 2] };
        let (rates, scale) = chain.turn(self.chain, self.mass(rules) * norm2(self.rates), rules.dt);
        self.chain = rates;
        self.rates = self.rates.map(|rate| scale * rate);
        self
    }

    /// What half a step does to the atoms' velocities.
    pub(crate) fn drag(self, rules: Rules) -> [f64; 3] {
        let correction = (self.rates[0] + self.rates[1] + self.rates[2]) / (rules.dimension as f64 * rules.atoms);
        self.rates.map(|rate| (-0.5 * rules.dt * (rate + correction)).exp())
    }
}
