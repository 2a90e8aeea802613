//! The solvers against reference values and closed forms, on every backend and on several ranks.

mod himeno;
mod plate;
mod poisson;

use oxsolve_solvers::{Progress, Queue};
use std::ops::ControlFlow;

fn carry_on(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The emulator runs a GPU's threads one at a time, so it leaves the long cases to the other backends.
fn is_emulated(queue: &Queue) -> bool {
    queue.device().backend == "emulated"
}

#[track_caller]
fn assert_close(found: f64, expected: f64, relative: f64) {
    assert!((found - expected).abs() <= relative * expected.abs(), "{found:e} is not {expected:e} to {relative:e}");
}
