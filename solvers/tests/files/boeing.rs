//! Harwell-Boeing and Rutherford-Boeing files.

use crate::support::{dense, file, read, refusal, refused};
use ndarray::array;
use oxsolve_solvers::sparse::files::{read_header, read_vectors, read_vectors_header};

/// Two right-hand sides, then their solutions.
pub const WITH_VECTORS: &str = "\
A title                                                                 KEY
             7             1             1             1             4
RSA                        2             2             3             0
(16I5)          (16I5)          (10F7.1)            (3F5.1)
FNX                        2             0
    1    3    4
    1    2    2
    4.0   -1.0    5.0
  3.0  4.0  4.0
 -1.0
  1.0  1.0  1.0
  0.0
";

/// A column of three values.
fn column(format: &str, values: &str) -> String {
    format!("\n3 1 1 1\nrra 3 1 3 0\n(2I1) (3I1) {format}\n14\n123\n{values}")
}

#[test]
fn fields_follow_the_rules_of_fortran() {
    for (format, values, expected) in [
        ("(3E8.2)", "-.15E+01-.25D-01 .25-120\n", [-1.5, -0.025, 0.25e-120]),
        ("(3E9.2)", " 0.15E 01-0.25E 02 0.35E-01\n", [1.5, -25.0, 0.035]),
        ("(10F7.1)", "    123-123456   12.5\n", [12.3, -12345.6, 12.5]),
        ("(1P,4E10.2)", "  1.50E+01     15.00       150\n", [15.0, 1.5, 0.15]),
        ("(-1p2f6.2)", "  1.50  2.50\n  3.50", [15.0, 25.0, 35.0]),
        ("(1P5D9.2)", " 1.50D+00-2.50D+00 3.50D+00       \n", [1.5, -2.5, 3.5]),
        ("(3G9.3)", "-1.50    -.250E-05-3.50\n", [-1.5, -0.25e-5, -3.5]),
        ("(3(1X,ES9.1E3))", "  1.5E+000 -2.5E+000  3.5E+100\n", [1.5, -2.5, 3.5e100]),
        ("(2X,3I2.2)", "  01-213\n", [1.0, -2.0, 13.0]),
        // As SciPy writes them.
        (
            "(3E25.16)",
            "  1.5000000000000000E+00 -3.0000000000000000E+00-2.0000000000000000E-120\n",
            [1.5, -3.0, -2e-120],
        ),
    ] {
        assert_eq!(read(file(column(format, values)), 1).data(), expected, "{format}");
    }
}

#[test]
fn right_hand_sides_are_read() {
    assert_eq!(dense(WITH_VECTORS), array![[4.0, -1.0], [-1.0, 5.0]]);
    let supplementary =
        "title\nrhsrd case 1   r             2             2             4\n(3F5.1)\n  3.0  4.0  4.0\n -1.0\n";
    for text in [WITH_VECTORS, supplementary] {
        assert_eq!(read_vectors(file(text), 1).unwrap(), array![[3.0, 4.0], [4.0, -1.0]]);
        assert_eq!(read_vectors_header(file(text)).unwrap().entries, 4);
    }
    refused(supplementary, &["not a matrix"]);
    refusal(read_vectors(file(supplementary.replace("rhsrd", "rhsrs")), 1), &["line 2: ", "sparse"]);
    refusal(read_vectors(file(WITH_VECTORS.replace("FNX", "MNN")), 1), &["line 5: ", "sparse"]);
    refusal(read_vectors(file(column("(3I1)", "123\n")), 1), &["no right-hand side"]);
}

#[test]
fn faults_are_refused_with_their_line() {
    for (from, to, facts) in [
        ("RSA", "CSA", ["line 3: ", "complex"]),
        ("RSA", "rse", ["line 3: ", "elemental"]),
        ("RSA", "RZA", ["line 8: ", "diagonal"]),
        ("(10F7.1)", "(10A7)", ["line 4: ", "`(10A7)`"]),
        ("    1    3    4", "    0    2    3", ["line 6: ", "start at 1"]),
        ("    1    3    4", "    1    5    4", ["line 6: ", "never fall"]),
        ("    1    3    4", "    1    3    5", ["line 6: ", "3 declared, 4 found"]),
        ("    1    2    2", "    1    2    3", ["line 7: ", "row 3 is out of range"]),
        ("    1    2    2", "    1    2    1", ["(1, 2)", "(2, 1)"]),
        ("   -1.0    5.0", "           5.0", ["line 8: ", "not 3 numbers"]),
        ("   -1.0    5.0", "*******    5.0", ["line 8: ", "not a number"]),
        ("   -1.0    5.0", " -1 5", ["line 8: ", "no decimal point"]),
    ] {
        refused(WITH_VECTORS.replace(from, to), &facts);
    }
    refused(column("(3F5.2)", " 1.25 2.25 3.2"), &["line 7: ", "ends inside a field"]);
    refused(column("(2F5.2)", " 1.25 2.25\n"), &["3 declared, 2 found"]);
    refused(column("(3I2)", " 1 2 3\n 4\n"), &["line 8: ", "follows"]);
    let absurd = column("(3I1)", "123\n").replace("3 1 3 0", "3 1 4294967299 0");
    refusal(read_header(file(absurd)), &["4294967299 declared, 3 found"]);
}
