//! What each format does with a frame, and what a checkpoint knows of the frames so far.

use std::io;

use oxsolve_solvers::md::{Atom, Bounds};
use serde::{Deserialize, Serialize};

use crate::apps::md::journal::BASIC;
use crate::formats::Destination;
use crate::util::words;

/// What changes from frame to frame, apart from the atoms.
pub struct Head {
    pub step: u64,
    pub time: f64,
    pub bounds: Bounds,
    /// Only H5MD holds them.
    pub observables: [f64; BASIC],
}

/// A file that takes frames. After any error it is only synced and dropped, which tidies the file.
pub trait Sink: Send {
    fn begin(&mut self, head: &Head) -> io::Result<()>;

    /// Takes at least one atom, after the frame's first `earlier` ones.
    fn push(&mut self, earlier: u64, atoms: &[Atom]) -> io::Result<()>;

    /// Lets readers see the frame, which has all its atoms.
    fn publish(&mut self) -> io::Result<()>;

    /// Syncs the published frames.
    fn sync(&mut self) -> io::Result<SyncPoint>;
}

/// The frames that a trajectory had at some moment. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct SyncPoint {
    pub frames: u64,
    /// Where the last frame starts in a text file. H5MD's frames move, and so leave this zero.
    pub start: u64,
    /// Where it ends, likewise.
    pub end: u64,
    /// The CRC-32 of that frame, and of the settings that give it its form.
    pub crc: u32,
    /// Whether a failed write has cost it frames.
    #[serde(default)]
    pub has_gap: bool,
}

/// Why a trajectory cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is missing")]
    Missing,
    #[error("it holds fewer")]
    Short,
    #[error("its frames are another run's, or were edited, or had other settings")]
    Different,
    /// It is not HDF5 in the form that the job would give it.
    #[error("it is cut short, edited or another run's, or had other settings")]
    Unrecognised,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl OpenError {
    pub fn describe(self, destination: &Destination, kept: SyncPoint) -> String {
        if let Self::Io(error) = self {
            return destination.failure(error);
        }
        let frames = words::counted(kept.frames, "frame");
        let cure = "restore the file and the settings of the checkpoint's run, name another file for the frames to come, \
                    or start over with --fresh";
        destination.named().refuse(format_args!("the checkpoint follows {frames} of it, but {self}; {cure}")).0
    }
}
