//! The first state of a simulation: its checks, each rank's share of it, and seeded velocities.

use crate::md::atoms::Record;
use crate::md::forces::Members;
use crate::md::system::{Atom, Bounds, Configuration, Group, Lattice, MAX_ID, MAX_NUMBERED, MAX_TYPES, Numbering};
use crate::md::system::{FOR_VELOCITIES, PeriodicBox, hash, norm2, normals, separation, unwrapped, wrapped};
use crate::md::system::{Space, Species, Topology, Units};
use crate::support::{Result, refuse, sum_over_ranks};
use oxsolve_kernels::comm::Communicator;
use std::array::from_fn;
use std::ops::Range;
use std::sync::LazyLock;

/// Keeps image flags far from overflowing.
const MAX_BOXES: f64 = 1e9;
/// Sums over atoms are of integers in this unit, so they do not depend on how the atoms are shared out.
const SUM_UNIT: f64 = (1_u64 << 56) as f64;

/// What a simulation starts from. Every rank passes the same, and keeps its own part.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Start<'a> {
    /// Atoms that you have read or made.
    Atoms(&'a Configuration),
    /// A crystal, which no rank holds whole.
    Lattice(&'a Lattice),
}

impl<'a> From<&'a Configuration> for Start<'a> {
    fn from(configuration: &'a Configuration) -> Self {
        Self::Atoms(configuration)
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

impl<'a> Start<'a> {
    /// Its bonds and angles.
    pub fn topology(self) -> &'a Topology {
        static NONE: LazyLock<Topology> = LazyLock::new(Topology::default);
        if let Self::Atoms(configuration) = self { &configuration.topology } else { &NONE }
    }

    /// The atoms' numbers, if bonds or `groups` need them. It refuses a topology that does not fit the atoms.
    pub(super) fn numbering(self, groups: &[Group]) -> Result<Option<Numbering>> {
        if groups.is_empty() && self.topology().is_empty() {
            return Ok(None);
        } else if self.count() > MAX_NUMBERED {
            refuse!("atoms", "there are {}, and with bonds or groups the limit is 2^31; use fewer", self.count());
        }
        let numbering = match self {
            Self::Atoms(configuration) => Numbering::of(&configuration.atoms),
            Self::Lattice(lattice) => Numbering { count: lattice.count(), ids: vec![] },
        };
        self.topology().check(&numbering).map(|()| Some(numbering))
    }

    /// The atoms of its `groups`, if there are any.
    pub(super) fn members(self, groups: &[Group], numbering: Option<&Numbering>) -> Result<Option<Members>> {
        let (Some(numbering), false, bounds) = (numbering, groups.is_empty(), self.bounds()) else { return Ok(None) };
        let space = Space { pbc: PeriodicBox::new(&bounds, 0.0), stretch: [1.0; 3] };
        let inside = |&atom: &Atom| Atom {
            position: space.place(wrapped(space.pbc, space.pbc.upright(atom.position), [0; 3]).0),
            ..atom
        };
        Ok(Some(match self {
            Self::Atoms(configuration) => {
                Members::new(groups, configuration.atoms.iter().map(inside), numbering, &bounds)?
            }
            Self::Lattice(lattice) => Members::new(groups, lattice.atoms(0..lattice.count()), numbering, &bounds)?,
        }))
    }

    /// Its box.
    pub fn bounds(self) -> Bounds {
        match self {
            Self::Atoms(configuration) => configuration.bounds,
            Self::Lattice(lattice) => lattice.bounds(),
        }
    }

    /// Its types.
    pub fn species(self) -> Vec<Species> {
        match self {
            Self::Atoms(configuration) => configuration.species.clone(),
            Self::Lattice(lattice) => lattice.mixture.iter().map(|(species, _)| species.clone()).collect(),
        }
    }

    /// How many atoms it has.
    pub fn count(self) -> u64 {
        match self {
            Self::Atoms(configuration) => configuration.atoms.len() as u64,
            Self::Lattice(lattice) => lattice.count(),
        }
    }

    pub(super) fn last_id(self) -> u64 {
        match self {
            Self::Atoms(configuration) => configuration.atoms.iter().map(|atom| atom.id).max().unwrap_or(1),
            Self::Lattice(lattice) => lattice.count(),
        }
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
        match self {
            Self::Atoms(configuration) => check_each(configuration).and_then(|()| check_overlaps(configuration, least)),
            Self::Lattice(lattice) if lattice.spacing() < least => refuse!(
                "density",
                "it puts atoms {:.3e} apart, and under {least} they overlap; lower it",
                lattice.spacing()
            ),
            Self::Lattice(_) => Ok(()),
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
        match self {
            Self::Atoms(configuration) => configuration.atoms[start..end].iter().copied().map(record).collect(),
            Self::Lattice(lattice) => lattice.atoms(start as u64..end as u64).map(record).collect(),
        }
    }
}

fn check_each(configuration: &Configuration) -> Result<()> {
    let (Configuration { bounds, species, atoms, .. }, lengths) = (configuration, configuration.bounds.lengths());
    if let Some(Atom { id, .. }) = configuration.first_off_plane().filter(|_| bounds.dimension == 2) {
        refuse!(
            "atoms",
            "atom {id} lies off the plane of the first, or moves along z; in two dimensions, make both zero"
        );
    }
    for &Atom { position, velocity, id, image, kind, .. } in atoms {
        let boxes =
            |axis: usize| ((position[axis] - bounds.low[axis]) / lengths[axis]).abs() + f64::from(image[axis]).abs();
        let fault = if !(1..=MAX_ID).contains(&id) {
            "has an id outside 1 to 2^53; number the atoms from 1".to_owned()
        } else if kind as usize >= species.len() {
            format!("has type {}, and there are {}; correct it", u64::from(kind) + 1, species.len())
        } else if !(norm2(position) + norm2(velocity)).is_finite() {
            "has a position or velocity that is not finite, or whose square is not; correct it".to_owned()
        } else if (0..3).any(|axis| boxes(axis) > MAX_BOXES) {
            format!("is over {MAX_BOXES:e} box lengths away; correct its position or image flags")
        } else {
            continue;
        };
        refuse!("atoms", "atom {id} {fault}");
    }
    let mut ids: Vec<_> = atoms.iter().map(|atom| atom.id).collect();
    ids.sort_unstable();
    match ids.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => refuse!("atoms", "two atoms have the id {}; give each its own", pair[0]),
        None => Ok(()),
    }
}

/// Enters each atom in every cube of a fine grid that its own small cube touches, and compares those that share one.
fn check_overlaps(Configuration { bounds, atoms, .. }: &Configuration, least: f64) -> Result<()> {
    let pbc = PeriodicBox::new(bounds, 0.0);
    let cubes: [f64; 3] = from_fn(|axis| (pbc.period[axis] / (8.0 * least * pbc.slant[axis])).floor().clamp(1.0, 1e15));
    let mut entries = Vec::with_capacity(atoms.len() * 3 / 2);
    for (number, atom) in atoms.iter().enumerate() {
        let position = pbc.upright(atom.position);
        let [xs, ys, zs] = from_fn(|axis| {
            let [first, last] = [-0.51, 0.51].map(|side| {
                let cube = ((position[axis] - pbc.low[axis] + side * least * pbc.slant[axis]) / pbc.period[axis]
                    * cubes[axis])
                    .floor();
                (if bounds.periodic[axis] { cube.rem_euclid(cubes[axis]) } else { cube }) as i64 as u64
            });
            std::iter::once(first).chain((last != first).then_some(last))
        });
        for (x, y) in xs.flat_map(|x| ys.clone().map(move |y| (x, y))) {
            entries.extend(zs.clone().map(|z| ([x, y, z].into_iter().fold(1, hash), number)));
        }
    }
    entries.sort_unstable();
    for cube in entries.chunk_by(|a, b| a.0 == b.0) {
        for (a, b) in (1..cube.len()).flat_map(|b| (0..b).map(move |a| (&atoms[cube[a].1], &atoms[cube[b].1]))) {
            let distance = norm2(pbc.sheared(separation(pbc, pbc.upright(a.position), pbc.upright(b.position)))).sqrt();
            if distance < least && a.id != b.id {
                let (a, b) = (a.id.min(b.id), a.id.max(b.id));
                let cure = "move or remove one, and look for copies across a periodic face";
                refuse!("atoms", "atoms {a} and {b} overlap: they are {distance:.3e} apart; {cure}");
            }
        }
    }
    Ok(())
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
