//! Eliminates what it safely can of a front: the dense matrix in which a supernode's rows and columns are summed.

use crate::scaling::{LEAST_PIVOT, STAND_IN_PIVOT};
use crate::substitution::subtract;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};
use std::ops::Range;

/// A pivot is at least this share of the largest entry in its column.
pub const THRESHOLD: f64 = 0.01;

/// The diagonal is kept while it is at least this share, even if another row is larger.
const DIAGONAL_THRESHOLD: f64 = 0.25;

/// So few columns are not worth a matrix product.
const NARROW: usize = 8;

pub struct Front<'a> {
    /// Square, column by column.
    pub values: &'a mut [f64],
    pub rows: &'a mut [u32],
    pub columns: &'a mut [u32],
    /// So many leading rows and columns get nothing from later fronts. Only they can hold pivots.
    pub summed: usize,
}

impl Front<'_> {
    /// Leaves `L` and `U` in the leading rows and columns, and the Schur complement in the rest.
    /// Returns the number of pivots, and whether any is a stand-in.
    pub fn eliminate(&mut self) -> (usize, bool) {
        let mut done = self.eliminate_columns(0..self.summed);
        // Later pivots change the columns that were passed over, and may have made them fit.
        while done < self.summed {
            let before = done;
            done = self.eliminate_columns(before..self.summed);
            if done == before {
                break;
            }
        }
        self.update(0..done, self.summed..self.size());
        let all = self.pair_null_lines(done);
        (all, all > done)
    }

    fn size(&self) -> usize {
        self.rows.len()
    }

    /// Returns where the pivots end. The columns that have none follow them, and are up to date.
    fn eliminate_columns(&mut self, Range { start, end }: Range<usize>) -> usize {
        if end - start <= NARROW {
            return self.eliminate_narrow(start..end);
        }
        let middle = start + (end - start).div_ceil(2 * NARROW) * NARROW;
        let first = self.eliminate_columns(start..middle);
        self.update(start..first, middle..end);
        let failed = middle - first;
        (0..failed.min(end - middle)).for_each(|at| self.swap_columns(first + at, end - 1 - at));
        let second = self.eliminate_columns(first..end - failed);
        self.update(first..second, end - failed..end);
        second
    }

    fn eliminate_narrow(&mut self, Range { start: mut next, end }: Range<usize>) -> usize {
        let (size, mut untried) = (self.size(), end);
        while next < untried {
            let Some(row) = self.choose_row(next) else {
                untried -= 1;
                self.swap_columns(next, untried);
                continue;
            };
            self.swap_rows(next, row);
            let (column, later) = self.values[next * size..end * size].split_at_mut(size);
            let reciprocal = 1.0 / column[next];
            column[next + 1..].iter_mut().for_each(|value| *value *= reciprocal);
            for other in later.chunks_mut(size) {
                let factor = other[next];
                subtract(&mut other[next + 1..], factor, &column[next + 1..]);
            }
            next += 1;
        }
        next
    }

    fn choose_row(&self, at: usize) -> Option<usize> {
        let column = &self.values[at * self.size()..][..self.size()];
        let most = largest(&column[at..]);
        if most <= LEAST_PIVOT {
            return None;
        }
        if column[at].abs() >= DIAGONAL_THRESHOLD * most {
            return Some(at);
        }
        let row = (at..self.summed).max_by(|&a, &b| column[a].abs().total_cmp(&column[b].abs()))?;
        (column[row].abs() >= THRESHOLD * most).then_some(row)
    }

    /// Applies `pivots` to later `columns`.
    fn update(&mut self, pivots: Range<usize>, columns: Range<usize>) {
        if pivots.is_empty() || columns.is_empty() {
            return;
        }
        let (size, count) = (self.size(), pivots.len());
        let whole = MatMut::from_column_major_slice_mut(self.values, size, size);
        let (left, right) = whole.subrows_mut(pivots.start, size - pivots.start).split_at_col_mut(columns.start);
        let (triangle, lower) = left.rb().subcols(pivots.start, count).split_at_row(count);
        let (mut upper, rest) = right.subcols_mut(0, columns.len()).split_at_row_mut(count);
        solve_unit_lower_triangular_in_place(triangle, upper.rb_mut(), Par::Seq);
        matmul(rest, Accum::Add, lower, upper.rb(), -1.0, Par::Seq);
    }

    /// Gives a stand-in pivot to each pair of a null row and a null column. A null column must not take any other
    /// row, since that equation would be lost. Returns where the pivots end.
    fn pair_null_lines(&mut self, start: usize) -> usize {
        let (size, mut next, mut row) = (self.size(), start, start);
        for column in start..self.summed {
            if largest(&self.values[column * size..][next..size]) > LEAST_PIVOT {
                continue;
            }
            let is_null = |row: usize| (next..size).all(|at| self.values[at * size + row].abs() <= LEAST_PIVOT);
            let Some(found) = (row..self.summed).find(|&row| is_null(row)) else { break };
            self.swap_rows(next, found);
            self.swap_columns(next, column);
            (next..size).for_each(|at| (self.values[at * size + next], self.values[next * size + at]) = (0.0, 0.0));
            self.values[next * size + next] = STAND_IN_PIVOT;
            (next, row) = (next + 1, found + 1);
        }
        next
    }

    fn swap_rows(&mut self, a: usize, b: usize) {
        if a != b {
            self.rows.swap(a, b);
            self.values.chunks_exact_mut(self.rows.len()).for_each(|column| column.swap(a, b));
        }
    }

    fn swap_columns(&mut self, a: usize, b: usize) {
        if a != b {
            let size = self.size();
            self.columns.swap(a, b);
            let (left, right) = self.values.split_at_mut(a.max(b) * size);
            left[a.min(b) * size..][..size].swap_with_slice(&mut right[..size]);
        }
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| if value.abs() > most { value.abs() } else { most })
}
