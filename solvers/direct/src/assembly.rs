//! Sums a front from entries of the matrix and from what earlier fronts left over.

use crate::error::Result;
use crate::front::Front;
use crate::memory::{filled, make_room, reserved};
use std::ops::Range;

/// What a front leaves to its parent: a square block, column by column.
pub struct Remainder {
    /// So many leading rows and columns found no pivot.
    pub delayed: usize,
    /// The rows, and then the columns.
    places: Vec<u32>,
    values: Vec<f64>,
}

impl Remainder {
    pub fn of(front: &Front, pivots: usize) -> Result<Self> {
        let (whole, size) = (front.rows.len(), front.rows.len() - pivots);
        let (mut places, mut values) = (reserved(2 * size)?, reserved(size * size)?);
        places.extend(front.rows[pivots..].iter().chain(&front.columns[pivots..]));
        front.values.chunks_exact(whole).skip(pivots).for_each(|column| values.extend_from_slice(&column[pivots..]));
        Ok(Self { delayed: front.summed - pivots, places, values })
    }

    pub fn size(&self) -> usize {
        self.places.len() / 2
    }
}

/// Room for one front at a time.
pub struct Assembly {
    values: Vec<f64>,
    rows: Vec<u32>,
    columns: Vec<u32>,
    /// Where in the front each row of the matrix is, if it is there.
    local_rows: Vec<u32>,
    local_columns: Vec<u32>,
    /// Where in the front each row of a remainder is.
    targets: Vec<u32>,
}

impl Assembly {
    pub fn new(n: usize, expected_size: usize) -> Result<Self> {
        Ok(Self {
            values: reserved(expected_size * expected_size)?,
            rows: reserved(n)?,
            columns: reserved(n)?,
            local_rows: filled(n, 0)?,
            local_columns: filled(n, 0)?,
            targets: reserved(n)?,
        })
    }

    pub fn capacity(&self) -> usize {
        self.values.capacity()
    }

    /// Starts a front of zeros. Delayed columns follow its own, whose pivots may be what they lack.
    pub fn open(&mut self, own: Range<usize>, children: &[Remainder], below: &[usize]) -> Result<()> {
        let sides = [(&mut self.rows, &mut self.local_rows), (&mut self.columns, &mut self.local_columns)];
        for (side, (places, locals)) in sides.into_iter().enumerate() {
            places.clear();
            places.extend(own.start as u32..own.end as u32);
            children.iter().for_each(|child| places.extend(&child.places[side * child.size()..][..child.delayed]));
            places.extend(below.iter().map(|&place| place as u32));
            places.iter().enumerate().for_each(|(local, &place)| locals[place as usize] = local as u32);
        }
        let len = self.rows.len().pow(2);
        self.values.clear();
        make_room(&mut self.values, len)?;
        self.values.resize(len, 0.0);
        Ok(())
    }

    pub fn add_entries(&mut self, entries: &[(u32, u32, f64)]) {
        for &(row, column, value) in entries {
            let (row, column) = (self.local_rows[row as usize], self.local_columns[column as usize]);
            self.values[column as usize * self.rows.len() + row as usize] += value;
        }
    }

    pub fn add_remainder(&mut self, child: &Remainder) {
        let (size, (rows, columns)) = (self.rows.len(), child.places.split_at(child.size()));
        self.targets.clear();
        self.targets.extend(rows.iter().map(|&row| self.local_rows[row as usize]));
        for (&column, values) in columns.iter().zip(child.values.chunks_exact(rows.len())) {
            let sums = &mut self.values[self.local_columns[column as usize] as usize * size..][..size];
            self.targets.iter().zip(values).for_each(|(&row, value)| sums[row as usize] += value);
        }
    }

    pub fn front(&mut self, summed: usize) -> Front<'_> {
        Front { values: &mut self.values, rows: &mut self.rows, columns: &mut self.columns, summed }
    }
}
