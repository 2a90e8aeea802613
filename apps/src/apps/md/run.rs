//! Running a job's stages, and sampling on the way.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Or, Outcome, Progress};
use oxsolve_solvers::md::files::Frame;
use oxsolve_solvers::md::{Rdf, Simulation};

use super::Protocol;
use super::journal::{Journal, Rows, row_of};
use super::minima::Minimum;
use super::stages::time_at;
use super::tracks::{Track, TrackKind};
use super::trajectory::{Head, SyncPoint, Trajectory};
use crate::app::OnProgress;
use crate::formats::Destination;
use crate::output::Outputs;
use crate::util::Error;

/// In atoms.
const ROOM_FOR_HEADS: usize = 1024;

/// What a track has gathered. Only rank zero's counts.
pub enum Samples {
    /// The sync point is of the frames that are known to be on the disk.
    Frames(SyncPoint, Option<Box<Trajectory>>),
    Rdf(Rdf),
    /// Rows of the step, the time since the origin, and each type's value.
    Msd(Vec<f64>),
}

pub struct Run {
    pub simulation: Simulation,
    pub protocol: Rc<Protocol>,
    pub ranks: Arc<dyn Communicator>,
    /// One for each track.
    pub samples: Vec<Samples>,
    /// Step 0, each multiple of `thermo_every` so far, and each minimum. These and the files are rank zero's.
    pub rows: Rows,
    pub journal: Option<Journal>,
    /// The step of each track's last sample, and that of the origin of displacements.
    pub sampled_at: Vec<Option<u64>>,
    pub origin: u64,
    /// The energy's drift at the end of each stage that had no thermostat, by that step.
    pub drifts: BTreeMap<u64, f64>,
    /// The largest [relative drift](Simulation::relative_drift) at the end of a stage, and that step.
    pub stage_drift: Option<(f64, u64)>,
    /// The minimisations that have converged.
    pub minima: Vec<Minimum>,
    /// For each RDF and MSD, the CRC-32 of the file that an earlier end of this run has written.
    pub written: Vec<Option<u32>>,
    /// The step of the last checkpoint.
    pub saved_at: Option<u64>,
    pub warnings: Vec<String>,
    /// What to say, if the system has blown up.
    pub blow_up: Option<String>,
    /// Why a trajectory or the history cannot be written.
    pub write_failure: Option<String>,
}

impl Run {
    pub fn new(simulation: Simulation, protocol: Rc<Protocol>, ranks: Arc<dyn Communicator>) -> Self {
        let empty = |track: &Track| match &track.kind {
            TrackKind::Frames { .. } => Samples::Frames(SyncPoint::default(), None),
            TrackKind::Rdf(rdf) => Samples::Rdf(rdf.clone()),
            TrackKind::Msd => Samples::Msd(vec![]),
        };
        let (samples, rows) = (
            protocol.tracks.iter().map(empty).collect(),
            Rows::new(row_of(&simulation.thermo()), !protocol.forces.bonded.topology.is_empty()),
        );
        Self {
            simulation,
            written: vec![None; protocol.tracks.len()],
            sampled_at: vec![None; protocol.tracks.len()],
            protocol,
            ranks,
            samples,
            rows,
            journal: None,
            origin: 0,
            drifts: BTreeMap::new(),
            stage_drift: None,
            minima: vec![],
            saved_at: None,
            warnings: vec![],
            blow_up: None,
            write_failure: None,
        }
    }

    /// The head of a file of the present step.
    pub fn frame(&self, velocities: bool, forces: bool) -> Frame {
        let (simulation, step) = (&self.simulation, self.simulation.step());
        let (species, atoms) = (simulation.species().to_vec(), simulation.counts().iter().sum());
        let mut frame = Frame::new(simulation.bounds(), species, self.protocol.setup.units, atoms);
        self.protocol.forces.describe(&mut frame);
        (frame.step, frame.time) = (step, time_at(&self.protocol.stages, step));
        (frame.velocities, frame.forces) = (velocities, forces);
        frame
    }

