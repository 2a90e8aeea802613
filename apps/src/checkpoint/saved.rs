//! Opening a checkpoint, and checking that it is whole and is this job's.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use ndarray::ArrayD;
use oxsolve_kernels::And;
use oxsolve_kernels::comm::Communicator;
use serde_json::{Map, Value};

use super::{Checkpoints, vector_name};
use crate::config::{NamedFile, Precision};
use crate::formats::fields::FieldFile;
use crate::formats::hdf5;
use crate::formats::seal::{Seal, unreadable};
use crate::model::{HistoryKind, JobInfo, Position, inline};
use crate::output::History;
use crate::util::Error;

/// Where there are no locks, the ranks of a killed job can replace the file for a second or two after its launcher has gone.
const ATTEMPTS: usize = 50;
const PAUSE: Duration = Duration::from_millis(100);
const HISTORY_BLOCK: usize = 1 << 16;

/// A checkpoint that a job can resume from.
pub struct Saved {
    pub checkpoint: Checkpoint,
    pub monitored: SavedHistory,
    pub completion: Completion,
}

/// How far the run that wrote a checkpoint had come.
#[derive(Clone, Copy, PartialEq)]
pub enum Completion {
    /// Under way, or at its iteration limit. Only the solver can tell whether this job has more to do.
    Open,
    /// It had ended, but did not get to write all of its outputs.
    Unwritten,
    Finished,
}

/// The monitored value of each iteration so far.
pub struct SavedHistory {
    /// Absent if the app keeps a history of its own.
    history: Option<hdf5::Array>,
    count: usize,
}

/// What a solver takes up again: the [`State`](super::State) that it saved.
pub struct Checkpoint {
    pub position: Position,
    /// Null if the solver saved none.
    pub scalars: Value,
    /// The settings that it was written with, by dotted key.
    pub problem: Map<String, Value>,
    pub archive: hdf5::File,
    /// The solution's dataset and shape.
    solution: (&'static str, Vec<usize>),
    file: NamedFile,
}

impl Checkpoint {
    /// The whole solution, of which each rank reads its own part.
    pub fn solution(&self) -> Result<FieldFile, Error> {
        self.array(self.solution.0, &self.solution.1)
    }

    /// The whole array `name`, which must have this `shape`.
    pub fn array(&self, name: &str, shape: &[usize]) -> Result<FieldFile, Error> {
        let array = self.archive.array(name, shape).map_err(|fault| self.refuse(&fault))?;
        Ok(FieldFile::of_dataset(array, &self.file, shape.into(), Precision::F64))
    }

    /// A method's work vectors, in the order in which they were saved.
    pub fn vectors(&self, shape: &[usize]) -> Result<Vec<FieldFile>, Error> {
        (0..).map(vector_name).take_while(|name| self.archive.has(name)).map(|name| self.array(&name, shape)).collect()
    }

