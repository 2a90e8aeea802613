//! The Matrix Market format.

use super::layout::{COMPLEX, Entry, Layout, SKEW_PATTERN, Sink, Symmetry, index};
use crate::support::threads::on_threads;
use crate::text::{
    Decimal, Parsed, Source, Stopped, first_line, leading_digits, leading_real, on_line, quote, too_few, whole, words,
};
use std::sync::{Mutex, mpsc};

pub(super) const BANNER: &str = "`%%MatrixMarket matrix coordinate real general`";

/// A file's banner and size line.
pub(super) struct Market {
    pub layout: Layout,
    /// On each line: 2, or 1 for a sparse `vector`, or 0 for the array form.
    indices: usize,
    has_values: bool,
}

/// What a block held, up to its first fault.
#[derive(Default)]
struct Found {
    entries: Vec<Entry>,
    /// Not counting the faulty one.
    lines: u64,
    fault: Option<String>,
}

/// What follows `%%MatrixMarket`, if `line` is a banner.
pub(super) fn banner(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start().strip_prefix(b"%")?;
    let (name, rest) = line.strip_prefix(b"%").unwrap_or(line).trim_ascii_start().split_at_checked(12)?;
    name.eq_ignore_ascii_case(b"MatrixMarket").then_some(rest)
}

impl Market {
    /// Reads from after the `banner`, which is the source's last line, to the size line.
    pub fn open(source: &mut Source, banner: &[u8]) -> Parsed<Self> {
        let (vector, array, has_values, symmetry) = qualifiers(banner).map_err(|why| on_line(source.line, why))?;
        let size_line = source.line_unless(is_comment)?;
        let (line, text) =
            size_line.ok_or("size line missing: the file ends after its banner and comments; export it again")?;
        let sizes = words(&text).map(whole).collect::<Parsed<Vec<_>>>();
        let sizes = sizes.map_err(|why| on_line(line, format!("in the size line, {why}")))?;
        let (sizes, indices) = match sizes[..] {
            [rows, columns, listed] if !array => ([rows, columns, listed], 2),
            [rows, listed] if !array && vector => ([rows, 1, listed], 1),
            [rows, columns] if array => ([rows, columns, 0], 0),
            [rows] if array && vector => ([rows, 1, 0], 0),
            _ => {
                let needed =
                    if array { "`array` needs `rows columns`" } else { "`coordinate` needs `rows columns entries`" };
                let problem = format!("the size line is {}, but {needed}; correct it or the banner", quote(&text));
                return Err(on_line(line, problem));
            }
        };
        let mut layout = Layout::new(sizes, symmetry, line)?;
        if array {
            layout.listed = match symmetry {
                Symmetry::General => layout.positions(),
                Symmetry::Symmetric => (layout.positions() + u64::from(layout.rows)) / 2,
                Symmetry::Skew => (layout.positions() - u64::from(layout.rows)) / 2,
            };
        }
        Ok(Self { layout, indices, has_values })
    }

    pub fn is_array(&self) -> bool {
        self.indices == 0
    }

    /// The fewest bytes that the declared entries could take.
    pub fn least_bytes(&self) -> u64 {
        self.layout.listed.saturating_mul(2 * (self.indices as u64 + u64::from(self.has_values)))
    }

    /// Gives `take` every listed entry in file order, the array form's zeros included.
    pub fn read(
        &self,
        source: &mut Source,
        threads: usize,
        mut take: impl FnMut(&mut Vec<Entry>) -> Parsed<()> + Send,
    ) -> Parsed<()> {
        let Layout { listed, line: size_line, .. } = self.layout;
        let (mut line, mut count, mut next) = (size_line + 1, 0, (self.first_row(0), 0));
        let parse = |text: &[u8], found: &mut Found| self.parse(text, usize::MAX, found);
        for_each_block(source, threads, parse, |text, found| {
            let text = text.map_err(|stopped| stopped.problem(line))?;
            let room = listed - count;
            if found.entries.len() as u64 + u64::from(found.fault.is_some()) > room {
                // Only now is it known how many entries came before.
                self.parse(text, room as usize, found);
            }
            if let Some(fault) = found.fault.take() {
                return Err(on_line(line + found.lines, fault));
            }
            (line, count) = (line + found.lines, count + found.entries.len() as u64);
            if self.is_array() {
                self.place(&mut found.entries, &mut next);
            }
            take(&mut found.entries)
        })?;
        if count < listed { Err(on_line(size_line, too_few("entries", listed, count))) } else { Ok(()) }
    }

