//! Molecular dynamics with pair potentials.

mod configuration;
pub mod files;
mod units;

pub use configuration::{Atom, Bounds, Configuration, MAX_ID, MAX_TYPES, Species};
pub use units::Units;
