//! Brings a field to the host a piece at a time.

use std::io;

use ndarray::Array2;
use oxsolve_kernels::{Real, View};

use super::request::Slice;

/// The most points of a solution that the host holds at once.
const BLOCK_POINTS: usize = 1 << 19;

/// A field in any backend's memory, or an array on the host, of either precision.
pub trait Solution {
    /// Hands `visit` every value in C order, in blocks of a few megabytes.
    fn for_each_block(&self, visit: &mut dyn FnMut(&[f64]) -> io::Result<()>) -> io::Result<()>;

    /// Every `steps[axis]`-th point of the plane `slice`, or of the whole of a 2-D field.
    fn sample(&self, slice: Option<Slice>, steps: &[usize]) -> io::Result<Array2<f64>>;
}

impl<T: Real, const D: usize> Solution for View<'_, T, D> {
    fn for_each_block(&self, visit: &mut dyn FnMut(&[f64]) -> io::Result<()>) -> io::Result<()> {
        let mut blocks = self.interior().chunks(BLOCK_POINTS);
        blocks.try_for_each(|block| visit(&download(&self.view().slice(block).map_err(io::Error::other)?)?))
    }

    fn sample(&self, slice: Option<Slice>, steps: &[usize]) -> io::Result<Array2<f64>> {
        let mut region = self.interior();
        if let Some(Slice { axis, index }) = slice {
            region = region.along(axis, index..index + 1);
        }
        let steps = std::array::from_fn(|axis| steps[axis]);
        let plane = self.view().slice(region).and_then(|plane| plane.step_by(steps)).map_err(io::Error::other)?;
        let mut shape = plane.shape().to_vec();
        if let Some(slice) = slice {
            shape.remove(slice.axis);
        }
        Array2::from_shape_vec([shape[0], shape[1]], download(&plane)?).map_err(io::Error::other)
    }
}

impl<T: Real> Solution for &[T] {
    fn for_each_block(&self, visit: &mut dyn FnMut(&[f64]) -> io::Result<()>) -> io::Result<()> {
        self.chunks(BLOCK_POINTS)
            .try_for_each(|block| visit(&block.iter().map(|value| value.as_f64()).collect::<Vec<_>>()))
    }

    fn sample(&self, _: Option<Slice>, _: &[usize]) -> io::Result<Array2<f64>> {
        Err(io::Error::other("an array of one dimension has no plane to draw"))
    }
}

fn download<T: Real, const D: usize>(view: &View<'_, T, D>) -> io::Result<Vec<f64>> {
    let values = view.to_vec().map_err(io::Error::other)?;
    Ok(values.into_iter().map(T::as_f64).collect())
}
