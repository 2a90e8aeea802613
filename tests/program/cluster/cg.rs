//! Sparse systems on ranks, in HDF5, and across checkpoints.

use std::time::Duration;

use crate::cg::{BAD_FORMS, Case, JACOBI_CG, K, by_jacobi_cg, hard_systems_end_honestly};
use crate::harness::{Folder, Outcome, assert_has, backends};
use crate::npy;
use crate::running::{Running, send};

const ROWS: usize = 9 * 10 * 11;

/// Three right-hand sides of about 50 iterations each.
fn three_columns() -> Folder {
    let folder = Folder::with_job(by_jacobi_cg(
        "app = 'cg'\ncg.matrix = { poisson = [9, 10, 11] }\ncg.rhs = 'b.npy'\ncg.tolerance = 1e-10\n\
         output = { file = 'x.npy', history = 'h.csv' }\ncheckpoint.file = 'c.h5'\n",
    ));
    let mut random = fastrand::Rng::with_seed(1);
    folder.write("b.npy", npy::of(&format!("({ROWS}, 3)"), (0..3 * ROWS).map(|_| random.f64())));
    folder
}

fn outputs(folder: &Folder) -> [Vec<u8>; 2] {
    ["x.npy", "h.csv"].map(|name| folder.read(name))
}

fn assert_near(found: &[u8], expected: &[u8]) {
    let [found, expected] = [found, expected].map(npy::values);
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-7));
}

/// The best backend that this machine has, as a setting.
fn best() -> String {
    format!("run.backend={}", backends().last().unwrap())
}

#[test]
fn hard_systems_and_bad_files_end_alike_on_more_ranks_than_rows() {
    let (folder, best) = (Folder::with_forms(K), best());
    hard_systems_end_honestly(&folder, &|settings| folder.mpirun(4, &[&[&*best], settings].concat()));
    let unfit = [("cg-missing-diagonal.mtx", &["row 2"][..]), ("cg-unsymmetric.mtx", &["not symmetric"])];
    for (ranks, (file, phrases)) in (2..=4).cycle().zip(BAD_FORMS[..2].iter().chain(&BAD_FORMS[9..]).chain(&unfit)) {
        folder
            .mpirun(ranks, &[&format!("cg.matrix={file}"), JACOBI_CG[0], JACOBI_CG[1]])
            .has_one_error(2, &[&[*file], *phrases].concat());
    }
}

#[test]
fn a_real_matrix_takes_the_same_iterations_on_any_ranks() {
    let Some(file) = oxsolve_testkit::public_data("matrices/bcsstk14.mtx.gz") else { return };
    let folder = Folder::with_job(by_jacobi_cg(&format!(
        "app = 'cg'\ncg.criterion = 'residual'\ncg.matrix = {:?}\n",
        file.canonicalize().unwrap()
    )));
    for ranks in 2..=4 {
        let summary = folder.mpirun(ranks, &[&best()]).exits(0).json();
        assert!(summary["iterations"].as_u64().unwrap().abs_diff(297) <= 6, "{summary}");
        assert_eq!(summary["result"]["nonzeros"], 63454);
    }
    assert_has(&folder.mpirun(2, &["--profile"]).exits(0).stderr, &["Over 2 ranks", "pack_ghosts", "reduce"]);
}

#[test]
fn scaled_rows_and_a_settled_x_are_judged_alike_on_ranks() {
    for (name, ranks) in [("penalty", 3), ("darcy-identity-rows", 2), ("beam-unreachable-tolerance", 2)] {
        let case = Case::new(name);
        case.is_solved_by(&case.0.mpirun(ranks, &[&best()]));
    }
}

