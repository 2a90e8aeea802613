//! The CPU's twin of `list_neighbours`, which tests eight candidates at once and keeps the hits without a branch.

use super::{ListLayout, VECTOR};
use crate::md::atoms::lanes::Centre;
use crate::md::system::{CellGrid, FixedPosition, OWN, PeriodicBox, Site, runs, search};
use oxsolve_kernels::Bound;
use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const LANES: usize = VECTOR as usize;

/// The numbers of the bits that are set in each byte, a byte each.
static SET_BITS: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 1_usize);
    while byte < 256 {
        table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
        byte += 1;
    }
    table
};

/// # Safety
/// The arguments are the kernel's, with a group of one. `fixed_refs` has [`VECTOR`] spare slots at its end.
#[target_feature(enable = "avx2,fma,popcnt")]
pub unsafe fn list_neighbours(bound: Bound, slots: Range<usize>) {
    let (lengths, entries) = (bound.array::<u32>("length"), bound.array::<u32>("entries"));
    let (sites, fixed_refs, starts) =
        (bound.array::<Site>("site"), bound.array::<FixedPosition>("fixed_refs"), bound.array::<u32>("starts"));
    // SAFETY: the caller's promise, and that of `Lists::launch`. A vector is stored at `capacity` at the latest, and
    // `list` has room for one more.
    unsafe {
        let (capacity, reach) = (bound.value::<ListLayout>("layout").capacity as usize, bound.value::<f64>("reach"));
        let (pbc, cells) = (bound.value::<PeriodicBox>("pbc"), bound.value::<CellGrid>("cells"));
        let (reach2, mut list) = (_mm256_set1_ps((reach * reach) as f32), vec![0_u32; capacity + LANES]);
        let mut candidates = vec![];
        for slot in slots {
            let fixed = *fixed_refs.add(slot);
            let (centre, around, mut found) = (Centre::new(fixed, &pbc), search(cells, fixed, reach), 0_usize);
            candidates.clear();
            for z in 0..if (*sites.add(slot)).source == OWN { around.rows[1] } else { 0 } {
                for y in 0..around.rows[0] {
                    for [first, end] in runs(cells, around, y, z) {
                        if first != end {
                            candidates.push([*starts.add(first as usize) as usize, *starts.add(end as usize) as usize]);
                        }
                    }
                }
            }
            for &[mut first, end] in &candidates {
                while first < end {
                    let (_, r2) = centre.separations(fixed_refs, from_fn(|lane| first.wrapping_add(lane)));
                    let near = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(r2, reach2)) as u32;
                    let (real, itself) = ((end - first).min(LANES), slot.wrapping_sub(first).min(LANES));
                    let hits = near & !(u32::MAX << real) & !(1 << itself);
                    let lanes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(SET_BITS[hits as u8 as usize] as i64));
                    let room = list.as_mut_ptr().add(found.min(capacity));
                    _mm256_storeu_si256(room.cast(), _mm256_add_epi32(lanes, _mm256_set1_epi32(first as i32)));
                    found = found.wrapping_add(hits.count_ones() as usize);
                    first = first.wrapping_add(LANES);
                }
            }
            if found > capacity {
                AtomicU32::from_ptr(bound.array("longest")).fetch_max(found as u32, Relaxed);
            }
            let length = found.min(capacity);
            list[length..length + LANES].fill(slot as u32);
            entries.add(slot * capacity).copy_from_nonoverlapping(list.as_ptr(), length.next_multiple_of(LANES));
            *lengths.add(slot) = length as u32;
        }
    }
}
