//! Speed-up, scaling, agreement and regressions.

use std::path::Path;

use super::record::{Comparisons, Evidence, Measurement, Report};
use crate::words;

/// Fewer runs than this show too little of the noise, which is then taken to be that.
const FEW_RUNS: (usize, f64) = (3, 0.25);
/// No difference of fewer seconds is a regression.
const CLOCK_NOISE: f64 = 1e-3;
const NAMED_ABSENTEES: usize = 3;

fn ratio(above: f64, below: f64) -> Option<f64> {
    Some(above / below).filter(|ratio| ratio.is_finite())
}

pub fn with_each_other(report: &mut Report) {
    let all = &report.measurements;
    let compare = |(at, this): (usize, &Measurement)| {
        let mut peers = all.iter().enumerate().filter(|(peer, other)| *peer != at && other.has_problem_of(this));
        let is_compared = peers.clone().any(|(_, other)| shares_evidence(this, other));
        let first_at_odds = peers.find_map(|(peer, other)| Some((peer, difference(this, other)?)));
        if let Some((peer, difference)) = first_at_odds.as_ref().filter(|(peer, _)| *peer < at) {
            let other = &all[*peer];
            let origin = |run: &Measurement| match this.machine == other.machine {
                true => String::new(),
                false => format!(" ({}, {})", run.machine.host, run.machine.date),
            };
            let (one, another) = (this.name() + &origin(this), other.target() + &origin(other));
            report.disagreements.push(format!("{one} disagrees with {another}: {difference}"));
        }
        if this.status == "not_converged" {
            report.warnings.push(format!("{} did not converge, so its time is not one to a solution", this.name()));
        }
        let agrees = if first_at_odds.is_some() { Some(false) } else { is_compared.then_some(true) };
        Comparisons { speedup: speedup(this, all), efficiency: efficiency(this, all), agrees, ..Comparisons::default() }
    };
    let comparisons: Vec<_> = all.iter().enumerate().map(compare).collect();
    report.measurements.iter_mut().zip(comparisons).for_each(|(this, comparisons)| this.comparisons = comparisons);
}

/// Over `serial` on as many ranks of the same processor, from the same benchmark if that has it.
fn speedup(this: &Measurement, all: &[Measurement]) -> Option<f64> {
    let is_serial = |other: &&Measurement| {
        other.backend == "serial"
            && other.has_problem_of(this)
            && (other.ranks, &other.machine.processor) == (this.ranks, &this.machine.processor)
    };
    let serial = all.iter().filter(is_serial).max_by_key(|other| (other.machine == this.machine, *other == this))?;
    ratio(serial.timing.median, this.timing.median)
}

/// Against the fastest run with the fewest workers. A grown problem may take more iterations, so weak scaling goes by the rate.
fn efficiency(this: &Measurement, all: &[Measurement]) -> Option<f64> {
    let curve = || all.iter().filter(|other| other.scales_with(this));
    curve().find(|other| other.workers() != this.workers())?;
    let base =
        curve().min_by(|one, other| one.workers().total_cmp(&other.workers()).then(other.rate.total_cmp(&one.rate)))?;
    let gain = if this.weak { ratio(this.rate, base.rate) } else { ratio(base.timing.median, this.timing.median) };
    ratio(gain? * base.workers(), this.workers())
}

fn shares_evidence(this: &Measurement, other: &Measurement) -> bool {
    this.evidence.iter().any(|ours| other.evidence.iter().any(|theirs| theirs.name == ours.name))
}

