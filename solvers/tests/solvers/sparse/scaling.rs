//! Systems whose rows differ in size by many orders, against a direct solve.

use super::{Host, METHODS, With, assert_refused, from_entries, network, noise, norm, product, share, solve, solve_by};
use crate::{assert_close, carry_on, is_stand_in};
use oxsolve_kernels::{Buffer, Script};
use oxsolve_solvers::Outcome::{Converged, LimitReached, Stagnated};
use oxsolve_solvers::sparse::{Chebyshev, Criterion, Identity, Jacobi, Matrix, Method, Operator, Solver};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};

fn stop() -> Stop {
    Stop::at_tolerance(1e-8, 3000)
}

/// Gaussian elimination, with partial pivoting among rows of one size.
fn direct(a: &Host, b: &[f64]) -> Vec<f64> {
    let equation = |(row, b): (ndarray::ArrayView1<f64>, &f64)| {
        let size = largest(row.iter().copied());
        row.iter().chain([b]).map(|value| value / size).collect()
    };
    let (mut rows, size): (Vec<Vec<f64>>, _) = (a.to_dense().outer_iter().zip(b).map(equation).collect(), b.len());
    for step in 0..size {
        let pivot = (step..size).max_by(|&i, &j| rows[i][step].abs().total_cmp(&rows[j][step].abs())).unwrap();
        rows.swap(step, pivot);
        let (done, rest) = rows.split_at_mut(step + 1);
        for row in rest {
            let factor = row[step] / done[step][step];
            row.iter_mut().zip(&done[step]).for_each(|(value, above)| *value -= factor * above);
        }
    }
    let mut x = vec![0.0; size];
    for (at, row) in rows.iter().enumerate().rev() {
        x[at] = (row[size] - (at + 1..size).map(|column| row[column] * x[column]).sum::<f64>()) / row[at];
    }
    x
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, |largest, value| value.abs().max(largest))
}

fn error(x: &[f64], exact: &[f64]) -> f64 {
    largest(x.iter().zip(exact).map(|(x, exact)| x - exact)) / largest(exact.iter().copied())
}

fn changed(a: &Host, change: impl Fn(usize, usize, f64) -> f64) -> Host {
    let entries = a.iter().map(|(&value, (row, column))| (row as usize, column as usize, value));
    from_entries(a.rows(), entries.map(|(row, column, value)| (row, column, change(row, column, value))))
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scaling {
    Penalty,
    UnitRows,
    BothSides,
    Rows,
}

impl Scaling {
    /// Of a symmetric network. All but the last keep it symmetric.
    fn system(self, size: usize, seed: u64) -> (Host, Vec<f64>) {
        let (a, load, mut random) = (network(size, 0.0, seed), noise(size, seed), fastrand::Rng::with_seed(seed));
        let (orders, level) = (random.i32(6..30), random.choice([0.0, 1.0, 300.0]).unwrap());
        let (large, is_fixed) = (10_f64.powi(orders), |row: usize| row.is_multiple_of(7));
        let factors: Vec<_> = (0..size).map(|_| large.powf(random.f64() - 0.5)).collect();
        let entry = |row: usize, column: usize, value: f64| match self {
            Self::Penalty if row == column && is_fixed(row) => value + large,
            Self::Penalty => value,
            Self::UnitRows if is_fixed(row) || is_fixed(column) => f64::from(row == column),
            Self::UnitRows => value / large,
            Self::BothSides => value * (factors[row] * factors[column]).sqrt(),
            Self::Rows => value * factors[row],
        };
        let rhs = |row: usize| match self {
            Self::Penalty if is_fixed(row) => large * level * load[row],
            Self::Penalty => load[row],
            Self::UnitRows if is_fixed(row) => level * load[row],
            Self::UnitRows => load[row] / large,
            Self::BothSides => load[row] * factors[row].sqrt(),
            Self::Rows => load[row] * factors[row],
        };
        (changed(&a, entry), (0..size).map(rhs).collect())
    }
}

fn random_scalings_converge_to_the_direct_solution(queue: &Queue) -> Outcome {
    let (seeds, size) = if is_stand_in(queue) { (12, 15) } else { (144, 40) };
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let scaling = [Scaling::Penalty, Scaling::UnitRows, Scaling::BothSides, Scaling::Rows][seed as usize % 4];
        let (method, with) = (METHODS[seed as usize % 3], random.choice(With::ALL).unwrap());
        let (a, b) = scaling.system(size, seed);
        let solved = solve(queue, random.usize(1..3), &a, &b, (method, with), stop());
        if (scaling, method) == (Scaling::Rows, Method::Cg) {
            assert_refused(solved, &["not symmetric", "gmres"]);
            continue;
        }
        let ((report, x), case) = (solved?, format!("seed {seed}: {scaling:?} {method:?} {with:?}"));
        // Scaled columns spoil the condition for good, unless a preconditioner undoes that.
        let may_fail = scaling == Scaling::BothSides && (method != Method::Cg || with == With::Nothing);
        assert!(report.outcome == Converged || may_fail, "{case}: {report:?}");
        let error = error(&x, &direct(&a, &b));
        assert!(report.outcome != Converged || error < 1e-5, "{case}: {report:?}, {error:e}");
    }
    Ok(())
}

