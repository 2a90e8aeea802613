//! Ranks, and grids that are split among them.
//!
//! Solvers are written against a [`Domain`], which is one process unless it is given a [`Communicator`].

mod domain;
mod partition;

pub use domain::Domain;
pub use partition::Partition;

use crate::Result;

/// The processes that share a problem. Every rank makes the same calls in the same order.
pub trait Communicator: Send + Sync {
    /// This process, counted from zero.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// Returns every rank's bytes in rank order. All ranks pass the same number of them.
    fn all_gather(&self, mine: &[u8]) -> Result<Vec<u8>>;

    /// Sends to one rank while receiving from another, without deadlock when all ranks do so at once.
    fn shift(&self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) -> Result<()>;
}

/// The communicator of a program that runs as one process.
#[derive(Debug, Clone, Copy, Default)]
pub struct OneProcess;

impl Communicator for OneProcess {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<u8>> {
        Ok(mine.to_vec())
    }

    fn shift(&self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) -> Result<()> {
        match (send, receive) {
            (Some((0, sent)), Some((0, received))) if sent.len() == received.len() => received.copy_from_slice(sent),
            (None, None) => {}
            _ => crate::error::invalid!("a lone process can only receive what it sends to itself"),
        }
        Ok(())
    }
}
