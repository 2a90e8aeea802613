//! Turning launches into a GPU's kernels, for any vendor whose GPUs take CUDA's dialect of C++ or one like it.
//!
//! A [`Plan`] fuses launches into [`Node`]s, each with its source, its blocks and its parameter. A backend compiles and
//! launches those. What differs between vendors is in a [`Dialect`]. Threads must run in step in groups of 32.

mod arguments;
mod config;
mod depth;
mod known;
mod node;
mod passes;
mod plan;
mod planes;
mod source;
mod sweep;
mod tiled;
mod unrolled;
mod warps;

pub use node::{Node, Scratch};
#[cfg(feature = "cuda")]
pub(crate) use plan::MAX_BLOCKS;
pub(crate) use plan::unprinted_source;
pub use plan::{FaultRecord, Plan, decode_fault};
#[cfg(feature = "cuda")]
pub(crate) use source::OPERATIONS;
pub use source::{Dialect, Signature};
pub(crate) use sweep::SweepOnGpu;

/// The threads in a block, unless a schedule says otherwise.
const THREADS: usize = 256;
