//! A file that can only be read from its start: rank zero does that, and passes each block on to all ranks.

use super::{BLOCK, Parsed, Source, agreed, failed, open_file};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Or};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

struct Relay<'a> {
    ranks: &'a dyn Communicator,
    /// Rank zero's.
    file: Option<File>,
    block: Cursor<Vec<u8>>,
}

impl Relay<'_> {
    /// Moves on to the next block if any rank `wants` one, and says whether one did.
    fn advance(&mut self, wants: bool) -> io::Result<bool> {
        if !self.ranks.reduce::<Or>(wants).map_err(io::Error::other)? {
            return Ok(false);
        }
        let mut block = vec![];
        let read = self.file.as_ref().map_or(Ok(0), |file| file.take(BLOCK as u64).read_to_end(&mut block));
        self.block = Cursor::new(self.ranks.broadcast(0, &block).map_err(io::Error::other)?);
        // After a fault, the others find the file at its end.
        read.inspect_err(|_| self.file = None).map(|_| true)
    }
}

impl Read for Relay<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.advance(true)?;
        }
        self.block.read(room)
    }
}

/// Gives `read` the whole text on every rank, a block at a time. It must not communicate. All get the first rank's problem.
pub(crate) fn relayed<T>(
    path: &Path,
    ranks: &dyn Communicator,
    read: impl FnOnce(&mut Source) -> Parsed<T>,
) -> Parsed<T> {
    let (file, bytes) = agreed(ranks, (ranks.rank() == 0).then(|| open_file(path)).transpose())?.unzip();
    let bytes = ranks.reduce::<Max<u64>>(bytes.unwrap_or(0)).map_err(failed)?;
    let mut relay = Relay { ranks, file, block: Cursor::default() };
    let outcome = Source::scan_stream(&mut relay, bytes, read);
    // A rank that lacks memory stops before the others do.
    while relay.advance(false).map_err(failed)? {}
    agreed(ranks, outcome)
}
