//! One level's pivots, and the two factors that eliminate them.

use super::pivots;
use crate::Result;
use crate::linalg::{Columns, Csr, DistributedCsr, NONE, Workers, element, offsets_from};
use oxsolve_kernels::{Atomic, Buffer, Index, Row, Table, kernel};

pub struct Elimination {
    /// Zero for an unknown that is kept.
    pub inverse_pivots: Buffer<f64>,
    /// The rows of the unknowns that are kept.
    pub kept: Buffer<u32>,
    pub restrictor: DistributedCsr,
    pub prolongator: DistributedCsr,
    /// Whether some diagonal entry lacks the sign that it should have.
    pub has_changed_sign: bool,
}

#[kernel]
fn mark_kept(is_kept: &mut usize, inverse_pivot: &f64) {
    *is_kept = (*inverse_pivot == 0.0) as usize;
}

#[kernel]
fn list_kept(kept: &mut Atomic<u32>, number: &usize, inverse_pivot: &f64, at: Index) {
    if *inverse_pivot == 0.0 {
        kept.store(*number, at[0] as u32);
    }
}

#[kernel]
fn measure_prolongator(length: &mut usize, inverse_pivot: &f64, columns: Row<u32>) {
    *length = if *inverse_pivot == 0.0 { 1 } else { columns.len() - 1 };
}

/// `numbers` are those of the next level's columns.
#[kernel]
fn write_prolongator(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    inverse_pivot: &f64,
    columns: Row<u32>,
    values: Row<f64>,
    numbers: Table<usize>,
    ghost_numbers: Table<u32>,
    at: Index,
) {
    if *inverse_pivot == 0.0 {
        to_columns.store(*start, numbers[at[0]] as u32);
        to_values.store(*start, 1.0);
        return;
    }
    let (mut next, rows) = (*start, numbers.len() - 1);
    for (&column, value) in columns.iter().zip(values) {
        let other = column as usize;
        if other != at[0] {
            to_columns.store(next, if other < rows { numbers[other] as u32 } else { ghost_numbers[other - rows] });
            to_values.store(next, -value * *inverse_pivot);
            next += 1;
        }
    }
}

#[kernel]
fn measure_restrictor(
    length: &mut usize,
    row: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    inverses: Table<f64>,
    ghosts: Table<f64>,
) {
    *length = 1;
    for entry in offsets[*row as usize]..offsets[*row as usize + 1] {
        *length += (element(inverses, ghosts, columns[entry]) != 0.0) as usize;
    }
}

#[kernel]
fn write_restrictor(
    to_columns: &mut Atomic<u32>,
    to_values: &mut Atomic<f64>,
    start: &usize,
    row: &u32,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    inverses: Table<f64>,
    ghosts: Table<f64>,
) {
    let mut last = *start;
    to_columns.store(last, *row);
    to_values.store(last, 1.0);
    for entry in offsets[*row as usize]..offsets[*row as usize + 1] {
        let inverse = element(inverses, ghosts, columns[entry]);
        if inverse != 0.0 {
            last += 1;
            to_columns.store(last, columns[entry]);
            to_values.store(last, -values[entry] * inverse);
        }
    }
}

impl Elimination {
    /// A `sign` other than zero is that of a definite matrix's diagonal. The `seed` varies the pivots from level to level.
    pub fn new(a: &DistributedCsr, sign: f64, seed: u64, workers: &Workers) -> Result<Self> {
        let (inverses, has_changed_sign) = pivots::choose(a, sign, seed, workers)?;
        let (queue, rows, Csr { offsets, columns, values, width }) = (&workers.queue, a.rows.rows(), &a.rows);
        let (numbers, kept) = workers.each(|| {
            let (numbers, count) =
                offsets_from(queue, rows, |marks| Ok(queue.launch(rows, mark_kept(marks, &inverses))?))?;
            let mut kept = queue.zeros(count)?;
            queue.launch(rows, list_kept(&mut kept, &numbers, &inverses))?;
            Ok((numbers, kept))
        })?;
        let ghost_inverses = a.columns.ghosts_of(&inverses, workers)?;
        let (next, ghost_numbers) = number_ghosts(&a.columns, &numbers, &ghost_inverses, kept.len(), workers)?;
        let (prolongator, restrictor) = workers.each(|| {
            let prolongator = Csr::build(
                queue,
                [rows, next.count()],
                |lengths| Ok(queue.launch(rows, measure_prolongator(lengths, &inverses, a.rows.row_columns()))?),
                |to_columns, to_values, starts| {
                    let (columns, values) = (a.rows.row_columns(), a.rows.row_values());
                    let call = write_prolongator(
                        to_columns,
                        to_values,
                        starts,
                        &inverses,
                        columns,
                        values,
                        &numbers,
                        &ghost_numbers,
                    );
                    Ok(queue.launch(rows, call)?)
                },
            )?;
            let (offsets, columns, values, ghosts) = (&**offsets, &**columns, &**values, &ghost_inverses);
            let restrictor = Csr::build(
                queue,
                [kept.len(), *width],
                |to| Ok(queue.launch(kept.len(), measure_restrictor(to, &kept, offsets, columns, &inverses, ghosts))?),
                |to_columns, to_values, starts| {
                    let call = write_restrictor(
                        to_columns, to_values, starts, &kept, offsets, columns, values, &inverses, ghosts,
                    );
                    Ok(queue.launch(kept.len(), call)?)
                },
            )?;
            Ok((prolongator, restrictor))
        })?;
        let prolongator = DistributedCsr { rows: prolongator, columns: next }.pruned(workers)?;
        let restrictor = a.with_rows(restrictor).pruned(workers)?;
        Ok(Self { inverse_pivots: inverses, kept, restrictor, prolongator, has_changed_sign })
    }
}

/// The next level's columns, and the place among them of each ghost that is kept. `numbers` are those of the rank's own.
fn number_ghosts(
    columns: &Columns,
    numbers: &Buffer<usize>,
    ghost_inverses: &Buffer<f64>,
    kept: usize,
    workers: &Workers,
) -> Result<(Columns, Buffer<u32>)> {
    let starts = workers.ranks.starts(kept)?;
    let on_owners = columns.ghosts_of(&numbers.view().slice(0..columns.own.len())?, workers)?;
    let (on_owners, inverses) = workers.each(|| Ok((on_owners.to_vec()?, ghost_inverses.to_vec()?)))?;
    let global = |at: usize| (inverses[at] == 0.0).then(|| starts[columns.owner(columns.ghosts[at])] + on_owners[at]);
    let next = Columns::new(starts.clone(), (0..inverses.len()).filter_map(global), workers)?;
    let places: Vec<_> =
        (0..inverses.len()).map(|at| global(at).map_or(NONE, |ghost| next.local(ghost) as u32)).collect();
    Ok((next, workers.upload(&places)?))
}
