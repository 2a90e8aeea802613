//! Reading a job's matrix and vectors, and setting its solver up.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayD, Axis};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Queue};
use oxsolve_solvers::sparse::sprs::{CsMatI, SpIndex};
use oxsolve_solvers::sparse::{
    Chebyshev, Identity, Jacobi, Matrix, Method, Operator, Options, Preconditioner, Solver, files, poisson, scatter,
};
use oxsolve_solvers::{Real, Values};

use super::job::{Origin, Preconditioning, Settings};
use crate::app::Ranks;
use crate::error::Error;
use crate::fields::Source;

const BLOCK_VALUES: usize = 1 << 18;

/// One rank's part of a job, ready to solve.
pub struct System<T: Real> {
    pub solver: Solver<T>,
    pub ranks: Arc<dyn Communicator>,
    pub method: Method,
    /// Of the whole matrix.
    pub rows: usize,
    pub nonzeros: u64,
    pub own_rows: Range<usize>,
    /// This rank's rows of each column.
    pub rhs: Vec<Vec<T>>,
    /// The same of `x`. An empty one is zero.
    pub solutions: Vec<Vec<T>>,
    pub warnings: Vec<String>,
}

/// If one rank is refused, all are.
pub fn set_up<T: Real>(settings: &Settings, queue: &Queue, ranks: &Ranks) -> Result<System<T>, Error> {
    let (communicator, rows) = (&*ranks.communicator, settings.rows);
    let bound = |rank: usize| (rows as u128 * rank as u128 / communicator.size() as u128) as usize;
    let even_share = bound(communicator.rank())..bound(communicator.rank() + 1);
    let placed = match &settings.matrix {
        Origin::File(source) => place(read_share(source, queue, ranks)?, settings, queue, ranks),
        Origin::Poisson(shape) if u32::try_from(rows).is_ok() => communicator
            .agree(poisson::<T, u32>(shape, even_share, threads(queue, ranks)))
            .and_then(|own| place(own, settings, queue, ranks)),
        Origin::Poisson(shape) => communicator
            .agree(poisson::<T, u64>(shape, even_share, threads(queue, ranks)))
            .and_then(|own| place(own, settings, queue, ranks)),
    };
    let (mut matrix, row_sums) = placed.map_err(|error| blame(error, settings))?;
    let mut preconditioner: Box<dyn Preconditioner<T>> = match settings.preconditioner {
        Preconditioning::None => Box::new(Identity),
        Preconditioning::Jacobi => Box::new(Jacobi),
        Preconditioning::Chebyshev { degree } => Box::new(Chebyshev::new(degree)),
    };
    let solver = Solver::new(queue, &mut matrix, settings.method, &mut *preconditioner);
    let solver = solver.map_err(|error| blame(error, settings))?;

    let (own_rows, mut warnings) = (matrix.own_rows(), vec![]);
    if let Some(asymmetry) = matrix.asymmetry().filter(|_| settings.method == Method::Cg) {
        warnings.push(format!("the matrix is not quite symmetric: {asymmetry}; cg goes on, and checks its result"));
    }
    let rhs = match &settings.rhs {
        Some(source) => read_columns(source, own_rows.clone(), communicator)?,
        None => {
            let largest = row_sums.iter().fold(0.0, |largest, sum| sum.as_f64().abs().max(largest));
            match communicator.reduce::<Max<f64>>(largest)? {
                0.0 => warnings.push("the matrix's rows sum to zero, so b = A * ones is zero; name a cg.rhs".into()),
                f64::INFINITY => {
                    Err(settings.place_of("rhs").refuse("A * ones overflows; name one, or rescale the matrix"))?
                }
                _ => {}
            }
            vec![row_sums]
        }
    };
    let mut solutions = match &settings.initial {
        Some(source) => read_columns(source, own_rows.clone(), communicator)?,
        None => vec![vec![]],
    };
    if solutions.len() < rhs.len() {
        solutions = vec![solutions.remove(0); rhs.len()];
    }
    let (ranks, method, nonzeros) = (ranks.communicator.clone(), settings.method, matrix.nonzeros());
    Ok(System { solver, ranks, method, rows, nonzeros, own_rows, rhs, solutions, warnings })
}

