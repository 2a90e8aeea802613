//! All the forces of a system.

use super::angles::{AnglePotential, Angles};
use super::bonds::{BondPotential, Bonds};
use super::groups::{Groups, Members};
use super::pairs::Pairs;
use super::term::{Account, Evaluation, ForceTerm, Placed, Tally};
use crate::md::atoms::{Links, SpecialPairs};
use crate::md::system::{AXES, Bounds, Configuration, LennardJones, Numbering, PairField, PeriodicBox, Potential};
use crate::md::system::{Topology, Truncation, by_number, norm2, separation};
use crate::support::{Result, refuse};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Buffer, Queue, Real};
use std::sync::{Arc, Mutex};

/// A [`ForceTerm`] with its type erased.
trait AnyTerm: Send + Sync {
    fn place(self: Arc<Self>, queue: &Queue) -> Result<Box<dyn Placed>>;
    fn shifted(&self) -> Option<Arc<dyn AnyTerm>>;
    fn range(&self) -> f64;
    fn needs_whole_weights(&self) -> bool;
    fn keeps_momentum(&self) -> bool;
    fn accept(&self, bounds: &Bounds, types: usize) -> Result<()>;
}

impl<F: ForceTerm> AnyTerm for F {
    fn place(self: Arc<Self>, queue: &Queue) -> Result<Box<dyn Placed>> {
        Ok(Box::new((self.upload(queue)?, self)))
    }

    fn shifted(&self) -> Option<Arc<dyn AnyTerm>> {
        Some(Arc::new(self.without_jumps()?))
    }

    fn range(&self) -> f64 {
        self.cutoff()
    }

    fn needs_whole_weights(&self) -> bool {
        self.cutoff() > 0.0 && !self.weighs_special_pairs()
    }

    fn keeps_momentum(&self) -> bool {
        self.is_internal()
    }

    fn accept(&self, bounds: &Bounds, types: usize) -> Result<()> {
        self.check(bounds, types)
    }
}

impl<F: ForceTerm> Placed for (F::Data, Arc<F>) {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        self.1.add(&mut self.0, to)
    }

    fn fault(&self) -> Result<Option<String>> {
        self.1.fault(&self.0)
    }
}

/// The first term of a field that has no pair potential.
struct NoPairs;

impl Placed for NoPairs {
    fn add(&mut self, to: &mut Evaluation) -> Result<()> {
        let call = fill(&mut *to.forces, [0.0; 3]);
        to.launch(call)
    }
}

/// A pair potential, bonds, angles and any other [terms](ForceTerm), whose forces add up.
#[derive(Clone)]
pub struct ForceField<P> {
    pub(crate) pairs: PairField<P>,
    bonds: Vec<BondPotential>,
    angles: Vec<AnglePotential>,
    special: [f64; 3],
    terms: Vec<Arc<dyn AnyTerm>>,
}

impl<P: std::fmt::Debug> std::fmt::Debug for ForceField<P> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { pairs, bonds, angles, .. } = self;
        out.debug_struct("ForceField")
            .field("pairs", pairs)
            .field("bonds", bonds)
            .field("angles", angles)
            .finish_non_exhaustive()
    }
}

impl<T: Real> ForceField<LennardJones<T>> {
    /// With no pair potential, for so many types. With `f32` for `T`, it is for terms in mixed precision.
    pub fn without_pairs(types: usize) -> Self {
        Self::of(PairField::none(types))
    }
}

impl<P: Copy> ForceField<P> {
    /// `pair` gives the potential and the cutoff of the types `a <= b`, from 0. An infinite cutoff needs a box that
    /// is open along every axis, and [all pairs](crate::md::Method::AllPairs).
    pub fn new(types: usize, pair: impl FnMut(usize, usize) -> (P, f64)) -> Self {
        Self::of(PairField::new(types, pair))
    }

