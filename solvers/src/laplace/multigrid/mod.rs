//! The multigrid solver.

mod bottom;
mod cycle;
mod descent;
mod grid;
mod materials;
mod transfer;

use super::equations::{Equations, Start};
use super::scheme::Scheme;
use super::{Problem, Summary};
use crate::error::refuse;
use crate::sparse::scale_for;
use crate::{Data, Result};
use cycle::Cycle;
use descent::{Descent, Norms};
use grid::Grid;
use materials::Materials;
use oxsolve_kernels::comm::{Domain, Halos, Partition, Split};
use oxsolve_kernels::{Bytes, Field, Or, Outcome, Progress, Queue, Real, Report, Routine, Script, Stop, View};
use std::ops::ControlFlow;

/// A cycle gains nothing unless it leaves less than this share of the lowest residual so far.
const GAIN: f64 = 0.99;
/// The idle cycles that end a solve: once the residual is all rounding, and before that.
const IDLE_AT_FLOOR: f64 = 3.0;
const IDLE_ABOVE_FLOOR: f64 = 300.0;
/// A solve goes on until its imbalance too is within so many tolerances, and however loose those are, at most this.
const IMBALANCE: f64 = 1e3;
const MOST_IMBALANCE: f64 = 0.1;

/// Solves a [`Problem`] by conjugate gradients with one geometric V-cycle a step, in precision `T`.
///
/// ```
/// use oxsolve_solvers::laplace::{Edge, Fill, Multigrid, Problem, Region, Shape};
/// use oxsolve_solvers::{Choice, Queue, Stop};
/// use std::ops::ControlFlow;
///
/// // A disc of 5 W in a plate that the air cools at its top.
/// let mut problem = Problem::new([50, 80]);
/// problem.edges = [[Edge::Convective { h: 0.1, ambient: 20.0 }, Edge::Insulated], [Edge::Insulated, Edge::Insulated]];
/// let disc = Shape::Sphere { center: [30.0, 40.0], radius: 8.0 };
/// problem.regions.push(Region::new(disc, Fill::Heated(5.0)).conductivity(100.0));
///
/// let mut multigrid = Multigrid::<f64, 2>::new(&Queue::open(Choice::Auto, None)?, &problem)?;
/// multigrid.run(Stop::at_tolerance(1e-10, 50), |_| ControlFlow::Continue(()))?;
/// assert!((multigrid.summary()?.heat_flow[0][0] + 5.0).abs() < 1e-7);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
///
/// The monitored value is the true relative residual of [`Summary`]. A solve that meets the tolerance goes on while its
/// [imbalance](Summary::imbalance) is over 1000 times that and can still fall. If rounding keeps the residual above the tolerance, the outcome is
/// `Stagnated`. With nothing fixed, the mean of the starting field is kept. The field has the same bits run after run, for any
/// number of threads, and agrees to the tolerance between backends and rank counts.
///
/// # Cost
/// In one material, the temperature and about five arrays of `f32`. See [`bytes_needed`](Self::bytes_needed). The number of
/// cycles does not grow with the grid, but does with the number of islands of a much better conductor.
pub struct Multigrid<T: Real, const D: usize> {
    descent: Descent<T, D>,
    halos: Halos,
    cycle: Routine,
    levels: usize,
    /// What the relative residual is relative to.
    reference_norm: f64,
    norms: Norms,
    course: Course,
    iterations: u64,
}

/// What one step hands to the next.
#[derive(Clone, Copy)]
struct Course {
    /// `pᵀA p` of the last direction, or zero if there is none.
    energy: f64,
    /// The power of two that the residual was multiplied by.
    scale: f64,
    lowest: f64,
    /// The cycles since the residual was that.
    idle: f64,
}

