//! The potentials of a job's bonds and angles: its own, or else its file's.

use std::sync::Arc;

use oxsolve_solvers::md::files::Frame;
use oxsolve_solvers::md::{AnglePotential, BondPotential, Topology};
use serde_json::{Value, json};

use super::job::{AngleKind, AngleTable, BondKind, BondTable, Table, blame, refuse_any};
use super::system::System;
use crate::config::{Entry, Spanned};
use crate::util::Refusal;

#[derive(Clone)]
pub struct Bonded {
    pub topology: Arc<Topology>,
    pub bonds: Vec<BondPotential>,
    pub angles: Vec<AnglePotential>,
    /// There are none without bonds.
    pub special: Option<[f64; 3]>,
}

impl Bonded {
    pub fn read(keys: &Table, table: &Entry, system: &System) -> Result<Self, Refusal> {
        let (topology, from_file) = (system.start().topology(), &system.forces);
        if topology.bonds.is_empty() {
            refuse_any(table, &["bonds", "special_bonds"], "the atoms have no bonds")?;
        }
        if topology.angles.is_empty() {
            refuse_any(table, &["angles"], "the atoms have no angles")?;
        }
        let bonds = keys.bonds.iter().map(|given| (&given.value.number, read_bond(given)));
        let bonds = by_type("bond", topology.bond_types, bonds, &from_file.bonds, table, system)?;
        let angles = keys.angles.iter().map(|given| (&given.value.number, read_angle(given)));
        let angles = by_type("angle", topology.angle_types, angles, &from_file.angles, table, system)?;
        let special = keys
            .special_bonds
            .as_ref()
            .map(|weights| weights.0)
            .or(from_file.special_bonds)
            .filter(|_| !bonds.is_empty());
        if special.is_none() && !bonds.is_empty() {
            let cure = "give the weights of the pair forces between atoms that are 1, 2 and 3 bonds apart, as in [0, 1, 1] \
                        for FENE chains, or [0, 0, 0], which is LAMMPS's default";
            return Err(table.missing("special_bonds", cure));
        }
        Ok(Self { topology: topology.clone().into(), bonds, angles, special })
    }

    pub fn warning(&self) -> Option<String> {
        let has_core = |bond: &BondPotential| matches!(*bond, BondPotential::Fene { epsilon, .. } if epsilon > 0.0);
        (self.special?[0] != 0.0 && self.bonds.iter().any(has_core)).then(|| {
            "a FENE bond has its own repulsion, and md.special_bonds adds the pair's; its first weight is usually 0"
                .into()
        })
    }

    pub fn describe(&self, frame: &mut Frame) {
        (frame.topology, frame.special_bonds) = (self.topology.clone(), self.special);
        (frame.bonds, frame.angles) = (self.bonds.clone(), self.angles.clone());
    }

    pub fn settings(&self) -> Value {
        let bond = |(number, bond): (usize, &BondPotential)| match *bond {
            BondPotential::Harmonic { k, r0 } => json!({"type": number, "kind": "harmonic", "k": k, "r0": r0}),
            BondPotential::Fene { k, r0, epsilon, sigma } => {
                json!({"type": number, "kind": "fene", "k": k, "r0": r0, "epsilon": epsilon, "sigma": sigma})
            }
        };
        let angle = |(number, angle): (usize, &AnglePotential)| match *angle {
            AnglePotential::Harmonic { k, theta0 } => {
                json!({"type": number, "kind": "harmonic", "k": k, "theta0": theta0})
            }
            AnglePotential::Cosine { k } => json!({"type": number, "kind": "cosine", "k": k}),
        };
        let (bonds, angles) = ((1..).zip(&self.bonds).map(bond), (1..).zip(&self.angles).map(angle));
        let lists = [
            ("bonds", bonds.collect()),
            ("angles", angles.collect()),
            ("special_bonds", self.special.into_iter().flatten().map(Value::from).collect()),
        ];
        super::without_empty(lists)
    }
}

fn read_bond(Spanned { value, entry }: &Spanned<BondTable>) -> Result<BondPotential, Refusal> {
    let (k, r0) = (value.k.0, value.r0.0);
    let lacks =
        |key| entry.missing(key, "a FENE bond has a repulsive core; give its epsilon and sigma, which are usually 1");
    let bond = match value.kind {
        BondKind::Harmonic => refuse_any(entry, &["epsilon", "sigma"], "only a FENE bond has this")
            .map(|()| BondPotential::Harmonic { k, r0 })?,
        BondKind::Fene => {
            let (epsilon, sigma) =
                (value.epsilon.ok_or_else(|| lacks("epsilon"))?.0, value.sigma.ok_or_else(|| lacks("sigma"))?.0);
            BondPotential::Fene { k, r0, epsilon, sigma }
        }
    };
    bond.check().map(|()| bond).map_err(|error| blame(error, [], &entry.place))
}

fn read_angle(Spanned { value, entry }: &Spanned<AngleTable>) -> Result<AnglePotential, Refusal> {
    let (k, lacks) = (value.k.0, || entry.missing("theta0", "give the angle at rest, in degrees"));
    let angle = match value.kind {
        AngleKind::Harmonic => AnglePotential::Harmonic { k, theta0: value.theta0.ok_or_else(lacks)?.0 },
        AngleKind::Cosine => {
            refuse_any(entry, &["theta0"], "only a harmonic angle has this").map(|()| AnglePotential::Cosine { k })?
        }
    };
    angle.check().map(|()| angle).map_err(|error| blame(error, [], &entry.place))
}

/// A potential for each of so many `types`, from the job's `own` with their numbers, or else `from_file`.
fn by_type<'a, P: Copy>(
    noun: &str,
    types: usize,
    own: impl Iterator<Item = (&'a Entry, Result<P, Refusal>)>,
    from_file: &[P],
    table: &Entry,
    system: &System,
) -> Result<Vec<P>, Refusal> {
    let mut given = vec![None; types];
    for (number, potential) in own {
        if given[number.count(1..=types)? - 1].replace(potential?).is_some() {
            return Err(number.place.refuse("this type is given twice; remove one"));
        }
    }
    let input = system.file().map_or(String::new(), |file| format!(" here or in {}", file.path.display()));
    let lacks = |number: usize| {
        let (key, cure) = (
            format!("{noun}s"),
            format!("{noun} type {number} has no coefficients{input}; add {{ type = {number}, kind = ..., k = ... }}"),
        );
        table.get(&key).map_or_else(|| table.missing(&key, &cure), |entry| entry.place.refuse(&cure))
    };
    (0..types).map(|at| given[at].or(from_file.get(at).copied()).ok_or_else(|| lacks(at + 1))).collect()
}
