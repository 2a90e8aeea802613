//! The data elements of a MAT-file: each is a tag with a type and a size, and then data padded to 8 bytes.

use crate::matrix::files::element::Element;
use crate::matrix::files::raw::{Run, check_unpacked, damaged, failed, natural, skip};
use crate::text::Parsed;
use flate2::read::ZlibDecoder;
use std::fs::File;
use std::io::{self, Read, Take};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// Of an element that describes an array, such as its name or the names of its fields.
const MAX_DESCRIPTION_BYTES: u64 = 1 << 16;

#[derive(Clone)]
pub(super) struct MatFile {
    pub file: Arc<File>,
    pub bytes: u64,
    pub big_endian: bool,
}

/// Reads from a position of its own, so that several variables can be open.
struct Cursor(Arc<File>, u64);

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&read| self.1 += read as u64)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tag {
    kind: u32,
    pub bytes: u64,
}

/// The elements of one variable.
pub(super) struct Stream {
    reader: Take<Box<dyn Read>>,
    file: MatFile,
    compressed: bool,
    /// What is left of the reader's limit where the next tag starts.
    next_tag: u64,
}

impl Stream {
    /// Enters the variable that starts `at` a byte of the file. Also gives where the next one starts.
    pub fn of_variable(file: &MatFile, at: u64) -> Parsed<(Self, u64)> {
        let mut cursor = Cursor(file.file.clone(), at);
        let mut tag = read_tag(&mut cursor, file.big_endian)?.0;
        let (end, compressed) = (at + 8 + tag.bytes, tag.kind == COMPRESSED);
        if end > file.bytes {
            return Err(damaged(format!("it has {} bytes, but a variable ends at byte {end}", file.bytes)));
        }
        let mut reader: Box<dyn Read> = Box::new(cursor.take(tag.bytes));
        if compressed {
            reader = Box::new(ZlibDecoder::new(reader));
            tag = read_tag(&mut reader, file.big_endian)?.0;
        }
        if tag.kind != MATRIX {
            return Err(damaged(format!("no variable starts at byte {at}")));
        }
        Ok((Self { reader: reader.take(tag.bytes), file: file.clone(), compressed, next_tag: tag.bytes }, end))
    }

    /// Refuses a variable that unpacks to too much, or whose so many `values` would.
    pub fn check_size(&self, values: u64) -> Parsed<()> {
        check_unpacked((u128::from(values) * 8).max(self.reader.limit().into()), self.file.bytes)
    }

    /// Passes over what is left of the last element, and reads the next one's tag.
    pub fn tag(&mut self) -> Parsed<Tag> {
        let unread = self.reader.limit().saturating_sub(self.next_tag);
        skip(&mut self.reader, unread)?;
        let (tag, room) = read_tag(&mut self.reader, self.file.big_endian)?;
        if tag.bytes > room.min(self.reader.limit()) {
            return Err(damaged(format!("an element of {} bytes does not fit in its variable", tag.bytes)));
        }
        self.next_tag = self.reader.limit().saturating_sub(room);
        Ok(tag)
    }

    /// Moves into the next element, which is an array. False if that is empty, and so has no description.
    pub fn enter(&mut self) -> Parsed<bool> {
        let tag = self.tag()?;
        self.next_tag = self.reader.limit();
        if tag.kind == MATRIX { Ok(tag.bytes > 0) } else { Err(damaged("a field of a struct is no array")) }
    }

    /// The numbers of the element whose `tag` was read last.
    pub fn numbers(&mut self, tag: Tag) -> Parsed<Run<impl Read>> {
        let element = self.element(tag)?;
        let count = tag.bytes / element.bytes as u64;
        self.check_size(count)?;
        Ok(Run { reader: &mut self.reader, element, count })
    }

    /// The next element, which is short, as whole numbers. The size of the variable does not matter yet.
    pub fn description(&mut self) -> Parsed<Vec<u64>> {
        let tag = self.tag()?;
        if tag.bytes > MAX_DESCRIPTION_BYTES {
            return Err(damaged(format!("a name or a shape has {} bytes", tag.bytes)));
        }
        let element = self.element(tag)?;
        Run { reader: &mut self.reader, element, count: tag.bytes / element.bytes as u64 }.collect(natural)
    }

    fn element(&self, tag: Tag) -> Parsed<Element> {
        let kind = match tag.kind {
            1 => "i1",
            2 | 16 => "u1",
            3 => "i2",
            4 => "u2",
            5 => "i4",
            6 => "u4",
            7 => "f4",
            9 => "f8",
            12 => "i8",
            13 => "u8",
            other => return Err(damaged(format!("an element has the type {other}, which is no number"))),
        };
        Ok(Element::new(kind, self.file.big_endian).expect("it is known"))
    }

    /// Reads to the end of a compressed variable, where its checksum is.
    pub fn finish(mut self) -> Parsed<()> {
        if !self.compressed {
            return Ok(());
        }
        io::copy(&mut self.reader, &mut io::sink()).map_err(failed)?;
        // The declared size may leave out the last padding.
        let extra = io::copy(&mut self.reader.into_inner().take(8), &mut io::sink()).map_err(failed)?;
        if extra < 8 { Ok(()) } else { Err(damaged("a variable is longer than it declares")) }
    }
}

/// Also gives the room for the data. An element of up to 4 bytes has its type and size in one word, and that room.
fn read_tag(mut reader: impl Read, big_endian: bool) -> Parsed<(Tag, u64)> {
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map_err(failed)?;
        Parsed::Ok(if big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    };
    Ok(match word()? {
        kind @ ..=0xffff => word().map(u64::from).map(|bytes| (Tag { kind, bytes }, bytes.next_multiple_of(8)))?,
        both => (Tag { kind: both & 0xffff, bytes: (both >> 16).into() }, 4),
    })
}
