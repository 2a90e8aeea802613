//! Dividing by the diagonal.

use super::{Form, Preconditioner};
use crate::matrix::Operator;
use crate::support::{Result, refuse};
use oxsolve_kernels::{Buffer, Index, Min, Queue, Real, Script, Sum, kernel};

/// `zᵢ = rᵢ / aᵢᵢ`: the preconditioner is the operator's diagonal, and a solver refuses one that has a zero.
///
/// It costs one pass over three vectors, which conjugate gradients fuse into their own kernels.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jacobi;

#[kernel]
fn divide<T: Real>(z: &mut T, r: &T, diagonal: &T) {
    *z = *r / *diagonal;
}

#[kernel]
fn find_zeroes<T: Real>(diagonal: &T, at: Index, first: &mut Min<usize>, count: &mut Sum<usize>) {
    if *diagonal == T::of(0.0) {
        first.add(at[0]);
        count.add(1);
    }
}

impl Jacobi {
    /// Refuses an operator with a zero on its diagonal.
    pub(crate) fn check<T: Real>(queue: &Queue, operator: &dyn Operator<T>) -> Result<()> {
        let (ranks, mut first, mut count) = (operator.communicator(), 0, 0);
        let start = ranks.starts(operator.rows())?[ranks.rank()];
        ranks.agree(diagonal_of(operator).and_then(|diagonal| {
            Ok(queue.launch(diagonal.interior().with_origin([start]), find_zeroes(diagonal, &mut first, &mut count))?)
        }))?;
        match ranks.reduce::<Sum<usize>>(count)? {
            0 => Ok(()),
            count => Self::refuse(ranks.reduce::<Min<usize>>(first)?, count),
        }
    }

    /// The error for a diagonal with `count` zeros, one of which is in this `row`.
    pub(crate) fn refuse(row: usize, count: usize) -> Result<()> {
        let (row, others) = (row + 1, if count > 1 { format!(", like {} more", count - 1) } else { String::new() });
        refuse!(
            "preconditioner",
            "it divides by the diagonal, but row {row} has a zero or no entry there{others}; use none or ilu, or reorder the rows"
        )
    }
}

impl<T: Real> Preconditioner<T> for Jacobi {
    fn prepare(&mut self, queue: &Queue, operator: &mut dyn Operator<T>) -> Result<()> {
        Self::check(queue, operator)
    }

    fn apply(&mut self, a: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        Ok(script.launch(r.len(), divide(z, r, diagonal_of(a)?))?)
    }

    fn form(&self) -> Form {
        Form::Diagonal
    }
}

pub fn diagonal_of<T: Real>(operator: &dyn Operator<T>) -> Result<&Buffer<T>> {
    match operator.diagonal() {
        Some(diagonal) => Ok(diagonal),
        None => refuse!("preconditioner", "it needs the operator's diagonal; implement `Operator::diagonal`"),
    }
}
