//! Sparse direct factorisations in `f64`. Nothing here is generic, so `faer` is compiled once, in this crate.
//!
//! A [`Plan`] orders a matrix and says what factorising it will cost. It makes [`Factors`], which solve. They are
//! meant for iterative refinement: pivots are chosen for sparsity first, so one solve alone may lose digits.
//! All work is done on the calling thread, and a machine gives the same bits on every run.
//!
//! ```
//! use oxsolve_direct::{Csr, Plan};
//!
//! let a = Csr { offsets: &[0, 2, 4], columns: &[0, 1, 0, 1], values: &[4.0, 2.0, 2.0, 5.0] };
//! let mut factors = Plan::new(a, true)?.factorise(a, 1 << 30)?;
//! let mut x = [8.0, 12.0];
//! factors.solve(&mut x);
//! assert_eq!((factors.name(), x), ("Cholesky", [1.0, 2.0]));
//! # Ok::<(), oxsolve_direct::Error>(())
//! ```

mod error;
mod memory;
mod csr;
mod scaling;
mod matching;
mod analysis;
mod substitution;
mod ldlt;
mod front;
mod assembly;
mod lu;
mod factors;
mod probe;
mod symmetric;
mod general;
mod plan;

pub use csr::Csr;
pub use error::Error;
pub use factors::Factors;
pub use matching::{Matching, matching};
pub use plan::Plan;
