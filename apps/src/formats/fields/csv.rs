//! Fields as delimited text: one line for each run of the last axis, and in 3-D a blank line
//! between planes.

use std::io::{self, Write};

use ndarray::ArrayD;

use super::Check;
use super::cells::{
    Evidence, check_decimal_marks, commas_may_be_within_numbers, continues_thousands, is_zero_padded, separator_of,
    spaces_may_be_within_number, split,
};
use crate::config::Precision;
use crate::util::memory::with_capacity;
use crate::util::words;

/// Writes a field of `shape`, in the shortest digits that read back exactly. `blocks` hands out its values in C order.
pub fn write(
    out: &mut impl Write,
    shape: &[usize],
    separator: u8,
    blocks: impl FnOnce(&mut dyn FnMut(&[f64]) -> io::Result<()>) -> io::Result<()>,
) -> io::Result<()> {
    // A vector is written as a column.
    let (row, mut written) = (shape[1..].last().copied().unwrap_or(1), 0_usize);
    blocks(&mut |values| {
        values.iter().try_for_each(|&value| {
            if shape.len() == 3 && written > 0 && written.is_multiple_of(shape[1] * row) {
                out.write_all(b"\n")?;
            }
            out.write_all(zmij::Buffer::new().format(value).as_bytes())?;
            written += 1;
            out.write_all(&[if written.is_multiple_of(row) { b'\n' } else { separator }])
        })
    })
}

/// More bytes than any table of `shape` needs, so that a wrong file is refused unread.
pub fn size_limit(shape: &[usize]) -> u64 {
    const BYTES_A_VALUE: u64 = 256;
    const ROOM_FOR_COMMENTS: u64 = 16 << 20;
    shape.iter().product::<usize>() as u64 * BYTES_A_VALUE + ROOM_FOR_COMMENTS
}

/// Reads a field of `shape`. The error is a message for the user.
pub fn read(text: &str, shape: &[usize], check: Check) -> Result<ArrayD<f64>, String> {
    // Each value takes a digit and a separator.
    let most = shape.iter().product::<usize>().min(text.len().div_ceil(2));
    let mut values = with_capacity(most).map_err(|error| error.to_string())?;
    let table = Table::parse(text, check, |_, value| values.extend((values.len() < most).then_some(value)))?;
    let is_transposed = shape == [table.columns, table.rows];
    table.check_shape(shape).map_err(|fault| if is_transposed { fault } else { table.with_any_ambiguity(fault) })?;
    ArrayD::from_shape_vec(shape, values).map_err(|error| error.to_string())
}

/// The rows and columns of a table of vectors that should have `length` elements, and whether its first column counts
/// its rows.
pub fn shape(text: &str, length: usize, precision: Precision) -> Result<([usize; 2], bool), String> {
    // Its first column would pass for one more vector.
    if text.starts_with(',') || text.starts_with("\"\",") {
        return Err("its first column holds labels; save it with index=False, or row.names = FALSE".into());
    }
    let (mut first, mut row, mut counts_rows) = (None, 0.0, true);
    let table = Table::parse(text, &|value| precision.check(value), |column, value| {
        if column == 1 {
            counts_rows &= value == *first.get_or_insert(value) + row;
            row += 1.0;
        }
    })?;
    let shape = [table.rows, table.columns];
    match table.ambiguity().filter(|_| shape != [1, length]) {
        Some(fault) => Err(fault),
        None if table.rows + 1 == length && shape != [1, length] && !table.heading.is_empty() => Err(format!(
            "it has {}, but the matrix has {length}; `{}` was taken for a title, so write it as a number if it is one",
            words::counted(table.rows as u64, "row"),
            words::excerpt(table.heading.trim())
        )),
        None => Ok((shape, counts_rows && table.rows > 2 && matches!(first, Some(0.0 | 1.0)))),
    }
}

/// Also takes a decimal comma, a typographic minus and Fortran's `D` exponent.
fn parse_number(cell: &str) -> Option<f64> {
    const LONGEST: usize = 1 << 12;
    cell.parse().ok().or_else(|| {
        let plain = Some(cell).filter(|cell| cell.len() <= LONGEST)?.replace(',', ".").replace('\u{2212}', "-");
        plain.replace(['d', 'D'], "e").parse().ok()
    })
}

