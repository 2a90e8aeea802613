//! Pair potentials that are given as tables.

use super::batch::ON_CPU;
use super::splines::{Cubic, SplinePair, Splines, hermite, locate, slope_of, value_of};
use super::term::{Evaluation, ForceTerm, Scene, Tally};
use crate::md::atoms::{ABSENT, Directory, Link, Links, SpecialPairs};
use crate::md::system::{Bounds, Site, Space, norm2, plus, times};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Max, Queue, Real, Scalar, Table, kernel};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

/// A table is resampled at even knots, this many for its narrowest interval, up to a limit.
const REFINEMENT: f64 = 2.0;
const MOST_KNOTS: f64 = 32_768.0;

/// The energy and the force of a pair at some distances, with a cubic between them that matches both.
#[derive(Clone, Debug, PartialEq)]
pub struct PairTable {
    rows: Vec<[f64; 3]>,
}

impl PairTable {
    /// From rows of r, u(r) and -u′(r).
    ///
    /// # Errors
    /// [`Error::Problem`](crate::Error::Problem), unless there are two or more, all finite, with r rising from 0 or above.
    pub fn new(rows: Vec<[f64; 3]>) -> Result<Self> {
        let rises = rows.len() >= 2 && rows[0][0] >= 0.0 && rows.windows(2).all(|pair| pair[0][0] < pair[1][0]);
        if !(rises && rows.as_flattened().iter().all(|value| value.is_finite())) {
            refuse!("pairs", "a table needs two or more rows of finite numbers, whose distances rise; correct it");
        }
        Ok(Self { rows })
    }

    /// Its rows.
    pub fn rows(&self) -> &[[f64; 3]] {
        &self.rows
    }

    /// The last distance.
    pub fn end(&self) -> f64 {
        self.rows[self.rows.len() - 1][0]
    }

    /// u(r) and u′(r).
    fn at(&self, r: f64) -> [f64; 2] {
        let after = self.rows.partition_point(|row| row[0] <= r).clamp(1, self.rows.len() - 1);
        let (ends, width) = (&self.rows[after - 1..=after], self.rows[after][0] - self.rows[after - 1][0]);
        let knots = [0, 1].map(|end| [ends[end][1], -ends[end][2] * width]);
        let (piece, along) = (hermite::<f64>(&knots).next().expect("it has two knots"), (r - ends[0][0]) / width);
        [value_of::<f64, ON_CPU>(piece, along), slope_of::<f64, ON_CPU>(piece, along) / width]
    }

    /// r u(r) and its slope, at even knots from zero to `cutoff`. They are NaN below the table.
    fn resampled(&self, cutoff: f64) -> Vec<[f64; 2]> {
        let narrowest = self.rows.windows(2).map(|pair| pair[1][0] - pair[0][0]).fold(f64::INFINITY, f64::min);
        let intervals = (REFINEMENT * cutoff / narrowest).clamp(1024.0, MOST_KNOTS).round();
        let knot = |at: usize| {
            let (r, step) = (cutoff * at as f64 / intervals, cutoff / intervals);
            let [energy, slope] = if r + step > self.rows[0][0] { self.at(r) } else { [f64::NAN; 2] };
            [r * energy, (energy + r * slope) * step]
        };
        (0..=intervals as usize).map(knot).collect()
    }
}

/// The forces of pairs that have a table. With `f32` for `T`, they are in single precision.
#[derive(Clone, Debug)]
pub struct Tabulated<T> {
    types: usize,
    tables: BTreeMap<[usize; 2], (Arc<PairTable>, f64)>,
    float: PhantomData<T>,
}

impl<T: Real> Tabulated<T> {
    /// For so many types, with no table yet.
    pub fn new(types: usize) -> Self {
        Self { types, tables: BTreeMap::new(), float: PhantomData }
    }

    /// Gives the types `a` and `b`, from 0, a table that holds below the `cutoff`.
    #[must_use]
    pub fn with(mut self, [a, b]: [usize; 2], table: impl Into<Arc<PairTable>>, cutoff: f64) -> Self {
        self.tables.insert([a.min(b), a.max(b)], (table.into(), cutoff));
        self
    }
}

