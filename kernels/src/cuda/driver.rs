//! Owned handles to the CUDA driver's objects.

use super::api::{Code, Driver, written};
use super::devices::{During, Hardware, cuda, describe, unavailable};
use crate::backend::Marker;
use crate::base::Result;
use crate::launch::ThreadBlock;
use cudarc::driver::sys::{self, CUdevice_attribute::*};
use std::any::Any;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::Arc;

/// One GPU's primary context, which CUDA's own libraries use too.
#[derive(Clone)]
pub struct Context(Arc<Primary>);

struct Primary {
    gpu: Hardware,
    handle: sys::CUcontext,
}

// SAFETY: a context may be made current on any thread.
unsafe impl Send for Primary {}
// SAFETY: and on several at once.
unsafe impl Sync for Primary {}

impl Drop for Primary {
    fn drop(&mut self) {
        // SAFETY: `open` retained it, and everything made in it holds a `Context`.
        let _ = unsafe { cuda().cuDevicePrimaryCtxRelease_v2(self.gpu.0) };
    }
}

impl Context {
    pub fn open(gpu: Hardware, ordinal: usize) -> Result<Self> {
        // SAFETY: the handle is the driver's.
        match unsafe { written(|context| cuda().cuDevicePrimaryCtxRetain(context, gpu.0)) } {
            Ok(handle) => Ok(Self(Arc::new(Primary { gpu, handle }))),
            Err(code) => Err(unavailable(format!(
                "GPU {ordinal} cannot be opened: {}; check `nvidia-smi` for other jobs on it",
                describe(code)
            ))),
        }
    }

    /// Makes the GPU current on this thread, as every driver call needs.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context is alive.
        let entered = unsafe {
            match written(|current| cuda().cuCtxGetCurrent(current)) {
                Ok(current) if current == self.0.handle => Ok(()),
                _ => cuda().cuCtxSetCurrent(self.0.handle),
            }
        };
        entered.during("selecting the GPU")
    }

    pub fn available_memory(&self) -> Result<u64> {
        self.enter()?;
        // SAFETY: the context is current.
        let free = unsafe { written(|free| cuda().cuMemGetInfo_v2(free, &mut 0)) };
        Ok(self.0.gpu.available_memory(free.during("asking for the GPU's free memory")? as u64))
    }

    /// Whether the GPU reaches host memory that has been registered at the host's own addresses.
    pub fn shares_addresses(&self) -> bool {
        self.0.gpu.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == Ok(1)
    }

    pub fn stream(&self) -> Result<Arc<Stream>> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the driver keeps a stream until its work is done.
        unsafe { self.create("creating a stream", |new| cuda().cuStreamCreate(new, flags), Driver::cuStreamDestroy_v2) }
            .map(Arc::new)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.enter()?;
        // SAFETY: the context is current.
        unsafe { cuda().cuCtxSynchronize() }.during("waiting for the GPU")
    }

    /// Makes one of the driver's objects, with the context current.
    ///
    /// # Safety
    /// `create` writes a new handle if it succeeds, and `destroy` may be called on that whenever the result is dropped.
    pub unsafe fn create<H: Copy>(
        &self,
        operation: &str,
        create: impl FnOnce(*mut H) -> Result<(), Code>,
        destroy: Destroy<H>,
    ) -> Result<Owned<H>> {
        self.enter()?;
        // SAFETY: the caller's promise.
        let handle = unsafe { written(create) }.during(operation)?;
        Ok(Owned { context: self.clone(), handle, destroy })
    }
}

type Destroy<H> = unsafe fn(&Driver, H) -> Result<(), Code>;

/// The only handle to one of the driver's objects. It keeps its context open.
pub struct Owned<H: Copy> {
    pub context: Context,
    pub handle: H,
    destroy: Destroy<H>,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl<H: Copy> Send for Owned<H> {}
// SAFETY: as above. The driver locks them itself, but for a graph, whose users take turns.
unsafe impl<H: Copy> Sync for Owned<H> {}

impl<H: Copy> Owned<H> {
    /// The handle, with its context made current.
    pub fn enter(&self) -> Result<H> {
        self.context.enter().map(|()| self.handle)
    }
}

impl<H: Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: as `Context::create` was promised. An error here recurs at the next wait.
        let _ = self.enter().map(|handle| unsafe { (self.destroy)(cuda(), handle) });
    }
}

/// An in-order stream.
pub type Stream = Owned<sys::CUstream>;

impl Stream {
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { cuda().cuStreamSynchronize(self.enter()?) }.during("waiting for the GPU")
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_ready(unsafe { cuda().cuStreamQuery(self.enter()?) })
    }

    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive. The wait outlasts the event if it has to.
        unsafe { cuda().cuStreamWaitEvent(self.enter()?, event.handle, 0) }.during("joining two queues")
    }
}

fn is_ready(status: Result<(), Code>) -> Result<bool> {
    match status {
        Err(Code::NOT_READY) => Ok(false),
        status => status.during("testing whether the GPU is done").map(|()| true),
    }
}

pub type Event = Owned<sys::CUevent>;

