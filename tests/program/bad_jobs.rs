//! Each kind of bad job gets exit 2 and one line with the place, the key and the cure.

use crate::harness::{Folder, PLATE};

/// Each case is what follows [`PLATE`], and the phrases that the message must have.
#[track_caller]
fn plates_are_refused(cases: &[(&str, &[&str])]) {
    for (extra, phrases) in cases {
        Folder::with_job(format!("{PLATE}{extra}\n")).refuses(&[], phrases);
    }
}

#[test]
fn misspelt_and_misplaced_keys_get_a_suggestion() {
    plates_are_refused(&[
        ("tolerence = 1", &["job.toml:4: laplace.tolerence", "did you mean `tolerance`"]),
        ("Tolerance = 1", &["did you mean `tolerance`"]),
        ("iterations = 5", &["`max_iterations`"]),
        ("\n[ouput]", &["job.toml:5: ouput", "unknown table", "`output`"]),
        ("threads = 2", &["job.toml:4: laplace.threads", "belongs under [run]"]),
        ("treads = 2", &["`threads`, under [run]"]),
        ("precision = 'f32'", &["before any [table]"]),
        ("[boundary]", &["belongs under [laplace]"]),
        ("[run]\nzzz = 1", &["job.toml:5: run.zzz", "backend, threads, partition"]),
        ("boundary.top = { rmap = [0, 1] }", &["laplace.boundary.top.rmap", "`ramp`"]),
        ("method = 'jacoby'", &["job.toml:4: laplace.method", "did you mean \"jacobi\""]),
        ("[himeno]\nsize = 'S'", &["job.toml:4: himeno", "change `app`"]),
    ]);
}

#[test]
fn wrong_types_and_ranges_say_what_is_expected() {
    plates_are_refused(&[
        ("tolerance = '0.1'", &["job.toml:4: laplace.tolerance", "quotes make it text"]),
        ("tolerance = -1", &["at least 0", "found -1"]),
        ("tolerance = nan", &["finite", "found NaN"]),
        ("max_iterations = 0", &["at least 1"]),
        ("max_iterations = 2.5", &["whole number", "2.5"]),
        ("max_iterations = 1e300", &["whole number from 1 to"]),
        ("max_iterations = 2024-01-01", &["a date"]),
        ("spacing = 0", &["laplace.spacing", "positive"]),
        ("spacing = [1, 1, 1]", &["list of 2", "found a list of 3"]),
        ("spacing = [\n1,\n-1]", &["job.toml:6: laplace.spacing"]),
        ("initial = inf", &["laplace.initial", "finite"]),
        ("boundary = 5", &["a table, headed [laplace.boundary]"]),
        ("method = 'jacobi'", &["job.toml:2: laplace.tolerance", "tolerance = 0.01", "multigrid"]),
        ("sweeps_per_pass = 2", &["job.toml:4: laplace.sweeps_per_pass", "method = \"jacobi\"", "`tolerance`"]),
        ("resident = false", &["job.toml:4: laplace.resident", "method = \"jacobi\""]),
        ("overlap = true", &["job.toml:4: laplace.overlap", "method = \"jacobi\""]),
        ("[run]\nthreads = 1e6", &["job.toml:5: run.threads", "from 1 to"]),
        ("[output]\nfile = ''", &["output.file", "a file name"]),
        ("[output]\nfile = \"out\\new.npy\"", &["separate folders with /"]),
    ]);
    let folder = Folder::with_job(PLATE);
    folder.refuses(&["precision=f32", "laplace.initial=1e39"], &["too large for f32"]);
}

#[test]
fn impossible_sizes_are_refused() {
    for size in ["[0, 4]", "[-3, 4]", "[nan, 4]", "[3.5, 4]", "[]", "[1, 2, 3, 4]", "8", "[1e30, 4]"] {
        let job = PLATE.replace("[3, 4]", size);
        Folder::with_job(job).refuses(&[], &["job.toml:3: laplace.size: expected"]);
    }
    let plate = Folder::with_job(PLATE);
    plate.refuses(&["laplace.size=[4294967296,4294967296]"], &["EB of memory"]);
    plate.refuses(&["laplace.size=[1e6,1e6]"], &["laplace.size", "TB of memory is needed", "available"]);
    plate.refuses(&["laplace.size=[2.8e14,1,1]"], &["laplace.size", "is needed"]);

    let himeno = Folder::with_job("app = 'himeno'\n[himeno]\nsize = 'XXL'");
    himeno.refuses(&[], &["job.toml:3: himeno.size", "XS, S, M, L, XL"]);
    himeno.refuses(&["himeno.size=[2,8,8]"], &["at least 3"]);
    himeno.refuses(&["himeno.size=[1e4,1e4,1e4]"], &["himeno.size", "TB"]);
}

