//! Systems that are singular, or nearly so.

use super::problems::{floating_grids, square};
use super::systems::{error, named, solve};
use super::{Host, assert_refused, from_entries, noise, product};
use oxsolve_solvers::Outcome::{Converged, NotPositiveDefinite};
use oxsolve_solvers::Queue;
use oxsolve_solvers::sparse::Preconditioning::{self as With, Amg};
use oxsolve_solvers::sparse::{self, Method, Settings, Singularity, System};
use oxsolve_testkit::{Outcome, on_every_backend};

fn entries(a: &Host) -> impl Iterator<Item = (usize, usize, f64)> {
    a.iter().map(|(&value, (row, column))| (row as usize, column as usize, value))
}

fn centred(mut x: Vec<f64>) -> Vec<f64> {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter_mut().for_each(|value| *value -= mean);
    x
}

fn a_floating_body_gets_its_least_squares_solution(queue: &Queue) -> Outcome {
    let (a, right) = (floating_grids(1, &[17, 19]), centred(noise(17 * 19, 3)));
    let off_by = |amount: f64| Vec::from_iter(product(&a, &right).iter().map(|value| value + amount));
    for (ranks, settings) in [(1, Settings::default()), (3, Settings::default()), (2, named(Method::Cg, Amg))] {
        let (verdict, x) = solve(queue, ranks, &a, &off_by(1e-4), &settings)?;
        assert!(verdict.report.outcome == Converged && error(&x, &right) < 1e-6, "{verdict:?}");
        assert!(matches!(verdict.singularity, Some(Singularity::Constant(share)) if share > 1e-5));
        let (verdict, _) = solve(queue, ranks, &a, &off_by(1.0), &settings)?;
        assert_eq!(verdict.report.outcome, NotPositiveDefinite);
        assert!(matches!(verdict.singularity, Some(Singularity::Unbalanced(_))));
    }
    Ok(())
}

#[test]
fn a_singular_matrix_gives_no_wrong_answer() -> Outcome {
    let (queue, unused) = (Queue::serial(), from_entries(3, [(0, 0, 2.0), (2, 2, 4.0)]));
    assert_eq!(sparse::solve(&queue, unused.view(), &[2.0, 0.0, 2.0])?, [1.0, 0.0, 0.5]);
    let (verdict, _) = solve(&queue, 2, &unused, &[2.0, 1.0, 2.0], &Settings::default())?;
    assert_eq!(verdict.singularity, Some(Singularity::EmptyRow(1)));
    // The second unknown is used, but has no equation.
    let unheld = from_entries(3, [(0, 0, 2.0), (0, 1, 1.0), (2, 1, 1.0), (2, 2, 4.0)]);
    for settings in
        [Settings::default(), named(Method::Gmres { restart: 30 }, With::None), Settings::default().tolerance(1e-6)]
    {
        let (verdict, _) = solve(&queue, 1, &unheld, &[3.0, 0.0, 5.0], &settings)?;
        assert_eq!((verdict.singularity, verdict.estimate), (Some(Singularity::Other), 1.0));
    }
    let twice = from_entries(2, [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 3.0), (1, 1, 6.0)]);
    assert_refused(sparse::solve(&queue, twice.view(), &[1.0, 1.0]), &["singular", "boundary conditions"]);
    Ok(())
}

#[test]
fn a_lone_source_is_out_of_balance_on_any_mesh() -> Outcome {
    let (a, mut b) = (floating_grids(1, &[120, 120]), vec![0.0; 120 * 120]);
    b[77] = 1.0;
    assert_eq!(
        solve(&Queue::serial(), 2, &a, &b, &Settings::default())?.0.singularity,
        Some(Singularity::Unbalanced(1.0))
    );
    b[999] = -0.999;
    assert_refused(sparse::solve(&Queue::serial(), a.view(), &b), &["out of balance", "least-squares"]);
    Ok(())
}

