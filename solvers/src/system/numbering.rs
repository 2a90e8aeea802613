//! The order and the shares in which a system keeps its rows, where the user's would be slow.

use crate::Result;
use crate::linalg::{
    Columns, DistributedCsr, HostRows, Shuffle, Workers, is_poorly_numbered, local_order, partitioned,
};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Number, Or, Real, Strided, Sum, ViewMut};
use sprs::SpIndex;

/// With fewer rows, a vector stays in the cache in any order. Ranks need compact shares of far fewer.
const LEAST_ROWS: usize = 50_000;
const LEAST_SHARED_ROWS: usize = 2000;
/// The unknowns that a node may have, and the nodes that are looked at.
const BLOCK_SIZES: [usize; 5] = [2, 3, 4, 5, 6];
const SAMPLES: usize = 256;
/// Blocks are taken for nodes if this share of their entries is stored. Runs of a scalar grid's points reach a half.
const FULL: f64 = 0.6;

/// Permutes vectors from the user's order and back, unless that is kept.
#[derive(Default)]
pub struct Numbering(Option<[Shuffle; 2]>);

/// The unknowns of a node, as far as the pattern shows them. Every rank finds the same.
pub fn block_size<T: Real, I: SpIndex, P: SpIndex>(
    rows: HostRows<T, I, P>,
    first: usize,
    workers: &Workers,
) -> Result<usize> {
    let measure = |size: usize| {
        let nodes = first.div_ceil(size)..(first + rows.count()) / size;
        nodes.clone().step_by(nodes.len().div_ceil(SAMPLES).max(1)).fold([0; 2], |[entries, room], node| {
            let start = node * size - first;
            let mut blocks: Vec<_> = rows.columns(start..start + size).map(|column| column / size).collect();
            blocks.sort_unstable();
            [entries + blocks.len(), room + size * size * blocks.chunk_by(PartialEq::eq).count()]
        })
    };
    let (mut best, mut fullest) = (1, FULL);
    for size in BLOCK_SIZES.into_iter().filter(|&size| rows.width.is_multiple_of(size)) {
        let [entries, room] = workers.ranks.reduce::<Sum<[usize; 2]>>(measure(size))?;
        if entries as f64 / room as f64 >= fullest {
            (best, fullest) = (size, entries as f64 / room as f64);
        }
    }
    Ok(best)
}

impl Numbering {
    /// Whether the user's order of these `rows` is worth leaving. Every rank finds the same.
    pub fn is_poor<T: Real, I: SpIndex, P: SpIndex>(rows: HostRows<T, I, P>, workers: &Workers) -> Result<bool> {
        let sizes = if workers.is_alone() { LEAST_ROWS } else { LEAST_SHARED_ROWS }..u32::MAX as usize;
        Ok(workers.ranks.reduce::<Or>(sizes.contains(&rows.width) && is_poorly_numbered(rows))?)
    }

    /// One in which neighbours lie near each other and on the same rank, and nodes of `block_size` rows stay whole. The
    /// user's is kept unless it `is_poor`, or gives the ranks more ghosts than rows.
    pub fn new(a: &DistributedCsr, is_poor: bool, block_size: usize, workers: &Workers) -> Result<Self> {
        if workers.is_alone() {
            let both_ways = || Shuffle::both_ways(local_order(&a.rows.sorted()?, block_size)?, &a.columns);
            return is_poor.then(both_ways).transpose().map(Self);
        }
        let (rows, ghosts) = (a.columns.total(), workers.ranks.reduce::<Sum<usize>>(a.columns.ghosts.len())?);
        let is_tried = is_poor || ghosts > rows && (LEAST_SHARED_ROWS..u32::MAX as usize).contains(&rows);
        let origins = if is_tried { partitioned(a, block_size, is_poor, workers)? } else { None };
        origins.map(|origins| Shuffle::both_ways_on_ranks(&origins, &a.columns, workers)).transpose().map(Self)
    }

    pub fn forward(&self) -> Option<&Shuffle> {
        self.0.as_ref().map(|[forward, _]| forward)
    }

    pub fn of_matrix(&self, a: DistributedCsr, workers: &Workers) -> Result<DistributedCsr> {
        match &self.0 {
            Some(both) => a.permuted(both, workers),
            None => Ok(a),
        }
    }

    /// From the user's order.
    pub fn take_in<E: Number, A>(&self, to: ViewMut<E, 1>, from: &Strided<E, 1, A>, workers: &Workers) -> Result<()> {
        self.shuffle(0, to, from, workers)
    }

    /// Into the user's order.
    pub fn give_out<E: Number, A>(&self, to: ViewMut<E, 1>, from: &Strided<E, 1, A>, workers: &Workers) -> Result<()> {
        self.shuffle(1, to, from, workers)
    }

    fn shuffle<E: Number, A>(
        &self,
        way: usize,
        to: ViewMut<E, 1>,
        from: &Strided<E, 1, A>,
        workers: &Workers,
    ) -> Result<()> {
        match &self.0 {
            Some(both) => both[way].apply(to, from, workers),
            None => workers.each(|| Ok(workers.queue.launch(from.len(), copy(to, from))?)),
        }
    }

    /// The user's number of a `row` of the whole matrix, of which this rank's are the own `columns`. Every rank asks.
    pub fn user_row(&self, row: usize, columns: &Columns, workers: &Workers) -> Result<usize> {
        let Some(forward) = self.forward() else { return Ok(row) };
        let own = workers
            .each(|| if columns.own.contains(&row) { forward.origin_of(row - columns.own.start) } else { Ok(0) })?;
        Ok(workers.ranks.reduce::<Sum<usize>>(own)?)
    }
}
