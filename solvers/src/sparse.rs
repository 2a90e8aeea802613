//! Sparse linear systems `A x = b`, by Krylov methods that stay on the device, or by a factorisation.
//!
//! ```
//! use oxsolve_solvers::sparse::{self, sprs::CsMat};
//! use oxsolve_solvers::{Choice, Queue};
//!
//! let a = CsMat::new((2, 2), vec![0, 2, 4], vec![0, 1, 0, 1], vec![4.0, -1.0, -1.0, 3.0]);
//! let x = sparse::solve(&Queue::open(Choice::Auto, None)?, a.view(), &[2.0, 5.0])?;
//! assert!((x[0] - 1.0).abs() < 1e-12 && (x[1] - 2.0).abs() < 1e-12);
//! # Ok::<(), oxsolve_solvers::Error>(())
//! ```
//!
//! - [`solve`] needs only the matrix and `b`. A [`System`] does the same for many of them, and takes [`Settings`].
//! - A [`Solver`] runs one [`Method`] on an [`Operator`], with a [`Preconditioner`]. Either can be your own.
//! - [`Matrix`] is the operator of a `sprs` matrix, and [`OnGrid`] that of a stencil.
//! - [`files`] reads and writes matrices, [`poisson`] makes one, and [`scatter`] shares one among ranks.

pub use crate::krylov::{Criterion, MAX_RESTART, Method, Residuals, Solver, State};
pub use crate::matrix::{Asymmetry, Layout, MAX_ROWS, Matrix, OnGrid, Operator, Options, Pair};
pub use crate::matrix::{files, poisson, poisson_nonzeros, row_sums, scatter, split_rows};
pub use crate::precond::{
    Amg, Chebyshev, Identity, Jacobi, LevelSize, MAX_DEGREE, MAX_MODES, Preconditioner, Unknowns,
};
pub use crate::system::{
    Approach, Decision, Findings, Preconditioning, Settings, Singularity, System, SystemState, solve,
};
/// The version of the `sprs` crate whose matrices these are.
pub use sprs;
