//! Stencils of several coupled fields, against a plain loop.

use crate::assert_refused;
use Boundary::{Fixed, Mirror, Odd, Periodic};
use ndarray::{Array2, s};
use oxsolve_kernels::comm::{Domain, Split};
use oxsolve_kernels::vector::copy;
use oxsolve_kernels::{Boundary, Field, Near, Outcome as End, Queue, Result, Scalar, Schedule, Stencil, Stop, Sum};
use oxsolve_kernels::{Call, kernel};
use oxsolve_testkit::{Logging, Outcome, on_every_backend, on_ranks};
use std::array::from_fn;
use std::ops::ControlFlow::Continue;

type Level = [Field<i64, 2>; 2];

const HALOS: [usize; 2] = [1, 2];

/// Each field reads a corner of the other, and the second one's halo is the wider.
#[kernel]
fn mix(next_u: &mut i64, next_v: &mut i64, u: Near<i64, 2, 1>, v: Near<i64, 2, 2>, checksum: &mut Sum<i64>) {
    *next_u = (u[[1, 0]] + 2 * v[[-2, -2]] + 3 * v[[1, 2]]) % 1009;
    *next_v = (v[[2, -1]] + 5 * u[[-1, 1]] + 7 * u[[1, -1]]) % 1009;
    checksum.add(*next_u + *next_v);
}

fn sweep([next_u, next_v]: &mut Level, [u, v]: &Level, checksum: &mut Scalar<i64>) -> Call<'static> {
    mix(next_u, next_v, u, v, checksum)
}

/// Fixed boundaries hold zero.
fn plain_sweep(fields: &[Array2<i64>; 2], boundaries: [[[Boundary; 2]; 2]; 2]) -> [Array2<i64>; 2] {
    let at = |field: usize, (i, j): (usize, usize), offset: [isize; 2]| {
        let (mut index, mut sign) = ([i as isize + offset[0], j as isize + offset[1]], 1);
        for (axis, index) in index.iter_mut().enumerate() {
            let length = fields[field].shape()[axis] as isize;
            let image = if *index < 0 { -1 - *index } else { 2 * length - 1 - *index };
            match boundaries[field][axis][usize::from(*index >= 0)] {
                _ if (0..length).contains(index) => {}
                Periodic => *index = index.rem_euclid(length),
                Mirror => *index = image,
                Odd => (*index, sign) = (image, -sign),
                _ => return 0,
            }
        }
        sign * fields[field][index.map(|index| index as usize)]
    };
    let shape = fields[0].dim();
    [
        Array2::from_shape_fn(shape, |p| (at(0, p, [1, 0]) + 2 * at(1, p, [-2, -2]) + 3 * at(1, p, [1, 2])) % 1009),
        Array2::from_shape_fn(shape, |p| (at(1, p, [2, -1]) + 5 * at(0, p, [-1, 1]) + 7 * at(0, p, [1, -1])) % 1009),
    ]
}

