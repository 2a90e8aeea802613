//! What is in a cell, and the pieces that a ray passes through in it.

use super::rays::contact;
use super::solids::{Overlap, Ray, inner};
use super::tables::{Atlas, GROUPS, Layers, Part, dot, holder, interpolate};
use crate::laplace::edge::Beyond;
use oxsolve_kernels::{Index, Plain, Table, device};

/// The most shapes whose surfaces may pass through one cell.
pub const MOST_CUTS: usize = 64;
/// A conductor is *much better* than another if it is so many times as good.
pub const MUCH_BETTER: f64 = 4.0;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Cell {
    /// False beyond an edge.
    pub exists: bool,
    pub local: [usize; 3],
    pub low: [f64; 3],
    pub high: [f64; 3],
    /// Of the parts that cover all of it.
    pub layers: Layers,
    /// The part that is being measured.
    pub wanted: u16,
    /// The parts that cut it. There may be more than are listed.
    pub cuts: [u16; MOST_CUTS],
    pub count: usize,
    /// The curved surfaces between materials in it.
    pub curves: usize,
    /// Whether those may part it into two bodies with a barrier between them, which one node would join.
    pub is_parted: bool,
    /// So many strips of rays cross a curved shape in it, along each axis.
    pub strips: f64,
    /// The problem's own.
    pub conductivity: [f64; 3],
    pub temperature: f64,
}

/// A stretch of a ray along which nothing changes.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Piece {
    pub start: f64,
    pub end: f64,
    pub layers: Layers,
    /// Between the ray and the normal of the surface at its end.
    pub cosine: f64,
}

/// One of the rays that together stand for a cell's cross-section: the middle one of a rectangle.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Strip {
    pub ray: Ray,
    pub low: [f64; 2],
    pub high: [f64; 2],
}

#[device]
pub fn local_index<const D: usize>(atlas: &Atlas, at: Index<D>) -> [usize; 3] {
    let mut local = [1; 3];
    for axis in 0..D {
        local[3 - D + axis] = at[axis] + 1 - atlas.start[3 - D + axis];
    }
    local
}

#[device]
pub fn plane(atlas: &Atlas, numbers: Table<f64>, axis: usize, number: usize) -> f64 {
    let listed = atlas.planes[axis];
    if listed.count > 0 { numbers[listed.start + number] } else { number as f64 * atlas.spacing[axis] }
}

#[device]
fn layers_of(parts: Table<Part>, part: u16, wanted: u16) -> Layers {
    let mut layers = parts[part as usize].layers;
    layers.is_wanted = (part == wanted) as u16;
    layers
}

#[device]
#[inline(never)]
pub fn cell_at(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    local: [usize; 3],
    wanted: u16,
) -> Cell {
    let place = dot(local, atlas.strides);
    let mut cell = Cell {
        exists: true,
        local,
        low: [-0.5; 3],
        high: [0.5; 3],
        layers: parts[0].layers,
        wanted,
        cuts: [0; MOST_CUTS],
        count: 0,
        curves: 0,
        is_parted: false,
        strips: if atlas.first == 0 { 4.0 } else { 8.0 },
        conductivity: [1.0; 3],
        temperature: numbers[atlas.temperature.start + place * atlas.temperature.step],
    };
    let mut tile = 0;
    for axis in atlas.first..3 {
        let (next, size) = (atlas.start[axis] + local[axis], atlas.size[axis]);
        let index = if next == 0 {
            size
        } else if next > size {
            1
        } else {
            next
        } - 1;
        cell.exists &= index + 1 == next || atlas.edges[axis][0] == Beyond::Wrapped;
        cell.low[axis] = plane(atlas, numbers, axis, index);
        cell.high[axis] = plane(atlas, numbers, axis, index + 1);
        cell.conductivity[axis] = numbers[atlas.conductivity[axis].start + place * atlas.conductivity[axis].step];
        tile += (local[axis] >> atlas.tile_shift) * atlas.tile_strides[axis];
    }
    if !cell.exists {
        return cell;
    }
    let mut curved = [0; 2];
    let masks = lists[atlas.masks.start + place * atlas.masks.step] as usize;
    for member in lists[GROUPS + masks]..lists[GROUPS + masks + 1] {
        cell.layers = cell.layers.with(layers_of(parts, lists[member as usize] as u16, wanted));
    }
    for member in lists[GROUPS + tile]..lists[GROUPS + tile + 1] {
        let part = lists[member as usize] as usize;
        let overlap = parts[part].solid.overlap(cell.low, cell.high);
        if overlap == Overlap::Covers {
            cell.layers = cell.layers.with(layers_of(parts, part as u16, wanted));
        } else if overlap == Overlap::Cuts {
            cell.cuts[cell.count.min(MOST_CUTS - 1)] = part as u16;
            cell.count += 1;
            if parts[part].solid.is_curved() && !parts[part].is_overlay {
                curved[cell.curves.min(1)] = part;
                cell.curves += 1;
            }
        }
    }
    cell.is_parted = cell.curves > 2
        || cell.curves > 0 && has_curved_contact(parts, numbers, &cell)
        || cell.curves == 2 && has_barrier(parts, &cell, curved);
    cell
}

/// Whether a curved part has a contact with what lies around it in the cell.
#[device]
fn has_curved_contact(parts: Table<Part>, numbers: Table<f64>, cell: &Cell) -> bool {
    let (count, mut is_found) = (cell.count.min(MOST_CUTS), false);
    for cut in 0..count {
        let part = cell.cuts[cut] as usize;
        let inside = cell.layers.with(parts[part].layers);
        for other in 0..if parts[part].solid.is_curved() { count } else { 0 } {
            let outside =
                if other == cut { cell.layers } else { cell.layers.with(parts[cell.cuts[other] as usize].layers) };
            is_found |= holder(parts, outside) == 0 && contact(parts, numbers, inside.body, outside.body).0 > 0.0;
        }
    }
    is_found
}

