//! Trajectories that show only whole frames, while they are written and after a kill.

mod h5md;
mod h5md_layout;
mod sink;
mod store;
#[cfg(test)]
mod tests;
mod text;

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use oxsolve_solvers::md::Atom;
use oxsolve_solvers::md::files::{self, Frame};

use crate::config::NamedFile;
use crate::formats::{Destination, hdf5};
use crate::util::Refusal;
use h5md::H5md;
use sink::Sink;
pub use sink::{Head, SyncPoint};
use text::Text;

/// The queue has room for this many atoms, if it is not asked for more.
const LEAST_ROOM: usize = 1 << 16;
/// An order counts as at least this many atoms, which also bounds the wait for a queue of tiny frames.
const LEAST_WEIGHT: usize = 64;
/// A sink takes this many atoms at a time, which bounds its buffers.
const PIECE_ATOMS: usize = 1 << 14;

/// The format of a trajectory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text(files::Format),
    H5md,
}

impl Format {
    /// The one that the extension of `file` names.
    pub fn of(file: &NamedFile) -> Result<Self, Refusal> {
        match files::Format::of(&file.path) {
            Some(format @ (files::Format::Xyz | files::Format::Dump)) => Ok(Self::Text(format)),
            _ if file.extension() == "h5md" || hdf5::is_named(file) => hdf5::require(file).map(|()| Self::H5md),
            _ => Err(file.refuse("is not named as a trajectory; use .xyz, .extxyz, .dump, .lammpstrj, .h5md or .h5")),
        }
    }
}

enum Order {
    Begin(Head),
    Push(Vec<Atom>),
    Sync,
}

impl Order {
    fn weight(&self) -> usize {
        LEAST_WEIGHT.max(if let Self::Push(atoms) = self { atoms.len() } else { 0 })
    }
}

/// The weight of an order that is done, and the sync point if it asked for one. An error comes with the last whole frame's.
type Reply = Result<(usize, Option<SyncPoint>), (io::Error, SyncPoint)>;

/// A trajectory that a thread of its own writes. Dropping it writes what is queued, and drops a partial frame.
///
/// After a failure, every later call gives the same message, and the file keeps its whole frames.
pub struct Trajectory {
    /// Taken on dropping, which ends the thread.
    thread: Option<(Sender<Order>, JoinHandle<()>)>,
    replies: Receiver<Reply>,
    queued: usize,
    room: usize,
    failure: Option<String>,
    salvaged: SyncPoint,
    destination: Destination,
}

impl Trajectory {
    /// Refuses what [`open`](Self::open) would for lack of the frames of `kept`, and changes nothing. Returns
    /// whether the file holds more, which that would cut off.
    pub fn check(destination: &Destination, format: Format, frame: &Frame, kept: SyncPoint) -> Result<bool, String> {
        let found = match format {
            _ if kept.frames == 0 => Ok(false),
            Format::Text(_) => {
                Text::find(destination, frame, kept).and_then(|store| Ok(store.file.metadata()?.len() > kept.end))
            }
            Format::H5md => H5md::find(destination, frame, kept).map(|(_, datasets)| datasets.rows() > kept.frames),
        };
        found.map_err(|fault| fault.describe(destination, kept))
    }

    /// Cuts the file back to the frames of `kept`. With none, a new one appears with the first frame.
    ///
    /// `frame` gives what never changes. `planned_frames` counts the kept ones, and need not be right.
    ///
    /// # Errors
    /// The file lacks the frames of `kept`, in which case it is left as it is, or it cannot be written.
    pub fn open(
        destination: &Destination,
        format: Format,
        frame: &Frame,
        kept: SyncPoint,
        planned_frames: u64,
    ) -> Result<Self, String> {
        if frame.atoms == 0 {
            return Err(destination.failure("a frame needs at least one atom"));
        }
        destination.remove_leftovers();
        let sink = match format {
            Format::Text(format) => {
                Text::open(destination, format, frame, kept).map(|sink| Box::new(sink) as Box<dyn Sink>)
            }
            Format::H5md => H5md::open(destination, frame, kept, planned_frames).map(|sink| Box::new(sink) as _),
        };
        let sink = sink.map_err(|fault| fault.describe(destination, kept))?;
        Self::start(sink, frame.atoms, destination).map_err(|error| destination.failure(error))
    }

    /// Starts a thread that gives `sink` frames of `atoms` atoms.
    fn start(sink: Box<dyn Sink>, atoms: u64, destination: &Destination) -> io::Result<Self> {
        let ((orders, inbox), (outbox, replies)) = (channel::<Order>(), channel());
        let thread = thread::Builder::new().name("trajectory".into()).spawn(move || {
            let mut assembly = Assembly { sink, atoms, progress: None };
            for order in inbox {
                let weight = order.weight();
                let reply = assembly.obey(order).map(|point| (weight, point));
                let reply = reply.map_err(|error| (error, assembly.sink.sync().unwrap_or_default()));
                let failed = reply.is_err();
                if outbox.send(reply).is_err() || failed {
                    break;
                }
            }
        })?;
        Ok(Self {
            thread: Some((orders, thread)),
            replies,
            queued: 0,
            room: LEAST_ROOM,
            failure: None,
            salvaged: SyncPoint::default(),
            destination: destination.clone(),
        })
    }

