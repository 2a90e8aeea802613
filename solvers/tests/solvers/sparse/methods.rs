//! Each method and preconditioner, against closed forms.

use super::{Host, METHODS, With, assert_refused, from_entries, network, noise, product, relative_residual, solve};
use crate::{assert_close, is_stand_in};
use oxsolve_kernels::{Buffer, Index, Scalar, Script, Table, kernel};
use oxsolve_solvers::Outcome::{Completed, Converged};
use oxsolve_solvers::sparse::{
    Chebyshev, Jacobi, Layout, Matrix, Method, Operator, Options, Preconditioner, Solver, poisson,
};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Deferred, Outcome, on_every_backend};
use std::ops::ControlFlow::Continue;

fn every_pairing_finds_a_known_solution_on_any_ranks(queue: &Queue) -> Outcome {
    let (size, mut ranks) = (if is_stand_in(queue) { 150 } else { 600 }, (2..=4).cycle());
    for method in METHODS.into_iter().chain([Method::OneSumCg]) {
        let a = network(size, if method.is_cg() { 0.0 } else { 0.5 }, 1);
        let (exact, stop) = (noise(size, 2), Stop::at_tolerance(1e-11, 5000));
        let b = product(&a, &exact);
        let mut counts = vec![];
        for (with, ranks) in With::ALL.into_iter().flat_map(|with| [(with, 1), (with, ranks.next().unwrap())]) {
            let (report, x) = solve(queue, ranks, &a, &b, (method, with), stop)?;
            assert_eq!(report.outcome, Converged, "{method:?} {with:?} on {ranks}");
            assert_close(report.value, relative_residual(&a, &b, &x), 1e-2);
            assert!(report.value <= 1e-11 && x.iter().zip(&exact).all(|(x, exact)| (x - exact).abs() < 1e-7));
            counts.push(report.iterations);
        }
        assert!(3 * counts[4] < 2 * counts[2], "{method:?}: Chebyshev gains too little in {counts:?}");
    }
    Ok(())
}

/// In exact arithmetic each method ends after as many steps as `b` has distinct eigenvalues.
fn three_modes_take_three_iterations(queue: &Queue) -> Outcome {
    let (size, modes) = (31, [3.0, 14.0, 27.0]);
    let angle = |mode: f64| mode * std::f64::consts::PI / (size + 1) as f64;
    let sum = |weight: &dyn Fn(f64) -> f64| -> Vec<f64> {
        (1..=size).map(|at| modes.iter().map(|&mode| weight(mode) * (angle(mode) * at as f64).sin()).sum()).collect()
    };
    let (b, exact) = (sum(&|_| 1.0), sum(&|mode| 1.0 / (2.0 - 2.0 * angle(mode).cos())));
    for method in METHODS {
        let (report, x) =
            solve(queue, 1, &poisson(&[size], 0..size, 2)?, &b, (method, With::Jacobi), Stop::at_tolerance(1e-10, 99))?;
        assert_eq!((report.outcome, report.iterations), (Converged, 3), "{method:?}");
        assert!(x.iter().zip(&exact).all(|(x, exact)| (x - exact).abs() < 1e-9));
    }
    Ok(())
}

fn a_fixed_count_is_done_however_small_the_residual_gets(queue: &Queue) -> Outcome {
    let (a, b) = (network(30, 0.0, 3), noise(30, 4));
    for method in METHODS {
        let (report, x) =
            solve(queue, 1, &a, &b, (method, With::Jacobi), Stop::after(if is_stand_in(queue) { 150 } else { 2000 }))?;
        assert_eq!(
            (report.outcome, report.iterations),
            (Completed, if is_stand_in(queue) { 150 } else { 2000 }),
            "{method:?}"
        );
        assert!(relative_residual(&a, &b, &x) < 1e-12, "{method:?}");
    }
    Ok(())
}

fn single_precision_solves_to_what_it_can_hold(queue: &Queue) -> Outcome {
    // Squares of these overflow an `f32`.
    let a = network(60, 0.0, 5).map(|value| f64::from((value * 1e22) as f32));
    let b: Vec<f32> = product(&a, &noise(60, 6)).into_iter().map(|value| value as f32).collect();
    let widened = |values: &[f32]| values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>();
    let mut matrix = Matrix::new(queue, a.map(|&value| value as f32).view())?;
    for method in METHODS {
        let (mut solver, mut x) = (Solver::new(queue, &mut matrix, method, &mut Jacobi)?, vec![0.0; 60]);
        assert_eq!(solver.solve(&b, &mut x, Stop::at_tolerance(1e-5, 999))?.outcome, Converged, "{method:?}");
        assert!(relative_residual(&a, &widened(&b), &widened(&x)) < 1.1e-5);
        let report = solver.solve(&b, &mut x, Stop::at_tolerance(1e-12, 9999))?;
        assert!(
            report.outcome == oxsolve_solvers::Outcome::Stagnated && report.iterations < 999,
            "{method:?}: {report:?}"
        );
    }
    Ok(())
}

