//! Host memory that stands in for a device's own.

use oxsolve_kernels::backend::{ALIGNMENT, Memory};
use std::sync::atomic::AtomicU8;

/// Atomic, so that it may be written through its address while it is shared.
pub struct Block(Box<[AtomicU8]>);

impl Block {
    pub fn new(bytes: usize) -> Self {
        Self((0..bytes + ALIGNMENT).map(|_| AtomicU8::new(0)).collect())
    }
}

// SAFETY: a box does not move its contents.
unsafe impl Memory for Block {
    fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance().next_multiple_of(ALIGNMENT)
    }
}
