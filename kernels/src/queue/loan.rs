//! Lending memory and a stream to foreign code.

use super::Queue;
use crate::data::Window;
use crate::data::access::Writable;
use crate::error::invalid;
use crate::guard::OnExit;
use crate::{Plain, Result, Strided};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;

/// An array that [`Queue::lend`] hands to foreign code, and what that code may do with it.
#[derive(Clone)]
pub struct Loan<'a> {
    pub(crate) window: Window,
    writes: bool,
    borrow: PhantomData<&'a ()>,
}

impl<'a> Loan<'a> {
    /// The foreign code only reads the array and its halo.
    pub fn read<T: Plain, const D: usize, A>(array: &'a Strided<T, D, A>) -> Self {
        Self::of(array.window.clone(), false)
    }

    /// The foreign code may also write them.
    pub fn write<T: Plain, const D: usize, A: Writable>(array: &'a mut Strided<T, D, A>) -> Self {
        Self::of(array.window.clone(), true)
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn into_owned(self) -> Loan<'static> {
        Loan::of(self.window, self.writes)
    }

    pub(crate) fn of(window: Window, writes: bool) -> Self {
        Self { window, writes, borrow: PhantomData }
    }
}

/// What foreign code needs to work in order with a queue.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Foreign<'a> {
    /// The queue's `cudaStream_t`, or null on the host.
    pub stream: *mut c_void,
    /// Point zero of each loan, in the device's address space. [`Strided::strides`] locates the rest.
    pub pointers: &'a [*mut c_void],
}

thread_local! {
    static LENDING: Cell<bool> = const { Cell::new(false) };
}

/// The loan holds its queue's turn, so other work given from inside it could wait for ever.
pub fn refuse_inside_loan() -> Result<()> {
    if LENDING.get() {
        invalid!("a queue cannot be used inside `lend`; do this before or after it");
    }
    Ok(())
}

impl Queue {
    /// Runs foreign code on this thread as one piece of this queue's work, under `name` in profiles.
    ///
    /// On a GPU the device's primary context is current, and whatever `work` puts on the stream is ordered
    /// as a kernel with these arguments would be: it need not wait. On the host, earlier work on the
    /// arrays is done, and `work` must finish its own. The pointers must not be used after that.
    ///
    /// The queue stands still meanwhile, so `work` cannot use any queue, and must not wait for a thread that does.
    pub fn lend<R>(&self, name: &str, loans: &[Loan], work: impl FnOnce(Foreign) -> R) -> Result<R> {
        let mut accesses = vec![];
        for Loan { window, writes, .. } in loans {
            window.check_device(self)?;
            window.grown(window.halo).access(*writes).join(&mut accesses);
        }
        let pointers: Vec<_> =
            loans.iter().map(|loan| std::ptr::with_exposed_provenance_mut(loan.window.address)).collect();
        let mut order = self.context.order()?;
        let turn = self.context.take_turn(&mut order, self.number, &accesses)?;
        self.context.trace_sources(&mut order, turn.ticket, &accesses);
        drop(order);
        self.context.perform(turn, |number| {
            let stream = std::ptr::with_exposed_provenance_mut(self.backend().native_stream(number)?);
            self.context.watch.foreign(self.backend(), number, name, || {
                LENDING.set(true);
                let _even_on_a_panic = OnExit(|| LENDING.set(false));
                work(Foreign { stream, pointers: &pointers })
            })
        })
    }
}
