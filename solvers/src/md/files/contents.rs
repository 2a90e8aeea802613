//! What a file holds, and the last steps that both readers take to it.

use super::elements::atomic_weight;
use super::fields::real;
use super::styles::Styled;
use crate::md::system::in_runs_by_id;
use crate::md::{AnglePotential, Atom, BondPotential, Bounds, Configuration, PairForm, Species, Truncation, Units};
use crate::text::{Parsed, agreed, failed, quote};
use oxsolve_kernels::And;
use oxsolve_kernels::comm::Communicator;

/// What was read from a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contents {
    /// The atoms are sorted by id, and lie where the file puts them, even outside the box. Their forces are zero.
    pub configuration: Configuration,
    /// The units that the file names, or else those of the options. Run the atoms in these.
    pub units: Units,
    /// Whether the file names its units.
    pub has_units: bool,
    /// From `Pair Coeffs`, `PairIJ Coeffs` or `lj_pairs`, sorted by their types.
    pub coefficients: Vec<Coefficient>,
    /// The cutoff of the run that wrote the file, for pairs with none of their own.
    pub cutoff: Option<f64>,
    /// What that run did at the cutoff. It is plain unless the file names another.
    pub truncation: Truncation,
    /// Whether that run corrected for the pairs beyond it.
    pub has_tail: bool,
    /// Whether that run had another potential than Lennard-Jones, which the file does not hold.
    pub lacks_potential: bool,
    /// From `Bond Coeffs`: one for each type, or none.
    pub bonds: Vec<BondPotential>,
    /// From `Angle Coeffs`, likewise.
    pub angles: Vec<AnglePotential>,
    /// The weights of 1-2, 1-3 and 1-4 pairs in the run that wrote the file.
    pub special_bonds: Option<[f64; 3]>,
    /// Whether the file has velocities. If not, they are zero.
    pub has_velocities: bool,
    /// Whether the velocities are the file's momenta over the masses here.
    pub has_momenta: bool,
    /// Whether each type that has atoms got its mass from the file or, in real and metal units, from its chemical
    /// symbol. Any other type has a mass of 1.
    pub has_masses: bool,
    /// What the user should know about how the file was understood.
    pub remarks: Vec<String>,
}

/// The parameters of a pair of types.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Coefficient {
    /// Indices of the species, the lesser first.
    pub types: [usize; 2],
    /// The formula and its numbers.
    pub form: PairForm,
    /// This pair's own, if the file gives one.
    pub cutoff: Option<f64>,
}

impl Coefficient {
    /// For the species with these indices.
    pub fn new([a, b]: [usize; 2], form: PairForm, cutoff: Option<f64>) -> Self {
        Self { types: [a.min(b), a.max(b)], form, cutoff }
    }

    /// From the words that follow the types: the coefficients of a style, and perhaps a cutoff.
    pub(super) fn parse(types: [usize; 2], style: usize, words: &[&[u8]]) -> Parsed<Self> {
        let (values, cutoff) = words.split_at(PairForm::STYLES[style].1.len());
        let (form, cutoff) = (PairForm::parse(style, values)?, cutoff.first().map(|word| real(word)).transpose()?);
        if cutoff.is_some_and(|cutoff| cutoff < 0.0) {
            return Err("the cutoff is negative; correct it".into());
        }
        Ok(Self::new(types, form, cutoff))
    }
}

/// As much of a type as a file gives.
#[derive(Clone, Default)]
pub(super) struct TypeInfo {
    pub name: Option<String>,
    pub mass: Option<f64>,
}

