//! Preconditioned conjugate gradients, in the form of Hestenes and Stiefel.
//!
//! ```text
//! q = A p        α = ρ / pᵀq
//! r -= α q       z = M⁻¹ r       ρ' = rᵀz       β = ρ' / ρ
//! x += α p       p = z + β p
//! ```
//!
//! Each line is one pass. With Jacobi's `M` only `z` is stored, and an iteration moves 11 values a row beside the matrix.

mod one_sum;
#[cfg(feature = "cuda")]
mod resident;

pub use one_sum::OneSumCg;

use super::monitor::{Control, Monitor, counted, halt, slot};
use super::recurrence::{Advance, RecordedSteps, Recurrence, Workspace};
use super::residual::rescale;
use super::weights::{Weights, weight};
use crate::matrix::Pair;
use crate::precond::{Form, diagonal_of};
use crate::support::{Result, slots, wide_dot};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Atomic, Buffer, Plain, Real, Routine, Scalar, Script, Sum, device, kernel};

/// The places of `pᵀq`, the square of the weighted `r`, and `rᵀz` among the sums.
const CURVATURE: usize = 0;
const SQUARED: usize = 1;
const RHO: usize = 2;

#[derive(Debug, Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Coefficients {
    rho: f64,
    /// Those of the cycle's first `ρ` and `pᵀq`, or zero before its first step.
    signs: [f64; 2],
    /// `x` is not scaled as the other vectors are.
    unscale: f64,
    alpha: f64,
    beta: f64,
}

impl Coefficients {
    /// What a paused cycle needs of them.
    fn numbers(self) -> Vec<f64> {
        vec![self.rho, self.signs[0], self.signs[1], self.unscale]
    }

    fn of(numbers: &[f64]) -> Self {
        Self { rho: numbers[0], signs: [numbers[1], numbers[2]], unscale: numbers[3], ..Self::default() }
    }
}

/// Why no step can be taken along a direction of this `curvature`, if so.
#[device]
pub fn trouble(state: Coefficients, curvature: f64) -> u32 {
    let has_turned = state.rho.signum() * state.signs[0] < 0.0 || curvature.signum() * state.signs[1] < 0.0;
    if !state.rho.is_finite() || !curvature.is_finite() {
        halt::NOT_FINITE
    } else if state.rho == 0.0 || curvature == 0.0 || has_turned {
        halt::INDEFINITE
    } else {
        halt::NONE
    }
}

#[device]
pub fn with_step_length(mut state: Coefficients, curvature: f64) -> Coefficients {
    state.signs = [state.rho.signum(), curvature.signum()];
    state.alpha = state.rho / curvature;
    state
}

#[device]
pub fn with_rho(mut state: Coefficients, rho: f64) -> Coefficients {
    state.beta = rho / state.rho;
    state.rho = rho;
    state
}

#[device]
pub fn descended<T: Real>(r: T, q: T, state: Coefficients) -> T {
    r - T::of(state.alpha) * q
}

#[device]
pub fn advanced<T: Real>(x: T, p: T, state: Coefficients) -> T {
    x + T::of(state.alpha * state.unscale) * p
}

#[device]
pub fn turned<T: Real>(p: T, z: T, state: Coefficients) -> T {
    z + T::of(state.beta) * p
}

#[kernel]
fn cg_step_length(state: &mut Coefficients, curvature: &f64, control: &mut Control, halted: &mut bool) {
    control.halt = trouble(*state, *curvature);
    *state = with_step_length(*state, *curvature);
    *halted = control.halt != halt::NONE;
}

#[kernel]
fn cg_descend<T: Real>(
    r: &mut T,
    q: &T,
    size: &T,
    state: &Scalar<Coefficients>,
    weights: &Scalar<Weights>,
    squared: &mut Sum<f64>,
) {
    *r = descended(*r, *q, *state);
    let weighted = r.as_f64() * weight(*size, *weights);
    squared.add(weighted * weighted);
}

