//! `P B Q = L U` by the multifrontal method, with threshold partial pivoting.
//!
//! Each supernode sums its entries of `B` and what its children left over into a dense front, eliminates its own
//! columns, and leaves the rest to its parent. A column with no safe pivot is left to the parent too.
//!
//! `faer`'s own sparse LU is not used. It orders for `BᵀB`, which takes several times the memory on a mesh. It cannot
//! be held to a limit on memory, and it divides by a zero pivot.

use crate::analysis::{Analysis, group};
use crate::assembly::{Assembly, Remainder};
use crate::csr::Csr;
use crate::error::{Error, Result};
use crate::front::Front;
use crate::memory::{check_fits, collected, filled, make_room, reserved};
use crate::scaling::Scales;
use crate::substitution::{dot, forward, gather, scatter, subtract};

/// The fronts' shares of the factors, one after the other.
pub struct Lu {
    /// The number of pivots and the size of each front.
    shapes: Vec<(u32, u32)>,
    /// The rows of each front, and then its columns.
    places: Vec<u32>,
    /// The pivots' columns of each front, and then the rest of their rows.
    values: Vec<f64>,
    pub is_perturbed: bool,
    pub least_pivot: f64,
}

/// The supernode of each column.
fn owners(analysis: &Analysis) -> Result<Vec<u32>> {
    let mut owners = reserved(analysis.rows())?;
    analysis.blocks().enumerate().for_each(|(index, (start, width, _))| owners.resize(start + width, index as u32));
    Ok(owners)
}

/// What a front adds to the factors.
fn kept_bytes(pivots: usize, size: usize) -> usize {
    8 * (pivots * (2 * size - pivots) + size)
}

/// With the record of it and the allocator's.
fn remainder_bytes(size: usize) -> usize {
    if size == 0 { 0 } else { 8 * size * (size + 1) + 256 }
}

/// What is held throughout, for a matrix of so many `entries`.
fn fixed_bytes(analysis: &Analysis, entries: usize) -> usize {
    16 * entries + 32 * analysis.rows() + 32 * analysis.blocks().len()
}

impl Lu {
    /// The peak for a matrix of so many `entries`, with a sixteenth more for delayed pivots.
    pub fn bytes(analysis: &Analysis, entries: usize) -> Result<u64> {
        let (owners, mut left_to) = (owners(analysis)?, filled(analysis.blocks().len(), 0)?);
        let (mut kept, mut waiting, mut most_waiting) = (0, 0, 0);
        for (index, (_, width, below)) in analysis.blocks().enumerate() {
            kept += kept_bytes(width, width + below.len());
            waiting = waiting + remainder_bytes(below.len()) - left_to[index];
            most_waiting = most_waiting.max(waiting);
            if let Some(&first) = below.first() {
                left_to[owners[first] as usize] += remainder_bytes(below.len());
            }
        }
        let varying = kept + most_waiting + 8 * analysis.most_height().pow(2);
        Ok((fixed_bytes(analysis, entries) + varying + varying / 16) as u64)
    }

