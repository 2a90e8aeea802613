//! Reading and writing matrix files and atom files.

mod atoms;
mod boeing;
mod containers;
mod damage;
mod forms;
mod market;
mod public;
mod random;
mod support;
mod writing;