    /// Reads any run of the lines of the coordinate form, and counts its entries. A fault's line is not known.
    pub fn read_part(&self, source: &mut Source, threads: usize, sink: &mut impl Sink) -> Parsed<u64> {
        let (parse, mut count) = (|text: &[u8], found: &mut Found| self.parse(text, usize::MAX, found), 0);
        for_each_block(source, threads, parse, |text, found| {
            text.map_err(|stopped| stopped.problem(0))?;
            count += found.entries.len() as u64;
            found.fault.take().map_or_else(|| sink.extend(&found.entries), Err)
        })?;
        Ok(count)
    }

    /// Where a column of the array form starts.
    fn first_row(&self, column: u32) -> u32 {
        match self.layout.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric => column,
            Symmetry::Skew => column + 1,
        }
    }

    /// Gives the array form's values their positions, from the `next` row and column on.
    fn place(&self, entries: &mut [Entry], next: &mut (u32, u32)) {
        for entry in entries {
            (entry.row, entry.column) = *next;
            next.0 += 1;
            if next.0 == self.layout.rows {
                *next = (self.first_row(next.1 + 1), next.1 + 1);
            }
        }
    }

    /// Parses whole lines, of which at most `room` may be entries.
    fn parse(&self, mut text: &[u8], room: usize, found: &mut Found) {
        let (mut entries, mut lines, mut fault) = (std::mem::take(&mut found.entries), 0, None);
        let mut scratch = Vec::new();
        entries.clear();
        while !text.is_empty() {
            if entries.len() < room
                && let Some((entry, rest)) = self.plain_line(text)
            {
                entries.push(entry);
                text = rest;
            } else {
                let (length, taken) = first_line(text);
                match self.any_line(&text[..length], entries.len() < room, &mut scratch) {
                    Ok(entry) => entries.extend(entry),
                    Err(problem) => {
                        fault = Some(problem);
                        break;
                    }
                }
                text = &text[taken..];
            }
            lines += 1;
        }
        *found = Found { entries, lines, fault };
    }

    /// A valid entry in the usual spelling, and the text after its line. It leaves all else to [`Self::any_line`].
    #[inline(always)]
    fn plain_line<'a>(&self, text: &'a [u8]) -> Option<(Entry, &'a [u8])> {
        let (mut entry, mut text) = (Entry { row: 0, column: 0, value: 1.0 }, skip_blanks(text));
        if self.indices > 0 {
            (entry.row, text) = plain_index(text, self.layout.rows)?;
        }
        if self.indices > 1 {
            (entry.column, text) = plain_index(after_gap(text)?, self.layout.columns)?;
        }
        if self.has_values {
            let start = if self.is_array() { text } else { after_gap(text)? };
            let (value, length) = leading_real(start)?;
            (entry.value, text) = (value, &start[length..]);
        }
        let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] | [b'\r', rest @ ..]) = skip_blanks(text) else {
            return None;
        };
        (self.is_array() || self.layout.allows(entry)).then_some((entry, rest))
    }

    #[inline(never)]
    fn any_line(&self, line: &[u8], has_room: bool, scratch: &mut Vec<u8>) -> Parsed<Option<Entry>> {
        if line.trim_ascii().is_empty() || is_comment(line) {
            return Ok(None);
        } else if !has_room {
            let (listed, line) = (self.layout.listed, quote(line));
            return Err(format!("too many entries: {listed} declared, but {line} follows them; correct the size line"));
        }
        let form = || [&["row", "column"][..self.indices], &["value"][..self.has_values.into()]].concat().join(" ");
        let mut words = words(line);
        let mut word = |name| words.next().ok_or_else(|| format!("{name} missing; write each entry as `{}`", form()));
        let mut entry = Entry { row: 0, column: 0, value: 1.0 };
        if self.indices > 0 {
            entry.row = index("row", whole(word("row")?)?, self.layout.rows)?;
        }
        if self.indices > 1 {
            entry.column = index("column", whole(word("column")?)?, self.layout.columns)?;
        }
        if self.has_values {
            entry.value = Decimal::new(word("value")?)?.real(0, scratch)?;
        }
        if let Some(extra) = words.next() {
            let (extra, form) = (quote(extra), form());
            return Err(format!(
                "extra {extra} after the `{form}` that the banner declares; remove it, or correct the banner"
            ));
        }
        if self.is_array() { Ok(Some(entry)) } else { self.layout.check(entry).map(Some) }
    }
}

