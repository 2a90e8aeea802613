//! From the user's rows on the host to a device.

use super::csr::Pattern;
use super::{Columns, Csr, DistributedCsr, Workers};
use crate::support::{Result, refuse, threads};
use oxsolve_kernels::{Pinned, Plain, Real, ViewMut};
use sprs::{CsMatViewI, SpIndex};
use std::ops::Range;

/// A thread converts this many bytes at a time, which stay in its cache until they are sent.
const CHUNK_BYTES: usize = 2 << 20;
/// The indices that a thread reads at a time.
const BLOCK: usize = 1 << 18;

/// A rank's rows as the user gave them, in CSR form, with the columns of the whole matrix.
#[derive(Clone, Copy)]
pub struct HostRows<'a, T, I, P> {
    offsets: &'a [P],
    columns: &'a [I],
    values: &'a [T],
    pub width: usize,
}

/// Uploads one matrix after another, all of the same pattern.
pub struct Uploader {
    workers: Workers,
    /// A hash of the pattern.
    fingerprint: u64,
    /// Its offsets and columns on the device, unless they have been [forgotten](Self::forget_pattern).
    pattern: Option<Pattern>,
    pub columns: Columns,
    /// Each thread has its own part, so some convert while the others' chunks cross the bus.
    staging: Pinned<u64>,
    threads: usize,
}

/// Names an entry for people, who count from one as the files do.
pub fn entry_name(row: usize, column: usize) -> String {
    format!("({}, {})", row + 1, column + 1)
}

impl<'a, T: Real, I: SpIndex, P: SpIndex> HostRows<'a, T, I, P> {
    /// Does `work` with the rows of a CSR or CSC `matrix`.
    pub fn of<R>(matrix: CsMatViewI<T, I, P>, work: impl FnOnce(HostRows<T, I, P>) -> R) -> R {
        let by_rows = matrix.is_csc().then(|| matrix.to_other_storage());
        let (offsets, columns, values) = by_rows.as_ref().map_or(matrix, |rows| rows.view()).into_raw_storage();
        work(HostRows { offsets, columns, values, width: matrix.cols() })
    }

    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The offsets of a slice of a matrix do not start at zero.
    fn offset(&self, row: usize) -> usize {
        self.offsets[row].index() - self.offsets[0].index()
    }

    /// Those of some consecutive `rows`.
    pub fn columns(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + 'a {
        self.columns[self.offset(rows.start)..self.offset(rows.end)].iter().map(|column| column.index())
    }

    pub fn values(&self, row: usize) -> &'a [T] {
        &self.values[self.offset(row)..self.offset(row + 1)]
    }

    fn fingerprint(&self, threads: usize) -> u64 {
        let offsets = hash(self.offsets, self.offsets[0].index(), threads);
        offsets.rotate_left(32) ^ hash(self.columns, 0, threads) ^ self.width as u64
    }
}

