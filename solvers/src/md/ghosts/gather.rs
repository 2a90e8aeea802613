//! Bringing what the ranks hold together.

use crate::support::{Result, sum_over_ranks};
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Plain, Table, kernel};
use std::collections::BTreeMap;

/// The most atoms that a rank takes at once.
const BLOCK: usize = 1 << 16;

#[kernel]
pub fn pick<T: Plain>(picked: &mut T, slot: &u32, all: Table<T>) {
    *picked = all[*slot as usize];
}

/// Downloads some elements of a buffer.
pub fn download<T: Plain + Default>(all: &Buffer<T>, slots: &[u32]) -> Result<Vec<T>> {
    let mut picked = vec![T::default(); slots.len()];
    all.queue().launch(slots.len(), pick::<T>(&mut picked, slots, all))?;
    Ok(picked)
}

/// Cuts every rank's items into blocks by rising id, and deals a run of those to each of the first `takers` ranks. `mine`
/// are ids with their slots, and `items` fetches those of some slots. `visit` gets a block, after the place of its first item.
pub fn in_order<T: Pod>(
    ranks: &dyn Communicator,
    takers: usize,
    mut mine: Vec<(u64, u32)>,
    items: impl Fn(&[u32]) -> Result<Vec<T>>,
    id: fn(&T) -> u64,
    visit: &mut dyn FnMut(usize, Vec<T>),
) -> Result<()> {
    mine.sort_unstable_by_key(|&(id, _)| id);
    let starts = block_starts(ranks, &mine)?;
    let turns = (starts.len() - 1).div_ceil(takers.clamp(1, ranks.size()));
    for turn in 0..turns {
        let runs = starts.windows(2).skip(turn).step_by(turns).map(|ends| &mine[ends[0]..ends[1]]);
        let mut block = items(&runs.clone().flatten().map(|&(_, slot)| slot).collect::<Vec<_>>())?;
        if ranks.size() > 1 {
            let mut rest = &block[..];
            let lists =
                runs.filter_map(|run| rest.split_off(..run.len())).enumerate().filter(|(_, list)| !list.is_empty());
            block = ranks.exchange_lists(&lists.collect::<BTreeMap<_, _>>())?.into_values().flatten().collect();
            block.sort_by_key(id);
        }
        if !block.is_empty() {
            visit((ranks.rank() * turns + turn) * BLOCK, block);
        }
    }
    Ok(())
}

/// Where each block starts among this rank's sorted ids, and where the last ends.
fn block_starts(ranks: &dyn Communicator, mine: &[(u64, u32)]) -> Result<Vec<usize>> {
    let mut totals = [[mine.len() as u64, mine.last().map_or(0, |&(id, _)| id)]];
    ranks.combine(&mut totals, |a, b| [a[0] + b[0], a[1].max(b[1])])?;
    let ([[count, last]], below) = (totals, |limit: u64| mine.partition_point(|&(id, _)| id < limit));
    // Each block's first id is bisected for. It is known at once if the ids have no gaps.
    let places = (0..count).step_by(BLOCK);
    let mut bounds: Vec<_> = places.clone().map(|place| [place + 1, place + 1 + last.saturating_sub(count)]).collect();
    while bounds.iter().any(|[low, high]| low < high) {
        let counts: Vec<_> = bounds.iter().map(|&[low, high]| below(low.midpoint(high)) as u64).collect();
        for ((bound, found), place) in bounds.iter_mut().zip(sum_over_ranks(ranks, &counts)?).zip(places.clone()) {
            let middle = bound[0].midpoint(bound[1]);
            *bound = if found < place { [middle + 1, bound[1]] } else { [bound[0], middle] };
        }
    }
    Ok(bounds.into_iter().map(|[first, _]| below(first)).chain([mine.len()]).collect())
}
