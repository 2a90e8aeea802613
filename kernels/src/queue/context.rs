//! What a device's queues share, and the order that it gives their work.
//!
//! Work takes a ticket, and learns which tickets of other queues it conflicts with, in one step under one
//! lock. It is issued outside that lock, after those and after its own queue's last. Since work only ever
//! waits for tickets that were taken before its own, queues cannot deadlock.

use super::lane::{Lane, Ticket};
use super::work::Workers;
use super::{Access, Queue, loan};
use crate::backend::{Backend, MAX_QUEUES};
use crate::data::Storage;
use crate::profile::Watch;
use crate::{Error, Result};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub struct Context {
    // Declared first, so that the profiler's markers are read while the backend is still there.
    pub watch: Watch,
    pub backend: Box<dyn Backend>,
    /// The bytes sent to the device, and to the host.
    pub moved: [AtomicU64; 2],
    lanes: [Lane; MAX_QUEUES],
    order: Mutex<Order>,
    /// The first unreported error of a queue that works in a thread of its own.
    failure: Mutex<Option<Error>>,
    host: OnceLock<Queue>,
}

#[derive(Default)]
pub(super) struct Order {
    /// For each queue, the last place on each other queue that it is known to run after.
    followed: [[u64; MAX_QUEUES]; MAX_QUEUES],
    pub workers: Workers,
}

/// The right to issue one piece of work.
pub(super) struct Turn {
    pub ticket: Ticket,
    pub after: Vec<Ticket>,
}

/// Nothing that these locks guard is left half changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            watch: Watch::from_environment(),
            backend,
            moved: Default::default(),
            lanes: Default::default(),
            order: Mutex::default(),
            failure: Mutex::default(),
            host: OnceLock::new(),
        }
    }

    pub(super) fn order(&self) -> Result<MutexGuard<'_, Order>> {
        loan::refuse_inside()?;
        Ok(lock(&self.order))
    }

    /// A turn that is taken must be passed to [`perform`](Self::perform), or its queue stops for good.
    pub(super) fn take_turn(&self, order: &mut Order, queue: usize, accesses: &[Access]) -> Result<Turn> {
        for access in accesses {
            if let Some(problem) = access.storage.usage().objection(access) {
                return Err(access.storage.label.refuse(problem));
            }
        }
        let ticket = Ticket { queue, place: self.lanes[queue].taken.fetch_add(1, SeqCst) + 1 };
        let mut after: Vec<Ticket> = vec![];
        for access in accesses {
            let mut usage = access.storage.usage();
            for earlier in usage.conflicts(access).filter(|earlier| earlier.queue != queue) {
                let followed = &mut order.followed[queue][earlier.queue];
                if earlier.place > *followed {
                    *followed = earlier.place;
                    after.retain(|other| other.queue != earlier.queue);
                    after.push(earlier);
                }
            }
            usage.record(access, ticket, |ticket| self.is_finished(ticket));
        }
        Ok(Turn { ticket, after })
    }

    /// Waits for the turn, and calls `issue` with the stream's number.
    pub(super) fn perform<R>(&self, turn: Turn, issue: impl FnOnce(usize) -> Result<R>) -> Result<R> {
        struct Passing<'a>(&'a Lane, u64);
        impl Drop for Passing<'_> {
            fn drop(&mut self) {
                self.0.issue(self.1);
            }
        }
        let Ticket { queue, place } = turn.ticket;
        self.lanes[queue].await_issue(place - 1);
        let _even_on_a_panic = Passing(&self.lanes[queue], place);
        for earlier in turn.after {
            self.lanes[earlier.queue].await_issue(earlier.place);
            // Marking only now costs unshared work nothing. It also waits for that queue's work since then.
            if !self.is_finished(earlier)
                && let Some(marker) = self.backend.mark(earlier.queue, false)?
            {
                self.backend.follow(queue, &*marker)?;
            }
        }
        issue(queue)
    }

    pub(super) fn last_ticket(&self, queue: usize) -> Ticket {
        Ticket { queue, place: self.lanes[queue].taken.load(SeqCst) }
    }

    pub(super) fn is_issued(&self, ticket: Ticket) -> bool {
        self.lanes[ticket.queue].issued() >= ticket.place
    }

    pub(super) fn await_issue(&self, ticket: Ticket) {
        self.lanes[ticket.queue].await_issue(ticket.place);
    }

    fn is_finished(&self, ticket: Ticket) -> bool {
        match self.backend.device().asynchronous {
            true => self.lanes[ticket.queue].finished.load(SeqCst) >= ticket.place,
            false => self.is_issued(ticket),
        }
    }

    /// Waits for a ticket's work. After an error the device has stopped, so nothing is running either way.
    pub(super) fn finish(&self, ticket: Ticket) -> Result<()> {
        let lane = &self.lanes[ticket.queue];
        lane.await_issue(ticket.place);
        if !self.is_finished(ticket) {
            let issued = lane.issued();
            self.backend.wait(ticket.queue)?;
            lane.finished.fetch_max(issued, SeqCst);
        }
        Ok(())
    }

    /// Waits for all work on `storage`. With `revoke`, none may follow.
    pub fn settle(&self, storage: &Storage, revoke: bool) -> Result<()> {
        let tickets = {
            let _no_turn_half_taken = revoke.then(|| lock(&self.order));
            let mut usage = storage.usage();
            usage.revoked |= revoke;
            usage.tickets()
        };
        self.finish_all(tickets)
    }

    /// Waits for the work that conflicts with `access`, and refuses such work until the access is released.
    /// It must be, even after an error.
    pub fn hold(&self, access: &Access) -> Result<()> {
        let conflicts = {
            let _no_turn_half_taken = lock(&self.order);
            let mut usage = access.storage.usage();
            usage.hold(access);
            usage.conflicts(access).collect()
        };
        self.finish_all(conflicts).and_then(|()| self.fault())
    }

    fn finish_all(&self, tickets: Vec<Ticket>) -> Result<()> {
        let outcomes: Vec<_> = tickets.into_iter().map(|ticket| self.finish(ticket)).collect();
        outcomes.into_iter().collect()
    }

    pub(super) fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
    }

    /// Reports, once, an error in finished work. Any queue's counts, since its outputs may have spread.
    pub fn fault(&self) -> Result<()> {
        lock(&self.failure).take().map_or_else(|| self.backend.fault(), Err)
    }

    pub(super) fn host_queue(&self) -> Result<Queue> {
        let host = match self.host.get() {
            Some(host) => host,
            None => Queue::cpu(Some(1)).map(|host| self.host.get_or_init(|| host))?,
        };
        host.context.watch.set_profiler(self.watch.profiler());
        Ok(host.clone())
    }
}
