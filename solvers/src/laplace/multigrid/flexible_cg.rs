//! The steps of flexible conjugate gradients around a cycle.
//!
//! Every step starts from the true residual, in `f64`, and makes the cycle's answer conjugate to the last direction.
//! Nothing is carried by a recurrence, so the rounding of the cycle and of the direction cannot build up.
//! It is apart from the Krylov solver, whose recurrence needs flat vectors of one precision and a fixed preconditioner.

use super::grid::Grid;
use crate::laplace::balance::{Temperature, with_remainder};
use crate::laplace::equations::Equations;
use crate::laplace::kernels::gains;
use crate::laplace::links::{Line, diagonal, faces, few_points, flows, inflow, with_stored};
use crate::support::{Result, slots};
use oxsolve_kernels::comm::Halos;
use oxsolve_kernels::{Buffer, Field, Index, Launch, Max, Near, Plain, Real, Reduction, Routine, Sum, device, kernel};

/// The totals of a step: so many sums, and then so many maxima.
const SUMS: usize = 5;
const TOTALS: usize = SUMS + 3;

/// The equations and their iterate.
pub struct FlexibleCg<T, const D: usize> {
    pub equations: Equations<T, D>,
    pub temperature: Field<T, D>,
    /// See [`Temperature::remainder`].
    pub remainder: Option<Field<T, D>>,
    halos: Vec<Halos>,
    totals: Buffer<f64>,
    /// If the temperatures float: what rounding of the sources adds to each cell, which no field can balance.
    pub surplus: Option<f64>,
}

/// A cycle in precision `W`, and the fields around it.
pub struct Workspace<W, const D: usize> {
    /// Scaled to a norm near one.
    pub residual: Field<W, D>,
    /// What the cycle makes of that.
    pub correction: Field<W, D>,
    pub direction: Field<W, D>,
    pub cycle: Routine,
    pub levels: usize,
}

/// 2-norms over the cells.
#[derive(Clone, Copy, Default)]
pub struct Norms {
    /// Of the residual, with the remainder and without it.
    pub residual: f64,
    pub rounded_residual: f64,
    /// Of the terms that cancel in it.
    pub terms: f64,
}

/// What a step did.
#[derive(Clone, Copy)]
pub struct Step {
    /// `pᵀA p` of its direction.
    pub energy: f64,
    /// The most that it, or the cycle's correction, moves any cell.
    pub change: f64,
    /// The temperatures after it.
    pub lowest: f64,
    pub highest: f64,
}

#[kernel]
fn take_residual<T: Real, W: Real, const D: usize, const REMAINDERS: usize, const LINKS: usize>(
    residual: &mut W,
    t: Near<T, D, 1>,
    remainder: [Near<T, D, 1>; REMAINDERS],
    given: [&T; 5],
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    shift: f64,
    surplus: f64,
    scale: f64,
    squares: &mut Sum<f64>,
    rounded_squares: &mut Sum<f64>,
    terms: &mut Sum<f64>,
) {
    let links = faces(stored, lines, at);
    let own = gains(t[[0; D]], [*given[0], *given[1], *given[2], *given[3], *given[4]], links, shift, LINKS > 0);
    let rounded = own.heating + diagonal(flows(t, links, lines, at, LINKS > 0)) + (own.tied + own.released);
    let gain = if REMAINDERS > 0 {
        rounded + (inflow(remainder[0], links) - own.sink * remainder[0][[0; D]] as f64)
    } else {
        rounded
    };
    let is_free = LINKS == 0 || own.diagonal > 0.0;
    let (value, term) =
        if is_free { ((gain - surplus) * scale, own.diagonal * t[[0; D]] as f64 * scale) } else { (0.0, 0.0) };
    *residual = W::of(value);
    squares.add(value * value);
    rounded_squares.add((rounded * scale) * (rounded * scale));
    terms.add(term * term);
}

/// Both `z` and `p` are zero in held cells.
#[kernel]
fn take_products<T: Real, W: Real, const D: usize, const LINKS: usize>(
    z: Near<W, D, 1>,
    p: &W,
    r: &W,
    tie: &T,
    capacity: &T,
    stored: [Near<T, D, 1>; LINKS],
    lines: [Line<f64>; D],
    at: Index<D>,
    shift: f64,
    z_a_z: &mut Sum<f64>,
    p_a_z: &mut Sum<f64>,
    r_z: &mut Sum<f64>,
    r_p: &mut Sum<f64>,
    total: &mut Sum<f64>,
) {
    let (own, sink) = (z[[0; D]] as f64, shift * *capacity as f64 + if LINKS > 0 { *tie as f64 } else { 0.0 });
    let product = sink * own - inflow(z, faces(stored, lines, at));
    z_a_z.add(own * product);
    p_a_z.add(*p as f64 * product);
    r_z.add(*r as f64 * own);
    r_p.add(*r as f64 * *p as f64);
    total.add(own);
}

