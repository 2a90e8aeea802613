//! Forces from cubic splines of the distance, which embedded atoms and tabulated pairs share.

use super::batch::{FORCE, MEASURED, ON_CPU, ON_GPU, Task, Walk};
use super::batch::{add_pairs, block_of, cursor_at, fused, gather, kind_at, lane_of, masked, slot_of, tally_of, widen};
use super::term::{Evaluation, Tally};
use crate::Result;
use crate::md::atoms::make_room;
use crate::md::lists::Portion;
use crate::md::system::{FixedPosition, ROUNDER, Site, Space};
use oxsolve_kernels::{Buffer, Call, Constant, Index, Plain, Queue, Real, Row, Scalar, Table, device, kernel};
use std::array::from_fn;

/// `N` on the CPU. A metal's list about fits, and each atom pays for clearing all of it.
const BATCH: usize = 8 * ON_CPU;

/// A function between two knots, by its coefficients in the share of the way, the constant first.
#[derive(Clone, Copy, Plain)]
#[repr(C, align(16))]
pub struct Cubic<T> {
    terms: [T; 4],
}

#[device]
pub fn value_of<T: Real, const B: usize>(cubic: Cubic<T>, share: T) -> T {
    let [a, b, c, d] = cubic.terms;
    fused::<T, B>(fused::<T, B>(fused::<T, B>(d, share, c), share, b), share, a)
}

/// For each interval.
#[device]
pub fn slope_of<T: Real, const B: usize>(cubic: Cubic<T>, share: T) -> T {
    let [_, b, c, d] = cubic.terms;
    fused::<T, B>(fused::<T, B>(d, T::of(1.5) * share, c), share + share, b)
}

/// The Hermite spline through values and their slopes for each interval. A straight piece follows the last knot.
pub fn hermite<T: Real>(knots: &[[f64; 2]]) -> impl Iterator<Item = Cubic<T>> {
    let between = |ends: &[[f64; 2]]| {
        let (rise, [value, first], second) = (ends[1][0] - ends[0][0], ends[0], ends[1][1]);
        [value, first, 3.0 * rise - 2.0 * first - second, first + second - 2.0 * rise]
    };
    let beyond = knots.last().map(|&[value, slope]| [value, slope, 0.0, 0.0]);
    knots.windows(2).map(between).chain(beyond).map(|terms| Cubic { terms: terms.map(T::of) })
}

/// The splines of an atom of one type with a neighbour of another. Their knots are evenly spaced from r = 0.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct SplinePair<T> {
    /// The first cubic of r u(r).
    pub energy: u32,
    /// Those of the density that the atom gets, and of that which it gives.
    pub densities: [u32; 2],
    pub knots_per_length: T,
    pub last_knot: T,
    /// The root of its square, as a distance is.
    pub cutoff: T,
}

/// The interval that a distance is in, and how far along it.
#[device]
pub fn locate<T: Real, const B: usize>(pair: SplinePair<T>, r: T) -> (u32, T) {
    let knots = r * pair.knots_per_length;
    let knots = if knots < pair.last_knot { knots } else { pair.last_knot };
    if B == ON_GPU {
        return (knots as u32, knots - knots.floor());
    }
    // A cast saturates, which a CPU's vectors cannot.
    let rounded = (knots as f64 - 0.5) + ROUNDER;
    (rounded.to_bits() as u32, knots - (rounded - ROUNDER) as T)
}

/// Turns a block's squares into distances, if it is among the batch's `count`. That is done a block ahead, so that the
/// CPU's slow divider works while the rest of it evaluates.
#[device]
fn take_roots<T: Real, const B: usize, const N: usize>(r: &mut [T; N], block: usize, count: usize) {
    if block < count {
        let roots = block_of::<T, B, N>(r, block).map(|square| square.sqrt());
        for k in 0..B {
            r[block * B + k] = roots[k];
        }
    }
}

