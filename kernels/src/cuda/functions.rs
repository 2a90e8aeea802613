//! One GPU's compiled kernels. Those that no cache has are compiled on several threads.

use super::driver::{Context, Function};
use super::target::Target;
use super::{cache, twin};
use crate::base::{Result, invalid, lock};
use crate::gpu::Signature;
use crossbeam_utils::sync::WaitGroup;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::collections::HashMap;
use std::ffi::CStr;
use std::num::NonZero;
use std::sync::{Arc, Mutex, OnceLock};

const ENTRY: &CStr = c"oxsolve_entry";
/// A job seldom has more kernels to compile at once, and each thread takes some tens of megabytes.
const MOST_THREADS: usize = 16;

#[derive(PartialEq, Eq, Hash)]
pub enum Identity {
    Node(Vec<Signature>),
    Twin(twin::Key),
    Copies,
}

pub struct Functions {
    loader: Arc<Loader>,
    known: Mutex<HashMap<Identity, Arc<Compilation>>>,
    /// Started for the first kernel that has to be compiled.
    compilers: OnceLock<Option<ThreadPool>>,
    jobs: WaitGroup,
}

struct Loader {
    context: Context,
    target: Target,
}

/// A kernel that may not be ready yet.
pub struct Compilation {
    loader: Arc<Loader>,
    source: String,
    function: OnceLock<Result<Arc<Function>>>,
}

impl Functions {
    pub fn new(context: Context, target: Target) -> Self {
        let loader = Arc::new(Loader { context, target });
        Self { loader, known: Mutex::default(), compilers: OnceLock::new(), jobs: WaitGroup::new() }
    }

    /// Compiles hand-written source, and waits for that.
    pub fn load(&self, source: &str, entry: &CStr) -> Result<Function> {
        self.loader.load(source, entry)
    }

    /// Whether this process has asked for a kernel, or the cache on disk has it.
    pub fn has(&self, identity: &Identity, source: impl FnOnce() -> String) -> bool {
        lock(&self.known).contains_key(identity) || cache::has(&source(), &self.loader.target)
    }

    /// A kernel, which is ready if this process or the cache on disk has it, and otherwise is being compiled.
    pub fn request(&self, identity: Identity, source: impl FnOnce() -> String) -> Arc<Compilation> {
        let mut known = lock(&self.known);
        if let Some(found) = known.get(&identity).filter(|found| !found.has_failed()) {
            return found.clone();
        }
        // Launches of several kinds can have one source, as the merges of a reduction do on grids of any size.
        let source = source();
        if let Some(same) = known.values().find(|other| other.source == source && !other.has_failed()).cloned() {
            return known.entry(identity).insert_entry(same).get().clone();
        }
        let compilation = Arc::new(Compilation { loader: self.loader.clone(), source, function: OnceLock::new() });
        known.insert(identity, compilation.clone());
        drop(known);
        let is_cached = cache::has(&compilation.source, &self.loader.target);
        if let Some(pool) = if is_cached { None } else { self.compilers.get_or_init(start_compilers).as_ref() } {
            let (own, job) = (compilation.clone(), self.jobs.clone());
            pool.spawn(move || drop((own.wait(), own, job)));
        } else {
            drop(compilation.wait());
        }
        compilation
    }
}

/// Readies the compiler for many kernels, if every one will have to be compiled.
pub fn warm_up(target: &Target) {
    if cache::is_empty() {
        target.warm_up(threads());
    }
}

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
}

fn start_compilers() -> Option<ThreadPool> {
    // NVRTC recurses deeply, and is used to a main thread's stack.
    let pool = ThreadPoolBuilder::new().num_threads(threads()).stack_size(64 << 20);
    pool.thread_name(|index| format!("oxsolve-nvrtc-{index}")).build().ok()
}

impl Drop for Functions {
    /// Cancels what has not begun, and waits for the rest. The end of the process would unload NVRTC under it.
    fn drop(&mut self) {
        for compilation in lock(&self.known).values() {
            compilation.function.get_or_init(|| Err(crate::Error::Invalid("the GPU has been closed".to_owned())));
        }
        std::mem::take(&mut self.jobs).wait();
    }
}

impl Compilation {
    pub fn is_ready(&self) -> bool {
        self.function.get().is_some()
    }

    /// Loading may have failed for want of memory, and is then worth another try.
    fn has_failed(&self) -> bool {
        matches!(self.function.get(), Some(Err(_)))
    }

    /// Does the work on this thread, unless another has begun it.
    pub fn wait(&self) -> Result<Arc<Function>> {
        self.function.get_or_init(|| self.loader.load(&self.source, ENTRY).map(Arc::new)).clone()
    }
}

impl Loader {
    fn load(&self, source: &str, entry: &CStr) -> Result<Function> {
        let image = cache::image(source, &self.target)?;
        // The driver would only say that some named symbol is missing.
        if !self.target.defines(&image, entry) {
            invalid!("the source has no function {entry:?}; name one that it declares `extern \"C\" __global__`");
        }
        // SAFETY: the code is fresh from NVRTC, or has passed the cache's checksum.
        unsafe { Function::load(&self.context, &image, entry) }
    }
}
