//! The forces of any pair potential. Only this part of a simulation is compiled for each one.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(feature = "cuda")]
mod gpu;

use super::batch::{FORCE, MEASURED, ON_CPU, ON_GPU, Task, Walk};
use super::batch::{add_pairs, block_of, cursor_at, gather, kind_at, masked, slot_of, tally_of, widen};
use super::term::{Evaluation, Placed, Scene, Tally};
use crate::Result;
use crate::md::atoms::{ABSENT, Directory, Link, Links, SpecialPairs, make_room};
use crate::md::lists::Portion;
use crate::md::system::{FixedPosition, PairField, Potential, Site, Space, Term, interact, norm2, plus, times};
use oxsolve_kernels::{Buffer, Call, Constant, Index, Plain, Queue, Real, Row, Scalar, Table, kernel};
use std::array::from_fn;

/// What happens at the cutoff.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Cut {
    is_finite: bool,
    is_sloped: bool,
}

/// `N` on the CPU. A liquid's list fits, and each atom pays for clearing all of it.
const BATCH: usize = 12 * ON_CPU;

/// Sets the force on each atom from its list. Its share of the tally is zero unless that is among the `SUMS`.
#[kernel]
fn pair_forces<T: Real, P: Potential<T>, const B: usize, const N: usize, const SUMS: usize>(
    force: &mut [f64; 3],
    share: &mut Tally,
    length: &u32,
    at: Index,
    parts: Row<u8>,
    border: Table<u32>,
    entries: Table<[u32; B]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    fixed_refs: Table<FixedPosition>,
    terms: Table<Term<T, P>>,
    space: &Scalar<Space>,
    walk: Walk,
    task: Task,
    cut: Cut,
) {
    let totals: [f64; SUMS] = parts.sum(|part| {
        let slot = slot_of(at[0], border, task);
        let mut own = cursor_at::<B>(slot, part, *length, entries, sites, fixed_now, fixed_refs, *space, walk, task);
        let (mut slots, mut apart, mut r2) = ([0; N], [[T::ZERO; N]; 3], [T::ZERO; N]);
        let (only, row, mut totals) = (terms[0], own.kind * task.types, [0.0; SUMS]);
        while own.next < own.blocks {
            let count =
                gather::<T, B, N>(&mut slots, &mut apart, &mut r2, &mut own, entries, sites, fixed_now, walk, task);
            let mut lanes = [[[T::ZERO; B]; SUMS]; 2];
            let mut evaluate = |is_mixture: bool, is_sloped: bool| {
                for block in 0..count {
                    let term = |slot: u32| terms[(row + kind_at(slot, sites, fixed_now, task)) as usize];
                    let terms =
                        block_of::<u32, B, N>(&slots, block).map(|slot| if is_mixture { term(slot) } else { only });
                    let pairs: [(T, T); B] = from_fn(|k| {
                        let (counts, r2) = (r2[block * B + k] < terms[k].cutoff2, r2[block * B + k]);
                        let (energy, strength) =
                            interact(terms[k], if counts { r2 } else { terms[k].stand_in }, is_sloped);
                        (masked::<T, B>(energy, counts), masked::<T, B>(strength, counts))
                    });
                    add_pairs::<T, B, N, SUMS>(
                        &mut lanes,
                        block,
                        &apart,
                        pairs.map(|pair| pair.0),
                        pairs.map(|pair| pair.1),
                    );
                }
            };
            match (task.types > 1, cut.is_sloped) {
                (false, false) => evaluate(false, false),
                (true, false) => evaluate(true, false),
                (is_mixture, true) => evaluate(is_mixture || B != ON_GPU, true),
            }
            widen::<T, B, SUMS>(&mut totals, &lanes);
        }
        totals
    });
    *force = from_fn(|axis| totals[axis]);
    *share = tally_of::<SUMS>(totals);
}

/// Adds the special pairs, which the lists lack, with their weights.
#[kernel]
fn weighted_pairs<T: Real, P: Potential<T>>(
    force: &mut [f64; 3],
    share: &mut Tally,
    site: &Site,
    number: &u32,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
    sites: Table<Site>,
    terms: Table<Term<T, P>>,
    space: &Scalar<Space>,
    weights: [f64; 3],
    types: u32,
    cut: Cut,
) {
    for link in starts[*number as usize]..starts[*number as usize + site.is_own() as usize] {
        let Link { others, kind, .. } = links[link as usize];
        let (slot, weight) = (slots[others[0] as usize], weights[kind as usize]);
        if weight != 0.0 && slot != ABSENT {
            let other = sites[slot as usize];
            let (apart, term) = (space.apart(*site, other), terms[(site.kind * types + other.kind) as usize]);
            if (norm2(apart) as T) < term.cutoff2 {
                let (energy, strength) = interact(term, norm2(apart) as T, cut.is_sloped);
                let push = times(weight * strength as f64, apart);
                *force = plus(*force, 1.0, push);
                *share = *share + Tally::new(weight * energy as f64, apart, push);
            }
        }
    }
}

