//! The edges of the Matrix Market format.

use crate::support::{GENERAL, dense, file, gzip, read, refusal, refused};
use ndarray::array;
use oxsolve_solvers::sparse::files::{read_header, read_matrix, read_vectors, read_vectors_header};

fn market(qualifiers: &str, body: &str) -> String {
    format!("%%MatrixMarket {qualifiers}\n{body}")
}

#[test]
fn rare_forms_are_read() {
    let skew = market("matrix array real skew-symmetric", "3 3\n1\n2\n3\n");
    assert_eq!(dense(skew), array![[0.0, -1.0, -2.0], [1.0, 0.0, -3.0], [2.0, 3.0, 0.0]]);
    let both_sides = market("matrix coordinate double hermitian", "3 3 2\n2 1 5\n2 3 7\n");
    assert_eq!(dense(both_sides), array![[0.0, 5.0, 0.0], [5.0, 0.0, 7.0], [0.0, 7.0, 0.0]]);
    for vector in [market("vector array real general", "2\n0\n3\n"), market("vector coordinate real", "2 1\n2 3\n")] {
        assert_eq!(read_vectors(file(vector), 1).unwrap(), array![[0.0], [3.0]]);
    }
    assert_eq!(read(file(format!("{GENERAL}0 0 0\n")), 2).shape(), (0, 0));
    assert_eq!(read(file(format!("{GENERAL}5 2 0")), 2).shape(), (5, 2));
    let wide = read(file(format!("{GENERAL}1 4294967295 2\n1 4294967295 1\n1 123456789 2\n% room to look ahead\n")), 1);
    assert_eq!(wide.indices(), [123_456_788, u32::MAX - 1]);
}

#[test]
fn hard_values_are_correctly_rounded() {
    for word in [
        "9007199254740993",
        "9007199254740993.0000000000000000000001",
        "999999999999999",
        "2.2250738585072011e-308",
        "2.4703282292062328e-324",
        "1.7976931348623158e308",
        "1e-400",
        "-0",
        "0e99999999999999999999",
        "1e23",
    ] {
        for spelling in [word.to_owned(), word.replace('e', "D")] {
            let matrix = read(file(format!("{GENERAL}1 1 1\n1 1 {spelling}\n% room to look ahead\n")), 1);
            assert_eq!(matrix.data()[0].to_bits(), word.parse::<f64>().unwrap().to_bits(), "{spelling}");
        }
    }
}

#[test]
fn bad_entries_are_refused_with_their_line() {
    for (entry, fact) in [
        ("1 1 4 0", "extra `0`"),
        ("1 1 nan", "not finite"),
        ("1 1 -Infinity", "not finite"),
        ("1 1 1e309", "overflows"),
        ("1 1 1.0+999", "overflows"),
        ("1 1 1e", "not a number"),
        ("1 1 0x10", "not a number"),
        ("1 1 4.0-1", "not a number"),
        ("1 1 -", "not a number"),
        ("1 1 4\0\0", "not a number"),
        ("1 1-4", "not a number"),
        ("1 1.5", "fraction"),
        ("-1 1 4", "negative"),
        ("1.2346e+05 1 4", "rounded"),
        ("1 200001 4", "column 200001 is out of range"),
        ("4294967297 1 4", "out of range"),
        ("18446744073709551617 1 4", "out of range"),
        ("1,1,4", "comma"),
        ("1", "column missing"),
        (&format!("1 1 {}", "x".repeat(9000)), "xx...`"),
        (&"%".repeat(300_000), "256 KiB"),
    ] {
        refused(format!("{GENERAL}200000 200000 2\n{entry}\n2 2 2.00000000\n"), &["line 3: ", fact]);
    }
}

#[test]
fn contradictions_are_refused() {
    let cases: [(&str, &str, &[&str]); 11] = [
        ("coordinate complex general", "1 1 1\n1 1 1 0\n", &["line 1: ", "complex"]),
        ("coordinate real", "1 1 1\n1 1 1\n", &["line 1: ", "symmetry is missing"]),
        ("array pattern general", "1 1\n", &["line 1: ", "`pattern`"]),
        ("array real general", "1 1 1\n1 1 1\n", &["line 2: ", "`rows columns`"]),
        ("array real general", "2 1\n1 2\n", &["line 3: ", "extra `2`"]),
        ("coordinate pattern general", "1 1 1\n1 1 5\n", &["line 3: ", "extra `5`"]),
        ("coordinate real symmetric", "2 3 0\n", &["line 2: ", "2 x 3", "square"]),
        ("coordinate real skew-symmetric", "2 2 2\n2 2 1\n2 1 1.000000\n", &["line 3: ", "(2, 2)", "diagonal"]),
        ("coordinate real skew-symmetric", "2 2 2\n2 1 1\n1 2 -1\n", &["(1, 2)", "(2, 1)"]),
        ("coordinate real symmetric", "2 2 2\n2 1 1e308\n2 1 1e308\n", &["(2, 1)", "infinity"]),
        ("coordinate real general", "1 4294967296 0\n", &["line 2: ", "4294967295"]),
    ];
    for (qualifiers, body, facts) in cases {
        refused(market(&format!("matrix {qualifiers}"), body), facts);
    }
}

#[test]
fn absurd_sizes_are_refused_alike_by_the_header() {
    for (sizes, fact) in [
        ("4000000000 4000000000 1", "4000000000 rows"),
        ("4000000000 4000000000 4000000000", "4000000000 declared, 1 found"),
        ("9 9 18446744073709551615", "18446744073709551615 declared, 1 found"),
    ] {
        let text = format!("{GENERAL}{sizes}\n1 1 1\n");
        for bytes in [gzip(&text), text.into_bytes()] {
            assert_eq!(refusal(read_header(file(&bytes)), &[fact]), refused(&bytes, &[fact]));
        }
    }
    refusal(read_vectors(file(format!("{GENERAL}4000000000 4000000000 1\n1 1 1\n")), 1), &["line 2: ", "memory"]);
    let array = file(market("matrix array real general", "4000000000 1\n1\n"));
    refusal(read_vectors_header(&array), &["4000000000 declared, 1 found"]);
}

#[test]
fn the_first_fault_is_named_whatever_the_threads() {
    const LINES: usize = 120_000;
    let mut rng = fastrand::Rng::with_seed(1);
    for (round, end) in ["\n", "\r\n", "\r"].into_iter().cycle().take(12).enumerate() {
        let mut lines = vec!["12 34 5.5"; LINES];
        let first = rng.usize(..LINES - 1);
        lines[rng.usize(first + 1..LINES)] = "1 1 later";
        // Odd rounds declare too few entries instead.
        let (declared, fact) = if round % 2 == 0 { (LINES, "`first`") } else { (first, "too many") };
        if round % 4 != 1 {
            lines[first] = "1 1 first";
        }
        let path = file(format!("{GENERAL}%{}\n99 99 {declared}\n{}", " ".repeat(round), lines.join(end)));
        for threads in [1, 2, 7] {
            refusal(read_matrix(&path, threads), &[&format!("line {}: ", first + 4), fact]);
        }
    }
}

#[test]
fn a_crlf_that_straddles_blocks_is_one_line_end() {
    for shift in 0..14 {
        let (padding, entries) = (" ".repeat(shift), "1 1 1\r\n".repeat(80_000));
        refused(format!("{GENERAL}1 1 80001\n{padding}{entries}x"), &["line 80003: "]);
        refused(format!("{GENERAL}{padding}{}x", "%%%%%\r\n".repeat(40_000)), &["line 40002: "]);
    }
}
