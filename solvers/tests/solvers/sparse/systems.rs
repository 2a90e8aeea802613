//! Systems that choose their own solver. Each `b` is made from a known `x`.

use super::problems::{beam, shuffled, square, stokes, with_unit_rows};
use super::{Host, assert_refused, from_entries, noise, product};
use crate::{carry_on, is_emulated, is_stand_in};
use oxsolve_solvers::Outcome::{Converged, LimitReached};
use oxsolve_solvers::sparse::Preconditioning::{self as With, Amg, Block, Ilu, Jacobi};
use oxsolve_solvers::sparse::{Decision, Method, Settings, Singularity, System, Unknowns};
use oxsolve_solvers::sparse::{files::read_matrix, split_rows};
use oxsolve_solvers::{Queue, Report, Result};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks, public_data};

const GMRES: Method = Method::Gmres { restart: 30 };

#[derive(Debug)]
pub struct Verdict {
    pub report: Report,
    pub estimate: f64,
    pub decision: Decision,
    pub singularity: Option<Singularity>,
}

pub fn solve(queue: &Queue, ranks: usize, a: &Host, b: &[f64], settings: &Settings) -> Result<(Verdict, Vec<f64>)> {
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let rows = split_rows(a.view(), ranks.size())[ranks.rank()].clone();
        let mut system = System::new(queue, a.slice_outer(rows.clone()), settings.clone().on_ranks(ranks))?;
        let mut x = vec![0.0; rows.len()];
        let (report, estimate) = (system.solve(&b[rows], &mut x)?, system.error_estimate()?);
        let (decision, singularity) = (system.decision().clone(), system.findings().singularity);
        Ok((Verdict { report, estimate, decision, singularity }, x))
    });
    let (mut verdicts, x): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_>>()?;
    assert!(verdicts.iter().all(|verdict| format!("{verdict:?}") == format!("{:?}", verdicts[0])), "{verdicts:?}");
    Ok((verdicts.remove(0), x.concat()))
}

/// As a share of the largest element.
pub fn error(x: &[f64], right: &[f64]) -> f64 {
    let largest = |values: &mut dyn Iterator<Item = f64>| values.map(f64::abs).max_by(f64::total_cmp).unwrap();
    largest(&mut x.iter().zip(right).map(|(x, right)| x - right)) / largest(&mut right.iter().copied())
}

/// The smooth part of its `x` hides behind the rough one in the residual.
#[track_caller]
pub fn is_solved(queue: &Queue, ranks: usize, a: &Host, settings: &Settings) -> Verdict {
    let right: Vec<_> = noise(a.rows(), 7).iter().map(|value| 1.0 + value).collect();
    let (verdict, x) = solve(queue, ranks, a, &product(a, &right), settings).unwrap();
    let error = error(&x, &right);
    println!("{} rows on {ranks}: {error:.0e} {verdict:?}", a.rows());
    assert!(verdict.report.outcome == Converged && error <= 1e-6 && error <= 100.0 * verdict.estimate);
    verdict
}

pub fn named(method: Method, preconditioner: With) -> Settings {
    Settings::default().method(method).preconditioner(preconditioner)
}

fn each_kind_of_large_system_gets_an_approach_that_suits_it(queue: &Queue) -> Outcome {
    if !matches!(queue.device().backend, "cpu" | "cuda") {
        return Ok(());
    }
    let cases = [
        (square(330, -0.5, 0.0), Method::Cg, &[Jacobi][..], 80),
        (shuffled(&with_unit_rows(&square(330, 0.0, 0.0), 330), 1), Method::Cg, &[Amg, Jacobi], 2000),
        (square(330, 0.0, 300.0), GMRES, &[Ilu], 60),
    ];
    for ((a, method, preconditioners, most), ranks) in cases.iter().flat_map(|case| [(case, 1), (case, 3)]) {
        let Verdict { report, decision, .. } = is_solved(queue, ranks, a, &Settings::default());
        assert!(decision.approach.method == *method && preconditioners.contains(&decision.approach.preconditioner));
        assert!(report.iterations <= *most && !decision.reasons.is_empty());
    }
    for ranks in [1, 3] {
        let reasons = is_solved(queue, ranks, &square(330, 0.003, 0.0), &Settings::default()).decision.reasons;
        assert!(reasons[1].contains("found the matrix indefinite"));
        // In a plane, a processor soon does better by factorising.
        let Verdict { report, decision, .. } = is_solved(queue, ranks, &stokes(180), &Settings::default());
        assert!(decision.approach.preconditioner == Block || decision.reasons[1].starts_with("minres with block"));
        assert!(report.iterations <= 240);
    }
    Ok(())
}

