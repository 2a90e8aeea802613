//! What a temperature field gives, as far as that takes the geometry: flows, fluxes, and the temperatures of regions.

use super::Scene;
use super::cells::{Cell, cell_at, layers_at, local_index};
use super::census::share_of;
use super::faces::{cells_of_face, face};
use super::portions::core_of;
use super::probes::{Sample, read};
use super::surfaces::surface;
use super::tables::{Atlas, Part, holder};
use crate::laplace::links::beside;
use crate::support::{Result, Slot, is_narrow, slots};
use oxsolve_kernels::{Buffer, Field, Index, Launch, Min, Near, Plain, Real, Sum, Table, View, device, kernel};

/// What gives heat to the solid.
#[derive(Clone, Copy)]
pub enum Boundary {
    /// By its axis and side.
    Edge(usize, usize),
    /// One that is fixed or fluid, by its number.
    Region(usize),
}

/// A cell's temperature, what rounding has left out of that, and how much warmer the cell beyond one of its faces is.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Temperatures {
    own: f64,
    remainder: f64,
    rise: f64,
    /// Whether the equations hold an edge's temperature in `f32`.
    is_narrow: bool,
}

/// The heat that crosses one face of a cell.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Flows {
    /// Into its node: from the next node or the edge, and from a part.
    linked: f64,
    tied: f64,
    /// From an edge into a part.
    passed: f64,
    /// From the part that the cell wants, into the node, an edge or another part.
    given: f64,
}

#[device]
#[inline(never)]
fn flows_at(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    cell: &Cell,
    edge: [usize; 2],
    t: Temperatures,
) -> Flows {
    let [axis, side] = edge;
    let cells = cells_of_face(atlas, parts, numbers, lists, cell, axis, side);
    let face = face(atlas, parts, numbers, &cells, axis);
    let of = |part: u16, flow: f64| if part == cell.wanted { flow } else { 0.0 };
    let mut flows = Flows { linked: 0.0, tied: 0.0, passed: 0.0, given: 0.0 };
    for which in 0..2 {
        let (tie, far) = (face.ties[1 - side][which], face.ties[side][which]);
        if tie.conductance > 0.0 {
            let flow = tie.conductance * ((parts[tie.ends[side] as usize].temperature - t.own) - t.remainder);
            (flows.tied, flows.given) = (flows.tied + flow, flows.given + of(tie.ends[side], flow));
        }
        if far.conductance > 0.0 && !cells[side].exists {
            let held = parts[far.ends[1 - side] as usize].temperature;
            let found = surface(atlas, numbers, lists, cell, edge, far, held);
            let flow = found.link * (found.ambient - held) + found.inflow;
            (flows.passed, flows.given) = (flows.passed + flow, flows.given - of(far.ends[1 - side], flow));
        }
    }
    // Only one of a face's two cells counts its bridge.
    if face.bridge.conductance > 0.0 && (!cells[side].exists || (side == 1) == (cells[0].count > 0)) {
        let [from, to] = face.bridge.ends;
        let flow = face.bridge.conductance * (parts[from as usize].temperature - parts[to as usize].temperature);
        flows.given += of(from, flow) - of(to, flow);
    }
    if face.link.conductance > 0.0 && cells[side].exists {
        let wraps = cells[0].high[axis] > cells[1].low[axis];
        let jump = if wraps { (2.0 * side as f64 - 1.0) * atlas.jumps[axis] } else { 0.0 };
        flows.linked = face.link.conductance * (t.rise + jump);
    } else if face.link.conductance > 0.0 && !t.own.is_nan() {
        let found = surface(atlas, numbers, lists, cell, edge, face.link, cell.temperature);
        let ambient = if t.is_narrow { found.ambient as f32 as f64 } else { found.ambient };
        flows.linked = found.link * ((ambient - t.own) - t.remainder) + found.inflow;
    }
    flows
}

/// What a `part` gives through the `faces` of each cell, or if that is zero, what the edge there does.
///
/// Heat that is produced in the solid of a held cell has nowhere to go but the part that holds it.
#[kernel]
fn add_flows<T: Real, const D: usize>(
    t: &T,
    remainder: &T,
    tie: &T,
    heating: &T,
    mark: &u16,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    part: u16,
    faces: [usize; 2],
    is_narrow: bool,
    unit: f64,
    at: Index<D>,
    total: &mut Sum<f64>,
) {
    let cell = cell_at(&atlas, parts, numbers, lists, local_index(&atlas, at), part);
    let own = Temperatures { own: *t as f64, remainder: *remainder as f64, rise: 0.0, is_narrow };
    let mut given = if part != 0 && *mark == part { -(*heating as f64) / unit } else { 0.0 };
    let is_idle = part != 0 && cell.count == 0 && *tie == T::of(0.0);
    for number in faces[0]..if is_idle { 0 } else { faces[1] } {
        let flows = flows_at(&atlas, parts, numbers, lists, &cell, [number / 2, number % 2], own);
        given += if part == 0 { flows.linked + flows.passed } else { flows.given };
    }
    total.add(given);
}

/// The values before and after a cell, along each of three axes.
#[device]
fn neighbours<T: Real, const D: usize>(field: Near<T, D, 1>) -> [[f64; 2]; 3] {
    let mut values = [[0.0; 2]; 3];
    for axis in 0..D {
        values[3 - D + axis] = [beside(field, axis, -1) as f64, beside(field, axis, 1) as f64];
    }
    values
}

