//! Putting a problem on the device: its source, its edges, and the links between its cells.

use super::cells::Cell;
use super::links::{Stored, beside};
use super::problem::{Contact, sides};
use super::scheme::Scheme;
use super::{Edge, Fill, Problem};
use crate::support::{Data, Result, upload};
use oxsolve_kernels::comm::{Domain, Halo, Halos};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Boundary, Buffer, Bytes, Field, Near, Queue, Real, Region, View, device, kernel};

/// The mark of what lies beyond an edge of the grid.
const OUTSIDE: f64 = -1.0;

/// The mark of the cells whose temperature a region holds. Those that are solved for have zero.
pub fn mark(region: usize) -> f64 {
    region as f64 + 1.0
}

/// What the source adds to each point in one sweep.
pub enum Heating<T, const D: usize> {
    /// One row stands for all.
    Uniform(Buffer<T>),
    Varying(Field<T, D>),
}

impl<T: Real, const D: usize> Heating<T, D> {
    pub fn new(queue: &Queue, scheme: &Scheme<D>, block: Region<D>) -> Result<Self> {
        let problem = scheme.problem;
        let scaled = |source: f64| scheme.gain * (source - scheme.offset);
        if let Some(source) = problem.uniform_source() {
            let mut row = queue.zeros(block.shape()[D - 1])?;
            if scaled(source).to_bits() != 0 {
                queue.launch(row.len(), fill(&mut row, T::of(scaled(source))))?;
            }
            return Ok(Self::Uniform(row));
        }
        // The halo gives it the strides of the temperature, so that a sweep computes one offset for both.
        let mut field = Field::zeros(queue, block.shape(), 1)?.named("source");
        upload(field.view_mut(), block, |chunk| {
            let mut sources = problem.source.read("source", problem.size, chunk)?;
            if problem.has_power() {
                for (source, cell) in sources.iter_mut().zip(problem.cells(chunk)?) {
                    *source += cell.owner.map_or(0.0, |owner| scheme.densities[owner as usize]);
                }
            }
            Ok(sources.into_iter().map(scaled).collect())
        })?;
        Ok(Self::Varying(field))
    }

    pub fn bytes_needed(problem: &Problem<D>, block: [usize; D]) -> Bytes {
        match problem.uniform_source() {
            Some(_) => Buffer::<T>::bytes_needed([block[D - 1]], 0),
            None => Field::<T, D>::bytes_needed(block, 1),
        }
    }

    pub fn view(&self, block: [usize; D]) -> Result<View<'_, T, D>> {
        match self {
            Self::Uniform(row) => Ok(row.view().broadcast(block)?),
            Self::Varying(field) => Ok(field.view()),
        }
    }
}

/// The halo on one side of a block, in a view that includes it.
fn halo_layer<const D: usize>(block: [usize; D], axis: usize, side: usize) -> Region<D> {
    let index = side * (block[axis] + 1);
    Region::new([1; D], block).along(axis, index..index + 1)
}

impl<const D: usize> Problem<'_, D> {
    /// Writes the temperatures beyond the edges that this rank's block touches into the halo of a new field.
    pub(super) fn write_edges<T: Real>(&self, field: &mut Field<T, D>, domain: &Domain<D>) -> Result<()> {
        let block = domain.block();
        for (axis, side) in sides::<D>().filter(|&(axis, side)| domain.touches(axis)[side]) {
            let ghosts = field.view_mut().with_halo().slice(halo_layer(block.shape(), axis, side))?;
            let (name, face, part) = (Self::edge_names()[axis][side], self.face(axis), block.along(axis, 0..1));
            match self.edges[axis][side] {
                Edge::Fixed(ref data) | Edge::Face(ref data) if data.is_zeroes() => {}
                Edge::Fixed(ref data) | Edge::Face(ref data) => data.write(ghosts, name, face, part)?,
                Edge::Convective { ambient, .. } => Data::from(ambient).write(ghosts, name, face, part)?,
                Edge::Ramp { from, to } => upload(ghosts, part, |chunk| {
                    let rise = |point: [usize; D]| {
                        let along = (0..D).filter(|&other| other != axis);
                        along.fold(to - from, |rise, other| rise / self.size[other] as f64 * (point[other] + 1) as f64)
                    };
                    Ok(chunk.chunks(1).map(|point| from + rise(point.start())).collect())
                })?,
                Edge::Insulated | Edge::Periodic | Edge::Flux(_) => {}
            }
        }
        Ok(())
    }
}

/// From a cell's centre to a face, in spacings of the best conductor. A negative `resistivity` is that of a film.
#[device]
fn resistance(resistivity: f64, spacing: f64) -> f64 {
    if resistivity < 0.0 { -resistivity / spacing } else { 0.5 * resistivity }
}

