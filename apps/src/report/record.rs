//! What a benchmark holds, and its JSON. The fields have the JSON's names, so a field that is added needs a default.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use oxsolve_kernels::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value, json};

use crate::util::{Refusal, text, words};

const FORMAT: &str = "oxsolve-bench";
/// Raised whenever a field changes its meaning.
const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 100_000_000;
/// Each takes a row and a bar of one page.
const MAX_MEASUREMENTS: usize = 20_000;
const CURE: &str = "give what `oxsolve bench --json` printed";

#[derive(Default, Serialize, Deserialize)]
pub struct BenchReport {
    pub measurements: Vec<Measurement>,
    /// The runs that gave no time.
    pub failures: Vec<String>,
    #[serde(skip_deserializing)]
    pub disagreements: Vec<String>,
    #[serde(skip_deserializing)]
    pub regressions: Vec<String>,
    #[serde(skip_deserializing)]
    pub warnings: Vec<String>,
}

/// One case on one backend.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub job: String,
    /// The swept ones.
    pub settings: String,
    pub app: String,
    pub problem: String,
    pub precision: String,
    pub weak: bool,
    pub backend: String,
    pub device: String,
    pub ranks: usize,
    pub threads: usize,
    pub status: String,
    pub iterations: u64,
    #[serde(flatten)]
    pub timing: Timing,
    pub setup: f64,
    pub rate: f64,
    pub unit: String,
    /// In GB/s.
    pub bandwidth: f64,
    pub roofline_share: f64,
    #[serde(flatten, skip_deserializing)]
    pub comparisons: Comparisons,
    pub case_id: String,
    pub evidence: Vec<Evidence>,
    pub job_text: String,
    pub machine: Machine,
}

/// Of the solve, on the slowest rank.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub median: f64,
    /// From the fastest run to the slowest, as a share of the median.
    pub spread: f64,
    pub seconds: Vec<f64>,
}

/// Each is absent if there is nothing to compare with.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Comparisons {
    pub speedup: Option<f64>,
    pub efficiency: Option<f64>,
    pub agrees: Option<bool>,
    /// The time over the baseline's.
    pub baseline_ratio: Option<f64>,
    pub regression: Option<bool>,
}

/// Numbers that another run of the case must come close to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub name: String,
    pub values: Vec<f64>,
    /// On the norm of the difference, relative to that of the values.
    pub tolerance: f64,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    pub date: String,
    pub host: String,
    pub nodes: usize,
    pub processor: String,
    pub cores: usize,
    pub system: String,
    pub oxsolve: String,
    pub mpi: Option<String>,
    pub gpu_driver: Option<String>,
}

impl BenchReport {
    /// All that makes the command fail.
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.failures.iter().chain(&self.disagreements).chain(&self.regressions)
    }
}

impl Timing {
    /// Of at least one run.
    pub fn of(seconds: Vec<f64>) -> Self {
        let mut sorted = seconds.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[sorted.len() / 2]);
        Self { median, spread: if median > 0.0 { (sorted[last] - sorted[0]) / median } else { 0.0 }, seconds }
    }
}

impl Evidence {
    /// Two runs that both have this need not both have converged.
    pub const NEAR_TOLERANCE: &str = "a residual near the tolerance";

    pub fn new(name: &str, values: Vec<f64>, tolerance: f64) -> Self {
        // JSON has no other numbers.
        let values = values.into_iter().map(|value| if value.is_finite() { value } else { f64::MAX }).collect();
        Self { name: name.into(), values, tolerance }
    }
}

impl Measurement {
    /// The job and its swept settings.
    pub fn case(&self) -> String {
        let weak = if self.weak { "weak" } else { "" };
        words::joined([&self.job, &self.settings, weak])
    }

    /// The backend, with its ranks and threads.
    pub fn target(&self) -> String {
        let ranks = if self.ranks > 1 { format!("{} ranks", self.ranks) } else { String::new() };
        let threads = if self.backend == "cpu" { words::counted(self.threads as u64, "thread") } else { String::new() };
        words::joined([&self.backend, &ranks, &threads])
    }

    pub fn name(&self) -> String {
        format!("{} on {}", self.case(), self.target())
    }

    pub fn time_in_words(&self) -> String {
        words::duration(self.timing.median)
    }

