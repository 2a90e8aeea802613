//! Himeno jobs against values from independent C and NumPy programs.

use crate::harness::{Folder, assert_close, assert_has, backends};
use crate::npy;

const JOB: &str = include_str!("../../configs/himeno.toml");

/// Size, iterations, and then gosa and the sum of p, each in f32 and in f64.
#[rustfmt::skip]
const STANDARD: [(&str, u64, [f64; 2], [f64; 2]); 5] = [
    ("XS", 3, [6.229796414519e-03, 6.2293425090705e-03], [2.224315522317e+04, 2.2243153830809e+04]),
    ("XS", 100, [2.317158918159e-03, 2.3170336551824e-03], [2.324074872721e+04, 2.3240720436673e+04]),
    ("S", 3, [3.296793930779e-03, 3.2954476634321e-03], [1.762463137989e+05, 1.7624629984722e+05]),
    ("S", 100, [2.147504499036e-03, 2.1470927402423e-03], [1.788486238833e+05, 1.7884835040796e+05]),
    ("M", 3, [1.693458808768e-03, 1.6921737826314e-03], [1.403804780075e+06, 1.4038046734385e+06]),
];

#[test]
fn standard_coefficients_meet_the_reference_on_every_backend() {
    let folder = Folder::with_job(JOB);
    for backend in backends() {
        for (size, iterations, gosa, sum) in STANDARD {
            for (column, precision) in ["precision=f32", "precision=f64"].into_iter().enumerate() {
                let size = format!("himeno.size={size}");
                let count = format!("himeno.iterations={iterations}");
                let summary = folder.on(backend, &[&size, &count, precision]).exits(0).json();
                assert_eq!(summary["status"], "completed");
                assert_eq!(summary["iterations"], iterations);
                assert_close(&summary["result"]["gosa"], gosa[column], 1e-9);
                assert_close(&summary["result"]["sum"], sum[column], 1e-9);
            }
        }
    }
}

#[test]
fn the_defaults_are_100_iterations_in_f32_at_34_flops_a_point() {
    let folder = Folder::with_job("app = 'Himeno'\nhimeno.size = 'xs'\nhimeno.overlap = false");
    let summary = folder.run(&[]).exits(0).json();
    assert_close(&summary["result"]["gosa"], 2.317158918159e-03, 1e-9);
    let seconds = summary["seconds"]["solve"].as_f64().unwrap();
    assert_close(&summary["result"]["gflops"], 34.0 * 55_800.0 * 100.0 / seconds / 1e9, 1e-12);
}

#[test]
fn variable_coefficients_meet_the_reference_on_every_backend() {
    let folder = Folder::with_job(
        "app = 'himeno'\nprecision = 'f64'\n[output]\nfile = 'p.npy'\nhistory = 'h.csv'\n\
         [himeno]\nsize = [17, 19, 23]\niterations = 5\ncoefficients = 'variable'",
    );
    for backend in backends() {
        let summary = folder.on(backend, &[]).exits(0).json();
        assert_close(&summary["result"]["gosa"], 3.6649860538058987, 1e-12);
        assert_close(&summary["result"]["sum"], 2555.241261563094, 1e-12);

        let file = folder.read("p.npy");
        assert_has(npy::split(&file).0, &["(17, 19, 23)"]);
        let p = |i: usize, j: usize, k: usize| npy::values(&file)[(i * 19 + j) * 23 + k];
        assert_eq!([p(1, 1, 1), p(15, 17, 21)], [0.25303694094504764, 0.3567257914403529]);

        let history = folder.text("h.csv");
        assert_eq!(history.lines().count(), 6);
        assert!(history.starts_with("iteration,gosa\n1,415.2998729361"), "{history}");

        let single = folder.on(backend, &["precision=f32"]).exits(0).json();
        assert_close(&single["result"]["gosa"], 3.66498593, 1e-8);
    }
}
