//! A factorised sparse approximate inverse, `A⁻¹ ≈ Gᵀ D⁻¹ G`, as a smoother.
//!
//! Row `i` of `G` is the vector of least energy that is one at `i`, and zero but at a few earlier neighbours. `D` holds those
//! energies. Where a sliver of a mesh or a stiff link binds some unknowns together, Jacobi's method cannot move them, and
//! this moves them as one. The method is Kolotilina and Yeremin's.

use super::spectrum::{Scaling, lanczos};
use crate::Result;
use crate::linalg::{Csr, DistributedCsr, Workers};
use oxsolve_kernels::small::{Matrix, Vector};
use oxsolve_kernels::{Buffer, Index, Launch, Real, Row, Rows, Scalar, Table, kernel};
use std::sync::Arc;

/// A row's earlier neighbours, of which the strongest are taken.
pub const WIDTH: usize = 4;
/// A weaker entry of `|D|^(-1/2) A |D|^(-1/2)` makes no neighbour.
const LEAST_WEIGHT: f64 = 0.05;
/// An energy of fewer roundings than this, beside the diagonal, is that of a null vector.
const LEAST_ENERGY: f64 = 1000.0;

pub struct Fsai {
    /// A row that has too few is its own neighbour, with a weight of zero.
    neighbours: Buffer<u32>,
    weights: Buffer<f32>,
    inverse_energies: Buffer<f64>,
    /// The places among the neighbours at which each row stands, and where those of each start.
    mentions: Arc<Buffer<u32>>,
    offsets: Arc<Buffer<usize>>,
}

#[kernel]
fn choose_neighbours(
    neighbours: &mut [u32; WIDTH],
    is_used: &mut [f64; WIDTH],
    columns: Row<u32>,
    values: Row<f64>,
    scales: Table<f64>,
    at: Index,
) {
    let (row, mut weights) = (at[0], [LEAST_WEIGHT; WIDTH]);
    *neighbours = [row as u32; WIDTH];
    for (&column, value) in columns.iter().zip(values) {
        let (mut weight, mut other) =
            (if (column as usize) < row { (value * scales[row] * scales[column as usize]).abs() } else { 0.0 }, column);
        for place in 0..WIDTH {
            let (held, holder) = (weights[place], neighbours[place]);
            (weights[place], neighbours[place]) = if weight > held { (weight, other) } else { (held, holder) };
            (weight, other) = if weight > held { (held, holder) } else { (weight, other) };
        }
    }
    for place in 0..WIDTH {
        is_used[place] = if neighbours[place] as usize == row { 0.0 } else { 1.0 };
    }
}

/// It works in the matrix that is scaled to a unit diagonal. The energy is that of the weights as they are rounded.
#[kernel]
fn minimise_energy(
    weights: &mut [f32; WIDTH],
    inverse_energy: &mut f64,
    neighbours: &[u32; WIDTH],
    diagonal: &f64,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    scales: Table<f64>,
    least: f64,
    at: Index,
) {
    let (row, sign) = (at[0], diagonal.signum());
    let entries_of = |own: usize| {
        let mut found = [0.0; WIDTH];
        for entry in offsets[own]..offsets[own + 1] {
            for place in 0..WIDTH {
                found[place] += if columns[entry] == neighbours[place] { values[entry] } else { 0.0 };
            }
        }
        for place in 0..WIDTH {
            let other = neighbours[place] as usize;
            found[place] *= if other == row { 0.0 } else { sign * scales[own] * scales[other] };
        }
        found
    };
    let (coupling, mut among) = (Vector::new(entries_of(row)), Matrix::<f64, WIDTH, WIDTH>::identity());
    for place in 0..WIDTH {
        if neighbours[place] as usize != row {
            let found = entries_of(neighbours[place] as usize);
            for other in 0..WIDTH {
                among[place][other] = found[other];
            }
        }
    }
    let mut best = among.solve(coupling);
    for place in 0..WIDTH {
        let ratio = scales[neighbours[place] as usize] / scales[row];
        weights[place] = (-best[place] * ratio) as f32;
        best[place] = weights[place] as f64 / ratio;
    }
    let energy = 1.0 + 2.0 * best.dot(coupling) + best.dot(among * best);
    if energy >= least && energy <= 1.0 {
        *inverse_energy = 1.0 / (energy * *diagonal);
    } else {
        (*weights, *inverse_energy) = ([0.0; WIDTH], if *diagonal == 0.0 { 0.0 } else { 1.0 / *diagonal });
    }
}

