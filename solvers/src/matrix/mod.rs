//! Sparse matrices: in files, and as an operator in a backend's memory.
//!
//! A rank's rows are cut in three. The bulk is their entries in the rank's own columns, in one of two layouts. Rows
//! far longer than the rest are kept apart and cut into pieces, so that they hold up no thread. So are the entries in
//! other ranks' columns, which wait for the ghosts while the rest is multiplied.

mod checks;
pub mod files;
mod layout;
mod on_grid;
mod operator;
mod patterns;
mod pieces;
mod poisson;
mod ranks;
mod rowwise;
mod sliced;
mod split;
mod ties;

pub use layout::Layout;
pub use on_grid::OnGrid;
pub use operator::{Asymmetry, Operator, Pair};
pub use poisson::{poisson, poisson_nonzeros, row_sums};
pub use ranks::{scatter, split_rows};
#[cfg(feature = "cuda")]
pub(crate) use rowwise::MOST_RESIDENT;
pub(crate) use {checks::*, layout::lanes_for, operator::TOGETHER, operator::subtract_from, ties::Stiffness};

use crate::linalg::{DistributedCsr, HostRows, Uploader, Workers};
use crate::support::{Result, Slot, refuse, slots, threads};
use layout::Bulk;
use oxsolve_kernels::comm::{Communicator, Ghosts, OneProcess};
use oxsolve_kernels::{Buffer, Bytes, Index, Launch, Queue, Real, Row, Script, Table, kernel};
use pieces::Pieces;
use split::{Rest, Split};
use sprs::{CsMatViewI, SpIndex};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// The most rows of one rank. All ranks together may have any number, and a rank any number of nonzeros.
pub const MAX_ROWS: usize = u32::MAX as usize;

/// Who shares a [`Matrix`], and how it is held. A communicator converts into one with the defaults.
#[derive(Clone)]
#[must_use]
pub struct Options {
    communicator: Arc<dyn Communicator>,
    gpu_aware: bool,
    pub(crate) layout: Option<Layout>,
    threads: Option<usize>,
}

impl Options {
    /// With `true`, the communicator gets a GPU's own pointers, not copies in pinned host memory.
    pub fn gpu_aware(self, gpu_aware: bool) -> Self {
        Self { gpu_aware, ..self }
    }

    /// The most threads that copy the matrix to the device. By default they are a host backend's own, or beside a GPU, one for
    /// each core that the process may use.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Overrides the layout that the row lengths and the backend would choose.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    pub(crate) fn workers(&self, queue: &Queue) -> Workers {
        let threads = self.threads.unwrap_or_else(|| threads::beside(queue)).max(1);
        Workers { queue: queue.clone(), ranks: self.communicator.clone(), threads, gpu_aware: self.gpu_aware }
    }
}

impl<C: Communicator + 'static> From<Arc<C>> for Options {
    fn from(communicator: Arc<C>) -> Self {
        Self::from(communicator as Arc<dyn Communicator>)
    }
}

impl From<Arc<dyn Communicator>> for Options {
    fn from(communicator: Arc<dyn Communicator>) -> Self {
        Self { communicator, gpu_aware: false, layout: None, threads: None }
    }
}

impl Default for Options {
    /// One process.
    fn default() -> Self {
        Self::from(Arc::new(OneProcess) as Arc<dyn Communicator>)
    }
}

/// This rank's rows of a square sparse matrix, as an [`Operator`].
///
/// # Cost
/// A value and at most four bytes for each nonzero, and two values and 8 to 16 bytes for each row. A product reads
/// every value. It has the same bits run after run, for any number of threads.
pub struct Matrix<T> {
    pub(crate) workers: Workers,
    /// Where each rank's rows start, and then their end.
    starts: Vec<usize>,
    nonzeros: u64,
    /// Only of a matrix that is the user's.
    uploader: Option<Mutex<Uploader>>,
    asymmetry: Option<Asymmetry>,
    pub(crate) stiffness: Stiffness,
    pub(crate) requirements: Requirements,
    diagonal: Buffer<T>,
    row_sizes: Buffer<T>,
    /// Rows with more entries than this in the rank's own columns are not in the bulk.
    longest: usize,
    bulk: Bulk<T>,
    outliers: Outliers<T>,
    /// Room for the vectors that share a product, once some have.
    interleaved: Option<Buffer<T>>,
    /// What each part adds to `xᵀA x`.
    dots: Buffer<f64>,
}

