//! Reading a job's matrix and vectors, and setting its solver up.

use std::num::NonZero;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use ndarray::{Array2, ArrayD, Axis};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Or, Queue, Sum};
use oxsolve_solvers::sparse::sprs::{CsMatI, SpIndex};
use oxsolve_solvers::sparse::{self, Options, System, Unknowns, files, poisson, row_sums};
use oxsolve_solvers::{Error as SolverError, Real, Values};

use super::job::{MatrixSource, Settings};
use crate::app::Ranks;
use crate::formats::fields::Source;
use crate::util::Error;
use crate::util::memory::with_capacity;

const BLOCK_VALUES: usize = 1 << 18;

/// One rank's part of a job, ready to solve.
pub struct Problem<T: Real> {
    pub system: System<T>,
    pub reader: Reader,
    /// Which of a list's matrices the system has.
    matrix: usize,
    /// This rank's rows of each column of `b`, or of the only one. In a list it is that of the present matrix.
    rhs: Vec<Vec<f64>>,
    /// This rank's rows of each column of `x`. An empty one is zero.
    pub solutions: Vec<Vec<T>>,
    pub warnings: Vec<String>,
}

/// Reads a job's files on its ranks. If one rank is refused, all are.
pub struct Reader {
    pub settings: Rc<Settings>,
    pub ranks: Arc<dyn Communicator>,
    threads: usize,
}

impl<T: Real> Problem<T> {
    pub fn new(settings: &Rc<Settings>, queue: &Queue, ranks: &Ranks) -> Result<Self, Error> {
        let reader =
            Reader { settings: settings.clone(), ranks: ranks.communicator.clone(), threads: threads(queue, ranks) };
        let options =
            Options::from(reader.ranks.clone()).gpu_aware(ranks.run.gpu_aware_mpi.is_some()).threads(reader.threads);
        let (share, threads) = (reader.ranks.share_of(settings.rows), reader.threads);
        let (system, sums) = match &settings.matrix {
            MatrixSource::Files(sources) => reader.set_up(queue, Ok(reader.matrix(&sources[0])?), options),
            MatrixSource::Poisson(shape) if u32::try_from(settings.rows).is_ok() => {
                reader.set_up(queue, poisson::<T, u32>(shape, share, threads), options)
            }
            MatrixSource::Poisson(shape) => reader.set_up(queue, poisson::<T, u64>(shape, share, threads), options),
        }?;
        reader.check_list(system.findings().nonzeros)?;
        let mut warnings: Vec<_> = settings.rhs.iter().chain(&settings.initial).filter_map(Source::doubt).collect();
        let rhs = reader.rhs::<T>(0, sums, system.own_rows(), &mut warnings)?;
        let solutions = reader.guesses(system.own_rows())?;
        Ok(Self { system, reader, matrix: 0, rhs, solutions, warnings })
    }

    /// Offers the system the columns from `first` on, and says whether it has taken them.
    pub fn look_ahead(&mut self, first: usize) -> Result<bool, Error> {
        Ok(self
            .system
            .look_ahead(std::array::from_fn(|at| (&self.rhs[first + at][..], &self.solutions[first + at][..])))?)
    }

    /// Gives the system the matrix and the right-hand side of a `column`.
    pub fn load(&mut self, column: usize) -> Result<(), Error> {
        let Self { system, reader, rhs, warnings, .. } = self;
        if let Some(source) = reader.settings.matrices().get(column).filter(|_| column != self.matrix) {
            let own = reader.matrix(source)?;
            let sums = reader.row_sums(&own);
            system.set_values(own.view()).map_err(|error| reader.blame(error, column))?;
            if reader.settings.named_rhs().is_empty() {
                *rhs = reader.rhs::<T>(column, sums, system.own_rows(), warnings)?;
            }
            self.matrix = column;
        }
        Ok(system.set_rhs(&rhs[column.min(rhs.len() - 1)])?)
    }
}

/// The threads of set-up. Beside a GPU they are those that the job names, or else all that the rank may use.
fn threads(queue: &Queue, ranks: &Ranks) -> usize {
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    if queue.device().separate_memory { ranks.run.threads.unwrap_or_else(cores) } else { queue.device().threads }
}

