//! LAMMPS data files, extended XYZ and LAMMPS dumps.

mod elements;
mod format;
mod names;
mod write;

pub use format::Format;
pub use write::{Frame, write, write_atoms, write_head, write_velocities, write_velocities_head};
