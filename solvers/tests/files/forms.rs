//! The fixtures: Matrix Market files as people have them.

use crate::support::{dense, fixture, read, refusal};
use ndarray::array;
use oxsolve_solvers::sparse::files::{read_header, read_matrix, read_vectors, read_vectors_header};

#[test]
fn every_spelling_of_one_matrix_gives_it() {
    let expected = array![[4.0, -1.0, 0.0], [-1.0, 5.0, -2.0], [0.0, -2.0, 6.0]];
    for name in [
        "plain-symmetric",
        "upper-triangle",
        "duplicates-unsorted",
        "lowercase-banner",
        "single-percent-banner",
        "blank-lines-and-spaces",
        "crlf-no-final-newline",
        "fortran-d-exponent",
        "long-digits",
        "integer-field",
        "array-symmetric",
    ] {
        assert_eq!(dense(std::fs::read(fixture(name)).unwrap()), expected, "{name}");
        assert_eq!(read(fixture(name), 2).nnz(), 7, "{name}");
        assert_eq!(read_vectors(fixture(name), 2).unwrap(), expected, "{name}");
    }
}

#[test]
fn other_matrices_and_vectors_are_read() {
    for (name, expected) in [
        ("fortran-no-e-exponent", array![[2.0, 0.0], [2.5e-120, 3.0]]),
        ("pattern", array![[1.0, 0.0, 1.0], [0.0, 1.0, 0.0], [1.0, 0.0, 1.0]]),
        ("skew-zero-diagonal", array![[0.0, -7.0, 0.0], [7.0, 0.0, 3.0], [0.0, -3.0, 0.0]]),
        ("rhs-array", array![[2.0], [3.0], [14.0]]),
        ("rhs-coordinate", array![[4.0], [-1.0], [0.0]]),
    ] {
        assert_eq!(dense(std::fs::read(fixture(name)).unwrap()), expected, "{name}");
        assert_eq!(read_vectors(fixture(name), 0).unwrap(), expected, "{name}");
        let header = read_vectors_header(fixture(name)).unwrap();
        assert_eq!((header.rows, header.columns), expected.dim(), "{name}");
    }
}

#[test]
fn bad_files_are_refused_with_their_facts() {
    let cases: [(&str, &[&str]); 10] = [
        ("bad-both-triangles", &["(1, 2)", "(2, 1)"]),
        ("bad-zero-based", &["line 3: ", "index 0", "indices start at 1"]),
        ("bad-index-range", &["line 4: ", "row 3", "out of range"]),
        ("bad-truncated", &["5 declared, 3 found"]),
        ("bad-extra-entries", &["line 7: ", "4 declared"]),
        ("bad-missing-value", &["line 4: ", "value missing"]),
        ("bad-header-only", &["size line missing"]),
        ("bad-no-banner", &["line 1: ", "banner missing"]),
        ("bad-decimal-comma", &["line 3: ", "`4,5`", "comma"]),
        ("bad-count-over-32-bits", &["4294967298 declared, 2 found"]),
    ];
    for (name, facts) in cases {
        refusal(read_matrix(fixture(name), 2), facts);
        assert!(read_matrix(fixture(name), 1).unwrap_err().to_string().contains(name));
    }
    refusal(read_header(fixture("bad-count-over-32-bits")), &["4294967298 declared, 2 found"]);
}
