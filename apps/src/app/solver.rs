//! What the commands need from a problem that has been set up.

use std::ops::ControlFlow;

use ndarray::ArrayD;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Outcome, Progress, Report, Stop};

use crate::checkpoint::{Checkpoint, State};
use crate::formats::Destination;
use crate::model::{Goal, JobInfo, Position, Results, Series, Summary};
use crate::output::{EndState, History, Outputs, Part, Written};
use crate::util::Error;

/// Hears of each batch of iterations, and may ask for a pause.
pub type OnProgress<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// One rank's part of a problem, in its backend's memory. Every rank makes the same calls.
pub trait Solver {
    /// Iterates until `stop`, and tells `progress` the monitored value of each iteration. The counts in the progress
    /// and the report include every earlier call, and the iterations of a restored checkpoint.
    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error>;

    /// Measures the solution of a solve that took `seconds`.
    fn results(&self, report: Report, seconds: f64) -> Result<Results, Error>;

    /// This rank's part of the solution. A solver that has none must give its own [`state`](Self::state), and
    /// [`write`](Self::write) by itself.
    fn solution(&self) -> Result<Part<'_>, Error> {
        Err(Error::Failed("this app's solution is no field".into()))
    }

    /// What a checkpoint holds. By default that is the solution alone.
    fn state(&mut self) -> Result<State<'_>, Error> {
        Ok(State::new(self.solution()?))
    }

    /// Goes on from a checkpoint, which may have been written on another backend and other ranks.
    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error>;

    /// Further datasets of an HDF5 result, by name. Every rank is asked, and rank zero's are written.
    fn datasets(&self) -> Result<Vec<(&'static str, ArrayD<f64>)>, Error> {
        Ok(vec![])
    }

    /// For a picture: a number for the region that each point of a lattice lies in, in C order, or none at all.
    /// `places` has the rising coordinates of the points along each axis.
    fn regions_at(&self, _places: &[&[f64]]) -> Result<Vec<u16>, Error> {
        Ok(vec![])
    }

    /// Writes the outputs that are the app's own. Every rank is asked, and only rank zero gives their outcomes.
    fn write_further(&self, _ending: &Ending) -> Result<Vec<Written>, Error> {
        Ok(vec![])
    }

    /// What set-up found that the user should know.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// The job's `goal`, with any limit that is known only after set-up.
    fn goal(&self, goal: Goal) -> Goal {
        goal
    }

    /// The most sweeps in one pass over memory, if that can vary.
    fn sweeps_per_pass(&self) -> Option<usize> {
        None
    }

    /// How the run has ended, if it has by `position`.
    fn ended(&self, goal: Goal, position: Position) -> Option<Outcome> {
        goal.reached(position)
    }

    /// Whether the run may go on after a monitored value has met the tolerance.
    fn may_pass_tolerance(&self) -> bool {
        false
    }

    /// A list that belongs in the results, and is too long to be held there.
    fn series(&self) -> Option<Series> {
        None
    }

    /// After a restore: those of `outputs` that the checkpoint's run cannot have left as they are.
    fn unrelated_files(&self, _outputs: &Outputs) -> Vec<Destination> {
        vec![]
    }

    /// Opens the files that are written as the run goes. It follows any restore, and only rank zero has `outputs`.
    fn start(&mut self, _outputs: Option<&Outputs>) -> Result<(), Error> {
        Ok(())
    }

    /// Why a file that is written as the run goes has failed, alike on every rank. The run then stops, and is saved.
    fn write_failure(&self) -> Option<&str> {
        None
    }

    /// Notes that a checkpoint of `position` is on the disk.
    fn saved(&mut self, _position: Position) {}

    /// Writes the outputs. Only rank zero gives their outcomes.
    fn write(&mut self, ending: Ending) -> Result<Vec<Written>, Error> {
        let Ending { ranks, job, outputs, summary, history, has_solution } = ending;
        let datasets = self.datasets()?;
        let regions_at =
            |places: &[&[f64]]| self.regions_at(places).map_err(|error| std::io::Error::other(error.to_string()));
        let (solution, further, regions_at) = (self.solution()?, &datasets, &regions_at);
        let state = EndState { job, solution: &solution, has_solution, further, regions_at, summary, history };
        let outcomes = state.write(outputs, ranks)?;
        drop(solution);
        Ok([outcomes, self.write_further(&ending)?].concat())
    }
}

/// What there is to write from, once a run has ended.
pub struct Ending<'a> {
    pub ranks: &'a dyn Communicator,
    pub job: &'a JobInfo,
    /// Only rank zero has them.
    pub outputs: Option<&'a Outputs<'a>>,
    pub summary: &'a Summary,
    pub history: Option<&'a History>,
    /// Without a solution, only the files that show why are written.
    pub has_solution: bool,
}
