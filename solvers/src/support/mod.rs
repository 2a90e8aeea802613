//! What every solver uses: errors, values on a grid, threads for set-up, and a few small kernels.

mod error;
mod keys;
mod random;
mod sums;
pub mod threads;
mod values;

pub use {error::*, keys::*, random::*, sums::*, values::*};
