//! The multigrid solver.

mod algebraic;
mod capacitance;
mod convergence;
mod cycle;
mod flexible_cg;
mod grid;
mod implicit;
mod materials;
mod nonlinear;
mod preconditioner;
mod state;
mod transfer;
mod verdict;

use super::balance::RightSide;
use super::equations::Equations;
use super::scheme::{Regime, Scheme};
use super::summary::sum_and_extremes;
use super::{Problem, Summary};
use crate::krylov::scale_for;
use crate::support::{BLOCK_POINTS, Error, Result, check_tolerance, is_narrow};
use convergence::{ACCURACY, Convergence, Movement, Tolerances};
use flexible_cg::{FlexibleCg, Norms};
use grid::Grid;
use nonlinear::Rounds;
use oxsolve_kernels::comm::{Domain, Partition, Split};
use oxsolve_kernels::{Bytes, Field, Iteration, Max, Outcome, Progress, Queue, Real, Report, Stop, View, drive};
use preconditioner::{CycleKind, starts_algebraic, with_workspace};
use std::ops::ControlFlow;

pub(super) use implicit::Accuracy;
pub use nonlinear::Failure;
pub use state::{State, StateField};

/// The geometric cycle goes on while it is on course to end within so many.
const MOST_GEOMETRIC_CYCLES: f64 = 36.0;
/// The cycles that show how fast a solve converges.
const TRIAL_CYCLES: u64 = 6;

/// Solves a [`Problem`] by conjugate gradients with one multigrid cycle a step, in precision `T`.
///
/// A step takes the true residual `r = b − A T`, and `z ≈ A⁻¹r` from a cycle. It makes the direction `p = z + β p`
/// conjugate to the last one, and moves `T` by `p · rᵀp / pᵀA p`. The steps needed hardly grow with the grid.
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
/// The monitored value is the true relative residual of [`Summary`]. `Converged` means that all of these hold:
/// - That residual meets the tolerance. From the [default](Self::default_tolerance) up, it may instead be as low as rounding
///   the temperatures to `T` allows. Below the default, that is `Stagnated`.
/// - The [estimated error](Self::error_estimate) is at most 10⁻⁶ of the range, or as little as `T` holds. A tolerance above the
///   default raises that in proportion, up to 10⁻³.
/// - The [imbalance](Summary::imbalance) is at most that same share, and at most 1000 times the tolerance. If rounding
///   holds it above that, the flows through the edges and regions must add up to zero to that share instead.
/// - With several materials and an edge whose temperature varies, those flows must add up in any case.
///
/// Radiation is linearised as in Newton's method, and a conductivity that follows `T` as in Picard's. Each *round* of cycles
/// ends in a new linearisation, and the tests apply to that. If the rounds do not settle, the outcome is `Diverged`, and
/// [`failure`](Self::failure) says why.
///
/// With nothing fixed, the mean of the starting field is kept. The field has the same bits run after run, for any
/// number of threads, and agrees to the tolerance between backends and rank counts.
///
/// # Cost
/// The cycle is geometric at first, and in one material takes the temperature and about five arrays of `f32`. It is algebraic
/// if the conductivities differ by more than 10⁶ or the cells by more than 2, or once the geometric cycle has proved slow. That takes
/// about five times the memory. See [`bytes_needed`](Self::bytes_needed).
/// A step takes time in proportion to the cells, and the host waits for the device twice in each.
///
/// # Errors
/// What [`Problem::check`] finds, or too little memory. Not converging is an [`Outcome`], and no error.
pub struct Multigrid<T: Real, const D: usize> {
    grid: Grid<D>,
    cg: FlexibleCg<T, D>,
    /// It is absent only while another is built.
    method: Option<CycleKind<D>>,
    /// In time, what the cycle multiplies the capacities by.
    built_shift: f64,
    /// The largest conductivity over the least.
    contrast: f64,
    /// Whether a good conductor may lie along an edge whose temperature varies. So much heat then flows in and out again
    /// that the imbalance says little of the edge's net flow.
    may_shunt: bool,
    /// What the relative residual is relative to.
    reference_norm: f64,
    /// Whether nothing drives any heat, so that the steady state is uniform.
    is_undriven: bool,
    /// The largest in size of the edges' temperatures, and of those and the starting field's.
    edge_magnitude: f64,
    given_magnitude: f64,
    norms: Norms,
    convergence: Convergence,
    iterations: u64,
    /// If the problem is nonlinear.
    rounds: Option<Rounds>,
    /// If it radiates.
    absolute_zero: Option<f64>,
    /// If a mean gradient is all that drives the heat: what each axis's flow is multiplied by for the conductivity.
    gradient_weights: Option<[f64; D]>,
    failure: Option<Failure>,
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// Checks the problem, builds its levels on the queue's device, and compiles the cycle.
    ///
    /// # Errors
    /// What [`Problem::check`] finds, or too little memory, before anything is allocated.
    pub fn new(queue: &Queue, problem: &Problem<D>) -> Result<Self> {
        Self::on_ranks(queue, problem, Split::default())
    }