fn coupled_fields_with_their_own_boundaries_match_a_plain_loop(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(4);
    let ends = [[Fixed, Odd], [Odd, Mirror], [Mirror, Fixed], [Periodic; 2]];
    let cases = if matches!(queue.device().backend, "serial" | "deferred" | "cuda") { 24 } else { 3 };
    for case in 0..cases {
        let boundaries = from_fn(|_| from_fn(|_| ends[random.usize(..ends.len())]));
        let (grid, shape) = ([[1, 1], [2, 2], [3, 1], [1, 2]][case % 4], [random.usize(6..20), random.usize(4..120)]);
        let start: [_; 2] = from_fn(|_| Array2::from_shape_simple_fn(shape, || random.i64(0..1009)));
        let levels = std::iter::successors(Some(start.clone()), |level| Some(plain_sweep(level, boundaries)));
        let levels: Vec<_> = levels.skip(1).take(9).collect();
        let sums: Vec<_> = levels.iter().map(|[u, v]| u.sum() + v.sum()).collect();
        let lowest = (0..6).min_by_key(|&sweep| sums[sweep]).unwrap();

        let outcomes = on_ranks(grid[0] * grid[1], |communicator| -> Result<()> {
            let domain = Domain::split(shape, Split::new(communicator).ranks_per_axis(grid).overlap(case % 5 < 4))?;
            let ([top, left], [bottom, right]) = (domain.block().start(), domain.block().end());
            let own = s![top..bottom, left..right];
            let [u, v] = HALOS.map(|halo| Field::zeros(queue, domain.block().shape(), halo));
            let mut stencil = Stencil::new(domain, [u?, v?], boundaries, sweep)?;
            for (mut field, start) in stencil.field_mut().into_iter().zip(&start) {
                field.assign(&start.slice(own))?;
            }
            let stops = [Stop::at_tolerance(sums[lowest] as f64, 100), Stop::after(8 - lowest as u64)];
            for (stop, last, end) in [(stops[0], lowest, End::Converged), (stops[1], 8, End::Completed)] {
                let report = stencil.run(stop, |_| Continue(()))?;
                assert_eq!(
                    (report.outcome, report.iterations, report.value),
                    (end, last as u64 + 1, sums[last] as f64)
                );
                for (field, expected) in stencil.field().iter().zip(&levels[last]) {
                    assert!(field.to_array()? == expected.slice(own), "{shape:?} as {grid:?}, with {boundaries:?}");
                }
            }
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

fn zeros(shape: [usize; 2]) -> Level {
    let queue = Queue::serial();
    HALOS.map(|halo| Field::zeros(&queue, shape, halo).unwrap())
}

#[test]
fn coupled_fields_share_one_message_and_say_why_a_thin_halo_gets_single_sweeps() -> Outcome {
    let outcomes = on_ranks(2, |communicator| -> Result<()> {
        let logging = Logging::new(communicator);
        let domain = Domain::split([16, 4], logging.clone())?;
        let mut stencil = Stencil::new(domain, zeros([8, 4]), [[[Mirror; 2]; 2]; 2], |next, now, checksum| {
            sweep(next, now, checksum).with(Schedule::new().sweeps_per_pass(2))
        })?;
        assert_eq!(stencil.sweeps_per_pass(), 1);
        assert!(stencil.why_fewer_sweeps().unwrap().contains("each coupled field needs a halo"));
        logging.take();
        stencil.run(Stop::after(10), |_| Continue(()))?;
        // A run ends by refilling the halos. The other messages are sums.
        let halos = logging.take().into_iter().filter(|&(_, bytes)| bytes > 11 * 8).count();
        assert_eq!(halos, 10 + 1);
        Ok(())
    });
    Ok(outcomes.into_iter().collect::<Result<()>>()?)
}

#[test]
fn badly_coupled_fields_are_refused() -> Outcome {
    let (domain, fixed) = (Domain::whole([4, 4])?, [[[Fixed; 2]; 2]; 2]);
    let forgetful = |next: &mut Level, now: &Level, _: &mut Scalar<i64>| copy(&mut next[0], &now[1]);
    assert_refused!(Stencil::new(domain.clone(), zeros([4, 4]), fixed, forgetful), "does not write", "index 1");
    let swapping = |next: &mut Level, now: &Level, checksum: &mut Scalar<i64>| {
        next.swap(0, 1);
        sweep(next, now, checksum)
    };
    assert_refused!(Stencil::new(domain.clone(), zeros([4, 4]), fixed, swapping), "replaced the next field");

    let [u, _] = zeros([4, 4]);
    let longer = Field::zeros(u.queue(), [5, 4], 2)?;
    assert_refused!(Stencil::new(domain.clone(), [u, longer], fixed, sweep), "[5, 4]", "[4, 4]");
    let ([u, _], [_, elsewhere]) = (zeros([4, 4]), zeros([4, 4]));
    assert_refused!(Stencil::new(domain, [u, elsewhere], fixed, sweep), "another");
    Ok(())
}

on_every_backend!(coupled_fields_with_their_own_boundaries_match_a_plain_loop);
