//! The files of a linear system, whose size the job does not give.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ndarray::{ArrayD, Axis};
use oxsolve_kernels::comm::Communicator;
use oxsolve_solvers::sparse::files::{self, npy::Header};

use super::source::{length_of, read_text, unreadable};
use super::{FieldEntry, Format, Source, csv};
use crate::config::{Entry, NamedFile, Precision, ValueOr};
use crate::formats::hdf5;
use crate::formats::shape::{check_shape, long_axes};
use crate::util::checksum::shared_crc;
use crate::util::{Error, Refusal, words};

/// Each has a record in the result and in every checkpoint.
pub const MAX_COLUMNS: usize = 1 << 16;
/// Stands for the rows of a table until they have been counted.
const ANY_ROWS: usize = usize::MAX;
/// A matrix file's extension, which for Harwell-Boeing and Rutherford-Boeing may be the matrix's type.
const MATRIX_EXTENSIONS: [&str; 17] = [
    "mtx", "mm", "gz", "tgz", "tar", "npz", "mat", "petsc", "hb", "rb", "rhs", "rua", "rsa", "rza", "rra", "pua", "psa",
];

impl Source {
    /// Reads the name of a sparse matrix's file, which is there.
    pub fn matrix(entry: &Entry) -> Result<Self, Refusal> {
        Self::read_as(&ValueOr::Value(entry.clone()), &[], &[], Precision::F64, |file| {
            length_of(file).map(|_| Format::Market)
        })
    }

    /// As [`read`](Self::read), for any number of vectors of so many `rows`. The file is opened to count them.
    pub fn vectors(entry: &FieldEntry, names: &[&str], rows: usize, precision: Precision) -> Result<Self, Refusal> {
        Self::read_as(entry, names, &[rows], precision, format_of_vectors)?.with_its_columns()
    }

    /// As [`read`](Self::read), for a table of any size. The file is opened to measure it.
    pub fn table(entry: &FieldEntry, names: &[&str]) -> Result<Self, Refusal> {
        let mut source = Self::read_as(entry, names, &[ANY_ROWS], Precision::F64, format_of_vectors)?;
        source.shape = source.shape_in_file()?.0;
        if source.shape.len() != 2 {
            let found = words::excerpt(&words::shape(&source.shape));
            return Err(source
                .file
                .refuse(format_args!("it holds {found} values; give a table, with a row for each node")));
        }
        Ok(source)
    }

    /// The right-hand sides that come with the matrix in this file.
    pub fn carried_vectors(&self, rows: usize, precision: Precision) -> Result<Self, Refusal> {
        let mut source = self.clone();
        (source.shape, source.precision) = (vec![rows], precision);
        source.with_its_columns()
    }

    fn with_its_columns(self) -> Result<Self, Refusal> {
        let (rows, (found, counts_rows)) = (self.shape[0], self.shape_in_file()?);
        let mut source = self;
        source.shape = match found[..] {
            ref found if long_axes(found).map(|axis| found[axis]).eq(long_axes(&[rows]).map(|_| rows)) => vec![rows],
            [length, columns @ 1..=MAX_COLUMNS] if length == rows => vec![rows, columns],
            ref found => {
                let cure = match found {
                    [length, _] if *length == rows => format!("give 1 to {MAX_COLUMNS} columns"),
                    [_, length] if *length == rows => "transpose it, so that each vector is a column".into(),
                    [length, ..] if *length == rows + 1 => "remove any row of labels".into(),
                    _ => "give a value for each row".into(),
                };
                let (found, rows) = (words::excerpt(&words::shape(found)), words::counted(rows as u64, "row"));
                let fault = format_args!("it holds {found} values, but the matrix has {rows}; {cure}");
                return Err(source.file.refuse(fault));
            }
        };
        source.counts_rows = counts_rows && source.columns() > 1;
        Ok(source)
    }

    /// How many vectors it holds.
    pub fn columns(&self) -> usize {
        self.shape.get(1).copied().unwrap_or(1)
    }

    /// Why its columns may not all be meant as vectors.
    pub fn doubt(&self) -> Option<String> {
        let doubt = "the first counts the rows; if it holds labels, remove it";
        let warning =
            || self.file.refuse(format_args!("its {} columns are taken as vectors, but {doubt}", self.columns()));
        self.counts_rows.then(|| warning().0)
    }

