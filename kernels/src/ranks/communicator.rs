//! What carries messages between ranks.

use crate::base::{OnExit, Result, invalid};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

thread_local! {
    static NEXT_TAG: Cell<u8> = const { Cell::new(128) };
}

/// Gives `communicate` the tag for its messages. What it runs meanwhile gets another, since one rank may start the inner
/// messages before the outer ones, and its peer after.
pub(crate) fn with_tag<R>(communicate: impl FnOnce(u8) -> R) -> R {
    let tag = NEXT_TAG.replace(NEXT_TAG.get().saturating_add(1));
    let _leaving = OnExit(|| NEXT_TAG.set(tag));
    communicate(tag)
}

/// The processes that share a problem. Every rank makes the same calls in the same order.
///
/// Sums, gathers and halos are all made of [`exchange_while`](Self::exchange_while). It starts its messages, runs
/// `meanwhile` exactly once, and then waits. So communication overlaps other work, yet no buffer can be freed or read
/// while it is in use. `meanwhile` may use the communicator too. Solvers that run at once, on threads of their own,
/// each need their own communicator.
pub trait Communicator: Send + Sync {
    /// This process, counted from zero.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// Sends and receives. Messages of one tag between two ranks arrive in order, and each must fill its buffer
    /// exactly.
    fn exchange_while(&self, sent: &[Outgoing], room: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()>;

    /// Moves started messages along, without waiting. Most MPI libraries move a large one only inside a call.
    fn progress(&self) {}

    /// Whether messages may lie in a GPU's memory.
    fn takes_device_memory(&self) -> bool {
        false
    }
}

/// Bytes to send.
pub type Outgoing<'a> = Message<&'a [u8]>;
/// Room for bytes to arrive in.
pub type Incoming<'a> = Message<&'a mut [u8]>;

/// An [`Outgoing`] or an [`Incoming`] message, which borrows its bytes as a `B` does.
pub struct Message<B> {
    rank: usize,
    tag: u8,
    bytes: *mut [u8],
    on_device: bool,
    borrow: PhantomData<B>,
}

impl<B> Message<B> {
    /// # Safety
    /// The bytes are valid, and could be borrowed as a `B`, for as long as the result lives.
    pub(crate) unsafe fn from_raw(rank: usize, tag: u8, bytes: *mut [u8], on_device: bool) -> Self {
        Self { rank, tag, bytes, on_device, borrow: PhantomData }
    }

    /// The rank at the other end.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The tag, which both ends share. It is zero, or from 128 up for oxsolve's own messages.
    pub fn tag(&self) -> u8 {
        self.tag
    }

    pub(super) fn tagged(self, tag: u8) -> Self {
        Self { tag, ..self }
    }

    fn on_host(&self) -> Result<*mut [u8]> {
        if self.on_device {
            invalid!("a message in a device's memory has no bytes on the host; use its pointer");
        }
        Ok(self.bytes)
    }
}

impl<'a> Outgoing<'a> {
    /// A message to `rank`.
    pub fn new(rank: usize, bytes: &'a [u8]) -> Self {
        Self { rank, tag: 0, bytes: std::ptr::from_ref(bytes).cast_mut(), on_device: false, borrow: PhantomData }
    }

    /// The bytes to send, unless they are [in a device's memory](Communicator::takes_device_memory).
    pub fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: the host's bytes are borrowed for as long as `self` lives.
        self.on_host().map(|bytes| unsafe { &*bytes })
    }

    /// The bytes to send, on the host or on a device.
    pub fn pointer(&self) -> *const [u8] {
        self.bytes
    }
}

impl<'a> Incoming<'a> {
    /// A message from `rank`.
    pub fn new(rank: usize, room: &'a mut [u8]) -> Self {
        Self { rank, tag: 0, bytes: room, on_device: false, borrow: PhantomData }
    }

    /// The room to fill, unless that is [in a device's memory](Communicator::takes_device_memory).
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        // SAFETY: the host's bytes are borrowed uniquely for as long as `self` lives.
        self.on_host().map(|bytes| unsafe { &mut *bytes })
    }

    /// The room to fill, on the host or on a device.
    pub fn pointer(&mut self) -> *mut [u8] {
        self.bytes
    }
}

/// A communicator whose rank and size were read once. Where a halo lies in memory follows from them, so a safe
/// implementation must not be able to change them after the check.
pub struct CachedRanks {
    inner: Arc<dyn Communicator>,
    rank: usize,
    size: usize,
}

impl CachedRanks {
    pub fn new(inner: Arc<dyn Communicator>) -> Self {
        Self { rank: inner.rank(), size: inner.size(), inner }
    }
}

impl Communicator for CachedRanks {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange_while(&self, sent: &[Outgoing], room: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        self.inner.exchange_while(sent, room, meanwhile)
    }

    fn progress(&self) {
        self.inner.progress();
    }

    fn takes_device_memory(&self) -> bool {
        self.inner.takes_device_memory()
    }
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

    fn exchange_while(&self, sent: &[Outgoing], room: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        let fits = |(sent, room): (&Outgoing, &Incoming)| {
            (sent.rank, room.rank) == (0, 0) && sent.tag == room.tag && sent.bytes.len() == room.bytes.len()
        };
        if sent.len() != room.len() || !sent.iter().zip(&*room).all(fits) {
            invalid!("a lone process can only receive what it sends to itself, in that order");
        }
        for (sent, room) in sent.iter().zip(room) {
            room.bytes()?.copy_from_slice(sent.bytes()?);
        }
        meanwhile();
        Ok(())
    }
}
