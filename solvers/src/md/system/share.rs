//! A system whose atoms the ranks hold between them.

use super::configuration::{Atom, Configuration};
use crate::support::{Result, sum_over_ranks};
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Sum};
use std::fmt;
use std::sync::Arc;

/// One rank's share of a state to start from, so that no rank need hold all the atoms.
///
/// Every method that returns a `Result` is collective. So are [`Plan::new`](crate::md::Plan::new) and
/// [`Plan::check_atoms`](crate::md::Plan::check_atoms) when they are given a share.
#[derive(Clone)]
pub struct Share {
    own: Configuration,
    count: u64,
    ranks: Arc<dyn Communicator>,
}

impl Share {
    /// Every rank gives the same box, types and topology, and any of the atoms, as long as each comes once.
    pub fn new(mut own: Configuration, ranks: Arc<dyn Communicator>) -> Result<Self> {
        own.atoms = in_runs_by_id(own.atoms, &*ranks)?;
        Ok(Self { count: ranks.reduce::<Sum<u64>>(own.atoms.len() as u64)?, own, ranks })
    }

    /// This rank's atoms, with the whole system's box, types and topology. The ranks have even runs of rising ids.
    pub fn own(&self) -> &Configuration {
        &self.own
    }

    /// The atoms of all ranks.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Those that have the shares.
    pub fn ranks(&self) -> &dyn Communicator {
        &*self.ranks
    }

    /// The id of the first atom that does not have the first one's z, or that moves along z.
    pub fn first_off_plane(&self) -> Result<Option<u64>> {
        first_off_plane(&self.own.atoms, self.ranks())
    }

    /// A share of what [`Configuration::replicated`] makes of the whole system.
    pub fn replicated(&self, copies: [usize; 3]) -> Result<Self> {
        Self::new(self.own.replicated_on(copies, self.ranks())?, self.ranks.clone())
    }

    /// Frees the atoms and the topology, once a simulation has started from them. The box and the types stay.
    pub fn clear(&mut self) {
        (self.own.atoms, self.own.topology, self.count) = Default::default();
    }
}

impl fmt::Debug for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Share").field("own", &self.own).field("count", &self.count).finish_non_exhaustive()
    }
}

/// Of the atoms of all ranks, one after another.
pub fn first_off_plane(own: &[Atom], ranks: &dyn Communicator) -> Result<Option<u64>> {
    let Some(plane) = first_given(ranks, own.first().map(|atom| atom.position[2]))? else { return Ok(None) };
    first_given(ranks, own.iter().find(|atom| atom.is_off_plane(plane)).map(|atom| atom.id))
}

/// The value of the lowest rank that has one.
pub fn first_given<T: Pod>(ranks: &dyn Communicator, mine: Option<T>) -> Result<Option<T>> {
    let from_last = ranks.reduce::<Max<usize>>(mine.map_or(0, |_| ranks.size() - ranks.rank()))?;
    Ok(if from_last > 0 { ranks.broadcast(ranks.size() - from_last, mine.as_slice())?.pop() } else { None })
}

/// Sorts the atoms of all ranks by id, and leaves each rank an even run of them.
pub fn in_runs_by_id(mut own: Vec<Atom>, ranks: &dyn Communicator) -> Result<Vec<Atom>> {
    own.sort_unstable_by_key(|atom| atom.id);
    IdRuns::of(&own, ranks)?.deal(own, |atom| atom.id, ranks)
}

/// For each rank but the first, the id at which its run starts. It depends on the ids, and not on who has them.
pub struct IdRuns(Vec<u64>);

impl IdRuns {
    /// Even runs of the atoms, of which this rank's `own` are sorted by id.
    pub fn of(own: &[Atom], ranks: &dyn Communicator) -> Result<Self> {
        let (count, size) = (ranks.reduce::<Sum<u64>>(own.len() as u64)?, ranks.size() as u128);
        let gaps = ranks.reduce::<Max<u64>>(own.last().map_or(0, |atom| atom.id))?.saturating_sub(count);
        let places = (1..size).map(|rank| (u128::from(count) * rank / size) as u64);
        // Each start is bisected for. It is known at once if the ids have no gaps.
        let mut bounds: Vec<_> = places.clone().map(|place| [place + 1, place + 1 + gaps]).collect();
        while bounds.iter().any(|[low, high]| low < high) {
            let below = |&[low, high]: &[u64; 2]| own.partition_point(|atom| atom.id < low.midpoint(high)) as u64;
            let counts = sum_over_ranks(ranks, &bounds.iter().map(below).collect::<Vec<_>>())?;
            for (([low, high], found), place) in bounds.iter_mut().zip(counts).zip(places.clone()) {
                let middle = low.midpoint(*high);
                (*low, *high) = if found < place { ((middle + 1).min(*high), *high) } else { (*low, middle) };
            }
        }
        Ok(Self(bounds.into_iter().map(|[start, _]| start).collect()))
    }

    /// Sends each of the `items` to the rank whose run has its id. They arrive sorted by id.
    pub fn deal<T: Pod>(&self, items: Vec<T>, id: fn(&T) -> u64, ranks: &dyn Communicator) -> Result<Vec<T>> {
        let mut items = ranks.route(items, |item| self.0.partition_point(|&first| first <= id(item)))?;
        items.shrink_to_fit();
        items.sort_unstable_by_key(id);
        Ok(items)
    }
}
