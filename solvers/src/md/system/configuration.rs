//! Atoms in a box.

use super::bounds::Bounds;
use super::topology::Topology;
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::Plain;

/// Ids stay exact as floats, and so in any file.
pub const MAX_ID: u64 = 1 << 53;
/// The most types of atom.
pub const MAX_TYPES: usize = 256;

/// One atom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Plain, Pod, Zeroable)]
#[repr(C)]
pub struct Atom {
    /// Where it is. A simulation takes any position, and gives back one inside the box along each periodic axis.
    pub position: [f64; 3],
    /// Its velocity.
    pub velocity: [f64; 3],
    /// The force on it. A simulation fills this in, and never reads it.
    pub force: [f64; 3],
    /// Its own number, from 1 to [`MAX_ID`].
    pub id: u64,
    /// How many of each of the box's edges to add to the position, to undo all wrapping.
    pub image: [i32; 3],
    /// Its type: an index of the species, so one less than in a file.
    pub kind: u32,
}

impl Atom {
    /// Whether it has another `z`, or moves along that axis.
    pub(super) fn is_off_plane(&self, z: f64) -> bool {
        self.position[2] != z || self.velocity[2] != 0.0
    }
}

/// A type of atom.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Species {
    /// A label or chemical symbol, which only files use.
    pub name: Option<String>,
    /// The mass of each such atom.
    pub mass: f64,
}

impl Species {
    /// A type with this name, if any, and mass.
    pub fn new(name: Option<String>, mass: f64) -> Self {
        Self { name, mass }
    }
}

/// A state to start from.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Configuration {
    /// The box.
    pub bounds: Bounds,
    /// The types, whether or not any atom has them.
    pub species: Vec<Species>,
    /// The atoms, in any order.
    pub atoms: Vec<Atom>,
    /// Their bonds, angles and molecules.
    pub topology: Topology,
}

impl Configuration {
    /// These atoms, of these types, in this box, with no bonds.
    pub fn new(bounds: Bounds, species: Vec<Species>, atoms: Vec<Atom>) -> Self {
        Self { bounds, species, atoms, topology: Topology::default() }
    }

    /// The first atom that does not have the first one's z, or that moves along z.
    pub fn first_off_plane(&self) -> Option<&Atom> {
        self.atoms.iter().find(|atom| atom.is_off_plane(self.atoms[0].position[2]))
    }

    /// Atoms of one type and a mass of one, at rest, and numbered from 1.
    pub fn of_positions(bounds: Bounds, positions: impl IntoIterator<Item = [f64; 3]>) -> Self {
        let atoms = positions.into_iter().zip(1..).map(|(position, id)| Atom { position, id, ..Atom::default() });
        Self::new(bounds, vec![Species::new(None, 1.0)], atoms.collect())
    }
}
