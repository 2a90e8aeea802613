//! Copies of a system, side by side, that keep its bonds and angles.

use super::configuration::{Atom, Configuration, MAX_ID};
use super::space::{PeriodicBox, unwrapped};
use super::topology::{Angle, Bond, MAX_NUMBERED, Numbering, by_number};
use crate::support::{Result, joined_over_ranks, refuse};
use crate::text::check_memory;
use oxsolve_kernels::comm::{Communicator, OneProcess};
use oxsolve_kernels::{Max, Sum};
use std::array::from_fn;
use std::borrow::Cow;

impl Configuration {
    /// So many copies along each edge, numbered as LAMMPS's `replicate` numbers them. A bond joins the nearest copies
    /// of its atoms, whatever their image flags, so a network that spans the box stays whole.
    ///
    /// # Errors
    /// [`Error::Problem`](crate::Error::Problem) for a faulty bond, a count of zero, or too many atoms.
    pub fn replicated(&self, copies: [usize; 3]) -> Result<Self> {
        self.replicated_on(copies, &OneProcess)
    }

    /// The same for ranks that have runs of the ids. Each makes about an even part of the atoms, and the whole topology.
    pub(super) fn replicated_on(&self, copies: [usize; 3], ranks: &dyn Communicator) -> Result<Self> {
        let Self { bounds, species, atoms, topology } = self;
        let all = copies.iter().fold(1.0, |all, &count| all * count as f64);
        let last_id = ranks.reduce::<Max<u64>>(atoms.iter().map(|atom| atom.id).max().unwrap_or(0))?;
        let last_molecule = topology.molecules.iter().map(|pair| pair[1]).max().unwrap_or(0);
        let count = all * ranks.reduce::<Sum<u64>>(atoms.len() as u64)? as f64;
        if !(1.0..=MAX_NUMBERED as f64).contains(&count) || all * last_id.max(last_molecule) as f64 > MAX_ID as f64 {
            refuse!("replicate", "it makes {count:.3e} atoms; ask for 1 to 2^31, with ids up to 2^53");
        } else if bounds.dimension == 2 && copies[2] != 1 {
            refuse!("replicate", "the system is flat; give 1 for z");
        }
        // A rank makes some copies of all atoms if there are enough to go round, and otherwise all copies of its own.
        let (originals, own_copies) = match all as usize {
            all if ranks.size() > 1 && all >= ranks.size() => {
                (Cow::Owned(joined_over_ranks(ranks, atoms)?), ranks.share_of(all))
            }
            all => (Cow::Borrowed(&atoms[..]), 0..all),
        };
        let joints = size_of_val(&topology.bonds[..]) + size_of_val(&topology.angles[..]);
        let bytes = own_copies.len() as u128 * size_of_val(&*originals) as u128 + all as u128 * joints as u128;
        if let Some((_, lack)) = ranks.first_text(check_memory(bytes).err().as_deref())? {
            refuse!("replicate", "{lack}");
        }

        let [nx, ny, nz] = copies.map(|count| count as i64);
        let cell_of = |copy: usize| [copy as i64 % nx, copy as i64 / nx % ny, copy as i64 / nx / ny];
        let copy_at = |[x, y, z]: [i64; 3]| ((z.rem_euclid(nz) * ny + y.rem_euclid(ny)) * nx + x.rem_euclid(nx)) as u64;
        let mut whole = Self::new(*bounds, species.clone(), Vec::with_capacity(own_copies.len() * originals.len()));
        let ([xy, xz, yz], lengths) = (bounds.tilt, bounds.lengths());
        whole.bounds.high = from_fn(|axis| bounds.low[axis] + copies[axis] as f64 * lengths[axis]);
        whole.bounds.tilt = [xy * ny as f64, xz * nz as f64, yz * nz as f64];
        for cell in own_copies.map(cell_of) {
            whole.atoms.extend(originals.iter().map(|atom| {
                let image = |axis: usize| if bounds.periodic[axis] { f64::from(atom.image[axis]) } else { 0.0 };
                let shift = bounds.along_edges(from_fn(|axis| cell[axis] as f64 + image(axis)));
                let position = from_fn(|axis| atom.position[axis] + shift[axis]);
                Atom { position, id: atom.id + copy_at(cell) * last_id, image: [0; 3], ..*atom }
            }));
        }
        for copy in 0..all as u64 {
            whole.topology.molecules.extend(topology.molecules.iter().map(|&[id, molecule]| {
                [id + copy * last_id, if molecule == 0 { 0 } else { molecule + copy * last_molecule }]
            }));
        }
        (whole.topology.bond_types, whole.topology.angle_types) = (topology.bond_types, topology.angle_types);
        if topology.is_empty() {
            return Ok(whole);
        }

        let (pbc, numbering) = (PeriodicBox::new(bounds, 0.0), Numbering::of(atoms, ranks)?);
        topology.check(&numbering)?;
        let places = by_number(atoms, ranks, |atom| unwrapped(pbc, pbc.upright(atom.position), atom.image))?;
        let place = |id: u64| places[numbering.number(id).expect("the topology was checked")];
        // The id of the copy of `other` that is nearest to the copy of `own` in a cell.
        let nearest = |cell: [i64; 3], own: u64, other: u64| {
            let (own, there) = (place(own), place(other));
            let steps = |axis: usize| ((own[axis] - there[axis]) * pbc.wraps[axis]).round() as i64;
            other + copy_at(from_fn(|axis| cell[axis] + steps(axis))) * last_id
        };
        for cell in (0..all as usize).map(cell_of) {
            let bond = |bond: &Bond| Bond { atoms: bond.atoms.map(|id| nearest(cell, bond.atoms[0], id)), ..*bond };
            let angle =
                |angle: &Angle| Angle { atoms: angle.atoms.map(|id| nearest(cell, angle.atoms[1], id)), ..*angle };
            whole.topology.bonds.extend(topology.bonds.iter().map(bond));
            whole.topology.angles.extend(topology.angles.iter().map(angle));
        }
        Ok(whole)
    }
}
