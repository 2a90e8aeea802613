//! The matrix that a system iterates with: the user's, mended where it would defeat a good method.
//!
//! Whatever is mended goes into a remainder, so that residuals are still those of the user's own matrix.

use super::census::{Census, RowKind};
use super::null_space::NullVector;
use super::numbering::Numbering;
use crate::linalg::{Columns, Csr, DistributedCsr, Workers, element};
use crate::matrix::{Asymmetry, Measurements};
use crate::support::{Result, is_narrow, refuse};
use oxsolve_kernels::{Atomic, Buffer, Index, Located, Or, Real, Row, Table, kernel};

pub struct Mended {
    pub a: DistributedCsr,
    /// They add up to the user's matrix less `a`.
    pub remainders: Vec<DistributedCsr>,
    pub properties: Properties,
}

/// What is known of a mended matrix.
pub struct Properties {
    pub columns: Columns,
    /// Rows in it are numbered as the user does.
    pub measurements: Measurements,
    pub census: Census,
    /// Whether the columns of the fixed rows have been taken out, which has made the matrix symmetric.
    pub is_lifted: bool,
    /// Whether the unknowns of its fixed and empty rows must be set before a solve.
    pub has_known_unknowns: bool,
    pub null_vector: Option<NullVector>,
}

#[kernel]
fn mark_rows(mark: &mut u32, kind: &RowKind, wanted: RowKind) {
    *mark = (*kind == wanted) as u32;
}

#[kernel]
fn find_marked_columns(column: &u32, value: &f64, marks: Table<u32>, ghosts: Table<u32>, is_found: &mut Or) {
    is_found.add(*value != 0.0 && element(marks, ghosts, *column) != 0);
}

/// One for each row of a `kind`, and for each such ghost.
fn marks(a: &DistributedCsr, census: &Census, kind: RowKind, workers: &Workers) -> Result<[Buffer<u32>; 2]> {
    let mut marks = workers.zeros(a.rows.rows())?;
    workers.each(|| Ok(workers.queue.launch(a.rows.rows(), mark_rows(&mut marks, &census.kinds, kind))?))?;
    a.columns.ghosts_of(&marks, workers).map(|ghosts| [marks, ghosts])
}

/// Whether some rows are empty, and their columns too, so that any value will do for their unknowns.
fn has_unused_unknowns(a: &DistributedCsr, census: &Census, workers: &Workers) -> Result<bool> {
    if census.counts.empty == 0 {
        return Ok(false);
    }
    let ([is_empty, ghosts], mut is_used) = (marks(a, census, RowKind::Empty, workers)?, false);
    let call = find_marked_columns(&*a.rows.columns, &*a.rows.values, &is_empty, &ghosts, &mut is_used);
    workers.each(|| Ok(workers.queue.launch(a.rows.entries(), call)?))?;
    Ok(!workers.ranks.reduce::<Or>(is_used)?)
}

/// Keeps either the entries that couple a row to a fixed unknown, or all the others.
#[kernel]
fn pick_by_fixed_columns(
    to: &mut Atomic<f64>,
    start: &usize,
    columns: Row<u32>,
    values: Row<f64>,
    is_fixed: Table<u32>,
    ghosts: Table<u32>,
    keeps_couplings: bool,
    at: Index,
) {
    for (place, (&column, value)) in columns.iter().zip(values).enumerate() {
        let is_coupling = column as usize != at[0] && element(is_fixed, ghosts, column) != 0;
        to.store(*start + place, if is_coupling == keeps_couplings { value } else { 0.0 });
    }
}

#[kernel]
fn write_additions(added: &mut f64, kind: &RowKind, for_empty: f64, pin: Located<f64>, factor: f64, at: Index) {
    *added = factor
        * if at[0] == pin.index {
            pin.value
        } else if *kind == RowKind::Empty {
            for_empty
        } else {
            0.0
        };
}

#[kernel]
fn write_roundings<T: Real>(rounding: &mut f64, value: &f64) {
    *rounding = *value - T::of(*value).as_f64();
}

impl Mended {
    /// For iterations in `T`. With `mends`, it takes out the columns of fixed rows, fills empty rows, and holds one
    /// unknown of a null vector in place.
    pub fn new<T: Real>(a: DistributedCsr, mends: bool, numbering: &Numbering, workers: &Workers) -> Result<Self> {
        let (census, measurements) = (Census::new(&a, workers)?, Measurements::new(&a, workers)?);
        let (columns, has_known_unknowns) = (a.columns.clone(), mends && has_unused_unknowns(&a, &census, workers)?);
        let properties =
            Properties { columns, measurements, census, is_lifted: false, has_known_unknowns, null_vector: None };
        let mut mended = Self { a, remainders: vec![], properties };
        mended.check_range::<T>(numbering, workers)?;
        if mends {
            mended.lift_fixed_rows(workers)?;
            mended.fill_diagonal(has_known_unknowns, workers)?;
        }
        mended.round::<T>(workers)?;
        let Properties { columns, measurements: Measurements { asymmetry, zero_diagonal, .. }, .. } =
            &mut mended.properties;
        let user_row = |row| numbering.user_row(row, columns, workers);
        *zero_diagonal = zero_diagonal.map(user_row).transpose()?;
        if let Some(Asymmetry { row, column, .. }) = asymmetry {
            (*row, *column) = (user_row(*row)?, user_row(*column)?);
        }
        Ok(mended)
    }