/// `-u'' + shift u` on a ring, with no matrix.
struct Ring {
    shift: Scalar<f64>,
    diagonal: Buffer<f64>,
}

#[kernel]
fn around(y: &mut f64, x: Table<f64>, shift: &Scalar<f64>, at: Index) {
    let (i, n) = (at[0], x.len());
    *y = (2.0 + *shift) * x[i] - x[(i + 1) % n] - x[(i + n - 1) % n];
}

impl Operator<f64> for Ring {
    fn rows(&self) -> usize {
        self.diagonal.len()
    }

    fn apply(&mut self, x: &Buffer<f64>, y: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
        Ok(script.launch(x.len(), around(y, x, &self.shift))?)
    }

    fn diagonal(&self) -> Option<&Buffer<f64>> {
        Some(&self.diagonal)
    }
}

/// Multiplies by the inverse of a matrix that it was given.
struct Exact(Matrix<f64>);

impl Preconditioner<f64> for Exact {
    fn apply(
        &mut self,
        _: &mut dyn Operator<f64>,
        r: &Buffer<f64>,
        z: &mut Buffer<f64>,
        script: &mut Script,
    ) -> Result<()> {
        self.0.apply(r, z, script)
    }
}

fn operators_and_preconditioners_of_your_own_plug_in(queue: &Queue) -> Outcome {
    let (size, stop) = (24, Stop::at_tolerance(1e-12, 99));
    let mut ring = Ring { shift: queue.scalar(0.5)?, diagonal: queue.upload(&vec![2.5; size])? };
    let mut solver = Solver::new(queue, &mut ring, Method::Cg, &mut Chebyshev::default())?;
    let (mut x, mut spike) = (vec![0.0; size], vec![0.0; size]);
    spike[0] = 1.0;
    // The Green's function of a ring falls by this factor a point, both ways round.
    let green = |decay: f64, at: usize| {
        (decay.powi(at as i32) + decay.powi((size - at) as i32))
            / (1.0 - decay.powi(size as i32))
            / (1.0 / decay - decay)
    };
    for decay in [0.5, 0.75] {
        ring.shift.write(decay + 1.0 / decay - 2.0)?;
        assert_eq!(solver.solve(&spike, &mut x, stop)?.outcome, Converged);
        assert!((0..size).all(|at| (x[at] - green(decay, at)).abs() < 1e-10));
    }
    let inverse = from_entries(
        size,
        (0..size * size).map(|at| (at / size, at % size, green(0.75, (at / size).abs_diff(at % size)))),
    );
    let mut solver = Solver::new(queue, &mut ring, Method::Cg, &mut Exact(Matrix::new(queue, inverse.view())?))?;
    assert_eq!(solver.solve(&noise(size, 7), &mut x, stop)?.iterations, 1);
    Ok(())
}

fn a_solver_is_reused_for_new_sides_and_values(queue: &Queue) -> Outcome {
    let (a, stop) = (network(50, 0.0, 8), Stop::at_tolerance(1e-10, 999));
    let stiffer: Host = &a.map(|value| 1e3 * value) + &Host::eye(50);
    for method in METHODS {
        let (mut matrix, mut chebyshev) = (Matrix::new(queue, a.view())?, Chebyshev::default());
        let mut solver = Solver::new(queue, &mut matrix, method, &mut chebyshev)?;
        // An overflow must leave nothing behind.
        let outcome = solver.solve(&[1.0; 50], &mut [f64::MAX; 50], stop)?.outcome;
        assert_eq!(outcome, oxsolve_solvers::Outcome::NotFinite);
        for (seed, a) in (0..).zip([&a, &a, &stiffer]) {
            matrix.set_values(a.view())?;
            chebyshev.refresh()?;
            let (b, mut x) = (noise(50, seed), vec![0.0; 50]);
            let report = solver.solve(&b, &mut x, stop)?;
            assert_eq!((report, x.clone()), solve(queue, 1, a, &b, (method, With::Chebyshev), stop)?, "{method:?}");
            assert_eq!(solver.solve(&b, &mut x, stop)?.iterations, 0, "the guess is the solution");
        }
    }
    Ok(())
}

fn iterating_moves_under_a_kilobyte_a_batch(queue: &Queue) -> Outcome {
    let mut matrix = Matrix::new(queue, poisson::<f64, u32>(&[600], 0..600, 2)?.view())?;
    let mut solver = Solver::new(queue, &mut matrix, Method::Cg, &mut Jacobi)?;
    solver.rhs_mut().write(&noise(600, 9))?;
    let (before, mut batches) = (queue.transfers(), 0);
    let report = solver.run(Stop::after(480), |_| {
        batches += 1;
        Continue(())
    })?;
    let moved = queue.transfers() - before;
    assert_eq!((report.iterations, batches), (480, 5));
    assert!(moved.to_host_bytes + moved.to_device_bytes < 5000, "{moved:?}");
    Ok(())
}

