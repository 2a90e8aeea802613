//! Further instances of NVRTC, so that compilations overlap.
//!
//! NVRTC's front end runs under one lock, for about a quarter of each compilation. So however many threads call it, it
//! finishes only twenty kernels a second. Each copy of the library has a lock of its own.

use super::api::Nvrtc;
use crate::base::{OnExit, Result, lock};
use std::sync::{Mutex, OnceLock};

/// The threads that one instance can keep busy.
const THREADS_EACH: usize = 4;
const COPIES: usize = 3;
/// A copy takes as long to make as so many compilations hold the lock.
const WORTH_A_COPY: usize = 2;

pub struct Instances {
    pub original: Nvrtc,
    copies: [OnceLock<Option<Nvrtc>>; COPIES],
    /// The compilations under way in the original, and in each copy.
    busy: Mutex<[usize; 1 + COPIES]>,
}

impl Instances {
    pub fn new(original: Nvrtc) -> Self {
        Self { original, copies: Default::default(), busy: Mutex::default() }
    }

    /// Calls `compile` with the instance that is least busy. Copies only ever save time, so errors are the original's.
    pub fn with<T>(&self, compile: impl Fn(&Nvrtc) -> Result<T>) -> Result<T> {
        let number = self.take_least_busy();
        let _leave = OnExit(|| lock(&self.busy)[number] -= 1);
        self.copy(number).and_then(|copy| compile(copy).ok()).map_or_else(|| compile(&self.original), Ok)
    }

    /// Loads the instances that so many `threads` need, and calls `work` with each, all at once.
    pub fn for_each(&self, threads: usize, work: impl Fn(&Nvrtc) + Sync) {
        std::thread::scope(|scope| {
            for number in (1..=COPIES).take_while(|number| number * THREADS_EACH < threads) {
                let work = &work;
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || self.copy(number).map(work));
            }
            work(&self.original);
        });
    }

    /// The original is number zero, and no copy.
    fn copy(&self, number: usize) -> Option<&Nvrtc> {
        self.copies[number.checked_sub(1)?].get_or_init(|| load_copy(&self.original)).as_ref()
    }

    fn take_least_busy(&self) -> usize {
        let mut busy = lock(&self.busy);
        let is_new = |number: usize| number > 0 && self.copies[number - 1].get().is_none();
        let delay = |&number: &usize| busy[number] + if is_new(number) { WORTH_A_COPY } else { 0 };
        let number = (0..=COPIES).min_by_key(delay).unwrap_or(0);
        busy[number] += 1;
        number
    }
}

/// The loader knows a library by its file, so a copy needs a file of its own. That is in memory, and has no name.
#[cfg(target_os = "linux")]
fn load_copy(original: &Nvrtc) -> Option<Nvrtc> {
    use std::fs::File;
    use std::os::fd::{AsRawFd, FromRawFd};

    /// A copy keeps about 110 MB until the process ends, so it is made only if so many bytes are free.
    const ROOM: u64 = 4 << 30;

    let (mut source, mut limit) = (File::open(original.file()?).ok()?, libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: it only writes the limit.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    // To write past `ulimit -f` would kill the process.
    if limit.rlim_cur != libc::RLIM_INFINITY || crate::base::available_host_memory() < ROOM {
        return None;
    }
    // SAFETY: a descriptor that is not negative is new, and so this file's own.
    let mut file = unsafe {
        let descriptor = libc::memfd_create(c"libnvrtc".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    std::io::copy(&mut source, &mut file).ok()?;
    let path = std::ffi::CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    // SAFETY: it has the bytes of the original.
    let (copy, ()) = unsafe { Nvrtc::load(&path, |_| Ok(())) }.ok()?;
    // The loader also knows it by that path, which no later file may have.
    std::mem::forget(file);
    Some(copy)
}

#[cfg(not(target_os = "linux"))]
fn load_copy(_: &Nvrtc) -> Option<Nvrtc> {
    None
}
