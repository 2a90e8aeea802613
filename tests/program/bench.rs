//! The `bench` command.

use serde_json::Value;

use crate::harness::{ENDLESS, Folder, Outcome, assert_close, assert_has, backends};
use crate::running::Running;

pub const SWEEPS: &str = "app = 'laplace'\noutput.file = 't.npy'\n\
                          [laplace]\nsize = [40, 50]\nmethod = 'jacobi'\ntolerance = 0\nmax_iterations = 30\n";

/// One of each app and each way to agree, with the unit of its rate.
pub const JOBS: [(&str, &str, &str); 7] = [
    ("jacobi.toml", SWEEPS, "G updates/s"),
    ("multigrid.toml", "app = 'laplace'\nlaplace = { size = [40, 50], method = 'multigrid' }", "M unknowns/s"),
    ("himeno.toml", "app = 'himeno'\nhimeno = { size = [9, 10, 11], iterations = 4 }", "GFLOP/s"),
    ("cg.toml", "app = 'cg'\ncg = { matrix.poisson = [20, 30], method = 'cg', preconditioner = 'jacobi' }", "GFLOP/s"),
    (
        "amg.toml",
        "app = 'cg'\ncg = { matrix.poisson = [20, 30], method = 'cg', preconditioner = 'amg' }",
        "M unknowns/s",
    ),
    (
        "md.toml",
        "app = 'md'\n[md]\nlattice = { cells = 4, density = 0.8 }\nvelocities.temperature = 1\n\
         cutoff = 2.5\ndt = 0.005\nsteps = 60\ntrajectory.file = 't.dump'",
        "M atom-steps/s",
    ),
    ("pipeline.toml", "app = 'pipeline'\npipeline.length = 5000", "GB/s"),
];

impl Folder {
    pub fn with_every_app() -> Self {
        let folder = Self::new();
        JOBS.iter().for_each(|(name, job, _)| folder.write(name, job));
        folder
    }

    pub fn bench(&self, arguments: &str) -> Outcome {
        Outcome::of(self.command_with_gpu(&["bench"]).args(arguments.split(' ')))
    }
}

pub fn rows(outcome: &Outcome) -> Vec<Value> {
    outcome.json()["measurements"].as_array().unwrap().clone()
}

#[test]
fn every_app_agrees_on_every_backend_and_writes_nothing() {
    let folder = Folder::with_every_app();
    let (before, names) = (folder.names(), JOBS.map(|job| job.0).join(" "));
    let rows = rows(folder.bench(&format!("{names} --repeat 2 --json")).exits(0));
    assert_eq!((folder.names(), rows.len()), (before, JOBS.len() * backends().len()));
    for (rows, (name, _, unit)) in rows.chunks(backends().len()).zip(JOBS) {
        let ran = folder.oxsolve(&["run", name, "--json", "--backend", "serial"]).json();
        assert_eq!((&rows[0]["iterations"], &rows[0]["speedup"]), (&ran["iterations"], &1.0.into()));
        for (row, backend) in rows.iter().zip(backends()) {
            assert!(row["job"] == name && row["backend"] == *backend && row["unit"] == unit, "{row}");
            assert!(row["agrees"] == true && row["roofline_share"].as_f64().unwrap() > 0.0, "{row}");
        }
    }
}

#[test]
fn the_figures_follow_from_the_times() {
    let folder = Folder::with_job(SWEEPS);
    let sweeps = "--sweep laplace.max_iterations=[10,20] --sweep precision=[f32,f64]";
    let rows = rows(folder.bench(&format!("job.toml --backends serial,cpu --threads 1,2 {sweeps} --json")).exits(0));
    assert_eq!((rows.len(), &rows[3]["settings"]), (12, &"laplace.max_iterations=10, precision=f64".into()));
    for (at, row) in rows.iter().enumerate() {
        let number = |row: &Value, key: &str| row[key].as_f64().unwrap();
        let mut times: Vec<f64> = serde_json::from_value(row["seconds"].clone()).unwrap();
        times.sort_by(f64::total_cmp);
        let (updates, bytes) = (2000.0 * [10.0, 20.0][at / 6] / times[2] / 1e9, [8.0, 16.0][at / 3 % 2]);
        assert_eq!((times.len(), number(row, "median"), &row["threads"]), (5, times[2], &[1, 1, 2][at % 3].into()));
        assert_close(&row["spread"], (times[4] - times[0]) / times[2], 1e-12);
        assert_close(&row["rate"], updates, 1e-12);
        assert_close(&row["roofline_share"], updates * bytes / number(row, "bandwidth"), 1e-12);
        assert_close(&row["speedup"], number(&rows[at - at % 3], "median") / times[2], 1e-12);
    }
    assert_close(
        &rows[2]["efficiency"],
        rows[1]["median"].as_f64().unwrap() / rows[2]["median"].as_f64().unwrap() / 2.0,
        1e-12,
    );
}

