//! What the solvers move between the host and a device.

use crate::{assert_close, carry_on};
use oxsolve_solvers::laplace::{self, Edge, Jacobi};
use oxsolve_solvers::pipeline::{self, Mode, RoundTrip};
use oxsolve_solvers::{Queue, Stop};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::ops::ControlFlow::Continue;

fn moved(queue: &Queue) -> [u64; 2] {
    [queue.transfers().to_device_bytes, queue.transfers().to_host_bytes]
}

fn a_resident_plate_moves_under_a_kilobyte_a_batch(queue: &Queue) -> Outcome {
    let mut jacobi = Jacobi::<f64, 2>::new(queue, &laplace::Problem::heated_plate([48, 64]))?;
    let (mut before, mut batches) = (moved(queue).iter().sum::<u64>(), 0);
    jacobi.run(Stop::at_tolerance(0.02, 10_000), |_| {
        let now = moved(queue).iter().sum::<u64>();
        assert!(now - before < 1000, "{} bytes", now - before);
        (before, batches) = (now, batches + 1);
        Continue(())
    })?;
    assert!(batches > 3);
    Ok(())
}

fn a_plate_on_the_host_moves_every_sweep_to_the_same_result(queue: &Queue) -> Outcome {
    let mut problem = laplace::Problem::heated_plate([40, 50]);
    problem.edges[1] = [Edge::Periodic, Edge::Periodic];
    let (mut resident, mut moving) = (Jacobi::<f64, 2>::new(queue, &problem)?, Jacobi::<f64, 2>::new(queue, &problem)?);
    let mut field = moving.temperature().to_vec()?;
    for stop in [Stop::after(0), Stop::at_tolerance(0.5, 7), Stop::at_tolerance(0.5, 999), Stop::after(3)] {
        let (expected, before, mut sweeps) = (resident.run(stop, carry_on)?, moved(queue), 0);
        let report = moving.run_on_host(&mut field, stop, |batch| {
            sweeps += batch.values.len() as u64;
            Continue(())
        })?;
        assert_eq!(format!("{report:?}"), format!("{expected:?}"));
        let least = if queue.device().separate_memory { sweeps * 40 * 50 * 8 } else { 0 };
        assert!((0..2).all(|way| (least..=least + least / 10 + 100).contains(&(moved(queue)[way] - before[way]))));
        assert_eq!(field, resident.temperature().to_vec()?);
    }
    Ok(())
}

fn a_round_trip_returns_its_input_in_every_mode(queue: &Queue) -> Outcome {
    const LENGTH: u64 = 20 * 1009 + 11;
    let bytes = if queue.device().separate_memory { 8 * LENGTH } else { 0 };
    for (mode, trips) in [(Mode::Async, [1, 1]), (Mode::Blocking, [1, 1]), (Mode::Sloshing, [2 * 7, 7])] {
        let mut problem = pipeline::Problem::new(LENGTH as usize);
        (problem.mode, problem.chunk) = (mode, Some(3000));
        let (mut trip, before) = (RoundTrip::<f64>::new(queue, &problem)?, moved(queue));
        assert!(trip.max_error()? > 1.0);
        assert_eq!(trip.run(carry_on)?.iterations, 7);
        assert_eq!([0, 1].map(|way| moved(queue)[way] - before[way]), trips.map(|trips| trips * bytes), "{mode:?}");
        assert_close(trip.sum()?, (20.0 * 1008.0 * 1009.0 / 2.0 + 55.0) / 1000.0, 1e-14);
        assert!(trip.max_error()? < 1e-15);
    }
    Ok(())
}

/// The arrays are pinned in huge pages, and several threads fill and measure them.
fn a_long_round_trip_has_the_pairwise_sum(queue: &Queue) -> Outcome {
    fn pairwise(values: &[f64]) -> f64 {
        let (low, high) = values.split_at(values.len() / 2);
        if low.len() > 64 { pairwise(low) + pairwise(high) } else { values.iter().sum() }
    }
    let mut trip = RoundTrip::<f64>::new(queue, &pipeline::Problem::new(4200 * 1009 + 11))?;
    assert_eq!(trip.max_error()?, 1.008);
    trip.run(carry_on)?;
    assert_eq!(trip.sum()?, pairwise(trip.result()));
    assert_close(trip.sum()?, (4200.0 * 1008.0 * 1009.0 / 2.0 + 55.0) / 1000.0, 1e-14);
    Ok(())
}

on_every_backend!(
    a_resident_plate_moves_under_a_kilobyte_a_batch,
    a_plate_on_the_host_moves_every_sweep_to_the_same_result,
    a_round_trip_returns_its_input_in_every_mode,
    a_long_round_trip_has_the_pairwise_sum,
);
