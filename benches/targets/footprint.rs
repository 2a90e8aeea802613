//! Memory, scaling with size, and start-up.

use crate::measure::{Job, medians};
use crate::{Result, Table};
use oxsolve_kernels::Queue;
use oxsolve_solvers::himeno::{self, Himeno};
use oxsolve_solvers::laplace::{self, Jacobi};

/// Plates out of any cache, one with ten times the points of the other.
const SIDES: [usize; 2] = [6000, 18974];
const TIME_A_SWEEP: &str = "Ten times the points: time a sweep";

pub fn memory(table: &mut Table, case: &str, used: f64, arrays: usize) {
    table.at_most(case, "MB", used / 1e6, 1.15 * arrays as f64 / 1e6 + 50.0);
}

pub fn cpu(table: &mut Table) -> Result<()> {
    let peak = Job::sweeps(8192, 2).with_outputs().run("cpu")?.peak_bytes;
    memory(table, "Peak memory, Laplace 8192², with outputs", peak, 2 * 8 * 8192 * 8192);
    let peak = Job::himeno("L", 2).with_outputs().run("cpu")?.peak_bytes;
    memory(table, "Peak memory, Himeno L, with outputs", peak, 14 * 4 * 256 * 256 * 512);

    let [small, large] = ten_times(table, TIME_A_SWEEP, SIDES.map(|side| Job::sweeps(side, 6)), "cpu")?;
    table.at_most("Ten times the points: memory", "times", large / small, 12.0);
    start_up(table, "Laplace", &Job::sweeps(64, 2), "cpu", 50.0)
}

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let plate = |side| device_bytes(queue, || Jacobi::<f64, 2>::new(queue, &laplace::Problem::heated_plate([side; 2])));
    memory(table, "Device memory, Laplace 16384²", plate(16384)?, 2 * 8 * 16384 * 16384);
    let used = device_bytes(queue, || Himeno::<f32>::new(queue, &himeno::Problem::new([512, 512, 1024])))?;
    memory(table, "Device memory, Himeno XL", used, 14 * 4 * 512 * 512 * 1024);
    let peak = Job::sweeps(16384, 2).with_outputs().run("cuda")?.peak_bytes;
    table.at_most("Host memory, Laplace 16384², with outputs", "MB", peak / 1e6, 8.0 * 16384.0 * 16384.0 / 1e6);

    ten_times(table, TIME_A_SWEEP, SIDES.map(|side| Job::sweeps(side, 96)), "cuda")?;
    table.at_most("Ten times the points: memory", "times", plate(SIDES[1])? / plate(SIDES[0])?, 12.0);
    start_up(table, "Laplace", &Job::sweeps(64, 2), "cuda", 500.0)
}

pub fn first_runs(table: &mut Table) -> Result<()> {
    for app in ["laplace", "himeno", "cg", "md", "pipeline"] {
        let job = Job::starter(app)?;
        let [seconds] = medians(|| Ok([job.run_cold()?.wall_seconds]))?;
        table.at_most(&format!("The `{app}` starter job, whole process, kernel cache empty"), "s", seconds, 2.0);
    }
    Ok(())
}

/// What a solver takes from the device, beyond the driver's own context.
pub fn device_bytes<S>(queue: &Queue, build: impl Fn() -> oxsolve_solvers::Result<S>) -> Result<f64> {
    let before = queue.available_memory()?;
    let _solver = build()?;
    Ok(before as f64 - queue.available_memory()? as f64)
}

/// Compares the times of two jobs, and returns the host's peak memory in each.
pub fn ten_times(table: &mut Table, case: &str, jobs: [Job; 2], backend: &str) -> Result<[f64; 2]> {
    let [small, large, small_peak, large_peak] = medians(|| {
        let (small, large) = (jobs[0].run(backend)?, jobs[1].run(backend)?);
        Ok([small.solve_seconds()?, large.solve_seconds()?, small.peak_bytes, large.peak_bytes])
    })?;
    table.at_most(case, "times", large / small, 12.0);
    Ok([small_peak, large_peak])
}

pub fn start_up(table: &mut Table, app: &str, job: &Job, backend: &str, limit: f64) -> Result<()> {
    // What the process spends before `main` is bounded by the whole of a job that opens no device.
    let [setup, process, whole] = medians(|| {
        let (run, bare) = (job.run(backend)?, Job::sweeps(1, 1).run("serial")?);
        Ok([run.number("/seconds/setup")?, bare.wall_seconds, run.wall_seconds])
    })?;
    let case = format!("Launch to first iteration, {app} (the whole job: {:.0} ms)", 1e3 * whole);
    table.at_most(&case, "ms", 1e3 * (process + setup), limit);
    Ok(())
}
