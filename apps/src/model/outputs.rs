//! The job's `[output]` and `[checkpoint]` tables.

use serde::Deserialize;

use super::{Layout, Picture};
use crate::config::{Count, Entry, Iterations, NamedFile, Spanned, Value, ValueOr, job_value};
use crate::formats::hdf5;
use crate::util::Refusal;

const DEFAULT_CHECKPOINT_SECONDS: f64 = 600.0;

/// The files that a job asks for.
#[derive(Default, Deserialize)]
pub struct OutputTable {
    /// For the solution.
    pub file: Option<NamedFile>,
    pub image: Option<NamedFile>,
    pub history: Option<NamedFile>,
    slice: Option<Spanned<ValueOr<SliceTable>>>,
    /// The plane that the image shows, if the field has three axes.
    #[serde(skip)]
    pub plane: Option<Slice>,
    /// The command line names this one.
    #[serde(skip)]
    pub trace: Option<NamedFile>,
}

#[derive(Deserialize)]
struct SliceTable {
    axis: Option<Count<0, 2>>,
    index: Option<Entry>,
}

/// The plane of a 3-D field on which `axis` has `index`.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: usize,
    pub index: usize,
}

impl OutputTable {
    /// Refuses what a solution of this `layout` does not offer, and chooses the image's plane.
    pub fn resolve(&mut self, layout: &Layout) -> Result<(), Refusal> {
        let Layout { outputs, shape, .. } = layout;
        self.file.iter().try_for_each(outputs.check_format)?;
        for (file, is_offered, extension) in
            [(&self.image, outputs.picture.is_some(), "png"), (&self.history, outputs.history.is_some(), "csv")]
        {
            match file {
                Some(file) if !is_offered => {
                    let offered =
                        if outputs.history.is_some() { "output.file and output.history" } else { "output.file" };
                    return Err(file.place.refuse(format_args!("this app writes only {offered}; remove this")));
                }
                Some(file) if file.extension() != extension => {
                    return Err(file.refuse(format_args!("unknown format; end the name with .{extension}")));
                }
                _ => {}
            }
        }
        let (axis, index) = match &self.slice {
            None => (0, None),
            Some(slice) if self.image.is_none() => {
                return Err(slice.refuse("there is no image to slice; name one in output.image, or remove this"));
            }
            Some(slice) if outputs.picture != Some(Picture::HeatMap) => {
                return Err(slice.refuse("the image is a plot, with no planes; remove this"));
            }
            Some(slice) if shape.len() != 3 => return Err(slice.refuse("a 2-D field is drawn whole; remove this")),
            Some(slice) => match (&slice.value, &slice.entry.value) {
                (ValueOr::Table(SliceTable { axis, index }), _) => (axis.map_or(0, |axis| axis.0), index.as_ref()),
                (_, Value::Integer(_) | Value::Float(_)) => (0, Some(&slice.entry)),
                _ => return Err(slice.entry.expected("an index, or a table like { axis = 1, index = 20 }")),
            },
        };
        if shape.len() == 3 && self.image.is_some() && outputs.picture == Some(Picture::HeatMap) {
            let index = index.map_or(Ok(shape[axis] / 2), |index| index.count(0..=shape[axis] - 1))?;
            self.plane = Some(Slice { axis, index });
        }
        Ok(())
    }
}

job_value! {
    Interval(f64) = |entry| entry.number_where("a positive number of seconds", |seconds| seconds > 0.0);
}

/// Where checkpoints go, and how often. One is also written when a run ends or is interrupted.
#[derive(Deserialize)]
#[serde(expecting = "add one, as in file = \"run.ckpt.h5\"")]
pub struct CheckpointTable {
    pub file: NamedFile,
    every: Option<Iterations>,
    every_seconds: Option<Interval>,
}

impl Spanned<CheckpointTable> {
    /// The table, if a solution of this `layout` can be saved.
    pub fn checked(self, layout: &Layout) -> Result<CheckpointTable, Refusal> {
        if !layout.outputs.checkpoints {
            return Err(self.refuse("this app makes one pass, and has nothing to resume; remove this"));
        }
        hdf5::require(&self.value.file).map(|()| self.value)
    }
}

impl CheckpointTable {
    /// One is due at each multiple of this many iterations.
    pub fn every(&self) -> Option<u64> {
        self.every.map(|every| every.0)
    }

    /// One is due after this long without one.
    pub fn every_seconds(&self) -> Option<f64> {
        let default = self.every.is_none().then_some(DEFAULT_CHECKPOINT_SECONDS);
        self.every_seconds.as_ref().map(|seconds| seconds.0).or(default)
    }
}
