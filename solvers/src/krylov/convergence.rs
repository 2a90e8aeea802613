//! How a solve is going, and the verdict at the end of each cycle.

use super::monitor::{Control, halt};
use oxsolve_kernels::Outcome;

/// So many cycles without progress end a solve.
const MAX_STALLS: u64 = 3;
/// When rounding has ended a cycle, progress is a true residual below this share of the best so far.
const PROGRESS: f64 = 0.9;
/// At the limit of rounding, chance alone sets such a record now and then. So it undoes one stall, and only one below this
/// share undoes all.
const RECOVERY: f64 = 0.5;
/// Restarted GMRES can creep for many cycles and then take off, so after a full one almost any gain counts.
const CREEP: f64 = 1.0 - 1e-6;
/// A test of whether `x` is settled has seen all of the residual once this share of it is left.
pub const RESOLVED: f64 = 1e-6;
/// It also gets down to this share of the roundings, since an unknown that they can move has as small a residual.
const OF_ROUNDINGS: f64 = 0.03;
/// For that it goes up to this much further.
const FURTHEST: f64 = 1e-4;
/// A cycle of a test makes progress if it leaves less than this share.
const TEST_PROGRESS: f64 = 0.99;

/// The history of a solve. Its residuals are relative to `b`, in the norm that the recurrence follows but for `best`.
#[derive(Debug, Clone, Copy)]
pub struct Convergence {
    pub iterations: u64,
    /// The steps of the cycle under way, if one is.
    pub steps: Option<u64>,
    /// What the cycle's residual is multiplied by, where it began, and the lowest that its recurrence has been.
    pub scale: f64,
    pub start: f64,
    pub lowest: f64,
    /// The next cycle to end stops here at the latest.
    floor: f64,
    /// The least true residual at the end of a cycle, by the criterion, if one has ended.
    pub best: Option<f64>,
    /// The true residual that the last run reported.
    pub reported: f64,
    stalls: u64,
    /// Whether the recurrence has claimed a success that the true residual denied.
    has_drifted: bool,
    /// The least true residual at the end of a cycle.
    least: f64,
    /// Whether the last cycle to begin weighs the rows.
    pub is_weighted: bool,
    /// The share of the tolerance that the cycle aims at, since the criterion may see more than the recurrence does.
    pub share: f64,
    /// Whether the cycle only tests if `x` is settled.
    pub is_test: bool,
    /// The residual that the test resolves, which is at most the one that it began from. It is zero until that is known.
    test_start: f64,
    /// The share by which the last test has changed `x`. Before a first test it is the greatest number.
    pub last_change: f64,
}

/// What follows a cycle.
pub enum Next {
    Restart,
    /// Takes the cycle again from its starting `x`, to stop short of where it went wrong.
    Repeat,
    End(Outcome),
}

impl Convergence {
    pub const NUMBERS: usize = 16;
    /// A state that was saved without weights has only the first of them.
    pub const UNWEIGHTED_NUMBERS: usize = 10;
    pub const FRESH: Self = Self {
        iterations: 0,
        steps: None,
        scale: 1.0,
        start: 1.0,
        lowest: 1.0,
        floor: 0.0,
        best: None,
        reported: 0.0,
        stalls: 0,
        has_drifted: false,
        least: f64::MAX,
        is_weighted: false,
        share: 1.0,
        is_test: false,
        test_start: 0.0,
        last_change: 1.0,
    };

    /// Keeps only the count, since what has been learnt may not hold for another tolerance or another matrix.
    pub fn forget(&mut self) {
        *self = Self { iterations: self.iterations, ..Self::FRESH };
    }

    /// Begins a test of whether `x` is settled.
    pub fn begin_test(&mut self, last_change: f64) {
        *self = Self { iterations: self.iterations, is_test: true, last_change, ..Self::FRESH };
    }

    /// Makes a test whose first cycle is about to begin see `roundings` of this size, however large its residual is.
    pub fn resolve(&mut self, roundings: f64) {
        if self.test_start == 0.0 {
            self.test_start = (OF_ROUNDINGS * roundings / RESOLVED).max(FURTHEST * self.start).min(self.start);
        }
    }

    /// Ends a cycle of a test, and says whether another can resolve more of its residual.
    pub fn end_test_cycle(&mut self, control: Control) -> bool {
        (self.steps, self.test_start) = (None, self.test_start());
        self.stalls = if self.start < TEST_PROGRESS * self.least { 0 } else { self.stalls + 1 };
        self.least = self.least.min(self.start);
        [halt::NONE, halt::BREAKDOWN].contains(&control.halt) && control.steps > 0 && self.stalls < MAX_STALLS
    }

    fn test_start(&self) -> f64 {
        if self.test_start > 0.0 { self.test_start } else { self.start }
    }

    /// Where the recurrence claims success.
    pub fn target(&self, tolerance: f64) -> f64 {
        // After a drift, aiming lower leaves room for the rounding that caused it.
        let target = self.share * if self.has_drifted { tolerance / 2.0 } else { tolerance };
        // A test goes below any tolerance, since a smooth error leaves far less residual than the rounding of `x` does.
        if self.is_test { RESOLVED * self.test_start() } else { target }
    }

