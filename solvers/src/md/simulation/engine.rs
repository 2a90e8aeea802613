//! One rank's arrays, and the launches that make up a step.

use super::plan::Plan;
use crate::md::atoms::{Directory, Record, RecordCounts, Sorter, Store, make_room, with_spare};
use crate::md::forces::{Evaluation, Placed, Scene, Stage, Style, Tally, Terms};
use crate::md::ghosts::AtomExchange;
use crate::md::integrators::{Clock, Controls, Integrator, Verlet, sum_forcing};
use crate::md::lists::{Lists, VECTOR};
use crate::md::system::Space;
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::profile::Phase;
use oxsolve_kernels::{Launch, Max, Queue, Scalar, ViewMut};
use std::sync::{Arc, PoisonError};

pub struct Engine {
    pub queue: Queue,
    pub store: Store,
    pub sorter: Sorter,
    pub directory: Directory,
    pub lists: Lists,
    pub exchange: AtomExchange,
    pub terms: Terms,
    pub integrator: Box<dyn Integrator>,
    pub controls: Controls,
    /// The slots that are no ghosts.
    pub owned: usize,
}

/// The parts of an engine that depend on the box.
fn lay_out(
    queue: &Queue,
    plan: &Plan,
    ranks: Arc<dyn Communicator>,
    types: usize,
) -> Result<(Store, Sorter, Lists, AtomExchange)> {
    let (cells, is_on_gpu) = (plan.decomposition.window(plan.cells, ranks.rank()), queue.tuning().is_gpu());
    let lists =
        Lists::new(queue, plan.layout(is_on_gpu), plan.reach, plan.owned, if is_on_gpu { plan.team() } else { 1 })?;
    let exchange = AtomExchange::new(queue, ranks, plan.decomposition.clone(), types, plan.gpu_aware)?;
    Ok((
        Store::new(queue, plan.decomposition.pbc, 0)?,
        Sorter::new(queue, cells, exchange.subdomain())?,
        lists,
        exchange,
    ))
}

impl Engine {
    /// With no atoms yet.
    pub fn new(
        plan: &Plan,
        ranks: Arc<dyn Communicator>,
        terms: Terms,
        directory: Directory,
        mut controls: Controls,
    ) -> Result<Self> {
        let queue = controls.log.queue().clone();
        let (store, sorter, lists, exchange) = lay_out(&queue, plan, ranks, controls.mobilities.len())?;
        let integrator = Box::new(Verlet::new(&queue)?);
        controls.is_quantised = plan.is_quantised();
        Ok(Self { queue, store, sorter, directory, lists, exchange, terms, integrator, controls, owned: 0 })
    }

    /// Drops the atoms, and takes another box.
    pub fn replan(&mut self, plan: &Plan) -> Result<()> {
        (self.store, self.sorter, self.lists, self.exchange) =
            lay_out(&self.queue, plan, self.exchange.ranks.clone(), self.controls.mobilities.len())?;
        self.controls.is_quantised = plan.is_quantised();
        Ok(())
    }

    pub fn is_alone(&self) -> bool {
        self.exchange.ranks.size() == 1
    }

    /// Whether steps find the interior's forces while the ghosts' positions travel. A CPU would gain nothing,
    /// since its own cores move the messages.
    fn overlaps(&self) -> bool {
        !self.is_alone() && self.queue.tuning().is_gpu() && self.lists.reach.is_finite()
    }

    /// Replaces all atoms by those that the ranks give between them, finds their forces, and gives the clock their sums.
    pub fn load(&mut self, records: Vec<Record>, clock: Clock) -> Result<Clock> {
        let (ranks, records) = (self.exchange.ranks.clone(), self.exchange.deliver(records)?);
        let mut totals = ranks.agree(self.upload(records))?;
        if !self.is_alone() {
            let (with_ghosts, ghosts) = ranks.agree(self.exchange.renewal(&mut self.sorter, totals))?;
            totals = ghosts.run_while(|| with_ghosts)?;
        }
        let outcome = self.make_room(totals).and_then(|()| {
            self.controls.clock.write(clock)?;
            self.controls.space.write(Space { pbc: self.store.pbc, stretch: clock.piston.stretch })?;
            self.controls.is_paused.write(false)?;
            self.compile_ahead(totals)?;
            self.sort_and_list(totals)?;
            self.first_evaluation()
        });
        let evaluation = ranks.agree(outcome)?;
        if !self.is_alone() {
            self.exchange.of_positions(&mut self.store, &self.sorter)?.run_while(|| ())?;
        }
        let closing = Verlet::first_closing(&mut self.controls, &self.terms)?;
        self.evaluate(evaluation, vec![closing])
    }

