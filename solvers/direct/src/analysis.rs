//! Orders a pattern for little fill, and finds the supernodes of its factor: runs of columns with the same rows.

use crate::csr::Csr;
use crate::error::{Error, Result};
use crate::memory::{check_fits, collected, filled, reserved, scratch};
use faer::dyn_stack::MemStack;
use faer::sparse::SymbolicSparseColMatRef as Pattern;
use faer::sparse::linalg::cholesky::{simplicial, supernodal};
use faer::sparse::linalg::{SymbolicSupernodalParams, amd};

/// Supernodes merge into one of at most so many columns if at most this share of it is zeros.
const MERGES: [(usize, f64); 4] = [(4, 1.0), (16, 0.3), (48, 0.1), (usize::MAX, 0.05)];

/// Counting the factor's entries takes time in proportion to them, so a hopeless one is refused on an estimate.
const MOST_FACTOR_BYTES: u64 = 1 << 37;

/// The ordering indexes its workspace with signed 32-bit numbers.
const MOST_ORDERING_BYTES: u64 = 4 * i32::MAX as u64;

/// The pattern of the Cholesky factor of `B + Bᵀ`, where `B` is the matrix with rows and columns in their new order.
pub struct Analysis {
    /// The place in `B` of each row.
    pub row_places: Vec<u32>,
    /// The place in `B` of each column.
    pub column_places: Vec<u32>,
    pub supernodes: supernodal::SymbolicSupernodalCholesky<usize>,
}

impl Analysis {
    /// Row `rows[j]` stays with column `j`.
    pub fn new(a: Csr, rows: &[u32]) -> Result<Self> {
        let column_places = minimum_degree(a, rows)?;
        let mut row_places = filled(a.rows(), 0)?;
        rows.iter().zip(&column_places).for_each(|(&row, &place)| row_places[row as usize] = place);
        let supernodes = find_supernodes(a, &row_places, &column_places)?;
        Ok(Self { row_places, column_places, supernodes })
    }

    pub fn rows(&self) -> usize {
        self.row_places.len()
    }

    /// The first column of each supernode, its width, and its rows below the diagonal block.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = (usize, usize, &[usize])> + ExactSizeIterator {
        (0..self.supernodes.n_supernodes()).map(|index| {
            let block = self.supernodes.supernode(index);
            (block.start(), self.supernodes.supernode_end()[index] - block.start(), block.pattern())
        })
    }

    /// In one triangle, with the diagonal.
    pub fn entries(&self) -> u64 {
        self.blocks().map(|(_, width, below)| (width * (width + 1) / 2 + width * below.len()) as u64).sum()
    }

    /// Of a Cholesky factorisation.
    pub fn flops(&self) -> f64 {
        let cube = |side: usize| (side as f64).powi(3) / 3.0;
        self.blocks().map(|(_, width, below)| cube(width + below.len()) - cube(below.len())).sum()
    }

    pub fn most_height(&self) -> usize {
        self.blocks().map(|(_, width, below)| width + below.len()).max().unwrap_or(0)
    }

    pub fn bytes(&self) -> u64 {
        (8 * self.rows() + 16 * self.supernodes.row_idx().len() + 40 * self.supernodes.n_supernodes()) as u64
    }
}

pub fn inverse(order: &[u32]) -> Result<Vec<u32>> {
    let mut places = filled(order.len(), 0)?;
    order.iter().enumerate().for_each(|(place, &index)| places[index as usize] = place as u32);
    Ok(places)
}

