//! One rank's atoms and ghosts, in the backend's memory.

use crate::md::system::{FixedPosition, OWN, PeriodicBox, Site, to_fixed, wrapped};
use crate::support::{self, Result};
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::{Buffer, Index, Launch, Max, Min, Plain, Queue, Table, kernel};
use std::ops::Range;

/// Slots are counted in 32 bits, with room for the padding of vector code.
pub const MAX_SLOTS: usize = 1 << 31;

/// All that a simulation knows of one atom. With a [`Moment`](crate::md::Moment), they are a state to resume from.
///
/// Its places are in a box with right angles, before any tilt and before the moment's stretch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Plain, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    /// Where it is, which may be a little outside the box.
    pub position: [f64; 3],
    /// Its velocity at a whole step, or that of the search for a minimum.
    pub velocity: [f64; 3],
    /// Its reference position: where it was when the lists were built, which decides the order of every sum.
    pub reference: [f64; 3],
    /// The unwrapped position that displacements are measured from. A minimisation keeps the velocity here.
    pub origin: [f64; 3],
    /// The atom's own number, from 1.
    pub id: u64,
    /// The box lengths to add to the position, along each axis, to undo all wrapping.
    pub image: [i32; 3],
    /// Its type: an index of the species.
    pub kind: u32,
}

/// What undoes the wrapping of an atom's position. Only outputs need it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Unwrapping {
    pub origin: [f64; 3],
    pub image: [i32; 3],
}

/// Ranges of slots that spare a step the ghosts, or the atoms, where those lie together.
#[derive(Default)]
pub struct Spans {
    /// Holds all of the rank's own atoms.
    pub own: Range<usize>,
    /// Holds no ghost.
    pub interior: Range<usize>,
}

#[kernel]
fn find_spans(
    site: &Site,
    at: Index,
    middle: usize,
    own_start: &mut Min<usize>,
    own_end: &mut Max<usize>,
    interior_start: &mut Max<usize>,
    interior_end: &mut Min<usize>,
) {
    if site.source == OWN {
        own_start.add(at[0]);
        own_end.add(at[0] + 1);
    } else if at[0] < middle {
        interior_start.add(at[0] + 1);
    } else {
        interior_end.add(at[0]);
    }
}

/// Arrays with a slot for each atom or ghost, in the order of their cells, and of their ids within a cell.
pub struct Store {
    /// The slots in use.
    pub slots: usize,
    pub spans: Spans,
    span_ends: Buffer<usize>,
    pub pbc: PeriodicBox,
    pub sites: Buffer<Site>,
    /// Half a step behind; see [`at_whole_step`](crate::md::integrators::at_whole_step).
    pub velocities: Buffer<[f64; 3]>,
    pub forces: Buffer<[f64; 3]>,
    pub references: Buffer<[f64; 3]>,
    /// The reference positions in fixed point.
    pub fixed_refs: Buffer<FixedPosition>,
    /// The positions in fixed point, which only mixed precision keeps up to date.
    pub fixed_now: Buffer<FixedPosition>,
    pub ids: Buffer<u64>,
    pub images: Buffer<Unwrapping>,
}

/// If it `rebases`, it wraps each atom into the box, and takes that as its reference position. A ghost gets the id
/// zero.
#[kernel]
fn record_atoms(
    record: &mut Record,
    site: &Site,
    velocity: &[f64; 3],
    reference: &[f64; 3],
    id: &u64,
    unwrapping: &Unwrapping,
    pbc: PeriodicBox,
    rebases: bool,
) {
    let (position, image) =
        if rebases { wrapped(pbc, site.position, unwrapping.image) } else { (site.position, unwrapping.image) };
    *record = Record {
        position,
        velocity: *velocity,
        reference: if rebases { position } else { *reference },
        origin: unwrapping.origin,
        id: if site.source == OWN { *id } else { 0 },
        image,
        kind: site.kind,
    };
}