    /// The larger of the present relative drift and that of any earlier stage, with its step.
    pub fn worst_drift(&self) -> Result<Option<(f64, u64)>, Error> {
        let now = self.simulation.relative_drift()?.map(|share| (share, self.simulation.step()));
        Ok(if now > self.stage_drift { now } else { self.stage_drift })
    }

    /// What becomes of the checkpoint if the time step of the stage that begins at `start` is changed.
    fn fate_of_checkpoint(&self, start: u64) -> String {
        match self.saved_at {
            None => String::new(),
            Some(step) if step <= start => {
                format!(". With another dt in this stage, the job carries on from the checkpoint of step {step}")
            }
            Some(step) => format!(
                ". The checkpoint of step {step} lies within this stage, so with another dt the job renames it and \
                 starts afresh. To carry on from it, end the stage at that step, and add one with the new dt"
            ),
        }
    }

    pub fn open_files(&mut self, outputs: &Outputs) -> Result<(), String> {
        let mut overlong = vec![];
        // None is cut back unless all can be.
        for ((track, destination), samples) in self.protocol.tracks.iter().zip(&outputs.further).zip(&self.samples) {
            let TrackKind::Frames { format, velocities, forces } = track.kind else { continue };
            let Samples::Frames(kept, _) = *samples else { continue };
            let has_more = Trajectory::check(destination, format, &self.frame(velocities, forces), kept)?;
            overlong.extend((has_more && !outputs.is_left_by_kill(destination)).then_some(destination));
            if kept.has_gap {
                let path = track.file.path.display();
                self.warnings.push(format!("{path} lacks the frames that an earlier start could not write"));
            }
        }
        overlong.into_iter().try_for_each(|destination| outputs.keep_copy(destination))?;
        for (at, (track, destination)) in self.protocol.tracks.iter().zip(&outputs.further).enumerate() {
            let TrackKind::Frames { format, velocities, forces } = track.kind else {
                // Another run's has been renamed by now.
                self.written[at] = checksum_of(destination);
                continue;
            };
            let frame = self.frame(velocities, forces);
            if let Samples::Frames(kept, trajectory) = &mut self.samples[at] {
                // A lone rank can spare the memory for a whole frame. One of several must not need that.
                let room = if self.ranks.size() == 1 { frame.atoms as usize + ROOM_FOR_HEADS } else { 0 };
                let opened = Trajectory::open(destination, format, &frame, *kept, track.samples())?;
                *trajectory = Some(opened.with_room(room).into());
            }
        }
        self.journal = outputs.history.clone().map(|history| Journal::start(history, &self.rows)).transpose()?;
        Ok(())
    }

    /// Takes every sample that is due at the present step, and that a run before this one has not taken.
    pub fn sample(&mut self) -> Result<(), Error> {
        let Self { simulation, protocol, ranks, samples, sampled_at, origin, .. } = self;
        let (step, row) = (simulation.step(), row_of(&simulation.thermo()));
        let (time, mut written, mut has_new_origin) = (time_at(&protocol.stages, step), Ok(()), false);
        let all = protocol.tracks.iter().zip(samples).zip(sampled_at);
        for ((track, samples), sampled_at) in all.filter(|((track, _), _)| track.next(step) == Some(step)) {
            let is_taken = sampled_at.replace(step) == Some(step);
            let starts = track.starts(step);
            match samples {
                Samples::Frames(..) | Samples::Rdf(_) if is_taken => {}
                Samples::Frames(_, trajectory) => {
                    let head = Head {
                        step,
                        time,
                        bounds: simulation.bounds(),
                        observables: std::array::from_fn(|at| row[1 + at]),
                    };
                    let mut outcome = trajectory.as_mut().map_or(Ok(()), |it| it.begin(head));
                    simulation.visit_atoms(|atoms| {
                        if let (Some(trajectory), Ok(())) = (&mut *trajectory, &outcome) {
                            outcome = trajectory.push(atoms);
                        }
                    })?;
                    written = written.and(outcome);
                }
                // The state that a span starts from belongs to whatever came before.
                Samples::Rdf(rdf) if starts.clone().any(|start| start < step) => simulation.sample_rdf(rdf)?,
                Samples::Rdf(_) => {}
                Samples::Msd(rows) => {
                    // A stage that was added on resuming may start from a step that has been sampled.
                    for start in starts.filter(|&start| !is_taken || (start == step && *origin != step)) {
                        rows.extend([step as f64, time - time_at(&protocol.stages, start)]);
                        let zeros = vec![0.0; simulation.counts().len()];
                        rows.extend(if start < step { simulation.displacements()? } else { zeros });
                        has_new_origin |= start == step;
                    }
                }
            }
        }
        if has_new_origin {
            simulation.reset_displacements()?;
            *origin = step;
        }
        if ranks.reduce::<Or>(written.is_err())? { self.sync() } else { Ok(()) }
    }

