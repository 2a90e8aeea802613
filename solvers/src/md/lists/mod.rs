//! Neighbour lists. Each atom lists all of its neighbours, so no two threads add to one force, and no force is sent.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod border;

pub use border::{Border, Portion};

use super::atoms::{Directory, Link, Links, Sorter, Store};
use super::system::{CellGrid, FixedPosition, OWN, PeriodicBox, Site, fixed_separation, runs, search};
use crate::Result;
use oxsolve_kernels::{Atomic, Buffer, Constant, Index, Launch, Plain, Queue, Table, device, kernel};

/// The entries that a GPU thread loads at once.
pub const LOAD: u32 = 4;
const WARP: u32 = 32;
/// The most entries that the CPU takes at once.
pub const VECTOR: u32 = 8;

/// Where the lists' entries lie. Each list is cut into chunks, and those of a group of atoms take turns, so that a warp reads
/// adjacent words. A list's last chunk is filled up with its own atom.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct ListLayout {
    /// The room in a list, a multiple of the chunk. With none, all atoms share one list of every slot.
    pub(crate) capacity: u32,
    /// Powers of two.
    pub(crate) chunk: u32,
    pub(crate) group: u32,
}

#[device]
impl ListLayout {
    /// The index, among all entries, of one in the list of a slot.
    pub fn entry(self, slot: usize, entry: u32) -> usize {
        entry_at(self, slot, entry)
    }
}

#[device]
pub fn entry_at(layout: ListLayout, slot: usize, entry: u32) -> usize {
    let (group, within) = (layout.group as usize, (entry & (layout.chunk - 1)) as usize);
    let member = slot & (group - 1);
    (slot - member) * layout.capacity as usize
        + (entry as usize - within) * group
        + member * layout.chunk as usize
        + within
}

/// A bit for each of up to 32 slots that is within reach of `own`. The loop has no branch, so it is vectorised.
#[device]
fn hits_among(
    first: u32,
    end: u32,
    own: FixedPosition,
    fixed_refs: Table<FixedPosition>,
    pbc: PeriodicBox,
    reach2: f32,
    is_tilted: bool,
) -> u32 {
    let ([xy, xz, yz], mut hits) = (pbc.shear.map(|shear| shear as f32), 0);
    for other in first as usize..(end as usize).min(fixed_refs.len()) {
        // Every type passes its test, which lets the CPU load whole elements.
        let (fixed, bit) = (fixed_refs[other], other as u32 - first);
        let [mut x, mut y, z] = fixed_separation(pbc, own, fixed);
        if is_tilted {
            x += xy * y + xz * z;
            y += yz * z;
        }
        hits |= (((x * x + y * y + z * z < reach2) & (fixed.kind != u32::MAX)) as u32) << bit;
    }
    hits
}

/// A list that is too long is cut short, and its length goes to `longest`.
#[kernel]
fn list_neighbours(
    length: &mut u32,
    entries: &mut Atomic<u32>,
    longest: &mut Atomic<u32>,
    site: &Site,
    at: Index,
    fixed_refs: Table<FixedPosition>,
    starts: Table<u32>,
    layout: ListLayout,
    pbc: PeriodicBox,
    cells: CellGrid,
    reach: f64,
    is_tilted: bool,
) {
    let (slot, mut found) = (at[0], 0_u32);
    let (fixed, reach2) = (fixed_refs[slot], (reach * reach) as f32);
    let around = search(cells, fixed, reach);
    for z in 0..if site.source == OWN { around.rows[1] } else { 0 } {
        for y in 0..around.rows[0] {
            let both = runs(cells, around, y, z);
            for run in 0..2 {
                let (mut first, end) = (starts[both[run][0] as usize], starts[both[run][1] as usize]);
                while first < end {
                    // Whole vectors of candidates are tested, and those beyond the run are struck out.
                    let count = (end - first).min(u32::BITS);
                    let tested = if layout.group == 1 { count.next_multiple_of(VECTOR) } else { count };
                    let mut hits = hits_among(first, first + tested, fixed, fixed_refs, pbc, reach2, is_tilted);
                    let itself = slot as u32 - first;
                    hits &= u32::MAX >> (u32::BITS - count) & !if itself < u32::BITS { 1 << itself } else { 0 };
                    while hits != 0 {
                        if found < layout.capacity {
                            entries.store(entry_at(layout, slot, found), first + hits.trailing_zeros());
                        }
                        found += 1;
                        hits &= hits - 1;
                    }
                    first += u32::BITS;
                }
            }
        }
    }
    if found > layout.capacity {
        longest.fetch_max(0, found);
    }
    found = found.min(layout.capacity);
    *length = found;
    while found & (layout.chunk - 1) != 0 {
        entries.store(entry_at(layout, slot, found), slot as u32);
        found += 1;
    }
}

