//! The conductances across a face: those of a bundle of rays, side by side.
//!
//! That is exact for layers in series and in parallel. But a cell has one temperature, and all of its rays end at it. So
//! where they would short a surface, or move it, the ray through the centres stands for them.

use super::cells::{Cell, MOST_CUTS, MUCH_BETTER, Strip, cell_at, layers_at, next_strip, nominal, resistivity};
use super::rays::{Crossing, Face, HIGH, LOW, Path, Tracing, cross};
use super::tables::{Atlas, Part, holder};
use crate::laplace::edge::Beyond;
use oxsolve_kernels::{Table, device};

/// The two cells of one face of a `cell`, the low one first.
#[device]
pub fn cells_of_face(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    cell: &Cell,
    axis: usize,
    side: usize,
) -> [Cell; 2] {
    let mut local = cell.local;
    local[axis] = local[axis] + 2 * side - 1;
    let other = cell_at(atlas, parts, numbers, lists, local, 0);
    if side == 0 { [other, *cell] } else { [*cell, other] }
}

/// How the rays of a face are traced unless there is a reason for another way.
#[device]
pub fn usual_tracing(atlas: &Atlas, cells: &[Cell; 2], axis: usize) -> Tracing {
    let is_edge = !(cells[0].exists && cells[1].exists);
    let overhangs = is_edge && atlas.edges[axis][cells[0].exists as usize] == Beyond::HalfCell;
    // A curved contact or shell has both of its sides in one cell, and only the centres keep them apart.
    Tracing { moves_nodes: !(cells[0].is_parted || cells[1].is_parted), overhangs, marked: 2, mark: 0.0 }
}

/// If a curved, much better conductor reaches into a cell but not to its centre, the cell has that one's temperature.
/// This is then the resistance from the centre to the surface's tangent plane, along `axis`. Otherwise it is zero.
#[device]
fn shortfall(parts: Table<Part>, numbers: Table<f64>, cell: &Cell, axis: usize) -> f64 {
    for cut in 0..if cell.curves == 1 { cell.count.min(MOST_CUTS) } else { 0 } {
        let part = cell.cuts[cut] as usize;
        if !parts[part].solid.is_curved() || parts[part].is_overlay {
            continue;
        }
        let (centre, (height, normal)) = (cell.centre(), parts[part].solid.height(cell.centre()));
        let mut steepest = 0;
        for other in 1..3 {
            let is_steeper = normal[other].abs() * cell.width(other) > normal[steepest].abs() * cell.width(steepest);
            steepest = if is_steeper { other } else { steepest };
        }
        // The end of the ray that goes deepest into the other side. A thin shape has no tangent plane to speak of.
        let (mut corner, mut is_thick) = (centre, true);
        for other in 0..3 {
            is_thick &= normal[other] == 0.0 || parts[part].solid.radius > cell.width(other);
            let reach = 0.5 * cell.width(other) * (1.0 - if other == steepest { 1e-6 } else { 1.0 / cell.strips });
            corner[other] -= if normal[other] == 0.0 { 0.0 } else { reach.copysign(normal[other] * height) };
        }
        let (near, far) = (layers_at(parts, cell, centre), layers_at(parts, cell, corner));
        let is_across = parts[part].solid.height(corner).0 * height < 0.0;
        let is_better = nominal(parts, cell, far, steepest) > MUCH_BETTER * nominal(parts, cell, near, steepest);
        if is_across && is_thick && is_better && holder(parts, near) == 0 && holder(parts, far) == 0 {
            let excess = resistivity(parts, numbers, cell, near, axis) - resistivity(parts, numbers, cell, far, axis);
            return (height.abs() * excess / normal[axis].abs().max(1e-9)).max(f64::MIN_POSITIVE);
        }
    }
    0.0
}

