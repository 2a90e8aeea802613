//! Conjugate gradients with one sum over ranks an iteration, after Chronopoulos and Gear.
//!
//! ```text
//! β = ρ / ρ_last      α = ρ / (zᵀw + 2β zᵀq + β² pᵀq)
//! p = z + β p         q = w + β q         x += α p        r -= α q
//! z = M⁻¹ r           w = A z             sum ρ = rᵀz, zᵀw, zᵀq, pᵀq and rᵀr
//! ```
//!
//! `q = A p` follows from a recurrence, so the next curvature is known before the direction is. Its terms are measured, and
//! not taken from an orthogonality that rounding destroys. An iteration moves about twice the vectors of the usual form.

use super::{Coefficients, advanced, descended, trouble, turned, with_rho, with_step_length};
use crate::krylov::monitor::{Control, Monitor, counted, halt, slot};
use crate::krylov::recurrence::{Advance, RecordedSteps, Recurrence, Workspace};
use crate::krylov::residual::rescale;
use crate::krylov::weights::{Weights, weight};
use crate::support::{Result, slots};
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Atomic, Buffer, Real, Routine, Scalar, Script, Sum, Table, kernel};

/// The places of the weighted `rᵀr`, `pᵀq`, `rᵀz`, `zᵀq` and `zᵀw` among the sums.
const SQUARED: usize = 0;
const P_Q: usize = 1;
const RHO: usize = 2;
const Z_Q: usize = 3;
const Z_W: usize = 4;
const SUMS: usize = 5;

#[kernel]
fn one_sum_step_length(state: &mut Coefficients, sums: Table<f64>, control: &mut Control, halted: &mut bool) {
    let mut next = with_rho(*state, sums[RHO]);
    if next.signs[0] == 0.0 {
        next.beta = 0.0;
    }
    let curvature = sums[Z_W] + next.beta * (2.0 * sums[Z_Q] + next.beta * sums[P_Q]);
    control.halt = trouble(next, curvature);
    *state = with_step_length(next, curvature);
    *halted = control.halt != halt::NONE;
}

#[kernel]
fn one_sum_descend<T: Real>(
    x: &mut T,
    r: &mut T,
    p: &mut T,
    q: &mut T,
    z: &T,
    w: &T,
    size: &T,
    state: &Scalar<Coefficients>,
    weights: &Scalar<Weights>,
    squared: &mut Sum<f64>,
    p_q: &mut Sum<f64>,
) {
    (*p, *q) = (turned(*p, *z, *state), turned(*q, *w, *state));
    (*x, *r) = (advanced(*x, *p, *state), descended(*r, *q, *state));
    let weighted = r.as_f64() * weight(*size, *weights);
    squared.add(weighted * weighted);
    p_q.add(p.as_f64() * q.as_f64());
}

#[kernel]
fn one_sum_project<T: Real>(z: &T, r: &T, q: &T, rho: &mut Sum<f64>, z_q: &mut Sum<f64>) {
    rho.add(z.as_f64() * r.as_f64());
    z_q.add(z.as_f64() * q.as_f64());
}

#[kernel]
fn one_sum_conclude(squared: &f64, control: &mut Control, halted: &mut bool, log: &mut Atomic<f64>) {
    *control = counted(*control, squared.sqrt(), halt::NONE);
    log.store(slot(*control), control.residual);
    *halted = control.halt != halt::NONE;
}

pub struct OneSumCg<T> {
    /// `p`, `q`, `r`, `z` and `w`.
    vectors: [Buffer<T>; 5],
    sums: Buffer<f64>,
    state: Scalar<Coefficients>,
    scale: Scalar<f64>,
    begin: Routine,
}

/// Adds the last line of an iteration.
fn look_ahead<T: Real>(
    [_, q, r, z, w]: &mut [Buffer<T>; 5],
    sums: &mut Buffer<f64>,
    work: &mut Workspace<T>,
    script: &mut Script,
) -> Result<()> {
    let [rho, z_q, z_w] = slots(sums, RHO)?;
    work.preconditioner.apply(work.operator, r, z, script)?;
    script.launch(z.len(), one_sum_project(&*z, &*r, &*q, rho, z_q))?;
    work.operator.apply_and_dot(z, w, z_w, script)?;
    script.sum_over_ranks(sums.view_mut());
    Ok(())
}

impl<T: Real> OneSumCg<T> {
    pub fn new(work: &mut Workspace<T>) -> Result<Self> {
        let (queue, rows, mut begin) = (work.queue, work.x.len(), work.script());
        let mut vectors =
            [work.vector("p")?, work.vector("q")?, work.vector("r")?, work.vector("z")?, work.vector("w")?];
        let (mut sums, state, scale) = (queue.zeros(SUMS)?, queue.scalar(Coefficients::default())?, queue.scalar(1.0)?);
        let [p, q, r, ..] = &mut vectors;
        begin.launch(rows, fill(p, T::ZERO))?;
        begin.launch(rows, fill(q, T::ZERO))?;
        begin.launch(rows, rescale(r, &*work.scratch, &scale))?;
        look_ahead(&mut vectors, &mut sums, work, &mut begin)?;
        Ok(Self { vectors, sums, state, scale, begin: begin.compile()? })
    }

    fn step(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let Self { vectors, sums, state, .. } = self;
        let (Monitor { control, halted, weights, .. }, [p, q, r, z, w]) = (&mut *work.monitor, &mut *vectors);
        script.launch(1, one_sum_step_length(&mut *state, &*sums, control, halted))?;
        let ([squared, p_q], sizes) = (slots(sums, SQUARED)?, work.sizes.or(work.operator, z));
        script.launch(
            z.len(),
            one_sum_descend(&mut *work.x, r, p, q, &*z, &*w, sizes, &*state, &*weights, squared, p_q),
        )?;
        look_ahead(vectors, sums, work, script)?;
        let Monitor { control, halted, log, .. } = &mut *work.monitor;
        Ok(script.launch(1, one_sum_conclude(sums.view().slice(SQUARED..SQUARED + 1)?, control, halted, log))?)
    }
}

impl<T: Real> Recurrence<T> for OneSumCg<T> {
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>> {
        Ok(Box::new(RecordedSteps::new(work, 1, |work, _, script| self.step(work, script))?))
    }

    fn begin(&mut self, _: f64, scale: f64) -> Result<()> {
        self.scale.write(scale)?;
        self.sums.write(&[0.0; SUMS])?;
        self.state.write(Coefficients { unscale: 1.0 / scale, ..Coefficients::default() })?;
        Ok(self.begin.run()?)
    }

    fn update_solution(&mut self, _: Control) -> Result<()> {
        Ok(())
    }

    fn vectors(&self, _: u64) -> Vec<&Buffer<T>> {
        self.vectors.iter().collect()
    }

    fn vectors_mut(&mut self, _: u64) -> Vec<&mut Buffer<T>> {
        self.vectors.iter_mut().collect()
    }

    fn numbers(&self) -> Result<Vec<f64>> {
        Ok([self.state.read()?.numbers(), self.sums.to_vec()?].concat())
    }

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        self.state.write(Coefficients::of(numbers))?;
        Ok(self.sums.write(&numbers[numbers.len() - SUMS..])?)
    }
}
