//! The text formats: tells which one a source has, and turns its entries into a matrix or vectors.

use super::Header;
use super::assemble::{Assembler, dense_columns};
use super::boeing::{self, Boeing};
use super::layout::{Layout, Sink, Symmetry};
use super::market::{self, BANNER, Market};
use crate::text::{Parsed, Source, on_line, quote, reserve};
use ndarray::{Array2, ShapeBuilder};

/// A file whose header has been read.
enum Opened<B> {
    Market(Market),
    Boeing(B),
}

fn open(source: &mut Source) -> Parsed<Opened<Boeing>> {
    if let Some(problem) = foreign(source.ahead()) {
        return Err(problem.into());
    }
    let (line, first) = source.filled_line()?.ok_or("the file is blank; export it again")?;
    if let Some(banner) = market::banner(&first) {
        return Market::open(source, banner).map(Opened::Market);
    }
    let start = quote(&first);
    Boeing::open(source, first)?.map(Opened::Boeing).ok_or_else(|| {
        let problem = format!(
            "banner missing: the file starts with {start}, and has no Harwell-Boeing header either; \
             start it with a line such as {BANNER}"
        );
        on_line(line, problem)
    })
}

/// Runs `scan` if the file is too short for what it declares. That must fail, and it says what is really there.
fn check_length(source: &mut Source, least_bytes: u64, scan: impl FnOnce(&mut Source) -> Parsed<()>) -> Parsed<()> {
    if least_bytes <= source.most_bytes() {
        return Ok(());
    }
    scan(source)?;
    Err("the file grew while it was read; wait until it is complete".into())
}

fn check_market_length(source: &mut Source, file: &Market) -> Parsed<()> {
    check_length(source, file.least_bytes(), |source| file.read(source, 1, |_| Ok(())))
}

fn open_matrix(source: &mut Source) -> Parsed<(Layout, Opened<boeing::Matrix>)> {
    match open(source)? {
        Opened::Market(file) => {
            file.layout.check_rows()?;
            check_market_length(source, &file)?;
            Ok((file.layout, Opened::Market(file)))
        }
        Opened::Boeing(Boeing { matrix, .. }) => {
            let file = matrix.ok_or("this Rutherford-Boeing file holds vectors, not a matrix; name the matrix file")?;
            file.layout.check_rows()?;
            check_length(source, file.least_bytes(), |source| file.read(source, |_| Ok(())))?;
            Ok((file.layout, Opened::Boeing(file)))
        }
    }
}

pub(super) fn header(source: &mut Source) -> Parsed<Header> {
    let (layout, file) = open_matrix(source)?;
    let has_rhs = matches!(&file, Opened::Boeing(file) if file.has_rhs());
    let dense = matches!(file, Opened::Market(file) if file.is_array());
    Ok(layout.header(if dense { layout.positions() } else { layout.most_entries() }, has_rhs))
}

/// Puts a matrix's entries in the sink that `open` makes.
pub(super) fn matrix<S: Sink>(source: &mut Source, threads: usize, open: impl Fn(Layout) -> S) -> Parsed<S> {
    match open_matrix(source)? {
        (layout, Opened::Market(file)) => market_matrix(source, &file, threads, !file.is_array(), open(layout)),
        (layout, Opened::Boeing(file)) => boeing_matrix(source, &file, open(layout)),
    }
}

/// Reads the header of a matrix, and gives it if each of the lines that follow can be read by itself.
pub(super) fn open_coordinates(source: &mut Source) -> Parsed<Option<Market>> {
    Ok(if let Opened::Market(file) = open_matrix(source)?.1 {
        Some(file).filter(|file| !file.is_array())
    } else {
        None
    })
}

fn boeing_matrix<S: Sink>(source: &mut Source, file: &boeing::Matrix, mut sink: S) -> Parsed<S> {
    file.read(source, |entry| sink.extend(&[entry]))?;
    source.finish().map(|()| sink)
}

