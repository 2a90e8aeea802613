//! The job's `[laplace.time]` table.

use oxsolve_solvers::laplace::Timing;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::app::{FileRef, ShowFile};
use crate::config::{Entry, NamedFile, Positive, Spanned};
use crate::util::Refusal;

/// The frames of a series after its first, unless the job says how often, and at the most.
const USUAL_FRAMES: f64 = 50.0;
const MOST_FRAMES: f64 = 10_000.0;

/// The table as it is written.
#[derive(Deserialize)]
#[serde(expecting = "add the time to reach, as in end = 60.0")]
pub struct TimeTable {
    end: Positive,
    step: Option<Entry>,
    tolerance: Option<Positive>,
    series: Option<NamedFile>,
    every: Option<Spanned<Positive>>,
}

#[derive(Debug)]
pub struct Time {
    pub timing: Timing,
    /// The list of the frames, and the time from one to the next.
    pub series: Option<(NamedFile, f64)>,
}

fn is_multiple(length: f64, step: f64) -> bool {
    (length - step * (length / step).round()).abs() <= 1e-10 * length
}

impl Time {
    pub fn read(TimeTable { end, step, tolerance, series, every }: &TimeTable) -> Result<Self, Refusal> {
        let mut timing = Timing::new(end.0);
        if let Some(step) = step.as_ref().filter(|step| !step.is_name("auto")) {
            let wanted = "\"auto\" or a positive length of time";
            timing.step =
                Some(step.number_where(wanted, |step| step > 0.0).map_err(|_| step.unknown_name(wanted, ["auto"]))?);
        }
        timing.tolerance = tolerance.map_or(timing.tolerance, |tolerance| tolerance.0);
        let usual = timing.step.map_or(end.0 / USUAL_FRAMES, |step| step * (end.0 / USUAL_FRAMES / step).ceil());
        let series = match (series, every) {
            (None, Some(every)) => {
                return Err(every.refuse("there are no frames to space; name a `series`, or remove this"));
            }
            (Some(file), _) if file.extension() != "pvd" => {
                return Err(file.refuse("unknown format; end the name with .pvd"));
            }
            (_, Some(every)) if end.0 > MOST_FRAMES * every.value.0 => {
                return Err(every.refuse(format_args!("this makes over {MOST_FRAMES} frames; make it longer")));
            }
            (_, Some(every)) if timing.step.is_some_and(|step| !is_multiple(every.value.0, step)) => {
                return Err(every.refuse("a frame would fall within a step; make this a whole multiple of `step`"));
            }
            _ => series.clone().map(|file| (file, every.as_ref().map_or(usual, |every| every.value.0))),
        };
        Ok(Self { timing, series })
    }

    pub fn to_json(&self, show: ShowFile) -> Json {
        let Timing { end, step, tolerance, .. } = self.timing;
        let (series, every) = self.series.as_ref().map(|(file, every)| (show(FileRef::Output(file)), every)).unzip();
        json!({"end": end, "step": step.map_or(json!("auto"), Json::from), "tolerance": tolerance, "series": series, "every": every})
    }
}
