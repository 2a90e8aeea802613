//! Bonds and angles, and copies of a system that keep them.

use super::configuration::{Atom, Configuration, MAX_ID};
use super::space::{PeriodicBox, unwrapped};
use crate::support::{Result, refuse};
use crate::text::check_memory;
use std::array::from_fn;
use std::ops::RangeInclusive;

/// The most atoms in a system that has bonds or groups, which are counted in 32 bits.
pub const MAX_NUMBERED: u64 = 1 << 31;

/// Atoms that are joined, each to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Joint<const N: usize> {
    /// Their ids.
    pub atoms: [u64; N],
    /// Its type, from 0.
    pub kind: u32,
}

/// Two atoms.
pub type Bond = Joint<2>;
/// Three atoms, of which the second is the vertex.
pub type Angle = Joint<3>;

/// How atoms are joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// In any order.
    pub bonds: Vec<Bond>,
    /// In any order. They are not inferred from the bonds.
    pub angles: Vec<Angle>,
    /// The number of types of bond, whether or not any has them.
    pub bond_types: usize,
    /// The number of types of angle.
    pub angle_types: usize,
    /// Atoms' ids in rising order, each with that of its molecule. Only files use them.
    pub molecules: Vec<[u64; 2]>,
}

impl Topology {
    /// Whether there is neither a bond nor an angle.
    pub fn is_empty(&self) -> bool {
        self.bonds.is_empty() && self.angles.is_empty()
    }

    /// The molecule of an atom, or 0.
    pub fn molecule(&self, id: u64) -> u64 {
        self.molecules.binary_search_by_key(&id, |pair| pair[0]).map_or(0, |at| self.molecules[at][1])
    }

    /// Refuses a joint of atoms that are missing or repeated, or of an unknown type.
    pub(crate) fn check(&self, numbering: &Numbering) -> Result<()> {
        check_joints("bond", &self.bonds, self.bond_types, numbering)?;
        check_joints("angle", &self.angles, self.angle_types, numbering)
    }
}

fn check_joints<const N: usize>(noun: &str, joints: &[Joint<N>], types: usize, numbering: &Numbering) -> Result<()> {
    for Joint { atoms, kind } in joints {
        let fault = if let Some(id) = atoms.iter().find(|&&id| numbering.number(id).is_none()) {
            format!("needs atom {id}, which is missing")
        } else if (1..N).any(|at| atoms[..at].contains(&atoms[at])) {
            "has one atom twice".to_owned()
        } else if *kind as usize >= types {
            format!("has type {}, and there are {types}", u64::from(*kind) + 1)
        } else {
            continue;
        };
        refuse!("atoms", "the {noun} of atoms {atoms:?} {fault}; correct it");
    }
    Ok(())
}

/// Gives each atom a number: its place, from 0, in the order of all ids.
#[derive(Clone, Debug)]
pub struct Numbering {
    pub count: u64,
    /// In order, unless they are 1 to `count`.
    pub ids: Vec<u64>,
}

impl Numbering {
    pub fn of(atoms: &[Atom]) -> Self {
        let count = atoms.len() as u64;
        let has_gaps = atoms.iter().any(|atom| atom.id > count);
        let mut ids: Vec<_> = atoms.iter().filter(|_| has_gaps).map(|atom| atom.id).collect();
        ids.sort_unstable();
        Self { count, ids }
    }

    pub fn number(&self, id: u64) -> Option<usize> {
        if self.ids.is_empty() {
            (1..=self.count).contains(&id).then(|| id as usize - 1)
        } else {
            self.ids.binary_search(&id).ok()
        }
    }

    pub fn has_any(&self, ids: &RangeInclusive<u64>) -> bool {
        let next = self.ids.get(self.ids.partition_point(|id| id < ids.start())).copied();
        next.or(Some(*ids.start().max(&1)).filter(|&id| self.ids.is_empty() && id <= self.count))
            .is_some_and(|id| ids.contains(&id))
    }

    pub fn id(&self, number: usize) -> u64 {
        self.ids.get(number).copied().unwrap_or(number as u64 + 1)
    }

    /// The numbers of a joint's atoms, which must have passed [`Topology::check`].
    pub fn numbers<const N: usize>(&self, joint: &Joint<N>) -> [usize; N] {
        joint.atoms.map(|id| self.number(id).expect("the topology was checked"))
    }

    /// The `atoms` that it was made of, by number.
    pub fn arrange<'a>(&self, atoms: &'a [Atom]) -> Vec<&'a Atom> {
        let mut arranged: Vec<_> = atoms.iter().collect();
        arranged.sort_by_key(|atom| atom.id);
        arranged
    }
}

