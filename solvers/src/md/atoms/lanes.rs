//! Loading several atoms into AVX2 vectors, a coordinate each. Whole loads and shuffles beat the gather instructions.

use crate::md::system::{FixedPosition, PeriodicBox, Site};
use std::arch::x86_64::*;
use std::array::from_fn;

/// The positions of four slots.
///
/// # Safety
/// They exist.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub unsafe fn positions(sites: *const Site, slots: [u32; 4]) -> [__m256d; 3] {
    let at = |lane: usize| sites.wrapping_add(slots[lane] as usize).cast::<f64>();
    // SAFETY: the caller's promise, and a site is 32 bytes with no padding.
    let (xy, z) = unsafe {
        (
            [_mm256_loadu2_m128d(at(2), at(0)), _mm256_loadu2_m128d(at(3), at(1))],
            [_mm256_loadu2_m128d(at(2).add(2), at(0).add(2)), _mm256_loadu2_m128d(at(3).add(2), at(1).add(2))],
        )
    };
    [_mm256_unpacklo_pd(xy[0], xy[1]), _mm256_unpackhi_pd(xy[0], xy[1]), _mm256_unpacklo_pd(z[0], z[1])]
}

/// One fixed-point position in every lane.
pub struct Centre {
    at: [__m256i; 3],
    quantum: [__m256; 3],
}

impl Centre {
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub fn new(fixed: FixedPosition, pbc: &PeriodicBox) -> Self {
        let ([x, y, z], [a, b, c]) = (fixed.at, pbc.quantum);
        Self {
            at: [_mm256_set1_epi32(x as i32), _mm256_set1_epi32(y as i32), _mm256_set1_epi32(z as i32)],
            quantum: [_mm256_set1_ps(a), _mm256_set1_ps(b), _mm256_set1_ps(c)],
        }
    }

    /// The vectors to here from the nearest images of eight slots, and their squared lengths.
    ///
    /// # Safety
    /// The slots exist.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub unsafe fn separations(&self, fixed_refs: *const FixedPosition, slots: [usize; 8]) -> ([__m256; 3], __m256) {
        let at: [_; 8] = from_fn(|lane| fixed_refs.wrapping_add(slots[lane]).cast::<__m128i>());
        // SAFETY: the caller's promise, and a `FixedPosition` is 16 bytes with no padding.
        let [a, b, c, d] = unsafe {
            [
                _mm256_loadu2_m128i(at[4], at[0]),
                _mm256_loadu2_m128i(at[5], at[1]),
                _mm256_loadu2_m128i(at[6], at[2]),
                _mm256_loadu2_m128i(at[7], at[3]),
            ]
        };
        let xy = [_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d)];
        let z = _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
        let apart = |axis: usize, other| {
            _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_sub_epi32(self.at[axis], other)), self.quantum[axis])
        };
        let (x, y) = (apart(0, _mm256_unpacklo_epi64(xy[0], xy[1])), apart(1, _mm256_unpackhi_epi64(xy[0], xy[1])));
        let z = apart(2, z);
        ([x, y, z], _mm256_fmadd_ps(x, x, _mm256_fmadd_ps(y, y, _mm256_mul_ps(z, z))))
    }
}
