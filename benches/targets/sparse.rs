//! Sparse solvers, beside PETSc and cuSPARSE.

use crate::footprint::device_bytes;
use crate::measure::{Job, Run, Yardstick, agree, medians, output};
use crate::{Result, Table};
use oxsolve_kernels::Queue;
use oxsolve_solvers::sparse::sprs::CsMatI;
use oxsolve_solvers::sparse::{Jacobi, Matrix, Method, Solver, files, poisson, poisson_nonzeros};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use tempfile::TempDir;

/// Cubes out of any cache, one with ten times the points of the other.
const SIDES: [usize; 2] = [160, 345];

/// The CSR matrix with 32-bit indices, and x, b, r, z, p and q.
pub fn csr_and_vectors(side: usize) -> f64 {
    (12 * poisson_nonzeros(&[side; 3])) as f64 + (4.0 + 6.0 * 8.0) * side.pow(3) as f64
}

pub fn cube(side: usize) -> Result<CsMatI<f64, u32, usize>> {
    Ok(poisson(&[side; 3], 0..side.pow(3), 2)?)
}

fn jacobi(job: Job) -> Job {
    job.with("method = 'cg'\npreconditioner = 'jacobi'")
}

fn jacobi_on_cube(side: usize) -> Job {
    jacobi(Job::poisson(side))
}

/// PETSc and cuSPARSE stop on the plain residual.
fn plainly(job: Job) -> Job {
    job.with("criterion = 'residual'")
}

/// The solve's time, if it converged in about so many iterations.
fn checked_seconds(run: Run, iterations: f64) -> Result<f64> {
    agree("the count", run.number("/iterations")?, iterations, iterations / 100.0)?;
    agree("the residual", run.number("/result/relative_residual")?, 0.0, 1e-8)?;
    run.solve_seconds()
}

/// If it is installed.
pub fn petsc(source: &str) -> Result<Option<Yardstick>> {
    let flags = output(Command::new("pkg-config").args(["--cflags", "--libs", "PETSc"])).ok();
    flags.map(|flags| Yardstick::build("mpicc", source, &format!("-O2 {}", flags.trim()))).transpose()
}

pub fn cusparse() -> Result<Yardstick> {
    Yardstick::build("nvcc", "cg.cu", "-O3 -std=c++20 -arch=native -lcusparse -lcublas")
}

pub fn cpu(table: &mut Table) -> Result<()> {
    match petsc("petsc_cg.c")? {
        Some(yardstick) => {
            let [ours, theirs] = medians(|| {
                let theirs = yardstick.run_on(std::thread::available_parallelism()?.get(), "128")?;
                let ours =
                    checked_seconds(plainly(jacobi_on_cube(128)).run("cpu")?, theirs.number("petsc", " iterations")?)?;
                Ok([ours, theirs.last_number()?])
            })?;
            table.time("Jacobi-CG, Poisson 128³, against PETSc", ours, theirs, 1.2);
        }
        None => table.skipped("Jacobi-CG, Poisson 128³", "pkg-config finds no PETSc"),
    }

    let folder = TempDir::new()?;
    let file = folder.path().join("a.mtx");
    write_matrix(&file, &cube(128)?)?;
    for (case, job) in [("Poisson 128³", jacobi_on_cube(128)), ("the same from a file", jacobi(Job::matrix(&file)))] {
        let peak = job.with("max_iterations = 2\ntolerance = 0").with_outputs().run("cpu")?.peak_bytes;
        table.at_most(&format!("Peak memory, Jacobi-CG, {case}"), "MB", peak / 1e6, 2.0 * csr_and_vectors(128) / 1e6);
    }
    let peak = Job::poisson(128).with_outputs().run("cpu")?.peak_bytes;
    table.at_most("Peak memory, AMG-CG, Poisson 128³", "MB", peak / 1e6, 5.0 * csr_and_vectors(128) / 1e6);
    table.at_least("Reading Matrix Market, short lines", "MB/s", reading_speed(&file)?, 150.0);
    write_matrix(&file, &cube(100)?.map(|value| value / 7.0))?;
    table.at_least("Reading Matrix Market, 17 digits", "MB/s", reading_speed(&file)?, 150.0);

    let [small, large] = ten_times(table, "cpu", 10)?;
    table.at_most("Ten times the rows: memory", "times", large / small, 12.0);
    crate::footprint::start_up(table, "Jacobi-CG", &jacobi_on_cube(16), "cpu", 50.0)
}

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let (folder, stiffness) = (TempDir::new()?, oxsolve_testkit::public_data("matrices/bcsstk18.mtx.gz"));
    // The yardstick reads no gzip.
    let plain = folder.path().join("bcsstk18.mtx");
    let arguments = match &stiffness {
        Some(file) => write_matrix(&plain, &files::read_matrix(file, 1)?).map(|()| plain.display().to_string())?,
        None => String::new(),
    };
    let theirs = cusparse()?.run(&arguments)?;
    let mut compare = |case: &str, job: Job, line: &str, least: f64| -> Result<()> {
        let [ours] = medians(|| Ok([checked_seconds(job.run("cuda")?, theirs.number(line, " iterations")?)?]))?;
        table.time(&format!("Jacobi-CG, {case}"), ours, theirs.number(line, " ms")? / 1e3, least);
        Ok(())
    };
    compare("Poisson 256³", plainly(jacobi_on_cube(256)), "cg poisson 256", 1.35)?;
    match stiffness {
        Some(file) => compare("bcsstk18", plainly(jacobi(Job::matrix(&file))), &format!("cg {arguments}"), 6.0)?,
        None => table.skipped("Jacobi-CG, bcsstk18", "OXSOLVE_DATA has no matrices/bcsstk18.mtx.gz"),
    }

    let a = cube(256)?;
    let used = device_bytes(queue, || Solver::new(queue, &mut Matrix::new(queue, a.view())?, Method::Cg, &mut Jacobi))?;
    table.at_most("Device memory, Jacobi-CG, Poisson 256³", "MB", used / 1e6, 2.0 * csr_and_vectors(256) / 1e6);
    ten_times(table, "cuda", 200)?;
    crate::footprint::start_up(table, "Jacobi-CG", &jacobi_on_cube(16), "cuda", 500.0)
}

