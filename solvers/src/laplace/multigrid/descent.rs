//! The steps of conjugate gradients around the cycle.
//!
//! Every step starts from the true residual, in `f64`, and makes the cycle's answer conjugate to the last direction.
//! Nothing is carried by a recurrence, so the rounding of the cycle and of the direction cannot build up.

use crate::Result;
use crate::laplace::equations::Equations;
use crate::laplace::links::{Line, diagonal, faces, imbalance, inflow};
use crate::sparse::slots;
use oxsolve_kernels::{Buffer, Field, Index, Near, Real, Sum, kernel};

/// The fields of a step.
pub struct Descent<T, const D: usize> {
    pub equations: Equations<T, D>,
    pub temperature: Field<T, D>,
    /// Scaled to a norm near one.
    pub residual: Field<f32, D>,
    /// What the cycle makes of that.
    pub correction: Field<f32, D>,
    pub direction: Field<f32, D>,
    pub sums: Buffer<f64>,
    pub floats: bool,
}

/// Of the residual, and of the terms that cancel in it.
#[derive(Clone, Copy)]
pub struct Norms {
    pub residual: f64,
    pub terms: f64,
}

#[kernel]
fn take_residual<T: Real, const D: usize, const STORED: bool>(
    residual: &mut f32,
    t: Near<T, D, 1>,
    heating: &T,
    first: Near<T, D, 1>,
    second: Near<T, D, 1>,
    third: Near<T, D, 1>,
    mark: &T,
    lines: [Line<f64>; D],
    at: Index<D>,
    scale: f64,
    squares: &mut Sum<f64>,
    terms: &mut Sum<f64>,
) {
    let (links, is_held) = (faces(STORED, first, second, third, lines, at), STORED && *mark != T::of(0.0));
    let value = if is_held { 0.0 } else { imbalance(t, *heating, links, lines, at) * scale };
    let term = if is_held { 0.0 } else { diagonal(links) * t[[0; D]] as f64 * scale };
    *residual = value as f32;
    squares.add(value * value);
    terms.add(term * term);
}

/// Both `z` and `p` are zero in held cells.
#[kernel]
fn take_products<T: Real, const D: usize, const STORED: bool>(
    z: Near<f32, D, 1>,
    p: &f32,
    r: &f32,
    first: Near<T, D, 1>,
    second: Near<T, D, 1>,
    third: Near<T, D, 1>,
    lines: [Line<f64>; D],
    at: Index<D>,
    z_a_z: &mut Sum<f64>,
    p_a_z: &mut Sum<f64>,
    r_z: &mut Sum<f64>,
    r_p: &mut Sum<f64>,
    total: &mut Sum<f64>,
) {
    let (own, product) = (z[[0; D]] as f64, -inflow(z, faces(STORED, first, second, third, lines, at)));
    z_a_z.add(own * product);
    p_a_z.add(*p as f64 * product);
    r_z.add(*r as f64 * own);
    r_p.add(*r as f64 * *p as f64);
    total.add(own);
}

#[kernel]
fn descend<T: Real>(t: &mut T, p: &mut f32, z: &f32, mean: f64, kept: f64, length: f64) {
    let direction = *z as f64 - mean + kept * *p as f64;
    *p = direction as f32;
    *t = T::of(*t as f64 + length * direction);
}

impl<T: Real, const D: usize> Descent<T, D> {
    /// The temperature's halo is up to date.
    pub fn take_residual(&mut self, scale: f64) -> Result<Norms> {
        let (Equations { domain, links, heating, .. }, t) = (&self.equations, &self.temperature);
        let ([a, b, c, marks], [squares, terms]) = (links.fields(t), slots(&mut self.sums, 0)?);
        let (r, heat, lines) = (&mut self.residual, heating.view(t.shape())?, links.lines);
        let call = match links.stored {
            Some(_) => take_residual::<T, D, true>(r, t, heat, a, b, c, marks, lines, scale, squares, terms),
            None => take_residual::<T, D, false>(r, t, heat, a, b, c, marks, lines, scale, squares, terms),
        };
        t.queue().launch(domain.interior(), call)?;
        let [residual, terms, ..] = self.totals()?.map(|squares| squares.sqrt() / scale);
        Ok(Norms { residual, terms })
    }

    /// Moves the temperature along the next direction. `energy` is `pᵀA p` of the last one, and that of this is returned.
    pub fn step(&mut self, energy: f64, scale: f64) -> Result<f64> {
        let (Equations { domain, links, .. }, queue) = (&self.equations, self.sums.queue().clone());
        let ([a, b, c, _], [zaz, paz, rz, rp, total]) = (links.fields(&self.temperature), slots(&mut self.sums, 0)?);
        let (z, p, r, lines) = (&self.correction, &self.direction, &self.residual, links.lines);
        let call = match links.stored {
            Some(_) => take_products::<T, D, true>(z, p, r, a, b, c, lines, zaz, paz, rz, rp, total),
            None => take_products::<T, D, false>(z, p, r, a, b, c, lines, zaz, paz, rz, rp, total),
        };
        queue.launch(domain.interior(), call)?;
        let [zaz, paz, rz, rp, total] = self.totals()?;
        // A correction that lies along the last direction leaves only rounding, so it is then taken as it is.
        let kept = Some(-paz / energy).filter(|kept| energy > 0.0 && zaz + kept * paz > 1e-9 * zaz).unwrap_or(0.0);
        let energy = zaz + kept * paz;
        let length = if energy > 0.0 { (rz + kept * rp) / energy / scale } else { 0.0 };
        let cells: f64 = domain.partition().shape().iter().map(|&length| length as f64).product();
        let mean = if self.floats { total / cells } else { 0.0 };
        queue.launch(z.shape(), descend(&mut self.temperature, &mut self.direction, z, mean, kept, length))?;
        Ok(energy)
    }

    /// Every rank gets the same bits.
    fn totals(&self) -> Result<[f64; 5]> {
        let mut own = [0.0; 5];
        self.sums.read(&mut own)?;
        let all = self.equations.domain.communicator().gather(own)?;
        Ok(std::array::from_fn(|sum| all.iter().map(|sums| sums[sum]).sum()))
    }
}
