//! The files that a run writes.

mod canvas;
mod destination;
mod heat_map;
mod history;
mod request;
mod samples;
mod scale;
mod solution;

use std::io::{self, Write};
use std::path::PathBuf;

use oxsolve_kernels::profile::Profile;

pub use history::History;
pub use request::{KEYS, Request};
pub use solution::Solution;

use crate::app::Grid;
use crate::error::Refusal;
use crate::fields::{Format, csv, npy_header};
use crate::job::{Job, NamedFile};
use crate::precision::Precision;
use destination::Destination;
use heat_map::{Axis, HeatMap};
use request::Slice;
use samples::Samples;

/// A job's outputs, each known to be writable and to replace nothing that the job needs.
pub struct Outputs<'a> {
    job: &'a Job,
    field: Option<(Destination, Format)>,
    image: Option<(Destination, Option<Slice>)>,
    history: Option<Destination>,
    trace: Option<Destination>,
}

impl<'a> Outputs<'a> {
    /// Checks every output of `job`, and leaves nothing behind.
    pub fn probe(job: &'a Job) -> Result<Self, Refusal> {
        fn probe<T: Copy>(wanted: &(NamedFile, T)) -> Result<(Destination, T), Refusal> {
            Ok((Destination::probe(&wanted.0)?, wanted.1))
        }
        let outputs = Self {
            job,
            field: job.output.field.as_ref().map(probe).transpose()?,
            image: job.output.image.as_ref().map(probe).transpose()?,
            history: job.output.history.as_ref().map(Destination::probe).transpose()?,
            trace: job.output.trace.as_ref().map(Destination::probe).transpose()?,
        };
        outputs.refuse_clashes()?;
        Ok(outputs)
    }

    fn refuse_clashes(&self) -> Result<(), Refusal> {
        let field = self.field.iter().map(|(destination, _)| (destination, true));
        let image = self.image.iter().map(|(destination, _)| (destination, false));
        let others = self.history.iter().chain(&self.trace).map(|destination| (destination, false));
        let mut earlier: Vec<&Destination> = Vec::new();
        for (destination, is_field) in field.chain(image).chain(others) {
            let clash = |what: &str| {
                let fault = format_args!("would replace {what}; choose another name");
                Err(destination.named().refuse(fault))
            };
            if destination.replaces(&self.job.path) {
                return clash("the job itself");
            }
            if let Some(other) = earlier.iter().find(|other| other.collides_with(destination)) {
                return clash(&other.named().place.key);
            }
            for input in self.job.app.inputs() {
                if destination.replaces(&input.file.path) && !(is_field && input.is_starting_field) {
                    return clash(&format!("the input {}", input.file.place.key));
                }
            }
            earlier.push(destination);
        }
        Ok(())
    }

    /// Starts the history, if the job has one.
    pub fn start_history(&self) -> Option<History> {
        let quantity = self.job.app.goal().quantity;
        self.history.as_ref().map(|destination| History::start(destination, quantity))
    }

    /// Writes each file, and gives its path or a message. One failure does not stop the rest.
    pub fn write(
        &self,
        solution: &dyn Solution,
        iterations: u64,
        history: Option<History>,
    ) -> Vec<Result<PathBuf, String>> {
        let grid = self.job.app.grid();
        let mut outcomes = Vec::new();
        let mut record = |destination: &Destination, outcome| outcomes.push(describe(destination, outcome));
        let mut image =
            self.image.as_ref().map(|(destination, slice)| (destination, Samples::new(&grid.shape, *slice)));
        if let Some((destination, format)) = &self.field {
            let blocks: Blocks = &mut |visit| {
                solution.for_each_block(&mut |values| {
                    image.iter_mut().for_each(|(_, samples)| samples.offer(values));
                    visit(values)
                })
            };
            let outcome = destination.write(|out| match format {
                Format::Npy => write_npy(out, blocks, &grid.shape, self.job.precision),
                Format::Csv => write_csv(out, blocks, &grid.shape),
            });
            record(destination, outcome);
        }
        if let Some((destination, samples)) = image {
            let outcome =
                destination.write(|out| heat_map(solution, &grid, samples, iterations)?.draw().write_png(out));
            record(destination, outcome);
        }
        if let Some((destination, history)) = self.history.as_ref().zip(history) {
            record(destination, history.finish(destination));
        }
        outcomes
    }

    /// Writes the trace, if one is wanted, and gives its path or a message.
    pub fn write_trace(&self, profile: &Profile) -> Option<Result<PathBuf, String>> {
        self.trace.as_ref().map(|destination| describe(destination, destination.write(|out| profile.write_trace(out))))
    }
}

fn describe(destination: &Destination, outcome: io::Result<()>) -> Result<PathBuf, String> {
    let NamedFile { path, place } = destination.named();
    outcome.map(|()| path.clone()).map_err(|error| format!("{place}: cannot write {}: {error}", path.display()))
}

/// Calls its argument with each block of the field.
type Blocks<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&[f64]) -> io::Result<()>) -> io::Result<()>;

fn write_npy(out: &mut impl Write, blocks: Blocks, shape: &[usize], precision: Precision) -> io::Result<()> {
    npy_header::write(out, shape, precision.bytes())?;
    blocks(&mut |values| {
        values.iter().try_for_each(|&value| match precision {
            // Exact, because the value was widened from an f32.
            Precision::F32 => out.write_all(&(value as f32).to_le_bytes()),
            Precision::F64 => out.write_all(&value.to_le_bytes()),
        })
    })
}

fn write_csv(out: &mut impl Write, blocks: Blocks, shape: &[usize]) -> io::Result<()> {
    let mut writer = match shape {
        &[length] => csv::Writer::new(out, &[length, 1]),
        _ => csv::Writer::new(out, shape),
    };
    blocks(&mut |values| values.iter().try_for_each(|&value| writer.push(value)))
}

fn heat_map(solution: &dyn Solution, grid: &Grid, samples: Samples, iterations: u64) -> io::Result<HeatMap> {
    let [down, across] = samples.axes.map(|axis| Axis {
        name: grid.axis_names[axis],
        points: grid.shape[axis],
        step: samples.steps[axis],
        spacing: grid.spacing[axis],
    });
    let mut title = format!("Iteration {iterations}");
    if let Some(Slice { axis, index }) = samples.slice {
        title += &format!(", {} = {index}", grid.axis_names[axis]);
    }
    if down.step > 1 || across.step > 1 {
        title += &format!(" (one point in {} x {})", down.step, across.step);
    }
    Ok(HeatMap { title, quantity: grid.quantity, down, across, samples: samples.finish(solution)? })
}
