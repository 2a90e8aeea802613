//! Signals and time limits, on one process with no checkpoint.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::harness::{ENDLESS, Folder, Outcome, PLATE, assert_has};
use crate::running::Running;

#[test]
fn a_signal_stops_a_run_and_spares_its_old_outputs() {
    let folder = Folder::with_job(format!("{ENDLESS}[output]\nfile = 't.npy'"));
    folder.write("t.npy", "old");
    for (signal, name) in [(libc::SIGTERM, "SIGTERM"), (libc::SIGINT, "SIGINT"), (libc::SIGUSR1, "SIGUSR1")] {
        let mut running = Running::start(&mut folder.command(&["run", "job.toml", "--json"]));
        running.await_line("auto took");
        // Launchers pass a signal on twice.
        (0..2).for_each(|_| running.signal(signal));
        let summary = running.finish().exits(75).json();
        assert_eq!(summary["status"], "interrupted");
        assert_has(summary["reason"].as_str().unwrap(), &[name, "nothing is saved"]);
    }
    assert_eq!((folder.names(), folder.text("t.npy")), (vec!["job.toml".into(), "t.npy".into()], "old".into()));
}

#[test]
fn the_time_limit_is_the_jobs_or_else_slurms() {
    let folder = Folder::with_job(ENDLESS);
    for limit in ["run.time_limit=00:00:01", "run.time_limit=00:01", "run.time_limit='0-0:0:1'"] {
        assert_has(&folder.run(&[limit]).exits(75).stdout, &["the time limit"]);
    }
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let in_slurm = |end: u64, limit: &[&str]| {
        let mut command = folder.command(&["run", "job.toml", "--set", "laplace.max_iterations=500"]);
        Outcome::of(command.args(limit).env("SLURM_JOB_END_TIME", end.to_string())).exit
    };
    assert_eq!([in_slurm(now, &[]), in_slurm(now + 3600, &[]), in_slurm(u64::MAX, &[])], [75, 0, 0]);
    for limit in ["run.time_limit=90", "run.time_limit=unlimited"] {
        assert_eq!(in_slurm(now, &["--set", limit]), 0);
    }
}

#[test]
fn bad_limits_and_partitions_are_refused() {
    let folder = Folder::with_job(PLATE);
    for limit in ["run.time_limit=2h", "run.time_limit=-5", "run.time_limit=1.5", "run.time_limit=2026-01-01"] {
        folder.refuses(&[limit], &[limit, "hh:mm:ss"]);
    }
    folder.refuses(&["run.partition=[2]"], &["run.partition", "a list of 2"]);
    folder.refuses(&["run.partition=[2,2]"], &["run.partition", "cannot make 1"]);
    folder.oxsolve(&["run", "job.toml", "--resume"]).is_refusal(&["--resume", "[checkpoint]"]);
}
