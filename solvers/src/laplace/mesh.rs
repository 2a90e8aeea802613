//! Where the cells lie, and grids that are fitted to the regions.

use super::region::blame;
use super::{Fill, Problem, Shape};
use crate::support::{Result, refuse};
use std::array::from_fn;
use std::ops::Range;

/// Two places that are this close, as a share of a cell or of a fitted axis, are one however the lengths were rounded.
pub const COINCIDENT: f64 = 1e-9;
/// In a fitted grid, a cell is at most about so many times as wide as its neighbour.
const GROWTH: f64 = 1.2;
/// A fitted grid has so many cells to the radius of a curved shape, if its least spacing allows.
const CELLS_A_RADIUS: f64 = 16.0;
const MOST_FITTED_CELLS: f64 = 1e6;

/// What [`Problem::fit_grid`] is to make.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grading<const D: usize> {
    /// The length of each axis.
    pub extent: [f64; D],
    /// The width of the cells beside each face of a region, and at the edges. Only a thinner layer has a thinner cell.
    pub min_spacing: [f64; D],
    /// The widest that a cell may be.
    pub max_spacing: [f64; D],
}

/// The cells of one axis.
#[derive(Clone)]
pub struct Axis {
    pub cells: usize,
    /// The mean width.
    pub spacing: f64,
    /// Where each cell starts, and then their end. Equal cells have none.
    pub planes: Vec<f64>,
}

impl Axis {
    pub fn plane(&self, number: usize) -> f64 {
        self.planes.get(number).copied().unwrap_or(number as f64 * self.spacing)
    }

    pub fn width(&self, cell: usize) -> f64 {
        self.plane(cell + 1) - self.plane(cell)
    }

    pub fn centre(&self, cell: usize) -> f64 {
        0.5 * (self.plane(cell) + self.plane(cell + 1))
    }

    /// The cell that holds a place, or is nearest to it.
    pub fn cell_at(&self, x: f64) -> usize {
        let next = match self.planes.is_empty() {
            true => (x / self.spacing + 1.0) as usize,
            false => self.planes.partition_point(|&plane| plane <= x),
        };
        next.clamp(1, self.cells) - 1
    }

    /// The cells that hold any place from `low` to `high`, and `margin` more on either side.
    pub fn cells_over(&self, low: f64, high: f64, margin: usize) -> Range<usize> {
        self.cell_at(low).saturating_sub(margin)..(self.cell_at(high) + 1 + margin).min(self.cells)
    }
}

