//! A run, as the shared commands see it.

use oxsolve_kernels::{Outcome, Report, Stop};

use super::run::{Run, Samples, checksum_of};
use super::{journal, results, saving, writing};
use crate::app::{Ending, OnProgress, Solver};
use crate::checkpoint::{Checkpoint, State};
use crate::formats::Destination;
use crate::model::{Goal, Position, Results, Series};
use crate::output::{Outputs, Written};
use crate::util::{Error, Refusal, console};

impl Solver for Run {
    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        self.saved_at = Some(saved.position.iterations);
        saving::restore(self, &saved)
    }

    fn unrelated_files(&self, outputs: &Outputs) -> Vec<Destination> {
        let (further, history) = (outputs.further.clone(), outputs.history.clone());
        let is_unrelated = |(at, file): &(usize, Destination)| match &self.samples[*at] {
            Samples::Frames(point, _) => point.frames == 0,
            samples => ![self.written[*at], writing::checksum(samples, &self.simulation)].contains(&checksum_of(file)),
        };
        let would_lose_rows = |file: &Destination| {
            !journal::agrees(file, &self.rows)
                || !outputs.is_left_by_kill(file) && journal::goes_beyond(file, &self.rows, self.simulation.step())
        };
        let tracks = further.into_iter().enumerate().filter(is_unrelated);
        tracks.map(|(_, file)| file).chain(history.filter(would_lose_rows)).collect()
    }

    fn start(&mut self, outputs: Option<&Outputs>) -> Result<(), Error> {
        let step = self.simulation.step();
        self.protocol.check_start(step)?;
        // The last to be prepared is the first to run.
        for stage in self.protocol.stages.iter().rev().filter(|stage| stage.steps.end > step.max(stage.steps.start)) {
            self.simulation.prepare(&stage.dynamics)?;
        }
        let opened = outputs.map_or(Ok(()), |outputs| self.open_files(outputs));
        self.ranks.agree(opened.map_err(|message| Error::from(Refusal(message))))?;
        self.protocol.remarks.iter().filter(|_| outputs.is_some()).for_each(console::note);
        self.sample()
    }

    fn write_failure(&self) -> Option<&str> {
        self.write_failure.as_deref()
    }

    fn ended(&self, _: Goal, _: Position) -> Option<Outcome> {
        self.verdict()
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        let (end, mut outcome) = (self.simulation.step() + stop.max_iterations, Outcome::Completed);
        while outcome == Outcome::Completed && self.simulation.step() < end.min(self.protocol.steps()) {
            outcome = if self.write_failure.is_some() { Outcome::Cancelled } else { self.advance(end, progress)? };
        }
        match outcome {
            Outcome::Cancelled if self.simulation.step() == end => outcome = Outcome::Completed,
            // The run may end here with no checkpoint, and a frame that cannot be written must not pass unsaid.
            Outcome::Cancelled => self.sync()?,
            _ => {}
        }
        let outcome = self.verdict().filter(|_| outcome == Outcome::Completed).unwrap_or(outcome);
        Ok(Report::new(outcome, self.simulation.step(), self.simulation.thermo().temperature))
    }

    fn results(&self, _: Report, seconds: f64) -> Result<Results, Error> {
        results::measure(self, seconds)
    }

    fn series(&self) -> Option<Series> {
        Some(results::series(self))
    }

    fn state(&mut self) -> Result<State<'_>, Error> {
        self.sync().map(|()| saving::state(self))
    }

    fn saved(&mut self, position: Position) {
        self.saved_at = Some(position.iterations);
    }

    fn write(&mut self, ending: Ending) -> Result<Vec<Written>, Error> {
        writing::write(self, &ending)
    }
}
