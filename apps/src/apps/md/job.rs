//! The job's `[md]` table, as it is written.

use oxsolve_solvers::md::files::AtomStyle;
use oxsolve_solvers::md::{Coupling, Crystal, MAX_TYPES, Species, Truncation, Units, WallKind};
use serde::Deserialize;

use crate::config::{Count, Entry, Iterations, NamedFile, NonNegative, PerAxis, Positive, Spanned, ValueOr, job_value};
use crate::util::{Place, Refusal};

pub const CRYSTALS: [(&str, Crystal); 3] = [("fcc", Crystal::Fcc), ("bcc", Crystal::Bcc), ("sc", Crystal::Sc)];
pub const BOUNDARIES: [(&str, bool); 2] = [("periodic", true), ("open", false)];
pub const COUPLINGS: [(&str, Coupling); 2] = [("iso", Coupling::Iso), ("aniso", Coupling::Aniso)];
pub const WALLS: [(&str, WallKind); 3] =
    [("lj93", WallKind::Lj93), ("lj126", WallKind::Lj126), ("harmonic", WallKind::Harmonic)];

/// Its private keys hold in each stage that lacks its own, and are read once more as a [`StageTable`].
#[derive(Deserialize)]
#[expect(dead_code, reason = "they must be declared here to be allowed")]
pub struct Table {
    pub input: Option<NamedFile>,
    pub atom_style: Option<StyleName>,
    pub frame: Option<FrameNumber>,
    #[serde(rename = "box")]
    pub lengths: Option<PerAxis<Positive>>,
    pub lattice: Option<Spanned<LatticeTable>>,
    pub boundary: Option<PerAxis<IsPeriodic>>,
    pub dimension: Option<Spanned<Count<2, 3>>>,
    pub replicate: Option<Spanned<PerAxis<Count<1>>>>,
    pub masses: Option<Entry>,
    pub species: Option<Entry>,
    pub velocities: Option<VelocitiesTable>,
    pub units: Option<Spanned<UnitsName>>,
    steps: Option<Entry>,
    dt: Option<Positive>,
    pub cutoff: Option<Cutoff>,
    #[serde(default)]
    pub pairs: Vec<Spanned<PairTable>>,
    #[serde(default)]
    pub mixing: Mixing,
    pub truncation: Option<TruncationName>,
    pub tail_correction: Option<bool>,
    pub potential: Option<PotentialTable>,
    #[serde(default)]
    pub bonds: Vec<Spanned<BondTable>>,
    #[serde(default)]
    pub angles: Vec<Spanned<AngleTable>>,
    pub special_bonds: Option<Weights>,
    #[serde(default)]
    pub walls: Vec<Spanned<WallTable>>,
    #[serde(default, rename = "group")]
    pub groups: Vec<Spanned<GroupTable>>,
    pub ghost_range: Option<Positive>,
    pub forces: Option<PairSearch>,
    pub skin: Option<NonNegative>,
    pub rebuild: Option<RebuildInterval>,
    thermostat: Switchable<ThermostatTable>,
    barostat: Switchable<BarostatTable>,
    minimize: Switchable<MinimizeTable>,
    thermo_every: Option<Iterations>,
    trajectory: Switchable<TrajectoryTable>,
    rdf: Switchable<RdfTable>,
    msd: Switchable<MsdTable>,
    #[serde(default, rename = "stage")]
    pub stages: Vec<Spanned<StageTable>>,
}

#[derive(Deserialize)]
pub struct StageTable {
    pub steps: Option<Entry>,
    pub dt: Option<Positive>,
    pub thermostat: Switchable<ThermostatTable>,
    pub barostat: Switchable<BarostatTable>,
    pub minimize: Switchable<MinimizeTable>,
    pub thermo_every: Option<Iterations>,
    pub trajectory: Switchable<TrajectoryTable>,
    pub rdf: Switchable<RdfTable>,
    pub msd: Switchable<MsdTable>,
}

/// A key that a stage can turn off with `"none"` or `false`.
pub type Switchable<T> = Option<Spanned<ValueOr<T>>>;