/// What the ray through the centres lacks, if it leads from the poorer material into a cell with a [`shortfall`].
#[device]
fn shortfall_between(parts: Table<Part>, numbers: Table<f64>, cells: &[Cell; 2], axis: usize) -> f64 {
    if !(cells[0].exists && cells[1].exists)
        || cells[0].curves.max(cells[1].curves) != 1
        || cells[0].is_parted
        || cells[1].is_parted
    {
        return 0.0;
    }
    let (mut gaps, mut materials) = ([0.0; 2], [0; 2]);
    for side in 0..2 {
        gaps[side] = shortfall(parts, numbers, &cells[side], axis);
        materials[side] = layers_at(parts, &cells[side], cells[side].centre()).conductivity;
    }
    if materials[0] == materials[1] && (gaps[0] == 0.0 || gaps[1] == 0.0) { gaps[0] + gaps[1] } else { 0.0 }
}

#[device]
pub fn face(atlas: &Atlas, parts: Table<Part>, numbers: Table<f64>, cells: &[Cell; 2], axis: usize) -> Face {
    if cells[0].exists && cells[1].exists && cells[0].count + cells[1].count == 0 {
        let (low, high) = (cells[0].layers, cells[1].layers);
        let (holders, mut found) = ([holder(parts, low), holder(parts, high)], Face::none());
        if holders[0] != 0 && holders[1] != 0 {
            return found;
        } else if holders[0] == holders[1] && (low.body == high.body || parts[low.body as usize].contacts.count == 0) {
            let resistance = cells[0].width(axis) * resistivity(parts, numbers, &cells[0], low, axis)
                + cells[1].width(axis) * resistivity(parts, numbers, &cells[1], high, axis);
            let area = cells[0].area(axis);
            found.link = Path { ends: [LOW, HIGH], conductance: 2.0 * area / resistance, area };
            return found;
        }
    }
    trace_bundle(atlas, parts, numbers, cells, axis)
}

#[device]
#[inline(never)]
fn trace_bundle(atlas: &Atlas, parts: Table<Part>, numbers: Table<f64>, cells: &[Cell; 2], axis: usize) -> Face {
    let (mut tracing, gap) = (usual_tracing(atlas, cells, axis), shortfall_between(parts, numbers, cells, axis));
    tracing.moves_nodes &= gap == 0.0;
    let (mut strip, area) = (Strip::before(&cells[0], axis), cells[0].area(axis));
    let mut central: Crossing = cross(parts, numbers, cells, strip.ray, tracing);
    let may_stand_in = central.has_solid || central.fixed > 0.0;
    central.face.link.conductance /= 1.0 + gap * central.face.link.conductance;
    if cells[0].count + cells[1].count == 0 || !tracing.moves_nodes && may_stand_in {
        return Face::none().beside(central.face, area);
    }

    let mut total = Face::none();
    // Of the open and of the barred rays between solid nodes: the area, that times the conductivity, and the link.
    let (mut areas, mut weights, mut links) = ([0.0; 2], [0.0; 2], [0.0; 2]);
    while !strip.is_last(&cells[0]) {
        strip = next_strip(parts, &cells[0], &cells[1], strip);
        let own = cross(parts, numbers, cells, strip.ray, tracing);
        // A fixed surface is where the line of centres meets it, which is of second order.
        let is_replaced = may_stand_in && (own.fixed - central.fixed).abs() > 1e-9 * cells[0].width(axis);
        let ray = if is_replaced { central } else { own };
        total = total.beside(ray.face, strip.area());
        if ray.conductivity > 0.0 {
            areas[ray.is_barred as usize] += strip.area();
            weights[ray.is_barred as usize] += strip.area() * ray.conductivity;
            links[ray.is_barred as usize] += strip.area() * ray.face.link.conductance;
        }
    }
    // At the corner of a thin, flat barrier, the rays that pass beside it would join the nodes of its two sides.
    if areas[0] > 0.0 && areas[1] > 0.0 && cells[0].curves + cells[1].curves == 0 {
        let ratio = (weights[0] / areas[0]) / (weights[1] / areas[1]);
        if ratio < MUCH_BETTER && ratio * MUCH_BETTER > 1.0 {
            total.link.conductance = total.link.conductance.min(links[1] * (1.0 + areas[0] / areas[1]));
        }
    }
    total
}
