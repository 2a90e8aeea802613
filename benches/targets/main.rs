//! Measures oxsolve beside hand-written C and CUDA, and fails if it misses a target.
//!
//! `cargo bench --bench targets [-- cpu|gpu]`, from the repository's root, on an otherwise idle machine.

mod cpu;
mod footprint;
mod gpu;
mod measure;
mod table;

use oxsolve_kernels::Queue;
use std::process::ExitCode;
use table::Table;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = chosen.iter().find(|name| *name != "cpu" && *name != "gpu") {
        return Err(format!("there is no group {unknown}; name cpu, gpu, or nothing for both").into());
    }
    let named = |group: &str| chosen.iter().any(|name| name == group);
    let mut table = Table::default();
    if chosen.is_empty() || named("cpu") {
        table.heading(&Queue::cpu(None)?);
        cpu::speed(&mut table)?;
        footprint::cpu(&mut table)?;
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
    Ok(if table.all_met() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
