//! Preconditioners: cheap approximations of a matrix's inverse.

mod amg;
mod chebyshev;
mod dense;
mod direct;
mod ilu;
mod jacobi;
mod saddle;
mod transfer;

pub use amg::{Amg, LevelSize, MAX_MODES, Unknowns};
pub use chebyshev::{Chebyshev, MAX_DEGREE};
pub use jacobi::Jacobi;
pub(crate) use {
    amg::laplacian::*,
    amg::{Depth, Modes},
    chebyshev::{DOMINANT_SPECTRUM, chebyshev_weights},
    direct::{Direct, DirectCost, DirectPlan},
    ilu::{Ilu, IluKind},
    jacobi::diagonal_of,
    saddle::{BlockDiagonal, Schur},
};

use crate::Result;
use crate::matrix::{Operator, Pair};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Buffer, Queue, Real, Script};

/// A fixed linear map `z = M⁻¹ r` that is near `A⁻¹`. For conjugate gradients it must be symmetric and definite.
///
/// Like an [`Operator`], it adds its launches to a script at set-up, and whatever changes later lives on the device.
pub trait Preconditioner<T: Real> {
    /// Works out what it needs from the operator. A solver calls this once, at set-up. If one rank fails here, all must.
    fn prepare(&mut self, _queue: &Queue, _operator: &mut dyn Operator<T>) -> Result<()> {
        Ok(())
    }

    /// Adds `z = M⁻¹ r` to the script, where `a` is the operator. It must assign every element of `z`.
    fn apply(&mut self, a: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()>;

    /// Adds `z = M⁻¹ r` for each pair, with the bits of [`apply`](Self::apply). They may share their products with `a`.
    fn apply_to_all(&mut self, a: &mut dyn Operator<T>, pairs: &mut [Pair<T>], script: &mut Script) -> Result<()> {
        pairs.iter_mut().try_for_each(|(r, z)| self.apply(a, r, z, script))
    }

    /// Whether it divides by the diagonal, so that new values of a [`Matrix`](crate::sparse::Matrix) must leave no zero
    /// there.
    fn divides_by_diagonal(&self) -> bool {
        self.form() == Form::Diagonal
    }

    /// What a method may fuse into its own kernels.
    #[doc(hidden)]
    fn form(&self) -> Form {
        Form::General
    }
}

/// What a method can assume of `M`. A saved state holds its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Identity,
    /// `M` is the operator's diagonal.
    Diagonal,
    General,
}

/// No preconditioner.
#[derive(Debug, Clone, Copy, Default)]
pub struct Identity;

impl<T: Real> Preconditioner<T> for Identity {
    fn apply(&mut self, _: &mut dyn Operator<T>, r: &Buffer<T>, z: &mut Buffer<T>, script: &mut Script) -> Result<()> {
        Ok(script.launch(r.len(), copy(z, r))?)
    }

    fn form(&self) -> Form {
        Form::Identity
    }
}
