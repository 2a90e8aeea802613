//! Where atoms are.
//!
//! Positions are kept in an *upright* box, which has right angles and never changes. A tilt is a shear of that box, and
//! a barostat stretches the result. So wrapping, sorting and sharing atoms out know of neither.
//!
//! The search for neighbours uses 32-bit fixed-point coordinates, in which a subtraction gives the nearest image. An open
//! axis is wrapped too, at a little more than the box's length. That only offers some pairs that turn out to be far
//! apart, and it keeps the search local wherever the atoms drift.

use super::bounds::Bounds;
use oxsolve_kernels::{Plain, device};
use std::array::from_fn;

/// The `source` of an atom that is no ghost.
pub const OWN: u32 = u32::MAX;
/// The quanta in a period.
pub const QUANTA: f64 = (1_u64 << 32) as f64;
/// Adding this and taking it away rounds to an integer, on any instruction set.
pub const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The upright box as the neighbour search sees it: periodic along every axis.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct PeriodicBox {
    pub low: [f64; 3],
    pub high: [f64; 3],
    pub period: [f64; 3],
    /// The inverse of the period, or zero along an open axis.
    pub wraps: [f64; 3],
    pub quanta_per_length: [f64; 3],
    /// See [`Bounds::shear`] and [`Bounds::slant`].
    pub shear: [f64; 3],
    pub slant: [f64; 3],
    /// The points that a shear and a stretch leave where they are.
    corner: [f64; 3],
    centre: [f64; 3],
    pub quantum: [f32; 3],
    pub is_tilted: bool,
}

/// An atom, or a ghost of another rank's. A [`Space`] tells where it is.
#[derive(Clone, Copy, Plain)]
#[repr(C, align(32))]
pub struct Site {
    /// In the upright box.
    pub(crate) position: [f64; 3],
    /// Its type: an index of the species.
    pub kind: u32,
    /// A ghost's place in the messages, or [`OWN`].
    pub(crate) source: u32,
}

#[device]
impl Site {
    /// Whether it is no ghost.
    pub fn is_own(self) -> bool {
        self.source == OWN
    }
}

/// The box at the present step, as kernels see it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Space {
    pub(crate) pbc: PeriodicBox,
    pub(crate) stretch: [f64; 3],
}

#[device]
impl Space {
    /// Where an atom is, which may be a little outside a periodic box.
    pub fn position(self, site: Site) -> [f64; 3] {
        self.place(site.position)
    }

    /// From the nearest image of `b` to `a`.
    pub fn apart(self, a: Site, b: Site) -> [f64; 3] {
        self.deformed(separation(self.pbc, a.position, b.position))
    }

    /// The real form of a vector in the upright box.
    pub(crate) fn deformed(self, vector: [f64; 3]) -> [f64; 3] {
        each_times(self.stretch, self.pbc.sheared(vector))
    }

    /// The real place of a point in the upright box. With no tilt or stretch, it keeps its bits.
    pub(crate) fn place(self, point: [f64; 3]) -> [f64; 3] {
        let ([xy, xz, yz], y, z) = (self.pbc.shear, point[1] - self.pbc.corner[1], point[2] - self.pbc.corner[2]);
        self.stretched([point[0] + (xy * y + xz * z), point[1] + yz * z, point[2]])
    }

    /// A point that moves with the stretch.
    pub(crate) fn stretched(self, point: [f64; 3]) -> [f64; 3] {
        from_fn(|axis| point[axis] + (self.stretch[axis] - 1.0) * (point[axis] - self.pbc.centre[axis]))
    }
}

/// A position in 32-bit fixed point, and the type of the atom there.
#[derive(Clone, Copy, Plain)]
#[repr(C, align(16))]
pub struct FixedPosition {
    pub at: [u32; 3],
    pub kind: u32,
}

impl PeriodicBox {
    /// `reach` is the longest distance that is searched.
    pub fn new(bounds: &Bounds, reach: f64) -> Self {
        Self::widened(bounds, bounds.high, reach)
    }

    /// With another `high` corner along open axes, and the same shear.
    pub fn widened(bounds: &Bounds, high: [f64; 3], reach: f64) -> Self {
        let slant = bounds.slant();
        let gap =
            |axis: usize| if bounds.periodic[axis] || reach.is_infinite() { 0.0 } else { 2.0 * reach * slant[axis] };
        let period: [f64; 3] = from_fn(|axis| high[axis] - bounds.low[axis] + gap(axis));
        Self {
            low: from_fn(|axis| bounds.low[axis] - gap(axis) / 2.0),
            high,
            period,
            wraps: from_fn(|axis| if bounds.periodic[axis] { 1.0 / period[axis] } else { 0.0 }),
            quanta_per_length: period.map(|period| QUANTA / period),
            shear: bounds.shear(),
            slant,
            corner: bounds.low,
            centre: bounds.centre(),
            is_tilted: bounds.is_tilted(),
            quantum: period.map(|period| (period / QUANTA) as f32),
        }
    }

