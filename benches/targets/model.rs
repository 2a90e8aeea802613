//! A model of many GPUs: one [replayed](crate::replay) rank, whose block stays the same however many there are.

use crate::measure::{Job, agree, grown, medians};
use crate::replay::{Network, Recording};
use crate::{Result, Table};
use oxsolve_kernels::comm::{Communicator, OneProcess, Split};
use oxsolve_kernels::{Queue, Stop};
use oxsolve_solvers::himeno::{Himeno, Problem};
use oxsolve_solvers::md::{self, Crystal, Dynamics, ForceField, Lattice, LennardJones, Setup, Simulation, Velocities};
use oxsolve_solvers::sparse::{Criterion, Method, Options, Preconditioning, Settings, System, poisson};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::time::Instant;

/// Assumed: a 200 Gb/s link for each GPU, and memory that ranks share.
const INFINIBAND: Network = Network { seconds_a_message: 2e-6, bytes_a_second: 25e9, tree_growth: 1.0 };
const ONE_NODE: Network = Network { seconds_a_message: 0.5e-6, bytes_a_second: 8e9, tree_growth: 1.0 };
/// The fewest blocks of which one has all 26 neighbours. Its sums take six rounds, as those of 64 ranks do.
const RECORDED: [usize; 3] = [3; 3];
const RECORDED_ROUNDS: f64 = 6.0;
/// The most that the model of a node may be off by, either way.
const MOST_ERROR: f64 = 1.5;
/// The iterations before the clock starts, and those that it times.
const WARM_UP: u64 = 40;
const TIMED: u64 = 160;

/// A solver, and the side of a rank's block: in points, or in a crystal's cells.
#[derive(Clone, Copy)]
enum Case {
    Himeno(usize),
    /// The blocks make a bar, since rows are dealt out in their order.
    Cg(usize, Method),
    Melt(usize),
}

/// The seconds of an iteration, and a figure that depends on all ranks' work.
type Timing = oxsolve_solvers::Result<(f64, f64)>;

fn timed(mut iterate: impl FnMut(u64) -> oxsolve_solvers::Result<f64>) -> Timing {
    iterate(WARM_UP)?;
    let start = Instant::now();
    iterate(TIMED).map(|figure| (start.elapsed().as_secs_f64() / TIMED as f64, figure))
}

impl Case {
    fn name(self) -> String {
        match self {
            Self::Himeno(side) => format!("Himeno, {side}³"),
            Self::Cg(side, method) => format!("`{}` with Jacobi, {side}³ of a bar", method.name()),
            Self::Melt(cells) => format!("Melt, {} atoms", 4 * cells.pow(3)),
        }
    }

    fn run(self, queue: &Queue, blocks: [usize; 3], ranks: Arc<dyn Communicator>, gpu_aware: bool) -> Timing {
        match self {
            Self::Himeno(side) => {
                let problem = Problem::new(blocks.map(|count| count * side + 2));
                let mut himeno = Himeno::<f32>::on_ranks(queue, &problem, Split::new(ranks).gpu_aware(gpu_aware))?;
                let (seconds, _) = timed(|sweeps| himeno.run(Stop::after(sweeps), |_| Continue(())).map(|_| 0.0))?;
                Ok((seconds, himeno.sum()?))
            }
            Self::Cg(side, method) => {
                let rows = ranks.share_of(ranks.size() * side.pow(3));
                let a = poisson::<f64, u32>(&[ranks.size() * side, side, side], rows.clone(), 1)?;
                let settings = Settings::default().method(method).preconditioner(Preconditioning::Jacobi);
                let settings = settings.criterion(Criterion::Residual).tolerance(0.0);
                let mut system =
                    System::<f64>::new(queue, a, settings.on_ranks(Options::from(ranks).gpu_aware(gpu_aware)))?;
                system.set_rhs(&Vec::from_iter(rows.map(|row| (row % 97) as f64)))?;
                timed(|iterations| system.run(iterations, |_| Continue(())).map(|_| system.residuals().plain))
            }
            Self::Melt(cells) => {
                let (mut setup, dynamics) = (Setup::default(), Dynamics::new(0.005));
                setup.method = md::Method::Lists { skin: 0.3, interval: Some(20) };
                (setup.velocities, setup.gpu_aware) = (Some(Velocities::new(1.44, 1)), gpu_aware);
                let crystal = Lattice::new(Crystal::Fcc, blocks.map(|count| count * cells), 0.8442);
                let field = ForceField::new(1, |_, _| (LennardJones::<f64>::new(1.0, 1.0), 2.5));
                let mut melt = Simulation::on_ranks(queue, &crystal, &field, &setup, ranks)?;
                timed(|steps| melt.run(&dynamics, steps, |_, _| Continue(())).map(|_| melt.thermo().total_energy()))
            }
        }
    }

