//! Which of a file's named arrays is the matrix, and which the vectors.

use super::binary::Wanted;
use crate::text::{Parsed, quote};

/// The most names that a message lists.
const LISTED: usize = 5;

/// An array of numbers with at most two axes, and `place` to find it by.
pub(super) struct Variable<P> {
    pub name: String,
    pub shape: [u64; 2],
    pub place: P,
}

/// The variable that is `wanted`, and whether a `b` comes with it. `saving` is a command that writes a good file.
pub(super) fn choose<'a, P>(all: &'a [Variable<P>], wanted: Wanted, saving: &str) -> Parsed<(&'a Variable<P>, bool)> {
    let (name, what) = if wanted == Wanted::Matrix { ("A", "square matrix") } else { ("b", "array of vectors") };
    let filled: Vec<_> = all.iter().filter(|variable| !variable.shape.contains(&0)).collect();
    let mut fitting: Vec<_> = filled.iter().copied().filter(|variable| variable.name == name).collect();
    if fitting.is_empty() {
        // Scalars, such as a size or a tolerance, are often saved beside a system.
        let fits = |[rows, columns]: [u64; 2]| match wanted {
            Wanted::Matrix => rows == columns && (rows > 1 || filled.len() == 1),
            Wanted::Vectors => rows != columns || filled.len() == 1,
        };
        fitting = filled.iter().copied().filter(|variable| fits(variable.shape)).collect();
    }
    match fitting[..] {
        [only] => Ok((only, only.name != "b" && filled.iter().any(|variable| variable.name == "b"))),
        [] if filled.is_empty() => {
            Err(format!("it holds no array of numbers with one or two axes; save one, as with `{saving}`"))
        }
        [] => Err(format!("it holds no {what}, only {}; save one, as with `{saving}`", list(&filled))),
        _ => Err(format!(
            "it is ambiguous which {what} is meant: {}; name that one `{name}`, or save it alone, as with `{saving}`",
            list(&fitting)
        )),
    }
}

fn list<P>(variables: &[&Variable<P>]) -> String {
    let describe = |Variable { name, shape: [rows, columns], .. }: &Variable<P>| {
        format!("{} ({rows} x {columns})", quote(name.as_bytes()))
    };
    let listed: Vec<_> = variables.iter().take(LISTED).map(|variable| describe(variable)).collect();
    listed.join(", ") + if variables.len() > LISTED { ", ..." } else { "" }
}
