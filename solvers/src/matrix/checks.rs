//! Checking a rank's rows: when a matrix is made, and when it gets new values.

use super::operator::Asymmetry;
use super::patterns::mix;
use super::ties;
use crate::linalg::{Csr, DistributedCsr, Workers, element, find};
use crate::support::{Result, refuse};
use oxsolve_kernels::{Buffer, Combined, Index, Min, Monoid, Plain, Row, Sum, Table, device, kernel};
use std::sync::Arc;

/// What a solver needs to know of a matrix's values.
#[derive(Clone, Copy)]
pub struct Measurements {
    pub asymmetry: Option<Asymmetry>,
    /// That of the worst [tie](super::Matrix::tie_stiffness), or one.
    pub stiffness: f64,
    /// The first row of all ranks with a zero on the diagonal.
    pub zero_diagonal: Option<usize>,
}

/// How much an entry differs from its mirror image.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Difference {
    ratio: f64,
    row: usize,
    column: usize,
}

#[device]
impl Monoid for Difference {
    const IDENTITY: Self = Self { ratio: 0.0, row: 0, column: 0 };

    /// Of equal differences the first entry wins, so that the answer does not depend on the ranks.
    fn combine(self, other: Self) -> Self {
        let is_first = self.row < other.row || self.row == other.row && self.column < other.column;
        if self.ratio > other.ratio || self.ratio == other.ratio && is_first { self } else { other }
    }
}

/// The largest magnitude in a row, or one if it has none, and its diagonal entry.
#[device]
pub fn size_and_diagonal(columns: Row<u32>, values: Row<f64>, row: usize) -> (f64, f64) {
    let (mut size, mut diagonal) = (0.0, 0.0);
    for (&column, value) in columns.iter().zip(values) {
        size = if value.abs() > size { value.abs() } else { size };
        diagonal += if column as usize == row { value } else { 0.0 };
    }
    (if size == 0.0 { 1.0 } else { size }, diagonal)
}

#[kernel]
fn size_rows(size: &mut f64, columns: Row<u32>, values: Row<f64>, first: usize, at: Index, zero: &mut Min<usize>) {
    let (largest, diagonal) = size_and_diagonal(columns, values, at[0]);
    *size = largest;
    zero.add(if diagonal == 0.0 { first + at[0] } else { usize::MAX });
}

/// Looks at the entries above the diagonal and in ghosts, or else at those below. `unpaired` counts the nonzeros below
/// that are no mirror image of an entry above.
#[kernel]
fn compare_with_mirror(
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    sizes: Table<f64>,
    ghost_sizes: Table<f64>,
    ghosts: Table<usize>,
    first: usize,
    is_upper: bool,
    at: Index,
    worst: &mut Combined<Difference>,
    unpaired: &mut Sum<i64>,
) {
    let [row] = at;
    for entry in offsets[row]..offsets[row + 1] {
        let other = columns[entry] as usize;
        if other == row || (other > row) != is_upper {
            unpaired.add((other < row && values[entry] != 0.0) as i64);
            continue;
        }
        let image = find(offsets, columns, values, other, row as u32);
        unpaired.add(-((other < sizes.len() && image != 0.0) as i64));
        let difference = (values[entry] - image).abs();
        if difference > 0.0 {
            let ratio = difference / (sizes[row].sqrt() * element(sizes, ghost_sizes, columns[entry]).sqrt());
            let column = if other < sizes.len() { first + other } else { ghosts[other - sizes.len()] };
            worst.add(Difference { ratio, row: column.min(first + row), column: column.max(first + row) });
        }
    }
}

#[kernel]
fn hash_pattern(columns: Row<u32>, at: Index, hash: &mut Sum<u64>) {
    hash.add(columns.sum(|j| mix(at[0] as u64, columns[j] as u64)));
}

