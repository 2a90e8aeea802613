//! One rank's arrays, and the launches that make up a step.

use crate::md::atoms::{Clock, ROW, Rules, SUMS, close_step, count_build, count_step, log_row, open_step};
use crate::md::atoms::{MAX_SLOTS, Record, RecordCounts, Sorter, Store, with_spare};
use crate::md::forces::{Forces, sum_shares};
use crate::md::ghosts::{AtomExchange, Migration};
use crate::md::integrators::{drift, drift_with_fixed, sum_forcing, sum_kinetic, sum_momentum};
use crate::md::lists::{Lists, VECTOR};
use crate::md::system::CellGrid;
use crate::support::{self, Result, refuse, sum_over_ranks};
use oxsolve_kernels::{Buffer, Launch, Queue, Scalar, ViewMut};

/// The rows that the device can hold between the host's visits.
pub const LOG_ROWS: u64 = 1024;

pub struct Engine {
    pub queue: Queue,
    pub store: Store,
    pub sorter: Sorter,
    pub lists: Lists,
    pub exchange: AtomExchange,
    pub forces: Box<dyn Forces>,
    /// The acceleration that a unit of force gives each type.
    pub mobilities: Buffer<f64>,
    pub rules: Rules,
    pub clock: Scalar<Clock>,
    pub is_paused: Scalar<bool>,
    pub keeps_lists: Scalar<bool>,
    pub skips_tail: Scalar<bool>,
    pub moved2: Scalar<f64>,
    /// A [row](ROW) without its step.
    pub sums: Buffer<f64>,
    pub log: Buffer<f64>,
    /// The slots that are no ghosts.
    pub owned: usize,
}

impl Engine {
    /// With no atoms yet.
    pub fn new(
        exchange: AtomExchange,
        cells: CellGrid,
        lists: Lists,
        forces: Box<dyn Forces>,
        mobilities: Buffer<f64>,
    ) -> Result<Self> {
        let queue = mobilities.queue().clone();
        Ok(Self {
            store: Store::new(&queue, exchange.decomposition.pbc, 0)?,
            sorter: Sorter::new(&queue, cells, exchange.subdomain())?,
            lists,
            exchange,
            forces,
            mobilities,
            rules: Rules::default(),
            clock: queue.scalar(Clock::default())?,
            is_paused: queue.scalar(false)?,
            keeps_lists: queue.scalar(true)?,
            skips_tail: queue.scalar(true)?,
            moved2: queue.scalar(0.0)?,
            sums: queue.zeros(SUMS)?.named("sums"),
            log: queue.zeros(ROW * LOG_ROWS as usize)?.named("thermo log"),
            owned: 0,
            queue,
        })
    }

    pub fn is_alone(&self) -> bool {
        self.exchange.ranks.size() == 1
    }

    /// Replaces all atoms by those that the ranks give between them, and finds their forces and sums.
    pub fn load(&mut self, records: Vec<Record>, clock: Clock) -> Result<()> {
        self.owned = 0;
        let migration = self.exchange.migrate((records, vec![]), 0)?;
        let outcome = self.make_room(migration, 0).and_then(|totals| {
            self.clock.write(clock)?;
            self.is_paused.write(false)?;
            self.compile_ahead(totals)?;
            self.sort_and_list(totals)?;
            let launches = self.first_evaluation()?;
            self.run(launches)
        });
        self.exchange.ranks.agree(outcome)?;
        self.add_up_sums()
    }

    /// Lets a GPU compile at once what loading and a baseline need, and what a lone rank's steps will.
    fn compile_ahead(&mut self, totals: RecordCounts) -> Result<()> {
        let building =
            [self.sorter.launches(&mut self.store, totals)?, vec![self.lists.launch(&self.store, &self.sorter)?]];
        let (round, evaluation) = (if self.is_alone() { self.round(2)? } else { vec![] }, self.first_evaluation()?);
        self.queue.compile_ahead(&round)?;
        for launches in building.into_iter().chain([evaluation]) {
            self.queue.compile_ahead(&self.as_in_steps(launches)?)?;
        }
        let mut totals = self.queue.zeros(3)?;
        let [forcing, energy, virial] = support::slots(&mut totals, 0)?;
        let shifted_energy = Launch::new(self.store.slots, sum_shares(&self.store.shares, energy, virial))?;
        self.queue.compile_ahead(&[self.summing_forcing(forcing)?])?;
        Ok(self.queue.compile_ahead(&[shifted_energy])?)
    }