    fn upload(&mut self, records: Vec<Record>) -> Result<RecordCounts> {
        // The twins index by type unchecked.
        if records.iter().any(|record| record.kind as usize >= self.controls.mobilities.len()) {
            refuse!("atoms", "another rank sent a type that this one lacks; give every rank the same system");
        }
        self.owned = records.len();
        self.sorter.append(0, self.owned, 0)?.write(&records)?;
        Ok(RecordCounts::without_ghosts(0, self.owned))
    }

    /// Runs an evaluation that measures, and the `closing` that takes its sums. Returns the clock then.
    pub fn evaluate(&mut self, evaluation: Vec<Stage>, closing: Vec<Launch>) -> Result<Clock> {
        self.controls.is_paused.write(false)?;
        for Stage { launches, exchange } in evaluation {
            self.exchange.ranks.agree(self.run(launches))?;
            exchange.map(|exchange| exchange.run_while(|| ())).transpose()?;
        }
        self.add_up_sums(true)?;
        // A closing may set the flag that would skip it.
        self.queue.run(closing)?;
        Ok(self.controls.clock.read()?)
    }

    /// Lets a GPU compile at once what loading and a baseline need, and what a lone rank's steps will.
    fn compile_ahead(&mut self, totals: RecordCounts) -> Result<()> {
        let (building, evaluation) = ([self.sorting(totals)?, self.listing()?], in_a_row(self.first_evaluation()?));
        let round = if self.is_alone() { self.round(2)? } else { vec![] };
        self.queue.compile_ahead(&round)?;
        for launches in building.into_iter().chain([evaluation]) {
            self.queue.compile_ahead(&self.as_in_steps(launches)?)?;
        }
        let (mut forcing, closing) = (self.queue.scalar(0.0)?, Verlet::first_closing(&mut self.controls, &self.terms)?);
        Ok(self.queue.compile_ahead(&[closing, self.summing_forcing(forcing.view_mut())?])?)
    }

    /// A flag makes a launch another kernel. A lone rank's steps all have one, so its set-up shares theirs by a false one.
    fn as_in_steps(&self, launches: Vec<Launch>) -> Result<Vec<Launch>> {
        if self.is_alone() { unless(&self.controls.is_paused, launches) } else { Ok(launches) }
    }

    fn run(&self, launches: Vec<Launch>) -> Result<()> {
        Ok(self.queue.run(self.as_in_steps(launches)?)?)
    }

    /// A rebuild on several ranks. No atom of any has `strayed` further from its reference position.
    pub fn rebuild_together(&mut self, strayed: f64) -> Result<()> {
        self.queue.run([self.store.record_into(&mut self.sorter.records, true)?])?;
        let (totals, departures) = self.exchange.migrate(&mut self.sorter, self.store.slots, strayed)?;
        self.owned = self.owned + (totals.first_ghost - totals.residents) - departures;
        let (totals, ghosts) = self.exchange.renewal(&mut self.sorter, totals)?;
        ghosts.run_while(|| ())?;
        self.queue.clone().phase(Phase::Compute, || self.make_room(totals).and_then(|()| self.sort_and_list(totals)))
    }

    /// Gives the store a slot for each atom and ghost.
    fn make_room(&mut self, totals: RecordCounts) -> Result<()> {
        let slots = self.owned + totals.ghosts();
        if self.store.sites.len() < slots + VECTOR as usize {
            self.store = Store::new(&self.queue, self.store.pbc, 0)?;
            self.store = Store::new(&self.queue, self.store.pbc, with_spare(slots))?;
            self.lists.resize(self.lists.layout, with_spare(slots))?;
        }
        self.store.slots = slots;
        make_room(self.terms.shares.get_mut().unwrap_or_else(PoisonError::into_inner), slots)
    }

    fn sorting(&mut self, totals: RecordCounts) -> Result<Vec<Launch>> {
        let is_alone = self.is_alone();
        let mut launches = self.sorter.launches(&mut self.store, totals)?;
        launches.extend(self.directory.launches(&self.store, is_alone)?);
        for term in &mut self.terms.all {
            launches.extend(term.after_sorting(&self.store, &self.directory)?);
        }
        Ok(launches)
    }

    fn listing(&mut self) -> Result<Vec<Launch>> {
        let mut launches = vec![self.lists.launch(&self.store, &self.sorter)?];
        if let Some(special) = &self.terms.special {
            launches.push(self.lists.striking_out(self.store.slots, &special.links, &self.directory)?);
        }
        Ok(launches)
    }

    fn sort_and_list(&mut self, totals: RecordCounts) -> Result<()> {
        let sorting = self.sorting(totals)?;
        self.run(sorting)?;
        // Each read waits for the device, so all of the work is given first.
        let spanning = self.store.spanning(totals.ghosts())?;
        self.queue.run(Vec::from_iter(spanning))?;
        loop {
            let listing = self.listing()?;
            self.run(listing)?;
            if self.overlaps() {
                self.lists.border.find(&self.lists.lengths, &self.store, self.exchange.subdomain())?;
            }
            if self.lists.have_fitted()? {
                return self.store.read_spans(totals.ghosts());
            }
        }
    }

