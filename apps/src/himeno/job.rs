//! The job's `[himeno]` table.

use oxsolve_solvers::himeno::{Coefficients, Problem, SIZES};

use crate::error::{Refusal, lacks};
use crate::fields::is_hdf5;
use crate::job::{Entry, Key, Place, read_iterations, read_shape};

/// The keys of the table.
pub const KEYS: &[Key] =
    &[Key::value("size"), Key::value("iterations"), Key::value("coefficients"), Key::value("overlap")];

/// What the table says, with defaults filled in.
#[derive(Debug)]
pub struct Settings {
    pub problem: Problem,
    pub size_place: Place,
    pub iterations: u64,
}

impl Settings {
    /// Reads the table.
    pub fn read(table: &Entry) -> Result<Self, Refusal> {
        let size = table.required("size", "add one, as in size = \"M\"")?;
        let mut problem = Problem::new(read_size(size)?);
        problem.coefficients = table.optional("coefficients", read_coefficients)?.unwrap_or_default();
        // One rank has no halos to wait for, so either value gives the same run.
        table.optional("overlap", Entry::flag)?;
        let iterations = table.optional("iterations", read_iterations)?.unwrap_or(100);
        Ok(Self { problem, size_place: size.place.clone(), iterations })
    }
}

fn read_size(entry: &Entry) -> Result<[usize; 3], Refusal> {
    if let Some(&(_, size)) = SIZES.iter().find(|(name, _)| entry.is_name(name)) {
        return Ok(size);
    }
    let forms = format!("{}, or [ni, nj, nk] with the boundary", SIZES.map(|(name, _)| name).join(", "));
    let shape = read_shape(entry, entry.list(3..=3, forms)?, 3)?;
    Ok(std::array::from_fn(|axis| shape[axis]))
}

fn read_coefficients(entry: &Entry) -> Result<Coefficients, Refusal> {
    if entry.file().is_ok_and(|file| is_hdf5(&file)) {
        return Err(entry.place.refuse(lacks("HDF5 files", "use \"standard\" or \"variable\"")));
    }
    entry.one_of(&[("standard", Coefficients::Standard), ("variable", Coefficients::Variable)])
}
