//! What a device must provide to run kernels, and the host's own backend.

mod host;
mod work;

pub use crate::launch::{Dispatch, ThreadBlock};
pub use crate::memory::{ALIGNMENT, Memory};
pub(crate) use host::Host;
pub use host::run_on_host;
pub(crate) use work::{Direction, Recorded, Transfer, Work};

use crate::base::Result;
use crate::cpu::allocate_alone;
use crate::launch::Launch;
use std::any::Any;
use std::sync::Arc;

/// Queues, and so streams, are numbered below this.
pub const MAX_QUEUES: usize = 32;

/// A place to hold data and run kernels. [`Queue::new`](crate::Queue::new) puts one to work.
///
/// The queues check every launch and transfer first. Each has a `stream` of its own number, on which it
/// makes one call at a time. Calls on other streams may come at the same time, for other memory.
///
/// The simplest backend finishes each call's work before it returns, and needs only the required
/// methods: the queues then overlap its work with threads. If the host can address its memory,
/// [`run_on_host`] runs any kernel. A GPU compiles and launches what a [`gpu::Plan`](crate::gpu::Plan) gives it.
/// One that is [asynchronous](Device::asynchronous) also implements
/// [`wait`](Self::wait), [`mark`](Self::mark), [`follow`](Self::follow), [`is_idle`](Self::is_idle) and
/// [`fault`](Self::fault).
///
/// # Safety
/// Work on one stream must take effect in the order that it was given, touching only the memory that
/// it names. The [`Device`] must be truthful.
pub unsafe trait Backend: Any + Send + Sync {
    /// What this backend runs on.
    fn device(&self) -> &Device;

    /// The figures by which drivers and solvers size their work for this device.
    fn tuning(&self) -> Tuning {
        if self.device().separate_memory { Tuning::GPU } else { Tuning::HOST }
    }

    /// The bytes that could be allocated now.
    fn available_memory(&self) -> Result<u64>;

    /// At least one byte of memory, aligned to [`ALIGNMENT`], that every stream sees as zeroes.
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>>;

    /// Zeroed, aligned memory on the host, of the kind that this device copies to and from best.
    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        allocate_alone(bytes)
    }

    /// Copies from the host.
    ///
    /// # Safety
    /// `from` is readable until the copy is done, and `to` is this device's, for `bytes` bytes.
    unsafe fn upload(&self, stream: usize, from: *const u8, to: usize, bytes: usize) -> Result<()>;

    /// Copies to the host.
    ///
    /// # Safety
    /// `from` is this device's, and `to` is writable until the copy is done, for `bytes` bytes.
    unsafe fn download(&self, stream: usize, from: usize, to: *mut u8, bytes: usize) -> Result<()>;

    /// Runs launches in order.
    ///
    /// # Safety
    /// Their memory is this device's, and no other stream conflicts with them there until they are done.
    unsafe fn run(&self, stream: usize, launches: &Arc<[Launch]>) -> Result<()>;

    /// Starts to compile, on other threads, what a [`run`](Self::run) of these launches would have to.
    fn compile_ahead(&self, _launches: &[Launch]) -> Result<()> {
        Ok(())
    }

    /// Whether a launch could run without the compiler, or with one that is already at work on it.
    fn has_compiled(&self, _launch: &Launch) -> Result<bool> {
        Ok(true)
    }

    /// Begins or ends a stretch of [`Queue::recycling`](crate::Queue::recycling). They may nest.
    fn recycle(&self, _begins: bool) {}

    /// Prepares launches to be run many times. With `None`, each replay goes through [`run`](Self::run).
    fn record(&self, _stream: usize, _launches: &[Launch]) -> Result<Option<Box<dyn Recording>>> {
        Ok(None)
    }

    /// Waits until every recording is ready, if [`record`](Self::record) leaves some work to other threads.
    fn finish_recordings(&self) -> Result<()> {
        Ok(())
    }

    /// Prepares many small copies to be made at once, as halos need. With `None`, each is a launch of its own.
    fn record_copies(&self, _stream: usize, _copies: &[StridedCopy]) -> Result<Option<Box<dyn Recording>>> {
        Ok(None)
    }

    /// How a launch would be spread over the device.
    fn dispatch(&self, _launch: &Launch) -> Result<Dispatch> {
        Ok(Dispatch::default())
    }

    /// Waits for all work given to a stream so far.
    fn wait(&self, _stream: usize) -> Result<()> {
        Ok(())
    }

    /// Marks the end of the work given to a stream so far. Any thread may do so at any time. A `timed`
    /// marker also notes when it is reached.
    fn mark(&self, _stream: usize, _timed: bool) -> Result<Option<Box<dyn Marker>>> {
        Ok(None)
    }

    /// Holds a stream's later work back until one of this backend's markers is reached.
    fn follow(&self, _stream: usize, marker: &dyn Marker) -> Result<()> {
        marker.wait()
    }

    /// Whether all work given to a stream is done, without waiting.
    fn is_idle(&self, _stream: usize) -> Result<bool> {
        Ok(true)
    }

    /// Reports, once, the first error in a stream's finished work. Any thread may ask at any time.
    fn fault(&self, _stream: usize) -> Result<()> {
        Ok(())
    }

    /// Makes the device current on this thread, and returns the handle by which foreign code knows a stream.
    fn native_stream(&self, _stream: usize) -> Result<usize> {
        Ok(0)
    }

    /// Keeps the device open until the process ends, for a library that holds on to its memory, as MPI does.
    fn keep_open(&self) {}
}

