//! HDF5 files. Without the `hdf5` feature, a job that names one is refused as it is read.

#[cfg(not(feature = "hdf5"))]
mod absent;
#[cfg(feature = "hdf5")]
mod library;

#[cfg(not(feature = "hdf5"))]
pub use absent::{Array, File, lay_out, version};
#[cfg(feature = "hdf5")]
pub use library::{Array, File, lay_out, version};

use crate::error::{Refusal, not_built_in};
use crate::job::NamedFile;

/// The value of an attribute.
#[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
pub enum Attribute {
    Text(String),
    Count(u64),
    Number(f64),
    Numbers(Vec<f64>),
}

/// How a dataset's values are stored. All are little-endian.
#[derive(Clone, Copy)]
pub enum Element {
    F32,
    F64,
    U64,
}

/// A contiguous dataset, whose values are yet to be written.
#[cfg_attr(not(feature = "hdf5"), allow(dead_code))]
pub struct Dataset {
    pub name: String,
    pub element: Element,
    pub shape: Vec<usize>,
    pub attributes: Vec<(&'static str, Attribute)>,
}

/// Whether `file` is named as an HDF5 file.
pub fn is_named(file: &NamedFile) -> bool {
    matches!(file.extension().as_str(), "h5" | "hdf5" | "hdf")
}

/// Refuses `file` if this build cannot use HDF5.
pub fn require(file: &NamedFile) -> Result<(), Refusal> {
    if cfg!(feature = "hdf5") { Ok(()) } else { Err(file.refuse(not_built_in("HDF5", "hdf5"))) }
}
