//! Walking through an atom's list, a batch of neighbours at a time.
//!
//! A batch is up to `N` neighbours in blocks of `B`, with an array for each quantity. One loop gathers their separations,
//! and another works out their forces. A GPU's thread takes one block of four, which stays in registers.
//!
//! The CPU's compiler turns a block of eight into vector instructions if its arithmetic has no branch and ends in stores to
//! adjacent memory. So each case gets a loop of its own, and the running sums are indexed in a way that keeps them in memory.

use super::term::{Evaluation, Tally};
use crate::Result;
use crate::md::atoms::SpecialPairs;
use crate::md::lists::{LOAD, ListLayout, Portion, VECTOR, entry_at};
use crate::md::system::{FixedPosition, PeriodicBox, ROUNDER, Site, Space};
use oxsolve_kernels::{Call, Launch, Plain, Real, Schedule, Sum, Table, View, device, kernel};
use std::array::from_fn;

/// The values of `B`.
pub const ON_CPU: usize = VECTOR as usize;
pub const ON_GPU: usize = LOAD as usize;
/// The threads that a GPU starts together. The slowest warp holds on to the registers of all, so they are few.
pub const THREADS: u32 = 128;
/// An atom's sums are the force's three parts, and then, if they are measured, those of a [`Tally`].
pub const FORCE: usize = 3;
pub const MEASURED: usize = 10;

/// How separations are found.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(C)]
pub struct Style {
    /// Whether the fixed-point positions are up to date, and fine enough for `f32`.
    pub is_quantised: bool,
    /// Whether the box is tilted or stretched.
    pub is_deformed: bool,
    pub is_tilted: bool,
}

/// What a kernel is to do. On a GPU it is compiled for each choice.
#[derive(Clone, Copy, PartialEq, Plain)]
#[repr(C)]
pub struct Task {
    pub types: u32,
    /// The parts that a list is dealt into, a block at a time. Each is a thread's on a GPU.
    pub parts: u32,
    /// From one of a part's blocks to the next, or zero for all pairs.
    pub stride: u32,
    pub style: Style,
    pub wraps: bool,
    /// Whether the points are the atoms of the border, and not the slots.
    pub is_border: bool,
}

/// What may change in a run without another compilation.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Walk {
    pub pbc: PeriodicBox,
    pub layout: ListLayout,
    /// An atom whose reference position is this far from every periodic face has no neighbour across one.
    pub interior: [u32; 3],
    /// The square of the kernel's longest cutoff.
    pub cutoff2: f64,
}

#[device]
pub fn slot_of(point: usize, border: Table<u32>, task: Task) -> usize {
    if task.is_border { border[point] as usize } else { point }
}

/// The atom whose list is walked, and how far one part of it has got.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Cursor<const B: usize> {
    site: Site,
    fixed: FixedPosition,
    stretch: [f64; 3],
    /// The entries of the next block, which are asked for before the last ones are used.
    coming: [u32; B],
    pub kind: u32,
    pub slot: u32,
    length: u32,
    part: u32,
    pub next: u32,
    pub blocks: u32,
    wraps: bool,
}

#[device]
#[allow(clippy::too_many_arguments, reason = "they are its kernels' own")]
pub fn cursor_at<const B: usize>(
    slot: usize,
    part: usize,
    length: u32,
    entries: Table<[u32; B]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    fixed_refs: Table<FixedPosition>,
    space: Space,
    walk: Walk,
    task: Task,
) -> Cursor<B> {
    // A GPU's threads all wrap, since a branch would cost them more.
    let mut is_near_face = B == ON_GPU;
    for axis in 0..if B == ON_GPU { 0 } else { 3 } {
        let at = fixed_refs[slot].at[axis];
        is_near_face |= at.min(!at) < walk.interior[axis];
    }
    let mut own = Cursor {
        site: sites[slot],
        fixed: fixed_now[slot],
        stretch: space.stretch,
        coming: [0; B],
        kind: sites[slot].kind,
        slot: slot as u32,
        length,
        part: part as u32,
        next: 0,
        blocks: length.div_ceil(task.parts * B as u32),
        wraps: task.wraps && is_near_face,
    };
    own.coming = load::<B>(&own, entries, walk, task);
    own
}

