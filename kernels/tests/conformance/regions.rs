//! Data regions and launches on host arrays: their results, and every byte that they move.

use crate::{assert_refused, moving};
use ndarray::{Array, Array2, Array3, ShapeBuilder, array, s};
use oxsolve_kernels::vector::{copy, fill, sum};
use oxsolve_kernels::{Data, DataMut, Launch, Near, Queue, Region, Result, Table, kernel};
use oxsolve_testkit::{Deferred, Outcome, on_every_backend};
use std::panic::{AssertUnwindSafe, catch_unwind};

#[kernel]
fn add(y: &mut i64, x: &i64) {
    *y += *x;
}

fn each_clause_moves_exactly_its_bytes(queue: &Queue) -> Outcome {
    let (x, mut both, mut out, mut scratch) = (vec![1; 3], vec![10; 5], vec![99; 7], vec![55; 11]);
    moving(queue, [24, 0], || queue.data("in", |data| data.copy_in("x", &x).map(drop)))?;
    moving(queue, [40, 40], || queue.data("both", |data| data.copy("both", &mut both).map(drop)))?;
    moving(queue, [0, 56], || queue.data("out", |data| data.copy_out("out", &mut out).map(drop)))?;
    moving(queue, [0, 0], || queue.data("neither", |data| data.create("scratch", &mut scratch).map(drop)))?;

    out.fill(99);
    moving(queue, [24 + 40, 40 + 56], || {
        queue.data("all", |data| {
            let (x, mut both) = (data.copy_in("x", &x)?, data.copy("both", &mut both)?);
            let (mut out, mut scratch) = (data.copy_out("out", &mut out)?, data.create("scratch", &mut scratch)?);
            moving(queue, [0, 0], || {
                queue.launch(3, add(&mut scratch, &x))?;
                queue.launch(5, add(&mut both, &scratch))?;
                queue.launch(2..4, add(&mut out, &both))
            })
        })
    })?;
    assert_eq!((both, out, scratch), (vec![11, 11, 11, 10, 10], vec![0, 0, 11, 10, 0, 0, 0], vec![55; 11]));
    Ok(())
}

/// Works alone, and inside any region.
fn add_twice(queue: &Queue, y: impl DataMut<i64, 1>, x: impl Data<i64, 1>) -> Result<()> {
    queue.data("add twice", |data| {
        let (mut y, x) = (data.copy("y", y)?, data.copy_in("x", x)?);
        (0..2).try_for_each(|_| queue.launch(y.len(), add(&mut y, &x)))
    })
}

fn present_data_is_reused_across_calls(queue: &Queue) -> Outcome {
    let (mut y, x, field) = ([0; 4], [1; 4], queue.upload(&[100; 4])?);
    moving(queue, [64, 32], || add_twice(queue, &mut y, &x))?;
    moving(queue, [32 + 32, 32], || {
        queue.data("outer", |data| {
            let mut y = data.copy("y", &mut y)?;
            moving(queue, [32, 0], || add_twice(queue, &mut y, &x))?;
            moving(queue, [0, 0], || add_twice(queue, y.view_mut().slice(1..3)?, &field))?;
            moving(queue, [0, 0], || {
                queue.data("inner", |data| {
                    data.present("field", &field)?;
                    // Neither zeroes present data.
                    data.copy_out("y", &mut y).map(drop)
                })?;
                queue.data("inner", |data| data.create("y", &mut y).map(drop))?;
                queue.data("inner", |data| queue.launch(1, fill(&mut data.present_mut("y", &mut y)?, -1)))
            })
        })
    })?;
    assert_eq!(y, [-1, 204, 204, 4]);
    Ok(())
}

fn any_sub_array_moves_only_its_own_points(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(21);
    for case in 0..40 {
        let shape = [random.usize(1..6), random.usize(1..7), random.usize(1..40)];
        let mut y = Array3::from_shape_simple_fn(shape.set_f(case % 3 == 0), || random.i64(-99..99));
        let x = Array3::from_shape_simple_fn(shape, || random.i64(-99..99));
        let [a, b, c] = shape.map(|length| (random.usize(..length), [1, 1, 2, -1, -3][random.usize(..5)]));
        let part = s![a.0..;a.1, b.0..;b.1, c.0..;c.1];
        let mut expected = y.clone();
        expected.slice_mut(part).scaled_add(2, &x.slice(part));

        let (extent, bytes) = (Data::shape(&x.slice(part)), 8 * x.slice(part).len());
        moving(queue, [2 * bytes, bytes], || queue.launch(extent, add(y.slice_mut(part), x.slice(part))))?;
        moving(queue, [2 * bytes, bytes], || {
            queue.data("part", |data| {
                queue.launch(extent, add(&mut data.copy("y", y.slice_mut(part))?, &data.copy_in("x", x.slice(part))?))
            })
        })?;
        assert_eq!(y, expected, "{shape:?} {part:?}");
    }
    Ok(())
}