/// The entries that are not in the bulk.
struct Outliers<T> {
    long: Option<Pieces<T>>,
    remote: Option<Pieces<T>>,
    ghosts: Ghosts<T>,
}

impl<T: Real> Matrix<T> {
    /// Copies a CSR or CSC matrix to the queue's device.
    ///
    /// # Errors
    /// If it is not square, has a value that is not finite, or does not fit.
    pub fn new<I: SpIndex, P: SpIndex>(queue: &Queue, matrix: CsMatViewI<T, I, P>) -> Result<Self> {
        Self::on_ranks(queue, matrix, Options::default())
    }

    /// Copies this rank's `rows`, with all their columns, to its device. `options` is a communicator or [`Options`].
    ///
    /// The ranks' rows follow each other, and a rank may have none. If one rank is refused, all are.
    pub fn on_ranks<I: SpIndex, P: SpIndex>(
        queue: &Queue,
        rows: CsMatViewI<T, I, P>,
        options: impl Into<Options>,
    ) -> Result<Self> {
        let options: Options = options.into();
        let workers = options.workers(queue);
        let (mut uploader, a) = HostRows::of(rows, |rows| Uploader::first(rows, &workers))?;
        uploader.forget_pattern();
        let mut matrix = Self { uploader: Some(uploader.into()), ..Self::unmeasured(&a, &workers, options.layout)? };
        matrix.note(&Measurements::new(&a, &workers)?);
        Ok(matrix)
    }

    /// From a square matrix on the device, whose rows are sorted if they have ghosts.
    pub(crate) fn unmeasured(a: &DistributedCsr, workers: &Workers, layout: Option<Layout>) -> Result<Self> {
        let (queue, rows, nonzeros) = (&workers.queue, a.rows.rows(), a.nonzeros(workers)?);
        let ghosts = workers.ghosts(rows, &a.columns.ghosts)?;
        workers.each(|| {
            let (bulk, split) = Bulk::new(a, layout)?;
            let pieces = |rest| split.rest(rest)?.as_ref().map(Pieces::new).transpose();
            let mut matrix = Self {
                workers: workers.clone(),
                starts: a.columns.starts.clone(),
                nonzeros,
                uploader: None,
                asymmetry: None,
                stiffness: Stiffness::default(),
                requirements: Requirements::default(),
                diagonal: queue.zeros(rows)?.named("diagonal"),
                row_sizes: queue.zeros(rows)?.named("row sizes"),
                longest: split.longest,
                bulk,
                outliers: Outliers { long: pieces(Rest::Long)?, remote: pieces(Rest::Remote)?, ghosts },
                interleaved: None,
                dots: queue.zeros(4)?,
            };
            matrix.write_values(&split).map(|()| matrix)
        })
    }

    pub(crate) fn note(&mut self, measurements: &Measurements) {
        self.asymmetry = measurements.asymmetry;
        self.stiffness.set(measurements.stiffness);
    }

    /// Takes new values for the same entries. Solvers that were set up with this matrix use them from now on. The layout
    /// is kept, and the device holds a copy of the `rows` only meanwhile.
    ///
    /// # Errors
    /// If the entries are other ones, a value is not finite, or one of those solvers would have refused the values: they
    /// are unsymmetric under conjugate gradients, or have a zero on a diagonal that a preconditioner divides by. The
    /// matrix is then unchanged.
    pub fn set_values<I: SpIndex, P: SpIndex>(&mut self, rows: CsMatViewI<T, I, P>) -> Result<()> {
        let a = self.upload_again(rows)?;
        let measurements = Measurements::new(&a, &self.workers)?;
        self.workers.each(|| self.requirements.check(&measurements))?;
        self.note(&measurements);
        self.fill(&a)
    }

