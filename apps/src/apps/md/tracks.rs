//! What a job samples as it runs, and at which steps.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::ptr;

use oxsolve_solvers::md::{Rdf, Start};
use serde::Deserialize;
use serde_json::{Value, json};

use super::job::{RdfTable, Spacing, StageTable, Switchable, TrajectoryTable, blame};
use super::stages::{Stage, Tables};
use super::trajectory::Format;
use crate::app::{FileRef, ShowFile};
use crate::config::{Iterations, NamedFile, Spanned, ValueOr};
use crate::util::Refusal;

const DEFAULT_BINS: usize = 100;
const DEFAULT_EVERY: u64 = 100;

#[derive(Clone, PartialEq)]
pub enum TrackKind {
    Frames {
        format: Format,
        velocities: bool,
        forces: bool,
    },
    /// With no samples.
    Rdf(Rdf),
    Msd,
}

/// One file, which several stages may add to.
#[derive(Clone)]
pub struct Track {
    pub key: &'static str,
    /// What a checkpoint knows it by. It lasts if the job's folder moves.
    pub name: String,
    pub file: NamedFile,
    pub kind: TrackKind,
    pub spans: Vec<Span>,
}

/// Consecutive stages that share one table. Samples are counted from its first step.
#[derive(Clone)]
pub struct Span {
    pub steps: RangeInclusive<u64>,
    pub stages: Range<usize>,
    /// With `is_log`, the powers of two start again after this many steps.
    pub every: Option<u64>,
    pub is_log: bool,
}

impl Span {
    /// Its first sample at or after `step`.
    pub fn next(&self, step: u64) -> Option<u64> {
        let (start, every) = (*self.steps.start(), self.every.unwrap_or(u64::MAX));
        let (done, within) = (step.saturating_sub(start) / every * every, step.saturating_sub(start) % every);
        let ahead = match within {
            0 => 0,
            _ if self.is_log => within.next_power_of_two().min(every),
            _ => every,
        };
        Some(start + done + ahead).filter(|step| self.steps.contains(step))
    }

    /// At least as many as it has.
    fn samples(&self) -> u64 {
        let length = self.steps.end() - self.steps.start();
        let every = self.every.unwrap_or(length + 1);
        (length / every + 1) * if self.is_log { u64::from(every.ilog2()) + 2 } else { 1 }
    }
}

impl Track {
    /// Takes the steps of `stages` that have been shortened.
    pub fn follow(&mut self, stages: &[Stage]) {
        for span in &mut self.spans {
            span.steps = stages[span.stages.start].steps.start..=stages[span.stages.end - 1].steps.end;
        }
    }

    pub fn next(&self, step: u64) -> Option<u64> {
        self.spans_from(step).iter().find_map(|span| span.next(step))
    }

    /// The first step of each span that has a sample at `step`.
    pub fn starts(&self, step: u64) -> impl Iterator<Item = u64> + Clone {
        let begun = self.spans_from(step).iter().take_while(move |span| *span.steps.start() <= step);
        begun.filter(move |span| span.next(step) == Some(step)).map(|span| *span.steps.start())
    }

    /// Those that have not ended before `step`.
    fn spans_from(&self, step: u64) -> &[Span] {
        &self.spans[self.spans.partition_point(|span| *span.steps.end() < step)..]
    }

    pub fn samples(&self) -> u64 {
        self.spans.iter().map(Span::samples).sum()
    }

    /// Its spans up to `step`.
    pub fn past(&self, step: u64) -> Value {
        let begun = self.spans.iter().filter(|span| *span.steps.start() < step);
        begun.map(|span| json!([span.steps.start(), step.min(*span.steps.end()), span.every, span.is_log])).collect()
    }

    /// Its table in a stage, if it has one.
    pub fn settings(&self, stage: usize, show: ShowFile) -> Option<Value> {
        let next = self.spans.get(self.spans.partition_point(|span| span.stages.end <= stage));
        let span = next.filter(|span| span.stages.contains(&stage))?;
        let file = show(FileRef::Output(&self.file));
        let mut table = json!({"file": file, "every": span.every, "spacing": span.is_log.then_some("log")});
        match &self.kind {
            TrackKind::Frames { velocities, forces, .. } => {
                (table["velocities"], table["forces"]) = (json!(velocities), json!(forces))
            }
            TrackKind::Rdf(rdf) => (table["bins"], table["range"]) = (json!(rdf.bins), json!(rdf.range)),
            TrackKind::Msd => {}
        }
        Some(table)
    }
}

/// The range of an RDF that names none.
pub fn default_rdf(start: Start, cutoff: f64) -> oxsolve_solvers::Result<Rdf> {
    let range = if cutoff.is_finite() { cutoff } else { start.bounds().lengths().into_iter().fold(0.0, f64::max) };
    Rdf::new(range, DEFAULT_BINS, start.species().len(), &start.bounds())
}

/// The keys that the tables of all kinds of sample share.
#[derive(Deserialize)]
struct SharedKeys {
    file: Option<NamedFile>,
    every: Option<Iterations>,
    spacing: Option<Spacing>,
}

/// What a file holds. Each key comes from the first of the tables that has it.
type ReadKind<T> = fn(&[&Spanned<ValueOr<T>>], &NamedFile, &Context) -> Result<TrackKind, Refusal>;

/// The rest of the job.
pub struct Context<'a> {
    pub tables: &'a [Tables<'a>],
    pub stages: &'a [Stage],
    pub start: Start<'a>,
    pub cutoff: f64,
}

