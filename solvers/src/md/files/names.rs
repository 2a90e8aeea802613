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

/// Undoes [`escape`]. A `%` without two hexadecimal digits stays, and an empty word is no name.
pub(super) fn unescape(mut word: &[u8]) -> Option<String> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut name = Vec::new();
    while let [first, rest @ ..] = word {
        if let [b'%', high, low, after @ ..] = word
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            name.push((16 * high + low) as u8);
            word = after;
        } else {
            name.push(*first);
            word = rest;
        }
    }
    (!name.is_empty()).then(|| String::from_utf8_lossy(&name).into_owned())
}
