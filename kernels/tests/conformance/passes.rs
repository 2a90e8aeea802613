//! Several sweeps a pass, against a plain loop over `ndarray`.

use crate::assert_refused;
use Boundary::{Fixed, Mirror, Periodic};
use fastrand::Rng;
use ndarray::{Array, ArrayD, Dim, Dimension, IxDyn, Slice};
use oxsolve_kernels::comm::{Domain, Split};
use oxsolve_kernels::profile::Profiler;
use oxsolve_kernels::{Boundary, Call, Field, Index, Max, Min, Near, Outcome as End, Queue, Region, Result, Scalar};
use oxsolve_kernels::{Progress, Schedule, Stencil, Stop, Sum, Table, device, kernel};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use std::array::from_fn;
use std::ops::ControlFlow::{Break, Continue};

const ENDS: [[Boundary; 2]; 5] = [[Fixed; 2], [Fixed, Mirror], [Mirror, Fixed], [Mirror; 2], [Periodic; 2]];
/// Corners of a square, and every ring. Each is cut down to the radius.
const OFFSETS: [[isize; 3]; 6] = [[-3, -3, -3], [3, 3, 3], [1, -2, 1], [-1, 1, -3], [0, -1, 2], [2, 0, -1]];

#[device]
fn stir(hash: u64, value: u64) -> u64 {
    (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Any wrong input changes the result.
#[kernel]
fn churn<const D: usize, const R: usize>(
    next: &mut u64,
    u: Near<u64, D, R>,
    centre: &u64,
    source: &[u16; 3],
    at: Index<D>,
    checksum: &mut Sum<u64>,
) {
    let mut hash = *centre + (source[0] ^ source[2]) as u64;
    for axis in 0..D {
        hash = stir(hash, at[axis] as u64);
    }
    for number in 0..6 {
        let mut offset = [0; D];
        for axis in 0..D {
            offset[axis] = OFFSETS[number][axis].clamp(-(R as isize), R as isize);
        }
        hash = stir(hash, u[offset]);
    }
    *next = hash >> 40;
    checksum.add(*next);
}

/// Sweeps a field with a halo of `radius` in place, and returns the sum of the new interior.
fn plain_sweep(padded: &mut ArrayD<u64>, source: &ArrayD<[u16; 3]>, radius: usize, ends: &[[Boundary; 2]]) -> u64 {
    let place = |axis: usize, index: isize| {
        let length = source.shape()[axis] as isize;
        radius as isize
            + match ends[axis] {
                [Mirror, _] if index < 0 => -1 - index,
                [_, Mirror] if index >= length => 2 * length - 1 - index,
                [Periodic, _] => index.rem_euclid(length),
                _ => index,
            }
    };
    let next = ArrayD::from_shape_fn(source.shape(), |at| {
        let near = |offset: [isize; 3]| {
            let step = |axis: usize| offset[axis].clamp(-(radius as isize), radius as isize);
            let point: [usize; 3] =
                from_fn(|axis| if axis < at.ndim() { place(axis, at[axis] as isize + step(axis)) as usize } else { 0 });
            padded[&point[..at.ndim()]]
        };
        let hash = near([0; 3]) + u64::from(source[&at][0] ^ source[&at][2]);
        at.slice().iter().map(|&index| index as u64).chain(OFFSETS.map(near)).fold(hash, stir) >> 40
    });
    padded.slice_each_axis_mut(|axis| Slice::from(radius..axis.len - radius)).assign(&next);
    next.sum()
}

fn part<T: Clone, const D: usize>(whole: &ArrayD<T>, block: Region<D>, halo: usize) -> Array<T, Dim<[usize; D]>>
where
    Dim<[usize; D]>: Dimension,
{
    let range = |axis: usize| Slice::from(block.start()[axis]..block.end()[axis] + 2 * halo);
    whole.slice_each_axis(|axis| range(axis.axis.index())).to_owned().into_dimensionality().unwrap()
}

#[derive(Debug)]
struct Case<const D: usize> {
    shape: [usize; D],
    ends: [[Boundary; 2]; D],
    ranks: [usize; D],
    depth: usize,
    tile: Option<[usize; D]>,
    overlap: bool,
}

impl<const D: usize> Case<D> {
    /// Numbers up to 25 give every pair of edges. No block is thinner than `thinnest`, or more than `spread` thicker.
    fn draw(random: &mut Rng, number: usize, ranks: usize, depth: usize, [thinnest, spread]: [[usize; D]; 2]) -> Self {
        let (cut, mut per_axis) = (random.usize(..D), [1; D]);
        per_axis[cut] = if ranks == 4 { 2 } else { ranks };
        per_axis[(cut + 1) % D] *= ranks / per_axis[cut];
        let mut length = |axis: usize| {
            let spread = if random.usize(..4) == 0 { 3 } else { spread[axis] };
            thinnest[axis] * per_axis[axis] + random.usize(..spread)
        };
        Self {
            shape: from_fn(&mut length),
            ends: from_fn(|axis| ENDS[[number % 5, number / 5, random.usize(..5)][axis]]),
            ranks: per_axis,
            depth,
            tile: (!number.is_multiple_of(3))
                .then(|| from_fn(|axis| random.usize(if axis + 1 == D { 90..112 } else { 1..80 }))),
            overlap: !number.is_multiple_of(4),
        }
    }

    /// Stops at the lowest sum of the first sweeps, and then goes on for a fixed number. Returns the depth that it had.
    fn check<const R: usize>(&self, queue: &Queue, random: &mut Rng) -> Result<usize>
    where
        Dim<[usize; D]>: Dimension,
    {
        let Self { shape, ends, ranks, depth, tile, overlap } = *self;
        let start = ArrayD::from_shape_simple_fn(IxDyn(&shape.map(|n| n + 2 * R)), || random.u64(..1 << 24));
        let source = ArrayD::from_shape_simple_fn(IxDyn(&shape), || from_fn(|_| random.u16(..)));
        let (mut expected, sweeps) = (start.clone(), 3 * depth + random.usize(..depth));
        let sums: Vec<_> = (0..sweeps).map(|_| plain_sweep(&mut expected, &source, R, &ends) as f64).collect();
        let lowest = sums[..2 * depth].iter().copied().fold(f64::MAX, f64::min);
        let count = sums.iter().position(|&sum| sum == lowest).unwrap() as u64 + 1;

        let schedule = tile.map_or(deep(depth), |tile| deep(depth).tile(tile));
        let blocks = on_ranks(ranks.iter().product(), |communicator| -> Result<_> {
            let domain = Domain::split(shape, Split::new(communicator).ranks_per_axis(ranks).overlap(overlap))?;
            let (block, mut values) = (domain.block(), Vec::<f64>::new());
            let source = Field::from_array(queue, &part(&source, block, 0), 0)?;
            let mut field = Field::zeros(queue, block.shape(), R)?;
            field.view_mut().with_halo().assign(&part(&start, block, R))?;
            let mut stencil = Stencil::new(domain, field, ends, |next, now, sum| {
                churn::<D, R>(next, now, now, &source, sum).with(schedule)
            })?;
            let mut note = |batch: Progress| {
                values.extend(batch.values);
                Continue(())
            };
            let report = stencil.run(Stop::at_tolerance(lowest, 1000), &mut note)?;
            assert_eq!((report.outcome, report.iterations), (End::Converged, count), "{self:?}");
            stencil.run(Stop::after(sweeps as u64 - count), note)?;
            assert_eq!(values, sums, "{self:?}");
            Ok((stencil.domain().gather(stencil.field())?).map(|field| (field, stencil.sweeps_per_pass())))
        });
        let (field, reached) = first_of(blocks)?;
        assert!(field.iter().eq(expected.slice_each_axis(|axis| Slice::from(R..axis.len - R))), "{self:?}");
        Ok(reached)
    }
}

/// Random cases on one rank and on several. The depths run side by side, since a GPU compiles each anew.
fn match_a_plain_loop<const D: usize, const R: usize>(queue: &Queue, spread: [usize; D], depths: &[usize]) -> Outcome
where
    Dim<[usize; D]>: Dimension,
{
    let cases_of = |first: usize, depth: usize| -> Result<()> {
        for number in (first..50).step_by(depths.len()) {
            let is_emulated = queue.device().backend == "emulated";
            if is_emulated && D == 3 && number % 8 != 7 {
                continue;
            }
            let mut random = Rng::with_seed((1000 * D + 100 * R + number) as u64);
            // A thin block lowers the depth and a narrow one is not aligned, either of which is a new kernel to emulate.
            let is_thin = random.usize(..4) == 0 && !is_emulated;
            let mut thinnest = [if is_thin { R } else { R * depth }.max(1); D];
            thinnest[D - 1] += if is_emulated { 32 } else { 0 };
            let ranks = if number < 25 { 1 } else { random.usize(2..=4) };
            let case = Case::draw(&mut random, number % 25, ranks, depth, [thinnest, spread]);
            assert!(case.check::<R>(queue, &mut random)? == depth || is_thin, "{case:?} was not as deep as asked");
        }
        Ok(())
    };
    Ok(std::thread::scope(|scope| {
        let threads: Vec<_> =
            depths.iter().enumerate().map(|(first, &depth)| scope.spawn(move || cases_of(first, depth))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the cases pass"))
    })?)
}

/// Each depth takes the emulator some seconds to compile.
fn depths<'a>(queue: &Queue, all: &'a [usize], emulated: &'a [usize]) -> &'a [usize] {
    if queue.device().backend == "emulated" { emulated } else { all }
}

fn radius_one_matches_a_plain_loop(queue: &Queue) -> Outcome {
    match_a_plain_loop::<2, 1>(queue, [60, 400], depths(queue, &[1, 2, 3, 4, 5, 6, 7, 8], &[3]))
}

fn greater_radii_match_a_plain_loop(queue: &Queue) -> Outcome {
    match_a_plain_loop::<2, 2>(queue, [60, 400], depths(queue, &[2, 3, 2, 3], &[]))?;
    match_a_plain_loop::<2, 3>(queue, [60, 400], depths(queue, &[2, 2, 2], &[2]))
}

fn volumes_match_a_plain_loop(queue: &Queue) -> Outcome {
    match_a_plain_loop::<3, 1>(queue, [8, 36, 40], depths(queue, &[2, 3, 4], &[2]))?;
    match_a_plain_loop::<3, 2>(queue, [8, 30, 30], depths(queue, &[2, 2], &[]))
}

#[test]
fn lines_and_volumes_and_great_depths_match_a_plain_loop_on_the_host() -> Outcome {
    let queue = Queue::cpu(Some(3))?;
    match_a_plain_loop::<1, 2>(&queue, [3000], &[2, 7, 16, 32])?;
    match_a_plain_loop::<2, 1>(&queue, [100, 40], &[13, 16, 32])?;
    match_a_plain_loop::<2, 0>(&queue, [30, 200], &[2, 9])?;
    match_a_plain_loop::<3, 1>(&queue, [16, 16, 40], &[5, 6])?;
    match_a_plain_loop::<3, 2>(&queue, [12, 12, 30], &[3])
}

fn deep(sweeps: usize) -> Schedule {
    Schedule::new().sweeps_per_pass(sweeps)
}

/// A whole grid with fixed edges, all of whose points start as `value`.
fn level<T: oxsolve_kernels::Number>(
    queue: &Queue,
    domain: Domain<2>,
    value: T,
    sweep: impl FnMut(&mut Field<T, 2>, &Field<T, 2>, &mut Scalar<T>) -> Call<'static>,
) -> Result<Stencil<T, 2>> {
    let mut field = Field::zeros(queue, domain.block().shape(), 1)?;
    queue.launch(field.interior(), oxsolve_kernels::vector::fill(&mut field, value))?;
    Stencil::new(domain, field, [[Mirror; 2]; 2], sweep)
}

fn tables_coefficients_and_other_reductions_work_in_a_pass(queue: &Queue) -> Outcome {
    #[kernel]
    fn drift(
        next: &mut i64,
        least: &mut Min<i64>,
        u: Near<i64, 2, 1>,
        k: Near<i32, 2, 2>,
        steps: Table<i64>,
        scale: &Scalar<i64>,
        top: &mut Max<i64>,
    ) {
        *next = u[[0, 1]] - steps[(k[[-2, 1]] + k[[2, -2]]) as usize] * *scale;
        least.add(*next);
        top.add(*next);
    }
    let (shape, steps) = ([40, 300], [1, 2, 3]);
    let k = Array::from_shape_fn((44, 304), |(i, j)| ((i * 7 + j * j) % 5 % 2) as i32);
    let mut on_device = Field::zeros(queue, shape, 2)?;
    on_device.view_mut().with_halo().assign(&k)?;
    let (table, mut scale, mut least) = (queue.upload(&steps)?, queue.scalar(0)?, queue.scalar(0)?);
    let mut stencil = level(queue, Domain::whole(shape)?, 1000, |next, now, top| {
        drift(next, &mut least, now, &on_device, &table, &scale, top).with(deep(3).tile([20, 112]))
    })?;
    assert_eq!(stencil.sweeps_per_pass(), 3);

    let mut u = Array::from_elem(shape, 1000);
    for (factor, stop) in [(1, Stop::after(9)), (2, Stop::at_tolerance(950.0, 99)), (1, Stop::after(200))] {
        scale.write(factor)?;
        let before = stencil.iterations();
        for _ in before..stencil.run(stop, |_| Break(()))?.iterations {
            let step = |i: usize, j: usize| steps[(k[[i, j + 3]] + k[[i + 4, j]]) as usize];
            u = Array::from_shape_fn(shape, |(i, j)| u[[i, (j + 1).min(299)]] - step(i, j) * factor);
        }
        assert_eq!((stencil.field().to_array()?, least.read()?), (u.clone(), *u.iter().min().unwrap()));
    }
    Ok(())
}

/// Divides by zero in the sweep after the one that reaches zero. It would not end on points that disagree.
#[kernel]
fn descend(next: &mut i32, u: Near<i32, 2, 1>, largest: &mut Max<i32>) {
    while u[[-1, -1]] != u[[1, 1]] {}
    *next = u[[0, 0]] - u[[0, 0]] / u[[0, 0]];
    largest.add(*next);
}

fn only_a_counted_sweep_can_fault_or_hang(queue: &Queue) -> Outcome {
    for (height, ranks, is_watched) in
        [(1, 1, false), (6, 1, false), (8, 1, false), (97, 1, false), (7, 1, true), (6, 2, false)]
    {
        let profiler = is_watched.then(Profiler::new);
        queue.profile_into(profiler.as_ref());
        let outcomes = on_ranks(ranks, |communicator| -> Result<()> {
            // Ranks that shared a queue would share its faults.
            let queue = queue.numbered(communicator.rank())?;
            let domain = Domain::split([24, 300], communicator)?;
            let start =
                || level(&queue, domain.clone(), height, |next, now, top| descend(next, now, top).with(deep(4)));
            let mut stencil = start()?;
            assert_eq!(stencil.run(Stop::at_tolerance(0.0, 500), |_| Continue(()))?.iterations, height as u64);
            assert!(stencil.field().view().with_halo().to_vec()?.iter().all(|&u| u == 0));
            assert_refused!(start()?.run(Stop::at_tolerance(-1.0, 500), |_| Continue(())), "`descend`", "by zero");
            Ok(())
        });
        outcomes.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

#[kernel]
fn grow(next: &mut f64, u: Near<f64, 2, 1>, rate: &f64, total: &mut Sum<f64>) {
    *next = *rate * u[[1, 0]];
    total.add(*next);
}

fn a_source_may_change_between_runs_and_overflow_is_seen(queue: &Queue) -> Outcome {
    for ranks in [1, 3] {
        let outcomes = on_ranks(ranks, |communicator| -> Result<()> {
            let domain = Domain::split([30, 20], communicator)?;
            let mut rate = Field::zeros(queue, domain.block().shape(), 0)?;
            let mut stencil =
                level(queue, domain, 1.0, |next, now, total| grow(next, now, &rate, total).with(deep(2)))?;
            for (factor, expected) in
                [(2.0, (End::Completed, 8, 600.0 * 256.0)), (2e150, (End::NotFinite, 11, f64::INFINITY))]
            {
                queue.launch(rate.interior(), oxsolve_kernels::vector::fill(&mut rate, factor))?;
                let report = stencil.run(Stop::after(8), |_| Continue(()))?;
                assert_eq!((report.outcome, report.iterations, report.value), expected);
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<(), _>>()?;
    }
    Ok(())
}

/// A GPU streams through the inner part, holds the rim in its registers, and merges the first in the second's kernel.
fn a_rank_may_sweep_its_rim_and_the_rest_in_different_ways(queue: &Queue) -> Outcome {
    let outcomes = on_ranks(2, |communicator| -> Result<()> {
        let domain = Domain::split([8, 34_000], Split::new(communicator).ranks_per_axis([1, 2]).overlap(false))?;
        let rate = Field::from_array(queue, &Array::from_elem(domain.block().shape(), 2.0), 0)?;
        let mut stencil = level(queue, domain, 1.0, |next, now, total| grow(next, now, &rate, total).with(deep(2)))?;
        assert_eq!(stencil.run(Stop::after(2), |_| Continue(()))?.value, 4.0 * 8.0 * 34_000.0);
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
}

#[test]
fn ranks_stay_in_step_when_only_one_is_profiled() -> Outcome {
    let outcomes = on_ranks(2, |communicator| -> Result<()> {
        let (queue, profiler) = (Queue::serial(), Profiler::new());
        queue.profile_into((communicator.rank() == 0).then_some(&profiler));
        let domain = Domain::split([30, 20], communicator)?;
        let rate = Field::from_array(&queue, &Array::from_elem(domain.block().shape(), 2.0), 0)?;
        let mut stencil = level(&queue, domain, 1.0, |next, now, total| grow(next, now, &rate, total).with(deep(2)))?;
        let report = stencil.run(Stop::after(8), |_| Continue(()))?;
        assert_eq!((stencil.sweeps_per_pass(), report.value), (2, 600.0 * 256.0));
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
}

#[test]
fn a_float_sum_has_the_same_bits_on_any_number_of_threads() -> Outcome {
    let rate = Array::from_shape_fn((700, 700), |(i, j)| 1.0 + ((i * j) as f64).sin());
    let value = |threads| -> Result<f64> {
        let queue = Queue::cpu(Some(threads))?;
        let rate = Field::from_array(&queue, &rate, 0)?;
        let mut stencil = level(&queue, Domain::whole([700; 2])?, 1.0, |next, now, total| {
            grow(next, now, &rate, total).with(deep(4))
        })?;
        Ok(stencil.run(Stop::after(8), |_| Continue(()))?.value)
    };
    assert_eq!([value(2)?, value(7)?], [value(1)?; 2]);
    Ok(())
}

#[test]
fn a_float_sum_ends_the_run_on_the_same_sweep() -> Outcome {
    #[kernel]
    fn fade(next: &mut f32, u: Near<f32, 2, 1>, rate: &f32, total: &mut Sum<f32>) {
        *next = *rate * u[[1, 0]];
        total.add(*next);
    }
    let queue = Queue::serial();
    let rate = Array::from_shape_fn((300, 300), |(i, j)| 0.9 + 0.09 * ((i * j) as f32).sin());
    let rate = Field::from_array(&queue, &rate, 0)?;
    let run = |depth, stop| {
        level(&queue, Domain::whole([300; 2])?, 1.0, |next, now, total| {
            fade(next, now, &rate, total).with(deep(depth))
        })?
        .run(stop, |_| Continue(()))
    };
    for sweeps in 1..24 {
        let single = run(1, Stop::after(sweeps))?;
        let blocked = run(8, Stop::at_tolerance(single.value, 100))?;
        assert_eq!((blocked.iterations, blocked.value), (sweeps, single.value));
    }
    Ok(())
}

#[test]
fn a_kernel_that_cannot_be_blocked_says_why() -> Outcome {
    #[kernel]
    fn leap(next: &mut f64, u: Near<f64, 2, 1>) {
        *next = u[[0, 1]] - *next;
    }
    #[kernel]
    fn shift(next: &mut f64, u: Near<f64, 2, 1>, by: f64) {
        *next = u[[0, 1]] + by;
    }
    #[kernel]
    fn scale<const BY: usize>(next: &mut f64, u: Near<f64, 2, 1>) {
        *next = BY as f64 * u[[0, 1]];
    }
    #[kernel]
    fn pair(next: &mut f64, u: Near<f64, 2, 1>, other: &mut f64) {
        *next = u[[0, 1]];
        *other = u[[1, 0]];
    }
    #[kernel]
    fn weigh(next: &mut f64, u: Near<f64, 2, 1>, k: Near<f64, 2, 1>) {
        *next = u[[0, 1]] * k[[0, 1]];
    }
    let (queue, whole) = (Queue::serial(), Domain::whole([9, 9])?);
    let (mut other, mut by) = (Field::zeros(&queue, [9, 9], 1)?, 0.0);
    let build = |sweep: &mut dyn FnMut(&mut Field<f64, 2>, &Field<f64, 2>) -> Call<'static>, depth| {
        level(&queue, whole.clone(), 1.0, |next, now, _| sweep(next, now).with(deep(depth)))
    };
    assert_refused!(build(&mut |next, now| leap(next, now), 2), "`leap`", "held before", "ask for one");
    assert_refused!(build(&mut |next, now| pair(next, now, &mut other), 2), "second array");
    assert_refused!(build(&mut |next, now| shift(next, now.view().reversed(0).unwrap(), 1.0), 2), "a view");
    assert_refused!(build(&mut |next, now| shift(next, now, 1.0), 33), "33 sweeps a pass", "1 to 32");
    assert_refused!(build(&mut |next, now| shift(next, now, 1.0), 0), "0 sweeps a pass");
    let mut alternating = |next: &mut Field<f64, 2>, now: &Field<f64, 2>| {
        by += 1.0;
        shift(next, now, by)
    };
    assert_refused!(build(&mut alternating, 2), "odd and even");
    assert_eq!(build(&mut alternating, 1)?.sweeps_per_pass(), 1);

    on_ranks(2, |communicator| {
        let (by, domain) = (communicator.rank() as f64, Domain::split([18, 9], communicator).unwrap());
        assert_refused!(
            level(&queue, domain.clone(), 1.0, |next, now, _| shift(next, now, by).with(deep(2))),
            "between ranks"
        );
        assert_refused!(
            level(&queue, domain.clone(), 1.0, |next, now, _| weigh(next, now, &other).with(deep(2))),
            "second field"
        );
        let material = |next: &mut Field<f64, 2>, now: &Field<f64, 2>| {
            if by == 0.0 { scale::<2>(next, now) } else { scale::<3>(next, now) }
        };
        assert_refused!(
            level(&queue, domain.clone(), 1.0, |next, now, _| material(next, now).with(deep(2))),
            "between ranks"
        );
        let thin = level(&queue, domain, 1.0, |next, now, _| shift(next, now, 1.0).with(deep(20))).unwrap();
        assert_eq!(thin.sweeps_per_pass(), 9);
    });
    Ok(())
}

on_every_backend!(
    radius_one_matches_a_plain_loop,
    greater_radii_match_a_plain_loop,
    volumes_match_a_plain_loop,
    a_rank_may_sweep_its_rim_and_the_rest_in_different_ways,
    tables_coefficients_and_other_reductions_work_in_a_pass,
    only_a_counted_sweep_can_fault_or_hang,
    a_source_may_change_between_runs_and_overflow_is_seen
);
