//! Conduction through several materials, steady and in time.

mod closed_forms;
mod contrast;
mod cycles;
mod geometry;
mod nonlinear;
mod random;
mod refusals;
mod time;

use crate::carry_on;
use ndarray::ArrayD;
use oxsolve_solvers::laplace::{Edge, Jacobi, Multigrid, Problem, Summary};
use oxsolve_solvers::{Outcome, Queue, Report, Result, Stop};
use oxsolve_testkit::{first_of, on_ranks};

#[derive(Debug, Clone, Copy, PartialEq)]
enum By {
    Jacobi,
    Multigrid,
}

struct Solved<const D: usize> {
    report: Report,
    summary: Summary<D>,
    field: ArrayD<f64>,
}

/// It must converge.
fn solve<const D: usize>(
    queue: &Queue,
    problem: &Problem<D>,
    by: By,
    ranks: usize,
    tolerance: f64,
) -> Result<Solved<D>> {
    let (report, summary, values) = first_of(on_ranks(ranks, |ranks| -> Result<_> {
        let (report, summary, values) = match by {
            By::Jacobi => {
                let mut solver = Jacobi::<f64, D>::on_ranks(queue, problem, ranks)?;
                let report = solver.run(Stop::at_tolerance(tolerance, 1_000_000), carry_on)?;
                (report, solver.summary()?, solver.domain().gather(&solver.temperature())?)
            }
            By::Multigrid => {
                let mut solver = Multigrid::<f64, D>::on_ranks(queue, problem, ranks)?;
                let report = solver.run(Stop::at_tolerance(tolerance, 200), carry_on)?;
                (report, solver.summary()?, solver.domain().gather(&solver.temperature())?)
            }
        };
        Ok(values.map(|values| (report, summary, values)))
    }))?;
    assert_eq!(report.outcome, Outcome::Converged, "{report:?} by {by:?} on {ranks} ranks for {problem:?}");
    Ok(Solved { report, summary, field: ArrayD::from_shape_vec(&problem.size[..], values).unwrap() })
}

fn insulated<const D: usize>(size: [usize; D]) -> Problem<'static, D> {
    let mut problem = Problem::new(size);
    problem.edges = [(); D].map(|()| [Edge::Insulated, Edge::Insulated]);
    problem
}