    /// The same problem, for the program.
    fn job(self, blocks: [usize; 3]) -> Job {
        let (ranks, iterations) = (blocks.iter().product::<usize>(), 4 * TIMED as usize);
        match self {
            Self::Himeno(side) => Job::himeno_of(blocks.map(|count| count * side + 2), iterations),
            Self::Cg(side, method) => Job::of(format!(
                "app = 'cg'\n[cg]\nmatrix = {{ poisson = {:?} }}\nmethod = '{}'\npreconditioner = 'jacobi'\n\
                 tolerance = 0\nmax_iterations = {TIMED}\n",
                [ranks * side, side, side],
                method.name()
            )),
            Self::Melt(cells) => Job::melt_of(blocks.map(|count| count * cells), iterations),
        }
    }

    fn alone(self, queue: &Queue) -> Result<f64> {
        Ok(self.run(queue, [1; 3], Arc::new(OneProcess), false)?.0)
    }

    /// Gives a function for the seconds of an iteration on a network, with or without GPU-aware messages.
    fn recorded(self, queue: &Queue, blocks: [usize; 3]) -> Result<impl Fn(Network, bool) -> Result<f64>> {
        let (recording, (_, figure)) =
            Recording::of(queue, blocks.iter().product(), |ranks| self.run(queue, blocks, ranks, false))?;
        Ok(move |network, gpu_aware| {
            let (seconds, again) = self.run(queue, blocks, recording.replay(network), gpu_aware)?;
            agree("the replayed rank's result", again, figure, 0.0).map(|()| seconds)
        })
    }
}

/// A block with ghosts on all six sides, from 7 other ranks or from 26.
pub fn one_rank_of_many(table: &mut Table, queue: &Queue) -> Result<()> {
    let case = Case::Melt(40);
    for blocks in [[2; 3], RECORDED] {
        let among = case.recorded(queue, blocks)?;
        let [aware, staged, alone] =
            medians(|| Ok([among(INFINIBAND, true)?, among(INFINIBAND, false)?, case.alone(queue)?]))?;
        let name =
            format!("A step of one rank of {}, 256,000 atoms, against a lone rank", blocks.iter().product::<usize>());
        table.time(&name, aware, alone, 0.6);
        table.listed("The same, with messages staged on the host", staged, alone);
    }
    Ok(())
}

pub fn print(queue: &Queue) -> Result<()> {
    println!("\nA model, on {}\n", queue.device().name);
    println!("| A GPU's block | Alone | 64 GPUs | 1,024 GPUs | The same, staged |\n|---|---|---|---|---|");
    let cg = [Case::Cg(128, Method::Cg), Case::Cg(64, Method::Cg), Case::Cg(64, Method::OneSumCg)];
    for case in [Case::Himeno(256), Case::Himeno(64)].into_iter().chain(cg).chain([Case::Melt(40), Case::Melt(20)]) {
        let (among, large) =
            (case.recorded(queue, RECORDED)?, Network { tree_growth: 10.0 / RECORDED_ROUNDS, ..INFINIBAND });
        let [alone, shared @ ..] =
            medians(|| Ok([case.alone(queue)?, among(INFINIBAND, true)?, among(large, true)?, among(large, false)?]))?;
        let cells = shared.map(|seconds| format!("{:.0} µs ({:.0}%)", 1e6 * seconds, 100.0 * alone / seconds));
        println!("| {} | {:.0} µs | {} |", case.name(), 1e6 * alone, cells.join(" | "));
    }
    Ok(())
}

/// The model of this machine's cores, beside real ranks on them. Blocks are small, since it ignores that they share memory.
pub fn check(table: &mut Table) -> Result<()> {
    let (queue, cores) = (Queue::cpu(Some(1))?, std::thread::available_parallelism()?.get());
    for case in [Case::Himeno(24), Case::Cg(24, Method::Cg), Case::Melt(8)] {
        for ranks in (1..=cores.ilog2()).step_by(2).map(|power| 1_usize << power) {
            let blocks = grown([1; 3], ranks);
            let among = case.recorded(&queue, blocks)?;
            let [measured, modelled] = medians(|| {
                let run = case.job(blocks).run_on(ranks, 1)?;
                Ok([run.solve_seconds()? / run.number("/iterations")?, among(ONE_NODE, false)?]
                    .map(|seconds| 1e6 * seconds))
            })?;
            let name = format!("{}, on {ranks} ranks: {measured:.0} µs measured, {modelled:.0} modelled", case.name());
            table.at_most(&name, "times", (measured / modelled).max(modelled / measured), MOST_ERROR);
        }
    }
    Ok(())
}
