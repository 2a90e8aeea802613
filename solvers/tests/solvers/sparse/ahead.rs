//! Right-hand sides that share the reads of a large matrix.

use super::systems::error;
use super::{Host, from_entries, noise, product};
use oxsolve_solvers::Outcome::{Converged, LimitReached};
use oxsolve_solvers::sparse::{Settings, System, split_rows};
use oxsolve_solvers::{Progress, Queue, Report, Result};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};
use std::ops::ControlFlow;

/// A grid of so many `lines` of 300 points, each of which has 24 neighbours. `shift` is added to the diagonal.
fn wide_stencil(lines: usize, shift: f64) -> Host {
    let (size, steps) = (300 * lines, [1, 2, 298, 299, 300, 301, 302, 598, 599, 600, 601, 602]);
    let links = (0..size).flat_map(|row| steps.map(|step| (row, row + step))).filter(|&(_, other)| other < size);
    let diagonal = (0..size).map(|row| (row, row, 24.0 + shift));
    from_entries(size, links.flat_map(|(row, other)| [(row, other, -1.0), (other, row, -1.0)]).chain(diagonal))
}

/// A side's report, residuals and `x`.
type Solved = (Report, Vec<f64>, Vec<f64>);

/// The first side pauses once.
fn solve_all(system: &mut System, sides: [&[f64]; 4], looks_ahead: bool) -> Result<Vec<Solved>> {
    let (mut solved, guess) = (vec![], vec![0.5; sides[0].len()]);
    for (column, b) in sides.into_iter().enumerate() {
        assert_eq!(system.take_next(), looks_ahead && column > 0);
        if column == 0 || !looks_ahead {
            system.set_rhs(b)?;
            system.solution_mut().write(&guess)?;
        }
        let mut log = vec![];
        let mut note = |batch: Progress| {
            log.extend_from_slice(batch.values);
            assert_eq!(batch.iterations, log.len() as u64);
            ControlFlow::Continue(())
        };
        if column == 0 {
            assert!(!looks_ahead || system.look_ahead([1, 2, 3].map(|next| (sides[next], &guess[..])))?);
            assert_eq!(system.run(2, &mut note)?.outcome, LimitReached);
        }
        solved.push((system.run(99, note)?, log, system.solution().to_vec()?));
    }
    Ok(solved)
}

fn check(queue: &Queue, ranks: usize, a: &Host, settings: Settings, scales: [f64; 4]) -> Outcome {
    let rights = [0, 1, 2, 3].map(|k| Vec::from_iter(noise(a.rows(), k as u64).iter().map(|value| scales[k] * value)));
    let sides = rights.each_ref().map(|right| product(a, right));
    let outcomes = on_ranks(ranks, |ranks| -> Result<()> {
        let rows = split_rows(a.view(), ranks.size())[ranks.rank()].clone();
        let mut system =
            System::new(queue, a.slice_outer(rows.clone()), settings.clone().share_reads(true).on_ranks(ranks))?;
        let sides = sides.each_ref().map(|b| &b[rows.clone()]);
        let together = solve_all(&mut system, sides, true)?;
        assert!(together == solve_all(&mut system, sides, false)?);
        for ((report, _, x), right) in together.iter().zip(&rights) {
            let right = &right[rows.clone()];
            assert!(report.outcome == Converged && (x == right || error(x, right) < 1e-6), "{report:?}");
        }
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}

/// The smaller a side is beside the guess, the longer it takes.
fn sides_that_share_reads_keep_the_bits_that_they_have_alone(queue: &Queue) -> Outcome {
    if crate::is_emulated(queue) {
        return check(queue, 1, &wide_stencil(290, 1e5), Settings::default().tolerance(1e-12), [1.0, 1e-3, 1.0, 1.0]);
    } else if !matches!(queue.device().backend, "cpu" | "cuda") {
        return Ok(());
    }
    let by_amg = Settings::default().preconditioner(oxsolve_solvers::sparse::Preconditioning::Amg);
    check(queue, 1, &wide_stencil(290, 0.0), by_amg, [1.0, 1e3, 1e-3, 1.0])?;
    check(queue, 1, &wide_stencil(290, 99.0), Settings::default(), [1.0, 1.0, 0.0, 1.0])?;
    check(queue, 2, &wide_stencil(580, 99.0), Settings::default(), [1e-6, 1.0, 1e-3, 1.0])
}

on_every_backend!(sides_that_share_reads_keep_the_bits_that_they_have_alone);
