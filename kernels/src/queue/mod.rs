//! The in-order queues through which all work reaches a backend.

mod event;
mod foreign;
mod graph;
mod rehearsal;
mod residence;
mod scheduler;
mod timeline;
mod work;

pub use event::Event;
pub use foreign::refuse_inside_loan;
pub use graph::Graph;
pub use residence::CHECKED_BYTES;
pub use scheduler::{Hold, Scheduler};

use crate::backend::{Backend, Device, Host, MAX_QUEUES, Tuning, Work};
use crate::base::{Bytes, Error, Result, invalid};
use crate::launch::{Dispatch, Launch};
use crate::memory::Access;
use crate::profile::{Phase, Profiler};
use scheduler::OpenDevice;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The bytes moved between the host and a device with memory of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Transfers {
    /// Bytes uploaded.
    pub to_device_bytes: u64,
    /// Bytes downloaded.
    pub to_host_bytes: u64,
}

impl std::ops::Sub for Transfers {
    type Output = Self;

    /// What has moved since an earlier count.
    fn sub(self, earlier: Self) -> Self {
        Self {
            to_device_bytes: self.to_device_bytes.saturating_sub(earlier.to_device_bytes),
            to_host_bytes: self.to_host_bytes.saturating_sub(earlier.to_host_bytes),
        }
    }
}

/// Why [`Choice::Auto`](crate::Choice::Auto) took the CPU.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fallback {
    /// What opening a GPU failed with. It names the cure.
    pub cause: Error,
    /// Whether the machine seems to have one, which then sits idle.
    pub has_gpu: bool,
}

/// Runs launches and transfers in order, on one device.
///
/// Opening a device gives its queue 0, and [`numbered`](Self::numbered) its others, whose work may overlap.
/// They share the device's data. Work that conflicts with earlier work on another queue waits for it, so
/// the result is always that of doing everything in the order given.
///
/// A kernel's [fault](Error::Fault) is reported once: by the next wait on its queue, or the next read of data
/// that stems from that queue's unchecked work. Clones are the same queue, and any thread may use one, but
/// threads that want their own faults need their own numbers.
#[derive(Clone)]
pub struct Queue {
    pub(crate) scheduler: Arc<OpenDevice>,
    number: usize,
}

impl Queue {
    /// A queue on any backend, yours included.
    pub fn new(backend: impl Backend) -> Self {
        Self { scheduler: Arc::new(OpenDevice(Arc::new(Scheduler::new(Box::new(backend))))), number: 0 }
    }

    /// A queue that runs kernels on the calling thread, with baseline instructions.
    pub fn serial() -> Self {
        Self::new(Host::serial())
    }

    /// A queue on 1 to 4096 threads, or on as many as this process may use.
    pub fn cpu(threads: Option<usize>) -> Result<Self> {
        Host::parallel(threads).map(Self::new)
    }

    /// A `cpu` queue that starts no pool. Each launch shares its work with the rayon pool that the calling thread is in,
    /// as inside `ThreadPool::install`, or else with the global one. It never waits for a thread that is busy.
    pub fn rayon() -> Result<Self> {
        Host::in_callers_pool().map(Self::new)
    }

    /// This device's queue of this number, from 0 to 31.
    ///
    /// On the host, queue 0 works in the calling thread, and each other queue in a thread of its own.
    pub fn numbered(&self, number: usize) -> Result<Self> {
        if number >= MAX_QUEUES {
            invalid!("there is no queue {number}; a device has the queues 0 to {}", MAX_QUEUES - 1);
        }
        Ok(Self { scheduler: self.scheduler.clone(), number })
    }

    /// This queue's number.
    pub fn number(&self) -> usize {
        self.number
    }

    /// This queue if `offload` is true, and otherwise one that works on the calling thread.
    ///
    /// That spares small work on host arrays the transfers. On every backend the second is another device, so
    /// it does not take this one's fields, scalars or handles.
    pub fn only_if(&self, offload: bool) -> Result<Self> {
        if offload { Ok(self.clone()) } else { self.scheduler.host_queue() }
    }

    /// What this queue runs on.
    pub fn device(&self) -> &Device {
        self.backend().device()
    }

    /// The figures by which to size work for this device.
    pub fn tuning(&self) -> Tuning {
        self.backend().tuning()
    }

    /// The bytes that could be allocated now. On the host, the limit of the process's cgroup counts.
    pub fn available_memory(&self) -> Result<u64> {
        self.backend().available_memory()
    }

    /// Fails with [`Error::OutOfMemory`] unless `needed` could be allocated now.
    pub fn require_memory(&self, needed: Bytes) -> Result<()> {
        let available = Bytes(self.available_memory()?.into());
        if needed > available {
            let device = self.device();
            let device = if device.separate_memory { &device.name } else { "the host" };
            return Err(Error::OutOfMemory { device: device.to_owned(), needed, available });
        }
        Ok(())
    }