impl Reader {
    /// This rank's rows.
    fn matrix(&self, source: &Source) -> Result<CsMatI<f64, u32, usize>, Error> {
        let own = files::read_share(&source.file.path, &*self.ranks, self.threads);
        own.map_err(|error| source.file.place.refuse(error).into())
    }

    /// Refuses a matrix of a list that lacks the first one's count of `nonzeros`, before any is solved. Only a file whose
    /// header has another count is read for that.
    fn check_list(&self, nonzeros: u64) -> Result<(), Error> {
        let listed = |source: &Source| files::read_header(&source.file.path).map(|header| header.entries).ok();
        let Some((first, rest @ [_, ..])) = self.settings.matrices().split_first() else { return Ok(()) };
        let expected = listed(first);
        for source in rest {
            if self.ranks.reduce::<Or>(listed(source) != expected)? {
                let found = self.ranks.reduce::<Sum<u64>>(self.matrix(source)?.nnz() as u64)?;
                if found != nonzeros {
                    let cure = "list matrices of one pattern, with zeros stored where need be";
                    let fault = format_args!("it has {found} entries, and the first matrix {nonzeros}; {cure}");
                    return Err(source.file.refuse(fault).into());
                }
            }
        }
        Ok(())
    }

    /// Empty unless they are the right-hand side. They are added on the host, so that `b` has the same bits everywhere.
    fn row_sums<V: Real, I: SpIndex>(&self, own: &CsMatI<V, I, usize>) -> Vec<f64> {
        if self.settings.rhs.is_empty() { row_sums(own.view(), self.threads) } else { vec![] }
    }

    /// The system of this rank's `own` rows, and their [sums](Self::row_sums).
    fn set_up<T: Real, V: Real, I: SpIndex>(
        &self,
        queue: &Queue,
        own: Result<CsMatI<V, I, usize>, SolverError>,
        options: Options,
    ) -> Result<(System<T>, Vec<f64>), Error> {
        let own = self.ranks.agree(own).map_err(|error| self.blame(error, 0))?;
        let (first, sums) = (self.ranks.starts(own.rows())?[self.ranks.rank()], self.row_sums(&own));
        let Settings { method, restart, preconditioner, target, .. } = *self.settings;
        let mut chosen = sparse::Settings::default().criterion(target.criterion).on_ranks(options);
        chosen = chosen.share_reads(self.settings.shares_reads());
        chosen = method.into_iter().fold(chosen, sparse::Settings::method);
        chosen = restart.into_iter().fold(chosen, sparse::Settings::restart);
        chosen = preconditioner.into_iter().fold(chosen, sparse::Settings::preconditioner);
        if !target.tests_error {
            chosen = chosen.tolerance(target.tolerance.unwrap_or(0.0));
        }
        let chosen = chosen.unknowns(self.unknowns(first..first + own.rows())?);
        Ok((System::new(queue, own, chosen).map_err(|error| self.blame(error, 0))?, sums))
    }

    fn unknowns(&self, rows: Range<usize>) -> Result<Unknowns, Error> {
        let Settings { block_size, near_nullspace, coordinates, .. } = &*self.settings;
        let mut unknowns = block_size.iter().copied().fold(Unknowns::default(), Unknowns::block_size);
        if let Some(source) = near_nullspace {
            unknowns = unknowns.near_nullspace(self.columns::<f64, f64>(source, rows)?);
        }
        let read_all = |source: &Source| {
            let file = source.open()?;
            let mut nodes = Array2::zeros([file.shape()[0], file.shape()[1]]);
            file.read(&[0, 0], nodes.view_mut().into_dyn())
                .map_err(|fault| Error::from(source.file.place.refuse(fault)))?;
            Ok::<_, Error>(nodes)
        };
        Ok(self
            .ranks
            .agree(coordinates.as_ref().map(read_all).transpose())?
            .into_iter()
            .fold(unknowns, Unknowns::coordinates))
    }

