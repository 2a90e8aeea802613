//! Systems that tempt a solver to claim what it has not done.

use super::{
    Host, METHODS, With, assert_refused, from_entries, network, noise, norm, product, relative_residual, solve,
};
use crate::is_stand_in;
use oxsolve_solvers::Outcome::{
    Breakdown, Completed, Converged, Diverged, LimitReached, NotPositiveDefinite, Stagnated,
};
use oxsolve_solvers::sparse::{Jacobi, Matrix, Method, Solver};
use oxsolve_solvers::{Queue, Stop};
use oxsolve_testkit::{Outcome, on_every_backend};

const USUAL: f64 = 1e-8;

fn stop() -> Stop {
    Stop::at_tolerance(USUAL, 100_000)
}

fn dense<const N: usize>(rows: [[f64; N]; N]) -> Host {
    from_entries(N, (0..N * N).map(|at| (at / N, at % N, rows[at / N][at % N])).filter(|entry| entry.2 != 0.0))
}

fn k() -> Host {
    dense([[4.0, -1.0, 0.0], [-1.0, 5.0, -2.0], [0.0, -2.0, 6.0]])
}

/// Every method, without a preconditioner and with Jacobi's, on one rank and on more ranks than some have rows.
fn cases() -> impl Iterator<Item = ((Method, With), usize)> {
    let pairings = METHODS.into_iter().flat_map(|method| [(method, With::Nothing), (method, With::Jacobi)]);
    pairings.flat_map(|pairing| [(pairing, 1), (pairing, 4)])
}

fn assert_near(x: &[f64], expected: &[f64]) {
    assert!(
        norm(x.iter().zip(expected).map(|(x, expected)| x - expected)) <= 1e-7 * norm(expected.iter().copied()),
        "{x:?}"
    );
}

fn zero_and_exact_steps_divide_nothing_by_zero(queue: &Queue) -> Outcome {
    for (pairing, ranks) in cases() {
        let (report, x) = solve(queue, ranks, &k(), &[0.0; 3], pairing, stop())?;
        assert_eq!((report.outcome, report.iterations, report.value, x), (Converged, 0, 0.0, vec![0.0; 3]));
        for (stop, outcome) in [(stop(), Converged), (Stop::after(50), Completed)] {
            let (report, x) = solve(queue, ranks, &Host::eye(4).map(|one| 2.0 * one), &[2.0; 4], pairing, stop)?;
            assert_eq!((report.outcome, report.iterations, x), (outcome, 1, vec![1.0; 4]), "{pairing:?}");
        }
    }
    Ok(())
}

fn the_sign_and_the_scale_of_a_system_do_not_matter(queue: &Queue) -> Outcome {
    for (pairing, ranks) in cases() {
        for (of_a, of_b) in [(-1.0, 1.0), (1.0, 1e-200), (1.0, 1e200), (1e100, 1e-150), (-1e-100, 1e150)] {
            let (a, b) = (k().map(|value| value * of_a), [2.0, 3.0, 14.0].map(|value| value * of_b));
            let (report, x) = solve(queue, ranks, &a, &b, pairing, stop())?;
            assert_eq!((report.outcome, report.iterations), (Converged, 3), "{pairing:?} {of_a:e} {of_b:e}");
            assert_near(&x, &[1.0, 2.0, 3.0].map(|value| value * of_b / of_a));
        }
    }
    Ok(())
}

fn an_indefinite_matrix_stops_cg_and_not_gmres(queue: &Queue) -> Outcome {
    let shifted = &network(40, 0.0, 1) + &Host::eye(40).map(|_| -0.3);
    for (a, b) in [(dense([[3.0, 0.0], [0.0, -3.0]]), vec![3.0, -3.0]), (shifted, noise(40, 2))] {
        for (with, ranks) in [(With::Nothing, 1), (With::Jacobi, 1), (With::Jacobi, 3)] {
            let (report, x) = solve(queue, ranks, &a, &b, (Method::Cg, with), stop())?;
            assert_eq!(report.outcome, NotPositiveDefinite);
            crate::assert_close(report.value, relative_residual(&a, &b, &x), 1e-9);
            assert_eq!(
                solve(queue, ranks, &a, &b, (Method::Gmres { restart: 40 }, with), stop())?.0.outcome,
                Converged
            );
        }
    }
    Ok(())
}

