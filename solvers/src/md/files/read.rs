//! Tells a file's format, and hands it to its reader.

use super::{Contents, Format, Options, data, xyz};
use crate::text::{Parsed, PlainText, Source, agreed, failed, first_line, relayed};
use crate::{Error, Result};
use bytemuck::Pod;
use oxsolve_kernels::comm::{Communicator, OneProcess};
use std::path::Path;

const DUMP: &str = "this is a LAMMPS dump, which lacks the masses and is not read; \
                    save the state with `write_data`, or convert a frame to extended XYZ";

/// Reads one frame of a LAMMPS data file or an XYZ file, plain or gzipped.
///
/// The extension, before any `.gz`, decides the format as in [`Format::of`]. Failing that, the content does.
///
/// # Cost
/// One pass up to the end of the frame, after another over the whole file if `options.frame` is negative. Gzip data
/// is always read to its checksum. Only that frame's atoms are held, and never the whole text.
///
/// # Errors
/// [`Error::File`], for a fault in the file, for a box or `options` that it contradicts, and for
/// physics that would be lost: dihedrals, charges, fixed atoms or other units.
pub fn read(path: impl AsRef<Path>, options: &Options) -> Result<Contents> {
    read_share(path, options, &OneProcess)
}

/// Reads what [`read`] would, but of the atoms only this rank's even run, by rising id. Every rank calls it, with the
/// same file and options. [`Share::new`](crate::md::Share::new) takes the configuration.
///
/// # Cost
/// Of a plain file, each rank parses one range of the bytes of the atoms and of their velocities. Rank zero alone passes
/// over earlier frames. A gzipped or UTF-16 file can only be read from its start, so rank zero does that and passes it
/// on, and every rank parses it all. Either way a rank holds only its share of the atoms, but all bonds and angles.
///
/// # Errors
/// Those of [`read`], on every rank.
pub fn read_share(path: impl AsRef<Path>, options: &Options, ranks: &dyn Communicator) -> Result<Contents> {
    let path = path.as_ref();
    let read = || {
        let frame = frame_number(path, options, ranks)?;
        let shared = (ranks.size() > 1).then(|| by_ranges(path, frame, options, ranks).ok()).flatten();
        // Only a reader that starts at the top knows which fault is the first, and on which line.
        shared.map_or_else(|| from_the_top(path, frame, options, ranks), Ok)
    };
    let mut contents = read().map_err(|problem| Error::File { path: path.to_owned(), problem })?;
    if contents.units != options.units {
        contents.remarks.push(format!("the file says that its units are `{}`", contents.units.name()));
    }
    Ok(contents)
}

/// That of the wanted frame, counted from the first.
fn frame_number(path: &Path, options: &Options, ranks: &dyn Communicator) -> Parsed<u64> {
    match options.frame.unwrap_or(0) {
        frame @ 0.. => Ok(frame.unsigned_abs()),
        frame => scan_on_first_rank(path, ranks, |source, format| {
            let frames = if format == Format::Xyz { xyz::count_frames(source)? } else { 1 };
            frames.checked_add_signed(frame).ok_or_else(|| xyz::no_such_frame(frame, frames))
        }),
    }
}

fn by_ranges(path: &Path, frame: u64, options: &Options, ranks: &dyn Communicator) -> Parsed<Contents> {
    let text = agreed(ranks, PlainText::open(path).ok_or_else(|| "it is not plain text".into()))?;
    let [is_xyz, bytes_before, lines_before] = scan_on_first_rank(path, ranks, |source, format| {
        check_options(format, frame, options)?;
        xyz::skip_frames(source, frame)?;
        Ok([u64::from(format == Format::Xyz), source.line_end, source.line])
    })?;
    if is_xyz == 0 {
        return data::Reader::of_share(&text, options, ranks)?.finish(options, ranks);
    }
    xyz::Reader::of_share(&text, xyz::Place { frame, bytes_before, lines_before }, options, ranks)?
        .finish(options, ranks)
}

/// Every rank parses every row, and keeps a share of them.
fn from_the_top(path: &Path, frame: u64, options: &Options, ranks: &dyn Communicator) -> Parsed<Contents> {
    enum Rows {
        Data(Box<data::Reader>),
        Xyz(Box<xyz::Reader>),
    }
    let rows = relayed(path, ranks, |source| {
        let format = readable_format(path, source.ahead())?;
        check_options(format, frame, options)?;
        let rows = match format {
            Format::Xyz => Rows::Xyz(xyz::Reader::of_all(source, frame, options, ranks)?.into()),
            _ => Rows::Data(data::Reader::of_all(source, options, ranks)?.into()),
        };
        source.finish().map(|()| rows)
    });
    match rows? {
        Rows::Data(reader) => reader.finish(options, ranks),
        Rows::Xyz(reader) => reader.finish(options, ranks),
    }
}

fn check_options(format: Format, frame: u64, options: &Options) -> Parsed<()> {
    if let Some(lengths) = options.lengths
        && !lengths.iter().all(|length| length.is_finite() && *length > 0.0)
    {
        Err(format!("`box` is {lengths:?}; give three positive, finite lengths"))
    } else if format != Format::Xyz && frame > 0 {
        Err(format!("`frame` is {frame}, but a data file has only one frame; remove `frame`"))
    } else {
        Ok(())
    }
}

/// Gives every rank what rank zero finds in the file.
fn scan_on_first_rank<T: Pod>(
    path: &Path,
    ranks: &dyn Communicator,
    find: impl FnOnce(&mut Source, Format) -> Parsed<T>,
) -> Parsed<T> {
    let read = |source: &mut Source| readable_format(path, source.ahead()).and_then(|format| find(source, format));
    let found = agreed(ranks, (ranks.rank() == 0).then(|| relayed(path, &OneProcess, read)).transpose())?;
    Ok(ranks.broadcast(0, found.as_slice()).map_err(failed)?[0])
}

fn readable_format(path: &Path, start: &[u8]) -> Parsed<Format> {
    let gzip_name = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let named = if gzip_name { path.file_stem().and_then(Format::of) } else { Format::of(path) };
    let text = start.trim_ascii_start();
    if named == Some(Format::Dump) || text.starts_with(b"ITEM:") {
        Err(DUMP.into())
    } else if start.starts_with(b"LammpS RestartT") {
        Err("this is a LAMMPS restart file; convert it with `lmp -restart2data`".into())
    } else if start.starts_with(b"PK\x03\x04") {
        Err("this is a zip archive; `unzip` it, and name the file in it".into())
    } else if start.iter().take(1024).any(|&byte| byte == 0) {
        Err("this is binary data, or UTF-16 without its byte order mark; give a data or XYZ file in UTF-8".into())
    } else {
        let counts_atoms = xyz::atom_count(&text[..first_line(text).0]).is_ok();
        Ok(named.unwrap_or(if counts_atoms { Format::Xyz } else { Format::Data }))
    }
}
