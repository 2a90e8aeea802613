//! The factorisations and the matching, through the public interface.

mod matrices;
mod factorisations;
mod matching;
mod refusals;