/// Two resistances in series, which makes the harmonic mean of the conductivities.
#[kernel]
fn link_cells<T: Real>(link: &mut T, low: &f64, high: &f64, low_mark: &T, high_mark: &T, spacing: f64, weight: f64) {
    let is_idle = *low_mark != T::of(0.0) && *high_mark != T::of(0.0);
    *link = T::of(if is_idle { 0.0 } else { weight / (resistance(*low, spacing) + resistance(*high, spacing)) });
}

/// Parts a cell's links along `axis` into the one to the next free cell, and those to fixed temperatures.
#[kernel]
pub fn part_links<T: Real, const D: usize>(
    link: &mut f32,
    sink: &mut f32,
    links: Near<T, D, 1>,
    marks: Near<T, D, 1>,
    axis: usize,
) {
    let (mut kept, mut lost) = (T::of(0.0), T::of(0.0));
    for each in 0..D {
        if each == axis && marks[[0; D]] == T::of(0.0) {
            kept = if beside(marks, each, 1) == T::of(0.0) { links[[0; D]] } else { T::of(0.0) };
            lost = links[[0; D]] - kept
                + if beside(marks, each, -1) == T::of(0.0) { T::of(0.0) } else { beside(links, each, -1) };
        }
    }
    *link = kept as f32;
    *sink = lost as f32;
}

impl<const D: usize> Scheme<'_, D> {
    /// The stored links, and the resistivity of each cell as a multiple of the least.
    pub fn assemble<T: Real>(&self, queue: &Queue, domain: &Domain<D>) -> Result<(Stored<T, D>, Field<f64, D>)> {
        let (shape, ranks) = (domain.block().shape(), domain.communicator());
        let (resistivity, marks, mut halos) = ranks.agree(self.lay_out(queue, domain))?;
        halos.exchange()?;
        let link = |axis: usize| -> Result<_> {
            let mut links = Field::zeros(queue, shape, 1)?.named("conductances");
            let [low, high] =
                [0, 1].map(|first| Region::new([1; D], shape).along(axis, first..first + shape[axis] + 1));
            let call = link_cells(
                links.view_mut().with_halo().slice(low)?,
                resistivity.view().with_halo().slice(low)?,
                resistivity.view().with_halo().slice(high)?,
                marks.view().with_halo().slice(low)?,
                marks.view().with_halo().slice(high)?,
                self.problem.spacing[axis],
                self.weights[axis],
            );
            queue.launch(low.shape(), call)?;
            Ok(links)
        };
        let links = ranks.agree((0..D).map(link).collect())?;
        Ok((Stored { links, cells: marks }, resistivity))
    }

    /// The resistivity and the marks, and the exchange that completes their halos.
    fn lay_out<T: Real>(&self, queue: &Queue, domain: &Domain<D>) -> Result<(Field<f64, D>, Field<T, D>, Halos)> {
        let (problem, block) = (self.problem, domain.block());
        let (mut resistivity, mut marks) =
            (Field::zeros(queue, block.shape(), 1)?, Field::zeros(queue, block.shape(), 1)?);
        let resistivity_of = |cell: &Cell| match problem.fill_of(cell) {
            Fill::Fluid { h, .. } => -self.counts.conductivity / h,
            _ => self.counts.conductivity / cell.conductivity,
        };
        let mark_of =
            |cell: &Cell| problem.fill_of(cell).held_at().and(cell.owner).map_or(0.0, |owner| mark(owner as usize));
        upload(resistivity.view_mut(), block, |chunk| Ok(problem.cells(chunk)?.iter().map(resistivity_of).collect()))?;
        if problem.regions.iter().any(|region| region.fill.held_at().is_some()) {
            upload(marks.view_mut(), block, |chunk| Ok(problem.cells(chunk)?.iter().map(mark_of).collect()))?;
        }
        let mut boundaries = problem.wrapping();
        for (axis, side) in sides::<D>() {
            let beyond = match problem.contact(axis, side) {
                Contact::Wrapped => continue,
                Contact::Bare => {
                    boundaries[axis][side] = Boundary::Mirror;
                    0.0
                }
                Contact::Film(resistance) => -self.counts.conductivity * resistance,
            };
            let ghosts = halo_layer(block.shape(), axis, side);
            queue.launch(ghosts.shape(), fill(resistivity.view_mut().with_halo().slice(ghosts)?, beyond))?;
            queue.launch(ghosts.shape(), fill(marks.view_mut().with_halo().slice(ghosts)?, T::of(OUTSIDE)))?;
        }
        let halos =
            Halos::new(domain, &[Halo::of(&mut resistivity, boundaries), Halo::of(&mut marks, problem.wrapping())])?;
        Ok((resistivity, marks.named("regions"), halos))
    }
}
