//! Molecular dynamics.

mod trajectory;