impl Contents {
    /// Sorts the atoms of all ranks, whose kinds must index `types`, and fills in the masses that the file lacks. The
    /// units are those `named` by the file, or else the `assumed` ones.
    pub(super) fn new(
        bounds: Bounds,
        mut types: Vec<TypeInfo>,
        atoms: Vec<Atom>,
        (named, assumed): (Option<Units>, Units),
        ranks: &dyn Communicator,
    ) -> Parsed<Self> {
        let (units, atoms) = (named.unwrap_or(assumed), in_runs_by_id(atoms, ranks).map_err(failed)?);
        let repeated = atoms.windows(2).find(|pair| pair[0].id == pair[1].id).map(|pair| pair[0].id);
        let refuse = |id| Err(format!("two atoms have the id {id}; give each atom an id of its own"));
        agreed(ranks, repeated.map_or(Ok(()), refuse))?;
        if units != Units::Lj {
            for kind in &mut types {
                kind.mass = kind.mass.or_else(|| atomic_weight(kind.name.as_ref()?));
            }
        }
        let has_masses = atoms.iter().all(|atom| types[atom.kind as usize].mass.is_some());
        let has_masses = ranks.reduce::<And>(has_masses).map_err(failed)?;
        let species = types.into_iter().map(|kind| Species { name: kind.name, mass: kind.mass.unwrap_or(1.0) });
        let configuration = Configuration::new(bounds, species.collect(), atoms);
        Ok(Self {
            configuration,
            units,
            has_units: named.is_some(),
            coefficients: Vec::new(),
            cutoff: None,
            truncation: Truncation::Plain,
            has_tail: false,
            lacks_potential: false,
            bonds: Vec::new(),
            angles: Vec::new(),
            special_bonds: None,
            has_velocities: false,
            has_momenta: false,
            has_masses,
            remarks: Vec::new(),
        })
    }
}

/// The system of units that a word names, if it is one of LAMMPS's.
pub(super) fn units_named(word: &[u8]) -> Parsed<Option<Units>> {
    let is_named = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
    match ["si", "cgs", "electron", "micro", "nano"].into_iter().find(|name| is_named(name)) {
        Some(name) => Err(format!(
            "the file says that its units are `{name}`, and only `lj`, `real` and `metal` are supported; \
             convert it to one of those"
        )),
        None => Ok([Units::Lj, Units::Real, Units::Metal].into_iter().find(|units| is_named(units.name()))),
    }
}

/// A box in the number of dimensions that a file names, if it does.
pub(super) fn in_dimension(bounds: Bounds, word: Option<&[u8]>) -> Parsed<Bounds> {
    match word {
        None | Some(b"3") => Ok(bounds),
        Some(b"2") => Ok(bounds.flattened()),
        Some(other) => Err(format!("`dimension` is {}; write 2 or 3", quote(other))),
    }
}

/// The value of `lj_truncation` that stands for a plain one with a tail correction, which no other can have.
pub(super) const TAIL: &str = "tail";

/// The truncation that the value of `lj_truncation` names, and whether it has a tail correction.
pub(super) fn truncation_named(word: Option<&[u8]>) -> Parsed<(Truncation, bool)> {
    let Some(word) = word.filter(|&word| word != TAIL.as_bytes()) else {
        return Ok((Truncation::Plain, word.is_some()));
    };
    match Truncation::ALL.into_iter().find(|truncation| word == truncation.name().as_bytes()) {
        Some(truncation) => Ok((truncation, false)),
        None => Err(format!("`lj_truncation` is {}; write plain, shift, force-shift or {TAIL}", quote(word))),
    }
}

/// A cut in the last number of a file leaves no other trace.
pub(super) fn unclosed(line: u64) -> String {
    format!("line {line}, the last, has no line end; if the file was cut short, its last number may lack digits")
}

/// Refuses a file whose own box is not the periodic one that was asked for.
pub(super) fn check_same_box(bounds: &Bounds, wanted: Option<[f64; 3]>) -> Parsed<()> {
    let (Some(wanted), lengths) = (wanted, bounds.lengths()) else { return Ok(()) };
    if bounds.periodic != [true; 3] {
        Err("the file has a box that is not periodic along every axis, but `box` is set; remove `box`".into())
    } else if bounds.is_tilted() || (0..3).any(|axis| (lengths[axis] - wanted[axis]).abs() > 1e-12 * wanted[axis]) {
        Err(format!("the file has a box of {lengths:?}, but `box` is {wanted:?}; remove `box`"))
    } else {
        Ok(())
    }
}