/// On a GPU, rows of a small matrix get the resident kernel, and slices the portable ones.
fn every_layout_takes_the_same_steps(queue: &Queue) -> Outcome {
    let sizes: &[usize] =
        if queue.device().backend == "cuda" { &[2, 257, 5000, 30_000, 60_000, 120_000] } else { &[2, 257] };
    for (&size, with) in sizes.iter().flat_map(|size| [(size, With::Nothing), (size, With::Jacobi)]) {
        let (a, b) = (network(size, 0.0, 15), noise(size, 16));
        let [rows, slices] = [Layout::Rows { lanes: 2 }, Layout::Sliced].map(|layout| -> Result<_> {
            let mut matrix = Matrix::on_ranks(queue, a.view(), Options::default().layout(layout))?;
            let (mut solver, mut history) =
                (Solver::new(queue, &mut matrix, Method::Cg, &mut *with.preconditioner())?, vec![]);
            solver.rhs_mut().write(&b)?;
            let report = solver.run(Stop::at_tolerance(1e-10, 999), |batch| {
                history.extend_from_slice(batch.values);
                Continue(())
            })?;
            assert!(report.outcome == Converged && relative_residual(&a, &b, &solver.solution().to_vec()?) <= 1e-10);
            Ok(history)
        });
        let (rows, slices) = (rows?, slices?);
        assert!(rows.len().abs_diff(slices.len()) <= 2, "{size} {with:?}: {} and {}", rows.len(), slices.len());
        rows.iter().zip(slices).take(20.min(size - 1)).for_each(|(&one, other)| assert_close(one, other, 1e-8));
    }
    Ok(())
}

on_every_backend!(
    every_layout_takes_the_same_steps,
    every_pairing_finds_a_known_solution_on_any_ranks,
    three_modes_take_three_iterations,
    a_fixed_count_is_done_however_small_the_residual_gets,
    single_precision_solves_to_what_it_can_hold,
    operators_and_preconditioners_of_your_own_plug_in,
    a_solver_is_reused_for_new_sides_and_values,
    iterating_moves_under_a_kilobyte_a_batch,
);

#[test]
fn a_solve_allocates_nothing_on_the_device() -> Outcome {
    let device = Deferred::new(1 << 30);
    let (queue, a) = (Queue::new(device.clone()), network(200, 0.0, 10));
    for method in METHODS {
        let (mut matrix, mut chebyshev) = (Matrix::new(&queue, a.view())?, Chebyshev::default());
        let mut solver = Solver::new(&queue, &mut matrix, method, &mut chebyshev)?;
        matrix.set_values(a.map(|value| 2.0 * value).view())?;
        let before = device.tally().allocations;
        chebyshev.refresh()?;
        assert_eq!(solver.solve(&noise(200, 11), &mut [0.0; 200], Stop::at_tolerance(1e-9, 999))?.outcome, Converged);
        assert_eq!(device.tally().allocations, before, "{method:?}");
    }
    Ok(())
}

#[test]
fn the_bits_do_not_depend_on_the_threads() -> Outcome {
    let (a, b, stop) = (network(30_000, 0.0, 12), noise(30_000, 13), Stop::after(35));
    for method in METHODS {
        let on = |queue: Queue| solve(&queue, 1, &a, &b, (method, With::Jacobi), stop);
        assert!(on(Queue::serial())? == on(Queue::cpu(Some(3))?)?, "{method:?}");
    }
    Ok(())
}

#[test]
fn bad_settings_are_refused() -> Outcome {
    let (queue, a) = (Queue::serial(), network(9, 0.0, 14));
    let mut matrix = Matrix::new(&queue, a.view())?;
    for restart in [0, 501, usize::MAX] {
        assert_refused(
            Solver::new(&queue, &mut matrix, Method::Gmres { restart }, &mut Jacobi),
            &["restart", "1 to 500"],
        );
    }
    assert_refused(Solver::new(&queue, &mut matrix, Method::Cg, &mut Chebyshev::new(4)), &["degree", "odd"]);
    assert_refused(Solver::new(&Queue::serial(), &mut matrix, Method::Cg, &mut Jacobi), &["another device"]);
    let (mut solver, stop) = (Solver::new(&queue, &mut matrix, Method::Cg, &mut Jacobi)?, Stop::after(5));
    assert_refused(solver.solve(&[1.0; 8], &mut [0.0; 9], stop), &["b", "9 points", "8 values"]);
    assert_refused(solver.solve(&[f64::NAN; 9], &mut [0.0; 9], stop), &["rhs", "finite"]);
    assert_refused(solver.solve(&[1.0; 9], &mut [0.0; 9], Stop::at_tolerance(f64::NAN, 5)), &["tolerance"]);
    Ok(())
}
