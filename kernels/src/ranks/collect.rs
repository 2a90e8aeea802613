//! Reading an array that is split among ranks, a piece at a time: on rank zero, or on many.

use super::{Communicator, Incoming, Outgoing};
use crate::base::{Boxes, Region, Result, invalid, own_axes, three_axes};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ndarray::{ArrayView3, ArrayViewMut3, Slice};
use std::array::from_fn;

/// A box's start and shape, and the steps within it. Steps of zero end the collection.
type Request = [[usize; 3]; 3];

type Read<'a, T, const D: usize> = &'a dyn Fn(Region<D>, [usize; D]) -> Result<Vec<T>>;

/// Rank zero's access to a split array, during [`collect`].
pub struct Collector<'a, T, const D: usize> {
    communicator: &'a dyn Communicator,
    blocks: Vec<Region<D>>,
    read: Read<'a, T, D>,
}

/// Runs `work` on rank zero, which alone gets its result, while the other ranks send it the pieces that it asks for.
/// So one rank can write a file in order, and none needs room for the whole array.
///
/// `block` is this rank's part of the array, by global index. `read` gets a box of it, counted from the block's
/// first point, and returns every `steps[axis]`-th point of that box in C order.
///
/// ```
/// use oxsolve_kernels::comm::{Domain, collect};
/// use oxsolve_kernels::Queue;
///
/// let (domain, field) = (Domain::whole([5])?, Queue::serial().upload(&[1, 2, 3, 4, 5])?);
/// let read = |part, steps| field.view().slice(part)?.step_by(steps)?.to_vec();
/// let odd = collect(domain.communicator(), domain.block(), read, |array| array.fetch(0..5, [2]))?;
/// assert_eq!(odd.transpose()?, Some(vec![1, 3, 5]));
/// # Ok::<(), oxsolve_kernels::Error>(())
/// ```
pub fn collect<T: Pod, const D: usize, R>(
    communicator: &dyn Communicator,
    block: Region<D>,
    read: impl Fn(Region<D>, [usize; D]) -> Result<Vec<T>>,
    work: impl FnOnce(&Collector<T, D>) -> R,
) -> Result<Option<R>> {
    let (read, blocks) = (checked(read), blocks_of(communicator, block)?);
    if communicator.rank() > 0 {
        return serve(communicator, &read).map(|()| None);
    }
    let result = work(&Collector { communicator, blocks, read: &read });
    for rank in 1..communicator.size() {
        communicator.send(rank, bytemuck::bytes_of(&Request::default()))?;
    }
    Ok(Some(result))
}

/// Cuts an array of this `shape` into pieces of at most `most_points` that follow each other in C order, and deals a run
/// of them to each of the first `takers` ranks. So each can write one long stretch of a file, whatever its block is.
///
/// `block` and `read` are as for [`collect`]. `visit` gets the index of a piece's first point, and its values.
///
/// # Errors
/// If the ranks' blocks do not hold each point once.
pub fn deal<T: Pod, const D: usize>(
    communicator: &dyn Communicator,
    (shape, block): ([usize; D], Region<D>),
    read: impl Fn(Region<D>, [usize; D]) -> Result<Vec<T>>,
    (takers, most_points): (usize, usize),
    mut visit: impl FnMut(usize, Vec<T>),
) -> Result<()> {
    let (read, blocks, me) = (checked(read), blocks_of(communicator, block)?, communicator.rank());
    let (pieces, takers) = (Boxes::of_at_most(shape.into(), most_points), takers.clamp(1, communicator.size()));
    let turns = pieces.count().div_ceil(takers);
    for turn in 0..turns {
        let piece_of =
            |rank: usize| Some(rank * turns + turn).filter(|&at| at < pieces.count()).map(|at| pieces.get(at));
        let given =
            |rank| Some(read(Share::<T, D>::of(me, block, piece_of(rank)?, [1; D])?.part, [1; D]).map(|it| (rank, it)));
        let given = (0..takers).filter(|&rank| rank != me).filter_map(given).collect::<Result<Vec<_>>>()?;
        let outgoing: Vec<_> = given.iter().map(|(rank, values)| Outgoing::new(*rank, cast_slice(values))).collect();
        let Some(piece) = piece_of(me) else {
            communicator.exchange_while(&outgoing, &mut [], &mut || ())?;
            continue;
        };
        let shares = Share::all(&blocks, piece, [1; D])?;
        let first = piece.start().into_iter().zip(shape).fold(0, |first, (index, length)| first * length + index);
        visit(first, receive(communicator, shares, (piece.shape(), [1; D]), &read, &outgoing)?);
    }
    Ok(())
}

fn checked<T, const D: usize>(
    read: impl Fn(Region<D>, [usize; D]) -> Result<Vec<T>>,
) -> impl Fn(Region<D>, [usize; D]) -> Result<Vec<T>> {
    move |part, steps| {
        let (values, wanted) = (read(part, steps)?, counts(part, steps).iter().product::<usize>());
        if values.len() != wanted {
            invalid!("{} values were read for {wanted} points; return one for each", values.len());
        }
        Ok(values)
    }
}

