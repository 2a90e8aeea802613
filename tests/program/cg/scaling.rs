//! Penalties, unit rows and tolerances out of reach, whose right `x` is known.

use serde_json::Value;

use super::JACOBI_CG;
use crate::harness::{Folder, Outcome, assert_has, backends};
use crate::npy;

/// A system of `tests/fixtures/scaled-systems`.
pub struct Case(pub Folder, Vec<f64>);

impl Case {
    pub fn new(name: &str) -> Self {
        let folder = Folder::with_fixtures("", "scaled-systems");
        folder.write("job.toml", folder.text(&format!("{name}.toml")) + "[output]\nfile = 'x.npy'\n");
        let expected = folder.text(&format!("{name}-expected.txt")).lines().map(|line| line.parse().unwrap()).collect();
        Self(folder, expected)
    }

    /// That of `x.npy`, as a share of the largest element.
    pub fn error(&self) -> f64 {
        let (x, expected) = (npy::values(&self.0.read("x.npy")), &self.1);
        assert_eq!(x.len(), expected.len());
        let errors = x.iter().zip(expected).map(|(x, expected)| (x - expected).abs());
        errors.fold(0.0, f64::max) / expected.iter().copied().fold(0.0, f64::max)
    }

    #[track_caller]
    pub fn is_solved_by(&self, outcome: &Outcome) -> Value {
        let summary = outcome.exits(0).json();
        assert!(summary["status"] == "converged" && self.error() < 1e-7, "{summary}: {:e}", self.error());
        summary
    }
}

#[test]
fn dirichlet_values_by_penalty_or_unit_rows_give_the_right_x() {
    for name in ["penalty", "penalty-1e10", "permittivity", "darcy-identity-rows"] {
        let case = Case::new(name);
        for backend in backends() {
            let summary = case.is_solved_by(&case.0.on(backend, &[]));
            assert!(summary["iterations"].as_u64() <= Some(11), "{summary}");
            assert!(summary["result"]["scaled_residual"].as_f64().unwrap() <= 1e-8);
            case.is_solved_by(&case.0.on(backend, &["precision=f32"]));
        }
        for method in ["cg.method=cg", "cg.method=bicgstab", "cg.method=gmres"] {
            for with in ["none", "chebyshev", "amg"] {
                case.is_solved_by(
                    &case.0.on(backends().last().unwrap(), &[method, &format!("cg.preconditioner={with}")]),
                );
            }
        }
        let method = if name.starts_with("darcy") { "cg.method=gmres" } else { JACOBI_CG[0] };
        let fooled = case.0.run(&["cg.criterion=residual", method, JACOBI_CG[1]]).exits(0).json();
        assert!(case.error() > 0.5 && fooled["result"]["scaled_residual"].as_f64().unwrap() > 0.1, "{fooled}");
    }
}

#[test]
fn a_penalty_hides_no_asymmetry_and_the_cures_work() {
    let case = Case::new("unsymmetric-behind-penalty");
    case.0.refuses(&JACOBI_CG, &["not symmetric", "(2, 3)", "bicgstab or gmres"]);
    for method in ["cg.method=bicgstab", "cg.method=gmres"] {
        case.is_solved_by(&case.0.run(&[method]));
    }
}

#[test]
fn a_settled_x_is_a_success_unless_the_job_gives_a_tolerance() {
    let case = Case::new("beam-unreachable-tolerance");
    for backend in backends() {
        for method in ["cg.method=cg", "cg.method=gmres"] {
            let summary = case.is_solved_by(&case.0.on(backend, &[method]));
            assert_has(summary["reason"].as_str().unwrap(), &["settled", "as good as f64 allows"]);
            assert!(summary["result"]["relative_residual"].as_f64().unwrap() > 1e-8);
        }
    }
    assert_has(&case.0.run(&["cg.tolerance=1e-8"]).exits(3).stdout, &["stagnation"]);
    // Restarted GMRES stalls far from the solution.
    case.0.run(&["cg.method=gmres", "cg.restart=2", "cg.preconditioner=jacobi", "cg.max_iterations=2000"]).exits(3);
    assert!(case.error() > 0.5);
}

#[test]
fn a_row_that_would_vanish_in_single_precision_is_refused() {
    let folder = Folder::with_job("app = 'cg'\nprecision = 'f32'\ncg = { matrix = 'a.mtx', preconditioner = 'none' }");
    folder.write("a.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n2 2 1e-50\n");
    folder.refuses(&[], &["row 2", "too small for f32"]);
}