fn scaled_rows_cost_few_more_iterations(queue: &Queue) -> Outcome {
    let size = if is_stand_in(queue) { 30 } else { 200 };
    for (method, scaling) in METHODS.into_iter().zip([Scaling::Penalty, Scaling::Rows, Scaling::Rows]) {
        let count = |(a, b): (Host, Vec<f64>)| {
            solve(queue, 1, &a, &b, (method, With::Jacobi), stop()).map(|(report, _)| report.iterations)
        };
        let (scaled, plain) = (count(scaling.system(size, 5))?, count((network(size, 0.0, 5), noise(size, 5)))?);
        assert!(4 * scaled <= 5 * plain, "{method:?}: {scaled} against {plain}");
    }
    Ok(())
}

/// A rod of 11 points that a penalty holds at 1 and 0.
fn rod(penalty: f64) -> (Host, Vec<f64>, Vec<f64>) {
    let links = (0..10).flat_map(|at| [(at, at, 1.0), (at + 1, at + 1, 1.0), (at, at + 1, -1.0), (at + 1, at, -1.0)]);
    let b = (0..11).map(|at| if at == 0 { penalty } else { 0.0 }).collect();
    let exact = (0..11).map(|at| 1.0 - f64::from(at) / 10.0).collect();
    (from_entries(11, links.chain([(0, 0, penalty), (10, 10, penalty)])), b, exact)
}

fn only_the_plain_criterion_is_fooled_by_a_penalty(queue: &Queue) -> Outcome {
    let (a, b, exact) = rod(1e30);
    for pairing in METHODS.map(|method| (method, With::Jacobi)) {
        let (report, x) = solve_by(Criterion::Residual, queue, 1, &a, &b, pairing, stop())?;
        assert!(report.outcome == Converged && report.iterations == 1 && error(&x, &exact) > 0.3);
        let (report, x) = solve(queue, 1, &a, &b, pairing, stop())?;
        assert!(report.outcome == Converged && report.iterations <= 12 && error(&x, &exact) < 1e-7, "{report:?}");
    }
    Ok(())
}

on_every_backend!(
    random_scalings_converge_to_the_direct_solution,
    scaled_rows_cost_few_more_iterations,
    only_the_plain_criterion_is_fooled_by_a_penalty,
);

#[test]
fn the_scaled_residual_is_that_of_rows_whose_largest_entry_is_one() -> Outcome {
    let (queue, (a, b)) = (Queue::serial(), Scaling::Rows.system(30, 1));
    let (mut matrix, mut x) = (Matrix::new(&queue, a.view())?, noise(30, 2));
    let sizes: Vec<_> = a.outer_iterator().map(|row| largest(row.data().iter().copied())).collect();
    for criterion in [Criterion::Scaled, Criterion::Residual] {
        let mut solver = Solver::with_criterion(&queue, &mut matrix, Method::BiCgStab, &mut Jacobi, criterion)?;
        solver.solve(&b, &mut x, Stop::after(2))?;
        let residual = product(&a, &x).into_iter().zip(&b).zip(&sizes).map(|((ax, b), size)| (b - ax) / size);
        let expected = norm(residual) / norm(b.iter().zip(&sizes).map(|(b, size)| b / size));
        assert_close(solver.residuals().scaled, expected, 1e-10);
    }
    Ok(())
}

#[test]
fn unknowns_in_unlike_units_are_all_solved_for() -> Outcome {
    let (units, exact) =
        (noise(200, 1).into_iter().map(|share| 1e8_f64.powf(share)).collect::<Vec<_>>(), noise(200, 2));
    let a = changed(&network(200, 0.0, 3), |row, column, value| value * (units[row] * units[column]));
    // Short cycles of GMRES stall here.
    for method in [Method::Cg, Method::BiCgStab, Method::Gmres { restart: 150 }] {
        let (report, x) = solve(&Queue::serial(), 1, &a, &product(&a, &exact), (method, With::Jacobi), stop())?;
        assert!(
            report.outcome == Converged && error(&x, &exact) < 1e-5,
            "{method:?}: {report:?} {:e}",
            error(&x, &exact)
        );
    }
    Ok(())
}

