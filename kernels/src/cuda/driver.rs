//! Owned handles to the CUDA driver's objects.

use crate::backend::{Block, Device, Marker};
use crate::{Error, Result};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};
use std::any::Any;
use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::{Arc, OnceLock};

/// The oldest major version of the driver and of NVRTC that has every function used.
pub const OLDEST_CUDA: i32 = 12;

pub fn unavailable(reason: impl Into<String>) -> Error {
    Error::Unavailable { backend: "cuda", reason: reason.into() }
}

/// Names the operation in a driver's error.
pub trait During<T> {
    fn during(self, operation: &str) -> Result<T>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, operation: &str) -> Result<T> {
        self.map_err(|error| Error::Device { operation: operation.to_owned(), reason: describe(error) })
    }
}

fn describe(error: DriverError) -> String {
    error
        .error_string()
        .map_or_else(|_| format!("{:?}", error.0), |text| format!("{} ({:?})", text.to_string_lossy(), error.0))
}

/// The major CUDA version that the driver supports, loading it on first use. cudarc would panic on a
/// missing library or symbol.
pub fn major_version() -> Result<i32> {
    static VERSION: OnceLock<Option<i32>> = OnceLock::new();
    let major = VERSION.get_or_init(|| {
        let mut version = 0;
        // SAFETY: loading the driver has no side effects, and every version has this function.
        let found = unsafe { sys::is_culib_present() && sys::cuDriverGetVersion(&mut version).result().is_ok() };
        found.then_some(version / 1000)
    });
    match *major {
        Some(major) if major >= OLDEST_CUDA => Ok(major),
        Some(major) => Err(unavailable(format!(
            "the NVIDIA driver supports CUDA {major}, and {OLDEST_CUDA} or later is needed; update it"
        ))),
        None => {
            Err(unavailable("no NVIDIA driver (libcuda.so) was found; use a machine with a GPU, or the cpu backend"))
        }
    }
}

/// Starts the driver, and lists the GPUs.
pub fn devices() -> Result<Vec<Device>> {
    major_version()?;
    let count = result::init().and_then(|()| result::device::get_count()).map_err(|error| {
        unavailable(format!(
            "the NVIDIA driver reports: {}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
            describe(error)
        ))
    })?;
    let device = |ordinal| {
        let handle = result::device::get(ordinal).during("finding a GPU")?;
        let name = result::device::get_name(handle).during("naming a GPU")?;
        let identity = result::device::get_uuid(handle).ok().map(|uuid| bytemuck::cast(uuid.bytes));
        Ok(Device { identity, separate_memory: true, asynchronous: true, ..Device::new("cuda", name) })
    };
    (0..count).map(device).collect()
}

/// One GPU's primary context, which CUDA's own libraries use too.
#[derive(Clone)]
pub struct Context(Arc<CudaContext>);

impl Context {
    pub fn open(ordinal: usize) -> Result<Self> {
        CudaContext::new(ordinal).map(Self).map_err(|error| {
            unavailable(format!(
                "GPU {ordinal} cannot be opened: {}; check `nvidia-smi` for other jobs on it",
                describe(error)
            ))
        })
    }

    /// Makes the GPU current on this thread, as every driver call needs.
    pub fn enter(&self) -> Result<()> {
        self.0.bind_to_thread().during("selecting the GPU")
    }

    pub fn capability(&self) -> Result<u32> {
        let (major, minor) = self.0.compute_capability().during("asking the GPU's model")?;
        Ok((10 * major + minor) as u32)
    }

    pub fn stream(&self) -> Result<Stream> {
        self.0.new_stream().map(Stream).during("creating a stream")
    }

    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize().during("waiting for the GPU")
    }

    /// Frees something. An error here recurs at the next wait.
    pub fn release(&self, free: impl FnOnce() -> Result<(), DriverError>) {
        let _ = self.enter().map(|()| free());
    }
}

/// An in-order stream.
#[derive(Clone)]
pub struct Stream(Arc<CudaStream>);

impl Stream {
    pub fn context(&self) -> Context {
        Context(self.0.context().clone())
    }

    /// As [`Context::enter`].
    pub fn enter(&self) -> Result<sys::CUstream> {
        self.0.context().bind_to_thread().during("selecting the GPU")?;
        Ok(self.0.cu_stream())
    }

    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize().during("waiting for the GPU")
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_ready(unsafe { sys::cuStreamQuery(self.enter()?) })
    }

    pub fn follow(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive. The wait outlasts the event if it has to.
        unsafe { sys::cuStreamWaitEvent(self.enter()?, event.handle, 0) }.result().during("joining two queues")
    }
}

fn is_ready(status: sys::CUresult) -> Result<bool> {
    match status {
        sys::CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        status => status.result().during("testing whether the GPU is done").map(|()| true),
    }
}

