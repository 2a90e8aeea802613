//! Speed on all cores, beside C with OpenMP.

use crate::measure::{Job, Yardstick, agree, medians};
use crate::{Result, Table};

pub fn speed(table: &mut Table) -> Result<()> {
    let yardstick = Yardstick::build("cc", "cpu.c", "-O3 -march=native -ffast-math -fopenmp -lm")?;
    let laplace = |job: Job, arguments: &str| {
        medians(|| {
            let (ours, theirs) = (job.run("cpu")?, yardstick.run(arguments)?);
            agree("the count", ours.number("/iterations")?, theirs.number("laplace", " sweeps")?, 0.0)?;
            let change = theirs.number_after("change ")?;
            agree("the last change", ours.number("/result/max_change")?, change, 1e-6)?;
            Ok([ours.solve_seconds()?, theirs.last_number()?])
        })
    };
    let [ours, theirs] = laplace(Job::plate(), "laplace 1000 100000 0.01")?;
    table.time("Laplace 1000², to 0.01", ours, theirs, 0.9);

    let updates = 48.0 * 8192.0 * 8192.0 / 1e9;
    let [ours, theirs] = laplace(Job::sweeps(8192, 48), "laplace 8192 48 0")?;
    table.rate("Laplace 8192², 48 sweeps", "G updates/s", updates / ours, updates / theirs, 0.9);

    let [ours, theirs] = medians(|| {
        let (ours, theirs) = (Job::himeno("L", 10).run("cpu")?, yardstick.run("himeno 256 256 512 10")?);
        // The yardstick reorders and fuses operations, which moves gosa by up to 0.3% at this size.
        let gosa = theirs.number_after("gosa ")?;
        agree("gosa", ours.number("/result/gosa")?, gosa, 3e-3 * gosa)?;
        Ok([ours.number("/result/gflops")?, theirs.number("himeno", " GFLOP/s")?])
    })?;
    table.rate("Himeno L, 10 sweeps", "GFLOP/s", ours, theirs, 0.95);
    Ok(())
}