    /// Lets at least so many atoms wait to be written, before [`push`](Self::push) waits.
    #[must_use]
    pub fn with_room(mut self, atoms: usize) -> Self {
        self.room = self.room.max(atoms);
        self
    }

    /// Starts a frame.
    pub fn begin(&mut self, head: Head) -> Result<(), String> {
        self.send(Order::Begin(head))
    }

    /// Adds the frame's next atoms, in order of id. Readers see the frame once it has them all.
    ///
    /// Waits only if the queue is full.
    pub fn push(&mut self, atoms: Vec<Atom>) -> Result<(), String> {
        self.send(Order::Push(atoms))
    }

    /// After a failure, the frames that are on the disk all the same.
    pub fn salvaged(&self) -> SyncPoint {
        SyncPoint { has_gap: true, ..self.salvaged }
    }

    /// Queues `order`, once there is room.
    fn send(&mut self, order: Order) -> Result<(), String> {
        self.failure.clone().map_or(Ok(()), Err)?;
        while let Ok(reply) = self.replies.try_recv() {
            self.note(reply)?;
        }
        while self.queued > 0 && self.queued + order.weight() > self.room {
            self.wait()?;
        }
        self.queued += order.weight();
        if self.thread.as_ref().is_some_and(|(orders, _)| orders.send(order).is_ok()) {
            return Ok(());
        }
        // The thread has ended, and its last reply says why.
        loop {
            self.wait()?;
        }
    }

    /// Waits until all whole frames are on the disk, and gives what [`open`](Self::open) needs to keep them.
    pub fn sync(&mut self) -> Result<SyncPoint, String> {
        self.send(Order::Sync)?;
        loop {
            if let Some(point) = self.wait()? {
                return Ok(point);
            }
        }
    }

    fn wait(&mut self) -> Result<Option<SyncPoint>, String> {
        let reply = self
            .replies
            .recv()
            .unwrap_or_else(|_| Err((io::Error::other("its thread has failed"), SyncPoint::default())));
        self.note(reply)
    }

    fn note(&mut self, reply: Reply) -> Result<Option<SyncPoint>, String> {
        let (weight, point) = reply.map_err(|(error, salvaged)| {
            self.salvaged = salvaged;
            self.failure.insert(self.destination.failure(error)).clone()
        })?;
        self.queued -= weight;
        Ok(point)
    }
}

impl Drop for Trajectory {
    fn drop(&mut self) {
        if let Some((orders, thread)) = self.thread.take() {
            drop(orders);
            // Whoever needs to know the outcome has synced.
            let _ = thread.join();
        }
    }
}

/// Checks that orders make up frames, and tells the sink when one is whole.
struct Assembly {
    sink: Box<dyn Sink>,
    atoms: u64,
    /// Within a frame, its atoms so far and the last one's id.
    progress: Option<(u64, u64)>,
}

impl Assembly {
    fn obey(&mut self, order: Order) -> io::Result<Option<SyncPoint>> {
        match order {
            Order::Begin(_) if self.progress.is_some() => return Err(self.miscount("fewer")),
            Order::Begin(head) => {
                self.progress = Some((0, 0));
                self.sink.begin(&head)?;
            }
            Order::Push(atoms) => atoms.chunks(PIECE_ATOMS).try_for_each(|piece| self.push(piece))?,
            Order::Sync => return self.sink.sync().map(Some),
        }
        Ok(None)
    }

    fn push(&mut self, piece: &[Atom]) -> io::Result<()> {
        let progress = self.progress.filter(|(earlier, _)| piece.len() as u64 <= self.atoms - earlier);
        let (earlier, last_id) = progress.ok_or_else(|| self.miscount("more"))?;
        let last_id = piece.iter().try_fold(last_id, |last, atom| {
            let disorder = || io::Error::other(format!("atom {} follows atom {last}, but ids must rise", atom.id));
            if atom.id > last { Ok(atom.id) } else { Err(disorder()) }
        })?;
        self.sink.push(earlier, piece)?;
        self.progress = Some((earlier + piece.len() as u64, last_id)).filter(|&(so_far, _)| so_far < self.atoms);
        if self.progress.is_none() { self.sink.publish() } else { Ok(()) }
    }

    fn miscount(&self, comparison: &str) -> io::Error {
        io::Error::other(format!("a frame was given {comparison} than its {} atoms", self.atoms))
    }
}
