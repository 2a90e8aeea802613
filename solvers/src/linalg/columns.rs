//! How a rank numbers the columns of a shared matrix, and gets the elements of a vector that others hold.

use super::Workers;
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::Ghosts;
use oxsolve_kernels::{Buffer, Number, Plain, Script, Strided, Table, device};
use std::collections::BTreeMap;
use std::ops::Range;

/// A rank's numbering of the columns that it has entries in: first those whose elements it holds, then the ghosts.
#[derive(Clone)]
pub struct Columns {
    /// Where each rank's elements start, and then their end.
    pub starts: Vec<usize>,
    pub own: Range<usize>,
    /// By their numbers in the whole matrix, which rise.
    pub ghosts: Vec<usize>,
}

/// Fetches the ghosts of one vector after another, during set-up.
pub struct Halo<E> {
    workers: Workers,
    /// Absent on one rank.
    ghosts: Option<Ghosts<E>>,
    nothing: Buffer<E>,
}

/// The element of a vector for a `column` in a rank's numbering.
#[device]
pub fn element<E: Plain>(own: Table<E>, ghosts: Table<E>, column: u32) -> E {
    if (column as usize) < own.len() { own[column as usize] } else { ghosts[column as usize - own.len()] }
}

impl Columns {
    /// `used` may repeat columns, and name the rank's own.
    pub fn new(starts: Vec<usize>, used: impl IntoIterator<Item = usize>, workers: &Workers) -> Result<Self> {
        let own = starts[workers.ranks.rank()]..starts[workers.ranks.rank() + 1];
        let mut ghosts: Vec<_> = used.into_iter().filter(|column| !own.contains(column)).collect();
        ghosts.sort_unstable();
        ghosts.dedup();
        ghosts.shrink_to_fit();
        workers.each(|| match own.len() + ghosts.len() {
            count if count > u32::MAX as usize => {
                refuse!("matrix", "a rank has {count} rows and ghosts, and the limit is 2^32 - 1; use more ranks")
            }
            _ => Ok(Self { starts, own, ghosts }),
        })
    }

    /// For a vector of which this rank holds `count` elements.
    pub fn without_ghosts(count: usize, workers: &Workers) -> Result<Self> {
        Self::new(workers.ranks.starts(count)?, [], workers)
    }

    pub fn count(&self) -> usize {
        self.own.len() + self.ghosts.len()
    }

    /// The columns on all ranks.
    pub fn total(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    #[inline]
    pub fn global(&self, local: usize) -> usize {
        local.checked_sub(self.own.len()).map_or(self.own.start + local, |ghost| self.ghosts[ghost])
    }

    #[inline]
    pub fn local(&self, global: usize) -> usize {
        match self.own.contains(&global) {
            true => global - self.own.start,
            false => self.own.len() + self.ghosts.partition_point(|&ghost| ghost < global),
        }
    }

    pub fn has(&self, global: usize) -> bool {
        self.own.contains(&global) || self.ghosts.binary_search(&global).is_ok()
    }

    pub fn owner(&self, global: usize) -> usize {
        self.starts.partition_point(|&start| start <= global) - 1
    }

    /// Tells the owners of some `ghosts`. Returns, for each rank that has named elements of this one, their places here.
    pub fn tell_owners(
        &self,
        ghosts: impl IntoIterator<Item = usize>,
        workers: &Workers,
    ) -> Result<BTreeMap<usize, Vec<u32>>> {
        let mut lists = BTreeMap::<usize, Vec<u32>>::new();
        for ghost in ghosts {
            let owner = self.owner(ghost);
            lists.entry(owner).or_default().push((ghost - self.starts[owner]) as u32);
        }
        Ok(workers.ranks.exchange_lists(&lists)?)
    }

    pub fn halo<E: Number>(&self, workers: &Workers) -> Result<Halo<E>> {
        let ghosts = (!workers.is_alone()).then(|| workers.ghosts(self.own.len(), &self.ghosts)).transpose()?;
        Ok(Halo { workers: workers.clone(), ghosts, nothing: workers.zeros(0)? })
    }

    /// The ghosts of a `vector`, in a buffer of their own.
    pub fn ghosts_of<E: Number, A>(&self, vector: &Strided<E, 1, A>, workers: &Workers) -> Result<Buffer<E>> {
        if workers.is_alone() {
            return workers.zeros(0);
        }
        let mut halo = self.halo(workers)?;
        let ghosts = halo.of(vector)?;
        workers.each(|| Ok(ghosts.try_clone()?))
    }
}

impl<E: Number> Halo<E> {
    /// The ghosts of `vector`, until the next call.
    pub fn of<A>(&mut self, vector: &Strided<E, 1, A>) -> Result<&Buffer<E>> {
        let Some(ghosts) = &mut self.ghosts else { return Ok(&self.nothing) };
        let mut script = Script::new(&self.workers.queue, self.workers.ranks.clone());
        ghosts.exchange(vector, &mut script, |_| Result::<_>::Ok(()))?;
        script.compile()?.run()?;
        Ok(ghosts.values())
    }
}
