//! A walk through the volume of a cell.

use super::barriers::{NO_BARRIER, barrier_between, may_have_barrier};
use super::cells::{Cell, MOST_CUTS, MUCH_BETTER, Piece, Strip, layers_at, next_strip, nominal, piece_from};
use super::rays::{contact, node};
use super::solids::Ray;
use super::tables::{Layers, Part, holder};
use oxsolve_kernels::{Plain, Table, device};

/// The share of its power that a portion has if a barrier parts it from its cell's node. The rest goes to the region's
/// other cells. It is not zero, so that a region which has no others keeps its power.
const BEHIND_A_BARRIER: f64 = 1e-6;

/// One step of a walk through all of a cell's volume.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Portion {
    strip: Strip,
    start: f64,
    end: f64,
    pub layers: Layers,
    /// Zero if it is solid.
    pub holder: u16,
    pub volume: f64,
    pub is_last: bool,
}

#[device]
impl Portion {
    /// The empty one before the first.
    pub fn before(cell: &Cell) -> Self {
        let (strip, layers) = (Strip::before(cell, 2), cell.layers);
        Self { strip, start: cell.low[2], end: cell.high[2], layers, holder: 0, volume: 0.0, is_last: false }
    }

    pub fn middle(&self) -> [f64; 3] {
        [self.strip.ray.point[0], self.strip.ray.point[1], 0.5 * (self.start + self.end)]
    }
}

#[device]
pub fn next_portion(parts: Table<Part>, cell: &Cell, last: Portion) -> Portion {
    if cell.count == 0 {
        let (holder, volume) = (holder(parts, cell.layers), cell.area(2) * cell.width(2));
        return Portion {
            strip: last.strip,
            start: last.start,
            end: last.end,
            layers: cell.layers,
            holder,
            volume,
            is_last: true,
        };
    }
    let (mut strip, mut start) = (last.strip, last.end);
    if start == cell.high[2] {
        (strip, start) = (next_strip(parts, cell, cell, strip), cell.low[2]);
    }
    let Piece { end, layers, .. } = piece_from(parts, cell, strip.ray, start);
    let is_last = end == cell.high[2] && strip.is_last(cell);
    Portion { strip, start, end, layers, holder: holder(parts, layers), volume: strip.area() * (end - start), is_last }
}

/// The piece of a cell that has its temperature.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Core {
    pub layers: Layers,
    /// A point in it.
    pub at: [f64; 3],
    /// The poorest conductivity in the cell.
    poorest: f64,
}

#[device]
impl Core {
    /// That of a cell which nothing cuts.
    pub fn central(cell: &Cell) -> Self {
        Self { layers: cell.layers, at: cell.centre(), poorest: f64::INFINITY }
    }
}

#[device]
pub fn core_of(parts: Table<Part>, cell: &Cell) -> Core {
    if cell.count == 0 { Core::central(cell) } else { core_of_cut(parts, cell) }
}

#[device]
#[inline(never)]
fn core_of_cut(parts: Table<Part>, cell: &Cell) -> Core {
    let mut has_bodies = false;
    for cut in 0..cell.count.min(MOST_CUTS) {
        has_bodies |= parts[cell.cuts[cut] as usize].layers.body > 0;
    }
    // In layers, it is the node of the ray that crosses them.
    let (mut at, mut best) = (cell.centre(), 0.0);
    for axis in 0..if cell.curves == 0 { 3 } else { 0 } {
        let node = node(parts, cell, Ray { axis, point: cell.centre() }, true, f64::NAN);
        if node.conductivity > best && (cell.low[axis] < node.start || node.end < cell.high[axis]) {
            (at, best) = (cell.centre(), node.conductivity);
            at[axis] = 0.5 * (node.start + node.end);
        }
    }
    let mut core = Core { layers: layers_at(parts, cell, at), at, poorest: f64::INFINITY };
    let mut least =
        if holder(parts, core.layers) == 0 { MUCH_BETTER * nominal(parts, cell, core.layers, 2) } else { 0.0 };
    let (mut portion, may_move) = (Portion::before(cell), !cell.is_parted || least == 0.0);
    while (has_bodies || least == 0.0) && !portion.is_last {
        portion = next_portion(parts, cell, portion);
        let conductivity = nominal(parts, cell, portion.layers, 2);
        if portion.holder == 0 {
            core.poorest = core.poorest.min(conductivity);
            if may_move && conductivity > least {
                (core.layers, core.at, least) = (portion.layers, portion.middle(), conductivity);
            }
        }
    }
    core
}

/// The volume over which a solid portion takes a region's power. Heat must not get past a barrier by sharing a node.
#[device]
pub fn heated_volume(parts: Table<Part>, numbers: Table<f64>, cell: &Cell, core: Core, portion: Portion) -> f64 {
    if cell.count == 0 {
        return portion.volume;
    }
    let (own, other, mut is_behind) = (portion.layers, core.layers, false);
    if cell.curves > 0 {
        let has_layer = MUCH_BETTER * core.poorest < nominal(parts, cell, own, 2).min(nominal(parts, cell, other, 2));
        is_behind = own.body != other.body && (has_layer || contact(parts, numbers, own.body, other.body).0 > 0.0);
    }
    if own.fill > 0 && may_have_barrier(parts, cell) {
        is_behind = barrier_between(parts, numbers, cell, [portion.middle(), core.at]) != NO_BARRIER;
    }
    portion.volume * if is_behind { BEHIND_A_BARRIER } else { 1.0 }
}

/// Whether a portion is a flat layer that resists more than all of its cell would. Its own heat would then leave it on
/// both sides, which a node on one side cannot show.
#[device]
pub fn is_barrier(parts: Table<Part>, cell: &Cell, core: Core, portion: Portion) -> bool {
    let (own, other) = (nominal(parts, cell, portion.layers, 2), nominal(parts, cell, core.layers, 2));
    cell.curves == 0 && MUCH_BETTER * own < other && portion.volume * other > cell.area(2) * cell.width(2) * own
}
