//! The CPU's twins of `pair_forces`, with SIMD across an atom's pairs: four in `f64`, or eight in `f32`.
//!
//! The potential is called for each lane in turn, and the optimiser joins those calls into vector instructions.

use super::Cut;
use crate::md::atoms::lanes::{Centre, positions};
use crate::md::forces::Tally;
use crate::md::forces::batch::{FORCE, MEASURED, Task, Walk};
use crate::md::lists::VECTOR;
use crate::md::system::{FixedPosition, PeriodicBox, Potential, Site, Term, interact};
use bytemuck::cast;
use oxsolve_kernels::{Bound, HostTwin, Real};
use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::Range;

const CHUNK: usize = VECTOR as usize;
/// A lane adds at most this many pairs in `f32`.
const BETWEEN_WIDENINGS: usize = 16;

pub fn twin<T: Real, P: Potential<T>>(task: Task, cut: Cut, measures: bool) -> HostTwin {
    match (measures, cut.is_sloped, task.types > 1) {
        (false, false, false) => run::<T, P, false, false, false>,
        (false, false, true) => run::<T, P, false, false, true>,
        (false, true, false) => run::<T, P, false, true, false>,
        (false, true, true) => run::<T, P, false, true, true>,
        (true, false, false) => run::<T, P, true, false, false>,
        (true, false, true) => run::<T, P, true, false, true>,
        (true, true, false) => run::<T, P, true, true, false>,
        (true, true, true) => run::<T, P, true, true, true>,
    }
}

/// The force, the energy and the virial, with a part in each lane.
type Sums = [__m256d; MEASURED];

/// One atom, and what its pairs need.
struct Own<'a, T, P, const MEASURES: bool, const IS_SLOPED: bool, const IS_MIXTURE: bool> {
    slot: usize,
    sites: *const Site,
    fixed_now: *const FixedPosition,
    pbc: &'a PeriodicBox,
    /// The terms of its type with each other one.
    terms: *const Term<T, P>,
    only: Term<T, P>,
}

/// # Safety
/// The arguments are the kernel's, as `Pairs::with_twin` promises them.
#[target_feature(enable = "avx2,fma")]
unsafe fn run<T: Real, P: Potential<T>, const MEASURES: bool, const IS_SLOPED: bool, const IS_MIXTURE: bool>(
    bound: Bound,
    slots: Range<usize>,
) {
    let (forces, shares) = (bound.array::<[f64; 3]>("force"), bound.array::<Tally>("share"));
    let (lengths, entries) = (bound.array::<u32>("length"), bound.array::<u32>("entries"));
    let (sites, fixed_now) =
        (bound.array::<Site>("sites").cast_const(), bound.array::<FixedPosition>("fixed_now").cast_const());
    let (fixed_refs, terms) = (bound.array::<FixedPosition>("fixed_refs"), bound.array::<Term<T, P>>("terms"));
    // SAFETY: the caller's promise.
    unsafe {
        let (Walk { ref pbc, layout, interior, .. }, task) = (bound.value("walk"), bound.value::<Task>("task"));
        for slot in slots {
            let terms = terms.add(((*sites.add(slot)).kind * task.types) as usize);
            let own = Own::<T, P, MEASURES, IS_SLOPED, IS_MIXTURE> { slot, sites, fixed_now, pbc, terms, only: *terms };
            let (list, length) = (entries.add(slot * layout.capacity as usize), *lengths.add(slot) as usize);
            // The list of all slots is shared, so it has no padding.
            let whole = if layout.capacity == 0 { length / CHUNK * CHUNK } else { length };
            let mut rest = [slot as u32; CHUNK];
            if whole < length {
                rest.as_mut_ptr().copy_from_nonoverlapping(list.add(whole), length - whole);
            }
            let at = (*fixed_refs.add(slot)).at;
            let is_interior = (0..3).fold(true, |so_far, axis| so_far & (at[axis].min(!at[axis]) >= interior[axis]));

            let mut sums = [_mm256_setzero_pd(); MEASURED];
            for (list, length) in [(list.cast_const(), whole), (rest.as_ptr(), length - whole)] {
                if length == 0 {
                } else if size_of::<T>() == size_of::<f32>() && task.style.is_quantised {
                    own.add_quantised(&mut sums, list.cast(), length.div_ceil(CHUNK));
                } else if is_interior {
                    own.add_exact::<false>(&mut sums, list.cast(), length.div_ceil(4));
                } else {
                    own.add_exact::<true>(&mut sums, list.cast(), length.div_ceil(4));
                }
            }
            let total = |sum: usize| {
                let [a, b, c, d]: [f64; 4] = cast(sums[sum]);
                (a + c) + (b + d)
            };
            *forces.add(slot) = [total(0), total(1), total(2)];
            if MEASURES {
                *shares.add(slot) = Tally { energy: total(FORCE), virial: from_fn(|part| total(FORCE + 1 + part)) };
            }
        }
    }
}

