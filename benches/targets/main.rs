//! Measures oxsolve beside hand-written C and CUDA, and fails if it misses a target.
//!
//! `cargo bench --bench targets [--features cluster] [-- GROUP...]`, from the repository's root, on an otherwise idle machine.

mod cpu;
mod footprint;
mod gpu;
mod measure;
mod model;
mod ranks;
mod table;

use oxsolve_kernels::Queue;
use std::process::ExitCode;
use table::Table;

/// The last two have no targets, and run only if they are named.
const GROUPS: [&str; 5] = ["cpu", "ranks", "gpu", "scaling", "model"];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|name| !GROUPS.contains(&name.as_str())) {
        return Err(format!("there is no group {unknown}; name some of {GROUPS:?}, or nothing for every target").into());
    } else if !cfg!(feature = "cluster") && chosen.iter().any(|name| name == "ranks" || name == "scaling") {
        return Err("ranks need MPI and HDF5; add `--features cluster`".into());
    }
    let named = |group: &str| chosen.iter().any(|name| name == group);
    let mut table = Table::default();
    if chosen.is_empty() || named("cpu") {
        table.heading(&Queue::cpu(None)?);
        cpu::speed(&mut table)?;
        footprint::cpu(&mut table)?;
    }
    if (chosen.is_empty() && cfg!(feature = "cluster")) || named("ranks") {
        table.heading(&Queue::cpu(Some(2))?);
        ranks::targets(&mut table)?;
    } else if chosen.is_empty() {
        println!("\nSkipped the rows on ranks, which need `--features cluster`");
    }
    if chosen.is_empty() || named("gpu") {
        match Queue::cuda(0) {
            Ok(queue) => {
                table.heading(&queue);
                gpu::speed(&mut table, &queue)?;
                footprint::gpu(&mut table, &queue)?;
            }
            Err(why) if chosen.is_empty() => println!("\nSkipped the GPU rows: {why}"),
            Err(why) => return Err(why.into()),
        }
    }
    if named("scaling") {
        ranks::scaling()?;
    }
    if named("model") {
        model::print(&Queue::cuda(0)?)?;
    }
    Ok(if table.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
