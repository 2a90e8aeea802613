//! Iterated stencils: two time levels of some fields, their halos, and sweeps that are blocked in time where that pays.

mod blocking;
mod clock;
mod depth;
mod engine;
mod exchanging;
mod fields;
mod pair;
mod passes;
mod pieces;
mod sweep;

pub use clock::Clock;
pub use fields::Fields;

use crate::array::{Field, Scalar, ViewMut};
use crate::base::{Result, invalid};
use crate::grid::{Domain, Wall};
use crate::lang::{Min, Number, Plain};
use crate::launch::{Call, Launch};
use crate::program::{Batch, MAX_BATCH, Monitored, Progress, Report, Stop, batch_length, ends_run};
use crate::queue::Queue;
use clock::{ClockScalars, Counters};
use engine::Engine;
use pair::Pair;
use passes::Passes;
use std::marker::PhantomData;
use std::ops::ControlFlow;

/// Sweeps a kernel over a field again and again, until a reduction of that kernel meets a [`Stop`].
///
/// It owns the pair of buffers, refreshes the halo at the grid's edges and between ranks, and runs the
/// stop test. The field and the count are the same, bit for bit, as those of a plain loop that tests
/// after every sweep.
///
/// Where it pays, it does several sweeps in one pass over memory. [`Schedule::sweeps_per_pass`](crate::Schedule::sweeps_per_pass)
/// overrides how many. That changes no bit of the field, and of the monitored value only the rounding of a float sum.
///
/// On several ranks, a sweep computes its interior while its halos travel, and the last sweep's test too. With no
/// tolerance, ranks compare values once a batch, so after one that is not finite the field is unspecified.
///
/// `T` is the element, which is any [`Plain`](trait@Plain) type. On several ranks it may have no `bool` and no padding.
/// `M` is the monitored value. `F` is what is swept: one field, or coupled ones as `[Field<T, D>; N]`.
///
/// ```
/// use oxsolve_kernels::comm::Domain;
/// use oxsolve_kernels::{Boundary, Field, Max, Near, Outcome, Queue, Stencil, Stop, kernel};
/// use std::ops::ControlFlow;
///
/// #[kernel]
/// fn smooth(next: &mut f64, u: Near<f64, 1, 1>, change: &mut Max<f64>) {
///     *next = 0.25 * u[[-1]] + 0.5 * u[[0]] + 0.25 * u[[1]];
///     change.add((*next - u[[0]]).abs());
/// }
///
/// let queue = Queue::cpu(None)?;
/// let mut ring = Field::zeros(&queue, [4], 1)?;
/// ring.write(&[8.0, 0.0, 0.0, 0.0])?;
/// let ends = [[Boundary::Periodic; 2]];
/// let mut stencil = Stencil::new(Domain::whole([4])?, ring, ends, |next, now, change| smooth(next, now, change))?;
/// let report = stencil.run(Stop::at_tolerance(1e-12, 1000), |_| ControlFlow::Continue(()))?;
/// assert_eq!(report.outcome, Outcome::Converged);
/// assert!(stencil.field().to_vec()?.iter().all(|u| (u - 2.0).abs() < 1e-11));
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub struct Stencil<T, const D: usize, M: Number = T, F = Field<T, D>> {
    domain: Domain<D>,
    levels: [F; 2],
    /// Which of them the next sweep reads.
    current: usize,
    /// Whether the other holds the level before that. If the kernel does not read it, passes and lagging sweeps spoil it.
    keeps_previous: bool,
    /// For each, the launches that refill its halos on a lone rank.
    refreshes: [Vec<Launch>; 2],
    /// Whether the current one's halos need them.
    is_halo_stale: bool,
    is_monitored: bool,
    singles: Engine<M>,
    /// The single sweeps of a batch. It is the same on every rank.
    batch: usize,
    passes: Option<Passes<M>>,
    shortfall: Option<&'static str>,
    iterations: u64,
    counters: Counters<M>,
    element: PhantomData<T>,
}

impl<T: Plain, const D: usize, M: Number, F: Fields<T, D>> Stencil<T, D, M, F> {
    /// Allocates the second buffer and compiles the loop. An error on one rank is an error on all.
    ///
    /// `field` is this rank's block of the starting state. Its halo is as wide as the kernel's radius,
    /// and holds the values of any fixed boundaries. `boundaries` has a [`Boundary`](crate::Boundary) or a [`Wall`] for
    /// the low and the high end of each axis. `sweep` binds the kernel to the next field, the current one and the
    /// monitor; it is called once for each direction of the pair. A kernel with no reduction ignores the monitor.
    ///
    /// For coupled fields, `field` is an array of them, `boundaries` has an entry for each, and `sweep` gets arrays.
    ///
    /// On entry to the kernel, the next field holds the [`previous`](Self::previous) one, or at first the starting one.
    pub fn new<B: Into<Wall<T, D>>>(
        domain: Domain<D>,
        field: F,
        boundaries: F::Each<[[B; 2]; D]>,
        mut sweep: impl FnMut(&mut F, &F, &mut Scalar<M>) -> Call<'static>,
    ) -> Result<Self> {
        let pair = Pair::bind(&domain, field, F::list(boundaries), |next, now, monitor, _| sweep(next, now, monitor))?;
        Self::compile(domain, pair, Counters::default())
    }

