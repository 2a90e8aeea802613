//! An asynchronous backend with memory of its own, which does its work as late as it may.
//!
//! Nothing runs until someone waits for it, and then only what that needs. So a missing wait or a missing
//! join between queues gives a wrong result every time, where on a GPU it would only now and then.

use crate::memory::Block;
use oxsolve_kernels::backend::{Backend, Device, MAX_QUEUES, Marker, Memory, run_on_host};
use oxsolve_kernels::{Bytes, Error, Launch, Result};
use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

/// The backend. Clones are the same device, so that a test can keep one to ask what it saw.
#[derive(Clone)]
pub struct Deferred {
    device: Device,
    capacity: usize,
    state: Arc<Mutex<State>>,
}

/// What the device itself has counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Bytes copied from the host.
    pub uploaded: u64,
    /// Bytes copied to the host.
    pub downloaded: u64,
    /// The most bytes that were allocated at once.
    pub peak: usize,
    /// The allocations made.
    pub allocations: u64,
    /// The pieces of work that have not run yet.
    pub pending: usize,
}

#[derive(Default)]
struct State {
    streams: [VecDeque<Step>; MAX_QUEUES],
    /// The size of each live allocation, by address.
    allocations: BTreeMap<usize, usize>,
    tally: Tally,
    faults: [Option<Error>; MAX_QUEUES],
    /// Launches that have run. Dropping one can free memory, which takes the lock.
    spent: Vec<Arc<[Launch]>>,
}

enum Step {
    Copy { from: usize, to: usize, bytes: usize, upload: bool },
    Run(Arc<[Launch]>),
    Mark(Arc<OnceLock<Instant>>),
    Follow(usize, Arc<OnceLock<Instant>>),
}

impl Deferred {
    /// A device with so many bytes of memory.
    pub fn new(capacity: usize) -> Self {
        let mut device = Device::new("deferred", "a late worker");
        (device.separate_memory, device.asynchronous) = (true, true);
        Self { device, capacity, state: Arc::default() }
    }

    /// Its counts so far.
    pub fn tally(&self) -> Tally {
        let state = self.lock();
        let is_work = |step: &&Step| matches!(step, Step::Copy { .. } | Step::Run(_));
        Tally { pending: state.streams.iter().flatten().filter(is_work).count(), ..state.tally }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no step panics")
    }

    fn push(&self, stream: usize, step: Step) -> Result<()> {
        self.lock().streams[stream].push_back(step);
        Ok(())
    }

    fn work(&self, advance: impl FnOnce(&mut State)) {
        let _spent = {
            let mut state = self.lock();
            advance(&mut state);
            std::mem::take(&mut state.spent)
        };
    }
}

impl State {
    fn reach(&mut self, stream: usize, mark: &OnceLock<Instant>) {
        while mark.get().is_none() {
            assert!(self.step(stream), "a mark is on its stream until it is reached");
        }
    }

    /// Does a stream's next piece of work, if it has one.
    fn step(&mut self, stream: usize) -> bool {
        // It stays in place meanwhile, since the other stream may in turn follow an earlier mark of this one.
        if let Some(Step::Follow(other, mark)) = self.streams[stream].front() {
            let (other, mark) = (*other, mark.clone());
            self.reach(other, &mark);
        }
        match self.streams[stream].pop_front() {
            None => return false,
            Some(Step::Copy { from, to, bytes, upload }) => {
                let own = if upload { to } else { from };
                let inside =
                    self.allocations.range(..=own).next_back().is_some_and(|(start, size)| own + bytes <= start + size);
                assert!(inside, "a copy lies outside the device's live memory");
                *(if upload { &mut self.tally.uploaded } else { &mut self.tally.downloaded }) += bytes as u64;
                // SAFETY: the queue promised both ranges until the copy is done.
                unsafe { with_exposed_provenance::<u8>(from).copy_to(with_exposed_provenance_mut(to), bytes) };
            }
            Some(Step::Run(launches)) => {
                // SAFETY: the memory is the host's, and the lock lets one step run at a time.
                self.faults[stream] = self.faults[stream].take().or(unsafe { run_on_host(&launches) }.err());
                self.spent.push(launches);
            }
            Some(Step::Mark(mark)) => _ = mark.set(Instant::now()),
            Some(Step::Follow(..)) => {}
        }
        true
    }
}

