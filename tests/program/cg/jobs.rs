//! The keys of `[cg]`, and what a run reports and draws.

use super::{K, by_jacobi_cg};
use crate::harness::{Folder, assert_close, assert_has, backends};
use crate::npy;

const CUBE: &str = "app = 'cg'\ncg.matrix = { poisson = [12, 13, 14] }\noutput.file = 'x.npy'\n";

#[test]
fn every_method_and_preconditioner_solves_a_generated_matrix() {
    let folder = Folder::with_job(CUBE);
    for backend in backends() {
        for method in ["cg", "bicgstab", "gmres"] {
            let counts = ["none", "jacobi", "chebyshev", "amg"].map(|with| {
                let settings =
                    [&format!("cg.method={method}"), &format!("cg.preconditioner={with}"), "cg.tolerance=1e-10"];
                let summary = folder.on(backend, &settings).exits(0).json();
                folder.has_solution(&[1.0; 12 * 13 * 14]);
                let result = &summary["result"];
                assert_eq!((&result["rows"], &result["nonzeros"]), (&2184.into(), &14276.into()));
                // Each point of a face, an edge and a corner lacks one, two and three neighbours.
                assert_close(&result["rhs_norm"], f64::sqrt(724.0 + 4.0 * 132.0 + 9.0 * 8.0), 1e-14);
                assert!(result["relative_residual"].as_f64().unwrap() <= 1e-10 && result.get("columns").is_none());
                summary["iterations"].as_u64().unwrap()
            });
            assert!(counts[0].abs_diff(counts[1]) <= 3 && 3 * counts[2] < 2 * counts[1], "{method}: {counts:?}");
            assert!(3 * counts[3] < counts[1], "{method}: {counts:?}");
        }
        folder.on(backend, &["precision=f32", "cg.tolerance=1e-5", "cg.preconditioner=amg"]).exits(0);
        folder.on(backend, &["precision=f32", "cg.tolerance=1e-5"]).exits(0);
        assert!(npy::split(&folder.read("x.npy")).0.contains("<f4"));
    }
    let folder = Folder::with_job(by_jacobi_cg(CUBE));
    let count = |settings: &[&str]| folder.run(settings).exits(0).json()["iterations"].as_u64().unwrap();
    assert!(count(&["cg.method=gmres", "cg.restart=3"]) > 2 * count(&["cg.method=gmres", "cg.restart=80"]));
    let by_chebyshev = |degree| count(&["cg.preconditioner=chebyshev", "cg.tolerance=1e-8", degree]);
    assert!(by_chebyshev("cg.degree=9") < by_chebyshev("cg.degree=3"));
}

#[test]
fn amg_takes_blocks_and_a_near_null_space_and_serves_every_column() {
    // Two rods, node by node, whose smooth vectors alternate in sign.
    let folder = Folder::with_job(
        "app = 'cg'\ncg = { matrix = 'a.mtx', preconditioner = 'amg', rhs = 'b.npy', tolerance = 1e-8 }",
    );
    let (diagonal, below) =
        ((1..=4000).map(|i| format!("{i} {i} 2\n")), (3..=4000).map(|i| format!("{i} {} 1\n", i - 2)));
    let entries: String = diagonal.chain(below).collect();
    folder.write("a.mtx", format!("%%MatrixMarket matrix coordinate real symmetric\n4000 4000 7998\n{entries}"));
    folder.write("b.npy", npy::of("(4000, 2)", (0..8000).map(|at| f64::from(at * at % 7))));
    folder.write("modes.csv", "1,0\n0,1\n-1,0\n0,-1\n".repeat(1000));
    let count = |summary: &serde_json::Value| summary["iterations"].as_u64().unwrap();
    let told =
        folder.on(backends().last().unwrap(), &["cg.block_size=2", "cg.near_nullspace=modes.csv"]).exits(0).json();
    assert!(count(&told) <= 30 && count(&folder.run(&[]).exits(0).json()) > 300, "{told}");
    assert_eq!(told["result"]["levels"][0], serde_json::json!({"rows": 4000, "nonzeros": 11996}));
}