    /// As [`new`](Self::new), for a kernel that reads its step number or the last sweep's monitored value from a [`Clock`].
    /// One that reads the monitored value gets single sweeps.
    ///
    /// ```
    /// use oxsolve_kernels::comm::Domain;
    /// use oxsolve_kernels::{Boundary, Queue, Stencil, Stop, kernel};
    /// use std::ops::ControlFlow;
    ///
    /// #[kernel]
    /// fn add_step(next: &mut u64, total: &u64, step: u64) {
    ///     *next = *total + step;
    /// }
    ///
    /// let (domain, start, ends) = (Domain::whole([1])?, Queue::serial().zeros(1)?, [[Boundary::Fixed; 2]]);
    /// let mut stencil =
    ///     Stencil::<u64, 1>::with_clock(domain, start, ends, |next, now, _, clock| add_step(next, now, clock.step))?;
    /// stencil.run(Stop::after(101), |_| ControlFlow::Continue(()))?;
    /// assert_eq!(stencil.field().to_vec()?, [5050]);
    /// # Ok::<(), oxsolve_kernels::Error>(())
    /// ```
    pub fn with_clock<B: Into<Wall<T, D>>>(
        domain: Domain<D>,
        field: F,
        boundaries: F::Each<[[B; 2]; D]>,
        mut sweep: impl FnMut(&mut F, &F, &mut Scalar<M>, Clock<M>) -> Call<'static>,
    ) -> Result<Self> {
        let ranks = domain.communicator();
        let clock = ranks.agree(ClockScalars::new(field.fields()[0].queue()))?;
        let mut pair = Pair::bind(&domain, field, F::list(boundaries), |next, now, monitor, from| {
            sweep(next, now, monitor, clock.lend(from))
        })?;
        let counters = clock.attach(&mut pair.sweeps);
        counters.check_alike(ranks)?;
        Self::compile(domain, pair, counters)
    }

    fn compile(domain: Domain<D>, pair: Pair<F, D>, counters: Counters<M>) -> Result<Self> {
        let (Pair { levels, sweeps, monitor }, ranks) = (pair, domain.shared_communicator());
        let [even, odd] = &sweeps;
        let fold = even.launch.reductions().find(|(_, result)| result.shares_storage(&monitor)).map(|(fold, _)| fold);
        let batch = batch_length(MAX_BATCH, monitor.queue(), domain.block().len());
        let record = || -> Result<_> {
            if even.last_monitor.is_some() && fold.is_none() {
                invalid!(
                    "kernel `{}` reads `clock.last_monitor`, but does not reduce into the monitor; pass that for a \
                     reduction",
                    even.launch.name()
                );
            }
            let refreshes = [even.refresh(&domain)?, odd.refresh(&domain)?];
            Ok((refreshes, Engine::of_sweeps(&domain, &sweeps, (&monitor, fold), batch)?))
        };
        let (refreshes, singles) = ranks.agree(record())?;
        let mut stencil = Self {
            domain,
            levels,
            current: 0,
            keeps_previous: even.reads_previous(odd) || odd.reads_previous(even),
            refreshes,
            is_halo_stale: true,
            is_monitored: fold.is_some(),
            singles,
            // Ranks may differ in their backends.
            batch: ranks.reduce::<Min<usize>>(batch)?.min(batch),
            passes: None,
            shortfall: None,
            iterations: 0,
            counters,
            element: PhantomData,
        };
        stencil.refresh_halo()?;
        stencil.passes = Passes::choose(&stencil.domain, &sweeps, &monitor, &mut stencil.shortfall)?;
        stencil.queue().wait()?;
        Ok(stencil)
    }

    fn queue(&self) -> &Queue {
        self.field().fields()[0].queue()
    }

    /// Refills the current field's halo, as a run does by itself.
    pub fn refresh_halo(&mut self) -> Result<()> {
        self.is_halo_stale = false;
        match &self.singles {
            Engine::Alone(_) => self.queue().run(&self.refreshes[self.current][..]),
            Engine::OnRanks(exchanging) => exchanging.steps[self.current].exchange.run_while(|| ()),
        }
    }

