//! One rank's part of a grid.

use super::{Communicator, OneProcess, Partition};
use crate::kernel::{Fold, Packed, Word};
use crate::{Field, Plain, Reduction, Region, Result};
use bytemuck::Pod;
use std::sync::Arc;

/// A grid, and the block of it that this rank holds.
#[derive(Clone)]
pub struct Domain<const D: usize> {
    communicator: Arc<dyn Communicator>,
    partition: Partition<D>,
}

impl<const D: usize> Domain<D> {
    /// A grid that this process holds alone.
    pub fn whole(shape: [usize; D]) -> Result<Self> {
        Self::split(shape, Arc::new(OneProcess))
    }

    /// A grid split among the ranks of `communicator`.
    pub fn split(shape: [usize; D], communicator: Arc<dyn Communicator>) -> Result<Self> {
        Ok(Self { partition: Partition::new(shape, communicator.size())?, communicator })
    }

    /// The ranks that share the grid.
    pub fn communicator(&self) -> &dyn Communicator {
        &*self.communicator
    }

    /// How the grid is split.
    pub fn partition(&self) -> &Partition<D> {
        &self.partition
    }

    /// This rank's points, by global index.
    pub fn block(&self) -> Region<D> {
        self.partition.block(self.communicator.rank())
    }

    /// This rank's points as a launch region, in which an [`Index`](crate::Index) is global.
    pub fn interior(&self) -> Region<D> {
        Region::from(self.block().shape()).with_origin(self.block().start())
    }

    /// Whether this rank's block reaches the low end and the high end of the grid along `axis`.
    ///
    /// # Panics
    /// If there is no such axis.
    pub fn touches(&self, axis: usize) -> [bool; 2] {
        [self.block().start()[axis] == 0, self.block().end()[axis] == self.partition.shape()[axis]]
    }

    /// Combines one value from each rank, and gives every rank the same bits.
    ///
    /// The values are gathered and merged here, since MPI's own maximum may drop a NaN.
    pub fn reduce<R: Reduction>(&self, mine: R::Value) -> Result<R::Value> {
        self.fold(&Fold::of::<R>(), mine)
    }

    pub(crate) fn fold<T: Packed>(&self, fold: &Fold, mine: T) -> Result<T> {
        let all = self.communicator.all_gather(bytemuck::bytes_of(&mine.to_word()))?;
        let words: Vec<Word> = all.chunks_exact(size_of::<Word>()).map(bytemuck::pod_read_unaligned).collect();
        Ok(T::from_word(fold.tree(0..words.len(), &|rank| words[rank])))
    }

    /// Fills the halo between this block and its neighbours, corners included.
    pub(crate) fn exchange<T: Plain + Pod>(&self, field: &mut Field<T, D>, periodic: bool) -> Result<()> {
        let (rank, ranks) = (self.communicator.rank(), self.communicator.size());
        let (layers, halo) = (field.shape()[0], field.halo());
        let [first, last] = self.touches(0);
        let below = (periodic || !first).then_some((rank + ranks - 1) % ranks);
        let above = (periodic || !last).then_some((rank + 1) % ranks);

        let mut padded = field.view_mut().with_halo();
        let whole = padded.interior();
        let slab = |start: usize| whole.along(0, start..start + halo);
        for (to, rim, from, ghosts) in
            [(below, slab(halo), above, slab(layers + halo)), (above, slab(layers), below, slab(0))]
        {
            let sent = to.map(|_| padded.view().slice(rim)?.to_vec()).transpose()?.unwrap_or_default();
            let mut received = vec![T::zeroed(); ghosts.len()];
            self.communicator.shift(
                to.map(|rank| (rank, bytemuck::cast_slice(&sent))),
                from.map(|rank| (rank, bytemuck::cast_slice_mut(&mut received))),
            )?;
            if from.is_some() {
                padded.view_mut().slice(ghosts)?.write(&received)?;
            }
        }
        Ok(())
    }
}
