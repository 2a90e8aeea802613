//! The first state of a simulation: its checks, each rank's share of it, and seeded velocities.

use super::checks::check_atoms;
use crate::md::atoms::Record;
use crate::md::forces::Members;
use crate::md::system::{Atom, Bounds, Configuration, Group, Lattice, MAX_NUMBERED, MAX_TYPES, Numbering};
use crate::md::system::{FOR_VELOCITIES, PeriodicBox, norm2, normals, unwrapped, wrapped};
use crate::md::system::{Share, Space, Species, Topology, Units};
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::Max;
use oxsolve_kernels::comm::{Communicator, OneProcess};
use std::array::from_fn;
use std::ops::Range;
use std::sync::LazyLock;

/// Sums over atoms are of integers in this unit, so they do not depend on how the atoms are shared out.
const SUM_UNIT: f64 = (1_u64 << 56) as f64;

/// What a simulation starts from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Start<'a> {
    /// Atoms that you have read or made. Every rank passes them all, and keeps its own part.
    Atoms(&'a Configuration),
    /// Atoms of which each rank passes its share.
    Share(&'a Share),
    /// A crystal, which no rank holds whole.
    Lattice(&'a Lattice),
}

impl<'a> From<&'a Configuration> for Start<'a> {
    fn from(configuration: &'a Configuration) -> Self {
        Self::Atoms(configuration)
    }
}

impl<'a> From<&'a Share> for Start<'a> {
    fn from(share: &'a Share) -> Self {
        Self::Share(share)
    }
}

impl<'a> From<&'a Lattice> for Start<'a> {
    fn from(lattice: &'a Lattice) -> Self {
        Self::Lattice(lattice)
    }
}

/// Gaussian velocities with no total momentum, scaled to exactly this temperature. An atom's depends on its id.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Velocities {
    /// Zero puts every atom at rest.
    pub temperature: f64,
    /// Any number.
    pub seed: u64,
}

/// Where the atoms of a start come from.
enum Origin<'a> {
    /// This rank's, of all that the start's [holders](Start::holders) have.
    Listed(&'a Configuration),
    Lattice(&'a Lattice),
}

impl<'a> Start<'a> {
    fn origin(self) -> Origin<'a> {
        match self {
            Self::Atoms(configuration) => Origin::Listed(configuration),
            Self::Share(share) => Origin::Listed(share.own()),
            Self::Lattice(lattice) => Origin::Lattice(lattice),
        }
    }

    /// What this rank holds of it, unless it is a lattice.
    pub(super) fn listed(self) -> Option<&'a Configuration> {
        if let Origin::Listed(own) = self.origin() { Some(own) } else { None }
    }

    /// The ranks that know all its atoms between them.
    pub(super) fn holders(self) -> &'a dyn Communicator {
        if let Self::Share(share) = self { share.ranks() } else { &OneProcess }
    }

    /// Its bonds and angles.
    pub fn topology(self) -> &'a Topology {
        static NONE: LazyLock<Topology> = LazyLock::new(Topology::default);
        self.listed().map_or(&NONE, |own| &own.topology)
    }

    /// The atoms' numbers, if bonds or `groups` need them. It refuses a topology that does not fit the atoms.
    pub(super) fn numbering(self, groups: &[Group]) -> Result<Option<Numbering>> {
        if groups.is_empty() && self.topology().is_empty() {
            return Ok(None);
        } else if self.count() > MAX_NUMBERED {
            refuse!("atoms", "there are {}, and with bonds or groups the limit is 2^31; use fewer", self.count());
        }
        let numbering = match self.origin() {
            Origin::Listed(own) => Numbering::of(&own.atoms, self.holders())?,
            Origin::Lattice(lattice) => Numbering { count: lattice.count(), ids: vec![] },
        };
        self.topology().check(&numbering).map(|()| Some(numbering))
    }

    /// The atoms of its `groups`, if there are any.
    pub(super) fn members(self, groups: &[Group], numbering: Option<&Numbering>) -> Result<Option<Members>> {
        let (Some(numbering), false, bounds) = (numbering, groups.is_empty(), self.bounds()) else { return Ok(None) };
        let (space, holders) = (Space { pbc: PeriodicBox::new(&bounds, 0.0), stretch: [1.0; 3] }, self.holders());
        let inside = |&atom: &Atom| Atom {
            position: space.place(wrapped(space.pbc, space.pbc.upright(atom.position), [0; 3]).0),
            ..atom
        };
        Ok(Some(match self.origin() {
            Origin::Listed(own) => Members::new(groups, own.atoms.iter().map(inside), numbering, &bounds, holders)?,
            Origin::Lattice(lattice) => {
                Members::new(groups, lattice.atoms(0..lattice.count()), numbering, &bounds, holders)?
            }
        }))
    }

    /// Its box.
    pub fn bounds(self) -> Bounds {
        match self.origin() {
            Origin::Listed(own) => own.bounds,
            Origin::Lattice(lattice) => lattice.bounds(),
        }
    }

    /// Its types.
    pub fn species(self) -> Vec<Species> {
        match self.origin() {
            Origin::Listed(own) => own.species.clone(),
            Origin::Lattice(lattice) => lattice.mixture.iter().map(|(species, _)| species.clone()).collect(),
        }
    }

    /// How many atoms it has.
    pub fn count(self) -> u64 {
        match self {
            Self::Atoms(configuration) => configuration.atoms.len() as u64,
            Self::Share(share) => share.count(),
            Self::Lattice(lattice) => lattice.count(),
        }
    }

    pub(super) fn last_id(self) -> Result<u64> {
        let Some(own) = self.listed() else { return Ok(self.count()) };
        Ok(self.holders().reduce::<Max<u64>>(own.atoms.iter().map(|atom| atom.id).max().unwrap_or(1))?)
    }

    /// Refuses a share that is not this rank's among the `ranks` that are to run it.
    pub(super) fn check_holders(self, ranks: &dyn Communicator) -> Result<()> {
        let [made, given] = [self.holders(), ranks].map(|ranks| (ranks.rank(), ranks.size()));
        if made.1 > 1 && made != given {
            refuse!(
                "atoms",
                "they are the share of rank {} of {}, and this is rank {} of {}; run them on the ranks that share them",
                made.0,
                made.1,
                given.0,
                given.1
            );
        }
        Ok(())
    }

    /// Refuses a box or types that make no sense.
    pub(super) fn check_outline(self) -> Result<()> {
        if let Self::Lattice(lattice) = self {
            lattice.check()?;
        }
        self.bounds().check()?;
        let species = self.species();
        if self.count() == 0 {
            refuse!("atoms", "there are none; give at least one")
        } else if !(1..=MAX_TYPES).contains(&species.len()) {
            refuse!("atoms", "there are {} types; use 1 to {MAX_TYPES}", species.len())
        } else if let Some(at) = species.iter().position(|species| !(species.mass > 0.0 && species.mass.is_normal())) {
            refuse!("masses", "that of type {} is {}; give a positive one", at + 1, species[at].mass)
        } else {
            Ok(())
        }
    }

    /// Refuses atoms that are not finite, share an id, or are within `least` of each other.
    pub(super) fn check_atoms(self, least: f64) -> Result<()> {
        match self.origin() {
            Origin::Listed(own) => check_atoms(own, least, self.holders()),
            Origin::Lattice(lattice) if lattice.spacing() < least => refuse!(
                "density",
                "it puts atoms {:.3e} apart, and under {least} they overlap; lower it",
                lattice.spacing()
            ),
            Origin::Lattice(_) => Ok(()),
        }
    }

    /// An even share of the atoms, wrapped into the box. They are not yet those that the rank will own.
    pub(super) fn share(self, pbc: PeriodicBox, ranks: &dyn Communicator) -> Vec<Record> {
        let record = |Atom { position, velocity, id, image, kind, .. }| {
            let (position, image) = wrapped(pbc, pbc.upright(position), image);
            let origin = unwrapped(pbc, position, image);
            Record { position, velocity, reference: position, origin, id, image, kind }
        };
        let Range { start, end } = ranks.share_of(self.count() as usize);
        match self.origin() {
            Origin::Listed(own) if self.holders().size() > 1 => own.atoms.iter().copied().map(record).collect(),
            Origin::Listed(all) => all.atoms[start..end].iter().copied().map(record).collect(),
            Origin::Lattice(lattice) => lattice.atoms(start as u64..end as u64).map(record).collect(),
        }
    }
}

