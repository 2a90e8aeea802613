//! Boxes of grid points.

use crate::{Plain, Result, ViewMut};
use std::array::from_fn;
use std::ops::{Range, RangeFull};

/// A box of points in one to three dimensions. The last axis is the contiguous one.
///
/// A length, a range, a shape or an array of ranges converts into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region<const D: usize> {
    start: [usize; D],
    shape: [usize; D],
    origin: [usize; D],
}

impl<const D: usize> Region<D> {
    /// The box of `shape` points whose first corner is `start`.
    pub fn new(start: [usize; D], shape: [usize; D]) -> Self {
        const { assert!(D >= 1 && D <= 3, "grids have one to three dimensions") };
        Self { start, shape, origin: [0; D] }
    }

    /// Gives point zero a global index, which [`Index`](crate::Index) then counts from.
    #[must_use]
    pub fn with_origin(self, origin: [usize; D]) -> Self {
        Self { origin, ..self }
    }

    /// The same box, but covering `range` along `axis`.
    ///
    /// # Panics
    /// If there is no such axis.
    #[must_use]
    pub fn along(mut self, axis: usize, range: Range<usize>) -> Self {
        (self.start[axis], self.shape[axis]) = (range.start, range.len());
        self
    }

    /// The first point.
    pub fn start(&self) -> [usize; D] {
        self.start
    }

    /// One past the last point on each axis.
    pub fn end(&self) -> [usize; D] {
        from_fn(|axis| self.start[axis].saturating_add(self.shape[axis]))
    }

    /// The number of points along each axis.
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// The global index of point zero.
    pub fn origin(&self) -> [usize; D] {
        self.origin
    }

    /// The number of points, or `usize::MAX` if there are more.
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |points, &length| points.saturating_mul(length))
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Every `steps[axis]`-th point of the box, from its first on.
    pub fn step_by(self, steps: [usize; D]) -> Section<D> {
        Section { region: Some(self), steps }
    }

    pub(crate) fn in_three_axes(self) -> Region<3> {
        Region::new(three_axes(self.start, 0), three_axes(self.shape, 1))
    }

    /// Splits the box into boxes of at most `max_points`, whose points follow each other in C order.
    pub fn chunks(self, max_points: usize) -> impl Iterator<Item = Self> {
        let mut step = [1; D];
        let mut room = max_points.max(1);
        for axis in (0..D).rev() {
            step[axis] = self.shape[axis].clamp(1, room);
            room /= step[axis];
        }
        let end = self.end();
        let starts = std::iter::successors((!self.is_empty()).then_some(self.start), move |&start| {
            let axis = (0..D).rfind(|&axis| end[axis] - start[axis] > step[axis])?;
            let mut next = start;
            next[axis] += step[axis];
            next[axis + 1..].copy_from_slice(&self.start[axis + 1..]);
            Some(next)
        });
        starts.map(move |start| Self { start, shape: from_fn(|axis| step[axis].min(end[axis] - start[axis])), ..self })
    }
}

/// Evenly spaced points of a box: a [`Region`], anything that converts into one, [`Region::step_by`], or `..` for all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Section<const D: usize> {
    region: Option<Region<D>>,
    steps: [usize; D],
}

impl<const D: usize> Section<D> {
    pub(crate) fn of<T: Plain>(self, view: ViewMut<T, D>) -> Result<ViewMut<T, D>> {
        let region = self.region.unwrap_or(view.interior());
        view.slice(region)?.step_by(self.steps)
    }
}

impl<const D: usize> From<RangeFull> for Section<D> {
    fn from(_: RangeFull) -> Self {
        Self { region: None, steps: [1; D] }
    }
}

impl<const D: usize, R: Into<Region<D>>> From<R> for Section<D> {
    fn from(region: R) -> Self {
        region.into().step_by([1; D])
    }
}

impl From<usize> for Region<1> {
    fn from(length: usize) -> Self {
        [length].into()
    }
}

impl From<Range<usize>> for Region<1> {
    fn from(range: Range<usize>) -> Self {
        [range].into()
    }
}

impl<const D: usize> From<[usize; D]> for Region<D> {
    fn from(shape: [usize; D]) -> Self {
        Self::new([0; D], shape)
    }
}

impl<const D: usize> From<[Range<usize>; D]> for Region<D> {
    fn from(ranges: [Range<usize>; D]) -> Self {
        Self::new(from_fn(|axis| ranges[axis].start), ranges.map(|range| range.len()))
    }
}

/// Backends see three axes: missing ones come first, and hold `filler`.
pub(crate) fn three_axes<T: Copy, const D: usize>(values: [T; D], filler: T) -> [T; 3] {
    const { assert!(D >= 1 && D <= 3, "grids have one to three dimensions") };
    let mut padded = [filler; 3];
    padded[3 - D..].copy_from_slice(&values);
    padded
}

/// The last `D` of three axes.
#[inline(always)]
pub(crate) fn own_axes<T: Copy, const D: usize>(values: [T; 3]) -> [T; D] {
    const { assert!(D >= 1 && D <= 3, "grids have one to three dimensions") };
    from_fn(|axis| values[3 - D + axis])
}