    fn of(pairs: PairField<P>) -> Self {
        Self { pairs, bonds: vec![], angles: vec![], special: [1.0; 3], terms: vec![] }
    }

    /// Sets what happens at the pair potential's cutoff.
    #[must_use]
    pub fn truncated(mut self, truncation: Truncation) -> Self {
        self.pairs.truncation = truncation;
        self
    }

    /// Whether to add to the energy and pressure what a uniform fluid beyond the cutoff would. It needs a periodic
    /// box and a plain truncation.
    #[must_use]
    pub fn tail_correction(mut self, has_tail: bool) -> Self {
        self.pairs.has_tail = has_tail;
        self
    }

    /// Gives each type of bond its potential. Pairs that are one, two and three bonds apart get the `special` weights.
    #[must_use]
    pub fn with_bonds(self, types: impl Into<Vec<BondPotential>>, special: [f64; 3]) -> Self {
        Self { bonds: types.into(), special, ..self }
    }

    /// Gives each type of angle its potential.
    #[must_use]
    pub fn with_angles(self, types: impl Into<Vec<AnglePotential>>) -> Self {
        Self { angles: types.into(), ..self }
    }

    /// Adds a term, such as an [`Eam`](super::Eam), a [`Wall`](super::Wall) or your own.
    #[must_use]
    pub fn with(mut self, term: impl ForceTerm) -> Self {
        self.terms.push(Arc::new(term));
        self
    }

    /// The longest cutoff.
    pub fn cutoff(&self) -> f64 {
        self.terms.iter().map(|term| term.range()).fold(self.pairs.cutoff(), f64::max)
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.terms.iter().all(|term| term.keeps_momentum())
    }

    pub(crate) fn has_special(&self, topology: &Topology) -> bool {
        !topology.bonds.is_empty() && self.special != [1.0; 3]
    }

    pub(crate) fn check<T: Real>(&self, types: usize, bounds: &Bounds, topology: &Topology) -> Result<()>
    where
        P: Potential<T>,
    {
        self.pairs.check(types, bounds)?;
        self.terms.iter().try_for_each(|term| term.accept(bounds, types))?;
        self.bonds.iter().try_for_each(BondPotential::check)?;
        self.angles.iter().try_for_each(AnglePotential::check)?;
        if !topology.bonds.is_empty() && self.bonds.len() != topology.bond_types {
            refuse!(
                "bonds",
                "there are {} types of bond, and {} potentials; give each one",
                topology.bond_types,
                self.bonds.len()
            );
        } else if !topology.angles.is_empty() && self.angles.len() != topology.angle_types {
            refuse!(
                "angles",
                "there are {} types of angle, and {} potentials; give each one",
                topology.angle_types,
                self.angles.len()
            );
        } else if !self.special.iter().all(|weight| (0.0..=1.0).contains(weight)) {
            refuse!("special_bonds", "they are {:?}; give weights from 0 to 1", self.special);
        }
        let is_weighted = self.has_special(topology) && self.special.iter().any(|weight| weight.fract() != 0.0);
        if is_weighted && self.terms.iter().any(|term| term.needs_whole_weights()) {
            refuse!("special_bonds", "only pair potentials can count a pair in part; give weights of 0 or 1");
        }
        let cutoff = self.cutoff();
        match bounds.narrowest().filter(|_| cutoff > bounds.longest_range()).map(|(axis, width)| (AXES[axis], width)) {
            Some((axis, _)) if cutoff.is_infinite() => {
                refuse!("cutoff", "the box is periodic along {axis}, so it needs one; give one, or open the box")
            }
            Some((axis, width)) => refuse!(
                "cutoff",
                "the cutoff {cutoff} is more than half the box, {width} along {axis}; shorten it, or use a larger box, \
                 as more cells or `replicate` make"
            ),
            None => Ok(()),
        }
    }

