//! The formats, and their extensions.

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
