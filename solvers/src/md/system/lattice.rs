//! Crystals to start from.

use super::bounds::Bounds;
use super::configuration::{Atom, Species};
use super::random::{FOR_TYPES, philox};
use crate::support::{Result, refuse};
use std::array::from_fn;
use std::ops::Range;

/// Far beyond any machine, yet safe to count in floats.
const MAX_ATOMS: f64 = (1_u64 << 48) as f64;

/// A cubic unit cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crystal {
    /// Simple cubic, with one atom.
    Sc,
    /// Body-centred, with two.
    Bcc,
    /// Face-centred, with four.
    Fcc,
}

impl Crystal {
    /// The atoms in a unit of volume, if the cell's edge has this length.
    pub fn density(self, constant: f64) -> f64 {
        self.basis().len() as f64 / constant.powi(3)
    }

    fn basis(self) -> &'static [[f64; 3]] {
        match self {
            Self::Sc => &[[0.0; 3]],
            Self::Bcc => &[[0.0; 3], [0.5; 3]],
            Self::Fcc => &[[0.0; 3], [0.5, 0.5, 0.0], [0.5, 0.0, 0.5], [0.0, 0.5, 0.5]],
        }
    }
}

/// A block of crystal, with its atoms at rest. Ids count from 1 through the basis, and then along x, y and z.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lattice {
    /// The unit cell.
    pub crystal: Crystal,
    /// How many of them lie along each axis.
    pub cells: [usize; 3],
    /// Atoms in a unit of volume.
    pub density: f64,
    /// Along which axes the box is periodic. By default, all.
    pub periodic: [bool; 3],
    /// Each type, with its share of the atoms. By default there is one, of mass 1.
    pub mixture: Vec<(Species, f64)>,
    /// Decides which sites get which type, and is 1 by default. The numbers of each do not depend on it.
    pub seed: u64,
}

impl Lattice {
    /// A periodic crystal of one type.
    pub fn new(crystal: Crystal, cells: [usize; 3], density: f64) -> Self {
        let mixture = vec![(Species { name: None, mass: 1.0 }, 1.0)];
        Self { crystal, cells, density, periodic: [true; 3], mixture, seed: 1 }
    }

    /// Refuses a lattice that cannot be built.
    pub fn check(&self) -> Result<()> {
        let atoms = self.cells.iter().fold(self.crystal.basis().len() as f64, |atoms, &cells| atoms * cells as f64);
        let total: f64 = self.mixture.iter().map(|(_, share)| share).sum();
        if !(1.0..=MAX_ATOMS).contains(&atoms) {
            refuse!("cells", "these make {atoms:.3e} atoms; choose cells that make 1 to 2^48")
        } else if !(self.density > 0.0 && self.bounds().volume().is_normal()) {
            refuse!("density", "{:?} gives the box no finite size; give a positive density", self.density)
        } else if !(self.mixture.iter().all(|(_, share)| *share >= 0.0) && (total - 1.0).abs() <= 1e-6) {
            refuse!("fractions", "they add up to {total}; give shares from 0 to 1 that add up to 1")
        } else {
            Ok(())
        }
    }

    /// How many atoms it has.
    pub fn count(&self) -> u64 {
        self.cells.iter().fold(self.crystal.basis().len() as u64, |atoms, &cells| atoms.saturating_mul(cells as u64))
    }

    /// Its box.
    pub fn bounds(&self) -> Bounds {
        Bounds { periodic: self.periodic, ..Bounds::periodic(self.cells.map(|cells| cells as f64 * self.edge())) }
    }

    /// The distance between nearest neighbours.
    pub fn spacing(&self) -> f64 {
        let second = self.crystal.basis().get(1).unwrap_or(&[1.0, 0.0, 0.0]);
        self.edge() * second.iter().map(|x| x * x).sum::<f64>().sqrt()
    }

    fn edge(&self) -> f64 {
        (self.crystal.basis().len() as f64 / self.density).cbrt()
    }

    /// Those of its atoms that have these numbers, counted from 0. It must have passed [`check`](Self::check).
    pub fn atoms(&self, numbers: Range<u64>) -> impl Iterator<Item = Atom> + Clone {
        let (basis, edge, count) = (self.crystal.basis(), self.edge(), self.count());
        let shares = self.mixture.iter().scan(0.0, |total, (_, share)| {
            *total += share;
            Some((*total * count as f64).round() as u64)
        });
        let ends: Vec<_> = shares.take(self.mixture.len().saturating_sub(1)).collect();
        let [nx, ny, _] = self.cells.map(|cells| cells as u64);
        numbers.map(move |number| {
            let (cell, site) = (number / basis.len() as u64, basis[(number % basis.len() as u64) as usize]);
            let corner = [cell % nx, cell / nx % ny, cell / nx / ny];
            let draw = if ends.is_empty() { 0 } else { shuffled(number, count, self.seed) };
            Atom {
                position: from_fn(|axis| (corner[axis] as f64 + site[axis]) * edge),
                id: number + 1,
                kind: ends.partition_point(|&end| end <= draw) as u32,
                ..Atom::default()
            }
        })
    }
}

/// A random permutation of `0..count` that needs no table: a Feistel cipher, repeated until it lands in the range.
fn shuffled(mut number: u64, count: u64, seed: u64) -> u64 {
    let bits = count.ilog2() / 2 + 1;
    let mask = (1 << bits) - 1;
    loop {
        let round =
            |(left, right), round| (right, left ^ (u64::from(philox(seed, right, FOR_TYPES + round)[0]) & mask));
        let (left, right) = (0..4).fold((number >> bits, number & mask), round);
        number = left << bits | right;
        if number < count {
            return number;
        }
    }
}
