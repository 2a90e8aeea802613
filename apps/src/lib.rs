//! The oxsolve program: job files, the command line, a driver for each app, and result files.
//!
//! The modules are listed as layers: each imports only earlier ones.
//!
//! To call the solvers from Rust, use `oxsolve-solvers` instead.

mod util;
mod config;
mod formats;
mod model;
mod plot;
mod output;
mod checkpoint;
mod app;
mod apps;
mod report;
mod progress;
mod commands;
mod cli;

pub use cli::main;

/// The manual's examples run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guides/first-kernel.md")]
#[doc = include_str!("../../docs/guides/beyond-one-element.md")]
#[doc = include_str!("../../docs/guides/embedding.md")]
#[doc = include_str!("../../docs/guides/openacc.md")]
#[doc = include_str!("../../docs/kernels.md")]
#[doc = include_str!("../../docs/stencils.md")]
#[doc = include_str!("../../docs/passes.md")]
#[doc = include_str!("../../docs/data.md")]
#[doc = include_str!("../../docs/ranks.md")]
#[doc = include_str!("../../docs/laplace.md")]
#[doc = include_str!("../../docs/himeno.md")]
#[doc = include_str!("../../docs/sparse.md")]
#[doc = include_str!("../../docs/md.md")]
#[doc = include_str!("../../docs/forces.md")]
struct Manual;