fn each_named_approach_solves_what_it_is_for(queue: &Queue) -> Outcome {
    let n = if is_emulated(queue) { 16 } else { 40 };
    let cases = [
        (square(n, 0.0, 0.0), Method::Cg, Ilu),
        (with_unit_rows(&square(n, 0.0, 0.0), n), Method::Cg, Amg),
        (square(n, 0.0, 100.0), GMRES, Ilu),
        (stokes(n / 2), Method::BiCgStab, Ilu),
        (stokes(n), Method::MinRes, Block),
        (square(n / 2, 0.5, 0.0), Method::MinRes, Jacobi),
        (stokes(n / 2), Method::Direct, With::None),
    ];
    for ((a, method, with), ranks) in cases.iter().flat_map(|case| [(case, 1), (case, 3)]) {
        let decision = is_solved(queue, ranks, a, &named(*method, *with)).decision;
        assert!(decision.approach.method == *method && decision.reasons.is_empty());
    }
    Ok(())
}

/// Each row has one entry that outweighs its others, in any column, and rows and columns have any scale.
#[test]
fn random_matrices_without_a_diagonal_are_solved() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.usize(1..400);
        let mut pivots: Vec<_> = (0..size).collect();
        random.shuffle(&mut pivots);
        let mut entries = vec![];
        for (row, pivot) in pivots.into_iter().enumerate() {
            let scale = 10_f64.powi(random.i32(-9..9));
            entries.push((row, pivot, 5.0 * scale));
            entries.extend((0..random.usize(..5)).map(|_| (row, random.usize(..size), scale * (random.f64() - 0.5))));
        }
        let (a, ranks) = (from_entries(size, entries), 1 + seed as usize % 3);
        is_solved(&Queue::serial(), ranks, &a, &Settings::default());
        is_solved(&Queue::serial(), ranks, &a, &Settings::default().preconditioner(Ilu));
    }
}

#[test]
fn every_real_public_matrix_is_solved_within_its_estimate() -> Outcome {
    let Some(folder) = public_data("matrices") else { return Ok(()) };
    let table = std::fs::read_to_string(folder.join("reference.csv"))?;
    let rows = table.lines().skip(1).map(|line| Vec::from_iter(line.split(',')));
    for row in rows.filter(|row| row[1] != "vector" && row[0] != "young1c.mtx") {
        let a: Host = read_matrix(folder.join(row[0]), 2)?;
        let right = vec![1.0; a.rows()];
        for ranks in [1, 3] {
            let (verdict, x) = solve(&Queue::cpu(Some(2))?, ranks, &a, &product(&a, &right), &Settings::default())?;
            if row[0] == "Ragusa16.mtx" {
                assert!(verdict.report.outcome != Converged && verdict.singularity == Some(Singularity::Other));
                continue;
            }
            // The rounding of b alone moves the x of ex15 by more than 1e-6.
            let (error, bound) = (error(&x, &right), if row[0] == "ex15.mtx.gz" { 1e-4 } else { 1e-6 });
            assert!(verdict.report.outcome == Converged && error <= bound, "{}: {error:e} {verdict:?}", row[0]);
            assert!(error <= 100.0 * verdict.estimate, "{}: {error:e} {verdict:?}", row[0]);
        }
    }
    Ok(())
}

fn new_values_are_solved_for_by_every_approach(queue: &Queue) -> Outcome {
    let n = if is_stand_in(queue) { 17 } else { 60 };
    let right = noise(n * n, 5);
    for settings in [Settings::default(), named(GMRES, Amg), named(GMRES, Ilu), named(Method::BiCgStab, Jacobi)] {
        let mut system = System::new(queue, shuffled(&square(n, 0.0, 0.0), 2), settings)?;
        for (shift, wind) in [(-0.01, 0.0), (0.0, 0.2), (-3.0, 0.0)] {
            let (a, mut x) = (shuffled(&square(n, shift, wind), 2), vec![0.0; n * n]);
            system.set_values(a.view())?;
            assert_refused(system.set_values(square(n, 0.0, 0.0).view()), &["entries are not where"]);
            let report = system.solve(&product(&a, &right), &mut x)?;
            assert!(report.outcome == Converged && error(&x, &right) < 1e-6, "{report:?} {:?}", system.decision());
        }
    }
    Ok(())
}

