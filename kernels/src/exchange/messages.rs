//! The packed messages of an exchange, on their way between a device and the communicator.

use crate::array::{Buffer, Pinned, Route, View, ViewMut};
use crate::backend::{Direction, MAX_QUEUES};
use crate::base::{Result, invalid};
use crate::lang::Plain;
use crate::memory::{ALIGNMENT, RawView, packed_on_host};
use crate::profile::Phase;
use crate::queue::{Event, Queue};
use crate::ranks::{Communicator, Incoming, Outgoing, with_tag};
use bytemuck::Pod;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::time::Instant;

/// Another rank, and the elements that go to it and come from it. An empty message is not sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    /// The peer's rank.
    pub rank: usize,
    /// The number of elements that go to the peer.
    pub sent: usize,
    /// The number of elements that come from the peer.
    pub received: usize,
}

/// Refuses to hand a GPU's pointers to a communicator that cannot take them.
pub fn require_device_messages(ranks: &dyn Communicator, gpu_aware: bool) -> Result<()> {
    if gpu_aware && ranks.size() > 1 && !ranks.takes_device_memory() {
        invalid!("this MPI library cannot send from a GPU's memory; use a CUDA-aware build, or stage on the host");
    }
    Ok(())
}

/// Room on a device for one message to each of some peers and one from it, for an [`Exchange`](super::Exchange).
///
/// The messages follow each other in the order of the peers. The elements are [`Pod`], so any bytes that arrive are values.
pub struct Messages<T> {
    pub(super) buffers: Arc<Mutex<RawMessages>>,
    /// The bytes of each side that the peers take up.
    used: [RawView; 2],
    /// The number of the plan that `used` belongs to.
    pub(super) plan: u64,
    element: PhantomData<T>,
}

impl<T: Plain + Pod> Messages<T> {
    /// With `gpu_aware`, the communicator gets a GPU's own pointers, and otherwise copies in pinned memory. It sends nothing.
    pub fn new(queue: &Queue, ranks: Arc<dyn Communicator>, peers: &[Peer], gpu_aware: bool) -> Result<Self> {
        require_device_messages(&*ranks, gpu_aware)?;
        if gpu_aware {
            // MPI closes its handles to the GPU only as it is finalized.
            queue.backend().keep_open();
        }
        let is_staged = queue.device().separate_memory && !gpu_aware;
        let copying = queue.numbered(MAX_QUEUES - 1 - usize::from(queue.number() == MAX_QUEUES - 1))?;
        let sides =
            [MessageBuffer::new(queue, 0, false, "halos out")?, MessageBuffer::new(queue, 0, false, "halos in")?];
        let used = sides.each_ref().map(MessageBuffer::used);
        let buffers =
            RawMessages { ranks, peers: vec![], sides, copying: is_staged.then_some(copying), packed: None, plan: 0 };
        let mut messages = Self { buffers: Arc::new(Mutex::new(buffers)), used, plan: 0, element: PhantomData };
        messages.replan(peers).map(|()| messages)
    }

    /// Takes other peers or lengths, and keeps the memory if that is large enough. Earlier exchanges are then refused.
    pub fn replan(&mut self, peers: &[Peer]) -> Result<()> {
        let RawMessages { peers: planned, sides, copying, packed, plan, .. } = &mut *claim(&self.buffers)?;
        let bytes = |peer: &Peer| [peer.sent, peer.received].map(|count| count.saturating_mul(size_of::<T>()));
        let lengths = [0, 1].map(|side| peers.iter().fold(0_usize, |sum, peer| sum.saturating_add(bytes(peer)[side])));
        (*planned, *packed, *plan) = (vec![], None, *plan + 1);
        for (side, length) in sides.iter_mut().zip(lengths) {
            if side.on_device.len() < length {
                // Room that has had to grow once will have to again.
                let room = if side.on_device.is_empty() { length } else { length.saturating_add(length / 4) };
                let name = side.on_device.raw.storage.label.name();
                *side = MessageBuffer::new(side.on_device.queue(), room, copying.is_some(), &name)?;
            }
            side.length = length;
        }
        (self.used, self.plan) = (sides.each_ref().map(MessageBuffer::used), *plan);
        *planned = peers.iter().map(|peer| (peer.rank, bytes(peer))).collect();
        Ok(())
    }

    /// The elements to send, for a launch to pack.
    pub fn outgoing(&mut self) -> ViewMut<'_, T, 1> {
        ViewMut::over(self.elements(SENT))
    }

    /// The elements that have arrived, for a launch to unpack.
    pub fn incoming(&self) -> View<'_, T, 1> {
        View::over(self.elements(RECEIVED))
    }

    pub(super) fn queue(&self) -> &Queue {
        self.used[SENT].queue()
    }

    fn elements(&self, side: usize) -> RawView {
        const { assert!(align_of::<T>() <= ALIGNMENT, "elements are aligned to at most 64 bytes") };
        let bytes = &self.used[side];
        RawView { element_bytes: size_of::<T>(), ..bytes.packed(1, [1, 1, bytes.points() / size_of::<T>().max(1)]) }
    }
}

/// Waiting for buffers that are in use could be waiting for oneself.
pub fn claim(buffers: &Mutex<RawMessages>) -> Result<MutexGuard<'_, RawMessages>> {
    match buffers.try_lock() {
        Ok(buffers) => Ok(buffers),
        Err(TryLockError::Poisoned(buffers)) => Ok(buffers.into_inner()),
        Err(TryLockError::WouldBlock) => invalid!("these messages are on their way; let that exchange end first"),
    }
}

