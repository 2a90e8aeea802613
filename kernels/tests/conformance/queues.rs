//! Several queues give the result of doing everything in order, and still overlap.

use crate::{assert_refused, moving};
use oxsolve_kernels::vector::{copy, fill, sum};
use oxsolve_kernels::{Event, Launch, Loan, Near, Queue, Result, kernel, scope};
use oxsolve_testkit::{Deferred, Outcome, on_every_backend};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;

#[kernel]
fn mix(y: &mut u32, x: Near<u32, 1, 1>) {
    *y = 3 * *y + x[[-1]] + 5 * x[[1]];
}

fn random_work_on_random_queues_matches_a_plain_loop(queue: &Queue) -> Outcome {
    const LENGTH: usize = 60;
    let mut random = fastrand::Rng::with_seed(22);
    let queues = (0..4).map(|number| queue.numbered(number)).collect::<Result<Vec<_>>>()?;
    let mut arrays = (0..3).map(|_| queue.zeros::<u32>(LENGTH)).collect::<Result<Vec<_>>>()?;
    let mut model = vec![vec![0_u32; LENGTH]; 3];
    let inputs: Vec<u32> = (0..LENGTH).map(|_| random.u32(..)).collect();
    for _ in 0..10 {
        let (mut seen, mut expected) = (vec![vec![]; 60], vec![vec![]; 60]);
        scope(|scope| {
            for (seen, expected) in seen.iter_mut().zip(&mut expected) {
                let (on, to, start) = (&queues[random.usize(..4)], random.usize(..3), random.usize(1..LENGTH - 9));
                let (from, part) = ((to + random.usize(1..3)) % 3, start..start + random.usize(..9));
                match random.u8(..4) {
                    0 => {
                        scope.upload(on, arrays[to].view_mut().slice(part.clone())?, &inputs[part.clone()])?;
                        model[to][part.clone()].copy_from_slice(&inputs[part]);
                    }
                    1 => {
                        *expected = model[to][part.clone()].iter().copied().rev().collect();
                        seen.resize(part.len(), 0);
                        scope.download(on, seen, arrays[to].view().slice(part)?.reversed(0)?)?;
                    }
                    _ => {
                        let [y, x] = arrays.get_disjoint_mut([to, from]).unwrap();
                        on.launch(part.clone(), mix(y, &*x))?;
                        for i in part {
                            let terms = [(3, model[to][i]), (1, model[from][i - 1]), (5, model[from][i + 1])];
                            model[to][i] =
                                terms.iter().fold(0_u32, |total, (a, b)| total.wrapping_add(b.wrapping_mul(*a)));
                        }
                    }
                }
            }
            Ok(())
        })?;
        assert_eq!(seen, expected);
    }
    assert_eq!(arrays.iter().map(|array| array.to_vec()).collect::<Result<Vec<_>>>()?, model);
    Ok(())
}

fn reductions_and_graphs_keep_apart_on_different_queues(queue: &Queue) -> Outcome {
    let mut work = vec![];
    for number in 0..4 {
        let (mut x, mut total) = (queue.zeros(50_000)?, queue.scalar(0)?);
        let launches = [Launch::new(50_000, fill(&mut x, number))?, Launch::new(50_000, sum(&x, &mut total))?];
        work.push((queue.numbered(number)?.record(launches)?, total));
    }
    (0..5).try_for_each(|_| work.iter().try_for_each(|(graph, _)| graph.replay()))?;
    assert_eq!(work.iter().map(|(_, total)| total.read()).collect::<Result<Vec<_>>>()?, [0, 50_000, 100_000, 150_000]);
    Ok(())
}

fn compiling_ahead_runs_nothing(queue: &Queue) -> Outcome {
    let mut x = queue.zeros(99)?;
    let launches = [Launch::new(99, fill(&mut x, 1))?];
    queue.compile_ahead(&launches)?;
    queue.wait()?;
    assert_eq!(x.to_vec()?, [0; 99]);
    assert_refused!(Queue::serial().compile_ahead(&launches), "`fill`", "another device");
    queue.run(launches)?;
    assert_eq!(x.to_vec()?, [1; 99]);
    Ok(())
}