/// Turns the `trajectory`, `rdf` and `msd` tables of all stages into tracks.
pub fn read(job: &Context) -> Result<Vec<Track>, Refusal> {
    let mut tracks = vec![];
    add(&mut tracks, job, "trajectory", |stage| &stage.trajectory, frames)?;
    add(&mut tracks, job, "rdf", |stage| &stage.rdf, rdf)?;
    let in_time: Vec<_> = job.tables.iter().map(|tables| tables.in_time()).collect();
    let job = &Context { tables: &in_time, ..*job };
    add(&mut tracks, job, "msd", |stage| &stage.msd, |_, file, _| require_csv(file).map(|()| TrackKind::Msd))?;
    Ok(tracks)
}

/// Adds the tracks of one `key`, whose table in a stage is `table_of` it.
fn add<T>(
    tracks: &mut Vec<Track>,
    job: &Context,
    key: &'static str,
    table_of: fn(&StageTable) -> &Switchable<T>,
    read_kind: ReadKind<T>,
) -> Result<(), Refusal> {
    let (mut numbers, mut end) = (HashMap::new(), 0);
    let mut namesakes = HashMap::<_, usize>::new();
    for track in tracks.iter() {
        *namesakes.entry(track.file.path.file_name().unwrap_or_default().to_owned()).or_default() += 1;
    }
    let identity = |tables: &Tables| tables.switchable(table_of).map(ptr::from_ref);
    for run in job.tables.chunk_by(|a, b| identity(a) == identity(b)) {
        let stages = end..end + run.len();
        end = stages.end;
        let Some(own) = run[0].switchable(table_of) else { continue };
        let own_file = match &own.value {
            ValueOr::Table(_) => own.entry.parse::<SharedKeys>()?.file,
            ValueOr::Value(name) => name.text().map(|_| name.file()).transpose()?,
        };
        // A stage may change the spacing and keep the file.
        let inherited = table_of(&run[0].defaults.value).as_ref().filter(|_| own_file.is_none());
        let tables: Vec<_> = [own].into_iter().chain(inherited).collect();
        let shared: Vec<SharedKeys> = tables.iter().flat_map(|table| table.entry.parse()).collect();
        let file = own_file.or_else(|| shared.iter().find_map(|keys| keys.file.clone()));
        let file = file.ok_or_else(|| own.entry.missing("file", "name one, as in { file = \"...\", every = 100 }"))?;
        let kind = read_kind(&tables, &file, job)?;

        let timed = shared.iter().find(|keys| keys.every.is_some() || keys.spacing.is_some());
        let (every, spacing) = timed.map_or((None, None), |keys| (keys.every, keys.spacing));
        let is_log = spacing == Some(Spacing::Log);
        let every = every.map(|every| every.0).or((!is_log).then_some(DEFAULT_EVERY));
        let steps = job.stages[stages.start].steps.start..=job.stages[end - 1].steps.end;
        let span = Span { steps, stages, every, is_log };
        let number = *numbers.entry(file.path.clone()).or_insert(tracks.len());
        match tracks.get_mut(number) {
            Some(track) if track.kind == kind => track.spans.push(span),
            Some(_) => return Err(own.refuse("an earlier stage gives this file other contents; name another")),
            None => {
                let file_name = file.path.file_name().unwrap_or_default();
                let earlier = namesakes.entry(file_name.to_owned()).or_default();
                let name = format!("{key} {}{}", file_name.display(), "/".repeat(*earlier));
                *earlier += 1;
                tracks.push(Track { key, name, file, kind, spans: vec![span] });
            }
        }
    }
    Ok(())
}

fn first<T, V>(tables: &[&Spanned<ValueOr<T>>], key: impl Fn(&T) -> Option<V>) -> Option<V> {
    tables.iter().find_map(|table| key(table.value.table()?))
}

fn require_csv(file: &NamedFile) -> Result<(), Refusal> {
    if file.extension() == "csv" { Ok(()) } else { Err(file.refuse("unknown format; end the name with .csv")) }
}

fn frames(tables: &[&Spanned<ValueOr<TrajectoryTable>>], file: &NamedFile, _: &Context) -> Result<TrackKind, Refusal> {
    let velocities = first(tables, |it| it.velocities).unwrap_or(false);
    let forces = first(tables, |it| it.forces).unwrap_or(false);
    Ok(TrackKind::Frames { format: Format::of(file)?, velocities, forces })
}

fn rdf(tables: &[&Spanned<ValueOr<RdfTable>>], file: &NamedFile, job: &Context) -> Result<TrackKind, Refusal> {
    require_csv(file)?;
    let blame = |error| blame(error, tables.iter().map(|table| &table.entry), &file.place);
    let default = default_rdf(job.start, job.cutoff).map_err(blame)?;
    let range = first(tables, |it| it.range).map_or(default.range, |range| range.0);
    let bins = first(tables, |it| it.bins).map_or(default.bins, |bins| bins.0);
    Rdf::new(range, bins, job.start.species().len(), &job.start.bounds()).map(TrackKind::Rdf).map_err(blame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_count_from_their_own_start() {
        let samples = |every, is_log| {
            let span = Span { steps: 5..=30, stages: 0..1, every, is_log };
            let steps: Vec<_> = std::iter::successors(span.next(0), |step| span.next(step + 1)).collect();
            assert!(steps.len() as u64 <= span.samples());
            steps
        };
        assert_eq!(samples(Some(10), false), [5, 15, 25]);
        assert_eq!(samples(None, true), [5, 6, 7, 9, 13, 21]);
        assert_eq!(samples(Some(10), true), [5, 6, 7, 9, 13, 15, 16, 17, 19, 23, 25, 26, 27, 29]);
    }
}