fn market_matrix<S: Sink>(
    source: &mut Source,
    file: &Market,
    threads: usize,
    keep_zeros: bool,
    mut sink: S,
) -> Parsed<S> {
    file.read(source, threads, |entries| {
        if !keep_zeros {
            entries.retain(|entry| entry.value != 0.0);
        }
        sink.extend(entries)
    })?;
    Ok(sink)
}

/// Vectors, and the matrix that comes before them.
struct Carried(Option<boeing::Matrix>, boeing::Vectors);

impl Carried {
    fn read(&self, source: &mut Source, take: impl FnMut(f64) -> Parsed<()>) -> Parsed<()> {
        if let Some(matrix) = &self.0 {
            matrix.read(source, |_| Ok(()))?;
        }
        self.1.read(source, take)?;
        source.finish()
    }
}

enum Vectors {
    Market(Market),
    Carried(Carried),
    Columns(boeing::Matrix),
}

/// An archive keeps a sparse b as a Boeing matrix. Outside one, such a file is more likely A, named by mistake.
fn open_vectors(source: &mut Source, in_archive: bool) -> Parsed<(Layout, Vectors)> {
    match open(source)? {
        Opened::Market(file) => {
            check_market_length(source, &file)?;
            Ok((file.layout, Vectors::Market(file)))
        }
        Opened::Boeing(Boeing { matrix: Some(file), .. }) if in_archive && !file.has_rhs() => {
            Ok((file.layout, Vectors::Columns(file)))
        }
        Opened::Boeing(Boeing { matrix, vectors }) => {
            let file = Carried(matrix, vectors?);
            check_length(source, file.1.layout.listed, |source| file.read(source, |_| Ok(())))?;
            Ok((file.1.layout, Vectors::Carried(file)))
        }
    }
}

pub(super) fn vectors_header(source: &mut Source, in_archive: bool) -> Parsed<Header> {
    open_vectors(source, in_archive).map(|(layout, _)| layout.header(layout.positions(), false))
}

pub(super) fn vectors(source: &mut Source, in_archive: bool, threads: usize) -> Parsed<Array2<f64>> {
    let (layout, file) = open_vectors(source, in_archive)?;
    layout.check_dense()?;
    let (mut values, count) = (Vec::new(), layout.positions());
    let dense = |assembler: Assembler| dense_columns(&assembler.finish(threads)?);
    match file {
        Vectors::Carried(file) => {
            file.read(source, |value| reserve(&mut values, 1, count).map(|()| values.push(value)))?
        }
        Vectors::Market(file) if file.is_array() && layout.symmetry == Symmetry::General => {
            file.read(source, threads, |entries| {
                reserve(&mut values, entries.len(), count)?;
                values.extend(entries.iter().map(|entry| entry.value));
                Ok(())
            })?;
        }
        // With no columns, the rows are backed by nothing at all.
        Vectors::Market(file) if count == 0 => file.read(source, threads, |_| Ok(()))?,
        Vectors::Columns(file) if count == 0 => file.read(source, |_| Ok(()))?,
        Vectors::Market(file) => return dense(market_matrix(source, &file, threads, true, Assembler::new(layout))?),
        Vectors::Columns(file) => return dense(boeing_matrix(source, &file, Assembler::new(layout))?),
    }
    let shape = (layout.rows as usize, layout.columns as usize);
    Ok(Array2::from_shape_vec(shape.f(), values).expect("the count was checked"))
}

/// Names the other things that matrices come in.
fn foreign(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            "this is a NumPy .npy file; write the matrix with `scipy.sparse.save_npz`"
        }
        [0x89, b'H', b'D', b'F', ..] => "this is an HDF5 file; write the matrix with `scipy.sparse.save_npz`",
        _ if start.starts_with(b"# Created by Octave") || start.starts_with(b"Octave-1-") => {
            "this is Octave's own format; save it again with `save -v7`"
        }
        [b'%', 0, ..] | [0, b'%', ..] => {
            "this is UTF-16 without its byte order mark; save it as UTF-8, as with `Set-Content -Encoding utf8` in PowerShell"
        }
        [0, 0, ..] | [_, 0, 0, ..] => {
            "this is binary data in no format that is read; if it is a MATLAB v4 file, save it again with `save -v7`"
        }
        _ => return None,
    })
}
