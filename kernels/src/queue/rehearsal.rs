//! Running work on the host first, so that a GPU compiles all of its kernels side by side.

use super::Queue;
use crate::backend::{Backend, Device, Host, Recording, Tuning};
use crate::base::Result;
use crate::launch::Launch;
use crate::memory::Memory;
use std::sync::Arc;

/// The host's cores, which are tuned as `device` is, and tell it of every launch.
struct StandIn {
    host: Host,
    device: Queue,
}

// SAFETY: the host does all the work, and compiling touches no launch's memory.
unsafe impl Backend for StandIn {
    fn device(&self) -> &Device {
        self.host.device()
    }

    fn tuning(&self) -> Tuning {
        self.device.tuning()
    }

    fn available_memory(&self) -> Result<u64> {
        self.host.available_memory()
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        self.host.allocate(bytes)
    }

    fn recycle(&self, begins: bool) {
        self.host.recycle(begins);
    }

    unsafe fn upload(&self, stream: usize, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.host.upload(stream, from, to, bytes) }
    }

    unsafe fn download(&self, stream: usize, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.host.download(stream, from, to, bytes) }
    }

    unsafe fn run(&self, stream: usize, launches: &Arc<[Launch]>) -> Result<()> {
        self.device.backend().compile_ahead(launches)?;
        // SAFETY: the caller's promise.
        unsafe { self.host.run(stream, launches) }
    }

    fn record(&self, _: usize, launches: &[Launch]) -> Result<Option<Box<dyn Recording>>> {
        self.device.backend().compile_ahead(launches).map(|()| None)
    }
}

impl Queue {
    /// If this GPU has never compiled the `sample`, does `work` with a queue on the host's cores, and starts to compile
    /// every kernel that it launches or records there. Otherwise, and on other backends, it does nothing.
    ///
    /// It is [`compile_ahead`](Self::compile_ahead) for code whose launches depend on each other's results. Call it with
    /// that code before doing the same on this queue, if the host takes less time for it than the compiler would.
    pub fn rehearse(&self, sample: &Launch, work: impl FnOnce(&Self)) -> Result<()> {
        if !self.backend().has_compiled(sample)? {
            self.compile_ahead(std::slice::from_ref(sample))?;
            work(&Self::new(StandIn { host: Host::parallel(None)?, device: self.clone() }));
        }
        Ok(())
    }
}