/// Groups what `item` makes of each entry by the `key` of its places, if it has one. Returns offsets and items.
pub fn group<T: Clone + Default>(
    a: Csr,
    (row_places, column_places): (&[u32], &[u32]),
    key: impl Fn(u32, u32) -> Option<u32>,
    item: impl Fn(usize, usize, f64) -> T,
) -> Result<(Vec<usize>, Vec<T>)> {
    let key = |row: usize, column: usize| key(row_places[row], column_places[column]).map(|key| key as usize);
    let mut offsets = filled(a.rows() + 2, 0)?;
    for row in 0..a.rows() {
        a.row(row).filter_map(|(column, _)| key(row, column)).for_each(|key| offsets[key + 2] += 1);
    }
    (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
    let mut items = filled(offsets[a.rows() + 1], T::default())?;
    for row in 0..a.rows() {
        for (column, value) in a.row(row) {
            if let Some(key) = key(row, column) {
                items[offsets[key + 1]] = item(row, column, value);
                offsets[key + 1] += 1;
            }
        }
    }
    offsets.pop();
    Ok((offsets, items))
}

/// Numbers neighbours close together, which spares the ordering many cache misses.
fn breadth_first(a: Csr, rows: &[u32]) -> Result<Vec<u32>> {
    let (mut order, mut is_seen, mut next) = (reserved(a.rows())?, filled(a.rows(), false)?, 0);
    for start in 0..a.rows() {
        if !std::mem::replace(&mut is_seen[start], true) {
            order.push(start as u32);
        }
        while let Some(&node) = order.get(next) {
            let columns = a.columns[a.span(rows[node as usize] as usize)].iter();
            order.extend(columns.filter(|&&column| !std::mem::replace(&mut is_seen[column as usize], true)));
            next += 1;
        }
    }
    Ok(order)
}

/// The place of each column, by approximate minimum degree. Dense rows and columns come last.
fn minimum_degree(a: Csr, rows: &[u32]) -> Result<Vec<u32>> {
    let (n, entries) = (a.rows(), a.columns.len());
    check_fits(10 * entries as u64 + 4 * n as u64, MOST_ORDERING_BYTES)?;
    let mut order = breadth_first(a, rows)?;
    let numbers = inverse(&order)?;
    let (mut offsets, mut columns) = (reserved(n + 1)?, reserved(entries)?);
    offsets.push(0);
    for &node in &order {
        let row = &a.columns[a.span(rows[node as usize] as usize)];
        columns.extend(row.iter().map(|&column| numbers[column as usize]));
        offsets.push(columns.len() as u32);
    }
    let pattern = Pattern::new_unsorted_checked(n, n, &offsets, None, &columns);
    let (mut places, mut memory) = (filled(n, 0)?, scratch(amd::order_maybe_unsorted_scratch::<u32>(n, entries))?);
    let stack = MemStack::new(&mut memory);
    let counts = amd::order_maybe_unsorted(&mut order, &mut places, pattern, amd::Control::default(), stack)
        .map_err(|_| Error::OutOfMemory)?;
    check_fits((8.0 * counts.n_div) as u64, MOST_FACTOR_BYTES)?;
    collected(numbers.iter().map(|&number| places[number as usize]))
}

fn find_supernodes(
    a: Csr,
    row_places: &[u32],
    column_places: &[u32],
) -> Result<supernodal::SymbolicSupernodalCholesky<usize>> {
    let n = a.rows();
    let (offsets, above) = group(
        a,
        (row_places, column_places),
        |row, column| (row != column).then_some(row.max(column)),
        |row, column, _| row_places[row].min(column_places[column]) as usize,
    )?;
    let upper = Pattern::new_unsorted_checked(n, n, &offsets, None, &above);
    let request = simplicial::prefactorize_symbolic_cholesky_scratch::<usize>(n, above.len());
    let mut memory = scratch(request.or(supernodal::factorize_supernodal_symbolic_cholesky_scratch::<usize>(n)))?;
    let (stack, mut parents, mut counts) = (MemStack::new(&mut memory), filled(n, 0)?, filled(n, 0)?);
    let tree = simplicial::prefactorize_symbolic_cholesky(&mut parents, &mut counts, upper, stack);
    let merges = SymbolicSupernodalParams { relax: Some(&MERGES) };
    supernodal::factorize_supernodal_symbolic_cholesky(upper, tree, &counts, stack, merges)
        .map_err(|_| Error::OutOfMemory)
}
