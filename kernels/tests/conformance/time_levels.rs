//! A stencil's step number, previous time level and last monitored value, against closed forms and plain loops.

use crate::assert_refused;
use Boundary::{Fixed, Periodic};
use ndarray::{Array1, s};
use oxsolve_kernels::comm::Domain;
use oxsolve_kernels::vector::{copy, fill};
use oxsolve_kernels::{Boundary, Field, Index, Max, Near, Plain, Queue, Result, Schedule, Stencil, Stop, Sum, kernel};
use oxsolve_testkit::{Outcome, first_of, on_every_backend, on_ranks};
use std::ops::ControlFlow::Continue;

/// Long enough for each of three ranks to have points inside its rim.
const POINTS: usize = 150;

fn block_of<T: Plain>(queue: &Queue, domain: &Domain<1>, whole: &Array1<T>) -> Result<Field<T, 1>> {
    Field::from_array(queue, &whole.slice(s![domain.block().start()[0]..domain.block().end()[0]]), 1)
}

/// It overwrites `next`, so a GPU and ranks start a sweep too many.
#[kernel]
fn add_step(next: &mut i64, u: Near<i64, 1, 1>, step: u64, countdown: &mut Max<i64>) {
    *next = u[[1]] + step as i64;
    countdown.add(-(step as i64));
}

