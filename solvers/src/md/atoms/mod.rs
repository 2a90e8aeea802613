//! One rank's atoms on its device: their arrays, their order, and their links to each other.

mod decomposition;
#[cfg(target_arch = "x86_64")]
pub mod lanes;
mod links;
mod sort;
mod store;

pub use {decomposition::*, links::*, sort::*, store::*};
