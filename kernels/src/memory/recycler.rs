//! Handing freed memory out again, during work that makes and drops many large arrays.
//!
//! Fresh memory is dear: the host faults each page in, and a GPU's driver maps it and waits for the device to unmap it.

use super::Memory;
use crate::base::{Result, lock};
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// Arrays start at multiples of this, as a GPU's own allocations do.
const GRAIN: usize = 256;
/// A new block has room for as much again as all before it, up to this much beyond what is asked for.
const MOST_SPARE: usize = 32 << 20;

/// The blocks of a device that are cut into arrays, and kept while some work is [recycling](Self::recycle).
#[derive(Clone, Default)]
pub struct Recycler(Arc<Mutex<Blocks>>);

#[derive(Default)]
struct Blocks {
    all: Vec<Block>,
    users: usize,
}

struct Block {
    memory: Box<dyn Memory>,
    bytes: usize,
    /// The addresses that no array has, in order. No two ranges touch.
    gaps: Vec<Range<usize>>,
}

/// Part of a block.
struct Piece {
    recycler: Recycler,
    addresses: Range<usize>,
}

impl Block {
    fn is_empty(&self) -> bool {
        self.gaps.first().is_some_and(|gap| gap.len() == self.bytes)
    }
}

impl Recycler {
    /// Begins or ends a stretch in which [`allocate`](Self::allocate) cuts arrays from blocks. After the last, a block is
    /// freed as soon as no array is left in it.
    pub fn recycle(&self, begins: bool) {
        let blocks = &mut *lock(&self.0);
        blocks.users = if begins { blocks.users + 1 } else { blocks.users.saturating_sub(1) };
        let is_recycling = blocks.users > 0;
        blocks.all.retain(|block| is_recycling || !block.is_empty());
    }

    /// Zeroed memory. The device's own allocator gives `fresh` zeroes, and `clear` zeroes some addresses that were used.
    pub fn allocate(
        &self,
        bytes: usize,
        fresh: impl Fn(usize) -> Result<Box<dyn Memory>>,
        clear: impl FnOnce(Range<usize>) -> Result<()>,
    ) -> Result<Box<dyn Memory>> {
        let (mut blocks, room) = (lock(&self.0), bytes.next_multiple_of(GRAIN));
        if blocks.users == 0 {
            drop(blocks);
            return fresh(bytes);
        } else if let Some(addresses) = blocks.take(room) {
            drop(blocks);
            let piece = Piece { recycler: self.clone(), addresses };
            return clear(piece.address()..piece.address() + bytes).map(|()| Box::new(piece) as _);
        }
        // The empty blocks are all too small. Freeing as much as is taken keeps the peak where it would have been.
        let mut freed = 0;
        blocks.all.retain(|block| {
            let is_freed = freed < room && block.is_empty();
            freed += if is_freed { block.bytes } else { 0 };
            !is_freed
        });
        let roomy = room.max(blocks.all.iter().map(|block| block.bytes).sum::<usize>().min(MOST_SPARE));
        let (memory, bytes) = fresh(roomy).map(|memory| (memory, roomy)).or_else(|_| {
            blocks.all.retain(|block| !block.is_empty());
            fresh(room).map(|memory| (memory, room))
        })?;
        let first = memory.address();
        blocks.all.push(Block {
            memory,
            bytes,
            gaps: Vec::from_iter((room < bytes).then_some(first + room..first + bytes)),
        });
        Ok(Box::new(Piece { recycler: self.clone(), addresses: first..first + room }))
    }

    /// The bytes of the blocks that no array has.
    pub fn spare_bytes(&self) -> u64 {
        lock(&self.0).all.iter().flat_map(|block| &block.gaps).map(|gap| gap.len() as u64).sum()
    }
}

impl Blocks {
    /// The start of the smallest gap that has the `room`.
    fn take(&mut self, room: usize) -> Option<Range<usize>> {
        let gaps = self
            .all
            .iter()
            .enumerate()
            .flat_map(|(block, it)| it.gaps.iter().enumerate().map(move |(at, gap)| (gap.len(), block, at)));
        let (length, block, at) = gaps.filter(|&(length, ..)| length >= room).min()?;
        let (first, gaps) = (self.all[block].gaps[at].start, &mut self.all[block].gaps);
        if length == room {
            _ = gaps.remove(at)
        } else {
            gaps[at].start += room
        }
        Some(first..first + room)
    }

    fn give_back(&mut self, mut gap: Range<usize>) {
        let holds = |block: &Block| (block.memory.address()..block.memory.address() + block.bytes).contains(&gap.start);
        let number = self.all.iter().position(holds).expect("a block outlives its pieces");
        let gaps = &mut self.all[number].gaps;
        let touching =
            gaps.partition_point(|other| other.end < gap.start)..gaps.partition_point(|other| other.start <= gap.end);
        for other in &gaps[touching.clone()] {
            gap = gap.start.min(other.start)..gap.end.max(other.end);
        }
        gaps.splice(touching, [gap]);
        if self.users == 0 && self.all[number].is_empty() {
            self.all.swap_remove(number);
        }
    }
}

// SAFETY: a block is freed only when it is empty, and these addresses are no other piece's.
unsafe impl Memory for Piece {
    fn address(&self) -> usize {
        self.addresses.start
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        lock(&self.recycler.0).give_back(self.addresses.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    /// Addresses that nothing touches, and a count of the bytes that are out.
    struct Pretended(Range<usize>, Arc<AtomicUsize>);

    // SAFETY: the test never follows an address.
    unsafe impl Memory for Pretended {
        fn address(&self) -> usize {
            self.0.start
        }
    }

    impl Drop for Pretended {
        fn drop(&mut self) {
            self.1.fetch_sub(self.0.len(), Relaxed);
        }
    }

    #[test]
    fn pieces_never_overlap_and_every_block_is_freed_at_last() -> Result<()> {
        let (recycler, mut random) = (Recycler::default(), fastrand::Rng::with_seed(3));
        let (next, out) = (AtomicUsize::new(GRAIN), Arc::new(AtomicUsize::new(0)));
        let fresh = |bytes: usize| {
            let first = next.fetch_add(bytes, Relaxed);
            out.fetch_add(bytes, Relaxed);
            Ok(Box::new(Pretended(first..first + bytes, out.clone())) as Box<dyn Memory>)
        };
        let (mut held, mut asked) = (Vec::<(Box<dyn Memory>, usize)>::new(), 0);
        recycler.recycle(true);
        for _ in 0..if cfg!(miri) { 200 } else { 3000 } {
            let bytes = 1 + random.usize(..1 << 20);
            let piece = recycler.allocate(bytes, fresh, |_| Ok(()))?;
            let is_apart = |(other, length): &(Box<dyn Memory>, usize)| {
                other.address() + length <= piece.address() || piece.address() + bytes <= other.address()
            };
            assert!(piece.address().is_multiple_of(GRAIN) && held.iter().all(is_apart));
            held.push((piece, bytes));
            asked += bytes;
            if held.len() > 10 {
                held.swap_remove(random.usize(..held.len()));
            }
        }
        assert!(next.load(Relaxed) < asked / 3);
        recycler.recycle(false);
        assert!(out.load(Relaxed) > 0);
        held.clear();
        assert_eq!((out.load(Relaxed), recycler.spare_bytes()), (0, 0));
        Ok(())
    }
}
