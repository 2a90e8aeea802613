//! One rank of many, alone on its device.
//!
//! All the ranks first run as threads, and what one of them receives is recorded. That one then runs again by itself, and
//! gets the same messages with the delays of a modelled network. It must send as many bytes to the same ranks, and end with the
//! same bits.

use crate::Result;
use libloading::Library;
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing};
use oxsolve_kernels::{Buffer, Error, Loan, Pinned, Queue};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// A rank starts one message after another, and its link carries their bytes in that order meanwhile.
#[derive(Clone, Copy)]
pub struct Network {
    pub seconds_a_message: f64,
    pub bytes_a_second: f64,
    /// The rounds of a sum among the modelled ranks, over those among the recorded ones.
    pub tree_growth: f64,
}

impl Network {
    fn seconds(self, lengths: impl Iterator<Item = usize>) -> f64 {
        let started = |message: usize| (message + 1) as f64 * self.seconds_a_message;
        lengths.enumerate().fold(0.0, |free, (at, bytes)| started(at).max(free) + bytes as f64 / self.bytes_a_second)
    }

    fn delay(self, sent: &[Outgoing], room: &mut [Incoming]) -> Duration {
        let growth = if sent.len() <= 1 && room.len() <= 1 { self.tree_growth } else { 1.0 };
        let outward = self.seconds(sent.iter().map(|message| message.pointer().len()));
        let inward = self.seconds(room.iter_mut().map(|message| message.pointer().len()));
        Duration::from_secs_f64(growth * outward.max(inward))
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a rank is one thread")
}

/// The receiver and the length of each message.
fn envelopes(sent: &[Outgoing]) -> Vec<[usize; 2]> {
    sent.iter().map(|message| [message.rank(), message.pointer().len()]).collect()
}

/// What an exchange has sent, and the bytes that it has brought.
type Exchanged = (Vec<[usize; 2]>, Vec<u8>);

struct Recorder {
    ranks: Arc<dyn Communicator>,
    /// In the order that they began.
    exchanges: Mutex<Vec<Exchanged>>,
}

impl Communicator for Recorder {
    fn rank(&self) -> usize {
        self.ranks.rank()
    }

    fn size(&self) -> usize {
        self.ranks.size()
    }

    fn exchange_while(
        &self,
        sent: &[Outgoing],
        room: &mut [Incoming],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let turn = lock(&self.exchanges).len();
        lock(&self.exchanges).push((envelopes(sent), vec![]));
        self.ranks.exchange_while(sent, room, meanwhile)?;
        room.iter_mut()
            .try_for_each(|message| message.bytes().map(|bytes| lock(&self.exchanges)[turn].1.extend(&*bytes)))
    }
}

/// The driver's `cuMemcpyAsync`.
type Memcpy = unsafe extern "C" fn(*mut u8, *const u8, usize, *mut c_void) -> i32;

/// What one rank has received.
pub struct Recording {
    rank: usize,
    size: usize,
    /// Where each exchange's bytes start, and last their end.
    starts: Vec<usize>,
    sent: Vec<Vec<[usize; 2]>>,
    bytes: Pinned<u8>,
    card: Option<Card>,
}

/// A GPU's copy engine stands in for the network card, which fills memory with no help from the processor.
struct Card {
    queue: Queue,
    /// A copy of the bytes, for filling the host's memory.
    bytes: Buffer<u8>,
    copy: Memcpy,
    _driver: Library,
}

impl Card {
    /// The host copies fewer by itself.
    const FEWEST_BYTES: usize = 1 << 16;