impl<T: Real, P: Potential<T>, const MEASURES: bool, const IS_SLOPED: bool, const IS_MIXTURE: bool>
    Own<'_, T, P, MEASURES, IS_SLOPED, IS_MIXTURE>
{
    /// Each lane's energy, force over r, and squared cutoff.
    ///
    /// # Safety
    /// `kind` gives types that exist.
    #[inline(always)]
    unsafe fn interact<R: Real, const N: usize>(&self, r2: [R; N], kind: impl Fn(usize) -> u32) -> [[R; N]; 3] {
        let mut results = [[R::ZERO; N]; 3];
        for lane in 0..N {
            // SAFETY: the caller's promise.
            let term = if IS_MIXTURE { unsafe { *self.terms.add(kind(lane) as usize) } } else { self.only };
            let (energy, strength) = interact(term, T::of(r2[lane].as_f64()), IS_SLOPED);
            results[0][lane] = R::of(energy.as_f64());
            results[1][lane] = R::of(strength.as_f64());
            results[2][lane] = R::of(term.cutoff2.as_f64());
        }
        results
    }

    /// # Safety
    /// The list has so many vectors of slots that exist.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn add_exact<const WRAPS: bool>(&self, sums: &mut Sums, list: *const [u32; 4], vectors: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let own = (*self.sites.add(self.slot)).position;
            let mut local = *sums;
            for vector in 0..vectors {
                let slots = *list.add(vector);
                let others = positions(self.sites, slots);
                let apart = |axis: usize| {
                    let direct = _mm256_sub_pd(_mm256_set1_pd(own[axis]), others[axis]);
                    if !WRAPS {
                        return direct;
                    }
                    let boxes = _mm256_round_pd::<8>(_mm256_mul_pd(direct, _mm256_set1_pd(self.pbc.wraps[axis])));
                    _mm256_fnmadd_pd(boxes, _mm256_set1_pd(self.pbc.period[axis]), direct)
                };
                let (x, y, z) = (apart(0), apart(1), apart(2));
                let r2 = _mm256_fmadd_pd(x, x, _mm256_fmadd_pd(y, y, _mm256_mul_pd(z, z)));
                let kind = |lane: usize| (*self.sites.add(slots[lane] as usize)).kind;
                let [energy, strength, cutoff2]: [__m256d; 3] = cast(self.interact::<f64, 4>(cast(r2), kind));
                let is_other = _mm256_cmp_pd::<_CMP_GT_OQ>(r2, _mm256_setzero_pd());
                let counts = _mm256_and_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(r2, cutoff2), is_other);
                let strength = _mm256_and_pd(strength, counts);
                local[0] = _mm256_fmadd_pd(strength, x, local[0]);
                local[1] = _mm256_fmadd_pd(strength, y, local[1]);
                local[2] = _mm256_fmadd_pd(strength, z, local[2]);
                if MEASURES {
                    local[3] = _mm256_add_pd(_mm256_and_pd(energy, counts), local[3]);
                    for (sum, [a, b]) in (4..).zip([[x, x], [y, y], [z, z], [x, y], [x, z], [y, z]]) {
                        local[sum] = _mm256_fmadd_pd(_mm256_mul_pd(strength, a), b, local[sum]);
                    }
                }
            }
            *sums = local;
        }
    }

    /// # Safety
    /// The list has so many vectors of slots that exist.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn add_quantised(&self, sums: &mut Sums, list: *const [u32; CHUNK], vectors: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let centre = Centre::new(*self.fixed_now.add(self.slot), self.pbc);
            let mut first = 0;
            while first < vectors {
                let (mut latest, end) = ([_mm256_setzero_ps(); MEASURED], vectors.min(first + BETWEEN_WIDENINGS));
                for vector in std::mem::replace(&mut first, end)..end {
                    let slots = from_fn(|lane| (*list.add(vector))[lane] as usize);
                    let ([x, y, z], r2) = centre.separations(self.fixed_now, slots);
                    let kind = |lane: usize| (*self.fixed_now.add(slots[lane])).kind;
                    let [energy, strength, cutoff2]: [__m256; 3] = cast(self.interact::<f32, CHUNK>(cast(r2), kind));
                    let is_other = _mm256_cmp_ps::<_CMP_GT_OQ>(r2, _mm256_setzero_ps());
                    let counts = _mm256_and_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(r2, cutoff2), is_other);
                    let strength = _mm256_and_ps(strength, counts);
                    latest[0] = _mm256_fmadd_ps(strength, x, latest[0]);
                    latest[1] = _mm256_fmadd_ps(strength, y, latest[1]);
                    latest[2] = _mm256_fmadd_ps(strength, z, latest[2]);
                    if MEASURES {
                        latest[3] = _mm256_add_ps(_mm256_and_ps(energy, counts), latest[3]);
                        for (sum, [a, b]) in (4..).zip([[x, x], [y, y], [z, z], [x, y], [x, z], [y, z]]) {
                            latest[sum] = _mm256_fmadd_ps(_mm256_mul_ps(strength, a), b, latest[sum]);
                        }
                    }
                }
                for sum in 0..if MEASURES { MEASURED } else { FORCE } {
                    let (low, high) = (_mm256_castps256_ps128(latest[sum]), _mm256_extractf128_ps::<1>(latest[sum]));
                    sums[sum] = _mm256_add_pd(sums[sum], _mm256_add_pd(_mm256_cvtps_pd(low), _mm256_cvtps_pd(high)));
                }
            }
        }
    }
}
