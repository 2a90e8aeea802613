//! A launch visits each point of its region once, and no other.

use ndarray::{Array3, s};
use oxsolve_kernels::vector::{fill, sum};
use oxsolve_kernels::{Constant, Field, Index, Launch, Near, Queue, Region, Scalar, Sum, Table, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};

/// Shapes large enough to be unrolled on a GPU and tiled on the host, with ragged ends on every axis.
const LARGE: [[usize; 3]; 7] =
    [[1, 1, 270_001], [1, 523, 515], [67, 65, 63], [90_001, 3, 1], [2, 3, 50_021], [3, 30_011, 3], [19, 2, 9001]];

fn regions(seed: u64) -> impl Iterator<Item = ([usize; 3], Region<3>)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let small: Vec<_> = (0..25).map(|_| [(); 3].map(|()| random.usize(..40))).collect();
    // The large ones start both aligned and not.
    LARGE.into_iter().chain(LARGE).chain(small).enumerate().map(move |(number, shape)| {
        let start = [(); 3].map(|()| if number < LARGE.len() { 0 } else { random.usize(..2) });
        (shape.map(|length| length + 1), Region::new(start, shape))
    })
}

fn contains(region: Region<3>, point: [usize; 3]) -> bool {
    (0..3).all(|axis| (region.start()[axis]..region.end()[axis]).contains(&point[axis]))
}

fn each_point_gets_its_global_index(queue: &Queue) -> Outcome {
    #[kernel]
    fn stamp(place: &mut u64, at: Index<3>) {
        *place += ((at[0] << 40) + (at[1] << 20) + at[2]) as u64;
    }
    for (shape, region) in regions(9) {
        let mut field = Field::zeros(queue, shape, 1)?;
        queue.launch(region.with_origin([5, 6, 7]), stamp(&mut field))?;
        let expected = Array3::from_shape_fn(shape, |(i, j, k)| {
            u64::from(contains(region, [i, j, k])) * (((i + 5) << 40) + ((j + 6) << 20) + k + 7) as u64
        });
        assert!(field.to_array()? == expected, "{region:?}");
    }
    Ok(())
}

fn arrays_of_unlike_layouts_stay_in_step(queue: &Queue) -> Outcome {
    #[kernel]
    fn keep_odd(kept: &mut f32, x: &u16, count: &mut Sum<usize>) {
        count.add(1);
        if *x % 2 == 1 {
            *kept += *x as f32;
        }
    }
    let mut random = fastrand::Rng::with_seed(10);
    for (shape, region) in regions(11) {
        let x = Array3::from_shape_simple_fn(shape, || random.u16(..));
        let (mut kept, mut count) = (Field::zeros(queue, shape, random.usize(..2))?, queue.scalar(0)?);
        queue.launch(shape, fill(&mut kept, 0.5))?;
        queue.launch(region, keep_odd(&mut kept, &Field::from_array(queue, &x, random.usize(..2))?, &mut count))?;
        let expected = Array3::from_shape_fn(shape, |(i, j, k)| {
            0.5 + f32::from(x[[i, j, k]] * (x[[i, j, k]] % 2) * u16::from(contains(region, [i, j, k])))
        });
        assert!(kept.to_array()? == expected, "{region:?}");
        assert_eq!(count.read()?, region.len());
    }
    Ok(())
}

/// Every neighbour has its own weight, so a wrong one cannot hide.
#[kernel]
fn weigh(out: &mut i32, x: Near<i32, 3, 1>) {
    for i in -1..=1 {
        for j in -1..=1 {
            for k in -1..=1 {
                *out += x[[i, j, k]] * (9 * i + 3 * j + k + 14) as i32;
            }
        }
    }
}

fn weighed(padded: ndarray::ArrayView3<i32>, (i, j, k): (usize, usize, usize)) -> i32 {
    padded.slice(s![i..i + 3, j..j + 3, k..k + 3]).iter().zip(1..).map(|(x, weight)| x * weight).sum()
}

