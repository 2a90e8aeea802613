//! Sparse linear algebra on a device, in portable kernels: what set-up is made of.
//!
//! A [`Csr`] is one rank's matrix, and a [`DistributedCsr`] adds which columns belong to other ranks. Values are `f64`
//! whatever the precision of the solve. No result depends on the order in which points run, so each has the same bits
//! in every run, on any number of threads.

mod bisection;
mod columns;
mod csr;
mod distributed;
mod ordering;
mod partition;
mod product;
mod redistribute;
mod sharing;
mod sort;
mod transpose;
mod upload;
mod workers;

pub use columns::{Columns, Halo, element};
pub use csr::{Csr, NONE, find, offsets_from};
pub use distributed::{DistributedCsr, Entry};
pub use ordering::{is_poorly_numbered, local_order};
pub use partition::{ROW_WEIGHT, partitioned};
pub use product::ProductPattern;
pub use redistribute::Shuffle;
pub use upload::{HostRows, Uploader, entry_name};
pub use workers::Workers;
