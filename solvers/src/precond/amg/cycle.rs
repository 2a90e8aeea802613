//! The hierarchy on the device, and its V-cycle.

use super::LevelSize;
use super::agglomerate::agglomerated;
use super::coarsen::Space;
use super::galerkin::{Galerkin, Level};
use super::smoother::Smoother;
use super::spectrum::Scaling;
use crate::Result;
use crate::linalg::Workers;
use crate::matrix::{Matrix, Operator, Pair};
use crate::precond::dense::Dense;
use crate::precond::transfer::Gather;
use crate::precond::{Direct, DirectPlan};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Real, Script, Sum};

/// A level of at most so many rows is inverted, or in a shallow hierarchy, factorised.
const MOST_INVERTED: usize = 200;
const MOST_FACTORISED: usize = 6000;
/// Inverting the matrix itself leaves nothing to iterate, which is worth more time.
const MOST_INVERTED_WHOLE: usize = 400;
/// On a level of at most so many rows, or so many nodes for each rank, messages cost more than doing all of its work.
const MOST_GATHERED: usize = 4096;
const GATHERED_NODES_A_RANK: usize = 8;

/// How far a hierarchy goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Full,
    /// It ends at a level that still resolves the modes of negative energy, if the matrix has few. The host solves that.
    Shallow,
}

/// What all levels of a hierarchy have in common.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub depth: Depth,
    pub is_symmetric: bool,
}

/// What approximates the inverse of one level's matrix.
pub enum Cycle<T> {
    Inverted(Dense),
    Factorised(Direct),
    /// Every rank solves the whole level.
    Gathered(Gather, Box<Coarse<T>>),
    Smoothed(Box<Smoother<T>>, Option<Box<(Galerkin<T>, Coarse<T>)>>),
}

/// A level below the user's.
pub struct Coarse<T> {
    matrix: Matrix<T>,
    b: Buffer<T>,
    x: Buffer<T>,
    cycle: Cycle<T>,
}

/// Whether every rank should solve the whole of a level of so many rows and nodes.
pub fn is_worth_gathering(rows: usize, nodes: usize, ranks: &dyn Communicator) -> bool {
    ranks.size() > 1 && (rows <= MOST_GATHERED || nodes <= GATHERED_NODES_A_RANK * ranks.size())
}

impl<T: Real> Cycle<T> {
    /// Builds a level and those below it, and notes their `sizes`.
    pub fn new(
        level: Level,
        mut space: Space,
        recipe: Recipe,
        workers: &Workers,
        sizes: &mut Vec<LevelSize>,
    ) -> Result<Self> {
        let (Workers { queue, ranks, .. }, a) = (workers, &level.a);
        let (rows, nodes) = (a.columns.total(), ranks.reduce::<Sum<usize>>(space.node_count())?);
        let is_factorised = recipe.depth == Depth::Shallow && rows <= MOST_FACTORISED;
        // A large coarse level has been agglomerated, so only the finest can leave its ranks too few nodes.
        let may_gather = !is_factorised && (rows <= MOST_GATHERED || level.masses.is_none());
        if may_gather && is_worth_gathering(rows, nodes, &**ranks) {
            let (gather, level) = (Gather::new(&a.columns), level.gathered(workers)?);
            let space = space.joined(a.columns.own.start, None, workers)?;
            let whole = workers.each(|| Coarse::new(level, space, recipe, &workers.alone(), sizes))?;
            return Ok(Self::Gathered(gather, Box::new(whole)));
        }
        sizes.push(LevelSize { rows, nonzeros: a.nonzeros(workers)? });
        if is_factorised {
            return DirectPlan::new(a, recipe.is_symmetric, workers)?.factorise().map(Self::Factorised);
        } else if rows <= if level.masses.is_none() { MOST_INVERTED_WHOLE } else { MOST_INVERTED } {
            let mut inverted = Self::Inverted(Dense::new(queue, rows, &vec![0.0; rows * rows])?);
            return inverted.refresh(&level, workers).map(|()| inverted);
        }
        let (scaling, is_finest, mut correction) = (Scaling::new(a, workers)?, level.masses.is_none(), None);
        if is_finest && recipe.is_symmetric && !scaling.is_dominant() {
            space.relax(a, &scaling, workers)?;
        }
        let smoother = Smoother::new(a, &scaling, recipe.is_symmetric, is_finest, workers)?;
        if let Some((mut prolongator, mut space)) = space.coarsened(a, &scaling, workers)? {
            if prolongator.columns.total() > MOST_GATHERED {
                (prolongator, space) = agglomerated(prolongator, space, workers)?;
            }
            let mut transfers = Galerkin::new(prolongator, workers)?;
            let next = transfers.coarsen(&level, &scaling.diagonal, workers)?;
            drop((level, scaling));
            let coarse = next.map(|next| Coarse::new(next, space, recipe, workers, sizes)).transpose()?;
            correction = coarse.map(|coarse| Box::new((transfers, coarse)));
        }
        Ok(Self::Smoothed(smoother.into(), correction))
    }

