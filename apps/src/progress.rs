//! Progress on standard error: a bar on a terminal, and occasional plain lines in a log.

use std::f64::consts::LN_2;
use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, ProgressFinish, ProgressStyle};

use crate::model::Goal;
use crate::util::console;

const BAR_INTERVAL: Duration = Duration::from_millis(100);
/// Log lines thin out from the first interval to the second, so a long run's log stays short.
const LOG_INTERVALS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(60)];

/// Reports on one solve. The bar is cleared when this is dropped.
pub struct ProgressBar {
    goal: Goal,
    forecast: Forecast,
    bar: Option<indicatif::ProgressBar>,
    /// When this run began, and how many iterations earlier ones had done.
    started: Instant,
    recalled: u64,
    next_report: Duration,
    /// What the last batch added to the quantity, and the one before.
    rises: [f64; 2],
}

impl ProgressBar {
    /// Nothing shows unless the solve takes a while. Earlier runs have done the `recalled` iterations.
    pub fn new(goal: Goal, recalled: u64) -> Self {
        let style =
            ProgressStyle::with_template("{bar:16} {wide_msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = indicatif::ProgressBar::new(goal.limit).with_style(style).with_finish(ProgressFinish::AndClear);
        let bar = (!bar.is_hidden()).then_some(bar);
        Self {
            goal,
            forecast: Forecast::default(),
            next_report: if bar.is_some() { BAR_INTERVAL } else { LOG_INTERVALS[0] },
            bar,
            started: Instant::now(),
            recalled,
            rises: [0.0; 2],
        }
    }

    /// As [`advance`](Self::advance), for iterations that an earlier run did.
    pub fn recall(&mut self, first: u64, values: &[f64]) {
        self.forecast.record(first, values);
    }

    /// Takes the values of consecutive iterations, the first of which is `first`.
    pub fn advance(&mut self, first: u64, values: &[f64]) {
        let rise = values.last().zip(self.forecast.latest).map_or(0.0, |(value, (_, last))| value - last);
        self.rises = [rise, self.rises[0]];
        self.forecast.record(first, values);
        let elapsed = self.started.elapsed();
        if let Some(&value) = values.last()
            && elapsed >= self.next_report
            // One value shows no decay.
            && (self.goal.tolerance.is_none() || first + values.len() as u64 > 2)
        {
            self.report(first + values.len() as u64 - 1, value, elapsed);
        }
    }

    /// The step that will reach the `end`, if those to come stay as they are or, if they grow, keep pace with the `time`.
    fn last_step(&self, done: u64, time: f64, end: f64) -> u64 {
        let [last, before] = self.rises;
        let left = if last > 1.0001 * before { (end / time).ln() / (last / time).ln_1p() } else { (end - time) / last };
        done.saturating_add(left.ceil() as u64).min(self.goal.limit)
    }

    fn report(&mut self, done: u64, value: f64, elapsed: Duration) {
        let total = match self.goal.tolerance {
            Some(tolerance) => self.forecast.last_iteration(tolerance, self.goal.limit),
            None => self.goal.end.map_or(self.goal.limit, |end| self.last_step(done, value, end)),
        };
        let seconds_left = elapsed.as_secs_f64() * total.saturating_sub(done) as f64 / (done - self.recalled) as f64;
        let left = FormattedDuration(Duration::from_secs(seconds_left.ceil() as u64));
        let about = if self.goal.tolerance.or(self.goal.end).is_some() { "~" } else { "" };
        let line = format!("iteration {done} of {about}{total}, {} {value:.3e}, {left} left", self.goal.quantity);
        self.next_report = elapsed
            + match &self.bar {
                Some(bar) => {
                    bar.update(|state| {
                        state.set_len(total);
                        state.set_pos(done);
                    });
                    bar.set_message(line);
                    BAR_INTERVAL
                }
                None => {
                    console::note(format_args!("[{}] {line}", FormattedDuration(elapsed)));
                    (elapsed / 2).clamp(LOG_INTERVALS[0], LOG_INTERVALS[1])
                }
            };
    }
}

/// Predicts the iteration at which a decaying quantity will meet its tolerance.
///
/// It fits `value = a n^-p exp(-r n)` through the last three iterations `n` that were powers of two.
///
/// Jacobi's change falls like `1/n` until the edges feel one another, and exponentially after.
/// Either law alone is far off in the other's phase.
#[derive(Debug, Default)]
struct Forecast {
    /// The logarithm of the value at iterations 1, 2, 4, ...
    marks: Vec<f64>,
    latest: Option<(u64, f64)>,
}

impl Forecast {
    /// Takes the values of the next iterations, the first of which is `first`. They count from 1.
    pub fn record(&mut self, first: u64, values: &[f64]) {
        for (iteration, &value) in (first..).zip(values) {
            if iteration.is_power_of_two() {
                self.marks.push(value.ln());
            }
            self.latest = Some((iteration, value));
        }
    }

    /// The iteration expected to meet `tolerance`, or `limit` if that comes first or there is
    /// no decay to go by.
    pub fn last_iteration(&self, tolerance: f64, limit: u64) -> u64 {
        let (Some((now, value)), Some((power, rate))) = (self.latest, self.fit()) else {
            return limit;
        };
        let drop_needed = (value / tolerance).ln();
        let (mut low, mut high) = (now, limit);
        while low < high {
            let middle = low + (high - low) / 2;
            let drop = power * (middle as f64 / now as f64).ln() + rate * (middle - now) as f64;
            if drop >= drop_needed {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        high
    }

    /// `p` and `r`, neither negative.
    fn fit(&self) -> Option<(f64, f64)> {
        if let [first, second] = self.marks[..] {
            return (first > second).then_some((0.0, first - second));
        }
        let [quarter, half, whole] = self.marks.last_chunk()?;
        let (earlier_drop, later_drop) = (quarter - half, half - whole);
        let span = 2_f64.powi(self.marks.len() as i32 - 2);
        // A power law drops equally over each doubling; an exponential drops twice as far.
        let exponential_drop = (2.0 * (later_drop - earlier_drop)).max(0.0).min(later_drop);
        (later_drop > 0.0).then(|| ((later_drop - exponential_drop) / LN_2, exponential_drop / span))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forecast(law: impl Fn(f64) -> f64, tolerance: f64) -> u64 {
        let mut forecast = Forecast::default();
        (1..=300).for_each(|n| forecast.record(n, &[law(n as f64)]));
        forecast.last_iteration(tolerance, 100_000)
    }

    #[test]
    fn power_laws_exponentials_and_their_product_are_extrapolated() {
        let laws: [fn(f64) -> f64; 3] = [|n| 35.0 / n, |n| (-0.002 * n).exp(), |n| (-0.002 * n).exp() / n];
        for law in laws {
            assert_eq!(forecast(law, law(3499.5)), 3500);
        }
    }

    #[test]
    fn without_decay_the_limit_stands() {
        let laws: [fn(f64) -> f64; 3] = [|_| 1.0, |n| n, |_| f64::NAN];
        for law in laws {
            assert_eq!(forecast(law, 0.01), 100_000);
        }
    }
}
