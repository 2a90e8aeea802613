//! Fields in files.

mod cells;
mod copies;
pub mod csv;
pub mod npy;
mod rows;
mod source;
mod system;

use std::error::Error;

use ndarray::{ArrayD, ArrayViewMutD, Dimension};
use oxsolve_solvers::Values;

use crate::config::{NamedFile, Precision};
use crate::formats::hdf5;
use crate::util::Refusal;
pub use copies::require_same_copies;
use npy::NpyFile;
use rows::CsvFile;
pub use source::{FieldEntry, Source};
pub use system::MAX_COLUMNS;

/// A format of field files, which the extension picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Csv,
    Hdf5,
    /// Like CSV, with spaces between the numbers.
    Text,
    /// Matrix Market, or on reading, any of the formats of matrices.
    Market,
}

impl Format {
    /// The format of `file`.
    pub fn of(file: &NamedFile) -> Result<Self, Refusal> {
        match file.extension().as_str() {
            "npy" => Ok(Self::Npy),
            "csv" => Ok(Self::Csv),
            _ if hdf5::is_named(file) => hdf5::require(file).map(|()| Self::Hdf5),
            _ => Err(file.refuse("unknown format; use a .npy, .csv or .h5 file")),
        }
    }

    /// The format of a file for a linear system's vectors, which have more formats than fields do.
    pub fn of_vectors(file: &NamedFile) -> Result<Self, Refusal> {
        match file.extension().as_str() {
            "mtx" | "mm" => Ok(Self::Market),
            "txt" | "dat" => Ok(Self::Text),
            _ if hdf5::is_named(file) => Self::of(file),
            _ => Self::of(file).map_err(|_| file.refuse("unknown format; use a .npy, .mtx, .csv, .txt or .h5 file")),
        }
    }
}

enum Storage {
    Npy(NpyFile),
    Csv(CsvFile),
    Hdf5(hdf5::Array),
    InMemory(ArrayD<f64>),
}

/// Gives a message for the user if a value will not do.
type Check<'a> = &'a dyn Fn(f64) -> Result<(), String>;

/// An open input field of a known shape. Reading a value that is not finite is an error, but for NaN if it has gaps.
pub struct FieldFile {
    /// What messages call it.
    name: String,
    shape: Vec<usize>,
    precision: Precision,
    has_gaps: bool,
    storage: Storage,
}

impl FieldFile {
    /// A dataset of `file` that is open already. It may have gaps.
    pub fn of_dataset(array: hdf5::Array, file: &NamedFile, shape: Vec<usize>, precision: Precision) -> Self {
        Self { name: file.path.display().to_string(), shape, precision, has_gaps: true, storage: Storage::Hdf5(array) }
    }

    fn read_finite(&self, start: &[usize], mut block: ArrayViewMutD<f64>) -> Result<(), String> {
        match &self.storage {
            Storage::InMemory(array) => array.read(start, block.view_mut()).map_err(|error| error.to_string())?,
            Storage::Hdf5(array) => array.read(start, block.view_mut())?,
            Storage::Csv(csv) => {
                csv.read(start, block.view_mut()).map_err(|error| format!("cannot read it: {error}"))?
            }
            Storage::Npy(npy) => {
                npy.read(start, block.view_mut()).map_err(|error| format!("cannot read it: {error}"))?
            }
        }
        // Walking with indices is slow, so that waits until there is something to find.
        let is_gap = |value: &f64| self.has_gaps && value.is_nan();
        if block.iter().all(|value| self.precision.holds(*value) || is_gap(value)) {
            return Ok(());
        }
        block.indexed_iter().filter(|(_, value)| !is_gap(value)).try_for_each(|(offset, &value)| {
            self.precision.check(value).map_err(|fault| {
                let index: Vec<usize> = start.iter().zip(offset.slice()).map(|(a, b)| a + b).collect();
                format!("at index {index:?}: {fault}")
            })
        })
    }
}

impl Values for FieldFile {
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    fn read(&self, start: &[usize], block: ArrayViewMutD<'_, f64>) -> Result<(), Box<dyn Error + Send + Sync>> {
        self.read_finite(start, block).map_err(|fault| format!("{}: {fault}", self.name).into())
    }
}
