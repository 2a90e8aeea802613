//! Writing a solution, its picture and its history, once a run has ended.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use ndarray::ArrayD;
use oxsolve_kernels::Or;
use oxsolve_kernels::comm::Communicator;
use oxsolve_solvers::sparse::files::ArrayWriter;

use super::image::{self, RegionsAt, Samples};
use super::shared::write_arrays;
use super::solution::{Part, Solution, Visit};
use super::{Archive, ArchiveKind, History, NamedArray, Outputs, Stream, Written, xdmf};
use crate::formats::Destination;
use crate::formats::fields::{Format, csv, npy};
use crate::formats::hdf5::Attribute;
use crate::model::{JobInfo, Picture, Status, Summary};
use crate::util::Error;

/// Raised whenever an HDF5 result's contents change their meaning.
const RESULT_FORMAT_VERSION: u64 = 1;

/// What there is to write, once a run has ended.
pub struct EndState<'a> {
    pub job: &'a JobInfo,
    pub solution: &'a Part<'a>,
    /// Without a solution, only the files that show why are written.
    pub has_solution: bool,
    /// The datasets that an HDF5 result holds beside the solution.
    pub further: &'a [(&'static str, ArrayD<f64>)],
    pub regions_at: RegionsAt<'a>,
    pub summary: &'a Summary,
    pub history: Option<&'a History>,
}

impl EndState<'_> {
    /// Writes each file. One failure does not stop the rest. Only rank zero has `outputs`, and gets their outcomes.
    pub fn write(&self, outputs: Option<&Outputs>, ranks: &dyn Communicator) -> Result<Vec<Written>, Error> {
        let JobInfo { layout, output, .. } = self.job;
        let to = outputs.filter(|_| self.has_solution).and_then(|outputs| outputs.for_solution(self.summary));
        let is_mapped =
            outputs.is_some_and(|it| it.image.is_some()) && layout.outputs.picture == Some(Picture::HeatMap);
        let mut samples = is_mapped.then(|| Samples::new(&layout.shape, output.plane));
        let binary = self.write_binary(to.as_ref(), ranks, samples.as_mut())?;
        let is_drawn =
            outputs.is_some_and(|it| it.image.is_some()) && layout.outputs.picture != Some(Picture::Residuals);
        let needs_solution = ranks.reduce::<Or>(self.has_solution && is_drawn || to.is_some() && binary.is_none())?;
        let write_rest = |solution: Option<&Solution>| {
            let (Some(outputs), mut outcomes) = (outputs, vec![]) else { return vec![] };
            let as_text = |(to, solution)| write_text(to, solution, &layout.shape, samples.as_mut());
            if let (Some(to), Some(written)) = (&to, binary.or_else(|| to.as_ref().zip(solution).map(as_text))) {
                let description = written.is_ok().then(|| outputs.write_xdmf(to)).flatten();
                outcomes.extend([to.describe(written)].into_iter().chain(description));
            }
            outcomes.extend(outputs.write_views(self, solution, samples));
            outcomes
        };
        if !needs_solution {
            return Ok(write_rest(None));
        }
        Ok(self.solution.collect(ranks, &layout.shape, |solution| write_rest(Some(solution)))?.unwrap_or_default())
    }

    /// The outcome, if the file is of a kind in which each value's place is known, so that the ranks can share the work.
    /// The `samples` see the values on their way there.
    fn write_binary(
        &self,
        to: Option<&Destination>,
        ranks: &dyn Communicator,
        mut samples: Option<&mut Samples>,
    ) -> Result<Option<io::Result<()>>, Error> {
        let (&Self { job, history, .. }, shape) = (self, &self.job.layout.shape);
        let format = to.and_then(|to| Format::of_vectors(to.named()).ok());
        let is_npy = ranks.reduce::<Or>(matches!(format, Some(Format::Npy)))?;
        if !is_npy && !ranks.reduce::<Or>(matches!(format, Some(Format::Hdf5)))? {
            return Ok(None);
        }
        let solution = Stream::new(job.precision, |writers, place| {
            self.solution.deal(ranks, shape, writers, &mut |first, values| {
                samples.iter_mut().for_each(|samples| samples.offer(values));
                place(first, values)
            })
        });
        if is_npy {
            let lay_out = |_: &Path, mut file: &File| {
                npy::write_header(&mut file, shape, job.precision.bytes())?;
                Ok(vec![file.stream_position()?])
            };
            let array = NamedArray { name: job.layout.name.into(), shape: shape.clone(), values: solution };
            return write_arrays(to, ranks, vec![array], lay_out, |_, _| Ok(())).map(Some);
        }
        let arrays = self.further.iter().map(|(name, array)| NamedArray::on_host(name, array.view())).collect();
        let attributes = provenance(self.summary);
        Archive { job, solution, arrays, attributes, history, kind: ArchiveKind::Result }.write(to, ranks).map(Some)
    }
}

