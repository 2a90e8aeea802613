//! The inverse of a multigrid's coarsest matrix, which a device applies in one launch.

use crate::Result;
use crate::linalg::Csr;
use oxsolve_kernels::{Buffer, Queue, Real, Row, Rows, Schedule, Script, Table, View, ViewMut, kernel};

/// A pivot of at most so many roundings, beside a diagonal of one, is taken for a null vector's.
const LEAST_PIVOT: f64 = 200.0;

/// A square matrix.
pub struct Dense {
    values: Buffer<f64>,
    offsets: Buffer<u32>,
}

#[kernel]
fn multiply_dense<T: Real>(x: &mut T, inverse: Row<f64>, b: Table<T>) {
    *x = T::of(inverse.sum(|j| inverse[j] * b[j].as_f64()));
}

impl Dense {
    /// From its `values`, row by row.
    pub fn new(queue: &Queue, rows: usize, values: &[f64]) -> Result<Self> {
        let offsets: Vec<_> = (0..=rows).map(|row| (row * rows) as u32).collect();
        Ok(Self { values: queue.upload(values)?.named("coarsest inverse"), offsets: queue.upload(&offsets)? })
    }

    /// Becomes the inverse of `a`, for vectors that are rounded to `epsilon`. A vector `v` whose energy is at most
    /// `Σ noise[i] v[i]²` counts as null too.
    pub fn invert(&mut self, a: &Csr, epsilon: f64, noise: &[f64]) -> Result<()> {
        let (rows, mut matrix) = (a.rows(), vec![0.0; a.rows().pow(2)]);
        for entry in a.to_entries(|row| row, |column| column)? {
            matrix[entry.row * rows + entry.column] += entry.value;
        }
        invert(&mut matrix, rows, LEAST_PIVOT * epsilon, noise);
        Ok(self.values.write(&matrix)?)
    }

    /// Adds `x = M b` to the script.
    pub fn apply<T: Real>(&self, b: View<T, 1>, x: ViewMut<T, 1>, script: &mut Script) -> Result<()> {
        let (rows, call) = (x.len(), multiply_dense(x, Rows::new(&self.values, &self.offsets), b));
        Ok(script.launch(rows, call.with(Schedule::new().vector(32)))?)
    }
}

/// Gauss-Jordan on the matrix scaled to a unit diagonal, with the largest diagonal entry left as each pivot.
///
/// A pivot below `least`, or below its vector's noise, is replaced by one. So a semidefinite matrix gets a definite inverse, which still solves every
/// system that has a solution.
fn invert(matrix: &mut [f64], rows: usize, least: f64, noise: &[f64]) {
    let diagonal: Vec<_> = matrix.iter().step_by(rows + 1).copied().collect();
    let scales: Vec<_> =
        diagonal.iter().map(|value| if *value == 0.0 { 0.0 } else { 1.0 / value.abs().sqrt() }).collect();
    let rescale = |matrix: &mut [f64]| {
        for (row, own) in matrix.chunks_exact_mut(rows.max(1)).zip(&scales) {
            row.iter_mut().zip(&scales).for_each(|(value, other)| *value = *value * own * other);
        }
    };
    rescale(matrix);
    let (mut left, mut pivot_row): (Vec<_>, _) = ((0..rows).collect(), vec![0.0; rows]);
    let mut is_done = vec![false; rows];
    let size = |matrix: &[f64], row: usize| matrix[row * (rows + 1)].abs();
    while let Some(at) = (0..left.len()).max_by(|&a, &b| size(matrix, left[a]).total_cmp(&size(matrix, left[b]))) {
        let chosen = left.swap_remove(at);
        let pivot = std::mem::replace(&mut matrix[chosen * (rows + 1)], 1.0);
        // The rows that are done hold the vector whose energy the pivot is.
        is_done[chosen] = true;
        let done = noise.iter().enumerate().filter(|&(row, _)| is_done[row]);
        let lost: f64 = done.map(|(row, noise)| noise * (scales[row] * matrix[row * rows + chosen]).powi(2)).sum();
        let pivot = if pivot.abs() > least.max(lost) { pivot } else { diagonal[chosen].signum() };
        pivot_row.iter_mut().zip(&matrix[chosen * rows..]).for_each(|(scaled, value)| *scaled = value / pivot);
        for row in matrix.chunks_exact_mut(rows) {
            let factor = std::mem::take(&mut row[chosen]);
            if factor != 0.0 {
                row.iter_mut().zip(&pivot_row).for_each(|(value, scaled)| *value -= factor * scaled);
            }
        }
        matrix[chosen * rows..][..rows].copy_from_slice(&pivot_row);
    }
    rescale(matrix);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rod(rows: usize, end: f64) -> Vec<f64> {
        let entry = |at: usize| match (at / rows).abs_diff(at % rows) {
            0 if at == 0 || at + 1 == rows * rows => end,
            0 => 2.0,
            1 => -1.0,
            _ => 0.0,
        };
        (0..rows * rows).map(entry).collect()
    }

    #[test]
    fn the_second_difference_has_its_greens_function() {
        let mut matrix = rod(7, 2.0);
        invert(&mut matrix, 7, 1e-14, &[]);
        for (at, value) in matrix.iter().enumerate() {
            let (low, high) = ((at / 7).min(at % 7) + 1, (at / 7).max(at % 7) + 1);
            assert!((value - (low * (8 - high)) as f64 / 8.0).abs() < 1e-13);
        }
    }

    #[test]
    fn a_singular_matrix_solves_what_has_a_solution() {
        let mut matrix = rod(5, 1.0);
        invert(&mut matrix, 5, 1e-14, &[]);
        let x: Vec<_> = matrix.chunks(5).map(|row| row[0] - row[4]).collect();
        assert!(x.windows(2).all(|pair| (pair[0] - pair[1] - 1.0).abs() < 1e-13), "{x:?}");
    }
}