    /// Does `work` that makes and drops many large arrays, as set-up does. Meanwhile the memory of those that are dropped
    /// goes to later ones, and not back to the system, which is far slower.
    ///
    /// An array that outlives the work keeps the block that it was cut from, so up to its peak of memory may stay taken.
    pub fn recycling<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Ending<'a>(&'a dyn Backend);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.recycle(false);
            }
        }
        self.backend().recycle(true);
        let _even_on_a_panic = Ending(self.backend());
        work()
    }

    /// The bytes that all of this device's queues have been told to move. They stay zero for a backend
    /// that works in the host's memory.
    pub fn transfers(&self) -> Transfers {
        let [to_device_bytes, to_host_bytes] = self.scheduler.moved.each_ref().map(|bytes| bytes.load(Relaxed));
        Transfers { to_device_bytes, to_host_bytes }
    }

    /// Runs launches in order.
    pub fn run(&self, launches: impl Into<Arc<[Launch]>>) -> Result<()> {
        let launches = launches.into();
        let accesses = self.accesses(&launches)?;
        // SAFETY: these are the launches' accesses.
        unsafe { self.submit(&accesses, Work::Run(launches)) }
    }

    /// Lets a GPU start to compile what [`run`](Self::run) would need for these launches, and returns at once.
    ///
    /// Code that reads one kernel's result before it launches the next waits for each compilation in turn. Naming them
    /// all first lets those overlap. Nothing runs, and the values of the arguments do not matter.
    pub fn compile_ahead(&self, launches: &[Launch]) -> Result<()> {
        launches.iter().try_for_each(|launch| launch.check_device(self))?;
        self.backend().compile_ahead(launches)
    }

    /// Runs launches unwatched, and says how long they took.
    pub(crate) fn time(&self, launches: &Arc<[Launch]>) -> Result<Duration> {
        let (accesses, start) = (self.accesses(launches)?, Instant::now());
        // SAFETY: these are the launches' accesses.
        unsafe { self.submit(&accesses, Work::Trial(launches.clone())) }?;
        self.wait().map(|()| start.elapsed())
    }

    /// How a launch would be spread over this device. A GPU compiles the kernel to answer.
    pub fn dispatch(&self, launch: &Launch) -> Result<Dispatch> {
        self.backend().dispatch(launch)
    }

    /// Waits for this queue's work, and reports any fault in it. The device's graphs are then compiled too.
    pub fn wait(&self) -> Result<()> {
        self.finish()?;
        self.backend().finish_recordings().and_then(|()| self.scheduler.fault(self.number))
    }

    /// Waits for the device's queues of these numbers.
    pub fn wait_for(&self, numbers: impl IntoIterator<Item = usize>) -> Result<()> {
        let queues = numbers.into_iter().map(|number| self.numbered(number)).collect::<Result<Vec<_>>>()?;
        queues.iter().try_for_each(Self::finish)?;
        queues.iter().try_for_each(|queue| self.scheduler.fault(queue.number))
    }

    /// Waits for all of the device's queues.
    pub fn wait_all(&self) -> Result<()> {
        self.wait_for(0..MAX_QUEUES)
    }

    /// Whether this queue's work is done, without waiting.
    pub fn is_idle(&self) -> Result<bool> {
        let last = self.last_ticket();
        Ok(self.timeline().issued() >= last.place && self.backend().is_idle(self.number)?)
    }

    /// Sends the later work of all of this device's queues to a profiler, or to none.
    pub fn profile_into(&self, profiler: Option<&Profiler>) {
        self.scheduler.observer.set_profiler(profiler.cloned());
    }

    /// Groups the work that `body` gives under `name`: in profiles and traces, and as an NVTX range for
    /// NVIDIA's tools. It waits for nothing.
    pub fn range<R>(&self, name: &str, body: impl FnOnce() -> R) -> R {
        self.scheduler.observer.range(name, body)
    }

    /// A [`range`](Self::range) that counts as this phase of a rank's step, and costs nothing unless a profiler collects.
    pub fn phase<R>(&self, phase: Phase, body: impl FnOnce() -> R) -> R {
        if self.is_observed() { self.range(phase.name(), body) } else { body() }
    }

    /// Whether launches run one at a time, to be timed or printed.
    pub(crate) fn is_observed(&self) -> bool {
        self.scheduler.observer.is_on()
    }

    /// What some launches touch, if it is all on this device.
    fn accesses(&self, launches: &[Launch]) -> Result<Vec<Access>> {
        let mut accesses = vec![];
        for launch in launches {
            launch.check_device(self)?;
            launch.accesses().for_each(|access| access.join(&mut accesses));
        }
        Ok(accesses)
    }

    pub(crate) fn shares_device(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.scheduler, &other.scheduler)
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.scheduler.backend
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Queue").field(&self.number).field(self.device()).finish()
    }
}
