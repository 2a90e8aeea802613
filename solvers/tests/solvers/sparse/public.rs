//! Real matrices, against SciPy's counts in `reference.csv`.

use super::{Host, METHODS, With, product, relative_residual, solve, solve_by};
use crate::is_stand_in;
use oxsolve_solvers::Outcome::{Converged, Stagnated};
use oxsolve_solvers::sparse::{Criterion, Method, files::read_matrix};
use oxsolve_solvers::{Queue, Stop};
use oxsolve_testkit::{Outcome, on_every_backend, public_data};
use std::ops::RangeInclusive;
use std::path::Path;

fn system(folder: &Path, name: &str) -> oxsolve_solvers::Result<(Host, Vec<f64>)> {
    let a = read_matrix(folder.join(name), 2)?;
    let b = product(&a, &vec![1.0; a.rows()]);
    Ok((a, b))
}

fn rank_counts(queue: &Queue) -> RangeInclusive<usize> {
    if is_stand_in(queue) { 1..=1 } else { 1..=4 }
}

fn jacobi_cg_takes_the_reference_iterations(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("matrices") else { return Ok(()) };
    let table = std::fs::read_to_string(folder.join("reference.csv"))?;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split(',').collect()).collect();
    let column = rows[0].iter().position(|&name| name == "jacobi_iters").unwrap();
    let definite: Vec<_> = rows.iter().filter(|row| row[1] == "SPD" && row[0] != "nos7.mtx").collect();
    assert_eq!(definite.len(), 15);
    for row in definite {
        let ((a, b), expected) = (system(&folder, row[0])?, row[column].parse::<u64>()?);
        for ranks in rank_counts(queue).filter(|_| !is_stand_in(queue) || a.nnz() < 3000) {
            let stop = Stop::at_tolerance(1e-8, 100_000);
            let (report, x) = solve_by(Criterion::Residual, queue, ranks, &a, &b, (Method::Cg, With::Jacobi), stop)?;
            println!("{} on {ranks}: {} iterations, against {expected}", row[0], report.iterations);
            assert!(report.outcome == Converged && relative_residual(&a, &b, &x) <= 1e-8, "{report:?}");
            assert!(report.iterations.abs_diff(expected) <= (expected / 20).max(3));
        }
    }
    Ok(())
}

fn nos7_stagnates_promptly(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("matrices") else { return Ok(()) };
    let (a, b) = system(&folder, "nos7.mtx")?;
    let mut counts = vec![];
    for ranks in rank_counts(queue) {
        let (report, x) = solve(queue, ranks, &a, &b, (Method::Cg, With::Jacobi), Stop::at_tolerance(1e-10, 100_000))?;
        assert!(report.outcome == Stagnated && relative_residual(&a, &b, &x) < 1e-7, "on {ranks}: {report:?}");
        counts.push(report.iterations);
    }
    // Which restart sets the last record is up to rounding, and each takes about 50 iterations.
    assert!(counts.iter().sum::<u64>() < 500 * counts.len() as u64, "{counts:?}");
    Ok(())
}

/// It is symmetric only to the few digits of its largest entries.
#[test]
fn cg_takes_a_finite_element_matrix_as_it_was_written() -> Outcome {
    let Some(folder) = public_data("matrices") else { return Ok(()) };
    let (a, b) = system(&folder, "fidap007.mtx.gz")?;
    let stop = Stop::at_tolerance(1e-8, 9999);
    let (report, _) = solve_by(Criterion::Residual, &Queue::serial(), 1, &a, &b, (Method::Cg, With::Jacobi), stop)?;
    assert_eq!(report.outcome, Converged);
    Ok(())
}

fn reservoirs_solve_by_both_other_methods(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("matrices").filter(|_| !is_stand_in(queue)) else { return Ok(()) };
    for name in ["orsirr_1.mtx", "sherman5.mtx.gz"] {
        let (a, b) = system(&folder, name)?;
        for (&method, ranks) in
            METHODS[1..].iter().flat_map(|method| rank_counts(queue).map(move |ranks| (method, ranks)))
        {
            let (report, x) = solve(queue, ranks, &a, &b, (method, With::Jacobi), Stop::at_tolerance(1e-8, 1000))?;
            println!("{name} by {method:?} on {ranks}: {report:?}");
            assert!(report.outcome == Converged && relative_residual(&a, &b, &x) <= 1e-8);
        }
    }
    Ok(())
}

on_every_backend!(
    jacobi_cg_takes_the_reference_iterations,
    nos7_stagnates_promptly,
    reservoirs_solve_by_both_other_methods
);
