//! Sharing a matrix's rows among ranks.

use crate::linalg::ROW_WEIGHT;
use crate::support::{Result, refuse};
use bytemuck::Pod;
use oxsolve_kernels::Real;
use oxsolve_kernels::comm::Communicator;
use sprs::{CsMatI, CsMatViewI, SpIndex};
use std::collections::BTreeMap;
use std::ops::Range;

/// Consecutive rows of a CSR matrix for each of `ranks`, with about the same work: their nonzeros, and a few more
/// for each row. A rank may get none.
pub fn split_rows<T, I: SpIndex, P: SpIndex>(matrix: CsMatViewI<T, I, P>, ranks: usize) -> Vec<Range<usize>> {
    let (offsets, rows) = (matrix.indptr(), matrix.outer_dims());
    let offsets = offsets.raw_storage();
    let before = |row: usize| offsets[row].index() - offsets[0].index() + ROW_WEIGHT * row;
    shares(rows, before, before(rows), ranks)
}

/// Each rank's run of some `rows` of a matrix, given the work `before` each of them and the `total`.
fn shares(rows: usize, before: impl Fn(usize) -> usize, total: usize, ranks: usize) -> Vec<Range<usize>> {
    let mut row = 0;
    let share = |rank: usize| {
        let start = row;
        // A row goes to the rank in whose share its middle lies.
        while row < rows
            && (before(row) + before(row + 1)) as u128 * ranks as u128 <= 2 * total as u128 * (rank + 1) as u128
        {
            row += 1;
        }
        start..row
    };
    (0..ranks).map(share).collect()
}

/// Gives each rank its [share](split_rows) of the rows of rank zero's matrix, for [`Matrix::on_ranks`]. The others
/// pass `None`.
///
/// [`Matrix::on_ranks`]: super::Matrix::on_ranks
pub fn scatter<T: Real, I: SpIndex + Pod>(
    ranks: &dyn Communicator,
    whole: Option<CsMatI<T, I, usize>>,
) -> Result<CsMatI<T, I, usize>> {
    let whole = (ranks.rank() == 0).then(|| match whole {
        Some(whole) => Ok(whole.into_csr()),
        None => refuse!("matrix", "rank 0 has none to share out; give it the whole matrix"),
    });
    let whole = ranks.agree(whole.transpose())?;
    let width = ranks.broadcast(0, whole.as_ref().map(CsMatI::cols).as_slice())?[0];
    rebalanced(ranks, whole.unwrap_or_else(|| CsMatI::zero((0, width))))
}

/// Gives each rank its [share](split_rows) of a matrix, of which the ranks hold any runs of rows in their order.
pub(super) fn rebalanced<T: Real, I: SpIndex + Pod>(
    ranks: &dyn Communicator,
    own: CsMatI<T, I, usize>,
) -> Result<CsMatI<T, I, usize>> {
    if ranks.size() == 1 {
        return Ok(own);
    }
    let ((rows, width), (offsets, columns, values)) = (own.shape(), own.into_raw_storage());
    let entries_before = |row: usize| offsets[row] - offsets[0];
    let starts = ranks.starts(entries_before(rows) + ROW_WEIGHT * rows)?;
    let before = |row: usize| starts[ranks.rank()] + entries_before(row) + ROW_WEIGHT * row;
    let runs = shares(rows, before, starts[ranks.size()], ranks.size());
    let entries: Vec<_> = runs.iter().map(|run| entries_before(run.start)..entries_before(run.end)).collect();
    let lengths = moved(ranks, offsets.windows(2).map(|ends| ends[1] - ends[0]).collect(), &runs)?;
    let mut offsets = vec![0];
    lengths.into_iter().for_each(|length| offsets.push(offsets[offsets.len() - 1] + length));
    Ok(CsMatI::new(
        (offsets.len() - 1, width),
        offsets,
        moved(ranks, columns, &entries)?,
        moved(ranks, values, &entries)?,
    ))
}

/// Sends each rank its run of `values`, and joins those that come.
fn moved<T: Pod>(ranks: &dyn Communicator, values: Vec<T>, runs: &[Range<usize>]) -> Result<Vec<T>> {
    let lists = runs.iter().map(|run| &values[run.clone()]).enumerate().filter(|(_, list)| !list.is_empty());
    let arrived = ranks.exchange_lists(&lists.collect::<BTreeMap<_, _>>())?;
    drop(values);
    Ok(arrived.into_values().collect::<Vec<_>>().concat())
}
