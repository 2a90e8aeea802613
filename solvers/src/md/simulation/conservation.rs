//! Watching the energy of a run that has no thermostat or barostat.
//!
//! A plain truncation makes the energy jump whenever a pair crosses the cutoff, which is no error of the steps. What
//! they conserve is the energy of the shifted potential, whose forces are the same. It takes a pass over the pairs,
//! so the device watches the reported energy, and the host looks closer only when that has moved far.

use super::Simulation;
use super::thermo::Thermo;
use crate::md::integrators::{Trouble, trace};
use crate::support::{Error, Result};

/// The roundings of a pair's terms that an energy may be off by.
const ROUNDINGS: f64 = 100.0;

/// What the steps since the last thermostat are held to. Energies are for each atom.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Baseline {
    /// The total energy at their start, less any tail correction.
    pub energy: f64,
    /// The total energy at their start, with each pair's energy shifted to zero at the cutoff.
    pub conserved: f64,
    /// The kinetic energy at their start.
    pub kinetic: f64,
    /// The mean of f² / m at their start.
    pub forcing: f64,
    /// The mean kinetic energy of the steps that have been measured since, the first included.
    pub mean_kinetic: f64,
    /// The number of steps in that mean.
    pub samples: u64,
}

impl Baseline {
    fn kinetic_scale(&self) -> f64 {
        self.kinetic.max(self.mean_kinetic)
    }
}

impl Simulation {
    /// How much the energy of an atom has changed since the start or the last step with a thermostat. There is none
    /// straight after such a step, or after a blow-up.
    ///
    /// The jumps that a plain truncation makes at the cutoff do not count. That takes a pass over the pairs.
    pub fn energy_drift(&self) -> Result<Option<f64>> {
        let baseline = self.baseline.filter(|_| self.clock.trouble == Trouble::None);
        baseline.map(|baseline| Ok(self.present_baseline()?.conserved - baseline.conserved)).transpose()
    }

    /// The [drift](Self::energy_drift) as a share of the one at which a run fails, which is normally the kinetic
    /// energy.
    pub fn relative_drift(&self) -> Result<Option<f64>> {
        let Some(baseline) = self.baseline.filter(|_| self.clock.trouble == Trouble::None) else { return Ok(None) };
        let present = self.present_baseline()?;
        let drift = (present.conserved - baseline.conserved).abs();
        let limit = self.tolerance(&baseline).max(self.verlet_error(&baseline, &present));
        Ok(Some(if drift == 0.0 { 0.0 } else { drift / limit }))
    }

    /// Where atoms turn round, Verlet's energy is off by dt² f² / 24m, though there is no kinetic energy to see.
    fn verlet_error(&self, baseline: &Baseline, present: &Baseline) -> f64 {
        self.engine.controls.rules.dt.powi(2) / 12.0 * (baseline.forcing - present.forcing).abs()
    }

    fn energy(&self) -> f64 {
        self.clock.sums.total_energy() / self.atom_count()
    }

    /// The baseline of steps that would start now.
    pub(super) fn present_baseline(&self) -> Result<Baseline> {
        let (atoms, energy) = (self.atom_count(), self.energy());
        let [forcing, shift] = self.engine.forcing_and_shift()?.map(|sum| sum / atoms);
        let kinetic = 0.5 * trace(self.clock.sums.kinetic) / atoms;
        Ok(Baseline { energy, conserved: energy + shift, kinetic, forcing, mean_kinetic: kinetic, samples: 1 })
    }

    /// The most that the energy may drift. The rounding matters for a crystal at rest.
    fn tolerance(&self, baseline: &Baseline) -> f64 {
        let energies: f64 = self.clock.sums.energies.iter().map(|energy| energy.abs()).sum();
        let terms = 2.0 * (energies + trace(self.clock.sums.virial).abs()) / self.atom_count();
        baseline.kinetic_scale().max(ROUNDINGS * self.epsilon * terms)
    }

    /// The least and the most that the total energy may be, for the device to watch.
    pub(super) fn energy_range(&self) -> [f64; 2] {
        let Some(baseline) = &self.baseline else { return [f64::NEG_INFINITY, f64::INFINITY] };
        let width = self.tolerance(baseline) + 2.0 * self.largest_jump;
        [-width, width].map(|change| self.atom_count() * (baseline.energy + change))
    }

    /// Takes in a batch's `reports`, and fails if the energy has drifted too far by its end.
    pub(super) fn require_conservation(&mut self, reports: &[Thermo]) -> Result<()> {
        let (now, Some(mut baseline)) = (self.thermo(), self.baseline) else { return Ok(()) };
        for thermo in reports.iter().filter(|report| report.step < now.step).chain([&now]) {
            baseline.samples += 1;
            baseline.mean_kinetic += (thermo.kinetic_energy - baseline.mean_kinetic) / baseline.samples as f64;
        }
        self.baseline = Some(baseline);
        let (change, tolerance) = (self.energy() - baseline.energy, self.tolerance(&baseline));
        if change.abs() <= 0.5 * tolerance {
            return Ok(());
        }
        let present = self.present_baseline()?;
        let drift = present.conserved - baseline.conserved;
        self.largest_jump = self.largest_jump.max((change - drift).abs());
        if drift.abs() <= tolerance.max(self.verlet_error(&baseline, &present)) {
            return Ok(());
        }
        Err(Error::Drifted { step: now.step, drift, kinetic: baseline.kinetic_scale() })
    }
}