#[test]
fn a_zero_or_tiny_diagonal_hides_nothing() -> Outcome {
    for (corner, factor) in [0.0, 1e-25].into_iter().flat_map(|corner| [(corner, 1e-20), (corner, 1e20)]) {
        let rows = [[2.0, -1.0, 1.0], [-1.0, 2.0, 1.0], [factor, factor, factor * corner]];
        let a = from_entries(3, (0..9).map(|at| (at / 3, at % 3, rows[at / 3][at % 3])));
        let b = [3.0, 6.0, 3.0 * factor];
        let (report, x) = solve(&Queue::serial(), 1, &a, &b, (METHODS[2], With::Nothing), stop())?;
        assert!(error(&x, &[1.0, 2.0, 3.0]) < 1e-7, "{corner:e} {factor:e}: {report:?} {x:?}");
    }
    Ok(())
}

/// Tells nothing of its rows.
struct Opaque(Matrix<f64>);

impl Operator<f64> for Opaque {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn apply(&mut self, x: &Buffer<f64>, y: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
        self.0.apply(x, y, script)
    }
}

#[test]
fn the_rows_of_an_operator_are_sized_by_its_products() -> Outcome {
    let (queue, (a, b, exact)) = (Queue::serial(), rod(1e30));
    for method in METHODS {
        let (mut operator, mut x) = (Opaque(Matrix::new(&queue, a.view())?), [0.0; 11]);
        let report = Solver::new(&queue, &mut operator, method, &mut Identity)?.solve(&b, &mut x, stop())?;
        assert!(report.outcome == Converged && error(&x, &exact) < 1e-6, "{method:?}: {report:?} {x:?}");
    }
    Ok(())
}

#[test]
fn a_weighted_solve_is_restored_to_the_same_bits_after_every_step() -> Outcome {
    let queue = Queue::serial();
    for method in [Method::Cg, Method::BiCgStab, Method::Gmres { restart: 6 }] {
        let (a, b) = if method == Method::Cg { Scaling::Penalty } else { Scaling::Rows }.system(30, 3);
        // The second is out of reach, so that the test of whether `x` is settled is paused too.
        for tolerance in [1e-8, 1e-19] {
            let mut matrix = Matrix::new(&queue, a.view())?;
            let mut start = || -> Result<_> {
                let mut solver = Solver::new(&queue, &mut matrix, method, &mut Jacobi)?;
                solver.accept_settled(true);
                Ok(solver.rhs_mut().write(&b).map(|()| solver)?)
            };
            let (mut unbroken, mut paused, mut next) = (start()?, start()?, start()?);
            let expected = unbroken.run(Stop::at_tolerance(tolerance, 3000), carry_on)?;
            let report = loop {
                let report = paused.run(Stop::at_tolerance(tolerance, 1), carry_on)?;
                if report.outcome != LimitReached || report.iterations > expected.iterations {
                    break report;
                }
                let state = paused.state()?;
                next.solution_mut().write(&paused.solution().to_vec()?)?;
                next.restore(&state.numbers, |number, mut to| Ok(to.write(&state.vectors[number].to_vec()?)?))?;
                std::mem::swap(&mut paused, &mut next);
            };
            assert_eq!((report, paused.solution().to_vec()?), (expected, unbroken.solution().to_vec()?), "{method:?}");
        }
    }
    Ok(())
}

