//! The text at the start of a checkpoint, which vouches for every byte after it.
//!
//! It lies in HDF5's user block, which readers skip. So a damaged file is found before the library parses it, and
//! the library cannot be made to crash.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use oxsolve_kernels::comm::Communicator;

use crate::config::NamedFile;
use crate::util::Error;
use crate::util::checksum::shared_crc;

/// Raised whenever a checkpoint's contents change their meaning. Every earlier version must still open.
pub const FORMAT_VERSION: u64 = 1;
/// The smallest user block.
pub const BYTES: u64 = 512;
pub const TITLE: &str = "oxsolve checkpoint\n";
const PENDING: &str = "outputs pending\n";
const PIECE_BYTES: u64 = 1 << 20;

/// What a seal says.
#[derive(Clone, Copy, PartialEq)]
pub struct Seal {
    version: u64,
    /// Of the whole file.
    length: u64,
    /// Of all that follows the seal.
    pub crc: u32,
    /// Whether the run has ended, but has yet to write its outputs.
    pub is_pending: bool,
}

/// Seals a finished file, which all of `ranks` have open. They share the reading.
pub fn apply(file: &File, is_pending: bool, ranks: &dyn Communicator) -> io::Result<()> {
    let failed = |error: io::Error| Error::Failed(error.to_string());
    let seal = || -> Result<_, Error> {
        let length = ranks.broadcast(0, &[ranks.agree(file.metadata().map_err(failed))?.len()])?[0];
        Ok(Seal { version: FORMAT_VERSION, length, crc: crc_of(file, length, ranks, &failed)?, is_pending })
    };
    match seal() {
        Ok(seal) if ranks.rank() == 0 => file.write_all_at(&seal.to_bytes(), 0),
        Ok(_) | Err(Error::Elsewhere) => Ok(()),
        Err(error) => Err(io::Error::other(error)),
    }
}

/// Notes that the outputs are written. The seal is one sector, so no kill can tear the write.
pub fn clear_pending(file: &File) -> io::Result<()> {
    match Seal::read(file).map_err(io::Error::other)? {
        seal if seal.is_pending => file.write_all_at(&Seal { is_pending: false, ..seal }.to_bytes(), 0),
        _ => Ok(()),
    }
}

fn crc_of(
    file: &File,
    length: u64,
    ranks: &dyn Communicator,
    blame: &dyn Fn(io::Error) -> Error,
) -> Result<u32, Error> {
    let feed_pieces = |mine: Range<usize>, feed: &mut dyn FnMut(&[u8])| {
        let mut buffer = vec![0; PIECE_BYTES.min(length) as usize];
        mine.map(|piece| BYTES + piece as u64 * PIECE_BYTES).try_for_each(|start| {
            let piece = &mut buffer[..PIECE_BYTES.min(length - start) as usize];
            file.read_exact_at(piece, start).map(|()| feed(piece)).map_err(blame)
        })
    };
    shared_crc(ranks, length.saturating_sub(BYTES).div_ceil(PIECE_BYTES) as usize, feed_pieces)
}

impl Seal {
    fn to_bytes(self) -> Vec<u8> {
        let Self { version, length, crc, is_pending } = self;
        let pending = if is_pending { PENDING } else { "" };
        let mut bytes = format!("{TITLE}format {version}\nbytes {length}\ncrc32 {crc:08x}\n{pending}").into_bytes();
        bytes.resize(BYTES as usize, 0);
        bytes
    }

    /// Reads the seal, and checks the file's version and length. The error is a message for the user.
    pub fn read(file: &File) -> Result<Self, String> {
        let found = file.metadata().map_err(unreadable)?.len();
        let mut bytes = vec![0; found.min(BYTES) as usize];
        file.read_exact_at(&mut bytes, 0).map_err(unreadable)?;
        let text = String::from_utf8_lossy(&bytes);
        if !text.starts_with(TITLE) {
            return Err("is damaged, or is not an oxsolve checkpoint".into());
        }
        let field =
            |name: &str, radix| u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(name))?, radix).ok();
        let version = field("format ", 10).filter(|&version| version > 0);
        if let Some(version) = version.filter(|&version| version > FORMAT_VERSION) {
            return Err(format!("has format version {version}, so it is damaged or needs a newer oxsolve"));
        }
        let (length, crc, is_pending) = (field("bytes ", 10), field("crc32 ", 16), text.contains(PENDING));
        let seal = || Some(Self { version: version?, length: length?, crc: crc? as u32, is_pending });
        match seal().filter(|seal| seal.to_bytes() == bytes) {
            Some(seal) if seal.length == found => Ok(seal),
            Some(seal) => Err(format!("is damaged: it has {found} bytes, and was written with {}", seal.length)),
            None => Err("is damaged: its header has changed".into()),
        }
    }

    /// Whether the rest of the file is as it was written. The ranks share the reading.
    pub fn holds(self, file: &File, named: &NamedFile, ranks: &dyn Communicator) -> Result<bool, Error> {
        Ok(crc_of(file, self.length, ranks, &|error| named.refuse(unreadable(error)).into())? == self.crc)
    }
}

pub fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
