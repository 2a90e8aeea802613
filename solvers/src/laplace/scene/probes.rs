//! The temperature at any point.
//!
//! Along each axis, the temperature is linear in the resistance from one terminal to the next. So a point differs from its
//! cell's node by the sum of what each axis gives. That is of second order, and exact in layers.

use super::cells::{Cell, cell_at, layers_at, nominal};
use super::faces::{cells_of_face, usual_tracing};
use super::rays::{HIGH, LOW, NOWHERE, contact, cross};
use super::solids::{Ray, inner};
use super::surfaces::surface;
use super::tables::{Atlas, Kind, Part, holder};
use super::{Scene, in_three};
use crate::laplace::Problem;
use crate::support::Result;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Field, Plain, Real, Region, Table, device, kernel};
use std::array::from_fn;

/// A probe may lie on a surface, so it is sampled on all sides of that, at this share of a cell.
const NUDGE: f64 = 1e-8;

#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Sample {
    pub local: [usize; 3],
    pub point: [f64; 3],
}

#[derive(Clone, Copy, Plain, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Reading {
    probe: usize,
    /// Only a probe's highest counts: 3 if it is fixed, 2 if solid, 1 in a fluid and 0 in a void.
    precedence: usize,
    /// The better the conductor, the less the temperature differs from its node's.
    weight: f64,
    pub value: f64,
}

/// A problem's probes, as far as they lie in a scene's block.
pub struct Probes {
    count: usize,
    /// The probe of each sample.
    owners: Vec<usize>,
    samples: Buffer<Sample>,
}

#[kernel]
fn find_filled(
    is_filled: &mut u32,
    sample: &Sample,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
) {
    let cell = cell_at(&atlas, parts, numbers, lists, sample.local, 0);
    *is_filled = (parts[holder(parts, layers_at(parts, &cell, sample.point)) as usize].kind != Kind::Void) as u32;
}

/// The temperature of the nearest centre in the same body as the `point`: the cell's `own`, or one `around` it. It is NaN
/// if there is none.
#[device]
fn nearest_alike(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    cell: &Cell,
    point: [f64; 3],
    temperatures: (f64, [[f64; 2]; 3]),
) -> f64 {
    let (own, around) = temperatures;
    let (body, mut value, mut least) = (layers_at(parts, cell, point).body, f64::NAN, f64::INFINITY);
    for number in 2 * atlas.first..7 {
        let (axis, side, mut local, mut offset) = (number / 2 % 3, number % 2, cell.local, cell.centre());
        local[axis] = if number < 6 { local[axis] + 2 * side - 1 } else { local[axis] };
        offset[axis] += if number < 6 { (2.0 * side as f64 - 1.0) * cell.width(axis) } else { 0.0 };
        offset = [offset[0] - point[0], offset[1] - point[1], offset[2] - point[2]];
        let other = cell_at(atlas, parts, numbers, lists, local, 0);
        let layers = layers_at(parts, &other, other.centre());
        if other.exists && layers.body == body && holder(parts, layers) == 0 && inner(offset, offset) < least {
            (value, least) = (if number < 6 { around[axis][side] } else { own }, inner(offset, offset));
        }
    }
    value
}

/// `around` has the temperatures of the cells before and after, along each axis.
#[device]
#[inline(never)]
pub fn read(
    atlas: &Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    sample: Sample,
    own: f64,
    around: [[f64; 2]; 3],
) -> Reading {
    let cell = cell_at(atlas, parts, numbers, lists, sample.local, 0);
    let layers = layers_at(parts, &cell, sample.point);
    let part = holder(parts, layers) as usize;
    let mut reading = Reading { probe: 0, precedence: 0, weight: 1.0, value: parts[part].temperature };
    match parts[part].kind {
        Kind::Fixed => reading.precedence = 3,
        Kind::Fluid => reading.precedence = 1,
        Kind::Solid if !own.is_nan() => reading = Reading { probe: 0, precedence: 2, weight: 0.0, value: own },
        _ => {}
    }
    let central = layers_at(parts, &cell, cell.centre());
    // Each axis would add the whole jump across a curved barrier.
    if reading.precedence == 2 && cell.is_parted {
        let value = nearest_alike(atlas, parts, numbers, lists, &cell, sample.point, (own, around));
        if !value.is_nan() || contact(parts, numbers, layers.body, central.body).0 > 0.0 {
            let (precedence, weight) = (if value.is_nan() { 0 } else { 2 }, nominal(parts, &cell, layers, 2));
            return Reading { probe: 0, precedence, weight, value };
        }
    }
    let central = parts[holder(parts, central) as usize].kind;
    let point = if central == Kind::Solid || central == Kind::Fixed { cell.centre() } else { sample.point };
    let mut number = if reading.precedence == 2 { 2 * atlas.first } else { 6 };
    while number < 6 {
        let (axis, side) = (number / 2, number % 2);
        let cells = cells_of_face(atlas, parts, numbers, lists, &cell, axis, side);
        let mut tracing = usual_tracing(atlas, &cells, axis);
        (tracing.marked, tracing.mark) = (1 - side, sample.point[axis]);
        let mut marked = point;
        marked[axis] = sample.point[axis];
        let kind = parts[holder(parts, layers_at(parts, &cell, marked)) as usize].kind;
        tracing.extrapolates = cell.curves > 0 && kind == Kind::Fluid;
        let found = cross(parts, numbers, &cells, Ray { axis, point }, tracing);
        let path = found.passing;
        reading.weight = reading.weight.max(nominal(parts, &cell, layers, axis));
        number += if path.area > 0.0 { 2 - side } else { 1 };
        if path.ends[1 - side] == NOWHERE && path.ends[side] == NOWHERE {
            continue;
        }
        let (wraps, mut ends) = (cells[0].high[axis] > cells[1].low[axis], [f64::NAN; 2]);
        for end in 0..2 {
            ends[end] = match path.ends[end] {
                NOWHERE => f64::NAN,
                LOW | HIGH if end != side => own,
                LOW | HIGH => {
                    around[axis][side] + if wraps { (2.0 * side as f64 - 1.0) * atlas.jumps[axis] } else { 0.0 }
                }
                part => parts[part as usize].temperature,
            };
        }
        if path.ends[side] >= LOW && !cells[side].exists {
            let (inner, edge) = (ends[1 - side], [axis, side]);
            let found = surface(atlas, numbers, lists, &cell, edge, path, inner);
            ends[side] = inner + (found.link * (found.ambient - inner) + found.inflow) / path.conductance;
        }
        // No heat flows along a path that a void ends.
        let (from, to) =
            (if ends[0].is_nan() { ends[1] } else { ends[0] }, if ends[1].is_nan() { ends[0] } else { ends[1] });
        let difference = from + (to - from) * found.before_mark * path.conductance - own;
        reading.value += if difference.is_nan() { 0.0 } else { difference };
    }
    reading
}

