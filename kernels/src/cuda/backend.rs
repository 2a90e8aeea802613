//! [`Backend`] for one NVIDIA GPU.

use super::devices::{During, Hardware, cuda, unavailable};
use super::driver::{Context, Event, Grid, Stream};
use super::functions::{Compilation, Functions, Identity};
use super::graph::{CudaGraph, KernelLaunch};
use super::memory::{Allocation, HostAllocation, StreamMemory, clear, pinned};
use super::target::Target;
use super::{Twin, copies, devices, functions, nvrtc};
use crate::backend::{Backend, Device, MAX_QUEUES, Marker, Recording, StridedCopy};
use crate::base::{Result, lock};
use crate::gpu::{FaultRecord, MAX_BLOCKS, Node, Plan, Scratch, decode_fault};
use crate::lang::bytes_of;
use crate::launch::{Dispatch, Launch};
use crate::memory::{Memory, Recycler};
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex, OnceLock, Weak};

/// Enough for most reductions, so that a stream seldom has to replace its scratch memory.
const LEAST_PARTIAL_BYTES: usize = 1 << 17;

pub struct Gpu {
    device: Device,
    context: Context,
    pub(super) functions: Functions,
    /// The graphs that were recorded before their kernels were ready.
    unfinished: Mutex<Vec<Weak<CudaGraph>>>,
    /// Made on first use.
    streams: [OnceLock<Arc<Stream>>; MAX_QUEUES],
    /// Zeroes new memory, without waiting for any queue.
    clearing: Arc<Stream>,
    /// Shared by a stream's launches, which it keeps in order.
    partials: [Mutex<Option<Arc<StreamMemory>>>; MAX_QUEUES],
    /// A word for each stream, which the first kernel to fault sets.
    fault_claims: Allocation,
    /// A record for each stream, in the host's memory, so that looking at it costs no transfer.
    fault_records: HostAllocation,
    reading_fault: Mutex<()>,
    recycler: Recycler,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let driver = devices::version()?;
        // Starting the GPU and readying NVRTC each take a good part of a short job's time.
        let (device, capability, context) = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || nvrtc::installed().next());
            let all = devices::devices()?;
            let missing = || unavailable(format!("there is no GPU {ordinal}: the driver sees {}", all.len()));
            let (device, gpu) = (all.get(ordinal).cloned().ok_or_else(missing)?, Hardware::new(ordinal)?);
            let capability = gpu.capability()?;
            let warm_up = move || Target::choose(capability, driver).map(|target| functions::warm_up(&target));
            let _ = std::thread::Builder::new().spawn_scoped(scope, warm_up);
            Ok::<_, crate::Error>((device, capability, Context::open(gpu, ordinal)?))
        })?;
        let (target, clearing) = (Target::choose(capability, driver)?, context.stream()?);
        Ok(Self {
            device,
            functions: Functions::new(context.clone(), target),
            unfinished: Mutex::default(),
            streams: Default::default(),
            partials: Default::default(),
            fault_claims: Allocation::zeroed(&clearing, size_of::<[u32; MAX_QUEUES]>())?,
            fault_records: HostAllocation::zeroed(&context, size_of::<[FaultRecord; MAX_QUEUES]>())?,
            reading_fault: Mutex::default(),
            recycler: Recycler::default(),
            clearing,
            context,
        })
    }

    fn stream(&self, number: usize) -> Result<&Arc<Stream>> {
        match self.streams[number].get() {
            Some(stream) => Ok(stream),
            None => self.context.stream().map(|stream| self.streams[number].get_or_init(|| stream)),
        }
    }

    fn function(&self, node: &Node) -> Arc<Compilation> {
        self.functions.request(Identity::Node(node.signature()), || node.source())
    }

    fn twin_function(&self, launch: &Launch, twin: &Twin) -> Arc<Compilation> {
        self.functions.request(Identity::Twin(twin.key(launch)), || Twin::source_of(launch).unwrap_or_default())
    }

    /// It does not wait for the compiler, so the kernels of several graphs are compiled side by side.
    fn graph(
        &self,
        stream: usize,
        kernels: Vec<KernelLaunch>,
        memory: Option<Arc<StreamMemory>>,
    ) -> Result<Option<Box<dyn Recording>>> {
        let graph = Arc::new(CudaGraph::new(self.stream(stream)?, kernels, memory));
        if graph.is_compiled() {
            graph.finish()?;
        } else {
            lock(&self.unfinished).push(Arc::downgrade(&graph));
        }
        Ok(Some(Box::new(graph)))
    }

    /// The kernels for some launches, and the scratch memory that they name.
    fn prepare(&self, stream: usize, launches: &[Launch]) -> Result<(Vec<KernelLaunch>, Option<Arc<StreamMemory>>)> {
        let stretches = stretches(launches)?;
        let bytes = stretches.iter().map(|(plan, _)| plan.partial_bytes()).max().unwrap_or(0);
        let partials = (bytes > 0).then(|| self.partials(stream, bytes)).transpose()?;
        let scratch = Scratch {
            partials: partials.as_ref().map_or(0, |partials| partials.0.address()),
            fault_claim: self.fault_claims.address() + stream * size_of::<u32>(),
            fault_record: self.fault_records.address() + stream * size_of::<FaultRecord>(),
        };
        let kernel = |node: &Node| {
            let (function, parameters) = (self.function(node), node.parameters(&scratch));
            Ok(KernelLaunch { function, grid: Grid::new(node.blocks(), node.threads()), parameters })
        };
        let kernels = stretches.iter().flat_map(|(plan, twin)| {
            plan.nodes().iter().map(kernel).chain(twin.map(|(launch, twin)| self.twin_launch(launch, twin)))
        });
        Ok((kernels.collect::<Result<_>>()?, partials))
    }

    fn twin_launch(&self, launch: &Launch, twin: &Twin) -> Result<KernelLaunch> {
        let grid = twin.grid(launch)?;
        Ok(KernelLaunch { function: self.twin_function(launch, twin), grid, parameters: Twin::parameters(launch) })
    }

    fn partials(&self, stream: usize, bytes: usize) -> Result<Arc<StreamMemory>> {
        let mut current = lock(&self.partials[stream]);
        if let Some(partials) = current.as_ref().filter(|partials| partials.0.bytes >= bytes) {
            return Ok(partials.clone());
        }
        let memory = Allocation::zeroed(&self.clearing, bytes.max(LEAST_PARTIAL_BYTES))?;
        Ok(current.insert(Arc::new(StreamMemory(memory, self.stream(stream)?.clone()))).clone())
    }
}

