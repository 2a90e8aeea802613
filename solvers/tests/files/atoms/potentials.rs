//! EAM files and tables of pairs.

use super::*;
use oxsolve_solvers::md::files::{read_eam, read_table};

const SIX: &str = "1 2 3\n4 5 6\n";
const TABLES: &str =
    "# UNITS: real\n\nA\nN 3 RSQ 1 7\n\n1 0 6 1\n2 0 2 1\n3 0 0 1\n\nB\nN 2 FPRIME 0 0\n\n1 1 1 1\n2 2 0 1\n";

fn alloy(densities: usize) -> String {
    let element = format!("29 63.5 3.6 fcc\n{}", SIX.repeat(1 + densities));
    format!("title\n\n\n2 Cu Ni\n6 0.5 6 1.0D0 5.0\n{element}{element}{}", SIX.repeat(3))
}

#[test]
fn the_content_tells_an_eam_file_s_format() {
    let count = |text: String| {
        read_eam(file(text.replace('\n', "\r\n")))
            .map(|tables| (tables.elements[0].name.clone(), tables.numbers().count()))
            .unwrap()
    };
    let copper = || Some("Cu".to_owned());
    assert_eq!(count(format!("title\n29 63.5\n6 0.5 6 1 5\n{}", SIX.repeat(3))), (copper(), 3 + 3 * 5));
    assert_eq!(count(alloy(1)), (copper(), 3 + 7 * 6));
    assert_eq!(count(alloy(2)), (copper(), 3 + 9 * 6));
}

#[test]
fn a_damaged_eam_file_is_refused_with_its_line() {
    let whole = alloy(1);
    for (text, facts) in [
        (whole.replacen("4 5 6", "4 x 6", 1), &["line 8", "embedding energy of Cu"][..]),
        (whole.replacen("4 5 6", "4 6", 1), &["line 9", "missing or extra"]),
        (whole.replacen("4 5 6", "4 nan 6", 1), &["line 8", "not finite"]),
        (whole.replace("2 Cu", "3 Cu"), &["line 4", "2 names"]),
        (whole.replace("6 0.5", "1e15 0.5"), &["line 5"]),
        (whole.replace("5.0", "50.0"), &["line 5", "beyond the tables"]),
        (whole.clone() + "7\n", &["line 22", "follow the last table"]),
        (whole[..whole.len() - 6].to_owned(), &["ends after line 20", "pair energy of Ni and Ni"]),
        ("# Stillinger-Weber\nSi Si Si 2.1683 2.0951 1.80 21.0 1.20\n".to_owned(), &["line 2"]),
    ] {
        refusal(read_eam(file(text)), facts);
    }
    (0..whole.len() - 1).for_each(|length| assert!(read_eam(file(&whole[..length])).is_err(), "{length}"));
}

#[test]
fn tables_are_found_by_keyword_and_checked() {
    let (table, units) = read_table(file(TABLES), Some("A")).unwrap();
    assert_eq!((table.rows(), units), (&[[1.0, 6.0, 1.0], [5.0, 2.0, 1.0], [7.0, 0.0, 1.0]][..], Some(Units::Real)));
    refusal(read_table(file(TABLES), None), &["`A`, `B`", "keyword"]);
    refusal(read_table(file(TABLES.replace(" 1\n", " -1\n").replace("RSQ -1", "RSQ 1")), Some("B")), &["not -dE/dr"]);
    refusal(read_table(file(TABLES.replace("2 2 0", "2 1 0")), Some("B")), &["line 14", "does not rise"]);
    refusal(read_table(file(TABLES.replace("RSQ", "BITMAP")), Some("A")), &["line 4", "`BITMAP`"]);
}
