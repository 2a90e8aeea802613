//! The cells that atoms are sorted into, and the search for those near a point.
//!
//! A box that is mostly empty would need too many cells, so the grid is then periodic with a fraction of the box's
//! length. Distant atoms share cells, as in a hash table, and the cells stay small wherever the atoms gather.

use super::space::{FixedPosition, PeriodicBox, QUANTA};
use oxsolve_kernels::{Plain, device};
use std::array::from_fn;

/// Cells are this many times shorter along x than the reach, which is their width along y and z. So a neighbourhood
/// is about nine runs of atoms, each trimmed to the sphere.
const SLICES: f64 = 4.0;
const MAX_CELLS_AN_ATOM: f64 = 8.0;

/// A grid of cells that tiles the periodic box, and the window of it that one rank keeps. Cells are numbered x first.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct CellGrid {
    /// The copies of the grid along each axis.
    tiles: [u32; 3],
    counts: [i32; 3],
    first: [i32; 3],
    kept: [i32; 3],
    /// Zero in a tilted box, whose runs are not trimmed.
    width: [f64; 3],
    per_length: [f64; 3],
}

impl CellGrid {
    /// A single grid, with cells about `edge` wide. An infinite edge makes one cell.
    pub fn new(pbc: &PeriodicBox, edge: f64) -> Self {
        Self::with_tiles(pbc, edge, [1; 3])
    }

    /// A grid that [suits](Self::suits) so many `atoms`, with about the proportions of the `extents` that they fill.
    pub fn tiled(pbc: &PeriodicBox, edge: f64, atoms: f64, extents: [f64; 3]) -> Self {
        let mut cells = Self::new(pbc, edge);
        while !cells.suits(atoms) {
            let mut tiles = cells.tiles;
            let slack = |axis: usize| pbc.period[axis] / f64::from(tiles[axis]) / extents[axis];
            let divisible = (0..3).filter(|&axis| cells.counts[axis] > 1);
            let axis = divisible.max_by(|&a, &b| slack(a).total_cmp(&slack(b))).expect("one cell suits any atoms");
            // With a prime, evenly spaced clusters do not all fall on the same cells.
            tiles[axis] = prime_above(tiles[axis] + tiles[axis] / 8);
            cells = Self::with_tiles(pbc, edge, tiles);
        }
        cells
    }

    fn with_tiles(pbc: &PeriodicBox, edge: f64, tiles: [u32; 3]) -> Self {
        let lengths: [f64; 3] = from_fn(|axis| pbc.period[axis] / pbc.slant[axis] / f64::from(tiles[axis]));
        let counts = from_fn(|axis| (lengths[axis] / edge * [SLICES, 1.0, 1.0][axis]).round().clamp(1.0, 1e6) as i32);
        let width = from_fn(|axis| lengths[axis] / f64::from(counts[axis]));
        let per_length = width.map(f64::recip);
        Self {
            tiles,
            counts,
            first: [0; 3],
            kept: counts,
            width: if pbc.is_tilted { [0.0; 3] } else { width },
            per_length,
        }
    }

    /// Whether the cells take little memory and time beside so many `atoms`.
    pub fn suits(&self, atoms: f64) -> bool {
        self.count() as f64 <= MAX_CELLS_AN_ATOM * atoms + 64.0
    }

    /// Keeps only the cells with a part from `start` to `end` along an axis, in quanta that may lie beyond a period.
    pub fn keep(&mut self, axis: usize, start: i64, end: i64) {
        let count = i64::from(self.counts[axis]);
        let (first, last) = ((start * count) >> 32, (end * count) >> 32);
        if self.tiles[axis] == 1 && last - first + 1 < count {
            (self.first[axis], self.kept[axis]) = (first.rem_euclid(count) as i32, (last - first + 1) as i32);
        }
    }

    pub fn count(&self) -> usize {
        self.kept.iter().map(|&kept| kept as usize).product()
    }
}

fn prime_above(number: u32) -> u32 {
    let is_prime = |&candidate: &u32| (2..=candidate.isqrt()).all(|factor| !candidate.is_multiple_of(factor));
    (number + 1..).find(is_prime).expect("a cell is at least a few quanta wide")
}

