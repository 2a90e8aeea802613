//! What the readers of matrix files and of atom files share: sources of text, numbers, and the wording of refusals.

mod memory;
mod numbers;
mod ranges;
mod relay;
mod source;

pub use ranges::PlainText;
pub(crate) use {memory::*, numbers::*, relay::*, source::*};

use oxsolve_kernels::comm::Communicator;
use std::fmt::Display;

/// The error is the `problem` of an [`Error::File`](crate::Error::File).
pub(crate) type Parsed<T> = Result<T, String>;

/// Gives every rank the problem of the first that has one.
pub(crate) fn agreed<T>(ranks: &dyn Communicator, own: Parsed<T>) -> Parsed<T> {
    let first = ranks.first_text(own.as_ref().err().map(String::as_str)).map_err(failed)?;
    first.map_or(own, |(_, problem)| Err(problem))
}

/// For a fault in the messages between the ranks that read a file.
pub(crate) fn failed(error: impl Display) -> String {
    format!("the ranks could not read it together: {error}")
}

pub(crate) fn on_line(line: u64, problem: impl Display) -> String {
    format!("line {line}: {problem}")
}

pub(crate) fn too_few(what: &str, declared: u64, found: u64) -> String {
    format!(
        "too few {what}: {declared} declared, {found} found; copy the file again if it was cut short, or correct the count"
    )
}

/// Text from the file, cut short and safe for a terminal.
pub(crate) fn quote(text: &[u8]) -> String {
    const LONGEST: usize = 40;
    let more = if text.len() > LONGEST { "..." } else { "" };
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("`{}{more}`", shown.escape_debug())
}
