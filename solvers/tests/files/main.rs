//! Reading and writing matrix files and atom files.

mod archives;
mod atoms;
mod binary;
mod boeing;
mod containers;
mod damage;
mod forms;
mod market;
mod public;
mod random;
mod shares;
mod support;
mod writing;