/// It sets the forces, so it must be the first term.
pub struct Pairs<T: Real, P: Potential<T>> {
    terms: Buffer<Term<T, P>>,
    cut: Cut,
    cutoff2: f64,
    border_forces: Buffer<[f64; 3]>,
    border_shares: Buffer<Tally>,
    /// By their task, and whether they measure.
    #[cfg(feature = "cuda")]
    twins: Vec<((Task, bool), oxsolve_kernels::cuda::Twin)>,
}

impl<T: Real, P: Potential<T>> Pairs<T, P> {
    pub fn new(queue: &Queue, field: &PairField<P>) -> Result<Self> {
        let terms = field.terms();
        Ok(Self {
            terms: queue.upload(&terms)?.named("pair terms"),
            cutoff2: field.cutoff().powi(2),
            cut: Cut { is_finite: terms.iter().any(|term| term.cutoff2.is_finite()), is_sloped: field.is_sloped() },
            border_forces: queue.zeros(0)?,
            border_shares: queue.zeros(0)?,
            #[cfg(feature = "cuda")]
            twins: vec![],
        })
    }

    fn types(&self) -> usize {
        self.terms.len().isqrt()
    }

    fn call<const B: usize, const N: usize, const SUMS: usize>(
        &mut self,
        to: &mut Evaluation,
        portion: Portion,
    ) -> Result<Call<'static>> {
        let (walk, task) = to.walk::<T>(self.types(), self.cutoff2, portion);
        let (parts, lists) = (to.parts()?, to.neighbours);
        let call = pair_forces::<T, P, B, N, SUMS>(
            if task.is_border { &mut self.border_forces } else { &mut *to.forces },
            if task.is_border { &mut self.border_shares } else { &mut *to.scene.shares },
            lists.lengths_of(portion),
            parts,
            &lists.border.slots,
            lists.entries.view().chunked()?,
            to.sites,
            to.scene.fixed_now,
            to.scene.fixed_refs,
            &self.terms,
            to.space,
            walk,
            Constant(task),
            Constant(self.cut),
        );
        Ok(self.with_twin(to.in_teams(call), to, task))
    }

    /// The twins know only a box that is neither tilted nor stretched.
    #[allow(unused_variables, reason = "a build may have neither twin")]
    fn with_twin(&mut self, call: Call<'static>, to: &Evaluation, task: Task) -> Call<'static> {
        let cut = self.cut;
        match (task.style.is_deformed, to.is_on_gpu()) {
            // SAFETY: whenever this runs, the lists are of the store's slots and are padded, and every type was checked
            // on arrival. On the CPU the lists are not interleaved.
            #[cfg(target_arch = "x86_64")]
            (false, false) => unsafe { call.with_avx2_twin(avx2::twin::<T, P>(task, cut, to.measures)) },
            #[cfg(feature = "cuda")]
            (false, true) => {
                let key = (task, to.measures);
                let at = self.twins.iter().position(|(made_for, _)| *made_for == key).unwrap_or_else(|| {
                    self.twins.push((key, gpu::twin::<T, P>(task, cut, to.measures)));
                    self.twins.len() - 1
                });
                // SAFETY: as above, the border is among the slots, and on a GPU the layout is that of the twin's team.
                unsafe { call.with_cuda_twin(self.twins[at].1.clone()) }
            }
            _ => call,
        }
    }
}

impl<T: Real, P: Potential<T>> Placed for Pairs<T, P> {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        let border = &to.neighbours.border;
        make_room(&mut self.border_forces, border.count)?;
        make_room(&mut self.border_shares, border.count)?;
        for &portion in to.portions() {
            let call = match (to.is_on_gpu(), to.measures) {
                (false, false) => self.call::<ON_CPU, BATCH, FORCE>(to, portion),
                (false, true) => self.call::<ON_CPU, BATCH, MEASURED>(to, portion),
                (true, false) => self.call::<ON_GPU, ON_GPU, FORCE>(to, portion),
                (true, true) => self.call::<ON_GPU, ON_GPU, MEASURED>(to, portion),
            };
            to.launch_for(portion, call?)?;
        }
        if to.scene.overlaps {
            let forces = border.joining(to.forces, &self.border_forces);
            let shares = to.measures.then(|| border.joining(to.scene.shares, &self.border_shares));
            [forces].into_iter().chain(shares).try_for_each(|call| to.launch(call))?;
        }
        if let Some(SpecialPairs { links: Links { starts, links, .. }, weights }) = to.weighted_pairs() {
            let Scene { shares, directory: Directory { numbers, slots, .. }, .. } = &mut to.scene;
            let (sites, terms, types) = (to.sites, &self.terms, self.types() as u32);
            let call = weighted_pairs::<T, P>(
                &mut *to.forces,
                &mut **shares,
                sites,
                numbers,
                starts,
                links,
                slots,
                sites,
                terms,
                to.space,
                *weights,
                types,
                self.cut,
            );
            to.launch(call)?;
        }
        to.sum_shares()
    }
}