    /// How far apart two atoms of a bond or an angle are likely to get. The topology must have been checked.
    pub(crate) fn bonded_range(
        &self,
        start: &Configuration,
        numbering: &Numbering,
        ranks: &dyn Communicator,
    ) -> Result<f64> {
        let pbc = PeriodicBox::new(&start.bounds, 0.0);
        let places = by_number(&start.atoms, ranks, |atom| pbc.upright(atom.position))?;
        let length = |a: usize, b: usize| norm2(pbc.sheared(separation(pbc, places[a], places[b]))).sqrt();
        let bonds = start.topology.bonds.iter().map(|bond| {
            let [a, b] = numbering.numbers(bond);
            self.bonds[bond.kind as usize].longest(length(a, b))
        });
        let longest_bond = bonds.fold(0.0, f64::max);
        let arms = start.topology.angles.iter().map(|angle| {
            let [a, b, c] = numbering.numbers(angle);
            2.0 * longest_bond.max(length(a, b)).max(length(b, c))
        });
        Ok(arms.fold(longest_bond, f64::max))
    }

    /// Puts its terms on a device. There is a `numbering` if there are bonds, angles or `members`.
    pub(crate) fn place<T: Real>(
        &self,
        queue: &Queue,
        topology: &Topology,
        numbering: Option<&Arc<Numbering>>,
        members: Option<&Members>,
    ) -> Result<Terms>
    where
        P: Potential<T>,
    {
        let pairs = |pairs: &PairField<P>| -> Result<Box<dyn Placed>> {
            Ok(if pairs.is_empty() { Box::new(NoPairs) } else { Box::new(Pairs::new(queue, pairs)?) })
        };
        let (mut terms, mut special) = (vec![(pairs(&self.pairs)?, Account::Other)], None);
        let mut shifted = Vec::from_iter(
            self.pairs.without_jumps().as_ref().map(pairs).transpose()?.map(|pairs| (0, Mutex::new(pairs))),
        );
        for term in &self.terms {
            shifted.extend(
                term.shifted().map(|term| term.place(queue)).transpose()?.map(|term| (terms.len(), Mutex::new(term))),
            );
            terms.push((term.clone().place(queue)?, Account::Other));
        }
        if let Some(numbering) = numbering.filter(|_| !topology.bonds.is_empty()) {
            let links = Links::of_bonds(queue, topology, numbering)?;
            terms.push((Box::new(Bonds::new(queue, links, &self.bonds, numbering.clone())?), Account::Bonds));
        }
        if let Some(numbering) = numbering.filter(|_| !topology.angles.is_empty()) {
            let links = Links::of_angles(queue, topology, numbering)?;
            terms.push((Box::new(Angles::new(queue, links, &self.angles, numbering.clone())?), Account::Angles));
        }
        if let Some(numbering) = numbering.filter(|_| self.has_special(topology)) {
            let links = Links::of_special(queue, topology, numbering, self.special)?;
            special = Some(SpecialPairs { links, weights: self.special });
        }
        if let Some(members) = members.filter(|members| members.have_effect()) {
            terms.push((Box::new(Groups::new(queue, members)?), Account::Applied));
        }
        let (all, accounts): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        Ok(Terms {
            shifted,
            special,
            tallies: queue.zeros(all.len())?.named("tallies"),
            accounts: queue.upload(&accounts)?,
            shares: queue.zeros(0)?.into(),
            all,
        })
    }
}

/// A force field on a device.
pub struct Terms {
    /// The first is the pair potential, which sets the forces that the others add to.
    pub all: Vec<Box<dyn Placed>>,
    /// Each term whose energy jumps at its cutoff: its index, and a copy that is shifted to zero there.
    pub shifted: Vec<(usize, Mutex<Box<dyn Placed>>)>,
    pub special: Option<SpecialPairs>,
    pub tallies: Buffer<Tally>,
    pub accounts: Buffer<Account>,
    pub shares: Mutex<Buffer<Tally>>,
}