#[kernel]
fn cg_descend_jacobi<T: Real>(
    z: &mut T,
    q: &T,
    diagonal: &T,
    size: &T,
    state: &Scalar<Coefficients>,
    weights: &Scalar<Weights>,
    squared: &mut Sum<f64>,
    rho: &mut Sum<f64>,
) {
    *z = descended(*z, *q / *diagonal, *state);
    let r = z.as_f64() * diagonal.as_f64();
    // Rows of one size are not weighed, and this test saves reading their sizes.
    let weighted = if weights.over_size == 0.0 { r } else { r * weight(*size, *weights) };
    squared.add(weighted * weighted);
    rho.add(r * z.as_f64());
}

#[kernel]
fn cg_descend_plain<T: Real>(
    r: &mut T,
    q: &T,
    size: &T,
    state: &Scalar<Coefficients>,
    weights: &Scalar<Weights>,
    squared: &mut Sum<f64>,
    rho: &mut Sum<f64>,
) {
    *r = descended(*r, *q, *state);
    let weighted = r.as_f64() * weight(*size, *weights);
    squared.add(weighted * weighted);
    rho.add(r.as_f64() * r.as_f64());
}

#[kernel]
fn cg_conclude(
    state: &mut Coefficients,
    squared: &f64,
    rho: &f64,
    control: &mut Control,
    halted: &mut bool,
    log: &mut Atomic<f64>,
) {
    *state = with_rho(*state, *rho);
    *control = counted(*control, squared.sqrt(), halt::NONE);
    log.store(slot(*control), control.residual);
    *halted = control.halt != halt::NONE;
}

/// Halts ahead of the preconditioner, whose last run would be wasted.
#[kernel]
fn cg_halt_early(squared: &f64, control: &mut Control, halted: &mut bool, log: &mut Atomic<f64>) {
    let next = counted(*control, squared.sqrt(), halt::NONE);
    if next.halt != halt::NONE {
        (*control, *halted) = (next, true);
        log.store(slot(next), next.residual);
    }
}

#[kernel]
fn cg_turn<T: Real>(x: &mut T, p: &mut T, z: &T, state: &Scalar<Coefficients>) {
    *x = advanced(*x, *p, *state);
    *p = turned(*p, *z, *state);
}

pub struct Cg<T> {
    p: Buffer<T>,
    z: Buffer<T>,
    /// Unless it follows from `z`.
    r: Option<Buffer<T>>,
    sums: Buffer<f64>,
    state: Scalar<Coefficients>,
    scale: Scalar<f64>,
    begin: Routine,
    last_turn: Routine,
}

impl<T: Real> Cg<T> {
    pub fn new(work: &mut Workspace<T>) -> Result<Self> {
        let (queue, rows) = (work.queue, work.x.len());
        let mut r = (work.preconditioner.form() == Form::General).then(|| work.vector("r")).transpose()?;
        let (mut sums, state, scale) = (queue.zeros(3)?, queue.scalar(Coefficients::default())?, queue.scalar(1.0)?);
        let (mut p, mut z) = (work.vector("p")?, work.vector("z")?);

        let (mut begin, first) = (work.script(), r.as_mut().unwrap_or(&mut p));
        begin.launch(rows, rescale(&mut *first, &*work.scratch, &scale))?;
        work.preconditioner.apply(work.operator, first, &mut z, &mut begin)?;
        begin.launch(rows, wide_dot(&*first, &z, sums.view_mut().slice(RHO..RHO + 1)?))?;
        begin.sum_over_ranks(sums.view_mut().slice(RHO..RHO + 1)?);
        begin.launch(rows, copy(&mut p, &z))?;
        let mut last_turn = work.script();
        last_turn.launch(rows, cg_turn(&mut *work.x, &mut p, &z, &state))?;
        Ok(Self { p, z, r, sums, state, scale, begin: begin.compile()?, last_turn: last_turn.compile()? })
    }

    fn step(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let curvature = self.sums.view_mut().slice(CURVATURE..CURVATURE + 1)?;
        work.operator.apply_and_dot(&self.p, work.scratch, curvature, script)?;
        self.descend(work, script)?;
        if let Some((r, z)) = self.preconditioned() {
            work.preconditioner.apply(work.operator, r, z, script)?;
        }
        self.turn(work, script)
    }

    /// A step starts by multiplying it into the scratch vector.
    pub fn direction(&self) -> &Buffer<T> {
        &self.p
    }

