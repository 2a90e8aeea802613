//! The pairs that are not Lennard-Jones: Morse, Buckingham and tables.

use std::sync::Arc;

use oxsolve_solvers::md::{PairForm, PairTable, Units, files};
use serde_json::{Value, json};

use super::job::{self, PairKind, refuse_any};
use crate::app::{FileRef, ShowFile};
use crate::config::{NamedFile, Spanned};
use crate::util::Refusal;

/// The keys of each [`PairKind`].
const KEYS: [(&str, &[&str]); 4] = [
    ("lj", &["epsilon", "sigma"]),
    ("morse", &["d0", "alpha", "r0"]),
    ("buckingham", &["a", "rho", "c"]),
    ("table", &["file", "keyword"]),
];

#[derive(Clone)]
pub enum Form {
    Formula(PairForm),
    Table { file: NamedFile, keyword: Option<String>, table: Arc<PairTable> },
}

impl Form {
    /// There is none for Lennard-Jones.
    pub fn read(Spanned { value, entry }: &Spanned<job::PairTable>, units: Units) -> Result<Option<Self>, Refusal> {
        let kind = value.kind.unwrap_or(PairKind::Lj);
        for (_, (name, keys)) in KEYS.iter().enumerate().filter(|&(at, _)| at != kind as usize) {
            refuse_any(entry, keys, &format!("this belongs to kind = \"{name}\", which the pair is not"))?;
        }
        let (name, keys) = KEYS[kind as usize];
        let lacks = |key| entry.missing(key, format_args!("a {name} pair has {}; add it", keys.join(", ")));
        let number = |key, value: Option<f64>| value.ok_or_else(|| lacks(key));
        Ok(Some(match kind {
            PairKind::Lj => return Ok(None),
            PairKind::Morse => Self::Formula(PairForm::Morse {
                d0: number("d0", value.d0.map(|it| it.0))?,
                alpha: number("alpha", value.alpha.map(|it| it.0))?,
                r0: number("r0", value.r0.map(|it| it.0))?,
            }),
            PairKind::Buckingham => Self::Formula(PairForm::Buckingham {
                a: number("a", value.a.map(|it| it.0))?,
                rho: number("rho", value.rho.map(|it| it.0))?,
                c: number("c", value.c.map(|it| it.0))?,
            }),
            PairKind::Table => {
                let (file, keyword) = (value.file.clone().ok_or_else(|| lacks("file"))?, value.keyword.clone());
                let (table, named) =
                    files::read_table(&file.path, keyword.as_deref()).map_err(|error| file.place.refuse(error))?;
                if let Some(named) = named.filter(|&named| named != units) {
                    let (theirs, ours) = (named.name(), units.name());
                    return Err(file.refuse(format_args!(
                        "is in {theirs} units, and the job in {ours}; set md.units, or convert the table"
                    )));
                }
                Self::Table { file, keyword, table: table.into() }
            }
        }))
    }

    /// About the σ of a like Lennard-Jones pair with this `cutoff`.
    pub fn size(&self, cutoff: f64) -> f64 {
        match *self {
            Self::Formula(PairForm::LennardJones { sigma, .. }) => sigma,
            Self::Formula(PairForm::Morse { r0, .. }) if r0 > 0.0 => (0.9 * r0).min(cutoff),
            Self::Formula(PairForm::Buckingham { rho, .. }) => (8.0 * rho).min(cutoff),
            _ => cutoff / 2.5,
        }
    }

    pub fn settings(&self, show: ShowFile) -> Value {
        match self {
            Self::Formula(PairForm::LennardJones { epsilon, sigma }) => json!({"epsilon": epsilon, "sigma": sigma}),
            Self::Formula(PairForm::Morse { d0, alpha, r0 }) => {
                json!({"kind": "morse", "d0": d0, "alpha": alpha, "r0": r0})
            }
            Self::Formula(PairForm::Buckingham { a, rho, c }) => {
                json!({"kind": "buckingham", "a": a, "rho": rho, "c": c})
            }
            Self::Table { file, keyword, table } => {
                let checksum = crc32fast::hash(bytemuck::cast_slice(table.rows()));
                json!({"kind": "table", "file": show(FileRef::Read(file, checksum)), "keyword": keyword})
            }
        }
    }
}
