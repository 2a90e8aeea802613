//! A system of atoms in motion.

mod conservation;
mod engine;
mod momentum;
mod plan;
mod settings;
mod start;
mod state;
mod stepping;
mod thermo;
mod transitions;

pub use conservation::Baseline;
pub use engine::Engine;
pub use plan::Plan;
pub use settings::{Barostat, Bath, Dynamics, Method, Minimizer, Setup, Thermostat};
pub use start::{Start, Velocities};
pub use state::Moment;
pub use thermo::{Average, Thermo};

use super::atoms::{Directory, Record};
use super::forces::{Account, ForceField, Members, Terms};
use super::integrators::{Clock, Controls, Fire, LOG_ROWS, Row, Rules, Trouble, Verlet, find_fastest, trace};
use super::system::{AXES, Bounds, Numbering, Potential, Space, Species};
use crate::support::{Error, Result, refuse, sum_over_ranks};
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Iteration, Located, Outcome, Queue, Real, Stop, drive};
use std::ops::ControlFlow;
use std::sync::Arc;
use stepping::Stepper;

/// The pairs in a batch of steps: about a tenth of a second's work.
const BATCH_ON_HOST: f64 = 2e8;
const BATCH_ON_DEVICE: f64 = 2e10;
const LONGEST_BATCH: f64 = 4000.0;

/// Atoms that move under a [`ForceField`], by velocity Verlet: v += f dt / 2m, x += v dt, v += f dt / 2m.
///
/// Positions and velocities are `f64`, and so are sums over atoms. A run repeats bit for bit on the same backend and
/// ranks, with any number of threads, and however it is cut into calls or [saved](Self::save) and restored.
/// On several ranks, every method that returns a `Result` is collective.
///
/// # Cost
/// A step takes time in proportion to the atoms with neighbour lists, and to their square with all pairs.
/// Each pair is evaluated from both sides. An atom takes about 400 bytes, and 4 for each neighbour. A lone rank waits
/// for its device about once a batch of steps, and several ranks a few times a step.
///
/// # Errors
/// [`Error::Problem`] for a system or dynamics that make no sense. [`Error::BlownUp`], [`Error::Drifted`] and
/// [`Error::Broken`] end a [run](Self::run) that has gone wrong.
pub struct Simulation {
    pub(super) engine: Engine,
    pub(super) stepper: Stepper,
    pub(super) clock: Clock,
    pub(super) setup: Setup,
    /// That of the upright box, and that of the start.
    pub(super) plan: Plan,
    first_plan: Plan,
    /// The atoms of each type.
    pub(super) counts: Vec<u64>,
    /// A checksum of the atoms' ids.
    pub(super) fingerprint: u64,
    /// The atoms that are not frozen.
    free_atoms: u64,
    /// Whether no outer force acts.
    pub(super) is_isolated: bool,
    has_bonds: bool,
    /// The goal of the last step, if that was a minimisation's.
    minimizer: Option<Minimizer>,
    /// Whether the last step was in a Langevin bath.
    pub(super) follows_langevin: bool,
    /// What the energy is held to. There is none after a step that need not conserve it.
    pub(super) baseline: Option<Baseline>,
    /// The most that the truncation has been seen to add to the change of an atom's energy.
    pub(super) largest_jump: f64,
    /// The epsilon of the pairs' float type.
    pub(super) epsilon: f64,
    /// A checksum of the velocities that the atoms came with, so that a run which continues another has other noise.
    noise_key: u64,
    species: Vec<Species>,
    /// The tail correction's energy and virial, each times the volume.
    tail: [f64; 2],
    dynamics: Option<Dynamics>,
    batch: u64,
}

/// Puts a force field on the device.
type Place<'a> = &'a dyn Fn(Option<&Arc<Numbering>>, Option<&Members>) -> Result<Terms>;

