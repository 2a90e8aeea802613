//! Algebraic multigrid for the weighted Laplacian of a graph, whatever the contrast of its weights.
//!
//! Row `i` of the matrix is `sinkᵢ xᵢ + Σⱼ linkᵢⱼ (xᵢ − xⱼ)`, and it is stored and applied in that form. A stored diagonal would
//! round away the weak links that alone set the level of a strongly linked island. Aggregation is plain, so a coarse link is
//! a sum of fine ones, and nothing cancels on any level. The method is the pairwise aggregation with quality control of
//! Napov and Notay, under a W-cycle with over-correction.

mod aggregate;
mod cycle;
mod direct;
mod graph;

use crate::Result;
use crate::linalg::Workers;
use cycle::Cycle;
pub use graph::Graph;

/// An approximate inverse of a Laplacian. It is symmetric, and has the same bits for any number of threads.
pub struct LaplacianAmg {
    pub cycle: Cycle,
    /// The graph itself included.
    pub levels: usize,
}

impl LaplacianAmg {
    /// It applies its cycle once, or `twice`.
    pub fn new(graph: Graph, twice: bool, workers: &Workers) -> Result<Self> {
        let (budget, mut levels) = (graph.size(workers)? as f64 * if twice { 2.0 } else { 1.0 }, 0);
        Ok(Self { cycle: Cycle::new(graph, budget, workers, &mut levels)?, levels })
    }
}
