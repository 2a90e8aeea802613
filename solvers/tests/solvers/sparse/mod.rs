//! Sparse solvers. Every residual is checked on the host, by `sprs`'s own entries.

mod ahead;
mod amg;
mod grids;
mod methods;
mod pauses;
mod problems;
mod products;
mod public;
mod ranks;
mod scaling;
mod singular;
mod systems;
mod verdicts;

use oxsolve_solvers::comm::Communicator;
use oxsolve_solvers::sparse::sprs::{CsMatI, TriMatI};
use oxsolve_solvers::sparse::{
    Chebyshev, Criterion, Identity, Jacobi, Matrix, Method, Preconditioner, Solver, split_rows,
};
use oxsolve_solvers::{Queue, Real, Report, Result, Stop};
use oxsolve_testkit::on_ranks;
use std::sync::Arc;

type Host = CsMatI<f64, u32, usize>;

const METHODS: [Method; 3] = [Method::Cg, Method::BiCgStab, Method::Gmres { restart: 30 }];

#[derive(Debug, Clone, Copy, PartialEq)]
enum With {
    Nothing,
    Jacobi,
    Chebyshev,
}

impl With {
    const ALL: [Self; 3] = [Self::Nothing, Self::Jacobi, Self::Chebyshev];

    fn preconditioner<T: Real>(self) -> Box<dyn Preconditioner<T>> {
        match self {
            Self::Nothing => Box::new(Identity),
            Self::Jacobi => Box::new(Jacobi),
            Self::Chebyshev => Box::new(Chebyshev::default()),
        }
    }
}

/// Entries at the same place are summed.
fn from_entries(size: usize, entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Host {
    let mut triplets = TriMatI::new((size, size));
    entries.into_iter().for_each(|(row, column, value)| triplets.add_triplet(row, column, value));
    triplets.to_csr()
}

/// A symmetric definite matrix with uneven rows and a diagonal that varies. With a `wind`, it is unsymmetric.
fn network(size: usize, wind: f64, seed: u64) -> Host {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut entries: Vec<_> = (0..size).map(|node| (node, node, 0.05)).collect();
    for from in (0..size).chain(0..size / 2) {
        let (to, weight) = ((from + 1 + random.usize(..8).pow(2)) % size, 0.1 + 9.0 * random.f64().powi(3));
        let back = weight * (1.0 + wind);
        entries.extend([(from, from, weight), (from, to, -weight), (to, to, back), (to, from, -back)]);
    }
    from_entries(size, entries)
}

fn noise(size: usize, seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..size).map(|_| random.f64() - 0.5).collect()
}

fn product(a: &Host, x: &[f64]) -> Vec<f64> {
    a.outer_iterator().map(|row| row.iter().map(|(column, value)| value * x[column]).sum()).collect()
}

fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, f64::hypot)
}

fn relative_residual(a: &Host, b: &[f64], x: &[f64]) -> f64 {
    norm(product(a, x).iter().zip(b).map(|(ax, b)| b - ax)) / norm(b.iter().copied())
}

/// This rank's share of `a`, on the device.
fn share(queue: &Queue, a: &Host, ranks: Arc<dyn Communicator>) -> Result<Matrix<f64>> {
    let rows = split_rows(a.view(), ranks.size())[ranks.rank()].clone();
    Matrix::on_ranks(queue, a.slice_outer(rows), ranks)
}

fn solve(
    queue: &Queue,
    ranks: usize,
    a: &Host,
    b: &[f64],
    pairing: (Method, With),
    stop: Stop,
) -> Result<(Report, Vec<f64>)> {
    solve_by(Criterion::default(), queue, ranks, a, b, pairing, stop)
}

/// Solves from zero. Every rank must give the same report, or else an error.
fn solve_by(
    criterion: Criterion,
    queue: &Queue,
    ranks: usize,
    a: &Host,
    b: &[f64],
    (method, with): (Method, With),
    stop: Stop,
) -> Result<(Report, Vec<f64>)> {
    let parts = on_ranks(ranks, |ranks| -> Result<_> {
        let mut matrix = share(queue, a, ranks)?;
        let mut x = vec![0.0; matrix.own_rows().len()];
        let mut solver = Solver::with_criterion(queue, &mut matrix, method, &mut *with.preconditioner(), criterion)?;
        Ok((solver.solve(&b[matrix.own_rows()], &mut x, stop)?, x))
    });
    assert!(parts.iter().all(|part| part.is_ok() == parts[0].is_ok()));
    let (reports, x): (Vec<_>, Vec<_>) = parts.into_iter().collect::<Result<_>>()?;
    assert!(reports.iter().all(|report| format!("{report:?}") == format!("{:?}", reports[0])), "{reports:?}");
    Ok((reports[0], x.concat()))
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it is refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
