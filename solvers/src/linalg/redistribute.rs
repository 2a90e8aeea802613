//! Moving the rows of a square matrix, and the elements of its vectors, to other places and ranks.

use super::{Columns, Csr, DistributedCsr, Entry, Halo, Workers, element};
use crate::Result;
use oxsolve_kernels::{Atomic, Buffer, Index, Number, Strided, Table, ViewMut, kernel};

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
    /// Element `i` of the result is element `order[i]` of a vector in the `from` shares. The result is in the `to` shares.
    fn new(order: Buffer<u32>, [from, to]: [&Columns; 2], workers: &Workers) -> Result<Self> {
        if workers.is_alone() {
            return Ok(Self { origins: order, sources: from.clone() });
        }
        let origins = workers.each(|| Ok(order.view().slice(to.own.clone())?.to_vec()?))?;
        let sources = Columns::new(from.starts.clone(), origins.iter().map(|&origin| origin as usize), workers)?;
        let origins: Vec<_> = origins.iter().map(|&origin| sources.local(origin as usize) as u32).collect();
        Ok(Self { origins: workers.upload(&origins)?, sources })
    }

    /// The permutation that takes element `order[i]` to place `i`, and its inverse. Every rank has all of `order`.
    pub fn both_ways(order: Buffer<u32>, [old, new]: [&Columns; 2], workers: &Workers) -> Result<[Self; 2]> {
        let mut places = workers.zeros(order.len())?;
        workers.each(|| Ok(workers.queue.launch(order.len(), invert_order(&mut places, &order))?))?;
        Ok([Self::new(order, [old, new], workers)?, Self::new(places, [new, old], workers)?])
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
        let entries = workers.ranks.gather_lists(&workers.each(|| self.global_entries())?)?.concat();
        let total = self.columns.total();
        let rows = workers.each(|| Csr::from_entries(&workers.queue, &entries, 0..total, (total, |column| column)))?;
        Ok(Self { rows, columns: Columns::without_ghosts(total, &workers.alone())? })
    }
}