impl<const D: usize> Problem<'_, D> {
    pub(super) fn axes(&self) -> [Axis; D] {
        from_fn(|axis| {
            let cells = self.size[axis];
            if self.widths[axis].is_empty() {
                return Axis { cells, spacing: self.spacing[axis], planes: vec![] };
            }
            let ends = self.widths[axis].iter().scan(0.0, |end, width| {
                *end += width;
                Some(*end)
            });
            let planes: Vec<_> = [0.0].into_iter().chain(ends).collect();
            Axis { cells, spacing: planes[planes.len() - 1] / cells as f64, planes }
        })
    }

    /// The length of each axis.
    pub fn extent(&self) -> [f64; D] {
        self.axes().map(|axis| axis.plane(axis.cells))
    }

    /// The mean spacing, over the root of the conductivity if that is one number. The links are strongest where it is least.
    pub(super) fn reach_of_a_cell(&self, axis: usize) -> f64 {
        self.axes()[axis].spacing / self.conductivity.extremes(axis).map_or(1.0, |[_, largest]| largest.sqrt())
    }

    /// The widest cell of an axis over its thinnest, at the most.
    pub(super) fn grading(&self) -> f64 {
        let ratio = |widths: &Vec<f64>| {
            widths.iter().copied().fold(0.0, f64::max) / widths.iter().copied().fold(f64::INFINITY, f64::min)
        };
        self.widths.iter().map(ratio).fold(1.0, f64::max)
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.size.contains(&0) {
            refuse!("size", "{:?} has no points; give every axis at least one", self.size);
        }
        for (axis, widths) in self.widths.iter().enumerate() {
            let (cells, count) = (self.size[axis], widths.len());
            let lengths = if widths.is_empty() { &self.spacing[axis..=axis] } else { widths };
            let total: f64 = lengths.iter().sum();
            if count > 0 && count != cells {
                refuse!("spacing", "axis {axis} has {cells} cells and {count} widths; make them agree");
            } else if let Some(bad) = lengths.iter().find(|length| !(1e-100..=1e100).contains(*length)) {
                refuse!("spacing", "{bad:?} is out of range; give lengths from 1e-100 to 1e100");
            } else if let Some(thin) = widths.iter().find(|&&width| width < 0.5 * COINCIDENT * total) {
                refuse!("spacing", "a width of {thin:e} is lost in a length of {total}; make it a contact, or wider");
            }
        }
        Ok(())
    }

    /// Sets the size and the widths to a graded grid that has a plane on every face of every box.
    ///
    /// Cells grow by about a fifth from one to the next. Call it once the regions are there.
    ///
    /// # Errors
    /// If a length is not positive, a shape is wrong or is made of cells, or an axis would have over 10⁶ cells.
    pub fn fit_grid(&mut self, Grading { extent, min_spacing, max_spacing }: Grading<D>) -> Result<()> {
        for (number, region) in self.regions.iter().enumerate() {
            let check = || match region.shape.image() {
                Some(_) => {
                    refuse!("region", "it is made of cells, so no grid can be fitted; give `size` and `spacing`")
                }
                None => region.shape.check(),
            };
            check().map_err(|error| blame(number, error))?;
        }
        for axis in 0..D {
            let (length, least, most) = (extent[axis], min_spacing[axis], max_spacing[axis]);
            if ![length, least, most].iter().all(|length| (1e-100..=1e100).contains(length)) {
                refuse!("grid", "its lengths must lie between 1e-100 and 1e100; correct those of axis {axis}");
            } else if least > most {
                refuse!("grid", "its min_spacing of {least} is above its max_spacing of {most}; swap them");
            } else if length / most > MOST_FITTED_CELLS || least < COINCIDENT * length {
                refuse!(
                    "grid",
                    "spacings from {least:e} to {most:e} are too fine for a length of {length}; raise them"
                );
            }
            let planes = self.planes_of_regions(axis, length);
            let fill = |ends: &[f64]| {
                let widest = self.least_radius(axis, 0.5 * (ends[0] + ends[1])) / CELLS_A_RADIUS;
                graded(ends[1] - ends[0], least, widest.clamp(least, most))
            };
            self.widths[axis] = planes.windows(2).flat_map(fill).collect();
            self.size[axis] = self.widths[axis].len();
        }
        Ok(())
    }

    /// The ends of an axis, and of each shape on it.
    fn planes_of_regions(&self, axis: usize, length: f64) -> Vec<f64> {
        let faces = self.regions.iter().flat_map(|region| region.shape.bounds().map(|corner| corner[axis]));
        let inside = faces.filter(|&face| face > 0.0 && face < (1.0 - COINCIDENT) * length);
        let mut planes: Vec<_> = inside.chain([0.0, length]).collect();
        planes.sort_by(f64::total_cmp);
        planes.dedup_by(|next, kept| *next - *kept < COINCIDENT * length);
        planes
    }

    /// That of any shape which curves along `axis`, and reaches this `place` on it.
    fn least_radius(&self, axis: usize, place: f64) -> f64 {
        let shapes = self.regions.iter().filter(|region| region.fill != Fill::Unchanged).map(|region| &region.shape);
        let reaches =
            |shape: &&Shape<D>| matches!(shape.bounds(), [low, high] if low[axis] < place && place < high[axis]);
        let radius = |shape: &Shape<D>| match *shape {
            Shape::Sphere { radius, .. } => radius,
            Shape::Cylinder { from, to, radius } if (0..D).any(|at| at != axis && from[at] != to[at]) => radius,
            _ => f64::INFINITY,
        };
        shapes.filter(reaches).map(radius).fold(f64::INFINITY, f64::min)
    }
}

/// Widths that add up to `length`, and grow from about `least` at either end to at most `most`.
fn graded(length: f64, least: f64, most: f64) -> Vec<f64> {
    let widths = |count: usize, first: f64| {
        (0..count).map(move |cell| (first * GROWTH.powi(cell.min(count - 1 - cell).min(1000) as i32)).min(most))
    };
    let fits = |count: usize, first: f64| widths(count, first).sum::<f64>() <= length * (1.0 + COINCIDENT);
    // The most cells that fit, unless even their widest would fall short.
    let fewest = (length / most * (1.0 - COINCIDENT)).ceil().max(1.0) as usize;
    let count = (fewest..).take_while(|&count| fits(count, least)).last().unwrap_or(fewest);
    let [mut low, mut high] = [0.0, most];
    for _ in 0..60 {
        let middle = 0.5 * (low + high);
        *(if fits(count, middle) { &mut low } else { &mut high }) = middle;
    }
    let total: f64 = widths(count, low).sum();
    widths(count, low).map(|width| width * (length / total)).collect()
}