    /// Waits until every frame and row so far is on the disk, and tells all ranks of those that cannot be.
    pub fn sync(&mut self) -> Result<(), Error> {
        let mut failures = vec![];
        for samples in &mut self.samples {
            let Samples::Frames(point, Some(trajectory)) = samples else { continue };
            *point = match trajectory.sync() {
                Ok(synced) => SyncPoint { has_gap: point.has_gap, ..synced },
                Err(message) => {
                    failures.push(message);
                    trajectory.salvaged()
                }
            };
        }
        failures.extend(self.journal.as_ref().and_then(|journal| journal.sync().err()));
        self.write_failure = Some(self.ranks.gather_text(&failures.join("; "))?.concat()).filter(|all| !all.is_empty());
        Ok(())
    }

    /// Runs to the next sample, the end of the stage or `end`, whichever is first.
    pub fn advance(&mut self, end: u64, progress: OnProgress) -> Result<Outcome, Error> {
        let Self { simulation, protocol, ranks, rows, journal, .. } = self;
        let step = simulation.step();
        let index = protocol.stages.partition_point(|stage| stage.steps.end <= step);
        let Some(stage) = protocol.stages.get(index) else {
            return Ok(Outcome::Cancelled);
        };
        let sample = protocol.tracks.iter().filter_map(|track| track.next(step + 1)).min();
        let (until, mut written) = (end.min(stage.steps.end).min(sample.unwrap_or(end)), Ok(()));
        let mut temperature = simulation.thermo().temperature;
        let outcome = simulation.run(&stage.dynamics, until - step, |step, reports| {
            let first = rows.all.len();
            rows.all.extend(reports.iter().filter(|_| ranks.rank() == 0).map(row_of));
            written = journal.as_mut().map_or(Ok(()), |journal| journal.append(rows, first));
            temperature = reports.last().map_or(temperature, |last| last.temperature);
            if written.is_err() { ControlFlow::Break(()) } else { progress(Progress::new(step, &[temperature])) }
        });
        let outcome = match outcome {
            Err(error @ (oxsolve_solvers::Error::BlownUp { .. } | oxsolve_solvers::Error::Drifted { .. })) => {
                let start = stage.steps.start;
                self.blow_up = Some(error.to_string() + &self.fate_of_checkpoint(start));
                return Ok(Outcome::NotFinite);
            }
            Err(error @ oxsolve_solvers::Error::Broken { .. }) => {
                self.blow_up = Some(error.to_string());
                return Ok(Outcome::NotFinite);
            }
            Ok(Outcome::Converged) => return self.reach_minimum(index).map(|()| Outcome::Completed),
            Ok(Outcome::LimitReached) => Outcome::Completed,
            outcome => outcome?,
        };
        if simulation.step() == stage.steps.end && protocol.stages.len() > 1 {
            self.drifts.extend(simulation.energy_drift()?.map(|drift| (stage.steps.end, drift)));
            self.stage_drift = self.worst_drift()?;
        }
        if sample == Some(self.simulation.step()) {
            self.sample()?;
        }
        Ok(outcome)
    }
}

/// The CRC-32 of a file, if it can be read.
pub fn checksum_of(file: &Destination) -> Option<u32> {
    std::fs::read(file.target()).ok().map(|bytes| crc32fast::hash(&bytes))
}