    /// A flag makes a launch another kernel. A lone rank's steps all have one, so its set-up shares theirs by a false one.
    fn as_in_steps(&self, launches: Vec<Launch>) -> Result<Vec<Launch>> {
        if self.is_alone() { unless(&self.is_paused, launches) } else { Ok(launches) }
    }

    fn run(&self, launches: Vec<Launch>) -> Result<()> {
        Ok(self.queue.run(self.as_in_steps(launches)?)?)
    }

    /// Sorts newcomers in among the first `residents` records, and builds the lists.
    pub fn admit(&mut self, migration: Migration, residents: usize) -> Result<()> {
        let totals = self.make_room(migration, residents)?;
        self.sort_and_list(totals)
    }

    /// Appends the newcomers' records, and gives the store a slot for each atom and ghost.
    fn make_room(
        &mut self,
        Migration { newcomers, arrivals, departures }: Migration,
        residents: usize,
    ) -> Result<RecordCounts> {
        let totals =
            RecordCounts { residents, first_ghost: residents + arrivals, records: residents + newcomers.len() };
        if totals.records > MAX_SLOTS {
            refuse!("atoms", "a rank would hold {}, and the limit is 2^31; use more ranks", totals.records);
        }
        // The twins index by type unchecked.
        if newcomers.iter().any(|record| record.kind as usize >= self.mobilities.len()) {
            refuse!("atoms", "another rank sent a type that this one lacks; give every rank the same system");
        }
        // The next rebuild will hold these ghosts and their successors at once.
        let ghosts = newcomers.len() - arrivals;
        self.sorter.append(residents, &newcomers, if residents == 0 { ghosts + ghosts / 2 } else { 0 })?;
        self.owned = self.owned + arrivals - departures;
        let slots = self.owned + ghosts;
        drop(newcomers);
        if self.store.sites.len() < slots + VECTOR as usize {
            self.store = Store::new(&self.queue, self.store.pbc, 0)?;
            self.store = Store::new(&self.queue, self.store.pbc, with_spare(slots))?;
            self.lists.resize(self.lists.layout, with_spare(slots))?;
        }
        self.store.slots = slots;
        Ok(totals)
    }

    fn sort_and_list(&mut self, totals: RecordCounts) -> Result<()> {
        let sorting = self.sorter.launches(&mut self.store, totals)?;
        self.run(sorting)?;
        self.store.find_spans(totals.records - totals.first_ghost)?;
        loop {
            let listing = self.lists.launch(&self.store, &self.sorter)?;
            self.run(vec![listing])?;
            if self.lists.have_fitted()? {
                return Ok(());
            }
        }
    }

    /// Turns this rank's sums into those of all.
    pub fn add_up_sums(&mut self) -> Result<()> {
        let totals = sum_over_ranks(&*self.exchange.ranks, &self.read_sums()?)?;
        Ok(self.sums.write(&totals)?)
    }

    pub fn read_sums(&self) -> Result<[f64; SUMS]> {
        let mut sums = [0.0; SUMS];
        self.sums.read(&mut sums)?;
        Ok(sums)
    }

    /// A lone rank's launches for so many plain steps, and for the rebuild and the report at which those may pause.
    pub fn round(&mut self, steps: u64) -> Result<Vec<Launch>> {
        let step = [self.opening()?, vec![self.counting()?], self.evaluation(false)?, self.closing(false)?].concat();
        let rebuilding = if self.lists.reach.is_finite() { self.rebuilding()? } else { vec![] };
        let tail = [self.evaluation(true)?, self.closing(true)?].concat();
        let steps = unless(&self.is_paused, (0..steps).flat_map(|_| step.clone()).collect())?;
        Ok([steps, unless(&self.keeps_lists, rebuilding)?, unless(&self.skips_tail, tail)?].concat())
    }

    /// The thermostat's first half step, the kick and the drift.
    pub fn opening(&mut self) -> Result<Vec<Launch>> {
        let Self { store, mobilities, clock, moved2, rules, .. } = self;
        let Store { spans, pbc, sites, fixed_now, velocities, forces, references, ids, .. } = store;
        let mut launches = vec![];
        if rules.is_nose_hoover {
            launches.push(Launch::new(1, open_step(&mut *clock, *rules))?);
        }
        let (forces, references, ids, mobilities, clock) = (&*forces, &*references, &*ids, &*mobilities, &*clock);
        let call = if self.forces.needs_fixed() {
            drift_with_fixed(
                sites, fixed_now, velocities, forces, references, ids, mobilities, clock, *rules, *pbc, moved2,
            )
        } else {
            drift(sites, velocities, forces, references, ids, mobilities, clock, *rules, moved2)
        };
        launches.push(Launch::new(spans.own.clone(), call)?);
        Ok(launches)
    }

