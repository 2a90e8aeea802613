//! The files that a run writes: claiming them before the solve, and filling them after it.

mod archive;
mod claim;
mod frames;
mod history;
mod image;
mod lock;
mod shared;
mod solution;
pub mod vectors;
mod writing;
mod xdmf;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::profile::Profile;

use crate::config::NamedFile;
use crate::formats::{Destination, hdf5};
use crate::model::{HistoryKind, JobInfo, Picture};
pub use archive::{Archive, ArchiveKind};
pub use frames::Frames;
pub use history::History;
use lock::Lock;
pub use shared::{NamedArray, Stream};
pub use solution::{Column, Gathers, Part};
pub use writing::EndState;

/// The path of a file that has been written, or else a message for the user.
pub type Written = Result<PathBuf, String>;

/// A job's outputs, each known to be writable and to replace nothing that the job needs. Only rank zero has them.
pub struct Outputs<'a> {
    job: &'a JobInfo,
    pub solution: Option<Destination>,
    xdmf: Option<Destination>,
    pub image: Option<Destination>,
    pub history: Option<Destination>,
    trace: Option<Destination>,
    pub checkpoint: Option<Destination>,
    /// In the order of [`JobInfo::further_outputs`].
    pub further: Vec<Destination>,
    /// The real path of each.
    reserved: Arc<HashSet<PathBuf>>,
    locks: Vec<Lock>,
}

impl Outputs<'_> {
    /// Where one of the app's further outputs goes.
    pub fn of(&self, file: &NamedFile) -> Option<&Destination> {
        self.further.iter().find(|to| to.named().path == file.path)
    }

    /// Starts the history of the monitored value, if some file will hold one.
    pub fn start_history(&self) -> Option<History> {
        let kinds = Some(&self.job.layout.outputs).filter(|kinds| kinds.history == Some(HistoryKind::Monitored))?;
        let result = self.solution.as_ref().filter(|file| hdf5::is_named(file.named()));
        let plot = self.image.as_ref().filter(|_| kinds.picture == Some(Picture::Residuals));
        // On the disk of the file that matters most, so that another disk's filling up cannot spoil that.
        self.checkpoint.as_ref().or(result).or(self.history.as_ref()).or(plot).map(History::start)
    }

    /// Writes the trace of all ranks, if one is wanted.
    pub fn write_trace(&self, profile: &Profile, ranks: &dyn Communicator) -> Option<Written> {
        let trace = self.trace.as_ref()?;
        Some(trace.describe(trace.write(|out| profile.write_trace_of_ranks(ranks, out))))
    }
}
