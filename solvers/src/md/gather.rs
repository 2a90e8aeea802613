//! Bringing what the ranks hold together.

use crate::Result;
use bytemuck::{Pod, cast_slice, pod_read_unaligned};
use oxsolve_kernels::comm::Communicator;
use std::collections::BTreeMap;

/// About the most atoms that rank zero takes at once.
const BLOCK: usize = 1 << 16;

/// Each of `mine` added over the ranks, in their order.
pub fn sum_over_ranks<T: Pod + std::iter::Sum>(ranks: &dyn Communicator, mine: &[T]) -> Result<Vec<T>> {
    let all = ranks.all_gather_while(cast_slice(mine), &mut || ())?;
    let of_ranks =
        |at: usize| all.chunks_exact(size_of::<T>()).skip(at).step_by(mine.len()).map(pod_read_unaligned::<T>);
    Ok((0..mine.len()).map(|at| of_ranks(at).sum()).collect())
}

/// Hands `visit`, on rank zero, every rank's items by rising id, in blocks. `mine` are ids, each with the argument
/// of `item`.
pub fn in_order<T: Pod>(
    ranks: &dyn Communicator,
    mut mine: Vec<(u64, u32)>,
    item: impl Fn(usize) -> T,
    id: fn(&T) -> u64,
    visit: &mut dyn FnMut(Vec<T>),
) -> Result<()> {
    mine.sort_unstable_by_key(|&(id, _)| id);
    let (mut rest, each) = (&mine[..], (BLOCK / ranks.size()).max(256));
    loop {
        // Every id below the least that some rank must hold back is in this round.
        let end = ranks.gather(rest.get(each).map_or(u64::MAX, |&(id, _)| id))?.into_iter().min().unwrap_or(u64::MAX);
        let (now, later) = rest.split_at(rest.partition_point(|&(id, _)| id < end));
        let mut block: Vec<T> = now.iter().map(|&(_, at)| item(at as usize)).collect();
        if ranks.size() > 1 {
            block = ranks.exchange_lists(&BTreeMap::from([(0, block)]))?.into_values().flatten().collect();
            block.sort_by_key(id);
        }
        if !block.is_empty() {
            visit(block);
        }
        if end == u64::MAX {
            return Ok(());
        }
        rest = later;
    }
}
