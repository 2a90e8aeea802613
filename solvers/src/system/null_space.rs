//! A constant that a matrix leaves undetermined, as with Neumann edges alone, or the pressure of an enclosed flow.

use super::census::{Census, RowKind};
use crate::Result;
use crate::linalg::{DistributedCsr, Workers, element};
use oxsolve_kernels::{And, ArgMax, Buffer, Index, Located, Max, Real, Row, Sum, Table, ViewMut, kernel};

/// A row annihilates a vector if its terms cancel to within this share.
const CANCELLED: f64 = 1e-13;
/// All rows together must cancel to this share. A small shift, as in `K + εM`, adds up where roundings do not.
const CANCELLED_IN_ALL: f64 = 2.0 * f64::EPSILON;

pub struct NullVector {
    /// One for the unknowns that it moves, and zero for the rest.
    indicator: Buffer<f64>,
    /// The largest of its rows, by its number in the whole matrix, and what is added to its diagonal to hold it in place.
    pub pin: Located<f64>,
}

/// How much of a vector lies along a null vector.
#[derive(Default)]
pub struct Part {
    /// Of its norm.
    pub share: f64,
    /// Its sum there, as a share of all of its magnitudes. Unlike the share, that is one for a lone source on any mesh.
    pub imbalance: f64,
}

#[kernel]
fn indicate(indicator: &mut f64, kind: &RowKind, diagonal: &f64, sign: f64) {
    *indicator = if *kind == RowKind::Coupled && sign * *diagonal <= 0.0 { 1.0 } else { 0.0 };
}

/// The rows of the other unknowns may hold nothing but noise in its columns, so they are judged by the `peaks` of all.
#[kernel]
fn test_null_vector(
    own: &f64,
    columns: Row<u32>,
    values: Row<f64>,
    indicator: Table<f64>,
    ghosts: Table<f64>,
    first: usize,
    at: Index,
    is_null: &mut And,
    totals: &mut Sum<[f64; 2]>,
    peaks: &mut Max<[f64; 2]>,
    largest: &mut ArgMax<f64>,
) {
    let (mut sum, mut gross, mut size) = (0.0, 0.0, 0.0);
    for (&column, value) in columns.iter().zip(values) {
        let term = value * element(indicator, ghosts, column);
        (sum, gross, size) = (sum + term, gross + term.abs(), if value.abs() > size { value.abs() } else { size });
    }
    is_null.add(*own * sum.abs() <= CANCELLED * gross);
    totals.add([*own * sum, *own * gross]);
    peaks.add([sum.abs(), gross]);
    largest.add(*own * size, first + at[0]);
}

#[kernel]
fn largest_magnitude<T: Real>(v: &T, largest: &mut Max<f64>) {
    largest.add(v.as_f64().abs());
}

#[kernel]
fn sum_moments<T: Real>(v: &T, indicator: &f64, unit: f64, moments: &mut Sum<[f64; 4]>) {
    let value = v.as_f64() / unit;
    moments.add([*indicator, *indicator * value, value * value, value.abs()]);
}

#[kernel]
fn subtract_mean<T: Real>(v: &mut T, indicator: &f64, mean: f64) {
    *v = T::of(v.as_f64() - *indicator * mean);
}

impl NullVector {
    /// It is constant on the constraints of a saddle point, or else on all coupled rows.
    pub fn find(a: &DistributedCsr, Census { kinds, counts, .. }: &Census, workers: &Workers) -> Result<Option<Self>> {
        let is_saddle = counts.constraints() > 0;
        if counts.coupled() == 0 || !is_saddle && counts.balanced < counts.coupled() {
            return Ok(None);
        }
        let (queue, rows, mut indicator) = (&workers.queue, a.rows.rows(), workers.zeros(a.rows.rows())?);
        let sign = if is_saddle { counts.sign() } else { 0.0 };
        workers.each(|| Ok(queue.launch(rows, indicate(&mut indicator, kinds, &a.rows.diagonal()?, sign))?))?;
        let (ghosts, mut is_null, mut largest) = (a.columns.ghosts_of(&indicator, workers)?, false, Located::default());
        let (columns, values, first) = (a.rows.row_columns(), a.rows.row_values(), a.columns.own.start);
        let (mut totals, mut peaks) = ([0.0; 2], [0.0; 2]);
        let call = test_null_vector(
            &indicator,
            columns,
            values,
            &indicator,
            &ghosts,
            first,
            &mut is_null,
            &mut totals,
            &mut peaks,
            &mut largest,
        );
        workers.each(|| Ok(queue.launch(rows, call)?))?;
        let Located { index, value } = workers.ranks.reduce::<ArgMax<f64>>(largest)?;
        let pin = Located { index, value: value * if is_saddle { -counts.sign() } else { counts.sign() } };
        let [sum, gross] = workers.ranks.reduce::<Sum<[f64; 2]>>(totals)?;
        let [worst, grossest] = workers.ranks.reduce::<Max<[f64; 2]>>(peaks)?;
        let is_null = is_null && sum.abs() <= CANCELLED_IN_ALL * gross && worst <= CANCELLED * grossest;
        Ok(workers.ranks.reduce::<And>(is_null)?.then_some(Self { indicator, pin }))
    }

    /// Takes its part out of `v`.
    pub fn project<T: Real>(&self, mut v: ViewMut<T, 1>, workers: &Workers) -> Result<Part> {
        let (Workers { queue, ranks, .. }, mut largest, mut moments) = (workers, 0.0, [0.0; 4]);
        workers.each(|| Ok(queue.launch(v.len(), largest_magnitude(&v, &mut largest))?))?;
        let unit = ranks.reduce::<Max<f64>>(largest)?;
        if !unit.is_normal() {
            return Ok(Part::default());
        }
        workers.each(|| Ok(queue.launch(v.len(), sum_moments(&v, &self.indicator, unit, &mut moments))?))?;
        let [count, sum, squares, magnitudes] = ranks.reduce::<Sum<[f64; 4]>>(moments)?;
        workers.each(|| Ok(queue.launch(v.len(), subtract_mean(&mut v, &self.indicator, sum / count * unit))?))?;
        Ok(Part { share: sum.abs() / (count * squares).sqrt(), imbalance: sum.abs() / magnitudes })
    }
}
