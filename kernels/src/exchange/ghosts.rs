//! Copies of scattered elements of a vector that other ranks hold.

use super::{Exchange, Messages, Peer, require_device_messages};
use crate::array::{Buffer, Strided, copy};
use crate::base::{Error, Result, invalid};
use crate::kernel;
use crate::lang::{Plain, Table};
use crate::launch::Launch;
use crate::program::Script;
use crate::queue::Queue;
use crate::ranks::Communicator;
use bytemuck::Pod;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[kernel]
fn pack_ghosts<T: Plain>(message: &mut T, element: &u32, vector: Table<T>) {
    *message = vector[*element as usize];
}

/// The elements that this rank needs of a vector that the ranks hold in consecutive runs, as for a sparse product.
///
/// What [`Halos`](crate::comm::Halos) is to a grid, this is to an irregular pattern. It sends one message to each rank that
/// wants something, and none to the others. The elements are [`Pod`], so that any bytes that arrive are values.
pub struct Ghosts<T> {
    messages: Messages<T>,
    /// The elements that others want, in the order of the messages.
    given: Buffer<u32>,
    owned: usize,
    values: Buffer<T>,
}

impl<T: Plain + Pod> Ghosts<T> {
    /// Tells the other ranks what to send. This rank holds `owned` elements, fewer than 2³², and wants those with the
    /// global indices `wanted`, which rise. With `gpu_aware`, the communicator gets a GPU's own pointers.
    ///
    /// If any rank is refused, all are.
    pub fn new(
        queue: &Queue,
        communicator: Arc<dyn Communicator>,
        owned: usize,
        wanted: &[usize],
        gpu_aware: bool,
    ) -> Result<Self> {
        require_device_messages(&*communicator, gpu_aware)?;
        let starts = communicator.starts(owned)?;
        let requests = communicator.agree(requests(&starts, communicator.rank(), wanted))?;
        let orders = communicator.exchange_lists(&requests)?;

        let length = |lists: &BTreeMap<usize, Vec<u32>>, rank| lists.get(&rank).map_or(0, Vec::len);
        let peer = |rank| Peer { rank, sent: length(&orders, rank), received: length(&requests, rank) };
        let peers: Vec<_> =
            BTreeSet::from_iter(orders.keys().chain(requests.keys()).copied()).into_iter().map(peer).collect();
        let given: Vec<u32> = orders.into_values().flatten().collect();
        let allocate = || -> Result<_> {
            let messages = Messages::new(queue, communicator.clone(), &peers, gpu_aware)?;
            let given = queue.upload(&given)?;
            Ok(Self { messages, given, owned, values: queue.zeros(wanted.len())?.named("ghosts") })
        };
        communicator.agree(allocate())
    }

    /// The wanted elements, in their order, as of the last exchange.
    pub fn values(&self) -> &Buffer<T> {
        &self.values
    }

    /// Adds to `script` an exchange of the ghosts of `vector`, this rank's run. What `meanwhile` adds runs while the
    /// messages travel.
    pub fn exchange<A, E: From<Error>>(
        &mut self,
        vector: &Strided<T, 1, A>,
        script: &mut Script,
        meanwhile: impl FnOnce(&mut Script) -> Result<(), E>,
    ) -> Result<(), E> {
        let length = vector.len();
        if length != self.owned {
            invalid!("these ghosts are of a vector of {} elements on this rank, not {length}; pass one", self.owned);
        } else if self.given.is_empty() && self.values.is_empty() {
            return meanwhile(script);
        }
        let pack = Launch::new(self.given.len(), pack_ghosts(self.messages.outgoing(), &self.given, vector))?;
        let unpack = Launch::new(self.values.len(), copy(&mut self.values, self.messages.incoming()))?;
        Exchange::new(&self.messages, vec![pack], vec![unpack])?.add_to(script, meanwhile)
    }
}

/// For each rank that holds some of `wanted`, their places in its run.
fn requests(starts: &[usize], me: usize, wanted: &[usize]) -> Result<BTreeMap<usize, Vec<u32>>> {
    if let Some(run) = starts.windows(2).find(|run| u32::try_from(run[1] - run[0]).is_err()) {
        invalid!("a rank holds {} elements, and the limit is 2^32 - 1; use more ranks", run[1] - run[0]);
    } else if !wanted.is_sorted_by(|a, b| a < b) {
        invalid!("the indices of ghosts must rise; sort them, and list each once");
    }
    let mut requests = BTreeMap::<usize, Vec<u32>>::new();
    for &index in wanted {
        let owner = starts.partition_point(|&start| start <= index) - 1;
        if owner == me || owner + 1 == starts.len() {
            invalid!("no other rank holds element {index}, so it cannot be a ghost; leave it out");
        }
        requests.entry(owner).or_default().push((index - starts[owner]) as u32);
    }
    Ok(requests)
}
