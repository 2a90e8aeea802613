//! The oxsolve program.
