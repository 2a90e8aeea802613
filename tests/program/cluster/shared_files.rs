//! Files so large that every rank writes a part.

use std::time::{Duration, Instant};

use crate::harness::{Folder, Outcome, binary};
use crate::running::{Running, send};

/// Its field is three pieces of 4 MB.
const PLATE: &str = "app = 'laplace'
[laplace]
size = [1250, 1201]
method = 'jacobi'
tolerance = 1e-9
max_iterations = 3
[output]
file = 't.npy'
[checkpoint]
file = 'c.h5'
";

fn plate() -> Folder {
    let folder = Folder::with_job(PLATE.replace("[output]", "initial = 'start.npy'\n[output]"));
    folder.python("np.save('start.npy', np.random.default_rng(1).random((1250, 1201)))");
    folder
}

#[test]
fn ranks_write_the_bytes_that_one_would() {
    let (alone, shared) = (plate(), plate());
    for file in ["output.file=t.npy", "output.file=t.h5"] {
        alone.mpirun(1, &["--fresh", file, "output.image=t.png"]).exits(3);
        shared.mpirun(4, &["--fresh", file, "output.image=t.png"]).exits(3);
    }
    assert!(["t.npy", "t.png"].iter().all(|name| alone.read(name) == shared.read(name)));
    let script = "t = np.load('t.npy')\nprint([bool((h5py.File(name)['temperature'][:] == t).all()) for name in ['t.h5', 'c.h5']])";
    assert_eq!(shared.python(script).trim(), "[True, True]");
    assert_eq!(shared.mpirun(3, &["laplace.max_iterations=4"]).exits(3).json()["resumed_from"], 3);
}

#[test]
fn ranks_write_the_atoms_of_a_checkpoint_by_rising_id() {
    let melt = "lattice = { cells = 33, density = 0.8442 }\nvelocities = { temperature = 1 }\ncutoff = 1.3\ndt = 0.005\nsteps = 1";
    let folder = Folder::with_job(format!("app = 'md'\n[md]\n{melt}\n[checkpoint]\nfile = 'c.h5'"));
    folder.mpirun(3, &[]).exits(0);
    let script = "print((h5py.File('c.h5')['atoms'][:, 0] == np.arange(1, 4 * 33**3 + 1)).all())";
    assert_eq!(folder.python(script).trim(), "True");
    assert_eq!(folder.mpirun(2, &["--resume", "md.steps=2"]).exits(0).json()["resumed_from"], 1);
}

/// Each try either kills a rank while a checkpoint is being written, or lets one rank's write fail.
#[test]
fn a_rank_that_dies_or_cannot_write_loses_no_checkpoint() {
    let (folder, mut random) = (plate(), fastrand::Rng::with_seed(7));
    let saved = || folder.python("print(h5py.File('c.h5').attrs['iterations'])").trim().parse::<u64>().unwrap();
    let is_writing = || {
        folder
            .names()
            .iter()
            .any(|name| name.ends_with(".tmp") && folder.path(name).metadata().is_ok_and(|it| it.len() > 1))
    };
    let endless = ["--resume", "laplace.max_iterations=1000000", "checkpoint.every=1"];
    folder.mpirun(3, &[]).exits(3);
    for _ in 0..10 {
        // The last rank's part starts beyond 8 MB, and MPI's own files are smaller.
        let script = format!("ulimit -f {}; exec \"$0\" \"$@\"", random.u32(17_000..23_000));
        let (before, mut command) = (folder.read("c.h5"), folder.job_on(2, &endless));
        let options: Vec<_> = command.get_args().skip_while(|&word| word != "run").map(ToOwned::to_owned).collect();
        let outcome = Outcome::of(command.args([":", "-n", "1", "sh", "-c", &script]).arg(binary()).args(options));
        outcome.has_one_error(1, &["too large", "on rank 2", "is kept"]);
        assert!(folder.read("c.h5") == before && !is_writing());

        let mut running = Running::start(&mut folder.job_on(3, &endless));
        running.await_line("3 ranks");
        let (ranks, start) = (running.ranks(), Instant::now());
        while !is_writing() {
            assert!(start.elapsed() < Duration::from_secs(300), "no checkpoint was begun");
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        send(ranks[random.usize(..3)], libc::SIGKILL);
        assert!(![0, 75].contains(&running.finish().exit));
    }
    let (reached, unbroken) = (saved(), plate());
    let limit = format!("laplace.max_iterations={}", reached + 1);
    assert_eq!(folder.mpirun(2, &["--resume", &limit]).exits(3).json()["resumed_from"], reached);
    unbroken.run(&[&limit]).exits(3);
    assert!(folder.read("t.npy") == unbroken.read("t.npy"));
}
