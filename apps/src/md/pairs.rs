//! The Lennard-Jones parameters of each pair of types: the job's, else the file's, else mixed.

use std::collections::BTreeMap;

use oxsolve_solvers::Real;
use oxsolve_solvers::md::{ForceField, LennardJones, Rdf, Species, Truncation};
use serde_json::{Value, json};

use super::keys::{at_least_zero, choice, items, name_of, positive};
use super::system::System;
use crate::error::Refusal;
use crate::job::Entry;

const TRUNCATIONS: [(&str, Truncation); 3] =
    [("plain", Truncation::Plain), ("shift", Truncation::Shift), ("force-shift", Truncation::ForceShift)];

/// The mean that lengths are mixed by. Depths always take the geometric one.
type Mean = fn(f64, f64) -> f64;
const GEOMETRIC: Mean = |a, b| (a * b).sqrt();
const ARITHMETIC: Mean = |a, b| (a + b) / 2.0;
const RULES: [(&str, (&str, Mean)); 3] = [
    ("geometric", ("geometric", GEOMETRIC)),
    ("lorentz-berthelot", ("Lorentz-Berthelot", ARITHMETIC)),
    ("arithmetic", ("Lorentz-Berthelot", ARITHMETIC)),
];

#[derive(Clone, Copy)]
struct Pair<Cutoff = f64> {
    epsilon: f64,
    sigma: f64,
    cutoff: Cutoff,
}

pub struct Pairs {
    /// Every pair of types, the lesser first.
    all: BTreeMap<(usize, usize), Pair>,
    types: usize,
    truncation: Truncation,
    has_tail: bool,
    pub remarks: Vec<String>,
}

/// A length, or infinity for "none".
pub fn read_cutoff(entry: &Entry) -> Result<f64, Refusal> {
    if entry.is_name("none") {
        Ok(f64::INFINITY)
    } else {
        entry.number_where("a positive length, or \"none\"", |it| it > 0.0)
    }
}

impl Pairs {
    pub fn read(table: &Entry, system: &System) -> Result<Self, Refusal> {
        let (species, cutoff) = (system.start().species(), table.optional("cutoff", read_cutoff)?);
        let (given, mut remarks) = given(table, system, &species, cutoff)?;
        let (rule, mean) = choice(table, "mixing", &RULES)?;
        let complete = |types: (usize, usize)| {
            let pair = match given.get(&types) {
                None if given.is_empty() => Pair { epsilon: 1.0, sigma: 1.0, cutoff: None },
                None => {
                    let cure = format_args!(
                        "type {} has no parameters; add {{ types = [{0}, {0}], epsilon = ..., sigma = ... }}",
                        types.0 + 1
                    );
                    return Err(table
                        .get("pairs")
                        .map_or_else(|| table.missing("pairs", cure), |pairs| pairs.place.refuse(cure)));
                }
                Some(&pair) => pair,
            };
            let missing = || table.missing("cutoff", "add one, as in cutoff = 2.5, or \"none\" for an open cluster");
            Ok(Pair { epsilon: pair.epsilon, sigma: pair.sigma, cutoff: pair.cutoff.or(cutoff).ok_or_else(missing)? })
        };
        let mut all = BTreeMap::new();
        for (a, b) in Rdf::pairs(species.len()) {
            let pair = if a == b || given.contains_key(&(a, b)) {
                complete((a, b))?
            } else {
                let (a, b) = (complete((a, a))?, complete((b, b))?);
                let cutoff = if a.cutoff == b.cutoff { a.cutoff } else { mean(a.cutoff, b.cutoff) };
                Pair { epsilon: GEOMETRIC(a.epsilon, b.epsilon), sigma: mean(a.sigma, b.sigma), cutoff }
            };
            all.insert((a, b), pair);
        }
        if !given.is_empty() && given.len() < all.len() {
            remarks.push(format!("unlike pairs without parameters are mixed by the {rule} rule, which md.mixing sets"));
        }
        let truncation = choice(table, "truncation", &TRUNCATIONS)?;
        let has_tail = table.optional("tail_correction", Entry::flag)?.unwrap_or(false);
        Ok(Self { all, types: species.len(), truncation, has_tail, remarks })
    }

