//! A file's text, plain or gzipped, as single lines or as blocks of whole lines.

use super::{Parsed, on_line};
use crate::Error;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr2, memrchr2};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// The most bytes in a block, and so in a line. A block and its entries stay in a core's cache.
pub(crate) const BLOCK: usize = 256 << 10;
const GZIP: &[u8] = b"\x1f\x8b";
/// The most that deflate can expand.
const GZIP_RATIO: u64 = 1032;
const CTRL_Z: u8 = 0x1a;

pub(crate) struct Source<'a> {
    reader: Box<dyn Read + Send + 'a>,
    gzipped: bool,
    file_bytes: u64,
    /// Text that was read, of which that from `start` on is yet to be handed out.
    held: Vec<u8>,
    start: usize,
    ended: bool,
    /// The number of the last line that [`Self::line`] gave.
    pub line: u64,
    /// The bytes of text up to that line's end.
    pub line_end: u64,
}

pub(crate) struct Line<'a> {
    pub number: u64,
    pub text: &'a [u8],
    /// False for a last line with no line end.
    pub closed: bool,
}

/// Why there is no next block.
pub(crate) enum Stopped {
    LongLine,
    Unreadable(String),
}

impl Stopped {
    pub fn problem(self, line: u64) -> String {
        match self {
            Self::Unreadable(problem) => problem,
            Self::LongLine => on_line(
                line,
                format!("the line reaches the limit of {} KiB; give a text file with short lines", BLOCK >> 10),
            ),
        }
    }
}

/// Opens a regular file, and gives its length.
pub(crate) fn open_file(path: &Path) -> Parsed<(File, u64)> {
    // Before opening, which blocks on a named pipe.
    let about = fs::metadata(path).map_err(unreadable)?;
    if about.is_dir() {
        return Err("this is a directory; name the file in it".into());
    } else if !about.is_file() {
        return Err("this is a pipe or a device, not a regular file; save its data to a file".into());
    }
    Ok((File::open(path).map_err(unreadable)?, about.len()))
}

/// What a file holds, and whether that was gzipped.
pub(crate) fn unpack<'a>(mut file: impl Read + Send + 'a) -> Parsed<(Box<dyn Read + Send + 'a>, bool)> {
    let mut magic = Vec::new();
    file.by_ref().take(2).read_to_end(&mut magic).map_err(unreadable)?;
    let (gzipped, whole) = (magic == GZIP, io::Cursor::new(magic).chain(file));
    Ok((if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) }, gzipped))
}

impl<'a> Source<'a> {
    /// Opens a file for `read`, and puts its path on any problem.
    pub fn scan<T>(path: &Path, read: impl FnOnce(&mut Source) -> Parsed<T>) -> crate::Result<T> {
        open_file(path)
            .and_then(|(file, bytes)| Source::scan_stream(file, bytes, read))
            .map_err(|problem| Error::File { path: path.to_owned(), problem })
    }

    /// Gives `read` the text of a `file` of so many `bytes`.
    pub(super) fn scan_stream<T>(
        file: impl Read + Send + 'a,
        bytes: u64,
        read: impl FnOnce(&mut Source) -> Parsed<T>,
    ) -> Parsed<T> {
        let (reader, gzipped) = unpack(file)?;
        let mut source = Self::new(reader, gzipped, bytes)?;
        read(&mut source).map_err(|problem| source.damage().unwrap_or(problem))
    }

    /// The next so many `bytes` of an archive.
    pub fn member(archive: impl Read + Send + 'a, bytes: u64) -> Parsed<Self> {
        Self::new(archive.take(bytes), false, bytes)
    }

    fn new(reader: impl Read + Send + 'a, gzipped: bool, file_bytes: u64) -> Parsed<Self> {
        // A byte-order mark is dropped, and UTF-16 becomes UTF-8. Any other bytes pass straight through.
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        let source = Self::of_text(decoded, gzipped, file_bytes)?;
        if let Some(problem) = packed(&source.held) {
            return Err(problem.into());
        }
        Ok(source)
    }

    /// Takes the bytes as they come, since they may be from the middle of a file.
    pub(super) fn of_text(reader: impl Read + Send + 'a, gzipped: bool, file_bytes: u64) -> Parsed<Self> {
        let reader = Box::new(reader);
        let mut source =
            Self { reader, gzipped, file_bytes, held: Vec::new(), start: 0, ended: false, line: 0, line_end: 0 };
        source.refill().map(|()| source)
    }

    /// Some of the text to come: at first a block of it, or all.
    pub fn ahead(&self) -> &[u8] {
        &self.held[self.start..]
    }

    /// No more text than this can come from the file.
    pub fn most_bytes(&self) -> u64 {
        self.file_bytes.saturating_mul(if self.gzipped { GZIP_RATIO } else { 1 })
    }

    /// A guess, to size the work by.
    pub fn likely_blocks(&self) -> usize {
        (self.file_bytes / BLOCK as u64 * if self.gzipped { 4 } else { 1 }) as usize + 1
    }

