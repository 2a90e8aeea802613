//! Whole heat jobs, from the job's file to the answer, and steps in time.

use crate::measure::{Job, Run, agree, medians};
use crate::{Result, Table};

/// hypre 3.1 on an H200: CG with PFMG on 512³, set-up and solve.
const HYPRE_SECONDS: f64 = 0.41;
const HEAT_SINK_SECONDS: f64 = 0.8;
const HEAT_SINK: &str = include_str!("../../configs/heat-sink.toml");

fn seconds(run: &Run) -> Result<f64> {
    Ok(run.number("/seconds/setup")? + run.solve_seconds()?)
}

/// The default plate's analogue, whose steady state has a closed form.
fn cube(side: usize) -> Job {
    Job::of(format!("app = 'laplace'\n[laplace]\nsize = [{side}, {side}, {side}]\ncapacity = 1.0\n"))
}

fn steady_cube(side: usize, backend: &str) -> Result<Run> {
    let (run, sum) = (cube(side).run(backend)?, 12.5 * (side * (side + 1).pow(2)) as f64);
    agree("the sum", run.number("/result/sum")?, sum, 1e-6 * sum).map(|()| run)
}

/// The heat sink on these cells, with no outputs.
fn heat_sink(size: [usize; 3], backend: &str) -> Result<Run> {
    let spacing = [0.016 / size[0] as f64, 0.04 / size[1] as f64, 0.04 / size[2] as f64];
    let job = HEAT_SINK.replace("size = [32, 80, 80]", &format!("size = {size:?}"));
    let job = job.replace("spacing = 5e-4", &format!("spacing = {spacing:?}"));
    let run = Job::of(job.split("[output]").next().unwrap_or_default().into()).run(backend)?;
    agree("the hottest cell", run.number("/result/max")?, 71.75, 0.1)?;
    agree("the net heat", run.number("/result/energy/net")?, 0.0, 15e-6).map(|()| run)
}

/// A step of the cube as it warms from zero, against its steady solve.
fn steps(table: &mut Table, side: usize, backend: &str) -> Result<()> {
    for (kind, time) in [("chosen", "{ end = 20.0 }"), ("fixed", "{ end = 400.0, step = 10.0 }")] {
        let [step, steady] = medians(|| {
            let run = cube(side).with(&format!("time = {time}")).run(backend)?;
            agree("the net heat", run.number("/result/energy/net")?, 0.0, 1e-9 * run.number("/result/energy/stored")?)?;
            Ok([run.solve_seconds()? / run.number("/iterations")?, steady_cube(side, backend)?.solve_seconds()?])
        })?;
        table.time(&format!("A {kind} step in time, {side}³, against the steady solve"), step, steady, 2.0);
    }
    Ok(())
}

pub fn cpu(table: &mut Table) -> Result<()> {
    steps(table, 128, "cpu")
}

/// Times leave out what a tiny job takes to open the device.
pub fn gpu(table: &mut Table) -> Result<()> {
    let [cube, sink] = medians(|| {
        let opening = seconds(&steady_cube(4, "cuda")?)?;
        Ok([seconds(&steady_cube(512, "cuda")?)? - opening, seconds(&heat_sink([320, 400, 400], "cuda")?)? - opening])
    })?;
    table.time("Multigrid, 512³, to 1e-8, against hypre", cube, HYPRE_SECONDS, 2.0);
    table.at_most("The heat sink on 320 x 400 x 400", "s", sink, HEAT_SINK_SECONDS);
    steps(table, 256, "cuda")
}
