//! Numbers that a problem takes for each point of a grid, read a block at a time.

use crate::support::{Result, refuse};
use ndarray::{ArrayBase, ArrayViewMutD, Dimension, Slice};
use oxsolve_kernels::comm::Communicator;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Real, Region, ViewMut};
use std::fmt;
use std::sync::Arc;

/// The most points that are on the host at once while a grid is checked or uploaded.
pub(crate) const BLOCK_POINTS: usize = 1 << 18;
/// The most ranks that share a survey.
const MAX_TALLIES: usize = 1024;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// An array that can be read a block at a time, so that nobody needs to hold all of it.
///
/// `ndarray` arrays and views of `f32` or `f64` are `Values`, and so are references to them.
pub trait Values: Send + Sync {
    /// The length of each axis.
    fn shape(&self) -> Vec<usize>;

    /// Fills `block` with the values from index `start` on. The block lies within the shape.
    fn read(&self, start: &[usize], block: ArrayViewMutD<'_, f64>) -> Result<(), AnyError>;
}

impl<S, D> Values for ArrayBase<S, D>
where
    S: ndarray::Data<Elem: Real>,
    D: Dimension,
    Self: Send + Sync,
{
    fn shape(&self) -> Vec<usize> {
        self.raw_dim().slice().to_vec()
    }

    fn read(&self, start: &[usize], mut block: ArrayViewMutD<'_, f64>) -> Result<(), AnyError> {
        let part = self.slice_each_axis(|along| {
            let first = start[along.axis.index()];
            Slice::from(first..first + block.len_of(along.axis))
        });
        block.zip_mut_with(&part, |to, from| *to = from.as_f64());
        Ok(())
    }
}

impl<V: Values + ?Sized> Values for &V {
    fn shape(&self) -> Vec<usize> {
        V::shape(self)
    }

    fn read(&self, start: &[usize], block: ArrayViewMutD<'_, f64>) -> Result<(), AnyError> {
        V::read(self, start, block)
    }
}

/// A number for each point of a grid or an edge. An `f64` or any [`Values`] converts into one.
#[derive(Clone)]
#[non_exhaustive]
pub enum Data<'a> {
    /// One number for every point.
    Uniform(f64),
    /// An array of the grid's shape. Axes of length one may be added or left out.
    Array(Arc<dyn Values + 'a>),
}

impl From<f64> for Data<'_> {
    fn from(value: f64) -> Self {
        Self::Uniform(value)
    }
}

impl<'a, V: Values + 'a> From<V> for Data<'a> {
    fn from(values: V) -> Self {
        Self::Array(Arc::new(values))
    }
}

impl fmt::Debug for Data<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uniform(value) => write!(formatter, "Uniform({value:?})"),
            Self::Array(values) => write!(formatter, "Array({:?})", values.shape()),
        }
    }
}