fn a_renumbered_system_resumes_with_the_same_bits(queue: &Queue) -> Outcome {
    if is_stand_in(queue) {
        return Ok(());
    }
    let (a, settings) = (shuffled(&square(330, 0.0, 0.0), 3), Settings::default().preconditioner(Amg));
    let (b, new) = (noise(a.rows(), 6), || System::<f64>::new(queue, a.view(), settings.clone()));
    let (mut paused, mut resumed) = (new()?, new()?);
    paused.set_rhs(&b)?;
    assert_eq!(paused.run(4, carry_on)?.outcome, LimitReached);
    let state = paused.state()?;
    resumed.set_rhs(&b)?;
    resumed.solution_mut().write(&state.solution.to_vec()?)?;
    let read = |number: usize, mut vector: oxsolve_kernels::ViewMut<f64, 1>| {
        Ok(vector.write(&state.vectors[number].to_vec()?)?)
    };
    resumed.restore(state.decision.clone(), &state.numbers, read)?;
    let (report, (whole, x)) = (resumed.run(99, carry_on)?, solve(queue, 1, &a, &b, &settings)?);
    assert_eq!((report.outcome, report.iterations), (Converged, whole.report.iterations));
    assert!(resumed.solution().to_vec()? == x);
    Ok(())
}

#[test]
fn coordinates_give_the_rigid_body_modes_though_unknowns_are_removed() -> Outcome {
    let ((whole, _), queue) = (beam(10, true), Queue::cpu(Some(2))?);
    let place = |row: usize, axis: usize| [row / 3 % 11, row / 33 % 11, row / 363][axis] as f64;
    let iterations = |a: &Host, unknowns: Unknowns| {
        is_solved(&queue, 1, a, &named(Method::Cg, Amg).unknowns(unknowns)).report.iterations
    };
    let nodes = ndarray::Array2::from_shape_fn((whole.rows() / 3, 3), |(node, axis)| place(3 * node, axis));
    let told = iterations(&whole, Unknowns::default().coordinates(nodes));
    assert!(4 * told < 3 * iterations(&whole, Unknowns::default()));

    // One side slides on a plane.
    let kept: Vec<_> = (0..whole.rows()).filter(|row| row % 33 != 0).collect();
    let number = |row: u32| kept.binary_search(&(row as usize)).ok();
    let entries = whole.iter().filter_map(|(&value, (row, column))| Some((number(row)?, number(column)?, value)));
    let places = ndarray::Array2::from_shape_fn((kept.len(), 3), |(row, axis)| place(kept[row], axis));
    assert!(4 * iterations(&from_entries(kept.len(), entries), Unknowns::default().coordinates(places)) < 5 * told);
    Ok(())
}

#[test]
fn a_hub_gets_a_trial_of_jacobi() {
    // The ranks of pages that each link to the next, and to one of three.
    let size = 180_000;
    let links =
        (0..size).flat_map(|page| [(page, page, 1.0), ((page + 1) % size, page, -0.4), (page % 3, page, -0.45)]);
    let decision = is_solved(&Queue::serial(), 1, &from_entries(size, links), &Settings::default()).decision;
    assert_eq!((decision.approach.preconditioner, decision.reasons.len()), (Jacobi, 1));
}

#[test]
fn a_change_of_approach_at_the_limit_leaves_a_true_estimate() -> Outcome {
    let a = stokes(180);
    let right: Vec<_> = noise(a.rows(), 7).iter().map(|value| 1.0 + value).collect();
    let within =
        |limit| solve(&Queue::cpu(Some(2))?, 1, &a, &product(&a, &right), &Settings::default().max_iterations(limit));
    let (verdict, x) = within(within(999)?.0.decision.earlier_iterations)?;
    assert!(verdict.report.outcome == LimitReached && verdict.decision.reasons.len() == 2, "{verdict:?}");
    assert!(error(&x, &right) <= 100.0 * verdict.estimate, "{verdict:?}");
    Ok(())
}

#[test]
fn an_approach_that_does_not_suit_the_matrix_is_refused() {
    let new = |a: Host, method, with| System::<f64>::new(&Queue::serial(), a, named(method, with));
    assert_refused(new(square(9, 0.0, 5.0), Method::MinRes, Jacobi), &["not symmetric"]);
    assert_refused(new(square(9, 0.0, 0.0), Method::MinRes, Block), &["saddle points"]);
    assert_refused(new(stokes(5), Method::Cg, Ilu), &["incomplete Cholesky", "gmres"]);
    assert_refused(new(stokes(5), GMRES, Amg), &["row 41", "zero"]);
}

on_every_backend!(
    each_kind_of_large_system_gets_an_approach_that_suits_it,
    each_named_approach_solves_what_it_is_for,
    new_values_are_solved_for_by_every_approach,
    a_renumbered_system_resumes_with_the_same_bits,
);
