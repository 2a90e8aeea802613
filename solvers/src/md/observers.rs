//! What is measured of a simulation, on the device: structure, diffusion, and anything of your own.

use super::atoms::{Store, Unwrapping};
use super::simulation::{Dynamics, Engine, Simulation, Thermo};
use super::system::{
    Atom, Bounds, CellGrid, FixedPosition, PeriodicBox, Site, Space, Species, norm2, plus, runs, search, unwrapped,
};
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::{Atomic, Buffer, Index, Outcome, Queue, Sum, Table, kernel};
use std::f64::consts::PI;
use std::ops::ControlFlow;

/// The most bins over all pairs of types.
const MAX_BINS: usize = 1 << 22;
/// Runs of slots count into copies of the histogram, so that they seldom wait for each other.
const MAX_COPIES: usize = 64;
const SLOTS_A_COPY: usize = 256;

/// Something that looks at a simulation between its steps. `examples/23_force_term.rs` has one.
pub trait Observer {
    /// Takes one sample. Every rank is called, and sees its own atoms.
    fn observe(&mut self, snapshot: &mut Snapshot) -> Result<()>;
}

/// A simulation at one step, as an [`Observer`] sees it.
pub struct Snapshot<'a>(&'a mut Simulation);

impl Snapshot<'_> {
    /// The queue to launch kernels on.
    pub fn queue(&self) -> Queue {
        self.0.engine.queue.clone()
    }

    /// A copy of this rank's atoms, on its device and in no order.
    pub fn atoms(&mut self) -> Result<Buffer<Atom>> {
        self.0.own_atoms()
    }

    /// The box.
    pub fn bounds(&self) -> Bounds {
        self.0.bounds()
    }

    /// The types, with their masses.
    pub fn species(&self) -> &[Species] {
        self.0.species()
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.engine.exchange.ranks.rank()
    }

    /// The step and its thermodynamic state.
    pub fn thermo(&self) -> Thermo {
        self.0.thermo()
    }

    /// Adds up what each rank has found, element by element. Every rank must call it.
    pub fn sum_over_ranks(&self, mine: &[f64]) -> Result<Vec<f64>> {
        sum_over_ranks(&*self.0.engine.exchange.ranks, mine)
    }
}

impl Observer for Rdf {
    fn observe(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.0.sample_rdf(self)
    }
}

/// A radial distribution function in the making: the pairs of each two types, by distance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rdf {
    /// The end of the last bin.
    pub range: f64,
    /// The number of bins for each pair of types.
    pub bins: usize,
    /// The configurations that have been counted.
    pub samples: u64,
    /// The bins of each of [`pairs`](Self::pairs) in turn.
    pub counts: Vec<u64>,
    /// The sum, over the samples, of the first box's volume over theirs, less one.
    pub compression: f64,
    /// The range, or half the narrowest box that has been sampled if that is less. The curves end there.
    pub covered: f64,
    bounds: Bounds,
}

impl Rdf {
    /// With no samples, for a system of so many `types` in a box. The range is at most half of a periodic box.
    pub fn new(range: f64, bins: usize, types: usize, bounds: &Bounds) -> Result<Self> {
        let all = bins.saturating_mul(Self::pairs(types).count());
        if !(range > 0.0 && range <= bounds.longest_range().min(f64::MAX)) {
            refuse!("range", "it is {range}; give a positive length, of at most half the box")
        } else if !(1..=MAX_BINS).contains(&all) {
            refuse!("bins", "they make {all} over all pairs of types; ask for 1 to {MAX_BINS}")
        } else {
            Ok(Self {
                range,
                bins,
                samples: 0,
                counts: vec![0; all],
                compression: 0.0,
                covered: range,
                bounds: *bounds,
            })
        }
    }

