//! Saving a paused solve with its approach, and taking it up again.

use super::engine::Inputs;
use super::{Decision, System};
use crate::Result;
use oxsolve_kernels::{Buffer, Or, Real, View, ViewMut};

/// What a paused [`System`] needs, beside `b` and `x`, to go on as if there had been no pause.
#[non_exhaustive]
pub struct SystemState<'a, T> {
    /// The approach that the rest belongs to.
    pub decision: Decision,
    /// All are finite, and the same on every rank.
    pub numbers: Vec<f64>,
    /// This rank's part of each, in the caller's order.
    pub vectors: Vec<View<'a, T, 1>>,
    /// `x`.
    pub solution: View<'a, T, 1>,
}

impl<T: Real> System<T> {
    /// What [`restore`](Self::restore) takes, for a checkpoint. If the rows have been renumbered, it holds copies of the
    /// method's vectors until the next run.
    pub fn state(&mut self) -> Result<SystemState<'_, T>> {
        if self.inputs.workers.ranks.reduce::<Or>(self.is_new)? {
            self.note_a_further_side();
            self.renew();
            self.chooser.decision.earlier_iterations = 0;
            self.engine.solver.rhs_mut();
        }
        let Self { inputs: Inputs { workers, .. }, numbering, engine, chooser, exported, x, .. } = self;
        let mut state = engine.solver.state()?;
        if numbering.forward().is_some() {
            exported.clear();
            for vector in &state.vectors {
                let mut copy = workers.zeros(x.len())?;
                numbering.give_out(copy.view_mut(), vector, workers)?;
                exported.push(copy);
            }
            state.vectors = exported.iter().map(Buffer::view).collect();
        }
        Ok(SystemState {
            decision: chooser.decision.clone(),
            numbers: state.numbers,
            vectors: state.vectors,
            solution: x.view(),
        })
    }

    /// Takes up the state of a system of the same matrix, on any backend and ranks, with the approach of its `decision`.
    /// Write `b` and `x` first. `read` fills this rank's part of the state's vector of each number. With no `numbers`,
    /// the approach starts again from `x`.
    ///
    /// A [stale](Decision::is_stale) one goes on with the same bits only if this system has been set up for the same earlier
    /// values. Restore the decision to those, as one that is not stale, before giving it the present ones.
    pub fn restore(
        &mut self,
        decision: Decision,
        numbers: &[f64],
        mut read: impl FnMut(usize, ViewMut<T, 1>) -> Result<()>,
    ) -> Result<()> {
        if decision.approach != self.engine.approach || self.chooser.decision.is_stale && !decision.is_stale {
            self.engine = self.set_up(decision.approach, None)?;
        }
        (self.chooser.decision, self.is_new) = (decision, false);
        self.load()?;
        let Self { inputs: Inputs { workers, .. }, numbering, engine, x, .. } = self;
        if numbers.is_empty() {
            return Ok(());
        }
        let mut copy = workers.zeros(x.len())?;
        engine.solver.restore(numbers, |number, vector| {
            workers.each(|| read(number, copy.view_mut()))?;
            numbering.take_in(vector, &copy, workers)
        })
    }
}