pub fn ranks(table: &mut Table) -> Result<()> {
    let job = plainly(jacobi_on_cube(128));
    let [ranks, threads] =
        medians(|| Ok([checked_seconds(job.run_on(2, 1)?, 296.0)?, checked_seconds(job.run_on(1, 2)?, 296.0)?]))?;
    table.time("2 ranks against 2 threads: Jacobi-CG, Poisson 128³", ranks, threads, 0.85);
    let saved = jacobi_on_cube(200)
        .with("max_iterations = 2\ntolerance = 0\n[output]\nfile = 'x.h5'\n[checkpoint]\nfile = 'c.h5'");
    let case = "Peak memory of any of 4 ranks, Jacobi-CG, Poisson 200³, with x and a checkpoint";
    table.at_most(case, "MB", saved.run_on(4, 1)?.peak_bytes / 1e6, 2.0 * csr_and_vectors(200) / 4.0 / 1e6);

    let folder = tempfile::TempDir::new()?;
    let file = folder.path().join("a.mtx");
    write_matrix(&file, &poisson(&[160; 3], 0..160_usize.pow(3), 2)?)?;
    let job = Job::matrix(&file)
        .with("max_iterations = 2\ntolerance = 0\n[output]\nfile = 'x.h5'\n[checkpoint]\nfile = 'c.h5'");
    let (alone, shared) = (job.run_on(1, 1)?.peak_bytes / 1e6, job.run_on(8, 1)?.peak_bytes / 1e6);
    let case = "Peak memory of any of 8 ranks, AMG-CG, Poisson 160³ from a Matrix Market file";
    table.at_most(case, "MB", shared, 2.0 * alone / 8.0 + 100.0);
    Ok(())
}

fn write_matrix(path: &Path, matrix: &CsMatI<f64, u32, usize>) -> Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    files::write_matrix(&mut out, matrix.view())?;
    Ok(out.flush()?)
}

/// From the page cache to a finished CSR matrix, on two threads.
fn reading_speed(file: &Path) -> Result<f64> {
    let [speed] = medians(|| {
        let start = Instant::now();
        files::read_matrix(file, 2)?;
        Ok([file.metadata()?.len() as f64 / 1e6 / start.elapsed().as_secs_f64()])
    })?;
    Ok(speed)
}

/// Compares the time an iteration, and returns the host's peak memory at both sizes.
fn ten_times(table: &mut Table, backend: &str, iterations: usize) -> Result<[f64; 2]> {
    let job = |side| jacobi_on_cube(side).with(&format!("max_iterations = {iterations}\ntolerance = 0"));
    crate::footprint::ten_times(table, "Ten times the rows: time an iteration", SIDES.map(job), backend)
}
