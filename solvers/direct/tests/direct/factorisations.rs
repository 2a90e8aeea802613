//! Solutions against closed forms.

use crate::matrices::{Entries, Matrix, distance, edges, grid, insulated, ramp, scattered};
use fastrand::Rng;
use oxsolve_direct::{Factors, Plan};

#[test]
fn the_second_difference_has_its_greens_function() {
    for (sign, is_symmetric, name) in [(1.0, true, "Cholesky"), (-1.0, true, "Cholesky"), (1.0, false, "LU")] {
        for n in [0, 1, 2, 19] {
            let entries = grid(n, 1, 2.0, 0.0).into_iter().map(|(row, column, value)| (row, column, sign * value));
            let mut factors = Matrix::new(n, entries).factors(is_symmetric);
            let mut inverse: Vec<_> = (0..n * n).map(|at| f64::from(at / n == at % n)).collect();
            (0..n).for_each(|column| factors.solve(&mut inverse[column * n..][..n]));
            let green = |at: usize| (((at / n).min(at % n) + 1) * (n - (at / n).max(at % n))) as f64 / (n + 1) as f64;
            assert!(distance(&inverse, &(0..n * n).map(|at| sign * green(at)).collect::<Vec<_>>()) < 1e-13);
            assert_eq!((factors.name(), factors.is_perturbed()), (name, false));
        }
    }
}

#[test]
fn indefinite_grids_are_solved() {
    // The second diagonal gives pivots of exactly zero, and the third is zero itself.
    for (diagonal, name) in [(3.7, Some("LDLT")), (1.0, None), (0.0, None)] {
        let a = Matrix::new(22 * 16, grid(22, 16, diagonal, 0.0));
        let mut factors = a.factors(true);
        assert!(a.error(&mut factors) < 1e-10 && !factors.is_perturbed(), "diagonal {diagonal}");
        assert!(name.is_none_or(|name| name == factors.name()));
    }
}

#[test]
fn a_saddle_point_needs_no_lu() {
    let (nodes, fluxes) = (144, edges(12, 12).count());
    let mut entries: Entries = (0..fluxes).map(|flux| (flux, flux, 1.0)).collect();
    for (flux, (from, to)) in edges(12, 12).enumerate() {
        for (node, sign) in [(from, 1e-6), (to, -1e-6)].into_iter().filter(|end| end.0 + 1 < nodes) {
            entries.extend([(flux, fluxes + node, sign), (fluxes + node, flux, sign)]);
        }
    }
    let a = Matrix::new(fluxes + nodes - 1, entries);
    let mut factors = a.factors(true);
    assert_eq!((factors.name(), factors.is_perturbed()), ("LDLT", false));
    assert!(a.error(&mut factors) < 1e-8);
}

#[test]
fn a_poor_ldlt_gives_way_to_lu_if_that_fits() {
    // Two constraints are nearly parallel. The eigenvalue that parts them is lost beside a stand-in.
    let constraints = [(0, 2, 1.0), (1, 2, 1.0), (0, 3, 1.0), (1, 3, 1.00005)];
    let block = constraints.into_iter().flat_map(|(row, column, value)| [(row, column, value), (column, row, value)]);
    let rest = grid(20, 20, 4.0, 0.0).into_iter().map(|(row, column, value)| (row + 4, column + 4, value));
    let a = Matrix::new(404, block.chain(rest).chain([(0, 0, 1.0), (1, 1, 1.0)]));
    let mut plan = Plan::new(a.csr(), true).unwrap();
    let mut lu = plan.factorise(a.csr(), u64::MAX).unwrap();
    assert_eq!((lu.name(), lu.is_perturbed()), ("LU", false));
    assert!(a.error(&mut lu) < 1e-5);
    let ldlt = plan.factorise(a.csr(), plan.bytes()).unwrap();
    assert_eq!((ldlt.name(), ldlt.is_perturbed()), ("LDLT", true));
}

#[test]
fn a_strong_wind_is_solved() {
    for (width, height) in [(1000, 1), (300, 4), (30, 30)] {
        for wind in [0.9, 5.0, 1000.0] {
            let a = Matrix::new(width * height, grid(width, height, if height == 1 { 2.0 } else { 4.0 }, wind));
            let error = a.error(&mut a.factors(false));
            assert!(error < 1e-11, "{width} by {height}, wind {wind}: {error:e}");
        }
    }
}

