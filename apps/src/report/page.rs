//! One HTML page that needs no other file, and has no script. `maud` escapes all text.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts;
use super::columns::{self, ABOVE_THE_ROOF, group};
use super::record::{Measurement, Report};
use crate::words;

pub fn of(report: &Report) -> String {
    let jobs = group(&report.measurements, |one, other| {
        (&one.job, &one.unit, one.weak) == (&other.job, &other.unit, other.weak)
    });
    let compared = report.measurements.iter().filter(|it| it.comparisons.agrees.is_some()).count();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "oxsolve benchmark" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "oxsolve benchmark" }
                @for fault in report.faults() { p.fault { (fault) } }
                @for warning in &report.warnings { p.warning { (warning) } }
                p {
                    (words::counted(report.measurements.len() as u64, "measurement")) ". "
                    @if compared == 0 { "No problem was solved twice, so no answers were compared. " }
                    @else if report.disagreements.is_empty() { "All " (compared) " answers that could be compared agree. " }
                    "Times are medians of the solve, on the slowest rank. A whisker spans the slowest and the fastest run. "
                    "The roofline is the measured bandwidth of the backend. " (ABOVE_THE_ROOF)
                }
                @for rows in &jobs { (job(rows)) }
                h2 { "Machines" }
                (machines(report))
            }
        }
    };
    page.into_string()
}

fn job(rows: &[&Measurement]) -> Markup {
    let (first, all) = (rows[0], || rows.iter().copied());
    html! {
        h2 { (first.job) @if first.weak { ", grown with the ranks" } }
        @if all().all(|row| row.problem == first.problem) { p { (first.problem) } }
        (charts::rates(rows))
        (table(&columns::cells(rows)))
        @for curve in group(all(), Measurement::scales_with) { (charts::scaling(&curve)) }
        @for same in group(all(), |one, other| one.job_text == other.job_text) {
            details {
                summary { "The job: " (words::joined([&same[0].settings, &same[0].problem])) }
                pre { (same[0].job_text) }
            }
        }
    }
}

fn machines(report: &Report) -> Markup {
    let headings = ["date", "host", "nodes", "processor", "cores", "devices", "system", "oxsolve", "MPI", "GPU driver"];
    let line = |rows: Vec<&Measurement>| {
        let devices = group(rows.iter().copied(), |one, other| one.device == other.device);
        let devices = devices.iter().map(|same| format!("{} ({})", same[0].backend, same[0].device));
        let it = rows[0].machine.clone();
        let (nodes, cores, devices) = (it.nodes.to_string(), it.cores.to_string(), words::list(devices, "and"));
        let (mpi, driver) = (it.mpi.unwrap_or_default(), it.gpu_driver.unwrap_or_default());
        vec![it.date, it.host, nodes, it.processor, cores, devices, it.system, it.oxsolve, mpi, driver]
    };
    let lines = group(&report.measurements, |one, other| one.machine == other.machine).into_iter().map(line);
    let lines: Vec<_> = [headings.map(String::from).into()].into_iter().chain(lines).collect();
    html! { div.wrapped { (table(&lines)) } }
}

fn table(lines: &[Vec<String>]) -> Markup {
    html! {
        div.scrolled {
            table {
                thead { tr { @for heading in &lines[0] { th { (heading) } } } }
                tbody { @for line in &lines[1..] { tr { @for cell in line { td { (cell) } } } } }
            }
        }
    }
}
