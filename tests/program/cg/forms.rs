//! Matrices as people have them, and systems that tempt a false claim.

use super::{BAD_FORMS, JACOBI_CG, K, by_jacobi_cg};
use crate::harness::{Folder, Outcome, assert_has, backends};
use crate::npy;

#[test]
fn every_form_of_a_matrix_gives_its_solution() {
    let folder = Folder::with_forms(K);
    let forms = "plain-symmetric upper-triangle duplicates-unsorted lowercase-banner single-percent-banner \
        blank-lines-and-spaces crlf-no-final-newline fortran-d-exponent long-digits integer-field array-symmetric";
    for form in forms.split_whitespace() {
        let outcome = folder.run(&[&format!("cg.matrix={form}.mtx"), "cg.rhs=rhs-array.mtx"]);
        assert_eq!((&outcome.exits(0).json()["result"]["nonzeros"], &*outcome.stderr), (&7.into(), ""), "{form}");
        folder.has_solution(&[1.0, 2.0, 3.0]);
    }
    folder.run(&["cg.rhs=rhs-coordinate.mtx"]).exits(0);
    folder.has_solution(&[1.0, 0.0, 0.0]);
    // Only A * ones is asked for, whose norm shows the entries.
    for (form, squared) in [("fortran-no-e-exponent", 13.0), ("pattern", 9.0), ("skew-zero-diagonal", 158.0)] {
        let outcome = folder.run(&[&format!("cg.matrix={form}.mtx"), "cg.method=gmres", "cg.preconditioner=none"]);
        assert_eq!(outcome.exits(0).json()["result"]["rhs_norm"], f64::sqrt(squared), "{form}");
    }
}

#[test]
fn a_bad_matrix_is_refused_by_file_and_cause() {
    let folder = Folder::with_forms(&by_jacobi_cg(K));
    for (file, phrases) in BAD_FORMS {
        folder.refuses(&[&format!("cg.matrix={file}")], &[&["cg.matrix", file], phrases].concat());
    }
    folder.write("complex.mtx", "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 2 3\n");
    folder.write("empty.mtx", "%%MatrixMarket matrix coordinate real general\n0 0 0\n");
    folder.write("large.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1e39\n");
    folder.refuses(&["cg.matrix=complex.mtx"], &["complex"]);
    folder.refuses(&["cg.matrix=empty.mtx"], &["0 x 0"]);
    folder.refuses(&["cg.matrix=rhs-array.mtx"], &["3 x 1", "square"]);
    folder.refuses(&["cg.matrix=large.mtx", "precision=f32"], &["large.mtx", "too large for f32"]);
    folder.write("small.mtx", "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 1e-50\n");
    folder.refuses(&["cg.matrix=small.mtx", "precision=f32", "cg.preconditioner=none"], &["too small for f32"]);
    folder.refuses(&["cg.matrix=absent.mtx"], &["absent.mtx", "cannot read"]);
    folder.refuses(&["cg.matrix=cg-missing-diagonal.mtx"], &["cg.preconditioner", "cg-missing-diagonal.mtx", "row 2"]);
    folder.refuses(&["cg.matrix=cg-unsymmetric.mtx"], &["cg.method", "not symmetric", "bicgstab", "gmres"]);
}