    /// Adds this rank's part of `pᵀq`, unless the product has.
    pub fn measure_curvature(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let curvature = self.sums.view_mut().slice(CURVATURE..CURVATURE + 1)?;
        Ok(script.launch(self.p.len(), wide_dot(&self.p, &*work.scratch, curvature))?)
    }

    /// Adds the part of a step between the product and the preconditioner.
    pub fn descend(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let Self { z, r, sums, state, .. } = self;
        let Workspace { operator, preconditioner, scratch: q, monitor, sizes, .. } = work;
        let (Monitor { control, halted, log, weights }, rows) = (monitor, z.len());
        script.sum_over_ranks(sums.view_mut().slice(CURVATURE..CURVATURE + 1)?);
        let curvature = sums.view().slice(CURVATURE..CURVATURE + 1)?;
        script.launch(1, cg_step_length(&mut *state, curvature, &mut *control, &mut *halted))?;

        let ([mut squared, rho], q, weights) = (slots(sums, SQUARED)?, &**q, &*weights);
        let sizes = sizes.or(*operator, q);
        if let Some(r) = r {
            script.launch(rows, cg_descend(r, q, sizes, &*state, weights, squared.view_mut()))?;
            // On ranks that would take another round of sums.
            if operator.communicator().size() == 1 {
                script.launch(1, cg_halt_early(&squared, control, halted, log))?;
            }
        } else if preconditioner.form() == Form::Diagonal {
            let diagonal = diagonal_of(*operator)?;
            script.launch(rows, cg_descend_jacobi(z, q, diagonal, sizes, &*state, weights, squared, rho))?;
        } else {
            script.launch(rows, cg_descend_plain(z, q, sizes, &*state, weights, squared, rho))?;
        }
        Ok(())
    }

    /// `r` and `z`, unless the descent has applied the preconditioner.
    pub fn preconditioned(&mut self) -> Option<Pair<'_, T>> {
        Some((self.r.as_ref()?, &mut self.z))
    }

    /// Adds the rest of a step.
    pub fn turn(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let (Self { p, z, r, sums, state, .. }, at) = (self, |place: usize| place..place + 1);
        let (Monitor { control, halted, log, .. }, rows) = (&mut *work.monitor, z.len());
        if let Some(r) = r {
            script.launch(rows, wide_dot(&*r, &*z, sums.view_mut().slice(at(RHO))?))?;
        }
        script.sum_over_ranks(sums.view_mut().slice(SQUARED..RHO + 1)?);
        let (squared, rho) = (sums.view().slice(at(SQUARED))?, sums.view().slice(at(RHO))?);
        script.launch(1, cg_conclude(&mut *state, squared, rho, control, halted, log))?;
        Ok(script.launch(rows, cg_turn(&mut *work.x, p, &*z, &*state))?)
    }
}

impl<T: Real> Recurrence<T> for Cg<T> {
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>> {
        #[cfg(feature = "cuda")]
        if let Some(resident) = resident::Resident::new(work, self)? {
            return Ok(Box::new(resident));
        }
        Ok(Box::new(RecordedSteps::new(work, 1, |work, _, script| self.step(work, script))?))
    }

    fn as_cg(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn begin(&mut self, _: f64, scale: f64) -> Result<()> {
        let mut sums = [0.0; 3];
        self.scale.write(scale)?;
        self.begin.run()?;
        self.sums.read(&mut sums)?;
        self.set_numbers(&[sums[RHO], 0.0, 0.0, 1.0 / scale])
    }

    fn update_solution(&mut self, control: Control) -> Result<()> {
        if control.owes_update { Ok(self.last_turn.run()?) } else { Ok(()) }
    }

    fn vectors(&self, _: u64) -> Vec<&Buffer<T>> {
        vec![&self.p, self.r.as_ref().unwrap_or(&self.z)]
    }

    fn vectors_mut(&mut self, _: u64) -> Vec<&mut Buffer<T>> {
        vec![&mut self.p, self.r.as_mut().unwrap_or(&mut self.z)]
    }

    fn numbers(&self) -> Result<Vec<f64>> {
        Ok(self.state.read()?.numbers())
    }

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        Ok(self.state.write(Coefficients::of(numbers))?)
    }
}