impl Simulation {
    /// Places the atoms and finds their forces.
    ///
    /// # Errors
    /// [`Error::Problem`] for overlaps, a cutoff above half the box, and whatever else makes no sense.
    pub fn new<'a, T: Real, P: Potential<T>>(
        queue: &Queue,
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
    ) -> Result<Self> {
        Self::on_ranks(queue, start, field, setup, Arc::new(OneProcess))
    }

    /// Places the atoms, with the box cut into a block for each rank. If any rank is refused, all are.
    pub fn on_ranks<'a, T: Real, P: Potential<T>>(
        queue: &Queue,
        start: impl Into<Start<'a>>,
        field: &ForceField<P>,
        setup: &Setup,
        ranks: Arc<dyn Communicator>,
    ) -> Result<Self> {
        let start = start.into();
        let plan = ranks.agree(Plan::new(start, field, setup, ranks.size()))?;
        let place = |numbering: Option<&Arc<Numbering>>, members: Option<&Members>| {
            field.place(queue, start.topology(), numbering, members)
        };
        let mut simulation = Self::assemble(queue, start, setup, plan, &place, ranks)?;
        simulation.tail = field.pairs.tail(&simulation.counts);
        simulation.is_isolated &= field.is_internal();
        simulation.epsilon = T::epsilon().as_f64();
        simulation.baseline = Some(simulation.present_baseline()?);
        Ok(simulation)
    }

    /// All that is the same for any pair potential.
    fn assemble(
        queue: &Queue,
        start: Start,
        setup: &Setup,
        plan: Plan,
        place: Place,
        ranks: Arc<dyn Communicator>,
    ) -> Result<Self> {
        let (species, pbc) = (start.species(), plan.decomposition.pbc);
        ranks.agree(queue.require_memory(plan.bytes()))?;
        ranks.agree((ranks.rank() == 0).then(|| start.check_atoms(0.1 * setup.atom_size)).transpose())?;
        let numbering = start.numbering(&setup.groups)?.map(Arc::new);
        let members = start.members(&setup.groups, numbering.as_deref())?;
        let is_frozen = members.as_ref().map_or(vec![], Members::frozen);
        let allocate = || {
            let mobilities: Vec<_> = species.iter().map(|each| 1.0 / (each.mass * setup.units.inertia())).collect();
            let controls = Controls::new(queue, Space { pbc, stretch: [1.0; 3] }, &mobilities, &is_frozen)?;
            let (terms, directory) =
                (place(numbering.as_ref(), members.as_ref())?, Directory::new(queue, numbering.as_deref())?);
            Engine::new(&plan, ranks.clone(), terms, directory, controls)
        };
        let engine = ranks.agree(allocate())?;
        let (mut records, mut counts) = (start.share(pbc, &*ranks), vec![0; species.len()]);
        records.iter().for_each(|record| counts[record.kind as usize] += 1);
        let inherited = records.iter().filter(|_| setup.velocities.is_none()).flat_map(|record| record.velocity);
        let own_key = inherited.map(|part| part.abs().to_bits()).fold(0, u64::wrapping_add);
        let batch = if queue.tuning().is_gpu() { BATCH_ON_DEVICE } else { BATCH_ON_HOST } / plan.work();
        let mut simulation = Self {
            engine,
            stepper: Stepper::default(),
            clock: Clock { builds: plan.reach.is_finite().into(), ..Clock::new() },
            setup: setup.clone(),
            plan,
            first_plan: plan,
            counts: sum_over_ranks(&*ranks, &counts)?,
            fingerprint: state::fingerprint(&*ranks, &records)?,
            free_atoms: start.count() - is_frozen.iter().filter(|&&is_frozen| is_frozen).count() as u64,
            is_isolated: !members.as_ref().is_some_and(Members::have_effect),
            has_bonds: !start.topology().bonds.is_empty(),
            minimizer: None,
            follows_langevin: false,
            baseline: None,
            largest_jump: 0.0,
            epsilon: 0.0,
            noise_key: ranks.gather(own_key)?.into_iter().fold(0, u64::wrapping_add),
            species,
            tail: [0.0; 2],
            dynamics: None,
            // Ranks may be on unlike backends.
            batch: ranks.gather(batch.clamp(1.0, LONGEST_BATCH) as u64)?.into_iter().min().unwrap_or(1),
        };
        let is_held = |id| numbering.as_ref().and_then(|all| is_frozen.get(all.number(id)?)) == Some(&true);
        let held: Vec<_> = records.extract_if(.., |record| is_held(record.id)).collect();
        if let Some(velocities) = setup.velocities {
            velocities.give(&mut records, start, simulation.freedoms(false), setup.units, &*ranks)?;
        }
        records.extend(held.into_iter().map(|record| Record { velocity: [0.0; 3], ..record }));
        simulation.engine.controls.rules = simulation.fixed_rules();
        simulation.clock = simulation.engine.load(records, simulation.clock)?;
        let sums = simulation.clock.sums;
        if let Some(fault) = simulation.fault()? {
            refuse!("atoms", "at the start, {fault}");
        } else if !(sums.total_energy() + trace(sums.virial)).is_finite() {
            refuse!("atoms", "their energy or forces are not finite; move them apart, or rescale the units");
        }
        Ok(simulation)
    }

    /// Its box, as it is now.
    pub fn bounds(&self) -> Bounds {
        self.plan.bounds.stretched(self.clock.piston.stretch)
    }

    pub(super) fn space(&self) -> Space {
        Space { pbc: self.engine.store.pbc, stretch: self.clock.piston.stretch }
    }

    /// Its types.
    pub fn species(&self) -> &[Species] {
        &self.species
    }

    /// The atoms of each type, over all ranks.
    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub(super) fn atom_count(&self) -> f64 {
        self.counts.iter().sum::<u64>() as f64
    }

    /// The steps so far.
    pub fn step(&self) -> u64 {
        self.clock.step
    }

    /// How often lists have been built, and how many of them were used after some atom had moved half the skin.
    /// Those may have missed pairs.
    pub fn builds(&self) -> (u64, u64) {
        (self.clock.builds, self.clock.unsafe_builds)
    }

    /// The state of the present step. It costs nothing.
    pub fn thermo(&self) -> Thermo {
        self.thermo_of(self.clock.row())
    }

    /// The largest force on an atom, if the last step was a minimisation's. With the box free, that on it for each atom
    /// counts too.
    pub fn largest_force(&self) -> Option<f64> {
        self.minimizer.map(|_| self.clock.search.largest_force)
    }

    /// As in LAMMPS, the centre of mass has none, even between walls, unless frozen atoms hold the rest or `is_driven`.
    fn freedoms(&self, is_driven: bool) -> f64 {
        let has_centre = is_driven || self.free_atoms < self.counts.iter().sum();
        (self.plan.bounds.dimension as u64 * (self.free_atoms - u64::from(!has_centre)).max(1)) as f64
    }

    fn thermo_of(&self, Row { step, sums, stretch }: Row) -> Thermo {
        let (atoms, units, bounds) = (self.atom_count(), self.setup.units, self.plan.bounds.stretched(stretch));
        let ((_, sums), volume) = (self.without_centre_motion(sums), bounds.volume());
        let tail = |part: usize| if part < 3 { self.tail[1] / (3.0 * volume) } else { 0.0 };
        let tensor = std::array::from_fn(|part| {
            (sums.kinetic[part] + sums.virial[part] + tail(part)) / volume * units.pressure()
        });
        let [other, bonds, angles] =
            [Account::Other, Account::Bonds, Account::Angles].map(|account| sums.energies[account as usize]);
        Thermo {
            step,
            temperature: trace(sums.kinetic)
                / (self.freedoms(self.follows_langevin && !self.is_isolated) * units.boltzmann()),
            potential_energy: (other + bonds + angles + self.tail[0] / volume) / atoms,
            kinetic_energy: 0.5 * trace(sums.kinetic) / atoms,
            pressure: trace(tensor) / bounds.dimension as f64,
            volume,
            pressure_tensor: tensor,
            bond_energy: bonds / atoms,
            angle_energy: angles / atoms,
        }
    }

    /// The rules that hold under any dynamics.
    fn fixed_rules(&self) -> Rules {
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

    /// What the first term with a fault says of it, on any rank.
    fn fault(&self) -> Result<Option<String>> {
        for term in &self.engine.terms.all {
            let faults = self.engine.exchange.ranks.gather_text(&term.fault()?.unwrap_or_default())?;
            if let Some(fault) = faults.into_iter().find(|fault| !fault.is_empty()) {
                return Ok(Some(fault));
            }
        }
        Ok(None)
    }

    /// Fails, with the cause or else the fastest atom, if the system has blown up.
    pub(super) fn require_sound(&self) -> Result<()> {
        let (bounds, cutoff) = (self.bounds(), self.plan.cutoff());
        let broken = |problem| Err(Error::Broken { step: self.clock.step, problem });
        if self.clock.trouble == Trouble::None {
            let Some((axis, width)) = bounds.narrowest().filter(|_| cutoff > bounds.longest_range()) else {
                return Ok(());
            };
            return broken(format!(
                "the box has collapsed to {width:.4} along {}, which is under twice the cutoff; lower the pressure, or \
                 start with more atoms",
                AXES[axis]
            ));
        } else if let Some(fault) = self.fault()? {
            return broken(fault);
        } else if self.clock.trouble == Trouble::Torn {
            return broken(
                "the box has doubled in length, so the atoms cannot bear this tension; raise the pressure".into(),
            );
        } else if self.clock.trouble == Trouble::Collapsed {
            return broken("the box has collapsed or exploded within a step; check the pressure and its units, lengthen the barostat's damping, or shorten the time step".into());
        }
        let Engine { queue, store, exchange, controls: Controls { mobilities, .. }, .. } = &self.engine;
        let (mut fastest, kick) = (Located { index: 0, value: 0.0 }, self.clock.kick);
        let call = find_fastest(&store.fixed_refs, &store.velocities, &store.forces, mobilities, kick, &mut fastest);
        queue.launch(store.slots, call)?;
        let slot = fastest.index;
        let id = if fastest.value > 0.0 { store.ids.view().slice(slot..slot + 1)?.to_vec()?[0] } else { 0 };
        // Floats that are not negative have the order of their bits.
        let [speed2, atom] =
            exchange.ranks.gather([fastest.value.max(0.0).to_bits(), id])?.into_iter().max().unwrap_or_default();
        Err(Error::BlownUp { step: self.clock.step, atom, speed: f64::from_bits(speed2).sqrt() })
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
