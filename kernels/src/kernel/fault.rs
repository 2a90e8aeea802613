//! Errors inside a running kernel.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

/// What a kernel did wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Fault {
    /// An index into a `Table`, a `Row`, an `Atomic`, an array or an `Index`.
    #[error("used the index {index} on a length of {length}; check the index, or pass a longer array")]
    OutOfRange { index: u64, length: u64 },
    /// An offset into a `Near`.
    #[error("read a neighbour at offset {offset}, beyond the radius {radius}; declare a larger radius")]
    BeyondRadius { offset: i64, radius: u64 },
    /// The offsets of [`Rows`](crate::Rows).
    #[error("found a row from offset {start} to {end}; offsets must not fall, or pass the number of values")]
    BadOffsets { start: u64, end: u64 },
    /// An integer `/`, `%` or `step_by`.
    #[error("divided an integer by zero, or stepped by zero; test for zero first")]
    DivisionByZero,
}

thread_local! {
    static IN_KERNEL: Cell<bool> = const { Cell::new(false) };
}

impl Fault {
    /// Leaves the kernel. A `#[device]` function that ordinary Rust called panics instead, as Rust would.
    #[cold]
    #[inline(never)]
    pub(crate) fn raise(self) -> ! {
        if IN_KERNEL.get() {
            // Unlike `panic!`, this prints nothing.
            panic::resume_unwind(Box::new(self));
        }
        panic!("a #[device] function {self}");
    }

    /// Runs kernel code on this thread, and returns the fault that it raises.
    pub(crate) fn catch(work: impl FnOnce()) -> Result<(), Self> {
        IN_KERNEL.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        IN_KERNEL.set(false);
        outcome.map_err(|payload| *payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
    }
}
