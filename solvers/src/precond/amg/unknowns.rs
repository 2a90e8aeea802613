//! What the unknowns stand for: their nodes, and the modes that coarse levels must represent.

use super::coarsen::Space;
use super::rigid::Body;
use super::tentative::Vectors;
use crate::linalg::{Csr, DistributedCsr, Shuffle, Workers};
use crate::support::{Result, refuse};
use ndarray::Array2;
use oxsolve_kernels::vector::{copy, fill};
use oxsolve_kernels::{Buffer, Max, Number, Or};

/// The most unknowns of a node, and the most vectors of a near null space.
pub const MAX_MODES: usize = 32;

/// What [`Amg`](super::Amg) is told about the unknowns. The default suits one unknown at each point, as in diffusion.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Unknowns {
    block_size: Option<usize>,
    modes: Given,
}

#[derive(Debug, Clone, Default)]
enum Given {
    #[default]
    Nothing,
    Vectors(Vec<Vec<f64>>),
    Coordinates(Array2<f64>),
}

/// The same on the device, for a rank's rows.
#[derive(Default)]
pub struct Modes {
    /// The unknowns of a whole node, unless that is one.
    pub block_size: Option<usize>,
    /// With a block size, a number for each row that tells its node from the others.
    nodes: Option<Buffer<usize>>,
    /// None stands for one that is constant.
    vectors: Vec<Buffer<f64>>,
}

impl Unknowns {
    /// Each node of the mesh has so many consecutive unknowns, as three displacements are. They are coarsened together.
    pub fn block_size(self, block_size: usize) -> Self {
        Self { block_size: Some(block_size), ..self }
    }

    /// This rank's rows of the vectors that the matrix would annihilate without its boundary conditions. In elasticity
    /// they are the rigid-body modes. By default each unknown of a node has one, which is constant.
    pub fn near_nullspace(self, vectors: Vec<Vec<f64>>) -> Self {
        Self { modes: Given::Vectors(vectors), ..self }
    }

    /// A row for each node of a structure, from which the rigid-body modes are made. Every rank gives all of them.
    ///
    /// A node's unknowns are its displacements, and then any rotations. If some have been removed from the system, give
    /// a row for each unknown that is left, with the coordinates of its node.
    pub fn coordinates(self, nodes: Array2<f64>) -> Self {
        Self { modes: Given::Coordinates(nodes), ..self }
    }

    /// With this block size, unless it has one or gets one from its coordinates.
    pub(crate) fn or_block_size(self, found: usize) -> Self {
        if matches!(self.modes, Given::Coordinates(_)) {
            self
        } else {
            Self { block_size: self.block_size.or(Some(found)), ..self }
        }
    }

    fn check(&self, own_rows: usize, all_rows: usize) -> Result<()> {
        let size = self.block_size.unwrap_or(1);
        if !(1..=MAX_MODES).contains(&size) || !all_rows.is_multiple_of(size) {
            let cure = format!("give the unknowns of a node: a divisor of the {all_rows} rows, up to {MAX_MODES}");
            refuse!("block_size", "it cannot be {size}; {cure}");
        }
        let Given::Vectors(vectors) = &self.modes else { return Ok(()) };
        if !(1..=MAX_MODES).contains(&vectors.len()) {
            refuse!("near_nullspace", "it has {} vectors; give 1 to {MAX_MODES}", vectors.len());
        } else if let Some(rows) = vectors.iter().map(Vec::len).find(|&rows| rows != own_rows) {
            refuse!("near_nullspace", "a vector has {rows} rows, and the matrix {own_rows}; make them agree");
        } else if !vectors.iter().flatten().all(|value| value.is_finite()) {
            refuse!("near_nullspace", "a value is not finite; make them all finite");
        }
        Ok(())
    }

