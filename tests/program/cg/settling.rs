//! Chains of springs, whose `x` is known, and whose residual says little of its error.

use crate::harness::{Folder, Outcome, assert_has};
use crate::npy;

/// Springs in a row between two walls, of which the first is at 20 and the last at 100.
struct Chain(Folder, Vec<f64>);

impl Chain {
    fn new(springs: &[f64]) -> Self {
        let (folder, rows) = (
            Folder::with_job("app = 'cg'\ncg = { matrix = 'a.mtx', rhs = 'b.npy' }\noutput.file = 'x.npy'"),
            springs.len() - 1,
        );
        let diagonal = (1..=rows).map(|row| format!("{row} {row} {:e}\n", springs[row - 1] + springs[row]));
        let entries: String =
            diagonal.chain((1..rows).map(|row| format!("{} {row} {:e}\n", row + 1, -springs[row]))).collect();
        let banner = "%%MatrixMarket matrix coordinate real symmetric";
        folder.write("a.mtx", format!("{banner}\n{rows} {rows} {}\n{entries}", 2 * rows - 1));
        let mut b = vec![0.0; rows];
        (b[0], b[rows - 1]) = (20.0 * springs[0], 100.0 * springs[rows]);
        folder.write("b.npy", npy::of(&format!("({rows},)"), b));
        let compliance = |count: usize| springs[..count].iter().map(|spring| spring.recip()).sum::<f64>();
        Self(folder, (1..=rows).map(|count| 20.0 + 80.0 * compliance(count) / compliance(rows + 1)).collect())
    }

    /// With a penalty at each wall, and one in the middle.
    fn tied(penalty: f64) -> Self {
        Self::new(&Vec::from_iter((0..=60).map(|at| if at % 30 == 0 { penalty } else { 1.0 })))
    }

    /// The outcome, and the error as a share of the largest element.
    fn solve(&self, settings: &[&str]) -> (Outcome, f64) {
        let outcome = self.0.run(settings);
        let errors = npy::values(&self.0.read("x.npy")).into_iter().zip(&self.1).map(|(x, right)| (x - right).abs());
        (outcome, errors.fold(0.0, f64::max) / 100.0)
    }
}

#[test]
fn a_tie_by_penalty_gives_the_right_x_or_fails() {
    for (penalty, bound) in [(1e5, 1e-7), (1e8, 1e-6), (1e10, 1e-3)] {
        let chain = Chain::tied(penalty);
        for settings in [&[][..], &["cg.preconditioner=amg"], &["cg.method=gmres", "cg.restart=60"]] {
            let (outcome, error) = chain.solve(settings);
            assert!(outcome.exit == 0 && error < bound, "{penalty:e} {settings:?}: {error:e} {}", outcome.stdout);
        }
    }
    for (penalty, precision) in [(1e16, "precision=f64"), (1e20, "precision=f64"), (1e10, "precision=f32")] {
        let (outcome, _) = Chain::tied(penalty).solve(&[precision]);
        assert!(outcome.exit != 0, "{}", outcome.stdout);
        assert_has(outcome.json()["reason"].as_str().unwrap(), &["ties some unknowns", "eliminate the constraint"]);
    }
}

#[test]
fn a_tolerance_of_the_job_is_held_to_with_a_warning_of_ties() {
    let chain = Chain::tied(1e12);
    let (outcome, error) = chain.solve(&["cg.tolerance=1e-8", "cg.method=cg", "cg.preconditioner=jacobi"]);
    assert_has(&outcome.exits(0).json()["warnings"].to_string(), &["1e12 times", "leave that key out"]);
    assert!(error > 0.1);
}

#[test]
fn cracks_and_gradual_islands_are_ties_too() {
    let cracks = (0..=60).map(|at| if at % 20 == 10 { 1.0 } else { 1e9 });
    let gradual = (0..=60).map(|at: i32| 100_f64.powi((at % 20 - 10).abs().min(5)));
    for springs in [Vec::from_iter(cracks), Vec::from_iter(gradual)] {
        let (single, error) = Chain::new(&springs).solve(&["precision=f32"]);
        assert!(single.exit != 0 || error < 1e-5, "{error:e} {}", single.stdout);
        let (outcome, error) = Chain::new(&springs).solve(&[]);
        assert!(outcome.exit == 0 && error < 1e-5, "{error:e} {}", outcome.stdout);
    }
}

#[test]
fn a_settled_x_in_single_precision_has_no_smooth_error() {
    for (count, method) in [(300, "cg.method=cg"), (2000, "cg.method=cg"), (60, "cg.method=gmres")] {
        let (outcome, error) =
            Chain::new(&vec![1.1; count]).solve(&["precision=f32", method, "cg.preconditioner=jacobi"]);
        assert!(outcome.exit == 0 && error < 2e-6, "{count} {method}: {error:e} {}", outcome.stdout);
    }
}

#[test]
fn a_singular_system_with_ties_still_converges() {
    let springs = Vec::from_iter((0..=60).map(|at| if at % 60 == 0 { 0.0 } else { [1.1, 3.3e5, 0.7][at % 3] }));
    let Chain(folder, _) = Chain::new(&springs);
    folder.write("b.npy", npy::of("(60,)", (0..60).map(|at| f64::from(at == 0) - f64::from(at == 59))));
    folder.run(&[]).exits(0);
    let (x, stretch) = (npy::values(&folder.read("x.npy")), springs[1..60].iter().map(|k| k.recip()).sum::<f64>());
    assert!(((x[0] - x[59]) / stretch - 1.0).abs() < 1e-6, "{x:?}");
}
