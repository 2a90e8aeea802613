//! A `laplace` job in time.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::rc::Rc;

use ndarray::{Array2, ArrayD, Axis, s};
use oxsolve_kernels::Or;
use oxsolve_kernels::comm::Split;
use oxsolve_solvers::laplace::{Energy, Moment, Problem, Timing, Transient};
use oxsolve_solvers::{Data, Outcome, Progress, Queue, Real, Report, Result as SolverResult, Stop, Values};
use serde::Deserialize;
use serde_json::json;

use super::cycles::part_of;
use super::job::Settings;
use super::results;
use crate::app::{Ending, OnProgress, Solver};
use crate::checkpoint::{Checkpoint, State};
use crate::model::{Goal, Layout, Picture, Position, Results};
use crate::output::{Frames, Outputs, Part, Written};
use crate::plot::{self, Curve, Panel};
use crate::util::{Error, Refusal};

/// The dataset of a checkpoint that holds the rows.
const ROWS: &str = "history/rows";
/// A panel has no more curves than there are colours, and a picture no more panels than this.
const CURVES_A_PANEL: usize = 10;
const MOST_PANELS: usize = 8;
/// As a share of the heat that was given or has entered.
const NOTABLE_LOSS: f64 = 0.01;

pub struct Steps<T: Real, const D: usize> {
    transient: Transient<T, D>,
    settings: Rc<Settings>,
    layout: Layout,
    timing: Timing,
    /// For each step, its time and then its probes.
    rows: Array2<f64>,
    frames: Frames,
    write_failure: Option<String>,
}

impl<T: Real, const D: usize> Steps<T, D> {
    pub fn new(
        queue: &Queue,
        problem: &Problem<D>,
        split: Split<D>,
        settings: Rc<Settings>,
        layout: Layout,
    ) -> SolverResult<Self> {
        let timing = settings.time.as_ref().expect("the job is in time").timing;
        let (transient, rows) =
            (Transient::on_ranks(queue, problem, timing, split)?, Array2::zeros([0, 1 + settings.probes.len()]));
        Ok(Self { transient, settings, layout, timing, rows, frames: Frames::default(), write_failure: None })
    }

    /// When the next frame is due. Without a series, that is never.
    fn next_frame(&self) -> f64 {
        let Some((_, every)) = self.settings.time.as_ref().and_then(|time| time.series.as_ref()) else {
            return f64::INFINITY;
        };
        let next = self.frames.last_time().map_or(0.0, |last| ((last / every + 1e-9).floor() + 1.0) * every);
        if next > self.timing.end - 1e-9 * every { self.timing.end } else { next }
    }

    fn write_frame_if_due(&mut self) -> Result<(), Error> {
        let (time, ranks) = (self.transient.time(), self.transient.domain().communicator());
        if time >= self.next_frame() && self.frames.last_time() != Some(time) {
            let part = Part::of_view(self.transient.temperature(), self.transient.domain().block().start());
            self.write_failure = self.frames.add(time, ranks, &self.layout, part)?;
        }
        Ok(())
    }

    fn write_history(&self, out: impl Write) -> io::Result<()> {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(["time"].into_iter().chain(self.settings.probes.iter().map(|probe| &*probe.name)))?;
        for row in self.rows.rows() {
            table.write_record(row.iter().map(|&value| zmij::Buffer::new().format(value).to_owned()))?;
        }
        table.flush()
    }

    fn plot(&self, out: impl Write, title: &str) -> io::Result<()> {
        let curve = |(column, name): (usize, &String)| Curve {
            name: name.clone(),
            points: self.rows.rows().into_iter().map(|row| [row[0], row[column]]).collect(),
        };
        let names: Vec<_> = (1..).zip(self.settings.probes.iter().map(|probe| &probe.name)).collect();
        let panel = |names: &[(usize, &String)]| Panel {
            x_label: "time".into(),
            y_label: if let [(_, only)] = names { format!("temperature at {only}") } else { "temperature".into() },
            curves: names.iter().copied().map(curve).collect(),
        };
        plot::write_panels(out, title, &names.chunks(CURVES_A_PANEL).take(MOST_PANELS).map(panel).collect::<Vec<_>>())
    }
}

impl<T: Real, const D: usize> Solver for Steps<T, D> {
    fn restore(&mut self, saved: Checkpoint) -> Result<(), Error> {
        let (steps, damaged) = (saved.position.iterations, || saved.refuse("lacks the state of a run in time"));
        if saved.position.value > self.timing.end {
            let time = saved.position.value;
            return Err(saved
                .refuse(&format!("has reached the time {time}, past this job's end, which would have to be later")));
        }
        let numbers = Vec::<f64>::deserialize(&saved.scalars["numbers"]).map_err(|_| damaged())?;
        self.frames = Frames::deserialize(&saved.scalars["frames"]).map_err(|_| damaged())?;
        let fields: Vec<_> = saved.vectors(&self.settings.cells.size)?.into_iter().map(Data::from).collect();
        self.rows = Array2::zeros([steps as usize, self.rows.ncols()]);
        if steps > 0 {
            let table = saved.array(ROWS, self.rows.shape())?;
            table.read(&[0, 0], self.rows.view_mut().into_dyn()).map_err(|fault| saved.refuse(&fault.to_string()))?;
        }
        Ok(self.transient.restore(steps, &saved.solution()?.into(), (&numbers, &fields))?)
    }