#[test]
fn a_limit_leaves_the_last_iterate_its_history_and_a_plot() {
    let folder = Folder::with_job(by_jacobi_cg(
        "app = 'cg'\ncg.matrix = { poisson = [99] }\noutput = { file = 'x.npy', history = 'h.csv', image = 'r.png' }",
    ));
    for backend in backends() {
        for (tolerance, exit, status) in [("1e-8", 3, "not_converged"), ("0", 0, "completed")] {
            let summary =
                folder.on(backend, &["cg.max_iterations=9", &format!("cg.tolerance={tolerance}")]).exits(exit).json();
            assert_eq!((&summary["status"], &summary["iterations"]), (&status.into(), &9.into()));
            assert_close(&summary["result"]["relative_residual"], 0.1, 1e-12);
            // After k steps the iterate falls in a straight line from each end, to zero k + 1 points in.
            folder.has_solution(
                &(1..100).map(|at: i32| f64::from((10 - at.min(100 - at)).max(0)) / 10.0).collect::<Vec<_>>(),
            );
        }
        let history = folder.text("h.csv");
        assert_eq!((history.lines().next(), history.lines().count()), (Some("iteration,relative_residual"), 10));
        for (step, row) in (1..).zip(history.lines().skip(1)) {
            let value: f64 = row.strip_prefix(&format!("{step},")).unwrap().parse().unwrap();
            assert_close(&value.into(), 1.0 / f64::from(step + 1), 1e-12);
        }
    }
    let mut reader = png::Decoder::new(std::io::Cursor::new(folder.read("r.png"))).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut bytes).unwrap().width as usize;
    let pixels: &[[u8; 3]] = bytes.as_chunks().0;
    // From below, since the legend above has the curve's colour too.
    let foot_of_curve =
        |x: usize| (0..pixels.len() / width).rfind(|y| pixels[y * width + x][2] > pixels[y * width + x][0]);
    let curve: Vec<_> = (0..width * 9 / 10).filter_map(foot_of_curve).collect();
    assert!(curve.len() > width / 2 && curve.is_sorted() && curve[curve.len() - 1] > curve[0] + 100, "{curve:?}");
}

#[test]
fn iterating_leaves_the_vectors_on_the_device() {
    let folder = Folder::with_job("app = 'cg'\ncg.matrix = { poisson = [150, 150] }\noutput.history = 'h.csv'");
    for backend in backends() {
        let moved = folder.on(backend, &[]).exits(0).json()["transfers"]["to_host_bytes"].as_u64().unwrap();
        assert!(moved < 150 * 150, "{moved} bytes on {backend}");
    }
}

#[test]
fn bad_keys_are_refused() {
    let folder = Folder::with_forms(K);
    for (setting, phrases) in [
        ("cg.method=qmr", &["cg.method", "\"bicgstab\""][..]),
        ("cg.preconditioner=jacobbi", &["did you mean \"jacobi\""]),
        ("cg.block_size=2", &["divide the matrix's 3 rows"]),
        ("cg.near_nullspace=none.npy", &["cg.near_nullspace", "none.npy"]),
        ("cg.criterion=plain", &["cg.criterion", "\"residual\""]),
        ("cg.restart=501", &["1 to 500"]),
        ("cg.degree=4", &["odd"]),
        ("cg.tolerance=-1", &["at least 0"]),
        ("cg.max_iterations=0", &["cg.max_iterations"]),
        ("cg.matrix=7", &["a file name", "poisson"]),
        ("cg.matrix={}", &["cg.matrix.poisson", "missing"]),
        ("cg.matrix={poisson=[4,0]}", &["at least 1"]),
        ("cg.matrix={poisson=[1600,1600,1600]}", &["cg.matrix", "GB"]),
        ("cg.matrix={poisson=[9000,9000,9000]}", &["cg.matrix", "2^32"]),
        ("run.partition=[1]", &["nonzeros"]),
        ("output={image='r.png',slice=1}", &["the image is a plot"]),
        ("output.file=x.bin", &[".mtx"]),
        ("output.file=plain-symmetric.mtx", &["would replace the input cg.matrix"]),
    ] {
        folder.refuses(&[setting], phrases);
    }
    assert_has(&folder.oxsolve(&["check", "job.toml", "--ranks", "2"]).exits(0).stdout, &["cg, 3 rows", "2 ranks"]);
}
