//! Jobs that leave the method and the preconditioner to the program.

use super::K;
use super::scaling::Case;
use crate::harness::{Folder, assert_has, backends};
use crate::npy;

#[test]
fn systems_that_defeat_plain_cg_are_solved_and_the_choice_is_explained() {
    for name in ["identity-rows", "saddle", "unused-node", "unsymmetric-behind-penalty", "beam-unreachable-tolerance"] {
        let case = Case::new(name);
        for backend in backends() {
            let settings = ["cg.method=auto", "cg.preconditioner=auto"];
            let result = &case.is_solved_by(&case.0.on(backend, &settings))["result"];
            // The expected values have 12 digits.
            assert!(case.error() <= 1e-11 + 100.0 * result["error_estimate"].as_f64().unwrap(), "{result}");
            assert_has(result["choice"].as_str().unwrap(), &["direct, since", "small enough"]);
        }
    }
}

#[test]
fn a_nearly_balanced_neumann_system_says_that_x_is_a_least_squares_solution() {
    let case = Case::new("neumann-slightly-off");
    for with in ["cg.preconditioner=amg", "cg.preconditioner=auto"] {
        let summary = case.0.run(&[with]).exits(0).json();
        assert_has(&summary["warnings"].to_string(), &["singular", "least-squares"]);
        assert!(case.error() < 1e-7, "{summary}");
    }
}

#[test]
fn a_list_of_matrices_gives_a_column_for_each() {
    let folder =
        Folder::with_job("app = 'cg'\ncg = { matrix = ['a.mtx', 'b.mtx'], rhs = 'b.npy' }\noutput.file = 'x.npy'");
    let matrix = |entries: &str| format!("%%MatrixMarket matrix coordinate real general\n2 2 3\n{entries}");
    folder.write("a.mtx", matrix("1 1 2\n1 2 1\n2 2 4\n"));
    folder.write("b.mtx", matrix("1 1 1\n1 2 -1\n2 2 8\n"));
    folder.write("b.npy", npy::of("(2,)", [4.0, 8.0]));
    for backend in backends() {
        folder.on(backend, &[]).exits(0);
        folder.has_solution(&[1.0, 5.0, 2.0, 1.0]);
    }
    folder.write("b.mtx", matrix("1 1 1\n2 1 -1\n2 2 8\n"));
    folder.refuses(&[], &["b.mtx", "entries are not where"]);
    folder.write("b.mtx", matrix("1 1 1\n2 2 8\n").replace("2 2 3", "2 2 2"));
    folder.refuses(&[], &["b.mtx", "it has 2 entries", "zeros stored"]);
}

#[cfg(feature = "hdf5")]
#[test]
fn columns_that_share_a_large_matrix_end_as_if_solved_in_turn() {
    let job = "app = 'cg'\ncg = { matrix = 'a.mtx', rhs = 'b.npy' }\n\
               output = { file = 'x.npy', history = 'h.csv' }";
    let (folder, mut random) = (Folder::with_job(job), fastrand::Rng::with_seed(1));
    let (rows, banner) = (20_000, "%%MatrixMarket matrix coordinate real symmetric");
    let band = (1..=rows)
        .flat_map(|i| (i..=rows.min(i + 55)).map(move |j| format!("{j} {i} {}\n", if i == j { 300 } else { -1 })));
    let entries = Vec::from_iter(band);
    folder.write("a.mtx", format!("{banner}\n{rows} {rows} {}\n{}", entries.len(), entries.concat()));
    folder.write("b.npy", npy::of("(20000, 5)", (0..5 * rows).map(|_| random.f64())));
    let files = |settings: &[&str]| {
        folder.run(settings).exits(0);
        [folder.read("x.npy"), folder.read("h.csv")]
    };
    // A pause that is due within a column's limit keeps it from looking ahead.
    assert!(files(&[]) == files(&["checkpoint.file=c.h5", "checkpoint.every=1000"]));
}

#[test]
fn a_key_without_effect_is_refused() {
    let folder = Folder::with_forms(K);
    folder.write("nodes.csv", "0\n1\n2\n");
    for (settings, phrases) in [
        (["cg.method=cg", "cg.restart=9"], ["cg.restart", "use gmres"]),
        (["cg.method=cg", "cg.degree=5"], ["cg.degree", "use chebyshev"]),
        (["cg.method=direct", "cg.preconditioner=amg"], ["cg.preconditioner", "an iterative method"]),
        (["cg.preconditioner=ilu", "cg.block_size=3"], ["cg.block_size", "use amg"]),
        (["cg.near_nullspace=nodes.csv", "cg.coordinates=nodes.csv"], ["cg.coordinates", "beside near_nullspace"]),
    ] {
        folder.refuses(&settings, &phrases);
    }
}