pub struct Event {
    context: Context,
    handle: sys::CUevent,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Event {}
// SAFETY: as above, and the driver locks them itself.
unsafe impl Sync for Event {}

impl Event {
    pub fn record(stream: &Stream, timed: bool) -> Result<Self> {
        use sys::CUevent_flags::{CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};
        let (raw, flags) = (stream.enter()?, if timed { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING });
        let event =
            Self { context: stream.context(), handle: result::event::create(flags).during("creating an event")? };
        // SAFETY: both handles are alive.
        unsafe { result::event::record(event.handle, raw) }.during("recording an event")?;
        Ok(event)
    }

    pub fn of(marker: &dyn Marker) -> &Self {
        (marker as &dyn Any).downcast_ref().expect("a backend is given only its own markers")
    }
}

// SAFETY: an event is reached when its stream's earlier work is done.
unsafe impl Marker for Event {
    fn is_reached(&self) -> Result<bool> {
        self.context.enter()?;
        // SAFETY: the handle is alive.
        is_ready(unsafe { sys::cuEventQuery(self.handle) })
    }

    fn wait(&self) -> Result<()> {
        self.context.enter()?;
        // SAFETY: the handle is alive.
        unsafe { result::event::synchronize(self.handle) }.during("waiting for the GPU")
    }

    fn seconds_since(&self, earlier: &dyn Marker) -> Result<f64> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        self.context.enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: the handles are alive, and the function has this type. cudarc's would need a 12.8 driver.
        unsafe {
            let elapsed =
                sys::culib().get::<Elapsed>(b"cuEventElapsedTime").map_err(|error| unavailable(error.to_string()))?;
            elapsed(&mut milliseconds, Self::of(earlier).handle, self.handle)
                .result()
                .during("reading an event's time")?;
        }
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the only handle. The driver keeps an event until it has been reached.
        self.context.release(|| unsafe { result::event::destroy(self.handle) });
    }
}

/// A loaded kernel.
pub struct Function {
    context: Context,
    module: sys::CUmodule,
    pub entry: sys::CUfunction,
}

// SAFETY: as for `Event`.
unsafe impl Send for Function {}
// SAFETY: as for `Event`.
unsafe impl Sync for Function {}

#[derive(Clone, Copy)]
pub struct Shape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    pub is_cooperative: bool,
}

impl Function {
    /// # Safety
    /// `cubin` is NVRTC's output, whole.
    pub unsafe fn load(context: &Context, cubin: &[u8], entry: &CStr) -> Result<Self> {
        context.enter()?;
        // SAFETY: the caller's promise. The module is unloaded only on drop.
        unsafe {
            let module = result::module::load_data(cubin.as_ptr().cast()).during("loading a kernel")?;
            let mut function = Self { context: context.clone(), module, entry: ptr::null_mut() };
            function.entry = result::module::get_function(module, entry.into())
                .during(&format!("finding the `extern \"C\" __global__` function {entry:?}"))?;
            Ok(function)
        }
    }

    /// # Safety
    /// The context is current, the parameters are this kernel's, and the memory that they name lives until
    /// it has run.
    pub unsafe fn launch(&self, stream: sys::CUstream, shape: Shape, parameters: &mut [*mut c_void]) -> Result<()> {
        let Shape { blocks, threads, shared_bytes, is_cooperative } = shape;
        let launch = if is_cooperative { result::launch_cooperative_kernel } else { result::launch_kernel };
        // SAFETY: the caller's promise.
        unsafe { launch(self.entry, blocks.into(), threads.into(), shared_bytes, stream, parameters) }
            .during("launching a kernel")
    }

    /// The blocks of a cooperative launch that the GPU holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u64> {
        use sys::CUdevice_attribute::{
            CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        };
        self.context.enter()?;
        let ask = || {
            let [can, processors] = [CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT]
                .map(|which| self.context.0.attribute(which));
            Ok((can? * processors? * self.blocks_a_processor(threads, shared_bytes)?) as u64)
        };
        ask().during("asking about a kernel")
    }

    /// The context is current.
    fn blocks_a_processor(&self, threads: u32, shared_bytes: u32) -> Result<i32, DriverError> {
        let (mut blocks, threads, bytes) = (0, threads as i32, shared_bytes as usize);
        // SAFETY: the function is loaded.
        let status =
            unsafe { sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, self.entry, threads, bytes) };
        status.result().map(|()| blocks)
    }

    /// Adds what the compiler made of the kernel to the description of its block.
    pub fn resources(&self, block: Block) -> Result<Block> {
        use sys::CUfunction_attribute::{CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, CU_FUNC_ATTRIBUTE_NUM_REGS};
        self.context.enter()?;
        let ask = || {
            let slots = self
                .context
                .0
                .attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
            let resident = self.blocks_a_processor(block.threads as u32, 0)?;
            // SAFETY: the function is loaded.
            unsafe {
                let attribute =
                    |which| result::function::get_function_attribute(self.entry, which).map(|value| value as usize);
                Ok(Block {
                    registers: attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                    spilled_bytes: attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
                    occupancy: f64::from(resident) * block.threads as f64 / f64::from(slots),
                    ..block
                })
            }
        };
        ask().during("asking about a kernel")
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let _ = self.context.synchronize();
        // SAFETY: this is the only handle, and nothing is running.
        self.context.release(|| unsafe { result::module::unload(self.module) });
    }
}
