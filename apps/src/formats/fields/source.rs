//! A field that a job reads from a file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};

use ndarray::ArrayD;
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{And, Bytes, Region};
use oxsolve_solvers::Values;
use serde::Deserialize;

use super::copies::is_one_file;
use super::npy::NpyFile;
use super::rows::CsvFile;
use super::{FieldFile, Format, Storage, csv};
use crate::config::{Entry, NamedFile, Precision, ValueOr};
use crate::formats::hdf5;
use crate::formats::shape::{check_shape, in_three_axes};
use crate::util::checksum::shared_crc;
use crate::util::{Error, Refusal, text, words};

const BLOCK_POINTS: usize = 1 << 18;
/// A lone rank keeps a table in memory if it takes no more than this to open, since it is then parsed only once.
const SMALL_TABLE: Bytes = Bytes(64 << 20);
const LISTED_DATASETS: usize = 8;

/// How a job names a field: by a file's name, or as `{ file = "fields.h5", dataset = "/heat" }`.
pub type FieldEntry = ValueOr<SourceTable>;

/// The table form of a [`FieldEntry`].
#[derive(Deserialize)]
#[serde(expecting = "name the HDF5 file that holds the dataset")]
pub struct SourceTable {
    file: NamedFile,
    dataset: Option<Entry>,
}

/// Where a field is, and what it must be like. The file has not been opened.
#[derive(Clone, Debug)]
pub struct Source {
    pub file: NamedFile,
    pub(super) format: Format,
    /// The dataset of an HDF5 file, if the job names it.
    pub dataset: Option<String>,
    /// Otherwise, the names to look for.
    names: Vec<String>,
    /// Whether, failing those, the only dataset of the right shape will do.
    takes_any_name: bool,
    /// Whether it may hold NaN.
    has_gaps: bool,
    /// A sparse matrix has none.
    pub(super) shape: Vec<usize>,
    pub(super) precision: Precision,
    /// Whether the first of its several columns counts the rows.
    pub(super) counts_rows: bool,
}

impl Source {
    /// The field of `shape` that `entry` names. In an HDF5 file it is looked for under `names`.
    pub fn read(entry: &FieldEntry, names: &[&str], shape: &[usize], precision: Precision) -> Result<Self, Refusal> {
        Self::read_as(entry, names, shape, precision, Format::of)
    }

    pub(super) fn read_as(
        entry: &FieldEntry,
        names: &[&str],
        shape: &[usize],
        precision: Precision,
        format_of: fn(&NamedFile) -> Result<Format, Refusal>,
    ) -> Result<Self, Refusal> {
        let (file, dataset) = match entry {
            ValueOr::Value(name) => (name.file()?, None),
            ValueOr::Table(SourceTable { file, dataset }) => (file.clone(), dataset.as_ref()),
        };
        let format = format_of(&file)?;
        let dataset = dataset.map(|dataset| match (dataset.text(), format) {
            (Some(name), Format::Hdf5) => Ok(name.to_owned()),
            (None, _) => Err(dataset.expected("a dataset's path in quotes")),
            _ => Err(dataset.place.refuse("only an HDF5 file has datasets; remove this")),
        });
        Ok(Self {
            file,
            format,
            dataset: dataset.transpose()?,
            names: names.iter().map(|&name| name.into()).collect(),
            takes_any_name: true,
            has_gaps: false,
            shape: shape.into(),
            precision,
            counts_rows: false,
        })
    }

    /// Takes no dataset by its shape alone, since the file has several that only their names tell apart.
    pub fn by_name_only(self) -> Self {
        Self { takes_any_name: false, ..self }
    }

    /// Lets it hold NaN, as a result does in its void cells.
    pub fn with_gaps(self) -> Self {
        Self { has_gaps: true, ..self }
    }

