//! Copper, bead-spring chains and constant pressure, beside LAMMPS.

use crate::md::lammps_seconds;
use crate::measure::{Job, Run, agree, medians, output};
use crate::{Result, Table};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

/// LAMMPS-Kokkos on an H200, in millions of atom-steps a second, and how many times that we must reach. The systems
/// have 32,000 atoms, and 8 and 64 times as many.
const COPPER: [(usize, f64, f64); 3] = [(1, 51.0, 4.0), (2, 207.0, 2.0), (4, 347.0, 1.5)];
const CHAINS: [(usize, f64, f64); 3] = [(1, 79.0, 4.0), (2, 319.0, 3.0), (4, 559.0, 2.0)];

/// The mean that LAMMPS finds as the melt warms up at constant pressure.
const LAMMPS_T: f64 = 0.952;

fn files() -> Option<[PathBuf; 2]> {
    let folder = oxsolve_testkit::public_data("md/forcefields")?;
    Some(["Cu_u3.eam.gz", "chain.data.gz"].map(|name| folder.join(name)))
}

fn job(keys: String, steps: usize) -> Job {
    Job::of(format!("app = 'md'\n[md]\n{keys}\nsteps = {steps}\nthermo_every = 100\n"))
}

fn copper(file: &Path, copies: usize, steps: usize) -> Job {
    let potential = format!("potential = {{ kind = 'eam', file = {} }}", Value::from(file.to_string_lossy()));
    let atoms =
        format!("lattice = {{ cells = {}, constant = 3.615 }}\nvelocities = {{ temperature = 1600 }}", 20 * copies);
    job(format!("{potential}\n{atoms}\ndt = 0.005"), steps)
}

fn chains(file: &Path, copies: usize, steps: usize) -> Job {
    let forces = "cutoff = 1.12\ntruncation = 'shift'\nspecial_bonds = [0, 1, 1]
        bonds = [{ type = 1, kind = 'fene', k = 30, r0 = 1.5, epsilon = 1, sigma = 1 }]
        thermostat = { kind = 'langevin', temperature = 1, damping = 10 }\ndt = 0.012";
    job(
        format!(
            "input = {}\natom_style = 'molecular'\nreplicate = {copies}\n{forces}",
            Value::from(file.to_string_lossy())
        ),
        steps,
    )
}

/// Millions of atom-steps a second, if a `column` has about its `expected` mean.
fn rate(run: Run, (column, expected): (&str, f64)) -> Result<f64> {
    agree(column, run.number(&format!("/result/averages/{column}/mean"))?, expected, 0.01)?;
    Ok(run.number("/result/atoms")? * run.number("/iterations")? / run.solve_seconds()? / 1e6)
}

type System = (&'static str, fn(&Path, usize, usize) -> Job, (&'static str, f64));
/// With a mean that LAMMPS finds.
const SYSTEMS: [System; 2] = [("Copper", copper, ("etotal", -3.3325)), ("Chains", chains, ("pe", 20.95))];

pub fn cpu(table: &mut Table) -> Result<()> {
    let Some(files) = files().filter(|_| output(Command::new("lmp").arg("-h")).is_ok()) else {
        table.skipped("Copper and chains", "there is no `lmp`, or no public data");
        return Ok(());
    };
    let folder = tempfile::TempDir::new()?;
    for (((name, job, check), file), (steps, bytes)) in SYSTEMS.into_iter().zip(files).zip([(300, 1.5e3), (1000, 1e3)])
    {
        let plain = folder.path().join("file");
        std::fs::write(&plain, output(Command::new("gzip").arg("-dc").arg(&file))?)?;
        let [theirs, ours] = medians(|| {
            let seconds = lammps_seconds(
                &name.to_lowercase(),
                &[("file", &plain.to_string_lossy()), ("steps", &steps.to_string())],
            )?;
            Ok([32e3 * steps as f64 / seconds / 1e6, rate(job(&file, 1, steps).run("cpu")?, check)?])
        })?;
        table.rate(&format!("{name}, 32,000 atoms, against LAMMPS OPT"), "M/s", ours, theirs, 1.5);
        let peak = job(&file, 4, 10).run("cpu")?.peak_bytes;
        table.at_most(&format!("{name}: peak memory, 2,048,000 atoms"), "MB", peak / 1e6, 2.048 * bytes + 50.0);
    }
    Ok(())
}

pub fn gpu(table: &mut Table) -> Result<()> {
    let liquid = "lattice = { cells = 40, density = 0.8442 }\nvelocities = { temperature = 1.44 }\ncutoff = 2.5\ndt = 0.005
        thermostat = { kind = 'nose-hoover', temperature = 1, damping = 0.5 }\nbarostat = { pressure = 2, damping = 5 }";
    let [ours] = medians(|| Ok([rate(job(liquid.into(), 2000).run("cuda")?, ("temp", LAMMPS_T))?]))?;
    table.rate("LJ melt at constant pressure, 256,000 atoms, against LAMMPS-Kokkos", "M/s", ours, 268.0, 3.0);
    let Some(files) = files() else {
        table.skipped("Copper and chains", "there is no public data");
        return Ok(());
    };
    for (((name, job, check), file), targets) in SYSTEMS.into_iter().zip(files).zip([COPPER, CHAINS]) {
        for (copies, theirs, least) in targets {
            let [ours] = medians(|| Ok([rate(job(&file, copies, 1200 / copies).run("cuda")?, check)?]))?;
            table.rate(
                &format!("{name}, {} atoms, against LAMMPS-Kokkos", 32_000 * copies.pow(3)),
                "M/s",
                ours,
                theirs,
                least,
            );
        }
    }
    Ok(())
}