#[test]
fn units_do_not_matter() {
    let (n, mut rng) = (15 * 14, Rng::with_seed(1));
    for (diagonal, wind) in [(4.0, 0.0), (3.7, 0.0), (0.0, 0.0), (4.0, 0.5), (4.0, 20.0)] {
        for (row_range, column_range) in [
            (-150..151, -150..151),
            (-290..291, 0..1),
            (0..1, -140..141),
            (-150..-149, -150..-149),
            (150..151, 150..151),
        ] {
            let is_symmetric = wind == 0.0 && row_range == column_range;
            let rows: Vec<_> = (0..n).map(|_| 10_f64.powi(rng.i32(row_range.clone()))).collect();
            let columns: Vec<_> = (0..n).map(|_| 10_f64.powi(rng.i32(column_range.clone()))).collect();
            let columns = if is_symmetric { &rows } else { &columns };
            let entries = grid(15, 14, diagonal, wind).into_iter();
            let a =
                Matrix::new(n, entries.map(|(row, column, value)| (row, column, value * rows[row] * columns[column])));
            let b = a.times(&ramp(n).iter().zip(columns).map(|(x, unit)| x / unit).collect::<Vec<_>>());
            let mut factors = a.factors(is_symmetric);
            let x: Vec<_> = a.solve(&mut factors, &b).iter().zip(columns).map(|(x, unit)| x * unit).collect();
            let error = distance(&x, &ramp(n));
            assert!(error < 1e-10, "diagonal {diagonal}, wind {wind}, {row_range:?}, {column_range:?}: {error:e}");
            assert!(!factors.is_perturbed());
        }
    }
}

#[test]
fn penalties_fix_the_ends_of_a_rod() {
    let a = Matrix::new(11, insulated(11, 1).into_iter().chain([(0, 0, 1e30), (10, 10, 1e30)]));
    for is_symmetric in [true, false] {
        let mut x = [0.0; 11];
        x[10] = 1e31;
        a.factors(is_symmetric).solve(&mut x);
        assert!(distance(&x, &(0..11).map(f64::from).collect::<Vec<_>>()) < 1e-13);
    }
}

#[test]
fn a_singular_matrix_solves_what_has_a_solution() {
    for is_symmetric in [true, false] {
        // The first two have empty rows. In the last, rounding hides the zero pivot.
        for (rows, entries) in [(3, vec![]), (10, insulated(9, 1)), (3600, insulated(60, 60))] {
            let a = Matrix::new(rows, entries);
            let mut factors = a.factors(is_symmetric);
            assert!(factors.is_perturbed() && a.residual(&mut factors) < 1e-13, "{rows} rows");
        }
    }
}

#[test]
fn scattered_matrices_of_any_rank_leave_a_small_residual() {
    let values: [fn(&mut Rng) -> f64; 2] = [|rng| f64::from(rng.i8(-2..=2)), |rng| rng.f64() - 0.5];
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let (rows, is_symmetric, value) =
            (rng.usize(1..if seed % 10 == 0 { 200 } else { 30 }), rng.bool(), rng.usize(..2));
        let count = rng.usize(..5 * rows);
        let a = Matrix::new(rows, scattered(&mut rng, rows, count, is_symmetric, values[value]));
        let mut factors = a.factors(is_symmetric);
        let residual = a.residual(&mut factors);
        assert!(residual < 1e-10, "seed {seed}, {}: {residual:e}", factors.name());
    }
}

#[test]
fn a_dense_row_and_column_add_little_fill() {
    let n = 5000;
    let border = (0..n).flat_map(|node| [(node, n, 1.0), (n, node, 1.0)]);
    let a = Matrix::new(n + 1, insulated(n, 1).into_iter().chain(border));
    for is_symmetric in [true, false] {
        let mut plan = Plan::new(a.csr(), is_symmetric).unwrap();
        assert!(plan.entries() < 15 * n as u64);
        assert!(a.error(&mut plan.factorise(a.csr(), plan.bytes()).unwrap()) < 1e-7);
    }
}

#[test]
fn a_plan_serves_new_values() {
    let matrices = [(4.0, 0.5), (4e9, 3.0), (0.0, 0.5), (4.0, 0.5)];
    let matrices = matrices.map(|(diagonal, wind)| Matrix::new(120, grid(12, 10, diagonal, wind)));
    let mut plan = Plan::new(matrices[0].csr(), false).unwrap();
    for a in &matrices {
        assert!(a.error(&mut plan.factorise(a.csr(), u64::MAX).unwrap()) < 1e-10);
    }
}

#[test]
fn the_bits_depend_on_no_thread() {
    for wind in [0.0, 3.0] {
        let a = Matrix::new(1600, grid(40, 40, 3.9, wind));
        let (mut here, mut there) = (ramp(1600), ramp(1600));
        a.factors(wind == 0.0).solve(&mut here);
        let mut factors: Factors = std::thread::spawn(move || a.factors(wind == 0.0)).join().unwrap();
        factors.solve(&mut there);
        assert!(here == there);
    }
}

#[test]
fn a_solution_that_overflows_stays_finite() {
    let a = Matrix::new(3000, (0..3000).map(|row| (row, row, 1.0)).chain((1..3000).map(|row| (row, row - 1, 2.0))));
    let mut x = ramp(3000);
    a.factors(false).solve(&mut x);
    assert!(x.iter().all(|x| x.is_finite()));
}
