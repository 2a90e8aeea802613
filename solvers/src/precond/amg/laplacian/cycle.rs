//! The hierarchy on the device, and its W-cycle.

use super::aggregate::{coarsen, invert};
use super::direct::Direct;
use super::graph::{Aggregates, Graph, sum_members};
use crate::Result;
use crate::linalg::{Csr, NONE, Workers, element};
use crate::precond::amg::cycle::is_worth_gathering;
use crate::precond::amg::smoother::{STEPS, UNDAMPED};
use crate::precond::transfer::{Gather, Transfer};
use crate::precond::{DOMINANT_SPECTRUM, chebyshev_weights};
use oxsolve_kernels::{Buffer, Row, Rows, Script, Table, kernel};
use std::sync::Arc;

/// A level of at most so many nodes is solved exactly.
const MOST_INVERTED: usize = 400;
/// A level that keeps more than this share of its nodes has its strong links between ranks.
const STALLED: f64 = 0.7;
/// All visits to a level cost at most this share of the budget of the level above, so a cycle's cost is linear.
const BUDGET_SHARE: f64 = 0.85;
/// A constant on each aggregate corrects too little, so two visits are each weighted by this. Below two, the cycle stays definite.
const OVER_CORRECTION: f64 = 1.5;

/// What approximates the inverse of one level.
pub enum Cycle {
    Direct(Box<Direct>),
    /// Every rank solves the whole level.
    Gathered(Gather, Box<Coarse>),
    Once(Box<Level>),
    /// With the residual that the first visit leaves, and what the second makes of it.
    Twice(Box<Level>, Box<[Buffer<f64>; 2]>),
}

pub struct Level {
    laplacian: Laplacian,
    spare: Buffer<f64>,
    parents: Buffer<u32>,
    members: Arc<Buffer<u32>>,
    member_offsets: Arc<Buffer<usize>>,
    coarse: Coarse,
}

struct Laplacian {
    links: Transfer<f64, f64>,
    sinks: Buffer<f64>,
    inverse_diagonal: Buffer<f64>,
}

pub struct Coarse {
    b: Buffer<f64>,
    x: Buffer<f64>,
    cycle: Cycle,
}

#[kernel]
fn relax_nodes_from_zero(x: &mut f64, b: &f64, inverse_diagonal: &f64, weight: f64) {
    *x = weight * *inverse_diagonal * *b;
}

/// A step of Jacobi with the weight `factor` if it `RELAXES`, and else the residual `b − A (factor · x)`.
#[kernel]
fn sweep_nodes<const RELAXES: bool>(
    next: &mut f64,
    own: &f64,
    b: &f64,
    sink: &f64,
    inverse_diagonal: &f64,
    links: Row<f64>,
    columns: Row<u32>,
    x: Table<f64>,
    ghosts: Table<f64>,
    factor: f64,
) {
    let centre = *own;
    let outflow = links.sum(|j| links[j] * (centre - element(x, ghosts, columns[j]))) + *sink * centre;
    *next = if RELAXES { centre + factor * *inverse_diagonal * (*b - outflow) } else { *b - factor * outflow };
}

#[kernel]
fn add_aggregate(fine: &mut f64, parent: &u32, coarse: Table<f64>) {
    *fine += if *parent == NONE { 0.0 } else { coarse[*parent as usize] };
}

#[kernel]
fn add_visits(first: &mut f64, second: &f64, factor: f64) {
    *first = factor * (*first + *second);
}