/// Adds the special pairs, which the lists lack, with their weights.
#[kernel]
fn weighted_tables<T: Real>(
    force: &mut [f64; 3],
    share: &mut Tally,
    site: &Site,
    number: &u32,
    starts: Table<u32>,
    links: Table<Link>,
    slots: Table<u32>,
    sites: Table<Site>,
    pairs: Table<SplinePair<T>>,
    cubics: Table<Cubic<T>>,
    space: &Scalar<Space>,
    weights: [f64; 3],
    types: u32,
) {
    for link in starts[*number as usize]..starts[*number as usize + site.is_own() as usize] {
        let Link { others, kind, .. } = links[link as usize];
        let (slot, weight) = (slots[others[0] as usize], weights[kind as usize]);
        if weight != 0.0 && slot != ABSENT {
            let other = sites[slot as usize];
            let (apart, pair) = (space.apart(*site, other), pairs[(site.kind * types + other.kind) as usize]);
            let r = norm2(apart).sqrt();
            if (r as T) < pair.cutoff {
                let (knot, along) = locate::<T, ON_CPU>(pair, r as T);
                let piece = cubics[(pair.energy + knot) as usize];
                let energy = value_of::<T, ON_CPU>(piece, along) as f64 / r;
                let slope = (slope_of::<T, ON_CPU>(piece, along) * pair.knots_per_length) as f64;
                let push = times(weight * (energy - slope) / (r * r), apart);
                *force = plus(*force, 1.0, push);
                *share = *share + Tally::new(weight * energy, apart, push);
            }
        }
    }
}

#[kernel]
fn find_nan(force: &[f64; 3], id: &u64, found: &mut Max<u64>) {
    found.add(if force[0].is_nan() { *id } else { 0 });
}

impl<T: Real> ForceTerm for Tabulated<T> {
    /// With the id of an atom that is too near another, or zero.
    type Data = (Splines<T>, Scalar<u64>);

    fn upload(&self, queue: &Queue) -> Result<Self::Data> {
        let none =
            SplinePair { energy: 0, densities: [0; 2], knots_per_length: T::ZERO, last_knot: T::ZERO, cutoff: T::ZERO };
        let (mut pairs, mut cubics) = (vec![none; self.types * self.types], hermite(&[[0.0; 2]]).collect::<Vec<_>>());
        for (&[a, b], (table, cutoff)) in &self.tables {
            let knots = table.resampled(*cutoff);
            let last = (knots.len() - 1) as f64;
            let (knots_per_length, last_knot, cutoff) =
                (T::of(last / cutoff), T::of(last), T::of(cutoff * cutoff).sqrt());
            let pair = SplinePair { energy: cubics.len() as u32, knots_per_length, last_knot, cutoff, ..none };
            (pairs[a * self.types + b], pairs[b * self.types + a]) = (pair, pair);
            cubics.extend(hermite(&knots));
        }
        Ok((Splines::new(queue, &pairs, &cubics, self.cutoff())?, queue.scalar(0)?))
    }

    fn add(&self, (splines, too_near): &mut Self::Data, to: &mut Evaluation) -> Result<()> {
        splines.add_forces(to, false)?;
        if let Some(SpecialPairs { links: Links { starts, links, .. }, weights }) = to.weighted_pairs() {
            let Scene { shares, directory: Directory { numbers, slots, .. }, .. } = &mut to.scene;
            let (sites, Splines { pairs, cubics, .. }, types) = (to.sites, &*splines, self.types as u32);
            let call = weighted_tables::<T>(
                &mut *to.forces,
                &mut **shares,
                sites,
                numbers,
                starts,
                links,
                slots,
                sites,
                pairs,
                cubics,
                to.space,
                *weights,
                types,
            );
            to.launch(call)?;
        }
        to.launch(find_nan(&*to.forces, to.ids, too_near))?;
        to.sum_shares()
    }

    fn cutoff(&self) -> f64 {
        self.tables.values().map(|&(_, cutoff)| cutoff).fold(0.0, f64::max)
    }

    fn weighs_special_pairs(&self) -> bool {
        true
    }

    fn without_jumps(&self) -> Option<Self> {
        let shifted = |(&types, (table, cutoff)): (_, &(Arc<PairTable>, f64))| {
            let jump = table.at(*cutoff)[0];
            let rows = table.rows.iter().map(|&[r, energy, force]| [r, energy - jump, force]).collect();
            (types, (PairTable { rows }.into(), *cutoff))
        };
        Some(Self { tables: self.tables.iter().map(shifted).collect(), ..*self })
    }

    fn is_internal(&self) -> bool {
        true
    }

    fn check(&self, _: &Bounds, types: usize) -> Result<()> {
        if self.types != types || self.tables.keys().any(|pair| pair[1] >= types) {
            refuse!("pairs", "the tables are not those of {types} types; give that number, and types below it");
        }
        for (pair, (table, cutoff)) in &self.tables {
            let ([a, b], start, end) = (pair.map(|kind| kind + 1), table.rows[0][0], table.end());
            if !(*cutoff > start && *cutoff <= end) {
                refuse!(
                    "pairs",
                    "the table of types {a} and {b} runs from {start} to {end}, and their cutoff is {cutoff}; give one within it"
                );
            }
        }
        Ok(())
    }

    fn fault(&self, (_, too_near): &Self::Data) -> Result<Option<String>> {
        let id = too_near.read()?;
        Ok((id != 0).then(|| {
            format!("atom {id} is nearer to another than their table's first row; extend the table, or shorten the time step")
        }))
    }
}
