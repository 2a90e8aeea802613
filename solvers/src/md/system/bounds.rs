//! The box.

use crate::support::{Result, refuse};
use std::array::from_fn;

pub const AXES: [&str; 3] = ["x", "y", "z"];

/// A box in LAMMPS's form. Its edges are a = (lx, 0, 0), b = (xy, ly, 0) and c = (xz, yz, lz).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// The corner that the edges start from.
    pub low: [f64; 3],
    /// That corner plus (lx, ly, lz).
    pub high: [f64; 3],
    /// xy, xz and yz.
    pub tilt: [f64; 3],
    /// Along an axis that is not periodic there are no walls, and the box only gives the volume.
    pub periodic: [bool; 3],
    /// 3, or 2 for a [flat](Self::flattened) box.
    pub dimension: usize,
}

impl Bounds {
    /// The box with right angles between two corners.
    pub fn new(low: [f64; 3], high: [f64; 3], periodic: [bool; 3]) -> Self {
        Self { low, high, tilt: [0.0; 3], periodic, dimension: 3 }
    }

    /// A periodic box with right angles, and a corner at the origin.
    pub fn periodic(lengths: [f64; 3]) -> Self {
        Self::new([0.0; 3], lengths, [true; 3])
    }

    /// This box with the tilts xy, xz and yz.
    #[must_use]
    pub fn tilted(self, tilt: [f64; 3]) -> Self {
        Self { tilt, ..self }
    }

    /// This box in two dimensions. Its atoms must share one z and not move along it, and that axis is not periodic.
    #[must_use]
    pub fn flattened(self) -> Self {
        let [x, y, _] = self.periodic;
        Self { tilt: [self.tilt[0], 0.0, 0.0], periodic: [x, y, false], dimension: 2, ..self }
    }

    /// Whether any angle is not a right one.
    pub fn is_tilted(&self) -> bool {
        self.tilt != [0.0; 3]
    }

    /// lx, ly and lz.
    pub fn lengths(&self) -> [f64; 3] {
        from_fn(|axis| self.high[axis] - self.low[axis])
    }

    /// The vectors a, b and c.
    pub fn edges(&self) -> [[f64; 3]; 3] {
        let ([x, y, z], [xy, xz, yz]) = (self.lengths(), self.tilt);
        [[x, 0.0, 0.0], [xy, y, 0.0], [xz, yz, z]]
    }

    /// The distances between opposite faces.
    pub fn widths(&self) -> [f64; 3] {
        let (lengths, slant) = (self.lengths(), self.slant());
        from_fn(|axis| lengths[axis] / slant[axis])
    }

    /// Its volume, which in two dimensions is an area.
    pub fn volume(&self) -> f64 {
        self.lengths().iter().take(self.dimension).product()
    }

    /// Each tilt over the length along which it builds up.
    pub(crate) fn shear(&self) -> [f64; 3] {
        let ([_, y, z], [xy, xz, yz]) = (self.lengths(), self.tilt);
        [xy / y, xz / z, yz / z]
    }

    /// Each length over its width.
    pub(crate) fn slant(&self) -> [f64; 3] {
        let [xy, xz, yz] = self.shear();
        [(1.0 + xy * xy + (xy * yz - xz).powi(2)).sqrt(), (1.0 + yz * yz).sqrt(), 1.0]
    }

    /// The sum of so many of each edge.
    pub(crate) fn along_edges(&self, counts: [f64; 3]) -> [f64; 3] {
        let edges = self.edges();
        from_fn(|axis| (0..3).map(|edge| counts[edge] * edges[edge][axis]).sum())
    }

    pub(crate) fn centre(&self) -> [f64; 3] {
        let half = self.along_edges([0.5; 3]);
        from_fn(|axis| self.low[axis] + half[axis])
    }

    /// This box with space scaled along each axis, about its centre.
    pub(crate) fn stretched(&self, factors: [f64; 3]) -> Self {
        let (centre, [xy, xz, yz]) = (self.centre(), self.tilt);
        let moved =
            |corner: [f64; 3]| from_fn(|axis| corner[axis] + (factors[axis] - 1.0) * (corner[axis] - centre[axis]));
        let tilt = [factors[0] * xy, factors[0] * xz, factors[1] * yz];
        Self { low: moved(self.low), high: moved(self.high), tilt, ..*self }
    }

    /// The periodic axis with the least width, and that width.
    pub(crate) fn narrowest(&self) -> Option<(usize, f64)> {
        self.widths()
            .into_iter()
            .enumerate()
            .filter(|&(axis, _)| self.periodic[axis])
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The longest distance at which an atom can meet only one image of another.
    pub(crate) fn longest_range(&self) -> f64 {
        // A box whose corner is not the origin has a rounded length.
        self.narrowest().map_or(f64::INFINITY, |(_, width)| 0.5 * width * (1.0 + 1e-14))
    }

    /// Whether it is periodic along each of its dimensions.
    pub(crate) fn is_bulk(&self) -> bool {
        !self.periodic[..self.dimension].contains(&false)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.dimension != 3 && *self != self.flattened() {
            refuse!("dimension", "it must be 3, or 2 with no period or tilt along z; make a flat box with `flattened`")
        } else if !(self.lengths().iter().all(|&length| length > 0.0) && self.volume().is_normal()) {
            refuse!("atoms", "the box's lengths are {:?}; give positive, finite ones", self.lengths())
        } else if !self.slant().iter().all(|&slant| slant < 1e3) {
            refuse!("atoms", "the box's tilts {:?} leave it next to no width; choose shorter edges", self.tilt)
        } else {
            Ok(())
        }
    }
}
