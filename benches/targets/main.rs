//! Measures oxsolve beside hand-written C and CUDA, and fails if it misses a target.
//!
//! `cargo bench --bench targets [--features cluster] [-- GROUP...]`, from the repository's root, on an otherwise idle machine.

mod cpu;
mod footprint;
mod gpu;
mod md;
mod measure;
mod model;
mod multigrid;
mod passes;
mod ranks;
mod sparse;
mod table;

use oxsolve_kernels::Queue;
use std::process::ExitCode;
use table::Table;

/// The last two have no targets, and run only if they are named.
const GROUPS: [&str; 16] = [
    "cpu",
    "ranks",
    "gpu",
    "passes-cpu",
    "passes-ranks",
    "passes-gpu",
    "sparse-cpu",
    "sparse-ranks",
    "sparse-gpu",
    "multigrid-cpu",
    "multigrid-gpu",
    "md-cpu",
    "md-ranks",
    "md-gpu",
    "scaling",
    "model",
];

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|name| !GROUPS.contains(&name.as_str())) {
        return Err(format!("there is no group {unknown}; name some of {GROUPS:?}, or nothing for every target").into());
    } else if !cfg!(feature = "cluster") && chosen.iter().any(|name| name.ends_with("ranks") || name == "scaling") {
        return Err("ranks need MPI and HDF5; add `--features cluster`".into());
    }
    let named = |group: &str| chosen.iter().any(|name| name == group);
    let mut table = Table::default();
    let wanted = |group: &str| {
        let parts = ["", "passes-", "sparse-", "multigrid-", "md-"]
            .map(|app| chosen.is_empty() || named(&format!("{app}{group}")));
        parts.contains(&true).then_some(parts)
    };
    if let Some([stencils, passes, sparse, multigrid, md]) = wanted("cpu") {
        table.heading(&Queue::cpu(None)?);
        if stencils {
            cpu::speed(&mut table)?;
            footprint::cpu(&mut table)?;
        }
        passes.then(|| passes::cpu(&mut table)).transpose()?;
        sparse.then(|| sparse::cpu(&mut table)).transpose()?;
        multigrid.then(|| multigrid::cpu(&mut table)).transpose()?;
        md.then(|| md::cpu(&mut table)).transpose()?;
    }
    if !cfg!(feature = "cluster") && chosen.is_empty() {
        println!("\nSkipped the rows on ranks, which need `--features cluster`");
    } else if let Some([stencils, passes, sparse, _, md]) = wanted("ranks") {
        table.heading(&Queue::cpu(Some(2))?);
        stencils.then(|| ranks::targets(&mut table)).transpose()?;
        passes.then(|| passes::ranks(&mut table)).transpose()?;
        sparse.then(|| sparse::ranks(&mut table)).transpose()?;
        md.then(|| md::ranks(&mut table)).transpose()?;
    }
    if let Some([stencils, passes, sparse, multigrid, md]) = wanted("gpu") {
        match Queue::cuda(0) {
            Ok(queue) => {
                table.heading(&queue);
                if stencils {
                    gpu::speed(&mut table, &queue)?;
                    footprint::gpu(&mut table, &queue)?;
                }
                passes.then(|| passes::gpu(&mut table, &queue)).transpose()?;
                sparse.then(|| sparse::gpu(&mut table, &queue)).transpose()?;
                multigrid.then(|| multigrid::gpu(&mut table)).transpose()?;
                md.then(|| md::gpu(&mut table, &queue)).transpose()?;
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