#[test]
fn a_boundary_names_every_edge_properly() {
    let folder = Folder::with_job(format!("{PLATE}[laplace.boundary]\ntop = 0\nbottom = 0\nleft = 0"));
    folder.refuses(&[], &["job.toml:4: laplace.boundary.right: missing"]);
    for (edge, phrase) in [
        ("right=periodic", "make `left` periodic"),
        ("right=insluated", "did you mean \"insulated\""),
        ("right={ramp=[1]}", "[from, to]"),
        ("right={ramp=[0,1],file='a.csv'}", "keep one"),
        ("right={}", "{ ramp = [from, to] }"),
        ("front=1", "a 2-D plate has no such edge"),
    ] {
        folder.refuses(&[&format!("laplace.boundary.{edge}")], &[phrase]);
    }
}

#[test]
fn the_table_of_another_app_and_a_later_command_are_refused_not_ignored() {
    let plate = Folder::with_job(PLATE);
    plate.refuses(&["app=himeno", "himeno.size=S"], &["job.toml:2: laplace"]);
}

#[test]
fn broken_toml_is_quoted_with_its_line() {
    plates_are_refused(&[
        ("method = jacobi", &["job.toml:4", "`method = jacobi`", "quoted"]),
        ("size = [3, 4]", &["job.toml:4", "keep only one"]),
        ("method = \u{201c}jacobi\u{201d}", &["job.toml:4", "straight quotes"]),
        ("tolerance = 0,01", &["job.toml:4", "0.5"]),
        (&format!("spacing = {}", "[".repeat(100_000)), &["job.toml", "not valid TOML"]),
        (&format!("{}a = 1", "a.".repeat(100_000)), &["job.toml", "not valid TOML"]),
    ]);
}

#[test]
fn missing_jobs_and_required_keys_are_named() {
    Folder::new().refuses(&[], &["job.toml: cannot read", "oxsolve new"]);
    Folder::with_job("").refuses(&[], &["job.toml: app: missing", "app = \"laplace\""]);
    Folder::with_job("ap = 'laplace'").refuses(&[], &["job.toml:1", "`app`"]);
    Folder::with_job("app = 'laplase'").refuses(&[], &["did you mean \"laplace\""]);
    Folder::with_job("app = 'laplace'").refuses(&[], &["[laplace]", "size"]);
    Folder::with_job("app = 'himeno'\n[himeno]").refuses(&[], &["job.toml:2: himeno.size: missing"]);
    Folder::with_job(vec![b' '; 2 << 20]).refuses(&[], &["too large for a job"]);
}

#[test]
fn a_bad_override_is_blamed_instead_of_a_line() {
    let folder = Folder::with_job(PLATE);
    for (setting, phrase) in [
        ("laplace.size=[0,4]", "at least 1"),
        ("laplace.size=[3,4", "not a TOML value"),
        ("laplace.size", "KEY=VALUE"),
        ("laplace..size=1", "a key such as"),
        ("tolerance=1", "belongs under [laplace]"),
        ("laplace.size.rows=1", "found a table"),
    ] {
        folder.refuses(&[setting], &[&format!("error: --set {setting}: "), phrase]);
    }
    folder.oxsolve(&["run", "job.toml", "--threads", "-2"]).is_refusal(&["--threads -2"]);
    folder.on("cdua", &[]).is_refusal(&["--backend cdua", "did you mean \"cuda\""]);
}

#[test]
fn asking_for_a_missing_gpu_is_refused() {
    let folder = Folder::with_job(format!("{PLATE}[run]\nbackend = 'CUDA'"));
    folder.oxsolve(&["run", "job.toml", "--json"]).is_refusal(&["job.toml:5: run.backend", "not available"]);
    folder.oxsolve(&["check", "job.toml"]).is_refusal(&["job.toml:5: run.backend"]);
    folder.oxsolve(&["run", "job.toml", "--backend", "cuda"]).is_refusal(&["--backend cuda"]);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    plates_are_refused(&[("\"a\\u001b[2J\\nb\" = 1", &["a\\u{1b}[2J\\nb"])]);
}