impl Configuration {
    /// So many copies along each edge, numbered as LAMMPS's `replicate` numbers them. A bond joins the nearest copies
    /// of its atoms, whatever their image flags, so a network that spans the box stays whole.
    ///
    /// # Errors
    /// [`Error::Problem`](crate::Error::Problem) for a faulty bond, a count of zero, or too many atoms.
    pub fn replicated(&self, copies: [usize; 3]) -> Result<Self> {
        let Self { bounds, species, atoms, topology } = self;
        let all = copies.iter().fold(1.0, |all, &count| all * count as f64);
        let last_id = atoms.iter().map(|atom| atom.id).max().unwrap_or(0);
        let last_molecule = topology.molecules.iter().map(|pair| pair[1]).max().unwrap_or(0);
        let (count, highest) = (all * atoms.len() as f64, all * last_id.max(last_molecule) as f64);
        if !(1.0..=MAX_NUMBERED as f64).contains(&count) || highest > MAX_ID as f64 {
            refuse!("replicate", "it makes {count:.3e} atoms; ask for 1 to 2^31, with ids up to 2^53");
        } else if bounds.dimension == 2 && copies[2] != 1 {
            refuse!("replicate", "the system is flat; give 1 for z");
        }
        let joints = size_of_val(&topology.bonds[..]) + size_of_val(&topology.angles[..]);
        if let Err(lack) = check_memory(all as u128 * (size_of_val(&atoms[..]) + joints) as u128) {
            refuse!("replicate", "{lack}");
        }
        let numbering = Numbering::of(atoms);
        topology.check(&numbering)?;

        let [nx, ny, nz] = copies.map(|count| count as i64);
        let cells = || (0..nx * ny * nz).map(|copy| [copy % nx, copy / nx % ny, copy / nx / ny]);
        let copy_at = |[x, y, z]: [i64; 3]| ((z.rem_euclid(nz) * ny + y.rem_euclid(ny)) * nx + x.rem_euclid(nx)) as u64;
        let mut whole = Self::new(*bounds, species.clone(), Vec::with_capacity(count as usize));
        let ([xy, xz, yz], lengths) = (bounds.tilt, bounds.lengths());
        whole.bounds.high = from_fn(|axis| bounds.low[axis] + copies[axis] as f64 * lengths[axis]);
        whole.bounds.tilt = [xy * ny as f64, xz * nz as f64, yz * nz as f64];
        for cell in cells() {
            whole.atoms.extend(atoms.iter().map(|atom| {
                let image = |axis: usize| if bounds.periodic[axis] { f64::from(atom.image[axis]) } else { 0.0 };
                let shift = bounds.along_edges(from_fn(|axis| cell[axis] as f64 + image(axis)));
                let position = from_fn(|axis| atom.position[axis] + shift[axis]);
                Atom { position, id: atom.id + copy_at(cell) * last_id, image: [0; 3], ..*atom }
            }));
            whole.topology.molecules.extend(topology.molecules.iter().map(|&[id, molecule]| {
                [id + copy_at(cell) * last_id, if molecule == 0 { 0 } else { molecule + copy_at(cell) * last_molecule }]
            }));
        }

        let (pbc, arranged) = (PeriodicBox::new(bounds, 0.0), numbering.arrange(atoms));
        let place = |id: u64| {
            let atom = arranged[numbering.number(id).expect("the topology was checked")];
            unwrapped(pbc, pbc.upright(atom.position), atom.image)
        };
        // The id of the copy of `other` that is nearest to the copy of `own` in a cell.
        let nearest = |cell: [i64; 3], own: u64, other: u64| {
            let (own, there) = (place(own), place(other));
            let steps = |axis: usize| ((own[axis] - there[axis]) * pbc.wraps[axis]).round() as i64;
            other + copy_at(from_fn(|axis| cell[axis] + steps(axis))) * last_id
        };
        for cell in cells() {
            let bond = |bond: &Bond| Bond { atoms: bond.atoms.map(|id| nearest(cell, bond.atoms[0], id)), ..*bond };
            let angle =
                |angle: &Angle| Angle { atoms: angle.atoms.map(|id| nearest(cell, angle.atoms[1], id)), ..*angle };
            whole.topology.bonds.extend(topology.bonds.iter().map(bond));
            whole.topology.angles.extend(topology.angles.iter().map(angle));
        }
        (whole.topology.bond_types, whole.topology.angle_types) = (topology.bond_types, topology.angle_types);
        Ok(whole)
    }
}
