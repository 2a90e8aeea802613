//! The values in a row, each checked for what it stands for.

use crate::md::{MAX_ID, MAX_TYPES};
use crate::text::{Decimal, Parsed, quote, whole};
use percent_encoding::percent_decode;

/// A finite number.
pub(super) fn real(word: &[u8]) -> Parsed<f64> {
    match fast_float2::parse::<f64, _>(word) {
        Ok(value) if value.is_finite() => Ok(value),
        _ => Decimal::new(word)?.real(0, &mut Vec::new()),
    }
}

/// The first three `words`, which must be there.
pub(super) fn vector(words: &[&[u8]]) -> Parsed<[f64; 3]> {
    Ok([real(words[0])?, real(words[1])?, real(words[2])?])
}

pub(super) fn natural(word: &[u8]) -> Parsed<u64> {
    if (1..=18).contains(&word.len()) && word.iter().all(u8::is_ascii_digit) {
        Ok(word.iter().fold(0, |value, digit| 10 * value + u64::from(digit - b'0')))
    } else {
        whole(word)
    }
}

pub(super) fn id(word: &[u8]) -> Parsed<u64> {
    match natural(word)? {
        id @ 1..=MAX_ID => Ok(id),
        id => Err(format!("the id {id} is not between 1 and {MAX_ID}; renumber the atoms from 1")),
    }
}

/// The index of a type, from its number.
pub(super) fn kind(word: &[u8]) -> Parsed<usize> {
    match natural(word)? {
        number if (1..=MAX_TYPES as u64).contains(&number) => Ok(number as usize - 1),
        number => Err(format!("type {number} is not between 1 and {MAX_TYPES}; renumber the types from 1")),
    }
}

/// Whether a type is given by number, not by name.
pub(super) fn is_number(word: &[u8]) -> bool {
    word.iter().all(u8::is_ascii_digit) || Decimal::new(word).is_ok()
}

/// The first three `words`, which must be there.
pub(super) fn image(words: &[&[u8]]) -> Parsed<[i32; 3]> {
    let flag = |word: &[u8]| {
        let value = real(word)?;
        if f64::from(value as i32) == value {
            Ok(value as i32)
        } else {
            Err(format!("the image flag {} is not a 32-bit integer; check the columns", quote(word)))
        }
    };
    Ok([flag(words[0])?, flag(words[1])?, flag(words[2])?])
}

pub(super) fn mass(word: &[u8]) -> Parsed<f64> {
    let mass = real(word)?;
    if mass > 0.0 { Ok(mass) } else { Err(format!("the mass {} is not positive; correct it", quote(word))) }
}

pub(super) fn check_uncharged(word: &[u8]) -> Parsed<()> {
    if real(word)? == 0.0 {
        return Ok(());
    }
    Err(format!(
        "the atom has the charge {}, but electrostatics is not supported; set the charges to 0 to run without it",
        quote(word)
    ))
}

pub(super) fn check_edge(axis: usize, low: f64, high: f64) -> Parsed<()> {
    if high > low && (high - low).is_finite() {
        return Ok(());
    }
    let axis = ["x", "y", "z"][axis];
    Err(format!("the box runs from {low:?} to {high:?} along {axis}; give it a positive, finite length"))
}

pub(super) fn miscount(what: &str, expected: u64, found: u64) -> String {
    format!("expected {expected} {what}, found {found}; correct the count, or copy the file again if it was cut short")
}

/// A type's name as one word that no program takes for syntax: all but letters, digits and harmless signs are encoded.
pub(super) fn escape(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+.*/()".contains(&byte);
    name.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

/// Undoes [`escape`]. A `%` without two hexadecimal digits stays, and an empty word is no name.
pub(super) fn unescape(word: &[u8]) -> Option<String> {
    (!word.is_empty()).then(|| percent_decode(word).decode_utf8_lossy().into_owned())
}
