//! Numbers that a problem takes for each point of a grid, read a block at a time.

use crate::Result;
use crate::error::refuse;
use ndarray::{ArrayBase, ArrayViewMutD, Dimension, Slice};
use oxsolve_kernels::{Real, Region};
use std::fmt;
use std::sync::Arc;

/// The most points that are on the host at once while a grid is checked or uploaded.
pub(crate) const BLOCK_POINTS: usize = 1 << 18;

/// An array that can be read a block at a time, so that nobody needs to hold all of it.
///
/// `ndarray` arrays and views of `f32` or `f64` are `Values`, and so are references to them.
pub trait Values: Send + Sync {
    /// The length of each axis.
    fn shape(&self) -> Vec<usize>;

    /// Fills `block` with the values from index `start` on. The block lies within the shape.
    fn read(
        &self,
        start: &[usize],
        block: ArrayViewMutD<'_, f64>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>>;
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

    fn read(
        &self,
        start: &[usize],
        mut block: ArrayViewMutD<'_, f64>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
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

    fn read(
        &self,
        start: &[usize],
        block: ArrayViewMutD<'_, f64>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        V::read(self, start, block)
    }
}

/// A number for each point of a grid or an edge. An `f64` or any [`Values`] converts into one.
#[derive(Clone)]
#[non_exhaustive]
pub enum Data<'a> {
    /// The same number everywhere.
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
        let array = match *self {
            Self::Uniform(value) if value.is_finite() => return Ok(vec![value; block.len()]),
            Self::Uniform(value) => return refuse(setting, format!("{value} is not finite; give a finite number")),
            Self::Array(ref array) => array,
        };
        let given = array.shape();
        let long_axes = |shape: &[usize]| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect::<Vec<_>>();
        let (theirs, ours) = (long_axes(&given), long_axes(&shape));
        let needed: Vec<_> = ours.iter().map(|&axis| shape[axis]).collect();
        if !theirs.iter().map(|&axis| &given[axis]).eq(&needed) {
            let needed = if needed.is_empty() { vec![1] } else { needed };
            return refuse(
                setting,
                format!("the values have the shape {given:?}, but {needed:?} is needed; make them agree"),
            );
        }

        let (mut start, mut lengths) = (vec![0; given.len()], vec![1; given.len()]);
        for (&theirs, &ours) in theirs.iter().zip(&ours) {
            (start[theirs], lengths[theirs]) = (block.start()[ours], block.shape()[ours]);
        }
        let mut values = ndarray::ArrayD::zeros(lengths);
        array.read(&start, values.view_mut()).or_else(|error| refuse(setting, error.to_string()))?;
        if let Some(position) = values.iter().position(|value| !value.is_finite()) {
            let (offset, value) = values.indexed_iter().nth(position).expect("the position was just found");
            let index: Vec<_> = start.iter().zip(offset.slice()).map(|(start, offset)| start + offset).collect();
            return refuse(setting, format!("the value at {index:?} is {value}; give finite numbers"));
        }
        Ok(values.into_raw_vec_and_offset().0)
    }

    /// Shows `visit` every value of a grid of `shape` points, or a uniform value once.
    pub(crate) fn scan<const D: usize>(
        &self,
        setting: &'static str,
        shape: [usize; D],
        mut visit: impl FnMut(&[f64]),
    ) -> Result<()> {
        let whole = Region::from(if matches!(self, Self::Uniform(_)) { [1; D] } else { shape });
        whole.chunks(BLOCK_POINTS).try_for_each(|block| self.read(setting, shape, block).map(|values| visit(&values)))
    }
}
