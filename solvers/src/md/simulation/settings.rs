//! How a simulation is set up, and how it moves.

use super::start::Velocities;
use crate::md::integrators::{Coupling, Ramp, Rules};
use crate::md::system::{Bounds, Group, Units};
use crate::support::{Result, refuse};
use std::ops::Range;

/// In atom sizes. A box that shrinks uses up the skin.
const LEAST_SKIN: f64 = 0.02;

/// How pairs are found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Method {
    /// Cells and neighbour lists, in time proportional to the atoms.
    Lists {
        /// How far beyond the cutoff the lists reach.
        skin: f64,
        /// The steps between rebuilds. With none, they come as soon as a pair could be missed.
        interval: Option<u64>,
    },
    /// Every pair, in time proportional to the square of the atoms. Each rank holds every atom.
    AllPairs,
}

/// What stays the same throughout a simulation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setup {
    /// The units of all inputs and results: by default, reduced ones.
    pub units: Units,
    /// How pairs are found: by default, exact lists with a skin of 0.3. About 0.3 σ is best, so set it if σ is not 1.
    pub method: Method,
    /// Replaces the starting velocities.
    pub velocities: Option<Velocities>,
    /// The size of an atom, by default 1. Two that start within a tenth of it overlap, and one that goes further in
    /// a step than both the cutoff and 2.5 sizes has blown up.
    pub atom_size: f64,
    /// The longest range of an [`Rdf`](crate::md::Rdf), if that is beyond the cutoff.
    pub rdf_range: f64,
    /// How far a rank sees beyond its block. It is at least the cutoff, and what bonds and angles are likely to need.
    pub ghost_range: f64,
    /// Atoms that are held still or pushed.
    pub groups: Vec<Group>,
    /// The ranks along x, y and z, or zero to have that chosen.
    pub partition: [usize; 3],
    /// Whether each step hands MPI the GPU's own pointers, and not copies on the host.
    pub gpu_aware: bool,
}

impl Default for Setup {
    fn default() -> Self {
        let method = Method::Lists { skin: 0.3, interval: None };
        Self {
            units: Units::Lj,
            method,
            velocities: None,
            atom_size: 1.0,
            rdf_range: 0.0,
            ghost_range: 0.0,
            groups: vec![],
            partition: [0; 3],
            gpu_aware: false,
        }
    }
}

impl Setup {
    pub(super) fn check(&self, cutoff: f64) -> Result<()> {
        match self.method {
            Method::Lists { .. } if cutoff.is_infinite() => {
                refuse!("forces", "neighbour lists need a cutoff; give one, or take all pairs");
            }
            Method::Lists { interval: Some(0), .. } => refuse!("rebuild", "it is 0; give at least 1 step"),
            Method::Lists { skin, .. } => at_least_zero("skin", skin)?,
            Method::AllPairs => {}
        }
        self.velocities.map_or(Ok(()), |velocities| at_least_zero("velocities", velocities.temperature))?;
        at_least_zero("rdf_range", self.rdf_range)?;
        at_least_zero("ghost_range", self.ghost_range)?;
        positive("atom_size", self.atom_size)
    }
}

/// A way to hold the temperature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bath {
    /// A chain of three, as LAMMPS's `fix nvt` has. It keeps the momentum.
    NoseHoover,
    /// Friction and noise. The noise depends only on the seed, the atom's id, the step, and any velocities that the
    /// atoms came with.
    ///
    /// The momentum that it gives the whole system is left out of the reports and of the atoms' velocities, and is
    /// removed before a step without this bath.
    Langevin {
        /// Any number.
        seed: u64,
    },
}

/// A bath, and its temperature.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Thermostat {
    /// Its kind.
    pub bath: Bath,
    /// The time over which it acts: the chain's period over 2π, or the inverse of the friction.
    pub damping: f64,
    /// The temperatures at the start and the end of the ramp, and so before and after it too.
    pub temperatures: [f64; 2],
    /// The steps of the ramp.
    pub ramp: Range<u64>,
}

