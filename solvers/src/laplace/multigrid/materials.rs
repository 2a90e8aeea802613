//! Coarsening stored links, on the device.
//!
//! A coarse link is the sum of the fine ones across its face, weakened by the longer distance that it spans. A link to a
//! fixed temperature, a sink, is put in series with the way from its cell to the parent's centre of conductivity.

use super::grid::{Grid, Pairing};
use super::transfer::{children_end, of_parent, parent, sum_children};
use crate::laplace::equations::Equations;
use crate::laplace::links::{Line, along, beside, width};
use crate::support::{Result, add_to};
use oxsolve_kernels::{Field, Index, Near, Real, Table, kernel};

/// The least of a sink that one coarsening leaves. A poor conductor beside the sink must not hide it.
const LEAST_KEPT: f32 = 1.0 / 3.0;

/// What the next level is made from.
pub struct Materials<const D: usize> {
    links: [Field<f32, D>; D],
    /// Those across the faces of each axis.
    sinks: [Field<f32, D>; D],
    /// The sum of the conductivities of the finest free cells in each cell.
    masses: Field<f32, D>,
    /// In time, what each cell's capacity adds to its sinks.
    storage: Option<Field<f32, D>>,
}

/// One level's links to the next cell along each axis, and each cell's conductance to the ground.
pub type StoredLevel<const D: usize> = ([Field<f32, D>; D], Field<f32, D>);

/// Parts a cell's links into those to other cells, and the sinks across the faces of each axis. Its tie is shared among the
/// faces that have no link. `ends` are the cells beside an edge, and `inner` the links of the best conductor.
#[kernel]
fn part_links<T: Real, const D: usize>(
    links: [&mut f32; D],
    sinks: [&mut f32; D],
    mass: &mut f32,
    stored: [Near<T, D, 1>; D],
    tie: &T,
    ends: [[usize; 2]; D],
    inner: [f32; D],
    at: Index<D>,
) {
    let (mut gaps, mut all_gaps, mut best) = ([0.0; D], 0.0, 0.0_f32);
    for axis in 0..D {
        let (low, high) = (beside(stored[axis], axis, -1) as f32, stored[axis][[0; D]] as f32);
        let (is_first, is_last) = (at[axis] == ends[axis][0], at[axis] == ends[axis][1]);
        *links[axis] = if is_last { 0.0 } else { high };
        *sinks[axis] = if is_first { low } else { 0.0 } + if is_last { high } else { 0.0 };
        gaps[axis] =
            1e-3 + if low == 0.0 && !is_first { 1.0 } else { 0.0 } + if high == 0.0 && !is_last { 1.0 } else { 0.0 };
        all_gaps += gaps[axis];
        let [low, high] = [if is_first { 0.5 * low } else { low }, if is_last { 0.5 * high } else { high }];
        best = best.max(low.max(high).max(*tie as f32 / (2 * D) as f32) / inner[axis]);
    }
    for axis in 0..D {
        *sinks[axis] += *tie as f32 * gaps[axis] / all_gaps;
    }
    *mass = best;
}

#[kernel]
fn scale_down<T: Real>(to: &mut f32, from: &T, factor: f64) {
    *to = (factor * *from as f64) as f32;
}

/// What a link adds to its parent's, and a mass to its parent's moment.
#[kernel]
fn share_out<const D: usize>(
    crossing: &mut f32,
    moment: &mut f32,
    link: &f32,
    mass: &f32,
    nearness: [Line<f32>; 2],
    pairing: Pairing,
    axis: usize,
    at: Index<D>,
) {
    let (child, above) = (at[axis], parent(pairing, at[axis]));
    let crosses = child + 1 == children_end(pairing, above) && *link > 0.0;
    *crossing = if crosses { *link * (along(nearness[1], above)[1] / along(nearness[0], child)[1]) } else { 0.0 };
    *moment = *mass * ((child - (above << pairing.shift)) as f32 + 0.5 * width(nearness[0], child));
}

