//! The batched loop stops exactly where a plain loop would.

use crate::assert_refused;
use oxsolve_kernels::{Buffer, Launch, Loop, Max, Outcome as End, Queue, Result, Stop, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::ops::ControlFlow::{Break, Continue};

/// Counts down in place, so that a step too many shows. The value is NaN below zero.
#[kernel]
fn count_down(x: &mut f64, value: &mut Max<f64>) {
    *x -= 1.0;
    value.add(*x + 0.0 * x.sqrt());
}

fn countdown(queue: &Queue, from: f64) -> Result<(Loop, Buffer<f64>)> {
    let (mut x, mut value) = (queue.upload(&[from; 300])?, queue.scalar(0.0)?);
    let step = vec![Launch::new(300, count_down(&mut x, &mut value))?];
    Ok((Loop::new([step.clone(), step], &value)?, x))
}

fn every_way_to_stop_is_exact(queue: &Queue) -> Outcome {
    // Either side of a batch's end, at both parities.
    for n in [1_u32, 2, 95, 96, 97, 193] {
        let steps = u64::from(n);
        let cases = [
            (500.0, Stop::after(steps), End::Completed),
            (500.0, Stop::at_tolerance(500.0 - f64::from(n), 1000), End::Converged),
            (500.0, Stop::at_tolerance(500.0 - f64::from(n), steps), End::Converged),
            (500.0, Stop::at_tolerance(1.0, steps), End::LimitReached),
            (f64::from(n) - 1.0, Stop::after(u64::MAX), End::NotFinite),
        ];
        for (from, stop, end) in cases {
            let (mut repeat, x) = countdown(queue, from)?;
            let mut history = vec![];
            let report = repeat.run(stop, |batch| {
                history.extend(batch.values);
                assert_eq!(batch.iterations, history.len() as u64);
                Continue(())
            })?;
            assert_eq!((report.outcome, report.iterations), (end, steps), "{stop:?}");
            assert_eq!(x.to_vec()?, [from - f64::from(n); 300], "{stop:?}");
            assert_eq!(history.pop().map(f64::to_bits), Some(report.value.to_bits()));
            assert!(history.into_iter().eq((1..n).map(|step| from - f64::from(step))));
        }
    }
    Ok(())
}

fn a_run_can_be_cancelled_and_carried_on(queue: &Queue) -> Outcome {
    let (mut repeat, x) = countdown(queue, 1000.0)?;
    assert_eq!(repeat.run(Stop::after(0), |_| Break(()))?.outcome, End::Completed);
    assert_eq!(repeat.run(Stop::after(3), |_| Break(()))?.outcome, End::Completed);
    let cancelled = repeat.run(Stop::after(900), |_| Break(()))?;
    assert_eq!(cancelled.outcome, End::Cancelled);
    assert_eq!(x.to_vec()?[0], 1000.0 - cancelled.iterations as f64);
    assert_eq!(repeat.run(Stop::at_tolerance(700.0, 900), |_| Continue(()))?.iterations, 300);
    assert_refused!(repeat.run(Stop::at_tolerance(f64::NAN, 9), |_| Continue(())), "NaN");
    Ok(())
}

fn a_batch_moves_under_a_kilobyte(queue: &Queue) -> Outcome {
    let (mut repeat, _) = countdown(queue, 1000.0)?;
    let moved = || queue.transfers().to_host_bytes + queue.transfers().to_device_bytes;
    let (mut before, mut batches) = (moved(), 0);
    repeat.run(Stop::after(500), |_| {
        assert!(moved() - before < 1000);
        (before, batches) = (moved(), batches + 1);
        Continue(())
    })?;
    assert_eq!(batches, 6);
    Ok(())
}

on_every_backend!(every_way_to_stop_is_exact, a_run_can_be_cancelled_and_carried_on, a_batch_moves_under_a_kilobyte);
