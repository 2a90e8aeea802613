//! What results and checkpoints in HDF5 have in common: named arrays, a history, and the job that made them.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use ndarray::{CowArray, Dimension};
use oxsolve_kernels::comm::Communicator;

use super::history::History;
use super::solution::{Gathers, Part, Visit};
use crate::config::Precision;
use crate::formats::hdf5::{self, Attribute, Dataset, Element};
use crate::model::JobInfo;
use crate::util::{Error, console};

/// The ranks, the array's shape, and what takes its blocks on rank zero. The inner error is that one's.
type Gather<'a> = Box<dyn FnOnce(&dyn Communicator, &[usize], Visit) -> Result<io::Result<()>, Error> + 'a>;

/// The values of an array, wherever they lie. They reach rank zero a block at a time, in C order.
pub struct Stream<'a> {
    precision: Precision,
    gather: Gather<'a>,
}

impl<'a> Stream<'a> {
    /// Values that `gather` hands to its argument on rank zero. Every rank calls it once, even if nothing can be written.
    pub fn new(precision: Precision, gather: impl FnOnce(Visit) -> Result<io::Result<()>, Error> + 'a) -> Self {
        Self { precision, gather: Box::new(|_, _, visit| gather(visit)) }
    }
}

impl<'a> From<Part<'a>> for Stream<'a> {
    fn from(part: Part<'a>) -> Self {
        let precision = part.precision;
        let gather: Gather = Box::new(move |ranks, shape, visit| {
            Ok(part.collect(ranks, shape, |whole| whole.for_each_block(visit))?.unwrap_or(Ok(())))
        });
        Self { precision, gather }
    }
}

/// An array on its way into an HDF5 file.
pub struct NamedArray<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Stream<'a>,
}

impl<'a> NamedArray<'a> {
    /// One that is on rank zero's host.
    pub fn on_host<D: Dimension>(name: &str, values: impl Into<CowArray<'a, f64, D>>) -> Self {
        let values = values.into().into_dyn();
        let shape = values.shape().to_vec();
        let gather = move |visit: Visit| {
            let values = values.as_standard_layout();
            Ok(values.as_slice().expect("it is in C order").chunks(1 << 16).try_for_each(visit))
        };
        Self { name: name.into(), shape, values: Stream::new(Precision::F64, gather) }
    }
}

/// An HDF5 file that is yet to be written.
pub struct Archive<'a> {
    job: &'a JobInfo,
    datasets: Vec<Dataset>,
    /// The bytes of each array.
    arrays: Gathers<'a, u8>,
}

impl<'a> Archive<'a> {
    /// One of the job's `solution` and any further `arrays`.
    pub fn new(
        job: &'a JobInfo,
        ranks: &'a dyn Communicator,
        solution: Stream<'a>,
        mut arrays: Vec<NamedArray<'a>>,
    ) -> Self {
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
        let gathers = Gathers::new(arrays.len(), move |visit| {
            let NamedArray { shape, values, .. } = arrays.remove(0);
            (values.gather)(ranks, &shape, &mut |block| visit(&values.precision.encode(block)))
        });
        Self { job, datasets, arrays: gathers }
    }

    /// Fills the empty `file` at `path`, on rank zero. It leaves `user_block` bytes free at the start.
    pub fn write(
        &mut self,
        (path, file): (&Path, &File),
        user_block: u64,
        mut attributes: Vec<(&'static str, Attribute)>,
        history: Option<&History>,
    ) -> io::Result<()> {
        let texts = [
            ("app", Some(self.job.app.to_owned())),
            ("job", Some(self.job.resolved())),
            ("oxsolve_version", Some(env!("CARGO_PKG_VERSION").to_owned())),
            ("hdf5_version", hdf5::version()),
        ];
        attributes.extend(texts.into_iter().filter_map(|(name, text)| Some((name, Attribute::Text(text?)))));
        attributes.push(("warnings", Attribute::Texts(console::warnings().clone())));
        let arrays = self.datasets.len();
        if let Some(count) = history.map(|history| history.count() as usize) {
            let columns = [(self.job.goal.quantity, Element::F64), ("iteration", Element::U64)];
            self.datasets
                .extend(columns.map(|(name, element)| Dataset::new(&History::dataset(name), element, &[count])));
        }
        let offsets = hdf5::lay_out(path, user_block, &attributes, &self.datasets)?;

        let (mut out, mut offsets) = (BufWriter::new(file), offsets.into_iter().map(SeekFrom::Start));
        for start in offsets.by_ref().take(arrays) {
            out.seek(start)?;
            self.arrays.write_next(&mut |bytes| out.write_all(bytes))?;
        }
        if let (Some(history), Some(values), Some(iterations)) = (history, offsets.next(), offsets.next()) {
            out.seek(values)?;
            history.for_each_block(&mut |block| out.write_all(&Precision::F64.encode(block)))?;
            out.seek(iterations)?;
            (1..=history.count()).try_for_each(|iteration| out.write_all(&iteration.to_le_bytes()))?;
        }
        out.flush()
    }

    /// Takes this rank's part in gathering each array that it has not written. Every rank calls it.
    pub fn finish(self) -> Result<(), Error> {
        self.arrays.finish()
    }
}
