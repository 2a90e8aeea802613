//! Which rank owns an atom, and which need a ghost of it.

use super::store::Record;
use crate::Result;
use crate::md::system::{CellGrid, FixedPosition, PeriodicBox, to_fixed};
use oxsolve_kernels::comm::Partition;
use oxsolve_kernels::{Plain, device};
use std::array::from_fn;
use std::sync::Arc;

const PERIOD: u64 = 1 << 32;
/// Equal blocks are kept unless one has this many times the mean of the atoms.
pub const MOST_UNEVEN: f64 = 1.1;

/// One rank's block of the periodic box.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Subdomain {
    start: [u32; 3],
    /// How deep other ranks see into it. It is zero along an axis that is not cut.
    halo: [u32; 3],
    width: [u64; 3],
}

#[device]
fn lies_within(subdomain: Subdomain, fixed: FixedPosition, halo: [u32; 3]) -> bool {
    let mut within = true;
    for axis in 0..3 {
        let (depth, halo) = ((fixed.at[axis] - subdomain.start[axis]) as u64, halo[axis] as u64);
        within &= depth >= halo && depth + halo < subdomain.width[axis];
    }
    within
}

#[device]
pub fn owns(subdomain: Subdomain, fixed: FixedPosition) -> bool {
    lies_within(subdomain, fixed, [0; 3])
}

/// Whether an atom there concerns no other rank.
#[device]
pub fn is_interior(subdomain: Subdomain, fixed: FixedPosition) -> bool {
    lies_within(subdomain, fixed, subdomain.halo)
}

/// Whether the block's rank needs an atom there, as its own or as a ghost.
#[device]
pub fn sees(subdomain: Subdomain, fixed: FixedPosition) -> bool {
    let mut is_seen = true;
    for axis in 0..3 {
        let halo = subdomain.halo[axis];
        is_seen &= ((fixed.at[axis] - subdomain.start[axis] + halo) as u64) < subdomain.width[axis] + 2 * halo as u64;
    }
    is_seen
}

/// Where blocks meet, in quanta. The box is cut across z into layers, each layer across y into rows, and each row across x.
struct Cuts {
    /// For each axis, the edges of each layer or row in turn, from zero to the period.
    edges: [Vec<u64>; 3],
    /// The share of the period that the atoms fill.
    filled: [f64; 3],
}

impl Cuts {
    /// Cuts a layer or a row into parts with equal shares of its `places`, and those again along the axes before.
    fn add(&mut self, places: &mut [[u32; 3]], axis: usize, parts: [usize; 3]) {
        places.sort_unstable_by_key(|place| place[axis]);
        let below = |limit: u64| places.partition_point(|place| u64::from(place[axis]) < limit);
        let edge = |part: usize| {
            let wanted = places.len() * part / parts[axis];
            let Some(&place) = places.get(wanted).filter(|_| part > 0) else {
                return if part > 0 { PERIOD } else { 0 };
            };
            // A crystal's plane goes to one side, and the cut lies half way to the next, where few atoms will cross it.
            let [before, after] = [0, 1].map(|past| below(u64::from(place[axis]) + past));
            let count = if wanted - before <= after - wanted { before } else { after };
            let low = count.checked_sub(1).map_or(0, |last| u64::from(places[last][axis]) + 1);
            low.midpoint(places.get(count).map_or(PERIOD, |next| next[axis].into()))
        };
        let edges: Vec<_> = (0..=parts[axis]).map(edge).collect();
        let starts: Vec<_> = edges.iter().map(|&edge| below(edge)).collect();
        self.edges[axis].extend(edges);
        for run in starts.windows(2).filter(|_| axis > 0) {
            self.add(&mut places[run[0]..run[1]], axis - 1, parts);
        }
    }
}

/// The box, cut into blocks. Ranks count through them x first.
#[derive(Clone)]
pub struct Decomposition {
    pub pbc: PeriodicBox,
    pub parts: [usize; 3],
    /// Without them the blocks are equal.
    cuts: Option<Arc<Cuts>>,
    /// In quanta.
    pub reach: [u32; 3],
    /// With all pairs every rank sees every atom, so they are dealt out by id, up to this one.
    last_id: Option<u64>,
}

/// The blocks along each axis that cut these `lengths` with the least surface, or `wanted[axis]` where that is not zero.
fn least_surface(lengths: [f64; 3], ranks: usize, wanted: [usize; 3]) -> Result<[usize; 3]> {
    let longest = lengths.into_iter().fold(0.0, f64::max);
    let shape = lengths.map(|length| ((length / longest * 1e6) as usize).max(ranks));
    let mut parts = Partition::constrained(shape, ranks, wanted, 1)?.ranks_per_axis();
    if wanted == [0; 3] && shape[0] == shape[2] {
        // A cut across z leaves the ghosts together in memory.
        parts.swap(0, 2);
    }
    Ok(parts)
}

impl Decomposition {
    /// Equal blocks, with `wanted[axis]` of them where that is not zero.
    pub fn new(pbc: PeriodicBox, reach: f64, last_id: u64, ranks: usize, wanted: [usize; 3]) -> Result<Self> {
        let (parts, last_id) = (least_surface(pbc.period, ranks, wanted)?, reach.is_infinite().then_some(last_id));
        Ok(Self { pbc, parts, cuts: None, reach: pbc.in_quanta(pbc.with_margin(reach)), last_id })
    }

