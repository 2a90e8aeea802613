//! The `cg` app.

mod choosing;
mod forms;
mod jobs;
mod memory;
mod scaling;
mod settling;
mod vectors;

use crate::harness::Folder;
use crate::npy;

/// [4 -1 0; -1 5 -2; 0 -2 6], with `x.npy` as the output.
pub const K: &str = "app = 'cg'\ncg.matrix = 'plain-symmetric.mtx'\noutput.file = 'x.npy'\n";

/// The settings of the textbook's iterations.
pub const JACOBI_CG: [&str; 2] = ["cg.method=cg", "cg.preconditioner=jacobi"];

/// A job, with the same as lines.
pub fn by_jacobi_cg(job: &str) -> String {
    format!("cg.method = 'cg'\ncg.preconditioner = 'jacobi'\n{job}")
}

impl Folder {
    /// A folder with `job`, and every file of `tests/fixtures/matrix-forms`.
    pub fn with_forms(job: &str) -> Self {
        Self::with_fixtures(job, "matrix-forms")
    }

    /// Asserts what `x.npy` holds, and removes it.
    #[track_caller]
    pub fn has_solution(&self, expected: &[f64]) {
        let x = npy::values(&self.read("x.npy"));
        assert!(
            x.len() == expected.len() && x.iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-7),
            "{x:?}"
        );
        std::fs::remove_file(self.path("x.npy")).unwrap();
    }
}

/// The files of `tests/fixtures/matrix-forms` that are refused, and what the message must say.
pub const BAD_FORMS: [(&str, &[&str]); 10] = [
    ("bad-both-triangles.mtx", &["(1, 2)", "(2, 1)"]),
    ("bad-zero-based.mtx", &["line 3", "start at 1"]),
    ("bad-index-range.mtx", &["line 4", "row"]),
    ("bad-truncated.mtx", &["5 declared, 3 found"]),
    ("bad-extra-entries.mtx", &["line 7", "4 declared"]),
    ("bad-missing-value.mtx", &["line 4", "missing"]),
    ("bad-header-only.mtx", &["size line"]),
    ("bad-no-banner.mtx", &["line 1", "banner"]),
    ("bad-decimal-comma.mtx", &["line 3"]),
    ("bad-count-over-32-bits.mtx", &["4294967298 declared, 2 found"]),
];

#[cfg(feature = "cluster")]
pub use {forms::hard_systems_end_honestly, scaling::Case};
