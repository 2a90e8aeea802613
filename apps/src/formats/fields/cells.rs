//! Splitting a table's lines into cells, and whether its commas, points and spaces lie within numbers instead.

use oxsolve_kernels::Or;
use oxsolve_kernels::comm::Communicator;

use crate::util::words;

const SIGNS: [char; 3] = ['+', '-', '\u{2212}'];

/// Evidence on whether one mark, a comma or a point, is the decimal one.
#[derive(Default)]
pub struct Evidence {
    /// The first line and cell that have the mark.
    first: Option<(usize, String)>,
    /// Somewhere the mark stands where a thousands separator could not.
    is_decimal: bool,
}

impl Evidence {
    pub fn see(&mut self, mark: char, line: usize, cell: &str) {
        if !self.is_decimal && cell.contains(mark) {
            self.first.get_or_insert_with(|| (line, cell.to_owned()));
            self.is_decimal = !is_grouped(cell.trim_start_matches(SIGNS), mark);
        }
    }

    /// That of all ranks' parts of a table, but for its line.
    pub fn of_all(self, ranks: &dyn Communicator) -> oxsolve_kernels::Result<Self> {
        let first = ranks.first_text(self.first.as_ref().map(|(_, cell)| cell.as_str()))?;
        Ok(Self { first: first.map(|(_, cell)| (0, cell)), is_decimal: ranks.reduce::<Or>(self.is_decimal)? })
    }
}

/// Refuses a table in which a mark that was read as decimal may separate thousands.
pub fn check_decimal_marks(commas: &Evidence, points: &Evidence, has_semicolons: bool) -> Result<(), String> {
    let ((line, cell), doubt) = match (&commas.first, &points.first) {
        (Some(comma), Some((line, cell))) => (comma, format!("line {line} has `{}`", words::excerpt(cell))),
        (Some(comma), None) if !commas.is_decimal => (comma, "its comma may separate thousands".to_owned()),
        // Spreadsheets write semicolons in the countries where 1.234 is over a thousand.
        (None, Some(point)) if !points.is_decimal && has_semicolons => {
            (point, "among semicolons its point may separate thousands".to_owned())
        }
        _ => return Ok(()),
    };
    Err(format!(
        "line {line}: `{}` is ambiguous, because {doubt}; save the table with commas between numbers, \
         decimal points, and no thousands separators",
        words::excerpt(cell)
    ))
}

/// Whether a line's commas could lie within numbers: in one, as in `2,5`, `1.234,5e3` or `1,234.5`, or in each of
/// several that spaces separate.
pub fn commas_may_be_within_numbers(line: &str) -> bool {
    let is_number = |word: &str| {
        let word = word.trim_matches('"').trim_start_matches(SIGNS);
        let (digits, exponent) = word.split_once(['e', 'E', 'd', 'D']).unwrap_or((word, "0"));
        let has_marks = |decimal, thousands| {
            let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, "0"));
            is_digits(fraction) && (is_digits(whole) || is_grouped(whole, thousands))
        };
        is_digits(exponent.trim_start_matches(SIGNS)) && (has_marks(',', '.') || has_marks('.', ','))
    };
    line.trim_end().trim_end_matches(',').split_ascii_whitespace().all(is_number)
}

/// Whether a line could be one number whose thousands spaces separate, as `1 234` or `-12 500.5`.
pub fn spaces_may_be_within_number(line: &str) -> bool {
    let (whole, fraction) = line.trim().split_once('.').unwrap_or((line.trim(), "0"));
    let whole = whole.trim_start_matches(SIGNS);
    is_digits(fraction) && (is_digits(whole) || is_grouped(whole, ' '))
}

/// Whether a `cell` can hardly be anything but the next three digits of the one `before` it, as in `4 050`.
pub fn continues_thousands(before: &str, cell: &str) -> bool {
    let (before, whole) = (before.trim_start_matches(SIGNS), cell.split_once('.').map_or(cell, |(whole, _)| whole));
    whole.len() == 3 && is_zero_padded(whole) && before.len() <= 3 && is_digits(before) && !before.starts_with('0')
}

/// Whether a cell starts with a needless zero, as the digits after a decimal comma may.
pub fn is_zero_padded(cell: &str) -> bool {
    cell.len() > 1 && cell.starts_with('0') && is_digits(cell)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|digit| digit.is_ascii_digit())
}

/// Whether `text` is a whole number whose thousands `mark` separates.
fn is_grouped(text: &str, mark: char) -> bool {
    text.split_once(mark).is_some_and(|(first, rest)| {
        let leads = first.len() <= 3 && !first.starts_with('0') && is_digits(first);
        leads && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
    })
}

/// The separator that `line` has outside its quotes. A space stands for any run of white space.
pub fn separator_of(line: &str) -> char {
    let has = |text: &str| line.trim().split('"').step_by(2).any(|part| part.contains(text));
    let marks = [(';', has(";")), ('\t', has("\t") && !has(",\t")), (',', has(",")), ('|', has("|"))];
    marks.into_iter().find(|(_, is_there)| *is_there).map_or(' ', |(mark, _)| mark)
}

/// The cells of `line`, without padding, quotes, or the empty cells that end it. It takes the same memory for a line of
/// any length, which a `csv::Reader` would copy.
pub fn split(line: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut rest = line.trim_end();
    while let Some(shorter) = rest.strip_suffix("\"\"").unwrap_or(rest).strip_suffix(separator) {
        rest = shorter.trim_end();
    }
    std::iter::from_fn(move || {
        // A quote opens a cell only as its first character.
        rest = if separator == ' ' { rest.trim_ascii_start() } else { rest.trim_start_matches(' ') };
        let length = match separator {
            _ if rest.is_empty() => return None,
            ' ' => rest.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(rest.len()),
            _ => first_cell(rest, separator),
        };
        let cell = rest[..length].trim();
        rest = rest.get(length + 1..).unwrap_or_default();
        Some(cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell).trim())
    })
}

/// Its length in `text`, quotes included. A doubled quote closes one quoted part, and opens the next.
fn first_cell(text: &str, separator: char) -> usize {
    let mut rest = text;
    while let Some(quoted) = rest.strip_prefix('"') {
        rest = quoted.split_once('"').map_or("", |(_, after)| after);
    }
    text.len() - rest.len() + rest.find(separator).unwrap_or(rest.len())
}
