//! Algebraic multigrid: its iteration counts, and that it is a symmetric definite map.

use super::problems::{beam, floating_grids};
use super::{Host, assert_refused, from_entries, network, noise, product, relative_residual, share};
use crate::{is_emulated, is_stand_in};
use oxsolve_kernels::Script;
use oxsolve_solvers::Outcome::Converged;
use oxsolve_solvers::comm::OneProcess;
use oxsolve_solvers::sparse::{
    Amg, Criterion, Matrix, Method, Preconditioner, Solver, Unknowns, files::read_matrix, poisson,
};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks, public_data};
use std::sync::Arc;

/// The iterations to a plain residual of 1e-8. With `modes`, each node has three unknowns.
fn iterations(queue: &Queue, ranks: usize, a: &Host, b: &[f64], method: Method, modes: &[Vec<f64>]) -> Result<u64> {
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let mut matrix = share(queue, a, ranks)?;
        let (rows, mut unknowns) = (matrix.own_rows(), Unknowns::default());
        if !modes.is_empty() {
            unknowns =
                unknowns.block_size(3).near_nullspace(modes.iter().map(|mode| mode[rows.clone()].into()).collect());
        }
        let (mut amg, mut x) = (Amg::new(&matrix, a.slice_outer(rows.clone()), unknowns)?, vec![0.0; rows.len()]);
        let report = Solver::with_criterion(queue, &mut matrix, method, &mut amg, Criterion::Residual)?.solve(
            &b[rows],
            &mut x,
            Stop::at_tolerance(1e-8, 999),
        )?;
        Ok((report, x))
    });
    let (reports, x): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_>>()?;
    assert!(reports[0].outcome == Converged && relative_residual(a, b, &x.concat()) <= 1e-8, "{reports:?}");
    Ok(reports[0].iterations)
}

fn for_ones(queue: &Queue, ranks: usize, a: &Host) -> Result<u64> {
    iterations(queue, ranks, a, &product(a, &vec![1.0; a.rows()]), Method::Cg, &[])
}

fn poisson_takes_few_iterations_on_any_ranks(queue: &Queue) -> Outcome {
    let n = if matches!(queue.device().backend, "cpu" | "cuda") { 128 } else { 18 };
    let a = poisson(&[n; 3], 0..n * n * n, 2)?;
    let [alone, shared] = [for_ones(queue, 1, &a)?, for_ones(queue, 4, &a)?];
    println!("{n}: {alone} iterations, and {shared} on four ranks");
    assert!(alone <= 20 && shared <= alone + 3);
    Ok(())
}

fn real_matrices_take_at_most_twice_the_reference_iterations_and_ten(queue: &Queue) -> Outcome {
    let Some(folder) = public_data("matrices").filter(|_| !is_stand_in(queue)) else { return Ok(()) };
    let table = std::fs::read_to_string(folder.join("reference.csv"))?;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split(',').collect()).collect();
    let column = rows[0].iter().position(|&name| name == "amg_iters").unwrap();
    for row in rows.iter().filter(|row| row[1] == "SPD" && row[0] != "nos7.mtx") {
        let (a, expected) = (read_matrix(folder.join(row[0]), 2)?, row[column].parse::<u64>()?);
        let found = [for_ones(queue, 1, &a)?, for_ones(queue, 3, &a)?];
        println!("{}: {found:?}, against {expected}", row[0]);
        assert!(found.iter().all(|&found| found <= 2 * expected + 10));
    }
    Ok(())
}

fn rigid_body_modes_keep_elasticity_flat(queue: &Queue) -> Outcome {
    if !matches!(queue.device().backend, "cpu" | "cuda") {
        return Ok(());
    }
    let bend = |(a, modes): &(Host, Vec<Vec<f64>>), ranks, count| {
        iterations(queue, ranks, a, &modes[0], Method::Cg, &modes[..count])
    };
    let (small, large) = (beam(8, true), beam(16, true));
    let [few, many, shared, translated] =
        [bend(&small, 1, 6)?, bend(&large, 1, 6)?, bend(&large, 4, 6)?, bend(&large, 1, 3)?];
    println!("{few} iterations, then {many}; {shared} on four ranks, and {translated} with translations alone");
    assert!(2 * many < 3 * few && 2 * shared < 3 * many && many < translated);
    Ok(())
}

fn floating_bodies_take_few_iterations(queue: &Queue) -> Outcome {
    let cases: [(usize, &[usize]); 5] =
        [(1, &[21, 21]), (1, &[150, 150]), (1, &[24, 24, 24]), (3, &[30, 30]), (900, &[3])];
    let is_real = matches!(queue.device().backend, "cpu" | "cuda");
    for ((copies, shape), ranks) in
        cases.into_iter().take(if is_real { 5 } else { 1 }).flat_map(|case| [(case, 1), (case, 4)])
    {
        let (a, points) = (floating_grids(copies, shape), shape.iter().product());
        let mut b = noise(a.rows(), 4);
        for body in b.chunks_mut(points) {
            let mean = body.iter().sum::<f64>() / points as f64;
            body.iter_mut().for_each(|value| *value -= mean);
        }
        let count = iterations(queue, ranks, &a, &b, Method::Cg, &[])?;
        assert!(count <= 20, "{copies} of {shape:?} on {ranks}: {count}");
    }
    if is_real {
        let (a, modes) = beam(10, false);
        assert!(iterations(queue, 1, &a, &product(&a, &noise(a.rows(), 5)), Method::Cg, &modes)? <= 25);
    }
    Ok(())
}