/// Launches that are planned together, and the twin that ends them.
type Stretch<'a> = (Plan<'a>, Option<(&'a Launch, &'a Twin)>);

fn stretches(launches: &[Launch]) -> Result<Vec<Stretch<'_>>> {
    let (mut stretches, mut position) = (vec![], 0);
    for stretch in launches.split_inclusive(|launch| Twin::of(launch).is_some()) {
        let twin = stretch.last().and_then(|launch| Some((launch, Twin::of(launch)?)));
        let planned = &stretch[..stretch.len() - usize::from(twin.is_some())];
        stretches.push((Plan::from_position(planned, position)?, twin));
        position += stretch.len();
    }
    Ok(stretches)
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // A kernel with no arrays may still be running, and can write a fault record.
        let _ = self.context.synchronize();
    }
}

// SAFETY: CUDA's streams are in order, and the device says that it is asynchronous.
unsafe impl Backend for Gpu {
    fn device(&self) -> &Device {
        &self.device
    }

    fn available_memory(&self) -> Result<u64> {
        Ok(self.context.available_memory()? + self.recycler.spare_bytes())
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let fresh = |bytes| Ok(Box::new(Allocation::zeroed(&self.clearing, bytes)?) as _);
        // SAFETY: the recycler has taken these addresses of one of this GPU's allocations, and no work is using them.
        self.recycler.allocate(bytes, fresh, |used| unsafe { clear(&self.clearing, used) })
    }

    fn recycle(&self, begins: bool) {
        self.recycler.recycle(begins);
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        pinned(&self.context, bytes)
    }

    unsafe fn upload(&self, stream: usize, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises both ranges.
        let status = unsafe { cuda().cuMemcpyHtoDAsync_v2(to as _, from.cast(), bytes, self.stream(stream)?.enter()?) };
        status.during("copying to the GPU")
    }

    unsafe fn download(&self, stream: usize, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises both ranges.
        let status = unsafe { cuda().cuMemcpyDtoHAsync_v2(to.cast(), from as _, bytes, self.stream(stream)?.enter()?) };
        status.during("copying from the GPU")
    }