    /// A little more than `reach`, so that rounding to quanta and to `f32` loses no pair.
    pub fn with_margin(&self, reach: f64) -> f64 {
        let quantum = self.period.into_iter().fold(0.0, f64::max) / QUANTA;
        reach + (2e-6 * reach + 8.0 * quantum) * self.slant[0].max(self.slant[1]).powi(2)
    }

    /// `length` in each axis's quanta, rounded up, and at most half a period.
    pub fn in_quanta(&self, length: f64) -> [u32; 3] {
        from_fn(|axis| (length * self.slant[axis] * self.quanta_per_length[axis]).ceil().min(QUANTA / 2.0) as u32)
    }

    /// Where a point of the tilted box is in the upright one.
    pub fn upright(&self, point: [f64; 3]) -> [f64; 3] {
        let ([xy, xz, yz], z) = (self.shear, point[2] - self.corner[2]);
        let y = point[1] - yz * z;
        [point[0] - (xy * (y - self.corner[1]) + xz * z), y, point[2]]
    }
}

#[device]
impl PeriodicBox {
    /// The tilted form of a vector in the upright box.
    pub fn sheared(self, vector: [f64; 3]) -> [f64; 3] {
        let [x, y, z] = vector;
        [x + (self.shear[0] * y + self.shear[1] * z), y + self.shear[2] * z, z]
    }

    pub fn unsheared(self, vector: [f64; 3]) -> [f64; 3] {
        let [x, y, z] = vector;
        let upright = y - self.shear[2] * z;
        [x - (self.shear[0] * upright + self.shear[1] * z), upright, z]
    }
}

#[device]
pub fn to_fixed(pbc: PeriodicBox, position: [f64; 3], kind: u32) -> FixedPosition {
    let mut at = [0; 3];
    for axis in 0..3 {
        at[axis] = ((position[axis] - pbc.low[axis]) * pbc.quanta_per_length[axis]) as i64 as u32;
    }
    FixedPosition { at, kind }
}

/// From the nearest image of `b` to `a`.
#[device]
pub fn fixed_separation(pbc: PeriodicBox, a: FixedPosition, b: FixedPosition) -> [f32; 3] {
    from_fn(|axis| (a.at[axis] - b.at[axis]) as i32 as f32 * pbc.quantum[axis])
}

/// The squared distance between the nearest images, in the upright box.
#[device]
pub fn fixed_distance2(pbc: PeriodicBox, a: FixedPosition, b: FixedPosition) -> f32 {
    let [x, y, z] = fixed_separation(pbc, a, b);
    x * x + y * y + z * z
}

/// From the nearest image of `b` to `a`.
#[device]
pub fn separation(pbc: PeriodicBox, a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    let mut apart = [0.0; 3];
    for axis in 0..3 {
        let direct = a[axis] - b[axis];
        apart[axis] = (ROUNDER - (direct * pbc.wraps[axis] + ROUNDER)) * pbc.period[axis] + direct;
    }
    apart
}

#[device]
pub fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[device]
pub fn norm2(v: [f64; 3]) -> f64 {
    dot(v, v)
}

#[device]
pub fn each_times(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[0] * b[0], a[1] * b[1], a[2] * b[2]]
}

#[device]
pub fn plus(a: [f64; 3], factor: f64, b: [f64; 3]) -> [f64; 3] {
    [a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]]
}

#[device]
pub fn times(factor: f64, a: [f64; 3]) -> [f64; 3] {
    [factor * a[0], factor * a[1], factor * a[2]]
}

/// The position with all wrapping undone.
#[device]
pub fn unwrapped(pbc: PeriodicBox, mut position: [f64; 3], image: [i32; 3]) -> [f64; 3] {
    for axis in 0..3 {
        position[axis] += if pbc.wraps[axis] == 0.0 { 0.0 } else { image[axis] as f64 * pbc.period[axis] };
    }
    position
}

/// A position brought inside the box, and its image flags. One that is inside keeps its bits.
#[device]
pub fn wrapped(pbc: PeriodicBox, mut position: [f64; 3], mut image: [i32; 3]) -> ([f64; 3], [i32; 3]) {
    for axis in 0..3 {
        let (x, low, high) = (position[axis], pbc.low[axis], pbc.high[axis]);
        if pbc.wraps[axis] != 0.0 && (x < low || x >= high) {
            let mut boxes = ((x - low) / pbc.period[axis]).floor();
            let mut inside = x - boxes * pbc.period[axis];
            if inside >= high {
                boxes += 1.0;
                inside -= pbc.period[axis];
            }
            position[axis] = inside.max(low);
            image[axis] += boxes as i32;
        }
    }
    (position, image)
}