#[test]
fn text_stays_text_in_the_csv_and_the_page() {
    let (folder, name) = (Folder::new(), "=1+1,\"<script>x.toml");
    folder.write("<img src=x>.csv", "1,2\n3,4\n");
    folder.write(name, "app = 'laplace'\nlaplace = { size = [2, 2], initial = '<img src=x>.csv' }");
    assert_has(
        &folder.bench(&format!("{name} --backends cpu --csv b.csv --html b.html")).exits(0).stdout,
        &["roofline"],
    );
    let mut csv = csv::Reader::from_path(folder.path("b.csv")).unwrap();
    let header = ["job", "backend", "device", "ranks", "threads", "precision", "median", "spread", "rate"];
    assert!(csv.headers().unwrap().iter().take(9).eq(header));
    assert_eq!(csv.records().map(|row| row.unwrap()[0].to_owned()).collect::<Vec<_>>(), [format!("'{name}")]);
    let page = folder.text("b.html");
    assert_has(&page, &["&lt;script&gt;", "&lt;img src=x&gt;", "<svg", env!("CARGO_PKG_VERSION")]);
    assert!(["<script", "<img", "http", "NaN"].iter().all(|absent| !page.contains(absent)));
}

#[test]
fn a_failed_case_fails_the_command_and_the_rest_are_kept() {
    let outcome = Folder::with_every_app().bench("md.toml --backends cpu --repeat 1 --sweep md.dt=[5,0.005] --json");
    assert_has(&outcome.exits(1).stderr, &["error: md.toml, md.dt=5 failed on cpu"]);
    assert_eq!((rows(&outcome).len(), outcome.json()["failures"].as_array().unwrap().len()), (1, 1));
}

#[test]
fn a_signal_keeps_what_has_been_measured() {
    let folder = Folder::with_job(ENDLESS);
    let sweep = "laplace.max_iterations=[5,1e15]";
    let mut running =
        Running::start(&mut folder.command(&["bench", "job.toml", "--backends=cpu", "--json", "--sweep", sweep]));
    running.await_line("max_iterations=5 on cpu");
    running.signal(libc::SIGINT);
    assert_eq!(rows(running.finish().exits(75)).len(), 1);
}

#[test]
fn mistakes_are_refused_before_anything_is_timed() {
    let folder = Folder::with_job(ENDLESS);
    folder.write("k.csv", "1,2\n3,4\n");
    for (options, phrase) in [
        ("--repeat 0", "from 1 to"),
        ("--sweep laplace.size=[[4,4],[0,4]]", "--sweep laplace.size=[0,4]"),
        ("--sweep laplace.size=[[4,4],[9e6,9e6]]", "memory"),
        ("--sweep laplace.spacing=1", "a list"),
        ("--sweep laplace.spacing=[1] --sweep laplace.spacing=[2]", "twice"),
        ("--sweep run.threads=[1,2]", "--threads"),
        ("--threads 1,x", "whole number"),
        ("--weak --set laplace.size=[2,2] --set laplace.initial=k.csv", "cannot grow"),
        ("--csv job.toml", "would replace"),
        ("--csv b --html ./b", "would replace"),
        ("--csv /dev/stdout", "open stream"),
        ("--html no/b.html", "does not exist"),
        ("--baseline job.toml", "not JSON"),
        ("missing.toml", "cannot read"),
    ] {
        folder.bench(&format!("job.toml --backends cpu {options}")).is_refusal(&[phrase]);
    }
    folder.bench("job.toml --backends cpu,cdua").is_refusal(&["did you mean \"cuda\""]);
    folder.bench("job.toml --backends serial --threads 2").is_refusal(&["only the cpu backend"]);
    folder.oxsolve(&["bench", "job.toml", "--backends", "cpu,cuda"]).is_refusal(&["cuda", "not available"]);
    assert_eq!(folder.names(), ["job.toml", "k.csv"]);
}