impl Velocities {
    /// At this temperature, from this seed.
    pub fn new(temperature: f64, seed: u64) -> Self {
        Self { temperature, seed }
    }

    /// Gives the `records` of the free atoms, which have so many degrees of freedom between them, their velocities.
    pub(super) fn give(
        self,
        records: &mut [Record],
        start: Start,
        freedoms: f64,
        units: Units,
        ranks: &dyn Communicator,
    ) -> Result<()> {
        let (species, dimension) = (&start.species(), start.bounds().dimension);
        // For each type: the atoms, their draws along each axis, and the squares of those.
        let mut sums = vec![0_i128; 5 * species.len()];
        for record in records.iter_mut() {
            let mut draws = normals(self.seed, record.id, FOR_VELOCITIES);
            draws[dimension..].fill(0.0);
            let [x, y, z] = draws;
            record.velocity = draws;
            for (sum, value) in sums[5 * record.kind as usize..].iter_mut().zip([1.0, x, y, z, norm2(draws) / 4.0]) {
                *sum += i128::from((value * SUM_UNIT) as i64);
            }
        }
        let sums = sum_over_ranks(ranks, &sums)?;
        let total = |column: usize, weight: fn(f64) -> f64| -> f64 {
            let terms = sums.chunks(5).zip(species);
            terms.map(|(sums, species)| sums[column] as f64 / SUM_UNIT * weight(species.mass)).sum()
        };
        let (count, mass) = (total(0, |_| 1.0), total(0, |mass| mass));
        let drift = [1, 2, 3].map(|axis| total(axis, f64::sqrt) / mass);
        let drawn = 4.0 * total(4, |_| 1.0) - mass * norm2(drift);
        let wanted = freedoms * units.boltzmann() * self.temperature / units.inertia();
        let scale = if wanted > 0.0 && count > 1.0 { (wanted / drawn).sqrt() } else { 0.0 };
        for Record { velocity, kind, .. } in records {
            *velocity =
                from_fn(|axis| scale * (velocity[axis] / species[*kind as usize].mass.sqrt() - drift[axis]) + 0.0);
        }
        Ok(())
    }
}
