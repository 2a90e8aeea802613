//! Which entries of a rank's rows are in the bulk.

use crate::Result;
use crate::linalg::{Csr, DistributedCsr};
use oxsolve_kernels::{Atomic, Buffer, Max, Row, Sum, kernel};

/// The bulk of a row is a run of its first entries: those in the rank's own columns, unless they are too many.
pub struct Split<'a> {
    pub a: &'a Csr,
    /// The rank's own columns.
    own: u32,
    pub longest: usize,
    /// Of each row's bulk.
    pub lengths: Buffer<u32>,
    pub entries: usize,
    pub has_long_rows: bool,
}

/// The entries that are not in the bulk.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    /// Those of long rows, in the rank's own columns.
    Long,
    /// Those in ghosts, which are numbered from zero.
    Remote,
}

#[kernel]
fn measure_bulk(
    length: &mut u32,
    columns: Row<u32>,
    own: u32,
    longest: usize,
    entries: &mut Sum<usize>,
    widest: &mut Max<usize>,
) {
    let mut local = columns.len();
    while local > 0 && columns[local - 1] >= own {
        local -= 1;
    }
    *length = if local <= longest { local as u32 } else { 0 };
    entries.add(*length as usize);
    widest.add(local);
}

#[kernel]
fn measure_rest(length: &mut usize, bulk: &u32, columns: Row<u32>, own: u32, is_remote: bool) {
    *length = 0;
    for at in *bulk as usize..columns.len() {
        *length += ((columns[at] >= own) == is_remote) as usize;
    }
}

#[kernel]
fn copy_rest(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    bulk: &u32,
    columns: Row<u32>,
    values: Row<f64>,
    own: u32,
    is_remote: bool,
) {
    let mut next = *start;
    for at in *bulk as usize..columns.len() {
        if (columns[at] >= own) == is_remote {
            to_columns.store(next, if is_remote { columns[at] - own } else { columns[at] });
            to_values.store(next, values[at]);
            next += 1;
        }
    }
}

impl<'a> Split<'a> {
    /// Rows with ghosts must be sorted. Those of more than `longest` other entries have no bulk.
    pub fn new(a: &'a DistributedCsr, longest: usize) -> Result<Self> {
        let (a, own, queue) = (&a.rows, a.columns.own.len() as u32, a.rows.queue());
        let (mut lengths, mut entries, mut widest) = (queue.zeros(a.rows())?, 0, 0);
        queue.launch(a.rows(), measure_bulk(&mut lengths, a.row_columns(), own, longest, &mut entries, &mut widest))?;
        Ok(Self { a, own, longest, lengths, entries, has_long_rows: widest > longest })
    }

    /// Nothing, if no row can have such entries.
    pub fn rest(&self, rest: Rest) -> Result<Option<Csr>> {
        let Self { a, own, ref lengths, .. } = *self;
        let (queue, rows, is_remote) = (a.queue(), a.rows(), rest == Rest::Remote);
        let width = if is_remote { a.width - own as usize } else { own as usize };
        if width == 0 || !is_remote && !self.has_long_rows {
            return Ok(None);
        }
        let part = Csr::build(
            queue,
            [rows, width],
            |to| Ok(queue.launch(rows, measure_rest(to, lengths, a.row_columns(), own, is_remote))?),
            |columns, values, starts| {
                let call = copy_rest(columns, values, starts, lengths, a.row_columns(), a.row_values(), own, is_remote);
                Ok(queue.launch(rows, call)?)
            },
        );
        part.map(Some)
    }
}
