//! The product on a GPU, whose threads are too many to have a table each.
//!
//! Some threads share a row. They put the columns of its terms into its hash table, which is then sorted. For the values,
//! a thread takes an entry of the result, and looks its column up in each row of the right matrix that could add to it.

use crate::Result;
use crate::linalg::csr::{Csr, Pattern, find, offsets_from};
use crate::linalg::sharing::Lanes;
use oxsolve_kernels::{Atomic, Index, Or, Row, Table, kernel};

/// A table has overflowed if so many slots in a row are taken. The next attempt makes it larger by this power of two.
const MOST_PROBES: usize = 128;
const GROWTH: u32 = 2;

/// On a mesh most terms repeat a column, and the more so the more there are.
#[kernel]
fn size_tables(slots: &mut usize, overflows: &u32, middles: Row<u32>, offsets: Table<usize>) {
    let mut terms = 0;
    for middle in middles {
        terms += offsets[middle as usize + 1] - offsets[middle as usize];
    }
    let guess = middles.len() + 2 * (terms / middles.len().max(1) + (terms as f32).sqrt() as usize);
    *slots = (terms.min(guess) * 5).div_ceil(4) << (GROWTH * *overflows);
}

/// A slot holds a column plus one, or zero. `overflows` counts the attempts up to the last that a row's table has failed.
#[kernel]
fn insert_columns(
    tables: &mut Atomic<u32>,
    overflows: &mut Atomic<u32>,
    starts: Table<usize>,
    left_offsets: Table<usize>,
    left_columns: Table<u32>,
    offsets: Table<usize>,
    columns: Table<u32>,
    lanes: Lanes,
    attempt: u32,
    at: Index,
    has_overflowed: &mut Or,
) {
    let (row, lane) = lanes.row_and_lane(at[0]);
    let (start, slots) = (starts[row], starts[row + 1] - starts[row]);
    for term in (left_offsets[row] + lane..left_offsets[row + 1]).step_by(lanes.count()) {
        let middle = left_columns[term] as usize;
        for entry in offsets[middle]..offsets[middle + 1] {
            let key = columns[entry] + 1;
            let (mut slot, mut probes) = ((((key * 0x9e37_79b9) as u64 * slots as u64) >> 32) as usize, 0);
            loop {
                let mut found = tables.load(start + slot);
                if found == 0 {
                    found = tables.compare_and_swap(start + slot, 0, key);
                }
                if found == 0 || found == key {
                    break;
                } else if probes == MOST_PROBES {
                    overflows.store(row, attempt);
                    has_overflowed.add(true);
                    return;
                }
                (slot, probes) = (if slot + 1 < slots { slot + 1 } else { 0 }, probes + 1);
            }
        }
    }
}

/// Moves a table's columns to its start.
#[kernel]
fn pack_tables(length: &mut usize, tables: &mut Atomic<u32>, starts: Table<usize>, at: Index) {
    let (start, mut count) = (starts[at[0]], 0);
    for slot in start..starts[at[0] + 1] {
        let key = tables.load(slot);
        if key != 0 {
            tables.store(start + count, key);
            count += 1;
        }
    }
    *length = count;
}

#[kernel]
fn rank_columns(
    to: &mut Atomic<u32>,
    offsets: Table<usize>,
    starts: Table<usize>,
    tables: Table<u32>,
    lanes: Lanes,
    at: Index,
) {
    let (row, lane) = lanes.row_and_lane(at[0]);
    let (first, start, length) = (offsets[row], starts[row], offsets[row + 1] - offsets[row]);
    for own in (lane..length).step_by(lanes.count()) {
        let (key, mut rank) = (tables[start + own], 0_u32);
        for other in start..start + length {
            rank += (tables[other] < key) as u32;
        }
        to.store(first + rank as usize, key - 1);
    }
}

#[kernel]
fn add_terms(
    to: &mut Atomic<f64>,
    own_offsets: Table<usize>,
    own_columns: Table<u32>,
    left_offsets: Table<usize>,
    left_columns: Table<u32>,
    left_values: Table<f64>,
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    lanes: Lanes,
    at: Index,
) {
    let (row, lane) = lanes.row_and_lane(at[0]);
    for own in (own_offsets[row] + lane..own_offsets[row + 1]).step_by(lanes.count()) {
        let (column, mut sum) = (own_columns[own], 0.0);
        for term in left_offsets[row]..left_offsets[row + 1] {
            sum += left_values[term] * find(offsets, columns, values, left_columns[term] as usize, column);
        }
        to.store(own, sum);
    }
}

/// Its rows are sorted.
pub fn multiply(left: &Csr, right: &Csr, known: Option<Pattern>) -> Result<Csr> {
    let (queue, right) = (left.queue(), right.sorted()?);
    let (offsets, columns) = known.map_or_else(|| pattern(left, &right), Ok)?;
    let (mut values, lanes) =
        (queue.zeros(columns.len())?.named("matrix"), Lanes::new(queue, left.rows(), columns.len()));
    let call = add_terms(
        &mut values,
        &*offsets,
        &*columns,
        &*left.offsets,
        &*left.columns,
        &*left.values,
        &*right.offsets,
        &*right.columns,
        &*right.values,
        lanes,
    );
    queue.launch(lanes.points(left.rows()), call)?;
    Ok(Csr { offsets, columns, values: values.into(), width: right.width })
}

fn pattern(left: &Csr, right: &Csr) -> Result<Pattern> {
    let (queue, rows, lanes) = (left.queue(), left.rows(), Lanes::new(left.queue(), left.rows(), left.entries()));
    let (mut overflows, mut attempt, mut has_overflowed) = (queue.zeros(rows)?, 0, queue.scalar(false)?);
    let (starts, mut tables) = loop {
        let measure = |slots: &mut _| {
            Ok(queue.launch(rows, size_tables(slots, &overflows, left.row_columns(), &*right.offsets))?)
        };
        let (starts, slots) = offsets_from(queue, rows, measure)?;
        let mut tables = queue.zeros(slots)?;
        attempt += 1;
        let (terms, (offsets, columns)) = ((&*left.offsets, &*left.columns), (&*right.offsets, &*right.columns));
        let call = insert_columns(
            &mut tables,
            &mut overflows,
            &starts,
            terms.0,
            terms.1,
            offsets,
            columns,
            lanes,
            attempt,
            &mut has_overflowed,
        );
        queue.launch(lanes.points(rows), call)?;
        if !has_overflowed.read()? {
            break (starts, tables);
        }
    };
    let (offsets, entries) =
        offsets_from(queue, rows, |lengths| Ok(queue.launch(rows, pack_tables(lengths, &mut tables, &starts))?))?;
    let (mut columns, lanes) = (queue.zeros(entries)?.named("columns"), Lanes::new(queue, rows, entries));
    queue.launch(lanes.points(rows), rank_columns(&mut columns, &offsets, &starts, &tables, lanes))?;
    Ok((offsets.into(), columns.into()))
}
