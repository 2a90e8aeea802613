//! Sparse linear systems.

pub mod files;
