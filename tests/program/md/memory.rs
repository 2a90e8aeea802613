//! The peak of a run's memory, and what `check` says of it.

use std::fs::File;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::Folder;

/// In MB, as `check` predicts it and as a run reaches it.
fn peaks(folder: &Folder) -> (f64, f64) {
    let checked = folder.check(&[]);
    let line = checked.exits(0).stdout.lines().find_map(|line| line.strip_prefix("memory")).unwrap();
    let predicted = line.trim().split_once(" MB").unwrap().0.parse().unwrap();

    let mut run = folder.command(&["run", "job.toml", "--json", "--backend=serial"]);
    let run = run.stdout(File::create(folder.path("summary.json")).unwrap()).stderr(Stdio::null());
    let (mut child, mut peak) = (run.spawn().unwrap(), 0.0);
    // The kernel's `ru_maxrss` would start from the size of this process, while `VmHWM` starts afresh with the program.
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = kilobytes.map_or(peak, |kilobytes| 1024e-6 * kilobytes.trim().parse::<f64>().unwrap());
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success() && peak > 0.0);
    (predicted, peak)
}

#[track_caller]
fn assert_foreseen((predicted, peak): (f64, f64)) {
    assert!((predicted - peak).abs() <= 0.25 * peak + 30.0, "{predicted} MB were predicted, and {peak} used");
}

#[test]
fn many_rows_take_little_memory() {
    let folder = Folder::with_job(
        "app = 'md'\n[md]\nlattice = { cells = 1, density = 0.02 }\nvelocities.temperature = 1
        cutoff = 2.5\ndt = 0.002\nsteps = 300000\nthermo_every = 1",
    );
    let (predicted, peak) = peaks(&folder);
    assert_foreseen((predicted, peak));
    // The numbers of the rows and of their copy in the summary are 67 MB.
    assert!(peak < 110.0, "{peak} MB");
    assert_eq!(folder.text("summary.json").matches("\"step\"").count(), 300_001);
}

#[test]
fn the_lists_of_a_droplet_are_foreseen() {
    let folder = Folder::with_job("app = 'md'\n[md]\ninput = 'a.xyz'\nbox = 1e4\ncutoff = 5\nsteps = 0");
    let rows = (0..64_000).map(|at| format!("A {} {} {}\n", at % 40, at / 40 % 40, at / 1600));
    folder.write("a.xyz", "64000\n\n".to_owned() + &rows.collect::<String>());
    assert_foreseen(peaks(&folder));
}