fn the_step_number_counts_across_batches_runs_and_ranks(queue: &Queue) -> Outcome {
    for (ranks, depth) in [(1, 1), (3, 1), (1, 7), (3, 7)] {
        let outcomes = on_ranks(ranks, |communicator| -> Result<()> {
            let domain = Domain::split([POINTS], communicator)?;
            let field = Field::zeros(queue, domain.block().shape(), 1)?;
            let mut stencil = Stencil::with_clock(domain, field, [[Periodic; 2]], |next, u, countdown, clock| {
                add_step(next, u, clock.step, countdown).with(Schedule::new().sweeps_per_pass(depth))
            })?;
            let mut total = 0;
            for (first, last) in [(0, 0), (1, 96), (97, 193), (5, 6), (1 << 40, (1 << 40) + 2)] {
                if first != stencil.iterations() {
                    stencil.set_iterations(first);
                }
                let report = stencil.run(Stop::at_tolerance(-(last as f64), 500), |_| Continue(()))?;
                total += ((first + last) * (last - first + 1) / 2) as i64;
                assert_eq!(report.iterations, last + 1);
                assert!(stencil.field().to_vec()?.iter().all(|&u| u == total), "steps {first} to {last}");
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

#[test]
fn ranks_at_different_steps_are_refused() {
    on_ranks(2, |communicator| {
        let (rank, domain) = (communicator.rank(), Domain::split([POINTS], communicator).unwrap());
        let field = Field::zeros(&Queue::serial(), domain.block().shape(), 1).unwrap();
        let mut stencil = Stencil::with_clock(domain, field, [[Periodic; 2]], |next, u, top, clock| {
            add_step(next, u, clock.step, top)
        })
        .unwrap();
        stencil.set_iterations(3 * rank as u64);
        assert_refused!(stencil.run(Stop::after(1), |_| Continue(())), "rank 1 at step 3", "set_iterations");
    });
}

const SOURCE: usize = 49;

#[kernel]
fn leapfrog(next: &mut f64, u: Near<f64, 1, 1>, at: Index, step: u64) {
    *next = 2.0 * u[[0]] - *next + 0.3 * (u[[-1]] - 2.0 * u[[0]] + u[[1]]);
    if at[0] == SOURCE {
        *next += 1.0 / (1 + step) as f64;
    }
}

/// The previous level and the current one.
type Levels = [Array1<f64>; 2];

fn leapfrog_starts_from_two_levels_and_resumes_bit_for_bit(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(6);
    let mut saved: Levels = [(); 2].map(|()| Array1::from_shape_simple_fn(POINTS, || random.f64()));
    let mut expected = saved.clone();
    for (ranks, steps) in [(1, 0..7), (3, 7..18), (1, 18..120)] {
        for step in steps.clone() {
            let [before, u] = expected;
            let next = Array1::from_shape_fn(POINTS, |i| {
                let curvature = u[(i + POINTS - 1) % POINTS] - 2.0 * u[i] + u[(i + 1) % POINTS];
                2.0 * u[i] - before[i] + 0.3 * curvature + if i == SOURCE { 1.0 / (1 + step) as f64 } else { 0.0 }
            });
            expected = [u, next];
        }
        saved = first_of(on_ranks(ranks, |communicator| -> Result<Option<Levels>> {
            let domain = Domain::split([POINTS], communicator)?;
            let (field, before) = (block_of(queue, &domain, &saved[1])?, block_of(queue, &domain, &saved[0])?);
            let mut stencil = Stencil::<f64, 1>::with_clock(domain, field, [[Periodic; 2]], |next, u, _, clock| {
                leapfrog(next, u, clock.step)
            })?;
            stencil.previous_mut()?.write(&before.to_vec()?)?;
            stencil.set_iterations(steps.start);
            stencil.run(Stop::after(steps.end - steps.start), |_| Continue(()))?;
            let (before, now) =
                (stencil.domain().gather(stencil.previous()?)?, stencil.domain().gather(stencil.field())?);
            Ok(before.zip(now).map(|(before, now)| [before.into(), now.into()]))
        }))?;
        assert!(saved == expected, "after {} steps", steps.end);
    }
    Ok(())
}

/// Its sums have more digits than an `f64`.
#[kernel]
fn feed_back(next: &mut u64, u: Near<u64, 1, 1>, last_total: u64, total: &mut Sum<u64>) {
    *next = 3 * u[[-1]] + (last_total ^ u[[1]]);
    total.add(*next);
}

fn a_sweep_reads_the_last_monitored_value_of_all_ranks(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(7);
    let start = Array1::from_shape_simple_fn(POINTS, || random.u64(..));
    let plain_sweep = |(u, last): &(Array1<u64>, u64)| {
        let at = |i: usize| u[(i + POINTS - 1) % POINTS].wrapping_mul(3).wrapping_add(last ^ u[(i + 1) % POINTS]);
        let next = Array1::from_shape_fn(POINTS, at);
        let total = next.fold(0, |total: u64, &u| total.wrapping_add(u));
        Some((next, total))
    };
    let states: Vec<_> = std::iter::successors(Some((start.clone(), 11)), plain_sweep).take(111).collect();
    let lowest = (1..10).min_by_key(|&sweeps| states[sweeps].1).unwrap();
    for ranks in [1, 3] {
        let outcomes = on_ranks(ranks, |communicator| -> Result<()> {
            let domain = Domain::split([POINTS], communicator)?;
            let (field, own) = (block_of(queue, &domain, &start)?, domain.block());
            let mut stencil = Stencil::with_clock(domain, field, [[Periodic; 2]], |next, u, total, clock| {
                feed_back(next, u, clock.last_monitor, total).with(Schedule::new().sweeps_per_pass(4))
            })?;
            assert!(stencil.why_fewer_sweeps().unwrap().contains("monitored value"));
            stencil.set_last_monitor(11)?;
            let stops = [Stop::at_tolerance(states[lowest].1 as f64, 50), Stop::after(110 - lowest as u64)];
            for (stop, (field, total)) in stops.into_iter().zip([&states[lowest], &states[110]]) {
                stencil.run(stop, |_| Continue(()))?;
                assert_eq!(stencil.last_monitor()?, *total);
                assert!(stencil.field().to_array()? == field.slice(s![own.start()[0]..own.end()[0]]));
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

#[test]
fn what_is_not_kept_or_not_set_is_refused() -> Outcome {
    let (domain, ends, field) = (Domain::whole([4])?, [[Fixed; 2]], || Field::zeros(&Queue::serial(), [4], 1));
    let mut plain = Stencil::<u64, 1>::new(domain.clone(), field()?, ends, |next, now, _| copy(next, now))?;
    assert_refused!(plain.previous(), "never reads its next field");
    assert_refused!(plain.previous_mut(), "never reads its next field");
    assert_refused!(plain.last_monitor(), "does not read", "`Stencil::with_clock`");
    assert_refused!(plain.set_last_monitor(1), "does not read", "`Stencil::with_clock`");

    let unmonitored = Stencil::<u64, 1>::with_clock(domain.clone(), field()?, ends, |next, _, _, clock| {
        fill(next, clock.last_monitor)
    });
    assert_refused!(unmonitored, "`fill`", "does not reduce into the monitor");
    let mut unset = Stencil::with_clock(domain, field()?, ends, |next, u, total, clock| {
        feed_back(next, u, clock.last_monitor, total)
    })?;
    assert_refused!(unset.run(Stop::after(1), |_| Continue(())), "`set_last_monitor`");
    assert_refused!(unset.last_monitor(), "`set_last_monitor`");

    on_ranks(2, |communicator| {
        let (rank, domain) = (communicator.rank(), Domain::split([8], communicator).unwrap());
        let build = |reads: bool| {
            Stencil::with_clock(domain.clone(), field()?, ends, |next, u, total, clock| match reads {
                true => feed_back(next, u, clock.last_monitor, total),
                false => feed_back(next, u, 0, total),
            })
        };
        assert_refused!(build(rank == 0), "only one reads", "every rank");
        assert_refused!(build(true).unwrap().set_last_monitor(rank as u64), "rank 1 to 1", "`Domain::reduce`");
    });
    Ok(())
}

on_every_backend!(
    the_step_number_counts_across_batches_runs_and_ranks,
    leapfrog_starts_from_two_levels_and_resumes_bit_for_bit,
    a_sweep_reads_the_last_monitored_value_of_all_ranks
);
