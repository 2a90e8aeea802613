//! Sums over a coarse cell's children, and the way back.

use super::grid::Pairing;
use oxsolve_kernels::{Index, Table, device, kernel};

#[device]
pub fn parent(pairing: Pairing, child: usize) -> usize {
    (child >> pairing.shift).min(pairing.last_parent)
}

/// The end of a cell's children along one axis.
#[device]
pub fn children_end(pairing: Pairing, parent: usize) -> usize {
    if parent == pairing.last_parent { pairing.fine_cells } else { (parent + 1) << pairing.shift }
}

#[device]
pub fn of_parent<const D: usize>(coarse: Table<f32>, pairings: [Pairing; D], at: Index<D>) -> f32 {
    let mut place = 0;
    for axis in 0..D {
        place += parent(pairings[axis], at[axis]) * pairings[axis].coarse_stride;
    }
    coarse[place]
}

#[kernel]
pub fn add_parent<const D: usize>(fine: &mut f32, coarse: Table<f32>, pairings: [Pairing; D], at: Index<D>) {
    *fine += of_parent(coarse, pairings, at);
}

#[kernel]
pub fn sum_children<const D: usize>(coarse: &mut f32, fine: Table<f32>, pairings: [Pairing; D], at: Index<D>) {
    let (mut first, mut counts, mut strides, mut total) = (0, [1; 3], [0; 3], 0.0);
    let mut is_all_pairs = true;
    for axis in 0..D {
        let start = at[axis] << pairings[axis].shift;
        first += start * pairings[axis].fine_stride;
        counts[3 - D + axis] = children_end(pairings[axis], at[axis]) - start;
        strides[3 - D + axis] = pairings[axis].fine_stride;
        is_all_pairs = is_all_pairs && counts[3 - D + axis] == 2;
    }
    // The usual case has loops of fixed length, whose loads all start at once.
    if is_all_pairs {
        for row in 0..1_usize << (D - 1) {
            let place = first + (row >> 1) * strides[0] + (row & 1) * strides[1];
            total += fine[place] + fine[place + 1];
        }
    } else {
        for plane in 0..counts[0] {
            for row in 0..counts[1] {
                for column in 0..counts[2] {
                    total += fine[first + plane * strides[0] + row * strides[1] + column];
                }
            }
        }
    }
    *coarse = total;
}
