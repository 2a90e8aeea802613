//! How stiffly a matrix ties unknowns together.
//!
//! A penalty P between two unknowns puts entries of size P in both of their rows. Those cancel in the sum of the rows,
//! which is what places the pair. So that equation shows in the scaled residual at only 1 / P of its size.

use crate::Result;
use crate::linalg::{Csr, Workers, element, find};
use oxsolve_kernels::{Buffer, Index, Max, Table, device, kernel};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An entry is weak if its row's largest is over so many times its size. A lesser stiffness is no tie.
const WEAK: f64 = 1e3;
/// The mirror image of an entry at the edge of a tie is within this ratio of the largest in its own row.
const LEADING: f64 = 30.0;
/// An entry that is weaker than this in both of its rows may be a zero that assembly has rounded.
const NOISE: f64 = 1e13;
/// A row needs an entry for its balance if its sum is within this share of that entry.
const NEEDED: f64 = 0.01;
/// Finding a common neighbour would take too long in a row with more strong entries.
const MOST_STRONG: usize = 32;
/// A row is one of pure diffusion if its other entries all oppose its diagonal, and cancel it to within this share.
const BALANCED: f64 = 1e-5;
/// Such a row lies on a slope of the coefficient if those entries differ by more than this ratio.
const SLOPE: f64 = 1.5;

/// A matrix's present stiffness, which its solvers share.
#[derive(Clone, Default)]
pub struct Stiffness(Arc<AtomicU64>);

impl Stiffness {
    /// One if there is no tie.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed)).max(1.0)
    }

    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }
}

/// Whether two `rows` of these `sizes` have a strong neighbour in common, as those of a mesh's small
/// entry do and those across a crack do not.
#[device]
fn share_a_neighbour(
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    rows: [usize; 2],
    sizes: [f64; 2],
) -> bool {
    let ([row, other], [own_size, size]) = (rows, sizes);
    let (mut strong, mut is_shared) = (0, false);
    for entry in offsets[row]..offsets[row + 1] {
        let to = columns[entry];
        if WEAK * values[entry].abs() >= own_size {
            strong += 1;
            is_shared = to as usize == other
                || strong > MOST_STRONG
                || to as usize != row && WEAK * find(offsets, columns, values, other, to).abs() >= size;
        }
        if is_shared {
            break;
        }
    }
    is_shared
}

/// Finds the ratio by which a weak entry is hidden at worst, and the largest size of a row on a [`SLOPE`] with the inverse
/// of the least.
///
/// A weak entry counts if its mirror image leads its row, as at the edge of a tie, or if it lies across a crack.
#[kernel]
fn find_hidden_links(
    offsets: Table<usize>,
    columns: Table<u32>,
    values: Table<f64>,
    sizes: Table<f64>,
    ghost_sizes: Table<f64>,
    at: Index,
    worst: &mut Max<f64>,
    on_slopes: &mut Max<[f64; 2]>,
) {
    let (row, size) = (at[0], sizes[at[0]]);
    let (mut sum, mut gross, mut diagonal) = (0.0, 0.0, 0.0);
    let (mut least, mut most) = (f64::INFINITY, 0.0);
    for entry in offsets[row]..offsets[row + 1] {
        let magnitude = values[entry].abs();
        (sum, gross) = (sum + values[entry], gross + magnitude);
        if columns[entry] as usize == row {
            diagonal = magnitude;
        } else if magnitude > 0.0 {
            least = if magnitude < least { magnitude } else { least };
            most = if magnitude > most { magnitude } else { most };
        }
    }
    if most > SLOPE * least && sum.abs().max((gross - 2.0 * diagonal).abs()) <= BALANCED * size {
        on_slopes.add([size, size.recip()]);
    }
    // A diagonal far above the rest holds the unknown in place, whatever it is tied to.
    let tie = most * (most / size);
    if tie <= WEAK * least {
        return;
    }
    for entry in offsets[row]..offsets[row + 1] {
        let (other, magnitude) = (columns[entry] as usize, values[entry].abs());
        if other == row || magnitude == 0.0 || tie <= WEAK * magnitude {
            continue;
        }
        let (weakness, other_size) = (tie / magnitude, element(sizes, ghost_sizes, columns[entry]));
        let image = find(offsets, columns, values, other, row as u32).abs();
        // Noise plays no part in balancing its row, as a link across a crack does.
        let is_needed = sum.abs() <= NEEDED * magnitude && weakness <= NOISE;
        if LEADING * image >= other_size
            || is_needed && !share_a_neighbour(offsets, columns, values, [row, other], [size, other_size])
        {
            // No scaling of the unknowns changes this product, so it tells a tie from unknowns in unlike units.
            let coupling = magnitude / diagonal * (image / find(offsets, columns, values, other, other as u32).abs());
            worst.add(weakness.min(coupling.recip()));
        }
    }
}

/// The ratio of the worst tie's entries to those that they hide, or one. `a` has its ghosts' rows too, and `sizes` are
/// those of the rank's own and of theirs.
///
/// In a `symmetric` matrix, whose rows cannot have been scaled one by one, it is also at least the spread in size of the
/// rows on a [`SLOPE`]. That finds a stiff island whose edge is gradual.
pub fn measure(a: &Csr, [sizes, ghost_sizes]: [&Buffer<f64>; 2], symmetric: bool, workers: &Workers) -> Result<f64> {
    let (Csr { offsets, columns, values, .. }, mut worst, mut on_slopes) = (a, 0.0, [0.0; 2]);
    let call = find_hidden_links(&**offsets, &**columns, &**values, sizes, ghost_sizes, &mut worst, &mut on_slopes);
    workers.each(|| Ok(workers.queue.launch(sizes.len(), call)?))?;
    let found = workers.ranks.reduce::<Max<[f64; 3]>>([worst, on_slopes[0], on_slopes[1]])?;
    let [worst, largest, inverse] = found.map(|value| value.max(0.0));
    let worst = worst.max(if symmetric { largest * inverse } else { 1.0 });
    Ok(if worst > WEAK { worst.min(f64::MAX) } else { 1.0 })
}
