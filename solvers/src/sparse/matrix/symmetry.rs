//! How far a matrix that ranks share is from symmetric.

use super::own_rows::OwnRows;
use crate::Result;
use crate::sparse::Asymmetry;
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::{Max, Real};
use sprs::SpIndex;
use std::collections::BTreeMap;

/// A row, a column, and the bits of an `f64`.
type Entry = [u64; 3];

/// Compares every entry with its mirror image, on whichever rank that lies.
pub fn measure<T: Real, I: SpIndex, P: SpIndex>(
    rows: &OwnRows<T, I, P>,
    starts: &[usize],
    ranks: &dyn Communicator,
) -> Result<Option<Asymmetry>> {
    let (first, mut worst, mut largest) = (rows.first(), Entry::default(), 0.0_f64);
    // Whether the mirror image, which is this rank's, is stored.
    let mut compare = |row: usize, column: usize, value: f64| {
        let image = rows.get(column - first).find(row);
        let difference = (value - image.map_or(0.0, T::as_f64)).abs();
        if difference > 0.0 {
            worst = worse(worst, [row.min(column) as u64, row.max(column) as u64, difference.to_bits()]);
        }
        image.is_some()
    };
    let local = || {
        rows.iter().flat_map(|row| {
            row.local.clone().map(move |at| (first + row.number, row.columns[at].index(), row.values[at]))
        })
    };

    let (mut lower, mut mirrored) = (0_usize, 0);
    local().for_each(|(row, column, value)| {
        largest = largest.max(value.as_f64().abs());
        lower += usize::from(column < row);
        mirrored += usize::from(column > row && compare(row, column, value.as_f64()));
    });
    if mirrored < lower {
        local()
            .filter(|(row, column, _)| column < row)
            .for_each(|(row, column, value)| _ = compare(row, column, value.as_f64()));
    }

    let mut remote = BTreeMap::<usize, Vec<Entry>>::new();
    for row in rows.iter().take_while(|_| ranks.size() > 1) {
        for (column, value) in row.select(row.remote()) {
            let (owner, value) = (starts.partition_point(|&start| start <= column) - 1, value.as_f64());
            remote.entry(owner).or_default().push([(first + row.number) as u64, column as u64, value.to_bits()]);
            largest = largest.max(value.abs());
        }
    }
    for [row, column, value] in ranks.exchange_lists(&remote)?.into_values().flatten() {
        compare(row as usize, column as usize, f64::from_bits(value));
    }

    let [row, column, difference] = ranks.gather(worst)?.into_iter().fold(Entry::default(), worse);
    let ratio = f64::from_bits(difference) / ranks.reduce::<Max<f64>>(largest)?;
    Ok((difference > 0).then_some(Asymmetry { ratio, row: row as usize, column: column as usize }))
}

/// Of equal differences the first entry wins, so that the answer does not depend on the ranks.
fn worse(one: Entry, other: Entry) -> Entry {
    std::cmp::min_by_key(one, other, |&[row, column, difference]| (!difference, row, column))
}
