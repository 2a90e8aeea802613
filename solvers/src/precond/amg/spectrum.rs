//! Bounds on eigenvalues, which the smoother and the prolongator are tuned to.

use crate::linalg::{DistributedCsr, Workers, element};
use crate::support::{Result, noise};
use oxsolve_kernels::{Buffer, Index, Max, Region, Row, Sum, Table, kernel};

const LANCZOS_STEPS: usize = 7;
/// Lanczos approaches the largest eigenvalue from below.
const MARGIN: f64 = 1.15;
/// Gershgorin's bound for a matrix whose diagonal dominates, with room for rounding.
const DOMINANT: f64 = 2.0001;

/// What both smoothing and coarsening need to know of a level.
pub struct Scaling {
    pub diagonal: Buffer<f64>,
    /// `|D|^(-1/2)`, and its ghosts.
    pub scales: Buffer<f64>,
    pub ghost_scales: Buffer<f64>,
    /// The reach of each row's Gershgorin disc, in `D⁻¹A` or its symmetric form, whichever is less.
    pub radii: Buffer<f64>,
    /// Gershgorin's bound for the eigenvalues of `D⁻¹A`.
    pub bound: f64,
}

#[kernel]
pub fn scale_by_diagonal(scale: &mut f64, diagonal: &f64) {
    *scale = if *diagonal == 0.0 { 0.0 } else { 1.0 / diagonal.abs().sqrt() };
}

#[kernel]
fn bound_rows(
    radius: &mut f64,
    scale: &f64,
    columns: Row<u32>,
    values: Row<f64>,
    scales: Table<f64>,
    ghosts: Table<f64>,
    bounds: &mut Max<[f64; 2]>,
) {
    let (mut plain, mut scaled) = (0.0, 0.0);
    for (&column, value) in columns.iter().zip(values) {
        (plain, scaled) = (plain + value.abs(), scaled + value.abs() * element(scales, ghosts, column));
    }
    let radii = [plain * *scale * *scale, scaled * *scale];
    *radius = radii[0].min(radii[1]).max(1.0);
    bounds.add(radii);
}

#[kernel]
fn lanczos_start(basis: &mut f64, at: Index, squares: &mut Sum<f64>) {
    *basis = noise(at[0] as u64);
    squares.add(*basis * *basis);
}

#[kernel]
fn lanczos_project(basis: &f64, product: &f64, total: &mut Sum<f64>) {
    total.add(*basis * *product);
}

/// The `basis` vector has this `norm`, and the `earlier` one a norm of one.
#[kernel]
fn lanczos_advance(earlier: &mut f64, basis: &mut f64, product: &f64, norm: f64, along: f64, squares: &mut Sum<f64>) {
    (*earlier, *basis) = (*basis / norm, (*product - along * *basis) / norm - norm * *earlier);
    squares.add(*basis * *basis);
}

impl Scaling {
    pub fn new(a: &DistributedCsr, workers: &Workers) -> Result<Self> {
        let (queue, rows) = (&workers.queue, a.rows.rows());
        let (diagonal, scales, mut radii) = workers.each(|| {
            let (diagonal, mut scales) = (a.rows.diagonal()?, queue.zeros(rows)?);
            queue.launch(rows, scale_by_diagonal(&mut scales, &diagonal))?;
            Ok((diagonal, scales, queue.zeros(rows)?))
        })?;
        let (ghost_scales, mut bounds) = (a.columns.ghosts_of(&scales, workers)?, [0.0; 2]);
        let (columns, values) = (a.rows.row_columns(), a.rows.row_values());
        let call = bound_rows(&mut radii, &scales, columns, values, &scales, &ghost_scales, &mut bounds);
        workers.each(|| Ok(queue.launch(rows, call)?))?;
        let [plain, scaled] = workers.ranks.reduce::<Max<[f64; 2]>>(bounds)?;
        Ok(Self { diagonal, scales, ghost_scales, radii, bound: plain.min(scaled).max(1.0) })
    }

    pub fn is_dominant(&self) -> bool {
        self.bound <= DOMINANT
    }
}

/// A bound, of at least one, for a symmetric operator on this rank's own `rows`. `multiply` sets its first vector to the
/// operator times its second.
pub fn lanczos(
    rows: std::ops::Range<usize>,
    mut multiply: impl FnMut(&mut Buffer<f64>, &Buffer<f64>) -> Result<()>,
    workers: &Workers,
) -> Result<f64> {
    let (queue, count, vector) = (&workers.queue, rows.len(), || workers.zeros(rows.len()));
    let (mut earlier, mut basis, mut product, mut sum) =
        (vector()?, vector()?, vector()?, workers.each(|| Ok(queue.scalar(0.0)?))?);
    queue.launch(Region::from(count).with_origin([rows.start]), lanczos_start(&mut basis, &mut sum))?;
    let mut tridiagonal = vec![];
    while tridiagonal.len() < LANCZOS_STEPS {
        let norm = workers.ranks.reduce::<Sum<f64>>(sum.read()?)?.sqrt();
        if norm < 1e-12 {
            break;
        }
        multiply(&mut product, &basis)?;
        queue.launch(count, lanczos_project(&basis, &product, &mut sum))?;
        let along = workers.ranks.reduce::<Sum<f64>>(sum.read()?)? / (norm * norm);
        queue.launch(count, lanczos_advance(&mut earlier, &mut basis, &product, norm, along, &mut sum))?;
        tridiagonal.push([along, if tridiagonal.is_empty() { 0.0 } else { norm }]);
    }
    let at_most = tridiagonal.iter().map(|[diagonal, before]| diagonal.abs() + 2.0 * before).sum();
    Ok((MARGIN * spectral_radius(&tridiagonal, at_most)).max(1.0))
}

/// By bisection: it is below `r` if both `r I - T` and `r I + T` are definite. A row has its diagonal and the entry before.
fn spectral_radius(tridiagonal: &[[f64; 2]], at_most: f64) -> f64 {
    let is_definite = |shift: f64, sign: f64| {
        let pivot = |last: f64, &[diagonal, before]: &[f64; 2]| {
            Some(shift + sign * diagonal - before * before / last).filter(|&pivot| pivot > 0.0)
        };
        tridiagonal.iter().try_fold(1.0, pivot).is_some()
    };
    let halve = |[low, high]: [f64; 2], _| match (low + high) / 2.0 {
        middle if is_definite(middle, 1.0) && is_definite(middle, -1.0) => [low, middle],
        middle => [middle, high],
    };
    (0..50).fold([0.0, at_most], halve)[1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_difference_has_its_known_radius_with_either_sign() {
        for sign in [1.0, -1.0] {
            let rows: Vec<_> = (0..9).map(|row| [2.0 * sign, if row == 0 { 0.0 } else { 1.0 }]).collect();
            let exact = 2.0 + 2.0 * (std::f64::consts::PI / 10.0).cos();
            assert!((spectral_radius(&rows, 4.0) - exact).abs() < 1e-12);
        }
    }
}