impl Data<'_> {
    /// The values of one block of a grid of `shape` points, in C order. All are finite.
    pub(crate) fn read<const D: usize>(
        &self,
        setting: &'static str,
        shape: [usize; D],
        block: Region<D>,
    ) -> Result<Vec<f64>> {
        self.read_around_gaps(setting, shape, block, false)
    }

    /// The same, but an array that `has_gaps` may hold NaN.
    fn read_around_gaps<const D: usize>(
        &self,
        setting: &'static str,
        shape: [usize; D],
        block: Region<D>,
        has_gaps: bool,
    ) -> Result<Vec<f64>> {
        let array = match *self {
            Self::Uniform(value) if value.is_finite() => return Ok(vec![value; block.len()]),
            Self::Uniform(value) => refuse!(setting, "{value} is not finite; give a finite number"),
            Self::Array(ref array) => array,
        };
        let given = array.shape();
        let long_axes = |shape: &[usize]| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect::<Vec<_>>();
        let (theirs, ours) = (long_axes(&given), long_axes(&shape));
        let needed: Vec<_> = ours.iter().map(|&axis| shape[axis]).collect();
        if !theirs.iter().map(|&axis| &given[axis]).eq(&needed) {
            let needed = if needed.is_empty() { vec![1] } else { needed };
            refuse!(setting, "the values have the shape {given:?}, but {needed:?} is needed; make them agree");
        }

        let (mut start, mut lengths) = (vec![0; given.len()], vec![1; given.len()]);
        for (&theirs, &ours) in theirs.iter().zip(&ours) {
            (start[theirs], lengths[theirs]) = (block.start()[ours], block.shape()[ours]);
        }
        let mut values = ndarray::ArrayD::zeros(lengths);
        array.read(&start, values.view_mut()).or_else(|error| refuse!(setting, "{error}"))?;
        if let Some(position) = values.iter().position(|value| !(value.is_finite() || has_gaps && value.is_nan())) {
            let (offset, value) = values.indexed_iter().nth(position).expect("the position was just found");
            let index: Vec<_> = start.iter().zip(offset.slice()).map(|(start, offset)| start + offset).collect();
            refuse!(setting, "the value at {index:?} is {value}; give finite numbers");
        }
        Ok(values.into_raw_vec_and_offset().0)
    }

    /// Looks at every value of a grid of `shape` points. The ranks share the reading, and all get the same bits
    /// as one would alone.
    pub(crate) fn statistics<const D: usize>(
        &self,
        setting: &'static str,
        shape: [usize; D],
        ranks: &dyn Communicator,
    ) -> Result<Statistics> {
        self.statistics_around_gaps(setting, shape, ranks, false)
    }

    /// The same. If it `has_gaps`, only the extremes mean anything.
    pub(crate) fn statistics_around_gaps<const D: usize>(
        &self,
        setting: &'static str,
        shape: [usize; D],
        ranks: &dyn Communicator,
        has_gaps: bool,
    ) -> Result<Statistics> {
        if let Self::Uniform(_) = self {
            return Ok(Statistics::of(&self.read(setting, shape, [1; D].into())?, 1.0));
        }
        let (whole, count) = (Region::from(shape), ranks.size());
        let (share, tallies) = ((whole.len() as f64).recip(), whole.chunks(BLOCK_POINTS).count().min(MAX_TALLIES));
        // Block `n` counts in tally `n % tallies`, and tally `t` is rank `t % count`'s.
        let mut mine = vec![Statistics::NONE; tallies.div_ceil(count)];
        let blocks = (0..tallies).cycle().zip(whole.chunks(BLOCK_POINTS));
        ranks.agree(blocks.filter(|(tally, _)| tally % count == ranks.rank()).try_for_each(|(tally, block)| {
            let values = self.read_around_gaps(setting, shape, block, has_gaps)?;
            mine[tally / count] = mine[tally / count].and(Statistics::of(&values, share));
            Ok::<_, crate::Error>(())
        }))?;
        mine.into_iter()
            .try_fold(Statistics::NONE, |total, own| Ok(ranks.gather(own)?.into_iter().fold(total, Statistics::and)))
    }

    /// Whether it is what a new array holds.
    pub(crate) fn is_zeroes(&self) -> bool {
        matches!(self, Self::Uniform(value) if value.to_bits() == 0)
    }

    /// Fills `view` with one `part` of a grid of `shape` points.
    ///
    /// # Errors
    /// The values have another shape, cannot be read, or do not fit in `T`. The message names `setting`.
    pub fn write<T: Real, const D: usize>(
        &self,
        view: ViewMut<T, D>,
        setting: &'static str,
        shape: [usize; D],
        part: Region<D>,
    ) -> Result<()> {
        self.write_around_gaps(view, setting, (shape, part), false)
    }

    /// The same, but an array that `has_gaps` may hold NaN.
    pub(crate) fn write_around_gaps<T: Real, const D: usize>(
        &self,
        view: ViewMut<T, D>,
        setting: &'static str,
        (shape, part): ([usize; D], Region<D>),
        has_gaps: bool,
    ) -> Result<()> {
        let read = |block| {
            let values = self.read_around_gaps(setting, shape, block, has_gaps)?;
            let mut numbers = values.iter().filter(|value| !value.is_nan());
            numbers.try_for_each(|&value| representable::<T>(setting, value)).map(|()| values)
        };
        match self {
            Self::Array(_) => upload(view, part, read),
            Self::Uniform(_) => {
                let value = T::of(read([1; D].into())?[0]);
                Ok(view.queue().clone().launch(view.interior(), fill(view, value))?)
            }
        }
    }
}

/// What [`Data::statistics`] finds.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Statistics {
    /// The least and the greatest value.
    pub extremes: [f64; 2],
    pub mean: f64,
    /// The mean of the absolute values.
    pub magnitude: f64,
}

impl Statistics {
    const NONE: Self = Self { extremes: [f64::INFINITY, f64::NEG_INFINITY], mean: 0.0, magnitude: 0.0 };

    /// The largest absolute value.
    pub fn largest(&self) -> f64 {
        self.extremes[1].max(-self.extremes[0]).max(0.0)
    }

    /// Each value is this `share` of all.
    fn of(values: &[f64], share: f64) -> Self {
        let one = |&value: &f64| Self { extremes: [value; 2], mean: value * share, magnitude: value.abs() * share };
        values.iter().map(one).fold(Self::NONE, Self::and)
    }

    fn and(self, other: Self) -> Self {
        let (mean, magnitude) = (self.mean + other.mean, self.magnitude + other.magnitude);
        Self {
            extremes: [self.extremes[0].min(other.extremes[0]), self.extremes[1].max(other.extremes[1])],
            mean,
            magnitude,
        }
    }
}

/// Fills `view` a block at a time. `values` gets each block of `part`, which has the view's shape.
pub(crate) fn upload<T: Real, const D: usize>(
    mut view: ViewMut<T, D>,
    part: Region<D>,
    values: impl Fn(Region<D>) -> Result<Vec<f64>>,
) -> Result<()> {
    for block in part.chunks(BLOCK_POINTS) {
        let rounded: Vec<T> = values(block)?.into_iter().map(T::of).collect();
        let start = std::array::from_fn(|axis| block.start()[axis] - part.start()[axis]);
        view.view_mut().slice(Region::new(start, block.shape()))?.write(&rounded)?;
    }
    Ok(())
}

/// Whether `T` has fewer digits than the `f64` in which problems are given.
pub fn is_narrow<T>() -> bool {
    size_of::<T>() < size_of::<f64>()
}

#[inline]
pub(crate) fn representable<T: Real>(setting: &'static str, value: f64) -> Result<()> {
    if !T::of(value).is_finite() {
        refuse!(setting, "it gives a value of {value:e}, which is not a finite {}; rescale the problem", T::NAME);
    }
    Ok(())
}
