//! The solvers of oxsolve.
