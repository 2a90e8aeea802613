//! Making sure that all ranks read the same input, though each may have a copy of its own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use crc32fast::Hasher;
use oxsolve_kernels::And;
use oxsolve_kernels::comm::{Communicator, OneProcess};

use super::Source;
use super::source::unreadable;
use crate::config::NamedFile;
use crate::util::Error;

/// Refuses a `file` that differs between ranks. If it holds a field or vectors, their `source` compares the values, and
/// otherwise the bytes are compared. A file that all ranks share is not read, and each of several copies is read once.
pub fn require_same_copies(file: &NamedFile, source: Option<&Source>, ranks: &dyn Communicator) -> Result<(), Error> {
    let identity = identify(file, source).map_err(|error| Error::from(unreadable(file, error)));
    let identities = ranks.gather(ranks.agree(identity)?)?;
    if identities.iter().all(|identity| *identity == identities[0]) {
        return Ok(());
    }
    let checksum = || match source.filter(|source| !source.shape.is_empty()) {
        Some(source) => Ok([source.checksum(&OneProcess)?.into(), source.columns() as u64]),
        None => checksum_of_bytes(file).map_err(|error| Error::from(unreadable(file, error))),
    };
    let reads = !identities[..ranks.rank()].contains(&identities[ranks.rank()]);
    let mine = ranks.agree(reads.then(checksum).transpose())?;
    let all = ranks.gather_lists(mine.as_slice())?;
    let Some(rank) = all.iter().position(|theirs| !theirs.is_empty() && *theirs != all[0]) else { return Ok(()) };
    let cure = "copy it again, or keep it on a file system that all nodes share";
    let refusal = file.refuse(format_args!("ranks 0 and {rank} see different copies of it; {cure}"));
    ranks.agree(if ranks.rank() == 0 { Err(refusal.into()) } else { Ok(()) })
}

/// Whether all ranks see one `file`, and not copies of it.
pub(super) fn is_one_file(file: &NamedFile, ranks: &dyn Communicator) -> oxsolve_kernels::Result<bool> {
    let own = identify(file, None).ok();
    let first = ranks.broadcast(0, own.as_slice())?;
    ranks.reduce::<And>(own.is_some_and(|own| first == [own]))
}

/// What only the same file has. The device's number is left out, since each node gives a shared file system its own.
fn identify(file: &NamedFile, source: Option<&Source>) -> io::Result<[i64; 7]> {
    let about = fs::metadata(&file.path)?;
    let dataset = crc32fast::hash(source.and_then(|source| source.dataset.as_deref()).unwrap_or_default().as_bytes());
    let (inode, length) = (about.ino() as i64, about.len() as i64);
    Ok([inode, length, about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec(), dataset.into()])
}

/// With their number.
fn checksum_of_bytes(file: &NamedFile) -> io::Result<[u64; 2]> {
    let (mut reader, mut crc, mut length) =
        (BufReader::with_capacity(1 << 20, File::open(&file.path)?), Hasher::new(), 0);
    while let block @ [_, ..] = reader.fill_buf()? {
        let taken = block.len();
        crc.update(block);
        reader.consume(taken);
        length += taken as u64;
    }
    Ok([crc.finalize().into(), length])
}