    pub(crate) fn is_symmetric(&self) -> bool {
        self.asymmetry.is_none_or(|found| !found.is_significant())
    }

    /// Refuses `rows` with other entries than this matrix's, or a value that is not finite.
    pub(crate) fn upload_again<I: SpIndex, P: SpIndex>(&self, rows: CsMatViewI<T, I, P>) -> Result<DistributedCsr> {
        let mut uploader =
            self.uploader.as_ref().expect("users see only their own").lock().unwrap_or_else(PoisonError::into_inner);
        let a = HostRows::of(rows, |rows| uploader.upload_again(rows));
        uploader.forget_pattern();
        a
    }

    /// Takes the values of a matrix whose entries lie where, and in the order that, its own did.
    pub(crate) fn fill(&mut self, a: &DistributedCsr) -> Result<()> {
        self.workers.clone().each(|| self.write_values(&Split::new(a, self.longest)?))
    }

    fn write_values(&mut self, split: &Split) -> Result<()> {
        self.bulk.fill(split)?;
        for (pieces, rest) in [(&mut self.outliers.long, Rest::Long), (&mut self.outliers.remote, Rest::Remote)] {
            if let Some((pieces, part)) = pieces.as_mut().zip(split.rest(rest)?) {
                pieces.fill(&part)?;
            }
        }
        let call = measure_rows(&mut self.row_sizes, &mut self.diagonal, split.a.row_columns(), split.a.row_values());
        Ok(self.workers.queue.launch(split.a.rows(), call)?)
    }

    /// This rank's rows, by their numbers in the whole matrix.
    pub fn own_rows(&self) -> Range<usize> {
        self.starts[self.workers.ranks.rank()]..self.starts[self.workers.ranks.rank() + 1]
    }

    /// The stored entries of all ranks, explicit zeroes included.
    pub fn nonzeros(&self) -> u64 {
        self.nonzeros
    }

    /// If some unknowns are tied together over 1000 times as stiffly as to the rest, the worst such ratio.
    ///
    /// A penalty between unknowns makes such a tie, and so does a stiff island in a soft medium. The error of a tied
    /// group can be that many times what its residual suggests.
    pub fn tie_stiffness(&self) -> Option<f64> {
        Some(self.stiffness.get()).filter(|&stiffness| stiffness > 1.0)
    }

    /// How this rank holds the bulk of its rows.
    pub fn layout(&self) -> Layout {
        self.bulk.layout()
    }

    /// About the most device memory that so many rows and nonzeros take.
    pub fn bytes_needed(rows: usize, nonzeros: u128) -> Bytes {
        let (value, index) = (size_of::<T>() as u128, size_of::<u32>() as u128);
        Bytes(nonzeros.saturating_mul(value + index).saturating_add(rows as u128 * 2 * (value + index)))
    }

    /// Its CSR form, if that holds every entry.
    #[cfg(feature = "cuda")]
    pub(crate) fn whole_rows(&self) -> Option<&rowwise::Rowwise<T, u32>> {
        match &self.bulk {
            Bulk::Narrow(rows) if self.outliers.is_empty() => Some(rows),
            _ => None,
        }
    }

    /// Adds `y = A x` to the script, with rows summed in `S`, and with a `dot`, this rank's part of `xᵀy`.
    pub(crate) fn multiply<S: Real>(
        &mut self,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Option<Slot>,
        script: &mut Script,
    ) -> Result<()> {
        self.check_lengths(x.len(), y.len())?;
        let [of_bulk, of_slices, of_long, of_remote] = slots(&mut self.dots, 0)?;
        let (of_bulk, total) = match dot {
            Some(dot) if self.bulk.has_two_parts() || !self.outliers.is_empty() => (Some(of_bulk), Some(dot)),
            dot => (dot, None),
        };
        let bulk = self.bulk.product(x, y, of_bulk, of_slices)?;
        self.outliers.add(x, y, bulk, [of_long, of_remote], script)?;
        total.map_or(Ok(()), |total| Ok(script.launch(1, add_dots(total, &self.dots))?))
    }

