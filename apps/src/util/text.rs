//! Text files as editors and spreadsheets save them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::util::memory::with_capacity;

/// A file's text with every line ending in `\n`, or nothing if it has over `most` bytes. Lack of memory is an error
/// like any other.
///
/// The file is UTF-8, unless a byte-order mark says UTF-16. Bytes that do not decode become U+FFFD. That is harmless
/// in a comment, which is where a legacy encoding usually shows, and the readers refuse it anywhere else.
pub fn read_at_most(path: &Path, most: u64) -> io::Result<Option<String>> {
    let file = File::open(path)?;
    let mut text = with_capacity(file.metadata()?.len().min(most) as usize)?;
    let mut bytes = file.take(most.saturating_add(1));
    let decoder = DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(&mut bytes);
    // The text can be longer than the file, and `read_to_end` may abort if it cannot grow.
    let mut pieces = BufReader::new(decoder);
    while let piece @ [_, ..] = pieces.fill_buf()? {
        let fault = "its decoded text needs more memory than is available; ask for more";
        text.try_reserve(piece.len()).map_err(|_| io::Error::new(ErrorKind::OutOfMemory, fault))?;
        text.extend_from_slice(piece);
        pieces.consume(pieces.buffer().len());
    }
    if text.contains(&b'\r') {
        end_lines_with_line_feeds(&mut text);
    }
    Ok((bytes.limit() > 0).then(|| String::from_utf8(text).expect("the decoder gives UTF-8")))
}

/// The same text for some whole lines of a UTF-8 file.
pub fn of_lines(mut bytes: Vec<u8>) -> String {
    if bytes.contains(&b'\r') {
        end_lines_with_line_feeds(&mut bytes);
    }
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// In place, since the text may take much of the memory.
fn end_lines_with_line_feeds(bytes: &mut Vec<u8>) {
    let (mut read, mut written) = (0, 0);
    while read < bytes.len() {
        let (byte, length) = match bytes[read..] {
            // Python's `csv` module writes this on Windows.
            [b'\r', b'\r', b'\n', ..] => (b'\n', 3),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [b'\r', ..] => (b'\n', 1),
            _ => (bytes[read], 1),
        };
        bytes[written] = byte;
        (read, written) = (read + length, written + 1);
    }
    bytes.truncate(written);
}
