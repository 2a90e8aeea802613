//! What results and checkpoints in HDF5 have in common: named arrays, a history, and the job that made them.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use oxsolve_kernels::comm::Communicator;

use super::history::History;
use super::shared::{NamedArray, Stream, write_arrays};
use crate::config::Precision;
use crate::formats::hdf5::{self, Attribute, Dataset, Element};
use crate::formats::{Destination, seal};
use crate::model::JobInfo;
use crate::util::{Error, console};

/// An HDF5 file that is yet to be written. Only rank zero's attributes and history count.
pub struct Archive<'a> {
    pub job: &'a JobInfo,
    pub solution: Stream<'a>,
    pub arrays: Vec<NamedArray<'a>>,
    pub attributes: Vec<(&'static str, Attribute)>,
    pub history: Option<&'a History>,
    pub kind: ArchiveKind,
}

/// What an [`Archive`] is for.
#[derive(Clone, Copy)]
pub enum ArchiveKind {
    Result,
    /// It is sealed, with whether its run's outputs are pending.
    Checkpoint {
        is_pending: bool,
    },
}

impl Archive<'_> {
    /// Every rank calls it, and only rank zero has a destination. The inner error is a failure to write.
    pub fn write(self, to: Option<&Destination>, ranks: &dyn Communicator) -> Result<io::Result<()>, Error> {
        let Self { job, solution, mut arrays, attributes, history, kind } = self;
        arrays
            .insert(0, NamedArray { name: job.layout.name.into(), shape: job.layout.shape.clone(), values: solution });
        let planes = job.layout.geometry.iter().flat_map(|geometry| geometry.planes.iter().enumerate());
        let graded = planes.filter(|(_, planes)| !planes.is_empty());
        arrays.extend(
            graded.map(|(axis, planes)| NamedArray::on_host(&format!("planes/{axis}"), ndarray::aview1(planes))),
        );
        let element = |values: &Stream| if values.precision == Precision::F32 { Element::F32 } else { Element::F64 };
        let mut datasets: Vec<_> =
            arrays.iter().map(|it| Dataset::new(&it.name, element(&it.values), &it.shape)).collect();
        if let Some(geometry) = job.layout.geometry.as_ref().filter(|geometry| !geometry.is_graded()) {
            let axes = [("spacing", &geometry.spacing), ("origin", &geometry.origin)];
            datasets[0].attributes = axes.map(|(name, axes)| (name, Attribute::Numbers(axes.clone()))).into();
        }
        let user_block = if let ArchiveKind::Result = kind { 0 } else { seal::BYTES };
        let lay_out = |path: &Path, file: &File| lay_out(job, (path, file), user_block, attributes, datasets, history);
        let seal = |file: &File, writers: &dyn Communicator| match kind {
            ArchiveKind::Result => Ok(()),
            ArchiveKind::Checkpoint { is_pending } => seal::apply(file, is_pending, writers),
        };
        write_arrays(to, ranks, arrays, lay_out, seal)
    }
}

/// Fills the empty `file` at `path` with all but the values of the `datasets`, and returns where those belong.
fn lay_out(
    job: &JobInfo,
    (path, file): (&Path, &File),
    user_block: u64,
    mut attributes: Vec<(&'static str, Attribute)>,
    mut datasets: Vec<Dataset>,
    history: Option<&History>,
) -> io::Result<Vec<u64>> {
    let texts = [
        ("app", Some(job.app.to_owned())),
        ("job", Some(job.resolved())),
        ("oxsolve_version", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("hdf5_version", hdf5::version()),
    ];
    attributes.extend(texts.into_iter().filter_map(|(name, text)| Some((name, Attribute::Text(text?)))));
    attributes.push(("warnings", Attribute::Texts(console::warnings().clone())));
    let arrays = datasets.len();
    if let Some(count) = history.map(|history| history.count() as usize) {
        let columns = [(job.goal.quantity, Element::F64), ("iteration", Element::U64)];
        datasets.extend(columns.map(|(name, element)| Dataset::new(&History::dataset(name), element, &[count])));
    }
    let (mut offsets, mut out) = (hdf5::lay_out(path, user_block, &attributes, &datasets)?, BufWriter::new(file));
    if let (Some(history), &[values, iterations]) = (history, &offsets.split_off(arrays)[..]) {
        out.seek(SeekFrom::Start(values))?;
        history.for_each_block(&mut |block| out.write_all(&Precision::F64.encode(block)))?;
        out.seek(SeekFrom::Start(iterations))?;
        (1..=history.count()).try_for_each(|iteration| out.write_all(&iteration.to_le_bytes()))?;
    }
    out.flush().map(|()| offsets)
}
