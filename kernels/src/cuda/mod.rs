//! The `cuda` backend, which loads the driver and NVRTC at run time.
//!
//! [`Queue::cuda`](crate::Queue::cuda) is all that most programs need. [`CudaKernel`] runs hand-written CUDA C, and a
//! [`Twin`] puts it in a kernel's place. [`Plan`] shows the CUDA C++ behind some launches, and [`compile`] compiles it,
//! which takes no GPU.

mod api;
mod backend;
mod cache;
mod copies;
mod devices;
mod driver;
mod foreign;
mod functions;
mod graph;
mod instances;
mod memory;
mod nvrtc;
mod shared;
mod target;
mod twin;

pub use crate::gpu::Plan;
pub(crate) use backend::Gpu;
pub(crate) use devices::{devices, has_gpu};
pub use driver::Grid;
pub use foreign::{Arguments, CudaKernel};
pub use nvrtc::{check, compile};
pub use shared::Source;
pub use twin::Twin;
