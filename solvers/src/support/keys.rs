//! Bringing together what the ranks hold under the same key, with messages to only log₂ P of them.

use crate::Result;
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;
use std::collections::BTreeMap;

/// Gives each rank the items with one run of all keys, in no order. The keys must be spread evenly, as hashes are.
pub fn scatter_by_key<T: Pod>(ranks: &dyn Communicator, mut items: Vec<T>, key: impl Fn(&T) -> u64) -> Result<Vec<T>> {
    let (rank, size) = (ranks.rank(), ranks.size());
    let receiver = |item: &T| ((u128::from(key(item)) * size as u128) >> 64) as usize;
    // Each round halves the group within which a rank's items have their receivers.
    let mut group = 0..size;
    for _ in 0..size.next_power_of_two().ilog2() {
        let middle = group.start.midpoint(group.end);
        let (lower, upper) = (group.start..middle, middle..group.end);
        let (own, other) = if rank < middle { (lower, upper) } else { (upper, lower) };
        let leaving: Vec<_> = items.extract_if(.., |item| other.contains(&receiver(item))).collect();
        let list = (!leaving.is_empty()).then(|| (other.start + (rank - own.start) % other.len(), leaving));
        let arrivals = ranks.exchange_lists(&BTreeMap::from_iter(list))?;
        arrivals.into_values().for_each(|list| items.extend(list));
        group = own;
    }
    Ok(items)
}

/// Each of all ranks' `hashes` once, on some rank, with how often it occurs.
pub fn count_hashes(ranks: &dyn Communicator, mut hashes: Vec<u64>) -> Result<Vec<[u64; 2]>> {
    hashes.sort_unstable();
    let own = hashes.chunk_by(u64::eq).map(|same| [same[0], same.len() as u64]).collect();
    let mut all = scatter_by_key(ranks, own, |&[hash, _]: &[u64; 2]| hash)?;
    all.sort_unstable();
    Ok(all.chunk_by(|a, b| a[0] == b[0]).map(|same| [same[0][0], same.iter().map(|it| it[1]).sum()]).collect())
}
