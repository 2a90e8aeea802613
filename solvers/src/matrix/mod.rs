//! Sparse matrices: in files, on the host during set-up, and as an operator in a backend's memory.
//!
//! A rank's rows are cut in three. The bulk is their entries in the rank's own columns, in one of two layouts. Rows
//! far longer than the rest are kept apart and cut into pieces, so that they hold up no thread. So are the entries in
//! other ranks' columns, which wait for the ghosts while the rest is multiplied.

mod checks;
mod csr;
mod distributed;
pub mod files;
mod layout;
mod operator;
mod own_rows;
mod patterns;
mod pieces;
mod poisson;
mod ranks;
mod rowwise;
mod sliced;
mod ties;

pub use layout::Layout;
pub use operator::{Asymmetry, Operator};
pub use poisson::{poisson, poisson_nonzeros};
pub use ranks::{scatter, split_rows};
pub use ties::find_ties;
pub(crate) use {csr::*, distributed::*, layout::lanes_for, operator::subtract_from, ties::Stiffness};

use crate::support::{Result, Slot, refuse, slots, threads};
use checks::{Requirements, Scan};
use layout::Bulk;
use own_rows::OwnRows;
use oxsolve_kernels::comm::{Communicator, Ghosts, OneProcess};
use oxsolve_kernels::{Buffer, Bytes, Queue, Real, Script, Sum, Table, kernel};
use pieces::Pieces;
use sprs::{CsMatViewI, SpIndex};
use std::ops::Range;
use std::sync::Arc;

/// The most rows of one rank. All ranks together may have any number, and a rank any number of nonzeros.
pub const MAX_ROWS: usize = u32::MAX as usize;

/// Who shares a [`Matrix`], and how it is held. A communicator converts into one with the defaults.
#[derive(Clone)]
#[must_use]
pub struct Options {
    communicator: Arc<dyn Communicator>,
    gpu_aware: bool,
    layout: Option<Layout>,
    threads: Option<usize>,
}

impl Options {
    /// With `true`, the communicator gets a GPU's own pointers, not copies in pinned host memory.
    pub fn gpu_aware(self, gpu_aware: bool) -> Self {
        Self { gpu_aware, ..self }
    }

