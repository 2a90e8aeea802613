//! Krylov methods, and the solver that runs them.
//!
//! A method is a recurrence that runs on the device in *cycles*. Each starts from the true residual, scaled to a norm
//! near one so that no square overflows or vanishes, and ends when the recurrence claims success or meets trouble.
//! The host then recomputes the residual, and decides from that whether to stop or to begin another.
//!
//! Where rows differ in size, a recurrence weighs them, so that it sees what the [`Criterion`] sees. CG and MINRES
//! need that only in their stop test. The other methods take every inner product with the weights, which makes their
//! iterates those of the system whose rows are divided by their sizes.

mod bicgstab;
mod cg;
mod convergence;
mod estimate;
mod gmres;
mod iterate;
mod measure;
mod minres;
mod monitor;
mod recurrence;
mod residual;
mod solver;
mod weights;

pub use gmres::MAX_RESTART;
pub use solver::{Solver, State};
pub(crate) use {residual::scale_for, solver::Lockstep, solver::SETTLED, solver::check_symmetry};

/// A Krylov method. Each is preconditioned so that the residual which it follows is `b - A x` itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients, for a symmetric matrix that is positive or negative definite, or semidefinite with `b`
    /// in its range. An iteration takes one product and two sums over ranks.
    Cg,
    /// Conjugate gradients with one sum over ranks an iteration, for so many ranks that the sums take most of the time.
    /// It moves more vectors, and may take more iterations if the matrix is ill-conditioned.
    OneSumCg,
    /// For a symmetric matrix, definite or not, with a definite preconditioner. An iteration takes one product and three
    /// sums over ranks.
    MinRes,
    /// For any square matrix. An iteration takes two products and two sums over ranks. It may wander or break down.
    BiCgStab,
    /// For any square matrix. An iteration takes one product and two sums over ranks. The residual never rises.
    Gmres {
        /// The iterations of a cycle, from 1 to [`MAX_RESTART`]. Each adds a vector. 30 is usual.
        restart: usize,
    },
    /// A sparse factorisation, whose solution is refined by short cycles of GMRES. A [`System`](crate::sparse::System)
    /// makes the factors, and a [`Solver`] takes its preconditioner for them.
    Direct,
}

/// The iterations of a cycle that refines a direct solution.
const REFINEMENTS: usize = 7;

impl Method {
    /// The most vectors that a [`Solver`] holds, `x` and `b` included and a preconditioner's own left out.
    pub fn vectors(self) -> usize {
        match self {
            Self::Cg => 10,
            Self::OneSumCg => 12,
            Self::MinRes => 14,
            Self::BiCgStab => 13,
            Self::Gmres { restart } => restart.saturating_add(9),
            Self::Direct => REFINEMENTS + 9,
        }
    }

    /// As a job file has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cg => "cg",
            Self::OneSumCg => "cg-one-sum",
            Self::MinRes => "minres",
            Self::BiCgStab => "bicgstab",
            Self::Gmres { .. } => "gmres",
            Self::Direct => "direct",
        }
    }

    /// Whether it relies on the matrix being symmetric.
    pub fn needs_symmetry(self) -> bool {
        self.is_cg() || self == Self::MinRes
    }

    /// Whether it is a form of conjugate gradients.
    pub fn is_cg(self) -> bool {
        matches!(self, Self::Cg | Self::OneSumCg)
    }
}

/// Which relative residuals must meet the tolerance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Criterion {
    /// Both the plain and the scaled one. If the rows differ much in size and the method or the preconditioner relies on
    /// the diagonal `D`, so must `‖D⁻¹r‖₂ / ‖x‖₂`, as far as rounding allows. That sees unknowns in unlike units.
    #[default]
    Scaled,
    /// The plain one alone, for textbook iteration counts. It is blind to rows far smaller than the rest, as all are
    /// beside a penalty.
    Residual,
}

/// The norms of `r = b − A x`, relative to those of `b`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Residuals {
    /// `‖r‖₂ / ‖b‖₂`.
    pub plain: f64,
    /// `‖S⁻¹r‖₂ / ‖S⁻¹b‖₂`, where `S` holds the [size of each row](crate::sparse::Operator::row_sizes). Multiplying an
    /// equation by any number leaves it as it is.
    pub scaled: f64,
}

impl Criterion {
    /// The number that must meet the tolerance. It is NaN if a residual that counts is.
    pub fn judge(self, Residuals { plain, scaled }: Residuals) -> f64 {
        if self == Self::Residual || plain >= scaled || plain.is_nan() { plain } else { scaled }
    }
}