fn a_singular_system_is_solved_only_if_it_is_consistent(queue: &Queue) -> Outcome {
    let neumann = dense([[1.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 1.0]]);
    let size = if is_stand_in(queue) { 12 } else { 300 };
    let floating = &network(size, 0.0, 3) + &Host::eye(size).map(|_| -0.05);
    for (pairing, ranks) in cases() {
        let (report, x) = solve(queue, ranks, &neumann, &[1.0, 0.0, -1.0], pairing, stop())?;
        assert_eq!(report.outcome, Converged);
        assert_near(&[x[0] - x[1], x[2] - x[1]], &[1.0, -1.0]);
        let b = product(&floating, &noise(size, 4));
        assert_eq!(solve(queue, ranks, &floating, &b, pairing, stop())?.0.outcome, Converged, "{pairing:?}");

        for (a, b) in [(&neumann, vec![2.0, 3.0, 14.0]), (&floating, b.iter().map(|b| b + 0.1).collect())] {
            let (report, x) = solve(queue, ranks, a, &b, pairing, stop())?;
            let is_stated = [NotPositiveDefinite, Breakdown, Diverged, Stagnated].contains(&report.outcome);
            assert!(is_stated && report.iterations < 10_000, "{pairing:?} on {ranks}: {report:?}");
            assert!(report.value.is_finite() && x.iter().all(|value| value.is_finite()));
        }
    }
    Ok(())
}

fn a_recurrence_that_drifts_is_not_believed(queue: &Queue) -> Outcome {
    let big = 1e12;
    let a = dense([
        [1.0, -1.0, 0.0, 0.0],
        [-1.0, big + 1.0, -big, 0.0],
        [0.0, -big, big + 1.0, -1.0],
        [0.0, 0.0, -1.0, 2.0],
    ]);
    let b = [0.1, 0.2, 0.3, 0.7];
    for (pairing, ranks) in cases() {
        let (report, x) = solve(queue, ranks, &a, &b, pairing, Stop::at_tolerance(USUAL, 300))?;
        if pairing.0 == Method::BiCgStab && report.outcome == LimitReached {
            // It can wander for ever.
            assert!(report.value > USUAL && relative_residual(&a, &b, &x) > USUAL);
            continue;
        }
        assert!(report.outcome == Stagnated && report.iterations < 300, "{pairing:?} on {ranks}: {report:?}");
        assert!(report.value > USUAL && report.value < 1e-2 && relative_residual(&a, &b, &x) < 1e-2);
    }
    Ok(())
}

fn a_far_guess_is_recovered_from_by_starting_again(queue: &Queue) -> Outcome {
    let (a, b) = (network(30, 0.0, 5), noise(30, 6));
    let mut matrix = Matrix::new(queue, a.view())?;
    for method in METHODS {
        let mut solver = Solver::new(queue, &mut matrix, method, &mut *With::Jacobi.preconditioner())?;
        // Its rounding alone leaves a residual far above the tolerance.
        let mut x: Vec<_> = noise(30, 7).iter().map(|value| 1e20 * value).collect();
        assert_eq!(solver.solve(&b, &mut x, stop())?.outcome, Converged, "{method:?}");
        assert!(relative_residual(&a, &b, &x) <= USUAL);
    }
    Ok(())
}

fn breakdown_and_the_limit_are_named(queue: &Queue) -> Outcome {
    let (turn, b) = (dense([[0.0, -1.0], [1.0, 0.0]]), [1.0, 2.0]);
    let outcome =
        |method| solve(queue, 1, &turn, &b, (method, With::Nothing), stop()).map(|(report, _)| report.outcome);
    assert_eq!(outcome(Method::BiCgStab)?, Breakdown);
    assert_eq!(outcome(Method::Gmres { restart: 1 })?, Stagnated);
    assert_eq!(outcome(Method::Gmres { restart: 2 })?, Converged);
    for (pairing, ranks) in cases() {
        let (report, x) = solve(queue, ranks, &k(), &[2.0, 3.0, 14.0], pairing, Stop::at_tolerance(USUAL, 1))?;
        assert_eq!((report.outcome, report.iterations), (LimitReached, 1));
        assert!(report.value < 0.9);
        crate::assert_close(report.value, relative_residual(&k(), &[2.0, 3.0, 14.0], &x), 1e-12);
    }
    Ok(())
}

