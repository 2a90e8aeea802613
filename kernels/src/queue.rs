//! The in-order queue through which all work reaches a backend.

use crate::backend::{Backend, Device, Recording};
use crate::cpu::Host;
use crate::error::invalid;
use crate::{Bytes, Call, Error, Launch, Region, Result};
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Which backend [`Queue::open`] should use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Choice {
    /// The first GPU if one can be used, and otherwise all cores.
    #[default]
    Auto,
    /// One thread, with the instructions that every processor of this architecture has.
    Serial,
    /// Many threads, with the widest SIMD instructions that this processor has.
    Cpu,
    /// The first NVIDIA GPU.
    Cuda,
}

impl FromStr for Choice {
    type Err = Error;

    /// Reads `auto`, `serial`, `cpu` or `cuda`, in any letter case.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "serial" => Ok(Self::Serial),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            _ => invalid!("there is no backend {name:?}; choose auto, serial, cpu or cuda"),
        }
    }
}

/// The bytes moved between the host and a device with memory of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Transfers {
    /// Bytes uploaded.
    pub to_device_bytes: u64,
    /// Bytes downloaded.
    pub to_host_bytes: u64,
}

/// Runs launches and transfers in order, on one backend.
///
/// Clones are the same queue, and any thread may use one. Data belongs to the queue that made it.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    /// Held during every launch and transfer, which is what keeps threads from racing on data.
    turn: Mutex<Transfers>,
}

impl Queue {
    /// A queue on any backend, yours included.
    pub fn new(backend: impl Backend) -> Self {
        Self(Arc::new(Shared { backend: Box::new(backend), turn: Mutex::default() }))
    }

    /// A queue on a backend chosen at run time. `threads` is as for [`cpu`](Self::cpu).
    pub fn open(choice: Choice, threads: Option<usize>) -> Result<Self> {
        match choice {
            Choice::Auto => Self::cuda(0).or_else(|_| Self::cpu(threads)),
            Choice::Serial => Ok(Self::serial()),
            Choice::Cpu => Self::cpu(threads),
            Choice::Cuda => Self::cuda(0),
        }
    }

    /// A queue that runs kernels on the calling thread, with baseline instructions.
    pub fn serial() -> Self {
        Self::new(Host::serial())
    }

    /// A queue on 1 to 4096 threads, or on as many as this process may use.
    pub fn cpu(threads: Option<usize>) -> Result<Self> {
        Host::parallel(threads).map(Self::new)
    }

    /// A queue on the GPU with this position in [`gpus`].
    ///
    /// # Errors
    /// [`Error::Unavailable`] says what is missing: the driver, NVRTC, the device or the `cuda` feature.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        #[cfg(feature = "cuda")]
        return crate::cuda::Gpu::open(ordinal).map(Self::new);
        #[cfg(not(feature = "cuda"))]
        return Err(built_without_cuda(ordinal));
    }

    /// What this queue runs on.
    pub fn device(&self) -> &Device {
        self.0.backend.device()
    }

    /// The bytes that could be allocated now. On the host, the limit of the process's cgroup counts.
    pub fn available_memory(&self) -> Result<u64> {
        self.0.backend.available_memory()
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

    /// The bytes moved so far. They stay zero for a backend that works in the host's memory.
    pub fn transfers(&self) -> Transfers {
        *self.turn()
    }

    /// Runs a kernel at every point of `region`. On a GPU it may still be running when this returns.
    pub fn launch<const D: usize>(&self, region: impl Into<Region<D>>, call: Call) -> Result<()> {
        self.run([Launch::new(region, call)?])
    }

    /// Runs launches in order.
    pub fn run(&self, launches: impl Into<Arc<[Launch]>>) -> Result<()> {
        let launches = self.own(launches.into())?;
        let _turn = self.turn();
        // SAFETY: `own` showed that the memory is this backend's, and the turn keeps other threads off it.
        unsafe { self.0.backend.run(&launches) }
    }

    /// Compiles launches, without running them, into a graph that is cheap to replay.
    pub fn record(&self, launches: impl Into<Arc<[Launch]>>) -> Result<Graph> {
        let launches = self.own(launches.into())?;
        Ok(Graph { recording: self.0.backend.record(&launches)?, launches, queue: self.clone() })
    }

    /// Waits for all earlier work, and reports any fault in it.
    pub fn wait(&self) -> Result<()> {
        let _turn = self.turn();
        self.0.backend.wait()
    }

    fn own(&self, launches: Arc<[Launch]>) -> Result<Arc<[Launch]>> {
        launches.iter().try_for_each(|launch| launch.check_queue(self))?;
        Ok(launches)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    fn turn(&self) -> MutexGuard<'_, Transfers> {
        self.0.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// As for [`Backend::upload`].
    pub(crate) unsafe fn copy_in(&self, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        let mut transfers = self.turn();
        transfers.to_device_bytes += self.crossing(bytes);
        // SAFETY: the caller's conditions are the same.
        unsafe { self.0.backend.upload(from, to, bytes) }
    }

    /// # Safety
    /// As for [`Backend::download`].
    pub(crate) unsafe fn copy_out(&self, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        let mut transfers = self.turn();
        transfers.to_host_bytes += self.crossing(bytes);
        // SAFETY: the caller's conditions are the same.
        unsafe { self.0.backend.download(from, to, bytes) }
    }

    fn crossing(&self, bytes: usize) -> u64 {
        if self.device().separate_memory { bytes as u64 } else { 0 }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Queue").field(self.device()).finish()
    }
}

/// Recorded launches. A graph keeps their memory alive.
pub struct Graph {
    recording: Option<Box<dyn Recording>>,
    launches: Arc<[Launch]>,
    queue: Queue,
}

impl Graph {
    pub(crate) fn launches(&self) -> &[Launch] {
        &self.launches
    }

    /// Runs the launches once more, in order with the queue's other work.
    pub fn replay(&self) -> Result<()> {
        let _turn = self.queue.turn();
        // SAFETY: `Queue::record` showed that the memory is this backend's, the graph keeps it alive,
        // and the turn keeps other threads off it.
        unsafe {
            match &self.recording {
                Some(recording) => recording.replay(),
                None => self.queue.backend().run(&self.launches),
            }
        }
    }
}

/// The NVIDIA GPUs that this process can see, or the reason that it sees none.
pub fn gpus() -> Result<Vec<Device>> {
    #[cfg(feature = "cuda")]
    return crate::cuda::devices();
    #[cfg(not(feature = "cuda"))]
    return Err(built_without_cuda(0));
}

#[cfg(not(feature = "cuda"))]
fn built_without_cuda(_ordinal: usize) -> Error {
    let reason = "it is not built in; rebuild with `cargo build --release --features cuda`".to_owned();
    Error::Unavailable { backend: "cuda", reason }
}
