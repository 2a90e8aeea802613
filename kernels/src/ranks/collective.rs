//! Sums, gathers and exchanges among all ranks. Each takes about log₂ P rounds of one message a rank.

use super::{Communicator, Incoming, Outgoing, tree};
use crate::base::{Error, Fault, Result, invalid};
use crate::lang::{Max, Plain, Reduction, bytes_of};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Deref, Range};

/// The receiver, the sender and the length of a list that is coming.
type Notice = [usize; 3];

impl dyn Communicator + '_ {
    /// Every rank's value, in rank order.
    pub fn gather<T: Pod>(&self, mine: T) -> Result<Vec<T>> {
        let mut all = vec![mine; self.size()];
        tree::share(self, &mut all, &|rank| rank).map(|()| all)
    }

    /// Every rank's text, in rank order. The lengths may differ.
    pub fn gather_text(&self, mine: &str) -> Result<Vec<String>> {
        Ok(self.gather_lists(mine.as_bytes())?.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    /// Every rank's list, in rank order. The lengths may differ.
    pub fn gather_lists<T: Pod>(&self, mine: &[T]) -> Result<Vec<Vec<T>>> {
        let starts = self.starts(mine.len())?;
        let all = self.joined(mine, &starts)?;
        Ok(starts.windows(2).map(|run| all[run[0]..run[1]].to_vec()).collect())
    }

    /// Every rank's list, one after another, given their `starts`.
    pub fn joined<T: Pod>(&self, mine: &[T], starts: &[usize]) -> Result<Vec<T>> {
        let rank = self.rank();
        if starts.len() != self.size() + 1 || !starts.is_sorted() || starts[rank + 1] - starts[rank] != mine.len() {
            invalid!("these starts do not give rank {rank} its {} elements; take them from `starts`", mine.len());
        }
        let mut all = vec![T::zeroed(); starts[self.size()]];
        all[starts[rank]..starts[rank + 1]].copy_from_slice(mine);
        tree::share(self, &mut all, &|rank| starts[rank]).map(|()| all)
    }

    /// The list of the rank `root`, on every rank. The others' are ignored.
    pub fn broadcast<T: Pod>(&self, root: usize, list: &[T]) -> Result<Vec<T>> {
        let list = if self.rank() == root { list } else { &[] };
        let mut all = vec![T::zeroed(); self.reduce::<Max<usize>>(list.len())?];
        all[..list.len()].copy_from_slice(list);
        let length = all.len();
        tree::share(self, &mut all, &|rank| if rank > root { length } else { 0 }).map(|()| all)
    }

    /// Where each rank's run starts, if they follow each other and this rank's has `length`; and last, their end.
    pub fn starts(&self, length: usize) -> Result<Vec<usize>> {
        let ends = self.gather(length)?.into_iter().scan(0, |end: &mut usize, length| {
            *end = end.saturating_add(length);
            Some(*end)
        });
        Ok(std::iter::once(0).chain(ends).collect())
    }

    /// This rank's run of `count` things that the ranks share evenly, in their order.
    pub fn share_of(&self, count: usize) -> Range<usize> {
        let bound = |rank: usize| (count as u128 * rank as u128 / self.size() as u128) as usize;
        bound(self.rank())..bound(self.rank() + 1)
    }

    /// Sends each list to the rank that is its key, and returns those sent here by their senders. No rank needs to
    /// know beforehand who will write to it.
    pub fn exchange_lists<T: Pod>(
        &self,
        lists: &BTreeMap<usize, impl Deref<Target = [T]>>,
    ) -> Result<BTreeMap<usize, Vec<T>>> {
        // A rank that is refused still takes its part, so that none is left waiting.
        let stray = lists.keys().next_back().filter(|&&rank| rank >= self.size());
        let lists = || lists.iter().filter(|_| stray.is_none());
        let notices: Vec<Notice> = lists().map(|(&receiver, list)| [receiver, self.rank(), list.len()]).collect();
        let notices = tree::route(self, notices, |&[receiver, ..]| receiver)?.into_iter();
        let mut arrivals: BTreeMap<_, _> =
            notices.map(|[_, sender, length]| (sender, vec![T::zeroed(); length])).collect();
        let outgoing: Vec<_> = lists().map(|(&rank, list)| Outgoing::new(rank, cast_slice(list))).collect();
        let mut incoming: Vec<_> =
            arrivals.iter_mut().map(|(&rank, list)| Incoming::new(rank, cast_slice_mut(list))).collect();
        self.exchange_while(&outgoing, &mut incoming, &mut || ())?;
        match stray {
            Some(receiver) => {
                invalid!("rank {} has a list for rank {receiver}, but there are {}", self.rank(), self.size())
            }
            None => Ok(arrivals),
        }
    }

    /// Carries each of the `items` to its `receiver` along the tree, and returns this rank's, in no order.
    ///
    /// An item may be passed on log₂ P times. In return a rank sends only twice that many messages, where
    /// `exchange_lists` sends one to each receiver.
    pub fn route<T: Pod>(&self, items: Vec<T>, receiver: impl Fn(&T) -> usize) -> Result<Vec<T>> {
        let arrived = tree::route(self, items, &receiver)?;
        if let Some(stray) = arrived.iter().map(receiver).find(|&rank| rank != self.rank()) {
            invalid!("rank {} has an item for rank {stray}, but there are {}", self.rank(), self.size());
        }
        Ok(arrived)
    }

    /// Combines one value from each rank, and gives every rank the same bits.
    ///
    /// The values are merged here, in a tree that depends only on the number of ranks. MPI's own maximum may drop a NaN.
    pub fn reduce<R: Reduction>(&self, mine: R::Value) -> Result<R::Value> {
        // A last byte tells every rank of a fault in any merge.
        let (mut bytes, mut fault) = (bytes_of(&mine), None);
        let end = bytes.len();
        bytes.push(0);
        let mut merge = |a: &mut [u8], b: &[u8]| {
            let merged = Fault::catch(|| R::merge(Plain::load(&a[..end]), Plain::load(&b[..end])).store(&mut a[..end]));
            a[end] |= b[end] | u8::from(merged.is_err());
            fault = fault.take().or(merged.err());
        };
        tree::combine(self, &mut bytes, &mut merge, &mut || ())?;
        match fault {
            Some(fault) => invalid!("combining the ranks' values {fault}"),
            None if bytes[end] != 0 => invalid!("combining the ranks' values has failed on another rank"),
            None => Ok(Plain::load(&bytes[..end])),
        }
    }

    /// Replaces each of `values` by that of all ranks, merged in the same tree. `merge` gets the lower ranks' value first.
    pub fn combine<T: Pod>(&self, values: &mut [T], merge: impl Fn(T, T) -> T) -> Result<()> {
        self.combine_while(values, &mut |a, b| a.iter_mut().zip(b).for_each(|(a, b)| *a = merge(*a, *b)), &mut || ())
    }

    /// The same with a `merge` of whole lists into the first, and with `meanwhile` run during the first round.
    pub fn combine_while<T: Pod>(
        &self,
        values: &mut [T],
        merge: &mut dyn FnMut(&mut [T], &[T]),
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        tree::combine(self, values, merge, meanwhile)
    }

    /// The lowest rank that has a text, with that text.
    pub fn first_text(&self, mine: Option<&str>) -> Result<Option<(usize, String)>> {
        let from_last = self.reduce::<Max<usize>>(mine.map_or(0, |_| self.size() - self.rank()))?;
        let Some(rank) = self.size().checked_sub(from_last).filter(|_| from_last > 0) else { return Ok(None) };
        let text = self.broadcast(rank, mine.unwrap_or_default().as_bytes())?;
        Ok(Some((rank, String::from_utf8_lossy(&text).into_owned())))
    }

    /// Makes an error on any rank an error on all, so that none is left waiting for one that has given up.
    ///
    /// A rank that failed keeps its own error. The others get [`Error::Elsewhere`].
    pub fn agree<T, E: Display + From<Error>>(&self, mine: Result<T, E>) -> Result<T, E> {
        let first = self.first_text(mine.as_ref().err().map(E::to_string).as_deref())?;
        let value = mine?;
        first.map_or(Ok(value), |(rank, message)| Err(Error::Elsewhere { rank, message }.into()))
    }

    /// Sends one message. It may wait until that is received.
    pub fn send(&self, rank: usize, bytes: &[u8]) -> Result<()> {
        self.exchange_while(&[Outgoing::new(rank, bytes)], &mut [], &mut || ())
    }

    /// Waits for one message.
    pub fn receive(&self, rank: usize, room: &mut [u8]) -> Result<()> {
        self.exchange_while(&[], &mut [Incoming::new(rank, room)], &mut || ())
    }
}
