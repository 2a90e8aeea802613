//! The forces of any pair potential. Only this part of a simulation is compiled for each one.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(feature = "cuda")]
mod gpu;

use super::atoms::{Site, Store};
use super::lists::{LOAD, ListLayout, Lists, entry_at};
use super::system::{FixedPosition, ForceField, PeriodicBox, Potential, Term, fixed_separation, interact, separation};
use crate::Result;
use oxsolve_kernels::{Buffer, Constant, Index, Launch, Plain, Queue, Real, Row, Schedule, Sum, Table, device, kernel};
use std::array::from_fn;

/// In mixed precision, fixed-point positions will do while their quanta are this much finer than the cutoff.
const FINEST_NEEDED: f64 = 2e-7;
/// A block's threads on a GPU. Its slowest warp holds on to the registers of all, so it is small.
const THREADS: u32 = 128;
/// The neighbours that a thread takes at once.
const BATCH: usize = LOAD as usize;
/// An atom's sums are the force's three parts, and then, if they are measured, the energy and the virial.
const FORCE: usize = 3;
const MEASURED: usize = 5;

/// What the kernel is to do. On a GPU it is compiled for each choice, and so are its twins.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Task {
    types: u32,
    /// The parts that a list is dealt into, a batch at a time. Each is a thread's on a GPU.
    parts: u32,
    /// From one of a part's batches to the next, or zero for all pairs.
    stride: u32,
    is_sloped: bool,
    /// Whether separations are taken from the fixed-point positions, in `f32`.
    is_quantised: bool,
    is_cut: bool,
    wraps: bool,
}

/// Adds some pairs to an atom's sums. It has no branch, so that a GPU works on all of them at once.
#[device]
fn add_pairs<T: Real, P: Potential<T>, R: Real>(
    mut sums: [R; MEASURED],
    apart: [[R; 3]; BATCH],
    terms: [Term<T, P>; BATCH],
    is_other: [bool; BATCH],
    task: Task,
) -> [R; MEASURED] {
    for k in 0..BATCH {
        let [x, y, z] = apart[k];
        let r2 = x.mul_add(x, y.mul_add(y, z * z));
        // A GPU is slow to divide by zero.
        let pair = interact(terms[k], if is_other[k] { r2 as T } else { T::of(1.0) }, task.is_sloped);
        let counts = is_other[k] & (!task.is_cut | ((r2 as T) < terms[k].cutoff2));
        let (energy, strength) = if counts { (pair.0 as R, pair.1 as R) } else { (R::of(0.0), R::of(0.0)) };
        let add = |factor: R, sum: R| strength.mul_add(factor, sum);
        sums = [add(x, sums[0]), add(y, sums[1]), add(z, sums[2]), sums[3] + energy, add(r2, sums[4])];
    }
    sums
}

