//! What a caller may say about how a system is solved.

use crate::krylov::{Criterion, Method};
use crate::matrix::Options;
use crate::precond::Unknowns;
use oxsolve_kernels::Stop;

/// The preconditioners that a [`System`](super::System) builds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preconditioning {
    /// No preconditioner.
    None,
    /// [The diagonal](crate::sparse::Jacobi).
    Jacobi,
    /// [A polynomial](crate::sparse::Chebyshev) in the matrix.
    Chebyshev {
        /// It is odd.
        degree: usize,
    },
    /// [Algebraic multigrid](crate::sparse::Amg).
    Amg,
    /// An incomplete LU factorisation, or for CG and MINRES an incomplete Cholesky one.
    Ilu,
    /// For a symmetric saddle point: multigrid on its leading block, and on an approximate Schur complement.
    Block,
}

/// A method with its preconditioner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Approach {
    /// The method.
    pub method: Method,
    /// The direct method has none.
    pub preconditioner: Preconditioning,
    /// Whether the preconditioner is in its second form: multigrid that stops at a few thousand rows, a factorisation
    /// that drops less, or a block preconditioner with all of its Schur complement.
    pub is_second_form: bool,
}

impl Preconditioning {
    /// As a job file has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Jacobi => "jacobi",
            Self::Chebyshev { .. } => "chebyshev",
            Self::Amg => "amg",
            Self::Ilu => "ilu",
            Self::Block => "block",
        }
    }
}

impl std::fmt::Display for Approach {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let form = match (self.is_second_form, self.preconditioner) {
            (_, Preconditioning::None) => return formatter.write_str(self.method.name()),
            (false, _) => "",
            (true, Preconditioning::Amg) => " over a factorised level",
            (true, Preconditioning::Block) => " on the whole Schur complement",
            (true, _) => " that drops less",
        };
        write!(formatter, "{} with {}{form}", self.method.name(), self.preconditioner.name())
    }
}

/// How a [`System`](super::System) is to be solved. By default it decides everything, and makes sure of `x`.
#[derive(Clone)]
#[must_use]
pub struct Settings {
    pub(super) method: Option<Method>,
    pub(super) preconditioner: Option<Preconditioning>,
    pub(super) restart: Option<usize>,
    pub(super) criterion: Criterion,
    pub(super) tolerance: Option<f64>,
    pub(super) max_iterations: u64,
    pub(super) shares_reads: bool,
    pub(super) unknowns: Unknowns,
    pub(super) options: Options,
}

impl Settings {
    /// The residual at which `x` is tested, if there is no tolerance.
    pub const TESTED_AT: f64 = 1e-8;

    /// Only this method is used.
    pub fn method(self, method: Method) -> Self {
        Self { method: Some(method), ..self }
    }

    /// Only this preconditioner is used.
    pub fn preconditioner(self, preconditioner: Preconditioning) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// The iterations of a cycle, if the system chooses GMRES. The default is 30, or 100 with multigrid on an indefinite matrix.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart: Some(restart), ..self }
    }

    /// Which residuals must meet the tolerance.
    pub fn criterion(self, criterion: Criterion) -> Self {
        Self { criterion, ..self }
    }

    /// A solve ends at this relative residual, and `x` is not [tested](crate::sparse::Solver::accept_settled). With zero it
    /// takes all of its iterations.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The limit of [`System::solve`](super::System::solve), over all methods that it tries. The default is 100,000.
    pub fn max_iterations(self, max_iterations: u64) -> Self {
        Self { max_iterations, ..self }
    }

    /// With `true`, the system can [look ahead](super::System::look_ahead) to further right-hand sides. A lone one then
    /// takes a little longer.
    pub fn share_reads(self, shares_reads: bool) -> Self {
        Self { shares_reads, ..self }
    }

    /// What multigrid is told about the unknowns. By default their blocks are found from the pattern.
    pub fn unknowns(self, unknowns: Unknowns) -> Self {
        Self { unknowns, ..self }
    }

    /// The ranks that share the rows, as a communicator or as [`Options`].
    pub fn on_ranks(self, options: impl Into<Options>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// The residual at which the iterations stop.
    pub(super) fn stopping_residual(&self) -> Option<f64> {
        Some(self.tolerance.unwrap_or(Self::TESTED_AT)).filter(|&tolerance| tolerance != 0.0)
    }

    pub(super) fn stop(&self, max_iterations: u64) -> Stop {
        self.stopping_residual()
            .map_or(Stop::after(max_iterations), |tolerance| Stop::at_tolerance(tolerance, max_iterations))
    }

    /// Whether the iterations must be the textbook's, on the matrix as it is given.
    pub(super) fn is_textbook(&self) -> bool {
        self.criterion == Criterion::Residual && self.method.is_some() && self.preconditioner.is_some()
    }

    /// Whether some approach that they allow is built from the matrix's entries.
    pub(super) fn may_build(&self) -> bool {
        self.may_use_multigrid()
            || self.method == Some(Method::Direct)
            || self.preconditioner == Some(Preconditioning::Ilu)
    }

    pub(super) fn may_use_multigrid(&self) -> bool {
        let is_multigrid = |named| matches!(named, Preconditioning::Amg | Preconditioning::Block);
        self.method != Some(Method::Direct) && self.preconditioner.is_none_or(is_multigrid)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: None,
            preconditioner: None,
            restart: None,
            criterion: Criterion::default(),
            tolerance: None,
            max_iterations: 100_000,
            shares_reads: false,
            unknowns: Unknowns::default(),
            options: Options::default(),
        }
    }
}
