//! The keys of the job's `[md]` table, and readers for the kinds of value that many of them have.

use crate::error::Refusal;
use crate::job::{Entry, Key, Place};

const THERMOSTAT: Key = Key::value_or_table(
    "thermostat",
    &[Key::value("kind"), Key::value("temperature"), Key::value("damping"), Key::value("seed")],
);
const TRAJECTORY: Key = Key::value_or_table(
    "trajectory",
    &[Key::value("file"), Key::value("every"), Key::value("spacing"), Key::value("velocities"), Key::value("forces")],
);
const RDF: Key =
    Key::value_or_table("rdf", &[Key::value("file"), Key::value("every"), Key::value("bins"), Key::value("range")]);
const MSD: Key = Key::value_or_table("msd", &[Key::value("file"), Key::value("every"), Key::value("spacing")]);
const STAGE: &[Key] =
    &[Key::value("steps"), Key::value("dt"), THERMOSTAT, Key::value("thermo_every"), TRAJECTORY, RDF, MSD];

pub const KEYS: &[Key] = &[
    Key::value("input"),
    Key::value("atom_style"),
    Key::value("frame"),
    Key::value("box"),
    Key::table(
        "lattice",
        &[Key::value("kind"), Key::value("cells"), Key::value("density"), Key::value("fractions"), Key::value("seed")],
    ),
    Key::value("boundary"),
    Key::value("masses"),
    Key::value("species"),
    Key::table("velocities", &[Key::value("temperature"), Key::value("seed")]),
    Key::value("units"),
    Key::value("steps"),
    Key::value("dt"),
    Key::value("cutoff"),
    Key::tables("pairs", &[Key::value("types"), Key::value("epsilon"), Key::value("sigma"), Key::value("cutoff")]),
    Key::value("mixing"),
    Key::value("truncation"),
    Key::value("tail_correction"),
    Key::value("forces"),
    Key::value("skin"),
    Key::value("rebuild"),
    THERMOSTAT,
    Key::value("thermo_every"),
    TRAJECTORY,
    RDF,
    MSD,
    Key::tables("stage", STAGE),
];

pub fn positive(entry: &Entry) -> Result<f64, Refusal> {
    entry.number_where("a positive number", |number| number > 0.0)
}

pub fn at_least_zero(entry: &Entry) -> Result<f64, Refusal> {
    entry.number_where("a number of at least 0", |number| number >= 0.0)
}

/// That of a table, by default 1.
pub fn seed(table: &Entry) -> Result<u64, Refusal> {
    Ok(table.optional("seed", |entry| entry.count(0..=i64::MAX as usize))?.unwrap_or(1) as u64)
}

/// The meaning of a table's `key` among `names`, by default the first.
pub fn choice<T: Clone>(table: &Entry, key: &str, names: &[(&str, T)]) -> Result<T, Refusal> {
    Ok(table.optional(key, |entry| entry.one_of(names))?.unwrap_or_else(|| names[0].1.clone()))
}

pub fn name_of<T: PartialEq>(meaning: T, names: &[(&'static str, T)]) -> &'static str {
    names.iter().find(|(_, other)| *other == meaning).map_or("", |(name, _)| name)
}

/// One value for all three axes, or a list of three.
pub fn per_axis<T: Copy>(entry: &Entry, read: impl Fn(&Entry) -> Result<T, Refusal>) -> Result<[T; 3], Refusal> {
    match &entry.value {
        crate::job::Value::List(_) => {
            let axes = entry.list(3..=3, "one value, or a list of 3 for x, y and z")?;
            Ok([read(&axes[0])?, read(&axes[1])?, read(&axes[2])?])
        }
        _ => read(entry).map(|value| [value; 3]),
    }
}

/// The items of a list that the schema has checked, or none.
pub fn items<'a>(table: &'a Entry, key: &str) -> &'a [Entry] {
    table.get(key).and_then(|entry| entry.list(0..=usize::MAX, "").ok()).unwrap_or_default()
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
