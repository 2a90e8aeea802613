//! The solvers against reference values and closed forms, on every backend and on several ranks.

mod heat;
mod himeno;
mod md;
mod plate;
mod poisson;
mod sparse;
mod transfers;

use oxsolve_solvers::{Progress, Queue};
use std::ops::ControlFlow;

fn carry_on(_: Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

/// The stand-ins for a GPU run one point at a time, so they leave the long cases to the other backends.
fn is_stand_in(queue: &Queue) -> bool {
    matches!(queue.device().backend, "emulated" | "deferred")
}

/// The slower of the two, by far.
fn is_emulated(queue: &Queue) -> bool {
    queue.device().backend == "emulated"
}

#[track_caller]
fn assert_close(found: f64, expected: f64, relative: f64) {
    assert!((found - expected).abs() <= relative * expected.abs(), "{found:e} is not {expected:e} to {relative:e}");
}

/// Each can move to another thread.
const _: () = {
    use oxsolve_solvers::{himeno, laplace, md, pipeline, sparse};
    const fn is_send<T: Send>() {}
    is_send::<laplace::Transient<f64, 2>>();
    is_send::<(oxsolve_solvers::Queue, laplace::Jacobi<f64, 2>, laplace::Multigrid<f64, 2>, himeno::Himeno<f32>)>();
    is_send::<(
        sparse::Solver<f64>,
        sparse::System,
        sparse::Matrix<f64>,
        sparse::Amg<f64>,
        md::Simulation,
        pipeline::RoundTrip<f64>,
    )>();
};
