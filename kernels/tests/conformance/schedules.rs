//! A schedule changes how a launch is spread, and never which points it covers.

use crate::assert_refused;
use ndarray::Array3;
use oxsolve_kernels::vector::fill;
use oxsolve_kernels::{Field, Index, Launch, Near, Queue, Row, Schedule, Sum, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};

#[kernel]
fn visit(y: &mut usize, x: Near<usize, 3, 1>, at: Index<3>, total: &mut Sum<usize>) {
    *y += x[[-1, 0, 1]] + at[1];
    total.add(*y);
}

fn any_schedule_covers_each_point_once(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(25);
    let blocks =
        [Schedule::new().vector(8).workers(4), Schedule::new().vector(1024), Schedule::new().workers(2).vector(64)];
    for case in 0..36 {
        let shape = [random.usize(3..7), random.usize(3..30), random.usize(3..90)];
        let mut schedule = blocks[case % 3];
        if case % 2 == 0 {
            schedule = schedule.tile([random.usize(1..4), random.usize(1..40), random.usize(1..100)]);
        }
        if case % 4 < 2 {
            schedule = schedule.gangs(random.usize(1..9));
        }
        let (x, mut y, mut total) =
            (Array3::from_shape_simple_fn(shape, || random.usize(..99)), Array3::ones(shape), 0);
        queue.launch(shape.map(|length| 1..length - 1), visit(&mut y, &x, &mut total).with(schedule))?;
        let inside = |at: [usize; 3]| (0..3).all(|axis| (1..shape[axis] - 1).contains(&at[axis]));
        let expected = |(i, j, k)| if inside([i, j, k]) { 1 + x[[i - 1, j, k + 1]] + j } else { 1 };
        assert_eq!(y, Array3::from_shape_fn(shape, expected), "{schedule:?}");
        assert_eq!(
            total,
            y.sum() - (y.len() - shape.iter().map(|length| length - 2).product::<usize>()),
            "{schedule:?}"
        );
    }
    Ok(())
}

fn an_override_changes_the_launch(queue: &Queue) -> Outcome {
    let mut y = Field::zeros(queue, [200, 300], 0)?;
    let mut dispatch = |schedule| {
        let launch = Launch::new([200, 300], fill(&mut y, 1_u8).with(schedule))?;
        queue.run([launch.clone()])?;
        assert_eq!(y.to_vec()?, [1; 60_000]);
        y.write(&[0; 60_000])?;
        queue.dispatch(&launch)
    };
    let (automatic, seven) = (dispatch(Schedule::new())?, dispatch(Schedule::new().gangs(7))?);
    let (tiled, shaped) = (dispatch(Schedule::new().tile([10, 30]))?, dispatch(Schedule::new().workers(2).vector(32))?);
    if queue.device().backend != "deferred" {
        assert_eq!((seven.gangs, tiled.gangs, tiled.tile), (7, 200, [1, 10, 30]));
        assert!(automatic.gangs != 7 && automatic.tile != tiled.tile);
    }
    if let Some((block, usual)) = shaped.block.zip(automatic.block) {
        assert_eq!((usual.threads, block.threads, shaped.tile, shaped.gangs), (256, 64, [1, 2, 32], 1000));
    }
    Ok(())
}

fn unroll_limits_the_points_of_a_thread(queue: &Queue) -> Outcome {
    const LENGTH: usize = (1 << 18) + 3;
    let mut y = queue.zeros(LENGTH)?;
    let launch = Launch::new(LENGTH, fill(&mut y, 1_u8).with(Schedule::new().unroll(2)))?;
    queue.run([launch.clone()])?;
    assert!(y.to_vec()? == [1; LENGTH]);
    let dispatch = queue.dispatch(&launch)?;
    assert!(dispatch.block.is_none_or(|block| dispatch.tile == [1, 1, 2 * block.threads]), "{dispatch}");
    Ok(())
}

#[test]
fn impossible_schedules_are_refused_on_any_backend() {
    #[kernel]
    fn first(y: &mut u8, row: Row<u8>) {
        *y = row[0];
    }
    let (queue, new) = (Queue::serial(), Schedule::new);
    let launch = |schedule| queue.launch(4, fill(&mut [0; 4], 1).with(schedule));
    assert_refused!(launch(new().gangs(0)), "`fill`", "0 gangs");
    assert_refused!(launch(new().unroll(0)), "0 points", "power of two");
    assert_refused!(launch(new().vector(48)), "48 vector lanes", "power of two");
    assert_refused!(launch(new().workers(usize::MAX)), "workers", "1024");
    assert_refused!(launch(new().workers(64).vector(64)), "32 to 1024");
    assert_refused!(launch(new().workers(1).vector(1)), "32 to 1024");
    assert_refused!(launch(new().tile([0])), "at least 1");
    assert_refused!(launch(new().tile([2, 2])), "1-D");
    assert_refused!(queue.launch(1, first(&mut [0], &ndarray::array![[1]]).with(new().vector(64))), "up to 32");
    launch(new().tile([usize::MAX]).gangs(1 << 24)).unwrap();
}

on_every_backend!(
    any_schedule_covers_each_point_once,
    an_override_changes_the_launch,
    unroll_limits_the_points_of_a_thread
);
