//! Ranks that are threads of this process.

use oxsolve_kernels::Result;
use oxsolve_kernels::comm::{Communicator, Incoming, Outgoing};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

type Message = (u8, Vec<u8>);

#[derive(Default)]
struct Channels {
    rank: usize,
    to: Vec<Sender<Message>>,
    /// With the messages that came before their turn.
    from: Vec<Mutex<(Receiver<Message>, Vec<Message>)>>,
}

impl Channels {
    fn send(&self, tag: u8, rank: usize, bytes: &[u8]) {
        self.to[rank].send((tag, bytes.to_vec())).expect("the receiving rank is alive");
    }

    fn receive(&self, tag: u8, rank: usize) -> Vec<u8> {
        let (channel, early) = &mut *self.from[rank].lock().expect("a rank is one thread");
        loop {
            match early.iter().position(|message| message.0 == tag) {
                Some(at) => return early.remove(at).1,
                None => early.push(channel.recv().expect("the sending rank is alive")),
            }
        }
    }
}

/// Messages arrive only after `meanwhile`, so work that needs one too early gives a wrong result every time.
impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn exchange_while(
        &self,
        outgoing: &[Outgoing],
        incoming: &mut [Incoming],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        for message in outgoing {
            // SAFETY: the message is borrowed, and the host can address the memory of both stand-ins for a GPU.
            self.send(message.tag(), message.rank(), unsafe { &*message.pointer() });
        }
        meanwhile();
        for message in incoming {
            let bytes = self.receive(message.tag(), message.rank());
            // SAFETY: as above.
            unsafe { &mut *message.pointer() }.copy_from_slice(&bytes);
        }
        Ok(())
    }

    /// True of the stand-ins, so a test must not ask for it on a real GPU.
    fn takes_device_memory(&self) -> bool {
        true
    }
}

/// Notes the receiver and the bytes of each message that it sends.
pub struct Logging(Arc<dyn Communicator>, Mutex<Vec<(usize, usize)>>);

impl Logging {
    /// One that has sent nothing yet.
    pub fn new(ranks: Arc<dyn Communicator>) -> Arc<Self> {
        Arc::new(Self(ranks, Mutex::default()))
    }

    /// The messages since the last call.
    pub fn take(&self) -> Vec<(usize, usize)> {
        std::mem::take(&mut self.1.lock().expect("a rank is one thread"))
    }
}

impl Communicator for Logging {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn exchange_while(&self, sent: &[Outgoing], room: &mut [Incoming], meanwhile: &mut dyn FnMut()) -> Result<()> {
        let notes = sent.iter().map(|message| (message.rank(), message.pointer().len()));
        self.1.lock().expect("a rank is one thread").extend(notes);
        self.0.exchange_while(sent, room, meanwhile)
    }
}

/// Runs `work` on each of `ranks` threads, and returns the results in rank order.
pub fn on_ranks<R: Send>(ranks: usize, work: impl Fn(Arc<dyn Communicator>) -> R + Sync) -> Vec<R> {
    let mut world: Vec<_> = (0..ranks).map(|rank| Channels { rank, ..Channels::default() }).collect();
    for sender in 0..ranks {
        for receiver in 0..ranks {
            let (to, from) = channel();
            world[sender].to.push(to);
            world[receiver].from.push(Mutex::new((from, vec![])));
        }
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = world.into_iter().map(|rank| scope.spawn(|| work(Arc::new(rank)))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no rank panics")).collect()
    })
}

/// What rank zero gathered, if no rank failed.
pub fn first_of<T, E>(results: Vec<Result<Option<T>, E>>) -> Result<T, E> {
    Ok(results.into_iter().collect::<Result<Vec<_>, _>>()?.remove(0).expect("rank zero gathers"))
}

/// One to four, or the one number in `OXSOLVE_TEST_RANKS`, so that a long test can run in parts side by side.
pub fn long_test_ranks() -> std::ops::RangeInclusive<usize> {
    let only = std::env::var("OXSOLVE_TEST_RANKS").map(|ranks| ranks.parse().expect("OXSOLVE_TEST_RANKS is a number"));
    only.map_or(1..=4, |ranks| ranks..=ranks)
}
