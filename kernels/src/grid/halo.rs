//! What fills a field's halo: the grid's edges, and the blocks of other ranks.

use super::wall::{Negator, WallKernel};
use super::{Domain, Wall};
use crate::array::{Field, copier};
use crate::base::{Boundary, Region, Result, SignedRegion, invalid, own_axes, three_axes};
use crate::lang::Plain;
use crate::launch::{Copier, Launch};
use crate::memory::RawView;
use std::any::{TypeId, type_name};
use std::array::from_fn;

/// A field's halo and what lies beyond the grid's edges, for [`Halos`](super::Halos).
pub struct Halo<const D: usize> {
    pub(crate) field: RawView,
    pub(super) copier: Copier,
    pub(crate) boundaries: [[Boundary; 2]; D],
    /// What takes the place of the copy at some of the mirrored ends.
    kernels: [[Option<WallKernel>; 2]; D],
    element: Element,
}

/// What is left of the elements' type.
struct Element {
    id: TypeId,
    name: &'static str,
    is_pod: bool,
}

/// The points that go to the rank in one direction, and those that come from it.
pub struct Crossing {
    pub rank: usize,
    pub rim: SignedRegion,
    pub ghosts: SignedRegion,
}

impl<const D: usize> Halo<D> {
    /// `boundaries` has a [`Boundary`] or a [`Wall`] for the low and the high end of each axis.
    ///
    /// Ranks exchange the elements as bytes, so on several they may have no `bool` and no padding.
    pub fn of<T: Plain>(field: &mut Field<T, D>, boundaries: [[impl Into<Wall<T, D>>; 2]; D]) -> Self {
        let walls: [[Wall<T, D>; 2]; D] = boundaries.map(|ends| ends.map(Into::into));
        Self {
            field: field.raw.clone(),
            copier: copier::<T>,
            boundaries: walls.each_ref().map(|ends| ends.each_ref().map(|wall| wall.boundary)),
            kernels: walls.map(|ends| ends.map(|wall| wall.kernel)),
            element: Element { id: TypeId::of::<T>(), name: type_name::<T>(), is_pod: T::IS_POD },
        }
    }

    pub(crate) fn check(&self, domain: &Domain<D>) -> Result<()> {
        let (shape, block, halo) = (&self.field.shape[3 - D..], domain.block().shape(), self.field.halo);
        if shape != block {
            invalid!("the field has the shape {shape:?}, but this rank's block is {block:?}; make them agree");
        }
        domain.check_sendable(self.element.name, self.element.is_pod)?;
        if self.boundaries.as_flattened().contains(&Boundary::Odd) {
            self.negator()?;
        }
        let partition = domain.partition();
        let thinnest = partition.block(domain.communicator().size() - 1).shape();
        for (axis, &[low, high]) in self.boundaries.iter().enumerate() {
            if (low == Boundary::Periodic) != (high == Boundary::Periodic) {
                invalid!("axis {axis} is periodic at one end only; make both ends periodic, or neither");
            }
            let copied = [low, high] != [Boundary::Fixed; 2] || partition.ranks_per_axis()[axis] > 1;
            if copied && thinnest[axis] < halo {
                invalid!(
                    "a block {} points thick along axis {axis} is thinner than its halo of {halo}; use a larger grid \
                     or fewer ranks, or tell `Split::halo` the width",
                    thinnest[axis]
                );
            }
        }
        Ok(())
    }

    pub(crate) fn negator(&self) -> Result<Negator> {
        let Element { id, name, .. } = self.element;
        let Some(negator) = Negator::of(id) else {
            invalid!(
                "`Boundary::Odd` negates `f32`, `f64`, `i32` and `i64`, but not `{name}`; write a kernel that \
                 changes the signs, and pass it to `Wall::new`"
            );
        };
        Ok(negator)
    }

    /// Whether a user's kernel computes some ghost values.
    pub(crate) fn has_kernels(&self) -> bool {
        self.kernels.as_flattened().iter().any(Option::is_some)
    }

    /// Where each end takes its values from, whatever their sign.
    pub(crate) fn sources(&self) -> [[Boundary; 2]; D] {
        self.boundaries.map(|ends| ends.map(|end| if end == Boundary::Odd { Boundary::Mirror } else { end }))
    }

    fn describe(&self) -> String {
        let end = |axis: usize, side: usize| match self.kernels[axis][side] {
            Some(_) => "Wall".to_owned(),
            None => format!("{:?}", self.boundaries[axis][side]),
        };
        let axes: Vec<_> = (0..D).map(|axis| format!("[{}, {}]", end(axis, 0), end(axis, 1))).collect();
        format!("[{}] and a halo of {} x {} bytes", axes.join(", "), self.field.halo, self.field.element_bytes)
    }

