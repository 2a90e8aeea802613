//! Van der Vorst's BiCGSTAB, preconditioned on the right.
//!
//! ```text
//! v = A M⁻¹ p    α = ρ / r̂ᵀv    s = r - α v
//! t = A M⁻¹ s    ω = tᵀs / tᵀt
//! x += α M⁻¹ p + ω M⁻¹ s    r = s - ω t    p = r + β (p - ω v)
//! ```
//!
//! The new `ρ = r̂ᵀr` and `‖r‖` follow from sums over `s` and `t`, which leaves two rounds of sums in place of four.
//! `s` takes the place of `r`. Inner products are weighted, and `r̂` is stored with the squares of the weights in it.

use super::monitor::{Control, Monitor, counted, halt, slot};
use super::recurrence::{Advance, RecordedSteps, Recurrence, Workspace};
use super::residual::rescale;
use super::weights::{Weights, weight};
use crate::support::{Result, slots, wide_dot};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Atomic, Buffer, Launch, Plain, Real, Routine, Scalar, Script, Sum, Table, kernel};

#[derive(Debug, Clone, Copy, Default, Plain)]
#[repr(C)]
struct Coefficients {
    rho: f64,
    /// `x` is not scaled as the other vectors are.
    unscale: f64,
    alpha: f64,
    omega: f64,
    beta: f64,
}

#[kernel]
fn bicgstab_shadow<T: Real>(shadow: &mut T, r: &T, size: &T, weights: &Scalar<Weights>) {
    let weight = weight(*size, *weights);
    *shadow = T::of(r.as_f64() * weight * weight);
}

#[kernel]
fn bicgstab_step_length(state: &mut Coefficients, shadow_v: &f64, control: &mut Control, halted: &mut bool) {
    state.alpha = state.rho / *shadow_v;
    if !shadow_v.is_finite() {
        control.halt = halt::NOT_FINITE;
    } else if !state.alpha.is_finite() {
        control.halt = halt::BREAKDOWN;
    }
    *halted = control.halt != halt::NONE;
}

#[kernel]
fn bicgstab_descend<T: Real>(r: &mut T, v: &T, state: &Scalar<Coefficients>) {
    *r -= T::of(state.alpha) * *v;
}

#[kernel]
fn bicgstab_sums<T: Real>(
    s: &T,
    t: &T,
    shadow: &T,
    size: &T,
    weights: &Scalar<Weights>,
    s_s: &mut Sum<f64>,
    t_s: &mut Sum<f64>,
    t_t: &mut Sum<f64>,
    shadow_s: &mut Sum<f64>,
    shadow_t: &mut Sum<f64>,
) {
    let (s, t, shadow) = (s.as_f64(), t.as_f64(), shadow.as_f64());
    let weight = weight(*size, *weights);
    let (weighted_s, weighted_t) = (s * weight, t * weight);
    s_s.add(weighted_s * weighted_s);
    t_s.add(weighted_t * weighted_s);
    t_t.add(weighted_t * weighted_t);
    shadow_s.add(shadow * s);
    shadow_t.add(shadow * t);
}

#[kernel]
fn bicgstab_conclude(
    state: &mut Coefficients,
    sums: Table<f64>,
    control: &mut Control,
    halted: &mut bool,
    log: &mut Atomic<f64>,
) {
    let (s_s, t_s, t_t) = (sums[0], sums[1], sums[2]);
    state.omega = if t_t == 0.0 { 0.0 } else { t_s / t_t };
    let rho = sums[3] - state.omega * sums[4];
    state.beta = rho / state.rho * (state.alpha / state.omega);
    state.rho = rho;
    // What cancels here is only known to be small. The floor keeps that from passing for zero.
    let mut squared = s_s - state.omega * t_s;
    if squared < s_s * f64::EPSILON {
        squared = s_s * f64::EPSILON;
    }
    let trouble = if !t_t.is_finite() {
        halt::NOT_FINITE
    } else if rho == 0.0 || !state.beta.is_finite() {
        halt::BREAKDOWN
    } else {
        halt::NONE
    };
    *control = counted(*control, squared.sqrt(), trouble);
    log.store(slot(*control), control.residual);
    *halted = control.halt != halt::NONE;
}

#[kernel]
fn bicgstab_turn<T: Real>(
    x: &mut T,
    r: &mut T,
    p: &mut T,
    along_p: &T,
    along_s: &T,
    v: &T,
    t: &T,
    state: &Scalar<Coefficients>,
) {
    *x += T::of(state.alpha * state.unscale) * *along_p + T::of(state.omega * state.unscale) * *along_s;
    *r -= T::of(state.omega) * *t;
    *p = *r + T::of(state.beta) * (*p - T::of(state.omega) * *v);
}