/// The force on each atom from its list. Its share of the energy and the virial is zero unless it is among the `SUMS`.
///
/// `parts` has an element for each part of a list. The two parameters that it does not use are for the CPU's twin.
#[kernel]
fn pair_forces<T: Real, P: Potential<T>, const SUMS: usize>(
    force: &mut [f64; 3],
    share: &mut [f64; 2],
    length: &u32,
    at: Index,
    parts: Row<u8>,
    entries: Table<[u32; BATCH]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    _fixed_refs: Table<FixedPosition>,
    _interior: [u32; 3],
    terms: Table<Term<T, P>>,
    layout: ListLayout,
    pbc: PeriodicBox,
    task: Task,
) {
    let (slot, site, fixed, only) = (at[0] as u32, sites[at[0]], fixed_now[at[0]], terms[0]);
    let term = |own: u32, other: u32| if task.types == 1 { only } else { terms[(own * task.types + other) as usize] };
    let add_batch = |sums: [f64; MEASURED], slots: [u32; BATCH]| {
        let is_other = slots.map(|other| other != slot);
        if task.is_quantised {
            let others = slots.map(|other| fixed_now[other as usize]);
            let apart = others.map(|other| fixed_separation(pbc, fixed, other));
            let terms = others.map(|other| term(fixed.kind, other.kind));
            let latest = add_pairs::<T, P, f32>([0.0; MEASURED], apart, terms, is_other, task);
            from_fn(|sum| sums[sum] + latest[sum] as f64)
        } else {
            let others = slots.map(|other| sites[other as usize]);
            let apart = others.map(|other| match task.wraps {
                true => separation(pbc, site.position, other.position),
                false => from_fn(|axis| site.position[axis] - other.position[axis]),
            });
            add_pairs::<T, P, f64>(sums, apart, others.map(|other| term(site.kind, other.kind)), is_other, task)
        }
    };
    let batches = length.div_ceil(task.parts * LOAD);
    let sums: [f64; SUMS] = parts.sum(|part| {
        let (mut sums, part) = ([0.0; MEASURED], part as u32);
        if task.stride == 0 {
            for batch in 0..batches {
                let slots: [u32; BATCH] = from_fn(|k| (batch * LOAD + k as u32) * task.parts + part);
                sums = add_batch(sums, slots.map(|other| if other < *length { other } else { slot }));
            }
        } else {
            // Each batch is asked for before the last one is used.
            let start = entry_at(layout, at[0], part * LOAD) / BATCH;
            let mut coming = entries[start];
            for batch in 0..batches {
                let slots = coming;
                coming = entries[start + ((batch + 1).min(batches - 1) * task.stride) as usize];
                sums = add_batch(sums, slots);
            }
        }
        from_fn(|sum| sums[sum])
    });
    *force = from_fn(|axis| sums[axis]);
    *share = if SUMS == MEASURED { from_fn(|sum| sums[FORCE + sum]) } else { [0.0; 2] };
}

#[kernel]
pub fn sum_shares(share: &[f64; 2], energy: &mut Sum<f64>, virial: &mut Sum<f64>) {
    energy.add(share[0]);
    virial.add(share[1]);
}

/// A force field on a device, with its types erased.
pub trait Forces: Send {
    /// Whether the store's fixed-point positions must follow its positions.
    fn needs_fixed(&self) -> bool;

    /// Fills the store's forces, and its shares if it `measures`.
    fn launch(&self, store: &mut Store, lists: &Lists, measures: bool) -> Result<Launch>;

    /// Twice this rank's energy with each pair's shifted to zero at the cutoff, unless it is so already.
    fn shifted_energy(&self, store: &Store, lists: &Lists) -> Result<Option<f64>>;
}

pub struct Pairs<T: Real, P: Potential<T>> {
    terms: Buffer<Term<T, P>>,
    shifted_terms: Option<Buffer<Term<T, P>>>,
    pbc: PeriodicBox,
    /// An atom whose reference position is this far from every periodic face has no neighbour across one.
    interior: [u32; 3],
    parts: Buffer<u8>,
    task: Task,
    /// Without and with measuring.
    #[cfg(feature = "cuda")]
    twins: [oxsolve_kernels::cuda::Twin; 2],
}

impl<T: Real, P: Potential<T>> Pairs<T, P> {
    /// `team` is a GPU's threads for each atom if there are no lists.
    pub fn new(queue: &Queue, field: &ForceField<P>, pbc: PeriodicBox, lists: &Lists, team: u32) -> Result<Self> {
        let terms = field.terms();
        let is_fine =
            |axis: usize| pbc.wraps[axis] != 0.0 && f64::from(pbc.quantum[axis]) <= FINEST_NEEDED * field.cutoff();
        let reach = pbc.in_quanta(lists.reach);
        let (parts, stride) = match lists.layout {
            ListLayout { capacity: 0, .. } => (if queue.tuning().is_gpu() { team } else { 1 }, 0),
            ListLayout { chunk, group, .. } => (chunk / LOAD, chunk * group / LOAD),
        };
        let task = Task {
            types: terms.len().isqrt() as u32,
            parts,
            stride,
            is_sloped: field.is_sloped(),
            is_quantised: size_of::<T>() == size_of::<f32>() && (0..3).all(is_fine),
            is_cut: terms.iter().any(|term| term.cutoff2.is_finite()),
            wraps: pbc.wraps != [0.0; 3],
        };
        Ok(Self {
            terms: queue.upload(&terms)?.named("pair terms"),
            shifted_terms: field.without_jumps().map(|shifted| queue.upload(&shifted.terms())).transpose()?,
            pbc,
            interior: from_fn(|axis| if pbc.wraps[axis] == 0.0 { 0 } else { reach[axis] }),
            parts: queue.zeros(parts as usize)?,
            task,
            #[cfg(feature = "cuda")]
            twins: [false, true].map(|measures| gpu::twin::<T, P>(task, measures)),
        })
    }