fn updates_move_only_their_section(queue: &Queue) -> Outcome {
    let mut grid = Array::from_shape_fn((4, 6), |(i, j)| (10 * i + j) as i64);
    let mut expected = grid.clone();
    grid.invert_axis(ndarray::Axis(1));
    expected.invert_axis(ndarray::Axis(1));
    let (ones, mut scratch) = (Array2::ones((4, 6)), [5_i64; 4]);
    queue.data("updates", |data| {
        let mut grid = data.copy("grid", &mut grid)?;
        queue.launch([4, 6], add(&mut grid, &data.copy_in("ones", &ones)?))?;
        expected += 1;
        assert_eq!(*moving(queue, [0, 48], || grid.update_host([2..3, 0..6]))?, expected.slice(s![2..3, ..]));
        let sparse = Region::from([1..4, 1..6]).step_by([2, 2]);
        assert_eq!(*moving(queue, [0, 48], || grid.update_host(sparse))?, expected.slice(s![1..;2, 1..;2]));
        assert!(grid.update_host([0..0, 0..6])?.is_empty());

        let values = array![[-1, -2, -3], [-4, -5, -6]];
        moving(queue, [48, 0], || grid.update_device(sparse, &values))?;
        expected.slice_mut(s![1..;2, 1..;2]).assign(&values);
        moving(queue, [32, 32], || grid.on_host([0..4, 5..6], |mut column| column *= 100))?;
        expected.column_mut(5).mapv_inplace(|x| 100 * x);
        // An inner region's handle, on part of the array, has no host array of its own.
        queue.data("inner", |data| {
            let mut row = data.copy("row", grid.view_mut().slice([3..4, 0..6])?)?;
            assert_eq!(*moving(queue, [0, 16], || row.update_host([0..1, 4..6]))?, expected.slice(s![3.., 4..]));
            moving(queue, [8, 8], || row.on_host([0..1, 0..1], |mut first| first.fill(7)))
        })?;
        expected[[3, 0]] = 7;

        let mut scratch = data.create("scratch", &mut scratch)?;
        let one = queue.upload(&[1])?;
        moving(queue, [0, 0], || scratch.update_device(0..1, &one))?;
        scratch.on_host(0..1, |mut first| first += 2)?;
        moving(queue, [0, 16], || scratch.update_host(0..2).map(drop))
    })?;
    assert_eq!((grid, scratch), (expected, [3, 0, 5, 5]));
    Ok(())
}

fn entered_data_lasts_until_it_exits(queue: &Queue) -> Outcome {
    let mut y = moving(queue, [24, 0], || queue.enter("y", vec![1, 2, 3]))?;
    let mut z = moving(queue, [0, 0], || queue.enter_zeroed("z", vec![9; 3]))?;
    moving(queue, [0, 0], || add_twice(queue, &mut z, &y).and_then(|()| add_twice(queue, &mut y, &z)))?;
    assert_eq!(moving(queue, [0, 8], || z.update_host(2..3))?[0], 6);
    let kept = Launch::new(3, fill(&mut z, 0))?;
    moving(queue, [0, 0], || queue.numbered(1)?.launch(3, fill(&mut z, 0)).map(|()| drop(z)))?;
    assert_refused!(queue.run([kept]), "`z`", "left its data region");
    assert_eq!(
        moving(queue, [16, 0], || queue.enter("unchanged", vec![1_i64; 2]).map(|entered| entered.discard()))?,
        array![1, 1]
    );
    assert_eq!(moving(queue, [0, 24], || y.exit())?, array![5, 10, 15]);
    Ok(())
}

fn small_work_stays_on_the_host(queue: &Queue) -> Outcome {
    let mut y = [0; 4];
    moving(queue, [0, 0], || add_twice(&queue.only_if(false)?, &mut y, &[1; 4]))?;
    moving(queue, [64, 32], || add_twice(&queue.only_if(true)?, &mut y, &[1; 4]))?;
    assert_eq!(y, [4; 4]);
    assert_refused!(add_twice(&queue.only_if(false)?, &mut y, &queue.zeros(4)?), "`x`", "another device");
    Ok(())
}

