//! What a run reports on standard output.

use std::io::{self, Write};
use std::iter::{once, repeat};
use std::path::PathBuf;

use oxsolve_kernels::{Outcome, Transfers};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use crate::util::{Error, FAILED, console, words};

const MOST_RECORDS: usize = 32;

/// How a run ended, from the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Converged,
    Completed,
    NotConverged,
    Interrupted,
    #[default]
    Failed,
}

impl Status {
    /// That of a solver's `outcome`.
    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Converged => Self::Converged,
            Outcome::Completed => Self::Completed,
            Outcome::LimitReached | Outcome::Stagnated => Self::NotConverged,
            Outcome::Cancelled => Self::Interrupted,
            _ => Self::Failed,
        }
    }

    /// The process's exit status.
    pub fn exit(self) -> u8 {
        match self {
            Self::Converged | Self::Completed => 0,
            Self::Failed => FAILED,
            Self::NotConverged => 3,
            // The `EX_TEMPFAIL` of sysexits.h.
            Self::Interrupted => 75,
        }
    }

    /// As in the JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::Completed => "completed",
            Self::NotConverged => "not_converged",
            Self::Interrupted => "interrupted",
            Self::Failed => "failed",
        }
    }
}

/// What there is to say about a solution.
#[derive(Default)]
pub struct Results {
    /// The summary's `result`, an object.
    pub result: Value,
    pub warning: Option<String>,
    /// Why the run ended, if the app can say more than its outcome does.
    pub reason: Option<String>,
    /// Whether the solution is worth writing even if the run failed.
    pub is_partly_solved: bool,
}

impl Results {
    /// With no warning, and no reason of the app's own.
    pub fn new(result: Value) -> Self {
        Self { result, ..Self::default() }
    }
}

/// Wall time by phase.
#[derive(Debug, Default, serde::Serialize)]
pub struct Seconds {
    pub setup: f64,
    pub solve: f64,
    pub output: f64,
}

/// A long list of records in a result. As JSON values they would take forty times the memory.
#[derive(Debug)]
pub struct Series {
    /// The member of the result that it stands for.
    pub key: &'static str,
    /// Those of a record's members. The first is a whole number.
    pub names: Vec<&'static str>,
    /// One record after another.
    pub values: Vec<f64>,
}

impl Series {
    fn len(&self) -> usize {
        self.values.len() / self.names.len()
    }

    fn record(&self, at: usize) -> Value {
        let values = &self.values[at * self.names.len()..];
        let numbers = [json!(values[0] as u64)].into_iter().chain(values[1..].iter().map(|value| json!(value)));
        self.names.iter().copied().zip(numbers).collect()
    }
}

impl Serialize for Series {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.len()).map(|at| self.record(at)))
    }
}

/// An object, with another value for one of its keys.
struct Replaced<'a, T>(&'a Value, &'a str, T);

impl<T: Serialize> Serialize for Replaced<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(object, replaced, other), mut map) = (self, serializer.serialize_map(None)?);
        for (key, value) in object.as_object().into_iter().flatten() {
            if key == replaced { map.serialize_entry(key, other) } else { map.serialize_entry(key, value) }?;
        }
        map.end()
    }
}

/// The record of one run.
#[derive(Debug, Default)]
pub struct Summary {
    pub app: &'static str,
    /// The app, size and precision, in words.
    pub problem: String,
    pub status: Status,
    pub reason: String,
    pub backend: &'static str,
    /// The backend and its hardware, in words.
    pub device: String,
    pub ranks: usize,
    /// The ranks along each axis.
    pub partition: Vec<usize>,
    pub threads: usize,
    pub iterations: u64,
    pub resumed_from: Option<u64>,
    pub sweeps_per_pass: Option<usize>,
    pub seconds: Seconds,
    pub transfers: Transfers,
    /// An object, in which a number that is not finite is null.
    pub result: Value,
    /// It replaces one member of the result when that is printed.
    pub series: Option<Series>,
    pub written: Vec<PathBuf>,
}

impl Summary {
    /// Notes the path of each file that was written. The error has the messages of the rest.
    pub fn note_files(&mut self, outcomes: Vec<Result<PathBuf, String>>) -> Result<(), Error> {
        self.written.extend(outcomes.iter().flatten().cloned());
        let failures: Vec<String> = outcomes.into_iter().filter_map(Result::err).collect();
        if failures.is_empty() { Ok(()) } else { Err(Error::Failed(failures.join("; "))) }
    }

