//! A matrix that many ranks read between them.

use super::support::{GENERAL, Matrix, bits, file, gzip, refusal};
use oxsolve_solvers::sparse::files::{read_matrix, read_share};
use oxsolve_solvers::sparse::split_rows;
use oxsolve_testkit::on_ranks;
use std::fmt::Write;
use std::path::Path;

/// The ranks get their rows of what one reader gets, or else its message.
#[track_caller]
fn assert_shared(path: &Path, ranks: usize) {
    let (whole, shares) = (read_matrix(path, 1), on_ranks(ranks, |ranks| read_share(path, &*ranks, 2)));
    for (rank, share) in shares.into_iter().enumerate() {
        match &whole {
            Ok(whole) => {
                let expected: Matrix = whole.slice_outer(split_rows(whole.view(), ranks)[rank].clone()).to_owned();
                let share = share.unwrap();
                assert!(share.shape() == expected.shape() && bits(&share) == bits(&expected), "{path:?} on {ranks}");
            }
            Err(error) => assert!(error.to_string().contains(&refusal(share, &[])), "{path:?} on {ranks}: {error}"),
        }
    }
}

#[test]
fn duplicates_add_up_in_file_order_on_any_ranks() {
    let mut random = fastrand::Rng::with_seed(5);
    for case in 0..60 {
        let (size, listed) = (random.usize(1..30), random.usize(..400));
        let (symmetry, end) = (["general", "symmetric"][case % 2], ["\n", "\r\n", "\r"][case % 3]);
        let mut text =
            format!("%%MatrixMarket matrix coordinate real {symmetry}{end}% a remark{end}{size} {size} {listed}");
        for _ in 0..listed {
            let (row, gap) = (random.usize(1..=size), if random.u8(..20) == 0 { end } else { "" });
            write!(text, "{end}{gap}{row} {} {:e}", random.usize(1..=row), random.f64().powi(9)).unwrap();
        }
        let bytes = if case % 5 == 0 { gzip(text) } else { text.into() };
        assert_shared(file(bytes).path(), random.usize(2..10));
    }
}

#[test]
fn every_stored_form_gives_the_same_shares() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    let folders = ["matrix-forms", "binary-matrices"].map(|name| fixtures.join(name)).into_iter();
    let files: Vec<_> =
        folders.flat_map(|folder| std::fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() > 20);
    files.iter().for_each(|path| assert_shared(path, 3));
}

#[test]
fn a_fault_in_any_share_is_named_by_its_line() {
    let lines = |count: usize| (1..=count).map(|at| format!("{0} {0} 1\n", at % 50 + 1)).collect::<String>();
    for body in [lines(80) + "7 7 x\n" + &lines(19), lines(99), lines(101), lines(98) + "50 50 1e308\n50 50 1e308\n"] {
        let file = file(format!("{GENERAL}50 50 100\n{body}"));
        assert!(read_matrix(file.path(), 1).is_err());
        assert_shared(file.path(), 4);
    }
}

#[test]
fn a_packed_file_is_dealt_out_in_batches() {
    let lines: String = (0..600_000).map(|at| format!("{} {} 0.1\n", at % 997 + 1, at % 13 + 1)).collect();
    assert_shared(file(gzip(format!("{GENERAL}997 13 600000\n{lines}"))).path(), 3);
}
