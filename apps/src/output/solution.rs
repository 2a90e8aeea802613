//! Brings a field to the hosts that write it, a piece at a time.

use std::array::from_fn;
use std::io;
use std::ops::Range;

use ndarray::Array2;
use oxsolve_kernels::comm::{Collector, Communicator, collect, deal};
use oxsolve_kernels::{Real, Region, Result as KernelResult, View};

use super::shared::Place;
use crate::config::Precision;
use crate::formats::shape::in_three_axes;
use crate::model::Slice;
use crate::util::Error;

/// The most points of a solution that a host holds at once.
const BLOCK_POINTS: usize = 1 << 19;

/// Takes consecutive values of a field.
pub type Visit<'a, T = f64> = &'a mut dyn FnMut(&[T]) -> io::Result<()>;

/// One rank's part of a solution: in any backend's memory or on the host, of either precision. Missing axes come first.
pub struct Part<'a> {
    block: Region<3>,
    #[allow(clippy::type_complexity, reason = "it is what `collect` takes")]
    read: Box<dyn Fn(Region<3>, [usize; 3]) -> KernelResult<Vec<f64>> + 'a>,
    pub(super) precision: Precision,
}

/// This rank's rows of one vector.
pub enum Column<'a, T> {
    /// Zeroes, if it is empty.
    Host(&'a [T]),
    Device(View<'a, T, 1>),
}

impl<T: Real> Column<'_, T> {
    fn read(&self, rows: Range<usize>) -> KernelResult<Vec<T>> {
        match self {
            Self::Host([]) => Ok(vec![T::ZERO; rows.len()]),
            Self::Host(values) => Ok(values[rows].to_vec()),
            Self::Device(view) => view.view().slice(rows)?.to_vec(),
        }
    }
}

impl<'a> Part<'a> {
    /// The points of a field from the global index `start` on.
    pub fn of_view<T: Real, const D: usize>(view: View<'a, T, D>, start: [usize; D]) -> Self {
        let own = |axes: [usize; 3]| from_fn::<_, D, _>(|axis| axes[3 - D + axis]);
        let block = Region::new(in_three_axes(&start, 0), in_three_axes(&view.shape(), 1));
        let read = move |part: Region<3>, steps| {
            let points = view.view().slice(Region::new(own(part.start()), own(part.shape())))?.step_by(own(steps))?;
            Ok(points.to_vec()?.into_iter().map(T::as_f64).collect())
        };
        Self { block, read: Box::new(read), precision: Precision::of::<T>() }
    }

    /// As a field whose last axis has `count` values for each point: those of the `components`, and then zeroes. It cannot
    /// be sampled.
    pub fn interleaved<T: Real, const D: usize>(
        components: Vec<View<'a, T, D>>,
        count: usize,
        start: [usize; D],
    ) -> Self {
        let parts: Vec<_> = components.into_iter().map(|view| Self::of_view(view, start)).collect();
        let points = parts[0].block;
        let block = points.along(2, count * points.start()[2]..count * points.end()[2]);
        let read = move |part: Region<3>, steps| {
            let (first, end) = (part.start()[2], part.end()[2]);
            let points = part.along(2, first / count..end.div_ceil(count));
            let all = parts.iter().map(|part| (part.read)(points, steps)).collect::<KernelResult<Vec<_>>>()?;
            let value = |row: usize, at: usize| {
                all.get(at % count).map_or(0.0, |values| values[row + at / count - first / count])
            };
            let rows = (0..points.len()).step_by(points.shape()[2].max(1));
            Ok(rows.flat_map(|row| (first..end).map(move |at| value(row, at))).collect())
        };
        Self { block, read: Box::new(read), precision: Precision::of::<T>() }
    }

    /// These `rows` of each of one or more vectors. It cannot be sampled.
    pub fn of_columns<T: Real>(columns: Vec<Column<'a, T>>, rows: Range<usize>) -> Self {
        let (down, across) = if columns.len() == 1 { (2, 1) } else { (1, 2) };
        let block = Region::from([1, columns.len(), columns.len()]).along(down, rows);
        let read = move |part: Region<3>, _| {
            let along = |axis: usize| part.start()[axis]..part.end()[axis];
            let wanted = &columns[along(across)];
            let mut values = vec![0.0; part.len()];
            for (first, column) in wanted.iter().enumerate() {
                let places = values[first..].iter_mut().step_by(wanted.len());
                places.zip(column.read(along(down))?).for_each(|(place, value)| *place = value.as_f64());
            }
            Ok(values)
        };
        Self { block, read: Box::new(read), precision: Precision::of::<T>() }
    }