    fn start(&mut self, outputs: Option<&Outputs>) -> Result<(), Error> {
        let series = self.settings.time.as_ref().and_then(|time| time.series.as_ref());
        let list = outputs.zip(series).and_then(|(outputs, (file, _))| outputs.of(file));
        let opened = list.map_or(Ok(()), |list| self.frames.open(list)).map_err(|fault| Error::from(Refusal(fault)));
        self.transient.domain().communicator().agree(opened)?;
        self.write_frame_if_due()
    }

    fn write_failure(&self) -> Option<&str> {
        self.write_failure.as_deref()
    }

    fn solve(&mut self, stop: Stop, progress: OnProgress) -> Result<Report, Error> {
        let (last, mut is_cancelled) = (self.rows.nrows() as u64 + stop.max_iterations, false);
        loop {
            let (until, left, rows) = (self.next_frame(), last - self.rows.nrows() as u64, &mut self.rows);
            let mut report = self.transient.run_until(until, Stop::after(left), |step| {
                for Moment { time, probes, .. } in step.values {
                    rows.push_row(ndarray::aview1(&[&[*time][..], probes].concat()))
                        .expect("there is a value for each probe");
                    is_cancelled |= progress(Progress::new(step.iterations, &[*time])).is_break();
                }
                if is_cancelled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            self.write_frame_if_due()?;
            if report.outcome != Outcome::Completed || report.value >= self.timing.end {
                return Ok(report);
            } else if self.write_failure.is_some() || self.transient.domain().reduce::<Or>(is_cancelled)? {
                report.outcome = Outcome::Cancelled;
                return Ok(report);
            }
        }
    }

    fn ended(&self, goal: Goal, position: Position) -> Option<Outcome> {
        if self.transient.failure().is_some() {
            return Some(Outcome::Diverged);
        } else if self.transient.time() >= self.timing.end {
            return Some(Outcome::Completed);
        }
        (position.iterations >= goal.limit).then_some(Outcome::LimitReached)
    }

    fn results(&self, report: Report, _seconds: f64) -> Result<Results, Error> {
        let (summary, time) = (self.transient.summary()?, self.transient.time());
        let (mut result, Energy { given, entered, stored, .. }) =
            (results::describe(&summary, &self.settings), self.transient.energy());
        if let Some(members) = result.as_object_mut() {
            members.retain(|key, _| key != "relative_residual" && key != "imbalance");
        }
        result["energy"] =
            json!({"given": given, "entered": entered, "stored": stored, "net": given + entered - stored});
        result["time"] = time.into();
        result["error_estimate"] = self.transient.error_estimate().into();
        result["cycles"] = self.transient.cycles().into();
        let reason = match (report.outcome, self.transient.failure()) {
            (_, Some(failure)) => format!("at the time {time:e}, {}", results::reason_of(failure)),
            (Outcome::Completed, _) => "the end of the time is reached".into(),
            _ => format!("the limit of steps is reached at the time {time:e}; raise laplace.max_iterations"),
        };
        let lost = (given + entered - stored).abs() / (given.abs() + entered.abs());
        let warning = (lost > NOTABLE_LOSS && lost.is_finite() && T::NAME == "f32").then(|| {
            format!(
                "rounding in f32 has lost {:.0}% of the heat; use precision = \"f64\", or longer steps",
                100.0 * lost
            )
        });
        let warning = warning.or_else(|| results::beyond_tables(&summary, self.transient.extremes(), &self.settings));
        Ok(Results { result, reason: Some(reason), warning, ..Results::default() })
    }

    fn solution(&self) -> Result<Part<'_>, Error> {
        Ok(Part::of_view(self.transient.temperature(), self.transient.domain().block().start()))
    }

    fn state(&mut self) -> Result<State<'_>, Error> {
        let (state, start) = (self.transient.state(), self.transient.domain().block().start());
        let saved = State::new(self.solution()?).with_scalars(json!({"numbers": state.numbers, "frames": self.frames}));
        let saved =
            saved.with_vectors(&self.settings.cells.size, state.fields.into_iter().map(|field| part_of(field, start)));
        Ok(if self.rows.is_empty() { saved } else { saved.with_table(ROWS, self.rows.view().into()) })
    }

    fn datasets(&self) -> Result<Vec<(&'static str, ArrayD<f64>)>, Error> {
        let (times, probes) = (self.rows.index_axis(Axis(1), 0).into_dyn(), self.rows.slice(s![.., 1..]).into_dyn());
        let all = [("history/time", times), ("history/probes", probes)].into_iter();
        Ok(all.filter(|(_, values)| !values.is_empty()).map(|(name, values)| (name, values.to_owned())).collect())
    }

    fn regions_at(&self, places: &[&[f64]]) -> Result<Vec<u16>, Error> {
        results::regions_at::<D>(places, &self.settings)
    }

    fn write_further(&self, ending: &Ending) -> Result<Vec<Written>, Error> {
        let field = (self.solution()?, self.transient.domain().block().start());
        let flux = results::write_flux(ending, &self.settings, field, |axis| self.transient.heat_flux(axis))?;
        let Some(outputs) = ending.outputs else { return Ok(vec![]) };
        let history = outputs.history.as_ref().map(|to| to.describe(to.write(|out| self.write_history(out))));
        let image = outputs.image.as_ref().filter(|_| self.layout.outputs.picture == Some(Picture::Own));
        let image = image.map(|to| to.describe(to.write(|out| self.plot(out, &ending.summary.title()))));
        Ok([flux, history, image, self.frames.written()].into_iter().flatten().collect())
    }
}
