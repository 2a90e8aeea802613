//! Names of types as single words that no program takes for syntax.

use std::fmt::Write;

/// Percent-encodes all but letters, digits and harmless signs.
pub(super) fn escape(name: &str) -> String {
    let mut word = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"_-+.*/()".contains(&byte) {
            word.push(byte.into());
        } else {
            _ = write!(word, "%{byte:02X}");
        }
    }
    word
}