/// Whether `line` is a title or a row of column names rather than damaged data, and if so, whether a number is among its
/// words, as in `Load case 1`.
pub(super) fn as_heading(line: &str, separator: char) -> Option<bool> {
    let is_title = separator == ' ';
    let mut cells = split(line, separator).filter(|cell| !cell.is_empty());
    let first = cells.next()?.trim_start_matches('"');
    let has_number = cells.any(|cell| parse_number(cell).is_some());
    let is_word = first.starts_with(char::is_alphabetic) && parse_number(first).is_none();
    (is_word && (is_title || !has_number)).then_some(has_number)
}

/// Rows that follow one another with no blank line between them.
#[derive(Clone, Copy)]
struct Paragraph {
    first_line: usize,
    rows: usize,
}

/// What is known of a rectangle of numbers. It takes the same memory at any size.
#[derive(Default)]
struct Table<'a> {
    rows: usize,
    columns: usize,
    /// The first, the first of another height if there is one, and the last.
    paragraphs: Vec<Paragraph>,
    /// The last line above the numbers.
    heading: &'a str,
    /// Whether the lines are split at spaces.
    has_spaces: bool,
    /// The first line that commas or spaces split, and its number.
    split_line: Option<(usize, &'a str)>,
    /// Whether some line's commas or spaces cannot lie within numbers.
    marks_separate: bool,
    /// The first line with a cell like `05` after a comma, or `050` after a space.
    padded_line: Option<(usize, &'a str)>,
}

impl<'a> Table<'a> {
    /// `take` gets each value in turn, with its column from one.
    fn parse(text: &'a str, check: Check, mut take: impl FnMut(usize, f64)) -> Result<Self, String> {
        let mut table = Self::default();
        let (mut commas, mut points) = (Evidence::default(), Evidence::default());
        let (mut separator, mut numbered_title) = (' ', None);
        let mut after_blank = true;
        for (number, line) in (1..).zip(text.lines()) {
            let line = Line::of(line);
            after_blank |= matches!(line, Line::Blank);
            let Some(line) = line.filled() else { continue };
            // Skipping a heading is safe: if it was data, the shape will not match.
            if table.rows == 0 {
                separator = separator_of(line);
                if let Some(has_number) = as_heading(line, separator) {
                    (table.heading, numbered_title) = (line, numbered_title.or(has_number.then_some((number, line))));
                    continue;
                }
                table.has_spaces = separator == ' ';
            }
            let (has_commas, mut cells, mut before) = (separator == ',', 0, "");
            table.marks_separate = table.marks_separate
                || !(has_commas && commas_may_be_within_numbers(line)
                    || table.has_spaces && spaces_may_be_within_number(line));
            for cell in split(line, separator) {
                cells += 1;
                if cells == 2 {
                    table.split_line.get_or_insert((number, line));
                }
                let value = read_cell(cell, check)
                    .map_err(|fault| table.with_any_ambiguity(format!("line {number}, column {cells}: {fault}")))?;
                commas.see(',', number, cell);
                points.see('.', number, cell);
                if has_commas && cells % 2 == 0 && is_zero_padded(cell)
                    || table.has_spaces && continues_thousands(before, cell)
                {
                    table.padded_line.get_or_insert((number, line));
                }
                before = cell;
                take(cells, value);
            }
            table.end_row(number, cells, after_blank).map_err(|fault| table.with_any_ambiguity(fault))?;
            after_blank = false;
        }
        if let Some((number, line)) = numbered_title.filter(|_| table.rows == 0) {
            let line = words::excerpt(line.trim());
            return Err(format!("line {number}: `{line}` starts with a word, as all lines do; remove the labels"));
        }
        check_decimal_marks(&commas, &points, separator == ';')?;
        Ok(table)
    }

    fn end_row(&mut self, line: usize, cells: usize, after_blank: bool) -> Result<(), String> {
        match self.paragraphs.first() {
            None => self.columns = cells,
            Some(first) if cells != self.columns => {
                let (found, first, wanted) = (words::counted(cells as u64, "value"), first.first_line, self.columns);
                let cure = "give every row the same length";
                return Err(format!("line {line} has {found}, but line {first} has {wanted}; {cure}"));
            }
            Some(_) => {}
        }
        let next = Paragraph { first_line: line, rows: 1 };
        match &mut self.paragraphs[..] {
            [.., last] if !after_blank => last.rows += 1,
            [first, last] if first.rows == last.rows => *last = next,
            [_, _, last] => *last = next,
            _ => self.paragraphs.push(next),
        }
        self.rows += 1;
        Ok(())
    }

    /// Adds what may be the real cause of a `fault`.
    fn with_any_ambiguity(&self, fault: String) -> String {
        self.ambiguity().into_iter().fold(fault, |fault, ambiguity| format!("{fault}. Also, {ambiguity}"))
    }

    /// Why the commas or spaces at which it was split may be part of its numbers, if they may.
    fn ambiguity(&self) -> Option<String> {
        let doubtful_line = self.split_line.filter(|_| !self.marks_separate);
        if self.has_spaces {
            let (number, line) = self.padded_line.or(doubtful_line)?;
            return Some(format!(
                "line {number}: `{}` is ambiguous, because its spaces could be thousands marks, or could separate \
                 columns; save it with no thousands marks, or put semicolons between the columns",
                words::excerpt(line.trim())
            ));
        }
        // A title such as `Load, kN` has a space after its comma.
        let names = split(self.heading, ',').count();
        let names_columns = names > 1 && names == self.columns && !self.heading.contains(", ");
        let padded_line = self.padded_line.filter(|_| self.columns.is_multiple_of(2));
        let (number, line) = doubtful_line.or(padded_line).filter(|_| !names_columns)?;
        Some(format!(
            "line {number}: `{}` is ambiguous, because its commas could be decimal commas or thousands marks, or could \
             separate columns; save it with decimal points and no thousands marks, or put semicolons between the columns",
            words::excerpt(line.trim())
        ))
    }

    fn check_shape(&self, shape: &[usize]) -> Result<(), String> {
        let found @ (rows, columns) = (self.rows, self.columns);
        let wanted_columns = shape.last().copied().unwrap_or(1);
        let wanted_rows: usize = shape.iter().rev().skip(1).product();
        let transposed = found == (wanted_columns, wanted_rows);
        if found != (wanted_rows, wanted_columns) && !(transposed && shape.len() == 1) {
            let cure = if transposed {
                "transpose the table"
            } else if rows == wanted_rows + 1 || columns == wanted_columns + 1 {
                "remove any row or column of labels, or change the job's size"
            } else {
                "change the table or the job's size"
            };
            return Err(format!(
                "it has {} of {}, but the job needs {} of {wanted_columns}; {cure}",
                words::counted(rows as u64, "row"),
                words::counted(columns as u64, "number"),
                words::counted(wanted_rows as u64, "row"),
            ));
        }
        if let (&[_, plane_rows, _], [_, _, ..]) = (shape, &self.paragraphs[..])
            && let Some(plane) = self.paragraphs.iter().find(|p| p.rows != plane_rows)
        {
            return Err(format!(
                "line {}: the plane that starts here has {}, but a field of {} needs \
                 {plane_rows}; put blank lines between planes only",
                plane.first_line,
                words::counted(plane.rows as u64, "row"),
                words::shape(shape)
            ));
        }
        Ok(())
    }
}

/// What a line of a table holds.
pub(super) enum Line<'a> {
    /// At most separators.
    Blank,
    Comment,
    /// Cells, up to any comment.
    Filled(&'a str),
}

impl<'a> Line<'a> {
    pub fn of(line: &'a str) -> Self {
        match without_comment(line) {
            (cells, _) if !cells.chars().all(|c| c.is_whitespace() || ",;\"".contains(c)) => Self::Filled(cells),
            (_, true) => Self::Comment,
            (_, false) => Self::Blank,
        }
    }

    pub fn filled(self) -> Option<&'a str> {
        if let Self::Filled(cells) = self { Some(cells) } else { None }
    }
}

/// `line` up to its comment, and whether it had one.
fn without_comment(line: &str) -> (&str, bool) {
    // A spreadsheet's `#N/A` or `#DIV/0!` is a bad value, not the start of a comment.
    const CELL_ERRORS: [&str; 6] = ["N/A", "DIV/0!", "VALUE!", "REF!", "NUM!", "NAME?"];
    match line.split_once('#') {
        Some((data, rest)) if !CELL_ERRORS.iter().any(|error| rest.starts_with(error)) => {
            // Old Windows C libraries print infinity as `1.#INF`.
            if data.ends_with('.') { (line, false) } else { (data, true) }
        }
        _ => (line, false),
    }
}

pub(super) fn read_cell(cell: &str, check: Check) -> Result<f64, String> {
    match parse_number(cell) {
        Some(value) => check(value).map(|()| value),
        None if cell.is_empty() => Err("the cell is empty; give it a number".into()),
        None => Err(format!(
            "`{}` is not a number; write numbers like -1.5e3, with one kind of separator between \
             them, and start any other line with #",
            words::excerpt(cell)
        )),
    }
}