/// `y = w D⁻¹ G r`, or if it `IS_HALF`, `|D|^(-1/2) G r`.
#[kernel]
fn multiply_lower<T: Real, const IS_HALF: bool>(
    y: &mut T,
    own: &T,
    neighbours: &[u32; WIDTH],
    weights: &[f32; WIDTH],
    inverse_energy: &f64,
    r: Table<T>,
    weight: f64,
    damping: &Scalar<f64>,
) {
    let mut sum = *own;
    for place in 0..WIDTH {
        sum += weights[place] as T * r[neighbours[place] as usize];
    }
    *y = T::of(sum.as_f64() * if IS_HALF { inverse_energy.abs().sqrt() } else { weight * *damping * *inverse_energy });
}

#[kernel]
fn multiply_upper<T: Real>(x: &mut T, own: &T, mentions: Row<u32>, weights: Table<f32>, y: Table<T>, adds: bool) {
    let mut sum = *own;
    for mention in mentions {
        sum += weights[mention as usize] as T * y[mention as usize / WIDTH];
    }
    *x = if adds { *x + sum } else { sum };
}

#[kernel]
fn scale_by_half(scaled: &mut f64, v: &f64, inverse_energy: &f64) {
    *scaled = *v * inverse_energy.abs().sqrt();
}

impl Fsai {
    /// Chooses the neighbours, among this rank's own rows. It has no values until it is [factorised](Self::factorise).
    pub fn new(a: &Csr, scaling: &Scaling) -> Result<Self> {
        let (queue, rows) = (a.queue(), a.rows());
        let (mut neighbours, mut is_used) = Csr::room_for(queue, WIDTH * rows)?;
        let (chosen, marks) = (neighbours.view_mut().chunked()?, is_used.view_mut().chunked()?);
        queue.launch(rows, choose_neighbours(chosen, marks, a.row_columns(), a.row_values(), &scaling.scales))?;
        let Csr { offsets, columns: mentions, .. } =
            Csr::scattering(neighbours.try_clone()?, is_used, rows)?.without_zeros()?.transposed()?;
        let (weights, inverse_energies) = (queue.zeros(WIDTH * rows)?, queue.zeros(rows)?);
        Ok(Self { neighbours, weights, inverse_energies, mentions, offsets })
    }

    /// Takes the values of `a`, for vectors of `T`, and returns a bound on the eigenvalues of `Gᵀ D⁻¹ G A`.
    pub fn factorise<T: Real>(&mut self, a: &DistributedCsr, scaling: &Scaling, workers: &Workers) -> Result<f64> {
        let (queue, rows, Csr { offsets, columns, values, .. }) = (&workers.queue, a.rows.rows(), &a.rows);
        let unused = workers.each(|| {
            let (weights, neighbours) = (self.weights.view_mut().chunked()?, self.neighbours.view().chunked()?);
            let (Scaling { diagonal, scales, .. }, least) = (scaling, LEAST_ENERGY * T::EPSILON.as_f64());
            let inverses = &mut self.inverse_energies;
            queue.launch(
                rows,
                minimise_energy(
                    weights, inverses, neighbours, diagonal, &**offsets, &**columns, &**values, scales, least,
                ),
            )?;
            Ok(queue.scalar(1.0)?)
        })?;
        let (mut halo, mut spare) = (a.columns.halo(workers)?, workers.zeros(rows)?);
        let multiply = |product: &mut Buffer<f64>, v: &Buffer<f64>| {
            queue.launch(rows, scale_by_half(&mut spare, v, &self.inverse_energies))?;
            queue.run([self.upper(product, &spare, false)?])?;
            a.multiply(&mut spare, product, &mut halo)?;
            Ok(queue.run([self.lower::<f64, true>(product, &spare, 1.0, &unused)?])?)
        };
        lanczos(a.columns.own.clone(), multiply, workers)
    }

    fn lower<S: Real, const IS_HALF: bool>(
        &self,
        y: &mut Buffer<S>,
        r: &Buffer<S>,
        weight: f64,
        damping: &Scalar<f64>,
    ) -> Result<Launch> {
        let (neighbours, weights) = (self.neighbours.view().chunked()?, self.weights.view().chunked()?);
        Ok(Launch::new(
            r.len(),
            multiply_lower::<S, IS_HALF>(y, r, neighbours, weights, &self.inverse_energies, r, weight, damping),
        )?)
    }

    fn upper<S: Real>(&self, x: &mut Buffer<S>, y: &Buffer<S>, adds: bool) -> Result<Launch> {
        Ok(Launch::new(
            y.len(),
            multiply_upper(x, y, Rows::new(&self.mentions, &self.offsets), &self.weights, y, adds),
        )?)
    }

    /// The launches that add `weight * damping * Gᵀ D⁻¹ G r` to `x`, or unless it `adds`, set `x` to that.
    pub fn step<T: Real>(
        &self,
        (x, adds): (&mut Buffer<T>, bool),
        r: &Buffer<T>,
        between: &mut Buffer<T>,
        weight: f64,
        damping: &Scalar<f64>,
    ) -> Result<[Launch; 2]> {
        Ok([self.lower::<T, false>(between, r, weight, damping)?, self.upper(x, between, adds)?])
    }
}
