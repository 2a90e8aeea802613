//! A pipeline gives what one launch would, whatever its chunks, queues and devices.

use crate::{assert_refused, moving};
use ndarray::{Array2, s};
use oxsolve_kernels::vector::{copy, sum};
use oxsolve_kernels::{ArgMax, Atomic, Index, Located, Near, Pipeline, Queue, Row, Sum, Table, kernel};
use oxsolve_testkit::{Deferred, Outcome, on_every_backend};

#[kernel]
fn triple(y: &mut u32, x: &u32) {
    *y = 3 * *x;
}

#[kernel]
fn survey(y: &mut u32, at: Index, table: Table<u32>, total: &mut Sum<u64>, best: &mut ArgMax<u32>) {
    *y += table[at[0] % table.len()];
    total.add(*y as u64);
    best.add(*y, at[0]);
}

#[kernel]
fn count(x: &u32, counts: &mut Atomic<u32>) {
    counts.add(*x as usize % 2, 1);
}

fn any_chunks_and_queues_move_each_byte_once(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(23);
    for case in 0..25 {
        let (n, chunk) = (random.usize(..3000) * usize::from(case > 0), random.usize(1..1200).max(40));
        let (mut x, mut y) = (queue.pinned(n)?, vec![9; n]);
        x.fill_with(|| random.u32(..1000));
        let pipeline = Pipeline::new(queue).queues(random.usize(1..6)).chunk(chunk);
        let mut pipeline = if case % 5 == 4 { pipeline.blocking() } else { pipeline };

        moving(queue, [0, 0], || pipeline.prepare(n, triple(&mut y, &x)))?;
        let streamed = moving(queue, [4 * n, 4 * n], || pipeline.run(n, triple(&mut y, &x)))?;
        assert_eq!((streamed.chunks, streamed.chunk), (n.div_ceil(chunk), chunk.min(n)));
        assert!(y.iter().zip(x.iter()).all(|(&y, &x)| y == 3 * x), "{n} in chunks of {chunk}");

        let (table, mut total, mut best) = ([5, 0, 2], 1, queue.scalar(Located::default())?);
        let bytes = [4 * n + 12 + 16, 4 * n + streamed.chunks * (8 + 16)];
        moving(queue, bytes, || pipeline.run(n, survey(&mut y, &table, &mut total, &mut best)))?;
        assert!((0..n).all(|i| y[i] == 3 * x[i] + table[i % 3]));
        assert_eq!(total, y.iter().copied().map(u64::from).sum::<u64>());
        assert_eq!(best.read()?.index, (0..n).rev().max_by_key(|&i| y[i]).unwrap_or(usize::MAX));
    }
    Ok(())
}

fn stencils_rows_atomics_and_resident_arrays_are_streamed(queue: &Queue) -> Outcome {
    #[kernel]
    fn diagonal(y: &mut u32, x: Near<u32, 2, 1>, resident: &u32) {
        *y = x[[-1, -1]] + 2 * x[[1, 1]] + *resident;
    }
    #[kernel]
    fn row_totals(y: &mut u32, row: Row<u32>) {
        *y = row.sum(|j| row[j]);
    }
    let x = Array2::from_shape_fn((13, 17), |(i, j)| (i * i + 100 * j) as u32);
    let resident = oxsolve_kernels::Field::from_array(queue, &x, 0)?;
    for chunk in [4, 15, 50, 1000] {
        let (mut pipeline, mut y) = (Pipeline::new(queue).chunk(chunk), Array2::zeros((13, 17)));
        pipeline.run([1..12, 1..16], diagonal(&mut y, &x, &resident))?;
        let expected = &x.slice(s![..11, ..15]) + 2 * &x.slice(s![2.., 2..]) + x.slice(s![1..12, 1..16]);
        assert_eq!((y.slice(s![1..12, 1..16]), y.sum()), (expected.view(), expected.sum()));

        let (mut totals, mut counts) = ([0; 13], [1000, 0]);
        moving(queue, [4 * 11 * 17, 4 * 11], || pipeline.run(2..13, row_totals(&mut totals, &x)))?;
        assert!((2..13).all(|i| totals[i] == x.row(i).sum()));
        moving(queue, [4 * x.len() + 8, 8], || pipeline.run([13, 17], count(&x, &mut counts)))?;
        assert_eq!(counts, [1000 + 7 * 17, 6 * 17]);
    }
    Ok(())
}

