//! [`Backend`] for one NVIDIA GPU.

use super::driver::{self, Allocation, Chain, During, Function, Link, Mailbox, Stream};
use super::plan::{Plan, Scratch, decode_fault};
use super::source::Signature;
use super::{cache, nvrtc};
use crate::backend::{Backend, Device, Memory, Recording};
use crate::{Launch, Result};
use cudarc::driver::{result, sys};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

pub struct Gpu {
    device: Device,
    capability: u32,
    stream: Stream,
    fault_claim: Allocation,
    fault_record: Mailbox,
    prepared: Mutex<Prepared>,
}

struct Prepared {
    functions: HashMap<Vec<Signature>, Arc<Function>>,
    /// Shared by all launches, which the stream keeps in order. It is replaced when it is too small.
    partials: Arc<Allocation>,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let driver_major = driver::major_version()?;
        // Starting the GPU and loading NVRTC each take a good part of a short job's time.
        let (device, stream) = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, nvrtc::version);
            let devices = driver::devices()?;
            let missing =
                || driver::unavailable(format!("there is no GPU {ordinal}: the driver sees {}", devices.len()));
            Ok::<_, crate::Error>((devices.get(ordinal).cloned().ok_or_else(missing)?, Stream::open(ordinal)?))
        })?;
        let capability = stream.capability()?;
        nvrtc::require(capability, driver_major)?;
        let partials = Arc::new(Allocation::zeroed(&stream, 1 << 17)?);
        Ok(Self {
            device,
            capability,
            fault_claim: Allocation::zeroed(&stream, size_of::<u32>())?,
            fault_record: Mailbox::new(&stream)?,
            prepared: Mutex::new(Prepared { functions: HashMap::new(), partials }),
            stream,
        })
    }

    /// The kernels for some launches, compiled on first use, and the scratch memory that they name.
    fn prepare(&self, launches: &[Launch]) -> Result<(Vec<Link>, Arc<Allocation>)> {
        let plan = Plan::new(launches)?;
        let mut prepared = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if prepared.partials.bytes < plan.partial_bytes() {
            prepared.partials = Arc::new(Allocation::zeroed(&self.stream, plan.partial_bytes())?);
        }
        let scratch = Scratch {
            partials: prepared.partials.address(),
            fault_claim: self.fault_claim.address(),
            fault_record: self.fault_record.address(),
        };
        let mut links = vec![];
        for node in plan.nodes() {
            let function = match prepared.functions.entry(node.signature()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let cubin = cache::cubin(&node.source(), self.capability)?;
                    // SAFETY: the code is fresh from NVRTC, or has passed the cache's checksum.
                    new.insert(Arc::new(unsafe { Function::load(&self.stream, &cubin) }?))
                }
            };
            links.push(Link {
                function: function.clone(),
                blocks: node.blocks(),
                parameters: node.parameters(&scratch),
            });
        }
        Ok((links, prepared.partials.clone()))
    }
}

// SAFETY: all work goes through one in-order stream.
unsafe impl Backend for Gpu {
    fn device(&self) -> &Device {
        &self.device
    }

    fn available_memory(&self) -> Result<u64> {
        self.stream.enter()?;
        Ok(result::mem_get_info().during("asking for the GPU's free memory")?.0 as u64)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(Allocation::zeroed(&self.stream, bytes)?))
    }

    unsafe fn upload(&self, from: *const u8, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller promises both ranges, and the wait ends the driver's use of the host's.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to as _, from.cast(), bytes, self.stream.enter()?) }
            .result()
            .during("copying to the GPU")?;
        self.stream.synchronize()
    }

    unsafe fn download(&self, from: usize, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: as for `upload`.
        unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from as _, bytes, self.stream.enter()?) }
            .result()
            .during("copying from the GPU")?;
        self.wait()
    }

    unsafe fn run(&self, launches: &Arc<[Launch]>) -> Result<()> {
        let (links, _partials) = self.prepare(launches)?;
        // SAFETY: the parameters come from the same node as the function. An allocation that is dropped
        // waits for the stream.
        links.into_iter().try_for_each(|mut link| unsafe { link.function.launch(link.blocks, &mut link.parameters) })
    }

    fn record(&self, launches: &[Launch]) -> Result<Option<Box<dyn Recording>>> {
        let (links, partials) = self.prepare(launches)?;
        Ok(Some(Box::new(Recorded { chain: Chain::new(&self.stream, links)?, _partials: partials })))
    }

    fn wait(&self) -> Result<()> {
        self.stream.synchronize()?;
        // SAFETY: the stream is idle, the queue lets one thread in at a time, and only kernels write the record.
        match unsafe { decode_fault(self.fault_record.take()) } {
            Some(fault) => self.fault_claim.clear().and(Err(fault)),
            None => Ok(()),
        }
    }
}

struct Recorded {
    chain: Chain,
    _partials: Arc<Allocation>,
}

impl Recording for Recorded {
    unsafe fn replay(&self) -> Result<()> {
        // SAFETY: the caller keeps the launches' memory alive and takes its turn; the scratch memory is held here.
        unsafe { self.chain.launch() }
    }
}