/// The factors of a step: `p ← z − mean + kept · p`, and then `T ← T + length · p`.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Factors {
    mean: f64,
    kept: f64,
    length: f64,
    /// Turns `z` into a temperature.
    unscale: f64,
}

/// A cell's next direction, its step, and the larger in size of that and of its correction.
#[device]
fn move_of(z: f64, p: f64, factors: Factors) -> [f64; 3] {
    let direction = z - factors.mean + factors.kept * p;
    let step = factors.length * direction;
    [direction, step, step.abs().max((factors.unscale * (z - factors.mean)).abs())]
}

#[kernel]
fn descend<T: Real, W: Real>(
    t: &mut T,
    p: &mut W,
    z: &W,
    factors: Factors,
    change: &mut Max<f64>,
    coldness: &mut Max<f64>,
    highest: &mut Max<f64>,
) {
    let [direction, step, size] = move_of(*z as f64, *p as f64, factors);
    let next = *t as f64 + step;
    *p = W::of(direction);
    *t = T::of(next);
    change.add(size);
    // This skips the NaN of a void.
    coldness.add((-next).max(f64::MIN));
    highest.add(next.max(f64::MIN));
}

#[kernel]
fn descend_with_remainder<T: Real, W: Real>(
    t: &mut T,
    remainder: &mut T,
    p: &mut W,
    z: &W,
    factors: Factors,
    change: &mut Max<f64>,
    coldness: &mut Max<f64>,
    highest: &mut Max<f64>,
) {
    let [direction, step, size] = move_of(*z as f64, *p as f64, factors);
    let (before, rest) = (*t as f64, *remainder as f64 + step);
    *p = W::of(direction);
    *t = T::of(before + rest);
    *remainder = T::of(if before.is_nan() { 0.0 } else { rest - (*t as f64 - before) });
    change.add(size);
    coldness.add((-(before + rest)).max(f64::MIN));
    highest.add((before + rest).max(f64::MIN));
}

impl<T: Real, const D: usize> FlexibleCg<T, D> {
    pub fn new(grid: &Grid<D>, equations: Equations<T, D>, mut temperature: Field<T, D>) -> Result<Self> {
        let (halos, totals) =
            (grid.halos(&mut temperature)?, grid.domain.communicator().agree(grid.queue.zeros(TOTALS))?);
        Ok(Self { equations, temperature, remainder: None, halos: vec![halos], totals, surplus: None })
    }

