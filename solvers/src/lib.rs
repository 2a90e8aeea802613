//! Solvers that run on all cores or on a GPU, written as plain [`oxsolve_kernels`] kernels.
//!
//! They never print, exit or read a job file, and the backend is the [`Queue`] that you pass.
//!
//! - [`laplace`]: heat conduction and electrostatics, by multigrid or Jacobi sweeps.
//! - [`himeno`]: the Himeno benchmark's pressure solver.
//! - [`sparse`]: sparse linear systems, by CG, BiCGSTAB and GMRES, with algebraic multigrid.
//! - [`md`]: molecular dynamics of liquids, metals and polymers.
//! - [`pipeline`]: an array's round trip through a device, to measure overlap.

// The layers, lowest first. Each imports only earlier ones.
mod support;
mod text;
mod linalg;
mod matrix;
mod precond;
mod krylov;
mod system;
pub mod sparse;
pub mod laplace;
pub mod himeno;
pub mod pipeline;
pub mod md;

pub use oxsolve_kernels::comm;
pub use oxsolve_kernels::{Choice, Outcome, Progress, Queue, Real, Report, Schedule, Stop};
pub use support::{Data, Error, Result, Values, is_narrow};
pub use text::PlainText;
