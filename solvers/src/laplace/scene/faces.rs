//! The conductances across a face: those of a bundle of rays, side by side.
//!
//! That is exact for layers in series and in parallel. But a cell has one temperature, and all of its rays end at it. So
//! where they would short a surface, or move it, the ray through the centres stands for them.

use super::barriers::{NO_BARRIER, barrier_between, level_with, may_have_barrier};
use super::cells::{Cell, MOST_CUTS, MUCH_BETTER, Strip, cell_at, layers_at, next_strip, nominal, resistivity};
use super::portions::{Core, core_of};
use super::rays::{Crossing, Face, HIGH, LOW, Path, Tracing, cross};
use super::solids::Ray;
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
    Tracing {
        moves_nodes: !(cells[0].is_parted || cells[1].is_parted),
        overhangs,
        forced: [f64::NAN; 2],
        marked: 2,
        mark: 0.0,
        extrapolates: false,
    }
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

/// Traces a ray so that it does not lead around the end of a barrier.
///
/// If a node lies behind one, it moves level with its cell's core. If it is still behind, the ray has no link, unless both
/// cells are layered alike.
#[device]
fn cross_between_cores(
    parts: Table<Part>,
    numbers: Table<f64>,
    cells: &[Cell; 2],
    cores: [Core; 2],
    ray: Ray,
    usual: Tracing,
) -> Crossing {
    let mut tracing = usual;
    loop {
        let (mut found, mut barriers) = (cross(parts, numbers, cells, ray, tracing), [NO_BARRIER; 2]);
        let (mut has_moved, mut bodies) = (false, [0; 2]);
        for side in 0..2 {
            let mut point = ray.point;
            point[ray.axis] = found.places[side];
            if found.conductivities[side] > 0.0 && may_have_barrier(parts, &cells[side]) {
                barriers[side] = barrier_between(parts, numbers, &cells[side], [point, cores[side].at]);
                bodies[side] = layers_at(parts, &cells[side], point).body;
            }
            if barriers[side] == ray.axis && tracing.forced[side].is_nan() {
                (tracing.forced[side], has_moved) = (level_with(parts, &cells[side], ray, cores[side]), true);
            }
        }
        if has_moved {
            continue;
        }
        let are_alike = barriers[0] == barriers[1] && cores[0].layers.body == cores[1].layers.body;
        for side in 0..if are_alike || !(cells[0].exists && cells[1].exists) { 0 } else { 2 } {
            if barriers[side] != NO_BARRIER {
                let (across, body) = (barriers[side], bodies[side] as usize);
                let is_cut_short = cells[side].low[across] <= parts[body].solid.low[across]
                    && parts[body].solid.high[across] <= cells[side].high[across]
                    && MUCH_BETTER * found.conductivities[1 - side] > found.conductivities[side];
                found.face.shorted = if is_cut_short { bodies[side] } else { found.face.shorted };
                found.face.link.conductance = 0.0;
            }
        }
        return found;
    }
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

    let (mut total, mut cores) = (Face::none(), [Core::central(&cells[0]), Core::central(&cells[1])]);
    for side in 0..if may_have_barrier(parts, &cells[0]) || may_have_barrier(parts, &cells[1]) { 2 } else { 0 } {
        cores[side] = core_of(parts, &cells[side]);
    }
    while !strip.is_last(&cells[0]) {
        strip = next_strip(parts, &cells[0], &cells[1], strip);
        let own = cross_between_cores(parts, numbers, cells, cores, strip.ray, tracing);
        // A fixed surface is where the line of centres meets it, which is of second order. But that line may miss a wire.
        let is_replaced = may_stand_in
            && (own.fixed - central.fixed).abs() > 1e-9 * cells[0].width(axis)
            && own.best <= MUCH_BETTER * central.poorest;
        total = total.beside(if is_replaced { central.face } else { own.face }, strip.area());
    }
    total
}