    /// Hands each of the first `writers` ranks a run of the whole solution, of `shape`, in blocks.
    pub(super) fn deal(
        &self,
        ranks: &dyn Communicator,
        shape: &[usize],
        writers: usize,
        place: Place,
    ) -> Result<(), Error> {
        let array = (in_three_axes(shape, 1), self.block);
        Ok(deal(ranks, array, &self.read, (writers, BLOCK_POINTS), |first, values| place(first, &values))?)
    }

    /// Runs `work` on rank zero with the whole solution, of `shape`, while the other ranks serve it.
    pub fn collect<R>(
        &self,
        ranks: &dyn Communicator,
        shape: &[usize],
        work: impl FnOnce(&Solution) -> R,
    ) -> KernelResult<Option<R>> {
        collect(ranks, self.block, &self.read, |parts| work(&Solution { parts, shape }))
    }
}

/// A whole solution, as rank zero sees it.
pub struct Solution<'a> {
    parts: &'a Collector<'a, f64, 3>,
    shape: &'a [usize],
}

impl Solution<'_> {
    fn whole(&self) -> Region<3> {
        in_three_axes(self.shape, 1).into()
    }

    /// Hands `visit` every value in C order, in blocks of a few megabytes.
    pub fn for_each_block(&self, visit: Visit) -> io::Result<()> {
        self.for_each_block_in(self.whole(), visit)
    }

    /// Hands `visit` one column of a linear system's solution, in blocks.
    pub fn for_each_block_of_column(&self, column: usize, visit: Visit) -> io::Result<()> {
        let region = if self.shape.len() == 1 { self.whole() } else { self.whole().along(2, column..column + 1) };
        self.for_each_block_in(region, visit)
    }

    fn for_each_block_in(&self, region: Region<3>, visit: Visit) -> io::Result<()> {
        let mut blocks = region.chunks(BLOCK_POINTS);
        blocks.try_for_each(|block| visit(&self.parts.fetch(block, [1; 3]).map_err(io::Error::other)?))
    }

    /// Every `steps[axis]`-th point of the plane `slice`, or of the whole of a 2-D field, which makes `counts` points.
    pub fn sample(&self, slice: Option<Slice>, steps: &[usize], counts: [usize; 2]) -> io::Result<Array2<f64>> {
        let plane = slice.map_or(self.whole(), |Slice { axis, index }| self.whole().along(axis, index..index + 1));
        let values = self.parts.fetch(plane, in_three_axes(steps, 1)).map_err(io::Error::other)?;
        Array2::from_shape_vec(counts, values).map_err(io::Error::other)
    }
}

/// Brings one array to rank zero, whose `Visit` gets its blocks. The inner error is that one's.
type GatherNext<'a, T> = Box<dyn FnMut(Visit<T>) -> Result<io::Result<()>, Error> + 'a>;

/// The arrays of one file. The other ranks send them all, so rank zero must take each even if the file has failed.
pub struct Gathers<'a, T> {
    gather: GatherNext<'a, T>,
    left: usize,
    /// Why the ranks could not gather one.
    fault: Option<Error>,
}

impl<'a, T> Gathers<'a, T> {
    /// So many arrays, of which each call of `gather` brings the next.
    pub fn new(count: usize, gather: impl FnMut(Visit<T>) -> Result<io::Result<()>, Error> + 'a) -> Self {
        Self { gather: Box::new(gather), left: count, fault: None }
    }

    /// Hands `write` the blocks of the next array, until it fails.
    pub fn write_next(&mut self, write: Visit<T>) -> io::Result<()> {
        self.left -= 1;
        (self.gather)(write).map_err(|fault| io::Error::other(self.fault.insert(fault).to_string()))?
    }

    /// Takes this rank's part in gathering each array that it has not written. Every rank calls it.
    pub fn finish(mut self) -> Result<(), Error> {
        self.fault.map_or(Ok(()), Err)?;
        (0..self.left).try_for_each(|_| (self.gather)(&mut |_| Err(io::ErrorKind::Interrupted.into())).map(drop))
    }
}