/// Launches that a backend has prepared for replay on one stream.
pub trait Recording: Send + Sync {
    /// Runs them once, in order with the stream's other work.
    ///
    /// # Safety
    /// The recorded launches are still alive, and the conditions of [`Backend::run`] hold.
    unsafe fn replay(&self) -> Result<()>;
}

/// A box of elements to copy within a device. No destination overlaps any other box of the same recording.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct StridedCopy {
    /// The address of the destination's first element, and of the source's.
    pub addresses: [usize; 2],
    /// The destination's and the source's strides in bytes, along planes, rows and columns.
    pub strides: [[isize; 3]; 2],
    /// The elements along each axis. There is at least one.
    pub shape: [usize; 3],
    /// The size of an element.
    pub element_bytes: usize,
}

/// A point in a stream's work.
///
/// # Safety
/// It must not claim to be reached before that work is done.
pub unsafe trait Marker: Any + Send + Sync {
    /// Whether the work before it is done, without waiting.
    fn is_reached(&self) -> Result<bool>;

    /// Waits for that work.
    fn wait(&self) -> Result<()>;

    /// The time from an earlier marker of the same backend. Both are timed and reached.
    fn seconds_since(&self, earlier: &dyn Marker) -> Result<f64>;
}

/// Describes what a backend runs on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Device {
    /// The backend's short name, such as `cpu` or `cuda`.
    pub backend: &'static str,
    /// The hardware, for people to read.
    pub name: String,
    /// Tells one piece of hardware from its like, as a GPU's UUID does.
    pub identity: Option<u128>,
    /// The host threads that it keeps busy.
    pub threads: usize,
    /// Whether its memory is apart from the host's. If not, kernels are also given the host's own arrays.
    pub separate_memory: bool,
    /// Whether that separate memory is drawn from the host's all the same, as an integrated GPU's is.
    pub integrated: bool,
    /// Whether a call may return before its work is done.
    pub asynchronous: bool,
}

impl Device {
    /// A device of one thread that works in the host's memory, and finishes each call before it returns.
    pub fn new(backend: &'static str, name: impl Into<String>) -> Self {
        Self {
            backend,
            name: name.into(),
            identity: None,
            threads: 1,
            separate_memory: false,
            integrated: false,
            asynchronous: false,
        }
    }
}

/// What suits a kind of device. The figures do not follow the model in use, so a sum has the same bits on every one.
///
/// For another kind, copy [`HOST`](Self::HOST) or [`GPU`](Self::GPU) and change its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The multiprocessors that a launch should fill, or `None` for cores with caches of their own.
    pub multiprocessors: Option<usize>,
    /// The points that a batch of sweeps updates: enough to hide the wait for the host, and few enough for prompt progress.
    pub batch_points: u64,
    /// The bytes that a batch of other steps moves. A GPU starts every block of the launches that it skips, so this is less.
    pub batch_bytes: u64,
}

impl Tuning {
    /// For a processor's cores.
    pub const HOST: Self = Self { multiprocessors: None, batch_points: 1 << 27, batch_bytes: 1 << 32 };
    /// For an H100 and its like.
    pub const GPU: Self = Self { multiprocessors: Some(132), batch_points: 1 << 33, batch_bytes: 1 << 34 };

    /// Whether the device runs many threads in step, and hides the latency of its memory behind them.
    pub fn is_gpu(&self) -> bool {
        self.multiprocessors.is_some()
    }
}
