//! A problem as kernels read it: a table of parts, one of numbers and one of lists, and an atlas of what is where.
//!
//! All of it has three axes. A problem with fewer has the last ones, and one cell of unit width along the rest.

use crate::laplace::edge::Beyond;
use oxsolve_kernels::{Plain, Table, device};

/// The last part that has set each property of a point. Laying one over another takes the larger of each.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Layers {
    pub conductivity: u16,
    pub capacity: u16,
    /// The last that is heated, fixed, fluid or void.
    pub fill: u16,
    /// The last that changes anything.
    pub top: u16,
    /// The last that has a conductivity or a contact.
    pub body: u16,
    /// One, if the part that is being measured is there at all.
    pub is_wanted: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Plain)]
#[repr(u8)]
pub enum Kind {
    #[default]
    Solid,
    Fixed,
    Fluid,
    Void,
}

/// Consecutive records among the numbers.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Span {
    pub start: usize,
    pub count: usize,
}

/// Where a quantity is: one value for all cells if its `step` is zero, and else one for each.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Slot {
    pub start: usize,
    pub step: usize,
}

/// Region `n` is part `n + 1`. Part zero is the problem's own material, which lies under them all.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Part {
    pub layers: Layers,
    pub kind: Kind,
    /// Whether it only adds a power or a name to what is there.
    pub is_overlay: bool,
    pub solid: Solid,
    /// The largest, if it follows a curve.
    pub conductivity: [f64; 3],
    /// Pairs of a temperature and a conductivity.
    pub curve: Span,
    /// Triples of another part, the resistance towards it, and the contact's number.
    pub contacts: Span,
    pub capacity: f64,
    /// The resistance of a unit of a fluid's surface.
    pub film: f64,
    /// That of a part which is not solid.
    pub temperature: f64,
    /// The power in a unit of volume.
    pub density: f64,
}

/// A box. If it has a `radius`, it is only as much of that box as lies within the radius of a point or a line.
#[derive(Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Solid {
    pub low: [f64; 3],
    pub high: [f64; 3],
    pub radius: f64,
    pub origin: [f64; 3],
    /// That of the line. A sphere has none.
    pub direction: [f64; 3],
    /// Where it starts and ends along the line.
    pub caps: [f64; 2],
}

/// The grid, and where its arrays are. They cover one rank's block with a halo, whose cells have *local* indices.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Atlas {
    /// The first axis that the problem has.
    pub first: usize,
    pub size: [usize; 3],
    /// The cell whose local index is one.
    pub start: [usize; 3],
    pub strides: [usize; 3],
    /// Those of the values on the edges of each axis.
    pub edge_strides: [[usize; 3]; 3],
    pub spacing: [f64; 3],
    /// A graded axis's, among the numbers.
    pub planes: [Span; 3],
    pub edges: [[Beyond; 2]; 3],
    /// What a mean gradient adds from one end of each axis to the other.
    pub jumps: [f64; 3],
    /// A tile is 2 to this power cells wide. Its number is that of the group of shapes which may reach it.
    pub tile_shift: usize,
    pub tile_strides: [usize; 3],
    /// Among the lists: each cell's group of masks.
    pub masks: Slot,
    pub conductivity: [Slot; 3],
    pub capacity: Slot,
    pub source: Slot,
    /// Where radiation and conductivities are linearised.
    pub temperature: Slot,
    pub absolute_zero: f64,
    /// Radiation is never given a lower slope than it has at this absolute temperature.
    pub least_radiant: f64,
    /// One, or zero if the sources and the edges' values are off.
    pub drive: f64,
}

/// The lists begin with a [`Slot`] for each of the four values of each edge. Then comes where each group of parts starts.
pub const GROUPS: usize = 2 * 4 * 6;
/// The last of an edge's values.
pub const FLUX: usize = 3;

#[device]
impl Layers {
    pub fn with(self, other: Self) -> Self {
        Self {
            conductivity: self.conductivity.max(other.conductivity),
            capacity: self.capacity.max(other.capacity),
            fill: self.fill.max(other.fill),
            top: self.top.max(other.top),
            body: self.body.max(other.body),
            is_wanted: self.is_wanted.max(other.is_wanted),
        }
    }
}

/// The fixed, fluid or void part that holds a point, or zero if it is solid.
#[device]
pub fn holder(parts: Table<Part>, layers: Layers) -> u16 {
    if layers.fill == layers.top && parts[layers.fill as usize].kind != Kind::Solid { layers.fill } else { 0 }
}

#[device]
pub fn dot<const N: usize>(a: [usize; N], b: [usize; N]) -> usize {
    let mut total = 0;
    for axis in 0..N {
        total += a[axis] * b[axis];
    }
    total
}

/// The value of a curve, as [`Curve`](crate::laplace::Curve) has it.
#[device]
pub fn interpolate(numbers: Table<f64>, curve: Span, x: f64) -> f64 {
    let (mut at, mut count) = (curve.start, curve.count);
    while count > 1 {
        let half = count / 2;
        at += if numbers[at + 2 * half] <= x { 2 * half } else { 0 };
        count -= half;
    }
    if x <= numbers[at] || at + 2 == curve.start + 2 * curve.count {
        return numbers[at + 1];
    }
    numbers[at + 1] + (x - numbers[at]) / (numbers[at + 2] - numbers[at]) * (numbers[at + 3] - numbers[at + 1])
}
