//! A solve that is paused, saved and taken up again.

use super::{METHODS, With, assert_refused, network, noise, relative_residual, share, solve_by};
use crate::carry_on;
use oxsolve_solvers::Outcome::{Cancelled, Converged, LimitReached};
use oxsolve_solvers::sparse::{Criterion, Jacobi, Matrix, Method, Solver};
use oxsolve_solvers::{Queue, Report, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};
use std::ops::ControlFlow::{Break, Continue};

const SIZE: usize = 120;
const TOLERANCE: f64 = 1e-10;
/// The tests of scaled rows pause a solve under the other.
const PLAIN: Criterion = Criterion::Residual;

/// The whole of `x` and then of each of the state's vectors, and its numbers.
#[derive(Default)]
struct Saved(Vec<Vec<f64>>, Vec<f64>);

/// Goes on for some iterations with a new solver.
fn stretch(
    queue: &Queue,
    ranks: usize,
    (method, with): (Method, With),
    saved: &mut Saved,
    iterations: u64,
) -> Result<Report> {
    let (a, b) = (network(SIZE, 0.0, 1), noise(SIZE, 2));
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let mut matrix = share(queue, &a, ranks)?;
        let (rows, mut solver) = (
            matrix.own_rows(),
            Solver::with_criterion(queue, &mut matrix, method, &mut *with.preconditioner(), PLAIN)?,
        );
        solver.rhs_mut().write(&b[rows.clone()])?;
        if let Saved(vectors, numbers) = &*saved
            && !vectors.is_empty()
        {
            solver.solution_mut().write(&vectors[0][rows.clone()])?;
            solver.restore(numbers, |number, mut vector| Ok(vector.write(&vectors[1 + number][rows.clone()])?))?;
        }
        let (report, state) = (solver.run(Stop::at_tolerance(TOLERANCE, iterations), carry_on)?, solver.state()?);
        let vectors = [solver.solution()].into_iter().chain(state.vectors).map(|vector| vector.to_vec());
        Ok((report, Saved(vectors.collect::<Result<_, _>>()?, state.numbers)))
    });
    let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
    let (report, Saved(vectors, numbers)) = &parts[0];
    let whole = |number: usize| parts.iter().flat_map(|(_, part)| part.0[number].clone()).collect();
    *saved = Saved((0..vectors.len()).map(whole).collect(), numbers.clone());
    crate::assert_close(report.value, relative_residual(&a, &b, &saved.0[0]), 1e-2);
    Ok(*report)
}

fn a_restored_solve_has_the_bits_of_an_unbroken_one(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(3);
    let others = [(Method::Cg, With::Chebyshev), (Method::Cg, With::Nothing), (Method::OneSumCg, With::Jacobi)];
    for pairing in METHODS.map(|method| (method, With::Jacobi)).into_iter().chain(others) {
        let unbroken = solve_by(
            PLAIN,
            queue,
            1,
            &network(SIZE, 0.0, 1),
            &noise(SIZE, 2),
            pairing,
            Stop::at_tolerance(TOLERANCE, 999),
        )?;
        let mut saved = Saved::default();
        let mut stretches = [1, 29].into_iter().chain(std::iter::repeat_with(|| random.u64(1..40)));
        let ended = stretches.find_map(|iterations| {
            Some(stretch(queue, 1, pairing, &mut saved, iterations).unwrap())
                .filter(|report| report.outcome != LimitReached)
        });
        assert_eq!((ended.unwrap(), saved.0.remove(0)), unbroken, "{pairing:?}");
    }
    Ok(())
}

fn a_solve_goes_on_with_other_ranks(queue: &Queue) -> Outcome {
    for pairing in METHODS.map(|method| (method, With::Jacobi)) {
        let (unbroken, mut saved) = (stretch(queue, 1, pairing, &mut Saved::default(), 999)?, Saved::default());
        stretch(queue, 3, pairing, &mut saved, 11)?;
        stretch(queue, 1, pairing, &mut saved, 11)?;
        let report = stretch(queue, 2, pairing, &mut saved, 999)?;
        assert_eq!(report.outcome, Converged);
        assert!(report.iterations.abs_diff(unbroken.iterations) <= 4, "{pairing:?}: {report:?}, {unbroken:?}");
    }
    Ok(())
}

