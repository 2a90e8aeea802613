//! Runs one test on every backend, and on several ranks.
//!
//! The GPU's tests are ignored unless they are built on a machine that has one, or with `OXSOLVE_REQUIRE_GPU=1`.
//! The emulator's are skipped with a notice if they lack a compiler, unless `OXSOLVE_REQUIRE_COMPILERS=1`.

mod data;
mod deferred;
mod emulator;
mod memory;
mod mpirun;
mod ranks;

pub use data::public_data;
pub use deferred::{Deferred, Tally};
pub use emulator::compile_for_gpu;
pub use mpirun::mpirun;
pub use ranks::{Logging, first_of, long_test_ranks, on_ranks};

use oxsolve_kernels::{Queue, Real, device};
use std::fmt::Display;
use std::io::Write;
use std::sync::Once;

include!(concat!(env!("OUT_DIR"), "/expressions.rs"));

/// What a test returns, so that it can use `?` on any error.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Makes a test for each backend out of each `fn(&Queue) -> Outcome` named.
#[macro_export]
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::on_every_backend!(@one $test serial);
            $crate::on_every_backend!(@one $test cpu);
            $crate::on_every_backend!(@one $test deferred);
            $crate::on_every_backend!(@one $test emulated);
            $crate::on_gpu!(fn cuda() -> $crate::Outcome { super::$test(&$crate::cuda()?) });
        }
    )+};
    (@one $test:ident $backend:ident) => {
        #[test]
        fn $backend() -> $crate::Outcome {
            $crate::$backend().map_or(Ok(()), |queue| super::$test(&queue))
        }
    };
}

/// Makes a function a test that needs a GPU.
#[cfg(has_gpu)]
#[macro_export]
macro_rules! on_gpu {
    ($test:item) => {
        #[test]
        $test
    };
}

/// Makes a function a test that needs a GPU.
#[cfg(not(has_gpu))]
#[macro_export]
macro_rules! on_gpu {
    ($test:item) => {
        #[test]
        #[ignore = "needs a GPU"]
        $test
    };
}

/// The serial backend.
pub fn serial() -> Option<Queue> {
    Some(Queue::serial())
}

/// The cpu backend, on a number of threads that divides no tile count evenly.
pub fn cpu() -> Option<Queue> {
    Some(Queue::cpu(Some(3)).expect("three threads can be started"))
}

/// An asynchronous backend with 16 GB of its own, which runs nothing until it must.
pub fn deferred() -> Option<Queue> {
    Some(Queue::new(Deferred::new(16 << 30)))
}

/// The emitted CUDA C++, compiled by NVRTC for a GPU and by a C++ compiler to run here.
pub fn emulated() -> Option<Queue> {
    static NOTICE: Once = Once::new();
    let emulator = emulator::Emulator::new();
    emulator.map(Queue::new).map_err(|why| skip(&NOTICE, "the emulated GPU runs", why, REQUIRE_COMPILERS)).ok()
}

/// The first GPU.
pub fn cuda() -> oxsolve_kernels::Result<Queue> {
    Queue::cuda(0)
}

/// Says that a test of another `program` is skipped. `OXSOLVE_REQUIRE_PEERS=1` makes that a failure.
pub fn lacks_peer<T>(program: &str) -> Option<T> {
    skip(&Once::new(), "a test with other programs", format_args!("it needs {program}"), "OXSOLVE_REQUIRE_PEERS");
    None
}

const REQUIRE_COMPILERS: &str = "OXSOLVE_REQUIRE_COMPILERS";

fn skip(notice: &Once, what: &str, why: impl Display, variable: &str) {
    assert!(std::env::var_os(variable).is_none_or(|value| value != "1"), "{variable} is set, but {why}");
    // The test harness captures `eprintln!`, and shows it only on failure.
    notice.call_once(|| drop(writeln!(std::io::stderr(), "\nSKIPPED {what}: {why}")));
}

/// A device function in another crate than its callers.
#[device]
pub fn cube<T: Real>(x: T) -> T {
    x * x * x
}
