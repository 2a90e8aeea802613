//! Writing a solution, its picture and its history, once a run has ended.

use std::io::{self, Write};

use ndarray::ArrayD;
use oxsolve_kernels::comm::OneProcess;
use oxsolve_solvers::sparse::files::ArrayWriter;

use super::image::{self, RegionsAt, Samples};
use super::solution::{Solution, Visit};
use super::{Archive, History, NamedArray, Outputs, Stream, Written, xdmf};
use crate::formats::Destination;
use crate::formats::fields::{Format, csv, npy};
use crate::formats::hdf5::Attribute;
use crate::model::{JobInfo, Picture, Status, Summary};

/// Raised whenever an HDF5 result's contents change their meaning.
const RESULT_FORMAT_VERSION: u64 = 1;

/// Those that an HDF5 result holds beside the solution.
type Datasets<'a> = &'a [(&'static str, ArrayD<f64>)];

impl Outputs<'_> {
    /// Writes each file. One failure does not stop the rest.
    pub fn write(
        &self,
        solution: Option<&Solution>,
        further: Datasets,
        regions_at: RegionsAt,
        summary: &Summary,
        history: Option<&History>,
    ) -> Vec<Written> {
        let JobInfo { layout, goal, output, .. } = self.job;
        let image = |picture| self.image.as_ref().filter(|_| layout.outputs.picture == Some(picture));
        let mut samples = image(Picture::HeatMap).map(|_| Samples::new(&layout.shape, output.plane));
        let mut outcomes = vec![];
        if let (Some(to), Some(solution)) = (&self.solution, solution) {
            // The starting guess of a column that has failed is worth more than its result.
            let is_worse = summary.status == Status::Failed && self.input_at(to).is_some();
            let to = &if is_worse { to.with_backup(&self.reserved) } else { to.clone() };
            let written = self.write_solution(to, solution, further, summary, history, samples.as_mut());
            let description = written.is_ok().then(|| self.write_xdmf(to)).flatten();
            outcomes.extend([to.describe(written)].into_iter().chain(description));
        }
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

    /// The `samples` see the values on their way to the file.
    fn write_solution(
        &self,
        to: &Destination,
        solution: &Solution,
        further: Datasets,
        summary: &Summary,
        history: Option<&History>,
        mut samples: Option<&mut Samples>,
    ) -> io::Result<()> {
        let (shape, precision) = (&self.job.layout.shape, self.job.precision);
        let mut blocks = |visit: Visit| {
            solution.for_each_block(&mut |values| {
                samples.iter_mut().for_each(|samples| samples.offer(values));
                visit(values)
            })
        };
        let mut table = |separator| to.write(|out| csv::write(out, shape, separator, &mut blocks));
        match Format::of_vectors(to.named()).map_err(io::Error::other)? {
            Format::Csv => table(b','),
            Format::Text => table(b' '),
            Format::Npy => to.write(|out| {
                npy::write_header(out, shape, precision.bytes())?;
                blocks(&mut |values| out.write_all(&precision.encode(values)))
            }),
            Format::Market => to.write(|out| write_market(out, solution, shape)),
            Format::Hdf5 => {
                let further = further.iter().map(|(name, array)| NamedArray::on_host(name, array.view()));
                let values = Stream::new(precision, |visit| Ok(blocks(visit)));
                let mut archive = Archive::new(self.job, &OneProcess, values, further.collect());
                to.write_at(|path, file| archive.write((path, file), 0, provenance(summary), history))
            }
        }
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
