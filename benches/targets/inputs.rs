//! The memory of ranks that share the reading of an input.

use crate::measure::Job;
use crate::{Result, Table};
use serde_json::Value;

pub fn ranks(table: &mut Table) -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    let file = Value::from(folder.path().join("melt.data").to_string_lossy());
    Job::melt(80, 0, "f64").with(&format!("[output]\nfile = {file}")).run("cpu")?;
    let job = Job::of(format!("app = 'md'\n[md]\ninput = {file}\ndt = 0.005\nsteps = 2\n"))
        .with("[output]\nfile = 'end.data'\n[checkpoint]\nfile = 'c.h5'");
    let (alone, shared) = (job.run_on(1, 1)?.peak_bytes / 1e6, job.run_on(8, 1)?.peak_bytes / 1e6);
    let case = "Peak memory of any of 8 ranks, 2,048,000 atoms from a data file, with outputs";
    table.at_most(case, "MB", shared, 2.0 * alone / 8.0 + 100.0);
    Ok(())
}