#[test]
fn a_verdict_stands_only_for_its_own_criterion() {
    let (case, saved) = (Case::new("penalty"), "checkpoint.file=c.h5");
    case.0.run(&[saved, "cg.criterion=residual", JACOBI_CG[0], JACOBI_CG[1]]).exits(0);
    assert!(case.error() > 0.5);
    assert_eq!(case.is_solved_by(&case.0.mpirun(1, &[saved, "--resume"]))["resumed_from"], 1);

    // This one, of format 1, was called converged by the plain residual.
    std::fs::copy("tests/fixtures/checkpoint-1-penalty.h5", case.0.path("c.h5")).unwrap();
    assert_eq!(case.is_solved_by(&case.0.mpirun(1, &[saved, "--resume"]))["resumed_from"], 1);

    let case = Case::new("beam-unreachable-tolerance");
    let first = case.is_solved_by(&case.0.run(&[saved]));
    let again = case.is_solved_by(&case.0.mpirun(1, &[saved, "--resume"]));
    assert_eq!((&again["iterations"], &again["reason"]), (&first["iterations"], &first["reason"]));
    case.0.mpirun(1, &[saved, "--resume", "cg.tolerance=1e-8"]).exits(3);
}

#[test]
fn hdf5_holds_the_vectors_of_a_system() {
    let folder = Folder::with_forms(&by_jacobi_cg(&format!("cg.tolerance = 1e-8\n{K}")));
    folder.python("h5py.File('in.h5', 'w').update({'loads': [[2, 4], [3, -1], [14, 0]], 'time': [1, 2]})");
    folder.mpirun(2, &[&best(), "cg.rhs=in.h5", "output.file=x.h5"]).exits(0);
    let job = folder.python(
        "f = h5py.File('x.h5', 'r')\nassert np.allclose(f['solution'], [[1, 1], [2, 0], [3, 0]], atol=1e-12)\n\
         assert len(f['history/relative_residual']) == f.attrs['iterations'] == 6\nprint(f.attrs['job'])",
    );
    assert!(!folder.path("x.xdmf").exists());
    let initial = format!("cg.initial={}", folder.path("x.h5").display());
    assert_eq!(Folder::with_job(job).run(&[&initial]).exits(0).json()["iterations"], 0);
    folder.python(
        "f = h5py.File('x.h5', 'r')\nassert f['solution'].shape == (3, 2) and len(f['history/iteration']) == 0",
    );
}

#[test]
fn a_raised_limit_goes_on_as_if_there_had_been_none() {
    for backend in backends() {
        for method in ["cg", "minres", "bicgstab", "gmres"] {
            let (folder, method) = (three_columns(), format!("cg.method={method}"));
            folder.write("job.toml", folder.text("job.toml").replace("cg.rhs = 'b.npy'", ""));
            let run = |more: &[&str]| {
                let arguments = ["run", "job.toml", "--json", "--backend", backend, "--set", &method];
                Outcome::of(folder.command_with_gpu(&arguments).args(more))
            };
            let expected = (run(&[]).exits(0).json()["result"].clone(), outputs(&folder));
            run(&["--set", "cg.max_iterations=11"]).exits(3);
            let resumed = run(&["--resume", "--set", "checkpoint.every=7"]).exits(0).json();
            assert_eq!(resumed["resumed_from"], 11);
            assert!((resumed["result"].clone(), outputs(&folder)) == expected, "{method} on {backend}");
            assert!((run(&["--resume"]).exits(0).json()["result"].clone(), outputs(&folder)) == expected);
        }
    }
}

#[test]
fn interrupted_runs_on_changing_ranks_keep_their_finished_columns() {
    let (folder, best) = (three_columns(), best());
    let unbroken = folder.run(&[]).exits(0).json()["iterations"].as_u64().unwrap();
    let expected = folder.read("x.npy");
    std::fs::remove_file(folder.path("c.h5")).unwrap();
    // With no time left, each start does one batch, which here is the rest of a column or of the limit.
    let start = |ranks: usize, limit: &str| {
        let mut command = folder.job_on(ranks, &["--resume", &best, limit]);
        Outcome::of(command.env("SLURM_JOB_END_TIME", "1"))
    };
    let mut columns = vec![];
    for (ranks, limit, exit) in [(3, 20, 75), (1, 999, 75), (4, 999, 75), (2, 999, 0)] {
        let summary = start(ranks, &format!("cg.max_iterations={limit}")).exits(exit).json();
        let finished =
            summary["result"]["columns"].as_array().unwrap().iter().filter(|column| column["status"] == "converged");
        let finished: Vec<_> = finished.cloned().collect();
        assert!(finished.starts_with(&columns) && finished.len() <= columns.len() + 1, "{summary}");
        columns = finished;
        assert!(exit != 0 || summary["iterations"].as_u64().unwrap().abs_diff(unbroken) <= 1, "{summary}");
    }
    assert_near(&folder.read("x.npy"), &expected);

    let tighter = folder.mpirun(2, &["--resume", "cg.tolerance=1e-13"]).exits(0).json();
    assert!(tighter["result"]["relative_residual"].as_f64().unwrap() <= 1e-13);
    assert!(tighter["iterations"].as_u64().unwrap() < 3 * unbroken / 2);
    folder.mpirun(2, &["--resume", "cg.method=gmres"]).has_one_error(2, &["another problem", "cg.method"]);
    folder.mpirun(1, &["--resume", "cg.max_iterations=60"]).has_one_error(2, &["limit", "raised"]);
}

