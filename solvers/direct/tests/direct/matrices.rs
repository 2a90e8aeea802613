//! Matrices to test with, and refinement.

use fastrand::Rng;
use oxsolve_direct::{Csr, Factors, Plan};

pub type Entries = Vec<(usize, usize, f64)>;

pub struct Matrix {
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Matrix {
    /// Entries in one place are summed.
    pub fn new(rows: usize, entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Self {
        let mut entries: Entries = entries.into_iter().collect();
        entries.sort_by_key(|&(row, column, _)| (row, column));
        let mut matrix = Self { offsets: vec![0; rows + 1], columns: vec![], values: vec![] };
        for same in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            matrix.offsets[same[0].0 + 1] += 1;
            matrix.columns.push(same[0].1 as u32);
            matrix.values.push(same.iter().map(|entry| entry.2).sum());
        }
        (0..rows).for_each(|row| matrix.offsets[row + 1] += matrix.offsets[row]);
        matrix
    }

    pub fn csr(&self) -> Csr<'_> {
        Csr { offsets: &self.offsets, columns: &self.columns, values: &self.values }
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        (self.offsets[row] as usize..self.offsets[row + 1] as usize)
            .map(|at| (self.columns[at] as usize, self.values[at]))
    }

    pub fn times(&self, x: &[f64]) -> Vec<f64> {
        (0..self.rows()).map(|row| self.row(row).map(|(column, value)| value * x[column]).sum()).collect()
    }

    pub fn factors(&self, is_symmetric: bool) -> Factors {
        Plan::new(self.csr(), is_symmetric).unwrap().factorise(self.csr(), u64::MAX).unwrap()
    }

    /// One solve and three refinements.
    pub fn solve(&self, factors: &mut Factors, b: &[f64]) -> Vec<f64> {
        let mut x = vec![0.0; b.len()];
        for _ in 0..4 {
            let mut step: Vec<_> = b.iter().zip(self.times(&x)).map(|(b, product)| b - product).collect();
            factors.solve(&mut step);
            x.iter_mut().zip(step).for_each(|(x, step)| *x += step);
        }
        x
    }

    /// In solving for a known `x`.
    pub fn error(&self, factors: &mut Factors) -> f64 {
        let x = ramp(self.rows());
        distance(&self.solve(factors, &self.times(&x)), &x)
    }

    /// In solving a consistent system.
    pub fn residual(&self, factors: &mut Factors) -> f64 {
        let b = self.times(&ramp(self.rows()));
        distance(&self.times(&self.solve(factors, &b)), &b)
    }
}

pub fn ramp(len: usize) -> Vec<f64> {
    (0..len).map(|at| 1.0 + (at % 17) as f64 / 17.0).collect()
}

/// The largest difference, or NaN if any is.
pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap_or(0.0)
}

/// The pairs of neighbours on a grid.
pub fn edges(width: usize, height: usize) -> impl Iterator<Item = (usize, usize)> {
    let across = (0..width * height).filter(move |node| (node + 1) % width != 0).map(|node| (node, node + 1));
    across.chain((width..width * height).map(move |node| (node - width, node)))
}

/// Five-point diffusion, with central differences for a `wind`.
pub fn grid(width: usize, height: usize, diagonal: f64, wind: f64) -> Entries {
    let links = edges(width, height).flat_map(|(a, b)| [(a, b, wind - 1.0), (b, a, -wind - 1.0)]);
    links.chain((0..width * height).map(|node| (node, node, diagonal))).collect()
}

/// Diffusion with no flux through the boundary, whose null vector is constant.
pub fn insulated(width: usize, height: usize) -> Entries {
    edges(width, height).flat_map(|(a, b)| [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)]).collect()
}

/// Entries in random places, with their mirror images if it `is_symmetric`.
pub fn scattered(rng: &mut Rng, rows: usize, count: usize, is_symmetric: bool, value: fn(&mut Rng) -> f64) -> Entries {
    let entries = (0..count).map(|_| (rng.usize(..rows), rng.usize(..rows), value(rng)));
    entries
        .flat_map(|(a, b, value)| [(a, b, value), (b, a, value)].into_iter().take(1 + usize::from(is_symmetric)))
        .collect()
}
