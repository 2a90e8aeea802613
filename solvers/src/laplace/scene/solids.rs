//! Where a solid meets a cell, a point or a ray.

use super::tables::Solid;
use oxsolve_kernels::{Plain, device};

/// A line along an `axis`, through a `point`.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Ray {
    pub axis: usize,
    pub point: [f64; 3],
}

/// Where a ray enters and leaves a solid. It misses if those are not in order.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Chord {
    pub ends: [f64; 2],
    /// The cosine between the ray and the surface's normal, at each end.
    pub cosines: [f64; 2],
}

#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(u8)]
pub enum Overlap {
    Misses,
    /// It may also only come close.
    Cuts,
    Covers,
}

#[device]
pub fn inner(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[device]
impl Chord {
    /// Its part between two places, at which the surface has this `cosine`.
    fn within(self, from: f64, to: f64, cosine: f64) -> Self {
        Self {
            ends: [self.ends[0].max(from), self.ends[1].min(to)],
            cosines: [
                if from > self.ends[0] { cosine } else { self.cosines[0] },
                if to < self.ends[1] { cosine } else { self.cosines[1] },
            ],
        }
    }
}

#[device]
impl Solid {
    pub fn is_curved(&self) -> bool {
        self.radius > 0.0
    }

    /// How far a point is along its line, and the way from the line to the point.
    fn locate(&self, point: [f64; 3]) -> (f64, [f64; 3]) {
        let mut offset = [point[0] - self.origin[0], point[1] - self.origin[1], point[2] - self.origin[2]];
        let along = inner(offset, self.direction);
        for axis in 0..3 {
            offset[axis] -= along * self.direction[axis];
        }
        (along, offset)
    }

    /// How far a point lies outside its curved surface, and the outward normal there.
    pub fn height(&self, point: [f64; 3]) -> (f64, [f64; 3]) {
        let (_, offset) = self.locate(point);
        let distance = inner(offset, offset).sqrt();
        let scale = if distance > 0.0 { 1.0 / distance } else { 0.0 };
        (distance - self.radius, [offset[0] * scale, offset[1] * scale, offset[2] * scale])
    }

    /// Its surface counts.
    pub fn contains(&self, point: [f64; 3]) -> bool {
        let chord = self.chord(Ray { axis: 2, point });
        chord.ends[0] <= point[2] && point[2] <= chord.ends[1]
    }

    /// With the box between two corners.
    pub fn overlap(&self, low: [f64; 3], high: [f64; 3]) -> Overlap {
        let mut covers = true;
        for axis in 0..3 {
            if self.high[axis] <= low[axis] || self.low[axis] >= high[axis] {
                return Overlap::Misses;
            }
            covers &= self.low[axis] <= low[axis] && self.high[axis] >= high[axis];
        }
        if self.is_curved() {
            let (mut centre, mut half) = ([0.0; 3], [0.0; 3]);
            for axis in 0..3 {
                centre[axis] = 0.5 * (low[axis] + high[axis]);
                half[axis] = if self.low[axis].is_finite() { 0.5 * (high[axis] - low[axis]) } else { 0.0 };
            }
            let ((along, _), (height, normal)) = (self.locate(centre), self.height(centre));
            let (mut outward, mut lengthwise) = (0.0, 0.0);
            for axis in 0..3 {
                outward += normal[axis].abs() * half[axis];
                lengthwise += self.direction[axis].abs() * half[axis];
            }
            if height > outward || along + lengthwise < self.caps[0] || along - lengthwise > self.caps[1] {
                return Overlap::Misses;
            }
            covers &= (self.radius + height + outward).powi(2) + inner(half, half) <= self.radius.powi(2)
                && along - lengthwise >= self.caps[0]
                && along + lengthwise <= self.caps[1];
        }
        if covers { Overlap::Covers } else { Overlap::Cuts }
    }

    pub fn chord(&self, ray: Ray) -> Chord {
        let (axis, point) = (ray.axis, ray.point);
        let missed = Chord { ends: [f64::INFINITY, f64::NEG_INFINITY], cosines: [1.0; 2] };
        for other in 0..3 {
            if other != axis && (point[other] < self.low[other] || point[other] > self.high[other]) {
                return missed;
            }
        }
        let mut chord = Chord { ends: [self.low[axis], self.high[axis]], cosines: [1.0; 2] };
        if !self.is_curved() {
            return chord;
        }
        let ((along, offset), slope) = (self.locate(point), self.direction[axis]);
        let (across, excess) = (1.0 - slope * slope, inner(offset, offset) - self.radius * self.radius);
        let discriminant = offset[axis] * offset[axis] - across * excess;
        if across > 1e-14 && discriminant >= 0.0 {
            let (middle, reach) = (point[axis] - offset[axis] / across, discriminant.sqrt() / across);
            chord = chord.within(middle - reach, middle + reach, (reach * across / self.radius).max(1e-9));
        } else if across > 1e-14 || excess > 0.0 {
            return missed;
        }
        if slope != 0.0 {
            let (one, other) = ((self.caps[0] - along) / slope, (self.caps[1] - along) / slope);
            return chord.within(point[axis] + one.min(other), point[axis] + one.max(other), slope.abs());
        }
        if along < self.caps[0] || along > self.caps[1] { missed } else { chord }
    }

    /// The next place after `x` at which a bundle of rays from `low` to `high` along `axis` must be divided for it.
    pub fn next_division(&self, axis: usize, x: f64, low: f64, high: f64, strips: f64) -> f64 {
        let (from, to) = (self.low[axis].max(low), self.high[axis].min(high));
        if x < from {
            return from;
        } else if x >= to {
            return high;
        } else if !self.is_curved() || !self.low[axis].is_finite() || self.direction[axis].abs() == 1.0 {
            return to;
        }
        let done = ((x - from) / (to - from) * strips + 1e-3).floor() + 1.0;
        let next = from + (to - from) * done / strips;
        if done < strips && next > x { next } else { to }
    }
}