const SENT: usize = 0;
const RECEIVED: usize = 1;

/// The messages of one direction.
struct MessageBuffer {
    on_device: Buffer<u8>,
    on_host: Option<Pinned<u8>>,
    /// The bytes in use.
    length: usize,
}

impl MessageBuffer {
    fn new(queue: &Queue, room: usize, is_staged: bool, name: &str) -> Result<Self> {
        let on_device = queue.zeros(room)?.named(name);
        on_device.raw.storage.label.meant_to_move.store(true, Relaxed);
        Ok(Self { on_device, on_host: is_staged.then(|| queue.pinned(room)).transpose()?, length: 0 })
    }

    fn used(&self) -> RawView {
        self.on_device.raw.packed(1, [1, 1, self.length])
    }

    /// Starts to copy the messages to the host or from it, if they pass through there.
    fn stage(&mut self, copying: Option<&Queue>, direction: Direction) -> Result<()> {
        let (used, Some((queue, on_host))) = (self.used(), copying.zip(self.on_host.as_mut())) else { return Ok(()) };
        let host = packed_on_host(on_host.as_mut_ptr(), [self.length]);
        // SAFETY: the host's copy is used again, or freed, only after a wait for this.
        unsafe { Route::new::<u8>(queue, direction).start(&used, &host) }.map(drop)
    }
}

impl Drop for MessageBuffer {
    fn drop(&mut self) {
        // A wait for the whole queue would be refused inside `Queue::lend`. An error recurs at the next wait.
        if self.on_host.is_some() {
            let _ = self.on_device.queue().scheduler.settle(&self.on_device.raw.storage, false);
        }
    }
}

/// [`Messages`] with their type erased.
pub struct RawMessages {
    ranks: Arc<dyn Communicator>,
    /// Each rank, with the bytes of each side.
    peers: Vec<(usize, [usize; 2])>,
    sides: [MessageBuffer; 2],
    /// Copies to the host and from it have a queue of their own, and so run beside the kernels.
    copying: Option<Queue>,
    /// The point from which the outgoing messages are whole, and the last incoming ones have been used.
    packed: Option<Event>,
    /// Counts the times that the peers have been set.
    pub plan: u64,
}

impl RawMessages {
    fn queue(&self) -> &Queue {
        self.sides[SENT].on_device.queue()
    }

    /// Follows the launches that pack. It does not wait.
    pub fn seal(&mut self) -> Result<()> {
        self.packed = None;
        self.sides[SENT].stage(self.copying.as_ref(), Direction::ToHost)?;
        self.packed = Some(self.copying.as_ref().unwrap_or(self.queue()).event()?);
        Ok(())
    }

    /// Sends and receives once the seal is reached, runs `work` meanwhile, and starts to fill the incoming side.
    pub fn deliver_while<R>(&mut self, work: impl FnOnce() -> R) -> Result<R> {
        let (mut work, mut result, mut idle_since) = (Some(work), None, Instant::now());
        let mut work_once = || {
            if let Some(work) = work.take() {
                result = Some(work());
                idle_since = Instant::now();
            }
        };
        let queue = self.queue().clone();
        with_tag(|tag| {
            // Launching takes a GPU's host no time, so the kernels can overlap the download too.
            if queue.device().asynchronous {
                work_once();
            }
            self.deliver(tag, &mut work_once)
        })?;
        queue.scheduler.observer.phase_since(Phase::Wait, idle_since);
        queue.phase(Phase::Pack, || self.sides[RECEIVED].stage(self.copying.as_ref(), Direction::ToDevice))?;
        match result {
            Some(result) => Ok(result),
            None => invalid!("the communicator did not call `meanwhile`; it must, exactly once"),
        }
    }

    fn deliver(&mut self, tag: u8, meanwhile: &mut dyn FnMut()) -> Result<()> {
        let Some(packed) = self.packed.take() else {
            invalid!("these messages were sent or replanned in the middle of another exchange; finish that first");
        };
        packed.finish()?;
        let (mut holds, mut outgoing, mut incoming) = (vec![], vec![], vec![]);
        for (at, side) in self.sides.iter_mut().enumerate() {
            let (used, queue) = (side.used(), side.on_device.queue());
            let on_device = side.on_host.is_none() && queue.device().separate_memory;
            let mut first = match &mut side.on_host {
                Some(on_host) => on_host.as_mut_ptr(),
                None => {
                    holds.push(queue.scheduler.hold(used.access(at == RECEIVED))?);
                    std::ptr::with_exposed_provenance_mut(used.address)
                }
            };
            for (rank, length) in self.peers.iter().map(|(rank, bytes)| (*rank, bytes[at])).filter(|peer| peer.1 > 0) {
                let bytes = std::ptr::slice_from_raw_parts_mut(first, length);
                match at {
                    // SAFETY: the messages are disjoint. Copies to and from the host came before the seal, and the
                    // holds keep work off any buffer that is handed over itself.
                    SENT => outgoing.push(unsafe { Outgoing::from_raw(rank, tag, bytes, on_device) }),
                    // SAFETY: as above.
                    _ => incoming.push(unsafe { Incoming::from_raw(rank, tag, bytes, on_device) }),
                }
                first = first.wrapping_add(length);
            }
        }
        self.ranks.exchange_while(&outgoing, &mut incoming, meanwhile)
    }
}
