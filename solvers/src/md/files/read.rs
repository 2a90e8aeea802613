//! Tells a file's format, and hands it to its reader.

use super::{Contents, Format, Options, data, xyz};
use crate::Result;
use crate::text::{Parsed, Source, first_line};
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
/// [`Error::File`](crate::Error::File), for a fault in the file, for a box or `options` that it contradicts, and for
/// physics that would be lost: dihedrals, charges, fixed atoms or other units.
pub fn read(path: impl AsRef<Path>, options: &Options) -> Result<Contents> {
    let path = path.as_ref();
    let frame = match options.frame.unwrap_or(0) {
        frame @ 0.. => frame.unsigned_abs(),
        frame => scan(path, |source, format| {
            let frames = if format == Format::Xyz { xyz::count_frames(source)? } else { 1 };
            frames.checked_add_signed(frame).ok_or_else(|| xyz::no_such_frame(frame, frames))
        })?,
    };
    scan(path, |source, format| {
        if let Some(lengths) = options.lengths
            && !lengths.iter().all(|length| length.is_finite() && *length > 0.0)
        {
            return Err(format!("`box` is {lengths:?}; give three positive, finite lengths"));
        }
        let mut contents = match (format, frame) {
            (Format::Xyz, _) => xyz::read(source, frame, options)?,
            (_, 0) => data::read(source, options)?,
            _ => return Err(format!("`frame` is {frame}, but a data file has only one frame; remove `frame`")),
        };
        source.finish()?;
        if contents.units != options.units {
            contents.remarks.push(format!("the file says that its units are `{}`", contents.units.name()));
        }
        Ok(contents)
    })
}

fn scan<T>(path: &Path, read: impl FnOnce(&mut Source, Format) -> Parsed<T>) -> Result<T> {
    Source::scan(path, |source| {
        let format = readable_format(path, source.ahead())?;
        read(source, format)
    })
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