    unsafe fn run(&self, stream: usize, launches: &Arc<[Launch]>) -> Result<()> {
        let ((kernels, _partials), stream) = (self.prepare(stream, launches)?, self.stream(stream)?);
        kernels.iter().try_for_each(|kernel| kernel.function.wait().map(drop))?;
        // SAFETY: the caller's promise. Scratch memory that is dropped waits for the stream.
        kernels.iter().try_for_each(|kernel| unsafe { kernel.launch(stream) })
    }

    fn compile_ahead(&self, launches: &[Launch]) -> Result<()> {
        for (plan, twin) in stretches(launches)? {
            plan.nodes().iter().for_each(|node| drop(self.function(node)));
            twin.into_iter().for_each(|(launch, twin)| drop(self.twin_function(launch, twin)));
        }
        Ok(())
    }

    fn has_compiled(&self, launch: &Launch) -> Result<bool> {
        let plan = Plan::new(std::slice::from_ref(launch))?;
        Ok(plan.nodes().iter().all(|node| self.functions.has(&Identity::Node(node.signature()), || node.source())))
    }

    fn record(&self, stream: usize, launches: &[Launch]) -> Result<Option<Box<dyn Recording>>> {
        let (kernels, partials) = self.prepare(stream, launches)?;
        self.graph(stream, kernels, partials)
    }

    fn finish_recordings(&self) -> Result<()> {
        let unfinished = std::mem::take(&mut *lock(&self.unfinished));
        unfinished.iter().filter_map(Weak::upgrade).try_for_each(|graph| graph.finish().map(drop))
    }

    fn record_copies(&self, stream: usize, list: &[StridedCopy]) -> Result<Option<Box<dyn Recording>>> {
        let (table, blocks) = copies::table(list);
        if blocks > MAX_BLOCKS {
            return Ok(None);
        }
        let memory = StreamMemory(Allocation::zeroed(&self.clearing, table.len())?, self.stream(stream)?.clone());
        // SAFETY: the allocation has room for the table, which outlives the wait.
        unsafe { self.upload(stream, table.as_ptr(), memory.0.address(), table.len()) }.and(self.wait(stream))?;
        let kernel = KernelLaunch {
            function: self.functions.request(Identity::Copies, || copies::SOURCE.to_owned()),
            grid: Grid::new(blocks as u32, copies::THREADS as u32),
            parameters: bytes_of(&[memory.0.address(), list.len()]),
        };
        self.graph(stream, vec![kernel], Some(Arc::new(memory)))
    }

    fn dispatch(&self, launch: &Launch) -> Result<Dispatch> {
        let plan = Plan::new(std::slice::from_ref(launch))?;
        let functions: Vec<_> = plan.nodes().iter().map(|node| self.function(node)).collect();
        let functions = functions.iter().map(|function| function.wait()).collect::<Result<Vec<_>>>()?;
        let dispatch = plan.nodes()[0].dispatch();
        Ok(Dispatch { block: dispatch.block.map(|block| functions[0].resources(block)).transpose()?, ..dispatch })
    }

    fn wait(&self, stream: usize) -> Result<()> {
        self.stream(stream)?.synchronize()
    }

    fn mark(&self, stream: usize, timed: bool) -> Result<Option<Box<dyn Marker>>> {
        Ok(Some(Box::new(Event::record(self.stream(stream)?, timed)?)))
    }

    fn follow(&self, stream: usize, marker: &dyn Marker) -> Result<()> {
        self.stream(stream)?.follow(Event::of(marker))
    }

    fn is_idle(&self, stream: usize) -> Result<bool> {
        self.stream(stream)?.is_idle()
    }

    fn fault(&self, stream: usize) -> Result<()> {
        let record = with_exposed_provenance_mut::<FaultRecord>(self.fault_records.address()).wrapping_add(stream);
        let _alone = lock(&self.reading_fault);
        // SAFETY: the record is pinned host memory. Its one writer has finished once the stream is idle, and no
        // other can start until the claim is cleared.
        let fault = unsafe {
            if record.cast::<u64>().read_volatile() == 0 {
                return Ok(());
            }
            self.wait(stream)?;
            decode_fault(record.replace(FaultRecord::default()))
        };
        self.fault_claims.clear(&self.clearing, stream * size_of::<u32>()..(stream + 1) * size_of::<u32>())?;
        fault.map_or(Ok(()), Err)
    }

    fn native_stream(&self, stream: usize) -> Result<usize> {
        Ok(self.stream(stream)?.enter()?.expose_provenance())
    }

    fn keep_open(&self) {
        std::mem::forget(self.context.clone());
    }
}