    pub fn field(&self) -> Temperature<'_, T, D> {
        Temperature { rounded: &self.temperature, remainder: self.remainder.as_ref() }
    }

    /// Starts a remainder of zero, or has none from now on.
    pub fn keep_remainder(&mut self, grid: &Grid<D>, keeps: bool) -> Result<()> {
        self.halos.truncate(1);
        self.remainder = keeps.then(|| grid.field()).transpose()?;
        self.halos.extend(self.remainder.as_mut().map(|remainder| grid.halos(remainder)).transpose()?);
        Ok(())
    }

    pub fn exchange_halos(&mut self) -> Result<()> {
        Ok(self.halos.iter_mut().try_for_each(Halos::exchange)?)
    }

    /// Leaves the residual, times `scale`, for the next cycle. The halos are up to date.
    pub fn take_residual<W: Real>(&mut self, work: &mut Workspace<W, D>, scale: f64) -> Result<Norms> {
        let launch = self.residual(work, scale)?;
        self.temperature.queue().run([launch])?;
        Ok(Norms::of(self.totals()?, scale))
    }

    /// Lets a GPU compile a step's kernels while the set-up goes on.
    pub fn compile_ahead<W: Real>(&mut self, work: &mut Workspace<W, D>) -> Result<()> {
        let still = Factors { mean: 0.0, kept: 0.0, length: 0.0, unscale: 1.0 };
        for launch in [self.residual(work, 1.0)?, self.products(work)?, self.descent(work, still)?] {
            self.temperature.queue().compile_ahead(&[launch])?;
        }
        Ok(())
    }

    fn residual<W: Real>(&mut self, work: &mut Workspace<W, D>, scale: f64) -> Result<Launch> {
        let (Equations { domain, links, .. }, shift) = (&self.equations, self.equations.shift());
        let (t, [squares, rounded, terms]) = (&self.temperature, slots(&mut self.totals, 0)?);
        let (r, given, surplus) = (&mut work.residual, self.equations.terms()?, self.surplus.unwrap_or(0.0));
        let call = with_stored!(links, stored => with_remainder!(&self.remainder, rest => {
            take_residual(r, t, rest, given, stored, links.lines, shift, surplus, scale, squares, rounded, terms)
        }));
        Ok(Launch::new(domain.interior(), call.with(few_points(size_of::<T>())))?)
    }

    /// Moves the temperature along the next direction, and takes the new residual.
    ///
    /// `energy` is that of the last step, and the `scales` are those of the last residual and of the new one.
    pub fn step<W: Real>(
        &mut self,
        work: &mut Workspace<W, D>,
        energy: f64,
        scales: [f64; 2],
    ) -> Result<(Step, Norms)> {
        let (factors, energy) = self.line_search(work, energy, scales[0])?;
        let descent = self.descent(work, factors)?;
        self.temperature.queue().run([descent])?;
        self.exchange_halos()?;
        let residual = self.residual(work, scales[1])?;
        self.temperature.queue().run([residual])?;
        let totals @ [.., change, coldness, highest] = self.totals()?;
        Ok((Step { energy, change, lowest: -coldness, highest }, Norms::of(totals, scales[1])))
    }

    fn descent<W: Real>(&mut self, work: &mut Workspace<W, D>, factors: Factors) -> Result<Launch> {
        let (t, p, z) = (&mut self.temperature, &mut work.direction, &work.correction);
        let [change, coldness, highest] = slots(&mut self.totals, SUMS)?;
        let call = match &mut self.remainder {
            Some(remainder) => descend_with_remainder(t, remainder, p, z, factors, change, coldness, highest),
            None => descend(t, p, z, factors, change, coldness, highest),
        };
        Ok(Launch::new(z.shape(), call)?)
    }

    fn products<W: Real>(&mut self, work: &Workspace<W, D>) -> Result<Launch> {
        let Equations { domain, links, .. } = &self.equations;
        let [zaz, paz, rz, rp, total] = slots(&mut self.totals, 0)?;
        let (z, p, r, lines) = (&work.correction, &work.direction, &work.residual, links.lines);
        let ([_, tie, _, capacity, _], shift) = (self.equations.terms()?, self.equations.shift());
        let call = with_stored!(links, stored => {
            take_products::<T, W, D, _>(z, p, r, tie, capacity, stored, lines, shift, zaz, paz, rz, rp, total)
        });
        Ok(Launch::new(domain.interior(), call.with(few_points(size_of::<T>().max(size_of::<W>()))))?)
    }

    /// The next step, and `pᵀA p` of its direction. `energy` is that of the last one.
    fn line_search<W: Real>(&mut self, work: &Workspace<W, D>, energy: f64, scale: f64) -> Result<(Factors, f64)> {
        let products = self.products(work)?;
        self.temperature.queue().run([products])?;
        let [zaz, paz, rz, rp, total, ..] = self.totals()?;
        // A correction that lies along the last direction leaves only rounding, so it is then taken as it is.
        let kept = Some(-paz / energy).filter(|kept| energy > 0.0 && zaz + kept * paz > 1e-9 * zaz).unwrap_or(0.0);
        let energy = zaz + kept * paz;
        let length = if energy > 0.0 { (rz + kept * rp) / energy / scale } else { 0.0 };
        let mean = if self.surplus.is_some() { total / self.equations.free_cells } else { 0.0 };
        Ok((Factors { mean, kept, length, unscale: scale.recip() }, energy))
    }

    /// Every rank gets the same bits.
    fn totals(&self) -> Result<[f64; TOTALS]> {
        let mut totals = [[0.0; TOTALS]];
        self.totals.read(&mut totals[0])?;
        self.equations.domain.communicator().combine(&mut totals, |a, b| {
            std::array::from_fn(|at| if at < SUMS { a[at] + b[at] } else { Max::<f64>::merge(a[at], b[at]) })
        })?;
        Ok(totals[0])
    }
}

impl Norms {
    fn of([squares, rounded_squares, terms, ..]: [f64; TOTALS], scale: f64) -> Self {
        let [residual, rounded_residual, terms] = [squares, rounded_squares, terms].map(|sum| sum.sqrt() / scale);
        Self { residual, rounded_residual, terms }
    }
}
