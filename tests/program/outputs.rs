//! Outputs are checked before solving and never damage what is already there.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::harness::{Folder, Outcome, PLATE, assert_has, binary};
use crate::npy;

#[test]
fn nothing_is_written_unless_named() {
    let folder = Folder::with_job(PLATE);
    folder.run(&[]).exits(0);
    folder.check(&["output.file=t.npy", "output.history=h.csv"]).exits(0);
    assert_eq!(folder.names(), ["job.toml"]);
    folder.run(&["output.file=t.npy", "output.history=h.csv", "output.image=t.png"]).exits(0);
    assert_eq!(folder.names(), ["h.csv", "job.toml", "t.npy", "t.png"]);
}

#[test]
fn unwritable_outputs_are_refused_before_solving() {
    let folder = Folder::with_job(format!("{PLATE}[output]\nfile = 'old.csv'"));
    folder.write("old.csv", "old");
    folder.write("locked.png", "locked");
    folder.write("f.csv", "1,2,3,4\n".repeat(3));
    fs::set_permissions(folder.path("locked.png"), Permissions::from_mode(0o444)).unwrap();
    fs::create_dir(folder.path("folder.png")).unwrap();
    symlink("job.toml", folder.path("job.csv")).unwrap();
    symlink("old.csv", folder.path("alias.csv")).unwrap();
    symlink("loop.png", folder.path("loop.png")).unwrap();
    for (setting, phrase) in [
        ("output.image=none/t.png", "the folder none does not exist"),
        ("output.image=old.csv/t.png", "cannot be written"),
        ("output.image=folder.png", "is a directory"),
        ("output.image=new.png/", "is a directory"),
        ("output.image=locked.png", "read-only"),
        ("output.image=loop.png", "loop"),
        ("output.image=t.jpg", "end the name with .png"),
        ("output.file=t.dat", ".npy, .csv or .h5"),
        ("output.history=folder.png/../old.csv", "output.file"),
        ("output.history=alias.csv", "output.file"),
        ("output.history=job.csv", "the job itself"),
        (&format!("output.image={}.png", "x".repeat(300)), "cannot be written"),
    ] {
        folder.refuses(&[setting], &["--set output.", phrase]);
    }
    folder.refuses(&["laplace.initial=f.csv", "output.history=f.csv"], &["laplace.initial"]);
    let source = ["laplace.method=jacobi", "laplace.source=f.csv", "output.file=f.csv"];
    folder.refuses(&source, &["output.file", "laplace.source"]);
    assert_eq!(folder.text("old.csv"), "old");
}

#[test]
fn links_are_followed_and_modes_are_kept() {
    let folder = Folder::with_job(PLATE);
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    fs::create_dir(folder.path("scratch")).unwrap();
    symlink("scratch/real.npy", folder.path("t.npy")).unwrap();
    folder.write("h.csv", "old");
    fs::set_permissions(folder.path("h.csv"), Permissions::from_mode(0o640)).unwrap();

    folder.run(&["output.file=t.npy", "output.history=h.csv"]).exits(0);
    assert!(folder.path("t.npy").is_symlink());
    assert_eq!(npy::values(&folder.read("scratch/real.npy")).len(), 12);
    assert_eq!(mode("scratch/real.npy"), mode("job.toml"));
    assert_eq!(mode("h.csv"), 0o640);
    assert!(folder.text("h.csv").starts_with("iteration"));
}

#[test]
fn a_write_error_exits_1_and_keeps_the_old_file() {
    let folder = Folder::with_job(
        "app = 'laplace'\nlaplace = { size = [100, 100], tolerance = 0, max_iterations = 3 }\n\
         output = { file = 't.npy', history = 'h.csv' }",
    );
    folder.write("t.npy", "old");
    // A limit on file size stands in for a disk that fills up.
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" run job.toml --json --backend cpu";
    let mut shell = Command::new("sh");
    let outcome = Outcome::of(shell.args(["-c", script]).arg(binary()).current_dir(folder.path("")));
    assert_eq!(outcome.exits(1).json()["status"], "failed");
    assert_has(&outcome.stderr, &["output.file", "t.npy"]);
    assert_eq!(folder.text("t.npy"), "old");
    assert_eq!(folder.names(), ["h.csv", "job.toml", "t.npy"]);
}