    fn open(queue: &Queue, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the driver is loaded already, and the function has this type.
        let (copy, _driver) = unsafe {
            let driver = Library::new("libcuda.so.1")?;
            (*driver.get::<Memcpy>("cuMemcpyAsync")?, driver)
        };
        let queue = queue.numbered(7)?;
        Ok(Self { bytes: queue.upload(bytes)?, queue, copy, _driver })
    }
}

impl Recording {
    /// Runs `work` on so many threads, and gives its result on the middle one. Messages must pass through the host.
    pub fn of<R: Send>(
        queue: &Queue,
        size: usize,
        work: impl Fn(Arc<dyn Communicator>) -> oxsolve_solvers::Result<R> + Sync,
    ) -> Result<(Arc<Self>, R)> {
        let rank = size / 2;
        let results = oxsolve_testkit::on_ranks(size, |ranks| {
            if ranks.rank() != rank {
                return (work(ranks), vec![]);
            }
            let recorder = Arc::new(Recorder { ranks, exchanges: Mutex::default() });
            (work(recorder.clone()), std::mem::take(&mut *lock(&recorder.exchanges)))
        });
        let (result, exchanges) = results.into_iter().nth(rank).ok_or("there are no ranks")?;
        let (sent, exchanges): (_, Vec<_>) = exchanges.into_iter().unzip();
        let mut bytes = queue.pinned(exchanges.iter().map(Vec::len).sum())?;
        let mut starts = vec![0];
        for exchange in exchanges {
            let start = starts[starts.len() - 1];
            bytes[start..][..exchange.len()].copy_from_slice(&exchange);
            starts.push(start + exchange.len());
        }
        let card = queue.device().separate_memory.then(|| Card::open(queue, &bytes)).transpose()?;
        Ok((Arc::new(Self { rank, size, starts, sent, bytes, card }), result?))
    }

    /// A communicator that plays it from the start.
    pub fn replay(self: &Arc<Self>, network: Network) -> Arc<dyn Communicator> {
        Arc::new(Replay { recording: self.clone(), network, progress: Mutex::new((0, Instant::now())) })
    }

    /// Fills the `room` with a run of the bytes. If it has only started to, it gives the queue to wait for.
    fn fill(&self, room: &mut [Incoming], run: Range<usize>) -> Result<Option<&Queue>, Error> {
        let is_on_device = room.first_mut().is_some_and(|first| first.bytes().is_err());
        let pointers: Vec<_> = room.iter_mut().map(Incoming::pointer).collect();
        let is_one_run = pointers.is_sorted_by(|a, b| a.addr() + a.len() == b.addr());
        let Some(card) = self.card.as_ref().filter(|_| is_one_run && (is_on_device || run.len() >= Card::FEWEST_BYTES))
        else {
            let mut rest = &self.bytes[run];
            for message in room {
                let room = message.bytes()?;
                room.copy_from_slice(rest.split_off(..room.len()).expect("the lengths add up"));
            }
            return Ok(None);
        };
        let status = card.queue.lend("network", &[Loan::read(&card.bytes)], |foreign| {
            let all = if is_on_device { self.bytes.as_ptr() } else { foreign.pointers[0].cast_const().cast() };
            // SAFETY: the room is one run of as many bytes, and the caller waits for the stream.
            unsafe { (card.copy)(pointers[0].cast(), all.wrapping_add(run.start), run.len(), foreign.stream) }
        })?;
        match status {
            0 => Ok(Some(&card.queue)),
            status => Err(Error::Invalid(format!("the driver refused a copy with the status {status}"))),
        }
    }
}

struct Replay {
    recording: Arc<Recording>,
    network: Network,
    /// The exchanges that have begun, and when the link will be free of them.
    progress: Mutex<(usize, Instant)>,
}

impl Communicator for Replay {
    fn rank(&self) -> usize {
        self.recording.rank
    }

    fn size(&self) -> usize {
        self.recording.size
    }

    fn takes_device_memory(&self) -> bool {
        true
    }

    fn exchange_while(
        &self,
        sent: &[Outgoing],
        room: &mut [Incoming],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let (turn, busy_until) = *lock(&self.progress);
        let end = Instant::now().max(busy_until) + self.network.delay(sent, room);
        *lock(&self.progress) = (turn + 1, end);
        let wanted: usize = room.iter_mut().map(|message| message.pointer().len()).sum();
        let Some(run) = self
            .recording
            .starts
            .get(turn..turn + 2)
            .filter(|run| run[1] - run[0] == wanted && self.recording.sent[turn] == envelopes(sent))
        else {
            return Err(Error::Invalid(format!("exchange {turn} is not the one that was recorded")));
        };
        let filling = self.recording.fill(room, run[0]..run[1])?;
        meanwhile();
        filling.map_or(Ok(()), |queue| queue.wait_for([queue.number()]))?;
        while Instant::now() < end {}
        Ok(())
    }
}