    /// Turns this rank's sums into those of all. The tallies are among them if the step `measures`.
    pub fn add_up_sums(&mut self, measures: bool) -> Result<()> {
        let Self {
            exchange: AtomExchange { ranks, .. }, controls: Controls { motion, force2, rules, .. }, terms, ..
        } = self;
        if ranks.size() == 1 {
            return Ok(());
        }
        let tallies = if measures { terms.tallies.to_vec()? } else { vec![] };
        let totals = sum_over_ranks(&**ranks, &[&motion.to_vec()?, bytemuck::cast_slice(&tallies)].concat())?;
        let (of_motion, of_terms) = totals.split_at(motion.len());
        motion.write(of_motion)?;
        if measures {
            terms.tallies.write(bytemuck::cast_slice(of_terms))?;
        }
        if rules.is_minimising {
            force2.write(ranks.reduce::<Max<f64>>(force2.read()?)?)?;
        }
        Ok(())
    }

    /// Whether a step that is not reported needs its tallies all the same.
    pub fn always_measures(&self) -> bool {
        self.controls.rules.stretches || self.controls.rules.is_minimising
    }

    /// A lone rank's launches for so many plain steps, and for the rebuild and the report at which those may pause.
    pub fn round(&mut self, steps: u64) -> Result<Vec<Launch>> {
        let measures = self.always_measures();
        let ending = [in_a_row(self.evaluation(measures)?), self.closing(measures)?].concat();
        let opening = [self.opening()?, vec![self.controls.counting()?]].concat();
        let report = [in_a_row(self.evaluation(true)?), self.closing(true)?, vec![self.controls.logging()?]].concat();
        let rebuilding = if self.lists.reach.is_finite() { self.rebuilding()? } else { vec![] };
        let Controls { is_paused, keeps_lists, skips_forces, skips_tail, .. } = &self.controls;
        let steps = unless(is_paused, vec![opening; steps as usize].join(&ending[..]))?;
        Ok([steps, unless(keeps_lists, rebuilding)?, unless(skips_forces, ending)?, unless(skips_tail, report)?]
            .concat())
    }

    pub fn opening(&mut self) -> Result<Vec<Launch>> {
        self.integrator.opening(&mut self.controls, &mut self.store, &self.directory)
    }

    /// All of a rebuild, for a lone rank.
    fn rebuilding(&mut self) -> Result<Vec<Launch>> {
        let slots = self.store.slots;
        let totals = RecordCounts::without_ghosts(slots, slots);
        let recording = vec![self.store.record_into(&mut self.sorter.records, true)?];
        Ok([recording, self.sorting(totals)?, self.listing()?, vec![self.counting_build()?]].concat())
    }

    pub fn counting_build(&mut self) -> Result<Launch> {
        self.controls.counting_build(&self.lists.longest, self.lists.layout.capacity)
    }

    /// The launches of all terms. If it `overlaps`, the first two stages are those of the interior and the border.
    fn forces(&mut self, measures: bool, overlaps: bool) -> Result<Vec<Stage>> {
        let (style, is_alone) = (self.style(), self.is_alone());
        let Self { store, sorter, directory, lists, exchange, terms, controls, .. } = self;
        let Store { slots, pbc, sites, forces, fixed_refs, fixed_now, ids, images, .. } = store;
        let Terms { all, special, tallies, shares, .. } = terms;
        let mut stages: Vec<_> = (0..if overlaps { 3 } else { 1 }).map(|_| Stage::default()).collect();
        let shares = shares.get_mut().unwrap_or_else(PoisonError::into_inner);
        for (at, term) in all.iter_mut().enumerate() {
            let (special, places, exchange) = (special.as_ref(), &sorter.places, (!is_alone).then_some(&mut *exchange));
            let scene = Scene {
                pbc: *pbc,
                style,
                fixed_refs,
                fixed_now,
                images,
                directory,
                special,
                shares,
                exchange,
                places,
                overlaps,
                stages,
            };
            let (tally, space) = (tallies.view_mut().slice(at..at + 1)?, &controls.space);
            let mut to =
                Evaluation { slots: *slots, sites, ids, forces, space, neighbours: lists, tally, measures, scene };
            term.add(&mut to)?;
            stages = to.scene.stages;
        }
        Ok(stages)
    }

    fn style(&self) -> Style {
        Style {
            is_quantised: self.controls.is_quantised,
            is_deformed: self.controls.rules.is_deformed,
            is_tilted: self.store.pbc.is_tilted,
        }
    }