    /// The most threads that lay the matrix out. By default they are a host backend's own, or beside a GPU, one for
    /// each core that the process may use.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Overrides the layout that the row lengths and the backend would choose.
    pub fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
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
    fingerprint: u64,
    asymmetry: Option<Asymmetry>,
    pub(crate) stiffness: Stiffness,
    pub(crate) requirements: Requirements,
    diagonal: Buffer<T>,
    /// Absent if the matrix is [unmeasured](Self::unmeasured).
    row_sizes: Option<Buffer<T>>,
    /// Rows with more entries than this in the rank's own columns are not in the bulk.
    longest: usize,
    bulk: Bulk<T>,
    long: Pieces<T>,
    remote: Pieces<T>,
    ghosts: Ghosts<T>,
    /// What each part adds to `xᵀA x`.
    dots: Buffer<f64>,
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
        let by_rows = rows.is_csc().then(|| rows.to_other_storage());
        let rows = by_rows.as_ref().map_or(rows, |matrix| matrix.view());
        let Options { communicator: ranks, gpu_aware, layout, threads } = options.into();
        let threads = threads.unwrap_or_else(|| threads::beside(queue));
        let workers = Workers { queue: queue.clone(), ranks, threads, gpu_aware };
        let mut matrix = Self::unmeasured(rows, &workers, layout)?;
        let own = OwnRows::new(rows, matrix.starts.clone(), &*workers.ranks, threads);
        let sizes = own.sizes();
        matrix.asymmetry = checks::asymmetry(&own, &sizes)?;
        matrix.stiffness.set(ties::measure(&own, &sizes, matrix.is_symmetric())?);
        matrix.row_sizes = Some(workers.upload(sizes)?.named("row sizes"));
        Ok(matrix)
    }

    /// From a CSR matrix, whose symmetry and row sizes are of no interest.
    pub(crate) fn unmeasured<I: SpIndex, P: SpIndex>(
        rows: CsMatViewI<T, I, P>,
        workers: &Workers,
        layout: Option<Layout>,
    ) -> Result<Self> {
        let Workers { queue, ranks, .. } = workers;
        let rows = OwnRows::new(rows, ranks.starts(rows.rows())?, &**ranks, workers.threads);
        let Scan { ghosts: wanted, longest: widest, fingerprint } = ranks.agree(Scan::new(&rows))?;
        let ghosts = workers.ghosts(rows.count(), &wanted)?;
        let allocate = || -> Result<_> {
            let (bulk, longest) = Bulk::new(queue, &rows, layout)?;
            let long =
                Pieces::new(queue, &rows, widest > longest, |row| row.long(longest), |column| column - rows.own.start)?;
            let ghost_of = |column| wanted.partition_point(|&ghost| ghost < column);
            let remote = Pieces::new(queue, &rows, !wanted.is_empty(), |row| row.remote(), ghost_of)?;
            Ok((bulk, longest, long, remote, queue.zeros(rows.count())?.named("diagonal"), queue.zeros(4)?))
        };
        let (bulk, longest, long, remote, diagonal, dots) = ranks.agree(allocate())?;
        let nonzeros = ranks.reduce::<Sum<u64>>(rows.nonzeros() as u64)?;
        let mut matrix = Self {
            workers: workers.clone(),
            starts: rows.starts.clone(),
            nonzeros,
            fingerprint,
            asymmetry: None,
            stiffness: Stiffness::default(),
            requirements: Requirements::default(),
            diagonal,
            row_sizes: None,
            longest,
            bulk,
            long,
            remote,
            ghosts,
            dots,
        };
        matrix.fill(&rows).map(|()| matrix)
    }

    /// Takes new values for the same entries. Solvers that were set up with this matrix use them from now on. It
    /// allocates nothing on the device, and compiles nothing.
    ///
    /// # Errors
    /// If the entries are other ones, a value is not finite, or one of those solvers would have refused the values: they
    /// are unsymmetric under conjugate gradients, or have a zero on a diagonal that a preconditioner divides by. The
    /// matrix is then unchanged.
    pub fn set_values<I: SpIndex, P: SpIndex>(&mut self, rows: CsMatViewI<T, I, P>) -> Result<()> {
        let by_rows = rows.is_csc().then(|| rows.to_other_storage());
        let rows = by_rows.as_ref().map_or(rows, |matrix| matrix.view());
        let ranks = self.communicator();
        ranks.agree(self.check_pattern(rows))?;
        let own = OwnRows::new(rows, self.starts.clone(), &*ranks, self.workers.threads);
        let sizes = own.sizes();
        let asymmetry = checks::asymmetry(&own, &sizes)?;
        ranks.agree(self.requirements.check(&own, asymmetry))?;
        self.asymmetry = asymmetry;
        self.stiffness.set(ties::measure(&own, &sizes, self.is_symmetric())?);
        self.fill(&own)?;
        Ok(ranks.agree(self.row_sizes.iter_mut().try_for_each(|buffer| buffer.write(&sizes)))?)
    }

    pub(crate) fn is_symmetric(&self) -> bool {
        self.asymmetry.is_none_or(|found| !found.is_significant())
    }

    /// Refuses a CSR matrix with other entries than this one's, or a value that is not finite.
    pub(crate) fn check_pattern<I: SpIndex, P: SpIndex>(&self, rows: CsMatViewI<T, I, P>) -> Result<()> {
        let own = OwnRows::new(rows, self.starts.clone(), &*self.workers.ranks, self.workers.threads);
        match rows.rows() == self.rows() && Scan::new(&own)?.fingerprint == self.fingerprint {
            true => Ok(()),
            false => refuse!("matrix", "its entries are not where they were; keep the pattern, or make a new `Matrix`"),
        }
    }

    fn fill<I: SpIndex, P: SpIndex>(&mut self, rows: &OwnRows<T, I, P>) -> Result<()> {
        let longest = self.longest;
        let mut write = || {
            self.bulk.fill(rows, longest)?;
            self.long.fill(rows, |row| row.long(longest))?;
            self.remote.fill(rows, |row| row.remote())?;
            rows.fill(&mut self.diagonal, |block| {
                rows.iter(block).map(|row| row.find(row.global).unwrap_or(T::ZERO)).collect()
            })
        };
        rows.ranks.agree(write())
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

    /// Raises the [tie stiffness](Self::tie_stiffness) to one that [`find_ties`] gave, until the values change.
    pub fn heed_ties(&mut self, stiffness: f64) {
        self.stiffness.set(self.stiffness.get().max(stiffness));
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
            Bulk::Narrow(rows) if self.long.is_empty() && self.remote.is_empty() => Some(rows),
            _ => None,
        }
    }

    fn multiply<S: Real>(
        &mut self,
        x: &Buffer<T>,
        y: &mut Buffer<S>,
        dot: Option<Slot>,
        script: &mut Script,
    ) -> Result<()> {
        if [x.len(), y.len()] != [self.rows(); 2] {
            let (rows, x, y) = (self.rows(), x.len(), y.len());
            refuse!("matrix", "has {rows} rows here, but the vectors have {x} and {y}; make them agree");
        }
        let [of_bulk, of_slices, of_long, of_remote] = slots(&mut self.dots, 0)?;
        let (of_bulk, total) = match dot {
            Some(dot) if self.bulk.has_two_parts() || !self.long.is_empty() || !self.remote.is_empty() => {
                (Some(of_bulk), Some(dot))
            }
            dot => (dot, None),
        };
        self.ghosts.exchange(x, script, |script| {
            script.extend(self.bulk.product(x, y, of_bulk, of_slices)?)?;
            Result::<_>::Ok(script.extend(self.long.added_product(x, x, y, of_long)?)?)
        })?;
        script.extend(self.remote.added_product(self.ghosts.values(), x, y, of_remote)?)?;
        total.map_or(Ok(()), |total| Ok(script.launch(1, add_dots(total, &self.dots))?))
    }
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

    fn apply_and_dot(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, dot: Slot, script: &mut Script) -> Result<()> {
        self.multiply(x, y, Some(dot), script)
    }

    fn residual(&mut self, x: &Buffer<T>, b: &Buffer<T>, r: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        if size_of::<T>() == size_of::<f64>() {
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
        self.row_sizes.as_ref()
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
