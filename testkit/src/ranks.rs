//! Ranks that are threads of this process.

use oxsolve_kernels::Result;
use oxsolve_kernels::comm::Communicator;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Mutex<Receiver<Vec<u8>>>>,
}

impl Channels {
    fn send(&self, rank: usize, bytes: &[u8]) {
        self.to[rank].send(bytes.to_vec()).expect("the receiving rank is alive");
    }

    fn receive(&self, rank: usize) -> Vec<u8> {
        self.from[rank].lock().expect("a rank is one thread").recv().expect("the sending rank is alive")
    }
}

impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn all_gather(&self, mine: &[u8]) -> Result<Vec<u8>> {
        (0..self.size()).for_each(|rank| self.send(rank, mine));
        Ok((0..self.size()).flat_map(|rank| self.receive(rank)).collect())
    }

    fn shift(&self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) -> Result<()> {
        if let Some((rank, bytes)) = send {
            self.send(rank, bytes);
        }
        if let Some((rank, bytes)) = receive {
            bytes.copy_from_slice(&self.receive(rank));
        }
        Ok(())
    }
}

/// Runs `work` on each of `ranks` threads, and returns the results in rank order.
pub fn on_ranks<R: Send>(ranks: usize, work: impl Fn(Arc<dyn Communicator>) -> R + Sync) -> Vec<R> {
    let mut world: Vec<_> = (0..ranks).map(|rank| Channels { rank, to: vec![], from: vec![] }).collect();
    for sender in 0..ranks {
        for receiver in 0..ranks {
            let (to, from) = channel();
            world[sender].to.push(to);
            world[receiver].from.push(Mutex::new(from));
        }
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = world.into_iter().map(|rank| scope.spawn(|| work(Arc::new(rank)))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no rank panics")).collect()
    })
}