    /// The pairs of types, from 0: (0, 0), (0, 1) and on, and then (1, 1).
    pub fn pairs(types: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..types).flat_map(move |a| (a..types).map(move |b| (a, b)))
    }

    /// The middle of a bin.
    pub fn radius(&self, bin: usize) -> f64 {
        (bin as f64 + 0.5) * self.range / self.bins as f64
    }

    /// g(r) of each pair of types: its counts over those of an ideal gas with the same atoms and volume. Types that
    /// make no pair get zeroes.
    pub fn curves(&self, atoms: &[u64]) -> Vec<Vec<f64>> {
        let (width, samples) = (self.range / self.bins as f64, self.samples as f64 + self.compression);
        let curve = |((a, b), counts): ((usize, usize), &[u64])| {
            let (first, second) = (atoms[a] as f64, atoms[b] as f64);
            let pairs = if a == b { first * (first - 1.0) / 2.0 } else { first * second };
            let ideal = |bin: f64| match self.bounds.dimension {
                2 => samples * pairs * PI * (2.0 * bin + 1.0) * width.powi(2) / self.bounds.volume(),
                _ => {
                    samples * pairs * 4.0 * PI * (bin * (bin + 1.0) + 1.0 / 3.0) * width.powi(3) / self.bounds.volume()
                }
            };
            (0..)
                .zip(counts)
                .take(if self.covered < self.range { (self.covered / width) as usize } else { self.bins })
                .map(|(bin, &count)| if count == 0 { 0.0 } else { count as f64 / ideal(f64::from(bin)) })
                .collect()
        };
        Self::pairs(atoms.len()).zip(self.counts.chunks(self.bins.max(1))).map(curve).collect()
    }
}

/// `shape` is the types, the bins of a pair and the copies. Of two atoms, the one with the lower id counts the pair.
#[kernel]
fn count_pairs(
    counts: &mut Atomic<u64>,
    fixed: &FixedPosition,
    at: Index,
    sites: Table<Site>,
    ids: Table<u64>,
    starts: Table<u32>,
    space: Space,
    cells: CellGrid,
    reach: f64,
    range: f64,
    shape: [usize; 3],
) {
    let ([types, bins, copies], own, id) = (shape, sites[at[0]], ids[at[0]]);
    let (around, copy) = (search(cells, *fixed, reach), at[0] / SLOTS_A_COPY % copies * (counts.len() / copies));
    for z in 0..if own.is_own() { around.rows[1] } else { 0 } {
        for y in 0..around.rows[0] {
            let both = runs(cells, around, y, z);
            for run in 0..2 {
                for slot in starts[both[run][0] as usize] as usize..starts[both[run][1] as usize] as usize {
                    let other = sites[slot];
                    let r2 = norm2(space.apart(own, other));
                    if (r2 < range * range) & (ids[slot] > id) {
                        let (a, b) = (own.kind.min(other.kind) as usize, own.kind.max(other.kind) as usize);
                        let bin = ((r2.sqrt() / range * bins as f64) as usize).min(bins - 1);
                        counts.add(copy + (a * types - a * (a + 1) / 2 + b) * bins + bin, 1);
                    }
                }
            }
        }
    }
}

#[kernel]
fn set_origins(unwrapping: &mut Unwrapping, site: &Site, pbc: PeriodicBox) {
    unwrapping.origin = unwrapped(pbc, site.position, unwrapping.image);
}

#[kernel]
fn sum_displacements(
    site: &Site,
    unwrapping: &Unwrapping,
    kind: u32,
    space: Space,
    x: &mut Sum<f64>,
    y: &mut Sum<f64>,
    z: &mut Sum<f64>,
    squares: &mut Sum<f64>,
) {
    if site.is_own() && site.kind == kind {
        let moved =
            space.deformed(plus(unwrapped(space.pbc, site.position, unwrapping.image), -1.0, unwrapping.origin));
        x.add(moved[0]);
        y.add(moved[1]);
        z.add(moved[2]);
        squares.add(norm2(moved));
    }
}

impl Simulation {
    /// Shows the present step to an observer. If that fails on any rank, this does on all.
    pub fn observe(&mut self, observer: &mut dyn Observer) -> Result<()> {
        let outcome = observer.observe(&mut Snapshot(self));
        self.engine.exchange.ranks.agree(outcome)
    }

    /// Takes `steps` more steps as [`run`](Self::run) does, and shows each multiple of `every` to the observers.
    pub fn run_observed(
        &mut self,
        dynamics: &Dynamics,
        steps: u64,
        every: u64,
        observers: &mut [&mut dyn Observer],
    ) -> Result<Outcome> {
        if every == 0 {
            refuse!("every", "it is 0; give at least 1 step");
        }
        let end = self.step().saturating_add(steps);
        loop {
            let start = self.step();
            let outcome =
                self.run(dynamics, (every - start % every).min(end - start), |_, _| ControlFlow::Continue(()))?;
            if self.step() > start && self.step().is_multiple_of(every) {
                observers.iter_mut().try_for_each(|observer| self.observe(*observer))?;
            }
            if self.step() == end || outcome == Outcome::Converged {
                return Ok(outcome);
            }
        }
    }

