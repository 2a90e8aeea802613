//! Rounds of cycles, each on the equations as they were linearised at the end of the last.

use super::Multigrid;
use super::convergence::{Movement, Tolerances};
use crate::laplace::equations::FIRST_RADIANT;
use crate::laplace::summary::sum_and_extremes;
use crate::support::{Data, Result};
use oxsolve_kernels::{Outcome, Real};

/// A round ends once it has left this share of its residual.
const ROUND_GAIN: f64 = 0.02;
/// So many rounds that bring the field no nearer to rest are a failure.
const MOST_IDLE_ROUNDS: f64 = 40.0;
const LEAST_SHARE: f64 = 1.0 / 64.0;
/// The least slope of radiation halves with each round, down to that at this absolute temperature.
const LAST_RADIANT: f64 = 1e-3;

/// Why a solve has found no answer, where an [`Outcome`] cannot say it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Failure {
    /// The iteration on radiation or on `k(T)` does not settle. Its last round moved a temperature by so much.
    Unsettled(f64),
    /// More heat is drawn than radiation can supply, and the field falls to this temperature.
    BelowAbsoluteZero(f64),
    /// The equations of a step in time could not be solved.
    UnsolvedStep,
}

/// How the rounds have gone.
#[derive(Clone, Copy)]
pub struct Rounds {
    count: f64,
    /// Of the round under way: its cycles, and the residual that it began with.
    pub cycles: f64,
    first_residual: f64,
    /// The most that the last round moved any temperature, and the sum of its moves.
    moved: f64,
    drift: f64,
    least_moved: f64,
    idle: f64,
    /// How much of a round's move the next linearisation follows.
    share: f64,
    /// About what further rounds would add.
    pub error: f64,
}

impl Rounds {
    pub fn first(first_residual: f64) -> Self {
        Self::from_numbers([0.0, 0.0, first_residual, f64::MAX, 0.0, f64::MAX, 0.0, 1.0, 0.0])
    }

    pub fn to_numbers(self) -> [f64; 9] {
        let Self { count, cycles, first_residual, moved, drift, least_moved, idle, share, error } = self;
        [count, cycles, first_residual, moved, drift, least_moved, idle, share, error]
    }

    pub fn from_numbers(numbers: [f64; 9]) -> Self {
        let [count, cycles, first_residual, moved, drift, least_moved, idle, share, error] = numbers;
        Self { count, cycles, first_residual, moved, drift, least_moved, idle, share, error }
    }

    /// Takes in the moves of a round. Moves that swing to and fro are damped.
    pub fn note(&mut self, [moved, drift]: [f64; 2]) {
        let rate = moved / self.moved;
        let swings = drift * self.drift < 0.0 && rate > 0.5;
        self.share = if swings {
            (0.5 * self.share).max(LEAST_SHARE)
        } else if rate < 1.0 {
            self.share
        } else {
            (1.25 * self.share).min(1.0)
        };
        self.error = if moved == 0.0 { 0.0 } else { moved * rate.clamp(0.1, 0.95) / (1.0 - rate.clamp(0.1, 0.95)) };
        self.idle = if moved < 0.99 * self.least_moved { 0.0 } else { self.idle + 1.0 };
        (self.moved, self.drift, self.least_moved) = (moved, drift, self.least_moved.min(moved));
        (self.count, self.cycles) = (self.count + 1.0, 0.0);
    }

    pub fn share(&self) -> f64 {
        self.share
    }

    fn least_radiant(&self) -> f64 {
        (FIRST_RADIANT * 0.5_f64.powf(self.count)).max(LAST_RADIANT)
    }
}

impl<T: Real, const D: usize> Multigrid<T, D> {
    /// Why the last run has `Diverged`.
    pub fn failure(&self) -> Option<Failure> {
        self.failure
    }

    pub(super) fn end_round_if_due(&mut self, tolerances: Option<Tolerances>) -> Result<()> {
        let (Some(mut rounds), Some(movement)) = (self.rounds, self.convergence.movement) else { return Ok(()) };
        // The linear solve is judged alone.
        self.rounds = Some(Rounds { error: 0.0, ..rounds });
        let has_ended = tolerances.map_or(Ok(None), |tolerances| self.verdict(tolerances))?.is_some();
        rounds.cycles += 1.0;
        self.rounds = Some(rounds);
        let is_due = self.norms.residual <= ROUND_GAIN * rounds.first_residual;
        if !(has_ended || is_due) {
            return Ok(());
        }
        let Self { cg, .. } = self;
        let ways = cg.equations.follow(&cg.temperature, 0.0)?;
        rounds.note(ways);
        // Within rounding, a new linearisation would only stir the last digits.
        if ways[0] > 4.0 * T::EPSILON.as_f64() * movement.magnitude {
            cg.equations.scene.set_least_radiant(rounds.least_radiant());
            cg.equations.linearise(&mut cg.temperature, rounds.share)?;
            self.rebuild(0.0, self.is_algebraic())?;
            self.begin()?;
            self.convergence.movement = Some(Movement { lowest_change: movement.change, ..movement });
        } else {
            (rounds.error, rounds.idle) = (0.0, 0.0);
        }
        self.rounds = Some(Rounds { first_residual: self.norms.residual, ..rounds });
        Ok(())
    }

    /// Only between rounds is the residual that of the problem itself.
    pub(super) fn nonlinear_verdict(&mut self, tolerances: Tolerances) -> Result<Option<Outcome>> {
        let Some(rounds) = self.rounds.filter(|rounds| rounds.cycles == 0.0) else { return Ok(None) };
        let verdict = self.verdict(tolerances)?;
        self.failure = match verdict {
            Some(_) => self.find_cold()?,
            None if rounds.idle < MOST_IDLE_ROUNDS => None,
            None if self.is_accurate(tolerances.accuracy) => return Ok(Some(Outcome::Stagnated)),
            None => self.find_cold()?.or(Some(Failure::Unsettled(rounds.moved))),
        };
        Ok(self.failure.map(|_| Outcome::Diverged).or(verdict))
    }

    /// Whether a problem that radiates has fallen below absolute zero, by more than its error.
    pub(in crate::laplace) fn find_cold(&self) -> Result<Option<Failure>> {
        let Some(zero) = self.absolute_zero else { return Ok(None) };
        let [_, lowest, highest] = sum_and_extremes(&self.cg.temperature, &self.cg.equations)?;
        Ok((lowest < zero - 1e-4 * (highest - zero).abs() - 1e-6 * zero.abs())
            .then_some(Failure::BelowAbsoluteZero(lowest)))
    }

    /// Linearises at these `temperatures`, which are the whole grid's.
    pub(super) fn restore_linearisation(&mut self, temperatures: &Data) -> Result<()> {
        let (mut field, equations) = (self.grid.field::<f64>()?, &mut self.cg.equations);
        let (shape, block) = (equations.domain.partition().shape(), equations.domain.block());
        let written = temperatures.write_around_gaps(field.view_mut(), "state", (shape, block), equations.has_void);
        equations.domain.communicator().agree(written)?;
        self.grid.halos(&mut field)?.exchange()?;
        equations.follow(&field, 1.0)?;
        self.rounds.iter().for_each(|rounds| equations.scene.set_least_radiant(rounds.least_radiant()));
        equations.reassemble(&mut self.cg.temperature)
    }
}
