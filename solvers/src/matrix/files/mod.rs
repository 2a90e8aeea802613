//! Matrices and vectors in Matrix Market, Boeing, SciPy, PETSc and MATLAB files, and in SuiteSparse's archives.
//!
//! The format is told from the content. A file is read whole and right, or refused with an
//! [`Error::File`](crate::Error::File) that names the cause and the cure. `docs/matrix-files.md` lists the forms and
//! limits.
//!
//! ```
//! use oxsolve_solvers::sparse::files::{read_matrix, write_matrix};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("a.mtx");
//! let matrix = sprs::CsMatI::<f64, u32, usize>::eye(3);
//! write_matrix(std::fs::File::create(&path)?, matrix.view())?;
//! assert_eq!(read_matrix(&path, 4)?, matrix);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod assemble;
mod binary;
mod boeing;
mod element;
mod fortran;
mod layout;
mod market;
mod matlab;
pub mod npy;
mod npz;
mod petsc;
mod raw;
mod read;
mod shares;
mod text;
mod variables;
mod write;

pub use read::{is_binary, read_header, read_matrix, read_vectors, read_vectors_header};
pub use shares::read_share;
pub use write::{ArrayWriter, write_matrix};

/// The size of what a file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The rows, fewer than 2³².
    pub rows: usize,
    /// The columns, fewer than 2³².
    pub columns: usize,
    /// An upper bound on the stored entries, once both triangles are there.
    pub entries: u64,
    /// Whether the file holds right-hand sides beside the matrix. [`read_vectors`] reads those.
    pub has_rhs: bool,
}
