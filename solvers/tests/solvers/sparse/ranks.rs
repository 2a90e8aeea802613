//! What many ranks send, and how their number bears on the iterations.

use super::problems::{beam, shuffled, square};
use super::systems::{error, is_solved, named};
use super::{Host, from_entries, noise, product};
use oxsolve_solvers::sparse::Preconditioning::{Amg, Jacobi};
use oxsolve_solvers::sparse::{Criterion, Method, Settings, System, Unknowns, poisson, split_rows};
use oxsolve_solvers::{Queue, Result};
use oxsolve_testkit::{Logging, Outcome, on_ranks};
use std::sync::Arc;

fn cube(side: usize) -> Result<Host> {
    poisson::<f64, u32>(&[side; 3], 0..side.pow(3), 1)
}

/// The iterations of a textbook solve, and for each of them the most messages of any rank and the bytes of all.
fn traffic(a: &Host, ranks: usize, method: Method) -> Result<(u64, f64, f64)> {
    let right = noise(a.rows(), 1);
    let b = product(a, &right);
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let (rows, logging) = (split_rows(a.view(), ranks.size())[ranks.rank()].clone(), Logging::new(ranks));
        let settings = named(method, Jacobi).criterion(Criterion::Residual).tolerance(1e-12);
        let mut system = System::new(
            &Queue::serial(),
            a.slice_outer(rows.clone()),
            settings.on_ranks(logging.clone() as Arc<dyn oxsolve_solvers::comm::Communicator>),
        )?;
        let mut x = vec![0.0; rows.len()];
        logging.take();
        let iterations = system.solve(&b[rows.clone()], &mut x)?.iterations;
        assert!(error(&x, &right[rows]) < 1e-8);
        Ok((iterations, logging.take()))
    });
    let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
    let (iterations, most) = (parts[0].0, parts.iter().map(|part| part.1.len()).max().unwrap());
    let bytes: usize = parts.iter().flat_map(|part| &part.1).map(|&(_, bytes)| bytes).sum();
    Ok((iterations, most as f64 / iterations as f64, bytes as f64 / iterations as f64))
}

#[test]
fn an_iteration_takes_log_p_messages_for_each_sum() -> Outcome {
    let a = square(128, 0.0, 0.0);
    for ranks in [4_usize, 32] {
        let [(usual, two, _), (merged, one, _)] =
            [traffic(&a, ranks, Method::Cg)?, traffic(&a, ranks, Method::OneSumCg)?];
        // Two more go to the neighbours, and the start and the end of the solve take a few.
        let sum = f64::from(ranks.ilog2());
        assert!(
            two < 2.0 * sum + 3.0 && one < sum + 3.0 && usual.abs_diff(merged) <= 2,
            "{two} {one} {usual} {merged}"
        );
    }
    Ok(())
}

#[test]
fn a_mesh_that_is_numbered_at_random_sends_about_as_little_as_an_ordered_one() -> Outcome {
    for (a, ranks) in [(square(150, 0.0, 0.0), 7), (cube(32)?, 2), (cube(32)?, 12)] {
        let (ordered, random) = (traffic(&a, ranks, Method::Cg)?.2, traffic(&shuffled(&a, 3), ranks, Method::Cg)?.2);
        println!("{} rows on {ranks}: {:.2}", a.rows(), random / ordered);
        assert!(random < 1.5 * ordered, "{random} against {ordered} on {ranks}");
    }
    Ok(())
}

#[test]
fn a_row_that_touches_all_others_does_not_hide_the_mesh() -> Outcome {
    let (mesh, hub) = (square(100, -1.0, 0.0), 10_000);
    let entries = mesh.iter().map(|(&value, (row, column))| (row as usize, column as usize, value));
    let border = (0..hub).flat_map(|row| [(row, hub, 1e-5), (hub, row, 1e-5)]).chain([(hub, hub, 1.0)]);
    let bytes = traffic(&shuffled(&from_entries(hub + 1, entries.chain(border)), 4), 4, Method::Cg)?.2;
    // The hub needs most of the vector once. In the random shares, the ranks would need it over twice.
    assert!(bytes < 1.2 * 8.0 * hub as f64, "{bytes}");
    Ok(())
}

#[test]
fn amg_takes_about_as_many_iterations_on_many_ranks() {
    let (queue, settings, ordered) = (Queue::serial(), named(Method::Cg, Amg), cube(40).unwrap());
    let alone = is_solved(&queue, 1, &ordered, &settings).report.iterations;
    // The second level has too few rows for so many ranks, and too many to be gathered.
    for a in [&ordered, &shuffled(&ordered, 5)] {
        assert!(2 * is_solved(&queue, 29, a, &settings).report.iterations <= 3 * alone);
    }
}

#[test]
fn nodes_stay_whole_as_their_rows_and_coarse_levels_move() {
    let (queue, a) = (Queue::serial(), beam(14, true).0);
    let settings: Settings = named(Method::Cg, Amg).unknowns(Unknowns::default().block_size(3));
    let [alone, shared] = [1, 23].map(|ranks| is_solved(&queue, ranks, &a, &settings).report.iterations);
    assert!(2 * shared <= 3 * alone, "{shared} against {alone}");
}
