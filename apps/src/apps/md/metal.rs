//! A job's EAM potential, and the element of each type.

use std::sync::Arc;

use oxsolve_solvers::md::{EamTables, Species, files};
use serde_json::{Value, json};

use super::job::{Table, refuse_any};
use crate::app::{FileRef, ShowFile};
use crate::config::{Entry, NamedFile};
use crate::util::Refusal;

/// In Å. It sets the skin, and what counts as an overlap.
const LARGEST_ATOM: f64 = 2.0;

#[derive(Clone)]
pub struct Metal {
    pub file: NamedFile,
    pub tables: Arc<EamTables>,
}

impl Metal {
    pub fn read(keys: &Table, table: &Entry) -> Result<Option<Self>, Refusal> {
        let Some(file) = keys.potential.as_ref().map(|potential| potential.file.clone()) else { return Ok(None) };
        refuse_any(
            table,
            &["pairs", "cutoff", "mixing", "truncation", "tail_correction"],
            "md.potential takes the place of this",
        )?;
        let tables = files::read_eam(&file.path).map_err(|error| file.place.refuse(error))?;
        Ok(Some(Self { file, tables: tables.into() }))
    }

    /// Each type's element, by its name. If the file has only one, a type may have any name but another element's.
    pub fn elements(&self, species: &[Species], table: &Entry) -> Result<Vec<usize>, Refusal> {
        let known = &self.tables.elements;
        let element = |(number, kind): (usize, &Species)| {
            let name = kind.name.as_deref();
            let is_other_element = name.and_then(files::atomic_weight).is_some() && known[0].name.is_some();
            let only = (known.len() == 1 && !is_other_element).then_some(0);
            known.iter().position(|element| name.is_some() && element.name.as_deref() == name).or(only).ok_or_else(|| {
                let names: Vec<_> = known.iter().map(|element| element.name.as_deref().unwrap_or("one with no name")).collect();
                let problem = format!(
                    "type {number} {}, and {} has {}; give each type's element in md.species, or name another potential",
                    name.map_or("names no element".into(), |name| format!("is {name:?}")),
                    self.file.path.display(),
                    names.join(", ")
                );
                table.get("species").map_or_else(|| table.missing("species", &problem), |entry| entry.place.refuse(&problem))
            })
        };
        (1..).zip(species).map(element).collect()
    }

    pub fn atom_size(&self) -> f64 {
        (0.5 * self.tables.cutoff).min(LARGEST_ATOM)
    }

    pub fn settings(&self, show: ShowFile) -> Value {
        let checksum = crc32fast::hash(bytemuck::cast_slice(&self.tables.numbers().collect::<Vec<_>>()));
        json!({"kind": "eam", "file": show(FileRef::Read(&self.file, checksum))})
    }
}
