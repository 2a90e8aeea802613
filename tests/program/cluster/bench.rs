//! Benchmarks under a launcher.

use crate::bench::{JOBS, rows};
use crate::harness::{Folder, Outcome, assert_close, assert_has};

#[test]
fn rank_counts_agree_and_scale() {
    let folder = Folder::with_every_app();
    for (ranks, weak) in [(1, None), (3, None), (1, Some("--weak")), (3, Some("--weak"))] {
        let mut command = folder.launcher(ranks, &["bench", "--backends=cpu", "--threads=1", "--repeat=1", "--json"]);
        let outcome = Outcome::of(command.args(JOBS.map(|job| job.0)).args(weak));
        folder.write(&format!("{ranks}{}", weak.unwrap_or_default()), &outcome.exits(0).stdout);
    }
    let rows = rows(folder.oxsolve(&["report", "1", "3", "1--weak", "3--weak", "--json", "--html=r.html"]).exits(0));
    let grown = ["120 x 50", "120 x 50", "23 x 10 x 11", "1800 rows", "1800 rows", "768 atoms", "15000"];
    for (at, size) in grown.into_iter().enumerate() {
        let [one, three, weak_one, weak_three] = [0, 7, 14, 21].map(|first| &rows[first + at]);
        let ratio =
            |key: &str, rows: [&serde_json::Value; 2]| rows[0][key].as_f64().unwrap() / rows[1][key].as_f64().unwrap();
        assert_eq!((&three["agrees"], &three["ranks"]), (&true.into(), &3.into()));
        assert_close(&three["efficiency"], ratio("median", [one, three]) / 3.0, 1e-12);
        assert_close(&weak_three["efficiency"], ratio("rate", [weak_three, weak_one]) / 3.0, 1e-12);
        assert_has(weak_three["problem"].as_str().unwrap(), &[size]);
    }
    assert_has(&folder.text("r.html"), &["Strong scaling", "Weak scaling"]);
}

#[test]
fn one_command_runs_a_scaling_study_or_writes_its_slurm_script() {
    let folder = Folder::new();
    folder.write("a job's.toml", "app = 'himeno'\nhimeno = { size = [9, 8, 7], iterations = 3 }");
    let launcher = oxsolve_testkit::mpirun(1, "oxsolve");
    let variables = || launcher.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let study = |options: &[&str]| {
        let mut command =
            folder.command(&["bench", "a job's.toml", "--backends=cpu", "--threads=1", "--repeat=1", "--json"]);
        Outcome::of(command.args(options).envs(variables()))
    };
    let named = format!("--launcher={}", launcher.get_program().display());
    let ranks_of =
        |outcome: &Outcome| rows(outcome).iter().map(|row| row["ranks"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(ranks_of(study(&["--ranks=3,1", &named, "--html=r.html"]).exits(0)), [1, 3]);
    assert_has(&folder.text("r.html"), &["Strong scaling"]);

    let script = study(&["--ranks=1,2", &named, "--weak", "--slurm"]).exits(0).stdout.clone();
    assert_has(&script, &["#SBATCH --ntasks=2\n"]);
    let mut shell = std::process::Command::new("bash");
    let outcome = Outcome::of(shell.args(["-c", &script]).current_dir(folder.path("")).envs(variables()));
    assert!(ranks_of(outcome.exits(0)) == [1, 2] && rows(&outcome)[1]["weak"] == true);

    study(&["--ranks=1,0"]).is_refusal(&["--ranks"]);
    study(&["--ranks=1,1000"]).is_refusal(&["--ranks", "1000"]);
    study(&["--ranks=2", "--launcher=no-such-launcher"]).has_one_error(2, &["cannot start no-such-launcher"]);
    assert_has(&study(&["--ranks=2", "--launcher=false"]).exits(1).stderr, &["false -n 2 gave no results"]);
}
