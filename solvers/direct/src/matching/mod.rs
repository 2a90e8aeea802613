//! The order of rows that puts the largest product on the diagonal, and the scales that go with it.

mod costs;
mod paths;

use crate::csr::Csr;
use crate::error::Result;
use crate::scaling::Scales;
use costs::{Costs, Duals, UNIT};

/// Scales that move by no more than so many bits during the search are harmless.
const HARMLESS_DRIFT: i64 = 16 * UNIT;

/// A matched entry that is so many bits below one is too small to leave.
const HARMFUL_SHORTFALL: i64 = 20 * UNIT;

/// An order of rows, and scales. No scaled entry is above 2 in size.
#[derive(Clone, Debug, PartialEq)]
pub struct Matching {
    /// Row `rows[j]` of the matrix goes to place `j`.
    pub rows: Vec<u32>,
    /// A power of two for each of the matrix's own rows.
    pub row_scales: Vec<f64>,
    /// A power of two for each column.
    pub column_scales: Vec<f64>,
}

/// Finds the order of rows that maximises `∏ |a[rows[j], j]|`, by Duff and Koster's method.
///
/// This is an assignment problem with costs `−log |aᵢⱼ|`, solved by shortest augmenting paths. A diagonal that is
/// already best is kept. A structurally singular matrix gets as many nonzeros on its diagonal as it can have, and
/// the rows that are left fill the other places.
///
/// The dual variables give scales that bring each matched entry within a factor of 2 of one. Along a flow those can
/// grow exponentially, and would make a well-conditioned problem ill-conditioned. Then the scales only bring the
/// largest entry of each row and column near one.
///
/// # Cost
/// A few passes over the entries, and a search for each row whose largest entries are taken by other rows. Most
/// searches end within a few steps; at worst each visits the whole matrix.
///
/// # Errors
/// [`Malformed`](crate::Error::Malformed), [`NotFinite`](crate::Error::NotFinite) and
/// [`OutOfMemory`](crate::Error::OutOfMemory).
pub fn matching(a: Csr) -> Result<Matching> {
    a.check()?;
    let (rows, scales) = Equilibrated::new(a)?.matched()?;
    Ok(Matching { rows, row_scales: scales.rows, column_scales: scales.columns })
}

/// The start of a matching: the largest entry of each row and column is scaled to one.
pub struct Equilibrated<'a> {
    costs: Costs<'a>,
    duals: Duals,
}

impl<'a> Equilibrated<'a> {
    pub fn new(a: Csr<'a>) -> Result<Self> {
        let costs = Costs::new(a)?;
        Ok(Self { duals: costs.first_duals()?, costs })
    }

    pub fn scales(&self) -> Result<Scales> {
        self.duals.scales()
    }

    /// The row for each place, and the scales.
    pub fn matched(self) -> Result<(Vec<u32>, Scales)> {
        let Self { costs, duals: first } = self;
        let (rows, last) = paths::assign(&costs, &first)?;
        let drift = last.rows.iter().zip(&first.rows).map(|(last, first)| last - first).max();
        let slacks = rows.iter().enumerate().filter_map(|(column, &row)| costs.slack(&first, row as usize, column));
        let is_better = drift <= Some(HARMLESS_DRIFT) || slacks.max() > Some(HARMFUL_SHORTFALL);
        Ok((rows, if is_better && last.are_in_range() { last } else { first }.scales()?))
    }
}
