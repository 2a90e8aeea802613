//! Misuse of kernels fails to compile, with a message at the user's own token.
//!
//! `TRYBUILD=overwrite cargo test --test misuse` rewrites the expected messages.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