    /// Refuses a row that would vanish in `T`, since no residual would show that its equation is not met.
    fn check_range<T: Real>(&self, numbering: &Numbering, workers: &Workers) -> Result<()> {
        let Census { largest, smallest: Located { index, value }, .. } = self.properties.census;
        let (name, vanishes) = (T::NAME, |size: f64| size > 0.0 && !T::of(size).is_normal());
        if T::of(largest).is_infinite() {
            refuse!("matrix", "its largest entry reaches {largest:e}, too large for {name}; rescale it");
        } else if vanishes(largest) {
            refuse!("matrix", "its largest entry is at most {largest:e}, too small for {name}; rescale it");
        } else if is_narrow::<T>() && value <= largest && vanishes(value) {
            let row = numbering.user_row(index, &self.a.columns, workers)? + 1;
            refuse!("matrix", "row {row} is at most {value:e}, too small for {name}; rescale it");
        }
        Ok(())
    }

    /// A fixed unknown is known from the start, so its column can move to the right-hand side.
    fn lift_fixed_rows(&mut self, workers: &Workers) -> Result<()> {
        let (Some(asymmetry), 1..) = (self.properties.measurements.asymmetry, self.properties.census.counts.fixed)
        else {
            return Ok(());
        };
        let (queue, a) = (&workers.queue, &self.a.rows);
        let [is_fixed, ghosts] = marks(&self.a, &self.properties.census, RowKind::Fixed, workers)?;
        let pick = |keeps| {
            a.with_values(|to| {
                let call =
                    pick_by_fixed_columns(to, &*a.offsets, a.row_columns(), a.row_values(), &is_fixed, &ghosts, keeps);
                Ok(queue.launch(a.rows(), call)?)
            })
        };
        let lifted = self.a.with_rows(workers.each(|| pick(false))?);
        let measurements = Measurements::new(&lifted, workers)?;
        if measurements.is_symmetric() && measurements.asymmetry.is_none_or(|left| left.ratio < asymmetry.ratio) {
            self.remainders.push(self.a.with_rows(workers.each(|| pick(true)?.without_zeros())?));
            let counts = Census::new(&lifted, workers)?.counts;
            // A row that was coupled to fixed unknowns alone keeps its kind, since its own is not known from the start.
            (self.a, self.properties.measurements, self.properties.census.counts) = (lifted, measurements, counts);
            (self.properties.is_lifted, self.properties.has_known_unknowns) = (true, true);
        }
        Ok(())
    }

    fn fill_diagonal(&mut self, fills_empty: bool, workers: &Workers) -> Result<()> {
        self.properties.null_vector = NullVector::find(&self.a, &self.properties.census, workers)?;
        let Census { kinds, counts, largest, .. } = &self.properties.census;
        if !fills_empty && self.properties.null_vector.is_none() {
            return Ok(());
        }
        let (rows, for_empty) = (
            self.a.columns.own.clone(),
            f64::from(fills_empty) * counts.sign() * if *largest > 0.0 { *largest } else { 1.0 },
        );
        let pin =
            self.properties.null_vector.as_ref().map_or(Located { index: usize::MAX, value: 0.0 }, |null| null.pin);
        let pin = Located { index: pin.index.wrapping_sub(rows.start), ..pin };
        let additions = |factor: f64| {
            workers.each(|| {
                let mut added = workers.queue.zeros(rows.len())?;
                workers.queue.launch(rows.len(), write_additions(&mut added, kinds, for_empty, pin, factor))?;
                Ok(self.a.with_rows(Csr::of_diagonal(added, self.a.rows.width)?.without_zeros()?))
            })
        };
        let (added, taken_back) = (additions(1.0)?, additions(-1.0)?);
        let sum = self.a.plus(&added, workers)?;
        self.a = sum.with_rows(workers.each(|| sum.rows.sorted())?);
        self.remainders.push(taken_back);
        self.properties.measurements = Measurements::new(&self.a, workers)?;
        Ok(())
    }

    /// Adds what rounding to `T` takes from the matrix and its remainders.
    fn round<T: Real>(&mut self, workers: &Workers) -> Result<()> {
        let parts: Vec<_> = self.remainders.iter().chain([&self.a]).take_while(|_| is_narrow::<T>()).cloned().collect();
        for part in parts {
            let write = |to: &mut _| {
                Ok(workers.queue.launch(part.rows.entries(), write_roundings::<T>(to, &*part.rows.values))?)
            };
            let roundings = part.with_rows(workers.each(|| part.rows.with_values(write)?.without_zeros())?);
            if roundings.nonzeros(workers)? > 0 {
                self.remainders.push(roundings);
            }
        }
        Ok(())
    }
}
