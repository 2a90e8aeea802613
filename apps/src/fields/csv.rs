//! Fields as delimited text: one line for each run of the last axis, and in 3-D a blank line
//! between planes.

use std::io::{self, Write};

use ndarray::ArrayD;

use crate::precision::Precision;
use crate::words;

/// Writes a field's values, given in C order.
pub struct Writer<W> {
    out: W,
    separator: u8,
    row_values: usize,
    /// Absent below three dimensions.
    plane_values: Option<usize>,
    written: usize,
}

impl<W: Write> Writer<W> {
    /// A writer for a field of `shape`.
    pub fn new(out: W, shape: &[usize], separator: u8) -> Self {
        Self {
            out,
            separator,
            row_values: shape.last().copied().unwrap_or(1),
            plane_values: (shape.len() == 3).then(|| shape[1] * shape[2]),
            written: 0,
        }
    }

    /// Appends `value`, in the shortest digits that read back exactly.
    pub fn push(&mut self, value: f64) -> io::Result<()> {
        let starts_plane = |values| self.written > 0 && self.written.is_multiple_of(values);
        if self.plane_values.is_some_and(starts_plane) {
            self.out.write_all(b"\n")?;
        }
        self.out.write_all(zmij::Buffer::new().format(value).as_bytes())?;
        self.written += 1;
        let ends_row = self.written.is_multiple_of(self.row_values);
        self.out.write_all(&[if ends_row { b'\n' } else { self.separator }])
    }
}

/// More bytes than any table of `shape` needs, so that a wrong file is refused unread.
pub fn size_limit(shape: &[usize]) -> u64 {
    const BYTES_A_VALUE: u64 = 256;
    const ROOM_FOR_COMMENTS: u64 = 16 << 20;
    shape.iter().product::<usize>() as u64 * BYTES_A_VALUE + ROOM_FOR_COMMENTS
}

/// Reads a field of `shape`. The error is a message for the user.
pub fn read(text: &str, shape: &[usize], precision: Precision) -> Result<ArrayD<f64>, String> {
    let table = Table::parse(text, precision)?;
    table.check_shape(shape)?;
    ArrayD::from_shape_vec(shape, table.values).map_err(|error| error.to_string())
}

/// The rows and columns of a table of any size, and any reason to doubt that each column is meant as one.
pub fn shape(text: &str, precision: Precision) -> Result<([usize; 2], Option<&'static str>), String> {
    // Its first column would pass for one more vector.
    if text.starts_with(',') || text.starts_with("\"\",") {
        return Err("its first column holds labels; save it with index=False, or row.names = FALSE".into());
    }
    let Table { values, columns, .. } = Table::parse(text, precision)?;
    let rows = || values.chunks(columns.max(1));
    let counts_from =
        |first: u32| rows().len() > 2 && rows().zip(first..).all(|(row, number)| row[0] == f64::from(number));
    let has_only_commas = text.contains(',') && !text.contains(['.', ';', '\t']) && !text.contains(", ");
    let doubt = if counts_from(0) || counts_from(1) {
        Some("the first counts the rows; if it holds labels, remove it")
    } else if columns == 2 && has_only_commas && rows().all(|row| row[1] >= 0.0) {
        Some("they could be one with decimal commas; if so, save it with decimal points")
    } else {
        None
    };
    Ok(([rows().len(), columns], doubt))
}

#[derive(Clone, Copy, PartialEq)]
enum Separator {
    Mark(char),
    Spaces,
}

impl Separator {
    fn of(line: &str) -> Self {
        if line.contains(';') {
            Self::Mark(';')
        } else if line.trim().contains('\t') && !line.contains(",\t") {
            Self::Mark('\t')
        } else if line.contains(',') {
            Self::Mark(',')
        } else if line.contains('|') {
            Self::Mark('|')
        } else {
            Self::Spaces
        }
    }

    /// The cells of `line`, without padding, quotes, or the empty cells that end it.
    fn split(self, line: &str) -> Vec<&str> {
        let mut cells: Vec<&str> = match self {
            Self::Mark(mark) => line.split(mark).map(unquote).collect(),
            Self::Spaces => line.split_ascii_whitespace().map(unquote).collect(),
        };
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        cells
    }
}

fn unquote(cell: &str) -> &str {
    let cell = cell.trim();
    let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.unwrap_or(cell).trim()
}

/// Also takes a decimal comma, a typographic minus and Fortran's `D` exponent.
fn parse_number(cell: &str) -> Option<f64> {
    cell.parse().ok().or_else(|| {
        let plain = cell.replace(',', ".").replace('\u{2212}', "-");
        plain.replace(['d', 'D'], "e").parse().ok()
    })
}

