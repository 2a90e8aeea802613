//! The lengths of the steps, and the weights of the backward differentiation formula for each.

use crate::laplace::Curve;
use crate::support::{Result, refuse};

/// The first step, and the shortest that an error calls for, as a share of the whole time.
const SHORTEST: f64 = 1e-12;
/// A step may be so many times as long as the last. Beyond 1 + √2 the formula would be unstable, and starts anew.
const GROWTH: f64 = 2.0;
const MOST_GROWTH: f64 = 2.4;
/// A table may leave its chord within a step by this share of its range, if steps are chosen and if they are fixed.
const BENDS: [f64; 2] = [1e-4, 0.05];
/// That times the step is at most this share of its area, or a low, long pulse would be missed beside a tall, short one.
const AREAS: [f64; 2] = [1e-6, 0.01];
const MOST_FIXED_STEPS: f64 = 1e12;

/// How far to go in time, and in what steps.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// Time starts at zero.
    pub end: f64,
    /// The length of each step. Without one, they are chosen to meet the tolerance.
    pub step: Option<f64>,
    /// The error that one step may add, as a share of the span of all temperatures so far.
    pub tolerance: f64,
    /// The error that the solve of a step may leave, as such a share, if that is to be below the tolerance.
    pub accuracy: Option<f64>,
}

impl Timing {
    /// With steps that are chosen for a tolerance of 10⁻⁵.
    pub fn new(end: f64) -> Self {
        Self { end, step: None, tolerance: 1e-5, accuracy: None }
    }

    /// With steps of this length. One is divided only where a table in time bends sharply within it.
    #[must_use]
    pub fn step(self, length: f64) -> Self {
        Self { step: Some(length), ..self }
    }

    /// With another tolerance.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { end, step, tolerance, accuracy } = *self;
        if !(1e-100..=1e100).contains(&end) {
            refuse!("time", "it ends at {end}; give a time from 1e-100 to 1e100");
        } else if let Some(step) = step.filter(|&step| !(end / MOST_FIXED_STEPS..=1e100).contains(&step)) {
            refuse!(
                "time",
                "its step is {step}; give a positive length, of which at most {MOST_FIXED_STEPS:e} reach the end"
            );
        } else if !(1e-12..=0.1).contains(&tolerance) {
            refuse!("time", "its tolerance is {tolerance}; give a number from 1e-12 to 0.1");
        } else if let Some(accuracy) = accuracy.filter(|accuracy| !(0.0..).contains(accuracy)) {
            refuse!("time", "its accuracy is {accuracy}; give a positive number");
        }
        Ok(())
    }
}

/// A table in time, which the steps must follow.
pub struct Load {
    curve: Curve,
    /// Whether it is a power or a flux.
    is_heat: bool,
    range: f64,
    area: f64,
}

/// Where a run is in time.
#[derive(Clone, Copy)]
pub struct Clock {
    pub time: f64,
    /// The last step and the one before, or zero where there is none.
    pub lengths: [f64; 2],
    /// What the error estimate proposes for the next.
    pub proposed: f64,
    /// Whether the last step ended where a table bends.
    pub is_at_bend: bool,
}

/// One step of `c (T − target) · shift = F(T)`, which is of second order if there is a step before it.
///
/// With `d₁` and `d₂` the changes of the last two steps, `target = Tₙ + memory · d₁`.
#[derive(Clone, Copy)]
pub struct Formula {
    pub end: f64,
    pub length: f64,
    /// When the powers and fluxes are read. A step of first order takes its middle, so that their heat is exact.
    pub heated_at: f64,
    pub shift: f64,
    pub memory: f64,
    /// The guess is `Tₙ + guess[0] · d₁ + guess[1] · d₂`.
    pub guess: [f64; 2],
    /// The step's error, as a share of its distance from the guess. It is zero while that is unknown.
    pub error_share: f64,
    /// The step before, if it is used.
    last: f64,
    ends_at_bend: bool,
}

