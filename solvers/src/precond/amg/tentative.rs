//! The tentative prolongator, which represents the modes exactly on each aggregate.
//!
//! The modes' rows in an aggregate are factored as `Q R`. The columns of `Q` are the aggregate's columns of the
//! prolongator, and the rows of `R` are the coarse level's modes.

use crate::Result;
use crate::linalg::{Csr, offsets_from};
use oxsolve_kernels::{Atomic, Buffer, Field, Index, Row, Table, kernel};

/// A mode adds a coarse unknown only if this share of it is new to the aggregate.
const INDEPENDENT: f64 = 1e-7;

/// Some vectors of one length, one after the other.
pub struct Vectors {
    pub values: Buffer<f64>,
    pub count: usize,
}

pub struct Tentative {
    pub prolongator: Csr,
    /// Where each aggregate's coarse unknowns start, and then their end.
    pub nodes: Buffer<usize>,
    pub modes: Vectors,
}

/// Gram-Schmidt, twice over. `q` is laid out as the modes are, and `r` is square.
#[kernel]
fn factor_modes(
    width: &mut usize,
    r: &mut [f64],
    q: &mut Atomic<f64>,
    members: Row<u32>,
    modes: Table<f64>,
    count: usize,
) {
    let rows = modes.len() / count;
    *width = 0;
    for mode in 0..count {
        let (own, mut whole) = (*width * rows, 0.0);
        for row in members {
            let value = modes[mode * rows + row as usize];
            q.store(own + row as usize, value);
            whole += value * value;
        }
        for turn in 0..2 * *width {
            let (earlier, mut along) = (turn % *width, 0.0);
            for row in members {
                along += q.load(earlier * rows + row as usize) * q.load(own + row as usize);
            }
            for row in members {
                q.store(own + row as usize, q.load(own + row as usize) - along * q.load(earlier * rows + row as usize));
            }
            r[earlier * count + mode] += along;
        }
        let mut squares = 0.0;
        for row in members {
            squares += q.load(own + row as usize).powi(2);
        }
        if squares > INDEPENDENT * INDEPENDENT * whole {
            for row in members {
                q.store(own + row as usize, q.load(own + row as usize) / squares.sqrt());
            }
            r[*width * count + mode] = squares.sqrt();
            *width += 1;
        }
    }
}

#[kernel]
fn write_coarse_modes(modes: &mut Atomic<f64>, r: &[f64], nodes: Table<usize>, count: usize, at: Index) {
    let (first, rows) = (nodes[at[0]], nodes[nodes.len() - 1]);
    for row in first..nodes[at[0] + 1] {
        for mode in 0..count {
            modes.store(mode * rows + row, r[(row - first) * count + mode]);
        }
    }
}

#[kernel]
fn measure_tentative(length: &mut usize, aggregates: Row<u32>, nodes: Table<usize>) {
    *length = 0;
    for aggregate in aggregates {
        *length = nodes[aggregate as usize + 1] - nodes[aggregate as usize];
    }
}

#[kernel]
fn write_tentative(
    columns: &mut Atomic<u32>,
    values: &mut Atomic<f64>,
    start: &usize,
    aggregates: Row<u32>,
    nodes: Table<usize>,
    q: Table<f64>,
    rows: usize,
    at: Index,
) {
    for aggregate in aggregates {
        let first = nodes[aggregate as usize];
        for column in 0..nodes[aggregate as usize + 1] - first {
            columns.store(*start + column, (first + column) as u32);
            values.store(*start + column, q[column * rows + at[0]]);
        }
    }
}

impl Tentative {
    /// `memberships` has the aggregate of each row, if it is in one.
    pub fn new(memberships: &Csr, &Vectors { values: ref modes, count }: &Vectors) -> Result<Self> {
        let (queue, rows, aggregates) = (memberships.queue(), memberships.rows(), memberships.width);
        let (members, mut q) = (memberships.transposed()?, queue.zeros(modes.len())?);
        let mut r = Field::zeros(queue, [aggregates, count * count], 0)?;
        let (nodes, width) = offsets_from(queue, aggregates, |widths| {
            Ok(queue.launch(aggregates, factor_modes(widths, &mut r, &mut q, members.row_columns(), modes, count))?)
        })?;
        let mut coarse = queue.zeros(count * width)?;
        queue.launch(aggregates, write_coarse_modes(&mut coarse, &r, &nodes, count))?;
        let prolongator = Csr::build(
            queue,
            [rows, width],
            |lengths| Ok(queue.launch(rows, measure_tentative(lengths, memberships.row_columns(), &nodes))?),
            |columns, values, starts| {
                let call = write_tentative(columns, values, starts, memberships.row_columns(), &nodes, &q, rows);
                Ok(queue.launch(rows, call)?)
            },
        )?;
        Ok(Self { prolongator, nodes, modes: Vectors { values: coarse, count } })
    }
}