    /// The next line, without its end.
    pub fn line(&mut self) -> Parsed<Option<Line<'_>>> {
        let (length, taken) = loop {
            let rest = &self.held[self.start..];
            let (length, taken) = first_line(rest);
            // A line end at the very end may be half of a CRLF.
            if taken < rest.len() || self.ended {
                break (length, taken);
            } else if rest.len() >= BLOCK {
                return Err(Stopped::LongLine.problem(self.line + 1));
            }
            self.refill()?;
        };
        if taken == 0 {
            return Ok(None);
        }
        let text = &self.held[self.start..][..length];
        (self.start, self.line, self.line_end) = (self.start + taken, self.line + 1, self.line_end + taken as u64);
        Ok(Some(Line { number: self.line, text, closed: taken > length }))
    }

    /// The next line that is not blank, and its number.
    pub fn filled_line(&mut self) -> Parsed<Option<(u64, Vec<u8>)>> {
        self.line_unless(|_| false)
    }

    /// The next line that is neither blank nor a comment, and its number.
    pub fn line_unless(&mut self, is_comment: fn(&[u8]) -> bool) -> Parsed<Option<(u64, Vec<u8>)>> {
        while let Some(line) = self.line()? {
            if !line.text.trim_ascii().is_empty() && !is_comment(line.text) {
                return Ok(Some((line.number, line.text.to_vec())));
            }
        }
        Ok(None)
    }

    /// Replaces `block` with the next whole lines. It is left empty at the end of the file.
    pub fn block(&mut self, block: &mut Vec<u8>) -> Result<(), Stopped> {
        block.clear();
        block.extend_from_slice(&self.held[std::mem::take(&mut self.start)..]);
        self.held.clear();
        self.fill(block).map_err(Stopped::Unreadable)?;
        if !self.ended {
            let whole = block.strip_suffix(b"\r").unwrap_or(block);
            let cut = memrchr2(b'\n', b'\r', whole).ok_or(Stopped::LongLine)? + 1;
            self.held.extend_from_slice(&block[cut..]);
            block.truncate(cut);
        }
        Ok(())
    }

    /// Reads to the end of a gzip stream, where its checksum is.
    pub fn finish(&mut self) -> Parsed<()> {
        self.skip(u64::MAX)
    }

    /// Damaged gzip data often inflates to nonsense before it fails. Looks a little way on for that cause.
    fn damage(&mut self) -> Option<String> {
        self.skip(32 << 20).err()
    }

    fn skip(&mut self, bytes: u64) -> Parsed<()> {
        if self.gzipped && !std::mem::replace(&mut self.ended, true) {
            io::copy(&mut self.reader.by_ref().take(bytes), &mut io::sink()).map_err(damaged)?;
        }
        Ok(())
    }

    fn refill(&mut self) -> Parsed<()> {
        let mut held = std::mem::take(&mut self.held);
        held.drain(..std::mem::take(&mut self.start));
        self.fill(&mut held)?;
        self.held = held;
        Ok(())
    }

    /// Tops `text` up to a block.
    fn fill(&mut self, text: &mut Vec<u8>) -> Parsed<()> {
        if self.ended {
            return Ok(());
        }
        let wanted = BLOCK - text.len();
        text.reserve_exact(wanted);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(text);
        self.ended = read.is_err() || text.len() < BLOCK;
        read.map_err(if self.gzipped { damaged } else { unreadable })?;
        while self.ended && text.pop_if(|byte| *byte == CTRL_Z).is_some() {}
        Ok(())
    }
}

/// The length of the first line of `text`, without and with its LF, CRLF or CR.
pub(crate) fn first_line(text: &[u8]) -> (usize, usize) {
    match memchr2(b'\n', b'\r', text) {
        Some(end) => (end, end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 }),
        None => (text.len(), text.len()),
    }
}

pub(crate) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

fn damaged(error: io::Error) -> String {
    if error.raw_os_error().is_some() {
        return unreadable(error);
    }
    format!("the gzip data is cut short or corrupt ({error}); copy or download the file again")
}

pub(crate) fn is_tar(start: &[u8]) -> bool {
    matches!(start.get(257..265), Some(b"ustar\x0000" | b"ustar  \0"))
}

/// Names what holds no text, or holds it packed in a way that is not read.
pub(super) fn packed(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [] => "the file is empty; export or copy it again",
        _ if is_tar(start) => "this is a tar archive; unpack it with `tar xf` and name the file in it",
        [0x1f, 0x8b, ..] => "this was gzipped twice; unpack it once with `gunzip`",
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => "this is bzip2 data, and only gzip is read; unpack it with `bunzip2`",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "this is xz data, and only gzip is read; unpack it with `unxz`",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "this is zstd data, and only gzip is read; unpack it with `unzstd`",
        _ => return None,
    })
}