/// The first way in which two solves of one problem differ by more than they may.
fn difference(this: &Measurement, other: &Measurement) -> Option<String> {
    let is_near = |run: &Measurement| run.evidence.iter().any(|it| it.name == Evidence::NEAR_TOLERANCE);
    if this.status != other.status && !(is_near(this) && is_near(other)) {
        return Some(format!("one is {}, and the other {}", this.status, other.status));
    }
    let differ = |ours: &Evidence| {
        let theirs = other.evidence.iter().find(|theirs| theirs.name == ours.name)?;
        let (distance, tolerance) = (distance(&ours.values, &theirs.values), ours.tolerance.max(theirs.tolerance));
        match (&ours.values[..], &theirs.values[..]) {
            _ if distance <= tolerance => None,
            ([here], [there]) => Some(format!("{}: {here} against {there}", ours.name)),
            _ => Some(format!("{}: {distance:.1e} apart, where {tolerance:.1e} is allowed", ours.name)),
        }
    };
    this.evidence.iter().find_map(differ)
}

/// Relative to the larger.
fn distance(ours: &[f64], theirs: &[f64]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f64>| values.fold(0.0, f64::hypot);
    match norm(&mut ours.iter().zip(theirs).map(|(here, there)| here - there)) {
        _ if ours.len() != theirs.len() => f64::INFINITY,
        0.0 => 0.0,
        apart => apart / norm(&mut ours.iter().copied()).max(norm(&mut theirs.iter().copied())),
    }
}

/// The same problem on the same target, or else the job of the same name. The same hardware comes first, and then the latest.
fn counterpart<'a>(this: &Measurement, baseline: &'a Report) -> Option<&'a Measurement> {
    let is_namesake = |other: &Measurement| {
        (Path::new(&other.job).file_name(), &other.settings, &other.app, other.weak)
            == (Path::new(&this.job).file_name(), &this.settings, &this.app, this.weak)
    };
    let same_target = baseline.measurements.iter().filter(|other| other.target() == this.target());
    let candidates = same_target.filter(|other| other.has_problem_of(this) || is_namesake(other));
    candidates.max_by_key(|other| (other.has_problem_of(this), other.hardware() == this.hardware(), is_namesake(other)))
}

pub fn with_baseline(report: &mut Report, baseline: &Report, least_noise: f64) {
    let Report { measurements, disagreements, regressions, warnings, .. } = report;
    let used: Vec<_> = measurements.iter().filter_map(|this| counterpart(this, baseline)).collect();
    let unused = baseline.measurements.iter().filter(|before| !used.contains(before)).map(Measurement::name);
    let unused: Vec<_> = unused.collect();
    if !unused.is_empty() {
        warnings.push(format!("only the baseline has {}", words::list_some(unused.iter(), NAMED_ABSENTEES)));
    }
    for this in measurements.iter_mut() {
        let Some(before) = counterpart(this, baseline) else {
            warnings.push(format!("{} is not in the baseline", this.name()));
            continue;
        };
        if !before.has_problem_of(this) {
            warnings.push(format!("{}: the job has changed since the baseline", this.name()));
        } else if let Some(difference) = difference(this, before) {
            disagreements.push(format!("{} disagrees with the baseline: {difference}", this.name()));
            this.comparisons.agrees = Some(false);
        }
        if before.hardware() != this.hardware() {
            warnings.push(format!("{}: the baseline is of other hardware, {}", this.name(), before.hardware()));
        }
        let (now, then) = (&this.timing, &before.timing);
        let unseen = if now.seconds.len().min(then.seconds.len()) < FEW_RUNS.0 { FEW_RUNS.1 } else { 0.0 };
        let noise = now.spread.midpoint(then.spread).max(least_noise).max(unseen);
        let is_slower = now.median > then.median * (1.0 + noise) + CLOCK_NOISE;
        if is_slower {
            let (time, before) = (this.time_in_words(), before.time_in_words());
            let noise = words::percent(noise);
            regressions
                .push(format!("regression: {} takes {time}, against {before}; the noise is {noise}", this.name()));
        }
        this.comparisons.baseline_ratio = ratio(this.timing.median, before.timing.median);
        this.comparisons.regression = Some(is_slower);
    }
    if measurements.iter().all(|this| this.comparisons.regression.is_none()) {
        regressions.push("nothing is in the baseline; give one with these jobs, backends, ranks and threads".into());
    }
}