    pub fn field<T: Real>(&self) -> ForceField<LennardJones<T>> {
        let field = ForceField::new(self.types, |a, b| {
            let Pair { epsilon, sigma, cutoff } = self.all[&(a, b)];
            (LennardJones::new(epsilon, sigma), cutoff)
        });
        field.truncated(self.truncation).tail_correction(self.has_tail)
    }

    /// The longest.
    pub fn cutoff(&self) -> f64 {
        self.all.values().map(|pair| pair.cutoff).fold(0.0, f64::max)
    }

    /// The least sigma of the pairs that interact.
    pub fn atom_size(&self) -> f64 {
        let sizes = self.all.values().filter(|pair| pair.epsilon > 0.0 && pair.sigma > 0.0).map(|pair| pair.sigma);
        sizes.reduce(f64::min).unwrap_or(1.0)
    }

    pub fn settings(&self) -> Value {
        let pair = |(&(a, b), &Pair { epsilon, sigma, cutoff }): (&(usize, usize), &Pair)| {
            let cutoff = if cutoff.is_finite() { json!(cutoff) } else { json!("none") };
            json!({"types": [a + 1, b + 1], "epsilon": epsilon, "sigma": sigma, "cutoff": cutoff})
        };
        let (pairs, truncation): (Value, _) =
            (self.all.iter().map(pair).collect(), name_of(self.truncation, &TRUNCATIONS));
        json!({"pairs": pairs, "truncation": truncation, "tail_correction": self.has_tail})
    }
}

type Given = BTreeMap<(usize, usize), Pair<Option<f64>>>;

/// The pairs that the job or its file spells out, and what to tell the user of the file's.
fn given(
    table: &Entry,
    system: &System,
    species: &[Species],
    cutoff: Option<f64>,
) -> Result<(Given, Vec<String>), Refusal> {
    let (mut given, mut remarks) = (Given::new(), vec![]);
    for entry in items(table, "pairs") {
        let types = entry.required("types", "name the pair, as in types = [1, 2]")?;
        let both = types.list(2..=2, "a list of two types")?;
        let (a, b) = (read_type(&both[0], species)?, read_type(&both[1], species)?);
        let pair = Pair {
            epsilon: entry.optional("epsilon", at_least_zero)?.unwrap_or(1.0),
            sigma: entry.optional("sigma", positive)?.unwrap_or(1.0),
            cutoff: entry.optional("cutoff", read_cutoff)?,
        };
        if given.insert((a.min(b), a.max(b)), pair).is_some() {
            return Err(types.place.refuse("this pair is given twice; remove one"));
        }
    }
    let used: Vec<_> = system.coefficients.iter().filter(|it| !given.contains_key(&it.types.into())).collect();
    if !used.is_empty() {
        let prevails = used.iter().any(|it| it.cutoff.zip(cutoff).is_some_and(|(own, job)| own != job));
        let sequel = if prevails { ", and their own cutoffs in place of md.cutoff" } else { "" };
        remarks.push(format!("using {} of the file's pair coefficients{sequel}", used.len()));
    }
    given.extend(
        used.iter().map(|it| (it.types.into(), Pair { epsilon: it.epsilon, sigma: it.sigma, cutoff: it.cutoff })),
    );
    Ok((given, remarks))
}

/// By its number from 1, or its name.
fn read_type(entry: &Entry, species: &[Species]) -> Result<usize, Refusal> {
    let Some(name) = entry.text() else { return Ok(entry.count(1..=species.len())? - 1) };
    let mut named = (0..species.len()).filter(|&at| species[at].name.as_deref() == Some(name));
    let names = species.iter().filter_map(|species| species.name.as_deref());
    let wanted = format_args!("a type from 1 to {}, or a name that just one of them has", species.len());
    named.next().filter(|_| named.next().is_none()).ok_or_else(|| entry.unknown_name(wanted, names))
}
