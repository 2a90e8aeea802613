//! One tile of a [`Pass`], in a core's cache.
//!
//! The tile is streamed along its outermost axis, in *layers*: rows, or planes in 3-D. Each step takes a few more layers
//! through every sweep, each sweep a radius behind the one before. So only a band of each field in between is ever
//! held. Sweeps take turns between two rings of such layers for each field.

use crate::base::{Boundary, Region, SignedRegion, overlap};
use crate::launch::{Effect, Iterated, Launch, MAX_DEPTH, Pass, Role, Simd, WIDE};
use crate::memory::ALIGNMENT;
use std::array::from_fn;
use std::cell::Cell;
use std::iter;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice::from_raw_parts_mut;

/// A step takes so many rows: enough to spread the cost of starting the kernel, and few enough to stay in the cache.
const STEP_ROWS: usize = 14;
/// A ring has at least this many layers for each that is copied across its ends.
const LAYERS_AN_OVERHANG: usize = 4;
/// A thread keeps its rings for the next tile, unless they are larger than this.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "kernels reach it by address")] [u8; ALIGNMENT]);

thread_local! {
    static RING_MEMORY: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// The axis along which a launch's tiles are streamed.
pub fn stream_axis(launch: &Launch, pass: &Pass) -> usize {
    usize::from(pass.parts.output(launch).rank < 3)
}

/// Writes a tile of the last sweep, and merges the monitored value of each sweep there into `totals`.
///
/// # Safety
/// The launch's memory is the host's, the tile lies within its extent, and nothing else touches the tile's output.
pub unsafe fn run_tile(launch: &Launch, pass: &Pass, tile: Region<3>, simd: Simd, totals: &mut [u8]) {
    let (mut memory, stream) = (RING_MEMORY.take(), stream_axis(launch, pass));
    let rings = Rings::new(launch, pass, tile, &mut memory);
    let (moved, identities, bytes) = (launch.clone(), launch.identities(), totals.len() / pass.sweeps);
    let results = identities.clone();
    let iterated = (0..launch.bindings.len()).map(|position| pass.parts.field_of(position)).collect();
    let first_step = pass.parts.steps.first().map_or(0, |&position| {
        // SAFETY: the caller's promise, and a step number is a `u64`.
        unsafe { with_exposed_provenance::<u64>(launch.bindings[position].memory().address).read() }
    });
    let (tile, steps) = (tile.into(), from_fn(|sweep| first_step.wrapping_add(sweep as u64)));
    let mut band = Band { launch, pass, tile, stream, rings, iterated, steps, simd, moved, identities, results };
    let (radius, step) = (pass.axes[stream].radius as isize, band.rings.step);
    let reach = radius * (pass.sweeps as isize - 1);
    for front in (band.tile.0[stream].start - reach..band.tile.0[stream].end + reach).step_by(step) {
        for sweep in 0..pass.sweeps {
            let first = front - sweep as isize * radius;
            // SAFETY: the caller's promise, and the sweep before has just passed these layers by the radius.
            unsafe { band.advance(sweep, first..first + step as isize, &mut totals[sweep * bytes..][..bytes]) };
        }
    }
    if size_of_val(&memory[..]) <= KEPT_BYTES {
        RING_MEMORY.set(memory);
    }
}

/// A place in an array, and the array's strides.
#[derive(Clone, Copy)]
struct Place {
    address: usize,
    strides: [isize; 3],
}

impl Place {
    fn moved(self, by: [isize; 3], element_bytes: usize) -> Self {
        let elements: isize = by.iter().zip(self.strides).map(|(points, stride)| points * stride).sum();
        Self { address: self.address.wrapping_add_signed(elements * element_bytes as isize), ..self }
    }
}

/// Layer `n` lies at `n mod length` in its ring. A kernel finds neighbours by fixed strides, so each ring also has
/// room beyond both ends, for copies of the layers at the other.
struct Rings {
    /// The first ring's place of point zero, if the tile's layers reached so far.
    zero: Place,
    length: usize,
    /// The layers that a step takes.
    step: usize,
    /// The first byte of the first ring's layer zero.
    start: usize,
    ring_bytes: usize,
    layer_bytes: usize,
    element_bytes: usize,
}

impl Rings {
    fn new(launch: &Launch, pass: &Pass, tile: Region<3>, memory: &mut Vec<Line>) -> Self {
        let (stream, element_bytes) = (stream_axis(launch, pass), pass.parts.output(launch).element_bytes);
        let (reach, radius) = (pass.reach(pass.sweeps - 1), pass.axes[stream].radius);
        let behind = reach[stream] + 2 * radius;
        let step = if stream == 0 { 1 } else { STEP_ROWS.min(tile.shape()[stream] + 2 * reach[stream]) };
        let length = (behind + step).max(2 * radius * LAYERS_AN_OVERHANG);

        let lead = reach[2].next_multiple_of(WIDE);
        let pitch = (lead + tile.shape()[2] + reach[2]).next_multiple_of(WIDE);
        let layer = if stream == 0 { (tile.shape()[1] + 2 * reach[1]) * pitch } else { pitch };
        let (layer_bytes, layers) = (layer * element_bytes, length + 2 * radius);
        let ring_bytes = layers * layer_bytes;
        let lines = (2 * pass.parts.fields.len() * ring_bytes).div_ceil(ALIGNMENT);
        // What another kernel left need not be values of this one's type, but is never read as such.
        memory.resize(lines.max(memory.len()), Line([0; ALIGNMENT]));

        let start = memory.as_mut_ptr().expose_provenance() + radius * layer_bytes;
        let [_, top, left] = SignedRegion::from(tile).start();
        let zero = [0, if stream == 0 { reach[1] as isize - top } else { 0 }, lead as isize - left];
        let strides = [layer as isize, pitch as isize, 1];
        let zero = Place { address: start, strides }.moved(zero, element_bytes);
        Self { zero, length, step, start, ring_bytes, layer_bytes, element_bytes }
    }

    /// How far beyond the first ring lies the one that a sweep writes of a field.
    fn offset(&self, field: usize, sweep: usize) -> usize {
        (2 * field + sweep % 2) * self.ring_bytes
    }

    fn slot(&self, layer: isize) -> isize {
        layer.rem_euclid(self.length as isize)
    }

    /// Copies those neighbours of some layers that lie across the ends of the ring at `offset`.
    ///
    /// # Safety
    /// The rings' memory is alive, and `radius` is the one that they were made for.
    unsafe fn overhang(&self, offset: usize, layers: &Range<isize>, radius: usize) {
        let (first, length, radius) = (self.slot(layers.start), self.length as isize, radius as isize);
        let end = first + layers.len() as isize;
        let at = |slot: isize| (self.start + offset).wrapping_add_signed(slot * self.layer_bytes as isize);
        let lowest = if end > length { 0 } else { first };
        for slot in (lowest - radius..0).chain(length..end.min(length) + radius) {
            // SAFETY: the caller's promise.
            unsafe { copy(at(slot), at(self.slot(slot)), self.layer_bytes) };
        }
    }
}

struct Band<'a> {
    launch: &'a Launch,
    pass: &'a Pass,
    tile: SignedRegion,
    stream: usize,
    rings: Rings,
    /// For each argument, the field that it reads or writes.
    iterated: Vec<Option<usize>>,
    /// Each sweep's step number.
    steps: [u64; MAX_DEPTH],
    simd: Simd,
    /// The launch, with its arrays moved to the points in hand.
    moved: Launch,
    /// Of every reduction, and room for as much.
    identities: Vec<u8>,
    results: Vec<u8>,
}

