//! Where the ticks of an axis or a colour bar go, and what they say.

use crate::words;

/// The least of 1, 2 or 5 times a power of ten that is at least `least`.
fn round_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade);
    steps.find(|&step| step >= least).unwrap_or(10.0 * decade)
}

/// Round indices below `points`, no more than `intervals + 1` of them.
pub fn index_ticks(points: usize, intervals: usize) -> impl Iterator<Item = usize> {
    let step = round_step((points as f64 / intervals.max(1) as f64).max(1.0));
    (0..points).step_by(step.round() as usize)
}

/// The range of values that the colours or an axis span.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    min: f64,
    max: f64,
}

impl Scale {
    /// Spans the finite ones of `values`.
    pub fn spanning(values: impl Iterator<Item = f64>) -> Self {
        let ends = values.filter(|value| value.is_finite()).map(|value| (value, value));
        let (min, max) = ends.reduce(|(min, max), (value, _)| (min.min(value), max.max(value))).unwrap_or((0.0, 0.0));
        Self { min, max }
    }

    /// Whether there is only one value to show.
    pub fn is_constant(&self) -> bool {
        self.min == self.max
    }

    /// Where `value` lies, from 0 at the least to 1 at the greatest.
    pub fn fraction(&self, value: f64) -> f64 {
        if self.is_constant() {
            return 0.5;
        }
        let unit = self.magnitude();
        (value / unit - self.min / unit) / (self.max / unit - self.min / unit)
    }

    /// Dividing by this first keeps differences of huge values finite.
    fn magnitude(&self) -> f64 {
        self.min.abs().max(self.max.abs())
    }

    /// Fractions and labels: both ends, and round values at least `gap` of the range from them.
    pub fn ticks(&self, gap: f64) -> Vec<(f64, String)> {
        if self.is_constant() {
            return vec![(0.5, words::number(self.min))];
        }
        let clear_of_ends = |value: &f64| (gap..=1.0 - gap).contains(&self.fraction(*value));
        [self.min, self.max]
            .into_iter()
            .chain(self.round_values(2.0 * gap).filter(clear_of_ends))
            .map(|value| self.tick(value, 17))
            .collect()
    }

    /// Fractions and labels of round values, at least `gap` of the range apart. Failing two, those of the ends.
    pub fn round_ticks(&self, gap: f64) -> Vec<(f64, String)> {
        let inside = self.round_values(gap).filter(|value| (self.min..=self.max).contains(value));
        // Further digits would show the rounding error in a multiple of the step.
        let ticks: Vec<_> = inside.map(|value| self.tick(value, f64::DIGITS as usize)).collect();
        let distinct = ticks.windows(2).all(|pair| pair[0].1 != pair[1].1);
        if ticks.len() >= 2 && distinct { ticks } else { self.ticks(1.0) }
    }

    /// The same, with `margin` of the range added at each end.
    pub fn widened(&self, margin: f64) -> Self {
        let extra = self.max * margin - self.min * margin;
        Self { min: (self.min - extra).max(f64::MIN), max: (self.max + extra).min(f64::MAX) }
    }

    fn relative_range(&self) -> f64 {
        self.max / self.magnitude() - self.min / self.magnitude()
    }

    /// Round values at least `gap` of the range apart, from the least value to the greatest or beyond.
    fn round_values(&self, gap: f64) -> impl Iterator<Item = f64> {
        let step = round_step(self.relative_range() * gap * self.magnitude());
        let first = (self.min / step).ceil();
        (0..=(1.0 / gap).ceil() as u32).map(move |i| (first + f64::from(i)) * step)
    }

    fn tick(&self, value: f64, most_digits: usize) -> (f64, String) {
        // Four digits of the range, however many leading digits the two ends share.
        let digits = (4.0 - self.relative_range().log10().min(0.0).ceil()) as usize;
        (self.fraction(value), label(value, digits.min(most_digits)))
    }
}

/// `value` to `digits` significant digits, without trailing zeros.
fn label(value: f64, digits: usize) -> String {
    let rounded = format!("{value:.*e}", digits - 1).parse::<f64>().ok();
    let rounded = rounded.filter(|rounded| rounded.is_finite()).unwrap_or(value);
    if rounded == 0.0 {
        "0".to_owned()
    } else if (1e-3..1e6).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(min: f64, max: f64) -> Vec<String> {
        let ticks = Scale::spanning([min, max].into_iter()).ticks(0.1);
        ticks.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn labels_are_the_ends_and_round_values_between() {
        assert_eq!(labels(0.0, 99.8661), ["0", "99.87", "20", "40", "60", "80"]);
        assert_eq!(labels(-1e-9, 1e-9), ["-1e-9", "1e-9", "-5e-10", "0", "5e-10"]);
        assert_eq!(labels(7.5, 7.5), ["7.5"]);
    }

    #[test]
    fn extreme_ranges_keep_their_ends_apart() {
        for (min, max) in [(f64::MIN, f64::MAX), (0.0, 5e-324), (300.0, 300.0_f64.next_up())] {
            let scale = Scale::spanning([min, max].into_iter());
            assert_eq!((scale.fraction(min), scale.fraction(max)), (0.0, 1.0));
            let labels = labels(min, max);
            assert_ne!(labels[0], labels[1]);
        }
    }

    #[test]
    fn round_ticks_are_round_or_else_the_ends() {
        let labels = |min: f64, max: f64| -> Vec<String> {
            Scale::spanning([min, max].into_iter()).round_ticks(0.25).into_iter().map(|(_, label)| label).collect()
        };
        assert_eq!(labels(-0.3, 1.2), ["0", "0.5", "1"]);
        assert_eq!(labels(5.0 - 1e-13, 5.0 + 1.1e-12), ["5", "5.0000000000005", "5.000000000001"]);
        assert_eq!(labels(5.0, 5.0_f64.next_up()), ["5", "5.000000000000001"]);
        assert_eq!(labels(0.0, 0.0), ["0.0"]);
    }

    #[test]
    fn index_ticks_are_round_and_inside() {
        assert!(index_ticks(1000, 6).eq([0, 200, 400, 600, 800]));
        assert!(index_ticks(3, 6).eq([0, 1, 2]));
        assert!(index_ticks(1, 0).eq([0]));
    }
}
