//! Running launches on the host's cores: tiles, a pool of threads, and memory that suits both.

mod launches;
mod memory;
mod pass;
mod pool;
mod tiling;

pub use launches::Launches;
pub use memory::{allocate_alone, allocate_or_recycle};
pub use pool::{Pool, Tasks};
pub use tiling::Tiling;