    fn check_lengths(&self, x: usize, y: usize) -> Result<()> {
        match self.rows() {
            rows if [x, y] == [rows; 2] => Ok(()),
            rows => refuse!("matrix", "has {rows} rows here, but the vectors have {x} and {y}; make them agree"),
        }
    }
}

impl<T: Real> Outliers<T> {
    fn is_empty(&self) -> bool {
        self.long.is_none() && self.remote.is_none()
    }

    /// Adds their product with `x` to `y`, after the launches of the `bulk`, which run while the ghosts travel.
    fn add<S: Real>(
        &mut self,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        bulk: Vec<Launch>,
        [of_long, of_remote]: [Slot; 2],
        script: &mut Script,
    ) -> Result<()> {
        self.ghosts.exchange(x, script, |script| {
            script.extend(bulk)?;
            if let Some(long) = &mut self.long {
                script.extend(long.added_product(x, x, y, of_long)?)?;
            }
            Result::<_>::Ok(())
        })?;
        if let Some(remote) = &mut self.remote {
            script.extend(remote.added_product(self.ghosts.values(), x, y, of_remote)?)?;
        }
        Ok(())
    }
}

#[kernel]
fn measure_rows<T: Real>(size: &mut T, diagonal: &mut T, columns: Row<u32>, values: Row<f64>, at: Index) {
    let (largest, own) = size_and_diagonal(columns, values, at[0]);
    (*size, *diagonal) = (T::of(largest), T::of(own));
}

#[kernel]
fn subtract_wide<T: Real>(r: &mut T, b: &T, product: &f64) {
    *r = T::of(b.as_f64() - *product);
}

#[kernel]
fn add_dots(total: &mut f64, parts: Table<f64>) {
    *total = parts[0] + parts[1] + parts[2] + parts[3];
}

impl<T: Real> Operator<T> for Matrix<T> {
    fn rows(&self) -> usize {
        self.diagonal.len()
    }

    fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.multiply(x, y, None, script)
    }

    fn apply_to_all(&mut self, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        pairs.iter().try_for_each(|(x, y)| self.check_lengths(x.len(), y.len()))?;
        let (groups, rest) = pairs.as_chunks_mut();
        for group in groups {
            let room = self.interleaved.take().map_or_else(|| script.queue().zeros(TOGETHER * self.rows()), Ok)?;
            let mut bulk = self.bulk.products(group, self.interleaved.insert(room))?;
            for (x, y) in group {
                self.outliers.add(x, y, std::mem::take(&mut bulk), slots(&mut self.dots, 2)?, script)?;
            }
        }
        rest.iter_mut().try_for_each(|(x, y)| self.apply(x, y, script))
    }

    fn apply_and_dot(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, dot: Slot, script: &mut Script) -> Result<()> {
        self.multiply(x, y, Some(dot), script)
    }

    fn residual(&mut self, x: &Buffer<T>, b: &Buffer<T>, r: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        if !crate::is_narrow::<T>() {
            self.multiply(x, r, None, script)?;
            return Ok(script.launch(b.len(), subtract_from(r, b))?);
        }
        // In `f32` itself, the rounding of a row's sum could be all of the residual.
        let mut product = script.queue().zeros::<f64>(b.len())?.named("A x");
        self.multiply(x, &mut product, None, script)?;
        Ok(script.launch(b.len(), subtract_wide(r, b, &product))?)
    }

    fn diagonal(&self) -> Option<&Buffer<T>> {
        Some(&self.diagonal)
    }

    fn row_sizes(&self) -> Option<&Buffer<T>> {
        Some(&self.row_sizes)
    }

    fn asymmetry(&self) -> Option<Asymmetry> {
        self.asymmetry
    }

    fn communicator(&self) -> Arc<dyn Communicator> {
        self.workers.ranks.clone()
    }

    fn as_matrix(&self) -> Option<&Self> {
        Some(self)
    }
}
