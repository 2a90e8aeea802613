//! Taking the caller's `b` and `x` into a solver, and its `x` back out.

use super::census::RowKind;
use super::engine::Inputs;
use super::null_space::Part;
use super::{Singularity, System};
use crate::Result;
use crate::precond::diagonal_of;
use crate::support::convert;
use oxsolve_kernels::{Index, Min, Outcome, Real, kernel};

/// Sources that cancel to within this share were meant to balance.
const NEARLY_CONSISTENT: f64 = 0.01;

#[kernel]
fn keep_rounding<T: Real>(remainder: &mut T, b: &f64) {
    *remainder = T::of(*b - T::of(*b).as_f64());
}

/// The columns of fixed rows may have left the matrix, so their unknowns must be right from the start.
#[kernel]
fn set_known<T: Real>(
    x: &mut T,
    b: &f64,
    diagonal: &T,
    kind: &RowKind,
    first: usize,
    at: Index,
    unsolvable: &mut Min<usize>,
) {
    match *kind {
        RowKind::Coupled => {}
        RowKind::Fixed => *x = T::of(*b / diagonal.as_f64()),
        RowKind::Empty => *x = T::of(0.0),
    }
    unsolvable.add(if *kind == RowKind::Empty && *b != 0.0 { first + at[0] } else { usize::MAX });
}

impl<T: Real> System<T> {
    /// Begins a solve by the present engine, from the caller's `b` and `x`.
    pub(super) fn load(&mut self) -> Result<()> {
        let Self { inputs: Inputs { workers, properties, .. }, numbering, operator, engine, singularity, .. } = self;
        let (queue, solver, rows) = (&workers.queue, &mut engine.solver, properties.columns.own.len());
        let mut own = (numbering.forward().is_some() || properties.null_vector.is_some())
            .then(|| workers.zeros(rows))
            .transpose()?;
        *singularity = None;
        if let Some(own) = &mut own {
            numbering.take_in(own.view_mut(), &self.b, workers)?;
            *singularity = match &properties.null_vector {
                None => None,
                Some(_) if !properties.measurements.is_symmetric() => Some(Singularity::Constant(0.0)),
                Some(null) => match null.project(own.view_mut(), workers)? {
                    Part { imbalance, .. } if imbalance > NEARLY_CONSISTENT => {
                        numbering.take_in(own.view_mut(), &self.b, workers)?;
                        Some(Singularity::Unbalanced(imbalance))
                    }
                    Part { share, .. } => Some(Singularity::Constant(share)),
                },
            };
        }
        numbering.take_in(solver.solution_mut(), &self.x, workers)?;
        let (b, mut unsolvable) = (own.as_ref().unwrap_or(&self.b), usize::MAX);
        workers.each(|| {
            queue.launch(rows, convert(solver.rhs_mut(), b))?;
            operator
                .rhs_remainder
                .iter_mut()
                .try_for_each(|remainder| queue.launch(rows, keep_rounding(remainder, b)))?;
            if properties.has_known_unknowns {
                let (kinds, first) = (&properties.census.kinds, properties.columns.own.start);
                queue.launch(
                    rows,
                    set_known(solver.solution_mut(), b, diagonal_of(operator)?, kinds, first, &mut unsolvable),
                )?;
            }
            Ok(())
        })?;
        if let row @ ..usize::MAX = workers.ranks.reduce::<Min<usize>>(unsolvable)? {
            *singularity = Some(Singularity::EmptyRow(numbering.user_row(row, &properties.columns, workers)?));
        }
        Ok(())
    }

    /// A large undetermined constant in the guess would take digits from the rest of `x`, and hide its error.
    pub(super) fn centre_guess(&mut self) -> Result<()> {
        let Inputs { workers, properties, .. } = &self.inputs;
        properties
            .null_vector
            .iter()
            .try_for_each(|null| null.project(self.engine.solver.solution_mut(), workers).map(drop))
    }

    /// Gives the caller the engine's `x`, and notes what a run with this `outcome` has shown.
    pub(super) fn unload(&mut self, outcome: Outcome) -> Result<()> {
        let Self { inputs: Inputs { workers, properties, .. }, numbering, engine, singularity, residuals, .. } = self;
        let (solver, is_paused) = (&engine.solver, matches!(outcome, Outcome::LimitReached | Outcome::Cancelled));
        if let Some(Singularity::Constant(share)) = *singularity {
            residuals.plain = (residuals.plain * (1.0 - share * share).sqrt()).hypot(share);
        }
        let is_undetermined = self.chooser.decision.is_singular
            || engine.has_met_a_zero_pivot()
            || properties.census.counts.empty > 0 && !properties.has_known_unknowns
            || engine.has_found_no_correction();
        if is_undetermined && matches!(singularity, None | Some(Singularity::Constant(_))) {
            *singularity = Some(Singularity::Other);
        }
        // A paused solve goes on from the very bits of `x`.
        let Some(null) = properties.null_vector.as_ref().filter(|_| !is_paused) else {
            return numbering.give_out(self.x.view_mut(), &solver.solution(), workers);
        };
        let mut centred = workers.zeros::<T>(solver.solution().len())?;
        workers.each(|| Ok(workers.queue.launch(centred.len(), convert(&mut centred, solver.solution()))?))?;
        null.project(centred.view_mut(), workers)?;
        numbering.give_out(self.x.view_mut(), &centred, workers)
    }
}
