//! Taking steps, a batch at a time.

use super::Simulation;
use super::settings::{Dynamics, Method};
use super::stepping::Stepper;
use super::thermo::Thermo;
use crate::md::integrators::{Clock, Fire, LOG_ROWS, Rules, Verlet};
use crate::support::{Error, Result};
use oxsolve_kernels::{Iteration, Outcome, Stop, drive};
use std::ops::ControlFlow;

impl Simulation {
    /// The rules that hold under any dynamics.
    pub(super) fn fixed_rules(&self) -> Rules {
        let (Self { plan, setup, .. }, cutoff) = (self, self.plan.cutoff());
        let interval = if let Method::Lists { interval, .. } = setup.method { interval } else { Some(u64::MAX) };
        Rules {
            interval: interval.unwrap_or(u64::MAX),
            is_exact: interval.is_none(),
            cutoff,
            skin: plan.skin,
            stride2: if cutoff.is_finite() { cutoff } else { 0.0 }.max(2.5 * setup.atom_size).powi(2),
            seed: self.noise_key,
            freedoms: self.freedoms(false),
            atoms: self.free_atoms as f64,
            dimension: plan.bounds.dimension,
            volume: plan.bounds.volume(),
            tail_virial: self.tail[1],
            stretch_range: plan.stretch_range(),
            atom_size: setup.atom_size,
            has_bonds: self.has_bonds,
            is_deformed: plan.bounds.is_tilted() || self.clock.piston.stretch != [1.0; 3],
            ..Rules::default()
        }
    }

    /// Checks `dynamics` and compiles its kernels, which [`run`](Self::run) would otherwise do.
    pub fn prepare(&mut self, dynamics: &Dynamics) -> Result<()> {
        if self.dynamics.as_ref() != Some(dynamics) {
            dynamics.check(self.free_atoms, &self.plan.bounds, &self.setup)?;
            self.engine.controls.rules = dynamics.rules(self.setup.units, self.fixed_rules());
            self.engine.integrator = match dynamics.minimizer {
                Some(_) => Box::new(Fire),
                None => Box::new(Verlet::new(&self.engine.queue)?),
            };
            (self.stepper, self.dynamics) = (Stepper::default(), Some(dynamics.clone()));
            self.stepper.prepare(&mut self.engine)?;
        }
        Ok(())
    }

    /// Takes `steps` more steps. After each batch, `progress` gets the step that was reached and the batch's reports.
    /// If it breaks on any rank, the run is cancelled there on all. A minimisation ends as soon as it has
    /// [converged](Outcome::Converged), and otherwise with [`Outcome::LimitReached`].
    ///
    /// # Errors
    /// - [`Error::BlownUp`], after `progress` has had the reports up to then. Only a [restore](Self::restore) cures it.
    /// - [`Error::Broken`], likewise, if a bond breaks, an atom leaves a table or crosses a wall, or the box collapses.
    /// - [`Error::Drifted`], likewise, once the [energy drift](Self::energy_drift) exceeds both the starting and the
    ///   mean kinetic energy. That is tested at each report and after each batch.
    /// - [`Error::Problem`], if Nosé-Hoover is to start on atoms at rest.
    pub fn run(
        &mut self,
        dynamics: &Dynamics,
        steps: u64,
        mut progress: impl FnMut(u64, &[Thermo]) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        self.prepare(dynamics)?;
        let (queue, ranks) = (self.engine.queue.clone(), self.engine.exchange.ranks.clone());
        if dynamics.minimizer.is_some() {
            self.require_sound()?;
            self.renew_plan(dynamics).and_then(|()| self.follow_rules(dynamics.minimizer))?;
        }
        let mut run = Run { simulation: self, dynamics, failure: None };
        let outcome =
            drive(&mut run, &queue, &*ranks, Stop::after(steps), |batch| progress(batch.iterations, batch.values))?;
        Ok(if outcome == Outcome::Completed && dynamics.minimizer.is_some() { Outcome::LimitReached } else { outcome })
    }

    /// Plans the box anew if it has changed by much, or if it has changed and is now to stay.
    fn renew_plan(&mut self, dynamics: &Dynamics) -> Result<()> {
        let (rules, stretch) = (self.engine.controls.rules, self.clock.piston.stretch);
        if rules.is_overstretched(stretch) || (!rules.stretches && stretch != [1.0; 3]) {
            self.replan().and_then(|()| self.prepare(dynamics))?;
        }
        Ok(())
    }

    fn run_batch(&mut self, dynamics: &Dynamics, most: u64) -> Result<Vec<Thermo>> {
        self.renew_plan(dynamics)?;
        self.follow_rules(dynamics.minimizer)?;
        let every = dynamics.thermo_every;
        let mut until = self.clock.step + self.batch.min(every.saturating_mul(LOG_ROWS as u64));
        // A batch's last step is measured, which is free if it is to be reported anyway.
        if until - until % every > self.clock.step {
            until -= until % every;
        }
        let (until, shrink) =
            (until.min(self.clock.step.saturating_add(most)), self.clock.piston.stretch.map(f64::recip));
        let clock = Clock { until, rows: 0, shrink, energy_range: self.energy_range(), ..self.clock };
        self.clock = self.stepper.run(&mut self.engine, clock)?;
        let log = self.engine.controls.log.view().slice(0..self.clock.rows as usize)?.to_vec()?;
        Ok(log.into_iter().map(|row| self.thermo_of(row)).collect())
    }
}

/// One call of [`Simulation::run`].
struct Run<'a> {
    simulation: &'a mut Simulation,
    dynamics: &'a Dynamics,
    /// What the last batch ended in. It is reported after the steps before it.
    failure: Option<Error>,
}

impl Iteration for Run<'_> {
    type Record = Thermo;
    type Error = Error;

    fn iterations(&self) -> u64 {
        self.simulation.clock.step - u64::from(self.failure.is_some())
    }

    fn advance(&mut self, stop: Stop, reports: &mut Vec<Thermo>) -> Result<()> {
        let simulation = &mut *self.simulation;
        *reports = simulation.run_batch(self.dynamics, stop.max_iterations)?;
        self.failure = simulation.require_sound().and_then(|()| simulation.require_conservation(reports)).err();
        reports.retain(|report| report.step <= self.iterations());
        Ok(())
    }

    fn judge(&mut self, _: Stop, is_cancelled: bool) -> Result<Option<Outcome>> {
        self.failure.take().map_or_else(|| self.simulation.require_sound(), Err)?;
        let forces = self.dynamics.minimizer.zip(self.simulation.largest_force());
        let has_converged = forces.is_some_and(|(minimizer, largest)| largest <= minimizer.force_tolerance);
        Ok(has_converged.then_some(Outcome::Converged).or(is_cancelled.then_some(Outcome::Cancelled)))
    }
}
