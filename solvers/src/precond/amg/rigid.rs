//! Rigid-body modes, from where the nodes lie.

use crate::linalg::{DistributedCsr, Workers};
use crate::support::{Result, refuse};
use ndarray::{Array2, Axis};
use std::ops::Range;

/// The axes that each rotation turns into each other. In a plane there is only the last.
const PLANES: [[usize; 2]; 3] = [[1, 2], [2, 0], [0, 1]];

/// A rank's rows as the unknowns of a body's nodes.
pub struct Body {
    /// About their mean.
    points: Array2<f64>,
    /// For each row, a point of its node that no other node has.
    pub nodes: Vec<usize>,
    /// What each row moves: an axis, or after those, a rotation. A node that has lost unknowns does not say.
    components: Vec<Option<usize>>,
    /// The unknowns of a whole node.
    pub block_size: usize,
}

impl Body {
    /// `coordinates` has a row for each node, or for each of the `total` unknowns.
    pub fn new(coordinates: &Array2<f64>, rows: Range<usize>, total: usize) -> Result<Self> {
        let (count, given) = coordinates.dim();
        if !(2..=3).contains(&given) || count == 0 {
            refuse!("coordinates", "it has {given} columns; give a row for each node, with its 2 or 3 coordinates");
        } else if !coordinates.iter().all(|value| value.is_finite()) {
            refuse!("coordinates", "a value is not finite; make them all finite");
        }
        let is_repeat = |point: usize| coordinates.row(point) == coordinates.row(point - 1);
        let longest_run = || {
            (1..count).scan(1, |run, point| Some((*run = if is_repeat(point) { *run + 1 } else { 1 }, *run).1)).max()
        };
        let block_size = match total / count {
            _ if count == total => longest_run().unwrap_or(1),
            size if size * count == total => size,
            _ => refuse!(
                "coordinates",
                "its {count} nodes cannot share the {total} unknowns evenly; leave out the nodes that were removed, or if \
                 some have lost only part of their unknowns, give each unknown a row with its node's coordinates"
            ),
        };
        // A plane mesh often comes with a third coordinate that never changes.
        let is_used =
            |&axis: &usize| block_size > 2 || coordinates.column(axis).iter().any(|&at| at != coordinates[[0, axis]]);
        let axes: Vec<_> = (0..given).filter(|axis| given == 2 || is_used(axis)).collect();
        if !matches!((axes.len(), block_size), (2, 2 | 3) | (3, 3 | 6)) {
            refuse!(
                "coordinates",
                "a node in {given}-D would have {block_size} of the unknowns, which are then no displacements and \
                 rotations; leave the coordinates out"
            );
        }
        let points = coordinates.select(Axis(1), &axes);
        let points = &points - points.sum_axis(Axis(0)) / count as f64;
        let place = |row: usize| {
            if count < total {
                return (row / block_size, Some(row % block_size));
            }
            let first = (1..=row).rev().find(|&point| !is_repeat(point)).unwrap_or(0);
            let end = (row + 1..count).find(|&point| !is_repeat(point)).unwrap_or(count);
            (first, (end - first == block_size).then_some(row - first))
        };
        let (nodes, components) = rows.map(place).unzip();
        Ok(Self { points, nodes, components, block_size })
    }

    /// Finds out what the unknowns of incomplete nodes move. It is what their neighbours pull them along with the most.
    pub fn complete(&mut self, a: &DistributedCsr, workers: &Workers) -> Result<()> {
        let (diagonal, mut pulls) = (workers.each(|| Ok(a.rows.diagonal()?.to_vec()?))?, vec![]);
        let (mut pull, mut halo) = (workers.zeros(diagonal.len())?, a.columns.halo(workers)?);
        for component in 0..self.block_size {
            let moved: Vec<_> = self.components.iter().map(|&own| f64::from(own == Some(component))).collect();
            a.multiply(&mut pull, &workers.upload(&moved)?, &mut halo)?;
            pulls.push(workers.each(|| Ok(pull.to_vec()?))?);
        }
        for (row, component) in self.components.iter_mut().enumerate().filter(|(_, component)| component.is_none()) {
            let pull = |component: &usize| -pulls[*component][row] * diagonal[row].signum();
            *component = (0..self.block_size).max_by(|one, other| pull(one).total_cmp(&pull(other)));
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.components.iter().all(Option::is_some)
    }

    /// The translations, and then the rotations.
    pub fn modes(&self) -> Vec<Vec<f64>> {
        let (axes, rows) = (self.points.ncols(), || self.nodes.iter().zip(&self.components));
        let translation = |axis| rows().map(|(_, &component)| f64::from(component == Some(axis))).collect();
        let rotation = |(number, &[from, to]): (usize, &[usize; 2])| {
            let motion = |(&node, &component): (&usize, &Option<usize>)| match component {
                Some(axis) if axis == from => -self.points[[node, to]],
                Some(axis) if axis == to => self.points[[node, from]],
                other => f64::from(other == Some(axes + number)),
            };
            rows().map(motion).collect()
        };
        (0..axes)
            .map(translation)
            .chain(PLANES[if axes == 2 { 2 } else { 0 }..].iter().enumerate().map(rotation))
            .collect()
    }
}
