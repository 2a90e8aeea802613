//! Bringing together what the ranks hold under the same key, with messages to only log₂ P of them.

use crate::Result;
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;

/// Gives each rank the items with one run of all keys, in no order. The keys must be spread evenly, as hashes are.
pub fn scatter_by_key<T: Pod>(ranks: &dyn Communicator, items: Vec<T>, key: impl Fn(&T) -> u64) -> Result<Vec<T>> {
    Ok(ranks.route(items, |item| ((u128::from(key(item)) * ranks.size() as u128) >> 64) as usize)?)
}

/// Each of all ranks' `hashes` once, on some rank, with how often it occurs.
pub fn count_hashes(ranks: &dyn Communicator, mut hashes: Vec<u64>) -> Result<Vec<[u64; 2]>> {
    hashes.sort_unstable();
    let own = hashes.chunk_by(u64::eq).map(|same| [same[0], same.len() as u64]).collect();
    let mut all = scatter_by_key(ranks, own, |&[hash, _]: &[u64; 2]| hash)?;
    all.sort_unstable();
    Ok(all.chunk_by(|a, b| a[0] == b[0]).map(|same| [same[0][0], same.iter().map(|it| it[1]).sum()]).collect())
}
