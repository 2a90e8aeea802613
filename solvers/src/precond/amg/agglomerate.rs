//! Moving a coarse level to fewer ranks.
//!
//! A rank with few rows spends its time on messages, and cuts its aggregates short. So the first of each group of
//! consecutive ranks takes the rows of all. The rows keep their numbers, and the transfers' ghosts carry the vectors across.

use super::coarsen::Space;
use crate::Result;
use crate::linalg::{Columns, DistributedCsr, Workers};

/// The work on fewer rows takes less time than the messages to a rank's neighbours.
const LEAST_ROWS: usize = 512;

/// The `prolongator` and its coarse `space`, on so few ranks that those have enough rows.
pub fn agglomerated(prolongator: DistributedCsr, space: Space, workers: &Workers) -> Result<(DistributedCsr, Space)> {
    let (DistributedCsr { rows, columns: old }, size) = (&prolongator, workers.ranks.size());
    let group = (LEAST_ROWS * size).div_ceil(old.total()).next_power_of_two();
    let starts: Vec<_> = (0..=size).map(|rank| old.starts[rank.next_multiple_of(group).min(size)]).collect();
    if starts == old.starts {
        return Ok((prolongator, space));
    }
    let used = || (0..old.count()).map(|column| old.global(column));
    let (columns, leader) = (Columns::new(starts, used(), workers)?, workers.ranks.rank() / group * group);
    let numbers = workers.upload(&used().map(|column| columns.local(column) as u32).collect::<Vec<_>>())?;
    let rows = workers.each(|| rows.renumbered(&numbers, columns.count()))?;
    let space = space.joined(old.own.start - old.starts[leader], Some(leader), workers)?;
    Ok((DistributedCsr { rows, columns }, space))
}