fn a_fault_in_a_chunk_is_reported(queue: &Queue) -> Outcome {
    #[kernel]
    fn invert(y: &mut u32) {
        *y = 1 / *y;
    }
    let mut y = vec![1; 1000];
    y[777] = 0;
    assert_refused!(Pipeline::new(queue).chunk(100).run(1000, invert(&mut y)), "`invert`", "by zero");
    Ok(queue.wait_all()?)
}

#[test]
fn a_fault_leaves_no_value_of_another_type() -> Outcome {
    #[kernel]
    fn divides(y: &mut bool, x: &u8) {
        *y = 1 / *x == 1;
    }
    let (mut pipeline, mut flags) = (Pipeline::new(&Queue::new(Deferred::new(1000))).chunk(2), [false; 8]);
    pipeline.run(8, copy(&mut [0_u8; 8], &[77; 8]))?;
    assert_refused!(pipeline.run(8, divides(&mut flags, &[0; 8])), "by zero");
    // SAFETY: any `bool` is a byte.
    assert_eq!(unsafe { flags.as_ptr().cast::<[u8; 8]>().read_volatile() }, [0; 8]);
    Ok(())
}

#[test]
fn arrays_larger_than_two_devices_are_shared_between_them() -> Outcome {
    const N: usize = 300_001;
    let devices = [Deferred::new(100_000), Deferred::new(100_000)];
    let mut pipeline = Pipeline::across(&devices.clone().map(Queue::new));
    let (x, mut y, mut total, mut best): (Vec<u32>, _, _, _) =
        ((0..N as u32).collect(), vec![0; N], 0, Located::default());
    let streamed = pipeline.run(N, triple(&mut y, &x))?;
    assert!(y.iter().zip(&x).all(|(&y, &x)| y == 3 * x));
    let first = 4 * streamed.chunks.div_ceil(2) * streamed.chunk;
    for (device, bytes) in devices.iter().zip([first, 4 * N - first]) {
        let tally = device.tally();
        assert_eq!((tally.uploaded as usize, tally.downloaded as usize, tally.pending), (bytes, bytes, 0));
        assert!(bytes > tally.peak);
    }

    pipeline.run(N, survey(&mut y, &[1], &mut total, &mut best))?;
    assert_eq!((total as usize, best.index), (3 * N * (N - 1) / 2 + N, N - 1));
    assert_refused!(pipeline.run(N, count(&x, &mut [0; 2])), "`counts`", "one device");
    assert_refused!(pipeline.run(9, triple(&mut y, &Queue::serial().zeros(9)?)), "`x`", "another device");
    assert_refused!(pipeline.chunk(N).run(N, triple(&mut y, &x)), "100.0 kB available");
    Ok(())
}

#[test]
fn a_sum_depends_on_the_chunks_alone() -> Outcome {
    let mut random = fastrand::Rng::with_seed(24);
    let x: Vec<f32> = (0..10_000).map(|_| random.f32() * 10_f32.powi(random.i32(-3..4))).collect();
    let total = |devices: usize, queues| {
        let (devices, mut total): (Vec<_>, _) =
            ((0..devices).map(|_| Queue::new(Deferred::new(1 << 20))).collect(), 0.0);
        Pipeline::across(&devices).queues(queues).chunk(777).run(x.len(), sum(&x, &mut total)).map(|_| total.to_bits())
    };
    assert_eq!([total(2, 3)?, total(20, 1)?], [total(1, 1)?; 2]);
    assert_refused!(total(0, 1), "no device");
    assert_refused!(total(1, 32), "1 to 31");
    assert_refused!(Pipeline::new(&Queue::serial()).chunk(0).run(1, sum(&x, &mut 0.0)), "0 points");
    Ok(())
}

on_every_backend!(
    any_chunks_and_queues_move_each_byte_once,
    stencils_rows_atomics_and_resident_arrays_are_streamed,
    a_fault_in_a_chunk_is_reported,
);
