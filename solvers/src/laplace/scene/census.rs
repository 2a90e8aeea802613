//! What is left of each region once all have been laid, and the range of the materials.

use super::Scene;
use super::cells::{Cell, MOST_CUTS, cell_at, local_index};
use super::portions::{Portion, core_of, heated_volume, is_barrier, next_portion};
use super::tables::{Atlas, Part, dot};
use crate::laplace::links::{indices, place};
use crate::laplace::{Fill, Problem};
use crate::support::{Result, slots};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Atomic, Index, Min, Plain, Sum, Table, device, kernel};

/// A region's volume is counted in whole numbers, whose sum has the same bits in any order. So many fill its bounds.
const GRAINS: f64 = (1_u64 << 62) as f64;

/// What a part may be seen to set.
#[derive(Clone, Copy)]
pub enum Seen {
    Conductivity = 1,
    Capacity = 2,
    Fill = 4,
    Solid = 8,
}

/// It covers some blocks of the grid, and [adds up](Self::and).
#[derive(Clone)]
pub struct Census {
    /// The bits of [`Seen`], for each part.
    seen: Vec<u32>,
    /// Three of each heated region: what keeps its power, what is [resolved](Share::resolved), and all. Of one that only
    /// has a name, all three are what is solid.
    grains: Vec<u64>,
    /// The volume of a grain of each region.
    grain_volumes: Vec<f64>,
    /// Where the problem's own conductivity is used: its least along each of three axes, and then minus its largest.
    pub conductivity: [f64; 6],
    /// The place in C order of the first cell whose conductivity is wrong, whose capacity is, and that too many shapes cut.
    pub faults: [usize; 3],
    /// The heat that the source gives to the solid, if the scene holds it.
    pub source: f64,
    /// For each probe, how many of its samples are not in a void.
    pub probes: Vec<u64>,
}

#[device]
fn note(seen: &mut Atomic<u32>, part: u16, bit: u32) {
    if seen.load(part as usize) & bit == 0 {
        seen.fetch_or(part as usize, bit);
    }
}

#[device]
fn is_positive(value: f64) -> bool {
    value.clamp(1e-100, 1e100) == value
}

#[kernel]
fn survey<const D: usize>(
    seen: &mut Atomic<u32>,
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    size: [usize; D],
    at: Index<D>,
    conductivity: &mut Min<[f64; 6]>,
    faults: &mut Min<[usize; 3]>,
    source: &mut Sum<f64>,
) {
    let cell = cell_at(&atlas, parts, numbers, lists, local_index(&atlas, at), 0);
    let (mut portion, mut volume, mut uses_own) = (Portion::before(&cell), 0.0, [false; 2]);
    while !portion.is_last {
        portion = next_portion(parts, &cell, portion);
        let layers = portion.layers;
        if portion.holder != 0 {
            note(seen, portion.holder, 4);
            continue;
        }
        note(seen, layers.conductivity, 1);
        note(seen, layers.capacity, 2);
        note(seen, layers.top, 8);
        volume += portion.volume;
        uses_own = [uses_own[0] || layers.conductivity == 0, uses_own[1] || layers.capacity == 0];
    }
    let (own, [a, b, c]) = (dot(cell.local, atlas.strides), cell.conductivity);
    let is_wrong = [
        uses_own[0] && !(is_positive(a) && is_positive(b) && is_positive(c)),
        uses_own[1] && !is_positive(numbers[atlas.capacity.start + own * atlas.capacity.step]),
        cell.count > MOST_CUTS,
    ];
    let here = place(indices(at), size);
    faults.add(is_wrong.map(|is_wrong: bool| if is_wrong { here } else { usize::MAX }));
    conductivity.add(if uses_own[0] { [a, b, c, -a, -b, -c] } else { [f64::INFINITY; 6] });
    source.add(volume * numbers[atlas.source.start + own * atlas.source.step]);
}

/// The solid volumes of one part in one cell.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Share {
    /// Where no later part has replaced its fill, what of that has its power, and what is also well joined to the node.
    filled: f64,
    heated: f64,
    resolved: f64,
    /// All within its shape, unless a later part has replaced its conductivity, and the centroid of that.
    pub own: f64,
    pub centroid: [f64; 3],
}

/// That of the part which the `cell` wants.
#[device]
#[inline(never)]
pub fn share_of(parts: Table<Part>, numbers: Table<f64>, cell: &Cell) -> Share {
    let (part, core, mut portion) = (cell.wanted, core_of(parts, cell), Portion::before(cell));
    let mut share = Share { filled: 0.0, heated: 0.0, resolved: 0.0, own: 0.0, centroid: [0.0; 3] };
    while !portion.is_last {
        portion = next_portion(parts, cell, portion);
        if portion.holder != 0 || portion.layers.is_wanted == 0 || portion.volume == 0.0 {
            continue;
        }
        if portion.layers.fill == part {
            let heated = heated_volume(parts, numbers, cell, core, portion);
            (share.filled, share.heated) = (share.filled + portion.volume, share.heated + heated);
            share.resolved += if is_barrier(parts, cell, core, portion) { 0.0 } else { heated };
        }
        if parts[part as usize].layers.conductivity == 0 || portion.layers.conductivity == part {
            share.own += portion.volume;
            for axis in 0..3 {
                share.centroid[axis] += (portion.middle()[axis] - share.centroid[axis]) * (portion.volume / share.own);
            }
        }
    }
    share
}