#[kernel]
fn take_flux<T: Real, const D: usize, const REMAINDERS: usize>(
    flux: &mut T,
    t: Near<T, D, 1>,
    remainder: [Near<T, D, 1>; REMAINDERS],
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    axis: usize,
    is_narrow: bool,
    at: Index<D>,
) {
    let cell = cell_at(&atlas, parts, numbers, lists, local_index(&atlas, at), 0);
    let (own, whole, mut total) = (t[[0; D]] as f64, neighbours(t), 0.0);
    let (rest, rests) =
        if REMAINDERS > 0 { (remainder[0][[0; D]] as f64, neighbours(remainder[0])) } else { (0.0, [[0.0; 2]; 3]) };
    for number in 2 * (3 - D + axis)..2 * (4 - D + axis) {
        let rise = (whole[number / 2][number % 2] - own) + (rests[number / 2][number % 2] - rest);
        let around = Temperatures { own, remainder: rest, rise, is_narrow };
        let flows = flows_at(&atlas, parts, numbers, lists, &cell, [number / 2, number % 2], around);
        total += (0.5 - (number % 2) as f64) * (flows.linked + flows.tied);
    }
    *flux = T::of(if own.is_nan() { own } else { total / cell.area(3 - D + axis) });
}

/// Whether the temperature of a cut cell's node may differ from that at a `point` of the wanted part in it.
///
/// The node of a cell that a good conductor or a curved surface cuts stands for all of that body.
#[device]
fn is_apart(parts: Table<Part>, cell: &Cell, point: [f64; 3]) -> bool {
    let (own, central) = (layers_at(parts, cell, point), layers_at(parts, cell, cell.centre()));
    own.is_wanted == 1
        && holder(parts, own) == 0
        && (own.body != core_of(parts, cell).layers.body || cell.curves == 0 && own.body == central.body)
}

#[kernel]
fn weigh_region<T: Real, const D: usize>(
    t: Near<T, D, 1>,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    part: u16,
    at: Index<D>,
    sums: &mut Sum<[f64; 2]>,
    extremes: &mut Min<[f64; 2]>,
) {
    let cell = cell_at(&atlas, parts, numbers, lists, local_index(&atlas, at), part);
    let share = share_of(parts, numbers, &cell);
    let (volume, mut own) = (share.own, t[[0; D]] as f64);
    if volume > 0.0 && cell.count > 0 && !own.is_nan() && is_apart(parts, &cell, share.centroid) {
        let sample = Sample { local: cell.local, point: share.centroid };
        own = read(&atlas, parts, numbers, lists, sample, own, neighbours(t)).value;
    }
    let counts = volume > 0.0 && !own.is_nan();
    sums.add(if counts { [volume, volume * own] } else { [0.0; 2] });
    extremes.add(if counts { [own, -own] } else { [f64::INFINITY; 2] });
}

impl<const D: usize> Scene<D> {
    /// Leaves this block's part of what a `boundary` gives in `total`.
    ///
    /// The fields are the temperature, its remainder, and the equations' ties and heating, which have this `unit`.
    pub fn flow<T: Real>(
        &self,
        boundary: Boundary,
        [t, remainder, ties, heating]: [View<T, D>; 4],
        marks: View<u16, D>,
        unit: f64,
        total: Slot,
    ) -> Result<Launch> {
        let Self { atlas, parts, numbers, lists, .. } = self;
        let (cells, part, faces) = match boundary {
            Boundary::Edge(axis, side) => (self.rim(axis, side), 0, [0, 1].map(|end| 2 * (3 - D + axis) + side + end)),
            Boundary::Region(number) => (self.bounds(number, 1), number as u16 + 1, [2 * (3 - D), 6]),
        };
        let narrow = is_narrow::<T>();
        let call = add_flows::<T, D>(
            t, remainder, ties, heating, marks, *atlas, parts, numbers, lists, part, faces, narrow, unit, total,
        );
        Ok(Launch::new(cells, call)?)
    }

    /// Sets each cell to the mean of the fluxes along `axis` through its two faces.
    pub fn flux<T: Real, const REMAINDERS: usize>(
        &self,
        flux: &mut Field<T, D>,
        t: &Field<T, D>,
        remainder: [&Field<T, D>; REMAINDERS],
        axis: usize,
    ) -> Result<Launch> {
        let Self { atlas, parts, numbers, lists, .. } = self;
        let call = take_flux(flux, t, remainder, *atlas, parts, numbers, lists, axis, is_narrow::<T>());
        Ok(Launch::new(self.interior(), call)?)
    }

    /// Leaves this block's part of a region in `totals`: its volume and the integral of `t`, and then the least `t` and
    /// minus the greatest.
    pub fn weigh<T: Real>(&self, t: View<T, D>, region: usize, totals: &mut Buffer<[f64; 2]>) -> Result<Launch> {
        let (Self { atlas, parts, numbers, lists, .. }, [sums, extremes]) = (self, slots(totals, 0)?);
        let call = weigh_region::<T, D>(t, *atlas, parts, numbers, lists, region as u16 + 1, sums, extremes);
        Ok(Launch::new(self.bounds(region, 0), call)?)
    }
}
