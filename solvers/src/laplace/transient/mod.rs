//! The solver in time.

mod clock;
mod kernels;

use super::equations::{Drive, Equations};
use super::links::{few_points, with_stored};
use super::multigrid::Accuracy;
use super::scheme::Regime;
use super::summary::sum_and_extremes;
use super::{Failure, Multigrid, Problem, State, StateField, Summary};
use crate::support::{Data, Error, Result, refuse, slots};
use clock::{Clock, Formula, Load};
use kernels::{account, conclude, predict};
use oxsolve_kernels::comm::{Domain, Partition, Split};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{
    Buffer, Bytes, Field, Iteration, Max, Outcome, Progress, Queue, Real, Report, Stop, Sum, View, drive,
};
use std::ops::ControlFlow;

pub use clock::Timing;

/// No step is asked for an error below so many roundings of the temperatures.
const ROUNDINGS: f64 = 32.0;
/// A step is solved so much better if its own error is not known, or if its field is a result.
const CAREFUL: f64 = 1e-2;

/// The end of a step.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// When it is.
    pub time: f64,
    /// The temperature at each probe.
    pub probes: Vec<f64>,
}

/// The heat since time began. The first two add up to the third.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Energy {
    /// By the source, the powers and the edges' fluxes.
    pub given: f64,
    /// From the temperatures of edges, fluids and fixed regions.
    pub entered: f64,
    /// What the solid has gained.
    pub stored: f64,
}

/// Follows a [`Problem`] in time from its `initial` field, in precision `T`.
///
/// A step is the backward differentiation formula of second order, which is L-stable: a step of any length damps what it
/// cannot follow. Its equations are solved as [`Multigrid`] does, from a guess that extrapolates the last three fields.
/// The distance from that guess estimates the step's error, and sets the length of the next. A last, uniform correction
/// makes the heat add up to rounding.
///
/// ```
/// use oxsolve_solvers::laplace::{Edge, Problem, Timing, Transient};
/// use oxsolve_solvers::{Queue, Stop};
/// use std::ops::ControlFlow;
///
/// // A cold bar, one end of which is suddenly held at 100.
/// let mut problem = Problem::new([200]);
/// (problem.spacing, problem.capacity) = ([0.005], Some(1.0.into()));
/// problem.edges = [[Edge::Face(100.0.into()), Edge::Insulated]];
/// problem.probes.push([0.1]);
///
/// let mut bar = Transient::<f64, 1>::new(&Queue::serial(), &problem, Timing::new(0.01))?;
/// bar.run(Stop::after(10_000), |_| ControlFlow::Continue(()))?;
/// // That is 100 erfc(0.5).
/// assert!((bar.summary()?.probes[0] - 47.95).abs() < 0.05);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
///
/// # Cost
/// That of [`Multigrid`], and four more fields, or five in several materials. A step takes two to four cycles in one
/// material. The levels are built anew when the steps have changed by half, and in each step of a nonlinear problem.
/// All fields stay on the device.
///
/// # Errors
/// What [`check`](Self::check) finds, or too little memory. A step that cannot be solved is an [`Outcome`], and no error.
pub struct Transient<T: Real, const D: usize> {
    solver: Multigrid<T, D>,
    /// The fields at the ends of the last three steps, the latest first.
    past: [Field<T, D>; 3],
    totals: Buffer<f64>,
    timing: Timing,
    loads: Vec<Load>,
    shortest: f64,
    /// Whether an edge's link follows a table.
    links_change: bool,
    clock: Clock,
    record: Record,
    failure: Option<Failure>,
}

/// What the steps add up to.
#[derive(Clone, Copy)]
struct Record {
    steps: u64,
    /// The lowest and the highest temperature so far.
    extremes: [f64; 2],
    /// The sum of the steps' errors.
    error: f64,
    energy: Energy,
    /// The last step's part of what was given and has entered.
    last_heat: [f64; 2],
}

/// What a step that has been solved would add to the [`Record`].
struct Attempt {
    extremes: [f64; 2],
    error: f64,
    /// For each unit of time.
    rates: [f64; 2],
    stored: f64,
}

impl<T: Real, const D: usize> Transient<T, D> {
    /// Checks the problem, and puts it on the queue's device.
    pub fn new(queue: &Queue, problem: &Problem<D>, timing: Timing) -> Result<Self> {
        Self::on_ranks(queue, problem, timing, Split::default())
    }

