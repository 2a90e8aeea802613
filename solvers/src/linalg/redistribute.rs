//! Moving the rows of a square matrix, and the elements of its vectors, to other places and ranks.

use super::{Columns, Csr, DistributedCsr, Entry, Halo, Workers, element};
use crate::Result;
use oxsolve_kernels::{Atomic, Buffer, Index, Number, Strided, Table, ViewMut, kernel};
use std::collections::BTreeMap;

#[kernel]
fn invert_order(places: &mut Atomic<u32>, origin: &u32, at: Index) {
    places.store(*origin as usize, at[0] as u32);
}

#[kernel]
fn pick_elements<E: Number>(to: &mut E, origin: &u32, own: Table<E>, ghosts: Table<E>) {
    *to = element(own, ghosts, *origin);
}

/// One direction of a permutation of the elements of a shared vector.
pub struct Shuffle {
    /// Where each of this rank's elements comes from, in the numbering of `sources`.
    origins: Buffer<u32>,
    sources: Columns,
}

impl Shuffle {
    /// Takes the elements of these numbers from a vector whose shares have these `starts`.
    fn new(origins: &[usize], starts: Vec<usize>, workers: &Workers) -> Result<Self> {
        let sources = Columns::new(starts, origins.iter().copied(), workers)?;
        let origins: Vec<_> = origins.iter().map(|&origin| sources.local(origin) as u32).collect();
        Ok(Self { origins: workers.upload(&origins)?, sources })
    }

    /// On one rank: the permutation that takes element `order[i]` to place `i`, and its inverse.
    pub fn both_ways(order: Buffer<u32>, columns: &Columns) -> Result<[Self; 2]> {
        let mut places = order.queue().zeros(order.len())?;
        order.queue().launch(order.len(), invert_order(&mut places, &order))?;
        Ok([order, places].map(|origins| Self { origins, sources: columns.clone() }))
    }

    /// The permutation that gives each rank its `origins`, of a vector in the `old` shares, and its inverse.
    pub fn both_ways_on_ranks(origins: &[usize], old: &Columns, workers: &Workers) -> Result<[Self; 2]> {
        let (starts, mut moves) = (workers.ranks.starts(origins.len())?, BTreeMap::<_, Vec<_>>::new());
        for (place, &origin) in (starts[workers.ranks.rank()]..).zip(origins) {
            moves.entry(old.owner(origin)).or_default().push([origin, place]);
        }
        let mut places = vec![0; old.own.len()];
        for [origin, place] in workers.ranks.exchange_lists(&moves)?.into_values().flatten() {
            places[origin - old.own.start] = place;
        }
        Ok([Self::new(origins, old.starts.clone(), workers)?, Self::new(&places, starts, workers)?])
    }

    /// The elements that this rank has of the result.
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn apply<E: Number, A>(&self, to: ViewMut<E, 1>, from: &Strided<E, 1, A>, workers: &Workers) -> Result<()> {
        let mut halo: Halo<E> = self.sources.halo(workers)?;
        let ghosts = halo.of(from)?;
        workers.each(|| Ok(workers.queue.launch(self.len(), pick_elements(to, &self.origins, from, ghosts))?))
    }

    /// The number, in the whole vector, of the element that this rank's `place` comes from.
    pub fn origin_of(&self, place: usize) -> Result<usize> {
        Ok(self.sources.global(self.origins.view().slice(place..place + 1)?.to_vec()?[0] as usize))
    }

    fn global_origins(&self) -> Result<Vec<usize>> {
        Ok(self.origins.to_vec()?.into_iter().map(|origin| self.sources.global(origin as usize)).collect())
    }
}

impl DistributedCsr {
    /// With its rows and columns permuted alike, by a pair from [`Shuffle::both_ways`]. Its rows are sorted.
    pub fn permuted(self, [forward, backward]: &[Shuffle; 2], workers: &Workers) -> Result<Self> {
        let Self { rows, columns } = self;
        if workers.is_alone() {
            let moved = rows.selected(&forward.origins)?;
            drop(rows);
            let renumbered = moved.renumbered(&backward.origins, columns.count())?;
            drop(moved);
            return Ok(Self { rows: renumbered.sorted()?, columns });
        }
        let mut places = workers.each(|| backward.global_origins())?;
        let ghosts = columns.ghosts_of(&workers.upload(&places)?, workers)?;
        let entries = workers.each(|| {
            places.extend(ghosts.to_vec()?);
            rows.to_entries(|row| places[row], |column| places[column])
        })?;
        drop(rows);
        Self::assembled(entries, &backward.sources, backward.sources.starts.clone(), workers)
    }

    fn global_entries(&self) -> Result<Vec<Entry>> {
        self.rows.to_entries(|row| self.columns.own.start + row, |column| self.columns.global(column))
    }

    /// All of it with sorted rows on rank zero, and no rows on the others.
    pub fn on_first_rank(&self, workers: &Workers) -> Result<Csr> {
        if workers.is_alone() {
            return self.rows.sorted();
        }
        let total = self.columns.total();
        let shares = Columns::without_ghosts(if workers.ranks.rank() == 0 { total } else { 0 }, workers)?;
        Ok(Self::assembled(workers.each(|| self.global_entries())?, &shares, shares.starts.clone(), workers)?.rows)
    }

    /// All of it, for each rank to hold alone.
    pub fn on_every_rank(&self, workers: &Workers) -> Result<Self> {
        let entries = workers.joined(&workers.each(|| self.global_entries())?, None)?;
        let total = self.columns.total();
        let rows = workers.each(|| Csr::from_entries(&workers.queue, &entries, 0..total, (total, |column| column)))?;
        Ok(Self { rows, columns: Columns::without_ghosts(total, &workers.alone())? })
    }
}
