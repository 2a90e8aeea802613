//! The multigrid solver.

mod algebraic;
mod convergence;
mod cycle;
mod flexible_cg;
mod grid;
mod materials;
mod preconditioner;
mod state;
mod transfer;

use super::equations::{Balance, Equations, RightSide, Start};
use super::scheme::Scheme;
use super::summary::sum_and_extremes;
use super::{Edge, Problem, Summary};
use crate::krylov::scale_for;
use crate::support::{BLOCK_POINTS, Error, Result, check_tolerance};
use convergence::{ACCURACY, Convergence, LEAST_ACCURACY, Movement, Tolerances};
use flexible_cg::{FlexibleCg, Norms};
use grid::Grid;
use oxsolve_kernels::comm::{Domain, OneProcess, Partition, Split};
use oxsolve_kernels::{Bytes, Field, Iteration, Max, Outcome, Progress, Queue, Real, Report, Stop, View, drive};
use preconditioner::{CycleKind, starts_algebraic, with_workspace};
use std::ops::ControlFlow;

pub use state::{State, StateField};

/// An algebraic solve takes about as long as so many geometric cycles.
const ALGEBRAIC_COST: f64 = 150.0;
/// The cycles that show how fast a solve converges.
const TRIAL_CYCLES: u64 = 15;
/// The idle cycles that end a solve: once the field is accurate and its residual is all rounding, and before that.
const IDLE_AT_FLOOR: f64 = 3.0;
const IDLE_ABOVE_FLOOR: f64 = 100.0;
/// If the remainder leaves at most this share of the residual, the rest is the rounding of the temperatures.
const ROUNDING_SHARE: f64 = 0.1;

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
/// With nothing fixed, the mean of the starting field is kept. The field has the same bits run after run, for any
/// number of threads, and agrees to the tolerance between backends and rank counts.
///
/// # Cost
/// The cycle is geometric at first, and in one material takes the temperature and about five arrays of `f32`. It is algebraic
/// if the conductivities differ by more than 10⁶, or once the geometric cycle has proved slow. That takes
/// about five times the memory, and a set-up on the host. See [`bytes_needed`](Self::bytes_needed).
/// A step takes time in proportion to the cells, and the host waits for the device twice in each.
///
/// # Errors
/// What [`Problem::check`] finds, or too little memory. Not converging is an [`Outcome`], and no error.
pub struct Multigrid<T: Real, const D: usize> {
    grid: Grid<D>,
    cg: FlexibleCg<T, D>,
    method: CycleKind<D>,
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
        problem.check_size()?;
        let domain = Domain::split(problem.size, ranks)?;
        let ranks = domain.shared_communicator();
        ranks.agree(queue.require_memory(Self::bytes_needed(problem, domain.partition())))?;
        let scheme = Scheme::new::<T>(problem, &*ranks)?;
        let Start { equations, temperature, resistivity } =
            Start::new(queue, &scheme, domain.clone(), !problem.is_one_material())?;
        let grid = Grid::finest(queue, domain, equations.links.lines, problem.wrapping());
        let mut method = if starts_algebraic(&scheme) {
            drop(resistivity);
            CycleKind::require_room_for_algebraic(&grid)?;
            CycleKind::algebraic(&grid, &equations)?
        } else {
            CycleKind::geometric(&grid, &equations, resistivity)?
        };
        let mut cg = FlexibleCg::new(&grid, equations, temperature)?;
        // Every kernel is asked for before the first result is read, so that a GPU compiles them together.
        with_workspace!(&mut method, work => cg.compile_ahead(work))?;
        Summary::compile_ahead(&cg.temperature, &cg.equations)?;
        let RightSide { norm, net } = cg.equations.begin(&mut cg.temperature, problem)?;
        cg.surplus = scheme.floats.then(|| net / cg.equations.cells());
        let [edge_magnitude, given_magnitude] = magnitudes(&cg.temperature, &grid.domain)?;
        let mut solver = Self {
            edge_magnitude,
            given_magnitude,
            cg,
            grid,
            method,
            contrast: scheme.counts.contrast,
            may_shunt: !problem.is_one_material() && problem.edges.as_flattened().iter().any(Edge::varies),
            reference_norm: norm,
            is_undriven: norm == 0.0,
            norms: Norms::default(),
            convergence: Convergence::start(1.0),
            iterations: 0,
        };
        solver.begin()?;
        if solver.is_undriven {
            solver.reference_norm = solver.norms.residual;
        }
        // A step that goes nowhere waits for the rest of the kernels.
        let scales = [solver.convergence.scale; 2];
        with_workspace!(&mut solver.method, work => solver.cg.step(work, 0.0, scales))?;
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
        let remainder = if size_of::<T>() < size_of::<f64>() { Field::<T, D>::bytes_needed(block, 1).0 } else { 0 };
        let equations = Equations::<T, D>::bytes_needed(problem, block, !problem.is_one_material());
        Bytes(CycleKind::geometric_bytes(problem, block).0.saturating_add(remainder).saturating_add(equations.0))
    }

    /// About the fullest rank's device memory once the cycle is algebraic, and the host memory to build it.
    pub fn algebraic_bytes_needed(problem: &Problem<D>, partition: &Partition<D>) -> [Bytes; 2] {
        let block = partition.block(0).shape();
        let equations = Equations::<T, D>::bytes_needed(problem, block, !problem.is_one_material());
        let [cycle, to_build] = CycleKind::algebraic_bytes(block);
        [Bytes(cycle.0.saturating_add(equations.0)), to_build]
    }

    /// Whether the cycle would be algebraic from the start. It reads the problem as [`Problem::check`] does, with its errors.
    pub fn starts_algebraic(problem: &Problem<D>) -> Result<bool> {
        problem.check_size()?;
        Ok(starts_algebraic(&Scheme::new::<T>(problem, &OneProcess)?))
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
        self.norms = with_workspace!(&mut self.method, work => self.cg.take_residual(work, scale))?;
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
        self.strengthen()?;
        let Norms { residual, rounded_residual, .. } = self.norms;
        let Convergence { energy, scale, .. } = self.convergence;
        let scales = [scale, scale_for(residual.max(f64::EPSILON * rounded_residual))];
        let (step, norms) = with_workspace!(&mut self.method, work => {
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
            self.method = CycleKind::algebraic(&self.grid, &self.cg.equations)?;
            self.begin()?;
        }
        if self.cg.remainder.is_none() && (self.is_algebraic() || self.is_at_floor()) {
            let room = self.grid.queue.require_memory(Field::<T, D>::bytes_needed(self.grid.shape(), 1));
            self.cg.keep_remainder(&self.grid, self.domain().communicator().agree(room).is_ok())?;
        }
        Ok(())
    }

    /// Whether the error is falling so slowly that the algebraic cycle would be done sooner.
    fn is_too_slow(&self) -> bool {
        let Some(Movement { lowest_change, magnitude, .. }) = self.convergence.movement else { return false };
        let (first, needed) = (magnitude.max(self.given_magnitude), self.allowed_error(ACCURACY) / self.contrast);
        let on_schedule = first * (needed / first).powf(self.iterations as f64 / ALGEBRAIC_COST);
        self.iterations >= TRIAL_CYCLES && lowest_change > on_schedule && !self.is_accurate(ACCURACY)
    }

    /// How the solve ends, if it does so now.
    fn verdict(&self, tolerances: Tolerances) -> Result<Option<Outcome>> {
        let is_met = self.relative_residual() <= tolerances.tolerance;
        let is_rounding = self.norms.residual <= ROUNDING_SHARE * self.norms.rounded_residual;
        let is_accurate = self.is_accurate(tolerances.accuracy);
        let patience = if is_accurate && self.is_at_floor() { IDLE_AT_FLOOR } else { IDLE_ABOVE_FLOOR };
        let has_stalled = self.convergence.idle >= patience;
        if is_accurate && (is_met || is_rounding) && self.is_balanced(tolerances.imbalance)? {
            let is_enough = is_met || tolerances.allows_rounding;
            return Ok(Some(if is_enough { Outcome::Converged } else { Outcome::Stagnated }));
        }
        Ok(has_stalled.then_some(Outcome::Stagnated))
    }

    fn relative_residual(&self) -> f64 {
        if self.norms.rounded_residual == 0.0 { 0.0 } else { self.norms.rounded_residual / self.reference_norm }
    }

    /// Whether rounding the temperatures could account for their residual.
    fn is_at_floor(&self) -> bool {
        self.norms.rounded_residual <= T::EPSILON.as_f64() * self.norms.terms
    }

    /// About the largest error of any cell, before its temperature is rounded.
    ///
    /// The algebraic cycle corrects every kind of error by a fair share. The geometric one may move an island by only
    /// 1 / contrast of its error.
    fn error(&self) -> f64 {
        let blindness = if self.is_algebraic() { 1.0 } else { self.contrast };
        match self.convergence.movement {
            _ if self.norms.residual == 0.0 => 0.0,
            Some(movement) => blindness * movement.change,
            None => f64::INFINITY,
        }
    }

    /// The range of the temperatures, and the most that rounding them, or working with the given ones, can change one.
    fn range_and_rounding(&self) -> (f64, f64) {
        let (range, magnitude) = self.convergence.movement.map_or((0.0, 0.0), |it| (it.range, it.magnitude));
        let given = if self.is_undriven { self.given_magnitude } else { self.edge_magnitude };
        (range, (0.5 * T::EPSILON.as_f64() * magnitude).max(f64::EPSILON * given))
    }

    /// The part of the [error](Self::error_estimate) that rounding the temperatures to `T` leaves. It is zero if they are uniform.
    pub fn rounding_error(&self) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        if range > 4.0 * rounding { rounding / range } else { 0.0 }
    }

    fn allowed_error(&self, share_of_range: f64) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        rounding.max(share_of_range * range)
    }

    fn is_accurate(&self, share_of_range: f64) -> bool {
        self.error() <= self.allowed_error(share_of_range)
    }

    /// The flows of a uniform field are nothing but error, and fall with the residual. They must only be negligible.
    fn is_balanced(&self, most_imbalance: f64) -> Result<bool> {
        if self.is_undriven {
            return Ok(true);
        }
        let balance = self.cg.equations.balance(self.cg.field())?;
        let is_still = balance.flows <= (f64::EPSILON * T::EPSILON.as_f64()) * self.norms.terms;
        if is_still {
            return Ok(true);
        } else if balance.imbalance() <= most_imbalance {
            return Ok(!self.may_shunt || self.conserves_net_flows(&balance, most_imbalance)?);
        }
        // A field and its remainder have twice the digits of `T`. Rounding them only moves heat between neighbours, so
        // it need not spoil the flows at the boundary. Those across a periodic edge are between neighbours.
        let (is_rounding, wraps) =
            (balance.residual <= T::EPSILON.as_f64().powi(2) * self.norms.terms, self.grid.wraps());
        Ok(is_rounding
            && (!wraps.contains(&true) || balance.imbalance() <= LEAST_ACCURACY)
            && balance.net.abs() < most_imbalance * self.cg.equations.exchanged(self.cg.field(), wraps)?)
    }

    /// Whether the net flows of the edges and regions add up, to within a share of them or of what the poorest conductor
    /// could carry. Where rounding prevents that, they must still have the least accuracy.
    fn conserves_net_flows(&self, balance: &Balance, share: f64) -> Result<bool> {
        let exchanged = self.cg.equations.exchanged(self.cg.field(), self.grid.wraps())?;
        let scale = exchanged.max(balance.flows / self.contrast);
        let (of_flows, of_field) = (f64::EPSILON * balance.flows, T::EPSILON.as_f64().powi(2) * self.norms.terms);
        let allowed = (of_flows + of_field).min(LEAST_ACCURACY * scale).max(share * scale);
        // Adding up an edge's flow rounds it by `of_flows`, however well the cells balance.
        Ok(balance.net.abs().max(of_flows) <= allowed)
    }

    /// An estimate of the largest error of any cell, rounding included, as a share of the range of the temperatures. If they
    /// are uniform, it is a share of their size. It errs on the high side, and is infinite before the first cycle.
    pub fn error_estimate(&self) -> f64 {
        let (range, rounding) = self.range_and_rounding();
        match self.error() {
            0.0 if range == 0.0 => 0.0,
            error => {
                (error + rounding) / if range > 4.0 * rounding { range } else { 2.0 * rounding / T::EPSILON.as_f64() }
            }
        }
    }

    /// Whether the error and the imbalance are as low as the default tolerance asks, whatever the residual.
    pub fn is_settled(&self) -> Result<bool> {
        let tolerances = Tolerances::of::<T>(Self::default_tolerance());
        Ok(self.is_accurate(tolerances.accuracy) && self.is_balanced(tolerances.imbalance)?)
    }

    /// Whether the cycle is the algebraic one.
    pub fn is_algebraic(&self) -> bool {
        matches!(self.method, CycleKind::Algebraic(_))
    }

    /// The levels of the cycle, the problem's own grid included.
    pub fn levels(&self) -> usize {
        with_workspace!(&self.method, work => work.levels)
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

    fn advance(&mut self, _: Stop, log: &mut Vec<f64>) -> Result<()> {
        self.0.step().map(|()| log.push(self.0.relative_residual()))
    }

    fn judge(&mut self, stop: Stop, _: bool) -> Result<Option<Outcome>> {
        if !self.0.relative_residual().is_finite() {
            return Ok(Some(Outcome::NotFinite));
        }
        stop.tolerance.map_or(Ok(None), |tolerance| self.0.verdict(Tolerances::of::<T>(tolerance)))
    }
}

/// The largest in size, over all ranks, of what a field's halo holds at the grid's edges, and of that and its interior.
fn magnitudes<T: Real, const D: usize>(field: &Field<T, D>, domain: &Domain<D>) -> Result<[f64; 2]> {
    let (all, mut own) = (field.view().with_halo(), 0.0_f64);
    for (axis, length) in all.shape().into_iter().enumerate() {
        for (layer, _) in [0, length - 1].into_iter().zip(domain.touches(axis)).filter(|&(_, touches)| touches) {
            for block in all.interior().along(axis, layer..layer + 1).chunks(BLOCK_POINTS) {
                own = all.view().slice(block)?.to_vec()?.iter().fold(own, |own, value| own.max(value.as_f64().abs()));
            }
        }
    }
    let (of_edges, [_, lowest, highest]) = (domain.reduce::<Max<f64>>(own)?, sum_and_extremes(field, domain)?);
    Ok([of_edges, of_edges.max(-lowest).max(highest)])
}