#[kernel]
fn count_grains<const D: usize>(
    atlas: Atlas,
    parts: Table<Part>,
    numbers: Table<f64>,
    lists: Table<u32>,
    part: u16,
    grain: f64,
    at: Index<D>,
    kept: &mut Sum<u64>,
    resolved: &mut Sum<u64>,
    all: &mut Sum<u64>,
) {
    let share = share_of(parts, numbers, &cell_at(&atlas, parts, numbers, lists, local_index(&atlas, at), part));
    let is_heated = parts[part as usize].layers.fill == part;
    let grains = |volume: f64| ((if is_heated { volume } else { share.own }) / grain).round() as u64;
    kept.add(grains(share.heated));
    resolved.add(grains(share.resolved));
    all.add(grains(share.filled));
}

impl<const D: usize> Scene<D> {
    /// That of its own block.
    pub fn census(&self, problem: &Problem<D>) -> Result<Census> {
        let Self { queue, atlas, parts, numbers, lists, own_parts, .. } = self;
        let grain_of = |Part { solid, .. }: &Part| {
            let length = |(number, axis): (usize, &super::Axis)| {
                solid.high[3 - D + number].min(axis.plane(axis.cells)) - solid.low[3 - D + number].max(0.0)
            };
            self.axes.iter().enumerate().map(length).map(|length| length.max(0.0)).product::<f64>() / GRAINS
        };
        let grain_volumes: Vec<_> = own_parts[1..].iter().map(grain_of).collect();
        let mut census = Census::of_nothing(problem, grain_volumes);
        census.probes = super::Probes::new(self, problem)?.count_filled(self)?;
        if problem.regions.is_empty() && problem.is_plain() {
            census.seen[0] = Seen::Conductivity as u32 | Seen::Capacity as u32;
            return Ok(census);
        }
        let (mut seen, mut grains) = (queue.zeros(own_parts.len())?, queue.zeros(census.grains.len())?);
        for (number, region) in problem.regions.iter().enumerate() {
            if matches!(region.fill, Fill::Heated(_) | Fill::Unchanged) && census.grain_volumes[number] > 0.0 {
                let [kept, resolved, all] = slots(&mut grains, 3 * number)?;
                let (part, grain) = (number as u16 + 1, census.grain_volumes[number]);
                let call = count_grains::<D>(*atlas, parts, numbers, lists, part, grain, kept, resolved, all);
                queue.launch(self.bounds(number, 0), call)?;
            }
        }
        let Census { conductivity, faults, source, .. } = &mut census;
        let call = survey(&mut seen, *atlas, parts, numbers, lists, problem.size, conductivity, faults, source);
        queue.launch(self.interior(), call)?;
        Ok(Census { seen: seen.to_vec()?, grains: grains.to_vec()?, ..census })
    }
}

impl Census {
    fn of_nothing<const D: usize>(problem: &Problem<D>, grain_volumes: Vec<f64>) -> Self {
        Self {
            seen: vec![0; problem.regions.len() + 1],
            grains: vec![0; 3 * problem.regions.len()],
            grain_volumes,
            conductivity: [f64::INFINITY; 6],
            faults: [usize::MAX; 3],
            source: 0.0,
            probes: vec![0; problem.probes.len()],
        }
    }

    /// With that of another block.
    pub fn and(mut self, other: Self) -> Self {
        fn merge<T: Copy>(own: &mut [T], other: &[T], merged: impl Fn(T, T) -> T) {
            own.iter_mut().zip(other).for_each(|(own, other)| *own = merged(*own, *other));
        }
        merge(&mut self.seen, &other.seen, |a, b| a | b);
        merge(&mut self.grains, &other.grains, |a, b| a + b);
        merge(&mut self.probes, &other.probes, |a, b| a + b);
        merge(&mut self.conductivity, &other.conductivity, f64::min);
        merge(&mut self.faults, &other.faults, usize::min);
        Self { source: self.source + other.source, ..self }
    }

    /// That of all ranks' blocks.
    pub fn over(self, ranks: &dyn Communicator) -> Result<Self> {
        let mut lists = ranks.gather_lists(&self.seen)?.into_iter().zip(ranks.gather_lists(&self.grains)?);
        let mut probes = ranks.gather_lists(&self.probes)?.into_iter();
        let mut numbers = ranks.gather(self.conductivity)?.into_iter().zip(ranks.gather(self.faults)?);
        let of_next_rank = |source| {
            let ((seen, grains), (conductivity, faults)) = (lists.next()?, numbers.next()?);
            let (probes, grain_volumes) = (probes.next()?, self.grain_volumes.clone());
            Some(Self { seen, grains, grain_volumes, conductivity, faults, source, probes })
        };
        Ok(ranks.gather(self.source)?.into_iter().filter_map(of_next_rank).reduce(Self::and).expect("there is a rank"))
    }

    /// Whether a region, or else the problem's own material, is seen to set this anywhere.
    pub fn has(&self, region: Option<usize>, what: Seen) -> bool {
        self.seen[region.map_or(0, |region| region + 1)] & what as u32 != 0
    }

    /// That which keeps a region's power, or is solid in one that only has a name.
    pub fn volume(&self, region: usize) -> f64 {
        self.grains[3 * region] as f64 * self.grain_volumes[region]
    }

    /// How much of a heated region is well joined to the nodes of its cells.
    pub fn resolved_share(&self, region: usize) -> f64 {
        let [resolved, all] = [1, 2].map(|which| self.grains[3 * region + which] as f64);
        if all > 0.0 { resolved / all } else { 1.0 }
    }

    /// Whether the region's box reaches into the grid.
    pub fn reaches(&self, region: usize) -> bool {
        self.grain_volumes[region] > 0.0
    }
}
