//! One suite for every backend. Results are compared with closed forms and with plain Rust, not with
//! another backend: backends share one source, and so would share its faults.

mod algorithms;
mod atomics;
mod collectives;
mod coupled;
mod coupled_passes;
mod data;
mod drivers;
mod errors;
mod exchanges;
mod expressions;
mod forms;
mod gathers;
mod halos;
mod interop;
mod language;
mod launches;
mod loops;
mod methods;
mod names;
mod numbers;
mod parts;
mod passes;
mod pipelines;
mod profiles;
mod queues;
mod ranks;
mod reductions;
mod regions;
mod rows;
mod safety;
mod schedules;
mod scripts;
mod stencils;
mod swaps;
mod teams;
mod time_levels;
mod twins;
mod walls;

use oxsolve_kernels::{Buffer, Call, Plain, Queue, Result};

/// Runs a kernel over `inputs`, and returns its outputs.
fn map<I: Plain, O: Plain>(
    queue: &Queue,
    inputs: &[I],
    call: impl FnOnce(&mut Buffer<O>, &Buffer<I>) -> Call<'static>,
) -> Result<Vec<O>> {
    let mut outputs = queue.zeros(inputs.len())?;
    queue.launch(inputs.len(), call(&mut outputs, &queue.upload(inputs)?))?;
    outputs.to_vec()
}

/// Runs `work`, and asserts the bytes that it uploads and downloads. A device in the host's memory moves none.
#[track_caller]
fn moving<R, E>(queue: &Queue, expected: [usize; 2], work: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
    let (before, result, after) = (queue.transfers(), work()?, queue.transfers());
    let moved = [after.to_device_bytes - before.to_device_bytes, after.to_host_bytes - before.to_host_bytes];
    assert_eq!(moved.map(|bytes| bytes as usize), if queue.device().separate_memory { expected } else { [0; 2] });
    Ok(result)
}

/// The message of the error that an operation must give.
#[track_caller]
fn message<T, E: ToString>(outcome: Result<T, E>) -> String {
    outcome.err().expect("this must be refused").to_string()
}

/// Asserts that an operation fails with a message that holds each of some words.
macro_rules! assert_refused {
    ($outcome:expr, $($words:expr),+) => {{
        let message = $crate::message($outcome);
        $(assert!(message.contains($words), "{message:?} lacks {:?}", $words);)+
    }};
}
use assert_refused;
