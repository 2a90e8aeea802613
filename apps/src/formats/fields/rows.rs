//! A CSV field that stays in its file, so that no rank holds it whole.
//!
//! Each rank checks one range of the bytes, and notes where its rows lie. A block is then parsed when it is read.

use std::io;
use std::ops::Range;
use std::path::Path;

use ndarray::{ArrayViewMutD, Axis};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{And, Result};
use oxsolve_solvers::PlainText;

use super::Check;
use super::cells::{Evidence, check_decimal_marks, separator_of, split};
use super::csv::{Line, as_heading, read_cell};
use crate::util::text;

/// About the bytes of a *page*: the whole lines that are read at once.
const PAGE: u64 = 32 << 10;
/// The first row of numbers is looked for in so many bytes.
const MOST_HEADING_BYTES: u64 = 1 << 20;

pub struct CsvFile {
    text: PlainText,
    separator: char,
    shape: Vec<usize>,
    /// The first byte and the first row of each page, and last those of the end.
    pages: Vec<[u64; 2]>,
}

/// What a rank finds in its range of the bytes. Rows count from its first.
#[derive(Default)]
struct Survey {
    pages: Vec<[u64; 2]>,
    rows: usize,
    /// In 3-D, each row that follows a blank line.
    breaks: Vec<usize>,
    commas: Evidence,
    points: Evidence,
}

impl CsvFile {
    /// The `ranks` must see the same bytes. None gets anything unless the file is plain text that [`read`](super::csv::read) would take, with a line for each row.
    pub fn open(path: &Path, shape: &[usize], check: Check, ranks: &dyn Communicator) -> Result<Option<Self>> {
        let survey = || {
            let text = PlainText::open(path)?;
            let (start, separator) = first_row(&text)?;
            let own = text.share(start..text.bytes().end, ranks).ok()?;
            let file = Self { text, separator, shape: shape.to_vec(), pages: vec![] };
            file.survey(own, check).map(|survey| (file, survey))
        };
        let own = survey();
        let (true, Some((mut file, own))) = (ranks.reduce::<And>(own.is_some())?, own) else { return Ok(None) };

        let starts = ranks.starts(own.rows)?;
        let (first, rows) = (starts[ranks.rank()], starts[ranks.size()]);
        let pages: Vec<_> = own.pages.iter().map(|&[byte, row]| [byte, first as u64 + row]).collect();
        file.pages = ranks.joined(&pages, &ranks.starts(pages.len())?)?;
        file.pages.push([file.text.bytes().end, rows as u64]);

        let mut breaks = ranks.gather_lists(&Vec::from_iter(own.breaks.iter().map(|row| first + row)))?.concat();
        breaks.retain(|row| (1..rows).contains(row));
        breaks.dedup();
        let parts_planes = breaks.is_empty() || breaks.into_iter().eq((1..shape[0]).map(|plane| plane * shape[1]));
        let (commas, points) = (own.commas.of_all(ranks)?, own.points.of_all(ranks)?);
        let is_clear = check_decimal_marks(&commas, &points, file.separator == ';').is_ok();
        Ok((rows * file.columns() == shape.iter().product::<usize>() && parts_planes && is_clear).then_some(file))
    }

    /// A vector is a column.
    fn columns(&self) -> usize {
        self.shape[1..].last().copied().unwrap_or(1)
    }

    fn page(&self, bytes: Range<u64>) -> io::Result<String> {
        self.text.read(bytes).map(text::of_lines)
    }

    /// Nothing, if there is a fault.
    fn survey(&self, mut rest: Range<u64>, check: Check) -> Option<Survey> {
        let mut survey = Survey::default();
        while !rest.is_empty() {
            let end = self.text.next_line(rest.start + PAGE).ok()?.min(rest.end);
            survey.pages.push([rest.start, survey.rows as u64]);
            for line in self.page(rest.start..end).ok()?.lines() {
                match Line::of(line) {
                    Line::Blank if self.shape.len() == 3 => survey.breaks.push(survey.rows),
                    Line::Blank | Line::Comment => {}
                    Line::Filled(line) => {
                        let mut cells = 0;
                        for cell in split(line, self.separator) {
                            read_cell(cell, check).ok()?;
                            survey.commas.see(',', 0, cell);
                            survey.points.see('.', 0, cell);
                            cells += 1;
                        }
                        survey.rows += (cells == self.columns()).then_some(1)?;
                    }
                }
            }
            rest.start = end;
        }
        Some(survey)
    }

    /// Fills `block` with the values from index `start` on.
    pub fn read(&self, start: &[usize], mut block: ArrayViewMutD<f64>) -> io::Result<()> {
        match *start {
            [row] => self.read_rows([row, 0], block.insert_axis(Axis(1))),
            [row, column] => self.read_rows([row, column], block),
            [first, row, column] => (first..)
                .zip(block.outer_iter_mut())
                .try_for_each(|(plane, rows)| self.read_rows([plane * self.shape[1] + row, column], rows)),
            _ => unreachable!("a field has one to three axes"),
        }
    }