    /// With about as many of some upright `positions` in each block, if they are not spread evenly. They fill about the
    /// `extent` along each axis.
    pub fn balanced(
        self,
        positions: impl ExactSizeIterator<Item = [f64; 3]>,
        extent: impl Fn(usize) -> f64,
        wanted: [usize; 3],
    ) -> Result<Self> {
        if self.last_id.is_some() || !(2..positions.len()).contains(&self.ranks()) {
            return Ok(self);
        }
        let mut places: Vec<_> = positions.map(|position| to_fixed(self.pbc, position, 0).at).collect();
        let mut counts = vec![0_usize; self.ranks()];
        places.iter().for_each(|&place| counts[self.rank_at(place)] += 1);
        if counts.iter().all(|&count| (count * self.ranks()) as f64 <= MOST_UNEVEN * places.len() as f64) {
            return Ok(self);
        }
        let lengths = from_fn(|axis| extent(axis).min(self.pbc.period[axis]));
        let parts = least_surface(lengths, self.ranks(), wanted)?;
        let mut cuts =
            Cuts { edges: Default::default(), filled: from_fn(|axis| lengths[axis] / self.pbc.period[axis]) };
        cuts.add(&mut places, 2, parts);
        Ok(Self { parts, cuts: Some(cuts.into()), ..self })
    }

    /// With any unequal blocks of `other`, stretched to this box.
    pub fn cut_like(self, other: &Self) -> Self {
        if other.cuts.is_some() { Self { parts: other.parts, cuts: other.cuts.clone(), ..self } } else { self }
    }

    fn ranks(&self) -> usize {
        self.parts.iter().product()
    }

    /// The edges along an axis within a layer or a row, which are numbered as ranks are, unless the blocks are equal.
    fn edges(&self, axis: usize, within: usize) -> Option<&[u64]> {
        let count = self.parts[axis] + 1;
        self.cuts.as_ref().map(|cuts| &cuts.edges[axis][within * count..][..count])
    }

    fn block_of(&self, rank: usize, axis: usize) -> usize {
        rank / self.parts[..axis].iter().product::<usize>() % self.parts[axis]
    }

    pub fn subdomain(&self, rank: usize) -> Subdomain {
        let edge = |axis: usize, past: usize| {
            let (number, parts) = (rank / self.parts[..axis].iter().product::<usize>(), self.parts[axis]);
            let block = number % parts + past;
            self.edges(axis, number / parts)
                .map_or((block as u64 * PERIOD).div_ceil(parts as u64), |edges| edges[block])
        };
        Subdomain {
            start: from_fn(|axis| edge(axis, 0) as u32),
            halo: from_fn(|axis| if self.parts[axis] > 1 { self.reach[axis] } else { 0 }),
            width: from_fn(|axis| edge(axis, 1) - edge(axis, 0)),
        }
    }

    /// The part of `cells` in which `rank` can have atoms or ghosts.
    pub fn window(&self, mut cells: CellGrid, rank: usize) -> CellGrid {
        let Subdomain { start, halo, width } = self.subdomain(rank);
        for axis in (0..3).filter(|&axis| self.parts[axis] > 1) {
            let (start, halo) = (i64::from(start[axis]), i64::from(halo[axis]));
            cells.keep(axis, start - halo, start + width[axis] as i64 + halo);
        }
        cells
    }

    /// About the share of the atoms that a rank holds, ghosts included.
    pub fn share(&self) -> f64 {
        let filled = |axis: usize| PERIOD as f64 * self.cuts.as_ref().map_or(1.0, |cuts| cuts.filled[axis]);
        let along = |axis: usize| 1.0 / self.parts[axis] as f64 + 2.0 * f64::from(self.reach[axis]) / filled(axis);
        (0..3).map(|axis| along(axis).min(1.0)).product()
    }

    fn rank_at(&self, place: [u32; 3]) -> usize {
        (0..3).rfold(0, |within, axis| {
            let (at, parts) = (u64::from(place[axis]), self.parts[axis]);
            let block = self.edges(axis, within).map(|edges| edges[1..].partition_point(|&edge| edge <= at));
            within * parts + block.unwrap_or((at * parts as u64 / PERIOD) as usize)
        })
    }

    pub fn owner(&self, record: &Record) -> usize {
        if let Some(last) = self.last_id {
            return (u128::from(record.id.min(last) - 1) * self.ranks() as u128 / u128::from(last)) as usize;
        }
        self.rank_at(to_fixed(self.pbc, record.reference, 0).at)
    }

    /// The other ranks whose blocks are within so many quanta of this one's. It is among theirs.
    ///
    /// Those across a face come first, since their long messages can then travel while the short ones are started.
    pub fn neighbours(&self, rank: usize, range: [u32; 3]) -> Vec<usize> {
        let own = self.subdomain(rank);
        let is_near = |other: Subdomain| {
            (0..3).all(|axis| {
                let (ahead, range) =
                    (u64::from(other.start[axis].wrapping_sub(own.start[axis])), u64::from(range[axis]));
                ahead <= own.width[axis] + range || PERIOD - ahead <= other.width[axis] + range
            })
        };
        let mut near: Vec<_> =
            (0..self.ranks()).filter(|&other| other != rank && is_near(self.subdomain(other))).collect();
        near.sort_by_key(|&other| {
            (0..3).filter(|&axis| self.block_of(other, axis) != self.block_of(rank, axis)).count()
        });
        near
    }
}