    /// Any backend but the host's two is taken for a GPU's, even one that this build lacks.
    pub fn is_on_gpu(&self) -> bool {
        !matches!(self.backend.as_str(), "serial" | "cpu")
    }

    /// What does the work: a model of GPU or of processor.
    pub fn hardware(&self) -> &str {
        if self.is_on_gpu() { &self.device } else { &self.machine.processor }
    }

    /// The GPUs, or the threads of all ranks.
    pub fn workers(&self) -> f64 {
        self.ranks as f64 * if self.is_on_gpu() { 1.0 } else { self.threads as f64 }
    }

    /// Equal for two that solved the same problem, at the same size.
    pub fn problem_key(&self) -> (&str, usize) {
        (&self.case_id, if self.weak { self.ranks } else { 1 })
    }

    /// Equal for two that differ only in their workers, and so lie on one curve.
    pub fn curve_key(&self) -> impl Hash + Eq {
        (&self.case_id, self.weak.then_some(self.threads), &self.backend, self.hardware())
    }
}

/// The items that share each key. The groups, and the items in each, are in the order that they came.
pub fn group<T: Copy, K: Hash + Eq>(all: impl IntoIterator<Item = T>, key: impl Fn(T) -> K) -> Vec<Vec<T>> {
    let (mut groups, mut numbers): (Vec<Vec<T>>, _) = (vec![], HashMap::new());
    for item in all {
        let number = *numbers.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(item);
    }
    groups
}

#[derive(Serialize)]
struct Saved<'a> {
    format: &'a str,
    format_version: u64,
    #[serde(flatten)]
    report: &'a BenchReport,
}

pub fn to_json(report: &BenchReport) -> String {
    let saved = Saved { format: FORMAT, format_version: FORMAT_VERSION, report };
    serde_json::to_string(&saved).expect("a report has only text for keys") + "\n"
}

/// What is in several of the files counts once.
pub fn merge(files: &[PathBuf]) -> Result<BenchReport, Refusal> {
    let (mut merged, mut seen) = (BenchReport::default(), HashSet::new());
    for path in files {
        let refuse = |fault: String| Refusal(format!("{}: {fault}", path.display()));
        for report in read(path).map_err(refuse)? {
            if merged.measurements.len() + report.measurements.len() > MAX_MEASUREMENTS {
                return Err(refuse(format!("that makes over {MAX_MEASUREMENTS} measurements; merge fewer")));
            }
            merged.measurements.extend(report.measurements.into_iter().filter(|it| seen.insert(json!(it).to_string())));
            merged.failures.extend(report.failures.into_iter().filter(|it| seen.insert(json!(it).to_string())));
        }
    }
    Ok(merged)
}

fn read(path: &Path) -> Result<Vec<BenchReport>, String> {
    let text = text::read_at_most(path, MAX_BYTES).map_err(|error| format!("cannot be read: {error}; {CURE}"))?;
    let text = text.ok_or_else(|| format!("over {}, which is too large; {CURE}", Bytes(MAX_BYTES.into())))?;
    parse(&text)
}

/// The reports in what `bench --json` has printed. A file that was appended to has several.
pub fn parse(text: &str) -> Result<Vec<BenchReport>, String> {
    let convert = |object: serde_json::Result<Value>| {
        let object = object.map_err(|error| format!("not JSON: {error}; {CURE}"))?;
        match object["format_version"].as_u64() {
            _ if object["format"] != FORMAT => Err(format!("not a benchmark; {CURE}")),
            Some(1..=FORMAT_VERSION) => {
                serde_json::from_value(object).map_err(|error| format!("damaged: {error}; {CURE}"))
            }
            _ => Err(format!("of format version {}; read it with a later oxsolve", object["format_version"])),
        }
    };
    let reports = Deserializer::from_str(text).into_iter().map(convert).collect::<Result<Vec<BenchReport>, _>>()?;
    let mut measurements = reports.iter().flat_map(|report| &report.measurements);
    match measurements.any(|it| it.ranks == 0 || it.threads == 0 || it.timing.median < 0.0 || it.rate < 0.0) {
        _ if reports.is_empty() => Err(format!("empty; {CURE}")),
        true => Err(format!("damaged: a count or a time is out of range; {CURE}")),
        false => Ok(reports),
    }
}
