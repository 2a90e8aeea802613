//! Patterns, closures, loops over arrays and assertions do in a kernel what they do in Rust.

use crate::{assert_refused, map};
use ndarray::Array3;
use oxsolve_kernels::{Field, Index, Near, Queue, Table, device, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::array::from_fn;

/// Compiles each body as kernel code and as ordinary Rust, and compares the two for `x` from -20 to 20.
macro_rules! as_in_rust {
    ($($test:ident($x:ident) -> $result:ty $body:block)*) => {$(
        #[allow(clippy::needless_late_init)]
        fn $test(queue: &Queue) -> Outcome {
            #[device]
            fn translated($x: i32) -> $result $body
            fn ordinary($x: i32) -> $result $body
            #[kernel]
            fn evaluate(result: &mut $result, x: &i32) {
                *result = translated(*x);
            }
            let inputs: Vec<_> = (-20..=20).collect();
            assert_eq!(map(queue, &inputs, |result, x| evaluate(result, x))?, inputs.into_iter().map(ordinary).collect::<Vec<_>>());
            Ok(())
        }
        on_every_backend!($test);
    )*};
}

as_in_rust! {
    matches_take_the_first_arm_that_fits(x) -> [i32; 5] {
        const SEVEN: i32 = 7;
        let size = match x {
            0 => 100,
            SEVEN | -3 => 200,
            small @ 1..=9 if small % 2 == 0 => small,
            ..0 => -1,
            other => 2 * other,
        };
        let pair = match (x % 3, x > 4) {
            (0, _) => 1,
            (rest, true) => 10 * rest,
            (_, false) => 3,
        };
        let parts = match [x % 2, x % 5, x] {
            [0, 0, whole] => whole,
            [1, ..] => 1,
            _ => 2,
        };
        let (mut late, chosen) = (0, if let 2..6 = x { 1 } else { 0 });
        let sign;
        if x < 0 {
            sign = -1;
        } else {
            sign = x.signum();
        }
        'search: {
            for divisor in 2..5 {
                match x % divisor {
                    0 if divisor == 3 => break 'search,
                    0 => continue,
                    1 => break,
                    _ => late += divisor,
                }
            }
            late += 50;
        }
        [size, pair, parts, chosen + 10 * sign, late]
    }

    closures_see_and_change_what_is_around_them(x) -> [[i32; 3]; 4] {
        let scaled = |by: i32| by * x;
        let mut calls = 0;
        let mut counted = |value: i32| {
            calls += 1;
            if value < 0 {
                return calls;
            }
            value + calls
        };
        let order = [counted(x), counted(-x), counted(scaled(2))];
        let mut running = 0;
        let totals = from_fn(|i| {
            running += order[i];
            running
        });
        let double = |value: &mut i32| *value *= 2;
        let mut doubled = order.map(scaled).map(i32::abs).map(|value| value - 1);
        double(&mut doubled[1]);
        [order, totals, doubled, [calls, running, 0]]
    }

    loops_run_over_arrays(x) -> [i32; 6] {
        const WEIGHTS: [i32; 4] = [3, -1, 4, 1];
        let (mut values, mut sum, mut dot, mut moment) = ([x, 2, x * x], 0, 0, 0);
        for weight in WEIGHTS {
            sum += weight * x;
        }
        for (a, &b) in values.iter().zip(&WEIGHTS) {
            dot += *a * b;
        }
        for value in &mut values {
            *value += sum;
        }
        // The loop has its own copy.
        for (place, value) in values.into_iter().enumerate() {
            values[2] = value;
            moment += place as i32 * value;
        }
        let [mut first, mut second, last] = values;
        std::mem::swap(&mut first, &mut second);
        [first, second, last, sum, dot, moment + WEIGHTS.len() as i32]
    }
}

fn neighbours_take_any_integer_and_an_index_compares(queue: &Queue) -> Outcome {
    #[kernel]
    fn spread(y: &mut i32, u: Near<i32, 1, 2>, at: Index, source: [usize; 1]) {
        let pair = |r: i8| u[[r]] + u[[-r]];
        *y = pair(1) + pair(2) + u[[1_usize]] + if at == source { 1000 } else { 0 };
    }
    let mut y = [0; 6];
    queue.launch(2..4, spread(&mut y, &[1, 2, 4, 8, 16, 32], [3]))?;
    assert_eq!(y, [0, 0, 35, 1070, 0, 0]);
    Ok(())
}

