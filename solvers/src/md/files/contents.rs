//! What a file holds, and the last steps that both readers take to it.

use super::elements::atomic_weight;
use crate::md::{Atom, Bounds, Configuration, Species, Units};
use crate::text::problem::{Parsed, quote};

/// What was read from a file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contents {
    /// The atoms are sorted by id, and lie where the file puts them, even outside the box. Their forces are zero.
    pub configuration: Configuration,
    /// From `Pair Coeffs` or `PairIJ Coeffs`, sorted by their types.
    pub coefficients: Vec<Coefficient>,
    /// If not, the velocities are zero.
    pub has_velocities: bool,
    /// Whether each type that has atoms got its mass from the file or, in real and metal units, from its chemical
    /// symbol. Any other type has a mass of 1.
    pub has_masses: bool,
    /// What the user should know about how the file was understood.
    pub remarks: Vec<String>,
}

/// The Lennard-Jones parameters of a pair of types.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Coefficient {
    /// Indices of the species, the lesser first.
    pub types: [usize; 2],
    /// The depth of the well.
    pub epsilon: f64,
    /// The distance at which the energy is zero.
    pub sigma: f64,
    /// This pair's own, if the file gives one.
    pub cutoff: Option<f64>,
}

/// As much of a type as a file gives.
#[derive(Clone, Default)]
pub(super) struct Described {
    pub name: Option<String>,
    pub mass: Option<f64>,
}

impl Contents {
    /// Sorts the atoms, whose kinds must index `types`, and fills in the masses that the file lacks.
    pub(super) fn new(bounds: Bounds, mut types: Vec<Described>, mut atoms: Vec<Atom>, units: Units) -> Parsed<Self> {
        atoms.sort_unstable_by_key(|atom| atom.id);
        if let Some(pair) = atoms.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(format!("two atoms have the id {}; give each atom an id of its own", pair[0].id));
        }
        if units != Units::Lj {
            for kind in &mut types {
                kind.mass = kind.mass.or_else(|| atomic_weight(kind.name.as_ref()?));
            }
        }
        let has_masses = atoms.iter().all(|atom| types[atom.kind as usize].mass.is_some());
        let species = types.into_iter().map(|kind| Species { name: kind.name, mass: kind.mass.unwrap_or(1.0) });
        let configuration = Configuration { bounds, species: species.collect(), atoms };
        Ok(Self { configuration, coefficients: Vec::new(), has_velocities: false, has_masses, remarks: Vec::new() })
    }
}

/// A remark, if the file names a system of units other than the one in use.
pub(super) fn other_units(named: &[u8], units: Units) -> Option<String> {
    const SYSTEMS: [&str; 8] = ["lj", "real", "metal", "si", "cgs", "electron", "micro", "nano"];
    let differs = SYSTEMS.iter().any(|&system| system.as_bytes() == named && system != units.name());
    differs.then(|| {
        format!(
            "the file says that its units are {}, but its numbers are taken as `{}`, unconverted; check `units`",
            quote(named),
            units.name()
        )
    })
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
    } else if (0..3).any(|axis| (lengths[axis] - wanted[axis]).abs() > 1e-12 * wanted[axis]) {
        Err(format!("the file has a box of {lengths:?}, but `box` is {wanted:?}; remove `box`"))
    } else {
        Ok(())
    }
}