/// The threads of set-up. Beside a GPU they are those that the job names, or else all that the rank may use.
fn threads(queue: &Queue, ranks: &Ranks) -> usize {
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    if queue.device().separate_memory { ranks.run.threads.unwrap_or_else(cores) } else { queue.device().threads }
}

/// Rank zero reads the file, and deals the rows out.
fn read_share<T: Real>(source: &Source, queue: &Queue, ranks: &Ranks) -> Result<CsMatI<T, u32, usize>, Error> {
    let threads = threads(queue, ranks);
    let read = (ranks.communicator.rank() == 0).then(|| files::read_matrix(&source.file.path, threads)).transpose();
    let whole = ranks.communicator.agree(read.map_err(|error| Error::from(source.file.place.refuse(error))))?;
    let own = scatter(&*ranks.communicator, whole)?;
    let (shape, (offsets, columns, values)) = (own.shape(), own.into_raw_storage());
    Ok(CsMatI::new(shape, offsets, columns, values.into_iter().map(T::of).collect()))
}

/// Moves this rank's rows to the device. If the job has no right-hand side, it also returns their sums.
fn place<T: Real, I: SpIndex>(
    own: CsMatI<T, I, usize>,
    settings: &Settings,
    queue: &Queue,
    ranks: &Ranks,
) -> oxsolve_solvers::Result<(Matrix<T>, Vec<T>)> {
    let options = Options::from(ranks.communicator.clone()).gpu_aware(ranks.run.gpu_aware_mpi.is_some());
    let matrix = Matrix::on_ranks(queue, own.view(), options.threads(threads(queue, ranks)))?;
    // On the host, so that `b` has the same bits on every backend and any ranks.
    let rows = own.outer_iterator().take_while(|_| settings.rhs.is_none());
    Ok((matrix, rows.map(|row| T::of(row.data().iter().map(|value| value.as_f64()).sum())).collect()))
}

/// Points the solver's complaint at the key that caused it, and names the matrix's file.
fn blame(error: oxsolve_solvers::Error, settings: &Settings) -> Error {
    let key = if let oxsolve_solvers::Error::Problem { setting, .. } = error { setting } else { "matrix" };
    match (error, &settings.matrix) {
        (oxsolve_solvers::Error::Problem { problem, .. }, Origin::File(source)) => {
            settings.place_of(key).refuse(format_args!("{}: {problem}", source.file.path.display())).into()
        }
        (error, _) => Error::before_solving(error, &settings.place_of(key)),
    }
}

fn read_columns<T: Real>(source: &Source, rows: Range<usize>, ranks: &dyn Communicator) -> Result<Vec<Vec<T>>, Error> {
    let read = || {
        let file = source.open()?;
        columns_of(&file, rows).map_err(|fault| Error::from(source.file.place.refuse(fault)))
    };
    let (columns, largest) = ranks.agree(read())?;
    for (column, largest) in (1..).zip(largest) {
        let largest = ranks.reduce::<Max<f64>>(largest)?;
        if largest > 0.0 && !T::of(largest).is_normal() {
            let fault = format_args!("column {column} is at most {largest:e}, too small for {}; rescale it", T::NAME);
            return Err(source.file.refuse(fault).into());
        }
    }
    Ok(columns)
}

/// Some rows of each column of an array of one axis or two, and the largest magnitude among them before rounding.
pub fn columns_of<T: Real>(array: &dyn Values, rows: Range<usize>) -> Result<(Vec<Vec<T>>, Vec<f64>), String> {
    let mut shape = array.shape();
    let count = shape.get(1).copied().unwrap_or(1);
    let (mut columns, mut largest): (Vec<Vec<T>>, Vec<f64>) =
        (0..count).map(|_| (Vec::with_capacity(rows.len()), 0.0)).unzip();
    let height = BLOCK_VALUES.div_ceil(count);
    for first in rows.clone().step_by(height) {
        shape[0] = height.min(rows.end - first);
        let mut block = ArrayD::zeros(&shape[..]);
        array.read(&[first, 0][..shape.len()], block.view_mut()).map_err(|fault| fault.to_string())?;
        for ((lane, column), largest) in block.lanes(Axis(0)).into_iter().zip(&mut columns).zip(&mut largest) {
            column.extend(lane.iter().map(|&value| T::of(value)));
            *largest = lane.fold(*largest, |largest, value| value.abs().max(largest));
        }
    }
    Ok((columns, largest))
}