fn blocks_of<const D: usize>(communicator: &dyn Communicator, block: Region<D>) -> Result<Vec<Region<D>>> {
    let blocks = communicator.gather([block.start(), block.shape()].map(|axes| three_axes(axes, 0)))?;
    Ok(blocks.into_iter().map(|[start, shape]| Region::new(own_axes(start), own_axes(shape))).collect())
}

fn serve<T: Pod, const D: usize>(communicator: &dyn Communicator, read: Read<T, D>) -> Result<()> {
    loop {
        let mut request = Request::default();
        communicator.receive(0, bytemuck::bytes_of_mut(&mut request))?;
        let [start, shape, steps] = request.map(own_axes);
        if steps == [0; D] {
            return Ok(());
        }
        communicator.send(0, cast_slice(&read(Region::new(start, shape), steps)?))?;
    }
}

/// One rank's share of a fetch.
struct Share<T, const D: usize> {
    rank: usize,
    /// In that rank's block.
    part: Region<D>,
    /// In the result.
    start: [usize; D],
    values: Vec<T>,
}

impl<T: Pod, const D: usize> Collector<'_, T, D> {
    /// Every `steps[axis]`-th point of `region`, from its first on, in C order.
    ///
    /// # Errors
    /// If a step is zero, or the ranks' blocks do not hold each point once.
    pub fn fetch(&self, region: impl Into<Region<D>>, steps: [usize; D]) -> Result<Vec<T>> {
        let region = region.into();
        if steps.contains(&0) {
            invalid!("the steps {steps:?} include zero; use 1 to keep every point");
        }
        let shares = Share::all(&self.blocks, region, steps)?;
        for share in shares.iter().filter(|share| share.rank > 0) {
            let request = [share.part.start(), share.part.shape(), steps].map(|axes| three_axes(axes, 0));
            self.communicator.send(share.rank, bytemuck::bytes_of(&request))?;
        }
        receive(self.communicator, shares, (counts(region, steps), steps), self.read, &[])
    }
}

impl<T, const D: usize> Share<T, D> {
    fn all(blocks: &[Region<D>], region: Region<D>, steps: [usize; D]) -> Result<Vec<Self>> {
        let shares: Vec<_> =
            (0..).zip(blocks).filter_map(|(rank, &block)| Self::of(rank, block, region, steps)).collect();
        let points = |region| counts(region, steps).iter().product::<usize>();
        if shares.iter().map(|share| points(share.part)).sum::<usize>() != points(region) {
            invalid!("the ranks do not hold each point from {:?} to {:?} once", region.start(), region.end());
        }
        Ok(shares)
    }

    fn of(rank: usize, block: Region<D>, region: Region<D>, steps: [usize; D]) -> Option<Self> {
        let origin = region.start();
        // How many of the wanted points lie before an index.
        let before = |index: [usize; D]| -> [usize; D] {
            from_fn(|axis| index[axis].min(region.end()[axis]).saturating_sub(origin[axis]).div_ceil(steps[axis]))
        };
        let (start, end) = (before(block.start()), before(block.end()));
        (0..D).all(|axis| start[axis] < end[axis]).then(|| {
            let local = |axis: usize, count: usize| origin[axis] + count * steps[axis] - block.start()[axis];
            let part = from_fn(|axis| local(axis, start[axis])..local(axis, end[axis] - 1) + 1).into();
            Self { rank, part, start, values: vec![] }
        })
    }
}

/// The values of a fetch of this `shape`. This rank reads its own share while the others arrive and `outgoing` leave.
fn receive<T: Pod, const D: usize>(
    communicator: &dyn Communicator,
    mut shares: Vec<Share<T, D>>,
    (shape, steps): ([usize; D], [usize; D]),
    read: Read<T, D>,
    outgoing: &[Outgoing],
) -> Result<Vec<T>> {
    let (mut own, mut incoming, mut outcome) = (None, vec![], Ok(()));
    for share in &mut shares {
        if share.rank == communicator.rank() {
            own = Some(share);
        } else {
            share.values = vec![T::zeroed(); counts(share.part, steps).iter().product()];
            incoming.push(Incoming::new(share.rank, cast_slice_mut(&mut share.values)));
        }
    }
    communicator.exchange_while(outgoing, &mut incoming, &mut || {
        outcome = own.iter_mut().try_for_each(|own| read(own.part, steps).map(|values| own.values = values));
    })?;
    outcome?;
    Ok(if shares.len() == 1 { shares.remove(0).values } else { assemble(&shares, shape, steps) })
}

fn counts<const D: usize>(region: Region<D>, steps: [usize; D]) -> [usize; D] {
    from_fn(|axis| region.shape()[axis].div_ceil(steps[axis]))
}

fn assemble<T: Pod, const D: usize>(shares: &[Share<T, D>], shape: [usize; D], steps: [usize; D]) -> Vec<T> {
    let mut values = vec![T::zeroed(); shape.iter().product()];
    let mut whole = ArrayViewMut3::from_shape(three_axes(shape, 1), &mut values).expect("it has this shape");
    for share in shares {
        let (start, shape) = (three_axes(share.start, 0), three_axes(counts(share.part, steps), 1));
        let range = |axis: usize| Slice::from(start[axis]..start[axis] + shape[axis]);
        let part = ArrayView3::from_shape(shape, &share.values).expect("each share has a value for each point");
        whole.slice_each_axis_mut(|along| range(along.axis.index())).assign(&part);
    }
    values
}