impl Load {
    pub fn new(curve: &Curve, is_heat: bool) -> Self {
        let [least, greatest] = curve.extremes();
        Self { curve: curve.clone(), is_heat, range: greatest - least, area: curve.area() }
    }

    /// The sharpest of its bends between two times, if a step should not pass over that.
    fn bend(&self, [from, to]: [f64; 2], timing: Timing) -> Option<f64> {
        let kind = usize::from(timing.step.is_some());
        let slack = (BENDS[kind] * self.range).min(AREAS[kind] * self.area / (to - from));
        self.curve.bend([from + 1e-15 * to, to], slack.max(1e-12 * self.range))
    }
}

impl Clock {
    pub const START: Self = Self { time: 0.0, lengths: [0.0; 2], proposed: 0.0, is_at_bend: false };

    /// The shortest step that is worth taking. A table may need one below that for the whole time.
    pub fn shortest(timing: Timing, loads: &[Load]) -> f64 {
        let gaps = loads.iter().flat_map(|load| load.curve.knots.windows(2).map(|pair| 1e-3 * (pair[1] - pair[0])));
        gaps.fold(SHORTEST * timing.end, f64::min).max(1e-14 * timing.end)
    }

    /// The next step towards `until`. It ends where a table bends, so that no pulse is passed over.
    pub fn plan(&self, timing: Timing, until: f64, shortest: f64, loads: &[Load]) -> Formula {
        let (now, [last, before]) = (self.time, self.lengths);
        let wanted = match timing.step {
            Some(step) => ((now / step + 1e-9).floor() + 1.0) * step - now,
            None => self.proposed.max(shortest),
        };
        // Looking two steps ahead leaves no sliver before a place where a step must end.
        let reach = wanted * if timing.step.is_some() { 1.0 + 1e-9 } else { 2.0 };
        let (mut stop, mut must_end) = if now + reach >= until { (until, true) } else { (now + reach, false) };
        while let Some(knot) = loads.iter().find_map(|load| load.bend([now, stop], timing)) {
            (stop, must_end) = (knot, true);
        }
        let end = match stop - now {
            left if must_end && left <= wanted * (1.0 + 1e-9) => stop,
            left if must_end => now + 0.5 * left,
            _ => now + wanted,
        };

        let length = end - now;
        // The formula would carry the heating of the last step past a bend, and no error shortens a fixed step there.
        let turns = |load: &Load| load.is_heat && load.bend([now - last, end], timing).is_some();
        let starts_anew = length > MOST_GROWTH * last || timing.step.is_some() && loads.iter().any(turns);
        let [last, before] = if starts_anew { [0.0; 2] } else { [last, before] };
        let ratio = if last > 0.0 { length / last } else { 0.0 };
        let lead = (1.0 + 2.0 * ratio) / (1.0 + ratio);
        let curvature = if before > 0.0 { length * (length + last) / (last + before) } else { 0.0 };
        Formula {
            end,
            length,
            heated_at: if starts_anew { now + 0.5 * length } else { end },
            shift: lead / length,
            memory: ratio * ratio / (1.0 + 2.0 * ratio),
            guess: if before > 0.0 { [ratio + curvature / last, -curvature / before] } else { [ratio, 0.0] },
            error_share: match before {
                0.0 => 0.0,
                // The steps before a bend say nothing of the curvature after it.
                _ if self.is_at_bend => 1.0 - 0.5 * lead,
                _ => length / (length + lead * (length + last + before)),
            },
            ends_at_bend: loads.iter().any(|load| load.curve.knots.binary_search_by(|it| it.total_cmp(&end)).is_ok()),
            last,
        }
    }

    /// Proposes the next step, or this one's second try, after an `error` of so many tolerances.
    pub fn propose(&mut self, formula: Formula, error: f64) {
        self.proposed = formula.length * (0.85 / error.cbrt()).clamp(0.1, GROWTH);
    }

    pub fn advance(&mut self, formula: Formula) {
        (self.time, self.lengths, self.is_at_bend) =
            (formula.end, [formula.length, formula.last], formula.ends_at_bend);
    }
}