/// Of the `indices`, less `first`. Its terms do not wait for each other, so it runs at the speed of memory.
fn hash<I: SpIndex>(indices: &[I], first: usize, threads: usize) -> u64 {
    let of_block = |(block, indices): (usize, &[I])| {
        let term = |(place, index): (usize, &I)| {
            let bits = (((place as u64) << 32) ^ (index.index() - first) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            bits ^ (bits >> 29)
        };
        (block * BLOCK..).zip(indices).map(term).fold(0, u64::wrapping_add)
    };
    threads::map(threads, indices.chunks(BLOCK).enumerate().collect(), of_block).into_iter().fold(0, u64::wrapping_add)
}

impl Uploader {
    /// Copies the `rows` of a square matrix to the device, where they are sorted. If one rank is refused, all are.
    pub fn first<T: Real, I: SpIndex, P: SpIndex>(
        rows: HostRows<T, I, P>,
        workers: &Workers,
    ) -> Result<(Self, DistributedCsr)> {
        let starts = workers.ranks.starts(rows.count())?;
        let (height, width) = (starts[workers.ranks.size()], rows.width);
        workers.each(|| match width == height {
            true => Ok(()),
            false => refuse!("matrix", "it has {height} rows and {width} columns; only square systems are solved"),
        })?;
        let own = starts[workers.ranks.rank()]..starts[workers.ranks.rank() + 1];
        let searched = rows.columns.chunks(BLOCK).take_while(|_| !workers.is_alone()).collect();
        let ghosts = threads::map(workers.threads, searched, |columns: &[I]| {
            columns.iter().map(|column| column.index()).filter(|column| !own.contains(column)).collect::<Vec<_>>()
        });
        let columns = Columns::new(starts, ghosts.into_iter().flatten(), workers)?;
        let (words, chunk) = (rows.values.len() + rows.offsets.len(), CHUNK_BYTES / size_of::<u64>());
        // Pinning a chunk takes as long as sending several.
        let threads = workers.threads.min(words / (8 * chunk)).max(1);
        let staging = workers.each(|| Ok(workers.queue.pinned((threads * chunk).min(words))?))?;
        let fingerprint = rows.fingerprint(workers.threads);
        let mut uploader = Self { workers: workers.clone(), fingerprint, pattern: None, columns, staging, threads };
        uploader.upload(rows).map(|a| (uploader, a))
    }

    /// Saves the memory that makes the next upload one of values alone.
    pub fn forget_pattern(&mut self) {
        self.pattern = None;
    }

    /// The same for other `rows`, if they have the pattern of the first.
    pub fn upload_again<T: Real, I: SpIndex, P: SpIndex>(&mut self, rows: HostRows<T, I, P>) -> Result<DistributedCsr> {
        let cure = "keep the pattern, with zeros if need be, or set up anew";
        self.workers.each(|| {
            match rows.count() == self.columns.own.len() && rows.fingerprint(self.workers.threads) == self.fingerprint {
                true => Ok(()),
                false => refuse!("matrix", "its entries are not where they were; {cure}"),
            }
        })?;
        self.upload(rows)
    }

    fn upload<T: Real, I: SpIndex, P: SpIndex>(&mut self, rows: HostRows<T, I, P>) -> Result<DistributedCsr> {
        let (workers, columns) = (self.workers.clone(), self.columns.clone());
        let rows = workers.each(|| {
            let (offsets, indices) = self.pattern.take().map_or_else(|| self.upload_pattern(rows, &columns), Ok)?;
            self.pattern = Some((offsets.clone(), indices.clone()));
            let mut values = workers.queue.zeros(rows.values.len())?.named("matrix");
            if !self.stream(values.view_mut(), rows.values, |value| (value.as_f64(), value.is_finite()))? {
                let at = rows.values.iter().position(|value| !value.is_finite()).unwrap_or_default();
                let row = rows.offsets.partition_point(|offset| offset.index() - rows.offsets[0].index() <= at) - 1;
                let (entry, value) = (entry_name(columns.own.start + row, rows.columns[at].index()), rows.values[at]);
                refuse!("matrix", "entry {entry} is {value} in {}; make every value finite", T::NAME);
            }
            let rows = Csr { offsets, columns: indices, values: values.into(), width: columns.count() };
            if columns.ghosts.is_empty() { Ok(rows) } else { rows.sorted() }
        })?;
        Ok(DistributedCsr { rows, columns })
    }

    fn upload_pattern<T: Real, I: SpIndex, P: SpIndex>(
        &mut self,
        rows: HostRows<T, I, P>,
        numbering: &Columns,
    ) -> Result<Pattern> {
        let (queue, first) = (&self.workers.queue, rows.offsets[0].index());
        let (mut offsets, mut columns) =
            (queue.zeros(rows.offsets.len())?, queue.zeros(rows.columns.len())?.named("columns"));
        self.stream(offsets.view_mut(), rows.offsets, |offset| (offset.index() - first, true))?;
        match numbering.own.len() == numbering.total() {
            true => self.stream(columns.view_mut(), rows.columns, |column| (column.index() as u32, true)),
            false => {
                self.stream(columns.view_mut(), rows.columns, |column| (numbering.local(column.index()) as u32, true))
            }
        }?;
        Ok((offsets.into(), columns.into()))
    }

    /// Writes a vector as fast as a matrix, which the device's own copy from unpinned memory is not.
    pub fn write<E: Real>(&mut self, mut to: ViewMut<E, 1>, from: &[E]) -> Result<()> {
        if self.threads == 1 || to.len() != from.len() {
            Ok(to.write(from)?)
        } else {
            self.stream(to, from, |value| (value, true)).map(drop)
        }
    }

    /// Fills `to` with what `convert` makes of each element, and says whether that found them all valid.
    fn stream<S: Copy + Sync, E: Plain + bytemuck::Pod>(
        &mut self,
        mut to: ViewMut<E, 1>,
        from: &[S],
        convert: impl Fn(S) -> (E, bool) + Sync,
    ) -> Result<bool> {
        let (mut jobs, room) = (vec![], self.staging.len() / self.threads);
        for (from, room) in
            from.chunks(from.len().div_ceil(self.threads).max(1)).zip(self.staging.chunks_exact_mut(room))
        {
            let (part, rest) = to.split_at(0, from.len())?;
            jobs.push((part, from, bytemuck::cast_slice_mut::<_, E>(room)));
            to = rest;
        }
        let outcomes = threads::map(self.threads, jobs, |(mut part, from, room)| -> Result<bool> {
            let (mut is_valid, length) = (true, room.len());
            for (first, chunk) in (0..).step_by(length).zip(from.chunks(length)) {
                for (to, &from) in room.iter_mut().zip(chunk) {
                    let (converted, is_good) = convert(from);
                    (*to, is_valid) = (converted, is_valid & is_good);
                }
                part.view_mut().slice(first..first + chunk.len())?.write(&room[..chunk.len()])?;
            }
            Ok(is_valid)
        });
        outcomes.into_iter().try_fold(true, |all, is_valid| Ok(all & is_valid?))
    }
}