#[kernel]
fn list_everything(length: &mut u32, entry: &mut u32, site: &Site, at: Index, slots: u32) {
    *length = if site.source == OWN { slots } else { 0 };
    *entry = at[0] as u32;
}

/// Replaces each of an atom's special neighbours by the atom itself.
#[kernel]
fn strike_out(
    entries: &mut Atomic<u32>,
    length: &u32,
    number: &u32,
    at: Index,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
    layout: ListLayout,
) {
    for link in starts[*number as usize]..starts[*number as usize + 1] {
        let other = slots[links[link as usize].others[0] as usize];
        for entry in 0..*length {
            if entries.load(entry_at(layout, at[0], entry)) == other {
                entries.store(entry_at(layout, at[0], entry), at[0] as u32);
                break;
            }
        }
    }
}

/// Each atom's neighbours: all within the cutoff but its special ones, and some beyond it. A ghost has none.
///
/// A pair is in the lists of both its atoms. An entry that is the atom's own slot stands for nothing.
pub struct Lists {
    /// Where the entries lie.
    pub layout: ListLayout,
    /// The neighbours' slots.
    pub entries: Buffer<u32>,
    /// The number of entries in each slot's list.
    pub lengths: Buffer<u32>,
    /// It is found only where forces overlap the ghosts' exchange.
    pub(crate) border: Border,
    /// The greatest length that has not fitted.
    pub(crate) longest: Buffer<u32>,
    /// With its margin, or infinite for all pairs.
    pub(crate) reach: f64,
    /// An element for each of the threads that share a list.
    pub(crate) parts: Buffer<u8>,
    #[cfg(feature = "cuda")]
    twin: oxsolve_kernels::cuda::Twin,
}

impl ListLayout {
    /// For lists of about `expected` entries, each read by a `team` of a GPU's threads or else by the CPU.
    pub(crate) fn new(expected: Option<f64>, team: Option<u32>) -> Self {
        let Some(expected) = expected else { return Self { capacity: 0, chunk: 1, group: 1 } };
        let (chunk, group) = team.map_or((VECTOR, 1), |team| (LOAD * team, WARP / team));
        Self { capacity: 0, chunk, group }.holding(expected + 1.5 * expected.sqrt() + 2.0)
    }

    fn holding(self, entries: f64) -> Self {
        Self { capacity: (entries.min(f64::from(i32::MAX)) as u32).next_multiple_of(self.chunk), ..self }
    }

    pub(crate) fn entries(self, slots: usize) -> usize {
        slots.next_multiple_of(self.group as usize).saturating_mul(self.capacity.max(1) as usize)
    }
}

#[cfg(feature = "cuda")]
fn gpu_twin(atoms: f64) -> oxsolve_kernels::cuda::Twin {
    /// Below this, a thread for each atom leaves a GPU waiting for memory.
    const MANY_ATOMS: f64 = 65_536.0;
    let source = oxsolve_kernels::cuda::Source::new()
        .with_function("entry_at", entry_at::call)
        .with_function("fixed_distance2", super::system::fixed_distance2::call)
        .with_function("runs", runs::call)
        .with_function("search", search::call);
    let (code, team) =
        if atoms < MANY_ATOMS { (include_str!("by_warps.cu"), WARP) } else { (include_str!("by_threads.cu"), 1) };
    oxsolve_kernels::cuda::Twin::new(source, code, 128, team)
}

