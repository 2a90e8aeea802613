//! Paige and Saunders's MINRES, with a definite preconditioner.
//!
//! ```text
//! δ = zᵀA z / γ²      v' = (A z − δ v) / γ − (γ / γ₋) v₋      z' = M⁻¹ v'      γ' = √(v'ᵀz')
//! w' = (z / γ − α₃ w₋ − α₂ w) / α₁      x += c η w'      r = s² r − (c η / α₁) v'
//! ```
//!
//! The first line is Lanczos's, whose vectors are left unnormalised. The rotation `c, s` keeps its tridiagonal matrix
//! triangular, with the column `α`. The method minimises the residual in the norm of `M⁻¹`, which can hide rows, so it
//! also carries `r` itself for the stop test.

use super::monitor::{Control, Monitor, counted, halt, slot};
use super::recurrence::{Advance, RecordedSteps, Recurrence, Workspace};
use super::residual::rescale;
use super::weights::{Weights, weight};
use crate::precond::{Form, diagonal_of};
use crate::support::{Result, slots, wide_dot};
use oxsolve_kernels::vector::{copy, fill};
use oxsolve_kernels::{Atomic, Buffer, Plain, Real, Routine, Scalar, Script, Sum, Table, kernel};

/// The places of `zᵀA z`, `v'ᵀz'` and the square of the weighted `r` among the sums.
const CURVATURE: usize = 0;
const LENGTH: usize = 1;
const SQUARED: usize = 2;

/// Of each pair, the second is the step's own and the first that of the step before.
#[derive(Debug, Clone, Copy, Default, Plain)]
#[repr(C)]
struct Coefficients {
    gammas: [f64; 2],
    cosines: [f64; 2],
    sines: [f64; 2],
    eta: f64,
    /// That of the preconditioner, which `z` is multiplied by.
    sign: f64,
    /// `x` is not scaled as the other vectors are.
    unscale: f64,
    delta: f64,
    alphas: [f64; 3],
    /// `c η`.
    step: f64,
}

#[kernel]
fn divide_by_magnitude<T: Real>(z: &mut T, v: &T, diagonal: &T) {
    *z = *v / diagonal.abs();
}

#[kernel]
fn minres_project(state: &mut Coefficients, curvature: &f64) {
    state.delta = *curvature / state.gammas[1] / state.gammas[1];
}

#[kernel]
fn minres_lanczos<T: Real>(earlier: &mut T, v: &mut T, product: &T, state: &Scalar<Coefficients>) {
    let [before, gamma] = state.gammas;
    let next = (T::of(state.sign) * *product - T::of(state.delta) * *v) * T::of(1.0 / gamma)
        - T::of(gamma / before) * *earlier;
    (*earlier, *v) = (*v, next);
}

#[kernel]
fn minres_rotate(state: &mut Coefficients, length: &f64, control: &mut Control, halted: &mut bool) {
    let ([cosine_before, cosine], [sine_before, sine]) = (state.cosines, state.sines);
    let (gamma, next) = (state.gammas[1], (state.sign * *length).max(0.0).sqrt());
    let pivot = cosine * state.delta - cosine_before * sine * gamma;
    let radius = (pivot * pivot + next * next).sqrt();
    state.alphas = [radius, sine * state.delta + cosine_before * cosine * gamma, sine_before * gamma];
    (state.cosines, state.sines) = ([cosine, pivot / radius], [sine, next / radius]);
    (state.gammas, state.step) = ([gamma, next], pivot / radius * state.eta);
    state.eta *= -next / radius;
    if !radius.is_finite() || length.is_nan() {
        control.halt = halt::NOT_FINITE;
    } else if radius == 0.0 {
        control.halt = halt::BREAKDOWN;
    }
    *halted = control.halt != halt::NONE;
}

#[kernel]
fn minres_update<T: Real>(
    x: &mut T,
    r: &mut T,
    earlier: &mut T,
    w: &mut T,
    z: &mut T,
    next_z: &T,
    v: &T,
    size: &T,
    state: &Scalar<Coefficients>,
    weights: &Scalar<Weights>,
    squared: &mut Sum<f64>,
) {
    let [first, second, third] = state.alphas;
    let next =
        (*z * T::of(state.sign / state.gammas[0]) - T::of(third) * *earlier - T::of(second) * *w) * T::of(1.0 / first);
    (*earlier, *w, *z) = (*w, next, *next_z);
    *x += T::of(state.step * state.unscale) * next;
    *r = T::of(state.sines[1] * state.sines[1]) * *r - T::of(state.step / first) * *v;
    let weighted = r.as_f64() * weight(*size, *weights);
    squared.add(weighted * weighted);
}

#[kernel]
fn minres_conclude(
    state: &Scalar<Coefficients>,
    sums: Table<f64>,
    control: &mut Control,
    halted: &mut bool,
    log: &mut Atomic<f64>,
) {
    let trouble = if state.sign * sums[LENGTH] > 0.0 { halt::NONE } else { halt::INDEFINITE };
    *control = counted(*control, sums[SQUARED].sqrt(), trouble);
    log.store(slot(*control), control.residual);
    *halted = control.halt != halt::NONE;
}

