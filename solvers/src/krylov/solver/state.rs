//! Saving a paused solve, and taking it up again.

use super::Solver;
use crate::krylov::convergence::Convergence;
use crate::krylov::iterate::Iterate;
use crate::krylov::{Criterion, Method};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Buffer, Real, View, ViewMut};

/// Added to the kind of a state that says how the rows are weighed.
const WITH_WEIGHTS: f64 = 8.0;

/// What a paused [`Solver`] needs, beside `b` and `x`, to go on as if there had been no pause.
#[non_exhaustive]
pub struct State<'a, T> {
    /// All are finite, and the same on every rank.
    pub numbers: Vec<f64>,
    /// This rank's part of each.
    pub vectors: Vec<View<'a, T, 1>>,
}

impl<T: Real> Solver<T> {
    /// Tells the states of different methods and forms of preconditioner apart.
    fn kind(&self) -> f64 {
        match self.method {
            Method::Cg => self.form as u8,
            Method::BiCgStab => 3,
            Method::Gmres { .. } => 4,
            Method::MinRes => 5,
            Method::Direct => 6,
            Method::OneSumCg => 7,
        }
        .into()
    }

    /// What [`restore`](Self::restore) takes, for a checkpoint.
    pub fn state(&self) -> Result<State<'_, T>> {
        let convergence = if self.is_new { Convergence::FRESH } else { self.convergence };
        let mut numbers: Vec<_> = [self.kind() + WITH_WEIGHTS].into_iter().chain(convergence.to_numbers()).collect();
        let mut vectors = Vec::from_iter(convergence.best.map(|_| &self.iterate.best));
        if let Some(steps) = convergence.steps {
            numbers.extend(self.recurrence.numbers()?);
            vectors.extend([&self.iterate.base, &self.iterate.correction]);
            vectors.extend(self.recurrence.vectors(steps));
        } else if convergence.is_test {
            vectors.push(&self.iterate.base);
        }
        Ok(State { numbers, vectors: vectors.into_iter().map(Buffer::view).collect() })
    }

    /// Takes up the [`State`] of a solver of the same system, method and preconditioner, on any backend and ranks.
    /// Write `b` and `x` first. `read` fills this rank's part of the state's vector of each number.
    pub fn restore(&mut self, numbers: &[f64], mut read: impl FnMut(usize, ViewMut<T, 1>) -> Result<()>) -> Result<()> {
        let misfit = || {
            refuse!(
                "state",
                "it is not of such a solver; use the same method and preconditioner, or start from x alone"
            )
        };
        let count = match numbers.first() {
            Some(&kind) if kind == self.kind() + WITH_WEIGHTS => Convergence::NUMBERS,
            Some(&kind) if kind == self.kind() => Convergence::UNWEIGHTED_NUMBERS,
            _ => return misfit(),
        };
        let Some((convergence, rest)) = numbers[1..].split_at_checked(count) else { return misfit() };
        let (mut convergence, Iterate { best, base, correction, .. }) =
            (Convergence::from_numbers(convergence), &mut self.iterate);
        let mut vectors = Vec::from_iter(convergence.best.map(|_| best));
        self.is_new = true;
        if let Some(steps) = convergence.steps {
            if rest.len() != self.recurrence.numbers()?.len() || steps >= self.recurrence.period() {
                return misfit();
            }
            self.recurrence.set_numbers(rest)?;
            vectors.extend([base, correction]);
            vectors.extend(self.recurrence.vectors_mut(steps));
        } else if convergence.is_test {
            vectors.push(base);
        }
        let mut vectors = vectors.into_iter().enumerate();
        self.communicator.agree(vectors.try_for_each(|(number, vector)| read(number, vector.view_mut())))?;
        // What another criterion has judged does not hold by this one.
        match self.criterion {
            Criterion::Residual if convergence.is_weighted => convergence.forget(),
            Criterion::Scaled if count < Convergence::NUMBERS => convergence.best = None,
            _ => {}
        }
        (self.convergence, self.is_new) = (convergence, false);
        Ok(())
    }
}
