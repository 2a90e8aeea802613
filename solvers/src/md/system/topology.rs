//! Bonds and angles, and the numbers by which they know their atoms.

use super::configuration::Atom;
use crate::support::{Result, joined_over_ranks, refuse};
use bytemuck::Pod;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Or, Sum};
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
    /// Of the atoms that the ranks hold between them.
    pub fn of(own: &[Atom], ranks: &dyn Communicator) -> Result<Self> {
        let count = ranks.reduce::<Sum<u64>>(own.len() as u64)?;
        let has_gaps = ranks.reduce::<Or>(own.iter().any(|atom| atom.id > count))?;
        Ok(Self { count, ids: if has_gaps { by_number(own, ranks, |atom| atom.id)? } else { vec![] } })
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
}

/// A `value` for every atom of ranks that have runs of the ids, by its number.
pub fn by_number<T: Pod>(own: &[Atom], ranks: &dyn Communicator, value: impl Fn(&Atom) -> T) -> Result<Vec<T>> {
    let mut arranged: Vec<_> = own.iter().collect();
    arranged.sort_by_key(|atom| atom.id);
    joined_over_ranks(ranks, &arranged.into_iter().map(value).collect::<Vec<_>>())
}