fn neighbours_reach_edges_and_corners(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(12);
    for (shape, region) in regions(13) {
        let padded = Array3::from_shape_simple_fn(shape.map(|length| length + 2), || random.i32(..1000) % 1000);
        let (mut x, mut out) = (Field::zeros(queue, shape, 1)?, Field::zeros(queue, shape, 1)?);
        x.view_mut().with_halo().assign(&padded)?;
        queue.launch(region, weigh(&mut out, &x))?;
        let expected =
            Array3::from_shape_fn(shape, |at| if contains(region, at.into()) { weighed(padded.view(), at) } else { 0 });
        assert!(out.to_array()? == expected, "{region:?}");
    }
    Ok(())
}

fn neighbours_follow_a_strided_view(queue: &Queue) -> Outcome {
    let array = Array3::from_shape_fn([9, 10, 21], |(i, j, k)| (i * i + 7 * j * k + k) as i32);
    let coarse = array.slice(s![..;2, ..;-1, ..;3]);
    let (x, mut out) = (Field::from_array(queue, &array, 0)?, Field::zeros(queue, [5, 10, 7], 0)?);
    queue.launch([1..4, 1..9, 1..6], weigh(&mut out, x.view().step_by([2, 1, 3])?.reversed(1)?))?;
    assert_eq!(
        out.view().slice([1..4, 1..9, 1..6])?.to_array()?,
        Array3::from_shape_fn([3, 8, 5], |at| weighed(coarse, at))
    );
    Ok(())
}

fn gathers_multiply_a_sparse_matrix(queue: &Queue) -> Outcome {
    #[kernel]
    fn multiply(y: &mut f64, at: Index, starts: Table<u32>, columns: Table<u32>, x: Table<f64>) {
        for entry in starts[at[0]]..starts[at[0] + 1] {
            *y += x[columns[entry as usize] as usize];
        }
    }
    // Row i holds a one in each column from i - i % 10 up to but not including i.
    let rows = 3000_u32;
    let columns: Vec<u32> = (0..rows).flat_map(|i| i - i % 10..i).collect();
    let starts: Vec<u32> = (0..=rows).map(|i| (0..i).map(|row| row % 10).sum()).collect();
    let x: Vec<f64> = (0..rows).map(f64::from).collect();
    let mut y = queue.zeros(x.len())?;
    queue.launch(x.len(), multiply(&mut y, &queue.upload(&starts)?, &queue.upload(&columns)?, &queue.upload(&x)?))?;
    let expected: Vec<f64> = (0..rows).map(|i| f64::from((i - i % 10..i).sum::<u32>())).collect();
    assert_eq!(y.to_vec()?, expected);
    Ok(())
}

fn a_graph_keeps_order_and_its_memory(queue: &Queue) -> Outcome {
    #[kernel]
    fn shift(x: &mut u64, by: &Scalar<u64>) {
        *x = (*x + *by) % 1000;
    }
    #[kernel]
    fn mix(state: &mut u64, total: u64) {
        *state = (*state * 31 + total) % 1009;
    }
    let (length, mut state) = (3000, queue.scalar(1)?);
    let graph = {
        let (mut x, mut total, mut other) = (queue.zeros(length)?, queue.scalar(0)?, queue.scalar(0)?);
        // Small launches that the next large one needs, that it does not need, and that follow each other.
        queue.record([
            Launch::new(length, shift(&mut x, &state))?,
            Launch::new(length, sum(&x, &mut total))?,
            Launch::new(7, sum(&x, &mut other))?,
            Launch::new(1, mix(&mut state, &total))?,
            Launch::new(1, mix(&mut state, &other))?,
            Launch::new(length, shift(&mut x, &state))?,
            Launch::new(1, mix(&mut state, 5))?,
        ])?
    };
    let (mut x, mut expected) = (0, 1);
    for _ in 0..5 {
        assert_eq!(state.read()?, expected);
        graph.replay()?;
        x = (x + expected) % 1000;
        expected = ((expected * 31 + x * length as u64) % 1009 * 31 + x * 7) % 1009;
        x = (x + expected) % 1000;
        expected = (expected * 31 + 5) % 1009;
    }
    Ok(())
}

