//! The packed halos of one exchange, on their way between a device and the communicator.

use super::communicator::Message;
use super::{Communicator, Incoming, Outgoing};
use crate::backend::MAX_QUEUES;
use crate::data::Route;
use crate::host::packed_on_host;
use crate::queue::Direction;
use crate::{Buffer, Event, Pinned, Queue, Result};
use std::ops::Range;

/// One message to each neighbour and one from it, which take the same range of the two buffers.
pub struct Mailbox {
    pub sent: Buffer<u8>,
    pub received: Buffer<u8>,
    neighbours: Vec<(usize, Range<usize>)>,
    staging: Option<Staging>,
}

/// The host's copies. They move on a queue of their own, and so beside the kernels.
struct Staging {
    queue: Queue,
    sent: Pinned<u8>,
    received: Pinned<u8>,
}

impl Drop for Staging {
    fn drop(&mut self) {
        // An error recurs at the next wait.
        let _ = self.queue.finish();
    }
}

/// The point from which the outgoing messages are whole, and the last incoming ones have been used.
pub struct Sealed(Event);

impl Mailbox {
    pub fn new(queue: &Queue, neighbours: Vec<(usize, Range<usize>)>, gpu_aware: bool) -> Result<Self> {
        let bytes = neighbours.last().map_or(0, |(_, range)| range.end);
        let mut staging = None;
        if queue.device().separate_memory && !gpu_aware && bytes > 0 {
            let queue = queue.numbered(MAX_QUEUES - 1 - usize::from(queue.number() == MAX_QUEUES - 1))?;
            staging = Some(Staging { sent: queue.pinned(bytes)?, received: queue.pinned(bytes)?, queue });
        }
        // MPI closes its handles to the GPU only as it is finalized.
        #[cfg(feature = "cuda")]
        if gpu_aware && let Some(gpu) = (queue.backend() as &dyn std::any::Any).downcast_ref::<crate::cuda::Gpu>() {
            gpu.keep_context();
        }
        let (sent, received) = (queue.zeros(bytes)?.named("halos out"), queue.zeros(bytes)?.named("halos in"));
        for buffer in [&sent, &received] {
            buffer.window.storage.label.expect_moves();
        }
        Ok(Self { sent, received, neighbours, staging })
    }

    /// Follows the launches that fill `sent`. It does not wait.
    pub fn seal(&mut self) -> Result<Sealed> {
        let Some(Staging { queue, sent, .. }) = &mut self.staging else { return self.sent.queue().event().map(Sealed) };
        let host = packed_on_host(sent.as_mut_ptr(), [sent.len()]);
        // SAFETY: the staging is read or freed only after a wait for its queue.
        unsafe { Route::new::<u8>(queue, Direction::ToHost).start(&self.sent.window, &host) }?;
        queue.event().map(Sealed)
    }

    /// Sends and receives, once the latest seal is reached.
    pub fn deliver(
        &mut self,
        seal: Sealed,
        tag: u8,
        ranks: &dyn Communicator,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        seal.0.finish()?;
        let on_device = self.staging.is_none() && self.sent.queue().device().separate_memory;
        let [sent, received] = match &mut self.staging {
            Some(staging) => [staging.sent.as_mut_ptr(), staging.received.as_mut_ptr()],
            None => [&self.sent, &self.received].map(|own| std::ptr::with_exposed_provenance_mut(own.window.address)),
        };
        let messages = |buffer: *mut u8| {
            self.neighbours.iter().map(move |(rank, range)| Message {
                rank: *rank,
                tag,
                first: buffer.wrapping_add(range.start),
                length: range.len(),
                on_device,
            })
        };
        // SAFETY: the ranges are disjoint, all work on the buffers came before the seal, and only the owner
        // of the mailbox, who is busy here, can start more.
        let (outgoing, mut incoming): (Vec<Outgoing>, Vec<Incoming>) = unsafe {
            (
                messages(sent).map(|each| each.outgoing()).collect(),
                messages(received).map(|each| each.incoming()).collect(),
            )
        };
        ranks.exchange_while(&outgoing, &mut incoming, meanwhile)
    }

    /// Brings what was delivered to `received`. It does not wait.
    pub fn open(&mut self) -> Result<()> {
        let Some(Staging { queue, received, .. }) = &self.staging else { return Ok(()) };
        let host = packed_on_host(received.as_ptr(), [received.len()]);
        // SAFETY: the staging is written or freed only after a wait for its queue.
        unsafe { Route::new::<u8>(queue, Direction::ToDevice).start(&self.received.window, &host) }.map(drop)
    }
}
