//! The MPI library, as a [`Communicator`].

use super::{Communicator, Incoming, Outgoing};
use crate::base::{Error, Result, invalid, lock, variable};
use mpi::environment::{Threading, is_finalized, library_version, threading_support};
use mpi::ffi::{self, MPI_Comm, MPI_Request};
use mpi::raw::AsRaw;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Mutex;

/// MPI counts bytes in a C `int`, so a longer message goes in pieces.
const PIECE_BYTES: usize = 1 << 30;
/// No message has this tag, so probing for it only drives the library.
const IDLE_TAG: c_int = 1 << u8::BITS;
/// A neighbour is microseconds away. After a longer wait, it may need this core.
const TESTS_BEFORE_YIELDING: u32 = 100;

/// No call made under this lock waits for another rank, so threads can take turns without a library that allows
/// calls at once, which would be slower.
static ONE_CALL_AT_A_TIME: Mutex<()> = Mutex::new(());

/// A private copy of an MPI communicator.
///
/// [`World::run`](super::World::run) makes one. A program that starts MPI itself uses [`Mpi::new`].
pub struct Mpi {
    raw: MPI_Comm,
    rank: usize,
    size: usize,
    any_thread: bool,
}

// SAFETY: the handle is used only in `call`, which takes turns and refuses a thread that MPI does not allow.
unsafe impl Send for Mpi {}
// SAFETY: as above.
unsafe impl Sync for Mpi {}

impl Mpi {
    /// Duplicates `communicator`, so that its messages and oxsolve's cannot mix. All of its ranks call this.
    ///
    /// Below `Threading::Serialized`, only the thread that started MPI may use the result.
    pub fn new(communicator: &impl mpi::traits::Communicator) -> Self {
        let own = std::mem::ManuallyDrop::new(communicator.duplicate());
        let (rank, size) = (communicator.rank() as usize, communicator.size() as usize);
        Self { raw: own.as_raw(), rank, size, any_thread: threading_support() >= Threading::Serialized }
    }

    /// The library's name and version. MPI need not have been started.
    pub fn library() -> String {
        let version = library_version().unwrap_or_default();
        let title = version.split(['\n', ',', '\0']).next().unwrap_or_default();
        title.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Whether the library can send from a GPU's memory. Most can only tell once MPI has been started.
    pub fn is_gpu_aware() -> Option<bool> {
        let library = Self::library();
        let is_early_open_mpi = ["Open MPI v3", "Open MPI v4"].iter().any(|name| library.starts_with(name));
        let (_turn, is_running) = (lock(&ONE_CALL_AT_A_TIME), mpi::is_initialized() && !is_finalized());
        // SAFETY: a library that has these symbols gives them these types, and is asked only when it may be.
        unsafe {
            let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
            let query = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> c_int>>(query);
            if let Some(setting) = super::gpu_aware::switch(&library, query.is_some(), variable) {
                return Some(setting);
            }
            let Some(query) = query else { return Some(false) };
            if !is_early_open_mpi {
                return is_running.then(|| query() == 1);
            } else if query() != 1 {
                return Some(false);
            }
            // Its query only says how it was built. With this switch off, a device pointer crashes it.
            let switch = libc::dlsym(libc::RTLD_DEFAULT, c"opal_cuda_support".as_ptr()).cast::<u8>();
            is_running.then(|| switch.as_ref().is_none_or(|&on| on != 0))
        }
    }

    /// Ends every process of the job.
    pub(super) fn abort(status: u8) -> ! {
        let _turn = lock(&ONE_CALL_AT_A_TIME);
        if mpi::is_initialized() && !is_finalized() {
            // SAFETY: MPI is running, and no other call of ours is.
            unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, status.into()) };
        }
        std::process::exit(status.into())
    }

    fn call(&self, operation: &str, call: impl FnOnce() -> c_int) -> Result<()> {
        let _turn = lock(&ONE_CALL_AT_A_TIME);
        if is_finalized() {
            invalid!("MPI has been finalized; use its communicators before that");
        }
        let mut is_main = 0;
        // SAFETY: MPI is running, and any thread may ask this.
        if !self.any_thread && (unsafe { ffi::MPI_Is_thread_main(&mut is_main) } != 0 || is_main == 0) {
            invalid!("only the thread that started MPI may use it; start it with `Threading::Serialized`");
        }
        match call() {
            0 => Ok(()),
            code => Err(Error::Device { operation: operation.to_owned(), reason: format!("MPI error {code}") }),
        }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        let mut raw = self.raw;
        // SAFETY: the handle is this value's own. If the call is refused, finalizing frees it.
        let _ = self.call("freeing a communicator", || unsafe { ffi::MPI_Comm_free(&mut raw) });
    }
}

