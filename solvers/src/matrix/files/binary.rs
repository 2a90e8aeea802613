//! What the binary formats share: from values at positions to a matrix or vectors.

use super::Header;
use super::assemble::{Assembled, Assembler, dense_columns};
use super::layout::{Entry, Layout, Sink};
use super::raw::{Run, damaged};
use crate::text::{Parsed, check_memory, reserve, zeros};
use ndarray::{Array2, ShapeBuilder};
use std::io::Read;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Matrix,
    Vectors,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Each stored value is an entry, even a zero.
    Sparse,
    /// Blocks or diagonals, which zeros fill up.
    Padded,
    /// Every value, row after row.
    Rows,
    /// Every value, column after column.
    Columns,
}

/// Takes a value at a row and a column, which count from 0 and are not yet checked.
pub(super) type Take<'a> = &'a mut dyn FnMut([u64; 2], f64) -> Parsed<()>;
type Reader = Box<dyn FnOnce(Take) -> Parsed<()>>;

/// An array whose header has been read.
pub(super) struct Opened {
    layout: Layout,
    form: Form,
    has_rhs: bool,
    read: Reader,
}

impl Opened {
    /// `read` gives at most `listed` values.
    pub fn new(
        shape: [u64; 2],
        listed: u64,
        form: Form,
        read: impl FnOnce(Take) -> Parsed<()> + 'static,
    ) -> Parsed<Self> {
        Ok(Self { layout: Layout::binary(shape, listed)?, form, has_rhs: false, read: Box::new(read) })
    }

    pub fn with_rhs(self, has_rhs: bool) -> Self {
        Self { has_rhs, ..self }
    }

    /// Adds a stored zero at each position of `pattern`.
    pub fn with_zeros(self, pattern: Self) -> Self {
        let layout = Layout { listed: self.layout.listed + pattern.layout.listed, ..self.layout };
        let read = move |take: Take| {
            (self.read)(take)?;
            (pattern.read)(&mut |position, mark| if mark == 0.0 { Ok(()) } else { take(position, 0.0) })
        };
        Self { layout, form: self.form, has_rhs: self.has_rhs, read: Box::new(read) }
    }

    pub fn header(self) -> Parsed<Header> {
        self.layout.check_rows()?;
        Ok(self.layout.header(self.layout.listed, self.has_rhs))
    }

    pub fn vectors_header(self) -> Header {
        self.layout.header(self.layout.positions(), false)
    }

    pub fn matrix(self, threads: usize) -> Parsed<Assembled> {
        self.layout.check_rows()?;
        self.assemble(threads)
    }

    /// Puts a matrix's entries in the sink that `open` makes.
    pub fn entries<S: Sink>(self, open: impl Fn(Layout) -> S) -> Parsed<S> {
        self.layout.check_rows()?;
        let sink = open(self.layout);
        self.fill(sink)
    }

    pub fn vectors(self, threads: usize) -> Parsed<Array2<f64>> {
        let (layout, form) = (self.layout, self.form);
        layout.check_dense()?;
        let (rows, columns, count) = (layout.rows as usize, layout.columns as usize, layout.positions());
        // With no columns, the rows are backed by nothing at all.
        if matches!(form, Form::Sparse | Form::Padded) && count > 0 {
            return dense_columns(&self.assemble(threads)?);
        }
        let mut values = Vec::new();
        self.for_each(|entry| reserve(&mut values, 1, count).map(|()| values.push(entry.value)))?;
        if form == Form::Rows && rows > 1 && columns > 1 {
            let by_rows = std::mem::replace(&mut values, zeros(rows * columns)?);
            by_rows.into_iter().enumerate().for_each(|(at, value)| values[at % columns * rows + at / columns] = value);
        }
        Ok(Array2::from_shape_vec((rows, columns).f(), values).expect("the count was checked"))
    }

    fn assemble(self, threads: usize) -> Parsed<Assembled> {
        if self.form == Form::Sparse {
            check_memory(u128::from(self.layout.listed) * 16)?;
        }
        let assembler = Assembler::new(self.layout);
        self.fill(assembler)?.finish(threads)
    }

    fn fill<S: Sink>(self, mut sink: S) -> Parsed<S> {
        let keeps_zeros = self.form == Form::Sparse;
        self.for_each(|entry| if keeps_zeros || entry.value != 0.0 { sink.extend(&[entry]) } else { Ok(()) })?;
        Ok(sink)
    }

    fn for_each(self, mut take: impl FnMut(Entry) -> Parsed<()>) -> Parsed<()> {
        let Layout { rows, columns, .. } = self.layout;
        (self.read)(&mut |[row, column], value| {
            let place = || format!("row {}, column {}, counting from 1,", row + 1, column + 1);
            if row >= rows.into() || column >= columns.into() {
                return Err(damaged(format!("{} is out of range for {rows} x {columns}", place())));
            } else if !value.is_finite() {
                return Err(format!("the value at {} is {value}; give finite values", place()));
            }
            take(Entry { row: row as u32, column: column as u32, value })
        })
    }
}

/// Gives `take` the values of a dense array in the `form` of rows or of columns.
pub(super) fn read_dense(values: Run<impl Read>, shape: [u64; 2], form: Form, take: Take) -> Parsed<()> {
    let [rows, columns] = shape;
    let mut at = 0;
    values.for_each(|value| {
        let position = if form == Form::Rows { [at / columns, at % columns] } else { [at % rows, at / rows] };
        at += 1;
        take(position, value)
    })
}

/// The pattern of compressed rows or columns. A line is one of those.
pub(super) struct Compressed {
    /// Where each line starts, and where the last ends.
    starts: Vec<u64>,
    indices: Vec<u32>,
}

impl Compressed {
    /// There may be spare `indices` after the last line.
    pub fn new(lines: u64, starts: Vec<u64>, indices: Vec<u32>) -> Parsed<Self> {
        if starts.len() as u64 != lines + 1 {
            return Err(damaged(format!("it has {} pointers for {lines} rows or columns", starts.len())));
        } else if starts[0] != 0 || !starts.is_sorted() || starts[lines as usize] > indices.len() as u64 {
            return Err(damaged(format!("its pointers do not rise from 0 to its {} entries", indices.len())));
        }
        Ok(Self { starts, indices })
    }

    pub fn entries(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The line of each entry, and its index in that line.
    pub fn positions(&self) -> impl Iterator<Item = [u32; 2]> {
        self.starts.windows(2).zip(0..=u32::MAX).flat_map(|(ends, line)| {
            self.indices[ends[0] as usize..ends[1] as usize].iter().map(move |&index| [line, index])
        })
    }

    /// Gives `take` each entry with its value. Spare `values` are passed over.
    pub fn read(&self, values: Run<impl Read>, by_rows: bool, take: Take) -> Parsed<()> {
        if values.count < self.entries() {
            return Err(damaged(format!("it has {} values for {} entries", values.count, self.entries())));
        }
        let mut positions = self.positions();
        values.for_each(|value| match positions.next() {
            Some([line, index]) => take(if by_rows { [line, index] } else { [index, line] }.map(u64::from), value),
            None => Ok(()),
        })
    }
}
