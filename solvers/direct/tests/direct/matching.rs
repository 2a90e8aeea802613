//! The matching against brute force.

use crate::matrices::{Matrix, grid, scattered};
use fastrand::Rng;
use oxsolve_direct::matching;

fn entry(a: &Matrix, row: usize, column: usize) -> f64 {
    a.row(row).find(|entry| entry.0 == column).map_or(0.0, |entry| entry.1.abs())
}

/// The number of nonzeros on the diagonal, and their product.
fn score(a: &Matrix, rows: &[u32]) -> (usize, f64) {
    let diagonal = rows.iter().enumerate().map(|(column, &row)| entry(a, row as usize, column));
    diagonal.filter(|&value| value > 0.0).fold((0, 1.0), |(count, product), value| (count + 1, product * value))
}

/// Of all orders that keep the first `fixed` rows.
fn best_score(a: &Matrix, rows: &mut [u32], fixed: usize) -> (usize, f64) {
    let mut best = score(a, rows);
    for other in fixed..rows.len() {
        rows.swap(fixed, other);
        let score = best_score(a, rows, fixed + 1);
        best = if score > best { score } else { best };
        rows.swap(fixed, other);
    }
    best
}

#[test]
fn no_order_has_a_larger_product() {
    let values: [fn(&mut Rng) -> f64; 2] = [|rng| f64::from(rng.i8(-3..=3)), |rng| (40.0 * rng.f64() - 20.0).exp()];
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (n, value) = (rng.usize(1..=6), values[rng.usize(..2)]);
        let count = rng.usize(..=2 * n * n);
        let a = Matrix::new(n, scattered(&mut rng, n, count, false, value));
        let (found, mut identity) = (matching(a.csr()).unwrap(), (0..n as u32).collect::<Vec<_>>());
        assert!(identity.iter().all(|row| found.rows.contains(row)), "seed {seed}");
        let (best, (count, product)) = (best_score(&a, &mut identity, 0), score(&a, &found.rows));
        assert_eq!(count, best.0, "seed {seed}");
        if count == n {
            assert!(product > 0.9999 * best.1, "seed {seed}");
            assert!(score(&a, &identity) != best || found.rows == identity, "seed {seed}");
        }
        assert!(found.row_scales.iter().chain(&found.column_scales).all(|scale| scale.to_bits() << 12 == 0));
        for (row, scale) in found.row_scales.iter().enumerate() {
            assert!(a.row(row).all(|(column, value)| (value * scale * found.column_scales[column]).abs() < 2.001));
        }
    }
}

#[test]
fn shuffled_rows_in_unlike_units_are_put_back_and_scaled_to_one() {
    let (n, mut rng) = (400, Rng::with_seed(2));
    let mut order: Vec<_> = (0..n as u32).collect();
    rng.shuffle(&mut order);
    let units: Vec<_> = (0..2 * n).map(|_| 10_f64.powi(rng.i32(-100..100))).collect();
    let disguise = |(row, column, value): (usize, usize, f64)| {
        (order[row] as usize, column, value * units[row] * units[n + column])
    };
    let a = Matrix::new(n, grid(20, 20, 4.0, 0.5).into_iter().map(disguise));
    let found = matching(a.csr()).unwrap();
    assert_eq!(found.rows, order);
    for (column, row) in order.iter().map(|&row| row as usize).enumerate() {
        assert!(
            (0.499..2.001).contains(&(entry(&a, row, column) * found.row_scales[row] * found.column_scales[column]))
        );
    }
}

#[test]
fn a_diagonal_is_kept_when_every_order_ties() {
    let factor = |index: usize| (2 * index + 3) as f64;
    let a = Matrix::new(9, (0..81).map(|at| (at / 9, at % 9, factor(at / 9) * factor(at % 9 + 4))));
    assert_eq!(matching(a.csr()).unwrap().rows, (0..9).collect::<Vec<_>>());
}
