//! Atom files and tables, of which each rank reads a share.

use crate::harness::{Folder, assert_close};
use crate::md::MIXTURE;

const FROM_FILE: &str = "app = 'md'\ncheckpoint.file = 'c.h5'\n[md]\ninput = 'end.data'\ndt = 0.005\nsteps = 5";

#[test]
fn a_run_from_a_file_resumes_on_any_ranks() {
    let folder = Folder::with_job(MIXTURE);
    folder.run(&[]).exits(0);
    folder.write("job.toml", FROM_FILE);
    for input in ["md.input=end.data", "md.input=run.extxyz"] {
        let job = [input, "md.replicate=[1,3,1]"];
        let alone = folder.run(&[&job[..], &["md.steps=15", "checkpoint.file=alone.h5"]].concat()).exits(0).json();
        folder.mpirun(2, &[&job[..], &["--fresh"]].concat()).exits(0);
        folder.mpirun(1, &[&job[..], &["--resume", "md.steps=10"]].concat()).exits(0);
        let shared = folder.mpirun(4, &[&job[..], &["--resume", "md.steps=15"]].concat()).exits(0).json();
        assert_eq!(shared["resumed_from"], 10);
        let energy =
            |summary: &serde_json::Value| summary["result"]["thermo"].as_array().unwrap().last().unwrap()["pe"].clone();
        assert_close(&energy(&shared), energy(&alone).as_f64().unwrap(), 1e-11);
    }
}

#[test]
fn faulty_atoms_get_the_message_of_one_process() {
    let folder = Folder::with_fixtures("app = 'md'\nmd = { steps = 0, cutoff = 2.5, input = '' }", "atom-forms");
    for name in ["bad-type.data", "duplicate-id.data", "overlap.extxyz", "truncated.extxyz", "absent.data"] {
        let input = format!("md.input={name}");
        let alone = folder.run(&[&input]).exits(2).stderr.lines().last().unwrap().to_owned();
        let shared = folder.mpirun(3, &[&input]);
        assert!(!shared.has_one_error(2, &[&alone]).stderr.contains("(rank"), "{}", shared.stderr);
    }
}

#[test]
fn a_table_gives_the_field_or_the_message_of_one_process() {
    let folder = Folder::with_job(
        "app = 'laplace'\noutput.file = 't.npy'\ncheckpoint.file = 'c.h5'\n[laplace]\nsize = [6, 5, 4]\nmethod = 'jacobi'
        tolerance = 0\nmax_iterations = 2\nsource = 'f.csv'",
    );
    let rows = (0..30).map(|row| format!("{row},5;1;-{row};2e-{row}\r\n{}", if row % 5 == 4 { "\r\n" } else { "" }));
    let table = "\u{feff}Heat\r\n".to_owned() + &rows.collect::<String>();
    folder.write("f.csv", &table);
    folder.run(&["laplace.max_iterations=4", "output.file=alone.npy", "checkpoint.file=alone.h5"]).exits(0);
    folder.run(&[]).exits(0);
    assert_eq!(folder.mpirun(4, &["--resume", "laplace.max_iterations=4"]).exits(0).json()["resumed_from"], 2);
    assert!(folder.read("t.npy") == folder.read("alone.npy"));

    folder.write("f.csv", table.replace("-27;", "x;"));
    folder.mpirun(4, &[]).has_one_error(2, &["f.csv", "line 34, column 3", "`x`"]);
}
