//! Reading a simulation's atoms, and saving and restoring all of it.

use super::Simulation;
use super::conservation::Baseline;
use super::engine::Engine;
use super::settings::Minimizer;
use crate::md::atoms::Record;
use crate::md::ghosts::{download, in_order};
use crate::md::integrators::{Clock, Controls, Piston, Search, Verlet, at_whole_step};
use crate::md::system::{Atom, Bounds, Space, norm2, philox, plus, wrapped};
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Launch, Scalar, Sum, Table, kernel};

/// What a simulation holds beside its [`Record`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// The steps so far.
    pub step: u64,
    /// The step at which the lists were last built.
    pub built_at: u64,
    /// How often lists have been built, and how many of those were unsafe.
    pub builds: (u64, u64),
    /// Whether the last lists are among the unsafe ones.
    pub is_unsafe: bool,
    /// The rates of the Nosé-Hoover chain.
    pub chain: [f64; 3],
    /// The sum of m v ⊗ v, as the thermostat knows it. With none, it is found from the velocities.
    pub kinetic: Option<[f64; 6]>,
    /// The box before the piston's stretch, unless that is the first.
    pub bounds: Option<Bounds>,
    /// The state of the box.
    pub piston: Piston,
    /// If the last step was a minimisation's, its goal and its state.
    pub minimization: Option<(Minimizer, Search)>,
    /// Whether the last step was in a Langevin bath.
    pub follows_langevin: bool,
    /// With none, the energy's drift is measured from the next step that has no thermostat.
    pub baseline: Option<Baseline>,
}

#[kernel]
fn finish_kicks(record: &mut Record, force: &[f64; 3], mobilities: Table<f64>, clock: &Scalar<Clock>) {
    record.velocity = at_whole_step(record.velocity, *force, mobilities[record.kind as usize], *clock);
}

#[kernel]
fn read_ids(id: &mut u64, record: &Record) {
    *id = record.id;
}

/// A minimisation keeps the velocities in the origins.
#[kernel]
fn read_atoms(
    atom: &mut Atom,
    slot: &u32,
    records: Table<Record>,
    forces: Table<[f64; 3]>,
    space: Space,
    centre: [f64; 3],
    is_minimising: bool,
) {
    let Record { position, velocity, origin, id, image, kind, .. } = records[*slot as usize];
    let (position, image) = wrapped(space.pbc, position, image);
    let velocity = plus(if is_minimising { origin } else { velocity }, -1.0, centre);
    *atom = Atom { position: space.place(position), velocity, force: forces[*slot as usize], id, image, kind };
}

/// A checksum of the ids that the ranks hold between them, in whatever order.
pub fn fingerprint(ranks: &dyn Communicator, records: &[Record]) -> Result<u64> {
    let mine = records.iter().map(|record| u64::from(philox(0, record.id, 0)[0])).fold(0, u64::wrapping_add);
    Ok(ranks.reduce::<Sum<u64>>(mine)?)
}

impl Simulation {
    /// Brings the sorter's records up to the present step, and gives the id and slot of each of this rank's own.
    pub(super) fn record(&mut self) -> Result<Vec<(u64, u32)>> {
        self.require_sound()?;
        let Engine { queue, store, sorter, controls: Controls { mobilities, clock, .. }, .. } = &mut self.engine;
        let copy = store.record_into(&mut sorter.records, false)?;
        let finish = finish_kicks(&mut sorter.records, &store.forces, &*mobilities, &*clock);
        queue.run([copy, Launch::new(store.slots, finish)?])?;
        let mut ids = vec![0; store.slots];
        queue.launch(store.slots, read_ids(&mut ids, &sorter.records))?;
        Ok(ids.into_iter().zip(0..).filter(|&(id, _)| id != 0).collect())
    }

    /// The atoms in some slots, which must have been [recorded](Self::record).
    fn atoms_in(&self, slots: &[u32]) -> Result<Buffer<Atom>> {
        let (Engine { queue, store, sorter, .. }, centre) =
            (&self.engine, self.without_centre_motion(self.clock.sums).0);
        let (mut atoms, is_minimising) = (queue.zeros(slots.len())?, self.minimizer.is_some());
        queue.launch(
            slots.len(),
            read_atoms(&mut atoms, slots, &sorter.records, &store.forces, self.space(), centre, is_minimising),
        )?;
        Ok(atoms)
    }

    /// This rank's atoms, on its device and in no order.
    pub(crate) fn own_atoms(&mut self) -> Result<Buffer<Atom>> {
        let slots: Vec<_> = self.record()?.into_iter().map(|(_, slot)| slot).collect();
        self.atoms_in(&slots)
    }

    /// Hands `visit`, on rank zero, all atoms by rising id, in blocks. No host holds more than a block of them.
    pub fn visit_atoms(&mut self, mut visit: impl FnMut(Vec<Atom>)) -> Result<()> {
        let own = self.record()?;
        let atoms = |slots: &[u32]| Ok(self.atoms_in(slots)?.to_vec()?);
        in_order(&*self.engine.exchange.ranks, 1, own, atoms, |atom| atom.id, &mut |_, block| visit(block))
    }

    /// All atoms by rising id, on rank zero. Other ranks get none.
    pub fn atoms(&mut self) -> Result<Vec<Atom>> {
        let mut atoms = vec![];
        self.visit_atoms(|block| atoms.extend(block)).map(|()| atoms)
    }