// SAFETY: each stream is a list that is run in order, and the device says that it is asynchronous.
unsafe impl Backend for Deferred {
    fn device(&self) -> &Device {
        &self.device
    }

    fn available_memory(&self) -> Result<u64> {
        Ok((self.capacity - self.lock().allocations.values().sum::<usize>()) as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let mut state = self.lock();
        let used: usize = state.allocations.values().sum();
        if bytes > self.capacity - used {
            let [needed, available] = [bytes, self.capacity - used].map(|bytes| Bytes(bytes as u128));
            return Err(Error::OutOfMemory { device: self.device.name.clone(), needed, available });
        }
        let block = Block::new(bytes);
        state.allocations.insert(block.address(), bytes);
        state.tally.peak = state.tally.peak.max(used + bytes);
        state.tally.allocations += 1;
        Ok(Box::new(Allocation(block, self.clone())))
    }

    unsafe fn upload(&self, stream: usize, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        self.push(stream, Step::Copy { from: from.expose_provenance(), to, bytes, upload: true })
    }

    unsafe fn download(&self, stream: usize, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        self.push(stream, Step::Copy { from, to: to.expose_provenance(), bytes, upload: false })
    }

    unsafe fn run(&self, stream: usize, launches: &Arc<[Launch]>) -> Result<()> {
        self.push(stream, Step::Run(launches.clone()))
    }

    fn wait(&self, stream: usize) -> Result<()> {
        self.work(|state| while state.step(stream) {});
        Ok(())
    }

    fn mark(&self, stream: usize, _timed: bool) -> Result<Option<Box<dyn Marker>>> {
        let mark = Mark { device: self.clone(), stream, reached: Arc::default() };
        self.push(stream, Step::Mark(mark.reached.clone())).map(|()| Some(Box::new(mark) as _))
    }

    fn follow(&self, stream: usize, marker: &dyn Marker) -> Result<()> {
        let mark = Mark::of(marker);
        self.push(stream, Step::Follow(mark.stream, mark.reached.clone()))
    }

    /// Each question lets the stream take one step, so that polling ends.
    fn is_idle(&self, stream: usize) -> Result<bool> {
        let is_work = |step: &Step| !matches!(step, Step::Mark(_));
        let idle = !self.lock().streams[stream].iter().any(is_work);
        self.work(|state| _ = state.step(stream));
        Ok(idle)
    }

    fn fault(&self, stream: usize) -> Result<()> {
        self.lock().faults[stream].take().map_or(Ok(()), Err)
    }

    /// Foreign code has no way to join the list, so it is given a device that has caught up.
    fn native_stream(&self, stream: usize) -> Result<usize> {
        self.wait(stream).map(|()| 0)
    }
}

struct Allocation(Block, Deferred);

// SAFETY: as for the block.
unsafe impl Memory for Allocation {
    fn address(&self) -> usize {
        self.0.address()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.1.lock().allocations.remove(&self.address());
    }
}

struct Mark {
    device: Deferred,
    stream: usize,
    reached: Arc<OnceLock<Instant>>,
}

impl Mark {
    fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("a backend is given only its own markers")
    }
}

// SAFETY: it is set by a step of its stream.
unsafe impl Marker for Mark {
    /// Each question lets the stream take one step, so that polling ends.
    fn is_reached(&self) -> Result<bool> {
        if self.reached.get().is_none() {
            self.device.work(|state| _ = state.step(self.stream));
        }
        Ok(self.reached.get().is_some())
    }

    fn wait(&self) -> Result<()> {
        self.device.work(|state| state.reach(self.stream, &self.reached));
        Ok(())
    }

    fn seconds_since(&self, earlier: &dyn Marker) -> Result<f64> {
        let [now, then] = [self, Self::of(earlier)].map(|mark| *mark.reached.get().expect("both marks are reached"));
        Ok((now - then).as_secs_f64() - (then - now).as_secs_f64())
    }
}
