//! Passes over coupled fields with odd walls and a step number, against the same stencil in single sweeps. `coupled.rs` and
//! `time_levels.rs` test those against plain loops.

use Boundary::{Fixed, Mirror, Odd, Periodic};
use fastrand::Rng;
use oxsolve_kernels::comm::{Domain, Split};
use oxsolve_kernels::{Boundary, Field, Index, Near, Queue, Result, Schedule, Stencil, Stop, Sum, kernel};
use oxsolve_testkit::{Outcome, on_every_backend, on_ranks};
use std::array::from_fn;
use std::ops::ControlFlow::Continue;

#[kernel]
fn speckle<const D: usize>(u: &mut i32, at: Index<D>, seed: usize) {
    *u = ((seed + 31 * at[0] + 17 * at[1] + 7 * at[D - 1] * at[0]) % 1009) as i32;
}

/// Each field reads two opposite corners of the other.
#[kernel]
fn mix<const D: usize, const R: usize>(next: [&mut i32; 2], f: [Near<i32, D, R>; 2], step: u64, sum: &mut Sum<i32>) {
    for q in 0..2 {
        let mut corner = [R as isize; D];
        corner[q] = -corner[q];
        let (near, far) = (f[1 - q][corner], f[1 - q][corner.map(|offset| -offset)]);
        *next[q] = (f[q][[0; D]] + 2 * near + 3 * far + (step % 100) as i32) % 1009;
        sum.add(*next[q]);
    }
}

/// Both fields' ends of one axis.
fn draw_ends(random: &mut Rng) -> [[Boundary; 2]; 2] {
    let sources = [[Fixed, Mirror], [Mirror, Fixed], [Mirror; 2], [Periodic; 2]][random.usize(..4)];
    from_fn(|_| sources.map(|end| if end == Mirror && random.bool() { Odd } else { end }))
}

fn match_single_sweeps<const D: usize, const R: usize>(queue: &Queue, depth: usize, spread: [usize; D]) -> Outcome {
    // Each case is a new kernel for a GPU.
    let cases = match queue.device().backend {
        "emulated" => 1,
        "cuda" => 4,
        _ => 24,
    };
    for case in 0..cases {
        let mut random = Rng::with_seed((100 * D + 10 * R + case) as u64);
        let ends: [_; D] = from_fn(|_| draw_ends(&mut random));
        let ranks: [usize; D] = from_fn(|axis| if case % 2 == 1 && axis == case / 2 % D { 2 } else { 1 });
        let shape: [usize; D] = from_fn(|axis| 2 * R * depth + random.usize(..spread[axis]));
        let outcomes = on_ranks(ranks.iter().product(), |communicator| -> Result<()> {
            let domain = Domain::split(shape, Split::new(communicator).ranks_per_axis(ranks))?;
            let run = |depth: usize, threshold: f64| -> Result<_> {
                let [u, v] = [0, 1].map(|seed| -> Result<_> {
                    let mut field = Field::zeros(queue, domain.block().shape(), R)?;
                    queue.launch(domain.interior(), speckle::<D>(&mut field, seed)).map(|()| field)
                });
                let boundaries = from_fn(|field| ends.map(|axis| axis[field]));
                let mut stencil = Stencil::with_clock(domain.clone(), [u?, v?], boundaries, |next, f, sum, clock| {
                    mix::<D, R>(next, f, clock.step, sum).with(Schedule::new().sweeps_per_pass(depth))
                })?;
                assert_eq!(stencil.sweeps_per_pass(), depth, "{:?}", stencil.why_fewer_sweeps());
                let mut sums = Vec::<f64>::new();
                for stop in [Stop::at_tolerance(threshold, 8), Stop::after(7)] {
                    stencil.run(stop, |batch| {
                        sums.extend(batch.values);
                        Continue(())
                    })?;
                }
                Ok((sums, stencil.field()[0].to_vec()?, stencil.field()[1].to_vec()?))
            };
            let lowest = run(1, f64::MIN)?.0[..6].iter().copied().fold(f64::MAX, f64::min);
            assert!(run(depth, lowest)? == run(1, lowest)?, "{shape:?} on {ranks:?}, with {ends:?}");
            Ok(())
        });
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

fn coupled_plates_in_passes_match_single_sweeps(queue: &Queue) -> Outcome {
    match_single_sweeps::<2, 1>(queue, 5, [60, 300])?;
    match_single_sweeps::<2, 2>(queue, 2, [60, 300])
}

fn coupled_volumes_in_passes_match_single_sweeps(queue: &Queue) -> Outcome {
    match_single_sweeps::<3, 1>(queue, 2, [10, 50, 90])
}

on_every_backend!(coupled_plates_in_passes_match_single_sweeps, coupled_volumes_in_passes_match_single_sweeps);