#[kernel]
fn read_samples<T: Real, const D: usize>(
    reading: &mut Reading,
    sample: &Sample,
    t: Table<T, D>,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
) {
    let (mut at, mut around) = ([0; D], [[0.0; 2]; 3]);
    for axis in 0..D {
        at[axis] = sample.local[3 - D + axis];
    }
    for axis in 0..D {
        for side in 0..2 {
            let mut next = at;
            next[axis] = at[axis] + 2 * side - 1;
            around[3 - D + axis][side] = t[next] as f64;
        }
    }
    *reading = read(&atlas, parts, numbers, lists, *sample, t[at] as f64, around);
}

impl Probes {
    pub fn new<const D: usize>(scene: &Scene<D>, problem: &Problem<D>) -> Result<Self> {
        let (mut owners, mut samples, Scene { axes, block, .. }) = (vec![], vec![], scene);
        for (probe, at) in problem.probes.iter().enumerate() {
            for corner in Region::from([2; D]).chunks(1).map(|corner| corner.start()) {
                let point: [f64; D] = from_fn(|number| {
                    let (axis, x) = (&axes[number], at[number]);
                    let (length, sign) = (axis.plane(axis.cells), 2.0 * corner[number] as f64 - 1.0);
                    let nudge = NUDGE * axis.width(axis.cell_at(x)) + 1e-12 * length;
                    (x + sign * nudge).clamp(nudge, length - nudge)
                });
                let cell: [usize; D] = from_fn(|axis| axes[axis].cell_at(point[axis]));
                if (0..D).all(|axis| (block.start()[axis]..block.end()[axis]).contains(&cell[axis])) {
                    let local = from_fn::<_, D, _>(|axis| cell[axis] + 1 - block.start()[axis]);
                    samples.push(Sample { local: in_three(local, 1), point: in_three(point, 0.0) });
                    owners.push(probe);
                }
            }
        }
        Ok(Self { count: problem.probes.len(), owners, samples: scene.queue.upload(&samples)? })
    }

    /// For each probe, its samples that are not in a void.
    pub(super) fn count_filled<const D: usize>(&self, scene: &Scene<D>) -> Result<Vec<u64>> {
        let (Scene { queue, atlas, parts, numbers, lists, .. }, mut counts) = (scene, vec![0; self.count]);
        if !self.owners.is_empty() {
            let mut flags = queue.zeros(self.owners.len())?;
            queue.launch(flags.len(), find_filled(&mut flags, &self.samples, *atlas, parts, numbers, lists))?;
            self.owners.iter().zip(flags.to_vec()?).for_each(|(&probe, flag)| counts[probe] += u64::from(flag));
        }
        Ok(counts)
    }

    /// The temperature of each, on all ranks. The halo of `t` is up to date.
    pub fn read<T: Real, const D: usize>(
        &self,
        scene: &Scene<D>,
        t: &Field<T, D>,
        ranks: &dyn Communicator,
    ) -> Result<Vec<f64>> {
        let (Scene { queue, atlas, parts, numbers, lists, .. }, mut own) = (scene, vec![]);
        if self.count == 0 {
            return Ok(vec![]);
        } else if !self.owners.is_empty() {
            let (mut readings, t) = (queue.zeros(self.owners.len())?, t.view().with_halo());
            queue
                .launch(readings.len(), read_samples(&mut readings, &self.samples, t, *atlas, parts, numbers, lists))?;
            own.extend(readings.to_vec()?.into_iter().zip(&self.owners).map(|(it, &probe)| Reading { probe, ..it }));
        }
        let mut all = ranks.gather_lists(&own)?.concat();
        all.sort_by_key(|reading| (reading.probe, usize::MAX - reading.precedence));
        let mean = |readings: &[Reading]| {
            let first = readings[0];
            let peers = || readings.iter().filter(|reading| reading.precedence == first.precedence);
            let weight: f64 = peers().map(|reading| reading.weight).sum();
            first.value + peers().map(|reading| reading.weight / weight * (reading.value - first.value)).sum::<f64>()
        };
        Ok(all.chunk_by(|a, b| a.probe == b.probe).map(mean).collect())
    }
}