/// Whether `line` is a title or a row of column names rather than damaged data.
fn is_heading(line: &str) -> bool {
    let cells = Separator::of(line).split(line);
    let first_word = cells.iter().find(|cell| !cell.is_empty());
    first_word.is_some_and(|word| word.starts_with(char::is_alphabetic))
        && cells.iter().all(|cell| parse_number(cell).is_none())
}

/// Evidence on whether one mark, a comma or a point, is the decimal one.
#[derive(Default)]
struct Evidence<'a> {
    /// The first line and cell that have the mark.
    first: Option<(usize, &'a str)>,
    /// Somewhere the mark stands where a thousands separator could not.
    is_decimal: bool,
}

impl<'a> Evidence<'a> {
    fn see(&mut self, mark: char, line: usize, cell: &'a str) {
        if !self.is_decimal
            && let Some((whole, fraction)) = cell.split_once(mark)
        {
            self.first.get_or_insert((line, cell));
            let whole = whole.trim_start_matches(['+', '-', '\u{2212}']);
            let groups_thousands = (1..=3).contains(&whole.len())
                && !whole.starts_with('0')
                && fraction.len() == 3
                && fraction.bytes().all(|digit| digit.is_ascii_digit());
            self.is_decimal = !groups_thousands;
        }
    }
}

/// Refuses a table in which a mark that was read as decimal may separate thousands.
fn check_decimal_marks(commas: &Evidence, points: &Evidence, separator: Option<Separator>) -> Result<(), String> {
    let ((line, cell), doubt) = match (commas.first, points.first) {
        (Some(comma), Some((line, cell))) => (comma, format!("line {line} has `{}`", words::excerpt(cell))),
        (Some(comma), None) if !commas.is_decimal => (comma, "its comma may separate thousands".to_owned()),
        // Spreadsheets write semicolons in the countries where 1.234 is over a thousand.
        (None, Some(point)) if !points.is_decimal && separator == Some(Separator::Mark(';')) => {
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

/// Rows that follow one another with no blank line between them.
struct Paragraph {
    first_line: usize,
    rows: usize,
}

/// A rectangle of numbers.
#[derive(Default)]
struct Table {
    values: Vec<f64>,
    columns: usize,
    paragraphs: Vec<Paragraph>,
}

impl Table {
    fn parse(text: &str, precision: Precision) -> Result<Self, String> {
        let mut table = Self::default();
        let (mut commas, mut points) = (Evidence::default(), Evidence::default());
        let mut separator = None;
        let mut after_blank = true;
        for (number, line) in (1..).zip(text.lines()) {
            let (line, commented) = without_comment(line);
            if line.chars().all(|c| c.is_whitespace() || ",;\"".contains(c)) {
                after_blank |= !commented;
                continue;
            }
            // Skipping a heading is safe: if it was data, the shape will not match.
            if separator.is_none() && is_heading(line) {
                continue;
            }
            let cells = separator.get_or_insert_with(|| Separator::of(line)).split(line);
            for (column, cell) in (1..).zip(&cells) {
                let value =
                    read_cell(cell, precision).map_err(|fault| format!("line {number}, column {column}: {fault}"))?;
                commas.see(',', number, cell);
                points.see('.', number, cell);
                table.values.push(value);
            }
            table.end_row(number, cells.len(), after_blank)?;
            after_blank = false;
        }
        check_decimal_marks(&commas, &points, separator)?;
        Ok(table)
    }

    fn end_row(&mut self, line: usize, cells: usize, after_blank: bool) -> Result<(), String> {
        match self.paragraphs.first() {
            None => self.columns = cells,
            Some(first) if cells != self.columns => {
                return Err(format!(
                    "line {line} has {}, but line {} has {}; give every row the same length",
                    words::counted(cells as u64, "value"),
                    first.first_line,
                    self.columns
                ));
            }
            Some(_) => {}
        }
        match self.paragraphs.last_mut() {
            Some(paragraph) if !after_blank => paragraph.rows += 1,
            _ => self.paragraphs.push(Paragraph { first_line: line, rows: 1 }),
        }
        Ok(())
    }

    fn check_shape(&self, shape: &[usize]) -> Result<(), String> {
        let found @ (rows, columns) = (self.paragraphs.iter().map(|p| p.rows).sum(), self.columns);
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

fn read_cell(cell: &str, precision: Precision) -> Result<f64, String> {
    match parse_number(cell) {
        Some(value) => precision.check(value).map(|()| value),
        None if cell.is_empty() => Err("the cell is empty; give it a number".into()),
        None => Err(format!(
            "`{}` is not a number; write numbers like -1.5e3, with one kind of separator between \
             them, and start any other line with #",
            words::excerpt(cell)
        )),
    }
}
