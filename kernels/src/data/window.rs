//! A strided piece of an allocation, with its type and rank erased.

use crate::backend::Memory;
use crate::{Bytes, Queue, Result};
use std::sync::Arc;

/// Smaller allocations are not worth asking the system about.
const CHECKED_BYTES: u128 = 16 << 20;

struct Storage {
    // Declared first, so that it is freed while its backend is still there.
    _memory: Box<dyn Memory>,
    queue: Queue,
}

/// Every point of `shape`, and of `halo` more on each side of the last `rank` axes, lies in the storage.
#[derive(Clone)]
pub struct Window {
    storage: Arc<Storage>,
    /// Of point zero, in the device's address space.
    pub address: usize,
    pub element_bytes: usize,
    pub rank: usize,
    pub shape: [usize; 3],
    /// In elements.
    pub strides: [isize; 3],
    pub halo: usize,
}

impl Window {
    /// Allocates zeroes, and returns a window on their first element.
    pub fn allocate(queue: &Queue, bytes: Bytes, element_bytes: usize) -> Result<Self> {
        if bytes.0 >= CHECKED_BYTES {
            queue.require_memory(bytes)?;
        }
        let Ok(bytes) = isize::try_from(bytes.0) else {
            crate::error::invalid!("an array of {bytes} cannot be addressed; make it smaller");
        };
        let memory = queue.backend().allocate((bytes as usize).max(element_bytes))?;
        Ok(Self {
            address: memory.address(),
            storage: Arc::new(Storage { _memory: memory, queue: queue.clone() }),
            element_bytes,
            rank: 1,
            shape: [1; 3],
            strides: [0, 0, 1],
            halo: 0,
        })
    }

    pub fn queue(&self) -> &Queue {
        &self.storage.queue
    }

    pub fn shares_storage(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
    }

    /// Moves point zero by so many points.
    pub fn advance(&mut self, points: [isize; 3]) {
        let elements: isize = points.iter().zip(self.strides).map(|(points, stride)| points * stride).sum();
        self.address = self.address.wrapping_add_signed(elements * self.element_bytes as isize);
    }

    /// Whether the points fill a range of memory in C order.
    pub fn is_contiguous(&self) -> bool {
        let [_, rows, columns] = self.shape;
        let packed = [rows * columns, columns, 1];
        (0..3).all(|axis| self.shape[axis] == 1 || self.strides[axis] == packed[axis] as isize)
    }
}
