//! Time to solution, by geometric and by algebraic multigrid.

use crate::measure::{Job, Run, Yardstick, agree, medians};
use crate::{Result, Table, sparse};

const PLATE: usize = 8191;

/// Set-up and solve, in seconds, if it converged.
fn checked_seconds(run: Run, tolerance: f64) -> Result<[f64; 2]> {
    agree("the residual", run.number("/result/relative_residual")?, 0.0, tolerance)?;
    Ok([run.number("/seconds/setup")?, run.solve_seconds()?])
}

fn amg(side: usize) -> Job {
    Job::poisson(side).with("preconditioner = 'amg'\ncriterion = 'residual'")
}

pub fn cpu(table: &mut Table) -> Result<()> {
    let case = "AMG-CG, Poisson 128³, set-up and solve, against PETSc GAMG";
    let Some(yardstick) = sparse::petsc("petsc_cg.c")? else {
        table.skipped(case, "pkg-config finds no PETSc");
        return Ok(());
    };
    let [ours, theirs] = medians(|| {
        let theirs = yardstick.run_on(std::thread::available_parallelism()?.get(), "128 -pc_type gamg")?;
        let ours = checked_seconds(amg(128).run("cpu")?, 1e-8)?;
        Ok([ours.iter().sum(), theirs.number("petsc", " solve")? + theirs.last_number()?])
    })?;
    table.time(case, ours, theirs, 4.0);
    Ok(())
}

pub fn gpu(table: &mut Table) -> Result<()> {
    let theirs = sparse::cusparse()?.run("")?.number("cg poisson 256", " ms")? / 1e3;
    let [setup, solve] = medians(|| checked_seconds(amg(256).run("cuda")?, 1e-8))?;
    table.time(&format!("AMG-CG, Poisson 256³, solve after a set-up of {setup:.2} s"), solve, theirs, 4.0);

    let triad = Yardstick::for_gpu("stream.cu")?.run("")?.number("triad", " GB/s")?;
    let [setup, solve] = medians(|| {
        let run = Job::steady_plate(PLATE).run("cuda")?;
        let sum = 25.0 * (PLATE * (PLATE + 1)) as f64;
        agree("the sum", run.number("/result/sum")?, sum, 1e-8 * sum)?;
        checked_seconds(run, 1e-10)
    })?;
    let sweep = 16e-9 * PLATE.pow(2) as f64 / triad;
    let case = format!("Multigrid, plate {PLATE}², to 1e-10 in {:.1} ms after a set-up of {setup:.2} s", 1e3 * solve);
    table.at_most(&case, "sweeps' time", solve / sweep, 200.0);
    Ok(())
}
