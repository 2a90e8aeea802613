//! UTF-16 text, read as UTF-8.

use std::io::{self, Read};

const PIECE: u64 = 64 << 10;
const HIGH_SURROGATES: std::ops::Range<u16> = 0xd800..0xdc00;

/// Gives U+FFFD for what is not UTF-16.
pub(super) struct Utf16<R> {
    reader: R,
    unit: fn([u8; 2]) -> u16,
    /// Half a character, whose other half is in the next piece.
    carried: Option<u16>,
    decoded: io::Cursor<String>,
}

impl<R> Utf16<R> {
    pub fn new(reader: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { reader, unit, carried: None, decoded: io::Cursor::default() }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let mut bytes = Vec::new();
            let more = self.reader.by_ref().take(PIECE).read_to_end(&mut bytes)? as u64 == PIECE;
            let pairs = bytes.as_chunks().0.iter().copied();
            let mut units: Vec<u16> = self.carried.into_iter().chain(pairs.map(self.unit)).collect();
            self.carried = units.pop_if(|last| more && HIGH_SURROGATES.contains(last));
            self.decoded = io::Cursor::new(String::from_utf16_lossy(&units));
        }
        self.decoded.read(buffer)
    }
}
