//! Molecular dynamics, beside LAMMPS and hand-written CUDA.

use crate::footprint::{device_bytes, start_up, ten_times};
use crate::measure::{Job, Printed, Run, Yardstick, agree, medians, output};
use crate::{Result, Table};
use oxsolve_kernels::{Callable, DeviceFn, Plain, Queue, device};
use oxsolve_solvers::md::*;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::Instant;

/// Cubes of crystal whose positions alone are out of a 32 MB cache, one with ten times the atoms of the other.
const CELLS: [usize; 2] = [65, 140];

/// A quarter of the melt of 80 cells is 67.2 wide along two axes, and sees 2.8 beyond each side.
const WITH_GHOSTS: f64 = (72.8 / 67.2) * (72.8 / 67.2);

fn atoms(cells: usize) -> f64 {
    4.0 * cells.pow(3) as f64
}

fn memory_limit(atoms: f64) -> f64 {
    (1e3 * atoms + 50e6) / 1e6
}

/// Millions of atom-steps a second, if the crystal had its known energy and has melted.
fn rate(run: Run) -> Result<f64> {
    agree("the crystal's energy", run.number("/result/thermo/0/pe")?, -6.773_368, 1e-5)?;
    agree("the liquid's energy", run.number("/result/thermo/20/etotal")?, -4.62, 0.005)?;
    Ok(run.number("/result/atoms")? * run.number("/iterations")? / run.solve_seconds()? / 1e6)
}

/// The time of a yardstick's steps, with a rank on each core.
pub fn lammps_seconds(script: &str, variables: &[(&str, &str)]) -> Result<f64> {
    let mut lammps = oxsolve_testkit::mpirun(std::thread::available_parallelism()?.get(), "lmp");
    lammps.env_remove("OMPI_MCA_hwloc_base_binding_policy").env("OMP_NUM_THREADS", "1");
    lammps.args(["-sf", "opt", "-log", "none", "-in", &format!("benches/yardsticks/{script}.lammps")]);
    lammps.args(variables.iter().flat_map(|&(name, value)| ["-var", name, value]));
    Printed(output(&mut lammps)?).number("Loop time", " on")
}

pub fn cpu(table: &mut Table) -> Result<()> {
    if output(Command::new("lmp").arg("-h")).is_ok() {
        let [theirs, exact, mixed] = medians(|| {
            let seconds = lammps_seconds("melt", &[("cells", "20"), ("steps", "1000")])?;
            let ours = |precision| rate(Job::melt(20, 1000, precision).run("cpu")?);
            Ok([atoms(20) * 1000.0 / seconds / 1e6, ours("f64")?, ours("mixed")?])
        })?;
        table.rate("LJ melt, 32,000 atoms, f64, against LAMMPS OPT", "M/s", exact, theirs, 1.5);
        table.rate("LJ melt, 32,000 atoms, mixed, against LAMMPS OPT", "M/s", mixed, theirs, 2.2);
    } else {
        table.skipped("LJ melt", "there is no `lmp`");
    }
    from_outside(table, &Queue::cpu(None)?, 20, 200)?;

    let job =
        Job::melt(80, 41, "f64").with("trajectory = { file = 'run.dump', every = 40 }\n[output]\nfile = 'end.data'");
    table.at_most(
        "Peak memory, 2,048,000 atoms, with outputs",
        "MB",
        job.run("cpu")?.peak_bytes / 1e6,
        memory_limit(atoms(80)),
    );
    let jobs = CELLS.map(|cells| Job::melt(cells, 3, "f64"));
    let [small, large] = ten_times(table, "Ten times the atoms: time a step", jobs, "cpu")?;
    table.at_most("Ten times the atoms: memory", "times", large / small, 12.0);
    start_up(table, "LJ melt", &Job::melt(6, 1, "f64"), "cpu", 50.0)
}

pub fn gpu(table: &mut Table, queue: &Queue) -> Result<()> {
    let theirs = Yardstick::for_gpu("lj.cu")?.run("")?;
    let [ours] = medians(|| Ok([atoms(32).powi(2) * 10.0 / Job::cluster(32, 10).run("cuda")?.solve_seconds()? / 1e9]))?;
    let theirs = theirs.number("lj all pairs           131072", " G ordered")?;
    table.rate("LJ all pairs, 131,072 atoms, whole steps against forces alone", "G pairs/s", ours, theirs, 0.9);

    // These limits are for an H100.
    for (cells, precision, least) in
        [(20, "f64", 450.0), (40, "f64", 900.0), (80, "f64", 1500.0), (80, "mixed", 2200.0)]
    {
        let [ours] = medians(|| Ok([rate(Job::melt(cells, 1000, precision).run("cuda")?)?]))?;
        table.at_least(&format!("LJ melt, {} atoms, {precision}", atoms(cells)), "M/s", ours, least);
    }
    from_outside(table, queue, 40, 1000)?;
    against_twins(table)?;

    let used =
        device_bytes(queue, || melt(queue, 80, LennardJones::new(1.0, 1.0), 100).map(|(simulation, _)| simulation))?;
    table.at_most("Device memory, 2,048,000 atoms", "MB", used / 1e6, memory_limit(atoms(80)));
    ten_times(table, "Ten times the atoms: time a step", CELLS.map(|cells| Job::melt(cells, 40, "f64")), "cuda")?;
    start_up(table, "LJ melt", &Job::melt(6, 1, "f64"), "cuda", 500.0)
}

