//! What parts two points of a cell that has only flat surfaces: a gap, a contact, or a much poorer layer.
//!
//! A cell has one temperature, which is that of the side with its [`Core`]. Heat must not pass a
//! barrier by entering the cell on the other side.

use super::cells::{Cell, MOST_CUTS, MUCH_BETTER, layers_at, nominal, piece_from};
use super::portions::Core;
use super::rays::contact;
use super::solids::Ray;
use super::tables::{Part, holder};
use oxsolve_kernels::{Table, device};

/// In place of an axis.
pub const NO_BARRIER: usize = 3;
/// The rays along a cell's edges lie within it by this share.
const INSET: f64 = 1e-6;

/// Whether it has a contact, or room for a layer between two surfaces.
#[device]
pub fn may_have_barrier(parts: Table<Part>, cell: &Cell) -> bool {
    let mut may = cell.count > 1;
    for cut in 0..cell.count.min(MOST_CUTS) {
        let part = cell.cuts[cut] as usize;
        for axis in 0..3 {
            may |= cell.low[axis] < parts[part].solid.low[axis] && parts[part].solid.high[axis] < cell.high[axis];
        }
        may |= parts[part].contacts.count > 0;
    }
    may && cell.curves == 0
}

#[device]
fn thickness_of(parts: Table<Part>, body: u16, axis: usize) -> f64 {
    if body == 0 { f64::INFINITY } else { parts[body as usize].solid.high[axis] - parts[body as usize].solid.low[axis] }
}

/// The axis across which a barrier parts two `points` of the solid.
///
/// A barrier may reach into only a corner of the cell, so it looks along all of the edges.
#[device]
#[inline(never)]
pub fn barrier_between(parts: Table<Part>, numbers: Table<f64>, cell: &Cell, points: [[f64; 3]; 2]) -> usize {
    let own = [layers_at(parts, cell, points[0]), layers_at(parts, cell, points[1])];
    for number in 0..15_usize {
        let (axis, corner, mut ray) = (number / 5, number % 5, Ray { axis: number / 5, point: points[0] });
        for side in 0..if corner < 4 { 2 } else { 0 } {
            let (across, share) = ((axis + 1 + side) % 3, if corner >> side & 1 == 0 { INSET } else { 1.0 - INSET });
            ray.point[across] = cell.low[across] + share * cell.width(across);
        }
        let least = nominal(parts, cell, own[0], axis).min(nominal(parts, cell, own[1], axis));
        // Where the last piece that conducts as the points do has ended, and its body.
        let (mut start, mut end, mut body, mut was_thin) = (cell.low[axis], f64::INFINITY, 0, false);
        while start < cell.high[axis] {
            let piece = piece_from(parts, cell, ray, start);
            let (ahead, thickness) = (piece.layers.body, thickness_of(parts, piece.layers.body, axis));
            let conducts =
                holder(parts, piece.layers) == 0 && MUCH_BETTER * nominal(parts, cell, piece.layers, axis) >= least;
            let is_thin = !conducts && thickness < cell.width(axis);
            let is_before =
                |to: f64, at: usize| points[at][axis] < end || points[at][axis] <= to && own[at].body == body;
            let is_after = |at: usize| points[at][axis] > start || own[at].body == ahead;
            // A thin layer at a face of the cell has its far side in the next.
            let is_parted = if conducts && end.is_infinite() {
                was_thin && is_after(0) != is_after(1)
            } else if conducts {
                (end < start || contact(parts, numbers, body, ahead).0 > 0.0)
                    && is_before(start, 0) != is_before(start, 1)
            } else {
                is_thin
                    && end == start
                    && piece.end == cell.high[axis]
                    && is_before(piece.end, 0) != is_before(piece.end, 1)
            };
            if is_parted {
                return axis;
            } else if conducts {
                (end, body) = (piece.end, ahead);
            }
            (was_thin, start) = (is_thin && start == cell.low[axis], piece.end);
        }
    }
    NO_BARRIER
}

/// The middle of the piece of a `ray` that has the body of a `core` and is nearest to it, or else the place beside that.
#[device]
pub fn level_with(parts: Table<Part>, cell: &Cell, ray: Ray, core: Core) -> f64 {
    let (x, mut start, mut nearest) = (core.at[ray.axis], cell.low[ray.axis], f64::INFINITY);
    let mut place = x;
    while start < cell.high[ray.axis] {
        let piece = piece_from(parts, cell, ray, start);
        let distance = (x - x.clamp(start, piece.end)).abs();
        if piece.layers.body == core.layers.body && holder(parts, piece.layers) == 0 && distance < nearest {
            (nearest, place) = (distance, 0.5 * (start + piece.end));
        }
        start = piece.end;
    }
    place
}
