//! Tests that run the `oxsolve` binary as a user would.
//!
//! `OXSOLVE_BIN` names another binary to test. `OXSOLVE_REQUIRE_GPU=1` makes a missing GPU a
//! failure instead of a skip.

mod bad_jobs;
mod bench;
mod cg;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod contrast;
mod features;
mod field_files;
mod harness;
mod heat;
mod heat_in_time;
mod heat_problems;
mod himeno;
mod images;
mod interruptions;
mod job_forms;
mod laplace;
mod manual;
mod md;
mod mutation;
mod npy;
mod outputs;
mod pipeline;
mod profiling;
mod report;
mod reruns;
mod running;
