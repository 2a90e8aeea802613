//! The commands, and what they print where.

use std::process::Stdio;

use serde_json::Value;

use crate::harness::{Folder, Outcome, SWEPT_PLATE, assert_has, backends};

fn keys(object: &Value) -> String {
    let keys = object.as_object().unwrap().keys();
    keys.map(String::as_str).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_json_has_the_documented_fields() {
    let summary = Folder::with_job(SWEPT_PLATE).run(&[]).exits(0).json();
    assert_eq!(
        keys(&summary),
        "app status reason warnings backend ranks partition threads iterations seconds transfers result sweeps_per_pass"
    );
    assert_eq!(summary["reason"], "largest change below tolerance");
    assert_eq!(summary["ranks"], 1);
    assert_eq!(keys(&summary["seconds"]), "setup solve output");
    assert_eq!(keys(&summary["transfers"]), "to_device_bytes to_host_bytes");
    let result = &summary["result"];
    assert_eq!(keys(result), "max_change relative_residual imbalance sum min max max_at heat_flow energy");
    assert_eq!(keys(&result["heat_flow"]), "top bottom left right");
}

#[test]
fn the_summary_is_readable_and_auto_says_what_it_took() {
    let folder = Folder::with_job(SWEPT_PLATE.replace("[3, 4]", "[64, 48]"));
    let outcome = folder.oxsolve(&["run", "job.toml", "--set", "output.file=t.npy"]);
    assert_has(&outcome.exits(0).stdout, &["converged", "1194", "0.009988659714466053", "t.npy"]);
    assert_has(&outcome.stderr, &["auto took cpu", "not cuda: "]);

    let best = Outcome::of(&mut folder.command_with_gpu(&["run", "job.toml", "--json"]));
    assert_eq!(best.exits(0).json()["backend"], *backends().last().unwrap());
}

#[test]
fn progress_and_history_leave_the_field_on_the_device() {
    let folder = Folder::with_job(SWEPT_PLATE.replace("[3, 4]", "[200, 300]"));
    for backend in backends() {
        let summary = folder.on(backend, &["output.history=h.csv"]).exits(0).json();
        let moved = summary["transfers"]["to_host_bytes"].as_u64().unwrap();
        assert!(moved < 200 * 300 * 8 / 4, "{moved} bytes on {backend}");
    }
}

#[test]
fn new_prints_jobs_that_pass_check() {
    for app in ["laplace", "HIMENO", "md", "pipeline"] {
        let job = Folder::new().oxsolve(&["new", app]).exits(0).stdout.clone();
        assert!(job.starts_with('#'));
        assert_has(&Folder::with_job(job).check(&[]).exits(0).stdout, &[&app.to_lowercase()]);
    }
    Folder::new().oxsolve(&["new", "himno"]).is_refusal(&["did you mean \"himeno\""]);
}

#[test]
fn the_shipped_poisson_job_settles() {
    let folder = Folder::with_job(include_str!("../../configs/poisson3d.toml"));
    let summary = folder.run(&[]).exits(0).json();
    assert!(summary["result"]["relative_residual"].as_f64().unwrap() < 1e-6);
    assert_eq!(folder.names(), ["block.npy", "block.png", "job.toml"]);
}

#[test]
fn check_prints_the_memory_and_the_partition() {
    let folder = Folder::with_job(SWEPT_PLATE.replace("[3, 4]", "[4096, 4096]"));
    assert_has(&folder.check(&[]).exits(0).stdout, &["4096 x 4096", "MB"]);
    let split = folder.oxsolve(&["check", "job.toml", "--ranks", "4"]);
    assert_has(&split.exits(0).stdout, &["4 ranks as 2 x 2", "2048 x 2048"]);
    let tiny = Folder::with_job(SWEPT_PLATE);
    tiny.oxsolve(&["check", "job.toml", "--ranks", "13"]).is_refusal(&["--ranks 13"]);
    tiny.oxsolve(&["check", "job.toml", "--ranks", "0"]).is_refusal(&["--ranks 0"]);
}

#[test]
fn devices_says_why_a_backend_is_missing() {
    let outcome = Folder::new().oxsolve(&["devices"]);
    let lines: Vec<&str> = outcome.exits(0).stdout.lines().collect();
    assert!(lines[0].starts_with("serial") && lines[1].starts_with("cpu"), "{lines:?}");
    assert_has(lines[2], &["cuda", "unavailable: "]);
}

#[test]
fn closed_pipes_do_not_stop_the_run() {
    let folder = Folder::with_job(format!("{SWEPT_PLATE}[output]\nfile = 't.npy'"));
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for (arguments, exit) in [
        (&["run", "job.toml"][..], 0),
        (&["new", "laplace"], 0),
        (&["--help"], 0),
        (&["run", "none.toml"], 2),
        (&["run"], 2),
    ] {
        let status = folder.command(arguments).stdout(closed()).stderr(closed()).status();
        assert_eq!(status.unwrap().code(), Some(exit), "{arguments:?}");
    }
    assert_eq!(folder.names(), ["job.toml", "t.npy"]);
}

#[test]
fn the_version_lists_the_features_and_shells_get_completions() {
    let version = Folder::new().oxsolve(&["--version"]).exits(0).stdout.clone();
    let features = ["cuda", "mpi", "hdf5"].map(|name| version.contains(name));
    assert_eq!(features, [cfg!(feature = "cuda"), cfg!(feature = "mpi"), cfg!(feature = "hdf5")]);
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&Folder::new().oxsolve(&["completions", shell]).exits(0).stdout, &["oxsolve", "baseline"]);
    }
}