    pub fn counting(&mut self) -> Result<Launch> {
        let Self { clock, is_paused, keeps_lists, skips_tail, moved2, rules, .. } = self;
        Ok(Launch::new(1, count_step(clock, is_paused, keeps_lists, skips_tail, &*moved2, *rules))?)
    }

    /// All of a rebuild, for a lone rank.
    fn rebuilding(&mut self) -> Result<Vec<Launch>> {
        let slots = self.store.slots;
        let totals = RecordCounts { residents: slots, first_ghost: slots, records: slots };
        let mut launches = vec![self.store.record_into(&mut self.sorter.records, true)?];
        launches.extend(self.sorter.launches(&mut self.store, totals)?);
        launches.push(self.lists.launch(&self.store, &self.sorter)?);
        launches.push(self.counting_build()?);
        Ok(launches)
    }

    pub fn counting_build(&mut self) -> Result<Launch> {
        let Self { clock, keeps_lists, skips_tail, lists, .. } = self;
        Ok(Launch::new(1, count_build(clock, keeps_lists, skips_tail, &lists.longest, lists.layout.capacity))?)
    }

    /// The forces, and those of this rank's sums that the step needs.
    pub fn evaluation(&mut self, measures: bool) -> Result<Vec<Launch>> {
        let mut launches = vec![self.forces.launch(&mut self.store, &self.lists, measures)?];
        let Store { slots, fixed_refs, velocities, forces, shares, .. } = &self.store;
        let [kinetic, energy, virial] = support::slots(&mut self.sums, 0)?;
        if measures {
            launches.push(Launch::new(*slots, sum_shares(shares, energy, virial))?);
        }
        if measures || self.rules.is_nose_hoover {
            // A step that is reported or saved must not be one that the next drift would find wild.
            let limit = if measures { self.rules.stride2 / self.rules.dt.powi(2) } else { f64::INFINITY };
            let call = sum_kinetic(fixed_refs, velocities, forces, &self.mobilities, &self.clock, limit, kinetic);
            launches.push(Launch::new(*slots, call)?);
        }
        if measures && self.rules.is_langevin {
            launches.push(self.summing_momentum()?);
        }
        Ok(launches)
    }

    /// The forces of atoms that have just been loaded, and all of their sums.
    fn first_evaluation(&mut self) -> Result<Vec<Launch>> {
        Ok([self.evaluation(true)?, vec![self.summing_momentum()?]].concat())
    }

    /// The sum of f² / m.
    pub fn summing_forcing(&self, total: ViewMut<f64, 1>) -> Result<Launch> {
        let Store { slots, fixed_refs, forces, .. } = &self.store;
        Ok(Launch::new(*slots, sum_forcing(fixed_refs, forces, &self.mobilities, total))?)
    }

    fn summing_momentum(&mut self) -> Result<Launch> {
        let Store { slots, fixed_refs, velocities, forces, .. } = &self.store;
        let [x, y, z] = support::slots(&mut self.sums, 3)?;
        Ok(Launch::new(*slots, sum_momentum(fixed_refs, velocities, forces, &self.mobilities, &self.clock, x, y, z))?)
    }

    /// What follows the sums, if there were any.
    pub fn closing(&mut self, measures: bool) -> Result<Vec<Launch>> {
        let Self { clock, is_paused, skips_tail, log, sums, rules, .. } = self;
        let mut launches = vec![];
        if measures || rules.is_nose_hoover {
            launches.push(Launch::new(1, close_step(&mut *clock, &*sums, *rules))?);
        }
        if measures {
            launches.push(Launch::new(1, log_row(clock, is_paused, skips_tail, log, &*sums, *rules))?);
        }
        Ok(launches)
    }
}

fn unless(flag: &Scalar<bool>, launches: Vec<Launch>) -> Result<Vec<Launch>> {
    Ok(launches.into_iter().map(|launch| launch.unless(flag)).collect::<Result<_, _>>()?)
}
