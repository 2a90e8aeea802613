//! Right-hand sides, guesses and solutions, in each format and of several columns.

use super::K;
use crate::harness::{Folder, assert_has, backends, utf16};
use crate::npy;

#[test]
fn a_vector_is_read_in_any_format() {
    let folder = Folder::with_forms(K);
    for (name, contents) in [
        ("b.npy", npy::of("(3,)", [2.0, 3.0, 14.0])),
        ("column.npy", npy::of("(3, 1)", [2.0, 3.0, 14.0])),
        ("row.npy", npy::file(1, "|i1", false, "(1, 3)", &[2, 3, 14])),
        ("b.csv", b"load\r\n2\r\n3\r\n14".to_vec()),
        ("row.csv", b"2,3,14\n".to_vec()),
        ("b.txt", utf16("# loads\n 2.0e0\n 0.3D+01\n 14\n", u16::to_le_bytes)),
        ("b.rhs", b"2\n3\n14".to_vec()),
        ("loads", b"2 3 14".to_vec()),
        ("market.txt", folder.read("rhs-array.mtx")),
        ("row.mtx", b"%%MatrixMarket matrix array real general\n1 3\n2\n3\n14\n".to_vec()),
    ] {
        folder.write(name, contents);
        folder.run(&[&format!("cg.rhs={name}")]).exits(0);
        folder.has_solution(&[1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_system_is_read_from_the_files_of_other_programs() {
    let folder = Folder::with_fixtures("app = 'cg'\noutput.file = 'x.npy'\n", "binary-matrices");
    folder.write("b.dat", folder.read("springs-rhs.petsc"));
    for settings in [
        &["cg.matrix=springs.npz", "cg.rhs=springs-rhs.petsc"][..],
        &["cg.matrix=springs.petsc", "cg.rhs=springs-rhs.npz"],
        &["cg.matrix=springs.petsc", "cg.rhs=springs-system.mat"],
        &["cg.matrix=springs.mat", "cg.rhs=b.dat"],
        &["cg.matrix=springs-system.mat"],
        &["cg.matrix=springs.tar.gz"],
    ] {
        folder.run(settings).exits(0);
        folder.has_solution(&[1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_solution_in_any_format_is_a_guess_that_needs_no_iteration() {
    let folder = Folder::with_forms(K);
    folder.write("b.txt", "1 0.1\n1e-3 7\n0.3 -2\n");
    for (rhs, file) in ["b.txt", "rhs-array.mtx"]
        .into_iter()
        .flat_map(|rhs| ["npy", "mtx", "csv", "txt"].map(|end| (rhs, format!("x.{end}"))))
    {
        let (rhs, output, initial) =
            (format!("cg.rhs={rhs}"), format!("output.file={file}"), format!("cg.initial={file}"));
        let first = folder.run(&[&rhs, &output]).exits(0).json();
        let again = folder.run(&[&rhs, &output, &initial, "cg.tolerance=1e-8"]).exits(0).json();
        assert_eq!(
            (&again["iterations"], &again["result"]["relative_residual"]),
            (&0.into(), &first["result"]["relative_residual"])
        );
    }
    folder.run(&["cg.matrix=cg-exact-in-one-step.mtx", "cg.rhs=b.txt", "output.file=x.mtx"]).exits(0);
    let values =
        |name| folder.text(name).split_whitespace().rev().map_while(|word| word.parse().ok()).collect::<Vec<f64>>();
    assert_eq!(values("x.mtx"), [-1.0, 3.5, 0.05, 0.15, 5e-4, 0.5, 2.0, 3.0]);
}

#[test]
fn each_column_has_its_own_verdict_and_the_worst_sets_the_exit() {
    let folder = Folder::with_forms(&super::by_jacobi_cg(&format!("cg.tolerance = 1e-8\n{K}")));
    folder.write("b.npy", npy::of("(3, 3)", [2.0, 0.0, 4.0, 3.0, 0.0, -1.0, 14.0, 0.0, 0.0]));
    folder.write("guess.txt", "1\n0\n0\n");
    folder.write("mixed.csv", "1;2\n0;3\n-1;14\n");
    let statuses = |summary: &serde_json::Value| -> Vec<_> {
        let columns = summary["result"]["columns"].as_array().unwrap().iter();
        columns.map(|column| format!("{} {}", column["status"].as_str().unwrap(), column["iterations"])).collect()
    };
    for backend in backends() {
        let summary = folder.on(backend, &["cg.rhs=b.npy", "cg.initial=guess.txt"]).exits(0).json();
        assert_eq!(statuses(&summary), ["converged 3", "converged 0", "converged 0"]);
        assert!(npy::split(&folder.read("x.npy")).0.contains("(3, 3)"));
        folder.has_solution(&[1.0, 0.0, 1.0, 2.0, 0.0, 0.0, 3.0, 0.0, 0.0]);

        let summary = folder.on(backend, &["cg.rhs=b.npy", "cg.max_iterations=2"]).exits(3).json();
        assert_eq!(statuses(&summary), ["not_converged 2", "converged 0", "not_converged 2"]);
        assert_eq!(summary["iterations"], 4);

        let outcome = folder.on(backend, &["cg.matrix=cg-singular-neumann.mtx", "cg.rhs=mixed.csv"]);
        assert_has(&outcome.exits(1).stderr, &["column 2", "no solution"]);
        assert_eq!(statuses(&outcome.json())[0], "converged 1");
        let x = npy::values(&folder.read("x.npy"));
        assert!(x.len() == 6 && (x[0] - x[4] - 2.0).abs() < 1e-12, "the column that was solved is kept: {x:?}");
    }
    assert_has(
        &folder.oxsolve(&["run", "job.toml", "--set", "cg.rhs=b.npy"]).exits(0).stdout,
        &["3 right-hand sides", "2: converged"],
    );
}

#[test]
fn vectors_that_do_not_fit_are_refused() {
    let folder = Folder::with_forms(K);
    for (name, contents, phrases) in [
        ("b.mtx", folder.read("rhs-four.mtx"), &["4 x 1", "3 rows"][..]),
        ("b.npy", npy::of("(2, 3)", [1.0; 6]), &["transpose"]),
        ("b.npy", npy::of("(3,)", [1.0, f64::NAN, 1.0]), &["[1]", "finite"]),
        ("b.npy", npy::of("(3, 60000)", [1.0; 3]), &["truncated"]),
        ("b.mtx", b"%%MatrixMarket matrix coordinate real general\n3 4000000000 0\n".to_vec(), &["65536"]),
        ("b.csv", b",b\n0,2\n1,3\n2,14\n".to_vec(), &["labels"]),
        ("b.txt", b"1\ntwo\n3\n".to_vec(), &["line 2"]),
        ("b.txt", vec![], &["0 x 0"]),
        ("b.txt.gz", vec![], &["gunzip"]),
        ("b.txt", b"1 1.7e308\n1 1.7e308\n1 0\n".to_vec(), &["column 2", "too large"]),
        ("b.npz", vec![], &["empty"]),
        ("b.xlsx", b"PK\x03\x04".to_vec(), &["unknown format"]),
    ] {
        folder.write(name, contents);
        folder.refuses(&[&format!("cg.rhs={name}")], &[&["cg.rhs", name], phrases].concat());
    }
    folder.write("two.txt", "1 2\n3 4\n5 6\n");
    folder.refuses(&["cg.initial=two.txt"], &["cg.initial", "2 columns", "1 right-hand side"]);
    folder.write("tiny.txt", "1e-50 0 0");
    folder.refuses(&["cg.rhs=tiny.txt", "precision=f32"], &["too small for f32"]);
}

#[test]
fn a_first_column_that_counts_the_rows_gets_a_warning() {
    let folder = Folder::with_forms(K);
    folder.write("b.csv", "0,2.5\n1,3\n2,14\n");
    assert_has(&folder.run(&["cg.rhs=b.csv"]).exits(0).json()["warnings"].to_string(), &["b.csv", "labels"]);
}

#[test]
fn commas_that_could_be_decimal_marks_are_refused() {
    let folder = Folder::with_forms(K);
    for table in [
        "2,5\n3,0\n14,25\n",
        "2,5\r\n3\r\n-14,25\r\n",
        "# from v1.2; by hand, in kN\nLoad, kN\n2,5\n3,0\n14,25\n",
        "2,5E-03\n-3,0E+00\n1,4E+01\n",
        "1.002,5\n3,0\n14,25\n",
        "1,002.5\n3,000.0\n14,250.75\n",
        "2,5,\n3,0,\n14,25,\n",
        "2,5 1,5\n3,0 1,5\n14,25 1,5\n",
        "2,50,1,00\n3,00,1,50\n14,25,1,50\n",
    ] {
        folder.write("b.csv", table);
        folder.refuses(&["cg.rhs=b.csv"], &["b.csv", "decimal commas", "decimal points", "semicolons"]);
    }
    folder.refuses(&["cg.initial=b.csv"], &["cg.initial", "decimal commas"]);
    for table in [
        "2;4\n3;-1\n14;0\n",
        "2,0;4,0\n3,0;-1,0\n14,0;0,0\n",
        "2 4\n3 -1\n14 0\n",
        "2,4\n3,-1\n14,0\n",
        "2.0,4.0\n3.0,-1.0\n14.0,0.0\n",
    ] {
        folder.write("b.csv", table);
        assert_eq!(folder.run(&["cg.rhs=b.csv"]).exits(0).stderr, "");
        folder.has_solution(&[1.0, 1.0, 2.0, 0.0, 3.0, 0.0]);
    }
    for table in ["wind,snow\n2,3\n3,2\n14,4\n", "2, 3\n3, 2\n14, 4\n"] {
        folder.write("b.csv", table);
        folder.run(&["cg.rhs=b.csv"]).exits(0);
        folder.has_solution(&[1.0, 1.0, 2.0, 1.0, 3.0, 1.0]);
    }
}

#[test]
fn spaces_that_could_be_thousands_marks_are_refused() {
    let folder = Folder::with_forms(K);
    for table in ["1 234\n-3 000\n4 050\n", "1 234\n7 500.5\n-3 100\n", "1 234 7 500\n3 000 1 200\n2 100 4 050\n"] {
        folder.write("b.csv", table);
        folder.refuses(&["cg.rhs=b.csv"], &["b.csv", "spaces could be thousands marks", "semicolons"]);
    }
    folder.write("b.csv", "2 400\n3 -100\n14 0\n");
    folder.run(&["cg.rhs=b.csv"]).exits(0);
    folder.has_solution(&[1.0, 100.0, 2.0, 0.0, 3.0, 0.0]);
}

#[test]
fn titles_quotes_and_trailing_commas_are_read_as_spreadsheets_write_them() {
    let folder = Folder::with_forms(K);
    for table in [
        "2.0,\n3.0,\n14,\n",
        "2.0,,\n3,\"\",\n14,,\n,,\n",
        "Load case 1\n2\n3\n14\n",
        "Force [N] at 20 C\n2\n3\n14\n",
        "\"Force, N\"\n2\n3\n14\n",
        "\"2,0\"\n3\n\"14,0\"\n",
    ] {
        folder.write("b.csv", table);
        folder.run(&["cg.rhs=b.csv"]).exits(0);
        folder.has_solution(&[1.0, 2.0, 3.0]);
    }
    folder.write("b.csv", "\"wind; 1\",\"snow, 2\"\n\"2,0\",\"4,0\"\n3, \"-1,0\"\n\"14,0\",0\n");
    folder.run(&["cg.rhs=b.csv"]).exits(0);
    folder.has_solution(&[1.0, 1.0, 2.0, 0.0, 3.0, 0.0]);
    folder.write("b.csv", "a 2\nb 3\nc 14\n");
    folder.refuses(&["cg.rhs=b.csv"], &["line 1", "labels"]);
    folder.write("b.csv", "load\nn/a\n2.5\n3.5\n");
    folder.refuses(&["cg.rhs=b.csv"], &["2 rows", "`n/a` was taken for a title"]);
}

#[test]
fn the_right_hand_side_in_a_matrix_file_is_used_and_the_summary_says_where_b_came_from() {
    let folder = Folder::with_forms(K);
    let says = |settings: &[&str], phrases: &[&str]| {
        assert_has(folder.run(settings).exits(0).json()["result"]["rhs"].as_str().unwrap(), phrases);
        let arguments = ["run", "job.toml"].into_iter().chain(settings.iter().flat_map(|setting| ["--set", setting]));
        assert_has(&folder.oxsolve(&arguments.collect::<Vec<_>>()).exits(0).stdout, phrases);
    };
    says(&[], &["A * ones"]);
    says(&["cg.matrix=with-rhs.rua"], &["matrix file", "with-rhs.rua"]);
    folder.has_solution(&[1.0, 2.0, 3.0]);
    folder.write("b.txt", "1 0 1");
    says(&["cg.matrix=with-rhs.rua", "cg.rhs=b.txt"], &["b.txt"]);
    folder.has_solution(&[1.0; 3]);

    folder.write("sparse.rua", folder.text("with-rhs.rua").replace("\nF  ", "\nM  "));
    folder.refuses(&["cg.matrix=sparse.rua"], &["only full right-hand sides", "cg.rhs"]);
    folder.run(&["cg.matrix=sparse.rua", "cg.rhs=b.txt"]).exits(0);
}
