//! Public test data, which the repository does not hold.

use std::path::{Path, PathBuf};
use std::sync::Once;

/// A file or folder of the data, which lies in `OXSOLVE_DATA`, or else in `shared/data` beside the checkout.
///
/// Where it is absent the test is skipped with a notice, unless `OXSOLVE_REQUIRE_DATA=1`.
pub fn public_data(name: &str) -> Option<PathBuf> {
    static NOTICE: Once = Once::new();
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let path = std::env::var_os("OXSOLVE_DATA").map_or_else(beside, PathBuf::from).join(name);
    if !path.exists() {
        let why = format!("there is no {}", path.display());
        crate::skip(&NOTICE, "the tests on public data", why, "OXSOLVE_REQUIRE_DATA");
        return None;
    }
    Some(path)
}