#[test]
fn a_stagnated_column_is_taken_up_again_only_for_another_tolerance() {
    let folder = three_columns();
    let count =
        |tolerance: &str| folder.mpirun(1, &["--resume", tolerance]).exits(3).json()["iterations"].as_u64().unwrap();
    let first = count("cg.tolerance=1e-19");
    assert!(count("cg.tolerance=1e-19") == first && count("cg.tolerance=1e-18") > first);
}

#[test]
fn kills_lose_nothing() {
    let (folder, mut random) = (three_columns(), fastrand::Rng::with_seed(5));
    folder.mpirun(2, &[]).exits(0);
    let expected = outputs(&folder);
    std::fs::remove_file(folder.path("c.h5")).unwrap();
    for _ in 0..5 {
        let mut running = Running::start(&mut folder.job_on(2, &["--resume", "checkpoint.every=1"]));
        running.await_line("2 ranks");
        std::thread::sleep(Duration::from_millis(random.u64(..60)));
        running.ranks().into_iter().for_each(|rank| send(rank, libc::SIGKILL));
        running.finish();
    }
    assert!(folder.mpirun(2, &["--resume"]).exits(0).json()["resumed_from"].is_u64());
    assert!(outputs(&folder) == expected);
}

#[test]
fn a_checkpoint_knows_its_matrix_by_the_values() {
    let folder = Folder::with_forms(&by_jacobi_cg(&format!("{K}cg.tolerance = 1e-8\ncheckpoint.file = 'c.h5'\n")));
    folder.run(&["cg.max_iterations=1"]).exits(3);
    folder
        .mpirun(2, &["--resume", "cg.matrix=cg-negative-definite.mtx"])
        .has_one_error(2, &["another problem", "cg.matrix"]);
    assert_eq!(folder.mpirun(2, &["--resume", "cg.matrix=upper-triangle.mtx"]).exits(0).json()["iterations"], 3);
    folder.has_solution(&[1.0; 3]);
}

/// Each was stopped after one iteration of its first column. A solve that began again from `x` would take one more.
#[test]
fn checkpoints_of_format_1_resume() {
    let cases =
        [("cg", ""), ("cg", "cg.method = 'cg'"), ("bicgstab", ""), ("gmres", "cg.method = 'gmres'\ncg.restart = 4")];
    for (method, keys) in cases {
        let folder = Folder::with_forms(&format!(
            "{K}cg.rhs = 'b.txt'\ncg.tolerance = 1e-8\n{keys}\ncheckpoint.file = 'c.h5'\n"
        ));
        folder.write("b.txt", "2 4\n3 -1\n14 0\n");
        std::fs::copy(format!("tests/fixtures/checkpoint-1-{method}.h5"), folder.path("c.h5")).unwrap();
        let summary = folder.mpirun(1, &["--resume"]).exits(0).json();
        assert_eq!((&summary["resumed_from"], &summary["iterations"]), (&1.into(), &6.into()), "{method}");
        assert_eq!(
            (&summary["result"]["method"], &summary["result"]["preconditioner"]),
            (&method.into(), &"jacobi".into())
        );
        folder.has_solution(&[1.0, 1.0, 2.0, 0.0, 3.0, 0.0]);
    }
}
