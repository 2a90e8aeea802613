//! Published matrices, against sums that SciPy took.

use crate::support::{read, refusal};
use oxsolve_solvers::sparse::files::{read_matrix, read_vectors};

#[test]
fn published_matrices_match_the_reference() {
    let Some(folder) = oxsolve_testkit::public_data("matrices") else { return };
    let reference = std::fs::read_to_string(folder.join("reference.csv")).unwrap();
    let mut rows = reference.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let names = rows.next().unwrap();
    for row in rows {
        let number = |name| row[names.iter().position(|&other| other == name).unwrap()].parse::<f64>().unwrap();
        let path = folder.join(row[0]);
        if row[1].contains("complex") {
            refusal(read_matrix(path, 2), &["complex"]);
        } else if row[1] == "vector" {
            let vector = read_vectors(path, 2).unwrap();
            assert_eq!(vector.dim(), (number("n") as usize, 1));
            assert!((vector.sum() - number("sum_entries")).abs() < 1e-12);
        } else {
            let (matrix, n) = (read(path, 2), number("n") as usize);
            assert_eq!((matrix.shape(), matrix.nnz()), ((n, n), number("nnz_stored") as usize), "{}", row[0]);
            let tolerance = 1e-14 * number("sum_abs_entries");
            assert!((sum(matrix.data(), |value| value) - number("sum_entries")).abs() < tolerance, "{}", row[0]);
            assert!((sum(matrix.data(), f64::abs) - number("sum_abs_entries")).abs() < tolerance, "{}", row[0]);
        }
    }
    assert_eq!(read(folder.join("lund_a.rsa"), 1), read(folder.join("lund_a.mtx"), 1));
}

/// Pairwise, to keep rounding below the tolerance.
fn sum(values: &[f64], term: fn(f64) -> f64) -> f64 {
    if let [value] = values {
        return term(*value);
    }
    let (left, right) = values.split_at(values.len() / 2);
    sum(left, term) + sum(right, term)
}