/// The matrix of a grid of 30 x 30, with -1 for each neighbour.
#[cfg(feature = "hdf5")]
fn grid(diagonal: impl Fn(usize) -> f64) -> String {
    let side = 30;
    let neighbours = (2..=side * side)
        .flat_map(|i| [(i % side != 1).then_some(i - 1), (i > side).then(|| i - side)].map(|j| Some((i, j?))));
    let mut entries: Vec<_> = neighbours.flatten().map(|(i, j)| format!("{i} {j} -1\n")).collect();
    entries.extend((1..=side * side).map(|i| format!("{i} {i} {}\n", diagonal(i))));
    let size = format!("{0} {0} {1}", side * side, entries.len());
    format!("%%MatrixMarket matrix coordinate real symmetric\n{size}\n{}", entries.concat())
}

#[cfg(feature = "hdf5")]
#[test]
fn a_job_that_leaves_the_choice_open_takes_up_any_checkpoint() {
    for named in [["cg.method=gmres", "cg.preconditioner=chebyshev"], ["cg.method=cg", "cg.preconditioner=amg"]] {
        let folder = Folder::with_job("app = 'cg'\ncg.matrix.poisson = [30, 30]\ncheckpoint.file = 'c.h5'");
        folder.run(&[named[0], named[1], "cg.max_iterations=3"]).exits(3);
        let resumed = folder.run(&[]).exits(0).json();
        assert!(resumed["resumed_from"] == 3 && named[0].ends_with(resumed["result"]["method"].as_str().unwrap()));
        assert_has(resumed["result"]["choice"].as_str().unwrap(), &["the checkpoint was written with it"]);
    }
}

#[cfg(feature = "hdf5")]
#[test]
fn a_list_resumes_with_the_preconditioner_that_it_had() {
    let job =
        "app = 'cg'\ncg = { matrix = ['a.mtx', 'b.mtx', 'c.mtx'], preconditioner = 'amg' }\noutput.file = 'x.npy'";
    let folder = Folder::with_job(job);
    // The first is of another class, so the second is set up anew. The third keeps its transfers, and takes longest.
    for (name, shift, step) in [("a.mtx", 9.0, 0.0), ("b.mtx", 4.0, 0.1), ("c.mtx", 3.99, 0.0)] {
        folder.write(name, grid(|row| shift + step * (row % 5) as f64));
    }
    let (whole, x) = (folder.run(&[]).exits(0).json(), folder.read("x.npy"));
    let limit = whole["result"]["columns"][2]["iterations"].as_u64().unwrap() - 1;
    let paused = folder.run(&["checkpoint.file=c.h5", &format!("cg.max_iterations={limit}")]).exits(3).json();
    assert_eq!(paused["iterations"], whole["iterations"].as_u64().unwrap() - 1);
    let resumed = folder.run(&["checkpoint.file=c.h5"]).exits(0).json();
    assert!(resumed["resumed_from"] == paused["iterations"] && folder.read("x.npy") == x);
}

#[cfg(feature = "hdf5")]
#[test]
fn a_checkpoint_keeps_the_choice() {
    // Its diagonal has one sign, yet it is indefinite, so the first choice fails.
    let folder = Folder::with_job("app = 'cg'\ncg.matrix = 'a.mtx'\noutput.file = 'x.npy'");
    folder.write("a.mtx", grid(|_| 3.9));
    let settings = ["cg.preconditioner=jacobi", "checkpoint.file=c.h5"];
    let whole = folder.run(&settings[..1]).exits(0).json();
    assert_has(whole["result"]["choice"].as_str().unwrap(), &["minres with jacobi", "found the matrix indefinite"]);
    let x = folder.read("x.npy");
    folder.run(&[settings[0], settings[1], "cg.max_iterations=40"]).exits(3);
    let resumed = folder.run(&settings);
    let resumed = resumed.exits(0).json();
    assert_eq!(
        (&resumed["iterations"], &resumed["result"]["choice"]),
        (&whole["iterations"], &whole["result"]["choice"])
    );
    assert!(resumed["resumed_from"] == 40 && folder.read("x.npy") == x);
}
