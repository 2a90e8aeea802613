//! The terms of each cell's equation: its heat and capacity, its links, and its ties to given temperatures.

use super::Scene;
use super::cells::{cell_at, layers_at, local_index};
use super::faces::{cells_of_face, face};
use super::inland::inland;
use super::portions::{Portion, core_of, heated_volume, next_portion};
use super::rays::{HIGH, LOW, NOWHERE};
use super::surfaces::{Surface, surface};
use super::tables::{Atlas, Part, dot, holder};
use crate::support::Result;
use oxsolve_kernels::{Atomic, Buffer, Field, Index, Launch, Plain, Real, Region, Table, ViewMut, device, kernel};

/// What is added up over a cell's volume.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u8)]
pub enum Quantity {
    Heat,
    Capacity,
}

/// The flags of a region: a ray has met it, or has found it as a [`Face`](super::rays::Face) says.
const MET: u64 = 1;
pub const CROWDED: u64 = 2;
pub const SHORTED: u64 = 4;

/// What the rays have met.
pub struct Reach {
    /// The bits of the contacts, and then the flags of each region.
    flags: Buffer<u64>,
}

#[device]
#[inline(never)]
fn amount_in(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    local: [usize; 3],
    quantity: Quantity,
    offset: f64,
) -> f64 {
    let (cell, place) = (cell_at(atlas, parts, numbers, lists, local, 0), dot(local, atlas.strides));
    let source = atlas.drive * numbers[atlas.source.start + place * atlas.source.step] - offset;
    let capacity = numbers[atlas.capacity.start + place * atlas.capacity.step];
    let (core, mut portion, mut total) = (core_of(parts, &cell), Portion::before(&cell), 0.0);
    while !portion.is_last {
        portion = next_portion(parts, &cell, portion);
        let (volume, density) = (portion.volume, parts[portion.layers.fill as usize].density);
        total += match quantity {
            _ if portion.holder != 0 => 0.0,
            Quantity::Heat => volume * source + heated_volume(parts, numbers, &cell, core, portion) * density,
            Quantity::Capacity if portion.layers.capacity == 0 => volume * capacity,
            Quantity::Capacity => volume * parts[portion.layers.capacity as usize].capacity,
        };
    }
    total
}

#[kernel]
fn deposit<T: Real, const D: usize>(
    amount: &mut T,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    quantity: Quantity,
    offset: f64,
    unit: f64,
    at: Index<D>,
) {
    *amount = T::of(unit * amount_in(&atlas, parts, numbers, lists, local_index(&atlas, at), quantity, offset));
}

/// All of a cell's equation but its edges and its heat.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Connections {
    /// To the next cell along each axis.
    links: [f64; 3],
    /// To fixed and fluid parts, and their mean temperature as that weighs them.
    tie: f64,
    ambient: f64,
    /// The part that holds its temperature, or zero if that is solved for.
    mark: u16,
}

#[device]
fn raise(reach: &mut Atomic<u64>, part: u16, flag: u64) {
    if part != NOWHERE && part != LOW && part != HIGH && reach.load(part as usize) & flag == 0 {
        reach.fetch_or(part as usize, flag);
    }
}

/// With no `holders` in the problem, the links to the next cells are all that there is to find.
#[device]
#[inline(never)]
fn connections(
    reach: &mut Atomic<u64>,
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    local: [usize; 3],
    has_holders: bool,
) -> Connections {
    let cell = cell_at(atlas, parts, numbers, lists, local, 0);
    let (mut found, mut is_free) = (Connections { links: [0.0; 3], tie: 0.0, ambient: 0.0, mark: 0 }, !has_holders);
    for number in 2 * atlas.first..6 {
        let (axis, side) = (number / 2, number % 2);
        if side == 0 && !has_holders && local[axis] + atlas.start[axis] > 1 {
            continue;
        }
        let cells = cells_of_face(atlas, parts, numbers, lists, &cell, axis, side);
        let face = face(atlas, parts, numbers, &cells, axis);
        let link = if cells[side].exists { face.link.conductance } else { 0.0 };
        if side == 1 {
            found.links[axis] = link;
        }
        for which in 0..2 {
            let tie = face.ties[1 - side][which];
            if tie.conductance > 0.0 {
                found.tie += tie.conductance;
                found.ambient +=
                    (parts[tie.ends[side] as usize].temperature - found.ambient) * (tie.conductance / found.tie);
            }
            for part in [face.ties[0][which].ends[1], face.ties[1][which].ends[0], face.bridge.ends[which]] {
                raise(reach, part, MET);
            }
        }
        is_free |= link > 0.0 || found.tie > 0.0;
        raise(reach, face.crowded, CROWDED);
        raise(reach, face.shorted, SHORTED);
        if face.contacts != 0 && face.contacts & !reach.load(0) != 0 {
            reach.fetch_or(0, face.contacts);
        }
    }
    found.mark = if is_free { 0 } else { holder(parts, layers_at(parts, &cell, cell.centre())) };
    found
}

