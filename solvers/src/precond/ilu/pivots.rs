//! Choosing unknowns that no entry couples, to eliminate side by side.
//!
//! Two candidates that an entry couples hold a contest, which the one with the shorter row wins, or else a random one.
//! A candidate that wins all of its contests is a pivot, and its neighbours are kept. The rest try again.

use crate::linalg::{DistributedCsr, Workers, element};
use crate::matrix::size_and_diagonal;
use crate::support::{Result, noise};
use oxsolve_kernels::{Atomic, Buffer, Index, Or, Row, Table, kernel};

/// A pivot has at least this share of the largest entry of its row.
const LEAST_PIVOT: f64 = 0.02;
/// Further rounds would find few more pivots.
const ROUNDS: u32 = 3;

/// The states of an unknown.
const OPEN: u32 = 0;
const PIVOT: u32 = 1;
const KEPT: u32 = 2;

/// An unknown that is unfit to be a pivot has a priority of zero.
#[kernel]
fn rank_candidates(
    priority: &mut f64,
    state: &mut u32,
    diagonal: &mut f64,
    columns: Row<u32>,
    values: Row<f64>,
    sign: f64,
    seed: u64,
    at: Index,
    has_changed_sign: &mut Or,
) {
    let (size, own) = size_and_diagonal(columns, values, at[0]);
    // Any pivot of a definite matrix is stable.
    let is_fit = own * sign > 0.0 || own.abs() >= LEAST_PIVOT * size;
    *priority = if is_fit { 1.0 / (values.len() as f64 + 2.0 + noise(seed + at[0] as u64)) } else { 0.0 };
    (*state, *diagonal) = (if is_fit { OPEN } else { KEPT }, own);
    has_changed_sign.add(own * sign <= 0.0);
}

/// Contests between ranks are held once, and their losers are kept.
#[kernel]
fn contest_ghosts(
    state: &mut u32,
    beaten: &mut Atomic<u32>,
    columns: Row<u32>,
    priorities: Table<f64>,
    ghosts: Table<f64>,
    at: Index,
) {
    for column in columns {
        if column as usize >= priorities.len() {
            if element(priorities, ghosts, column) >= priorities[at[0]] {
                *state = KEPT;
            } else {
                beaten.store(column as usize - priorities.len(), 1);
            }
        }
    }
}

#[kernel]
fn keep_listed(states: &mut Atomic<u32>, row: &u32) {
    states.store(*row as usize, KEPT);
}

/// `beaten` gets the last round in which each unknown has lost.
#[kernel]
fn contest(
    beaten: &mut Atomic<u32>,
    columns: Row<u32>,
    states: Table<u32>,
    priorities: Table<f64>,
    round: u32,
    at: Index,
) {
    let [row] = at;
    if states[row] != OPEN {
        return;
    }
    for column in columns {
        let other = column as usize;
        if other != row && other < states.len() && states[other] == OPEN {
            let wins = priorities[row] > priorities[other] || priorities[row] == priorities[other] && row < other;
            beaten.store(if wins { other } else { row }, round);
        }
    }
}

/// The state of a winner never becomes [`KEPT`], so what other points store meanwhile does not matter.
#[kernel]
fn settle(states: &mut Atomic<u32>, columns: Row<u32>, beaten: Table<u32>, round: u32, at: Index) {
    let [row] = at;
    if states.load(row) != OPEN {
        return;
    }
    let has_won = beaten[row] < round;
    for column in columns {
        let other = column as usize;
        if other == row || other >= beaten.len() {
            continue;
        } else if has_won {
            states.store(other, KEPT);
        } else if beaten[other] < round && states.load(other) != KEPT {
            states.store(row, KEPT);
            break;
        }
    }
    if has_won {
        states.store(row, PIVOT);
    }
}

#[kernel]
fn invert_pivots(diagonal: &mut f64, state: &u32) {
    *diagonal = if *state == PIVOT { 1.0 / *diagonal } else { 0.0 };
}

/// The inverse of each pivot, or zero for an unknown that is kept, and whether some diagonal entry lacks this `sign`.
pub fn choose(a: &DistributedCsr, sign: f64, seed: u64, workers: &Workers) -> Result<(Buffer<f64>, bool)> {
    let (queue, rows, columns) = (&workers.queue, a.rows.rows(), || a.rows.row_columns());
    let (mut priorities, mut states, mut diagonal) = (workers.zeros(rows)?, workers.zeros(rows)?, workers.zeros(rows)?);
    let (seed, mut has_changed_sign) = ((seed << 40) + a.columns.own.start as u64, false);
    let values = a.rows.row_values();
    let call = rank_candidates(
        &mut priorities,
        &mut states,
        &mut diagonal,
        columns(),
        values,
        sign,
        seed,
        &mut has_changed_sign,
    );
    workers.each(|| Ok(queue.launch(rows, call)?))?;
    if !workers.is_alone() {
        contest_between_ranks(a, &priorities, &mut states, workers)?;
    }
    workers.each(|| {
        let mut beaten = queue.zeros(rows)?;
        for round in 1..=ROUNDS {
            queue.launch(rows, contest(&mut beaten, columns(), &states, &priorities, round))?;
            queue.launch(rows, settle(&mut states, columns(), &beaten, round))?;
        }
        Ok(queue.launch(rows, invert_pivots(&mut diagonal, &states))?)
    })?;
    Ok((diagonal, workers.ranks.reduce::<Or>(has_changed_sign)?))
}

fn contest_between_ranks(
    a: &DistributedCsr,
    priorities: &Buffer<f64>,
    states: &mut Buffer<u32>,
    workers: &Workers,
) -> Result<()> {
    let (queue, ghosts) = (&workers.queue, a.columns.ghosts_of(priorities, workers)?);
    let beaten = workers.each(|| {
        let mut beaten = queue.zeros(ghosts.len())?;
        queue.launch(
            priorities.len(),
            contest_ghosts(&mut *states, &mut beaten, a.rows.row_columns(), priorities, &ghosts),
        )?;
        Ok(beaten.to_vec()?)
    })?;
    let losers = a.columns.ghosts.iter().zip(beaten).filter(|&(_, is_beaten)| is_beaten != 0).map(|(&ghost, _)| ghost);
    let own_losers: Vec<_> = a.columns.tell_owners(losers, workers)?.into_values().flatten().collect();
    workers.each(|| Ok(queue.launch(own_losers.len(), keep_listed(states, &queue.upload(&own_losers)?))?))
}