    /// Adds the present configuration to `rdf`, on every rank. Its range is at most the cutoff or the set-up's own.
    pub fn sample_rdf(&self, rdf: &mut Rdf) -> Result<()> {
        self.require_sound()?;
        let (Engine { queue, store, sorter, exchange, .. }, types) = (&self.engine, self.counts.len());
        let Store { sites, fixed_refs, ids, pbc, .. } = store;
        let (most, length) = (self.plan.cutoff().max(self.setup.rdf_range), rdf.counts.len());
        if Rdf::new(rdf.range, rdf.bins, types, &rdf.bounds)?.counts.len() != length {
            refuse!("bins", "the counts are of other bins or types; start a new one");
        } else if rdf.range > most && self.plan.skin.is_finite() {
            refuse!("range", "{} is beyond {most}; raise `rdf_range` in the set-up", rdf.range);
        }
        let copies = (store.slots / SLOTS_A_COPY).min(MAX_BINS / 16 / length).clamp(1, MAX_COPIES);
        // Cells hold atoms by their reference positions, in the upright box.
        let (space, slack) = (self.space(), self.engine.controls.rules.slack(self.space().stretch));
        let reach = pbc.with_margin(rdf.range / space.stretch.into_iter().fold(f64::MAX, f64::min) + 2.0 * slack);
        let mut counts = queue.zeros::<u64>(copies * length)?;
        let (starts, shape) = (&sorter.starts, [types, rdf.bins, copies]);
        let call =
            count_pairs(&mut counts, fixed_refs, sites, ids, starts, space, sorter.cells, reach, rdf.range, shape);
        queue.launch(store.slots, call)?;
        let counts = counts.to_vec()?;
        let mine: Vec<u64> = (0..length).map(|bin| counts[bin..].iter().step_by(length).sum()).collect();
        rdf.counts.iter_mut().zip(sum_over_ranks(&*exchange.ranks, &mine)?).for_each(|(total, more)| *total += more);
        rdf.samples += 1;
        rdf.covered = rdf.covered.min(self.bounds().longest_range());
        rdf.compression += rdf.bounds.volume() / self.bounds().volume() - 1.0;
        Ok(())
    }

    /// Measures displacements from here on. At first they are from the start, or from the last minimisation.
    pub fn reset_displacements(&mut self) -> Result<()> {
        if self.largest_force().is_some() {
            return Ok(());
        }
        let Engine { queue, store, .. } = &mut self.engine;
        Ok(queue.launch(store.slots, set_origins(&mut store.images, &store.sites, store.pbc))?)
    }

    /// The mean square displacement of each type, less that of the centre of mass unless an outer force acts.
    pub fn displacements(&self) -> Result<Vec<f64>> {
        self.require_sound()?;
        if self.largest_force().is_some() {
            return Ok(vec![0.0; self.counts.len()]);
        }
        let Engine { queue, store: Store { slots, sites, images, .. }, exchange, .. } = &self.engine;
        let mut mine = vec![[0.0; 4]; self.counts.len()];
        for (kind, [x, y, z, squares]) in (0_u32..).zip(&mut mine) {
            queue.launch(*slots, sum_displacements(sites, images, kind, self.space(), x, y, z, squares))?;
        }
        let sums = sum_over_ranks(&*exchange.ranks, mine.as_flattened())?;
        let types = || sums.as_chunks::<4>().0.iter().zip(&self.counts).zip(self.species());
        let mass: f64 = types().map(|((_, &count), species)| count as f64 * species.mass).sum();
        let centre =
            [0, 1, 2].map(|axis| types().map(|((sums, _), species)| sums[axis] * species.mass).sum::<f64>() / mass);
        let centre = if self.is_isolated { centre } else { [0.0; 3] };
        let mean = |&[x, y, z, squares]: &[f64; 4], count: f64| {
            ((squares - 2.0 * (x * centre[0] + y * centre[1] + z * centre[2])) / count + norm2(centre)).max(0.0)
        };
        Ok(types().map(|((sums, &count), _)| if count == 0 { 0.0 } else { mean(sums, count as f64) }).collect())
    }
}
