//! A matrix whose rows are spread over the ranks. Only the entries that cross ranks pass through the host.

use super::{Columns, Csr, Halo, ProductPattern, Workers, element};
use crate::Result;
use bytemuck::{Pod, Zeroable};
use oxsolve_kernels::{Atomic, Buffer, Queue, Row, Sum, Table, kernel};
use std::collections::BTreeMap;

/// This rank's rows of a matrix that the ranks share.
#[derive(Clone)]
pub struct DistributedCsr {
    pub rows: Csr,
    pub columns: Columns,
}

/// What travels between ranks. Its numbers are those of the whole matrix.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Entry {
    pub row: usize,
    pub column: usize,
    pub value: f64,
}

#[kernel]
fn multiply_csr(y: &mut f64, columns: Row<u32>, values: Row<f64>, x: Table<f64>, ghosts: Table<f64>) {
    *y = values.sum(|j| values[j] * element(x, ghosts, columns[j]));
}

#[kernel]
fn mark_ghosts(is_used: &mut Atomic<u32>, column: &u32, own: usize) {
    if *column as usize >= own {
        is_used.store(*column as usize - own, 1);
    }
}

impl Csr {
    /// The `wanted` rows, from `entries` in the same order. `number` gives each column its place among `width`.
    pub fn from_entries(
        queue: &Queue,
        entries: &[Entry],
        wanted: impl Iterator<Item = usize>,
        (width, number): (usize, impl Fn(usize) -> usize),
    ) -> Result<Self> {
        let (mut offsets, mut end) = (vec![0], 0);
        for row in wanted {
            end += entries[end..].iter().take_while(|entry| entry.row == row).count();
            offsets.push(end);
        }
        let (columns, values): (Vec<_>, Vec<_>) =
            entries.iter().map(|entry| (number(entry.column) as u32, entry.value)).unzip();
        Ok(Self::new(queue.upload(&offsets)?, queue.upload(&columns)?, queue.upload(&values)?, width))
    }

    /// Downloads the entries, with the numbers that the two functions give their rows and columns.
    pub fn to_entries(&self, row: impl Fn(usize) -> usize, column: impl Fn(usize) -> usize) -> Result<Vec<Entry>> {
        let (offsets, columns, values) = (self.offsets.to_vec()?, self.columns.to_vec()?, self.values.to_vec()?);
        let mut entries = Vec::with_capacity(values.len());
        for (number, ends) in offsets.windows(2).enumerate() {
            let entry = |at: usize| Entry { row: row(number), column: column(columns[at] as usize), value: values[at] };
            entries.extend((ends[0]..ends[1]).map(entry));
        }
        Ok(entries)
    }
}

impl DistributedCsr {
    /// Other `rows` in the same columns.
    pub fn with_rows(&self, rows: Csr) -> Self {
        Self { rows, columns: self.columns.clone() }
    }

    /// The entries of all ranks.
    pub fn nonzeros(&self, workers: &Workers) -> Result<u64> {
        Ok(workers.ranks.reduce::<Sum<u64>>(self.rows.entries() as u64)?)
    }

    /// The entries of the rows that are the ghosts of `wanted`, in their order.
    fn fetch_rows(&self, wanted: &Columns, workers: &Workers) -> Result<Vec<Entry>> {
        let requests = wanted.tell_owners(wanted.ghosts.iter().copied(), workers)?;
        let answer = |(rank, rows): (usize, Vec<u32>)| {
            let selected = self.rows.selected(&workers.queue.upload(&rows)?)?;
            let row = |at: usize| wanted.own.start + rows[at] as usize;
            Ok((rank, selected.to_entries(row, |column| self.columns.global(column))?))
        };
        let answers: BTreeMap<_, _> = workers.each(|| requests.into_iter().map(answer).collect())?;
        Ok(workers.ranks.exchange_lists(&answers)?.into_values().flatten().collect())
    }

    /// The sorted rows of a square matrix, and then those of its ghosts, as far as they lie in this rank's columns.
    pub fn with_ghost_rows(&self, workers: &Workers) -> Result<Csr> {
        let Self { rows, columns } = self;
        if workers.is_alone() {
            return Ok(rows.clone());
        }
        let mut fetched = self.fetch_rows(columns, workers)?;
        fetched.retain(|entry| columns.has(entry.column));
        let numbering = (columns.count(), |column| columns.local(column));
        workers.each(|| {
            rows.stacked(
                &Csr::from_entries(&workers.queue, &fetched, columns.ghosts.iter().copied(), numbering)?.sorted()?,
            )
        })
    }

    /// `self * right`.
    pub fn times(&self, right: &Self, workers: &Workers) -> Result<Self> {
        self.times_as_before(right, None, workers)
    }

