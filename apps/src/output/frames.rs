//! A series of fields that ParaView plays: a list, and a folder with a grid for each frame.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind, Write};

use oxsolve_kernels::comm::Communicator;
use serde::{Deserialize, Serialize};

use super::vectors::{Vector, write_vtr};
use super::{Part, Written, xdmf};
use crate::config::{NamedFile, Precision};
use crate::formats::Destination;
use crate::model::Layout;
use crate::util::{Error, words};

/// The frames so far. A checkpoint holds them.
#[derive(Default, Deserialize, Serialize)]
pub struct Frames {
    times: Vec<f64>,
    /// Beside the list. Each fresh start makes its own, so an earlier run's list keeps its frames.
    folder: Option<String>,
    /// Only rank zero has it.
    #[serde(skip)]
    list: Option<Destination>,
    /// The earlier frames that a resumed run has not found.
    #[serde(skip)]
    lost: HashSet<usize>,
}

impl Frames {
    pub fn last_time(&self) -> Option<f64> {
        self.times.last().copied()
    }

    /// Makes ready to write this `list`, on rank zero. The error is a message for the user.
    pub fn open(&mut self, list: &Destination) -> Result<(), String> {
        let (path, stem) = (list.target(), list.target().file_stem().unwrap_or_default().to_string_lossy());
        let mut names =
            [format!("{stem}.frames")].into_iter().chain((1..).map(|number| format!("{stem}.{number}.frames")));
        if let Some(folder) = &self.folder {
            fs::create_dir_all(path.with_file_name(folder)).map_err(|error| list.failure(error))?;
        }
        while let Some(name) = self.folder.is_none().then(|| names.next()).flatten() {
            match fs::create_dir(path.with_file_name(&name)) {
                Ok(()) => self.folder = Some(name),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(list.failure(error)),
            }
        }
        self.lost = (0..self.times.len()).filter(|&frame| !path.with_file_name(self.file_of(frame)).exists()).collect();
        self.list = Some(list.clone());
        list.write(|out| self.write_list(out)).map_err(|error| list.failure(error))
    }

    /// Writes a frame, and then lists it. Every rank calls it, and gets the message of a failure.
    pub fn add(
        &mut self,
        time: f64,
        ranks: &dyn Communicator,
        layout: &Layout,
        field: Part,
    ) -> Result<Option<String>, Error> {
        let locate = |list: &Destination| {
            let path = list.target().with_file_name(self.file_of(self.times.len()));
            Destination::locate(&NamedFile { path, place: list.named().place.clone() }).map_err(|refusal| refusal.0)
        };
        let located = self.list.as_ref().map(locate).transpose();
        let to = located.as_ref().ok().and_then(Option::as_ref);
        let written = match field.precision {
            Precision::F32 => write_vtr(to, ranks, layout, field, None::<Vector<f32, 1>>),
            Precision::F64 => write_vtr(to, ranks, layout, field, None::<Vector<f64, 1>>),
        }?;
        self.times.push(time);
        let list = |list: &Destination| list.write(|out| self.write_list(out)).map_err(|error| list.failure(error));
        let outcome = located.and(written.transpose()).and_then(|_| self.list.as_ref().map_or(Ok(()), list));
        let message = ranks.gather_text(&outcome.err().unwrap_or_default())?.concat();
        if !message.is_empty() {
            self.times.pop();
        }
        Ok(Some(message).filter(|message| !message.is_empty()))
    }

    /// The list, on rank zero.
    pub fn written(&self) -> Option<Written> {
        self.list.as_ref().map(|list| Ok(list.named().path.clone()))
    }

    fn file_of(&self, frame: usize) -> String {
        format!("{}/{frame:05}.vtr", self.folder.as_deref().unwrap_or_default())
    }

    fn write_list(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "<?xml version=\"1.0\"?>\n<VTKFile type=\"Collection\" version=\"1.0\">\n  <Collection>")?;
        for (frame, &time) in self.times.iter().enumerate().filter(|(frame, _)| !self.lost.contains(frame)) {
            let (time, file) = (words::number(time), xdmf::escaped(&self.file_of(frame)));
            writeln!(out, "    <DataSet timestep=\"{time}\" file=\"{file}\"/>")?;
        }
        writeln!(out, "  </Collection>\n</VTKFile>")
    }
}
