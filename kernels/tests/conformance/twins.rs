//! Functions as arguments, tuned twins, and running totals.

use oxsolve_kernels::cuda::{Source, Twin};
use oxsolve_kernels::vector::exclusive_scan;
use oxsolve_kernels::{Bound, Callable, DeviceFn, Launch, Plain, Queue, apply, device, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};
use std::ops::Range;

on_every_backend!(a_twin_stands_in_where_it_can_run, quick_division_is_nearly_exact, a_scan_adds_what_comes_before);

#[derive(Clone, Copy, Plain)]
#[repr(C)]
struct Times {
    factor: u32,
}

#[device]
fn times(by: Times, x: u32) -> u32 {
    by.factor * x
}

impl Callable for Times {
    type Input = u32;
    type Output = u32;
    const FUNCTION: DeviceFn<Self> = DeviceFn::new(times::call);
}

#[kernel]
fn map<F: Callable<Input = u32, Output = u32>>(x: &mut u32, f: F) {
    *x = apply(f, *x);
}

/// Each twin adds a mark of its own, to show that it ran.
unsafe fn map_on_host(bound: Bound, points: Range<usize>) {
    // SAFETY: the arguments are those of `map::<Times>`.
    points.for_each(|at| unsafe { *bound.array::<u32>("x").add(at) *= bound.value::<Times>("f").factor + 1 });
}

const MAP_ON_GPU: &str = "OX_FN void twin(const Arguments& a) {
  u32 at = blockIdx.x * THREADS + threadIdx.x;
  if (at < a.points) a.x[at] *= a.f.factor_ + 2;
}";

fn a_twin_stands_in_where_it_can_run(queue: &Queue) -> Outcome {
    let (mut x, mut skips) = (queue.upload(&[1_u32; 1000])?, queue.scalar(false)?);
    let twin = Twin::new(Source::new(), MAP_ON_GPU, 64, 1);
    let mut launch = |region: Range<usize>| {
        // SAFETY: both twins touch only their own points.
        let call = unsafe {
            map::<Times>(&mut x, Times { factor: 3 }).with_avx2_twin(map_on_host).with_cuda_twin(twin.clone())
        };
        Launch::new(region, call)?.unless(&skips)
    };
    let graph = queue.record([launch(0..999)?, launch(998..1000)?, launch(0..1)?])?;
    graph.replay()?;
    skips.write(true)?;
    graph.replay()?;
    let factor = match queue.device() {
        device if device.backend == "cuda" => 5,
        device if device.name.contains("AVX") => 4,
        _ => 3,
    };
    assert_eq!(x.to_vec()?, [&[factor * factor][..], &[factor; 997], &[3 * factor, 3]].concat());
    Ok(())
}

#[device]
fn third_over(x: f64) -> f64 {
    (1.0 / 3.0) / x
}

#[kernel]
fn divide(x: &mut f64) {
    *x = third_over(*x);
}

fn quick_division_is_nearly_exact(queue: &Queue) -> Outcome {
    let mut random = fastrand::Rng::with_seed(2);
    let ordinary = std::iter::repeat_with(|| (random.f64() - 0.5) * 2_f64.powi(random.i32(-900..900)));
    let divisors: Vec<_> = [0.0, -0.0, f64::INFINITY, f64::NAN].into_iter().chain(ordinary).take(1 << 16).collect();
    let (mut x, source) =
        (queue.upload(&divisors)?, Source::new().with_quick_division().with_function("f", third_over::call));
    let code = "OX_FN void twin(const Arguments& a) { f64& x = a.x[blockIdx.x * THREADS + threadIdx.x]; x = f(x); }";
    // SAFETY: there is a point for each thread.
    queue.launch(x.len(), unsafe { divide(&mut x).with_cuda_twin(Twin::new(source, code, 64, 1)) })?;
    for (found, exact) in x.to_vec()?.into_iter().zip(divisors.into_iter().map(third_over)) {
        assert!(
            found.to_bits().abs_diff(exact.to_bits()) <= 2 || (found.is_nan() && exact.is_nan()),
            "{found:e} {exact:e}"
        );
    }
    Ok(())
}

fn a_scan_adds_what_comes_before(queue: &Queue) -> Outcome {
    for length in [0, 1, 32, 33, 1024, 1025, 40_001] {
        let (values, mut totals) = (queue.upload(&Vec::from_iter(0..length))?, queue.zeros::<u32>(length as usize)?);
        queue.run(exclusive_scan(queue, &values, &mut totals)?)?;
        assert!(totals.to_vec()?.into_iter().eq((0..length).map(|n: u32| n * n.saturating_sub(1) / 2)), "{length}");
    }
    Ok(())
}