    fn read_rows(&self, [first, column]: [usize; 2], mut block: ArrayViewMutD<f64>) -> io::Result<()> {
        let changed = || io::Error::other("it has changed since it was checked; run the job again");
        let mut rows = first..first + block.len_of(Axis(0));
        let mut pages = self.pages[self.pages.partition_point(|&[_, row]| row <= first as u64) - 1..].windows(2);
        while !rows.is_empty() {
            let Some(&[[start, above], [end, below]]) = pages.next() else { return Err(changed()) };
            let page = self.page(start..end)?;
            let mut lines = page.lines().filter_map(|line| Line::of(line).filled()).skip(rows.start - above as usize);
            for row in rows.start..rows.end.min(below as usize) {
                let mut cells = split(lines.next().ok_or_else(changed)?, self.separator).skip(column);
                for value in block.index_axis_mut(Axis(0), row - first) {
                    *value = cells.next().and_then(|cell| read_cell(cell, &|_| Ok(())).ok()).ok_or_else(changed)?;
                }
            }
            rows.start = below as usize;
        }
        Ok(())
    }
}

/// Where the first row of numbers starts, and its separator.
fn first_row(text: &PlainText) -> Option<(u64, char)> {
    let mut start = text.bytes().start;
    while start < text.bytes().end.min(MOST_HEADING_BYTES) {
        let end = text.next_line(start).ok()?;
        let lines = text::of_lines(text.read(start..end).ok()?);
        if let Some(line) = lines.lines().find_map(|line| Line::of(line).filled())
            && as_heading(line, separator_of(line)).is_none()
        {
            return Some((start, separator_of(line)));
        }
        start = end;
    }
    None
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use ndarray::{ArrayD, Slice};
    use oxsolve_testkit::on_ranks;

    use super::*;
    use crate::formats::fields::csv;

    /// A table as people save one, and perhaps with a fault.
    fn table(shape: &[usize], is_damaged: bool, random: &mut Rng) -> String {
        let columns = shape[1..].last().copied().unwrap_or(1);
        let (separator, mark) = [(",", "."), (", ", "."), (";", ","), ("\t", "."), ("  ", ".")][random.usize(..5)];
        let mark = if columns == 1 { "." } else { mark };
        let (mut lines, parts_planes) = (vec!["# by hand".to_owned(), "Heat".into()], random.bool());
        lines.truncate(random.usize(..3));
        for row in 0..shape.iter().product::<usize>() / columns {
            let is_parted = if shape.len() == 3 { parts_planes && row % shape[1] == 0 } else { random.u8(..9) == 0 };
            lines.extend(is_parted.then(String::new));
            lines.extend((random.u8(..9) == 0).then(|| "# a remark".into()));
            let cells: Vec<_> = (0..columns).map(|_| format!("{:?}", random.f64() - 0.5).replace('.', mark)).collect();
            lines.push(cells.join(separator));
        }
        let at = random.usize(..lines.len());
        match random.u8(..5) {
            _ if !is_damaged => {}
            0 => _ = lines.remove(at),
            1 => lines.insert(at, String::new()),
            2 => lines[at] += "x",
            3 => lines[at] += &format!("{separator}1"),
            _ => lines[at] = lines[at].replace(',', "."),
        }
        let end = ["\n", "\r\n", "\r", "\r\r\n"][random.usize(..4)];
        ["", "\u{feff}"][random.usize(..2)].to_owned() + &lines.join(end) + ["", end][random.usize(..2)]
    }

    #[test]
    fn ranks_take_the_tables_and_read_the_blocks_that_one_reader_does() {
        let (mut random, file, mut refusals) = (Rng::with_seed(3), tempfile::NamedTempFile::new().unwrap(), 0);
        for case in 0..300 {
            let shape = match case {
                ..6 => [&[9000][..], &[5, 3000], &[20, 30, 25]][case / 2].to_vec(),
                _ => (0..random.usize(1..=3)).map(|_| random.usize(2..6)).collect(),
            };
            std::fs::write(&file, table(&shape, case % 2 == 1, &mut random)).unwrap();
            let text = text::read_at_most(file.path(), u64::MAX).unwrap().unwrap();
            let whole = csv::read(&text, &shape, &|_| Ok(()));
            assert!(whole.is_ok() || case % 2 == 1, "{whole:?}");
            refusals += usize::from(whole.is_err());
            for opened in on_ranks(random.usize(1..7), |ranks| CsvFile::open(file.path(), &shape, &|_| Ok(()), &*ranks))
            {
                let opened = opened.unwrap();
                assert_eq!(opened.is_some(), whole.is_ok(), "{shape:?}: {text}");
                let (Some(opened), Ok(whole)) = (opened, &whole) else { continue };
                let start: Vec<_> = shape.iter().map(|&length| random.usize(..length)).collect();
                let runs: Vec<_> =
                    start.iter().zip(&shape).map(|(&first, &all)| first..=random.usize(first..all)).collect();
                let expected = whole.slice_each_axis(|along| Slice::from(runs[along.axis.index()].clone()));
                let mut block = ArrayD::zeros(expected.shape());
                opened.read(&start, block.view_mut()).unwrap();
                assert!(block == expected, "{shape:?} from {start:?}");
            }
        }
        assert!(refusals > 70, "{refusals}");
    }
}
