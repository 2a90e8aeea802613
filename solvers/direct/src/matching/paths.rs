//! Solves the assignment problem by shortest augmenting paths.

use super::costs::{Costs, Duals};
use crate::error::{Error, Result};
use crate::memory::{collected, filled, reserved};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const FREE: u32 = u32::MAX;
const UNSEEN: i64 = i64::MAX;

/// The distance of a column that leads to no free one. It never will, so no later search enters it.
const DEAD_END: i64 = -1;

/// Matched entries have no slack.
struct Assignment<'a> {
    costs: &'a Costs<'a>,
    duals: Duals,
    row_of: Vec<u32>,
    column_of: Vec<u32>,
    distances: Vec<i64>,
    /// The row from which the search reached each column.
    sources: Vec<u32>,
    seen: Vec<u32>,
    /// Distance, turn and column. Taking ties in turn keeps a search near its start.
    queue: BinaryHeap<Reverse<(i64, u32, u32)>>,
}

/// The row for each column, and the duals that prove the choice best.
pub fn assign(costs: &Costs, first: &Duals) -> Result<(Vec<u32>, Duals)> {
    let n = costs.rows();
    let mut state = Assignment {
        costs,
        duals: Duals {
            rows: collected(first.rows.iter().copied())?,
            columns: collected(first.columns.iter().copied())?,
        },
        row_of: filled(n, FREE)?,
        column_of: filled(n, FREE)?,
        distances: filled(n, UNSEEN)?,
        sources: filled(n, FREE)?,
        seen: reserved(n)?,
        queue: BinaryHeap::new(),
    };
    for row in (0..n).filter(|&row| costs.slack(first, row, row) == Some(0)) {
        state.join(row, row);
    }
    for row in 0..n {
        if state.column_of[row] == FREE {
            let is_tight = |column: usize, cost| cost == first.rows[row] + first.columns[column];
            let tight = costs.row(row).find(|&(column, cost)| is_tight(column, cost) && state.row_of[column] == FREE);
            if let Some((column, _)) = tight {
                state.join(row, column);
            }
        }
    }
    for row in 0..n {
        if state.column_of[row] == FREE {
            state.augment(row)?;
        }
    }
    state.place_unmatched_rows();
    // Searches pass over dead ends, whose duals may then be too large.
    Ok((state.row_of, costs.duals_from(state.duals.rows)?))
}

impl Assignment<'_> {
    fn join(&mut self, row: usize, column: usize) {
        (self.row_of[column], self.column_of[row]) = (row as u32, column as u32);
    }

    /// Dijkstra's search, with slacks for lengths: the nearest free column, and how far it is.
    fn search(&mut self, start: usize) -> Result<Option<(usize, i64)>> {
        let (mut row, mut distance, mut turn) = (start, 0, 0);
        let (mut end, mut length) = (None, UNSEEN);
        self.queue.clear();
        loop {
            for (column, cost) in self.costs.row(row) {
                let reach = distance + cost - self.duals.rows[row] - self.duals.columns[column];
                if self.distances[column] == DEAD_END || reach >= length.min(self.distances[column]) {
                    continue;
                }
                if self.distances[column] == UNSEEN {
                    self.seen.push(column as u32);
                }
                (self.distances[column], self.sources[column]) = (reach, row as u32);
                if self.row_of[column] == FREE {
                    (end, length) = (Some((column, reach)), reach);
                } else {
                    self.queue.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
                    self.queue.push(Reverse((reach, turn, column as u32)));
                    turn += 1;
                }
            }
            (row, distance) = loop {
                match self.queue.pop() {
                    Some(Reverse((reach, _, column))) if reach > self.distances[column as usize] => {}
                    Some(Reverse((reach, _, column))) if reach < length => {
                        break (self.row_of[column as usize] as usize, reach);
                    }
                    _ => return Ok(end),
                }
            };
        }
    }

    fn augment(&mut self, start: usize) -> Result<()> {
        let Some((mut column, length)) = self.search(start)? else {
            self.seen.drain(..).for_each(|column| self.distances[column as usize] = DEAD_END);
            return Ok(());
        };
        self.duals.rows[start] += length;
        for seen in self.seen.drain(..).map(|seen| seen as usize) {
            let gain = length - std::mem::replace(&mut self.distances[seen], UNSEEN);
            if gain > 0 {
                self.duals.columns[seen] -= gain;
                self.duals.rows[self.row_of[seen] as usize] += gain;
            }
        }
        while column != FREE as usize {
            let row = self.sources[column] as usize;
            let next = self.column_of[row];
            self.join(row, column);
            column = next as usize;
        }
        Ok(())
    }

    /// Each goes to the place that closes its chain of moves, which is its own if that is free.
    fn place_unmatched_rows(&mut self) {
        for row in 0..self.costs.rows() {
            if self.column_of[row] == FREE {
                let mut place = row;
                while self.row_of[place] != FREE {
                    place = self.row_of[place] as usize;
                }
                self.join(row, place);
            }
        }
    }
}
