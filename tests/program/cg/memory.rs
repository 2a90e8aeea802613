//! The memory that a job is said to need, and jobs that lack it.

use std::process::Command;

use crate::harness::{Folder, Outcome, assert_has, binary};

/// Runs `job.toml` with so many megabytes of address space.
fn run_within(folder: &Folder, megabytes: usize) -> Outcome {
    // Now and then glibc reserves 64 MB of it for a thread's own arena.
    let script =
        format!("ulimit -v {}; MALLOC_ARENA_MAX=1 exec \"$0\" run job.toml --json --backend serial", megabytes << 10);
    Outcome::of(Command::new("sh").current_dir(folder.path("")).args(["-c", &script]).arg(binary()))
}

#[test]
fn a_large_table_is_read_or_refused_under_any_limit() {
    let folder = Folder::with_job("app = 'cg'\ncg = { matrix = { poisson = [3] }, rhs = 'b.csv' }");
    // Windows line endings and a legacy encoding each call for a pass over the text.
    folder.write("b.csv", [&b"# \xb5m"[..], &vec![b' '; 12 << 20], b"\r\n1\r\n0\r\n1\r\n"].concat());
    let least = (1..200).map(|step| 8 * step).find(|&megabytes| {
        let version = format!("ulimit -v {}; \"$0\" check absent.toml; test $? = 2", megabytes << 10);
        Command::new("sh").args(["-c", &version]).arg(binary()).output().unwrap().status.success()
    });
    let outcomes = [8, 16, 64].map(|more| run_within(&folder, least.unwrap() + more));
    assert_has(&outcomes[0].exits(2).stderr, &["b.csv", "memory", "available"]);
    assert!([0, 2].contains(&outcomes[1].exit), "{:?}", outcomes[1]);
    outcomes[2].exits(0);
}

#[test]
fn check_predicts_the_peak() {
    const ROWS: usize = 200_000;
    let folder = Folder::new();
    folder.write("b.npy", crate::npy::file(1, "|i1", false, &format!("({ROWS}, 40)"), &vec![0; 40 * ROWS]));
    for keys in ["matrix.poisson = [100, 100, 100]\nmethod = 'bicgstab'", "matrix.poisson = [400, 500]\nrhs = 'b.npy'"]
    {
        folder.write("job.toml", format!("app = 'cg'\n[cg]\ntolerance = 0\nmax_iterations = 1\n{keys}"));
        let said = folder.check(&[]).exits(0).stdout.clone();
        let (_, rest) = said.split_once("memory").unwrap();
        let predicted: f64 = rest.split_once("MB").unwrap().0.trim().parse().unwrap();
        let peak = peak_bytes(folder.command(&["run", "job.toml", "--backend", "cpu"])) / 1e6;
        assert!((predicted - peak).abs() <= 0.25 * peak + 30.0, "{predicted} MB against {peak}: {keys}");
    }
}

#[allow(clippy::zombie_processes, reason = "`wait4` reaps the child")]
fn peak_bytes(mut command: Command) -> f64 {
    let child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    // SAFETY: a `rusage` is plain integers, and both pointers are to live values of the right types.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0);
    1024.0 * usage.ru_maxrss as f64
}
