//! Memory on a GPU, and pinned memory on the host.

use super::api::Driver;
use super::devices::{During, cuda};
use super::driver::{Context, Owned, Stream};
use crate::base::Result;
use crate::cpu::allocate_alone;
use crate::memory::Memory;
use cudarc::driver::sys;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

/// From this size on, host memory is pinned in huge pages.
const HUGE_BYTES: usize = 32 << 20;

pub struct Allocation {
    memory: Owned<sys::CUdeviceptr>,
    pub bytes: usize,
}

impl Allocation {
    pub fn zeroed(stream: &Stream, bytes: usize) -> Result<Self> {
        let operation = format!("allocating {bytes} bytes on the GPU");
        // SAFETY: the memory is zeroed before anything can read it, and whoever drops it has waited for its work.
        let memory =
            unsafe { stream.context.create(&operation, |new| cuda().cuMemAlloc_v2(new, bytes), Driver::cuMemFree_v2) }?;
        let allocation = Self { memory, bytes };
        allocation.clear(stream, 0..bytes).map(|()| allocation)
    }

    pub fn clear(&self, stream: &Stream, bytes: Range<usize>) -> Result<()> {
        assert!(bytes.end <= self.bytes);
        // SAFETY: the range is in this allocation.
        unsafe { clear(stream, self.address() + bytes.start..self.address() + bytes.end) }
    }
}

/// Zeroes memory and waits, so that every stream sees the zeroes.
///
/// # Safety
/// The `addresses` are the GPU's until this returns.
pub unsafe fn clear(stream: &Stream, addresses: Range<usize>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { cuda().cuMemsetD8Async(addresses.start as u64, 0, addresses.len(), stream.enter()?) }
        .during("zeroing GPU memory")?;
    stream.synchronize()
}

// SAFETY: the memory is freed only on drop.
unsafe impl Memory for Allocation {
    fn address(&self) -> usize {
        self.memory.handle as usize
    }
}

/// Unlike an array's memory, this is dropped while work may be using it.
pub struct StreamMemory(pub Allocation, pub Arc<Stream>);

impl Drop for StreamMemory {
    fn drop(&mut self) {
        // An error recurs at the next wait.
        let _ = self.1.synchronize();
    }
}

/// With unified addressing, which every 64-bit driver has, every GPU reaches this at the host's address.
pub type HostAllocation = Owned<*mut c_void>;

impl HostAllocation {
    pub fn zeroed(context: &Context, bytes: usize) -> Result<Self> {
        // Not write-combined, which the host would read slowly.
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the bytes are written before they are read, and whoever drops them has waited for their work.
        unsafe {
            let pin = |first| cuda().cuMemHostAlloc(first, bytes, flags);
            let memory =
                context.create(&format!("pinning {bytes} bytes of host memory"), pin, Driver::cuMemFreeHost)?;
            memory.handle.cast::<u8>().write_bytes(0, bytes);
            Ok(memory)
        }
    }
}

// SAFETY: the memory is freed only on drop.
unsafe impl Memory for HostAllocation {
    fn address(&self) -> usize {
        self.handle.expose_provenance()
    }
}

/// Zeroed host memory that every GPU reaches at the host's address.
pub fn pinned(context: &Context, bytes: usize) -> Result<Box<dyn Memory>> {
    if bytes >= HUGE_BYTES
        && context.shares_addresses()
        && let Ok(memory) = Registered::zeroed(context, bytes)
    {
        return Ok(Box::new(memory));
    }
    Ok(Box::new(HostAllocation::zeroed(context, bytes)?))
}

/// The host's own allocation, pinned afterwards. With its huge pages, that takes a third of the driver's time.
struct Registered {
    /// It is dropped first.
    _pin: Owned<*mut c_void>,
    memory: Box<dyn Memory>,
}

impl Registered {
    fn zeroed(context: &Context, bytes: usize) -> Result<Self> {
        let memory = allocate_alone(bytes)?;
        let first = std::ptr::with_exposed_provenance_mut(memory.address());
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: so large an allocation has its pages to itself. It outlives the pin, and whoever drops it has waited.
        let _pin = unsafe {
            let pin = |pinned: *mut *mut c_void| {
                cuda().cuMemHostRegister_v2(first, bytes, flags).map(|()| pinned.write(first))
            };
            context.create("pinning host memory", pin, Driver::cuMemHostUnregister)
        }?;
        Ok(Self { _pin, memory })
    }
}

// SAFETY: the memory is freed only on drop.
unsafe impl Memory for Registered {
    fn address(&self) -> usize {
        self.memory.address()
    }
}
