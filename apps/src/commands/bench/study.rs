//! A scaling study: the same benchmark on each of several rank counts.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use oxsolve_kernels::comm::Launcher;

use super::{BenchArguments, cases};
use crate::config::Entry;
use crate::model::Status;
use crate::report::{BenchReport, Publisher, parse};
use crate::util::{Refusal, console, not_built_in, signals};

const MAX_RANKS: usize = 1 << 20;
const LOCAL_LAUNCHER: &str = "mpirun";
/// Slurm would otherwise spread a few ranks over all of the nodes.
const SLURM_LAUNCHER: &str = "srun --distribution=block,Pack";

/// Launches a benchmark for each of the counts in `list`, and gives the merged results with the exit status. With
/// `--slurm`, it gives the script that does.
pub fn study(arguments: &BenchArguments, list: &str) -> Result<(String, u8), Refusal> {
    if !cfg!(feature = "mpi") {
        return Err(Refusal(format!("--ranks: {}", not_built_in("MPI", "mpi"))));
    } else if Launcher::detect().is_some() {
        return Err(Refusal("--ranks: this starts the ranks itself; run it without mpirun or srun".into()));
    }
    let counts = list.split(',').map(|count| Entry::argument("--ranks", count.trim())?.count(1..=MAX_RANKS));
    let mut counts = counts.collect::<Result<Vec<_>, _>>()?;
    counts.sort_unstable();
    counts.dedup();

    // Whatever can be refused is, before any time is spent or any job waits in a queue.
    let mut inputs = arguments.jobs.clone();
    arguments.repeats()?;
    for &count in &counts {
        for case in cases::list(arguments, count)? {
            let job = case.load()?;
            crate::commands::plan(&job, count, Some(&Entry::argument("--ranks", &count.to_string())?))?;
            inputs.extend(job.info.inputs.into_iter().map(|input| input.file.path));
        }
    }
    let publisher = Publisher::new(&arguments.report, &inputs)?;
    let launcher =
        arguments.launcher.as_deref().unwrap_or(if arguments.slurm { SLURM_LAUNCHER } else { LOCAL_LAUNCHER });
    let words = shlex::split(launcher).filter(|words| !words.is_empty());
    let words =
        words.ok_or_else(|| Refusal("--launcher: expected a command, such as 'mpirun --bind-to core'".into()))?;
    let program = std::env::current_exe().map_err(|error| Refusal(format!("cannot find this program: {error}")))?;
    if arguments.slurm {
        return Ok((script(arguments, program.into(), launcher, &counts)?, 0));
    }

    signals::catch();
    let (mut report, mut exit) = (BenchReport::default(), 0);
    for count in counts {
        console::note(format_args!("ranks: {count}"));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(["-n", &count.to_string()]).arg(&program).args(["bench", "--json"]);
        let output = command.args(arguments.for_each_count()).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let output = output
            .map_err(|error| Refusal(format!("--launcher: cannot start {}: {error}; name your MPI's", words[0])))?;
        // A launcher may print remarks of its own.
        let printed = String::from_utf8_lossy(&output.stdout);
        match printed.lines().find_map(|line| parse(line).ok()?.pop()) {
            Some(part) => {
                report.measurements.extend(part.measurements);
                report.failures.extend(part.failures);
            }
            None => {
                report.failures.push(format!("{} -n {count} gave no results ({}); see above", words[0], output.status))
            }
        }
        if signals::received().is_some() || output.status.code() == Some(Status::Interrupted.exit().into()) {
            exit = Status::Interrupted.exit();
            break;
        }
    }
    let (results, verdict) = publisher.publish(report);
    Ok((results, verdict.max(exit)))
}

/// A batch script that asks for the most of the `counts`, and runs the study within that allocation.
fn script(arguments: &BenchArguments, program: OsString, launcher: &str, counts: &[usize]) -> Result<String, Refusal> {
    let list = counts.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let own = ["bench".into(), format!("--ranks={list}").into(), format!("--launcher={launcher}").into()];
    let words = [vec![program], own.into(), arguments.report.to_words(), arguments.for_each_count()].concat();
    let words: Option<Vec<_>> = words.iter().map(|word| word.to_str()).collect();
    let command = words.and_then(|words| shlex::try_join(words).ok());
    let command = command.ok_or_else(|| Refusal("--slurm: a path is not UTF-8; rename it".into()))?;
    let threads =
        arguments.threads.iter().flat_map(|list| list.split(',')).filter_map(|count| count.trim().parse().ok());
    let is_on_gpu = arguments.backends.as_ref().is_some_and(|names| names.contains("cuda"));
    Ok(format!(
        "#!/bin/bash
#SBATCH --job-name=scaling
#SBATCH --ntasks={}
#SBATCH --cpus-per-task={}
{}#SBATCH --time=01:00:00
#SBATCH --output=scaling-%j.out

# Submit this from the folder in which it was made.
# Your site: put --partition and --account above, and modules here. `srun --mpi=list` names the MPI types.
export SLURM_MPI_TYPE=${{SLURM_MPI_TYPE:-pmix}}
# From Slurm 22.05, srun does not inherit --cpus-per-task.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
exec {command}
",
        counts[counts.len() - 1],
        threads.max().unwrap_or(1_usize),
        if is_on_gpu { "#SBATCH --gpus-per-task=1\n" } else { "" },
    ))
}
