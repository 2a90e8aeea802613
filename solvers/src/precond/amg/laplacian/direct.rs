//! The exact solve of the coarsest level.

use super::graph::Graph;
use crate::Result;
use crate::precond::dense::Dense;
use oxsolve_kernels::{Buffer, Queue, Script};

/// `A⁻¹ = L⁻ᵀ (D⁻¹ L⁻¹)`. Multiplied out, the rounding of an island's huge level would swamp the differences within it.
pub struct Direct {
    forward: Dense,
    backward: Dense,
    between: Buffer<f64>,
}

impl Direct {
    /// `graph` is whole. If it has no sink, its last node is held at zero.
    ///
    /// Each pivot is the sum of the links that its node has left, as in the elimination of Grassmann, Taksar and Heyman.
    /// Nothing is subtracted, so every entry is right to a few roundings.
    pub fn new(queue: &Queue, graph: &Graph) -> Result<Self> {
        let (count, mut sinks) = (graph.sinks.len(), graph.sinks.to_vec()?);
        let (mut links, mut inverse) = (vec![vec![0.0; count]; count], vec![vec![0.0; count]; count]);
        for link in graph.links.rows.to_entries(|row| row, |column| column)? {
            links[link.row][link.column] += link.value;
        }
        inverse.iter_mut().enumerate().for_each(|(node, row)| row[node] = 1.0);
        let add = |row: &mut [f64], share: f64, other: &[f64]| {
            row.iter_mut().zip(other).for_each(|(value, other)| *value += share * other);
        };
        let (mut forward, mut backward) = (Vec::with_capacity(count * count), vec![0.0; count * count]);
        for node in 0..count {
            let (own_links, own_inverse) = (std::mem::take(&mut links[node]), std::mem::take(&mut inverse[node]));
            let pivot = sinks[node] + own_links[node + 1..].iter().sum::<f64>();
            for later in (node + 1..count).filter(|&later| own_links[later] > 0.0) {
                let share = own_links[later] / pivot;
                sinks[later] += share * sinks[node];
                add(&mut links[later][later + 1..], share, &own_links[later + 1..]);
                add(&mut inverse[later], share, &own_inverse[..=node]);
            }
            forward.extend(own_inverse.iter().map(|value| if pivot > 0.0 { value / pivot } else { 0.0 }));
            backward[node..].iter_mut().step_by(count).zip(own_inverse).for_each(|(entry, value)| *entry = value);
        }
        let (forward, backward) = (Dense::new(queue, count, &forward)?, Dense::new(queue, count, &backward)?);
        Ok(Self { forward, backward, between: queue.zeros(count)? })
    }

    /// Adds `x = A⁻¹ b` to the script.
    pub fn apply(&mut self, b: &Buffer<f64>, x: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
        self.forward.apply(b.view(), self.between.view_mut(), script)?;
        self.backward.apply(self.between.view(), x.view_mut(), script)
    }
}