/// Whether what lies between the surfaces of two `curved` parts is a much poorer conductor than what lies on either side.
#[device]
fn has_barrier(parts: Table<Part>, cell: &Cell, curved: [usize; 2]) -> bool {
    let conductivity = |layers: Layers| if holder(parts, layers) == 0 { nominal(parts, cell, layers, 2) } else { 0.0 };
    let (outside, first) = (conductivity(cell.layers), conductivity(cell.layers.with(parts[curved[0]].layers)));
    let second = conductivity(cell.layers.with(parts[curved[1]].layers));
    let (one, other) = (parts[curved[0]].solid.height(cell.centre()).1, parts[curved[1]].solid.height(cell.centre()).1);
    // Surfaces that face the same way are those of a shell, and others have a gap between them.
    let (middle, side) = if inner(one, other) > 0.0 { (first, outside) } else { (outside, first) };
    MUCH_BETTER * middle < side.min(second)
}

#[device]
impl Cell {
    pub fn centre(&self) -> [f64; 3] {
        [0.5 * (self.low[0] + self.high[0]), 0.5 * (self.low[1] + self.high[1]), 0.5 * (self.low[2] + self.high[2])]
    }

    pub fn width(&self, axis: usize) -> f64 {
        self.high[axis] - self.low[axis]
    }

    /// That of its faces across `axis`.
    pub fn area(&self, axis: usize) -> f64 {
        self.width((axis + 1) % 3) * self.width((axis + 2) % 3)
    }
}

/// The conductivity by which materials are compared. It does not follow the temperature.
#[device]
pub fn nominal(parts: Table<Part>, cell: &Cell, layers: Layers, axis: usize) -> f64 {
    if layers.conductivity == 0 {
        cell.conductivity[axis]
    } else {
        parts[layers.conductivity as usize].conductivity[axis]
    }
}

#[device]
pub fn resistivity(parts: Table<Part>, numbers: Table<f64>, cell: &Cell, layers: Layers, axis: usize) -> f64 {
    let curve = parts[layers.conductivity as usize].curve;
    1.0 / if curve.count > 0 {
        interpolate(numbers, curve, cell.temperature)
    } else {
        nominal(parts, cell, layers, axis)
    }
}

#[device]
#[inline(never)]
pub fn layers_at(parts: Table<Part>, cell: &Cell, point: [f64; 3]) -> Layers {
    let mut layers = cell.layers;
    for cut in 0..cell.count.min(MOST_CUTS) {
        if parts[cell.cuts[cut] as usize].solid.contains(point) {
            layers = layers.with(layers_of(parts, cell.cuts[cut], cell.wanted));
        }
    }
    layers
}

/// The piece of a ray that begins at `start`.
#[device]
#[inline(never)]
pub fn piece_from(parts: Table<Part>, cell: &Cell, ray: Ray, start: f64) -> Piece {
    let mut piece = Piece { start, end: cell.high[ray.axis], layers: cell.layers, cosine: 1.0 };
    for cut in 0..cell.count.min(MOST_CUTS) {
        let chord = parts[cell.cuts[cut] as usize].solid.chord(ray);
        if chord.ends[0] < chord.ends[1] && start < chord.ends[1] {
            let is_inside = chord.ends[0] <= start;
            if is_inside {
                piece.layers = piece.layers.with(layers_of(parts, cell.cuts[cut], cell.wanted));
            }
            if chord.ends[is_inside as usize] < piece.end {
                (piece.end, piece.cosine) = (chord.ends[is_inside as usize], chord.cosines[is_inside as usize]);
            }
        }
    }
    piece
}

#[device]
impl Strip {
    /// The empty one before the first of a `cell`.
    pub fn before(cell: &Cell, axis: usize) -> Self {
        let corner = [cell.low[(axis + 1) % 3], cell.high[(axis + 2) % 3]];
        Self { ray: Ray { axis, point: cell.centre() }, low: corner, high: corner }
    }

    pub fn area(&self) -> f64 {
        (self.high[0] - self.low[0]) * (self.high[1] - self.low[1])
    }

    pub fn is_last(&self, cell: &Cell) -> bool {
        self.high[0] == cell.high[(self.ray.axis + 1) % 3] && self.high[1] == cell.high[(self.ray.axis + 2) % 3]
    }
}

/// The strip after one that is not the last. No face of a box divides it, in either of two cells that lie in a row.
#[device]
#[inline(never)]
pub fn next_strip(parts: Table<Part>, cell: &Cell, next: &Cell, last: Strip) -> Strip {
    let (mut strip, axis) = (last, last.ray.axis);
    let is_new_row = last.high[1] == cell.high[(axis + 2) % 3];
    if is_new_row {
        strip.high[1] = cell.low[(axis + 2) % 3];
    }
    for side in (!is_new_row) as usize..2 {
        let (across, from) = ((axis + 1 + side) % 3, strip.high[side]);
        let (mut to, own) = (cell.high[across], cell.count.min(MOST_CUTS));
        for cut in 0..own + next.count.min(MOST_CUTS) {
            let part = if cut < own { cell.cuts[cut] } else { next.cuts[cut - own] } as usize;
            to =
                to.min(parts[part].solid.next_division(across, from, cell.low[across], cell.high[across], cell.strips));
        }
        (strip.low[side], strip.high[side], strip.ray.point[across]) = (from, to, 0.5 * (from + to));
    }
    strip
}
