//! Stencils as operators, against the modes of the discrete Laplacian.

use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Boundary, Near, kernel};
use oxsolve_solvers::Outcome::Converged;
use oxsolve_solvers::sparse::{Identity, Method, OnGrid, Solver};
use oxsolve_solvers::{Queue, Result, Stop};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};
use std::f64::consts::PI;

#[kernel]
fn screened(y: &mut f64, x: Near<f64, 2, 1>) {
    *y = 4.5 * x[[0, 0]] - x[[-1, 0]] - x[[1, 0]] - x[[0, -1]] - x[[0, 1]];
}

fn modes_are_divided_by_their_eigenvalues_on_any_ranks(queue: &Queue) -> Outcome {
    let (shape, boundaries) = ([11, 12], [[Boundary::Fixed; 2], [Boundary::Periodic; 2]]);
    let angles = [[PI / 12.0, PI / 6.0], [PI / 4.0, 0.0], [PI / 2.0, PI / 2.0]];
    let mode = |[p, q]: [f64; 2], [i, j]: [usize; 2]| (p * (i + 1) as f64).sin() * (q * j as f64 + 1.0).cos();
    let eigenvalue = |[p, q]: [f64; 2]| 4.5 - 2.0 * (p.cos() + q.cos());
    for count in [1, 3, 4] {
        let outcomes = on_ranks(count, |ranks| -> Result<()> {
            let domain = Domain::split(shape, ranks)?;
            let mut operator =
                OnGrid::new(queue, &domain, 1, boundaries, |y, x, script| script.launch(x.shape(), screened(y, x)))?;
            let points: Vec<_> = domain.block().chunks(1).map(|point| point.start()).collect();
            let b: Vec<_> =
                points.iter().map(|&at| angles.iter().map(|&it| eigenvalue(it) * mode(it, at)).sum()).collect();
            let (mut solver, mut x) =
                (Solver::new(queue, &mut operator, Method::Cg, &mut Identity)?, vec![0.0; b.len()]);
            let report = solver.solve(&b, &mut x, Stop::at_tolerance(1e-12, 99))?;
            assert_eq!((report.outcome, report.iterations), (Converged, 3));
            let right = points.iter().map(|&at| angles.iter().map(|&it| mode(it, at)).sum::<f64>());
            assert!(right.zip(x).all(|(right, x)| (x - right).abs() < 1e-11));
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

on_every_backend!(modes_are_divided_by_their_eigenvalues_on_any_ranks);