    /// Some `rows` of each right-hand side of a `matrix`, whose rows have these `sums`.
    fn rhs<T: Real>(
        &self,
        matrix: usize,
        sums: Vec<f64>,
        rows: Range<usize>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Vec<f64>>, Error> {
        if let Some(source) = self.settings.rhs.get(matrix) {
            return self.columns::<T, f64>(source, rows);
        }
        let largest = self
            .ranks
            .reduce::<Max<f64>>(f64::from_bits(sums.iter().map(|sum| sum.abs().to_bits()).max().unwrap_or(0)))?;
        check_size::<T>(largest, self.settings.rows)
            .map_err(|fault| self.settings.place_of("rhs").refuse(format_args!("A * ones {fault}")))?;
        if largest == 0.0 {
            warnings.push("the matrix's rows sum to zero, so b = A * ones is zero; name a cg.rhs".into());
        }
        Ok(vec![sums])
    }

    /// Some `rows` of each column's guess. An empty one is zero.
    fn guesses<T: Real>(&self, rows: Range<usize>) -> Result<Vec<Vec<T>>, Error> {
        let mut guesses =
            self.settings.initial.as_ref().map_or(Ok(vec![vec![]]), |source| self.columns::<T, T>(source, rows))?;
        let copy = |_| {
            let mut copy = with_capacity(guesses[0].len())?;
            copy.extend_from_slice(&guesses[0]);
            Ok(copy)
        };
        let copies: std::io::Result<Vec<_>> = (guesses.len()..self.settings.columns()).map(copy).collect();
        let copies = copies.map_err(|error| Error::from(self.settings.place_of("initial").refuse(error)));
        guesses.extend(self.ranks.agree(copies)?);
        Ok(guesses)
    }

    /// Some `rows` of each column, as `S`, for a solve in `T`.
    fn columns<T: Real, S: Real>(&self, source: &Source, rows: Range<usize>) -> Result<Vec<Vec<S>>, Error> {
        let read = || {
            let file = source.open()?;
            columns_of(&file, rows).map_err(|fault| Error::from(source.file.place.refuse(fault)))
        };
        let (columns, largest) = self.ranks.agree(read())?;
        for (column, largest) in (1..).zip(largest) {
            let fits = check_size::<T>(self.ranks.reduce::<Max<f64>>(largest)?, self.settings.rows);
            fits.map_err(|fault| source.file.refuse(format_args!("column {column} {fault}")))?;
        }
        Ok(columns)
    }

    /// Points the solver's complaint at the key that caused it, and names the file of the `matrix`.
    pub fn blame(&self, error: SolverError, matrix: usize) -> Error {
        let key = if let SolverError::Problem { setting, .. } = error { setting } else { "matrix" };
        match (error, self.settings.matrices().get(matrix)) {
            (SolverError::Problem { problem, .. }, Some(source))
                if !["near_nullspace", "coordinates"].contains(&key) =>
            {
                self.settings.place_of(key).refuse(format_args!("{}: {problem}", source.file.path.display())).into()
            }
            (error, _) => Error::before_solving(error, &self.settings.place_of(key)),
        }
    }
}

/// Refuses `count` values of up to `largest` that would all vanish in `T`, or whose norm might overflow.
fn check_size<T: Real>(largest: f64, count: usize) -> Result<(), String> {
    if T::of(largest).is_infinite() || (largest * (count as f64).sqrt()).is_infinite() {
        Err(format!("reaches {largest:e}, too large for {}; rescale it", T::NAME))
    } else if largest > 0.0 && !T::of(largest).is_normal() {
        Err(format!("is at most {largest:e}, too small for {}; rescale it", T::NAME))
    } else {
        Ok(())
    }
}

/// Some rows of each column of an array of one axis or two, and the largest magnitude among them before rounding.
pub fn columns_of<T: Real>(array: &dyn Values, rows: Range<usize>) -> Result<(Vec<Vec<T>>, Vec<f64>), String> {
    let mut shape = array.shape();
    let count = shape.get(1).copied().unwrap_or(1);
    let columns: std::io::Result<Vec<Vec<T>>> = (0..count).map(|_| with_capacity(rows.len())).collect();
    let (mut columns, mut largest) = (columns.map_err(|error| error.to_string())?, vec![0.0; count]);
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