fn every_way_to_wait_ends_with_the_work_done(queue: &Queue) -> Outcome {
    let (one, two, mut x, mut y) = (queue.numbered(1)?, queue.numbered(2)?, queue.zeros(99)?, queue.zeros(99)?);
    let mut start = || one.launch(99, fill(&mut x, 1)).and_then(|()| two.launch(99, fill(&mut y, 1)));
    start()?;
    queue.wait_for([1, 2])?;
    assert!(one.is_idle()? && two.is_idle()?);
    start()?;
    queue.wait_all()?;
    assert!(one.is_idle()? && two.is_idle()?);
    start()?;
    let events = [one.event()?, two.event()?];
    assert!(events[Event::wait_any(&events)?].is_done()?);
    while !events[1].is_done()? {}
    start()?;
    while !one.is_idle()? {}
    start()?;
    queue.after(&two.event()?)?;
    Queue::serial().after(&one.event()?)?;
    queue.wait()?;
    assert!(one.is_idle()? && two.is_idle()?);
    assert_refused!(Event::wait_any(&[]), "no events");
    assert_refused!(queue.numbered(32), "0 to 31");
    Ok(())
}

fn a_fault_on_one_queue_reaches_whoever_reads_its_output(queue: &Queue) -> Outcome {
    #[kernel]
    fn invert(y: &mut u8) {
        *y = 1 / *y;
    }
    let mut y = queue.zeros(5)?;
    queue.numbered(3)?.launch(5, invert(&mut y))?;
    assert_refused!(y.to_vec(), "`invert`", "by zero");

    // Through a second kernel on a third queue, by every way to read, and never through unrelated work.
    let (faulty, middle, reader) = (queue.numbered(3)?, queue.numbered(4)?, queue.numbered(5)?);
    let (mut derived, mut unrelated) = (queue.zeros(5)?, queue.zeros::<u8>(5)?);
    for way in 0..6 {
        y.write(&[0; 5])?;
        faulty.launch(5, invert(&mut y))?;
        middle.launch(5, copy(&mut derived, &y))?;
        middle.wait()?;
        reader.launch(5, fill(&mut unrelated, 1))?;
        reader.launch(5, copy(&mut [0; 5], &unrelated))?;
        assert_eq!(unrelated.to_vec()?, [1; 5]);
        let mut host = [0; 5];
        let outcome = match way {
            0 => derived.read(&mut host),
            1 => scope(|scope| scope.download(&reader, &mut host, derived.view())),
            2 => reader.start_download(queue.pinned(5)?, derived.view())?.wait().map(drop).map_err(Into::into),
            3 => reader.launch(5, copy(&mut host, &derived)),
            4 => reader.data("", |data| reader.launch(5, copy(&mut data.copy_out("host", &mut host)?, &derived))),
            _ => reader.data("", |data| data.copy("derived", &mut derived)?.update_host(..).map(drop)),
        };
        assert_refused!(outcome, "`invert`");
        queue.wait_all()?;
    }

    let outcomes = std::thread::scope(|threads| {
        let run = |on: &Queue, x: u8| (0..200).filter(|_| on.launch(1, invert(&mut [x])).is_err()).count();
        [threads.spawn(move || run(&faulty, 0)), threads.spawn(move || run(&middle, 1))]
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(outcomes, [200, 0]);
    Ok(())
}

fn pinned_buffers_move_with_their_transfers(queue: &Queue) -> Outcome {
    let (one, two, mut device, mut first) =
        (queue.numbered(1)?, queue.numbered(2)?, queue.zeros(1000)?, queue.pinned(1000)?);
    assert_eq!(first[..], [0.0; 1000]);
    first.fill(2.5);
    let back = moving(queue, [8000, 4000], || {
        let upload = one.start_upload(device.view_mut(), first)?;
        let download = two.start_download(queue.pinned(500)?, device.view().step_by([2])?)?;
        let back = download.wait()?;
        assert!(upload.event().is_done()?);
        Result::<_>::Ok((upload.wait()?, back))
    })?;
    assert_eq!((&back.0[..], &back.1[..]), (&[2.5; 1000][..], &[2.5; 500][..]));
    let refused = one.start_upload(device.view_mut(), back.1).err().unwrap();
    assert!(refused.to_string().contains("1000 points") && refused.data[..] == [2.5; 500]);
    assert_refused!(queue.pinned::<f64>(usize::MAX), "the host");
    Ok(())
}

fn forgetting_or_dropping_a_transfer_frees_nothing_early(queue: &Queue) -> Outcome {
    // Large enough that freeing it would unmap it.
    const LENGTH: usize = 1 << 18;
    let side = queue.numbered(1)?;
    for forget in [true, false] {
        let (mut device, mut buffer) = (queue.zeros(LENGTH)?, queue.pinned(LENGTH)?);
        buffer.fill(7_u32);
        let transfers =
            (side.start_upload(device.view_mut(), buffer)?, side.start_download(queue.pinned(LENGTH)?, device.view())?);
        if forget {
            std::mem::forget(transfers)
        } else {
            drop(transfers)
        }
        assert_eq!(device.to_vec()?, [7; LENGTH]);
        side.wait()?;
    }
    // The device's array goes first, here.
    let download = side.start_download(queue.pinned(9)?, queue.upload(&[4; 9])?.view())?;
    assert_eq!(download.wait()?[..], [4; 9]);
    Ok(())
}

fn a_scope_waits_on_an_error_and_on_a_panic(queue: &Queue) -> Outcome {
    let (side, device) = (queue.numbered(1)?, queue.upload(&[3; 100])?);
    for panics in [false, true] {
        let mut back = [0; 100];
        let ended = catch_unwind(AssertUnwindSafe(|| {
            scope(|scope| {
                scope.download(&side, &mut back, device.view())?;
                if panics { std::panic::resume_unwind(Box::new(())) } else { queue.numbered(99) }
            })
        }));
        assert!(!ended.is_ok_and(|outcome| outcome.is_ok()));
        assert_eq!(back, [3; 100]);
    }
    Ok(())
}

#[test]
fn work_on_other_parts_of_an_array_is_not_waited_for() -> Outcome {
    let device = Deferred::new(1 << 20);
    let queue = Queue::new(device.clone());
    let mut x = queue.zeros(3000)?;
    for chunk in 0..30 {
        queue.numbered(1 + chunk % 3)?.launch(100 * chunk..100 * (chunk + 1), fill(&mut x, 1_u8))?;
    }
    queue.wait_for([2])?;
    assert_eq!(device.tally().pending, 20);
    Ok(())
}

#[test]
fn a_host_queue_runs_while_another_is_held_up() -> Outcome {
    let queue = Queue::cpu(Some(2))?;
    let (one, two, mut x, mut y) = (queue.numbered(1)?, queue.numbered(2)?, queue.zeros(9)?, queue.zeros(9)?);
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    std::thread::scope(|threads| -> Outcome {
        let (one, release) = (&one, release);
        threads.spawn(move || one.lend("hold", &[], |_| entered.send(()).map(|()| released.recv())));
        has_entered.recv()?;
        one.launch(9, fill(&mut x, 1))?;
        two.launch(9, fill(&mut y, 2))?;
        assert_eq!(y.to_vec()?, [2; 9]);
        assert!(two.is_idle()? && !one.is_idle()?);
        two.after(&one.event()?)?;
        assert!(!two.is_idle()?);
        drop(release);
        Ok(())
    })?;
    // SAFETY: the array is the host's, and lent.
    assert_eq!(two.lend("look", &[Loan::read(&x)], |foreign| unsafe { foreign.pointers[0].cast::<i32>().read() })?, 1);
    Ok(())
}

on_every_backend!(
    random_work_on_random_queues_matches_a_plain_loop,
    reductions_and_graphs_keep_apart_on_different_queues,
    compiling_ahead_runs_nothing,
    every_way_to_wait_ends_with_the_work_done,
    a_fault_on_one_queue_reaches_whoever_reads_its_output,
    pinned_buffers_move_with_their_transfers,
    forgetting_or_dropping_a_transfer_frees_nothing_early,
    a_scope_waits_on_an_error_and_on_a_panic,
);
