//! When a run ends, and how far it has got.

use oxsolve_kernels::{Outcome, Stop};

/// The end of an iteration: `quantity` meets `tolerance`, or `limit` iterations are done.
#[derive(Clone, Copy)]
pub struct Goal {
    /// The name in the result and the history.
    pub quantity: &'static str,
    pub quantity_in_words: &'static str,
    pub tolerance: Option<f64>,
    pub limit: u64,
    /// If the quantity is a time: where it ends, unless the limit comes first.
    pub end: Option<f64>,
}

impl Goal {
    /// As solvers take it, for the next `iterations`.
    pub fn stop(self, iterations: u64) -> Stop {
        self.tolerance.map_or(Stop::after(iterations), |tolerance| Stop::at_tolerance(tolerance, iterations))
    }

    /// How a run has ended, if it has by `position`.
    pub fn reached(self, position: Position) -> Option<Outcome> {
        match self.tolerance {
            _ if position.iterations == 0 => None,
            _ if !position.value.is_finite() => Some(Outcome::NotFinite),
            Some(tolerance) if position.value <= tolerance => Some(Outcome::Converged),
            _ if position.iterations < self.limit => None,
            Some(_) => Some(Outcome::LimitReached),
            None => Some(Outcome::Completed),
        }
    }
}

/// How far a run has got, over all of its starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub iterations: u64,
    /// The monitored value of the last iteration.
    pub value: f64,
    pub solve_seconds: f64,
}
