//! Runs of binary numbers, and the limit on what a compressed file may unpack to.

use super::element::Element;
use crate::text::{Parsed, reserve, unreadable};
use oxsolve_kernels::Bytes;
use std::fmt::Display;
use std::io::{self, Read};

/// Any file may unpack to this much, since constant values pack a thousandfold.
const ALWAYS_ALLOWED: u64 = 512 << 20;
/// Indices and text pack far less than this.
const MAX_RATIO: u64 = 256;
/// The values that are converted at a time.
const BATCH: u64 = 4096;

/// The most that a file of `file_bytes` may unpack to.
pub(super) fn most_unpacked(file_bytes: u64) -> u64 {
    file_bytes.saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED)
}

/// Refuses a size as soon as it is declared, before anything is unpacked.
pub(super) fn check_unpacked(bytes: u128, file_bytes: u64) -> Parsed<()> {
    let most = most_unpacked(file_bytes).into();
    if bytes <= most {
        return Ok(());
    }
    let (bytes, file, most) = (Bytes(bytes), Bytes(file_bytes.into()), Bytes(most));
    Err(format!(
        "it declares {bytes} of data, but a file of {file} may unpack to {most} at most; \
         copy it again if it is damaged, or store it uncompressed"
    ))
}

pub(super) fn damaged(cause: impl Display) -> String {
    format!("the file is cut short or damaged: {cause}; copy it again, or write it again")
}

pub(super) fn failed(error: io::Error) -> String {
    match error.kind() {
        _ if error.raw_os_error().is_some() => unreadable(error),
        io::ErrorKind::UnexpectedEof => damaged("its data ends too soon"),
        // A library's message may quote the file.
        _ => damaged(error.to_string().chars().take(100).flat_map(char::escape_debug).collect::<String>()),
    }
}

pub(super) fn skip(reader: impl Read, bytes: u64) -> Parsed<()> {
    let skipped = io::copy(&mut reader.take(bytes), &mut io::sink()).map_err(failed)?;
    if skipped == bytes { Ok(()) } else { Err(failed(io::ErrorKind::UnexpectedEof.into())) }
}

/// Numbers of one type that are yet to be read. Memory follows those that are found, not the `count`.
pub(super) struct Run<R> {
    pub reader: R,
    pub element: Element,
    pub count: u64,
}

impl<R: Read> Run<R> {
    pub fn for_each(mut self, mut take: impl FnMut(f64) -> Parsed<()>) -> Parsed<()> {
        let batch = self.count.min(BATCH) as usize;
        let (mut bytes, mut values) = (vec![0; batch * self.element.bytes], vec![0.0; batch]);
        for done in (0..self.count).step_by(BATCH as usize) {
            let count = (self.count - done).min(BATCH) as usize;
            self.reader.read_exact(&mut bytes[..count * self.element.bytes]).map_err(failed)?;
            (self.element.decode)(&bytes, &mut values[..count]);
            values[..count].iter().try_for_each(|&value| take(value))?;
        }
        Ok(())
    }

    pub fn collect<T>(self, convert: impl Fn(f64) -> Parsed<T>) -> Parsed<Vec<T>> {
        let (mut items, count) = (Vec::new(), self.count);
        self.for_each(|value| {
            reserve(&mut items, 1, count)?;
            convert(value).map(|item| items.push(item))
        })?;
        Ok(items)
    }
}

/// A size, a count or a pointer. Those of any real file are exact in `f64`.
pub(super) fn natural(value: f64) -> Parsed<u64> {
    if value as u64 as f64 == value {
        Ok(value as u64)
    } else {
        Err(damaged(format!("a size or an index is {value:?}")))
    }
}

pub(super) fn index(value: f64) -> Parsed<u32> {
    u32::try_from(natural(value)?).map_err(|_| damaged(format!("an index is {value:e}")))
}