    /// Blames the checkpoint for `fault`.
    pub fn refuse(&self, fault: &str) -> Error {
        refuse(&self.file, fault)
    }
}

impl Checkpoints<'_> {
    /// The checkpoint that is there, if any. It is only ever read.
    pub fn open(&self) -> Result<Option<Saved>, Error> {
        let Some(table) = &self.job.checkpoint else { return Ok(None) };
        let (named, ranks) = (&table.file, self.ranks);
        let is_missing = fs::metadata(&named.path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if ranks.broadcast(0, &[u8::from(is_missing)])? == [1] {
            return Ok(None);
        }
        for _ in 0..ATTEMPTS {
            if let Some((file, seal)) = open_whole(named, ranks)? {
                let saved = self.read(file, seal, named).map_err(|fault| refuse(named, &fault));
                return ranks.agree(saved).map(Some);
            }
            std::thread::sleep(PAUSE);
        }
        Err(named.refuse("keeps changing, so another job is using it; stop that job, or name another file").into())
    }

    fn read(&self, file: hdf5::File, seal: Seal, named: &NamedFile) -> Result<Saved, String> {
        let Self { job, definition, .. } = self;
        let mut theirs: Map<_, _> = serde_json::from_str(&file.text("problem")?).map_err(|error| error.to_string())?;
        // A key may have become free since the checkpoint was written.
        job.free_keys.iter().for_each(|key| _ = theirs.remove(&format!("{}.{key}", job.app)));
        let values = |key: &str| [&theirs, definition].map(|side| side.get(key).filter(|value| !value.is_null()));
        // What the job leaves to the solver, that takes from the checkpoint.
        let differs =
            |key: &&String| values(key)[0] != values(key)[1] && values(key)[1].is_none_or(|here| here != "auto");
        if let Some(key) = definition.keys().chain(theirs.keys()).find(differs) {
            let [there, here] = values(key).map(|value| value.map_or("not set".to_owned(), inline));
            let cure = "to carry on from it, give the job its value";
            return Err(format!("belongs to another problem: {key} is {there} there, and {here} here ({cure})"));
        }
        let JobInfo { layout, goal, .. } = job;
        let iterations = file.number("iterations")? as u64;
        if iterations > goal.limit {
            let limit = goal.limit;
            return Err(format!(
                "is at iteration {iterations}, past this job's limit of {limit}, which would have to be raised"
            ));
        }
        file.array(layout.name, &layout.shape)?;
        let history = (layout.outputs.history == Some(HistoryKind::Monitored))
            .then(|| file.array(&History::dataset(goal.quantity), &[iterations as usize]));
        let completion = match (seal.is_pending, file.number("finished")) {
            (true, _) => Completion::Unwritten,
            (false, Ok(_)) => Completion::Finished,
            (false, Err(_)) => Completion::Open,
        };
        let (value, solve_seconds) = (file.number("value")?, file.number("solve_seconds")?);
        let checkpoint = Checkpoint {
            position: Position { iterations, value, solve_seconds },
            scalars: file.text("state").ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default(),
            solution: (layout.name, layout.shape.clone()),
            file: named.clone(),
            problem: theirs,
            archive: file,
        };
        Ok(Saved {
            checkpoint,
            monitored: SavedHistory { history: history.transpose()?, count: iterations as usize },
            completion,
        })
    }
}

impl SavedHistory {
    /// Hands `visit` the values in blocks, each with its first iteration.
    pub fn recall(&self, mut visit: impl FnMut(u64, &[f64])) -> Result<(), Error> {
        let Some(history) = &self.history else { return Ok(()) };
        for start in (0..self.count).step_by(HISTORY_BLOCK) {
            let mut block = ArrayD::zeros(vec![HISTORY_BLOCK.min(self.count - start)]);
            let failure = |fault| Error::Failed(format!("the checkpoint's history: {fault}"));
            history.read(&[start], block.view_mut()).map_err(failure)?;
            visit(start as u64 + 1, block.as_slice().expect("a new array is in order"));
        }
        Ok(())
    }
}

/// Verifies the file and opens it, unless it was replaced before every rank had done so.
fn open_whole(named: &NamedFile, ranks: &dyn Communicator) -> Result<Option<(hdf5::File, Seal)>, Error> {
    let file = ranks.agree(File::open(&named.path).map_err(|error| Error::from(named.refuse(unreadable(error)))))?;
    let seal = ranks.agree(Seal::read(&file).map_err(|fault| refuse(named, &fault)))?;
    if ranks.gather(seal.crc)?.iter().any(|&crc| crc != seal.crc) {
        return Ok(None);
    }
    let opened = if seal.holds(&file, named, ranks)? {
        hdf5::File::open(&named.path)
    } else {
        Err("is damaged: its checksum does not match".into())
    };
    let inode = |metadata: std::io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
    if !ranks.reduce::<And>(inode(file.metadata()) == inode(fs::metadata(&named.path)))? {
        return Ok(None);
    }
    ranks.agree(opened.map(|opened| Some((opened, seal))).map_err(|fault| refuse(named, &fault)))
}

fn refuse(named: &NamedFile, fault: &str) -> Error {
    Error::Unusable(named.refuse(fault))
}
