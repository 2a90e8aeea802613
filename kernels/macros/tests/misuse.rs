//! Misuse fails to compile, with a message at the user's own token.
//!
//! `TRYBUILD=overwrite cargo test --test misuse` rewrites the expected messages.

use std::io::Write;
use std::process::Command;

/// The compiler whose wording the files in `misuse/by_rustc` have.
const RUSTC: &str = "rustc 1.95.";

#[test]
fn misuse_does_not_compile() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/misuse/*.rs");
    let version = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(RUSTC.as_bytes()) {
        cases.compile_fail("tests/misuse/by_rustc/*.rs");
    } else {
        writeln!(std::io::stderr(), "\nSKIPPED the compile errors that are in the words of {RUSTC}x").unwrap();
    }
}
