//! The oxsolve command.

fn main() {}