#[test]
fn only_a_settled_solution_passes_for_converged() -> Outcome {
    let queue = Queue::serial();
    // Two springs on either side of a link. Rounding in a stiff link's rows moves the whole of `x`.
    for (link, outcome) in [(3.1, Converged), (1e14, Stagnated)] {
        let spring = |at: usize, k: f64| [(at, at, k), (at + 1, at + 1, k), (at, at + 1, -k), (at + 1, at, -k)];
        let a = from_entries(
            4,
            [spring(0, 1.0), spring(1, link), spring(2, 1.0)].concat().into_iter().chain([(3, 3, 1.0)]),
        );
        for method in [Method::Cg, METHODS[2]] {
            let mut solver = Solver::new(&queue, &mut Matrix::new(&queue, a.view())?, method, &mut Jacobi)?;
            let (b, stop, mut x) = ([0.1, 0.2, 0.3, 0.7], Stop::at_tolerance(1e-20, 999), [0.0; 4]);
            assert_eq!(solver.solve(&b, &mut x, stop)?.outcome, Stagnated);
            solver.accept_settled(true);
            assert_eq!(solver.solve(&b, &mut x, stop)?.outcome, outcome, "{method:?} {link:e}");
            assert_eq!(solver.settled().is_some(), outcome == Converged);
            assert!(outcome != Converged || error(&x, &[2.0 + 0.3 / link, 1.9 + 0.3 / link, 1.9, 1.3]) < 1e-14);

            // A run that pauses in the test, and goes on with a tolerance to hold, does not finish that test.
            let all = solver.solve(&b, &mut [0.0; 4], stop)?.iterations;
            solver.solve(&b, &mut [0.0; 4], Stop::at_tolerance(1e-20, all - 1))?;
            solver.accept_settled(false);
            assert_eq!(solver.run(stop, |_| std::ops::ControlFlow::Continue(()))?.outcome, Stagnated);
        }
    }
    Ok(())
}

#[test]
fn ties_are_found_on_any_ranks_and_under_any_scaling_of_the_rows() -> Outcome {
    let spring = |[i, j]: [usize; 2], k: f64| [(i, i, k), (j, j, k), (i, j, -k), (j, i, -k)];
    let chain = |stiffness: fn(usize) -> f64, more: &[(usize, usize, f64)]| {
        from_entries(9, (0..8).flat_map(|at| spring([at, at + 1], stiffness(at))).chain(more.iter().copied()))
    };
    let unit = |at: usize| 1e4_f64.powi(at as i32 % 3);
    for (a, is_tied) in [
        (chain(|at| if at == 4 { 1e8 } else { 1.0 }, &[]), true),
        (chain(|at| if at == 4 { 1.0 } else { 1e8 }, &[]), true),
        (chain(|_| 1.0, &[(4, 4, 1e30)]), false),
        (chain(|_| 1.0, &[(0, 8, 1e-17), (8, 0, -1e-30)]), false),
        (chain(|_| 1.0, &spring([3, 5], 1e-8)), false),
        (changed(&chain(|_| 1.0, &[]), |row, column, value| unit(row) * value * unit(column)), false),
    ] {
        for (ranks, scale) in [(1, 1.0_f64), (2, 1e5), (9, 1e-3)] {
            let a = changed(&a, |row, _, value| value * scale.powi(row as i32 % 4));
            for found in on_ranks(ranks, |ranks| share(&Queue::serial(), &a, ranks).map(|it| it.tie_stiffness())) {
                assert_eq!(found?.map(|stiffness| stiffness.log10().round()), is_tied.then_some(8.0), "{a:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn new_values_are_weighed_and_checked_as_the_first_were() -> Outcome {
    let (queue, (a, b, exact)) = (Queue::serial(), rod(1e30));
    let windy = changed(&a, |row, column, value| if (row, column) == (8, 7) { -3.0 } else { value });
    let hollow = changed(&a, |row, column, value| if (row, column) == (8, 8) { 0.0 } else { value });
    let outcomes = on_ranks(2, |ranks| -> Result<()> {
        let mut matrix = share(&queue, &rod(1.0).0, ranks)?;
        let (rows, mut solver) = (matrix.own_rows(), Solver::new(&queue, &mut matrix, Method::Cg, &mut Jacobi)?);
        matrix.set_values(a.slice_outer(rows.clone()))?;
        assert_refused(matrix.set_values(windy.slice_outer(rows.clone())), &["not symmetric", "(8, 9)", "gmres"]);
        assert_refused(matrix.set_values(hollow.slice_outer(rows.clone())), &["diagonal", "row 9"]);
        let mut x = vec![0.0; rows.len()];
        assert_eq!(solver.solve(&b[rows.clone()], &mut x, stop())?.outcome, Converged);
        assert!(error(&x, &exact[rows.clone()]) < 1e-7 && matrix.asymmetry().is_none());

        drop(solver);
        let solver = Solver::new(&queue, &mut matrix, Method::BiCgStab, &mut Chebyshev::default())?;
        matrix.set_values(windy.slice_outer(rows.clone()))?;
        assert_refused(matrix.set_values(hollow.slice_outer(rows.clone())), &["diagonal"]);
        drop(solver);
        matrix.set_values(hollow.slice_outer(rows))
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}
