//! Host allocations, laid out for the caches and placed near the threads that will use them.

use super::{Pool, Tasks};
use crate::base::{Bytes, Result, out_of_host_memory};
use crate::memory::{ALIGNMENT, Memory, Recycler};
use memmap2::{MmapMut, MmapRaw};
use std::alloc::{self, Layout};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// From this size on, memory comes straight from the system, unless Miri is to check its bounds.
const MAPPED_BYTES: usize = 128 << 10;
const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// Arrays that start at the same offset in a page compete for the same cache sets: Himeno's fourteen
/// run at half speed. Successive ones start a page and three cache lines further on.
const STAGGER_BYTES: usize = PAGE + 3 * ALIGNMENT;
const STAGGER_PERIOD: usize = 32;

/// A recycled page stays on the NUMA node where its first array wanted it, so a host of several takes fresh ones.
pub fn allocate_or_recycle(bytes: usize, pool: &Pool, recycler: &Recycler) -> Result<Box<dyn Memory>> {
    static HAS_NODES: LazyLock<bool> = LazyLock::new(|| Path::new("/sys/devices/system/node/node1").exists());
    if bytes < MAPPED_BYTES || cfg!(miri) || *HAS_NODES {
        return allocate(bytes, pool);
    }
    recycler.allocate(
        bytes.saturating_add(STAGGER_BYTES),
        |bytes| allocate(bytes, pool),
        |used| pool.run(Clearing(used)),
    )
}

fn allocate(bytes: usize, pool: &Pool) -> Result<Box<dyn Memory>> {
    let memory: Option<Box<dyn Memory>> = if bytes < MAPPED_BYTES || cfg!(miri) {
        Heap::new(bytes).map(|heap| Box::new(heap) as _)
    } else {
        Mmap::new(bytes).map(|mapped| Box::new(mapped) as _)
    };
    let memory = memory.ok_or_else(|| out_of_host_memory(Bytes(bytes as u128)))?;
    if bytes >= MAPPED_BYTES {
        pool.run(FirstTouch { address: memory.address(), bytes })?;
    }
    Ok(memory)
}

struct Heap {
    address: usize,
    layout: Layout,
}

impl Heap {
    fn new(bytes: usize) -> Option<Self> {
        let layout = Layout::from_size_align(bytes.max(1), ALIGNMENT).ok()?.pad_to_align();
        // SAFETY: the size is not zero.
        let address = unsafe { alloc::alloc_zeroed(layout) }.expose_provenance();
        (address != 0).then(|| Self { address, layout })
    }
}

// SAFETY: the block is freed only on drop.
unsafe impl Memory for Heap {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this block with this layout.
        unsafe { alloc::dealloc(std::ptr::with_exposed_provenance_mut(self.address), self.layout) }
    }
}

struct Mmap {
    map: MmapRaw,
    offset: usize,
}

impl Mmap {
    fn new(bytes: usize) -> Option<Self> {
        static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
        let offset = ALLOCATIONS.fetch_add(1, Relaxed) % STAGGER_PERIOD * STAGGER_BYTES;
        let map = MmapRaw::from(MmapMut::map_anon(bytes.checked_add(offset)?).ok()?);
        // Only advice: the memory works without huge pages, with more TLB misses.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Some(Self { map, offset })
    }
}

// SAFETY: the mapping is removed only on drop.
unsafe impl Memory for Mmap {
    fn address(&self) -> usize {
        self.map.as_mut_ptr().expose_provenance() + self.offset
    }
}

/// A page lands on the NUMA node of the thread that first writes it. Launches share out their tiles
/// in memory order just as this does, so each thread then works on its own node's memory.
struct FirstTouch {
    address: usize,
    bytes: usize,
}

impl Tasks for FirstTouch {
    fn steps(&self) -> usize {
        1
    }

    fn open(&self, _: usize) -> Option<usize> {
        Some(self.bytes.div_ceil(HUGE_PAGE))
    }

    fn run(&self, _: usize, tile: usize) -> Result<()> {
        for offset in (tile * HUGE_PAGE..self.bytes.min((tile + 1) * HUGE_PAGE)).step_by(PAGE) {
            // SAFETY: the byte is in a mapping that `allocate` holds and has not yet handed out.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(self.address + offset).write_volatile(0) };
        }
        Ok(())
    }
}

/// Zeroes some addresses.
struct Clearing(std::ops::Range<usize>);

impl Tasks for Clearing {
    fn steps(&self) -> usize {
        1
    }

    fn open(&self, _: usize) -> Option<usize> {
        Some(self.0.len().div_ceil(MAPPED_BYTES))
    }

    fn run(&self, _: usize, tile: usize) -> Result<()> {
        let first = self.0.start + tile * MAPPED_BYTES;
        // SAFETY: the bytes are of a piece that the recycler has taken, and has not yet handed out.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>(first).write_bytes(0, MAPPED_BYTES.min(self.0.end - first))
        };
        Ok(())
    }
}

/// Zeroed host memory, first touched by the calling thread.
pub fn allocate_alone(bytes: usize) -> Result<Box<dyn Memory>> {
    allocate(bytes, &Pool::Alone)
}
