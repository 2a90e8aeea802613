//! What can go wrong.

pub type Result<T> = std::result::Result<T, Error>;

/// Why a matrix was not analysed or factorised. Rows and columns count from zero.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The system refused an allocation.
    #[error("there is not enough memory to factorise the matrix; free some, or use an iterative method")]
    OutOfMemory,
    /// The factorisation needs more memory than it may take.
    #[error(
        "factorising the matrix takes at least {} MB, but {} MB are allowed; allow more, or use an iterative method",
        bytes.div_ceil(1_000_000),
        most_bytes / 1_000_000
    )]
    TooLarge {
        /// What is needed, as far as is known.
        bytes: u64,
        /// The limit: the caller's, or the most that the analysis takes on.
        most_bytes: u64,
    },
    /// No finite factors were found.
    #[error("the matrix is so near to singular that its factors overflow; check its equations and boundary conditions")]
    Singular,
    /// An entry is infinite or not a number.
    #[error(
        "the entry in row {row} and column {column}, counted from 0, is not finite; check how the matrix was assembled"
    )]
    NotFinite {
        /// The entry's row.
        row: usize,
        /// The entry's column.
        column: usize,
    },
    /// The arrays do not describe a square matrix.
    #[error(
        "the arrays are not a square CSR matrix; offsets must rise from 0 to the number of entries, \
         and each row's columns must rise and stay below the number of rows"
    )]
    Malformed,
    /// The matrix has entries in other places than the one that was analysed.
    #[error("the matrix has another pattern than the one that was analysed; make a new plan for it")]
    OtherPattern,
}