    /// With whether a table's first column counts its rows.
    fn shape_in_file(&self) -> Result<(Vec<usize>, bool), Refusal> {
        let (file, rows, mut counts_rows) = (&self.file, self.shape[0], false);
        let unreadable = |error| unreadable(file, error);
        let shape = match self.format {
            Format::Market => {
                let header = files::read_vectors_header(&file.path).map_err(|error| file.place.refuse(error))?;
                Ok(vec![header.rows, header.columns])
            }
            Format::Npy => Header::read(&mut File::open(&file.path).map_err(unreadable)?)
                .and_then(|header| header.element().map(|_| header.shape)),
            Format::Csv | Format::Text => csv::shape(&read_text(file)?, rows, self.precision).map(|(shape, counts)| {
                counts_rows = counts;
                shape.into()
            }),
            Format::Hdf5 => hdf5::File::open(&file.path).and_then(|opened| {
                let name =
                    self.find_fitting(&opened, |shape| shape.contains(&rows) || rows == ANY_ROWS && shape.len() == 2)?;
                opened.shape(&name).map_err(|fault| format!("dataset `{}`: {fault}", words::excerpt(&name)))
            }),
        };
        shape.map(|shape| (shape, counts_rows)).map_err(|fault| file.refuse(fault))
    }

    pub(super) fn read_market(&self) -> Result<ArrayD<f64>, Refusal> {
        let values = files::read_vectors(&self.file.path, 1).map_err(|error| self.file.place.refuse(error))?.into_dyn();
        check_shape(values.shape(), &self.shape).map_err(|fault| self.file.refuse(fault))?;
        let spare = Axis(usize::from(values.shape()[1] == 1));
        Ok(if self.shape.len() == 1 { values.remove_axis(spare) } else { values })
    }

    /// Of each row's length, columns and values, as little-endian words of 64 bits.
    pub(super) fn checksum_of_matrix(&self, ranks: &dyn Communicator) -> Result<u32, Error> {
        let own = files::read_share(&self.file.path, ranks, 1).map_err(|error| self.file.place.refuse(error))?;
        shared_crc(ranks, ranks.size(), |_, feed| {
            let mut words = vec![];
            for row in own.outer_iterator() {
                let entries = row.iter().flat_map(|(column, value)| [column as u64, value.to_bits()]);
                words.clear();
                words.extend([row.nnz() as u64].into_iter().chain(entries).map(u64::to_le_bytes));
                feed(words.as_flattened());
            }
            Ok(())
        })
    }
}

/// Text of any name is a plain table, unless it starts as a matrix file does. PETSc's have no usual extension.
fn format_of_vectors(file: &NamedFile) -> Result<Format, Refusal> {
    let (mut start, extension) = (vec![], file.extension());
    if hdf5::is_named(file) {
        hdf5::require(file)?;
    }
    length_of(file)?;
    let read = File::open(&file.path).and_then(|opened| opened.take(512).read_to_end(&mut start));
    read.map_err(|error| unreadable(file, error))?;
    // A spreadsheet is a zip archive too.
    let is_binary = extension != "xlsx" && files::is_binary(&start);
    let start = String::from_utf8_lossy(&start[..start.len().min(64)]).to_lowercase();
    let inner = Path::new(file.path.file_stem().unwrap_or_default()).extension().unwrap_or_default();
    let is_gzipped_table = extension == "gz" && ["txt", "csv", "dat", "npy"].iter().any(|plain| inner == *plain);
    let has_banner = start.contains("%matrixmarket");
    let starts_with_number = start.split_whitespace().next().is_some_and(|word| word.parse::<f64>().is_ok());
    match Format::of(file) {
        _ if is_gzipped_table => Err(file.refuse("only matrix formats are read gzipped; unpack it with gunzip")),
        _ if is_binary => Ok(Format::Market),
        _ if extension == "rhs" && starts_with_number => Ok(Format::Text),
        _ if has_banner || MATRIX_EXTENSIONS.contains(&extension.as_str()) => Ok(Format::Market),
        Ok(format) => Ok(format),
        Err(_) if matches!(extension.as_str(), "xlsx" | "bin") => Format::of_vectors(file),
        Err(_) => Ok(Format::Text),
    }
}
