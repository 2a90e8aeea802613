//! The signals that ask a run to stop at its next safe point.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
use signal_hook::flag;

/// The last signal, or zero.
static RECEIVED: OnceLock<Arc<AtomicUsize>> = OnceLock::new();

/// From now on, the signals by which people and schedulers ask a job to end are only noted.
/// A second one does no more than the first, since launchers and `timeout` pass signals on twice.
pub fn catch() {
    RECEIVED.get_or_init(|| {
        let received = Arc::default();
        // Only a signal that cannot be caught is refused.
        for signal in [SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGXCPU] {
            let _ = flag::register_usize(signal, Arc::clone(&received), signal as usize);
        }
        // A write past `ulimit -f` then fails as one to a full disk does.
        let _ = flag::register(SIGXFSZ, Arc::default());
        received
    });
}

/// The number of the last signal that was caught.
pub fn received() -> Option<u8> {
    RECEIVED.get().map(|signal| signal.load(Relaxed) as u8).filter(|&signal| signal > 0)
}

/// As in `SIGTERM`.
pub fn name(signal: u8) -> &'static str {
    signal_hook::low_level::signal_name(signal.into()).unwrap_or("a signal")
}
