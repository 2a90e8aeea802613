//! Tells a file's format, and hands it to that format's reader.

use super::assemble::Assembler;
use super::binary::{Opened, Wanted};
use super::layout::{Layout, Sink};
use super::{Header, archive, matlab, npz, petsc, text};
use crate::text::{Parsed, Source, is_tar, open_file, unpack};
use crate::{Error, Result};
use ndarray::Array2;
use sprs::CsMatI;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// The size of the matrix that [`read_matrix`] would give, and whether right-hand sides come with it.
///
/// # Cost
/// Only headers are parsed. A tar archive has no index, so it is unpacked to its end.
///
/// # Errors
/// [`Error::File`] for a fault in a header. That includes far more rows than entries, and more entries
/// than the file has bytes for, in which case a text file is read on to count them.
pub fn read_header(path: impl AsRef<Path>) -> Result<Header> {
    let from_text = |source: &mut Source, _| text::header(source);
    let (header, has_rhs) = read(path.as_ref(), Wanted::Matrix, from_text, Opened::header)?;
    Ok(Header { has_rhs: has_rhs.unwrap_or(header.has_rhs), ..header })
}

/// Reads a matrix as CSR, with sorted columns and both triangles.
///
/// Duplicates are summed in file order, so every `threads` gives the same bits. Zeros are kept, except those of
/// dense arrays, blocks and diagonals. With `threads` of 0 or 1, no thread is started.
///
/// # Cost
/// One pass over the file, which is never held whole. At the peak, 16 to 29 bytes for each entry of both
/// triangles and 8 to 16 for each row.
///
/// # Errors
/// [`Error::File`], with the first faulty line, or else the first faulty position.
pub fn read_matrix(path: impl AsRef<Path>, threads: usize) -> Result<CsMatI<f64, u32, usize>> {
    let from_text = |source: &mut Source, _| text::matrix(source, threads, Assembler::new)?.finish(threads);
    Ok(read(path.as_ref(), Wanted::Matrix, from_text, |file| file.matrix(threads))?.0)
}

/// Puts a matrix's entries in the sink that `open` makes.
pub(super) fn read_entries<S: Sink>(path: &Path, threads: usize, open: impl Fn(Layout) -> S) -> Result<S> {
    let from_text = |source: &mut Source, _| text::matrix(source, threads, &open);
    Ok(read(path, Wanted::Matrix, from_text, |file| file.entries(&open))?.0)
}

/// The shape that [`read_vectors`] would give, at the cost of [`read_header`].
///
/// # Errors
/// [`Error::File`] for a fault in a header. Whether the result fits in memory is not checked.
pub fn read_vectors_header(path: impl AsRef<Path>) -> Result<Header> {
    Ok(read(path.as_ref(), Wanted::Vectors, text::vectors_header, |file| Ok(file.vectors_header()))?.0)
}

/// Reads vectors as the columns of a dense array, in column-major order: each is contiguous.
///
/// They are the right-hand sides that come with a matrix, or else the columns of what the file holds.
///
/// # Errors
/// [`Error::File`], as for [`read_matrix`], or where the array would not fit in memory.
pub fn read_vectors(path: impl AsRef<Path>, threads: usize) -> Result<Array2<f64>> {
    let from_text = |source: &mut Source, in_archive| text::vectors(source, in_archive, threads);
    Ok(read(path.as_ref(), Wanted::Vectors, from_text, |file| file.vectors(threads))?.0)
}

/// Whether a file whose first 512 bytes are `start` is a zip or tar archive, or a PETSc or MATLAB file.
pub fn is_binary(start: &[u8]) -> bool {
    !matches!(Format::of(start), Format::Text)
}

enum Format {
    Text,
    Archive,
    /// With what opens such a file of so many bytes.
    Binary(fn(File, u64, Wanted) -> Parsed<Opened>),
}

impl Format {
    fn of(start: &[u8]) -> Self {
        match start {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Binary(npz::open),
            _ if petsc::index_bytes(start).is_some() => Self::Binary(petsc::open),
            _ if matlab::is_start(start) => Self::Binary(matlab::open),
            _ if is_tar(start) => Self::Archive,
            _ => Self::Text,
        }
    }

    fn of_file(path: &Path) -> Parsed<Self> {
        let ((reader, gzipped), mut start) = (unpack(open_file(path)?.0)?, Vec::new());
        // The reader of the format meets the same fault, and words it.
        _ = reader.take(512).read_to_end(&mut start);
        match Self::of(&start) {
            Self::Binary(_) if gzipped => {
                Err("only text and tar archives are read gzipped; unpack it with `gunzip`".into())
            }
            format => Ok(format),
        }
    }
}

/// `from_text` is told whether its source lies in an archive. For an archive, the result says whether it has a b.
fn read<T>(
    path: &Path,
    wanted: Wanted,
    from_text: impl Fn(&mut Source, bool) -> Parsed<T>,
    from_binary: impl FnOnce(Opened) -> Parsed<T>,
) -> Result<(T, Option<bool>)> {
    let refusal = |problem| Error::File { path: path.to_owned(), problem };
    match Format::of_file(path).map_err(refusal)? {
        Format::Text => Source::scan(path, |source| Ok((from_text(source, false)?, None))),
        Format::Archive => {
            let (found, has_rhs) = archive::read(path, wanted, |source| from_text(source, true)).map_err(refusal)?;
            Ok((found, Some(has_rhs)))
        }
        Format::Binary(open) => {
            let opened = open_file(path).and_then(|(file, bytes)| open(file, bytes, wanted));
            Ok((opened.and_then(from_binary).map_err(refusal)?, None))
        }
    }
}