impl Thermostat {
    /// At one temperature.
    pub fn new(bath: Bath, temperature: f64, damping: f64) -> Self {
        Self { bath, damping, temperatures: [temperature; 2], ramp: 0..0 }
    }

    /// Makes the bath go evenly to another temperature over `steps`.
    #[must_use]
    pub fn ramped_to(self, temperature: f64, steps: Range<u64>) -> Self {
        Self { temperatures: [self.temperatures[0], temperature], ramp: steps, ..self }
    }
}

/// What holds the pressure: the barostat of LAMMPS's `fix npt`, with its own chain of three and the MTK terms.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Barostat {
    /// How the axes change.
    pub coupling: Coupling,
    /// The time over which it acts, usually about 1,000 steps.
    pub damping: f64,
    /// The pressures at the start and the end of the ramp, and so before and after it too.
    pub pressures: [f64; 2],
    /// The steps of the ramp.
    pub ramp: Range<u64>,
}

impl Barostat {
    /// At one pressure.
    pub fn new(coupling: Coupling, pressure: f64, damping: f64) -> Self {
        Self { coupling, damping, pressures: [pressure; 2], ramp: 0..0 }
    }

    /// Makes it go evenly to another pressure over `steps`.
    #[must_use]
    pub fn ramped_to(self, pressure: f64, steps: Range<u64>) -> Self {
        Self { pressures: [self.pressures[0], pressure], ramp: steps, ..self }
    }
}

/// A search for the nearest minimum of the energy. The atoms keep their velocities through it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Minimizer {
    /// It ends once no atom feels a larger force.
    pub force_tolerance: f64,
    /// With one, the box relaxes too, and keeps its shape. The kinetic part of the pressure does not count.
    pub pressure: Option<f64>,
}

impl Minimizer {
    /// In a fixed box.
    pub fn new(force_tolerance: f64) -> Self {
        Self { force_tolerance, pressure: None }
    }

    /// Lets the box relax to this pressure.
    #[must_use]
    pub fn at_pressure(self, pressure: f64) -> Self {
        Self { pressure: Some(pressure), ..self }
    }
}

/// The equations of motion, which may change between runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Dynamics {
    /// The time step.
    pub dt: f64,
    /// With neither this nor a barostat, the energy is conserved.
    pub thermostat: Option<Thermostat>,
    /// Without one, the box stays as it is.
    pub barostat: Option<Barostat>,
    /// With one, the steps are its own, and take no time.
    pub minimizer: Option<Minimizer>,
    /// A [`Thermo`](super::Thermo) is reported at each multiple of this many steps.
    pub thermo_every: u64,
}

impl Dynamics {
    /// Velocity Verlet, with a report every 10 steps.
    pub fn new(dt: f64) -> Self {
        Self { dt, thermostat: None, barostat: None, minimizer: None, thermo_every: 10 }
    }

    /// A minimisation, with a report every 10 steps.
    pub fn minimize(minimizer: Minimizer) -> Self {
        Self { minimizer: Some(minimizer), ..Self::new(0.0) }
    }

