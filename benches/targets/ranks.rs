//! MPI ranks on one node, each of one thread.

use crate::measure::{Job, agree, grown, medians};
use crate::table::rounded;
use crate::{Result, Table};

/// Two ranks against two threads, and the memory of one rank among four.
pub fn targets(table: &mut Table) -> Result<()> {
    for (case, job) in [
        ("Laplace 1000², to 0.01", Job::plate()),
        ("Laplace 8192², 48 sweeps", Job::sweeps(8192, 48)),
        ("Himeno M, 50 sweeps", Job::himeno("M", 50)),
        ("Himeno L, 10 sweeps", Job::himeno("L", 10)),
        ("Pipeline, 1e8 f64", Job::pipeline("'auto'", "async")),
    ] {
        two_ranks(table, case, &job)?;
    }
    let saved = Job::sweeps(8192, 2).with("[output]\nfile = 't.h5'\nimage = 't.png'\n[checkpoint]\nfile = 'c.h5'");
    let case = "Peak memory of any of 4 ranks, Laplace 8192², with outputs and a checkpoint";
    crate::footprint::memory(table, case, saved.run_on(4, 1)?.peak_bytes, 2 * 8 * 8192 * 8192 / 4);
    Ok(())
}

pub fn two_ranks(table: &mut Table, case: &str, job: &Job) -> Result<()> {
    let [ranks, threads] = medians(|| {
        let (ranks, threads) = (job.run_on(2, 1)?, job.run_on(1, 2)?);
        let sum = threads.number("/result/sum")?;
        agree("the sum", ranks.number("/result/sum")?, sum, 1e-12 * sum)?;
        Ok([ranks.solve_seconds()?, threads.solve_seconds()?])
    })?;
    table.time(&format!("2 ranks against 2 threads: {case}"), ranks, threads, 0.85);
    Ok(())
}

/// Prints strong and weak scaling, up to the cores of this machine.
pub fn scaling() -> Result<()> {
    println!("\n| Ranks | Laplace 8192² | Laplace, 2048² a rank | Himeno L | with no overlap | Himeno, M a rank |");
    println!("|---|---|---|---|---|---|");
    let (cores, mut alone) = (std::thread::available_parallelism()?.get(), None);
    for ranks in (0..=cores.ilog2()).map(|power| 1_usize << power) {
        let laplace = |shape: [usize; 2]| {
            let sweeps = 8 * ranks * 8192 * 8192 / (shape[0] * shape[1]);
            let seconds = Job::grid(shape, sweeps).run_on(ranks, 1)?.solve_seconds()?;
            Result::<_>::Ok((sweeps * shape[0] * shape[1]) as f64 / 1e9 / seconds)
        };
        let himeno = |job: Job| job.run_on(ranks, 1)?.number("/result/gflops");
        let rates = medians(|| {
            Ok([
                laplace([8192; 2])?,
                laplace(grown([2048; 2], ranks))?,
                himeno(Job::himeno("L", 2 * ranks))?,
                himeno(Job::himeno("L", 2 * ranks).with("overlap = false"))?,
                himeno(Job::himeno_of(grown([126, 126, 254], ranks).map(|length| length + 2), 16))?,
            ])
        })?;
        let cell =
            |(rate, alone): (f64, f64)| format!("{} ({:.0}%)", rounded(rate), 100.0 * rate / alone / ranks as f64);
        let cells: Vec<_> = rates.into_iter().zip(*alone.get_or_insert(rates)).map(cell).collect();
        println!("| {ranks} | {} |", cells.join(" | "));
    }
    Ok(())
}