    /// Stops if delayed pivots take the memory, with `other_bytes`, beyond `most_bytes`.
    pub fn new(a: Csr, analysis: &Analysis, scales: &Scales, other_bytes: u64, most_bytes: u64) -> Result<Self> {
        let Analysis { row_places, column_places, .. } = analysis;
        let (offsets, entries) = group(
            a,
            (row_places, column_places),
            |row, column| Some(row.min(column)),
            |row, column, value| {
                (row_places[row], column_places[column], value * scales.rows[row] * scales.columns[column])
            },
        )?;
        let mut lu = Self {
            shapes: reserved(analysis.blocks().len())?,
            places: reserved(2 * (a.rows() + analysis.supernodes.row_idx().len()))?,
            values: reserved(2 * analysis.entries() as usize - a.rows())?,
            is_perturbed: false,
            least_pivot: f64::INFINITY,
        };
        let owners = owners(analysis)?;
        let mut left_to: Vec<Vec<Remainder>> = collected(analysis.blocks().map(|_| Vec::new()))?;
        let mut assembly = Assembly::new(a.rows(), analysis.most_height())?;
        let mut held = fixed_bytes(analysis, entries.len());
        for (index, (start, width, below)) in analysis.blocks().enumerate() {
            let children = std::mem::take(&mut left_to[index]);
            let summed = width + children.iter().map(|child| child.delayed).sum::<usize>();
            let size = summed + below.len();
            let front_bytes = 8 * assembly.capacity().max(size * size);
            let check = |held: usize| check_fits(other_bytes + (held + front_bytes) as u64, most_bytes);
            check(held)?;
            assembly.open(start..start + width, &children, below)?;
            assembly.add_entries(&entries[offsets[start]..offsets[start + width]]);
            for child in children {
                assembly.add_remainder(&child);
                held -= remainder_bytes(child.size());
            }
            let mut front = assembly.front(summed);
            let (pivots, is_perturbed) = front.eliminate();
            held += kept_bytes(pivots, size) + remainder_bytes(size - pivots);
            check(held)?;
            lu.is_perturbed |= is_perturbed;
            lu.keep(&front, pivots)?;
            if let Some(&first) = below.first() {
                let siblings = &mut left_to[owners[first] as usize];
                make_room(siblings, 1)?;
                siblings.push(Remainder::of(&front, pivots)?);
            } else if pivots < size {
                return Err(Error::Singular);
            }
        }
        Ok(lu)
    }

    fn keep(&mut self, front: &Front, pivots: usize) -> Result<()> {
        if pivots == 0 {
            return Ok(());
        }
        let (size, start) = (front.rows.len(), self.values.len());
        make_room(&mut self.places, 2 * size)?;
        make_room(&mut self.values, pivots * (2 * size - pivots))?;
        self.shapes.push((pivots as u32, size as u32));
        self.places.extend(front.rows.iter().chain(front.columns.iter()));
        let (panel, rest) = front.values.split_at(pivots * size);
        self.least_pivot = panel.iter().step_by(size + 1).fold(self.least_pivot, |least, pivot| least.min(pivot.abs()));
        self.values.extend_from_slice(panel);
        (0..pivots).for_each(|row| self.values.extend(rest.chunks_exact(size).map(|column| column[row])));
        let is_finite = self.values[start..].iter().fold(true, |all, value| all & value.is_finite());
        if is_finite { Ok(()) } else { Err(Error::Singular) }
    }

    /// Overwrites the `side`, which is in the order of rows. The `unknowns` are in the order of columns.
    pub fn solve(&self, side: &mut [f64], unknowns: &mut [f64], local: &mut Vec<f64>) {
        let shapes = self.shapes.iter().map(|&(pivots, size)| (pivots as usize, size as usize));
        let (mut place, mut value) = (0, 0);
        for (pivots, size) in shapes.clone() {
            let rows = widened(&self.places[place..][..size]);
            gather(side, rows.clone(), local);
            forward(&self.values[value..][..pivots * size], local);
            scatter(side, rows, local);
            (place, value) = (place + 2 * size, value + pivots * (2 * size - pivots));
        }
        for (pivots, size) in shapes.rev() {
            (place, value) = (place - 2 * size, value - pivots * (2 * size - pivots));
            let (rows, columns) = self.places[place..][..2 * size].split_at(size);
            let (panel, rest) = self.values[value..].split_at(pivots * size);
            gather(unknowns, widened(columns), local);
            for pivot in 0..pivots {
                let upper = &rest[pivot * (size - pivots)..][..size - pivots];
                local[pivot] = side[rows[pivot] as usize] - dot(upper, &local[pivots..]);
            }
            for (pivot, column) in panel.chunks_exact(size).enumerate().rev() {
                let unknown = local[pivot] / column[pivot];
                local[pivot] = unknown;
                subtract(&mut local[..pivot], unknown, column);
            }
            scatter(unknowns, widened(&columns[..pivots]), local);
        }
    }

    pub fn most_height(&self) -> usize {
        self.shapes.iter().map(|&(_, size)| size as usize).max().unwrap_or(0)
    }
}

fn widened(places: &[u32]) -> impl Iterator<Item = usize> + Clone {
    places.iter().map(|&place| place as usize)
}
