//! From one level's matrix to its prolongator.

use super::aggregate::memberships;
use super::spectrum::Scaling;
use super::strength::Connections;
use super::tentative::{Tentative, Vectors};
use crate::Result;
use crate::linalg::{Columns, Csr, DistributedCsr, Workers, element};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Atomic, Index, Row, Sum, Table, kernel};

/// A level that keeps more than this share of its nodes is not worth having.
const STALLED: f64 = 0.9;
const RELAXATIONS: usize = 2;
/// Of the prolongator's Jacobi step, times the row's radius. That overrates the spectrum, so this is more than the usual 4/3.
const DAMPING: f64 = 1.5;
/// It does so all the more where nodes have several unknowns.
const BLOCK_DAMPING: f64 = 2.0;
/// A weak entry stays where it is if the mode is this many times larger there, which would swamp the diagonal.
const MOST_MOVED: f64 = 4.0;

/// What coarsening knows of a level beside its matrix.
pub struct Space {
    /// A row for each node with the numbers of its rows, unless each has one.
    pub nodes: Option<Csr>,
    /// The vectors that the matrix nearly annihilates, which the coarse levels must represent.
    pub modes: Vectors,
}

#[kernel]
fn relax_mode(
    relaxed: &mut f64,
    own: &f64,
    diagonal: &f64,
    columns: Row<u32>,
    values: Row<f64>,
    mode: Table<f64>,
    ghosts: Table<f64>,
    radius: &f64,
) {
    *relaxed = *own - values.sum(|j| values[j] * element(mode, ghosts, columns[j])) / (*radius * *diagonal);
}

/// The matrix of a step of damped Jacobi, `I − ω D⁻¹A`. If there are `strengths` for its entries, the weak ones are moved
/// to the diagonal in such a way that the step does the same to the mode. That keeps the coarse matrices sparse.
#[kernel]
fn write_jacobi_step(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    diagonal: &f64,
    columns: Row<u32>,
    values: Row<f64>,
    strengths: Table<f32>,
    filters: bool,
    mode: Table<f64>,
    ghost_mode: Table<f64>,
    scales: Table<f64>,
    ghost_scales: Table<f64>,
    radius: &f64,
    damping: f64,
    at: Index,
) {
    let (row, weight) = (at[0], if *diagonal == 0.0 { 0.0 } else { -damping / (*radius * *diagonal) });
    for (place, (&column, value)) in columns.iter().zip(values).enumerate() {
        let (mut to, mut entry) = (column, weight * value);
        if column as usize == row {
            entry += 1.0;
        } else if value == 0.0 {
            to = row as u32;
        } else if filters && strengths[*start + place] == 0.0 {
            let there = element(mode, ghost_mode, column);
            if (there * scales[row]).abs() < MOST_MOVED * (mode[row] * element(scales, ghost_scales, column)).abs() {
                (to, entry) = (row as u32, entry * there / mode[row]);
            }
        }
        to_columns.store(*start + place, to);
        to_values.store(*start + place, entry);
    }
}

impl Space {
    pub fn node_count(&self) -> usize {
        self.nodes.as_ref().map_or(self.modes.values.len() / self.modes.count, Csr::rows)
    }

    /// Smooths modes that are only a guess, as the user's are near a boundary.
    pub fn relax(
        &mut self,
        a: &DistributedCsr,
        Scaling { radii, diagonal, .. }: &Scaling,
        workers: &Workers,
    ) -> Result<()> {
        let (queue, rows) = (&workers.queue, a.rows.rows());
        let (mut halo, mut relaxed) = (a.columns.halo(workers)?, workers.zeros(rows)?);
        for first in (0..self.modes.count * RELAXATIONS).map(|step| step / RELAXATIONS * rows) {
            let mut mode = self.modes.values.view_mut().slice(first..first + rows)?;
            let (columns, values, ghosts) = (a.rows.row_columns(), a.rows.row_values(), halo.of(&mode)?);
            queue.launch(rows, relax_mode(&mut relaxed, &mode, diagonal, columns, values, &mode, ghosts, radii))?;
            queue.launch(rows, copy(&mut mode, &relaxed))?;
        }
        Ok(())
    }

