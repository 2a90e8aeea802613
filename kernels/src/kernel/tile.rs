//! The host's loop over one tile of a launch, compiled for each SIMD level.

use super::reduce::Word;
use super::{Body, Params};
use crate::{Launch, Region};

/// Points in a full block. It is the same at every SIMD level, so that sums are too.
const WIDE: usize = 16;
/// Points in a block at the end of a row.
const NARROW: usize = 4;

/// Runs a tile, and merges each of its reductions into a word.
///
/// # Safety
/// The launch is of this entry's kernel, its memory is the host's, the tile lies within its extent,
/// nothing else touches the tile's outputs, and the processor has the entry's instructions.
pub type Entry = unsafe fn(&Launch, Region<3>, &mut [Word]);

pub struct Entries {
    /// For any strides. The others need [`Launch::is_dense`].
    pub strided: Entry,
    pub baseline: Entry,
    #[cfg(target_arch = "x86_64")]
    pub avx2: Entry,
    #[cfg(target_arch = "x86_64")]
    pub avx512: Entry,
}

impl Entries {
    pub const fn of<B: Body>() -> Self {
        Self {
            strided: tile::<B, false>,
            baseline: tile::<B, true>,
            #[cfg(target_arch = "x86_64")]
            avx2: avx2::<B>,
            #[cfg(target_arch = "x86_64")]
            avx512: avx512::<B>,
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn avx2<B: Body>(launch: &Launch, points: Region<3>, words: &mut [Word]) {
    // SAFETY: the conditions of `Entry`.
    unsafe { tile::<B, true>(launch, points, words) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vl,avx512dq,avx512bw")]
unsafe fn avx512<B: Body>(launch: &Launch, points: Region<3>, words: &mut [Word]) {
    // SAFETY: the conditions of `Entry`.
    unsafe { tile::<B, true>(launch, points, words) }
}

#[inline(always)]
unsafe fn tile<B: Body, const DENSE: bool>(launch: &Launch, points: Region<3>, words: &mut [Word]) {
    let (mut wide, mut narrow, mut single) = (B::Params::lanes(), B::Params::lanes(), B::Params::lanes());
    let [planes, rows, length] = points.shape();
    // SAFETY: by the conditions of `Entry` the bindings match, and every point visited is in the tile.
    unsafe {
        let corner = B::Params::seek(B::Params::open(launch, &launch.bindings), points.start());
        for z in 0..planes {
            for y in 0..rows {
                let row = B::Params::seek(corner, [z, y, 0]);
                let mut x = 0;
                if DENSE {
                    x = blocks::<B, WIDE, true>(&row, &mut wide, x, length);
                    x = blocks::<B, NARROW, true>(&row, &mut narrow, x, length);
                }
                blocks::<B, 1, DENSE>(&row, &mut single, x, length);
            }
        }
    }
    B::Params::drain::<WIDE>(wide, words);
    B::Params::drain::<NARROW>(narrow, words);
    B::Params::drain::<1>(single, words);
}

/// Runs as many blocks of `W` points as fit between `x` and `length`, and returns where it stopped.
#[inline(always)]
unsafe fn blocks<B: Body, const W: usize, const DENSE: bool>(
    row: &<B::Params as Params>::Cursor,
    lanes: &mut <B::Params as Params>::Lanes<W>,
    mut x: usize,
    length: usize,
) -> usize {
    while length - x >= W {
        // SAFETY: the caller promises that the row has `length` points.
        unsafe {
            B::Params::load::<W, DENSE>(row, lanes, x);
            for lane in 0..W {
                B::point(B::Params::values::<W, DENSE>(row, lanes, x, lane));
            }
            B::Params::store::<W, DENSE>(row, lanes, x);
        }
        x += W;
    }
    x
}