/// A GPU runs the short branches of a stencil under a predicate, and at these sizes gives a thread several points.
fn a_branch_that_is_not_taken_does_nothing(queue: &Queue) -> Outcome {
    #[kernel]
    fn upwind<const R: usize>(y: &mut i32, u: Near<i32, 3, R>, wind: &i8, rare: Table<i32>, other: Near<u8, 3, 1>) {
        let side = if *wind < 0 { 1 } else { -1 };
        *y += u[[0, 0, side * R as isize]] - u[[side, -side, 0]] + u[[-(R as isize), 0, 1]];
        if *wind == 3 {
            *y -= rare[u[[0, 0, 0]] as usize];
        } else if *wind > 3 {
            *y = if *wind == 4 { other[[1, 0, -1]] as i32 } else { u[[0, *wind as isize, 0]] };
        }
    }
    fn check<const R: usize>(queue: &Queue, shape: [usize; 3]) -> Outcome {
        let mut random = fastrand::Rng::with_seed(9);
        let mut wind = Array3::from_shape_fn(shape, |_| random.i8(-2..=4));
        let mut u = Array3::from_shape_fn(shape.map(|length| length + 2 * R), |_| random.i32(2..1000));
        wind.indexed_iter().filter(|(_, wind)| **wind == 3).for_each(|((z, y, x), _)| u[[z + R, y + R, x + R]] %= 2);
        let other = Array3::from_shape_fn(shape.map(|length| length + 2), |_| random.u8(..));
        let expected = Array3::from_shape_fn(shape, |(z, y, x)| {
            let at = |by: [isize; 3]| u[from_fn::<_, 3, _>(|axis| ([z, y, x][axis] + R).wrapping_add_signed(by[axis]))];
            let (side, r) = (if wind[[z, y, x]] < 0 { 1 } else { -1 }, R as isize);
            let sum = at([0, 0, side * r]) - at([side, -side, 0]) + at([-r, 0, 1]);
            match wind[[z, y, x]] {
                3 => sum - [10, 20][at([0; 3]) as usize],
                4 => other[[z + 2, y + 1, x]].into(),
                _ => sum,
            }
        });
        let (mut y, mut fields) =
            (Field::zeros(queue, shape, 0)?, (Field::zeros(queue, shape, R)?, Field::zeros(queue, shape, 1)?));
        fields.0.view_mut().with_halo().assign(&u)?;
        fields.1.view_mut().with_halo().assign(&other)?;
        queue.launch(shape, upwind::<R>(&mut y, &fields.0, &wind, &[10, 20], &fields.1))?;
        assert!(y.to_array()? == expected);
        wind[[1, 2, 3]] = 5;
        assert_refused!(queue.launch(shape, upwind::<R>(&mut y, &fields.0, &wind, &[10, 20], &fields.1)), "offset 5");
        Ok(())
    }
    check::<1>(queue, [35, 61, 124])?;
    // A GPU takes these rows in two bands.
    check::<1>(queue, [2, 2101, 40])?;
    // A real GPU has time for the size at which its threads march through the planes.
    check::<4>(queue, if queue.device().backend == "cuda" { [261, 250, 262] } else { [35, 61, 124] })
}

fn a_failed_assertion_is_a_fault_with_its_text_and_line(queue: &Queue) -> Outcome {
    #[device]
    fn checked(x: i32) -> i32 {
        assert_ne!(x, 2, "100% \"two\" $0$");
        match x {
            3 => unreachable!(),
            _ => x,
        }
    }
    #[kernel]
    fn check(y: &mut i32, x: &i32) {
        assert!(*x != 1);
        *y = checked(*x);
        if *y == 9 {
            println!("kernel code prints {y}, {:?} and {}: 100%", 0.5 * *y as f32, *y > 0);
        }
    }
    let run = |x| map(queue, &[0, x, 0], |y, x| check(y, x));
    assert_refused!(run(1), "`check`", "`assert!(*x != 1)` is false", "forms.rs:");
    assert_refused!(run(2), "100% \"two\" $0$");
    assert_refused!(run(3), "unreachable!");
    assert_eq!(run(9)?, [0, 9, 0]);
    Ok(())
}

/// A GPU checks these indices once, ahead of the loop.
fn indices_that_follow_a_loop_are_still_checked(queue: &Queue) -> Outcome {
    #[kernel]
    fn walk(sum: &mut u64, table: Table<u64>, first: usize, step: usize, count: usize) {
        *sum = 0;
        for k in 0..count {
            *sum += table[first + step * k];
        }
    }
    let (table, mut random) = (queue.upload(&from_fn::<u64, 12, _>(|k| 1 << k))?, fastrand::Rng::with_seed(4));
    for _ in 0..150 {
        let huge = [0, 0, 0, 1 << 63, 1 << 62, 1 << 32][random.usize(..6)];
        let (first, step, count) =
            (random.usize(..14), (random.isize(-3..4) as usize).wrapping_add(huge), random.usize(..7));
        let mut indices = (0..count).map(|k| first.wrapping_add(step.wrapping_mul(k)));
        let (mut sum, expected) = ([0], indices.clone().map(|index| 1 << index.min(12)).sum::<u64>());
        let outcome = queue.launch(1, walk(&mut sum, &table, first, step, count));
        match indices.find(|&index| index >= 12) {
            Some(index) => assert_refused!(outcome, &format!("the index {index} on a length of 12")),
            None => assert_eq!(outcome.map(|()| sum)?, [expected]),
        }
    }
    Ok(())
}

on_every_backend!(
    neighbours_take_any_integer_and_an_index_compares,
    a_branch_that_is_not_taken_does_nothing,
    a_failed_assertion_is_a_fault_with_its_text_and_line,
    indices_that_follow_a_loop_are_still_checked
);