    fn launch_with<const SUMS: usize>(
        &self,
        terms: &Buffer<Term<T, P>>,
        (forces, shares): (&mut Buffer<[f64; 3]>, &mut Buffer<[f64; 2]>),
        (slots, sites, fixed_now, fixed_refs): (usize, &Buffer<Site>, &Buffer<FixedPosition>, &Buffer<FixedPosition>),
        Lists { lengths, entries, layout, .. }: &Lists,
    ) -> Result<Launch> {
        let (&Self { pbc, interior, task, .. }, team, measures) = (self, self.parts.len(), SUMS == MEASURED);
        let (parts, entries) = (self.parts.view().broadcast([slots, team])?, entries.view().chunked()?);
        let call = pair_forces::<T, P, SUMS>(
            forces,
            shares,
            lengths,
            parts,
            entries,
            sites,
            fixed_now,
            fixed_refs,
            interior,
            terms,
            *layout,
            pbc,
            Constant(task),
        );
        let call = call.with(Schedule::new().vector(team).workers(THREADS as usize / team));
        #[cfg(target_arch = "x86_64")]
        let call = match layout.group {
            // SAFETY: whenever this runs, the lists are of the store's slots and are padded, and every type was checked
            // on arrival. The CPU's twin takes only lists that are not interleaved.
            1 => unsafe { call.with_avx2_twin(avx2::twin::<T, P>(task, measures)) },
            _ => call,
        };
        // SAFETY: as above, and on a GPU the layout is that of the twin's team.
        #[cfg(feature = "cuda")]
        let call = unsafe { call.with_cuda_twin(self.twins[usize::from(measures)].clone()) };
        Ok(Launch::new(slots, call)?)
    }
}

impl<T: Real, P: Potential<T>> Forces for Pairs<T, P> {
    fn needs_fixed(&self) -> bool {
        self.task.is_quantised
    }

    fn launch(&self, store: &mut Store, lists: &Lists, measures: bool) -> Result<Launch> {
        let Store { slots, sites, forces, shares, fixed_refs, fixed_now, .. } = store;
        let launch = if measures { Self::launch_with::<MEASURED> } else { Self::launch_with::<FORCE> };
        launch(self, &self.terms, (forces, shares), (*slots, sites, fixed_now, fixed_refs), lists)
    }

    fn shifted_energy(&self, store: &Store, lists: &Lists) -> Result<Option<f64>> {
        let Store { slots, sites, fixed_refs, fixed_now, .. } = store;
        let Some(terms) = &self.shifted_terms else { return Ok(None) };
        let queue = terms.queue();
        let (mut forces, mut shares, mut energy, mut virial) = (queue.zeros(*slots)?, queue.zeros(*slots)?, 0.0, 0.0);
        let (outputs, inputs) = ((&mut forces, &mut shares), (*slots, sites, fixed_now, fixed_refs));
        queue.run([self.launch_with::<MEASURED>(terms, outputs, inputs, lists)?])?;
        queue.launch(*slots, sum_shares(&shares, &mut energy, &mut virial))?;
        Ok(Some(energy))
    }
}