    /// Adds `x ≈ A⁻¹ b` for each pair. They share the products of this level, and take turns below it.
    pub fn apply(&mut self, a: &mut dyn Operator<T>, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        match self {
            Self::Inverted(inverse) => {
                pairs.iter_mut().try_for_each(|(b, x)| inverse.apply(b.view(), x.view_mut(), script))
            }
            Self::Factorised(direct) => pairs.iter_mut().try_for_each(|(b, x)| direct.solve(b, x, script)),
            Self::Gathered(gather, whole) => pairs.iter_mut().try_for_each(|(b, x)| {
                gather.gather(b, &mut whole.b, script)?;
                whole.solve(script)?;
                gather.take_own(&whole.x, x, script)
            }),
            Self::Smoothed(smoother, correction) => {
                smoother.apply(a, pairs, true, script)?;
                if let Some((Galerkin { restrictor, prolongator, .. }, coarse)) = correction.as_deref_mut() {
                    for (residual, (_, x)) in smoother.residuals(a, pairs, script)?.iter().zip(&mut *pairs) {
                        restrictor.apply(residual, &mut coarse.b, false, script)?;
                        coarse.solve(script)?;
                        prolongator.apply(&coarse.x, x, true, script)?;
                    }
                }
                smoother.apply(a, pairs, false, script)
            }
        }
    }

    /// Takes a level's new values, and keeps the transfers.
    pub fn refresh(&mut self, level: &Level, workers: &Workers) -> Result<()> {
        match self {
            Self::Inverted(inverse) => inverse.invert(&level.a.rows, T::EPSILON.as_f64(), &level.noise()?),
            Self::Factorised(direct) => direct.refresh(&level.a),
            Self::Gathered(_, whole) => {
                let level = level.gathered(workers)?;
                workers.each(|| whole.refresh(&level, &workers.alone()))
            }
            Self::Smoothed(smoother, correction) => {
                let scaling = Scaling::new(&level.a, workers)?;
                smoother.take_values(&level.a, &scaling, workers)?;
                let Some((transfers, coarse)) = correction.as_deref_mut() else { return Ok(()) };
                let next = transfers.coarsen(level, &scaling.diagonal, workers)?;
                next.map_or(Ok(()), |next| coarse.refresh(&next, workers))
            }
        }
    }
}

impl<T: Real> Coarse<T> {
    fn new(level: Level, space: Space, recipe: Recipe, workers: &Workers, sizes: &mut Vec<LevelSize>) -> Result<Self> {
        let matrix = Matrix::unmeasured(&level.a, workers, None)?;
        let vector = || workers.zeros(matrix.rows());
        Ok(Self { b: vector()?, x: vector()?, cycle: Cycle::new(level, space, recipe, workers, sizes)?, matrix })
    }

    fn refresh(&mut self, level: &Level, workers: &Workers) -> Result<()> {
        self.matrix.fill(&level.a)?;
        self.cycle.refresh(level, workers)
    }

    fn solve(&mut self, script: &mut Script) -> Result<()> {
        self.cycle.apply(&mut self.matrix, &mut [(&self.b, &mut self.x)], script)
    }
}