    /// The launches that refill the parts of the halo that this rank can fill alone. Each takes the other
    /// axes' halos along, which leaves the right values in edges and corners.
    pub(crate) fn refresh(&self, domain: &Domain<D>) -> Result<Vec<Launch>> {
        let (halo, padded) = (self.field.halo, self.field.grown(self.field.halo));
        let mut ends: Vec<_> = (0..D).rev().flat_map(|axis| [(axis, 0), (axis, 1)]).collect();
        if self.has_kernels() {
            // A kernel may depend on its place. Messages come after it, so a lone rank's periodic copies must too.
            ends.sort_by_key(|&(axis, side)| self.boundaries[axis][side] == Boundary::Periodic);
        }
        let mut launches = vec![];
        for (axis, side) in ends {
            let (touches, along) = (domain.touches(axis), 3 - D + axis);
            // Seen from the high end, the grid looks just as it does from the low end.
            let padded = if side == 0 { padded.clone() } else { padded.clone().reversed(along) };
            let layers = |start: usize| padded.part(Region::from(padded.shape).along(along, start..start + halo));
            launches.push(match (self.boundaries[axis][side], &self.kernels[axis][side]) {
                _ if !touches[side] => continue,
                (_, Some(kernel)) => self.wall_launch(domain, kernel, axis, side)?,
                (Boundary::Mirror, _) => (self.copier)(&layers(0), &layers(halo).reversed(along))?,
                (Boundary::Odd, _) => (self.negator()?.copier)(&layers(0), &layers(halo).reversed(along))?,
                (Boundary::Periodic, _) if touches == [true; 2] => {
                    (self.copier)(&layers(0), &layers(self.field.shape[along]))?
                }
                _ => continue,
            });
        }
        Ok(launches)
    }

    /// The launch of a wall's kernel. It leaves out the corners that are filled later, where it would read stale values.
    fn wall_launch(&self, domain: &Domain<D>, kernel: &WallKernel, axis: usize, side: usize) -> Result<Launch> {
        let (halo, block, along) = (self.field.halo as isize, domain.block(), 3 - D + axis);
        let is_filled = |other: usize, side: usize| match self.boundaries[other][side] {
            Boundary::Fixed => true,
            Boundary::Periodic => false,
            _ => other > axis,
        };
        let filled = SignedRegion(from_fn(|other| {
            let Some(other) = (other + D).checked_sub(3) else { return 0..1 };
            let touches = domain.touches(other);
            let [low, high] = [0, 1].map(|side| if touches[side] && is_filled(other, side) { halo } else { 0 });
            -low..block.shape()[other] as isize + high
        }));
        let edge = if side == 0 { 0 } else { block.shape()[axis] as isize };
        let [below, above] = [edge - halo..edge, edge..edge + halo].map(|layers| filled.along(along, layers));
        let (ghosts, images) = if side == 0 { (below, above) } else { (above, below) };

        let first: [isize; D] = own_axes(images.start());
        let origin = from_fn(|axis| block.start()[axis].wrapping_add_signed(first[axis]));
        let region = Region::<D>::from(own_axes::<_, D>(images.shape())).with_origin(origin);
        kernel.launch(region, self.field.over(&ghosts).reversed(along), self.field.over(&images))
    }

    fn neighbour(&self, domain: &Domain<D>, step: [isize; D]) -> Option<usize> {
        let periodic = self.boundaries.map(|[low, _]| low == Boundary::Periodic);
        domain.partition().neighbour(domain.communicator().rank(), step, periodic)
    }

    /// Whether another rank fills the low and the high halo of each axis.
    pub(crate) fn shared_sides(&self, domain: &Domain<D>) -> [[bool; 2]; D] {
        let step = |axis: usize, by: isize| from_fn(|each| if each == axis { by } else { 0 });
        from_fn(|axis| [-1, 1].map(|by| self.neighbour(domain, step(axis, by)).is_some()))
    }

    /// One for each face, edge and corner that has a rank beyond it, `depth` thick. Reversing the list
    /// puts it in the order of the opposite directions.
    ///
    /// Where no rank lies beyond a side, a crossing takes `edge` points of that side's halo along. So after a refresh, one round
    /// of messages fills every corner.
    pub(super) fn crossings(&self, domain: &Domain<D>, depth: usize, edge: usize) -> Vec<Crossing> {
        let (own, depth) = (self.surroundings(domain, 0, edge), depth as isize);
        let points = |step: [isize; D], inward: isize| {
            let step = three_axes(step, 0);
            SignedRegion(from_fn(|axis| {
                let (start, end) = (own.0[axis].start, own.0[axis].end);
                match step[axis] {
                    -1 => start + inward - depth..start + inward,
                    1 => end - inward..end - inward + depth,
                    _ => start..end,
                }
            }))
        };
        let steps = Region::from([3; D]).chunks(1).map(|corner| corner.start().map(|index| index as isize - 1));
        let crossing = |step| {
            let rank = self.neighbour(domain, step)?;
            Some(Crossing { rank, rim: points(step, depth), ghosts: points(step, 0) })
        };
        steps.filter(|&step| depth > 0 && step != [0; D]).filter_map(crossing).collect()
    }

    /// The block, with `depth` more points towards other ranks and `edge` more at its other sides.
    pub(super) fn surroundings(&self, domain: &Domain<D>, depth: usize, edge: usize) -> SignedRegion {
        let (shape, shared) = (domain.block().shape(), self.shared_sides(domain));
        SignedRegion(from_fn(|axis| {
            let Some(axis) = (axis + D).checked_sub(3) else { return 0..1 };
            let [low, high] = shared[axis].map(|is_shared| if is_shared { depth } else { edge } as isize);
            -low..shape[axis] as isize + high
        }))
    }
}

/// Refuses, on every rank, ranks whose messages would not fit each other.
pub fn check_alike<const D: usize>(domain: &Domain<D>, halos: &[Halo<D>]) -> Result<()> {
    let fields: Vec<_> = halos.iter().map(Halo::describe).collect();
    let all =
        domain.communicator().gather_text(&format!("{:?} with {}", domain.partition(), fields.join(", then ")))?;
    if let Some(rank) = all.iter().position(|theirs| *theirs != all[0]) {
        invalid!("rank 0 has {}, but rank {rank} has {}; give every rank the same problem", all[0], all[rank]);
    }
    Ok(())
}