/// A cell that has a mark keeps it, and has nothing.
#[kernel]
fn connect<T: Real, const D: usize, const TIES: usize>(
    links: [&mut T; D],
    ties: [&mut T; TIES],
    mark: &mut u16,
    reach: &mut Atomic<u64>,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    has_holders: bool,
    unit: f64,
    at: Index<D>,
) {
    if *mark != 0 {
        return;
    }
    let local = local_index(&atlas, at);
    let around = inland(&atlas, parts, numbers, lists, local);
    let mut found = Connections { links: [0.0; 3], tie: 0.0, ambient: 0.0, mark: holder(parts, around.layers) };
    if !around.is_found {
        found = connections(reach, &atlas, parts, numbers, lists, local, has_holders);
    } else if found.mark == 0 {
        for axis in 3 - D..3 {
            found.links[axis] = around.link(&atlas, parts, numbers, local, axis);
        }
    }
    for axis in 0..D {
        *links[axis] = T::of(unit * found.links[3 - D + axis]);
    }
    for which in 0..TIES {
        *ties[which] = T::of(if which == 0 { unit * found.tie } else { found.ambient });
    }
    *mark = found.mark;
}

#[device]
#[inline(never)]
fn surface_at(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    local: [usize; 3],
    edge: [usize; 2],
) -> Surface {
    let cell = cell_at(atlas, parts, numbers, lists, local, 0);
    let cells = cells_of_face(atlas, parts, numbers, lists, &cell, edge[0], edge[1]);
    surface(atlas, numbers, lists, &cell, edge, face(atlas, parts, numbers, &cells, edge[0]).link, cell.temperature)
}

#[kernel]
fn expose<T: Real, const D: usize>(
    link: &mut T,
    ghost: &mut T,
    heating: &mut T,
    mark: &mut u16,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    edge: [usize; 2],
    unit: f64,
    at: Index<D>,
) {
    let found = surface_at(&atlas, parts, numbers, lists, local_index(&atlas, at), edge);
    *link = T::of(unit * found.link);
    *ghost = T::of(found.ambient);
    *heating += T::of(unit * found.inflow);
    *mark = if found.link > 0.0 { 0 } else { *mark };
}

#[kernel]
fn hold<T: Real>(t: &mut T, mark: &u16, parts: Table<Part>) {
    *t = if *mark == 0 { *t } else { T::of(parts[*mark as usize].temperature) };
}

impl Reach {
    /// The flags of each region, of which a fixed or fluid one has none if no heat can flow to it, and then the bits of the contacts that are crossed.
    pub fn read(&self) -> Result<Vec<u64>> {
        let mut flags = self.flags.to_vec()?;
        flags.rotate_left(1);
        Ok(flags)
    }
}

/// Each method gives a launch. What that writes is multiplied by `unit`, unless it is a temperature.
impl<const D: usize> Scene<D> {
    pub fn reach(&self) -> Result<Reach> {
        Ok(Reach { flags: self.queue.zeros(self.own_parts.len())? })
    }

    /// Sets a `part` of a field to the amount in each cell's solid. The source is lowered by an `offset`.
    pub fn deposit<T: Real>(
        &self,
        amounts: &mut Field<T, D>,
        part: Region<D>,
        quantity: Quantity,
        [offset, unit]: [f64; 2],
    ) -> Result<Launch> {
        let Self { atlas, parts, numbers, lists, .. } = self;
        Ok(Launch::new(part, deposit::<T, D>(amounts, *atlas, parts, numbers, lists, quantity, offset, unit))?)
    }

    /// Finds the links between cells, each cell's tie and its temperature, and the marks of the cells that have none.
    pub fn connect<T: Real>(
        &self,
        (links, ties): (&mut [Field<T, D>; D], Option<&mut [Field<T, D>; 2]>),
        marks: &mut Field<u16, D>,
        Reach { flags }: &mut Reach,
        unit: f64,
    ) -> Result<Launch> {
        let Self { atlas, parts, numbers, lists, own_parts, .. } = self;
        let has_holders = own_parts.iter().any(|part| part.kind != super::tables::Kind::Solid);
        let none: &mut [Field<T, D>; 0] = &mut [];
        let call = match ties {
            Some(ties) => {
                connect::<T, D, 2>(links, ties, marks, flags, *atlas, parts, numbers, lists, has_holders, unit)
            }
            None => connect::<T, D, 0>(links, none, marks, flags, *atlas, parts, numbers, lists, has_holders, unit),
        };
        Ok(Launch::new(self.interior(), call)?)
    }

    /// Links the cells along an edge to the halo of the `temperature`, which gets the ambient one, and adds to their heat.
    pub fn expose<T: Real>(
        &self,
        [axis, side]: [usize; 2],
        [links, temperature, heating]: [&mut Field<T, D>; 3],
        marks: &mut Field<u16, D>,
        unit: f64,
    ) -> Result<Launch> {
        let (Self { atlas, parts, numbers, lists, block, .. }, rim) = (self, self.rim(axis, side));
        // The rim and the layers beside it, in a view that has the halo.
        let layer = |shift: usize| {
            let first = rim.start()[axis] + shift;
            Region::new([1; D], block.shape()).along(axis, first..first + rim.shape()[axis])
        };
        let call = expose::<T, D>(
            links.view_mut().with_halo().slice(layer(side))?,
            temperature.view_mut().with_halo().slice(layer(2 * side))?,
            heating.view_mut().with_halo().slice(layer(1))?,
            marks.view_mut().with_halo().slice(layer(1))?,
            *atlas,
            parts,
            numbers,
            lists,
            [3 - D + axis, side],
            unit,
        );
        let origin = std::array::from_fn(|at| block.start()[at] + rim.start()[at]);
        Ok(Launch::new(Region::from(rim.shape()).with_origin(origin), call)?)
    }

    /// Gives the marked cells their regions' temperatures.
    pub fn hold<T: Real>(&self, temperature: ViewMut<T, D>, marks: &Field<u16, D>) -> Result<Launch> {
        Ok(Launch::new(marks.shape(), hold(temperature, marks, &self.parts))?)
    }
}