fn a_flag_skips_a_launch_and_its_reduction(queue: &Queue) -> Outcome {
    let (mut x, mut total, mut skip) = (queue.zeros(1000)?, queue.scalar(-1)?, queue.scalar(true)?);
    let launches = [Launch::new(1000, fill(&mut x, 2))?, Launch::new(1000, sum(&x, &mut total))?];
    let graph = queue.record(launches.map(|launch| launch.unless(&skip).unwrap()))?;
    graph.replay()?;
    assert_eq!((x.to_vec()?[999], total.read()?), (0, -1));
    skip.write(false)?;
    graph.replay()?;
    assert_eq!((x.to_vec()?[999], total.read()?), (2, 2000));
    Ok(())
}

fn threads_may_share_a_queue(queue: &Queue) -> Outcome {
    let work = |value: u64| -> oxsolve_kernels::Result<()> {
        let (mut x, mut total) = (queue.zeros(40_000)?, queue.scalar(0)?);
        for round in 0..20 {
            queue.launch(x.len(), fill(&mut x, value + round))?;
            queue.launch(x.len(), sum(&x, &mut total))?;
            assert_eq!(total.read()?, 40_000 * (value + round));
        }
        Ok(())
    };
    // A rayon thread that waits may take up another task, which must not deadlock on the queue.
    use rayon::prelude::*;
    Ok((0..8_u64).into_par_iter().try_for_each(work)?)
}

fn each_value_of_a_constant_gets_its_own_kernel(queue: &Queue) -> Outcome {
    #[kernel]
    fn affine(x: &mut f64, terms: [f64; 2], negates: bool) {
        *x = terms[0] * *x + if negates { -terms[1] } else { terms[1] };
    }
    let mut x = queue.upload(&[1.0, 2.0])?;
    queue.launch(2, affine(&mut x, Constant([2.0, 1.0]), Constant(false)))?;
    queue.launch(2, affine(&mut x, Constant([2.0, 1.0]), Constant(true)))?;
    queue.launch(2, affine(&mut x, Constant([10.0, 0.5]), Constant(true)))?;
    queue.launch(2, affine(&mut x, [1.0, 0.25], false))?;
    assert_eq!(x.to_vec()?, [49.75, 89.75]);
    Ok(())
}

on_every_backend!(
    each_value_of_a_constant_gets_its_own_kernel,
    each_point_gets_its_global_index,
    arrays_of_unlike_layouts_stay_in_step,
    neighbours_reach_edges_and_corners,
    neighbours_follow_a_strided_view,
    gathers_multiply_a_sparse_matrix,
    a_graph_keeps_order_and_its_memory,
    a_flag_skips_a_launch_and_its_reduction,
    threads_may_share_a_queue,
);

#[test]
fn a_borrowed_rayon_pool_gives_the_same_bits_even_while_it_is_busy() -> Outcome {
    use oxsolve_kernels::vector;
    let values: Vec<f64> = (1..300_000).map(|n| 1.0 / f64::from(n)).collect();
    let total = |queue: Queue| -> oxsolve_kernels::Result<_> {
        let (x, mut total) = (queue.upload(&values)?, 0.0);
        (0..100).try_for_each(|_| queue.launch(x.len(), vector::sum(&x, &mut total)))?;
        Ok((total, queue.device().threads))
    };
    let (expected, pool) = (total(Queue::serial())?.0, rayon::ThreadPoolBuilder::new().num_threads(3).build()?);
    assert_eq!(pool.install(|| total(Queue::rayon()?))?, (expected, 3));
    for found in pool.broadcast(|_| total(Queue::rayon()?)) {
        assert_eq!(found?, (expected, 3));
    }
    assert_eq!(total(Queue::rayon()?)?.0, expected);
    Ok(())
}