/// What a paused [`Multigrid`] needs, beside the temperature, to go on as if there had been no pause.
#[non_exhaustive]
pub struct State<'a, const D: usize> {
    /// The same on every rank.
    pub numbers: Vec<f64>,
    /// This rank's part of the last direction of descent.
    pub direction: View<'a, f32, D>,
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// Checks the problem, builds its levels on the queue's device, and compiles the cycle.
    ///
    /// # Errors
    /// What [`Problem::check`] finds, or too little memory, before anything is allocated.
    pub fn new(queue: &Queue, problem: &Problem<D>) -> Result<Self> {
        Self::on_ranks(queue, problem, Split::default())
    }

    /// As [`new`](Self::new), for this rank's block. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem<D>, ranks: impl Into<Split<D>>) -> Result<Self> {
        problem.check_size()?;
        let domain = Domain::split(problem.size, ranks)?;
        let (ranks, is_stored) = (domain.shared_communicator(), !problem.is_one_material());
        ranks.agree(queue.require_memory(Self::bytes_needed(problem, domain.partition())))?;
        let scheme = Scheme::new::<T>(problem, &*ranks)?;
        let Start { equations, mut temperature, norm, resistivity } =
            Start::new(queue, problem, &scheme, domain.clone(), is_stored)?;
        let grid = Grid::finest(queue, domain, equations.links.lines, problem.wrapping());
        let stored = equations.links.stored.as_ref().zip(resistivity);
        let materials =
            stored.map(|(stored, resistivity)| Materials::finest(&grid, stored, resistivity)).transpose()?;

        let (residual, mut script) = (grid.field()?, Script::new(queue, ranks.clone()));
        let mut cycle = Cycle::new(&mut script, &grid, is_stored, scheme.floats);
        let ((correction, exchange), levels) = (cycle.solve(&grid, materials, &residual)?, cycle.levels);
        exchange.exchange(&mut script);
        let (halos, direction, sums) = (grid.halos(&mut temperature)?, grid.field()?, ranks.agree(queue.zeros(5))?);
        let mut solver = Self {
            descent: Descent { equations, temperature, residual, correction, direction, sums, floats: scheme.floats },
            halos,
            cycle: ranks.agree(script.compile())?,
            levels,
            reference_norm: norm,
            norms: Norms { residual: 0.0, terms: 0.0 },
            course: Course { energy: 0.0, scale: 1.0, lowest: 0.0, idle: 0.0 },
            iterations: 0,
        };
        solver.begin()?;
        if norm == 0.0 {
            solver.reference_norm = solver.norms.residual;
        }
        // A step that goes nowhere compiles the rest of the kernels.
        solver.descent.step(0.0, 1.0)?;
        queue.wait()?;
        Ok(solver)
    }

    /// The most device memory that the problem takes on the fullest rank of a partition.
    pub fn bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> Bytes {
        let (block, is_stored) = (partition.block(0).shape(), !problem.is_one_material());
        let least = problem
            .spacing
            .iter()
            .zip(block)
            .filter(|(_, cells)| *cells > 1)
            .fold(f64::INFINITY, |least, (h, _)| least.min(*h));
        let paired = problem.spacing.iter().zip(block).filter(|(h, cells)| *cells > 1 && **h <= 1.42 * least).count();
        // The coarse levels of the axes that are paired first, in 1/64 of the finest.
        let coarse = 64_u128.div_ceil((1 << paired.max(1)) - 1) + 2;
        // A level has three fields and its links. Coarsening stored links takes more for a while than the cycle does.
        let (level, finest) = if is_stored { (2 * D as u128 + 4, 2 * D as u128 + 5) } else { (3, 4) };
        let cycle = Field::<f32, D>::bytes_needed(block, 1).0.saturating_mul(64 * finest + coarse * level) / 64;
        Bytes(cycle.saturating_add(Equations::<T, D>::bytes_needed(problem, block, is_stored).0))
    }

    /// Starts again from the current temperature.
    fn begin(&mut self) -> Result<()> {
        self.halos.exchange()?;
        let norm = self.descent.equations.balance(&self.descent.temperature)?.residual;
        self.course = Course { energy: 0.0, scale: scale_for(norm), lowest: norm, idle: 0.0 };
        self.norms = self.descent.take_residual(self.course.scale)?;
        Ok(())
    }

    /// Takes cycles from the current field. `progress` gets the relative residual after each, and may cancel the rest.
    pub fn run(&mut self, stop: Stop, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        if let Some(tolerance) = stop.tolerance.filter(|tolerance| *tolerance < 0.0 || tolerance.is_nan()) {
            return refuse("tolerance", format!("no residual is at most {tolerance}; give a positive number"));
        }
        let (limit, mut is_cancelled) = (self.iterations.saturating_add(stop.max_iterations), false);
        let outcome = loop {
            match (self.relative_residual(), stop.tolerance) {
                (value, _) if !value.is_finite() => break Outcome::NotFinite,
                (value, Some(tolerance)) if value <= tolerance && self.is_balanced(tolerance)? => {
                    break Outcome::Converged;
                }
                (_, Some(_)) if self.has_stagnated() => break Outcome::Stagnated,
                (_, Some(_)) if self.iterations == limit => break Outcome::LimitReached,
                (_, None) if self.iterations == limit => break Outcome::Completed,
                _ if is_cancelled => break Outcome::Cancelled,
                _ => self.step()?,
            }
            let answer = progress(Progress::new(self.iterations, &[self.relative_residual()]));
            is_cancelled = self.domain().reduce::<Or>(answer.is_break())?;
        };
        Ok(Report::new(outcome, self.iterations, self.relative_residual()))
    }

    fn step(&mut self) -> Result<()> {
        let course = &mut self.course;
        self.cycle.run()?;
        course.energy = self.descent.step(course.energy, course.scale)?;
        self.halos.exchange()?;
        course.scale = scale_for(self.norms.residual);
        self.norms = self.descent.take_residual(course.scale)?;
        (course.lowest, course.idle) = match self.norms.residual < GAIN * course.lowest {
            true => (self.norms.residual, 0.0),
            false => (course.lowest, course.idle + 1.0),
        };
        self.iterations += 1;
        Ok(())
    }

    fn relative_residual(&self) -> f64 {
        if self.norms.residual == 0.0 { 0.0 } else { self.norms.residual / self.reference_norm }
    }

    /// As well as it must be, or can be.
    fn is_balanced(&self, tolerance: f64) -> Result<bool> {
        let Descent { equations, temperature, .. } = &self.descent;
        Ok(self.has_stagnated()
            || equations.balance(temperature)?.imbalance() <= MOST_IMBALANCE.min(IMBALANCE * tolerance))
    }

    fn has_stagnated(&self) -> bool {
        let is_at_floor = self.norms.residual <= T::EPSILON.as_f64() * self.norms.terms;
        self.course.idle >= if is_at_floor { IDLE_AT_FLOOR } else { IDLE_ABOVE_FLOOR }
    }

    /// What a checkpoint must hold beside the temperature.
    pub fn state(&self) -> State<'_, D> {
        let Course { energy, scale, lowest, idle } = self.course;
        State { numbers: vec![energy, scale, lowest, idle], direction: self.descent.direction.view() }
    }

    /// Takes up a run of the same problem that had done `iterations` cycles. The arrays are the whole grid's.
    ///
    /// With the numbers and the direction of its [`state`](Self::state), and on the same backend and ranks, it goes on bit
    /// for bit as that run would have. Without them it starts again from the temperature.
    pub fn restore(&mut self, iterations: u64, temperature: &Data, state: Option<(&[f64], &Data)>) -> Result<()> {
        let Descent { equations, temperature: field, .. } = &mut self.descent;
        equations.write(field.view_mut(), "temperature", temperature)?;
        self.iterations = iterations;
        self.begin()?;
        let Some((numbers, direction)) = state else { return Ok(()) };
        self.course = match *numbers {
            [energy, scale, lowest, idle] if scale.is_normal() && scale > 0.0 => Course { energy, scale, lowest, idle },
            _ => return refuse("state", "these are not the numbers of a multigrid solve; pass those of `state`"),
        };
        let domain = &self.descent.equations.domain;
        let written =
            direction.write(self.descent.direction.view_mut(), "direction", domain.partition().shape(), domain.block());
        domain.communicator().agree(written)?;
        self.norms = self.descent.take_residual(self.course.scale)?;
        Ok(())
    }

    /// The grids of the cycle, the problem's own included.
    pub fn levels(&self) -> usize {
        self.levels
    }

    /// This rank's interior points, still on the device.
    pub fn temperature(&self) -> View<'_, T, D> {
        self.descent.temperature.view()
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        &self.descent.equations.domain
    }

    /// Measures the current field on the device.
    pub fn summary(&self) -> Result<Summary<D>> {
        Summary::new(&self.descent.temperature, &self.descent.equations, self.reference_norm)
    }
}
