//! A system of atoms in motion.

mod checks;
mod conservation;
mod engine;
mod faults;
mod momentum;
mod placed;
mod plan;
mod running;
mod settings;
mod start;
mod state;
mod stepping;
mod thermo;
mod together;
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
use super::integrators::{Clock, Controls, Row, trace};
use super::system::{Bounds, Numbering, Potential, Space, Species};
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Min, Queue, Real, Sum};
use std::sync::Arc;
use stepping::Stepper;

/// The pairs in a batch of steps: about a tenth of a second's work.
const BATCH_ON_HOST: f64 = 2e8;
const BATCH_ON_DEVICE: f64 = 2e10;
/// A batch's last step is measured, which costs half as much again. So one on a device may take up to this many times as
/// long, to have this many steps.
const STRETCHED_BATCH: f64 = 10.0;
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
/// [`Error::Problem`](crate::Error::Problem) for a system or dynamics that make no sense. [`Error::BlownUp`](crate::Error::BlownUp), [`Error::Drifted`](crate::Error::Drifted) and
/// [`Error::Broken`](crate::Error::Broken) end a [run](Self::run) that has gone wrong.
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
    /// [`Error::Problem`](crate::Error::Problem) for overlaps, a cutoff above half the box, and whatever else makes no sense.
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
        // Planning for a share takes all ranks, so none may drop out of it alone.
        ranks.agree(start.check_holders(&*ranks).and_then(|()| Plan::check(start, field, setup)))?;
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
        let has_atoms_to_check = ranks.rank() < start.holders().size();
        ranks.agree(has_atoms_to_check.then(|| start.check_atoms(0.1 * setup.atom_size)).transpose())?;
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
        let [on_host, on_device] = [BATCH_ON_HOST, BATCH_ON_DEVICE].map(|pairs| pairs / plan.work());
        let batch = if queue.tuning().is_gpu() { on_device.max(STRETCHED_BATCH * on_device.min(1.0)) } else { on_host };
        let mut simulation = Self {
            engine,
            stepper: Stepper::default(),
            clock: Clock { builds: plan.reach.is_finite().into(), ..Clock::new() },
            setup: setup.clone(),
            first_plan: plan.clone(),
            plan,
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
            noise_key: ranks.reduce::<Sum<u64>>(own_key)?,
            species,
            tail: [0.0; 2],
            dynamics: None,
            // Ranks may be on unlike backends.
            batch: ranks.reduce::<Min<u64>>(batch.clamp(1.0, LONGEST_BATCH) as u64)?,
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

    /// The atoms that this rank owns.
    pub fn own_count(&self) -> usize {
        self.engine.owned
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
}
