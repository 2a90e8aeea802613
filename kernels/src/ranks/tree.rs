//! The fixed tree in which all ranks combine or share values: recursive doubling, in about log₂ P rounds.
//!
//! The ranks form a power of two of groups, each of one rank or two. In a group of two, the first rank hands its value to
//! the second, and gets the result back at the end. Between those rounds, blocks of 1, 2, 4, … groups swap what they have
//! with the block beside them. Both sides merge the lower ranks' value with the higher ones', so all get the same bits.

use super::{Communicator, Incoming, Outgoing, with_tag};
use crate::base::Result;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::ops::Range;

/// A rank's messages to one peer and from it. Each stands for the values of a range of ranks, and is not sent if that is empty.
#[derive(Debug)]
struct Round {
    peer: usize,
    sent: Range<usize>,
    received: Range<usize>,
    /// The ranks that a message can reach only by way of the peer.
    beyond: Range<usize>,
}

fn rounds(rank: usize, size: usize) -> Vec<Round> {
    let levels = size.max(1).ilog2();
    let pairs = size.max(1) - (1 << levels);
    let first_of = |group: usize| group + group.min(pairs);
    let (group, is_paired) = if rank < 2 * pairs { (rank / 2, true) } else { (rank - pairs, false) };
    let round = |peer, sent, received, beyond| Round { peer, sent, received, beyond };
    if is_paired && rank == first_of(group) {
        return vec![round(rank + 1, rank..rank + 1, 0..0, 0..size), round(rank + 1, 0..0, 0..size, 0..0)];
    }
    let block = |group: usize, level: u32| first_of(group >> level << level)..first_of(((group >> level) + 1) << level);
    let swaps = (0..levels).map(|level| {
        let other = group ^ (1 << level);
        round(first_of(other + 1) - 1, block(group, level), block(other, level), block(other, level))
    });
    let first = is_paired.then(|| round(rank - 1, 0..0, rank - 1..rank, 0..0));
    let last = is_paired.then(|| round(rank - 1, 0..size, 0..0, rank - 1..rank));
    first.into_iter().chain(swaps).chain(last).collect()
}

impl Round {
    fn swap<T: Pod>(
        &self,
        ranks: &dyn Communicator,
        sent: &[T],
        room: &mut [T],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        with_tag(|tag| {
            let (sent, room): (&[u8], &mut [u8]) = (cast_slice(sent), cast_slice_mut(room));
            let outgoing =
                (!self.sent.is_empty() && !sent.is_empty()).then(|| Outgoing::new(self.peer, sent).tagged(tag));
            let mut incoming =
                (!self.received.is_empty() && !room.is_empty()).then(|| Incoming::new(self.peer, room).tagged(tag));
            ranks.exchange_while(outgoing.as_slice(), incoming.as_mut_slice(), meanwhile)
        })
    }
}

/// Replaces `values` by those of all ranks, merged. `merge` gets the lower ranks' and then the higher ones', and leaves the
/// result in the first. `meanwhile` runs during the first round.
pub fn combine<T: Pod>(
    ranks: &dyn Communicator,
    values: &mut [T],
    merge: &mut dyn FnMut(&mut [T], &[T]),
    meanwhile: &mut dyn FnMut(),
) -> Result<()> {
    let (rank, size) = (ranks.rank(), ranks.size());
    if size == 1 {
        meanwhile();
        return Ok(());
    }
    let (mut theirs, mut meanwhile) = (values.to_vec(), Some(meanwhile));
    for round in rounds(rank, size) {
        round.swap(ranks, values, &mut theirs, &mut || meanwhile.take().map_or((), |work| work()))?;
        if round.received.len() == size {
            values.copy_from_slice(&theirs);
        } else if !round.received.is_empty() && round.peer < rank {
            merge(&mut theirs, values);
            values.copy_from_slice(&theirs);
        } else if !round.received.is_empty() {
            merge(values, &theirs);
        }
    }
    Ok(())
}

/// Fills in the other ranks' runs of `whole`. Rank `r`'s starts at `start(r)`, and ends where the next one's starts.
pub fn share<T: Pod>(ranks: &dyn Communicator, whole: &mut [T], start: &dyn Fn(usize) -> usize) -> Result<()> {
    for round in rounds(ranks.rank(), ranks.size()) {
        let [sent, received] = [&round.sent, &round.received].map(|ranks| start(ranks.start)..start(ranks.end));
        let (sent, room) = if received.is_empty() || sent.end <= received.start {
            let (lower, upper) = whole.split_at_mut(sent.end.max(received.start));
            (&lower[sent], &mut upper[..received.len()])
        } else {
            let (lower, upper) = whole.split_at_mut(received.end.max(sent.start));
            (&upper[..sent.len()], &mut lower[received])
        };
        round.swap(ranks, sent, room, &mut || ())?;
    }
    Ok(())
}

/// Carries each of the ranks' `notices` to its `receiver`, and returns those for this rank. A rank holds only those that pass it.
pub fn route<T: Pod>(ranks: &dyn Communicator, mut notices: Vec<T>, receiver: impl Fn(&T) -> usize) -> Result<Vec<T>> {
    let mut rounds = rounds(ranks.rank(), ranks.size());
    // A notice crosses the widest gap first, and so stays within the block that it has reached.
    let ends = usize::from(rounds.first().is_some_and(|first| first.sent.is_empty() || first.received.is_empty()));
    let swaps = ends..rounds.len() - ends;
    rounds[swaps].reverse();
    for round in rounds {
        let leaving: Vec<_> = notices.extract_if(.., |notice| round.beyond.contains(&receiver(notice))).collect();
        let (kept, mut count) = (notices.len(), [0]);
        round.swap(ranks, &[leaving.len()], &mut count, &mut || ())?;
        notices.reserve_exact(count[0]);
        notices.resize(kept + count[0], T::zeroed());
        round.swap(ranks, &leaving, &mut notices[kept..], &mut || ())?;
    }
    Ok(notices)
}