    /// What the device is to watch for. `epsilon` is the precision's.
    pub fn control(&self, tolerance: f64, unit: f64, epsilon: f64) -> Control {
        Control {
            unit,
            // Beyond these two, the recurrence has no digit in common with the true residual.
            target: self.target(tolerance).max(self.floor).max(self.start * epsilon),
            ceiling: self.start / epsilon,
            steps: self.steps.unwrap_or(0),
            ..Control::default()
        }
    }

    /// Ends a cycle that left this true `residual`, which the criterion has `judged` to miss the tolerance if there is
    /// one. Afterwards `best` says whether that is the best so far.
    pub fn end_cycle(
        &mut self,
        control: Control,
        [residual, judged]: [f64; 2],
        has_tolerance: bool,
        epsilon: f64,
    ) -> Next {
        let is_trouble = ![halt::NONE, halt::TARGET].contains(&control.halt);
        // Trouble this close to a solution comes of rounding, as when it gives a singular system's residual a part
        // outside the range. It says little about the matrix, and may have spoilt `x`.
        let is_rounding = is_trouble && self.lowest <= epsilon.cbrt();
        let is_spoilt = residual.is_nan() || residual > 4.0 * self.lowest;
        let was_repeated = std::mem::take(&mut self.floor) > 0.0;
        self.steps = None;
        if is_rounding && is_spoilt && self.lowest < self.start / 2.0 && !was_repeated {
            self.floor = 1.01 * self.lowest;
            return Next::Repeat;
        }
        let [progress, recovery] = if control.halt == halt::NONE { [CREEP; 2] } else { [PROGRESS, RECOVERY] };
        let best = self.best.unwrap_or(f64::MAX);
        let falls_to = |share: f64| judged < share * best || residual < share * self.least;
        self.stalls = match (falls_to(recovery), falls_to(progress)) {
            (true, _) => 0,
            (false, true) => self.stalls.saturating_sub(1),
            (false, false) => self.stalls + 1,
        };
        self.best = if judged < best { Some(judged) } else { self.best };
        self.least = self.least.min(residual);
        self.has_drifted |= control.halt == halt::TARGET;
        // A cycle that took no step would only be taken again.
        let is_stuck =
            control.steps == 0 || (self.stalls >= MAX_STALLS && (has_tolerance || !is_rounding && is_trouble));
        match control.halt {
            _ if is_rounding || !is_trouble => match (is_stuck, has_tolerance) {
                (false, _) => Next::Restart,
                (true, true) => Next::End(Outcome::Stagnated),
                (true, false) => Next::End(Outcome::Completed),
            },
            halt::INDEFINITE => Next::End(Outcome::NotPositiveDefinite),
            halt::NOT_FINITE => Next::End(Outcome::NotFinite),
            _ if !is_stuck => Next::Restart,
            halt::DIVERGED => Next::End(Outcome::Diverged),
            _ => Next::End(Outcome::Breakdown),
        }
    }

    pub fn to_numbers(self) -> [f64; Self::NUMBERS] {
        [
            self.iterations as f64,
            self.steps.map_or(-1.0, |steps| steps as f64),
            self.scale,
            self.start,
            self.lowest,
            self.floor,
            self.best.unwrap_or(-1.0),
            self.reported,
            self.stalls as f64,
            self.has_drifted.into(),
            self.least,
            self.is_weighted.into(),
            self.share,
            self.is_test.into(),
            self.test_start,
            self.last_change,
        ]
    }

    /// Any that are missing at the end are those of a fresh solve.
    pub fn from_numbers(numbers: &[f64]) -> Self {
        let mut all = Self::FRESH.to_numbers();
        all[..numbers.len()].copy_from_slice(numbers);
        let [iterations, steps, scale, start, lowest, floor, best, reported, stalls, has_drifted, rest @ ..] = all;
        let [least, is_weighted, share, is_test, test_start, last_change] = rest;
        Self {
            iterations: iterations as u64,
            steps: (steps >= 0.0).then_some(steps as u64),
            scale,
            start,
            lowest,
            floor,
            best: (best >= 0.0).then_some(best),
            reported,
            stalls: (stalls as u64).min(MAX_STALLS),
            has_drifted: has_drifted != 0.0,
            least,
            is_weighted: is_weighted != 0.0,
            share,
            is_test: is_test != 0.0,
            test_start,
            last_change,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cycles that a solve lasts, if each changes the true residual by the next of some repeating `factors`.
    fn cycles(factors: &[f64]) -> Option<usize> {
        let (mut convergence, mut residual) = (Convergence::FRESH, 1.0);
        let control = Control { halt: halt::TARGET, steps: 1, ..Control::default() };
        factors.iter().cycle().take(30).position(|factor| {
            residual *= factor;
            matches!(convergence.end_cycle(control, [residual; 2], true, f64::EPSILON), Next::End(_))
        })
    }

    #[test]
    fn a_solve_goes_on_while_it_mostly_gains() {
        assert_eq!([cycles(&[0.7, 0.7, 0.95]), cycles(&[0.8, 1.0]), cycles(&[0.4, 1.0, 1.0])], [None; 3]);
        assert_eq!([cycles(&[1.0]), cycles(&[0.85, 1.0, 1.0])], [Some(3), Some(5)]);
    }
}
