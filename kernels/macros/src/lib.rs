//! The kernel attributes of oxsolve.
