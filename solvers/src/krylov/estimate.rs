//! A rough estimate of the error, for a solve whose `x` has not been tested.
//!
//! The error is `(M⁻¹A)⁻¹ z`, where `z = M⁻¹ r`. If the residual takes `n` iterations to fall by the factor e, the modes
//! that the method has met span a condition number of about `(2n)²`. A mode that it has not met goes unseen.

use super::recurrence::Workspace;
use super::weights::RowSizes;
use crate::Result;
use crate::precond::Form;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Buffer, Max, Real, Routine, Scalar, kernel};

#[kernel]
fn largest_step<T: Real>(z: &T, size: &T, divides: bool, x: &T, largest: &mut Max<[f64; 2]>) {
    largest.add([(if divides { z.as_f64() / size.as_f64() } else { z.as_f64() }).abs(), x.as_f64().abs()]);
}

pub struct RoughEstimate {
    /// Of `z` and of `x`.
    largest: Scalar<[f64; 2]>,
    measure: Routine,
}

impl RoughEstimate {
    /// It measures the residual in the scratch vector. The rows' `sizes` stand for `M` if it is no more than a diagonal.
    pub fn new<T: Real>(work: &mut Workspace<T>, x: &Buffer<T>, sizes: &RowSizes<T>) -> Result<Self> {
        let (mut largest, mut script) = (work.queue.scalar([0.0; 2])?, work.script());
        let mut z = (work.preconditioner.form() == Form::General).then(|| work.vector("step")).transpose()?;
        if let Some(z) = &mut z {
            work.preconditioner.apply(work.operator, work.scratch, z, &mut script)?;
        }
        let sizes = sizes.of(work.operator);
        script
            .launch(x.len(), largest_step(z.as_ref().unwrap_or(work.scratch), sizes, z.is_none(), x, &mut largest))?;
        Ok(Self { largest, measure: script.compile()? })
    }

    /// Of `max|x − x*| / max|x|`, after so many `iterations` have left this relative `residual`.
    pub fn run(&mut self, iterations: u64, residual: f64, ranks: &dyn Communicator) -> Result<f64> {
        self.measure.run()?;
        let [step, x] = ranks.reduce::<Max<[f64; 2]>>(self.largest.read()?)?;
        let condition = 1.0 + (2.0 * iterations as f64 / (-residual.ln()).max(1.0)).powi(2);
        Ok(if x == 0.0 { 1.0 } else { condition * step / x })
    }
}