pub struct MinRes<T> {
    /// `r`, `v₋`, `v`, `z`, `w₋` and `w`.
    vectors: [Buffer<T>; 6],
    next_z: Buffer<T>,
    sums: Buffer<f64>,
    state: Scalar<Coefficients>,
    scale: Scalar<f64>,
    begin: Routine,
}

/// Adds `z = M⁻¹ v` and their dot product. A diagonal of both signs is taken by its magnitude.
fn precondition<T: Real>(
    work: &mut Workspace<T>,
    (v, z): (&Buffer<T>, &mut Buffer<T>),
    sums: &mut Buffer<f64>,
    script: &mut Script,
) -> Result<()> {
    if work.preconditioner.form() == Form::Diagonal {
        script.launch(v.len(), divide_by_magnitude(&mut *z, v, diagonal_of(work.operator)?))?;
    } else {
        work.preconditioner.apply(work.operator, v, z, script)?;
    }
    script.launch(v.len(), wide_dot(v, &*z, sums.view_mut().slice(LENGTH..LENGTH + 1)?))?;
    script.sum_over_ranks(sums.view_mut().slice(LENGTH..LENGTH + 1)?);
    Ok(())
}

impl<T: Real> MinRes<T> {
    pub fn new(work: &mut Workspace<T>) -> Result<Self> {
        let (queue, rows, vector) = (work.queue, work.x.len(), |name| work.vector(name));
        let mut vectors = [vector("r")?, vector("v")?, vector("v")?, vector("z")?, vector("w")?, vector("w")?];
        let (next_z, mut sums) = (vector("z")?, queue.zeros(3)?);
        let (state, scale, mut begin) = (queue.scalar(Coefficients::default())?, queue.scalar(1.0)?, work.script());
        let [r, earlier_v, v, z, earlier_w, w] = &mut vectors;
        begin.launch(rows, rescale(&mut *r, &*work.scratch, &scale))?;
        begin.launch(rows, copy(&mut *v, &*r))?;
        [earlier_v, earlier_w, w].into_iter().try_for_each(|vector| begin.launch(rows, fill(vector, T::ZERO)))?;
        precondition(work, (v, z), &mut sums, &mut begin)?;
        Ok(Self { vectors, next_z, sums, state, scale, begin: begin.compile()? })
    }

    fn step(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let Self { vectors: [r, earlier_v, v, z, earlier_w, w], next_z, sums, state, .. } = self;
        let (rows, at) = (r.len(), |place: usize| place..place + 1);
        work.operator.apply_and_dot(z, work.scratch, sums.view_mut().slice(at(CURVATURE))?, script)?;
        script.sum_over_ranks(sums.view_mut().slice(at(CURVATURE))?);
        script.launch(1, minres_project(&mut *state, sums.view().slice(at(CURVATURE))?))?;
        script.launch(rows, minres_lanczos(earlier_v, &mut *v, &*work.scratch, &*state))?;
        precondition(work, (v, next_z), sums, script)?;

        let Monitor { control, halted, log, weights } = work.monitor;
        script.launch(1, minres_rotate(&mut *state, sums.view().slice(at(LENGTH))?, &mut *control, &mut *halted))?;
        let ([squared], sizes) = (slots(sums, SQUARED)?, work.sizes.or(work.operator, v));
        let update = minres_update(&mut *work.x, r, earlier_w, w, z, &*next_z, &*v, sizes, &*state, &*weights, squared);
        script.launch(rows, update)?;
        script.sum_over_ranks(sums.view_mut().slice(at(SQUARED))?);
        Ok(script.launch(1, minres_conclude(&*state, &*sums, control, halted, log))?)
    }
}

impl<T: Real> Recurrence<T> for MinRes<T> {
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>> {
        Ok(Box::new(RecordedSteps::new(work, 1, |work, _, script| self.step(work, script))?))
    }

    fn begin(&mut self, _: f64, scale: f64) -> Result<()> {
        let mut sums = [0.0; 3];
        self.scale.write(scale)?;
        self.begin.run()?;
        self.sums.read(&mut sums)?;
        let gamma = sums[LENGTH].abs().sqrt();
        self.set_numbers(&[1.0, gamma, 1.0, 1.0, 0.0, 0.0, gamma, sums[LENGTH].signum(), 1.0 / scale])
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
        let Coefficients { gammas, cosines, sines, eta, sign, unscale, .. } = self.state.read()?;
        Ok([&gammas[..], &cosines, &sines, &[eta, sign, unscale]].concat())
    }

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        let [gammas, cosines, sines] = [0, 2, 4].map(|at| [numbers[at], numbers[at + 1]]);
        let (eta, sign, unscale) = (numbers[6], numbers[7], numbers[8]);
        Ok(self.state.write(Coefficients { gammas, cosines, sines, eta, sign, unscale, ..Coefficients::default() })?)
    }
}