    /// The part of the state that is not the atoms'.
    pub fn moment(&self) -> Moment {
        let Clock { step, built_at, is_unsafe, chain, sums, piston, search, .. } = self.clock;
        Moment {
            step,
            built_at,
            builds: self.builds(),
            is_unsafe,
            chain,
            kinetic: Some(sums.kinetic),
            bounds: Some(self.plan.bounds).filter(|&bounds| bounds != self.first_plan.bounds),
            piston,
            minimization: self.minimizer.map(|minimizer| (minimizer, search)),
            follows_langevin: self.follows_langevin,
            baseline: self.baseline,
        }
    }

    /// Hands `visit`, on rank zero, the records that [`restore`](Self::restore) needs: by rising id, in blocks.
    pub fn save(&mut self, mut visit: impl FnMut(Vec<Record>)) -> Result<()> {
        self.save_on(1, |_, block| visit(block))
    }

    /// The same, with a run of the blocks for each of the first `takers` ranks. Each comes with the count of those atoms
    /// that have lower ids, so that ranks can write their runs of one file at once.
    pub fn save_on(&mut self, takers: usize, mut visit: impl FnMut(usize, Vec<Record>)) -> Result<()> {
        let (own, Engine { sorter, exchange, .. }) = (self.record()?, &self.engine);
        in_order(
            &*exchange.ranks,
            takers,
            own,
            |slots| download(&sorter.records, slots),
            |record| record.id,
            &mut visit,
        )
    }

    /// Goes back to a state that a simulation with the same start, forces and set-up has saved, on any backend and
    /// ranks, and with any skin. The ranks may share out the records in any way, as long as each comes once.
    pub fn restore(&mut self, moment: Moment, mut records: Vec<Record>) -> Result<()> {
        let ranks = self.engine.exchange.ranks.clone();
        let plan =
            moment.bounds.map_or(Ok(self.first_plan.clone()), |bounds| self.first_plan.resized(bounds, &self.setup))?;
        let (mut counts, pbc) = (vec![0_u64; self.counts.len() + 1], plan.decomposition.pbc);
        for record in &records {
            let is_finite =
                [record.position, record.velocity, record.reference].map(norm2).iter().sum::<f64>().is_finite();
            let is_sound = is_finite && wrapped(pbc, record.reference, [0; 3]).0 == record.reference && record.id != 0;
            counts[if is_sound { record.kind as usize } else { usize::MAX }.min(self.counts.len())] += 1;
        }
        let found = (sum_over_ranks(&*ranks, &counts)?, fingerprint(&*ranks, &records)?);
        if found != ([&self.counts[..], &[0]].concat(), self.fingerprint)
            || moment.built_at > moment.step
            || !moment.piston.stretch.iter().all(|stretch| (0.5..2.0).contains(stretch))
        {
            refuse!("records", "they are not those of this system's atoms; give each that was saved, once");
        }
        let Moment { step, built_at, builds: (builds, unsafe_builds), is_unsafe, chain, piston, .. } = moment;
        let (minimizer, search) = moment.minimization.unzip();
        (self.follows_langevin, self.baseline, self.largest_jump) = (moment.follows_langevin, moment.baseline, 0.0);
        let (search, shrink) = (search.unwrap_or_default(), piston.stretch.map(f64::recip));
        self.clock =
            Clock { step, built_at, builds, unsafe_builds, is_unsafe, chain, piston, search, shrink, ..Clock::new() };
        (self.minimizer, self.dynamics, self.stepper) = (minimizer, None, Default::default());
        if plan.bounds != self.plan.bounds {
            ranks.agree(self.engine.replan(&plan))?;
        }
        self.plan = plan;
        self.engine.controls.rules = self.fixed_rules();
        self.engine.integrator = Box::new(Verlet::new(&self.engine.queue)?);
        // After a wider skin, an atom may be too far from its reference position for these lists to find its
        // neighbours.
        let slack = self.engine.controls.rules.slack(piston.stretch).max(0.0);
        let slack2 = if is_unsafe { f64::INFINITY } else { slack * slack * (1.0 + 1e-12) };
        for Record { position, reference, image, .. } in &mut records {
            if norm2(pbc.sheared(plus(*position, -1.0, *reference))) > slack2 {
                (*position, *image) = wrapped(pbc, *position, *image);
                *reference = *position;
            }
        }
        self.clock = self.engine.load(records, self.clock)?;
        self.clock.sums.kinetic = moment.kinetic.unwrap_or(self.clock.sums.kinetic);
        Ok(())
    }

    /// Makes the present box the upright one, so that the cells, the lists and the ranks' blocks suit it.
    pub(super) fn replan(&mut self) -> Result<()> {
        let slots: Vec<_> = self.record()?.into_iter().map(|(_, slot)| slot).collect();
        let (mut records, mut moment, space) =
            (download(&self.engine.sorter.records, &slots)?, self.moment(), self.space());
        let pbc = self.plan.resized(self.bounds(), &self.setup)?.decomposition.pbc;
        for Record { position, reference, origin, image, .. } in &mut records {
            (*position, *image) = wrapped(pbc, space.stretched(*position), *image);
            *reference = *position;
            *origin = if self.minimizer.is_some() { *origin } else { space.stretched(*origin) };
        }
        (moment.bounds, moment.piston.stretch) = (Some(self.bounds()), [1.0; 3]);
        (moment.built_at, moment.builds.0, moment.is_unsafe) = (moment.step, moment.builds.0 + 1, false);
        self.restore(moment, records)
    }
}