#[kernel]
fn scatter_records(
    site: &mut Site,
    velocity: &mut [f64; 3],
    reference: &mut [f64; 3],
    fixed_ref: &mut FixedPosition,
    fixed: &mut FixedPosition,
    id: &mut u64,
    unwrapping: &mut Unwrapping,
    at: Index,
    order: Table<u32>,
    records: Table<Record>,
    first_ghost: u32,
    pbc: PeriodicBox,
) {
    let from = order[at[0]];
    let record = records[from as usize];
    let source = if from < first_ghost { OWN } else { from - first_ghost };
    *site = Site { position: record.position, kind: record.kind, source };
    *velocity = record.velocity;
    *reference = record.reference;
    *fixed_ref = to_fixed(pbc, record.reference, record.kind);
    *fixed = to_fixed(pbc, record.position, record.kind);
    *id = record.id;
    *unwrapping = Unwrapping { origin: record.origin, image: record.image };
}

impl Store {
    pub const BYTES_A_SLOT: usize = size_of::<(Site, [f64; 9], [FixedPosition; 2], u64, Unwrapping)>();

    pub fn new(queue: &Queue, pbc: PeriodicBox, room: usize) -> Result<Self> {
        Ok(Self {
            slots: 0,
            spans: Spans::default(),
            span_ends: queue.zeros(4)?,
            pbc,
            sites: queue.zeros(room)?.named("positions"),
            velocities: queue.zeros(room)?.named("velocities"),
            forces: queue.zeros(room)?.named("forces"),
            references: queue.zeros(room)?.named("references"),
            fixed_refs: queue.zeros(room)?.named("fixed-point references"),
            fixed_now: queue.zeros(room)?.named("fixed-point positions"),
            ids: queue.zeros(room)?.named("ids"),
            images: queue.zeros(room)?.named("images"),
        })
    }

    /// The launch that finds the spans of slots that have been filled anew, if there are any `ghosts`.
    pub fn spanning(&mut self, ghosts: usize) -> Result<Option<Launch>> {
        let [own_start, own_end, interior_start, interior_end] = support::slots(&mut self.span_ends, 0)?;
        let call = find_spans(&self.sites, self.slots / 2, own_start, own_end, interior_start, interior_end);
        Ok((ghosts > 0).then(|| Launch::new(self.slots, call)).transpose()?)
    }

    /// Takes what that launch has found.
    pub fn read_spans(&mut self, ghosts: usize) -> Result<()> {
        let ends = if ghosts > 0 { self.span_ends.to_vec()? } else { vec![0, self.slots, 0, self.slots] };
        self.spans = Spans { own: ends[0].min(ends[1])..ends[1], interior: ends[2]..ends[3].min(self.slots) };
        Ok(())
    }

    /// Fills a record for each slot. Before a sort, it `rebases`: each atom's position becomes its reference position.
    pub fn record_into(&self, records: &mut Buffer<Record>, rebases: bool) -> Result<Launch> {
        let Self { slots, sites, velocities, references, ids, images, .. } = self;
        Ok(Launch::new(*slots, record_atoms(records, sites, velocities, references, ids, images, self.pbc, rebases))?)
    }

    /// Fills each slot from the record that `order` names. Those from `first_ghost` on are ghosts.
    pub fn fill_from(&mut self, records: &Buffer<Record>, order: &Buffer<u32>, first_ghost: u32) -> Result<Launch> {
        let Self { slots, pbc, sites, velocities, references, fixed_refs, fixed_now, ids, images, .. } = self;
        let call = scatter_records(
            sites,
            velocities,
            references,
            fixed_refs,
            fixed_now,
            ids,
            images,
            order,
            records,
            first_ghost,
            *pbc,
        );
        Ok(Launch::new(*slots, call)?)
    }
}

/// Enough for the usual ebb and flow between ranks.
pub fn with_spare(length: usize) -> usize {
    length + 16 * length.isqrt() + 16
}

/// Makes sure that `buffer` has `length` elements. If it must grow, its contents are lost.
pub fn make_room<T: Plain>(buffer: &mut Buffer<T>, length: usize) -> Result<()> {
    if buffer.len() < length {
        let queue = buffer.queue().clone();
        *buffer = queue.zeros(0)?;
        *buffer = queue.zeros(with_spare(length))?;
    }
    Ok(())
}