#[kernel]
fn lengthen_sinks<const D: usize>(
    sink: &mut f32,
    mass: &f32,
    masses: Table<f32>,
    moments: Table<f32>,
    line: Line<f32>,
    pairings: [Pairing; D],
    strength: f32,
    axis: usize,
    at: Index<D>,
) {
    if *sink > 0.0 && pairings[axis].shift == 1 {
        let (child, own_width) = (at[axis], width(line, at[axis]));
        let position = (child - 2 * parent(pairings[axis], child)) as f32 + 0.5 * own_width;
        let distance = (position - of_parent(moments, pairings, at) / of_parent(masses, pairings, at)).abs();
        *sink *= (1.0 / (1.0 + *sink * distance * own_width / (*mass * strength))).max(LEAST_KEPT);
    }
}

impl<const D: usize> Materials<D> {
    /// From the problem's own grid, if its links are stored. The capacities are multiplied by `shift`.
    pub fn finest<T: Real>(grid: &Grid<D>, equations: &Equations<T, D>, shift: f64) -> Result<Option<Self>> {
        let (Some(stored), [_, tie, _, capacity, _]) = (equations.links.fields(), equations.terms()?) else {
            return Ok(None);
        };
        let mut materials = Self::zeros(grid, shift > 0.0)?;
        let (Self { links, sinks, masses, storage }, inner) =
            (&mut materials, equations.links.lines.map(|line| line.inner as f32));
        grid.queue.launch(
            grid.domain.interior(),
            part_links(links, sinks, masses, stored, tie, equations.outer_ends(), inner),
        )?;
        storage
            .iter_mut()
            .try_for_each(|storage| grid.queue.launch(grid.shape(), scale_down(storage, &capacity, shift)))?;
        Ok(Some(materials))
    }

    fn zeros(grid: &Grid<D>, has_storage: bool) -> Result<Self> {
        let fields = || {
            Result::<_>::Ok((0..D).map(|_| grid.field()).collect::<Result<Vec<_>>>()?.try_into().expect("there are D"))
        };
        Ok(Self {
            links: fields()?,
            sinks: fields()?,
            masses: grid.field()?,
            storage: has_storage.then(|| grid.field()).transpose()?,
        })
    }

    /// The links of this level, and the materials of the next one, if there is one.
    pub fn coarsen(mut self, grid: &Grid<D>, next: Option<&Grid<D>>) -> Result<(StoredLevel<D>, Option<Self>)> {
        let mut cells = self.storage.as_ref().map_or_else(|| grid.field(), |storage| Ok(storage.try_clone()?))?;
        for (link, sink) in self.links.iter_mut().zip(&self.sinks) {
            grid.halos(link)?.exchange()?;
            grid.queue.launch(grid.shape(), add_to(&mut cells, sink))?;
        }
        let coarse = next.map(|next| self.sum(grid, next)).transpose()?;
        Ok(((self.links, cells), coarse))
    }

    fn sum(&mut self, grid: &Grid<D>, next: &Grid<D>) -> Result<Self> {
        let (queue, mut crossings, mut moments) = (&grid.queue, grid.field()?, grid.field()?);
        let (mut coarse, mut coarse_moments) = (Self::zeros(next, self.storage.is_some())?, next.field()?);
        let pairings = grid.pairings(next, &self.masses, &coarse.masses);
        let sum = |coarse: &mut Field<f32, D>, fine: &Field<f32, D>| {
            queue.launch(next.shape(), sum_children(coarse, fine.flat(), pairings))
        };
        sum(&mut coarse.masses, &self.masses)?;
        coarse.storage.iter_mut().zip(&self.storage).try_for_each(|(coarse, fine)| sum(coarse, fine))?;
        for (axis, (link, sink)) in self.links.iter().zip(&mut self.sinks).enumerate() {
            let (nearness, strength) = ([grid, next].map(|grid| grid.nearness(axis)), grid.strength(axis) as f32);
            let call = share_out::<D>(&mut crossings, &mut moments, link, &self.masses, nearness, pairings[axis], axis);
            queue.launch(grid.shape(), call)?;
            sum(&mut coarse_moments, &moments)?;
            let (masses, moments) = (coarse.masses.flat(), &coarse_moments);
            let call =
                lengthen_sinks(&mut *sink, &self.masses, masses, moments.flat(), nearness[0], pairings, strength, axis);
            queue.launch(grid.shape(), call)?;
            sum(&mut coarse.links[axis], &crossings)?;
            sum(&mut coarse.sinks[axis], sink)?;
        }
        Ok(coarse)
    }
}
