//! A function of one variable, given by a table.

use crate::support::{Result, refuse};

/// A table that is linear between its points, and level beyond its ends.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    /// Times or temperatures, which must rise.
    pub knots: Vec<f64>,
    /// The value at each.
    pub values: Vec<f64>,
}

impl Curve {
    /// It is checked with the problem that it is part of.
    pub fn new(knots: impl Into<Vec<f64>>, values: impl Into<Vec<f64>>) -> Self {
        Self { knots: knots.into(), values: values.into() }
    }

    pub(super) fn check(&self, setting: &'static str, knot_name: &str) -> Result<()> {
        let Self { knots, values } = self;
        if knots.is_empty() || knots.len() != values.len() {
            let (knots, values) = (knots.len(), values.len());
            refuse!(setting, "its table has {knots} {knot_name} and {values} values; give one or more pairs");
        } else if let Some(bad) = knots.iter().chain(values).find(|number| !number.is_finite()) {
            refuse!(setting, "its table holds {bad}; give finite numbers");
        } else if let Some([before, after]) = knots.windows(2).find(|pair| pair[0] >= pair[1]) {
            refuse!(
                setting,
                "its {knot_name} are out of order, with {after} after {before}; make them rise, and for a jump give \
                 two that are close together"
            );
        }
        Ok(())
    }

    pub(super) fn at(&self, x: f64) -> f64 {
        let Self { knots, values } = self;
        match knots.partition_point(|&knot| knot <= x) {
            0 => values[0],
            next if next == knots.len() => values[next - 1],
            next => {
                let share = (x - knots[next - 1]) / (knots[next] - knots[next - 1]);
                values[next - 1] + share * (values[next] - values[next - 1])
            }
        }
    }

    /// Its least and its greatest value.
    pub(super) fn extremes(&self) -> [f64; 2] {
        [f64::min, f64::max].map(|pick| self.values.iter().copied().reduce(pick).unwrap_or(0.0))
    }

    /// That between it and its least value, from the first knot to the last.
    pub(super) fn area(&self) -> f64 {
        let ([least, _], pieces) = (self.extremes(), self.knots.windows(2).zip(self.values.windows(2)));
        pieces.map(|(ends, values)| (ends[1] - ends[0]) * (0.5 * (values[0] + values[1]) - least)).sum()
    }

    /// The knot between two places that is furthest from their chord, if that is further than `slack`.
    pub(super) fn bend(&self, [from, to]: [f64; 2], slack: f64) -> Option<f64> {
        let (first, rise) = (self.at(from), self.at(to) - self.at(from));
        let inside = self.knots.partition_point(|&knot| knot <= from)..self.knots.partition_point(|&knot| knot < to);
        let gap = |at: usize| (self.values[at] - first - rise * (self.knots[at] - from) / (to - from)).abs();
        inside.max_by(|&a, &b| gap(a).total_cmp(&gap(b))).filter(|&at| gap(at) > slack).map(|at| self.knots[at])
    }
}
