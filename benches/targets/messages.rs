//! The messages that a rank sends, by Open MPI's own counters.

use crate::measure::Job;
use crate::{Result, Table};
use serde_json::Value;

/// From 16 ranks to 64, log P grows by a half, and P fourfold. A block also gains neighbours, up to its 8 or 26.
const MOST_GROWTH: f64 = 2.0;

/// Each job's keys up to the one that limits its iterations, and how many of those are measured.
const JOBS: [(&str, &str, usize); 6] = [
    (
        "Jacobi, 256²",
        "app = 'laplace'\n[laplace]\nsize = [256, 256]\nmethod = 'jacobi'\nsweeps_per_pass = 1\ntolerance = 1e-30\nmax_iterations",
        10,
    ),
    ("Multigrid, 512²", "app = 'laplace'\n[laplace]\nsize = [512, 512]\ntolerance = 1e-14\nmax_iterations", 3),
    (
        "Jacobi-CG, 256²",
        "app = 'cg'\n[cg]\nmatrix = { poisson = [256, 256] }\nmethod = 'cg'\npreconditioner = 'jacobi'\ntolerance = 1e-14\nmax_iterations",
        10,
    ),
    (
        "The same, with one sum",
        "app = 'cg'\n[cg]\nmatrix = { poisson = [256, 256] }\nmethod = 'cg-one-sum'\npreconditioner = 'jacobi'\ntolerance = 1e-14\nmax_iterations",
        10,
    ),
    (
        "AMG-CG, 512²",
        "app = 'cg'\n[cg]\nmatrix = { poisson = [512, 512] }\nmethod = 'cg'\npreconditioner = 'amg'\ntolerance = 1e-14\nmax_iterations",
        3,
    ),
    (
        "Melt, 32,000 atoms",
        "app = 'md'\n[md]\nlattice = { cells = 20, density = 0.8442 }\nvelocities = { temperature = 1.44 }\ncutoff = 2.5\ndt = 0.005\nrebuild = 20\nsteps",
        20,
    ),
];

pub fn ranks(table: &mut Table) -> Result<()> {
    // After some steps, an atom's id says little about its place.
    let folder = tempfile::TempDir::new()?;
    let file = Value::from(folder.path().join("melt.data").to_string_lossy());
    Job::melt(20, 2000, "mixed").with(&format!("[output]\nfile = {file}")).run("cpu")?;
    let keys = format!("app = 'md'\n[md]\ninput = {file}\ndt = 0.005\nrebuild = 20\nsteps");
    for (case, keys, iterations) in JOBS.into_iter().chain([("The same, from a data file", keys.as_str(), 20)]) {
        let counts = |ranks: usize| -> Result<[f64; 2]> {
            let [short, long] =
                [1, 1 + iterations].map(|limit| Job::of(format!("{keys} = {limit}\n")).most_messages(ranks));
            let (short, long) = (short?, long?);
            Ok([short, (long - short) / iterations as f64])
        };
        let [few, more, most] = [counts(4)?, counts(16)?, counts(64)?];
        let [set_up, each] = [0, 1].map(|at| format!("{:.0}, {:.0}, {:.0}", few[at], more[at], most[at]));
        let whole = |[set_up, each]: [f64; 2]| set_up + each * iterations as f64;
        let case =
            format!("Messages on 4, 16 and 64 ranks. {case}: {set_up} for one iteration; {each} for each further one");
        table.at_most(&case, "times", whole(most) / whole(more), MOST_GROWTH);
    }
    Ok(())
}