    /// Opens the file, and checks its shape.
    pub fn open(&self) -> Result<FieldFile, Refusal> {
        let (file, shape) = (&self.file, &self.shape[..]);
        let (bytes, unreadable) = (length_of(file)?, |error| unreadable(file, error));
        let mut name = file.path.display().to_string();
        let storage = match self.format {
            Format::Npy => {
                let opened = File::open(&file.path).map_err(unreadable)?;
                NpyFile::open(opened, bytes, shape).map(Storage::Npy)
            }
            Format::Market => self.read_market().map(Storage::InMemory).map(Ok)?,
            Format::Csv | Format::Text if bytes > csv::size_limit(shape) => Err(format!(
                "{} is far too much text for a field of {}; check the name and the job's size",
                Bytes(bytes.into()),
                words::shape(shape)
            )),
            Format::Csv | Format::Text => {
                csv::read(&read_text(file)?, shape, &|value| self.check(value)).map(Storage::InMemory)
            }
            Format::Hdf5 => hdf5::File::open(&file.path).and_then(|opened| {
                let dataset = self.find_dataset(&opened)?;
                let quoted = format!("dataset `{}`", words::excerpt(&dataset));
                name += &format!(": {quoted}");
                opened.array(&dataset, shape).map(Storage::Hdf5).map_err(|fault| format!("{quoted}: {fault}"))
            }),
        };
        Ok(self.opened(name, storage.map_err(|fault| file.refuse(fault))?))
    }

    /// The same, but the ranks share the checking of a table, and leave it in its file. All call it, and fail together.
    pub fn open_on(&self, ranks: &dyn Communicator) -> Result<FieldFile, Refusal> {
        let (file, failed) = (&self.file, |error| self.file.refuse(error));
        if ranks.size() > 1 && !is_one_file(file, ranks).map_err(failed)? {
            // Copies may spell the same values differently, so a place in one means nothing in another.
            return agreed(ranks, self.open_on(&OneProcess));
        }
        let is_table = matches!(self.format, Format::Csv | Format::Text)
            && (1..=3).contains(&self.shape.len())
            && length_of(file).is_ok_and(|bytes| bytes <= csv::size_limit(&self.shape));
        let is_worth_it = ranks.size() > 1 || self.bytes_to_open() > SMALL_TABLE;
        if ranks.reduce::<And>(is_table && is_worth_it).map_err(failed)?
            && let Some(csv) =
                CsvFile::open(&file.path, &self.shape, &|value| self.check(value), ranks).map_err(failed)?
        {
            return Ok(self.opened(file.path.display().to_string(), Storage::Csv(csv)));
        }
        // Only a reader of the whole text knows which fault is the first, and one such reader is enough.
        let first = agreed(ranks, (ranks.rank() == 0).then(|| self.open()).transpose())?;
        agreed(ranks, first.map_or_else(|| self.open(), Ok))
    }

    fn opened(&self, name: String, storage: Storage) -> FieldFile {
        FieldFile { name, shape: self.shape.clone(), precision: self.precision, has_gaps: self.has_gaps, storage }
    }

    fn check(&self, value: f64) -> Result<(), String> {
        if self.has_gaps && value.is_nan() { Ok(()) } else { self.precision.check(value) }
    }

    /// The most memory that it takes to open: a table's text, and the values of a file that is not read in blocks.
    pub fn bytes_to_open(&self) -> Bytes {
        let values = Bytes::of::<f64>(self.shape.iter().product());
        match self.format {
            Format::Npy | Format::Hdf5 => Bytes(0),
            Format::Market => values,
            Format::Csv | Format::Text => Bytes(values.0 + u128::from(length_of(&self.file).unwrap_or(0))),
        }
    }

    /// What of that it keeps while it is open.
    pub fn bytes_while_open(&self) -> Bytes {
        self.bytes_to_open().min(Bytes::of::<f64>(self.shape.iter().product()))
    }

    /// Says which dataset is read, if it was chosen by its shape alone.
    pub fn remark(&self) -> Option<String> {
        let file = self.may_choose().then(|| hdf5::File::open(&self.file.path))?.ok()?;
        let dataset = self.find_dataset(&file).ok().filter(|name| !self.names.contains(name))?;
        let (key, path) = (&self.file.place.key, self.file.path.display());
        Some(format!("{key} is `{}`, the only dataset of its shape in {path}", words::excerpt(&dataset)))
    }

    /// Whether a dataset may be chosen by its shape alone.
    fn may_choose(&self) -> bool {
        self.format == Format::Hdf5 && self.takes_any_name && self.dataset.is_none()
    }

