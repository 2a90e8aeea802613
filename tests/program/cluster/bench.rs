//! Benchmarks under a launcher.

use crate::bench::{JOBS, rows};
use crate::harness::{Folder, Outcome, assert_close, assert_has};

#[test]
fn rank_counts_agree_and_scale() {
    let folder = Folder::with_every_app();
    for (ranks, weak) in [(1, None), (3, None), (1, Some("--weak")), (3, Some("--weak"))] {
        let mut command = folder.launcher(ranks, &["bench", "--backends=cpu", "--threads=1", "--repeat=1", "--json"]);
        let outcome = Outcome::of(command.args(JOBS.map(|job| job.0)).args(weak));
        folder.write(&format!("{ranks}{}", weak.unwrap_or_default()), &outcome.exits(0).stdout);
    }
    let rows = rows(folder.oxsolve(&["report", "1", "3", "1--weak", "3--weak", "--json", "--html=r.html"]).exits(0));
    let grown = ["120 x 50", "120 x 50", "23 x 10 x 11", "1800 rows", "1800 rows", "768 atoms", "15000"];
    for (at, size) in grown.into_iter().enumerate() {
        let [one, three, weak_one, weak_three] = [0, 7, 14, 21].map(|first| &rows[first + at]);
        let ratio =
            |key: &str, rows: [&serde_json::Value; 2]| rows[0][key].as_f64().unwrap() / rows[1][key].as_f64().unwrap();
        assert_eq!((&three["agrees"], &three["ranks"]), (&true.into(), &3.into()));
        assert_close(&three["efficiency"], ratio("median", [one, three]) / 3.0, 1e-12);
        assert_close(&weak_three["efficiency"], ratio("rate", [weak_three, weak_one]) / 3.0, 1e-12);
        assert_has(weak_three["problem"].as_str().unwrap(), &[size]);
    }
    assert_has(&folder.text("r.html"), &["Strong scaling", "Weak scaling"]);
}