    /// Sets up this rank's block of the problem. `ranks` is a communicator or a [`Split`].
    ///
    /// Every rank passes the same problem, and makes the same calls after. If one refuses the problem, all do.
    pub fn on_ranks(queue: &Queue, problem: &Problem<D>, ranks: impl Into<Split<D>>) -> Result<Self> {
        let domain = problem.divide(queue, ranks.into(), Self::bytes_needed)?;
        problem.rehearse::<T>(queue, (&domain, Regime::Steady), |host| {
            let mut solver = Self::new(host, problem)?;
            let stop = Stop::at_tolerance(Self::default_tolerance(), TRIAL_CYCLES + 2);
            solver.run(stop, |_| ControlFlow::Continue(()))?;
            solver.summary().map(drop)
        })?;
        Self::set_up(queue, problem, domain, Regime::Steady)
    }

    pub(super) fn set_up(queue: &Queue, problem: &Problem<D>, domain: Domain<D>, regime: Regime) -> Result<Self> {
        let (scheme, scene) = Scheme::new::<T>(queue, problem, &domain, regime)?;
        let (equations, temperature) = Equations::new(&scheme, scene, domain.clone(), !problem.is_plain())?;
        // Every kernel is asked for before the first result is read, so that a GPU compiles them together.
        Summary::compile_ahead(&temperature, &equations)?;
        let grid = Grid::finest(queue, domain, equations.links.lines, problem.wraps());
        if starts_algebraic(&scheme) {
            CycleKind::require_room_for_algebraic(&grid)?;
        }
        let mut method = CycleKind::new(&grid, &equations, 0.0, starts_algebraic(&scheme))?;
        let mut cg = FlexibleCg::new(&grid, equations, temperature)?;
        with_workspace!(Some(&mut method), work => cg.compile_ahead(work))?;
        let RightSide { norm, net } = cg.equations.begin(&mut cg.temperature, problem)?;
        cg.surplus = scheme.floats.then(|| net / cg.equations.free_cells);
        let [edge_magnitude, given_magnitude] = magnitudes(&cg.temperature, &cg.equations)?;
        let varies = |edge: super::edge::Condition| edge.values.ambient.constant().is_none();
        let mut solver = Self {
            edge_magnitude,
            given_magnitude,
            cg,
            grid,
            method: Some(method),
            built_shift: 0.0,
            contrast: scheme.contrast,
            may_shunt: scheme.contrast > 1.0 && problem.conditions().any(varies),
            reference_norm: norm,
            is_undriven: norm == 0.0,
            norms: Norms::default(),
            convergence: Convergence::start(1.0),
            iterations: 0,
            rounds: None,
            absolute_zero: problem.absolute_zero.filter(|_| problem.radiates()),
            gradient_weights: problem.gradient_weights(),
            failure: None,
        };
        solver.begin()?;
        solver.rounds = problem.is_nonlinear().then(|| Rounds::first(solver.norms.residual));
        if solver.is_undriven {
            solver.reference_norm = solver.norms.residual;
        }
        // A step that goes nowhere waits for the rest of the kernels.
        let scales = [solver.convergence.scale; 2];
        with_workspace!(solver.method.as_mut(), work => solver.cg.step(work, 0.0, scales))?;
        Ok(solver)
    }

    /// The relative residual to ask for, unless there is a reason for another: 10⁻⁸, or 10⁻⁶ in `f32`.
    pub fn default_tolerance() -> f64 {
        convergence::default_tolerance::<T>()
    }

    /// The most device memory that the problem takes on the fullest rank of a partition, while its cycle is geometric.
    pub fn bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> Bytes {
        let block = partition.block(0).shape();
        // A solve in `f32` nearly always comes to keep a remainder.
        let remainder = if is_narrow::<T>() { Field::<T, D>::bytes_needed(block, 1).0 } else { 0 };
        Bytes(Self::bytes_of(problem, block, Regime::Steady, false).0.saturating_add(remainder))
    }