fn one_rank_cancels_all_and_progress_misses_no_iteration(queue: &Queue) -> Outcome {
    let a = oxsolve_solvers::sparse::poisson(&[300], 0..300, 2)?;
    let outcomes = on_ranks(2, |ranks| -> Result<()> {
        let (rank, mut matrix) = (ranks.rank(), share(queue, &a, ranks)?);
        let (mut solver, mut seen) = (Solver::new(queue, &mut matrix, Method::Cg, &mut Jacobi)?, vec![]);
        let ends = matrix.own_rows().map(|row| f64::from(row % 299 == 0));
        solver.rhs_mut().write(&ends.collect::<Vec<_>>())?;
        for (cancels, outcome, iterations) in [(rank == 1, Cancelled, 96), (false, Converged, 150)] {
            let report = solver.run(Stop::at_tolerance(1e-9, 999), |batch| {
                seen.extend_from_slice(batch.values);
                assert_eq!(batch.iterations, seen.len() as u64);
                if cancels { Break(()) } else { Continue(()) }
            })?;
            assert_eq!((report.outcome, report.iterations), (outcome, iterations));
        }
        // Each step carries the ends' values one point further in.
        (0..149).for_each(|step| crate::assert_close(seen[step], 1.0 / (step + 2) as f64, 1e-9));
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}

fn new_values_or_one_rank_s_new_side_end_a_paused_cycle(queue: &Queue) -> Outcome {
    let (a, b, stop) = (network(SIZE, 0.0, 1), noise(SIZE, 2), Stop::at_tolerance(TOLERANCE, 150));
    let shifted = &a + &super::Host::eye(SIZE).map(|one| 9.0 * one);
    let outcomes = on_ranks(2, |ranks| -> Result<()> {
        let (rank, mut matrix) = (ranks.rank(), share(queue, &a, ranks)?);
        let mut solver = Solver::new(queue, &mut matrix, Method::Cg, &mut Jacobi)?;
        solver.rhs_mut().write(&b[matrix.own_rows()])?;
        solver.run(Stop::after(10), carry_on)?;
        if rank == 1 {
            solver.rhs_mut().slice(0..1)?.write(&[5.0])?;
        }
        assert_eq!(solver.run(Stop::after(10), carry_on)?.iterations, 10);
        matrix.set_values(shifted.slice_outer(matrix.own_rows()))?;
        let report = solver.run(stop, carry_on)?;
        assert!(report.outcome == Converged && report.iterations < 50, "{report:?}");
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}

on_every_backend!(
    new_values_or_one_rank_s_new_side_end_a_paused_cycle,
    a_restored_solve_has_the_bits_of_an_unbroken_one,
    a_solve_goes_on_with_other_ranks,
    one_rank_cancels_all_and_progress_misses_no_iteration,
);

#[test]
fn the_state_of_another_method_is_refused() -> Outcome {
    let (queue, mut saved) = (Queue::serial(), Saved::default());
    stretch(&queue, 1, (Method::Cg, With::Jacobi), &mut saved, 3)?;
    let mut matrix = Matrix::new(&queue, network(SIZE, 0.0, 1).view())?;
    let mut solver = Solver::new(&queue, &mut matrix, Method::BiCgStab, &mut Jacobi)?;
    assert_refused(solver.restore(&saved.1, |_, _| Ok(())), &["same method"]);
    let mut other = Solver::new(&queue, &mut matrix, Method::Cg, &mut *With::Chebyshev.preconditioner())?;
    assert_refused(other.restore(&saved.1, |_, _| Ok(())), &["preconditioner"]);
    assert_refused(solver.restore(&[], |_, _| Ok(())), &["same method"]);
    Ok(())
}
