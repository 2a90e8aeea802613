//! The `cuda` backend, which loads the driver and NVRTC at run time.
//!
//! [`Queue::cuda`](crate::Queue::cuda) is all that a program needs. The items here show the CUDA C++
//! behind some launches and compile it, which takes no GPU.

mod backend;
mod cache;
mod driver;
mod nvrtc;
mod plan;
mod schedule;
mod source;

pub(crate) use backend::Gpu;
pub(crate) use driver::devices;
pub use nvrtc::compile;
pub use plan::{FaultRecord, Node, Plan, Scratch, decode_fault};
pub use schedule::THREADS;
