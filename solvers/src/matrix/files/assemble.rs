//! From entries in any order to CSR, in the memory that they arrive in.
//!
//! Rows are cut into bands, small enough to sort in cache. Each entry goes to the last page of its band, and the
//! pages of all bands share three arrays. At the end the pages are swapped into band order, each band is sorted
//! where it lies, and two of the arrays become the result. Every step is stable, so duplicates stay in file order.
//!
//! A vector for each band would be simpler, but the allocator keeps small blocks once they are freed, and the
//! result would come on top of them.

use super::layout::{Entry, Layout, Sink, Symmetry};
use crate::support::threads::on_threads;
use crate::text::{Parsed, check_memory, reserve, zeros};
use ndarray::{Array2, ShapeBuilder};
use sprs::CsMatI;
use std::ops::Range;
use std::sync::Mutex;

/// Entries in a page.
const PAGE: usize = 1024;
/// Entries in an average band, at the least.
const BAND: u64 = 32 * PAGE as u64;
/// With more, the ends of the bands would not stay in cache while shuffled entries arrive.
const MAX_BANDS: u64 = 1024;
/// In a tag, marks an entry that the file gave in the other triangle. The other bits are its row within the band.
const MIRRORED: u32 = 1 << 31;

pub(super) type Assembled = CsMatI<f64, u32, usize>;

pub(super) struct Assembler {
    layout: Layout,
    /// The rows that it keeps, and about the most entries that they have.
    rows: Range<u32>,
    expected: u64,
    /// A band has `1 << shift` rows.
    shift: u32,
    /// For each band, where its next entry goes. A multiple of [`PAGE`] means that it needs a page.
    cursors: Vec<usize>,
    /// For each page, its band.
    owners: Vec<usize>,
    tags: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

/// It adds their mirror images too.
impl Sink for Assembler {
    fn extend(&mut self, entries: &[Entry]) -> Parsed<()> {
        let symmetry = self.layout.symmetry;
        for &Entry { row, column, value } in entries {
            self.push(row, column, value, 0)?;
            if symmetry != Symmetry::General && row != column {
                self.push(column, row, if symmetry == Symmetry::Skew { -value } else { value }, MIRRORED)?;
            }
        }
        Ok(())
    }
}

impl Assembler {
    pub fn new(layout: Layout) -> Self {
        Self::of_rows(layout, 0..layout.rows)
    }

    /// One that passes over the entries of any other rows.
    pub fn of_rows(layout: Layout, rows: Range<u32>) -> Self {
        let count = rows.len() as u64;
        let expected = (u128::from(layout.most_entries()) * u128::from(count) / u128::from(layout.rows.max(1))) as u64;
        let shift = count.div_ceil((expected / BAND).clamp(1, MAX_BANDS)).next_power_of_two().ilog2().min(31);
        let cursors = vec![0; count.div_ceil(1 << shift) as usize];
        Self { layout, rows, expected, shift, cursors, owners: vec![], tags: vec![], columns: vec![], values: vec![] }
    }

    #[inline(always)]
    fn push(&mut self, row: u32, column: u32, value: f64, mark: u32) -> Parsed<()> {
        if !self.rows.contains(&row) {
            return Ok(());
        }
        let row = row - self.rows.start;
        let band = (row >> self.shift) as usize;
        let mut at = self.cursors[band];
        if at.is_multiple_of(PAGE) {
            at = self.add_page(band)?;
        }
        (self.tags[at], self.columns[at], self.values[at]) = (row & ((1 << self.shift) - 1) | mark, column, value);
        self.cursors[band] = at + 1;
        Ok(())
    }

    #[cold]
    fn add_page(&mut self, band: usize) -> Parsed<usize> {
        let start = self.tags.len();
        // Some rows may have far more than their share.
        let expected = self.expected.saturating_add((self.cursors.len() * PAGE) as u64);
        let expected = if start as u64 >= expected { self.layout.most_entries() } else { expected };
        if self.tags.capacity() == start {
            // The three grow in step, and none is touched until all have grown.
            check_memory((expected.saturating_sub(start as u64).min(start as u64 / 4) * 16).into())?;
        }
        reserve(&mut self.tags, PAGE, expected)?;
        reserve(&mut self.columns, PAGE, expected)?;
        reserve(&mut self.values, PAGE, expected)?;
        self.tags.resize(start + PAGE, 0);
        self.columns.resize(start + PAGE, 0);
        self.values.resize(start + PAGE, 0.0);
        self.owners.push(band);
        Ok(start)
    }

    pub fn finish(mut self, threads: usize) -> Parsed<Assembled> {
        let shape = (self.rows.len(), self.layout.columns as usize);
        let starts = self.order_pages();
        let mut pointers = zeros::<usize>(shape.0 + 1)?;
        self.sort_bands(&starts, &mut pointers[1..], threads)?;

        // Closes the gaps that unfilled pages and duplicates left.
        let Self { tags, mut columns, mut values, shift, .. } = self;
        drop(tags);
        let mut total = 0;
        for (ends, start) in pointers[1..].chunks_mut(1 << shift).zip(starts) {
            let length = ends[ends.len() - 1];
            columns.copy_within(start..start + length, total);
            values.copy_within(start..start + length, total);
            ends.iter_mut().for_each(|end| *end += total);
            total += length;
        }
        columns.truncate(total);
        columns.shrink_to_fit();
        values.truncate(total);
        values.shrink_to_fit();
        Ok(CsMatI::new(shape, pointers, columns, values))
    }

