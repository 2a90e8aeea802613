//! The `serial` and `cpu` backends.

mod available;
mod launches;
mod memory;
mod simd;
mod team;
mod tiling;

pub use available::available_host_memory;
pub(crate) use simd::Simd;

use crate::backend::{Backend, Device, Memory};
use crate::error::invalid;
use crate::{Launch, Result};
use launches::Launches;
use std::num::NonZero;
use std::sync::Arc;
use team::Team;

const MAX_THREADS: usize = 4096;

/// Runs kernels on the calling thread and on any helpers, and returns when they are done.
pub(crate) struct Host {
    device: Device,
    simd: Simd,
    team: Team,
}

impl Host {
    pub fn serial() -> Self {
        Self { device: Device::new("serial", "one core"), simd: Simd::Baseline, team: Team::alone() }
    }

    pub fn parallel(threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        if !(1..=MAX_THREADS).contains(&threads) {
            invalid!("the cpu backend cannot use {threads} threads; ask for 1 to {MAX_THREADS}");
        }
        let simd = Simd::choose()?;
        let name = format!("{threads} {}, {}", if threads == 1 { "thread" } else { "threads" }, simd.name());
        Ok(Self { device: Device { threads, ..Device::new("cpu", name) }, simd, team: Team::new(threads)? })
    }
}

// SAFETY: each call finishes its work before it returns.
unsafe impl Backend for Host {
    fn device(&self) -> &Device {
        &self.device
    }

    fn available_memory(&self) -> Result<u64> {
        Ok(available_host_memory())
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        memory::allocate(bytes, &self.team)
    }

    unsafe fn upload(&self, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises both ranges, and no reference into an allocation ever exists.
        unsafe { from.copy_to_nonoverlapping(std::ptr::with_exposed_provenance_mut(to), bytes) };
        Ok(())
    }

    unsafe fn download(&self, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: as for `upload`.
        unsafe { to.copy_from_nonoverlapping(std::ptr::with_exposed_provenance(from), bytes) };
        Ok(())
    }

    unsafe fn run(&self, launches: &Arc<[Launch]>) -> Result<()> {
        // SAFETY: the caller promises that the memory is ours and otherwise unused.
        self.team.run(unsafe { Launches::new(launches.clone(), self.simd) })
    }
}

impl Launch {
    /// Runs the launch on the calling thread, with the same bits as the `serial` and `cpu` backends.
    ///
    /// # Safety
    /// The host can address the launch's memory, and no other thread is using it.
    pub unsafe fn run_on_host(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        Team::alone().run(unsafe { Launches::new(Arc::new([self.clone()]), Simd::Baseline) })
    }
}