    /// That of a plot.
    pub fn title(&self) -> String {
        format!("{}: {}", self.problem, self.status.name())
    }

    /// One object on one line.
    pub fn write_json(&self, warnings: &[String], out: &mut dyn Write) -> io::Result<()> {
        let Transfers { to_device_bytes, to_host_bytes, .. } = self.transfers;
        let mut object = json!({
            "app": self.app,
            "status": self.status.name(),
            "reason": self.reason,
            "warnings": warnings,
            "backend": self.backend,
            "ranks": self.ranks,
            "partition": self.partition,
            "threads": self.threads,
            "iterations": self.iterations,
            "seconds": self.seconds,
            "transfers": {"to_device_bytes": to_device_bytes, "to_host_bytes": to_host_bytes},
            "result": self.result,
        });
        if let Some(iteration) = self.resumed_from {
            object["resumed_from"] = iteration.into();
        }
        if let Some(sweeps) = self.sweeps_per_pass {
            object["sweeps_per_pass"] = sweeps.into();
        }
        match &self.series {
            Some(series) => {
                let result = Replaced(&self.result, series.key, series);
                serde_json::to_writer(&mut *out, &Replaced(&object, "result", result))
            }
            None => serde_json::to_writer(&mut *out, &object),
        }?;
        writeln!(out)
    }

    /// A table for people, with the JSON's names.
    pub fn to_text(&self) -> String {
        let Seconds { setup, solve, output } = self.seconds;
        let mut rows = vec![
            ("problem", self.problem.clone()),
            ("backend", self.device.clone()),
            ("status", format!("{}: {}", self.status.name(), self.reason)),
            ("iterations", self.iterations.to_string()),
        ];
        if self.ranks > 1 {
            rows.insert(2, ("ranks", format!("{} as {}", self.ranks, words::shape(&self.partition))));
        }
        rows.extend(self.resumed_from.map(|iteration| ("resumed_from", iteration.to_string())));
        let sweeps = self.sweeps_per_pass.filter(|&sweeps| sweeps > 1);
        rows.extend(sweeps.map(|sweeps| ("sweeps_per_pass", sweeps.to_string())));
        for (name, value) in self.result.as_object().into_iter().flatten() {
            // One row a member, under a single heading.
            let lines: Vec<_> = match (value, self.series.as_ref().filter(|series| series.key == name)) {
                (_, Some(series)) => records(series.len(), |at| series.record(at)),
                (Value::Object(members), _) => {
                    members.iter().map(|(member, value)| format!("{member:6} {}", in_words(value))).collect()
                }
                (Value::Array(items), _) if items.iter().all(Value::is_object) => {
                    records(items.len(), |at| items[at].clone())
                }
                (Value::Array(rows), _) if rows.iter().all(Value::is_array) => rows.iter().map(shortened).collect(),
                _ => vec![value.to_string()],
            };
            rows.extend(once(name.as_str()).chain(repeat("")).zip(lines));
        }
        rows.push(("seconds", format!("setup {setup:.3}, solve {solve:.3}, output {output:.3}")));
        if !self.written.is_empty() {
            let paths = self.written.iter().map(|path| path.display());
            rows.push(("wrote", words::list(paths, "and")));
        }
        console::table(&rows)
    }
}

/// A list, or its ends if it is long.
fn shortened(list: &Value) -> String {
    match list.as_array().map(Vec::as_slice) {
        Some([first, between @ .., last]) if between.len() > MOST_RECORDS => {
            format!("[{first}, ... --json has the {} between, {last}]", between.len())
        }
        _ => list.to_string(),
    }
}

/// A line for each of a list of objects, or for its ends if it is long.
fn records(count: usize, record: impl Fn(usize) -> Value) -> Vec<String> {
    let line = |at: usize| format!("{}: {}", at + 1, in_words(&record(at)));
    match count {
        ..=MOST_RECORDS => (0..count).map(line).collect(),
        _ => vec![line(0), format!("... --json has the {} between", count - 2), line(count - 1)],
    }
}

/// An object's members in a row, without JSON's braces and quotes. An average is shown with its error.
fn in_words(value: &Value) -> String {
    let show = |(name, value): (&String, &Value)| match value {
        Value::String(text) => text.clone(),
        _ => format!("{name} {}", in_words(value)),
    };
    match (value, value["mean"].as_f64(), value["error"].as_f64()) {
        (_, Some(mean), Some(error)) => format!("{mean} ± {}", words::rounded(error)),
        (Value::Object(members), ..) => members.iter().map(show).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
