//! Mistakes that only show at run time become errors that name the kernel.

use crate::{assert_refused, map};
use oxsolve_kernels::vector::{copy, fill, sum};
use oxsolve_kernels::{Choice, Field, Index, Launch, Near, Queue, Sum, Table, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};

#[kernel]
fn look_up(y: &mut f64, index: &i32, table: Table<f64>) {
    *y = table[*index as usize];
}

#[kernel]
fn reach(y: &mut f64, x: Near<f64, 1, 2>, offset: isize) {
    *y = x[[offset]];
}

fn a_bad_index_is_an_error_and_the_queue_survives(queue: &Queue) -> Outcome {
    let table = queue.upload(&[1.0, 2.0, 3.0])?;
    let mut indices = vec![1; 50_000];
    indices[31_234] = 3;
    assert_refused!(
        map(queue, &indices, |y, i| look_up(y, i, &table)),
        "`look_up`",
        "errors.rs",
        "index 3",
        "length of 3"
    );
    assert_refused!(map(queue, &[-1; 999], |y, i| look_up(y, i, &table)), "index 18446744073709551615");
    assert_refused!(map(queue, &[0], |y, i| look_up(y, i, &queue.zeros(0).unwrap())), "length of 0");
    assert_eq!(map(queue, &[2, 0], |y, i| look_up(y, i, &table))?, [3.0, 1.0]);
    Ok(())
}

fn every_kind_of_fault_is_caught(queue: &Queue) -> Outcome {
    #[kernel]
    fn misbehave(y: &mut i32, how: &i32) {
        let mut small = [1, 2];
        if *how == 2 {
            small[*how as usize] = 9;
        }
        for step in (0..3).step_by((*how != 3) as usize) {
            *y += step;
        }
        *y += small[0] / (*how - 4) + small[1] % (*how - 5);
    }
    assert_eq!(map(queue, &[0, 1], |y, how| misbehave(y, how))?, [5, 5]);
    assert_refused!(map(queue, &[0, 2], |y, how| misbehave(y, how)), "`misbehave`", "index 2", "length of 2");
    for how in 3..=5 {
        assert_refused!(map(queue, &[0, how], |y, how| misbehave(y, how)), "by zero");
    }
    let (x, mut y) = (Field::zeros(queue, [4], 3)?, queue.zeros(4)?);
    assert_refused!(queue.launch(4, reach(&mut y, &x, -3)).and_then(|()| queue.wait()), "offset -3", "radius 2");
    Ok(())
}

fn a_search_that_runs_off_the_end_stops(queue: &Queue) -> Outcome {
    #[kernel]
    fn search(found: &mut usize, wanted: &u8, table: Table<u8>) {
        while table[*found] != *wanted {
            *found += 1;
        }
    }
    let table = queue.upload(&[5, 6])?;
    assert_refused!(map(queue, &[6, 7], |found, wanted| search(found, wanted, &table)), "index 2");
    Ok(())
}

fn arguments_must_fit_the_region(queue: &Queue) -> Outcome {
    let (mut line, mut plane) = (Field::<f64, 1>::zeros(queue, [8], 1)?, Field::<f64, 2>::zeros(queue, [2, 4], 0)?);
    let short = queue.zeros(7)?;
    assert_refused!(queue.launch(8, copy(&mut line, &short)), "`from`", "`copy`", "[7]", "[8]");
    assert_refused!(queue.launch(8, fill(&mut plane, 0.0)), "`to`", "is 2-D", "1-D");
    assert_refused!(queue.launch(2, fill(&mut queue.scalar(0)?, 1)), "[1]", "[2]");

    let mut y = queue.zeros(8)?;
    assert_refused!(queue.launch(8, reach(&mut y, &line, 0)), "`reach`", "`x`", "up to 2", "halo is 1");
    queue.launch(1..7, reach(&mut y, &line, 2))?;
    assert_refused!(queue.launch(1..7, reach(&mut y, line.view().slice(8)?, 0)), "halo is 0");

    let (indices, strided) = (queue.zeros(8)?, short.view().step_by([2])?);
    assert_refused!(queue.launch(8, look_up(&mut y, &indices, strided)), "`table`", "contiguous");
    assert_refused!(queue.launch(7, copy(&mut y, &Queue::serial().zeros(7)?)), "`from`", "another device");
    Ok(())
}

#[test]
fn limits_are_refused_before_anything_runs() -> Outcome {
    #[kernel]
    fn count(at: Index<2>, total: &mut Sum<usize>) {
        total.add(at[0]);
    }
    let queue = Queue::serial();
    let (mut total, flag) = (queue.scalar(0)?, queue.scalar(false)?);
    assert_refused!(queue.launch([usize::MAX; 2], count(&mut total)), "2^48");
    assert_refused!(queue.launch(5, count(&mut total)), "`at`", "2-D");
    assert_refused!(queue.launch(1, fill(&mut queue.zeros(1)?, [0.0; 300])), "2048", "Table");
    assert_refused!(Launch::new(0, sum(&queue.zeros(0)?, &mut total))?.unless(&flag)?.unless(&flag), "one flag");
    assert_refused!(Queue::cpu(Some(0)), "0 threads");
    assert_refused!(Queue::cuda(usize::MAX), "cuda backend is not available");
    assert_refused!("gpu".parse::<Choice>(), "gpu", "cuda");
    assert_eq!("CuDa".parse::<Choice>()?, Choice::Cuda);
    Ok(())
}

on_every_backend!(
    a_bad_index_is_an_error_and_the_queue_survives,
    every_kind_of_fault_is_caught,
    a_search_that_runs_off_the_end_stops,
    arguments_must_fit_the_region,
);
