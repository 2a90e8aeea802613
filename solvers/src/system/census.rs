//! Counting the kinds of row that a matrix has.

use crate::Result;
use crate::linalg::{DistributedCsr, Workers};
use oxsolve_kernels::{ArgMin, Buffer, Index, Located, Max, Plain, Row, Sum, device, kernel};

/// A diagonal entry below this share of its row's largest is no pivot.
const WEAK: f64 = 0.01;
/// A diagonal dominates if the rest of its row adds up to less than this share of it.
const DOMINANT: f64 = 0.9;
/// A row is like a Laplacian's if its sum is below this share of its diagonal.
const BALANCED: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Plain)]
#[repr(u8)]
pub enum RowKind {
    /// It has entries beside its diagonal.
    Coupled = 0,
    /// It only sets its own unknown, as a Dirichlet condition does.
    Fixed,
    Empty,
}

/// So many rows, on all ranks.
#[derive(Debug, Clone, Copy, Default, Plain)]
#[repr(C)]
pub struct Counts {
    /// By the sign of their diagonal entries, which counts for coupled rows alone.
    pub positive: usize,
    pub negative: usize,
    pub zero: usize,
    pub fixed: usize,
    pub empty: usize,
    /// Of the coupled rows, those whose diagonal is weak, is dominant, or balances the rest.
    pub weak: usize,
    pub dominant: usize,
    pub balanced: usize,
}

#[device]
impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            positive: self.positive + other.positive,
            negative: self.negative + other.negative,
            zero: self.zero + other.zero,
            fixed: self.fixed + other.fixed,
            empty: self.empty + other.empty,
            weak: self.weak + other.weak,
            dominant: self.dominant + other.dominant,
            balanced: self.balanced + other.balanced,
        }
    }
}

pub struct Census {
    pub kinds: Buffer<RowKind>,
    pub counts: Counts,
    /// The largest magnitude of all, and the row, of those that are not empty, whose own is the least.
    pub largest: f64,
    pub smallest: Located<f64>,
    pub longest_row: usize,
}

#[kernel]
fn count_rows(
    kind: &mut RowKind,
    columns: Row<u32>,
    values: Row<f64>,
    first: usize,
    at: Index,
    counts: &mut Sum<Counts>,
    largest: &mut Max<f64>,
    smallest: &mut ArgMin<f64>,
    longest: &mut Max<usize>,
) {
    let (mut diagonal, mut sum, mut others, mut size) = (0.0, 0.0, 0.0, 0.0);
    for (&column, value) in columns.iter().zip(values) {
        let is_diagonal = column as usize == at[0];
        diagonal += if is_diagonal { value } else { 0.0 };
        others += if is_diagonal { 0.0 } else { value.abs() };
        (sum, size) = (sum + value, if value.abs() > size { value.abs() } else { size });
    }
    *kind = if others > 0.0 {
        RowKind::Coupled
    } else if size > 0.0 {
        RowKind::Fixed
    } else {
        RowKind::Empty
    };
    let coupled = |holds: bool| (others > 0.0 && holds) as usize;
    counts.add(Counts {
        positive: coupled(diagonal > 0.0),
        negative: coupled(diagonal < 0.0),
        zero: coupled(diagonal == 0.0),
        fixed: (*kind == RowKind::Fixed) as usize,
        empty: (*kind == RowKind::Empty) as usize,
        weak: coupled(diagonal.abs() < WEAK * size),
        dominant: coupled(others < DOMINANT * diagonal.abs()),
        balanced: coupled(sum.abs() < BALANCED * diagonal.abs()),
    });
    largest.add(size);
    longest.add(values.len());
    smallest.add(if size > 0.0 { size } else { f64::MAX }, first + at[0]);
}

impl Census {
    pub fn new(a: &DistributedCsr, workers: &Workers) -> Result<Self> {
        let (rows, ranks, mut kinds) = (&a.rows, &workers.ranks, workers.zeros(a.rows.rows())?);
        let (mut counts, mut largest, mut smallest, mut longest) = (Counts::default(), 0.0, Located::default(), 0);
        let (columns, values, first) = (rows.row_columns(), rows.row_values(), a.columns.own.start);
        let call =
            count_rows(&mut kinds, columns, values, first, &mut counts, &mut largest, &mut smallest, &mut longest);
        workers.each(|| Ok(workers.queue.launch(rows.rows(), call)?))?;
        let (counts, largest) = (ranks.reduce::<Sum<Counts>>(counts)?, ranks.reduce::<Max<f64>>(largest)?);
        let (smallest, longest_row) = (ranks.reduce::<ArgMin<f64>>(smallest)?, ranks.reduce::<Max<usize>>(longest)?);
        Ok(Self { kinds, counts, largest: largest.max(0.0), smallest, longest_row })
    }
}

impl Counts {
    pub fn coupled(&self) -> usize {
        self.positive + self.negative + self.zero
    }

    /// The commoner sign of the diagonal.
    pub fn sign(&self) -> f64 {
        if self.negative > self.positive { -1.0 } else { 1.0 }
    }

    /// The coupled rows whose diagonal lacks that sign.
    pub fn constraints(&self) -> usize {
        self.zero + self.positive.min(self.negative)
    }
}
