//! Parts of the solid that voids cut off from every given temperature, and that so have no steady state of their own.

use super::Fill;
use super::edge::wrapping;
use super::equations::Equations;
use super::links::{beside, place};
use super::scheme::{Regime, Scheme, check_balance};
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::{Halo, Halos};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Field, Near, Or, Real, Sum, kernel};
use std::array::from_fn;

/// The bit of a cell that has a way to a given temperature. The lower ones say which of its faces have links.
const REACHED: u8 = 0x80;
/// An island may have this share of all heat, which is what rays can miss of a curved surface.
const NEGLIGIBLE: f64 = 1e-6;

#[kernel]
fn list_ways<T: Real, const D: usize>(ways: &mut u8, known: Near<u8, D, 1>, links: [Near<T, D, 1>; D], tie: &T) {
    *ways = if *tie > T::of(0.0) { REACHED } else { 0 };
    for axis in 0..D {
        for side in 0..2 {
            let mut next = [0; D];
            next[axis] = 2 * side as isize - 1;
            if beside(links[axis], axis, side as isize - 1) > T::of(0.0) {
                *ways |= (1 << (2 * axis + side)) | (known[next] & REACHED);
            }
        }
    }
}

/// Counts the free cells that are not reached, and their heat.
#[kernel]
fn strand<T: Real, const D: usize>(
    links: [&mut T; D],
    mark: &mut u16,
    known: &u8,
    heating: &T,
    void: u16,
    totals: &mut Sum<[f64; 2]>,
) {
    if *mark == 0 && *known & REACHED == 0 {
        for axis in 0..D {
            *links[axis] = T::of(0.0);
        }
        *mark = void;
        totals.add([1.0, (*heating as f64).abs()]);
    }
}

/// Counts the free cells, and adds up their heat with signs and without.
#[kernel]
fn add_free<T: Real>(mark: &u16, heating: &T, totals: &mut Sum<[f64; 3]>) {
    totals.add(if *mark == 0 { [1.0, *heating as f64, (*heating as f64).abs()] } else { [0.0; 3] });
}

impl<T: Real, const D: usize> Equations<T, D> {
    /// Refuses heat that cannot get away, and makes a void of each island.
    pub(super) fn settle_structure(&mut self, scheme: &Scheme<D>) -> Result<()> {
        let void = self.regions.iter().position(|region| region.fill == Fill::Void);
        let is_needed = if scheme.floats { !scheme.knows_balance() } else { void.is_some() };
        let (Some(structure), true) = (&self.structure, is_needed && scheme.regime == Regime::Steady) else {
            return Ok(());
        };
        let (shape, mut own) = (structure.marks.shape(), [0.0; 3]);
        self.queue().launch(shape, add_free(&structure.marks, self.heating.view(shape)?, &mut own))?;
        let [free, net, gross] = self.domain.reduce::<Sum<[f64; 3]>>(own)?;
        self.free_cells = free;
        let Some(void) = void.filter(|_| !scheme.floats) else {
            return check_balance([net, gross].map(|heat| heat / self.unit), scheme.problem.extent().iter().product());
        };
        let (known, queue, mut own) = (self.flood()?, self.queue().clone(), [0.0; 2]);
        if let Some((links, structure)) = self.links.stored.as_mut().zip(self.structure.as_mut()) {
            let heating = self.heating.view(shape)?;
            queue.launch(
                shape,
                strand::<T, D>(links, &mut structure.marks, &known, heating, void as u16 + 1, &mut own),
            )?;
        }
        let [cells, heat] = self.domain.reduce::<Sum<[f64; 2]>>(own)?;
        if heat > NEGLIGIBLE * gross || cells == free {
            refuse!(
                "region",
                "voids cut {cells} cells off from everything that is fixed or cooled, so their temperature has no steady \
                 state; join them to the rest, or cool them"
            );
        }
        (self.free_cells, self.stranded_cells) = (free - cells, cells as u64);
        self.exchange_links()
    }

    /// Finds the cells that have a way to a given temperature. Each round fills what it can of each rank's block.
    fn flood(&self) -> Result<Field<u8, D>> {
        let (queue, shape, links) =
            (self.queue(), self.domain.block().shape(), self.links.fields().expect("they are stored"));
        let field = || self.domain.communicator().agree(Field::<u8, D>::zeros(queue, shape, 1));
        let (mut known, mut ways, padded) = (field()?, field()?, shape.map(|length| length + 2));
        // Beyond an edge, the temperature is given.
        queue.launch(padded, fill(known.view_mut().with_halo(), REACHED))?;
        queue.launch(shape, fill(&mut known, 0))?;
        let mut halos = Halos::new(&self.domain, &[Halo::of(&mut known, wrapping(self.wraps))])?;
        let (strides, mut count) = (from_fn::<_, D, _>(|axis| place(from_fn(|at| usize::from(at == axis)), padded)), 0);
        loop {
            halos.exchange()?;
            let [_, tie, ..] = self.terms()?;
            queue.launch(shape, list_ways(&mut ways, &known, links, tie))?;
            let mut cells = ways.view().with_halo().to_vec()?;
            let mut open: Vec<_> = (0..cells.len()).filter(|&cell| cells[cell] & REACHED != 0).collect();
            let mut reached = open.len();
            while let Some(cell) = open.pop() {
                for face in 0..2 * D {
                    let next =
                        if face % 2 == 0 { cell.wrapping_sub(strides[face / 2]) } else { cell + strides[face / 2] };
                    // The halo's cells have no faces.
                    if cells[cell] >> face & 1 == 1 && (1..REACHED).contains(&cells[next]) {
                        cells[next] |= REACHED;
                        open.push(next);
                        reached += 1;
                    }
                }
            }
            let cells = ndarray::ArrayD::from_shape_vec(&padded[..], cells).expect("there is one for each");
            known.write(&cells.slice_each_axis(|axis| (1..axis.len - 1).into()).iter().copied().collect::<Vec<_>>())?;
            if !self.domain.reduce::<Or>(std::mem::replace(&mut count, reached) < reached)? {
                return Ok(known);
            }
        }
    }
}