/// The portable kernels, beside the hand-written CUDA that otherwise takes their place.
fn against_twins(table: &mut Table) -> Result<()> {
    let times = |job: Job| {
        medians(|| {
            let [forces, lists] = job.kernel_seconds(["pair_forces", "list_neighbours"], "off")?;
            let [twins_forces, twins_lists] = job.kernel_seconds(["pair_forces", "list_neighbours"], "on")?;
            Ok([forces, twins_forces, lists, twins_lists])
        })
    };
    // With fewer atoms, the GPU would wait for the profiler.
    for (cells, precision) in [40, 80].into_iter().flat_map(|cells| [(cells, "f64"), (cells, "mixed")]) {
        let [forces, twins_forces, lists, twins_lists] = times(Job::melt(cells, 200, precision))?;
        let case = |kernel| format!("Portable {kernel} against their CUDA twin, {} atoms, {precision}", atoms(cells));
        table.time(&case("forces"), forces, twins_forces, 0.85);
        if precision == "f64" {
            table.listed(&case("lists"), lists, twins_lists);
        }
    }
    let [forces, twins_forces, ..] = times(Job::cluster(32, 10))?;
    table.listed("Portable forces against their CUDA twin, all pairs of 131,072 atoms", forces, twins_forces);
    Ok(())
}

pub fn ranks(table: &mut Table) -> Result<()> {
    for precision in ["f64", "mixed"] {
        let job = Job::melt(20, 1000, precision);
        let [ranks, threads] = medians(|| Ok([rate(job.run_on(2, 1)?)?, rate(job.run_on(1, 2)?)?]))?;
        table.rate(
            &format!("2 ranks against 2 threads: LJ melt, 32,000 atoms, {precision}"),
            "M/s",
            ranks,
            threads,
            0.85,
        );
    }
    let files =
        "trajectory = { file = 'run.h5md', every = 20 }\n[output]\nfile = 'end.data'\n[checkpoint]\nfile = 'c.h5'";
    let peak = Job::melt(80, 21, "f64").with(files).run_on(4, 1)?.peak_bytes;
    table.at_most(
        "Peak memory of any of 4 ranks, 2,048,000 atoms, with outputs",
        "MB",
        peak / 1e6,
        memory_limit(atoms(80) / 4.0 * WITH_GHOSTS),
    );
    Ok(())
}

/// Lennard-Jones as a user would write it.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Textbook {
    epsilon: f64,
    sigma2: f64,
}

#[device]
fn textbook(pair: Textbook, r2: f64) -> (f64, f64) {
    let inverse = 1.0 / r2;
    let s2 = pair.sigma2 * inverse;
    let s6 = s2 * s2 * s2;
    (4.0 * pair.epsilon * s6 * (s6 - 1.0), 48.0 * pair.epsilon * inverse * s6 * (s6 - 0.5))
}

impl Callable for Textbook {
    type Input = f64;
    type Output = (f64, f64);
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(textbook::call);
}

/// The melt after so many steps, and its rate.
fn melt(
    queue: &Queue,
    cells: usize,
    pair: impl Potential<f64>,
    steps: u64,
) -> oxsolve_solvers::Result<(Simulation, f64)> {
    let (mut setup, dynamics) = (Setup::default(), Dynamics::new(0.005));
    setup.method = Method::Lists { skin: 0.3, interval: Some(20) };
    setup.velocities = Some(Velocities::new(1.44, 1));
    let crystal = Lattice::new(Crystal::Fcc, [cells; 3], 0.8442);
    let mut simulation = Simulation::new(queue, &crystal, &ForceField::new(1, |_, _| (pair, 2.5)), &setup)?;
    simulation.prepare(&dynamics)?;
    let start = Instant::now();
    simulation.run(&dynamics, steps, |_, _| ControlFlow::Continue(()))?;
    Ok((simulation, atoms(cells) * steps as f64 / start.elapsed().as_secs_f64() / 1e6))
}

fn from_outside(table: &mut Table, queue: &Queue, cells: usize, steps: u64) -> Result<()> {
    let [outside, built_in] = medians(|| {
        let outside = melt(queue, cells, Textbook { epsilon: 1.0, sigma2: 1.0 }, steps)?;
        let built_in = melt(queue, cells, LennardJones::new(1.0, 1.0), steps)?;
        agree("the energy", outside.0.thermo().total_energy(), built_in.0.thermo().total_energy(), 1e-3)?;
        Ok([outside.1, built_in.1])
    })?;
    table.rate(
        &format!("LJ from another crate against the built-in one, {} atoms", atoms(cells)),
        "M/s",
        outside,
        built_in,
        0.9,
    );
    Ok(())
}