/// The entries of the next block, or of the last if there is no other.
#[device]
fn load<const B: usize>(own: &Cursor<B>, entries: Table<[u32; B]>, walk: Walk, task: Task) -> [u32; B] {
    let next = own.next.min(own.blocks.max(1) - 1);
    if task.stride == 0 {
        let slots: [u32; B] = from_fn(|k| (next * B as u32 + k as u32) * task.parts + own.part);
        return slots.map(|other| if other < own.length { other } else { own.slot });
    }
    entries[entry_at(walk.layout, own.slot as usize, own.part * B as u32) / B + (next * task.stride) as usize]
}

/// The vectors to the atom from the nearest images of a block of others, in the upright box.
#[device]
fn separations<T: Real, const B: usize>(
    own: &Cursor<B>,
    slots: [u32; B],
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    pbc: PeriodicBox,
    is_quantised: bool,
    wraps: bool,
) -> [[T; B]; 3] {
    if is_quantised {
        let others = slots.map(|slot| fixed_now[slot as usize]);
        return from_fn(|axis| {
            from_fn(|k| (own.fixed.at[axis] - others[k].at[axis]) as i32 as T * pbc.quantum[axis] as T)
        });
    }
    let others = slots.map(|slot| sites[slot as usize].position);
    let along = |axis: usize, k: usize| {
        let direct = own.site.position[axis] - others[k][axis];
        let boxes = ROUNDER - fused::<f64, B>(direct, pbc.wraps[axis], ROUNDER);
        if wraps { fused::<f64, B>(boxes, pbc.period[axis], direct) } else { direct }
    };
    from_fn(|axis| from_fn(|k| along(axis, k) as T))
}

/// Fills a batch with the next neighbours, and gives the number of its blocks.
///
/// `squares` are of the distances. None is beyond the walk's cutoff, and an entry that stands for
/// nothing is exactly there.
#[device]
#[allow(clippy::too_many_arguments, reason = "they are its kernels' own")]
pub fn gather<T: Real, const B: usize, const N: usize>(
    slots: &mut [u32; N],
    apart: &mut [[T; N]; 3],
    squares: &mut [T; N],
    own: &mut Cursor<B>,
    entries: Table<[u32; B]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    walk: Walk,
    task: Task,
) -> usize {
    let count = if N == B { 1 } else { ((own.blocks - own.next) as usize).min(N / B) };
    let (is_single, wraps, cutoff2) = (T::EPSILON > T::of(f64::EPSILON), own.wraps, walk.cutoff2 as T);
    let mut fill = |is_quantised: bool, wraps: bool| {
        for block in 0..count {
            let these = if N == B { own.coming } else { load::<B>(own, entries, walk, task) };
            own.next += 1;
            if N == B {
                own.coming = load::<B>(own, entries, walk, task);
            }
            let [x, y, z] = separations::<T, B>(own, these, sites, fixed_now, walk.pbc, is_quantised, wraps);
            for k in 0..B {
                slots[block * B + k] = these[k];
                apart[0][block * B + k] = x[k];
                apart[1][block * B + k] = y[k];
                apart[2][block * B + k] = z[k];
            }
        }
    };
    if is_single && task.style.is_quantised {
        fill(true, false);
    } else if wraps || (is_single && B != ON_GPU) {
        fill(false, true);
    } else {
        fill(false, false);
    }
    let ([xy, xz, yz], stretch) = (walk.pbc.shear.map(|shear| shear as T), own.stretch.map(|stretch| stretch as T));
    for k in 0..if task.style.is_deformed { count * B } else { 0 } {
        let (mut x, mut y, z) = (apart[0][k], apart[1][k], apart[2][k]);
        if task.style.is_tilted || B != ON_GPU {
            x = fused::<T, B>(xy, y, fused::<T, B>(xz, z, x));
            y = fused::<T, B>(yz, z, y);
        }
        apart[0][k] = stretch[0] * x;
        apart[1][k] = stretch[1] * y;
        apart[2][k] = stretch[2] * z;
    }
    for k in 0..count * B {
        let (x, y, z) = (apart[0][k], apart[1][k], apart[2][k]);
        let r2 = fused::<T, B>(x, x, fused::<T, B>(y, y, z * z));
        squares[k] = if (r2 > T::ZERO) & (r2 < cutoff2) { r2 } else { cutoff2 };
    }
    count
}