    /// The smoothed prolongator and the coarse space, unless there is no coarser level to be had.
    pub fn coarsened(
        self,
        a: &DistributedCsr,
        scaling: &Scaling,
        workers: &Workers,
    ) -> Result<Option<(DistributedCsr, Self)>> {
        let (queue, rows) = (&workers.queue, a.rows.rows());
        let (connections, tentative) = workers.each(|| {
            let node_of = self.nodes.as_ref().map(Csr::transposed).transpose()?;
            let connections =
                Connections::new(&a.rows, scaling, self.nodes.as_ref().zip(node_of.as_ref()).map(Into::into))?;
            let mut memberships = memberships(&connections)?;
            if let Some(node_of) = node_of {
                memberships = node_of.times(&memberships, None)?;
            }
            Ok((connections, Tentative::new(&memberships, &self.modes)?))
        })?;
        let Tentative { prolongator, nodes, modes } = tentative;
        let counts = [self.node_count(), nodes.len() - 1, prolongator.width];
        let [fine, coarse, unknowns] = workers.ranks.reduce::<Sum<[usize; 3]>>(counts)?;
        if unknowns == 0 || coarse as f64 > STALLED * fine as f64 {
            return Ok(None);
        }

        let mode = self.modes.values.view().slice(0..rows)?;
        let ghost_mode = a.columns.ghosts_of(&mode, workers)?;
        let step = workers.each(|| {
            let (mut columns, mut values) = Csr::room_for(queue, a.rows.entries())?;
            let call = write_jacobi_step(
                &mut columns,
                &mut values,
                &*a.rows.offsets,
                &scaling.diagonal,
                a.rows.row_columns(),
                a.rows.row_values(),
                &connections.strengths,
                self.nodes.is_none() && modes.count == 1,
                &mode,
                &ghost_mode,
                &scaling.scales,
                &scaling.ghost_scales,
                &scaling.radii,
                if self.nodes.is_some() { BLOCK_DAMPING } else { DAMPING },
            );
            queue.launch(rows, call)?;
            Ok(a.with_rows(Csr { columns: columns.into(), values: values.into(), ..a.rows.clone() }))
        })?;
        drop(connections);
        let nodes = workers.each(|| (modes.count > 1).then(|| Csr::of_runs(nodes, prolongator.width)).transpose())?;
        let tentative =
            DistributedCsr { columns: Columns::without_ghosts(prolongator.width, workers)?, rows: prolongator };
        Ok(Some((step.times(&tentative, workers)?.pruned(workers)?, Self { nodes, modes })))
    }

    /// The parts of all ranks that name the same `leader`, on that rank; or with none, the whole on every rank. This
    /// rank's rows start at `first` there.
    pub fn joined(&self, first: usize, leader: Option<usize>, workers: &Workers) -> Result<Self> {
        let (own, count, mut modes) = (workers.each(|| Ok(self.modes.values.to_vec()?))?, self.modes.count, vec![]);
        for mode in 0..count {
            modes.extend(workers.joined(&own[mode * own.len() / count..][..own.len() / count], leader)?);
        }
        let join_nodes = |nodes: &Csr| {
            let ends: Vec<_> =
                workers.each(|| Ok(nodes.offsets.to_vec()?))?[1..].iter().map(|end| first + end).collect();
            let offsets = workers.upload(&[vec![0], workers.joined(&ends, leader)?].concat())?;
            workers.each(|| Csr::of_runs(offsets, modes.len() / count))
        };
        let nodes = self.nodes.as_ref().map(join_nodes).transpose()?;
        Ok(Self { nodes, modes: Vectors { values: workers.upload(&modes)?, count } })
    }
}
