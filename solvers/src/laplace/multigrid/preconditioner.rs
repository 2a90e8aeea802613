//! The two cycles that can precondition a solve, and what each costs.

use super::algebraic::Network;
use super::cycle::Cycle;
use super::flexible_cg::Workspace;
use super::grid::Grid;
use super::materials::Materials;
use crate::Result;
use crate::laplace::Problem;
use crate::laplace::equations::{Equations, PerCell};
use crate::laplace::scheme::Scheme;
use oxsolve_kernels::comm::Node;
use oxsolve_kernels::{Bytes, Error, Field, Real, Script, kernel};

/// Beyond this contrast the geometric cycle is not tried.
const MOST_GEOMETRIC_CONTRAST: f64 = 1e6;
/// Nor if one cell is so many times as wide as another, since it takes them all for equal.
const MOST_GEOMETRIC_GRADING: f64 = 2.0;
/// Nor if a link, as a share of the strongest, would underflow in its `f32`.
const LEAST_GEOMETRIC_LINK: f64 = 1e-24;

pub enum CycleKind<const D: usize> {
    /// It pairs cells whatever they are made of. So it is quick, but can join two good conductors across a poor one.
    Geometric(Workspace<f32, D>),
    /// It groups cells along their strong links, and so sees the level of every island.
    Algebraic(Workspace<f64, D>),
}

/// Evaluates `$work` with the [`Workspace`] of either kind of cycle.
macro_rules! with_workspace {
    ($method:expr, $workspace:ident => $work:expr) => {
        match $method.expect("a solver whose cycle could not be built has given its error") {
            CycleKind::Geometric($workspace) => $work,
            CycleKind::Algebraic($workspace) => $work,
        }
    };
}
pub(super) use with_workspace;

/// Whether a solve must be algebraic from its start.
pub fn starts_algebraic<const D: usize>(scheme: &Scheme<D>) -> bool {
    let mut links = scheme.lines().into_iter().flat_map(|line| [line.below_first, line.inner, line.above_last]);
    scheme.contrast > MOST_GEOMETRIC_CONTRAST
        || scheme.problem.grading() > MOST_GEOMETRIC_GRADING
        || links.any(|link| link > 0.0 && link < LEAST_GEOMETRIC_LINK)
}

#[kernel]
fn add_sinks<T: Real>(sink: &mut T, tie: &T, capacity: &T, shift: f64) {
    *sink = T::of(*tie as f64 + shift * *capacity as f64);
}

/// In one material, what a cell's capacity adds to its diagonal.
fn uniform_storage<T: Real, const D: usize>(equations: &Equations<T, D>, shift: f64) -> f64 {
    match equations.storage.as_ref().map(|storage| &storage.capacity) {
        Some(PerCell::Uniform(_, capacity)) => shift * capacity,
        _ => 0.0,
    }
}

impl<const D: usize> CycleKind<D> {
    /// In time, the capacities are multiplied by `shift`.
    pub fn new<T: Real>(grid: &Grid<D>, equations: &Equations<T, D>, shift: f64, is_algebraic: bool) -> Result<Self> {
        if is_algebraic { Self::algebraic(grid, equations, shift) } else { Self::geometric(grid, equations, shift) }
    }

    fn geometric<T: Real>(grid: &Grid<D>, equations: &Equations<T, D>, shift: f64) -> Result<Self> {
        let materials = Materials::finest(grid, equations, shift)?;
        let (residual, mut script) = (grid.field()?, Script::new(&grid.queue, grid.domain.shared_communicator()));
        let mut cycle = Cycle::new(&mut script, grid, materials.is_some(), uniform_storage(equations, shift));
        let ((correction, exchange), levels) = (cycle.solve(grid, materials, &residual)?, cycle.levels);
        exchange.exchange(&mut script);
        let (direction, cycle) = (grid.field()?, grid.domain.communicator().agree(script.compile())?);
        Ok(Self::Geometric(Workspace { residual, correction, direction, cycle, levels }))
    }

    fn algebraic<T: Real>(grid: &Grid<D>, equations: &Equations<T, D>, shift: f64) -> Result<Self> {
        let mut hierarchy = match equations.links.fields() {
            Some(links) => {
                let (mut sinks, [_, tie, _, capacity, _]) = (grid.field()?, equations.terms()?);
                grid.queue.launch(grid.shape(), add_sinks(&mut sinks, tie, capacity, shift))?;
                grid.hierarchy(Network::Stored(links, &sinks), false)?
            }
            None => grid.hierarchy(Network::<T, D>::Uniform(uniform_storage(equations, shift)), false)?,
        };
        let (residual, (mut correction, exchange)) = (grid.field()?, grid.exchanged_field()?);
        let mut script = Script::new(&grid.queue, grid.domain.shared_communicator());
        grid.solve(&mut hierarchy, &residual, &mut correction, &mut script)?;
        exchange.exchange(&mut script);
        let (direction, cycle) = (grid.field()?, grid.domain.communicator().agree(script.compile())?);
        Ok(Self::Algebraic(Workspace { residual, correction, direction, cycle, levels: hierarchy.levels }))
    }

    /// The most device memory of the geometric method on a `block` of the problem.
    pub fn geometric_bytes(problem: &Problem<D>, block: [usize; D]) -> Bytes {
        let long_axes = || (0..D).filter(|&axis| block[axis] > 1).map(|axis| problem.reach_of_a_cell(axis));
        let least = long_axes().fold(f64::INFINITY, f64::min);
        let paired = long_axes().filter(|h| *h <= 1.42 * least).count();
        // The coarse levels of the axes that are paired first, in 1/64 of the finest.
        let coarse = 64_u128.div_ceil((1 << paired.max(1)) - 1) + 2;
        // A level has three fields and its links. Coarsening stored links takes more for a while than the cycle does.
        let (level, finest) = if problem.is_plain() { (3, 4) } else { (2 * D as u128 + 4, 2 * D as u128 + 5) };
        Bytes(Field::<f32, D>::bytes_needed(block, 1).0.saturating_mul(64 * finest + coarse * level) / 64)
    }

    /// About the most device memory of the algebraic method with a remainder, which it takes while it is built.
    pub fn algebraic_bytes(block: [usize; D]) -> Bytes {
        Bytes(Field::<f64, D>::bytes_needed(block, 1).0.saturating_mul(17 + 8 * D as u128))
    }

    /// Fails on every rank unless each has room for the algebraic method, and those that share a host's memory together.
    pub fn require_room_for_algebraic(grid: &Grid<D>) -> Result<()> {
        let (ranks, own) = (grid.domain.communicator(), Self::algebraic_bytes(grid.shape()));
        let node = Node::survey(ranks)?;
        let (needed, available) =
            (Bytes(own.0.saturating_mul(node.ranks().len() as u128)), Bytes(node.available_memory().into()));
        let device = format!("the node of {} ranks", node.ranks().len());
        let is_short = needed > available && !grid.queue.device().separate_memory;
        let shared = if is_short { Err(Error::OutOfMemory { device, needed, available }) } else { Ok(()) };
        Ok(ranks.agree(grid.queue.require_memory(own).and(shared))?)
    }
}