/// One block of a batch's array.
#[device]
pub fn block_of<V: Plain, const B: usize, const N: usize>(values: &[V; N], block: usize) -> [V; B] {
    from_fn(|k| values[block * B + k])
}

/// A finite value if it `counts`, or else zero. Given a choice, the CPU's compiler would branch around the value's making.
#[device]
pub fn masked<T: Real, const B: usize>(value: T, counts: bool) -> T {
    if B != ON_GPU {
        value * if counts { T::ONE } else { T::ZERO }
    } else if counts {
        value
    } else {
        T::ZERO
    }
}

/// The type of a neighbour, from the memory that its position has come from.
#[device]
pub fn kind_at(slot: u32, sites: Table<Site>, fixed_now: Table<FixedPosition>, task: Task) -> u32 {
    if task.style.is_quantised { fixed_now[slot as usize].kind } else { sites[slot as usize].kind }
}

/// `a b + c`, in one operation on a GPU. A CPU that lacks that operation would call a library for it.
#[device]
pub fn fused<T: Real, const B: usize>(a: T, b: T, c: T) -> T {
    if B == ON_GPU { a.mul_add(b, c) } else { a * b + c }
}

/// Where the term `k` of a block is added. The CPU has two running sums for each, and a GPU one for all.
#[device]
pub fn lane_of<const B: usize>(block: usize, k: usize) -> (usize, usize) {
    if B == ON_GPU { (0, 0) } else { (block % 2, k) }
}

/// Adds a block of pairs to a batch's running sums. `strength` is the force over the distance.
#[device]
pub fn add_pairs<T: Real, const B: usize, const N: usize, const SUMS: usize>(
    lanes: &mut [[[T; B]; SUMS]; 2],
    block: usize,
    batch: &[[T; N]; 3],
    energy: [T; B],
    strength: [T; B],
) {
    let apart: [[T; B]; 3] = from_fn(|axis| block_of::<T, B, N>(&batch[axis], block));
    let [x, y, z] = apart;
    let [fx, fy, fz]: [[T; B]; 3] = from_fn(|axis| from_fn(|k| strength[k] * apart[axis][k]));
    let mut add = |sum: usize, first: [T; B], second: [T; B]| {
        for k in 0..B {
            let (half, lane) = lane_of::<B>(block, k);
            lanes[half][sum % SUMS][lane] = fused::<T, B>(first[k], second[k], lanes[half][sum % SUMS][lane]);
        }
    };
    add(0, strength, x);
    add(1, strength, y);
    add(2, strength, z);
    if SUMS == MEASURED {
        add(FORCE, energy, [T::ONE; B]);
        add(FORCE + 1, fx, x);
        add(FORCE + 2, fy, y);
        add(FORCE + 3, fz, z);
        add(FORCE + 4, fx, y);
        add(FORCE + 5, fx, z);
        add(FORCE + 6, fy, z);
    }
}

/// Adds a batch's running sums to an atom's. In `f32`, none has had more than twelve terms.
#[device]
pub fn widen<T: Real, const B: usize, const SUMS: usize>(totals: &mut [f64; SUMS], lanes: &[[[T; B]; SUMS]; 2]) {
    for sum in 0..SUMS {
        let both = |lane: usize| (lanes[0][sum][lane % B] + lanes[1][sum][lane % B]) as f64;
        let four: [f64; 4] = from_fn(|lane| both(lane) + both(lane + 4));
        totals[sum] += if B == ON_GPU { lanes[0][sum][0] as f64 } else { (four[0] + four[2]) + (four[1] + four[3]) };
    }
}

