//! Owned handles to the CUDA driver's objects.

use super::{FaultRecord, THREADS};
use crate::backend::{Device, Memory};
use crate::{Error, Result};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};
use std::mem::MaybeUninit;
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
        let name = result::device::get(ordinal).and_then(result::device::get_name).during("naming a GPU")?;
        Ok(Device { separate_memory: true, ..Device::new("cuda", name) })
    };
    (0..count).map(device).collect()
}

/// An in-order stream on one GPU.
#[derive(Clone)]
pub struct Stream(Arc<CudaStream>);

impl Stream {
    pub fn open(ordinal: usize) -> Result<Self> {
        let stream = CudaContext::new(ordinal).and_then(|context| context.new_stream());
        stream.map(Self).map_err(|error| {
            unavailable(format!(
                "GPU {ordinal} cannot be opened: {}; check `nvidia-smi` for other jobs on it",
                describe(error)
            ))
        })
    }

    /// Makes the GPU current on this thread, as every driver call needs.
    pub fn enter(&self) -> Result<sys::CUstream> {
        self.0.context().bind_to_thread().during("selecting the GPU")?;
        Ok(self.0.cu_stream())
    }

    pub fn capability(&self) -> Result<u32> {
        let (major, minor) = self.0.context().compute_capability().during("asking the GPU's model")?;
        Ok((10 * major + minor) as u32)
    }

    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize().during("waiting for the GPU")
    }

    /// Frees something once the stream no longer uses it. An error here recurs at the next wait.
    fn release(&self, free: impl FnOnce() -> Result<(), DriverError>) {
        let _ = self.synchronize();
        let _ = free();
    }
}

pub struct Allocation {
    stream: Stream,
    address: sys::CUdeviceptr,
    pub bytes: usize,
}

impl Allocation {
    pub fn zeroed(stream: &Stream, bytes: usize) -> Result<Self> {
        stream.enter()?;
        // SAFETY: the memory is zeroed before anything can read it.
        let address = unsafe { result::malloc_sync(bytes) }.during(&format!("allocating {bytes} bytes on the GPU"))?;
        let allocation = Self { stream: stream.clone(), address, bytes };
        allocation.clear()?;
        Ok(allocation)
    }

    pub fn clear(&self) -> Result<()> {
        // SAFETY: the range is this allocation, which outlives the stream's use of it.
        unsafe { result::memset_d8_async(self.address, 0, self.bytes, self.stream.enter()?) }
            .during("zeroing GPU memory")
    }
}

// SAFETY: the memory is freed only on drop, after the stream has finished with it.
unsafe impl Memory for Allocation {
    fn address(&self) -> usize {
        self.address as usize
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and the stream is idle.
        self.stream.release(|| unsafe { result::free_sync(self.address) });
    }
}

/// A fault record in host memory, which kernels can write.
pub struct Mailbox {
    stream: Stream,
    address: usize,
}

impl Mailbox {
    pub fn new(stream: &Stream) -> Result<Self> {
        stream.enter()?;
        // SAFETY: the words are written before they are read.
        unsafe {
            let words = result::malloc_host(size_of::<FaultRecord>(), sys::CU_MEMHOSTALLOC_DEVICEMAP)
                .during("pinning host memory")?;
            words.cast::<FaultRecord>().write(FaultRecord::default());
            Ok(Self { stream: stream.clone(), address: words.expose_provenance() })
        }
    }

    /// With unified addressing, which every 64-bit driver has, the GPU uses the host's address.
    pub fn address(&self) -> usize {
        self.address
    }

    /// # Safety
    /// The stream is idle, and no other thread is here.
    pub unsafe fn take(&self) -> FaultRecord {
        // SAFETY: the caller's promise.
        unsafe { ptr::with_exposed_provenance_mut::<FaultRecord>(self.address).replace(FaultRecord::default()) }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and the stream is idle.
        self.stream.release(|| unsafe { result::free_host(ptr::with_exposed_provenance_mut(self.address)) });
    }
}