    fn find_dataset(&self, file: &hdf5::File) -> Result<String, String> {
        self.find_fitting(file, |shape| check_shape(shape, &self.shape).is_ok())
    }

    pub(super) fn find_fitting(&self, file: &hdf5::File, fits: impl Fn(&[usize]) -> bool) -> Result<String, String> {
        let wanted = self.dataset.as_ref().map_or(&self.names[..], std::slice::from_ref);
        if let Some(name) = wanted.iter().find(|name| file.has(name)) {
            return Ok(name.clone());
        }
        let (_, all) = file.contents();
        // One that cannot be opened may be the one that is meant.
        let may_fit = |shape: &Option<Vec<usize>>| shape.as_ref().is_none_or(|shape| fits(shape));
        let fitting: Vec<_> = all.iter().filter(|(_, shape)| may_fit(shape)).collect();
        if self.may_choose()
            && let (&[only], _) | ([], [only]) = (&fitting[..], &all[..])
        {
            return Ok(only.0.clone());
        }
        let listed = all.iter().map(|(name, shape)| match shape {
            Some(shape) => format!("{} {shape:?}", words::quoted(name)),
            None => format!("{} (unreadable)", words::quoted(name)),
        });
        let others = match all.len() {
            0 => "nor any other".into(),
            _ => format!("only {}", words::list_some(listed, LISTED_DATASETS)),
        };
        let example = "name one, as in { file = \"fields.h5\", dataset = \"/heat\" }";
        let cure = if self.takes_any_name { example } else { "add it" };
        let wanted = words::list(wanted.iter().map(|name| words::quoted(name)), "or");
        Err(format!("it has no dataset {wanted}, {others}; {cure}"))
    }

    /// The CRC-32 of the values as little-endian `f64` in C order, so that saving them again does not change it.
    pub fn checksum(&self, ranks: &dyn Communicator) -> Result<u32, Error> {
        if self.shape.is_empty() {
            return self.checksum_of_matrix(ranks);
        }
        let (blocks, skipped) =
            (|| Region::from(in_three_axes(&self.shape, 1)).chunks(BLOCK_POINTS), 3 - self.shape.len());
        let field = self.open_on(ranks)?;
        shared_crc(ranks, blocks().count(), |mine, feed| {
            for block in blocks().take(mine.end).skip(mine.start) {
                let mut values = ArrayD::zeros(&block.shape()[skipped..]);
                let read = field.read(&block.start()[skipped..], values.view_mut());
                read.map_err(|fault| self.file.place.refuse(fault))?;
                feed(&Precision::F64.encode(values.as_slice().expect("a new array is in C order")));
            }
            Ok(())
        })
    }
}

/// Gives every rank the refusal of the first that has one.
fn agreed<T>(ranks: &dyn Communicator, own: Result<T, Refusal>) -> Result<T, Refusal> {
    match ranks.first_text(own.as_ref().err().map(|Refusal(message)| message.as_str())) {
        Ok(None) => own,
        Ok(Some((0, message))) => Err(Refusal(message)),
        Ok(Some((rank, message))) => Err(Refusal(format!("{message} (rank {rank})"))),
        Err(error) => Err(Refusal(error.to_string())),
    }
}

/// The bytes of a regular file. It is asked before opening, which would wait for ever on a named pipe.
pub(super) fn length_of(file: &NamedFile) -> Result<u64, Refusal> {
    match fs::metadata(&file.path).map_err(|error| unreadable(file, error))? {
        metadata if metadata.is_file() => Ok(metadata.len()),
        _ => Err(file.refuse("is not a regular file; name one")),
    }
}

pub(super) fn read_text(file: &NamedFile) -> Result<String, Refusal> {
    text::read_at_most(&file.path, u64::MAX).map(Option::unwrap_or_default).map_err(|error| unreadable(file, error))
}

pub(super) fn unreadable(file: &NamedFile, error: io::Error) -> Refusal {
    if error.kind() == ErrorKind::OutOfMemory {
        return file.refuse(error);
    }
    file.refuse(format_args!(
        "cannot read it: {error}; paths in a job start from the job's folder, and those of --set from the working directory"
    ))
}
