//! The `serial` and `cpu` backends.

use super::{Backend, Device};
use crate::base::{Result, available_host_memory, invalid};
use crate::cpu::{Launches, Pool, Tiling, allocate_or_recycle};
use crate::launch::{Dispatch, Launch, Simd};
use crate::memory::{Memory, Recycler};
use std::num::NonZero;
use std::sync::Arc;

const MAX_THREADS: usize = 4096;

/// Runs kernels on the calling thread and on any helpers, and returns when they are done.
pub struct Host {
    device: Device,
    simd: Simd,
    pool: Pool,
    recycler: Recycler,
}

impl Host {
    pub fn serial() -> Self {
        Self {
            device: Device::new("serial", "one core"),
            simd: Simd::Baseline,
            pool: Pool::Alone,
            recycler: Recycler::default(),
        }
    }

    pub fn parallel(threads: Option<usize>) -> Result<Self> {
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        if !(1..=MAX_THREADS).contains(&threads) {
            invalid!("the cpu backend cannot use {threads} threads; ask for 1 to {MAX_THREADS}");
        }
        Self::with_pool(threads, Pool::new(threads)?)
    }

    pub fn in_callers_pool() -> Result<Self> {
        Self::with_pool(rayon::current_num_threads(), Pool::Borrowed(Arc::default()))
    }

    fn with_pool(threads: usize, pool: Pool) -> Result<Self> {
        let simd = Simd::choose()?;
        let name = format!("{threads} {}, {}", if threads == 1 { "thread" } else { "threads" }, simd.name());
        Ok(Self { device: Device { threads, ..Device::new("cpu", name) }, simd, pool, recycler: Recycler::default() })
    }
}

// SAFETY: each call finishes its work before it returns.
unsafe impl Backend for Host {
    fn device(&self) -> &Device {
        &self.device
    }

    fn available_memory(&self) -> Result<u64> {
        Ok(available_host_memory().saturating_add(self.recycler.spare_bytes()))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        allocate_or_recycle(bytes, &self.pool, &self.recycler)
    }

    fn recycle(&self, begins: bool) {
        self.recycler.recycle(begins);
    }

    unsafe fn upload(&self, _: usize, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises both ranges, and the queue that no reference into this one exists.
        unsafe { from.copy_to_nonoverlapping(std::ptr::with_exposed_provenance_mut(to), bytes) };
        Ok(())
    }

    unsafe fn download(&self, _: usize, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: as for `upload`.
        unsafe { to.copy_from_nonoverlapping(std::ptr::with_exposed_provenance(from), bytes) };
        Ok(())
    }

    unsafe fn run(&self, _: usize, launches: &Arc<[Launch]>) -> Result<()> {
        // SAFETY: the caller promises that the memory is ours and otherwise unused.
        self.pool.run(unsafe { Launches::new(launches.clone(), self.simd) })
    }

    fn dispatch(&self, launch: &Launch) -> Result<Dispatch> {
        let tiling = Tiling::new(launch);
        let simd = Some(if launch.is_dense() { self.simd.name() } else { "scalar" });
        Ok(Dispatch { gangs: tiling.gangs(), tile: tiling.shape(), simd, block: None })
    }
}

/// Runs launches in order on the calling thread, with the same bits as the `serial` and `cpu` backends.
///
/// # Safety
/// The host can address the launches' memory, and no other thread conflicts with them there.
pub unsafe fn run_on_host(launches: &Arc<[Launch]>) -> Result<()> {
    // SAFETY: the caller's promise.
    Pool::Alone.run(unsafe { Launches::new(launches.clone(), Simd::Baseline) })
}