/// `run` takes settings for the job `K`.
pub fn hard_systems_end_honestly(folder: &Folder, run: &dyn Fn(&[&str]) -> Outcome) {
    let zero = run(&["cg.rhs=rhs-zero.mtx", "cg.initial=rhs-array.mtx"]).exits(0).json();
    assert_eq!((&zero["status"], &zero["iterations"]), (&"converged".into(), &0.into()));
    assert_eq!(zero["result"]["relative_residual"], 0.0);
    folder.has_solution(&[0.0; 3]);

    let exact = run(&["cg.matrix=cg-exact-in-one-step.mtx", "cg.tolerance=0", "cg.max_iterations=9"]).exits(0).json();
    assert_eq!((&exact["status"], &exact["iterations"]), (&"completed".into(), &1.into()));
    folder.has_solution(&[1.0; 3]);

    run(&["cg.matrix=cg-negative-definite.mtx"]).exits(0);
    folder.has_solution(&[1.0; 3]);

    run(&["cg.matrix=cg-singular-neumann.mtx", "cg.rhs=rhs-consistent.mtx"]).exits(0);
    let constant = npy::values(&folder.read("x.npy"))[1];
    folder.has_solution(&[constant + 1.0, constant, constant - 1.0]);

    // Rounding decides whether a singular direction's curvature comes out as zero, or so small that the step diverges.
    for (settings, phrase) in [
        (&["cg.matrix=cg-indefinite.mtx", JACOBI_CG[0], JACOBI_CG[1]][..], "not positive definite"),
        (&["cg.matrix=cg-singular-neumann.mtx", "cg.rhs=rhs-array.mtx"], "no solution"),
    ] {
        let outcome = run(settings);
        assert_has(&outcome.exits(1).stderr, &["error: ", phrase]);
        assert!(outcome.json()["status"] == "failed" && outcome.json()["result"]["relative_residual"].is_f64());
        assert!(!folder.path("x.npy").exists());
    }

    let ties = ["cg.matrix=cg-false-convergence.mtx", "cg.rhs=rhs-four.mtx", "cg.tolerance=1e-8"];
    let drifted = run(&[&ties[..], &JACOBI_CG].concat()).exits(3).json();
    assert_has(drifted["reason"].as_str().unwrap(), &["stagnation"]);
    assert!((1e-8..1e-3).contains(&drifted["result"]["relative_residual"].as_f64().unwrap()));
    assert!(
        npy::values(&folder.read("x.npy")).iter().zip([2.0, 1.9, 1.9, 1.3]).all(|(x, near)| (x - near).abs() < 1e-2)
    );
    std::fs::remove_file(folder.path("x.npy")).unwrap();
}

#[test]
fn hard_systems_end_honestly_on_every_backend() {
    let folder = Folder::with_forms(K);
    for backend in backends() {
        hard_systems_end_honestly(&folder, &|settings| folder.on(backend, settings));
    }
}

#[test]
fn what_is_odd_but_solvable_gets_a_warning() {
    let folder = Folder::with_forms(K);
    folder.write("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 4\n1 1 2\n1 2 1\n2 1 1.00001\n2 2 2\n");
    assert_has(
        &folder.run(&["cg.matrix=a.mtx", "cg.method=cg"]).exits(0).stderr,
        &["warning", "symmetric", "(1, 2)", "5.0e-6"],
    );
    folder.has_solution(&[1.0; 2]);
    assert_has(&folder.run(&["cg.matrix=cg-singular-neumann.mtx"]).exits(0).stderr, &["warning", "zero", "cg.rhs"]);
}

#[test]
fn single_precision_is_judged_by_the_values_in_the_files() {
    const B: f64 = 0.7654321;
    let folder = Folder::with_job(
        "app = 'cg'\nprecision = 'f32'\ncg = { matrix = 'a.mtx', rhs = 'b.txt' }\noutput.file = 'x.npy'",
    );
    folder.write("a.mtx", "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 1.0001\n2 1 -1\n2 2 1.0001\n");
    folder.write("b.txt", format!("{B}\n{B}\n"));
    for backend in backends() {
        for (tolerance, exit) in [("cg.tolerance=1e-10", 3), ("cg.tolerance=1e-6", 0)] {
            let summary = folder.on(backend, &[tolerance]).exits(exit).json();
            let x = npy::values(&folder.read("x.npy"));
            let residual = (B - 1.0001 * x[0] + x[1]).hypot(B + x[0] - 1.0001 * x[1]) / B.hypot(B);
            assert!((summary["result"]["relative_residual"].as_f64().unwrap() - residual).abs() < 1e-10, "{summary}");
            assert_has(
                summary["reason"].as_str().unwrap(),
                if exit == 3 { &["stagnation", "f64"] } else { &["below"] },
            );
        }
    }
}

#[test]
fn a_failed_solve_leaves_its_history_and_plot() {
    let folder = Folder::with_forms(&by_jacobi_cg(K));
    folder
        .run(&[
            "cg.matrix=cg-singular-neumann.mtx",
            "cg.rhs=rhs-array.mtx",
            "cg.criterion=residual",
            "output.history=h.csv",
            "output.image=r.png",
        ])
        .exits(1);
    assert!(
        folder.text("h.csv").lines().count() > 1 && folder.path("r.png").exists() && !folder.path("x.npy").exists()
    );
}