impl Cycle {
    /// Takes a level and those below it to the device, and counts them in `levels`. The level is visited twice if that
    /// keeps the nodes and links of its sweeps within the `budget`.
    pub fn new(graph: Graph, budget: f64, workers: &Workers, levels: &mut usize) -> Result<Self> {
        let nodes = graph.nodes();
        if is_worth_gathering(nodes, nodes, &*workers.ranks) {
            return Self::gathered(&graph, budget, workers, levels);
        } else if nodes <= MOST_INVERTED {
            *levels += 1;
            return Ok(Self::Direct(Box::new(Direct::new(&workers.queue, &graph)?)));
        }
        let diagonal = workers.each(|| graph.diagonal())?;
        let (aggregates, coarse) = coarsen(&graph, &diagonal, workers)?;
        if workers.ranks.size() > 1 && coarse.nodes() as f64 > STALLED * nodes as f64 {
            return Self::gathered(&graph, budget, workers, levels);
        }
        *levels += 1;
        let visits = if 2.0 * graph.size(workers)? as f64 <= budget { 2.0 } else { 1.0 };
        let (count, mut inverse_diagonal) = (diagonal.len(), workers.zeros(diagonal.len())?);
        workers.each(|| Ok(workers.queue.launch(count, invert(&mut inverse_diagonal, &diagonal))?))?;
        let laplacian = Laplacian { links: Transfer::new(graph.links, workers)?, sinks: graph.sinks, inverse_diagonal };
        let (parents, Csr { offsets, columns, .. }) = Aggregates::into_parts(aggregates);
        drop(diagonal);
        let vector = || workers.zeros(count);
        let level = Box::new(Level {
            laplacian,
            spare: vector()?,
            parents,
            members: columns,
            member_offsets: offsets,
            coarse: Coarse::new(coarse, BUDGET_SHARE * budget / visits, workers, levels)?,
        });
        Ok(if visits > 1.0 { Self::Twice(level, Box::new([vector()?, vector()?])) } else { Self::Once(level) })
    }

    fn gathered(graph: &Graph, budget: f64, workers: &Workers, levels: &mut usize) -> Result<Self> {
        let gather = Gather::new(&graph.links.columns);
        let whole = workers.ranks.agree(Coarse::new(graph.gathered(workers)?, budget, &workers.alone(), levels))?;
        Ok(Self::Gathered(gather, Box::new(whole)))
    }

    /// Adds `x ≈ A⁻¹ b` to the script.
    pub fn apply(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
        match self {
            Self::Direct(direct) => direct.apply(b, x, script),
            Self::Gathered(gather, whole) => {
                gather.gather(b, &mut whole.b, script)?;
                whole.solve(script)?;
                gather.take_own(&whole.x, x, script)
            }
            Self::Once(level) => level.visit(b, x, script),
            Self::Twice(level, vectors) => {
                let [residual, second] = &mut **vectors;
                level.visit(b, x, script)?;
                level.laplacian.sweep::<false>(OVER_CORRECTION, b, x, residual, script)?;
                level.visit(residual, second, script)?;
                Ok(script.launch(b.len(), add_visits(x, &*second, OVER_CORRECTION))?)
            }
        }
    }
}

impl Coarse {
    fn new(graph: Graph, budget: f64, workers: &Workers, levels: &mut usize) -> Result<Self> {
        let vector = || workers.zeros(graph.sinks.len());
        Ok(Self { b: vector()?, x: vector()?, cycle: Cycle::new(graph, budget, workers, levels)? })
    }

    fn solve(&mut self, script: &mut Script) -> Result<()> {
        self.cycle.apply(&self.b, &mut self.x, script)
    }
}

impl Level {
    fn visit(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
        let Self { laplacian, spare, parents, members, member_offsets, coarse } = self;
        let weights = chebyshev_weights(STEPS, UNDAMPED, DOMINANT_SPECTRUM);
        // The sweeps that change places are odd in number, so the last one writes `x`.
        let (mut now, mut next) = (spare, x);
        script.launch(b.len(), relax_nodes_from_zero(&mut *now, b, &laplacian.inverse_diagonal, weights[0]))?;
        for &weight in &weights[1..] {
            laplacian.sweep::<true>(weight, b, now, next, script)?;
            (now, next) = (next, now);
        }
        laplacian.sweep::<false>(1.0, b, now, next, script)?;
        script.launch(coarse.b.len(), sum_members(&mut coarse.b, Rows::new(&**members, &**member_offsets), &*next))?;
        coarse.solve(script)?;
        script.launch(b.len(), add_aggregate(&mut *now, &*parents, &coarse.x))?;
        for &weight in &weights {
            laplacian.sweep::<true>(weight, b, now, next, script)?;
            (now, next) = (next, now);
        }
        Ok(())
    }
}

impl Laplacian {
    fn sweep<const RELAXES: bool>(
        &mut self,
        factor: f64,
        b: &Buffer<f64>,
        x: &Buffer<f64>,
        next: &mut Buffer<f64>,
        script: &mut Script,
    ) -> Result<()> {
        let (sinks, inverse) = (&self.sinks, &self.inverse_diagonal);
        let (weights, columns, ghosts) = self.links.exchange(x, script)?;
        let call = sweep_nodes::<RELAXES>(next, x, b, sinks, inverse, weights, columns, x, ghosts, factor);
        Ok(script.launch(b.len(), call.with(self.links.schedule))?)
    }
}