    /// This rank's energy of a term that needs no exchange. The forces stay as they are.
    fn energy_of(&self, term: &mut dyn Placed) -> Result<f64> {
        let Self {
            queue, store: Store { slots, pbc, sites, fixed_refs, fixed_now, ids, images, .. }, directory, ..
        } = self;
        let (forces, mut tally) = (&mut queue.zeros(*slots)?, queue.scalar(Tally::default())?);
        let shares = &mut *self.terms.shares.lock().unwrap_or_else(PoisonError::into_inner);
        let (style, special, places, stages) =
            (self.style(), self.terms.special.as_ref(), &self.sorter.places, vec![Stage::default()]);
        let scene = Scene {
            pbc: *pbc,
            style,
            fixed_refs,
            fixed_now,
            images,
            directory,
            special,
            shares,
            exchange: None,
            places,
            overlaps: false,
            stages,
        };
        let (space, neighbours) = (&self.controls.space, &self.lists);
        let mut to = Evaluation {
            slots: *slots,
            sites,
            ids,
            forces,
            space,
            neighbours,
            tally: tally.view_mut(),
            measures: true,
            scene,
        };
        term.add(&mut to)?;
        let launches = in_a_row(to.scene.stages);
        queue.run(if self.is_alone() { unless(&queue.scalar(false)?, launches)? } else { launches })?;
        Ok(tally.read()?.energy)
    }

    /// The forces, and those of this rank's sums that the step needs.
    pub fn evaluation(&mut self, measures: bool) -> Result<Vec<Stage>> {
        let summing = self.integrator.summing(&mut self.controls, &self.store, measures)?;
        Ok(followed_by(self.forces(measures, false)?, summing))
    }

    /// An evaluation on several ranks: the walks of the interior and of the border, and the rest.
    ///
    /// The walks are skipped in a step that pauses. So after a wild one, the forces that caused it are still there. The
    /// border's changes no force, so it may run before the ranks know whether another has paused.
    pub fn split_evaluation(&mut self, measures: bool) -> Result<([Vec<Launch>; 2], Vec<Stage>)> {
        if !self.overlaps() {
            return Ok((Default::default(), self.evaluation(measures)?));
        }
        let summing = self.integrator.summing(&mut self.controls, &self.store, measures)?;
        let mut stages = followed_by(self.forces(measures, true)?, summing);
        let mut walk = || unless(&self.controls.is_paused, stages.remove(0).launches);
        Ok(([walk()?, walk()?], stages))
    }

    /// The forces of atoms that have just been loaded, and all of their sums.
    fn first_evaluation(&mut self) -> Result<Vec<Stage>> {
        Ok(followed_by(self.forces(true, false)?, Verlet::first_summing(&mut self.controls, &self.store)?))
    }

    /// What follows the sums, if there were any.
    pub fn closing(&mut self, measures: bool) -> Result<Vec<Launch>> {
        self.integrator.closing(&mut self.controls, &self.terms, measures)
    }

    fn summing_forcing(&self, total: ViewMut<f64, 1>) -> Result<Launch> {
        let Store { slots, fixed_refs, forces, .. } = &self.store;
        Ok(Launch::new(*slots, sum_forcing(fixed_refs, forces, &self.controls.mobilities, total))?)
    }

    /// The sum of f² / m, and what shifting each pair's energy to zero at the cutoff would add to the total.
    pub fn forcing_and_shift(&self) -> Result<[f64; 2]> {
        let (mut forcing, ranks) = (self.queue.scalar(0.0)?, &*self.exchange.ranks);
        self.queue.run([self.summing_forcing(forcing.view_mut())?])?;
        let (mut shifted, mut plain, tallies) = (0.0, 0.0, self.terms.tallies.to_vec()?);
        for (at, term) in &self.terms.shifted {
            shifted += self.energy_of(&mut **term.lock().unwrap_or_else(PoisonError::into_inner))?;
            plain += tallies[*at].energy;
        }
        let sums = sum_over_ranks(ranks, &[forcing.read()?, shifted])?;
        Ok([sums[0], sums[1] - plain])
    }
}

fn followed_by(mut stages: Vec<Stage>, launches: Vec<Launch>) -> Vec<Stage> {
    stages.last_mut().expect("there is always one").launches.extend(launches);
    stages
}

/// The launches, without the exchanges between them.
fn in_a_row(stages: Vec<Stage>) -> Vec<Launch> {
    stages.into_iter().flat_map(|stage| stage.launches).collect()
}

fn unless(flag: &Scalar<bool>, launches: Vec<Launch>) -> Result<Vec<Launch>> {
    Ok(launches.into_iter().map(|launch| launch.unless(flag)).collect::<Result<_, _>>()?)
}