#[derive(Deserialize)]
pub struct LatticeTable {
    pub kind: Option<CrystalName>,
    pub cells: Option<PerAxis<Count<1>>>,
    pub density: Option<Positive>,
    pub constant: Option<Positive>,
    pub fractions: Option<Fractions>,
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Deserialize)]
#[serde(expecting = "give the one to start at")]
pub struct VelocitiesTable {
    pub temperature: NonNegative,
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Deserialize)]
#[serde(expecting = "name the pair, as in types = [1, 2]")]
pub struct PairTable {
    pub types: Entry,
    pub kind: Option<PairKind>,
    pub epsilon: Option<NonNegative>,
    pub sigma: Option<Positive>,
    pub d0: Option<NonNegative>,
    pub alpha: Option<Positive>,
    pub r0: Option<Positive>,
    pub a: Option<Finite>,
    pub rho: Option<Positive>,
    pub c: Option<Finite>,
    pub file: Option<NamedFile>,
    pub keyword: Option<String>,
    pub cutoff: Option<Cutoff>,
}

#[derive(Deserialize)]
#[serde(expecting = "write it as in { kind = \"eam\", file = \"Cu.eam\" }")]
#[expect(dead_code, reason = "the file's content tells its format")]
pub struct PotentialTable {
    kind: PotentialKind,
    pub file: NamedFile,
}

#[derive(Deserialize)]
#[serde(expecting = "write it as in { type = 1, kind = \"harmonic\", k = 260.0, r0 = 1.54 }")]
pub struct BondTable {
    #[serde(rename = "type")]
    pub number: Entry,
    pub kind: BondKind,
    pub k: NonNegative,
    pub r0: NonNegative,
    pub epsilon: Option<NonNegative>,
    pub sigma: Option<NonNegative>,
}

#[derive(Deserialize)]
#[serde(expecting = "write it as in { type = 1, kind = \"harmonic\", k = 62.1, theta0 = 114.0 }")]
pub struct AngleTable {
    #[serde(rename = "type")]
    pub number: Entry,
    pub kind: AngleKind,
    pub k: Finite,
    pub theta0: Option<NonNegative>,
}

#[derive(Deserialize)]
#[serde(expecting = "write it as in { axis = 2, at = 0.0, kind = \"lj93\", epsilon = 1.0, sigma = 1.0, cutoff = 2.5 }")]
pub struct WallTable {
    pub axis: Axis,
    pub at: Finite,
    pub kind: Option<WallName>,
    pub epsilon: NonNegative,
    pub sigma: Option<Positive>,
    pub cutoff: Positive,
}

#[derive(Deserialize)]
pub struct GroupTable {
    pub name: Option<String>,
    pub types: Option<Entry>,
    pub ids: Option<Entry>,
    #[serde(rename = "box")]
    pub region: Option<RegionTable>,
    #[serde(default)]
    pub frozen: bool,
    pub force: Option<Entry>,
}

#[derive(Deserialize)]
#[serde(expecting = "give two corners, as in { from = [0, 0, 0], to = [10, 10, 2] }")]
pub struct RegionTable {
    pub from: Entry,
    pub to: Entry,
}

#[derive(Deserialize)]
pub struct BarostatTable {
    pub kind: Option<CouplingName>,
    pub pressure: Option<Entry>,
    pub damping: Option<Positive>,
}

#[derive(Deserialize)]
pub struct MinimizeTable {
    pub force_tolerance: Option<Positive>,
    pub pressure: Option<Finite>,
}

#[derive(Deserialize)]
pub struct ThermostatTable {
    pub kind: Option<BathKind>,
    pub temperature: Option<Entry>,
    pub damping: Option<Positive>,
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "the keys that all tracks share are read apart")]
pub struct TrajectoryTable {
    pub file: Option<NamedFile>,
    pub every: Option<Iterations>,
    pub spacing: Option<Spacing>,
    pub velocities: Option<bool>,
    pub forces: Option<bool>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "the keys that all tracks share are read apart")]
pub struct RdfTable {
    pub file: Option<NamedFile>,
    pub every: Option<Iterations>,
    pub bins: Option<Count<1>>,
    pub range: Option<Positive>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "the keys that all tracks share are read apart")]