/// The `samples` see the values on their way to the file.
fn write_text(
    to: &Destination,
    solution: &Solution,
    shape: &[usize],
    mut samples: Option<&mut Samples>,
) -> io::Result<()> {
    let mut blocks = |visit: Visit| {
        solution.for_each_block(&mut |values| {
            samples.iter_mut().for_each(|samples| samples.offer(values));
            visit(values)
        })
    };
    match Format::of_vectors(to.named()).map_err(io::Error::other)? {
        Format::Market => to.write(|out| write_market(out, solution, shape)),
        Format::Csv => to.write(|out| csv::write(out, shape, b',', &mut blocks)),
        _ => to.write(|out| csv::write(out, shape, b' ', &mut blocks)),
    }
}

impl Outputs<'_> {
    fn for_solution(&self, summary: &Summary) -> Option<Destination> {
        let to = self.solution.as_ref()?;
        // The starting guess of a column that has failed is worth more than its result.
        let is_worse = summary.status == Status::Failed && self.input_at(to).is_some();
        Some(if is_worse { to.with_backup(&self.reserved) } else { to.clone() })
    }

    /// Writes the picture and the history.
    fn write_views(&self, state: &EndState, solution: Option<&Solution>, samples: Option<Samples>) -> Vec<Written> {
        let (&EndState { regions_at, summary, history, .. }, JobInfo { layout, goal, .. }) = (state, self.job);
        let image = |picture| self.image.as_ref().filter(|_| layout.outputs.picture == Some(picture));
        let mut outcomes = vec![];
        if let (Some(to), Some(solution), Some(samples)) = (&self.image, solution, samples) {
            let written = to.write(|out| image::write_heat_map(out, solution, layout, samples, regions_at, summary));
            outcomes.push(to.describe(written));
        }
        if let (Some(to), Some(solution)) = (image(Picture::Profile), solution) {
            outcomes.push(to.describe(to.write(|out| image::write_profile(out, solution, layout, summary))));
        }
        if let (Some(to), Some(history)) = (image(Picture::Residuals), history) {
            outcomes.push(to.describe(to.write(|out| image::write_residuals(out, history, *goal, summary))));
        }
        if let (Some(to), Some(history)) = (&self.history, history) {
            outcomes.push(to.describe(to.write(|out| history.write_csv(out, goal.quantity))));
        }
        outcomes
    }

    fn write_xdmf(&self, result: &Destination) -> Option<Written> {
        let (to, geometry) = self.xdmf.as_ref().zip(self.job.layout.geometry.as_ref())?;
        // The job does not name this file, so one that we did not write for this result is kept.
        let to = if xdmf::describes(to.target(), result.named()) { to.clone() } else { to.with_backup(&self.reserved) };
        Some(to.describe(to.write(|out| xdmf::write(out, result.named(), self.job, geometry))))
    }
}

/// What an HDF5 result says of the run that made it.
fn provenance(summary: &Summary) -> Vec<(&'static str, Attribute)> {
    let text = |text: &str| Attribute::Text(text.to_owned());
    let mut attributes = vec![
        ("format_version", Attribute::Count(RESULT_FORMAT_VERSION)),
        ("status", text(summary.status.name())),
        ("reason", text(&summary.reason)),
        ("iterations", Attribute::Count(summary.iterations)),
        ("result", text(&summary.result.to_string())),
        ("backend", text(summary.backend)),
        ("device", text(&summary.device)),
        ("ranks", Attribute::Count(summary.ranks as u64)),
        ("threads", Attribute::Count(summary.threads as u64)),
    ];
    attributes.extend(summary.resumed_from.map(|iteration| ("resumed_from", Attribute::Count(iteration))));
    #[cfg(feature = "mpi")]
    attributes.push(("mpi_version", text(&oxsolve_kernels::comm::Mpi::library())));
    attributes
}

fn write_market(out: &mut impl Write, solution: &Solution, shape: &[usize]) -> io::Result<()> {
    let columns = shape.get(1).copied().unwrap_or(1);
    let mut writer = ArrayWriter::new(out, shape[0], columns)?;
    (0..columns).try_for_each(|column| solution.for_each_block_of_column(column, &mut |values| writer.push(values)))?;
    writer.finish().map(drop)
}
