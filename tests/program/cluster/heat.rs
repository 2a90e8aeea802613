//! Heat in time and on graded grids: ranks, checkpoints and HDF5 results.

use crate::harness::{Folder, assert_close};
use crate::heat_in_time::HEATED;
use crate::heat_problems::standard;

#[test]
fn a_run_in_time_resumes_bit_for_bit_and_goes_on_to_a_later_end() {
    let folder = Folder::with_job(HEATED);
    let job = ["checkpoint.file=c.h5", "laplace.time={end=2,series='m.pvd',every=0.5}"];
    let files = || ["t.npy", "h.csv"].map(|name| folder.read(name));
    let (whole, unbroken) = (folder.mpirun(2, &job).exits(0).json()["result"].take(), files());
    folder.mpirun(2, &[job[0], job[1], "laplace.max_iterations=40"]).exits(3);
    let resumed = folder.mpirun(2, &job).exits(0).json();
    assert!(resumed["resumed_from"] == 40 && resumed["result"] == whole && files() == unbroken);
    assert!(folder.read("m.frames/00004.vtr") == folder.read("m.1.frames/00004.vtr"));

    let later = folder.mpirun(3, &[job[0], job[1], "laplace.time.end=3", "--resume"]).exits(0).json();
    assert_close(&later["result"]["energy"]["stored"], 33.0, 1e-12);
    assert_eq!(folder.text("m.pvd").matches("m.1.frames/").count(), 7);
    folder.mpirun(1, &[job[0], job[1], "--resume"]).has_one_error(2, &["past this job's end"]);
}

#[test]
fn a_graded_result_has_its_planes_and_its_job_gives_it_again() {
    let folder = Folder::with_job(HEATED);
    let first = folder.run(&["output.file=t.h5"]).exits(0).json();
    let script =
        "f = h5py.File('t.h5'); print(f['planes/0'][:].tolist(), f['history/time'][-1], f['history/probes'].shape)";
    assert_eq!(folder.python(script), "[0.0, 0.25, 0.5, 1.0] 2.0 (8, 1)\n");
    assert!(folder.text("t.xdmf").contains(">0.25 1.0 1.75 2.5<"));
    let job = folder.python("print(h5py.File('t.h5', 'r').attrs['job'])");
    assert_eq!(Folder::with_job(job).run(&[]).exits(0).json()["result"], first["result"]);
}

#[test]
fn ranks_find_the_same_capacitances_and_the_same_bar() {
    let coarse = ["laplace.grid.min_spacing=0.05", "laplace.grid.max_spacing=0.3", "checkpoint.file=c.h5"];
    let (wires, bar) = (standard("three-wires"), standard("nafems-t2"));
    let [alone, shared] =
        [1, 4].map(|ranks| wires.mpirun(ranks, &coarse).exits(0).json()["result"]["capacitance"].take());
    (0..9).for_each(|at| assert_close(&shared[at / 3][at % 3], alone[at % 3][at / 3].as_f64().unwrap(), 1e-5));
    let again = wires.mpirun(2, &[&coarse[..], &["--resume"]].concat()).exits(0).json();
    assert_close(&again["result"]["capacitance"][1][1], alone[1][1].as_f64().unwrap(), 1e-6);
    assert_close(
        &bar.mpirun(3, &["laplace.flux_file=q.npy"]).exits(0).json()["result"]["probes"]["end"],
        927.004,
        1e-6,
    );
    assert!(crate::npy::values(&bar.read("q.npy")).iter().all(|flux| (flux - 40585.8).abs() < 0.1));
}