    /// Sets up this rank's block of the problem. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem<D>, timing: Timing, ranks: impl Into<Split<D>>) -> Result<Self> {
        timing.check()?;
        let domain =
            problem.divide(queue, ranks.into(), |problem, partition| Self::bytes_needed(problem, partition, false))?;
        problem.rehearse::<T>(queue, (&domain, Regime::InTime), |host| {
            let mut solver = Self::new(host, problem, timing)?;
            solver.run(Stop::after(1), |_| ControlFlow::Continue(()))?;
            solver.summary().map(drop)
        })?;
        let solver = Multigrid::set_up(queue, problem, domain, Regime::InTime)?;
        let clone = || solver.domain().communicator().agree(solver.field().try_clone());
        let [_, lowest, highest] = sum_and_extremes(solver.field(), solver.equations())?;
        let loads: Vec<_> = solver.equations().curves().map(|(curve, is_heat)| Load::new(curve, is_heat)).collect();
        Ok(Self {
            past: [clone()?, clone()?, clone()?],
            totals: queue.zeros(5)?,
            shortest: Clock::shortest(timing, &loads),
            links_change: problem.conditions().any(|edge| edge.values.h.curve().is_some()),
            clock: Clock::START,
            record: Record {
                steps: 0,
                extremes: [lowest, highest],
                error: 0.0,
                energy: Energy::default(),
                last_heat: [0.0; 2],
            },
            failure: None,
            solver,
            timing,
            loads,
        })
    }

    /// Finds what [`Problem::check`] does, but for a run in time. Returns whether its cycle is algebraic from the start.
    pub fn check(problem: &Problem<D>, timing: Timing) -> Result<bool> {
        timing.check()?;
        Multigrid::<T, D>::starts_algebraic_in(problem, Regime::InTime)
    }

    /// The device memory of the fullest rank of a partition, with either cycle.
    pub fn bytes_needed(problem: &Problem<D>, partition: &Partition<D>, is_algebraic: bool) -> Bytes {
        let block = partition.block(0).shape();
        let solver = Multigrid::<T, D>::bytes_of(problem, block, Regime::InTime, is_algebraic);
        Bytes(Field::<T, D>::bytes_needed(block, 1).0.saturating_mul(3).saturating_add(solver.0))
    }

    /// Steps on to the end, which is `Completed`. `stop` limits the steps, and its tolerance is not used.
    ///
    /// `progress` hears of each step, and may cancel the rest. The report's value is the time.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress<Moment>) -> ControlFlow<()>) -> Result<Report> {
        self.run_until(self.timing.end, stop, progress)
    }

    /// Steps on to exactly this `time`, or to the end if that is sooner.
    pub fn run_until(
        &mut self,
        time: f64,
        stop: Stop,
        progress: impl FnMut(Progress<Moment>) -> ControlFlow<()>,
    ) -> Result<Report> {
        let (queue, ranks) = (self.solver.equations().queue().clone(), self.domain().shared_communicator());
        let (until, limit) = (time.min(self.timing.end), Stop::at_tolerance(0.0, stop.max_iterations));
        let outcome = drive(&mut Run { transient: self, until }, &queue, &*ranks, limit, progress)?;
        Ok(Report::new(outcome, self.record.steps, self.clock.time))
    }

    /// Takes one step, which may need several tries. If it fails, the field is that before it.
    fn step(&mut self, until: f64) -> Result<()> {
        loop {
            let formula = self.clock.plan(self.timing, until, self.shortest, &self.loads);
            let may_shorten = self.timing.step.is_none() && formula.length > 1.5 * self.shortest;
            let attempt = match self.attempt(formula, formula.error_share == 0.0 || formula.end == until)? {
                Ok(attempt) => attempt,
                Err(Failure::Unsettled(_)) if may_shorten => {
                    self.clock.propose(formula, f64::INFINITY);
                    continue;
                }
                Err(failure) => {
                    self.failure = Some(failure);
                    return self.return_to_past();
                }
            };
            let [lowest, highest] = attempt.extremes;
            let allowed = (self.timing.tolerance * (highest - lowest))
                .max(ROUNDINGS * T::EPSILON.as_f64() * highest.max(-lowest));
            self.clock.propose(formula, if attempt.error == 0.0 { 0.0 } else { attempt.error / allowed });
            if attempt.error <= allowed || !may_shorten {
                return self.accept(formula, attempt);
            }
        }
    }

    fn attempt(&mut self, formula: Formula, is_careful: bool) -> Result<Result<Attempt, Failure>> {
        let ((equations, temperature), Formula { shift, guess, memory, .. }) = (self.solver.parts_mut(), formula);
        equations.set_drive(Drive::Own { time: formula.end, heated_at: formula.heated_at }, temperature)?;
        let (queue, storage) = (equations.queue().clone(), equations.storage.as_mut().expect("it is in time"));
        storage.shift = shift;
        queue.launch(temperature.shape(), predict(temperature, &mut storage.target, &self.past, guess, memory))?;
        let share = self.timing.tolerance * if is_careful { CAREFUL } else { 1.0 };
        let share = self.timing.accuracy.map_or(share, |accuracy| accuracy.min(share));
        if let Some(failure) =
            self.solver.solve_step(Accuracy { share, extremes: self.record.extremes }, self.links_change)?
        {
            return Ok(Err(failure));
        }

        let (equations, temperature) = self.solver.parts_mut();
        let (Equations { domain, links, unit, .. }, ends) = (&*equations, equations.outer_ends());
        let ([a, b, c, d, e], terms) = (slots(&mut self.totals, 0)?, equations.terms()?);
        let call = with_stored!(links, stored => account(&*temperature, terms, stored, links.lines, ends, shift, a, b, c, d, e));
        queue.launch(domain.interior(), call.with(few_points(size_of::<T>())))?;
        let mut own = [0.0; 5];
        self.totals.read(&mut own)?;
        let [given, entering, conductance, released, capacity] = domain.reduce::<Sum<[f64; 5]>>(own)?;
        // Among uniform corrections, this one has the least error too.
        let rise = (given + entering + released) / (conductance + shift * capacity);

        let ([a, b, c, d], [.., capacities, _]) = (slots(&mut self.totals, 0)?, equations.terms()?);
        queue.launch(temperature.shape(), conclude(temperature, capacities, &self.past, guess, rise, a, b, c, d))?;
        self.totals.read(&mut own)?;
        let [distance, coldness, highest] = domain.reduce::<Max<[f64; 3]>>([own[1], own[2], own[3]])?;
        let [lowest_so_far, highest_so_far] = self.record.extremes;
        Ok(Ok(Attempt {
            extremes: [lowest_so_far.min(-coldness), highest_so_far.max(highest)],
            error: formula.error_share * distance,
            rates: [given / unit, (entering - rise * conductance) / unit],
            stored: domain.reduce::<Sum<f64>>(own[0])? / unit,
        }))
    }

    fn accept(&mut self, formula: Formula, attempt: Attempt) -> Result<()> {
        self.past.rotate_right(1);
        let field = self.solver.field();
        field.queue().launch(field.shape(), copy(&mut self.past[0], field))?;
        let (equations, temperature) = self.solver.parts_mut();
        equations.set_drive(Drive::at(formula.end), temperature)?;
        self.solver.exchange_halos()?;
        self.clock.advance(formula);
        let Record { steps, error, energy, last_heat, .. } = self.record;
        // The heats follow the same formula as the temperatures, and so add up as those do.
        let last_heat = [0, 1].map(|at| attempt.rates[at] / formula.shift + formula.memory * last_heat[at]);
        let energy = Energy {
            given: energy.given + last_heat[0],
            entered: energy.entered + last_heat[1],
            stored: energy.stored + attempt.stored,
        };
        self.record =
            Record { steps: steps + 1, extremes: attempt.extremes, error: error + attempt.error, energy, last_heat };
        self.failure = self.solver.find_cold()?;
        Ok(())
    }

    /// Makes the field and the equations those of the end of the last step.
    fn return_to_past(&mut self) -> Result<()> {
        let (equations, temperature) = self.solver.parts_mut();
        equations.set_drive(Drive::at(self.clock.time), temperature)?;
        equations.queue().launch(temperature.shape(), copy(temperature, &self.past[0]))?;
        self.solver.exchange_halos()?;
        self.solver.linearise()
    }

    /// The end of the last step.
    pub fn time(&self) -> f64 {
        self.clock.time
    }

    /// The multigrid cycles of all steps.
    pub fn cycles(&self) -> u64 {
        self.solver.effort().0
    }

    /// Why the last run has `Diverged`.
    pub fn failure(&self) -> Option<Failure> {
        self.failure
    }

    /// The heat since time began.
    pub fn energy(&self) -> Energy {
        self.record.energy
    }

    /// The lowest and the highest temperature of any cell at any step.
    pub fn extremes(&self) -> [f64; 2] {
        self.record.extremes
    }

    /// The sum of the steps' errors, as a share of the span of the [extremes](Self::extremes), and at most one.
    ///
    /// It errs on the high side, since conduction damps old errors. It leaves out the grid's error, and the first two steps'.
    /// There is none if fixed steps were too few to tell.
    pub fn error_estimate(&self) -> Option<f64> {
        let Record { error, extremes: [lowest, highest], .. } = self.record;
        match error {
            0.0 => (self.timing.step.is_none() || lowest == highest).then_some(0.0),
            _ => Some((error / (highest - lowest)).min(1.0)),
        }
    }

    /// This rank's interior points, still on the device.
    pub fn temperature(&self) -> View<'_, T, D> {
        self.solver.temperature()
    }

    /// The heat flux along `axis`, in this rank's cells.
    pub fn heat_flux(&self, axis: usize) -> Result<Field<T, D>> {
        self.solver.heat_flux(axis)
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        self.solver.domain()
    }

    /// Measures the current field on the device. Its flows are those of this moment, and its residuals mean nothing.
    pub fn summary(&self) -> Result<Summary<D>> {
        self.solver.summary()
    }

    /// What a checkpoint must hold beside the temperature.
    pub fn state(&self) -> State<'_, T, D> {
        let (Clock { time, lengths, proposed, is_at_bend }, (cycles, shift)) = (self.clock, self.solver.effort());
        let Record { extremes, error, energy: Energy { given, entered, stored }, last_heat, .. } = self.record;
        let solver = [cycles as f64, shift, self.solver.is_algebraic().into(), is_at_bend.into()];
        let numbers =
            [&[time, proposed][..], &lengths, &extremes, &[error, given, entered, stored], &last_heat, &solver]
                .concat();
        State { numbers, fields: self.past[1..].iter().map(|field| StateField::Own(field.view())).collect() }
    }

    /// Takes up a run of the same problem that had done so many `steps`, from its temperature and its
    /// [`state`](Self::state). The arrays are the whole grid's. On the same backend and ranks it goes on bit for bit.
    pub fn restore(&mut self, steps: u64, temperature: &Data, (numbers, fields): (&[f64], &[Data])) -> Result<()> {
        let (&[time, proposed, last, before, lowest, highest, error, ref rest @ ..], [second, third]) =
            (numbers, fields)
        else {
            refuse!("state", "these are not the numbers and fields of a run in time; pass those of `state`");
        };
        let &[given, entered, stored, last_given, last_entered, cycles, shift, method, bend] = rest else {
            refuse!("state", "these are not the numbers of a run in time; pass those of `state`");
        };
        if time > self.timing.end {
            refuse!("time", "the saved run has reached {time}, which is past the end; make the end later");
        }
        for (field, values) in self.past.iter_mut().zip([temperature, second, third]) {
            self.solver.equations().write(field.view_mut(), "state", values)?;
        }
        self.clock = Clock { time, lengths: [last, before], proposed, is_at_bend: bend != 0.0 };
        let (energy, last_heat) = (Energy { given, entered, stored }, [last_given, last_entered]);
        (self.record, self.failure) = (Record { steps, extremes: [lowest, highest], error, energy, last_heat }, None);
        self.return_to_past()?;
        self.failure = self.solver.find_cold()?;
        self.solver.restore_effort((cycles as u64, shift), method != 0.0)
    }
}

/// One call of [`Transient::run_until`]. A batch is one step.
struct Run<'a, T: Real, const D: usize> {
    transient: &'a mut Transient<T, D>,
    until: f64,
}

impl<T: Real, const D: usize> Iteration for Run<'_, T, D> {
    type Record = Moment;
    type Error = Error;

    fn iterations(&self) -> u64 {
        self.transient.record.steps
    }

    fn advance(&mut self, _: Stop, log: &mut Vec<Moment>) -> Result<()> {
        let before = self.iterations();
        self.transient.step(self.until)?;
        if self.iterations() > before {
            let (solver, time) = (&self.transient.solver, self.transient.clock.time);
            let Equations { probes, scene, domain, .. } = solver.equations();
            log.push(Moment { time, probes: probes.read(scene, solver.field(), domain.communicator())? });
        }
        Ok(())
    }

    fn judge(&mut self, _: Stop, _: bool) -> Result<Option<Outcome>> {
        let Transient { failure, clock, .. } = *self.transient;
        Ok(failure.map(|_| Outcome::Diverged).or((clock.time >= self.until).then_some(Outcome::Completed)))
    }
}