    /// The same, given the `pattern` of an earlier product of the same patterns if there is one.
    pub fn times_as_before(&self, right: &Self, pattern: Option<ProductPattern>, workers: &Workers) -> Result<Self> {
        if workers.is_alone() {
            return Ok(right.with_rows(self.rows.times(&right.rows, pattern)?));
        }
        let fetched = right.fetch_rows(&self.columns, workers)?;
        let used = fetched.iter().map(|entry| entry.column).chain(right.columns.ghosts.iter().copied());
        let columns = Columns::new(right.columns.starts.clone(), used, workers)?;
        let rows = workers.each(|| {
            let (wanted, numbering) = (self.columns.ghosts.iter().copied(), (columns.count(), |at| columns.local(at)));
            let remote = Csr::from_entries(&workers.queue, &fetched, wanted, numbering)?;
            let extended = right.rows_in(&columns)?.stacked(&remote)?;
            self.rows.times(&extended, pattern)
        })?;
        Ok(Self { rows, columns })
    }

    /// The rows in the numbering of other `columns`, which include all that have entries.
    fn rows_in(&self, columns: &Columns) -> Result<Csr> {
        if self.columns.ghosts.is_empty() || self.columns.count() == columns.count() {
            return Ok(Csr { width: columns.count(), ..self.rows.clone() });
        }
        let number = |column| columns.local(self.columns.global(column)) as u32;
        let numbers: Vec<_> = (0..self.columns.count()).map(number).collect();
        self.rows.renumbered(&self.rows.queue().upload(&numbers)?, columns.count())
    }

    /// `y = self * x`, with a `halo` of its columns.
    pub fn multiply(&self, y: &mut Buffer<f64>, x: &Buffer<f64>, halo: &mut Halo<f64>) -> Result<()> {
        let call = multiply_csr(y, self.rows.row_columns(), self.rows.row_values(), x, halo.of(x)?);
        Ok(self.rows.queue().launch(self.rows.rows(), call)?)
    }

    /// Without the ghosts that no entry needs.
    pub fn pruned(self, workers: &Workers) -> Result<Self> {
        let Columns { starts, own, ghosts } = &self.columns;
        if workers.is_alone() {
            return Ok(self);
        }
        let is_used = workers.each(|| {
            let mut is_used = workers.queue.zeros(ghosts.len())?;
            workers.queue.launch(self.rows.entries(), mark_ghosts(&mut is_used, &*self.rows.columns, own.len()))?;
            Ok(is_used.to_vec()?)
        })?;
        let used = ghosts.iter().zip(is_used).filter(|&(_, is_used)| is_used != 0).map(|(&ghost, _)| ghost);
        let columns = Columns::new(starts.clone(), used, workers)?;
        Ok(Self { rows: workers.each(|| self.rows_in(&columns))?, columns })
    }

    /// The sum with a matrix of the same shape.
    pub fn plus(&self, other: &Self, workers: &Workers) -> Result<Self> {
        let used = self.columns.ghosts.iter().chain(&other.columns.ghosts).copied();
        let columns = Columns::new(self.columns.starts.clone(), used, workers)?;
        Ok(Self { rows: workers.each(|| self.rows_in(&columns)?.plus(&other.rows_in(&columns)?))?, columns })
    }

    pub fn transposed(&self, workers: &Workers) -> Result<Self> {
        let (queue, own) = (&workers.queue, &self.columns.own);
        let rows = workers.each(|| self.rows.transposed())?;
        let local = Self { rows, columns: Columns::without_ghosts(self.rows.rows(), workers)? };
        if workers.is_alone() {
            return Ok(local);
        }
        let part = |rows: std::ops::Range<usize>| {
            local.rows.selected(&queue.upload(&rows.map(|row| row as u32).collect::<Vec<_>>())?)
        };
        let (kept, leaving) = workers.each(|| {
            let (row, column) = (|ghost: usize| self.columns.ghosts[ghost], |column| local.columns.global(column));
            Ok((part(0..own.len())?, part(own.len()..self.columns.count())?.to_entries(row, column)?))
        })?;
        let arrived = Self::assembled(leaving, &self.columns, local.columns.starts.clone(), workers)?;
        local.with_rows(kept).plus(&arrived, workers)
    }

    /// Sends each entry to the rank that owns its row in `rows`. `starts` share out the columns.
    pub fn assembled(entries: Vec<Entry>, rows: &Columns, starts: Vec<usize>, workers: &Workers) -> Result<Self> {
        let mut lists = BTreeMap::<usize, Vec<Entry>>::new();
        entries.into_iter().for_each(|entry| lists.entry(rows.owner(entry.row)).or_default().push(entry));
        let arrived = workers.ranks.exchange_lists(&lists)?;
        drop(lists);
        let mut entries: Vec<_> = arrived.into_values().flatten().collect();
        entries.sort_by_key(|entry| entry.row);
        let columns = Columns::new(starts, entries.iter().map(|entry| entry.column), workers)?;
        let numbering = (columns.count(), |column| columns.local(column));
        let rows =
            workers.each(|| Csr::from_entries(&workers.queue, &entries, rows.own.clone(), numbering)?.sorted())?;
        Ok(Self { rows, columns })
    }
}