pub struct MsdTable {
    pub file: Option<NamedFile>,
    pub every: Option<Iterations>,
    pub spacing: Option<Spacing>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PairKind {
    #[serde(alias = "lj/cut")]
    Lj,
    Morse,
    #[serde(alias = "buck")]
    Buckingham,
    Table,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum PotentialKind {
    #[serde(alias = "eam/alloy", alias = "eam/fs")]
    Eam,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BondKind {
    Harmonic,
    Fene,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AngleKind {
    Harmonic,
    Cosine,
}

/// How the lengths of unlike pairs are mixed.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mixing {
    #[default]
    Geometric,
    LorentzBerthelot,
    Arithmetic,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PairSearch {
    #[serde(alias = "neighbour-list")]
    NeighborList,
    AllPairs,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BathKind {
    NoseHoover,
    Langevin,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Spacing {
    #[serde(alias = "linear")]
    Even,
    Log,
}

job_value! {
    pub StyleName(AtomStyle) = |entry| entry.one_of(&AtomStyle::ALL.iter().map(|&it| (it.name(), it)).collect::<Vec<_>>());
    pub UnitsName(Units) = |entry| entry.one_of(&[Units::Lj, Units::Real, Units::Metal].map(|it| (it.name(), it)));
    pub TruncationName(Truncation) = |entry| entry.one_of(&Truncation::ALL.map(|it| (it.name(), it)));
    pub CrystalName(Crystal) = |entry| entry.one_of(&CRYSTALS);
    #[derive(Copy)]
    pub IsPeriodic(bool) = |entry| entry.one_of(&BOUNDARIES);
    pub FrameNumber(i64) = |entry| {
        Ok(entry.number_where("a whole number: from 0, or -1 for the last", |it| it.fract() == 0.0)? as i64)
    };
    pub Fractions(Vec<f64>) = |entry| {
        let shares = entry.list(1..=MAX_TYPES, format_args!("a list of 1 to {MAX_TYPES} shares"))?;
        shares.iter().map(|share| share.parse().map(|NonNegative(share)| share)).collect()
    };
    /// A length, or infinity for `"none"`.
    #[derive(Copy)]
    pub Cutoff(f64) = |entry| match entry.is_name("none") {
        true => Ok(f64::INFINITY),
        false => entry.number_where("a positive length, or \"none\"", |length| length > 0.0),
    };
    /// Steps between builds of the lists, or none for `"exact"`.
    pub RebuildInterval(Option<u64>) = |entry| {
        let steps = (!entry.is_name("exact")).then(|| entry.parse().map(|Iterations(steps)| steps));
        steps.transpose().map_err(|_| entry.unknown_name("\"exact\", or a number of steps", ["exact"]))
    };
    #[derive(Copy)]
    pub Finite(f64) = |entry| entry.number_where("a finite number", |_| true);
    pub CouplingName(Coupling) = |entry| entry.one_of(&COUPLINGS);
    pub WallName(WallKind) = |entry| entry.one_of(&WALLS);
    pub Axis(usize) = |entry| match entry.text() {
        Some(_) => entry.one_of(&[("x", 0), ("y", 1), ("z", 2)]),
        None => entry.count(0..=2),
    };
    pub Weights([f64; 3]) = |entry| {
        let weights = entry.list(3..=3, "the weights of 1-2, 1-3 and 1-4 pairs, as in [0.0, 0.0, 0.5]")?;
        let weight = |at: usize| weights[at].number_where("a weight from 0 to 1", |it| (0.0..=1.0).contains(&it));
        Ok([weight(0)?, weight(1)?, weight(2)?])
    };
    pub Seed(u64) = |entry| entry.parse();
}

impl Default for Seed {
    fn default() -> Self {
        Self(1)
    }
}

/// Refuses the first of the `keys` that `table` has, which have no use for the reason `why`.
pub fn refuse_any(table: &Entry, keys: &[&str], why: &str) -> Result<(), Refusal> {
    keys.iter()
        .find_map(|key| table.get(key))
        .map_or(Ok(()), |stray| Err(stray.place.refuse(format_args!("{why}; remove it"))))
}

/// A type, by its number from 1 or its name.
pub fn read_type(entry: &Entry, species: &[Species]) -> Result<usize, Refusal> {
    let Some(name) = entry.text() else { return Ok(entry.count(1..=species.len())? - 1) };
    let mut named = (0..species.len()).filter(|&at| species[at].name.as_deref() == Some(name));
    let names = species.iter().filter_map(|species| species.name.as_deref());
    let wanted = format_args!("a type from 1 to {}, or a name that just one of them has", species.len());
    named.next().filter(|_| named.next().is_none()).ok_or_else(|| entry.unknown_name(wanted, names))
}

/// Points the solver's complaint at the key that it names, in the first of `tables` to have it, or else at `other`.
pub fn blame<'a>(error: oxsolve_solvers::Error, tables: impl IntoIterator<Item = &'a Entry>, other: &Place) -> Refusal {
    match error {
        oxsolve_solvers::Error::Problem { setting, problem } => {
            match tables.into_iter().find_map(|table| table.get(setting)) {
                Some(entry) => entry.place.refuse(problem),
                None => other.refuse(format_args!("{setting}: {problem}")),
            }
        }
        error => other.refuse(error),
    }
}
