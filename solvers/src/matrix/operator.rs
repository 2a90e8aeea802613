//! What a Krylov method needs of a matrix.

use crate::linalg::entry_name;
use crate::support::{Result, Slot, wide_dot};
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Buffer, Real, Script, kernel};
use std::sync::Arc;

/// So many vectors share a read of a stored matrix.
pub const TOGETHER: usize = 4;

/// A vector, and the one for its product.
pub type Pair<'a, T> = (&'a Buffer<T>, &'a mut Buffer<T>);

/// A square matrix, known by what it does to a vector.
///
/// Its methods compute nothing: they add launches to a [`Script`], which a solver compiles into its iterations and
/// replays. So they are called only at set-up, and whatever changes later must live in a buffer or a scalar.
///
/// ```
/// use oxsolve_kernels::{Buffer, Index, Script, Table, kernel};
/// use oxsolve_solvers::sparse::{Identity, Method, Operator, Solver};
/// use oxsolve_solvers::{Queue, Result, Stop};
///
/// #[kernel]
/// fn second_difference(y: &mut f64, x: Table<f64>, at: Index) {
///     let [i] = at;
///     *y = 2.0 * x[i] - (if i > 0 { x[i - 1] } else { 0.0 }) - (if i + 1 < x.len() { x[i + 1] } else { 0.0 });
/// }
///
/// struct Rod(usize);
///
/// impl Operator<f64> for Rod {
///     fn rows(&self) -> usize {
///         self.0
///     }
///
///     fn apply(&mut self, x: &Buffer<f64>, y: &mut Buffer<f64>, script: &mut Script) -> Result<()> {
///         Ok(script.launch(self.0, second_difference(y, x))?)
///     }
/// }
///
/// let mut x = [0.0; 3];
/// let mut solver = Solver::new(&Queue::serial(), &mut Rod(3), Method::Cg, &mut Identity)?;
/// solver.solve(&[1.0; 3], &mut x, Stop::at_tolerance(1e-12, 9))?;
/// assert_eq!(x, [1.5, 2.0, 1.5]);
/// # Ok::<(), oxsolve_solvers::Error>(())
/// ```
pub trait Operator<T: Real> {
    /// The rows that this rank holds, which is the length of its part of every vector.
    fn rows(&self) -> usize;

    /// Adds `y = A x` to the script. It must assign every element of `y`.
    fn apply(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, script: &mut Script) -> Result<()>;

    /// Adds `y = A x` for each pair, with the bits of [`apply`](Self::apply). A stored matrix is read once for four.
    fn apply_to_all(&mut self, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        pairs.iter_mut().try_for_each(|(x, y)| self.apply(x, y, script))
    }

    /// Adds `y = A x` to the script, and leaves this rank's part of `xᵀy` in the one element of `dot`.
    /// Fusing the two saves a pass.
    fn apply_and_dot(&mut self, x: &Buffer<T>, y: &mut Buffer<T>, dot: Slot, script: &mut Script) -> Result<()> {
        self.apply(x, y, script)?;
        Ok(script.launch(x.len(), wide_dot(x, &*y, dot))?)
    }

    /// Adds `r = b - A x`, on which every verdict rests. It runs seldom, so it can afford more digits than `apply`.
    fn residual(&mut self, x: &Buffer<T>, b: &Buffer<T>, r: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        self.apply(x, r, script)?;
        Ok(script.launch(b.len(), subtract_from(r, b))?)
    }

    /// This rank's part of the diagonal, for the preconditioners that need it. It is always the same buffer.
    fn diagonal(&self) -> Option<&Buffer<T>> {
        None
    }

    /// The largest magnitude in each of this rank's rows, or one for an empty row. It is always the same buffer.
    ///
    /// Any positive numbers will do that scale as the rows do. Without them, each run of a solver that needs them
    /// starts by estimating them from eight products.
    fn row_sizes(&self) -> Option<&Buffer<T>> {
        None
    }

    /// How far the whole matrix is from symmetric, if that is known and it is not.
    fn asymmetry(&self) -> Option<Asymmetry> {
        None
    }

    /// The ranks that share the rows, in order.
    fn communicator(&self) -> Arc<dyn Communicator> {
        Arc::new(OneProcess)
    }

    /// The matrix whose `apply` and diagonal are this operator's, if there is one. A tuned kernel may read it directly.
    fn as_matrix(&self) -> Option<&super::Matrix<T>> {
        None
    }
}

/// The entry of a matrix that differs most from its mirror image, for the size of their rows.
/// Conjugate gradients refuse a matrix whose ratio is above 10⁻⁵.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Asymmetry {
    /// The difference, as a share of the geometric mean of the largest entries of their two rows.
    pub ratio: f64,
    /// The entry's row, from zero.
    pub row: usize,
    /// The entry's column, from zero.
    pub column: usize,
}

impl Asymmetry {
    /// The asymmetry that an operator of your own reports.
    pub fn new(ratio: f64, row: usize, column: usize) -> Self {
        Self { ratio, row, column }
    }

    /// Whether it rules out conjugate gradients. That of finite elements written to a few digits does not.
    pub(crate) fn is_significant(&self) -> bool {
        self.ratio > 1e-5
    }
}

impl std::fmt::Display for Asymmetry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [one, other] = [entry_name(self.row, self.column), entry_name(self.column, self.row)];
        write!(formatter, "entries {one} and {other} differ by {:.1e} of the size of their rows", self.ratio)
    }
}

#[kernel]
pub fn subtract_from<T: Real>(product: &mut T, b: &T) {
    *product = *b - *product;
}