pub struct BiCgStab<T> {
    r: Buffer<T>,
    shadow: Buffer<T>,
    p: Buffer<T>,
    v: Buffer<T>,
    /// `M⁻¹ p` and `M⁻¹ s`.
    along_p: Buffer<T>,
    along_s: Buffer<T>,
    sums: Buffer<f64>,
    state: Scalar<Coefficients>,
    scale: Scalar<f64>,
    begin: Routine,
    /// The end of a step, and the same for a step whose halt has skipped it.
    turn: Launch,
    last_turn: Routine,
}

impl<T: Real> BiCgStab<T> {
    pub fn new(work: &mut Workspace<T>) -> Result<Self> {
        let (queue, rows) = (work.queue, work.x.len());
        let (mut r, mut shadow) = (work.vector("r")?, work.vector("shadow residual")?);
        let (mut p, v) = (work.vector("p")?, work.vector("v")?);
        let (along_p, along_s) = (work.vector("preconditioned p")?, work.vector("preconditioned s")?);
        let (sums, state, scale) = (queue.zeros(5)?, queue.scalar(Coefficients::default())?, queue.scalar(1.0)?);

        let (mut begin, mut last_turn) = (work.script(), work.script());
        begin.launch(rows, rescale(&mut r, &*work.scratch, &scale))?;
        let sizes = work.sizes.or(work.operator, &r);
        begin.launch(rows, bicgstab_shadow(&mut shadow, &r, sizes, &work.monitor.weights))?;
        begin.launch(rows, copy(&mut p, &r))?;
        let call = bicgstab_turn(&mut *work.x, &mut r, &mut p, &along_p, &along_s, &v, &*work.scratch, &state);
        let turn = Launch::new(rows, call)?;
        last_turn.extend([turn.clone()])?;
        let (begin, last_turn) = (begin.compile()?, last_turn.compile()?);
        Ok(Self { r, shadow, p, v, along_p, along_s, sums, state, scale, begin, turn, last_turn })
    }

    fn step(&mut self, work: &mut Workspace<T>, script: &mut Script) -> Result<()> {
        let Self { r, shadow, p, v, along_p, along_s, sums, state, turn, .. } = self;
        work.precondition(Some(p), along_p, script)?;
        work.operator.apply(along_p, v, script)?;
        script.launch(r.len(), wide_dot(&*shadow, &*v, sums.view_mut().slice(0..1)?))?;
        script.sum_over_ranks(sums.view_mut().slice(0..1)?);
        let Monitor { control, halted, .. } = work.monitor;
        script.launch(1, bicgstab_step_length(&mut *state, &*sums, control, halted))?;
        script.launch(r.len(), bicgstab_descend(&mut *r, &*v, &*state))?;

        work.precondition(Some(r), along_s, script)?;
        work.operator.apply(along_s, work.scratch, script)?;
        let [s_s, t_s, t_t, shadow_s, shadow_t] = slots(sums, 0)?;
        let (t, sizes, weights) = (&*work.scratch, work.sizes.or(work.operator, r), &work.monitor.weights);
        script.launch(r.len(), bicgstab_sums(&*r, t, &*shadow, sizes, weights, s_s, t_s, t_t, shadow_s, shadow_t))?;
        script.sum_over_ranks(sums.view_mut());
        let Monitor { control, halted, log, .. } = work.monitor;
        script.launch(1, bicgstab_conclude(state, &*sums, control, halted, log))?;
        Ok(script.extend([turn.clone()])?)
    }
}

impl<T: Real> Recurrence<T> for BiCgStab<T> {
    fn record_steps(&mut self, work: &mut Workspace<T>) -> Result<Box<dyn Advance>> {
        Ok(Box::new(RecordedSteps::new(work, 1, |work, _, script| self.step(work, script))?))
    }

    fn begin(&mut self, norm: f64, scale: f64) -> Result<()> {
        self.scale.write(scale)?;
        self.begin.run()?;
        self.set_numbers(&[(norm * scale).powi(2), 1.0 / scale])
    }

    fn update_solution(&mut self, control: Control) -> Result<()> {
        if control.owes_update { Ok(self.last_turn.run()?) } else { Ok(()) }
    }

    fn vectors(&self, _: u64) -> Vec<&Buffer<T>> {
        vec![&self.r, &self.shadow, &self.p]
    }

    fn vectors_mut(&mut self, _: u64) -> Vec<&mut Buffer<T>> {
        vec![&mut self.r, &mut self.shadow, &mut self.p]
    }

    fn numbers(&self) -> Result<Vec<f64>> {
        let Coefficients { rho, unscale, .. } = self.state.read()?;
        Ok(vec![rho, unscale])
    }

    fn set_numbers(&mut self, numbers: &[f64]) -> Result<()> {
        let (rho, unscale) = (numbers[0], numbers[1]);
        Ok(self.state.write(Coefficients { rho, unscale, ..Coefficients::default() })?)
    }
}