    /// Makes each band contiguous. Gives where each starts, and where the last ends.
    fn order_pages(&mut self) -> Vec<usize> {
        let mut starts = vec![0; self.cursors.len() + 1];
        self.owners.iter().for_each(|&band| starts[band + 1] += PAGE);
        (1..starts.len()).for_each(|band| starts[band] += starts[band - 1]);
        let (mut homes, mut next) = (std::mem::take(&mut self.owners), starts.clone());
        for home in &mut homes {
            let band = *home;
            *home = next[band] / PAGE;
            next[band] += PAGE;
        }
        for page in 0..homes.len() {
            while homes[page] != page {
                let home = homes[page];
                swap_pages(&mut self.tags, page, home);
                swap_pages(&mut self.columns, page, home);
                swap_pages(&mut self.values, page, home);
                homes.swap(page, home);
            }
        }
        starts
    }

    fn sort_bands(&mut self, starts: &[usize], ends: &mut [usize], threads: usize) -> Parsed<()> {
        let (mut columns, mut values) = (&mut self.columns[..], &mut self.values[..]);
        let bands = ends.chunks_mut(1 << self.shift).enumerate().map(|(band, ends)| {
            let room = starts[band + 1] - starts[band];
            let length = room - (self.cursors[band].next_multiple_of(PAGE) - self.cursors[band]);
            Band {
                first_row: self.rows.start as usize + (band << self.shift),
                tags: &self.tags[starts[band]..][..length],
                columns: &mut columns.split_off_mut(..room).expect("the bands tile the pages")[..length],
                values: &mut values.split_off_mut(..room).expect("the bands tile the pages")[..length],
                ends,
            }
        });
        let bands = Mutex::new(bands);
        // Each thread holds a copy of one band, so this keeps the copies to a quarter of the whole.
        let faults = on_threads(threads.min(self.cursors.len() / 4), || {
            let mut scratch = Vec::new();
            loop {
                let mut band = bands.lock().ok()?.next()?;
                if let Err(problem) = band.sort(&mut scratch) {
                    return Some((band.first_row, problem));
                }
            }
        });
        faults.into_iter().flatten().min().map_or(Ok(()), |(_, problem)| Err(problem))
    }
}

/// The columns of a matrix, each contiguous.
pub(super) fn dense_columns(matrix: &Assembled) -> Parsed<Array2<f64>> {
    let (rows, columns) = matrix.shape();
    let mut values = zeros(rows * columns)?;
    matrix.iter().for_each(|(&value, (row, column))| values[column as usize * rows + row as usize] = value);
    Ok(Array2::from_shape_vec((rows, columns).f(), values).expect("there is a value for each position"))
}

/// `low` is below `high`.
fn swap_pages<T>(items: &mut [T], low: usize, high: usize) {
    let (before, after) = items.split_at_mut(high * PAGE);
    before[low * PAGE..][..PAGE].swap_with_slice(&mut after[..PAGE]);
}

struct Band<'a> {
    first_row: usize,
    tags: &'a [u32],
    columns: &'a mut [u32],
    values: &'a mut [f64],
    /// Zeros, which become where each row ends within the band.
    ends: &'a mut [usize],
}

impl Band<'_> {
    /// Sorts by row and column, and sums duplicates. In `scratch`, an entry's `row` is its tag.
    fn sort(&mut self, scratch: &mut Vec<Entry>) -> Parsed<()> {
        let (mut in_order, mut least) = (true, 0);
        for (&tag, &column) in self.tags.iter().zip(&*self.columns) {
            let row = tag & !MIRRORED;
            self.ends[row as usize] += 1;
            let position = u64::from(row) << 32 | u64::from(column);
            (in_order, least) = (in_order & (position >= least), position + 1);
        }
        let mut total = 0;
        for end in &mut *self.ends {
            let start = total;
            total += *end;
            // Scattering moves each start on to its end.
            *end = if in_order { total } else { start };
        }
        if in_order {
            return Ok(());
        }

        if scratch.len() < total {
            reserve(scratch, total - scratch.len(), 0)?;
            scratch.resize(total, Entry::default());
        }
        for ((&tag, &column), &value) in self.tags.iter().zip(&*self.columns).zip(&*self.values) {
            let end = &mut self.ends[(tag & !MIRRORED) as usize];
            scratch[*end] = Entry { row: tag, column, value };
            *end += 1;
        }
        let (mut start, mut kept) = (0, 0);
        for (row, end) in self.ends.iter_mut().enumerate() {
            let entries = &mut scratch[start..*end];
            entries.sort_by_key(|entry| entry.column);
            for same in entries.chunk_by(|one, other| one.column == other.column) {
                self.columns[kept] = same[0].column;
                self.values[kept] = if let [only] = same { only.value } else { sum(self.first_row + row, same)? };
                kept += 1;
            }
            (start, *end) = (*end, kept);
        }
        Ok(())
    }
}

/// Adds up the entries at one position.
fn sum(row: usize, same: &[Entry]) -> Parsed<f64> {
    let (first, mut i, mut j) = (same[0], row + 1, same[0].column as usize + 1);
    if same.iter().any(|entry| entry.row != first.row) {
        return Err(format!(
            "both ({i}, {j}) and ({j}, {i}) are stored, but the declared symmetry implies one from the other; \
             keep one triangle, or declare the matrix `general`"
        ));
    }
    let total = same[1..].iter().fold(first.value, |total, entry| total + entry.value);
    if total.is_finite() {
        return Ok(total);
    } else if first.row & MIRRORED != 0 {
        (i, j) = (j, i);
    }
    Err(format!("the duplicates at ({i}, {j}) sum to infinity; rescale the values"))
}
