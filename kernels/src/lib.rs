//! The execution layer of oxsolve.