/// Where a point lies in its copy of the grid along an axis, with 2³² for the whole grid.
#[device]
fn within_tile(cells: CellGrid, fixed: FixedPosition, axis: usize) -> u32 {
    (fixed.at[axis] as u64 * cells.tiles[axis] as u64) as u32
}

/// Brings a cell that is at most one period out back into the grid.
#[device]
fn folded(cell: i32, count: i32) -> i32 {
    cell + if cell < 0 { count } else { 0 } - if cell >= count { count } else { 0 }
}

#[device]
pub fn cell_of(cells: CellGrid, fixed: FixedPosition) -> u32 {
    let mut own = [0; 3];
    for axis in 0..3 {
        let cell = ((within_tile(cells, fixed, axis) as u64 * cells.counts[axis] as u64) >> 32) as i32;
        own[axis] = folded(cell - cells.first[axis], cells.counts[axis]) as u32;
    }
    (own[2] * cells.kept[1] as u32 + own[1]) * cells.kept[0] as u32 + own[0]
}

/// The first cell within `reach` of `centre`, which is in cells, and how many there are. None comes twice.
#[device]
fn span(centre: f64, reach: f64, count: i32) -> (i32, i32) {
    let whole = count as f64;
    if 2.0 * reach + 1.0 >= whole {
        return (0, count);
    }
    let first = (centre - reach + whole) as i32 - count;
    (folded(first, count), (centre + reach) as i32 - first + 1)
}

/// The rows of cells along x that a sphere touches.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct SearchSphere {
    centre: [f64; 3],
    reach2: f64,
    first: [i32; 2],
    /// Along y and z.
    pub rows: [i32; 2],
}

#[device]
pub fn search(cells: CellGrid, fixed: FixedPosition, reach: f64) -> SearchSphere {
    let mut centre = [0.0; 3];
    for axis in 0..3 {
        centre[axis] = within_tile(cells, fixed, axis) as f64 * (cells.counts[axis] as f64 * (1.0 / QUANTA));
    }
    let (first_y, rows_y) = span(centre[1], reach * cells.per_length[1], cells.counts[1]);
    let (first_z, rows_z) = span(centre[2], reach * cells.per_length[2], cells.counts[2]);
    SearchSphere { centre, reach2: reach * reach, first: [first_y, first_z], rows: [rows_y, rows_z] }
}

/// The cells of one such row that the sphere touches: two runs, each as its first cell and its end. The second is
/// empty unless the row wraps.
#[device]
pub fn runs(cells: CellGrid, search: SearchSphere, y: i32, z: i32) -> [[u32; 2]; 2] {
    let (steps, mut own, mut left) = ([y, z], [0; 2], search.reach2);
    for across in 0..2 {
        let (axis, count) = (across + 1, cells.counts[across + 1]);
        let cell = folded(search.first[across] + steps[across], count);
        let apart = (search.centre[axis] - (cell as f64 + 0.5)).abs();
        let around = count as f64 - apart;
        let nearer = if apart < around { apart } else { around };
        let gap = if nearer > 0.5 { nearer - 0.5 } else { 0.0 } * cells.width[axis];
        left -= gap * gap;
        own[across] = folded(cell - cells.first[axis], count);
    }
    if left < 0.0 || own[0] >= cells.kept[1] || own[1] >= cells.kept[2] {
        return [[0; 2]; 2];
    }
    let (count, kept) = (cells.counts[0], cells.kept[0]);
    let (first, length) = span(search.centre[0], left.sqrt() * cells.per_length[0], count);
    let start = folded(first - cells.first[0], count);
    let row = (own[1] as u32 * cells.kept[1] as u32 + own[0] as u32) * kept as u32;
    let (end, over) = ((start + length).min(kept), (start + length - count).clamp(0, kept));
    [[row + start.min(kept) as u32, row + end as u32], [row, row + over as u32]]
}

/// Adds a coordinate to the hash of a cube.
pub fn hash(seed: u64, coordinate: u64) -> u64 {
    (seed.rotate_left(21) ^ coordinate).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
