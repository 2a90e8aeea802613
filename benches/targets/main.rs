//! Measures oxsolve beside hand-written C and CUDA, and fails if it misses a target.
//!
//! `cargo bench --bench targets [--features cluster] [-- GROUP...]`, from the repository's root, on an otherwise idle machine.

mod cpu;
mod footprint;
mod gpu;
mod heat;
mod inputs;
mod materials;
mod md;
mod measure;
mod messages;
mod model;
mod multigrid;
mod passes;
mod ports;
mod ranks;
mod replay;
mod small;
mod sparse;
mod systems;
mod table;

use oxsolve_kernels::Queue;
use std::process::ExitCode;
use table::Table;

/// Each kind of machine that a group needs, and the groups. Every one runs unless some are named.
const KINDS: [(&str, &[Group]); 3] = [
    (
        "cpu",
        &[
            ("cpu", |table, _| cpu::speed(table).and_then(|()| footprint::cpu(table))),
            ("ports-cpu", ports::cpu),
            ("passes-cpu", |table, _| passes::cpu(table)),
            ("sparse-cpu", |table, _| sparse::cpu(table)),
            ("systems-cpu", systems::cpu),
            ("multigrid-cpu", |table, _| multigrid::cpu(table)),
            ("heat-cpu", |table, _| heat::cpu(table)),
            ("md-cpu", |table, _| md::cpu(table)),
            ("materials-cpu", |table, _| materials::cpu(table)),
        ],
    ),
    (
        "ranks",
        &[
            ("ranks", |table, _| ranks::targets(table)),
            ("passes-ranks", |table, _| passes::ranks(table)),
            ("sparse-ranks", |table, _| sparse::ranks(table)),
            ("md-ranks", |table, _| md::ranks(table)),
            ("inputs-ranks", |table, _| inputs::ranks(table)),
            ("messages-ranks", |table, _| messages::ranks(table)),
            ("model-ranks", |table, _| model::check(table)),
        ],
    ),
    (
        "gpu",
        &[
            ("gpu", |table, queue| gpu::speed(table, queue).and_then(|()| footprint::gpu(table, queue))),
            ("cold-gpu", |table, _| footprint::first_runs(table)),
            ("small-gpu", small::gpu),
            ("ports-gpu", ports::gpu),
            ("passes-gpu", passes::gpu),
            ("sparse-gpu", sparse::gpu),
            ("systems-gpu", systems::gpu),
            ("multigrid-gpu", |table, _| multigrid::gpu(table)),
            ("heat-gpu", |table, _| heat::gpu(table)),
            ("md-gpu", md::gpu),
            ("materials-gpu", |table, _| materials::gpu(table)),
            ("rank-gpu", model::one_rank_of_many),
        ],
    ),
];

/// These have no targets, and run only if they are named.
const STUDIES: [&str; 2] = ["scaling", "model"];
const NO_RANKS: &str = "ranks need MPI and HDF5; add `--features cluster`";

type Group = (&'static str, fn(&mut Table, &Queue) -> Result<()>);
type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

fn open(kind: &str) -> Result<Queue> {
    match kind {
        "gpu" => Ok(Queue::cuda(0)?),
        "ranks" if !cfg!(feature = "cluster") => Err(NO_RANKS.into()),
        _ => Ok(Queue::cpu((kind == "ranks").then_some(2))?),
    }
}

fn main() -> Result<ExitCode> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<_> = KINDS.iter().flat_map(|(_, groups)| *groups).map(|(name, _)| *name).chain(STUDIES).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("there is no group {unknown}; name some of {names:?}, or nothing for every target").into());
    }
    let (named, mut table) = (|group: &str| chosen.iter().any(|name| name == group), Table::default());
    for (kind, groups) in KINDS {
        let wanted: Vec<_> = groups.iter().filter(|(name, _)| chosen.is_empty() || named(name)).collect();
        match (!wanted.is_empty()).then(|| open(kind)) {
            None => {}
            Some(Err(why)) if chosen.is_empty() => println!("\nSkipped the {kind} rows: {why}"),
            Some(queue) => {
                let queue = queue?;
                table.heading(&queue);
                for (name, run) in wanted {
                    run(&mut table, &queue).unwrap_or_else(|error| table.failed(name, &error.to_string()));
                }
            }
        }
    }
    if named("scaling") {
        open("ranks").and_then(|_| ranks::scaling())?;
    }
    if named("model") {
        model::print(&open("gpu")?)?;
    }
    Ok(if table.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