impl Lists {
    /// For about so many `atoms`, each of whose lists is read in so many `parts`.
    #[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
    pub(crate) fn new(queue: &Queue, layout: ListLayout, reach: f64, atoms: f64, parts: u32) -> Result<Self> {
        Ok(Self {
            layout,
            entries: queue.zeros(0)?.named("lists"),
            lengths: queue.zeros(0)?.named("list lengths"),
            border: Border::new(queue)?,
            longest: queue.zeros(1)?.named("longest list"),
            reach,
            parts: queue.zeros(parts as usize)?,
            #[cfg(feature = "cuda")]
            twin: gpu_twin(atoms),
        })
    }

    /// The length of the list at each point of a launch.
    pub(crate) fn lengths_of(&self, portion: Portion) -> &Buffer<u32> {
        match portion {
            Portion::All => &self.lengths,
            Portion::Interior => &self.border.interior_lengths,
            Portion::Border => &self.border.lengths,
        }
    }

    /// Whether the last lists fitted. If not, the next will, once every launch that uses them is made anew.
    pub(crate) fn have_fitted(&mut self) -> Result<bool> {
        let longest = self.longest.to_vec()?[0];
        let fitted = longest <= self.layout.capacity;
        if !fitted {
            self.resize(self.layout.holding(1.03 * f64::from(longest)), self.lengths.len())?;
        }
        Ok(fitted)
    }

    /// Makes empty lists for so many slots. On an error there are none.
    pub(crate) fn resize(&mut self, layout: ListLayout, slots: usize) -> Result<()> {
        let queue = self.entries.queue().clone();
        (self.entries, self.lengths) = (queue.zeros(0)?, queue.zeros(0)?);
        self.entries = queue.zeros(layout.entries(slots))?.named("lists");
        (self.lengths, self.layout) = (queue.zeros(slots)?.named("list lengths"), layout);
        Ok(())
    }

    /// The launch that takes the `special` pairs out of new lists.
    pub(crate) fn striking_out(&mut self, slots: usize, special: &Links, directory: &Directory) -> Result<Launch> {
        let (Self { entries, lengths, layout, .. }, Links { starts, links, .. }) = (self, special);
        let call = strike_out(entries, &*lengths, &directory.numbers, starts, links, &directory.slots, *layout);
        Ok(Launch::new(slots, call)?)
    }

    /// The launch that builds them.
    pub(crate) fn launch(&mut self, store: &Store, sorter: &Sorter) -> Result<Launch> {
        let (layout, slots) = (self.layout, store.slots);
        let Self { entries, lengths, longest, reach, .. } = self;
        if layout.capacity == 0 {
            return Ok(Launch::new(slots, list_everything(lengths, entries, &store.sites, slots as u32))?);
        }
        let (Store { sites, fixed_refs, pbc, .. }, Sorter { starts, cells, .. }) = (store, sorter);
        let call = list_neighbours(
            lengths,
            entries,
            longest,
            sites,
            fixed_refs,
            starts,
            layout,
            *pbc,
            *cells,
            *reach,
            Constant(pbc.is_tilted),
        );
        if pbc.is_tilted {
            return Ok(Launch::new(slots, call)?);
        }
        // SAFETY: the entries have room for as many lists as there are lengths, `runs` stays within the sorter's cells, and their starts
        // within the slots. The CPU's twin takes only lists that are not interleaved.
        #[cfg(target_arch = "x86_64")]
        let call = if layout.group == 1 { unsafe { call.with_avx2_twin(avx2::list_neighbours) } } else { call };
        // SAFETY: as above, and every chunk is a multiple of `LOAD`.
        #[cfg(feature = "cuda")]
        let call = unsafe { call.with_cuda_twin(self.twin.clone()) };
        Ok(Launch::new(slots, call)?)
    }
}
