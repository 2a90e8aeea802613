//! Plain text that ranks read between them, each a range of its bytes.

use super::{Parsed, Source, agreed, failed, open_file, packed, unreadable};
use oxsolve_kernels::Max;
use oxsolve_kernels::comm::Communicator;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
/// The bytes that are looked through at once for a line's end.
const PAGE: u64 = 4096;

/// A text file that can be read from any line on, since it is neither compressed nor UTF-16.
#[derive(Debug)]
pub struct PlainText {
    file: File,
    bytes: Range<u64>,
}

impl PlainText {
    /// Nothing, if the file is of another kind or cannot be read. A reader that starts at its top can say why.
    pub fn open(path: &Path) -> Option<Self> {
        let (file, length) = open_file(path).ok()?;
        let mut text = Self { file, bytes: 0..length };
        let start = text.read(0..length.min(PAGE)).ok()?;
        text.bytes.start = if start.starts_with(UTF8_MARK) { UTF8_MARK.len() as u64 } else { 0 };
        let is_utf16 = matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        (!is_utf16 && packed(&start).is_none()).then_some(text)
    }

    /// All of it but a byte-order mark.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// What lies in a range of the file.
    pub fn read(&self, bytes: Range<u64>) -> io::Result<Vec<u8>> {
        let (mut text, length) = (vec![], bytes.end.saturating_sub(bytes.start) as usize);
        text.try_reserve_exact(length)?;
        text.resize(length, 0);
        self.file.read_exact_at(&mut text, bytes.start).map(|()| text)
    }

    /// The end of the first run of line ends at or after a `place`, or else of the file. It never parts a CRLF.
    pub fn next_line(&self, mut place: u64) -> io::Result<u64> {
        let mut has_ended = false;
        while place < self.bytes.end {
            for byte in self.read(place..self.bytes.end.min(place + PAGE))? {
                let is_end = matches!(byte, b'\n' | b'\r');
                if has_ended && !is_end {
                    return Ok(place);
                }
                (has_ended, place) = (is_end, place + 1);
            }
        }
        Ok(self.bytes.end)
    }

    /// This rank's run of some whole `lines`, of which all ranks get about as many bytes, in their order.
    pub fn share(&self, lines: Range<u64>, ranks: &dyn Communicator) -> io::Result<Range<u64>> {
        let even = ranks.share_of(lines.end.saturating_sub(lines.start) as usize);
        let cut = |offset: usize| match offset {
            0 => Ok(lines.start),
            _ => self.next_line(lines.start + offset as u64).map(|start| start.min(lines.end)),
        };
        Ok(cut(even.start)?..cut(even.end)?)
    }

    /// Some whole `lines`, numbered from 1.
    pub(crate) fn source(&self, lines: Range<u64>) -> Parsed<Source<'_>> {
        let length = lines.end.saturating_sub(lines.start);
        Source::of_text(Stretch { file: &self.file, rest: lines }, false, length)
    }

    /// The same for this rank's [share](Self::share) of them.
    pub(crate) fn own_source(&self, lines: Range<u64>, ranks: &dyn Communicator) -> Parsed<Source<'_>> {
        self.source(self.share(lines, ranks).map_err(unreadable)?)
    }

    /// Where so many `rows` end that follow `start`, and that take about `guess` bytes. The ranks share the counting.
    pub(crate) fn end_of_rows(
        &self,
        mut start: u64,
        mut rows: usize,
        mut guess: u64,
        is_row: fn(&[u8]) -> bool,
        ranks: &dyn Communicator,
    ) -> Parsed<u64> {
        // This rank's rows within a window, up to the `last` of them, and where that ends.
        let count = |window: Range<u64>, last: usize| {
            let own = self.share(window, ranks).map_err(unreadable)?;
            let (mut source, mut found) = (self.source(own.clone())?, 0);
            while found < last
                && let Some(line) = source.line()?
            {
                found += usize::from(is_row(line.text));
            }
            Ok((found, own.start + source.line_end))
        };
        while start < self.bytes.end {
            let end = agreed(ranks, self.next_line(start.saturating_add(guess)).map_err(unreadable))?;
            let (found, _) = agreed(ranks, count(start..end, usize::MAX))?;
            let starts = ranks.starts(found).map_err(failed)?;
            if starts[ranks.size()] >= rows {
                let last = Some(rows.saturating_sub(starts[ranks.rank()])).filter(|last| (1..=found).contains(last));
                let own = agreed(ranks, last.map(|last| count(start..end, last)).transpose())?;
                return ranks.reduce::<Max<u64>>(own.map_or(start, |(_, end)| end)).map_err(failed);
            }
            (start, rows, guess) = (end, rows - starts[ranks.size()], guess.saturating_mul(2));
        }
        Err("the file ends before its last row".into())
    }
}

/// Reads a range of a file without moving its cursor, which other readers share.
struct Stretch<'a> {
    file: &'a File,
    rest: Range<u64>,
}

impl io::Read for Stretch<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let most = self.rest.end.saturating_sub(self.rest.start).min(room.len() as u64) as usize;
        self.file.read_at(&mut room[..most], self.rest.start).inspect(|&read| self.rest.start += read as u64)
    }
}
