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

#[derive(Default)]
struct Findings {
    /// With the difference from its mirror image in place of its value.
    worst: Entry,
    largest: f64,
    /// Those whose mirror images other ranks hold.
    remote: Vec<Entry>,
}

/// Compares every entry with its mirror image, on whichever rank that lies.
pub fn measure<T: Real, I: SpIndex, P: SpIndex>(
    rows: &OwnRows<T, I, P>,
    starts: &[usize],
    ranks: &dyn Communicator,
) -> Result<Option<Asymmetry>> {
    let compare = |worst: Entry, row: usize, column: usize, value: f64| {
        let image = rows.get(column - rows.first()).find(row).map_or(0.0, T::as_f64);
        match (value - image).abs() {
            0.0 => worst,
            difference => worse(worst, [row.min(column) as u64, row.max(column) as u64, difference.to_bits()]),
        }
    };
    let blocks = rows.map(|block| {
        let mut found = Findings::default();
        for row in rows.iter(block) {
            found.largest = row.values.iter().fold(found.largest, |largest, value| value.as_f64().abs().max(largest));
            let local = row.select([row.local.clone(), 0..0]).filter(|&(column, _)| column != row.global);
            found.worst =
                local.fold(found.worst, |worst, (column, value)| compare(worst, row.global, column, value.as_f64()));
            let entry = |(column, value): (usize, T)| [row.global as u64, column as u64, value.as_f64().to_bits()];
            found.remote.extend(row.select(row.remote()).map(entry));
        }
        found
    });
    let (mut worst, mut largest, mut remote) = (Entry::default(), 0.0_f64, BTreeMap::<usize, Vec<Entry>>::new());
    for found in blocks {
        (worst, largest) = (worse(worst, found.worst), largest.max(found.largest));
        for entry in found.remote {
            remote.entry(starts.partition_point(|&start| start as u64 <= entry[1]) - 1).or_default().push(entry);
        }
    }
    for [row, column, value] in ranks.exchange_lists(&remote)?.into_values().flatten() {
        worst = compare(worst, row as usize, column as usize, f64::from_bits(value));
    }

    let [row, column, difference] = ranks.gather(worst)?.into_iter().fold(Entry::default(), worse);
    let ratio = f64::from_bits(difference) / ranks.reduce::<Max<f64>>(largest)?;
    Ok((difference > 0).then_some(Asymmetry { ratio, row: row as usize, column: column as usize }))
}

/// Of equal differences the first entry wins, so that the answer does not depend on the ranks.
fn worse(one: Entry, other: Entry) -> Entry {
    std::cmp::min_by_key(one, other, |&[row, column, difference]| (!difference, row, column))
}
