//! Who sets a matrix up.

use crate::Result;
use bytemuck::Pod;
use oxsolve_kernels::comm::{Communicator, Ghosts, OneProcess};
use oxsolve_kernels::{Buffer, Number, Plain, Queue};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The ranks, and this one's device and threads.
#[derive(Clone)]
pub struct Workers {
    pub queue: Queue,
    pub ranks: Arc<dyn Communicator>,
    pub threads: usize,
    pub gpu_aware: bool,
}

impl Workers {
    /// This rank on its own.
    pub fn alone(&self) -> Self {
        Self { ranks: Arc::new(OneProcess), gpu_aware: false, ..self.clone() }
    }

    pub fn is_alone(&self) -> bool {
        self.ranks.size() == 1
    }

    /// Does `work` that sends no message. If it fails on one rank, it fails on all, so that none is left waiting.
    pub fn each<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.ranks.agree(work())
    }

    /// If one rank has no room, none gets a vector.
    pub fn zeros<T: Plain>(&self, length: usize) -> Result<Buffer<T>> {
        self.each(|| Ok(self.queue.zeros(length)?))
    }

    /// If one rank has no room, none gets a vector.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        self.each(|| Ok(self.queue.upload(values)?))
    }

    /// The lists of all ranks that name the same `leader`, in a row on that rank. With none, every rank gets all lists.
    pub fn joined<T: Pod>(&self, mine: &[T], leader: Option<usize>) -> Result<Vec<T>> {
        Ok(match leader {
            Some(leader) => {
                self.ranks.exchange_lists(&BTreeMap::from([(leader, mine)]))?.into_values().flatten().collect()
            }
            None => self.ranks.joined(mine, &self.ranks.starts(mine.len())?)?,
        })
    }

    /// The exchange of the `wanted` elements of a vector, of which this rank holds `own`.
    pub fn ghosts<T: Number>(&self, own: usize, wanted: &[usize]) -> Result<Ghosts<T>> {
        Ok(Ghosts::new(&self.queue, self.ranks.clone(), own, wanted, self.gpu_aware)?)
    }
}