fn awkward_matrices_are_solved(queue: &Queue) -> Outcome {
    let n = if is_emulated(queue) { 500 } else { 3000 };
    let ring = |node: usize| [(node, node, 2.0), (node, (node + 1) % n, -1.0), ((node + 1) % n, node, -1.0)];
    let hub = |node: usize| [(node, node, 1.01), (0, 0, 1.0), (0, node, -1.0), (node, 0, -1.0)];
    let cases = [
        ("singular", from_entries(n, (0..n).flat_map(ring)), Method::Cg),
        ("negative", network(3 * n, 0.0, 1).map(|value| -1e-30 * value), Method::Cg),
        ("diagonal", from_entries(2 * n, (0..2 * n).map(|row| (row, row, 1.0 + row as f64))), Method::Cg),
        ("star", from_entries(2 * n, (1..2 * n).flat_map(hub)), Method::Cg),
        ("tiny", network(2, 0.0, 2), Method::Cg),
        ("unsymmetric", network(2 * n, 0.2, 3), Method::Gmres { restart: 30 }),
    ];
    for ((name, a, method), ranks) in cases.iter().flat_map(|case| [(case, 1), (case, 3)]) {
        let count = iterations(queue, ranks, a, &product(a, &noise(a.rows(), 4)), *method, &[])?;
        println!("{name} on {ranks}: {count}");
        assert!(count <= 40, "{name} on {ranks}");
    }
    Ok(())
}

#[test]
fn the_cycle_is_symmetric_and_definite_and_the_same_for_any_threads() -> Outcome {
    for seed in 0..4 {
        let a = network(5000 + 999 * seed as usize, 0.0, seed);
        let cycle = |queue: Queue, r: &[f64]| -> Result<Vec<f64>> {
            let (mut matrix, mut script) = (Matrix::new(&queue, a.view())?, Script::new(&queue, Arc::new(OneProcess)));
            let (mut amg, mut z) = (Amg::new(&matrix, a.view(), Unknowns::default())?, queue.zeros(r.len())?);
            assert!(amg.levels().len() > 2);
            amg.apply(&mut matrix, &queue.upload(r)?, &mut z, &mut script)?;
            script.compile()?.run()?;
            Ok(z.to_vec()?)
        };
        let (u, v) = (noise(a.rows(), 10 + seed), noise(a.rows(), 20 + seed));
        let (of_u, of_v) = (cycle(Queue::serial(), &u)?, cycle(Queue::serial(), &v)?);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        assert!((dot(&u, &of_v) - dot(&v, &of_u)).abs() < 1e-12 * dot(&u, &of_u));
        assert!(of_u == cycle(Queue::cpu(Some(5))?, &u)?);
    }
    Ok(())
}

#[test]
fn what_does_not_suit_the_matrix_is_refused() -> Outcome {
    let (a, queue, plain) = (network(10, 0.0, 1), Queue::serial(), Unknowns::default);
    let build = |a: &Host, rows: &Host, unknowns| Amg::new(&Matrix::new(&queue, a.view())?, rows.view(), unknowns);
    assert_refused(build(&a, &a, plain().block_size(3)), &["block_size", "divisor of the 10 rows"]);
    assert_refused(build(&a, &a, plain().near_nullspace(vec![vec![1.0; 9]])), &["near_nullspace", "9 rows"]);
    assert_refused(build(&a, &a, plain().near_nullspace(vec![vec![1.0; 10], vec![0.0; 10]])), &["vector 2 is zero"]);
    assert_refused(build(&a, &a, plain().near_nullspace(vec![vec![f64::NAN; 10]])), &["not finite"]);
    assert_refused(build(&a, &network(10, 0.0, 2), plain()), &["entries are not where"]);
    let swap = from_entries(2, [(0, 1, 1.0), (1, 0, 1.0)]);
    assert_refused(build(&swap, &swap, plain()), &["row 1 has a zero"]);
    let mut other = Matrix::new(&queue, swap.view())?;
    assert_refused(Solver::new(&queue, &mut other, Method::Cg, &mut build(&a, &a, plain())?), &["for 10 rows, not 2"]);
    Ok(())
}

on_every_backend!(
    poisson_takes_few_iterations_on_any_ranks,
    real_matrices_take_at_most_twice_the_reference_iterations_and_ten,
    rigid_body_modes_keep_elasticity_flat,
    floating_bodies_take_few_iterations,
    awkward_matrices_are_solved,
);
