//! Fields in files.

pub mod csv;
mod npy;
pub mod npy_header;

use std::error::Error;
use std::fs::{self, File};
use std::path::PathBuf;

use ndarray::{ArrayD, ArrayViewMutD, Dimension};
use oxsolve_kernels::Bytes;
use oxsolve_solvers::Values;

use crate::error::{Refusal, lacks};
use crate::job::NamedFile;
use crate::precision::Precision;
use crate::{text, words};
use npy::NpyFile;

/// A format of field files, which the extension picks.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    Npy,
    Csv,
}

impl Format {
    /// The format of `file`.
    pub fn of(file: &NamedFile) -> Result<Self, Refusal> {
        const CURE: &str = "use a .npy or .csv file";
        match file.extension().as_str() {
            "npy" => Ok(Self::Npy),
            "csv" => Ok(Self::Csv),
            _ if is_hdf5(file) => Err(file.refuse(lacks("HDF5 files", CURE))),
            _ => Err(file.refuse(format_args!("unknown format; {CURE}"))),
        }
    }
}

/// Whether `file` is named as an HDF5 file.
pub fn is_hdf5(file: &NamedFile) -> bool {
    matches!(file.extension().as_str(), "h5" | "hdf5" | "hdf")
}

enum Storage {
    OnDisk(NpyFile),
    InMemory(ArrayD<f64>),
}

/// An input field of a known shape. Reading a value that is not finite is an error.
pub struct FieldFile {
    path: PathBuf,
    shape: Vec<usize>,
    precision: Precision,
    storage: Storage,
}

impl FieldFile {
    /// Opens `file`, which must hold a field of `shape`.
    pub fn open(file: &NamedFile, shape: &[usize], precision: Precision) -> Result<Self, Refusal> {
        let format = Format::of(file)?;
        let unreadable = |error| {
            file.refuse(format_args!(
                "cannot read it: {error}; paths in a job start from the job's folder, and those \
                 of --set from the working directory"
            ))
        };
        // Asked before opening, which would wait for ever on a named pipe.
        let metadata = fs::metadata(&file.path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(file.refuse("is not a regular file; name one"));
        }
        let storage = match format {
            Format::Npy => {
                let opened = File::open(&file.path).map_err(unreadable)?;
                NpyFile::open(opened, metadata.len(), shape).map(Storage::OnDisk)
            }
            Format::Csv if metadata.len() > csv::size_limit(shape) => Err(format!(
                "{} is far too much text for a field of {}; check the name and the job's size",
                Bytes(metadata.len().into()),
                words::shape(shape)
            )),
            Format::Csv => {
                let text = text::decode(fs::read(&file.path).map_err(unreadable)?);
                csv::read(&text, shape, precision).map(Storage::InMemory)
            }
        };
        Ok(Self {
            storage: storage.map_err(|fault| file.refuse(fault))?,
            path: file.path.clone(),
            shape: shape.to_vec(),
            precision,
        })
    }

    fn read_finite(&self, start: &[usize], mut block: ArrayViewMutD<f64>) -> Result<(), String> {
        match &self.storage {
            Storage::InMemory(array) => array.read(start, block.view_mut()).map_err(|error| error.to_string())?,
            Storage::OnDisk(npy) => {
                npy.read(start, block.view_mut()).map_err(|error| format!("cannot read it: {error}"))?
            }
        }
        // Walking with indices is slow, so that waits until there is something to find.
        if block.iter().all(|&value| self.precision.holds(value)) {
            return Ok(());
        }
        block.indexed_iter().try_for_each(|(offset, &value)| {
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
        self.read_finite(start, block).map_err(|fault| format!("{}: {fault}", self.path.display()).into())
    }
}