    /// About the fullest rank's device memory once the cycle is algebraic.
    pub fn algebraic_bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> Bytes {
        Self::bytes_of(problem, partition.block(0).shape(), Regime::Steady, true)
    }

    pub(super) fn bytes_of(problem: &Problem<D>, block: [usize; D], regime: Regime, is_algebraic: bool) -> Bytes {
        let equations = Equations::<T, D>::bytes_needed(problem, block, !problem.is_plain(), regime);
        let cycle =
            if is_algebraic { CycleKind::algebraic_bytes(block) } else { CycleKind::geometric_bytes(problem, block) };
        Bytes(cycle.0.saturating_add(equations.0))
    }

    /// Whether the cycle would be algebraic from the start. It reads the problem as [`Problem::check`] does, with its errors.
    pub fn starts_algebraic(problem: &Problem<D>) -> Result<bool> {
        Self::starts_algebraic_in(problem, Regime::Steady)
    }

    pub(super) fn starts_algebraic_in(problem: &Problem<D>, regime: Regime) -> Result<bool> {
        Ok(starts_algebraic(&Scheme::checked::<T>(problem, regime)?))
    }

    /// Replaces the cycle by one for the equations as they are now.
    pub(super) fn rebuild(&mut self, shift: f64, is_algebraic: bool) -> Result<()> {
        self.method = None;
        self.method = Some(CycleKind::new(&self.grid, &self.cg.equations, shift, is_algebraic)?);
        self.built_shift = shift;
        Ok(())
    }

    /// Starts again from the current temperature, with no direction.
    fn begin(&mut self) -> Result<()> {
        self.cg.exchange_halos()?;
        let field = (&self.cg.temperature).into();
        self.convergence = Convergence::start(self.cg.equations.balance(field)?.residual);
        self.take_residual()
    }

    fn take_residual(&mut self) -> Result<()> {
        let scale = self.convergence.scale;
        self.norms = with_workspace!(self.method.as_mut(), work => self.cg.take_residual(work, scale))?;
        Ok(())
    }

    /// Takes cycles from the current field. `progress` gets the relative residual after each, and may cancel the rest.
    ///
    /// # Errors
    /// [`Error::Problem`] for a tolerance that is negative or NaN. Not converging is no error.
    pub fn run(&mut self, stop: Stop, progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Report> {
        check_tolerance(stop)?;
        let (queue, ranks) = (self.grid.queue.clone(), self.domain().shared_communicator());
        let outcome = drive(&mut Run(self), &queue, &*ranks, stop, progress)?;
        Ok(Report::new(outcome, self.iterations, self.relative_residual()))
    }

    /// `z = M⁻¹ r` by one cycle, `p = z + β p`, `T += α p`, and `r = b − A T`.
    fn step(&mut self) -> Result<()> {
        let Norms { residual, rounded_residual, .. } = self.norms;
        let Convergence { energy, scale, .. } = self.convergence;
        let scales = [scale, scale_for(residual.max(f64::EPSILON * rounded_residual))];
        let (step, norms) = with_workspace!(self.method.as_mut(), work => {
            work.cycle.run()?;
            self.cg.step(work, energy, scales)?
        });
        self.convergence.advance(step, norms, scales[1]);
        (self.norms, self.iterations) = (norms, self.iterations + 1);
        Ok(())
    }

    /// Turns to the algebraic cycle, or starts to keep a remainder, if the solve has come to need that and memory allows.
    /// Neither depends on the tolerance, so a run can resume with another.
    fn strengthen(&mut self) -> Result<()> {
        if !self.is_algebraic() && self.is_too_slow() && CycleKind::require_room_for_algebraic(&self.grid).is_ok() {
            self.rebuild(0.0, true)?;
            self.begin()?;
        }
        if self.is_algebraic() || self.is_at_floor() { self.start_remainder() } else { Ok(()) }
    }

    /// Keeps what rounding leaves out of the temperatures from now on, if memory allows.
    fn start_remainder(&mut self) -> Result<()> {
        if self.cg.remainder.is_none() {
            let room = self.grid.queue.require_memory(Field::<T, D>::bytes_needed(self.grid.shape(), 1));
            self.cg.keep_remainder(&self.grid, self.domain().communicator().agree(room).is_ok())?;
        }
        Ok(())
    }

    /// Whether the error is falling too slowly for the geometric cycle to go on.
    fn is_too_slow(&self) -> bool {
        if let Some(rounds) = self.rounds {
            return rounds.cycles >= 2.0 * TRIAL_CYCLES as f64;
        }
        let Some(Movement { lowest_change, magnitude, .. }) = self.convergence.movement else { return false };
        let (first, needed) = (magnitude.max(self.given_magnitude), self.allowed_error(ACCURACY) / self.contrast);
        let on_schedule = first * (needed / first).powf(self.iterations as f64 / MOST_GEOMETRIC_CYCLES);
        self.iterations >= TRIAL_CYCLES && lowest_change > on_schedule && !self.is_accurate(ACCURACY)
    }

    /// Whether the cycle is the algebraic one.
    pub fn is_algebraic(&self) -> bool {
        matches!(self.method, Some(CycleKind::Algebraic(_)))
    }

    /// The levels of the cycle, the problem's own grid included.
    pub fn levels(&self) -> usize {
        with_workspace!(self.method.as_ref(), work => work.levels)
    }

    /// The cells that voids cut off from every given temperature. They are left out, and hold NaN.
    pub fn stranded_cells(&self) -> u64 {
        self.cg.equations.stranded_cells
    }

    /// The conductivity along the mean gradient, if that is all that drives the heat.
    pub fn effective_conductivity(&self) -> Result<Option<f64>> {
        let Some(weights) = self.gradient_weights else { return Ok(None) };
        let flows = self.cg.equations.edge_flows(self.cg.field())?;
        Ok(Some(weights.iter().zip(flows).map(|(weight, [_, entering])| weight * entering).sum()))
    }

    /// The heat flux along `axis`, in this rank's cells.
    pub fn heat_flux(&self, axis: usize) -> Result<Field<T, D>> {
        self.cg.equations.flux(self.cg.field(), axis)
    }

    /// This rank's interior points, still on the device.
    pub fn temperature(&self) -> View<'_, T, D> {
        self.cg.temperature.view()
    }

