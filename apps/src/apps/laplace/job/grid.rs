//! The job's cells: `size` and `spacing`, or a `grid` that is fitted to the regions.

use oxsolve_solvers::laplace::{Grading, Problem};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::values::lifted;
use crate::config::{Entry, Value, read_shape};
use crate::util::Refusal;

const SIZES: &str = "[cells], [rows, columns] or [planes, rows, columns]";

/// The `grid` table as it is written.
#[derive(Deserialize)]
#[expect(dead_code, reason = "it declares the keys, which are read from the entry")]
pub struct GridTable {
    extent: Option<Entry>,
    min_spacing: Option<Entry>,
    max_spacing: Option<Entry>,
}

/// The cells. Each list has an item for each axis.
#[derive(Debug)]
pub struct Cells {
    pub size: Vec<usize>,
    /// The mean width.
    pub spacing: Vec<f64>,
    /// Empty where the cells are equal.
    pub widths: Vec<Vec<f64>>,
    /// The extent, and the least and the most spacing, of a grid that is fitted.
    grading: Option<[Vec<f64>; 3]>,
}

fn positive(entry: &Entry, wanted: &str) -> Result<f64, Refusal> {
    entry.number_where(wanted, |length| length > 0.0)
}

/// One value for all axes, or a list of one for each.
fn per_axis<T: Clone>(
    entry: &Entry,
    axes: usize,
    wanted: &str,
    read: impl Fn(&Entry) -> Result<T, Refusal>,
) -> Result<Vec<T>, Refusal> {
    match entry.value {
        Value::List(_) => entry.list(axes..=axes, wanted)?.iter().map(read).collect(),
        _ => Ok(vec![read(entry)?; axes]),
    }
}

impl Cells {
    /// Those of the app's `table`. A `grid` has one cell, until it is [fitted](Self::fit).
    pub fn read(table: &Entry) -> Result<Self, Refusal> {
        let (size, spacing) = (table.get("size"), table.get("spacing"));
        if let Some(grid) = table.get("grid") {
            return match size.or(spacing) {
                Some(entry) => Err(entry.place.refuse("`grid` chooses the cells; remove this or that")),
                None => Self::read_grid(grid),
            };
        }
        let is_list = |entry: &Entry| matches!(entry.value, Value::List(_));
        let listed = spacing.and_then(|entry| entry.list(1..=3, "").ok()).filter(|axes| axes.iter().all(is_list));
        let size = match (size, listed) {
            (Some(size), _) => read_shape(size, size.list(1..=3, SIZES)?, 1)?,
            (None, Some(axes)) => axes
                .iter()
                .map(|axis| Ok(axis.list(1..=usize::MAX, "a list of widths")?.len()))
                .collect::<Result<_, Refusal>>()?,
            (None, None) => return Err(table.missing("size", "add the interior points, as in size = [64, 48]")),
        };
        let wanted =
            format!("a positive number, or a list of {}, with a number or a list of widths for each axis", size.len());
        let axis = |entry: &Entry| match &entry.value {
            Value::List(items) => {
                let items = if items.is_empty() { entry.list(1..=1, "a list of widths")? } else { items };
                let widths =
                    items.iter().map(|width| positive(width, "a positive width")).collect::<Result<Vec<_>, _>>()?;
                Ok((mean(&widths), widths))
            }
            _ => Ok((positive(entry, &wanted)?, vec![])),
        };
        let axes = match spacing {
            // A bar's widths need no second pair of brackets.
            Some(entry) if size.len() == 1 && entry.list(2..=usize::MAX, "").is_ok() => vec![axis(entry)?],
            Some(entry) => per_axis(entry, size.len(), &wanted, axis)?,
            None => vec![(1.0, vec![]); size.len()],
        };
        let mut lengths = axes.iter().map(|(_, widths)| widths.len()).zip(&size).enumerate();
        if let Some(((axis, (count, cells)), entry)) =
            lengths.find(|(_, (count, cells))| *count > 0 && count != *cells).zip(spacing)
        {
            return Err(entry
                .place
                .refuse(format_args!("axis {axis} has {cells} cells and {count} widths; make them agree")));
        }
        let (spacing, widths) = axes.into_iter().unzip();
        Ok(Self { size, spacing, widths, grading: None })
    }

    fn read_grid(grid: &Entry) -> Result<Self, Refusal> {
        let entry = |key| {
            grid.get(key)
                .ok_or_else(|| grid.missing(key, "a grid has an `extent`, a `min_spacing` and a `max_spacing`"))
        };
        let axes = entry("extent")?.list(1..=3, "a list of 1 to 3 lengths")?.len();
        let wanted = format!("a positive length, or a list of {axes}");
        let lengths = |key| per_axis(entry(key)?, axes, &wanted, |length| positive(length, &wanted));
        let grading = [lengths("extent")?, lengths("min_spacing")?, lengths("max_spacing")?];
        Ok(Self {
            size: vec![1; axes],
            spacing: grading[0].clone(),
            widths: vec![vec![]; axes],
            grading: Some(grading),
        })
    }

    pub fn is_fitted(&self) -> bool {
        self.grading.is_some()
    }

    pub fn is_graded(&self) -> bool {
        self.widths.iter().any(|widths| !widths.is_empty())
    }

    /// Fits a `grid` to the regions of a `problem`.
    pub fn fit(&mut self, mut problem: Problem<3>) -> oxsolve_solvers::Result<()> {
        let Some(lengths) = &self.grading else { return Ok(()) };
        let [extent, min_spacing, max_spacing] = lengths.each_ref().map(|lengths| lifted(lengths, 1.0));
        problem.fit_grid(Grading { extent, min_spacing, max_spacing })?;
        self.widths = problem.widths[3 - self.size.len()..].to_vec();
        (self.size, self.spacing) = self.widths.iter().map(|widths| (widths.len(), mean(widths))).unzip();
        Ok(())
    }

    /// A problem on these cells, which has nothing else yet.
    pub fn problem<const D: usize>(&self) -> Problem<'static, D> {
        let mut problem = Problem::new(lifted(&self.size, 1));
        (problem.spacing, problem.widths) = (lifted(&self.spacing, 1.0), lifted(&self.widths, vec![]));
        problem
    }

    /// Along each graded axis, where each cell starts, and then their end.
    pub fn planes(&self) -> Vec<Vec<f64>> {
        let planes = |widths: &Vec<f64>| {
            let ends = widths.iter().scan(0.0, |end, width| Some(std::mem::replace(end, *end + width) + width));
            widths.first().map(|_| 0.0).into_iter().chain(ends).collect()
        };
        self.widths.iter().map(planes).collect()
    }

    /// The values of `size`, `spacing` and `grid`.
    pub fn to_json(&self) -> [Json; 3] {
        let axis =
            |(spacing, widths): (&f64, &Vec<f64>)| if widths.is_empty() { json!(spacing) } else { json!(widths) };
        match &self.grading {
            Some([extent, least, most]) => {
                [Json::Null, Json::Null, json!({"extent": extent, "min_spacing": least, "max_spacing": most})]
            }
            None => [json!(self.size), self.spacing.iter().zip(&self.widths).map(axis).collect(), Json::Null],
        }
    }
}

fn mean(widths: &[f64]) -> f64 {
    widths.iter().sum::<f64>() / widths.len() as f64
}