    /// For the rows of `a`, in the user's order. If one rank is refused, all are.
    pub(crate) fn upload(self, a: &DistributedCsr, workers: &Workers) -> Result<Modes> {
        let (rows, total, ranks) = (a.columns.own.clone(), a.columns.total(), &workers.ranks);
        workers.each(|| self.check(rows.len(), total))?;
        let (size, is_users) = (self.block_size.unwrap_or(1), matches!(self.modes, Given::Vectors(_)));
        let blocks = || rows.clone().map(|row| row / size).take_while(|_| size > 1).collect();
        let constant = |unknown| rows.clone().map(|row| f64::from(row % size == unknown)).collect();
        let (size, nodes, given): (_, Vec<_>, _) = match self.modes {
            Given::Nothing if size == 1 => return Ok(Modes::default()),
            Given::Nothing => (size, blocks(), (0..size).map(constant).collect()),
            Given::Vectors(vectors) => (size, blocks(), vectors),
            Given::Coordinates(coordinates) => {
                let mut body = workers.each(|| Body::new(&coordinates, rows.clone(), total))?;
                if let Some(size) = self.block_size.filter(|&size| size != body.block_size) {
                    let found = body.block_size;
                    refuse!(
                        "block_size",
                        "it is {size}, but the coordinates give a node {found} unknowns; leave it out"
                    );
                } else if ranks.reduce::<Or>(!body.is_complete())? {
                    body.complete(a, workers)?;
                }
                let modes = body.modes();
                (body.block_size, body.nodes, modes)
            }
        };
        if ranks.gather(given.len())?.iter().any(|&count| count != given.len()) {
            refuse!("near_nullspace", "the ranks have different numbers of vectors; give each its rows of all");
        }
        let mut vectors = vec![];
        for (number, mut mode) in (1..).zip(given) {
            let largest = ranks.reduce::<Max<f64>>(mode.iter().fold(0.0, |largest, value| value.abs().max(largest)))?;
            if largest > 0.0 {
                // Its squares must neither overflow nor vanish.
                mode.iter_mut().for_each(|value| *value /= largest);
                vectors.push(workers.upload(&mode)?);
            } else if is_users && total > 0 {
                refuse!("near_nullspace", "vector {number} is zero; leave it out");
            }
        }
        let nodes = (size > 1).then(|| workers.upload(&nodes)).transpose()?;
        Ok(Modes { block_size: Some(size).filter(|&size| size > 1), nodes, vectors })
    }
}

impl Modes {
    pub fn shuffled(self, shuffle: &Shuffle, workers: &Workers) -> Result<Self> {
        fn moved<E: Number>(vector: Buffer<E>, shuffle: &Shuffle, workers: &Workers) -> Result<Buffer<E>> {
            let mut moved = workers.zeros(shuffle.len())?;
            shuffle.apply(moved.view_mut(), &vector, workers).map(|()| moved)
        }
        let nodes = self.nodes.map(|nodes| moved(nodes, shuffle, workers)).transpose()?;
        let vectors = self.vectors.into_iter().map(|vector| moved(vector, shuffle, workers)).collect::<Result<_>>()?;
        Ok(Self { nodes, vectors, ..self })
    }

    /// That of the finest level. A node whose rows lie apart, as on two ranks, becomes several.
    pub(super) fn space(&self, rows: usize, workers: &Workers) -> Result<Space> {
        let (queue, count) = (&workers.queue, self.vectors.len().max(1));
        let runs = |nodes: &Buffer<usize>| {
            let mut offsets = vec![0];
            nodes
                .to_vec()?
                .chunk_by(PartialEq::eq)
                .for_each(|run| offsets.push(offsets[offsets.len() - 1] + run.len()));
            Csr::of_runs(queue.upload(&offsets)?, rows)
        };
        workers.each(|| {
            let mut values = queue.zeros(count * rows)?;
            queue.launch(rows, fill(&mut values, 1.0))?;
            for (number, vector) in self.vectors.iter().enumerate() {
                queue.launch(rows, copy(values.view_mut().slice(number * rows..count * rows)?, vector))?;
            }
            Ok(Space { nodes: self.nodes.as_ref().map(runs).transpose()?, modes: Vectors { values, count } })
        })
    }
}
