//! Benchmark results: saving, merging, comparing and showing them.

mod columns;
mod compare;
mod page;
mod record;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use crate::config::{Entry, NamedFile};
use crate::formats::Destination;
use crate::util::{FAILED, Place, Refusal, console};
pub use record::{BenchReport, Evidence, Machine, Measurement, Timing, group, parse};

/// On the terminal.
const MOST_WARNINGS: usize = 100;

/// The options that `bench` and `report` share.
#[derive(Args)]
pub struct ReportArguments {
    /// Print the results as one JSON object, which `oxsolve report` reads.
    #[arg(long)]
    json: bool,
    /// Write a row for each measurement.
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write one page with charts, the hardware and the jobs.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Fail if anything is slower than in this saved benchmark, beyond the noise.
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The least slowdown that counts; a larger spread raises it.
    #[arg(long, value_name = "PERCENT", default_value = "10", requires = "baseline", allow_negative_numbers = true)]
    noise: String,
}

impl ReportArguments {
    /// As a command line has them.
    pub fn to_words(&self) -> Vec<OsString> {
        let files = [("--csv=", &self.csv), ("--html=", &self.html), ("--baseline=", &self.baseline)];
        let files = files
            .into_iter()
            .filter_map(|(name, path)| Some([name.as_ref(), path.as_ref()?.as_os_str()].into_iter().collect()));
        let noise = self.baseline.as_ref().map(|_| format!("--noise={}", self.noise).into());
        files.chain(noise).chain(self.json.then(|| "--json".into())).collect()
    }
}

/// Where a report goes, checked before there is one.
pub struct Publisher {
    wants_json: bool,
    csv: Option<Destination>,
    html: Option<Destination>,
    baseline: Option<BenchReport>,
    least_noise: f64,
}

/// Merges saved benchmarks, and gives the results with the exit status.
pub fn report(files: &[PathBuf], arguments: &ReportArguments) -> Result<(String, u8), Refusal> {
    Ok(Publisher::new(arguments, files)?.publish(record::merge(files)?))
}

impl Publisher {
    /// No file may replace one of `inputs`.
    pub fn new(arguments: &ReportArguments, inputs: &[PathBuf]) -> Result<Self, Refusal> {
        let probe = |option: &str, path: &PathBuf| {
            let file = NamedFile { path: path.clone(), place: Place::of_option(option) };
            if path.as_os_str() == "-" {
                return Err(file.refuse("standard output has the table or the JSON; name a file"));
            }
            let destination = Destination::probe(&file)?;
            match inputs.iter().chain(&arguments.baseline).any(|input| destination.replaces(input)) {
                true => Err(file.refuse("would replace an input; choose another name")),
                false => Ok(destination),
            }
        };
        let csv = arguments.csv.as_ref().map(|path| probe("--csv", path)).transpose()?;
        let html = arguments.html.as_ref().map(|path| probe("--html", path)).transpose()?;
        if let Some((_, html)) = csv.as_ref().zip(html.as_ref()).filter(|(csv, html)| csv.target() == html.target()) {
            return Err(html.named().refuse("would replace the CSV; choose another name"));
        }
        let noise = Entry::argument("--noise", arguments.noise.trim_end_matches('%'))?;
        Ok(Self {
            wants_json: arguments.json,
            csv,
            html,
            baseline: arguments.baseline.as_ref().map(|path| record::merge(std::slice::from_ref(path))).transpose()?,
            least_noise: noise.number_where("a percentage of at least 0", |percent| percent >= 0.0)? / 100.0,
        })
    }

    /// Compares the measurements and writes the files. Gives the results for standard output, and the exit status.
    pub fn publish(&self, mut report: BenchReport) -> (String, u8) {
        compare::with_each_other(&mut report);
        if let Some(baseline) = &self.baseline {
            compare::with_baseline(&mut report, baseline, self.least_noise);
        }
        let csv = self.csv.iter().map(|to| to.describe(to.write(|out| columns::write_csv(&report, out))));
        let html = self.html.iter().map(|to| to.describe(to.write(|out| out.write_all(page::of(&report).as_bytes()))));
        // With nothing to show, earlier results are better kept.
        let unwritten: Vec<_> =
            if report.measurements.is_empty() { vec![] } else { csv.chain(html).filter_map(Result::err).collect() };

        let (shown, rest) = report.warnings.split_at(report.warnings.len().min(MOST_WARNINGS));
        shown.iter().for_each(console::warn);
        if !rest.is_empty() {
            console::warn(format_args!("--json and --html list {} more", rest.len()));
        }
        let errors = report.faults().chain(&unwritten);
        let count = errors.inspect(|error| console::note(format_args!("error: {error}"))).count();
        let results = if self.wants_json { record::to_json(&report) } else { columns::to_text(&report) };
        (results, if count == 0 { 0 } else { FAILED })
    }
}
