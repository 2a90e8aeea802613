//! The page's charts, as SVG.

use maud::{Markup, html};

use super::record::Measurement;
use crate::words::{self, rounded};

const WIDTH: f64 = 760.0;
const BAR_PITCH: f64 = 42.0;
/// Of the plot of the scaling chart: left, top, width and height.
const PLOT: [f64; 4] = [56.0, 12.0, 680.0, 220.0];
const MOST_TICKS: usize = 16;

fn place(coordinate: f64) -> String {
    format!("{:.1}", if coordinate.is_finite() { coordinate } else { 0.0 })
}

/// The rates of the slowest and of the fastest run.
fn range(row: &Measurement) -> [f64; 2] {
    let rates = row.timing.seconds.iter().map(|seconds| row.rate * row.timing.median / seconds);
    rates.filter(|rate| rate.is_finite()).fold([row.rate; 2], |[low, high], rate| [low.min(rate), high.max(rate)])
}

/// A bar for each row's rate. They have one unit.
pub fn rates(rows: &[&Measurement]) -> Markup {
    let scale = (WIDTH - 150.0) / rows.iter().map(|row| range(row)[1]).fold(0.0, f64::max);
    let has_hosts = rows.iter().any(|row| row.machine.host != rows[0].machine.host);
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (BAR_PITCH * rows.len() as f64) } role="img" aria-label="The rate of each row" {
            @for (at, row) in rows.iter().enumerate() {
                @let [low, high] = range(row).map(|rate| rate * scale);
                @let host = if has_hosts { &row.machine.host[..] } else { "" };
                g transform={ "translate(0 " (BAR_PITCH * at as f64) ")" } data-backend=(row.backend) {
                    text y="13" { (words::joined([&words::excerpt(&row.settings), &row.target(), host])) }
                    rect y="18" height="16" width=(place(row.rate * scale)) {}
                    path.whisker d={ "M" (place(low)) " 22v8m0 -4H" (place(high)) "m0 -4v8" } {}
                    text x=(place(high + 8.0)) y="31" { (rounded(row.rate)) " " (row.unit) }
                }
            }
        }
    }
}

/// The efficiency of one curve's rows against their workers, which are spaced by their logarithm.
pub fn scaling(curve: &[&Measurement]) -> Markup {
    let mut points: Vec<_> =
        curve.iter().filter_map(|row| Some((row.workers(), row.comparisons.efficiency?, row))).collect();
    points.sort_by(|one, other| one.0.total_cmp(&other.0));
    let (Some(&(fewest, _, first)), Some(&(most, ..))) = (points.first(), points.last()) else { return html! {} };
    let ([left, top, width, height], highest) = (PLOT, points.iter().map(|point| point.1).fold(1.0, f64::max));
    let x = |workers: f64| place(left + 16.0 + (width - 32.0) * (workers / fewest).ln() / (most / fewest).ln());
    let y = |efficiency: f64| place(top + height * (1.0 - efficiency / (1.05 * highest)));
    let line: Vec<_> =
        points.iter().map(|&(workers, efficiency, _)| format!("{},{}", x(workers), y(efficiency))).collect();
    let (kind, workers) =
        (if first.weak { "Weak" } else { "Strong" }, if first.backend == "cuda" { "GPUs" } else { "threads" });
    html! {
        h3 { (kind) " scaling: " (words::joined([&first.settings, &first.backend, first.hardware()])) }
        svg viewBox={ "0 0 " (WIDTH) " " (top + height + 44.0) } role="img" aria-label="Parallel efficiency" {
            @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                path.rule d={ "M" (left) " " (y(share)) "h" (width) } {}
                text x=(left - 8.0) y=(y(share)) dy="4" text-anchor="end" { (words::percent(share)) }
            }
            @for &(workers, ..) in points.iter().step_by(points.len().div_ceil(MOST_TICKS)) {
                text x=(x(workers)) y=(top + height + 18.0) text-anchor="middle" { (workers) }
            }
            text x=(left + width / 2.0) y=(top + height + 38.0) text-anchor="middle" { "Efficiency against the " (workers) " of all ranks" }
            g data-backend=(first.backend) {
                polyline points=(line.join(" ")) {}
                @for &(workers, efficiency, row) in &points {
                    circle cx=(x(workers)) cy=(y(efficiency)) r="4" { title { (row.target()) ": " (words::percent(efficiency)) } }
                }
            }
        }
    }
}
