//! Prints rows as Markdown, and remembers whether each met its target.

use oxsolve_kernels::Queue;

#[derive(Default)]
pub struct Table {
    missed: bool,
}

impl Table {
    pub fn heading(&self, queue: &Queue) {
        println!("\n{}: {}\n", queue.device().backend, queue.device().name);
        println!("| Case | oxsolve | Yardstick or limit | Ratio | Target | |\n|---|---|---|---|---|---|");
    }

    /// A rate that must be at least `least` times the yardstick's.
    pub fn rate(&mut self, case: &str, unit: &str, ours: f64, theirs: f64, least: f64) {
        self.compared(case, unit, [ours, theirs], ours / theirs, least);
    }

    /// A time that must be at least `least` times shorter than the yardstick's.
    pub fn time(&mut self, case: &str, ours: f64, theirs: f64, least: f64) {
        self.compared(case, "ms", [1e3 * ours, 1e3 * theirs], theirs / ours, least);
    }

    pub fn at_most(&mut self, case: &str, unit: &str, ours: f64, most: f64) {
        self.row(format!("{case} | {} {unit} | {} {unit} | | ", rounded(ours), rounded(most)), ours <= most);
    }

    pub fn at_least(&mut self, case: &str, unit: &str, ours: f64, least: f64) {
        self.row(format!("{case} | {} {unit} | {} {unit} | | ", rounded(ours), rounded(least)), ours >= least);
    }

    /// A time that has no target.
    pub fn listed(&self, case: &str, ours: f64, theirs: f64) {
        println!("| {case} | {} ms | {} ms | {:.2}x | | |", rounded(1e3 * ours), rounded(1e3 * theirs), theirs / ours);
    }

    pub fn skipped(&self, case: &str, why: &str) {
        println!("| {case} | | | | | skipped: {why} |");
    }

    /// The other groups still run.
    pub fn failed(&mut self, group: &str, why: &str) {
        println!("| The rest of {group} | | | | | FAILED: {why} |");
        self.missed = true;
    }

    pub fn all_met(&self) -> bool {
        !self.missed
    }

    fn compared(&mut self, case: &str, unit: &str, figures: [f64; 2], ratio: f64, least: f64) {
        let [ours, theirs] = figures.map(rounded);
        self.row(format!("{case} | {ours} {unit} | {theirs} {unit} | {ratio:.2}x | {least}x"), ratio >= least);
    }

    fn row(&mut self, cells: String, met: bool) {
        println!("| {cells} | {} |", if met { "met" } else { "MISSED" });
        self.missed |= !met;
    }
}

/// At least three significant digits.
pub fn rounded(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}