#[kernel]
fn sum_densities<T: Real, const B: usize, const N: usize>(
    density: &mut f64,
    length: &u32,
    at: Index,
    parts: Row<u8>,
    border: Table<u32>,
    entries: Table<[u32; B]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    fixed_refs: Table<FixedPosition>,
    pairs: Table<SplinePair<T>>,
    cubics: Table<Cubic<T>>,
    space: &Scalar<Space>,
    walk: Walk,
    task: Task,
) {
    *density = parts.sum(|part| {
        let slot = slot_of(at[0], border, task);
        let mut own = cursor_at::<B>(slot, part, *length, entries, sites, fixed_now, fixed_refs, *space, walk, task);
        let (mut slots, mut apart, mut r) = ([0; N], [[T::ZERO; N]; 3], [T::ZERO; N]);
        let (only, row, mut total) = (pairs[0], own.kind * task.types, [0.0]);
        while own.next < own.blocks {
            let count =
                gather::<T, B, N>(&mut slots, &mut apart, &mut r, &mut own, entries, sites, fixed_now, walk, task);
            take_roots::<T, B, N>(&mut r, 0, count);
            let mut lanes = [[[T::ZERO; B]; 1]; 2];
            let mut evaluate = |is_mixture: bool| {
                for block in 0..count {
                    take_roots::<T, B, N>(&mut r, block + 1, count);
                    // All of an EAM potential's tables have the same knots.
                    let pair = |slot: u32| {
                        if is_mixture { pairs[(row + kind_at(slot, sites, fixed_now, task)) as usize] } else { only }
                    };
                    let places = block_of::<T, B, N>(&r, block).map(|r| locate::<T, B>(only, r));
                    let pieces: [Cubic<T>; B] =
                        from_fn(|k| cubics[(pair(slots[block * B + k]).densities[0] + places[k].0) as usize]);
                    for k in 0..B {
                        let ((half, lane), value) = (lane_of::<B>(block, k), value_of::<T, B>(pieces[k], places[k].1));
                        lanes[half][0][lane] += masked::<T, B>(value, r[block * B + k] < only.cutoff);
                    }
                }
            };
            if task.types > 1 {
                evaluate(true)
            } else {
                evaluate(false)
            }
            widen::<T, B, 1>(&mut total, &lanes);
        }
        total[0]
    });
}

/// Adds the forces of the pairs, and if it `embeds`, those of the embedding energies whose `slopes` are given.
#[kernel]
fn spline_forces<T: Real, const B: usize, const N: usize, const SUMS: usize>(
    force: &mut [f64; 3],
    share: &mut Tally,
    length: &u32,
    at: Index,
    parts: Row<u8>,
    entries: Table<[u32; B]>,
    sites: Table<Site>,
    fixed_now: Table<FixedPosition>,
    fixed_refs: Table<FixedPosition>,
    pairs: Table<SplinePair<T>>,
    cubics: Table<Cubic<T>>,
    slopes: Table<f64>,
    space: &Scalar<Space>,
    walk: Walk,
    task: Task,
    embeds: bool,
) {
    let totals: [f64; SUMS] = parts.sum(|part| {
        let mut own = cursor_at::<B>(at[0], part, *length, entries, sites, fixed_now, fixed_refs, *space, walk, task);
        let (mut slots, mut apart, mut r) = ([0; N], [[T::ZERO; N]; 3], [T::ZERO; N]);
        let (only, row, mut totals) = (pairs[0], own.kind * task.types, [0.0; SUMS]);
        let own_slope = if embeds { slopes[at[0]] as T } else { T::ZERO };
        while own.next < own.blocks {
            let count =
                gather::<T, B, N>(&mut slots, &mut apart, &mut r, &mut own, entries, sites, fixed_now, walk, task);
            take_roots::<T, B, N>(&mut r, 0, count);
            let mut lanes = [[[T::ZERO; B]; SUMS]; 2];
            let mut evaluate = |is_mixture: bool, embeds: bool| {
                for block in 0..count {
                    take_roots::<T, B, N>(&mut r, block + 1, count);
                    let (slots, r) = (block_of::<u32, B, N>(&slots, block), block_of::<T, B, N>(&r, block));
                    let pair = |slot: u32| pairs[(row + kind_at(slot, sites, fixed_now, task)) as usize];
                    let pairs = slots.map(|slot| if is_mixture { pair(slot) } else { only });
                    let grid = |k: usize| if embeds { only } else { pairs[k] };
                    let places: [(u32, T); B] = from_fn(|k| locate::<T, B>(grid(k), r[k]));
                    let cubic = |k: usize, first: u32| cubics[(first + places[k].0) as usize];
                    let pieces: [Cubic<T>; B] = from_fn(|k| cubic(k, pairs[k].energy));
                    let got: [Cubic<T>; B] =
                        from_fn(|k| if embeds { cubic(k, pairs[k].densities[0]) } else { pieces[k] });
                    let given: [Cubic<T>; B] =
                        from_fn(|k| if embeds && is_mixture { cubic(k, pairs[k].densities[1]) } else { got[k] });
                    let theirs = slots.map(|slot| if embeds { slopes[slot as usize] as T } else { T::ZERO });
                    let (mut energy, mut strength) = ([T::ZERO; B], [T::ZERO; B]);
                    for k in 0..B {
                        let (inverse, along, counts) = (r[k].recip(), places[k].1, r[k] < grid(k).cutoff);
                        let pull = match (embeds, is_mixture) {
                            (false, _) => T::ZERO,
                            (true, false) => (own_slope + theirs[k]) * slope_of::<T, B>(got[k], along),
                            (true, true) => {
                                own_slope * slope_of::<T, B>(got[k], along)
                                    + theirs[k] * slope_of::<T, B>(given[k], along)
                            }
                        };
                        let pair = value_of::<T, B>(pieces[k], along) * inverse;
                        let slope =
                            fused::<T, B>(slope_of::<T, B>(pieces[k], along), inverse, pull) * grid(k).knots_per_length;
                        let push = fused::<T, B>(pair, inverse, -slope) * inverse;
                        energy[k] = masked::<T, B>(pair, counts);
                        strength[k] = masked::<T, B>(push, counts);
                    }
                    add_pairs::<T, B, N, SUMS>(&mut lanes, block, &apart, energy, strength);
                }
            };
            match (task.types > 1, embeds) {
                (false, true) => evaluate(false, true),
                (true, true) => evaluate(true, true),
                (is_mixture, false) => evaluate(is_mixture || B != ON_GPU, false),
            }
            widen::<T, B, SUMS>(&mut totals, &lanes);
        }
        totals
    });
    *force = from_fn(|axis| force[axis] + totals[axis]);
    *share = tally_of::<SUMS>(totals);
}

