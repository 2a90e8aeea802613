//! How atoms fill their box. Whichever ranks hold them, all find the same.

use crate::md::atoms::{Decomposition, MOST_UNEVEN, Record};
use crate::md::system::{Atom, Bounds, PeriodicBox, first_given, hash, norm2, separation};
use crate::support::{Result, count_hashes, joined_over_ranks, sum_over_ranks};
use oxsolve_kernels::Sum;
use oxsolve_kernels::comm::Communicator;
use std::array::from_fn;
use std::cmp::Reverse;

/// The places where neighbours are counted. A single one might lie on a surface.
const PROBES: usize = 8;
/// Cuts are placed by a sample of at most about this many shared atoms, or so many for each block if that is more.
const SAMPLE: u64 = 1 << 20;
const SAMPLE_A_BLOCK: u64 = 256;

/// Atoms in their box.
pub struct Placed<'a> {
    pbc: PeriodicBox,
    own: &'a [Atom],
    /// Those of all `holders`.
    count: u64,
    holders: &'a dyn Communicator,
}

impl<'a> Placed<'a> {
    pub fn new(bounds: Bounds, own: &'a [Atom], holders: &'a dyn Communicator) -> Result<Self> {
        let count = holders.reduce::<Sum<u64>>(own.len() as u64)?;
        Ok(Self { pbc: PeriodicBox::new(&bounds, 0.0), own, count, holders })
    }

    /// The slab of this `width` that an atom is in, along an axis.
    fn slab(&self, atom: &Atom, axis: usize, width: f64) -> i64 {
        let (depth, length) = (self.pbc.upright(atom.position)[axis] - self.pbc.low[axis], self.pbc.period[axis]);
        let is_wrapped = self.pbc.wraps[axis] != 0.0 && !(0.0..length).contains(&depth);
        (if is_wrapped { depth.rem_euclid(length) } else { depth } / width).floor() as i64
    }

    /// The length that the atoms fill along each axis, to within a `width`. Gaps and a few strays add next to nothing.
    ///
    /// It is the participation ratio of slabs with n atoms each: (Σn)² / Σn² of them.
    pub fn extents(&self, width: f64) -> Result<[f64; 3]> {
        if self.count == 0 {
            return Ok(self.pbc.period);
        }
        let mut squares = [0; 3];
        for (axis, squares) in squares.iter_mut().enumerate() {
            let slabs = self.own.iter().map(|atom| hash(1, self.slab(atom, axis, width) as u64)).collect();
            *squares = count_hashes(self.holders, slabs)?.iter().map(|&[_, atoms]| u128::from(atoms).pow(2)).sum();
        }
        let squares: Vec<u128> = sum_over_ranks(self.holders, &squares)?;
        Ok(from_fn(|axis| width * (self.count as f64).powi(2) / squares[axis] as f64))
    }

    /// About the most neighbours that an atom has within `reach`, from the centres of the fullest cubes of that size.
    pub fn crowding(&self, reach: f64) -> Result<f64> {
        let &Self { pbc, own, holders, .. } = self;
        let cube_of = |atom: &Atom| (0..3).map(|axis| self.slab(atom, axis, reach) as u64).fold(1, hash);
        let fullest = |mut cubes: Vec<[u64; 2]>| {
            cubes.sort_unstable_by_key(|&[cube, atoms]| (Reverse(atoms), cube));
            cubes.truncate(PROBES);
            cubes
        };
        let cubes = fullest(count_hashes(holders, own.iter().map(cube_of).collect())?);
        let centre = |atom| from_fn(|axis| pbc.low[axis] + (self.slab(atom, axis, reach) as f64 + 0.5) * reach);
        let (mut probes, mut counts) = (Vec::<[f64; 3]>::new(), [0_u64; PROBES]);
        for [cube, _] in fullest(joined_over_ranks(holders, &cubes)?) {
            probes.extend(first_given(holders, own.iter().find(|atom| cube_of(atom) == cube).map(centre))?);
        }
        for atom in own {
            for (count, &probe) in counts.iter_mut().zip(&probes) {
                *count += u64::from(norm2(separation(pbc, probe, pbc.upright(atom.position))) < reach * reach);
            }
        }
        Ok(sum_over_ranks(holders, &counts)?.into_iter().max().unwrap_or(0).saturating_sub(1) as f64)
    }

    /// The `equal` blocks, or others with about as many atoms in each.
    pub fn balanced(&self, equal: Decomposition, extents: [f64; 3], wanted: [usize; 3]) -> Result<Decomposition> {
        let (pbc, blocks) = (equal.pbc, equal.parts.iter().product::<usize>());
        let upright = |atom: &Atom| pbc.upright(atom.position);
        if self.holders.size() == 1 {
            return equal.balanced(self.own.iter().map(upright), |axis| extents[axis], wanted);
        }
        // All atoms decide whether the blocks are even enough, since a sample's scatter could pass for unevenness.
        let mut counts = vec![0_u64; blocks];
        for atom in self.own {
            counts[equal.owner(&Record { reference: upright(atom), id: 1, ..Record::default() })] += 1;
        }
        let fullest = sum_over_ranks(self.holders, &counts)?.into_iter().max().unwrap_or(0);
        if fullest as f64 * blocks as f64 <= MOST_UNEVEN * self.count as f64 {
            return Ok(equal);
        }
        let one_in = self.count.div_ceil(SAMPLE.max(SAMPLE_A_BLOCK * blocks as u64));
        let sample: Vec<_> =
            self.own.iter().filter(|atom| hash(1, atom.id) <= u64::MAX / one_in).map(upright).collect();
        equal.balanced(joined_over_ranks(self.holders, &sample)?.into_iter(), |axis| extents[axis], wanted)
    }
}
