//! Several sweeps a pass, beside the yardsticks and beside single sweeps.

use crate::measure::{Job, Yardstick, agree, medians};
use crate::{Result, Table};
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::{Boundary, Field, Index, Max, Near, Or, Queue, Schedule, Stencil, Stop, kernel};
use std::ops::ControlFlow;
use std::time::Instant;

/// Where passes gain nothing they are not used, and then only the machine's noise parts the two times.
const NO_SLOWER: f64 = 0.95;

/// The heat equation to fourth order in space, as a program outside the framework would write it.
#[kernel]
fn heat(next: &mut f64, u: Near<f64, 2, 2>, change: &mut Max<f64>) {
    let near = u[[1, 0]] + u[[-1, 0]] + u[[0, 1]] + u[[0, -1]];
    let far = u[[2, 0]] + u[[-2, 0]] + u[[0, 2]] + u[[0, -2]];
    let step = 0.01 * (16.0 * near - far - 60.0 * u[[0, 0]]);
    *next = u[[0, 0]] + step;
    change.add(step.abs());
}

#[kernel]
fn speckle(u: &mut f64, at: Index<2>) {
    *u = ((31 * at[0] + 17 * at[1]) % 101) as f64;
}

#[kernel]
fn differ(a: &f64, b: &f64, any: &mut Or) {
    any.add(*a != *b);
}

pub fn cpu(table: &mut Table) -> Result<()> {
    let (queue, yardstick) =
        (Queue::cpu(None)?, Yardstick::build("cc", "cpu.c", "-O3 -march=native -ffast-math -fopenmp -lm")?);
    let updates = 48.0 * 8192.0 * 8192.0 / 1e9;
    let [ours, theirs, peak] = medians(|| {
        let (ours, theirs) = (Job::sweeps(8192, 48).in_passes().run("cpu")?, yardstick.run("laplace 8192 48 0")?);
        agree("the last change", ours.number("/result/max_change")?, theirs.number_after("change ")?, 1e-6)?;
        Ok([updates / ours.solve_seconds()?, updates / theirs.last_number()?, ours.peak_bytes])
    })?;
    let least = if queue.device().threads < 16 { 1.8 } else { 4.0 };
    table.rate("Laplace 8192², 48 sweeps, in passes", "G updates/s", ours, theirs, least);
    crate::footprint::memory(table, "Its peak memory", peak, 2 * 8 * 8192 * 8192);

    against_single_sweeps(table, "Laplace 1000², to 0.01", Job::plate(), "cpu", NO_SLOWER)?;
    against_single_sweeps(table, "Laplace 320³, 12 sweeps", Job::grid([320; 3], 12), "cpu", NO_SLOWER)?;
    from_outside(table, &queue, 8192, 24, 1.3)
}

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let theirs = Yardstick::for_gpu("laplace.cu")?.run("")?;
    let [ours] = medians(|| {
        let ours = Job::plate().in_passes().run("cuda")?;
        agree("the count", ours.number("/iterations")?, theirs.number("laplace 1000", " sweeps")?, 0.0)?;
        Ok([ours.solve_seconds()?])
    })?;
    table.time("Laplace 1000², to 0.01, in passes", ours, theirs.number("laplace 1000", " ms")? / 1e3, 9.0);

    let sum = Job::sweeps(16384, 96).run("cuda")?.number("/result/sum")?;
    let [ours] = medians(|| {
        let ours = Job::sweeps(16384, 96).in_passes().run("cuda")?;
        agree("the sum", ours.number("/result/sum")?, sum, 0.0)?;
        Ok([96.0 * 16384.0 * 16384.0 / 1e9 / ours.solve_seconds()?])
    })?;
    let theirs = theirs.number("laplace 16384", " G updates/s")?;
    table.rate("Laplace 16384², 96 sweeps, in passes", "G updates/s", ours, theirs, 3.5);
    against_single_sweeps(table, "Laplace 768³, 48 sweeps", Job::grid([768; 3], 48), "cuda", 1.6)?;
    from_outside(table, queue, 16384, 96, 1.5)
}

pub fn ranks(table: &mut Table) -> Result<()> {
    for (case, job) in [("1000², to 0.01", Job::plate()), ("8192², 48 sweeps", Job::sweeps(8192, 48))] {
        crate::ranks::two_ranks(table, &format!("Laplace {case}, in passes"), &job.in_passes())?;
    }
    let peak = Job::sweeps(8192, 48).in_passes().with_outputs().run_on(4, 1)?.peak_bytes;
    crate::footprint::memory(
        table,
        "Peak memory of any of 4 ranks, Laplace 8192², in passes",
        peak,
        2 * 8 * 8192 * 8192 / 4,
    );
    Ok(())
}

fn against_single_sweeps(table: &mut Table, case: &str, job: Job, backend: &str, least: f64) -> Result<()> {
    let [blocked, single, depth] = medians(|| {
        let (blocked, single) = (job.in_passes().run(backend)?, job.run(backend)?);
        agree("the sum", blocked.number("/result/sum")?, single.number("/result/sum")?, 0.0)?;
        Ok([blocked.solve_seconds()?, single.solve_seconds()?, blocked.number("/sweeps_per_pass")?])
    })?;
    table.time(&format!("{case}: {depth} sweeps a pass against 1"), blocked, single, least);
    Ok(())
}

fn from_outside(table: &mut Table, queue: &Queue, side: usize, sweeps: u64, least: f64) -> Result<()> {
    let stencil = |schedule: Schedule| {
        let mut field = Field::zeros(queue, [side; 2], 2)?;
        queue.launch([side; 2], speckle(&mut field))?;
        let edges = [[Boundary::Fixed; 2]; 2];
        Stencil::new(Domain::whole([side; 2])?, field, edges, |next, u, change| heat(next, u, change).with(schedule))
    };
    let (mut blocked, mut single) = (stencil(Schedule::new())?, stencil(Schedule::new().sweeps_per_pass(1))?);
    let rate = |stencil: &mut Stencil<f64, 2>| -> Result<f64> {
        let start = Instant::now();
        stencil.run(Stop::at_tolerance(0.0, sweeps), |_| ControlFlow::Continue(()))?;
        Ok((side * side) as f64 * sweeps as f64 / 1e9 / start.elapsed().as_secs_f64())
    };
    let [ours, theirs] = medians(|| Ok([rate(&mut blocked)?, rate(&mut single)?]))?;
    let mut differs = false;
    queue.launch([side; 2], differ(blocked.field(), single.field(), &mut differs))?;
    if differs {
        return Err("passes and single sweeps gave different fields".into());
    }
    let case =
        format!("An outside stencil of radius 2, {side}²: {} sweeps a pass against 1", blocked.sweeps_per_pass());
    table.rate(&case, "G updates/s", ours, theirs, least);
    Ok(())
}
