//! Both multigrids on ranks, and across checkpoints.

use crate::harness::{Folder, backends};
use crate::npy;

const BLOCK: &str = "app = 'laplace'\noutput.file = 't.npy'\ncheckpoint.file = 'c.h5'\n\
    [laplace]\nsize = [12, 13, 14]\nmethod = 'multigrid'\ntolerance = 1e-11\n\
    region = [{ sphere = { center = [5, 6, 7], radius = 4 }, conductivity = 50, power = 9 },\n\
              { box = { from = [9, 0, 0], to = [12, 5, 5] }, fluid = { h = 2, ambient = 7 } }]\n";

fn assert_near(found: &[u8], expected: &[u8]) {
    let [found, expected] = [found, expected].map(npy::values);
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-7));
}

#[test]
fn a_resumed_run_has_the_bits_of_an_unbroken_one() {
    let best = format!("run.backend={}", backends().last().unwrap());
    let flat = "app = 'laplace'\noutput.file = 't.npy'\ncheckpoint.file = 'c.h5'\n\
                laplace = { size = [50, 41], method = 'multigrid', tolerance = 1e-11 }";
    let sparse = "app = 'cg'\noutput.file = 't.npy'\ncheckpoint.file = 'c.h5'\n\
                  cg = { matrix = { poisson = [20, 20, 20] }, preconditioner = 'amg', tolerance = 1e-11 }";
    for (job, limit) in
        [(BLOCK, "laplace.max_iterations=3"), (flat, "laplace.max_iterations=3"), (sparse, "cg.max_iterations=3")]
    {
        let folder = Folder::with_job(job);
        let (iterations, whole) =
            (folder.mpirun(3, &[&best]).exits(0).json()["iterations"].take(), folder.read("t.npy"));
        folder.mpirun(3, &[&best, limit]).exits(3);
        let paused = folder.read("c.h5");
        assert_eq!(folder.mpirun(3, &[&best, "--resume"]).exits(0).json()["iterations"], iterations);
        assert!(folder.read("t.npy") == whole);
        folder.write("c.h5", paused);
        assert_eq!(folder.mpirun(2, &["--resume"]).exits(0).json()["resumed_from"], 3);
        assert_near(&folder.read("t.npy"), &whole);
    }
}

#[test]
fn a_checkpoint_of_format_1_resumes_unless_a_region_differs() {
    let folder = Folder::with_job(BLOCK);
    folder.run(&["output.history=h.csv"]).exits(0);
    let whole = folder.read("t.npy");
    folder.write("c.h5", include_bytes!("../../fixtures/checkpoint-1-multigrid.h5"));
    let moved = "laplace.region=[{sphere={center=[5,6,7],radius=3},conductivity=50,power=9}]";
    folder.mpirun(1, &["--resume", moved]).has_one_error(2, &["laplace.region"]);
    let summary = folder.mpirun(1, &["--resume"]).exits(0).json();
    assert_eq!(summary["resumed_from"], 3);
    assert_near(&folder.read("t.npy"), &whole);
}

#[test]
fn the_job_in_a_result_gives_it_again() {
    let folder = Folder::with_job(crate::heat::WALL);
    folder.write("m.csv", "1,1,0,0,0,0,0,0,0,0\n".repeat(3));
    let settings = [
        "output.file=t.h5",
        "laplace.conductivity=3",
        "laplace.boundary.top={h=2,ambient=5}",
        "laplace.region=[{mask='m.csv',fixed=1},{sphere={center=[0,1],radius=0.2},fluid={h=1,ambient=2}}]",
    ];
    let first = folder.run(&settings).exits(0).json();
    let job = folder.python("print(h5py.File('t.h5', 'r').attrs['job'])");
    assert_eq!(Folder::with_job(job).run(&[]).exits(0).json()["result"], first["result"]);
}