impl Band<'_> {
    /// Takes a sweep through some more layers.
    unsafe fn advance(&mut self, sweep: usize, layers: Range<isize>, total: &mut [u8]) {
        let needed = self.tile.grown(self.pass.reach(self.pass.sweeps - 1 - sweep));
        let computed = self.pass.clipped(&needed, [0; 3]);
        let fresh = computed.along(self.stream, overlap(&computed.0[self.stream], &layers));
        for field in (0..self.pass.parts.fields.len()).filter(|_| sweep > 0 && !fresh.is_empty()) {
            let (read, radius) = (self.rings.offset(field, sweep - 1), self.pass.axes[self.stream].radius);
            // SAFETY: the rings are this pass's.
            unsafe { self.rings.overhang(read, &fresh.0[self.stream], radius) };
        }
        let (own, wanted) = (self.tile.0[2].clone(), fresh.0[2].clone());
        // A margin is rounded up to whole blocks, by running some of the tile's own points twice.
        let blocks = |points: isize| (points as usize).next_multiple_of(WIDE) as isize;
        let left = wanted.start..own.end.min(wanted.start + blocks(own.start - wanted.start));
        let right = own.start.max(wanted.end - blocks(wanted.end - own.end))..wanted.end;
        for (columns, is_own) in [(left, false), (own, true), (right, false)] {
            for part in self.cuts(&fresh.along(2, columns)).parts() {
                let counts = is_own && part.within(&self.tile) == part;
                // SAFETY: the caller's promise.
                unsafe { self.compute(sweep, &part, if counts { total } else { &mut [] }) };
            }
        }
        let held = self.pass.clipped(&needed, self.pass.reach(1));
        if held != computed {
            // SAFETY: these layers of the sweep are done.
            unsafe { self.fill_halo(sweep, fresh, &computed, &held, &layers) };
        }
    }

    /// Runs the kernel at some points that no cut divides. `total` is the monitored value, or empty.
    unsafe fn compute(&mut self, sweep: usize, points: &SignedRegion, total: &mut [u8]) {
        let (Pass { parts, axes, sweeps, .. }, start) = (self.pass, points.start());
        let (mut monitor, mut reductions) = (0, 0);
        for position in 0..self.launch.bindings.len() {
            let place = match (self.launch.bindings[position].role, self.iterated[position]) {
                (Role { effect: Effect::Reduce(fold), .. }, _) => {
                    monitor = if parts.monitor == Some(position) { reductions } else { monitor };
                    reductions += fold.bytes;
                    continue;
                }
                _ if parts.steps.contains(&position) => {
                    Place { address: (&raw const self.steps[sweep]).expose_provenance(), strides: [1; 3] }
                }
                (role, _) if !role.follows_points() => continue,
                (role, Some(field)) if role.writes() && sweep + 1 < *sweeps => self.in_ring(field, sweep, start),
                (role, Some(field)) if !role.writes() && sweep > 0 => self.in_ring(field, sweep - 1, start),
                _ => self.in_array(position, start),
            };
            if let Some(raw) = &mut self.moved.bindings[position].raw {
                (raw.address, raw.strides) = (place.address, place.strides);
            }
        }
        self.moved.origin = from_fn(|axis| {
            let index = self.launch.origin[axis] as isize + start[axis];
            axes[axis].period.map_or(index, |period| index.rem_euclid(period as isize)) as usize
        });
        let monitor = monitor..monitor + total.len();
        self.results.copy_from_slice(&self.identities);
        self.results[monitor.clone()].copy_from_slice(total);
        // SAFETY: the points and their neighbours lie in the rings, or within the pass's footing in the arrays.
        unsafe {
            (self.launch.kernel.run_tile)(&self.moved, points.shape().into(), self.simd, &mut self.results);
        }
        total.copy_from_slice(&self.results[monitor]);
    }

    /// Fills what the next sweep reads beyond the grid's edges. As in a field's own halo, each axis copies those of
    /// the inner axes along.
    unsafe fn fill_halo(
        &self,
        sweep: usize,
        mut fresh: SignedRegion,
        computed: &SignedRegion,
        held: &SignedRegion,
        layers: &Range<isize>,
    ) {
        for axis in (self.stream..3).rev() {
            let (inside, all) = (&computed.0[axis], &held.0[axis]);
            let halos = [(all.start..inside.start, inside.start), (inside.end..all.end, inside.end)];
            for (side, ((halo, edge), end)) in halos.into_iter().zip(self.pass.axes[axis].ends).enumerate() {
                for index in halo {
                    let image = (end == Boundary::Mirror).then_some(2 * edge - 1 - index);
                    // A mirror's first layers come before their images in the stream, and wait for them.
                    let due = image.filter(|_| side == 0).unwrap_or(index);
                    if axis != self.stream || layers.contains(&due) {
                        // SAFETY: the caller's promise.
                        unsafe { self.fill_slab(sweep, &fresh.along(axis, index..index + 1), [axis, side], image) };
                    }
                }
            }
            fresh = fresh.along(axis, all.clone());
        }
    }

    /// Copies a slab at one `side` of `axis` from its mirror `image`, or else from the fields' fixed halos.
    unsafe fn fill_slab(&self, sweep: usize, slab: &SignedRegion, [axis, side]: [usize; 2], image: Option<isize>) {
        let bytes = self.rings.element_bytes;
        for (field, Iterated { now, is_odd, .. }) in self.pass.parts.fields.iter().enumerate() {
            let negate = self.pass.negate.filter(|_| image.is_some() && is_odd[axis][side]);
            for part in self.cuts(slab).parts() {
                let ([planes, rows, columns], start) = (part.shape(), part.start());
                let to = self.in_ring(field, sweep, start);
                let from = match image {
                    Some(image) => self.in_ring(field, sweep, part.along(axis, image..image + 1).start()),
                    None => self.in_array(now[0], start),
                };
                for row in (0..planes as isize).flat_map(|z| (0..rows as isize).map(move |y| [z, y, 0])) {
                    let (to, length) = (to.moved(row, bytes).address, columns * bytes);
                    // SAFETY: both rows are held, and an image lies inside the grid. What has a sign has no padding.
                    unsafe {
                        copy(to, from.moved(row, bytes).address, length);
                        negate.inspect(|negate| negate(from_raw_parts_mut(with_exposed_provenance_mut(to), length)));
                    }
                }
            }
        }
    }

    fn in_ring(&self, field: usize, sweep: usize, mut point: [isize; 3]) -> Place {
        point[self.stream] = self.rings.slot(point[self.stream]);
        let zero =
            Place { address: self.rings.zero.address.wrapping_add(self.rings.offset(field, sweep)), ..self.rings.zero };
        zero.moved(point, self.rings.element_bytes)
    }

    fn in_array(&self, position: usize, point: [isize; 3]) -> Place {
        let raw = self.launch.bindings[position].memory();
        let point = from_fn(|axis| self.pass.axes[axis].place(point[axis]));
        Place { address: raw.address, strides: raw.strides }.moved(point, raw.element_bytes)
    }

    /// Where the tile ends, a periodic axis starts again, or the rings do.
    fn cuts(&self, region: &SignedRegion) -> Cuts {
        let places = from_fn(|axis| {
            let (own, origin) = (&self.tile.0[axis], self.launch.origin[axis] as isize);
            let first = region.0[axis].start;
            let [low, high] =
                self.pass.axes[axis].period.map_or([first; 2], |period| [-origin, period as isize - origin]);
            let seam = first - self.rings.slot(first) + self.rings.length as isize;
            // A row's margins are runs of their own already.
            let [start, end] = if axis == 2 { [first; 2] } else { [own.start, own.end] };
            [start, end, low, high, if axis == self.stream { seam } else { first }]
        });
        Cuts { region: region.clone(), places }
    }
}

struct Cuts {
    region: SignedRegion,
    places: [[isize; 5]; 3],
}

impl Cuts {
    fn parts(self) -> impl Iterator<Item = SignedRegion> {
        let Self { region, places } = self;
        let mut next = (!region.is_empty()).then(|| region.start());
        iter::from_fn(move || {
            let start = next?;
            let end = |axis: usize| {
                places[axis].into_iter().filter(|&cut| cut > start[axis]).fold(region.0[axis].end, isize::min)
            };
            let part = SignedRegion(from_fn(|axis| start[axis]..end(axis)));
            next = (0..3).rev().find(|&axis| part.0[axis].end < region.0[axis].end).map(|moving| {
                from_fn(|axis| {
                    if axis == moving {
                        part.0[axis].end
                    } else if axis < moving {
                        start[axis]
                    } else {
                        region.0[axis].start
                    }
                })
            });
            Some(part)
        })
    }
}

/// # Safety
/// Both ranges are valid, and apart.
unsafe fn copy(to: usize, from: usize, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { with_exposed_provenance_mut::<u8>(to).copy_from_nonoverlapping(with_exposed_provenance(from), bytes) }
}
