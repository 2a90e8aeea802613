//! A graph's links on the host, built on several threads.

use crate::linalg::Csr;
use crate::support::{Result, threads};
use oxsolve_kernels::Queue;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A matrix is cut into about this many pages, so that a slow thread holds up no other, of no fewer and no more rows than these.
const PAGES: usize = 256;
const PAGE_ROWS: [usize; 2] = [64, 4096];

/// Its pages stay where their threads wrote them, since joining them would cost as much as a product.
pub struct Links {
    pages: Vec<Page>,
    /// Each page but the last has 2 to this power rows.
    shift: u32,
}

/// Consecutive rows, whose columns are in no order.
#[derive(Clone)]
pub struct Page {
    pub offsets: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

/// Adds up the terms of one row, by column.
pub struct Sums {
    /// Each column's sum, and whether it is in `columns`.
    totals: Vec<(f64, bool)>,
    columns: Vec<u32>,
    used: usize,
}

/// The `value` of each of `count` nodes.
pub fn tabulate(count: usize, threads: usize, value: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
    threads::tabulate(threads, runs(count), value)
}

/// The rows of each page of a matrix of `count`.
fn runs(count: usize) -> Vec<Range<usize>> {
    threads::cut(0..count, 1 << shift_for(count))
}

fn shift_for(count: usize) -> u32 {
    (count / PAGES).clamp(PAGE_ROWS[0], PAGE_ROWS[1]).ilog2()
}

impl Page {
    pub fn empty() -> Self {
        Self { offsets: vec![0], columns: vec![], values: vec![] }
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn slices(&self, row: usize) -> (&[u32], &[f64]) {
        let entries = self.offsets[row]..self.offsets[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }

    #[inline]
    pub fn push(&mut self, column: usize, value: f64) {
        self.columns.push(column as u32);
        self.values.push(value);
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.offsets.push(self.values.len());
    }
}

impl Links {
    /// `write` pushes the entries of one row.
    pub fn from_rows(count: usize, threads: usize, write: impl Fn(usize, &mut Page) + Sync) -> Self {
        Self::build(count, threads, || (), |row, (), page| write(row, page))
    }

    /// `write` adds the terms of one row, in columns below `width`.
    pub fn from_sums(count: usize, width: usize, threads: usize, write: impl Fn(usize, &mut Sums) + Sync) -> Self {
        let start = || Sums { totals: vec![(0.0, false); width], columns: vec![0; width + 1], used: 0 };
        Self::build(count, threads, start, |row, sums, page| {
            write(row, sums);
            let columns = &sums.columns[..std::mem::take(&mut sums.used)];
            page.columns.extend_from_slice(columns);
            page.values.extend(columns.iter().map(|&column| std::mem::take(&mut sums.totals[column as usize]).0));
        })
    }

    fn build<S>(
        count: usize,
        threads: usize,
        start: impl Fn() -> S + Sync,
        write: impl Fn(usize, &mut S, &mut Page) + Sync,
    ) -> Self {
        let (runs, next) = (runs(count), AtomicUsize::new(0));
        let work = || {
            let (mut scratch, mut page, mut done) = (start(), Page::empty(), vec![]);
            while let Some(run) = runs.get(next.fetch_add(1, Relaxed)) {
                for row in run.clone() {
                    write(row, &mut scratch, &mut page);
                    page.end_row();
                }
                // The copy has no room to spare, and the original stays in the cache.
                done.push((run.start, page.clone()));
                page.offsets.truncate(1);
                page.columns.clear();
                page.values.clear();
            }
            done
        };
        let mut pages: Vec<_> = threads::on_threads(threads.min(runs.len()), work).into_iter().flatten().collect();
        pages.sort_unstable_by_key(|&(first, _)| first);
        Self { pages: pages.into_iter().map(|(_, page)| page).collect(), shift: shift_for(count) }
    }

    fn rows(&self) -> usize {
        self.pages.iter().map(Page::rows).sum()
    }

    pub fn entries(&self) -> usize {
        self.pages.iter().map(|page| page.values.len()).sum()
    }

    /// Where each row starts among all entries, and then their end.
    fn offsets(&self) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(self.rows() + 1);
        offsets.push(0);
        for page in &self.pages {
            let before = offsets[offsets.len() - 1];
            offsets.extend(page.offsets[1..].iter().map(|end| before + end));
        }
        offsets
    }

    #[inline(always)]
    pub fn slices(&self, row: usize) -> (&[u32], &[f64]) {
        self.pages[row >> self.shift].slices(row & ((1 << self.shift) - 1))
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let (columns, values) = self.slices(row);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    /// On a device, as a matrix of `width` columns.
    pub fn upload(&self, queue: &Queue, width: usize) -> Result<Csr> {
        let (mut columns, mut values, mut first) = (queue.zeros(self.entries())?, queue.zeros(self.entries())?, 0);
        for page in &self.pages {
            let entries = first..first + page.values.len();
            columns.view_mut().slice(entries.clone())?.write(&page.columns)?;
            values.view_mut().slice(entries.clone())?.write(&page.values)?;
            first = entries.end;
        }
        Ok(Csr::new(queue.upload(&self.offsets())?, columns, values, width))
    }
}

impl Sums {
    /// Adds a multiple of a row. It has no branch, since whether a column is new cannot be predicted.
    #[inline(always)]
    pub fn add(&mut self, factor: f64, (columns, values): (&[u32], &[f64])) {
        let (totals, list, mut used) = (&mut self.totals[..], &mut self.columns[..], self.used);
        for (&column, &value) in columns.iter().zip(values) {
            let (total, is_listed) = &mut totals[column as usize];
            list[used] = column;
            used = used.wrapping_add(usize::from(!std::mem::replace(is_listed, true)));
            *total += factor * value;
        }
        self.used = used;
    }
}