    /// Carries on from the last run. `progress` is called after each batch of sweeps. If it cancels on
    /// any rank, all stop.
    ///
    /// # Errors
    /// A fault or a device's error is returned on its own rank only, and the others then wait for that one.
    /// [`World::run`](crate::comm::World::run) ends such a job.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        if stop.tolerance.is_some() && !self.is_monitored {
            invalid!("the sweep does not reduce into the monitor, so no tolerance can be tested; use `Stop::after`");
        }
        self.counters.check_in_step(self.iterations, self.domain.communicator())?;
        self.counters.start(self.current, self.iterations)?;
        // A lone rank's step ends by refreshing the halo that it wrote. On several, each begins with an exchange.
        let (queue, is_alone) = (self.queue().clone(), self.domain.communicator().size() == 1);
        if is_alone && self.is_halo_stale {
            self.refresh_halo()?;
        }
        let (ranks, mut iterations, mut is_near_end) = (self.domain.shared_communicator(), self.iterations, false);
        let batch = |stop: Stop, log: &mut Vec<f64>| self.run_batch(stop, &mut is_near_end, log);
        let report = Monitored::run(&mut iterations, (&queue, &*ranks), stop, batch, progress);
        self.iterations = iterations;
        if !is_alone && report.is_ok() {
            self.refresh_halo().and_then(|()| queue.wait())?;
        }
        report
    }

    /// Does a batch of sweeps: in passes until the run `is_near_end`, and then one at a time.
    fn run_batch(&mut self, stop: Stop, is_near_end: &mut bool, log: &mut Vec<f64>) -> Result<()> {
        let most = self.passes.as_ref().map_or(self.batch, |passes| passes.batch);
        let (mut sweeps, threshold) = (stop.max_iterations.min(most as u64) as usize, stop.threshold());
        if let Some(passes) = self.passes.as_mut().filter(|_| !*is_near_end) {
            let restart = |from, done| self.counters.start(from, self.iterations.wrapping_add(done as u64));
            let rest = passes.run(&mut self.current, sweeps, stop, log, restart)?;
            (sweeps, *is_near_end) = (rest.sweeps, rest.is_near_end);
        }
        while sweeps > 0 {
            let steps = sweeps.min(self.batch);
            let values = self.singles.run(Batch { from: self.current, steps, sweeps: 1, threshold })?;
            self.current ^= values.len() % 2;
            sweeps = if values.last().is_some_and(|&value| ends_run(value, threshold)) { 0 } else { sweeps - steps };
            log.extend(values);
        }
        self.iterations = self.iterations.wrapping_add(log.len() as u64);
        Ok(())
    }

    /// The most sweeps that it does in one pass over memory. It is the same on every rank.
    pub fn sweeps_per_pass(&self) -> usize {
        self.passes.as_ref().map_or(1, |passes| passes.depth)
    }

    /// Why that is fewer than the schedule asks for, if it is.
    pub fn why_fewer_sweeps(&self) -> Option<&'static str> {
        self.shortfall
    }

    /// This rank's block of the current field, or of each coupled one, with its halo as the last run left it.
    pub fn field(&self) -> &F {
        &self.levels[self.current]
    }

    /// The current field's interior, or each coupled one's, to change between runs. The next run refills the halo from it.
    /// The values of a fixed edge cannot change.
    pub fn field_mut(&mut self) -> F::Each<ViewMut<'_, T, D>> {
        self.is_halo_stale = true;
        self.interiors(self.current)
    }

    /// The time level before the current one, which the next sweep finds in its next field. Its halo may be stale.
    ///
    /// # Errors
    /// If the kernel always assigns its next field before using it. That level is then not kept, and no run depends on it.
    pub fn previous(&self) -> Result<&F> {
        if !self.keeps_previous {
            invalid!(
                "the kernel never reads its next field, so the previous time level is not kept; use `field` or \
                 `field_mut`, which hold the whole state"
            );
        }
        Ok(&self.levels[1 - self.current])
    }

    /// The interior of the [`previous`](Self::previous) level, to start a leapfrog scheme from two levels or resume one.
    pub fn previous_mut(&mut self) -> Result<F::Each<ViewMut<'_, T, D>>> {
        self.previous()?;
        Ok(self.interiors(1 - self.current))
    }

    fn interiors(&mut self, level: usize) -> F::Each<ViewMut<'_, T, D>> {
        let fields = self.levels[level].fields();
        F::each(|number| ViewMut::over(fields[number].raw.part(fields[number].raw.shape.into())))
    }

    /// What the next sweep will read as [`Clock::last_monitor`].
    ///
    /// # Errors
    /// If the kernel does not read it, or it has not been set.
    pub fn last_monitor(&self) -> Result<M> {
        self.counters.last_monitor()
    }

    /// Sets what the next sweep will read as [`Clock::last_monitor`]. A kernel that reads it needs this before its first run.
    ///
    /// # Errors
    /// If the kernel does not read it. Every rank calls this, and it is an error on all if their values differ.
    pub fn set_last_monitor(&mut self, value: M) -> Result<()> {
        self.counters.set_last_monitor(value, self.domain.communicator())
    }

    /// The sweeps done so far, over all runs.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// Counts on from `iterations`, as after putting a saved field in [`field_mut`](Self::field_mut). It is the
    /// next sweep's [`Clock::step`].
    pub fn set_iterations(&mut self, iterations: u64) {
        self.iterations = iterations;
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        &self.domain
    }
}
