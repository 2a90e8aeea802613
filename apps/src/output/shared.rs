//! One file whose arrays many ranks write.
//!
//! Rank zero writes all else under a temporary name, and leaves room for the arrays. Each rank then writes one long run of
//! each, and syncs. Only when all have does the file get its name, so it is whole or absent whichever rank fails.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ndarray::{CowArray, Dimension};
use oxsolve_kernels::Or;
use oxsolve_kernels::comm::{Communicator, OneProcess};

use super::solution::Part;
use crate::config::Precision;
use crate::formats::Destination;
use crate::util::Error;

/// Rank zero writes fewer values alone, sooner than the others could open the file.
const LEAST_SHARED: usize = 1 << 20;
/// The file systems on which writers of disjoint ranges cannot undo each other's, by the magic numbers of `statfs`.
/// NFS is not among them: its clients write back whole pages.
const COHERENT: [u32; 11] = [
    0x0BD0_0BD0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00C3_6400, // CephFS
    0xAAD7_AAEA, // PanFS
    0x0000_EF53, // ext2 to ext4
    0x5846_5342, // XFS
    0x9123_683E, // Btrfs
    0x2FC1_2FC1, // ZFS
    0x0102_1994, // tmpfs
    0x794C_7630, // OverlayFS
];

/// Takes consecutive values of an array, after the index of the first in C order.
pub type Place<'a> = &'a mut dyn FnMut(usize, &[f64]);
/// Takes the ranks, the array's shape and the number of writers.
type Deal<'a> = Box<dyn FnOnce(&dyn Communicator, &[usize], usize, Place) -> Result<(), Error> + 'a>;

/// The values of an array, wherever they lie.
pub struct Stream<'a> {
    pub(super) precision: Precision,
    deal: Deal<'a>,
}

impl<'a> Stream<'a> {
    /// Values that `deal` hands out in blocks, on as many of the first ranks as it is told. Every rank calls it, or none.
    pub fn new(precision: Precision, deal: impl FnOnce(usize, Place) -> Result<(), Error> + 'a) -> Self {
        Self { precision, deal: Box::new(|_, _, writers, place| deal(writers, place)) }
    }
}

impl<'a> From<Part<'a>> for Stream<'a> {
    fn from(part: Part<'a>) -> Self {
        let precision = part.precision;
        Self { precision, deal: Box::new(move |ranks, shape, writers, place| part.deal(ranks, shape, writers, place)) }
    }
}

/// An array on its way into a file.
pub struct NamedArray<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Stream<'a>,
}

impl<'a> NamedArray<'a> {
    /// One that is on rank zero's host.
    pub fn on_host<D: Dimension>(name: &str, values: impl Into<CowArray<'a, f64, D>>) -> Self {
        let values = values.into().into_dyn();
        let shape = values.shape().to_vec();
        let deal: Deal = Box::new(move |ranks, _, _, place| {
            let values = values.as_standard_layout();
            let blocks = values.as_slice().expect("it is in C order").chunks(1 << 16).filter(|_| ranks.rank() == 0);
            (0..).step_by(1 << 16).zip(blocks).for_each(|(first, block)| place(first, block));
            Ok(())
        });
        Self { name: name.into(), shape, values: Stream { precision: Precision::F64, deal } }
    }
}

/// Writes a file that holds `arrays`, unless rank zero has no destination. Every rank calls it, and learns of any failure
/// to write, which is the inner error.
///
/// `lay_out` writes the rest of the file on rank zero, and returns where each array belongs. `seal` runs last, on every
/// rank that has written, with a communicator of those.
pub fn write_arrays(
    to: Option<&Destination>,
    ranks: &dyn Communicator,
    arrays: Vec<NamedArray>,
    lay_out: impl FnOnce(&Path, &File) -> io::Result<Vec<u64>>,
    seal: impl FnOnce(&File, &dyn Communicator) -> io::Result<()>,
) -> Result<io::Result<()>, Error> {
    let begun = match on_all(ranks, to.map(|to| to.begin(lay_out)).transpose())? {
        Ok(begun) => begun,
        Err(error) => return Ok(Err(error)),
    };
    let offsets = ranks.broadcast(0, begun.as_ref().map_or(&[][..], |(_, offsets)| offsets))?;
    let begun = begun.map(|(temporary, _)| temporary.into_parts());
    let is_large = arrays.iter().map(|array| array.shape.iter().product::<usize>()).sum::<usize>() > LEAST_SHARED;
    let shared = open_on_all(ranks, begun.as_ref().filter(|_| is_large && ranks.size() > 1).map(|(_, path)| &**path))?;
    let (file, writers): (_, &dyn Communicator) = match &shared {
        Some(shared) => (Some(shared), ranks),
        None => (begun.as_ref().map(|(file, _)| file), &OneProcess),
    };

    let mut written = Ok(());
    for (NamedArray { shape, values: Stream { precision, deal }, .. }, start) in arrays.into_iter().zip(offsets) {
        deal(ranks, &shape, writers.size(), &mut |first, values| {
            if let (Some(file), Ok(())) = (file, &written) {
                written = file.write_all_at(&precision.encode(values), start + (first * precision.bytes()) as u64);
            }
        })?;
    }
    let mut outcome = on_all(ranks, written.and_then(|()| shared.as_ref().map_or(Ok(()), File::sync_data)))?;
    if outcome.is_ok() {
        outcome = on_all(ranks, file.map_or(Ok(()), |file| seal(file, writers)))?;
    }
    let install = |()| to.zip(begun).map_or(Ok(()), |(to, (file, path))| to.install(&file, path));
    on_all(ranks, outcome.and_then(install))
}

/// Makes a failure on any rank one on all.
fn on_all<T>(ranks: &dyn Communicator, mine: io::Result<T>) -> Result<io::Result<T>, Error> {
    Ok(match ranks.first_text(mine.as_ref().err().map(io::Error::to_string).as_deref())? {
        None => mine,
        Some((0, cause)) => Err(io::Error::other(cause)),
        Some((rank, cause)) => Err(io::Error::other(format!("{cause}, on rank {rank}"))),
    })
}

/// Opens rank zero's file at `path` on every rank, if there is one and all can safely write it at once.
fn open_on_all(ranks: &dyn Communicator, path: Option<&Path>) -> Result<Option<File>, Error> {
    let path = ranks.broadcast(0, path.map_or(&[][..], |path| path.as_os_str().as_bytes()))?;
    if path.is_empty() {
        return Ok(None);
    }
    // The name is random, so a rank that finds it has found the same file.
    let file = OpenOptions::new().read(true).write(true).open(OsStr::from_bytes(&path)).ok();
    let file = file.filter(|file| rustix::fs::fstatfs(file).is_ok_and(|disk| COHERENT.contains(&(disk.f_type as u32))));
    let is_lacking = ranks.reduce::<Or>(file.is_none())?;
    Ok(file.filter(|_| !is_lacking))
}
