//! Atoms in LAMMPS data files, extended XYZ and LAMMPS dumps, and potentials in LAMMPS's formats.
//!
//! A file is read right, or refused with an [`Error::File`](crate::Error::File) that names the line or the atoms,
//! the cause and the cure. `docs/atom-files.md` lists the forms and limits.
//!
//! ```
//! use oxsolve_solvers::md::files::{Options, read};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pair.xyz");
//! std::fs::write(&path, "2\ntwo atoms\nAr 0 0 0\nAr 1.5 0 0\n")?;
//! let mut options = Options::default();
//! options.lengths = Some([6.0; 3]);
//! let contents = read(&path, &options)?;
//! assert_eq!(contents.configuration.atoms[1].position, [1.5, 0.0, 0.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod contents;
mod data;
mod elements;
mod fields;
mod orientation;
mod potentials;
mod read;
mod styles;
mod write;
mod xyz;

pub use contents::{Coefficient, Contents};
pub use elements::{atomic_weight, element_weighing};
pub use potentials::{read_eam, read_table};
pub use read::{read, read_share};
pub use write::{Frame, write, write_atoms, write_head, write_topology, write_velocities, write_velocities_head};

use crate::md::Units;
use std::path::Path;

/// A format of atom files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A LAMMPS data file, which holds one frame.
    Data,
    /// Extended XYZ.
    Xyz,
    /// A LAMMPS text dump, which is only written.
    Dump,
}

impl Format {
    /// The format that the extension names, in any case: `.data`, `.lmp` or `.lammps`; `.xyz` or `.extxyz`;
    /// `.dump` or `.lammpstrj`.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "data" | "lmp" | "lammps" => Some(Self::Data),
            "xyz" | "extxyz" => Some(Self::Xyz),
            "dump" | "lammpstrj" => Some(Self::Dump),
            _ => None,
        }
    }
}

/// How to read a file. Refusals call the fields `units`, `atom_style`, `frame` and `box`, as a job does.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// The units of a file that names none. They decide the default masses, and how ASE's momenta become velocities.
    pub units: Units,
    /// The columns of a data file whose `Atoms` line does not name them.
    pub atom_style: Option<AtomStyle>,
    /// Which frame to read: from 0, or from the end if negative. The first by default.
    pub frame: Option<i64>,
    /// The edges of a periodic box, for an XYZ file that has none. A file with another box is refused.
    pub lengths: Option<[f64; 3]>,
}

/// The columns of a data file's `Atoms` section. Three image flags may follow them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AtomStyle {
    /// `id type x y z`
    Atomic,
    /// `id type q x y z`
    Charge,
    /// `id molecule type x y z`, which LAMMPS's `bond` and `angle` styles share.
    Molecular,
    /// `id molecule type q x y z`
    Full,
}

impl AtomStyle {
    /// Every style that is read.
    pub const ALL: &[Self] = &[Self::Atomic, Self::Charge, Self::Molecular, Self::Full];

    /// As LAMMPS calls it.
    pub fn name(self) -> &'static str {
        ["atomic", "charge", "molecular", "full"][self as usize]
    }
}