#[test]
fn a_large_constant_in_the_guess_costs_no_digits() -> Outcome {
    let (a, right) = (floating_grids(1, &[30, 30]), centred(noise(900, 1)));
    let (mut system, mut x) = (System::<f64>::new(&Queue::serial(), a.view(), Settings::default())?, [1e9; 900]);
    assert!(system.solve(&product(&a, &right), &mut x)?.outcome == Converged && error(&x, &right) < 1e-12);
    Ok(())
}

#[test]
fn a_constant_is_found_without_symmetry_and_behind_noise() -> Outcome {
    let (grid, right) = (floating_grids(1, &[20, 20]), centred(noise(400, 4)));
    let weighted =
        from_entries(400, entries(&grid).map(|(row, column, value)| (row, column, (1 + row % 2) as f64 * value)));
    // Two pressures on one velocity, and a velocity that only noise couples to them.
    let couplings = [(0, 2, 1.0), (0, 3, -1.0), (1, 2, 1e-17)].into_iter().flat_map(|(i, j, b)| [(i, j, b), (j, i, b)]);
    let flow = from_entries(4, couplings.chain([(0, 0, 2.0), (1, 1, 2.0)]));
    for (a, right) in [(weighted, right), (flow, vec![1.0, 2.0, 3.0, -3.0])] {
        let (verdict, x) = solve(&Queue::serial(), 2, &a, &product(&a, &right), &Settings::default())?;
        assert!(verdict.report.outcome == Converged && error(&x, &right) < 1e-9, "{verdict:?}");
        assert!(matches!(verdict.singularity, Some(Singularity::Constant(_))));
    }
    Ok(())
}

#[test]
fn a_small_shift_decides_the_constant() -> Outcome {
    let (grid, shift) = (floating_grids(1, &[40, 40]), 2_f64.powi(-42));
    let a = from_entries(1600, entries(&grid).chain((0..1600).map(|row| (row, row, shift))));
    let (verdict, x) = solve(&Queue::serial(), 1, &a, &[shift; 1600], &Settings::default())?;
    assert!(verdict.singularity.is_none() && error(&x, &[1.0; 1600]) < 1e-3, "{verdict:?}");
    Ok(())
}

/// The residual of the pair is below 10⁻¹⁴ however wrong it is.
#[test]
fn two_nearly_equal_rows_among_many_are_seen() -> Outcome {
    let (grid, first) = (square(330, -0.5, 0.0), 330 * 330);
    for gap in [3e-12, -1e-7] {
        let pair =
            [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 2.0), (1, 1, 4.0 + gap)].map(|(i, j, a)| (first + i, first + j, a));
        let (a, right) =
            (from_entries(first + 2, entries(&grid).chain(pair)), [noise(first, 1), vec![1.0, -0.5]].concat());
        let (verdict, x) = solve(&Queue::cpu(Some(2))?, 1, &a, &product(&a, &right), &Settings::default())?;
        assert!(error(&x, &right) < 1e-3 && error(&x, &right) <= 100.0 * verdict.estimate, "{verdict:?}");
    }
    Ok(())
}

/// Rounding alone decides the island's level, and a test's one sample of that can be small by chance.
#[test]
fn the_estimate_covers_a_barely_held_island() -> Outcome {
    let island = floating_grids(1, &[3, 3]);
    for side in 20..140 {
        let (grid, first) = (square(side, -0.5, 0.0), side * side);
        let held = entries(&island).chain((0..9).map(|row| (row, row, 1e-12)));
        let a = from_entries(first + 9, entries(&grid).chain(held.map(|(i, j, a)| (first + i, first + j, a))));
        let right = [noise(first, 1), vec![1.0; 9]].concat();
        let (verdict, x) = solve(&Queue::serial(), 1, &a, &product(&a, &right), &named(Method::Cg, Amg))?;
        assert!(error(&x, &right) <= 100.0 * verdict.estimate, "{side}: {verdict:?}");
    }
    Ok(())
}

on_every_backend!(a_floating_body_gets_its_least_squares_solution);