/// The splines of every pair of types, on a device.
pub struct Splines<T: Real> {
    /// Row by row.
    pub pairs: Buffer<SplinePair<T>>,
    pub cubics: Buffer<Cubic<T>>,
    /// For embedded atoms, each slot's density and then the slope of its embedding energy. Otherwise it is empty.
    pub slopes: Buffer<f64>,
    border_densities: Buffer<f64>,
    cutoff2: f64,
}

impl<T: Real> Splines<T> {
    /// `cutoff` is the longest.
    pub fn new(queue: &Queue, pairs: &[SplinePair<T>], cubics: &[Cubic<T>], cutoff: f64) -> Result<Self> {
        let (pairs, cubics) = (queue.upload(pairs)?.named("pairs' splines"), queue.upload(cubics)?.named("splines"));
        Ok(Self { pairs, cubics, slopes: queue.zeros(0)?, border_densities: queue.zeros(0)?, cutoff2: cutoff * cutoff })
    }

    pub fn types(&self) -> usize {
        self.pairs.len().isqrt()
    }

    pub fn add_densities(&mut self, to: &mut Evaluation) -> Result<()> {
        to.make_room(&mut self.slopes)?;
        make_room(&mut self.border_densities, to.neighbours.border.count)?;
        for &portion in to.portions() {
            let call = match to.is_on_gpu() {
                true => self.densities::<ON_GPU, ON_GPU>(to, portion),
                false => self.densities::<ON_CPU, BATCH>(to, portion),
            };
            to.launch_for(portion, to.in_teams(call?))?;
        }
        if to.scene.overlaps {
            to.launch(to.neighbours.border.joining(&mut self.slopes, &self.border_densities))?;
        }
        Ok(())
    }

    fn densities<const B: usize, const N: usize>(
        &mut self,
        to: &Evaluation,
        portion: Portion,
    ) -> Result<Call<'static>> {
        let ((walk, task), lists) = (to.walk::<T>(self.types(), self.cutoff2, portion), to.neighbours);
        Ok(sum_densities::<T, B, N>(
            if task.is_border { &mut self.border_densities } else { &mut self.slopes },
            lists.lengths_of(portion),
            to.parts()?,
            &lists.border.slots,
            lists.entries.view().chunked()?,
            to.sites,
            to.scene.fixed_now,
            to.scene.fixed_refs,
            &self.pairs,
            &self.cubics,
            to.space,
            walk,
            Constant(task),
        ))
    }

    /// Adds to the forces, and sets the shares.
    pub fn add_forces(&self, to: &mut Evaluation, embeds: bool) -> Result<()> {
        let call = match (to.is_on_gpu(), to.measures) {
            (false, false) => self.forces::<ON_CPU, BATCH, FORCE>(to, embeds),
            (false, true) => self.forces::<ON_CPU, BATCH, MEASURED>(to, embeds),
            (true, false) => self.forces::<ON_GPU, ON_GPU, FORCE>(to, embeds),
            (true, true) => self.forces::<ON_GPU, ON_GPU, MEASURED>(to, embeds),
        };
        to.launch(to.in_teams(call?))
    }

    fn forces<const B: usize, const N: usize, const SUMS: usize>(
        &self,
        to: &mut Evaluation,
        embeds: bool,
    ) -> Result<Call<'static>> {
        let (walk, task) = to.walk::<T>(self.types(), self.cutoff2, Portion::All);
        let (parts, lists) = (to.parts()?, to.neighbours);
        Ok(spline_forces::<T, B, N, SUMS>(
            &mut *to.forces,
            &mut *to.scene.shares,
            &lists.lengths,
            parts,
            lists.entries.view().chunked()?,
            to.sites,
            to.scene.fixed_now,
            to.scene.fixed_refs,
            &self.pairs,
            &self.cubics,
            &self.slopes,
            to.space,
            walk,
            Constant(task),
            Constant(embeds),
        ))
    }
}