/// The tally among an atom's sums, or zeroes.
#[device]
pub fn tally_of<const SUMS: usize>(sums: [f64; SUMS]) -> Tally {
    let parts: [f64; 7] = from_fn(|part| if FORCE + part < SUMS { sums[(FORCE + part) % SUMS] } else { 0.0 });
    Tally { energy: parts[0], virial: from_fn(|part| parts[1 + part]) }
}

#[kernel]
fn sum_shares(share: &Tally, total: &mut Sum<Tally>) {
    total.add(share.halved());
}

impl<'a> Evaluation<'a> {
    /// Whether its lists are laid out for a GPU.
    pub(super) fn is_on_gpu(&self) -> bool {
        self.sites.queue().tuning().is_gpu()
    }

    /// For a kernel that works in `T`, with so many `types`, up to a squared cutoff.
    pub(super) fn walk<T: Real>(&self, types: usize, cutoff2: f64, portion: Portion) -> (Walk, Task) {
        let (pbc, layout) = (self.scene.pbc, self.neighbours.layout);
        let (reach, is_single) = (pbc.in_quanta(self.neighbours.reach), size_of::<T>() == size_of::<f32>());
        let width = if self.is_on_gpu() { ON_GPU } else { ON_CPU };
        let task = Task {
            types: types as u32,
            parts: self.neighbours.parts.len() as u32,
            stride: if layout.capacity == 0 { 0 } else { layout.chunk * layout.group / width as u32 },
            style: Style { is_quantised: self.scene.style.is_quantised && is_single, ..self.scene.style },
            wraps: pbc.wraps != [0.0; 3],
            is_border: portion == Portion::Border,
        };
        (
            Walk {
                pbc,
                layout,
                cutoff2,
                interior: from_fn(|axis| if pbc.wraps[axis] == 0.0 { 0 } else { reach[axis] }),
            },
            task,
        )
    }

    /// The launches that a walk is made in, if it sets a value at each slot and needs nothing but positions.
    pub(super) fn portions(&self) -> &'static [Portion] {
        if self.scene.overlaps { &[Portion::Interior, Portion::Border] } else { &[Portion::All] }
    }

    pub(super) fn launch_for(&mut self, portion: Portion, call: Call<'static>) -> Result<()> {
        let (stage, points) = match portion {
            Portion::All => return self.launch(call),
            Portion::Interior => (0, self.slots),
            Portion::Border => (1, self.neighbours.border.count),
        };
        self.scene.stages[stage].launches.push(Launch::new(points, call)?);
        Ok(())
    }

    /// The argument for a `Row` with an element for each part of a list.
    pub(super) fn parts(&self) -> Result<View<'a, u8, 2>> {
        let parts = &self.neighbours.parts;
        Ok(parts.view().broadcast([self.slots, parts.len()])?)
    }

    /// Gives a kernel a thread for each part of a list.
    pub(super) fn in_teams(&self, call: Call<'static>) -> Call<'static> {
        let team = self.neighbours.parts.len();
        call.with(Schedule::new().vector(team).workers(THREADS as usize / team))
    }

    /// The special pairs, if any of them counts in part.
    pub(super) fn weighted_pairs(&self) -> Option<&'a SpecialPairs> {
        self.scene.special.filter(|special| special.weights.iter().any(|weight| weight.fract() != 0.0))
    }

    /// Sets the tally from the shares, which count each pair twice.
    pub(super) fn sum_shares(&mut self) -> Result<()> {
        let call = sum_shares(&*self.scene.shares, self.tally.view_mut());
        if self.measures { self.launch(call) } else { Ok(()) }
    }
}