impl Event {
    pub fn record(stream: &Stream, timed: bool) -> Result<Self> {
        use sys::CUevent_flags::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};
        let flags = if timed { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING } as u32;
        // SAFETY: both handles are alive. The driver keeps an event until it has been reached.
        unsafe {
            let create = |new| cuda().cuEventCreate(new, flags);
            let event = stream.context.create("creating an event", create, Driver::cuEventDestroy_v2)?;
            cuda().cuEventRecord(event.handle, stream.handle).during("recording an event").map(|()| event)
        }
    }

    pub fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("a backend is given only its own markers")
    }
}

// SAFETY: an event is reached when its stream's earlier work is done.
unsafe impl Marker for Event {
    fn is_reached(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_ready(unsafe { cuda().cuEventQuery(self.enter()?) })
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        unsafe { cuda().cuEventSynchronize(self.enter()?) }.during("waiting for the GPU")
    }

    fn seconds_since(&self, earlier: &dyn Marker) -> Result<f64> {
        let (start, end) = (Self::of(earlier).handle, self.enter()?);
        // SAFETY: the handles are alive.
        let milliseconds =
            unsafe { written(|time| cuda().cuEventElapsedTime(time, start, end)) }.during("reading an event's time")?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

/// A loaded kernel.
pub struct Function {
    module: Owned<sys::CUmodule>,
    pub entry: sys::CUfunction,
}

// SAFETY: as for `Owned`.
unsafe impl Send for Function {}
// SAFETY: as for `Owned`.
unsafe impl Sync for Function {}

/// The blocks and threads of a [`CudaKernel`](super::CudaKernel)'s launch, each along x, y and z.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// `gridDim`.
    pub blocks: [u32; 3],
    /// `blockDim`.
    pub threads: [u32; 3],
    /// Dynamic shared memory, up to 48 kB.
    pub shared_bytes: u32,
    /// Whether all blocks run at once, so that they may wait for each other.
    pub is_cooperative: bool,
}

impl Grid {
    /// So many blocks of so many threads, along x.
    pub fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0, is_cooperative: false }
    }

    /// Runs all blocks at once. Launching then fails unless the grid [fits](super::CudaKernel::fits_at_once).
    #[must_use]
    pub fn cooperative(self) -> Self {
        Self { is_cooperative: true, ..self }
    }
}

impl Function {
    /// # Safety
    /// `image` is NVRTC's output, whole.
    pub unsafe fn load(context: &Context, image: &[u8], entry: &CStr) -> Result<Self> {
        // SAFETY: the caller's promise. Dropping a function waits for all work, and only then unloads its module.
        unsafe {
            let load = |module| cuda().cuModuleLoadData(module, image.as_ptr().cast());
            let module = context.create("loading a kernel", load, Driver::cuModuleUnload)?;
            let entry = written(|found| cuda().cuModuleGetFunction(found, module.handle, entry.as_ptr()))
                .during(&format!("finding the `extern \"C\" __global__` function {entry:?}"))?;
            Ok(Self { module, entry })
        }
    }

    /// # Safety
    /// The context is current, the parameters are this kernel's, and the memory that they name lives until
    /// it has run.
    pub unsafe fn launch(&self, stream: sys::CUstream, grid: Grid, parameters: &mut [*mut c_void]) -> Result<()> {
        let Grid { blocks: [gx, gy, gz], threads: [x, y, z], shared_bytes, is_cooperative } = grid;
        let (entry, list) = (self.entry, parameters.as_mut_ptr());
        // SAFETY: the caller's promise.
        let launched = unsafe {
            if is_cooperative {
                cuda().cuLaunchCooperativeKernel(entry, gx, gy, gz, x, y, z, shared_bytes, stream, list)
            } else {
                cuda().cuLaunchKernel(entry, gx, gy, gz, x, y, z, shared_bytes, stream, list, ptr::null_mut())
            }
        };
        launched.during("launching a kernel")
    }

    /// The blocks of a cooperative launch that the GPU holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u64> {
        let can = self.of_gpu(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)?;
        let processors = self.of_gpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok((can * processors * self.blocks_a_processor(threads, shared_bytes)?) as u64)
    }

    /// Adds what the compiler made of the kernel to the description of its block.
    pub fn resources(&self, block: ThreadBlock) -> Result<ThreadBlock> {
        let slots = self.of_gpu(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let resident = self.blocks_a_processor(block.threads as u32, 0)?;
        // SAFETY: the function is loaded.
        let attribute = |which| self.ask(|value| unsafe { cuda().cuFuncGetAttribute(value, which, self.entry) });
        Ok(ThreadBlock {
            registers: attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)? as usize,
            spilled_bytes: attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize,
            occupancy: f64::from(resident) * block.threads as f64 / f64::from(slots),
            ..block
        })
    }

    fn blocks_a_processor(&self, threads: u32, shared_bytes: u32) -> Result<i32> {
        let (entry, threads, bytes) = (self.entry, threads as i32, shared_bytes as usize);
        // SAFETY: the function is loaded.
        self.ask(|blocks| unsafe { cuda().cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, entry, threads, bytes) })
    }

    fn of_gpu(&self, which: sys::CUdevice_attribute) -> Result<i32> {
        self.module.context.0.gpu.attribute(which).during("asking about a kernel")
    }

    fn ask(&self, call: impl FnOnce(&mut i32) -> Result<(), Code>) -> Result<i32> {
        let mut answer = 0;
        self.module.enter()?;
        call(&mut answer).during("asking about a kernel").map(|()| answer)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let _ = self.module.context.synchronize();
    }
}
