//! What a device must provide to run kernels.

use crate::{Launch, Result};
use std::sync::Arc;

/// Every allocation starts at a multiple of this many bytes.
pub const ALIGNMENT: usize = 64;

/// A place to hold data and run kernels. [`Queue::new`](crate::Queue::new) puts one to work.
///
/// The queue checks every launch and transfer first, and makes one of them at a time. A backend whose
/// memory the host can address needs no more than [`Launch::run_on_host`] to run any kernel.
///
/// # Safety
/// Launches, replays and transfers must take effect in the order that they were made, touching only
/// the memory that they name.
pub unsafe trait Backend: Send + Sync + 'static {
    /// What this backend runs on.
    fn device(&self) -> &Device;

    /// The bytes that could be allocated now.
    fn available_memory(&self) -> Result<u64>;

    /// At least one byte of zeroed memory, aligned to [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>>;

    /// Copies from the host. `from` is no longer needed once this returns.
    ///
    /// # Safety
    /// `from` is readable, and `to` lies in an allocation of this backend, for `bytes` bytes.
    unsafe fn upload(&self, from: *const u8, to: usize, bytes: usize) -> Result<()>;

    /// Waits for earlier work, and copies to the host.
    ///
    /// # Safety
    /// `from` lies in an allocation of this backend, and `to` is writable, for `bytes` bytes.
    unsafe fn download(&self, from: usize, to: *mut u8, bytes: usize) -> Result<()>;

    /// Runs launches in order. They may still be running when this returns.
    ///
    /// # Safety
    /// Their memory is this backend's, and no other thread is using it.
    unsafe fn run(&self, launches: &Arc<[Launch]>) -> Result<()>;

    /// Prepares launches to be run many times. With `None`, each replay goes through [`run`](Self::run).
    fn record(&self, _launches: &[Launch]) -> Result<Option<Box<dyn Recording>>> {
        Ok(None)
    }

    /// Waits for all earlier work, and reports any fault in it.
    fn wait(&self) -> Result<()> {
        Ok(())
    }
}

/// An allocation. Dropping it waits for any work that still uses it.
///
/// # Safety
/// The address must stay the same, and valid, until the value is dropped.
pub unsafe trait Memory: Send + Sync {
    /// Where the allocation starts, in the device's address space.
    fn address(&self) -> usize;
}

/// Launches that a backend has prepared for replay.
pub trait Recording: Send + Sync {
    /// Runs them once, in order with the backend's other work.
    ///
    /// # Safety
    /// The recorded launches are still alive, and the conditions of [`Backend::run`] hold.
    unsafe fn replay(&self) -> Result<()>;
}

/// Describes what a backend runs on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// The backend's short name, such as `cpu` or `cuda`.
    pub backend: &'static str,
    /// The hardware, for people to read.
    pub name: String,
    /// The host threads that it keeps busy.
    pub threads: usize,
    /// Whether its memory is apart from the host's, so that transfers cross a bus.
    pub separate_memory: bool,
}

impl Device {
    /// A device of one thread that works in the host's memory.
    pub fn new(backend: &'static str, name: impl Into<String>) -> Self {
        Self { backend, name: name.into(), threads: 1, separate_memory: false }
    }
}