fn unfit_matrices_are_refused_by_entry(queue: &Queue) -> Outcome {
    let skewed = |by: f64| &k() + &from_entries(3, [(2, 1, 6.0 * by)]);
    for ranks in [1, 3] {
        let run = |a: &Host, pairing| solve(queue, ranks, a, &vec![1.0; a.rows()], pairing, stop());
        for with in [With::Jacobi, With::Chebyshev] {
            assert_refused(run(&dense([[2.0, 1.0], [1.0, 0.0]]), (Method::BiCgStab, with)), &["row 2", "diagonal"]);
        }
        assert_refused(
            run(&skewed(2e-5), (Method::Cg, With::Jacobi)),
            &["not symmetric", "(2, 3)", "bicgstab", "gmres"],
        );
        assert_eq!(run(&skewed(9e-6), (Method::Cg, With::Jacobi))?.0.outcome, Converged);
    }
    Ok(())
}

/// Rounding gives the residual a part outside the range, on which CG then runs away.
fn overshooting_a_singular_system_keeps_its_solution(queue: &Queue) -> Outcome {
    let size = if is_stand_in(queue) { 30 } else { 300 };
    let floating = &network(size, 0.0, 8) + &Host::eye(size).map(|_| -0.05);
    let b = product(&floating, &noise(size, 9));
    let nearly: Vec<_> = b.iter().map(|b| b + 1e-9).collect();
    for with in [With::Nothing, With::Jacobi] {
        for (b, stop, outcome, most) in [
            (&b, Stop::after(10 * size as u64), Completed, 1e-13),
            (&b, Stop::at_tolerance(1e-18, 100_000), Stagnated, 1e-13),
            (&nearly, Stop::at_tolerance(1e-12, 100_000), Stagnated, 1e-7),
        ] {
            let (report, x) = solve(queue, 1, &floating, b, (Method::Cg, with), stop)?;
            assert!(
                report.outcome == outcome && relative_residual(&floating, b, &x) < most,
                "{with:?} {stop:?}: {report:?}"
            );
        }
    }
    Ok(())
}

fn single_precision_does_not_round_its_residual_away(queue: &Queue) -> Outcome {
    let a = dense([[1.0001_f32.into(), -1.0], [-1.0, 1.0001_f32.into()]]);
    let (mut matrix, mut x) = (Matrix::new(queue, a.map(|&value| value as f32).view())?, [0.0; 2]);
    let report = Solver::new(queue, &mut matrix, Method::Cg, &mut Jacobi)?.solve(
        &[1.0; 2],
        &mut x,
        Stop::at_tolerance(1e-10, 99),
    )?;
    assert_eq!(report.outcome, Stagnated);
    crate::assert_close(report.value, relative_residual(&a, &[1.0; 2], &x.map(f64::from)), 1e-6);
    Ok(())
}

on_every_backend!(
    overshooting_a_singular_system_keeps_its_solution,
    single_precision_does_not_round_its_residual_away,
    zero_and_exact_steps_divide_nothing_by_zero,
    the_sign_and_the_scale_of_a_system_do_not_matter,
    an_indefinite_matrix_stops_cg_and_not_gmres,
    a_singular_system_is_solved_only_if_it_is_consistent,
    a_recurrence_that_drifts_is_not_believed,
    a_far_guess_is_recovered_from_by_starting_again,
    breakdown_and_the_limit_are_named,
    unfit_matrices_are_refused_by_entry,
);

#[test]
fn any_small_system_ends_with_a_true_verdict() -> Outcome {
    let queue = Queue::serial();
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (size, method) = (random.usize(1..7), random.choice(METHODS).unwrap());
        let mut entries = vec![];
        for _ in 0..random.usize(..3 * size) {
            let (row, column, value) = (random.usize(..size), random.usize(..size), f64::from(random.i32(-3..4)));
            entries.extend([(row, column, value), (column, row, if method == Method::Cg { value } else { 0.0 })]);
        }
        let (a, b): (_, Vec<f64>) =
            (from_entries(size, entries), (0..size).map(|_| random.i32(-2..3).into()).collect());
        let pairing = (method, random.choice(With::ALL).unwrap());
        match solve(&queue, 1, &a, &b, pairing, Stop::at_tolerance(USUAL, 2000)) {
            Err(error) => assert!(error.to_string().contains("diagonal"), "seed {seed}: {error}"),
            // Whole numbers this small have no large solution, and a huge `x` can round its residual away.
            Ok((report, x)) if report.outcome == Converged && report.iterations > 0 => {
                assert!(relative_residual(&a, &b, &x) <= USUAL && norm(x) < 1e9, "seed {seed}: {pairing:?} {report:?}")
            }
            Ok((report, _)) => assert!(report.outcome != Converged || norm(b) == 0.0, "seed {seed}"),
        }
    }
    Ok(())
}