fn a_signature_implies_its_copies(queue: &Queue) -> Outcome {
    #[kernel]
    fn blur(y: &mut i64, x: Near<i64, 2, 1>, weights: Table<i64>) {
        *y = weights[0] * x[[-1, -1]] + weights[1] * x[[1, 0]];
    }
    #[kernel]
    fn clip(y: &mut i64, x: &i64) {
        if *x > 0 {
            *y = *x;
        }
    }
    let (x, mut y) = (Array::from_shape_fn((6, 9), |(i, j)| (10 * i + j) as i64), Array2::from_elem((6, 9), -1));
    moving(queue, [8 * (4 * 5 + 3), 8 * 2 * 3], || queue.launch([1..3, 4..7], blur(&mut y, &x, &[100, 1, 0])))?;
    let inside = |i, j| (1..3).contains(&i) && (4..7).contains(&j);
    assert_eq!(
        y,
        Array::from_shape_fn((6, 9), |(i, j)| if inside(i, j) { 100 * x[[i - 1, j - 1]] + x[[i + 1, j]] } else { -1 })
    );
    assert_refused!(queue.launch([6, 9], blur(&mut y, &x, &[1, 1])), "`x`", "halo is 0");

    let (mut kept, mut total, mut scalar) = ([5; 3], 99, queue.scalar(0)?);
    moving(queue, [48, 24], || queue.launch(3, clip(&mut kept, &[1, -1, 2])))?;
    moving(queue, [24, 8], || queue.launch(3, sum(&kept, &mut total)))?;
    moving(queue, [16, 0], || queue.launch(2, sum(&kept, &mut scalar)))?;
    assert_eq!((kept, total, scalar.read()?), ([1, 5, 2], 8, 6));
    moving(queue, [0, 0], || queue.launch(0, copy(&mut kept, &[0_i64; 0][..])))?;
    Ok(())
}

fn mistakes_name_the_array(queue: &Queue) -> Outcome {
    let (mut y, elsewhere) = (vec![0_i64; 4], Queue::serial().zeros::<i64>(4)?);
    assert_refused!(queue.data("", |data| data.present("heat", &y).map(drop)), "`heat`", "not present");
    assert_refused!(queue.data("", |data| data.copy_in("far", &elsewhere).map(drop)), "`far`", "another device");
    let escaped = queue.data("", |data| {
        let mut y = data.copy("heat", &mut y)?;
        assert_refused!(y.update_host(2..5), "`heat`", "[4]", "[5]");
        assert_refused!(y.update_host(Region::from(4).step_by([0])), "`heat`", "zero");
        assert_refused!(y.update_device(0..2, &[1]), "`heat`", "[1]", "[2]");

        let graph = queue.record([Launch::new(4, fill(&mut y, 1))?])?;
        let seen = y.update_host(0..1)?;
        assert_refused!(graph.replay(), "`heat`", "in use on the host");
        assert_eq!(seen[0], 0);
        drop(seen);
        graph.replay().map(|()| graph)
    })?;
    assert_refused!(escaped.replay(), "`heat`", "left its data region");
    assert_eq!(y, [1; 4]);
    assert_refused!(queue.data("", |_| Ok(Err::<(), _>(std::io::Error::other("disk full"))?)), "disk full");
    Ok(())
}

fn a_fault_or_panic_ends_the_region_with_nothing_running(queue: &Queue) -> Outcome {
    #[kernel]
    fn invert(y: &mut i64) {
        *y = 1 / *y;
    }
    let (side, mut y) = (queue.numbered(2)?, vec![0; 1000]);
    assert_refused!(queue.data("", |data| side.launch(1000, invert(&mut data.copy("y", &mut y)?))), "by zero");
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        queue.data("", |data| -> Result<()> {
            let mut y = data.copy("y", &mut y)?;
            (0..50).try_for_each(|_| side.launch(1000, fill(&mut y, 1)))?;
            std::mem::forget(y);
            std::panic::resume_unwind(Box::new(()))
        })
    }));
    assert!(unwound.is_err() && side.is_idle()?);
    Ok(())
}

#[test]
fn the_device_sees_the_bytes_that_are_counted() -> Outcome {
    let device = Deferred::new(1 << 20);
    let queue = Queue::new(device.clone());
    each_clause_moves_exactly_its_bytes(&queue)?;
    any_sub_array_moves_only_its_own_points(&queue)?;
    updates_move_only_their_section(&queue)?;
    let (tally, counted) = (device.tally(), queue.transfers());
    assert_eq!((tally.uploaded, tally.downloaded, tally.pending), (counted.to_device_bytes, counted.to_host_bytes, 0));
    assert_eq!(queue.available_memory()?, 1 << 20);
    let refused = queue.enter("huge", vec![7_u8; 2 << 20]).unwrap_err();
    assert!(refused.to_string().contains("`huge` cannot be mapped: 2.1 MB") && refused.data.iter().all(|&x| x == 7));
    Ok(())
}

#[test]
fn on_the_host_a_region_uses_the_array_itself() -> Outcome {
    let (queue, mut y) = (Queue::cpu(Some(2))?, vec![0.0; 9]);
    let address = y.as_ptr();
    let seen = queue.data("", |data| Ok(data.copy("y", &mut y)?.update_host(9)?.as_ptr()))?;
    assert_eq!(seen, address);
    Ok(())
}

on_every_backend!(
    each_clause_moves_exactly_its_bytes,
    present_data_is_reused_across_calls,
    any_sub_array_moves_only_its_own_points,
    updates_move_only_their_section,
    entered_data_lasts_until_it_exits,
    small_work_stays_on_the_host,
    a_signature_implies_its_copies,
    mistakes_name_the_array,
    a_fault_or_panic_ends_the_region_with_nothing_running,
);