    /// The setting that changes the box, if any does.
    pub(super) fn box_setting(&self) -> Option<&'static str> {
        self.barostat.as_ref().map(|_| "barostat").or(self.minimizer.and_then(|it| it.pressure).map(|_| "minimize"))
    }

    /// Refuses what a system of so many `atoms` in this box cannot be run with.
    pub fn check(&self, atoms: u64, bounds: &Bounds, setup: &Setup) -> Result<()> {
        if self.thermo_every == 0 {
            refuse!("thermo_every", "it is 0; give at least 1 step");
        }
        match self.box_setting() {
            Some(setting) if !bounds.is_bulk() => {
                refuse!(
                    setting,
                    "a pressure needs a box that is periodic along each axis; change the boundary, or keep the box fixed"
                )
            }
            Some(_) if matches!(setup.method, Method::Lists { skin, .. } if skin < LEAST_SKIN * setup.atom_size) => {
                refuse!("skin", "a box that changes needs at least {}; widen it", LEAST_SKIN * setup.atom_size)
            }
            _ => {}
        }
        if let Some(Minimizer { force_tolerance, pressure }) = self.minimizer {
            if self.thermostat.is_some() || self.barostat.is_some() {
                refuse!("minimize", "a minimisation has no thermostat or barostat; give it a stage of its own");
            }
            return positive("force_tolerance", force_tolerance).and(pressure.map_or(Ok(()), finite_pressure));
        }
        positive("dt", self.dt)?;
        if let Some(Barostat { damping, pressures, .. }) = self.barostat {
            pressures.into_iter().try_for_each(finite_pressure)?;
            if !(damping >= 10.0 * self.dt && damping.is_finite()) {
                refuse!(
                    "barostat",
                    "a damping of {damping} is under ten steps of {}, which is unstable; about 1,000 steps is usual",
                    self.dt
                );
            }
        }
        let Some(Thermostat { bath, damping, temperatures, .. }) = self.thermostat else { return Ok(()) };
        positive("damping", damping)?;
        temperatures.into_iter().try_for_each(|temperature| at_least_zero("temperature", temperature))?;
        match bath {
            Bath::NoseHoover if temperatures.contains(&0.0) => {
                refuse!("temperature", "Nosé-Hoover cannot reach 0; give a positive one, or use Langevin")
            }
            Bath::NoseHoover if atoms < 2 => refuse!("thermostat", "one atom has no temperature; use Langevin"),
            Bath::NoseHoover if damping < 2.0 * self.dt => refuse!(
                "damping",
                "{damping} is under two steps of {}, which is unstable; about 100 steps is usual",
                self.dt
            ),
            _ => Ok(()),
        }
    }

    /// Fills in its own part of the rules.
    pub(super) fn rules(&self, units: Units, rules: Rules) -> Rules {
        let ramp = |values, steps: &Range<u64>| Ramp { values, steps: [steps.start.min(steps.end), steps.end] };
        let mut rules = Rules {
            dt: self.dt,
            closing_kick: 0.5 * self.dt,
            thermo_every: self.thermo_every,
            stretches: self.box_setting().is_some(),
            ..rules
        };
        rules.is_deformed |= rules.stretches;
        if let Some(Minimizer { force_tolerance, pressure }) = self.minimizer {
            let pressure = ramp([pressure.unwrap_or(0.0) / units.pressure(); 2], &(0..0));
            return Rules { dt: 0.0, closing_kick: 0.0, is_minimising: true, force_tolerance, pressure, ..rules };
        }
        if let Some(Barostat { coupling, damping, pressures, ramp: steps }) = &self.barostat {
            let pressure = ramp(pressures.map(|pressure| pressure / units.pressure()), steps);
            rules = Rules { pressure, coupling: *coupling, piston_damping: *damping, ..rules };
        }
        let Some(Thermostat { bath, damping, temperatures, ramp: ref steps }) = self.thermostat else { return rules };
        let rules = Rules {
            heat: ramp(temperatures.map(|temperature| units.boltzmann() * temperature), steps),
            damping,
            ..rules
        };
        match bath {
            Bath::NoseHoover => Rules { is_nose_hoover: true, ..rules },
            Bath::Langevin { seed } => {
                let (memory, noise) = ((-self.dt / damping).exp(), -(-2.0 * self.dt / damping).exp_m1());
                // After a closing kick, a stiff bond's velocities are colder than the bath. Before it they are exact.
                let closing_kick = if rules.has_bonds { 0.0 } else { rules.closing_kick };
                Rules { is_langevin: true, closing_kick, seed: seed ^ rules.seed, memory, noise, ..rules }
            }
        }
    }
}

fn positive(setting: &'static str, value: f64) -> Result<()> {
    if value > 0.0 && value.is_finite() { Ok(()) } else { refuse!(setting, "it is {value}; give a positive number") }
}

fn finite_pressure(pressure: f64) -> Result<()> {
    if pressure.is_finite() { Ok(()) } else { refuse!("pressure", "it is {pressure}; give a finite one") }
}

fn at_least_zero(setting: &'static str, value: f64) -> Result<()> {
    if value == 0.0 { Ok(()) } else { positive(setting, value) }
}