/// A loaded kernel.
pub struct Function {
    stream: Stream,
    module: sys::CUmodule,
    entry: sys::CUfunction,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Function {}
// SAFETY: as above, and the driver locks them itself.
unsafe impl Sync for Function {}

impl Function {
    /// # Safety
    /// `cubin` is NVRTC's output, whole.
    pub unsafe fn load(stream: &Stream, cubin: &[u8]) -> Result<Self> {
        stream.enter()?;
        // SAFETY: the caller's promise. The module is unloaded only on drop.
        unsafe {
            let module = result::module::load_data(cubin.as_ptr().cast()).during("loading a kernel")?;
            let mut function = Self { stream: stream.clone(), module, entry: ptr::null_mut() };
            function.entry =
                result::module::get_function(module, c"oxsolve_entry".into()).during("finding a kernel")?;
            Ok(function)
        }
    }

    /// # Safety
    /// The parameters are this kernel's, and the memory that they name lives until it has run.
    pub unsafe fn launch(&self, blocks: u32, parameters: &mut [MaybeUninit<u8>]) -> Result<()> {
        let (stream, list) = (self.stream.enter()?, &mut [parameters.as_mut_ptr().cast()]);
        // SAFETY: the caller's promise.
        unsafe { result::launch_kernel(self.entry, (blocks, 1, 1), (THREADS, 1, 1), 0, stream, list) }
            .during("launching a kernel")
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and the stream is idle.
        self.stream.release(|| unsafe { result::module::unload(self.module) });
    }
}

/// One kernel of a [`Chain`].
pub struct Link {
    pub function: Arc<Function>,
    pub blocks: u32,
    pub parameters: Vec<MaybeUninit<u8>>,
}

/// A CUDA graph of kernels that run one after another.
pub struct Chain {
    stream: Stream,
    executable: sys::CUgraphExec,
    _links: Vec<Link>,
}

// SAFETY: as for `Function`.
unsafe impl Send for Chain {}
// SAFETY: `launch` asks its callers to take turns.
unsafe impl Sync for Chain {}

impl Chain {
    pub fn new(stream: &Stream, mut links: Vec<Link>) -> Result<Self> {
        let handle = stream.enter()?;
        let (mut graph, mut executable) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the driver copies each node's parameters, and the chain keeps the functions loaded.
        unsafe {
            sys::cuGraphCreate(&mut graph, 0).result().during("creating a graph")?;
            let built = append(graph, &mut links)
                .and_then(|()| sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result());
            let _ = result::graph::destroy(graph);
            built.during("building a graph")?;
            let chain = Self { stream: stream.clone(), executable, _links: links };
            result::graph::upload(executable, handle).during("uploading a graph")?;
            Ok(chain)
        }
    }

    /// # Safety
    /// As for [`Function::launch`], for every link, and no other thread is here.
    pub unsafe fn launch(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::graph::launch(self.executable, self.stream.enter()?) }.during("launching a graph")
    }
}

/// # Safety
/// `graph` is valid, and each link's parameters have the size that its function takes.
unsafe fn append(graph: sys::CUgraph, links: &mut [Link]) -> Result<(), DriverError> {
    let mut previous: Option<sys::CUgraphNode> = None;
    for link in links {
        let mut list = [link.parameters.as_mut_ptr().cast()];
        let mut node = ptr::null_mut();
        // SAFETY: the caller's promise. Zero is the default of every field that is not named.
        unsafe {
            let mut description: sys::CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
            description.func = link.function.entry;
            description.kernelParams = list.as_mut_ptr();
            (description.gridDimX, description.gridDimY, description.gridDimZ) = (link.blocks, 1, 1);
            (description.blockDimX, description.blockDimY, description.blockDimZ) = (THREADS, 1, 1);
            let after = previous.as_ref().map_or(ptr::null(), ptr::from_ref);
            sys::cuGraphAddKernelNode_v2(&mut node, graph, after, previous.iter().len(), &description).result()?;
        }
        previous = Some(node);
    }
    Ok(())
}

impl Drop for Chain {
    fn drop(&mut self) {
        // SAFETY: this is the only handle, and the stream is idle.
        self.stream.release(|| unsafe { result::graph::exec_destroy(self.executable) });
    }
}