/// Messages that the library is working on. Their buffers are borrowed, so no way out leaves them running.
struct Requests<'a>(&'a Mpi, Vec<MPI_Request>);

impl Requests<'_> {
    fn start(&mut self, operation: &str, start: impl FnOnce(*mut MPI_Request) -> c_int) -> Result<()> {
        let mut request = MaybeUninit::uninit();
        self.0.call(operation, || start(request.as_mut_ptr()))?;
        // SAFETY: the call succeeded, and so wrote the request.
        self.1.push(unsafe { request.assume_init() });
        Ok(())
    }

    /// The first requests are receives, which must bring so many bytes each.
    fn wait(mut self, expected: &[c_int]) -> Result<()> {
        let mut statuses = vec![MaybeUninit::<ffi::MPI_Status>::uninit(); self.1.len()];
        let (mut done, mut tests) = (0, 0_u32);
        while done == 0 {
            let (count, first) = (self.1.len() as c_int, self.1.as_mut_ptr());
            // SAFETY: these are live requests, and each has room for its status.
            let test = || unsafe { ffi::MPI_Testall(count, first, &mut done, statuses.as_mut_ptr().cast()) };
            self.0.call("waiting for other ranks", test)?;
            tests = tests.saturating_add(1);
            if tests > TESTS_BEFORE_YIELDING {
                std::thread::yield_now();
            }
        }
        self.1.clear();
        for (status, &expected) in statuses.iter().zip(expected) {
            let mut found = 0;
            // SAFETY: a finished receive has its status.
            let count = || unsafe { ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &mut found) };
            self.0.call("measuring a message", count)?;
            if found != expected {
                invalid!("a message of {found} bytes came for room of {expected}; make the ranks agree");
            }
        }
        Ok(())
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        if !self.1.is_empty() {
            let cause = if std::thread::panicking() { "panicked" } else { "had an MPI error" };
            super::world::announce_end(self.0.rank, &format!("a rank {cause} with messages in flight"));
            Mpi::abort(1);
        }
    }
}

/// The offset and length of each piece of a message, of which even an empty one has one.
fn pieces(bytes: usize) -> impl Iterator<Item = (usize, c_int)> {
    (0..bytes.max(1)).step_by(PIECE_BYTES).map(move |offset| (offset, (bytes - offset).min(PIECE_BYTES) as c_int))
}

impl Communicator for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn exchange_while(&self, sent: &[Outgoing], room: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        let mut ranks = sent.iter().map(Outgoing::rank).chain(room.iter().map(Incoming::rank));
        if let Some(rank) = ranks.find(|&rank| rank >= self.size) {
            invalid!("there is no rank {rank}; the last is {}", self.size - 1);
        }
        let (mut requests, mut expected) = (Requests(self, vec![]), vec![]);
        for message in room {
            let (rank, tag, room) = (message.rank() as c_int, message.tag().into(), message.pointer());
            for (offset, count) in pieces(room.len()) {
                expected.push(count);
                let first = room.cast::<u8>().wrapping_add(offset).cast();
                // SAFETY: the piece lies in the message, which outlives the requests.
                requests.start("receiving from a rank", |request| unsafe {
                    ffi::MPI_Irecv(first, count, ffi::RSMPI_UINT8_T, rank, tag, self.raw, request)
                })?;
            }
        }
        for message in sent {
            let (rank, tag, bytes) = (message.rank() as c_int, message.tag().into(), message.pointer());
            for (offset, count) in pieces(bytes.len()) {
                let first = bytes.cast::<u8>().wrapping_add(offset).cast();
                // SAFETY: as above.
                requests.start("sending to a rank", |request| unsafe {
                    ffi::MPI_Isend(first, count, ffi::RSMPI_UINT8_T, rank, tag, self.raw, request)
                })?;
            }
        }
        meanwhile();
        requests.wait(&expected)
    }

    fn progress(&self) {
        let mut found = 0;
        // SAFETY: probing touches no buffer. An error recurs at the next wait.
        let _ = self.call("probing", || unsafe {
            ffi::MPI_Iprobe(ffi::RSMPI_ANY_SOURCE, IDLE_TAG, self.raw, &mut found, ffi::RSMPI_STATUS_IGNORE)
        });
    }

    fn takes_device_memory(&self) -> bool {
        Self::is_gpu_aware() == Some(true)
    }
}
