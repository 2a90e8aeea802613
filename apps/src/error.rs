//! The ways in which a command can go wrong.

use crate::job::Place;

/// A complete message for the user: the place, the cause and the cure. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// The wording for a documented feature that is not built yet.
pub fn lacks(feature: &str, cure: &str) -> String {
    format!("this version of oxsolve lacks {feature}; {cure}")
}

/// Why a command ends without its results.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Something broke that was not the user's input. The exit status is 1.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Blames `place` for an error that the job caused. A fault of the device is a failure instead.
    pub fn before_solving(error: impl Into<oxsolve_solvers::Error>, place: &Place) -> Self {
        use oxsolve_kernels::Error::{Invalid, OutOfMemory};
        use oxsolve_solvers::Error::{Kernels, Problem};
        match error.into() {
            Problem { problem, .. } => place.refuse(problem).into(),
            Kernels(error @ (OutOfMemory { .. } | Invalid(_))) => place.refuse(error).into(),
            other => other.into(),
        }
    }
}

impl From<oxsolve_solvers::Error> for Error {
    fn from(error: oxsolve_solvers::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<oxsolve_kernels::Error> for Error {
    fn from(error: oxsolve_kernels::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