/// A hash of where this rank's entries are.
pub fn fingerprint(a: &DistributedCsr) -> Result<u64> {
    let (mut hash, ghosts) = (0, a.columns.ghosts.iter().copied().chain([a.rows.rows(), a.columns.total()]));
    a.rows.queue().launch(a.rows.rows(), hash_pattern(a.rows.row_columns(), &mut hash))?;
    Ok(ghosts.fold(hash, |hash, word| mix(0, hash ^ word as u64)))
}

/// The [size](size_and_diagonal) of each row, and the first row with a zero on the diagonal, counted from `first`.
pub fn row_sizes(a: &Csr, first: usize) -> Result<(Buffer<f64>, usize)> {
    let (mut sizes, mut zero) = (a.queue().zeros(a.rows())?, 0);
    a.queue().launch(a.rows(), size_rows(&mut sizes, a.row_columns(), a.row_values(), first, &mut zero))?;
    Ok((sizes, zero))
}

impl Measurements {
    /// Of a square matrix with sorted rows. Each entry is compared with its mirror image, on whichever rank that lies.
    pub fn new(a: &DistributedCsr, workers: &Workers) -> Result<Self> {
        let (queue, ranks, first) = (&workers.queue, &workers.ranks, a.columns.own.start);
        let (sizes, zero) = workers.each(|| row_sizes(&a.rows, first))?;
        let (ghost_sizes, extended) = (a.columns.ghosts_of(&sizes, workers)?, a.with_ghost_rows(workers)?);
        let worst = workers.each(|| {
            let (Csr { offsets, columns, values, .. }, ghosts) = (&extended, queue.upload(&a.columns.ghosts)?);
            let compare = |is_upper| -> Result<_> {
                let (mut worst, mut unpaired) = (Difference::IDENTITY, 0);
                let (offsets, columns, values, found) = (&**offsets, &**columns, &**values, &mut worst);
                let call = compare_with_mirror(
                    offsets,
                    columns,
                    values,
                    &sizes,
                    &ghost_sizes,
                    &ghosts,
                    first,
                    is_upper,
                    found,
                    &mut unpaired,
                );
                Ok(queue.launch(sizes.len(), call).map(|()| (worst, unpaired))?)
            };
            let (above, unpaired) = compare(true)?;
            Ok(if unpaired == 0 { above } else { above.combine(compare(false)?.0) })
        })?;
        let Difference { ratio, row, column } = ranks.reduce::<Combined<Difference>>(worst)?;
        let asymmetry = (ratio > 0.0).then(|| Asymmetry::new(ratio, row, column));
        let is_symmetric = asymmetry.is_none_or(|found| !found.is_significant());
        let stiffness = ties::measure(&extended, [&sizes, &ghost_sizes], is_symmetric, workers)?;
        let zero_diagonal = Some(ranks.reduce::<Min<usize>>(zero)?).filter(|&row| row < usize::MAX);
        Ok(Self { asymmetry, stiffness, zero_diagonal })
    }

    /// Whether it is near enough for conjugate gradients.
    pub fn is_symmetric(&self) -> bool {
        self.asymmetry.is_none_or(|found| !found.is_significant())
    }
}

/// What the solvers of a matrix need of its new values. Each holds for as long as a solver keeps a clone of it.
#[derive(Default)]
pub struct Requirements {
    pub symmetry: Arc<()>,
    pub full_diagonal: Arc<()>,
}

impl Requirements {
    /// Refuses values that a solver could not have been set up with.
    pub fn check(&self, values: &Measurements) -> Result<()> {
        let holds = |requirement| Arc::strong_count(requirement) > 1;
        if let Some(asymmetry) = values.asymmetry.filter(|_| holds(&self.symmetry) && !values.is_symmetric()) {
            let cure = "drop that solver, and use bicgstab or gmres";
            refuse!("matrix", "cg or minres solves it, but the new values are not symmetric: {asymmetry}; {cure}");
        }
        let Some(row) = values.zero_diagonal.filter(|_| holds(&self.full_diagonal)) else { return Ok(()) };
        let (row, cure) = (row + 1, "drop that solver, and use none");
        refuse!(
            "matrix",
            "a preconditioner divides by its diagonal, but the new values have a zero there in row {row}; {cure}"
        )
    }
}