/// Whether the banner declares a vector, the array form and values, and its symmetry.
fn qualifiers(banner: &[u8]) -> Parsed<(bool, bool, bool, Symmetry)> {
    let lower = banner.to_ascii_lowercase();
    let mut words = words(&lower);
    let unknown = |what: &str, word: Option<&[u8]>, known: &str| {
        Err(format!("the banner's {what} is {}; write {known}", word.map_or_else(|| "missing".into(), quote)))
    };
    let vector = match words.next() {
        Some(b"matrix") => false,
        Some(b"vector") => true,
        other => return unknown("object", other, "`matrix` or `vector`"),
    };
    let array = match words.next() {
        Some(b"coordinate") => false,
        Some(b"array") => true,
        other => return unknown("format", other, "`coordinate` or `array`"),
    };
    let has_values = match words.next() {
        Some(b"real" | b"double" | b"integer" | b"unsigned-integer") => true,
        Some(b"pattern") if !array => false,
        Some(b"complex") => return Err(COMPLEX.into()),
        other => return unknown("field", other, "`real`, `integer` or, with `coordinate`, `pattern`"),
    };
    let symmetry = match words.next() {
        Some(b"general") => Symmetry::General,
        None if vector => Symmetry::General,
        Some(b"symmetric" | b"hermitian") => Symmetry::Symmetric,
        Some(b"skew-symmetric") if has_values => Symmetry::Skew,
        Some(b"skew-symmetric") => return Err(SKEW_PATTERN.into()),
        other => return unknown("symmetry", other, "`general`, `symmetric` or `skew-symmetric`"),
    };
    match words.next() {
        Some(extra) => Err(format!("the banner ends in an extra {}; remove it", quote(extra))),
        None => Ok((vector, array, has_values, symmetry)),
    }
}

fn is_comment(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"%")
}

#[inline(always)]
fn plain_index(text: &[u8], size: u32) -> Option<(u32, &[u8])> {
    let (value, length) = leading_digits(text)?;
    let index = value.wrapping_sub(1);
    (index < size.into()).then(|| (index as u32, &text[length..]))
}

#[inline(always)]
fn after_gap(text: &[u8]) -> Option<&[u8]> {
    let [b' ' | b'\t', rest @ ..] = text else { return None };
    Some(skip_blanks(rest))
}

#[inline(always)]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

/// Gives each remaining block to `parse`, in parallel, and then to `commit`, one at a time and in file order.
///
/// `commit` is passed from each block to the next like a baton. A block that fails drops it, which stops every
/// later one, so the error is the first in the file.
fn for_each_block(
    source: &mut Source,
    threads: usize,
    parse: impl Fn(&[u8], &mut Found) + Sync,
    mut commit: impl FnMut(Result<&[u8], Stopped>, &mut Found) -> Parsed<()> + Send,
) -> Parsed<()> {
    let threads = threads.min(source.likely_blocks());
    let (start, first_turn) = mpsc::sync_channel(1);
    start.send(&mut commit).expect("the receiver is at hand");
    let next = Mutex::new((source, first_turn));
    let results = on_threads(threads, || {
        let (mut block, mut found) = (Vec::new(), Found::default());
        loop {
            let (pass, next_turn) = mpsc::sync_channel(1);
            let Ok(mut next) = next.lock() else { return Ok(()) };
            let read = next.0.block(&mut block);
            if read.is_ok() && block.is_empty() {
                return Ok(());
            }
            let turn = std::mem::replace(&mut next.1, next_turn);
            drop(next);
            if read.is_ok() {
                parse(&block, &mut found);
            }
            let Ok(commit) = turn.recv() else { return Ok(()) };
            commit(read.map(|()| &block[..]), &mut found)?;
            // Only a panic takes the receiver away, and joining reports that.
            _ = pass.send(commit);
        }
    });
    results.into_iter().collect()
}