    /// The grid, and this rank's block of it.
    pub fn domain(&self) -> &Domain<D> {
        &self.grid.domain
    }

    /// Measures the current field on the device.
    pub fn summary(&self) -> Result<Summary<D>> {
        Summary::new(self.cg.field(), &self.cg.equations, self.reference_norm)
    }
}

/// One call of [`Multigrid::run`]. A batch is one cycle, since the host decides each step's length.
struct Run<'a, T: Real, const D: usize>(&'a mut Multigrid<T, D>);

impl<T: Real, const D: usize> Iteration for Run<'_, T, D> {
    type Record = f64;
    type Error = Error;

    fn iterations(&self) -> u64 {
        self.0.iterations
    }

    fn advance(&mut self, stop: Stop, log: &mut Vec<f64>) -> Result<()> {
        self.0.strengthen()?;
        self.0.step()?;
        self.0.end_round_if_due(stop.tolerance.map(Tolerances::of::<T>))?;
        log.push(self.0.relative_residual());
        Ok(())
    }

    fn judge(&mut self, stop: Stop, _: bool) -> Result<Option<Outcome>> {
        if !self.0.relative_residual().is_finite() {
            return Ok(Some(Outcome::NotFinite));
        }
        let Some(tolerances) = stop.tolerance.map(Tolerances::of::<T>) else { return Ok(None) };
        if self.0.rounds.is_some() { self.0.nonlinear_verdict(tolerances) } else { self.0.verdict(tolerances) }
    }
}

/// The largest in size, over all ranks, of what a field's halo holds at the grid's edges, and of that and its interior.
fn magnitudes<T: Real, const D: usize>(field: &Field<T, D>, equations: &Equations<T, D>) -> Result<[f64; 2]> {
    let (domain, all, mut own) = (&equations.domain, field.view().with_halo(), 0.0_f64);
    for (axis, length) in all.shape().into_iter().enumerate() {
        for (layer, _) in [0, length - 1].into_iter().zip(domain.touches(axis)).filter(|&(_, touches)| touches) {
            for block in all.interior().along(axis, layer..layer + 1).chunks(BLOCK_POINTS) {
                own = all.view().slice(block)?.to_vec()?.iter().fold(own, |own, value| own.max(value.as_f64().abs()));
            }
        }
    }
    let (of_edges, [_, lowest, highest]) = (domain.reduce::<Max<f64>>(own)?, sum_and_extremes(field, equations)?);
    Ok([of_edges, of_edges.max(-lowest).max(highest)])
}
